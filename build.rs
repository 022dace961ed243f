//! Generates the two parsers, and the list of built-in rule files.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=rules");
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("rules");
    let (mut entries, mut folders) = (Vec::new(), VecDeque::from([(String::new(), root)]));
    // `rules/a/b.rules` is `std.a.b`. Such parts come after all the files at the top.
    while let Some((prefix, folder)) = folders.pop_front() {
        let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
        for path in paths.collect::<io::Result<BTreeSet<_>>>()? {
            let name = format!("{prefix}{}", path.file_stem().unwrap_or_default().display());
            if path.is_dir() {
                folders.push_back((name + ".", path));
            } else if path.extension().is_some_and(|end| end == "rules") {
                entries.push(format!("({name:?}, include_str!({path:?}))"));
            }
        }
    }
    let list = PathBuf::from(env::var("OUT_DIR")?).join("built_in_rules.rs");
    fs::write(list, format!("[{}]", entries.join(",")))?;

    lalrpop::Configuration::new()
        .emit_rerun_directives(true)
        .set_in_dir("grammar")
        .process()
}
