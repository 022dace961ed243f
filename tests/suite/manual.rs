//! Follows the README and the pages of `docs/` as a reader would.
//!
//! A block that begins with `// NAME` is saved as that file. A `rules` block must load, and a
//! `graph` block must run. In a `console` block, each line after `$` is run, and must print what
//! follows it. `UPDATE_DOCS=1` writes what is printed instead.

use std::fs;
use std::path::{Path, PathBuf};

use crate::command::{Folder, repository};

/// Each page's name in the repository, and its text.
fn pages() -> Vec<(String, String)> {
    let docs = fs::read_dir(repository("docs")).unwrap();
    let docs = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let names = docs.filter(|name| name.ends_with(".md"));
    let read = |name: String| {
        let text = fs::read_to_string(repository(&name)).unwrap();
        (name, text.replace("\r\n", "\n"))
    };
    names
        .chain(["README.md", "rules/README.md"].map(String::from))
        .map(read)
        .collect()
}

/// A command, what it prints, and its exit status unless that is 0.
fn transcript(folder: &Folder, line: &str) -> String {
    let words: Vec<_> = line.split_whitespace().collect();
    for example in words.iter().filter(|word| word.starts_with("examples/")) {
        folder.write(example, fs::read(repository(example)).unwrap());
    }
    let printed = match words[..] {
        ["cat", name] => folder.read(name),
        ["rewrite", ref arguments @ ..] => {
            let output = folder.command(arguments).output().unwrap();
            let ending = match output.status.code().unwrap() {
                0 => String::new(),
                status => format!("[exit status {status}]\n"),
            };
            [output.stdout, output.stderr, ending.into_bytes()].concat()
        }
        _ => panic!("cannot run `{line}`"),
    };
    let printed = String::from_utf8(printed).unwrap();
    let lines = printed.trim_end().lines();
    let lines = lines.map(|line| line.trim_end().to_owned() + "\n");
    format!("$ {line}\n{}", lines.collect::<String>())
}

/// Does what a block says, and gives it as it should read.
fn follow(folder: &Folder, block: &str) -> String {
    let (language, text) = block.split_once('\n').unwrap();
    if let Some(name) = text
        .lines()
        .next()
        .and_then(|line| line.strip_prefix("// "))
    {
        folder.write(name, text);
    }
    match language {
        "rules" => {
            drop(
                folder
                    .write("block.rules", text)
                    .run(&["rules", "--rules", "block.rules"]),
            )
        }
        "graph" => drop(
            folder
                .write("block.graph", text)
                .run(&["eval", "block.graph"]),
        ),
        "console" => {
            let lines = text.lines().filter_map(|line| line.strip_prefix("$ "));
            let transcripts: Vec<_> = lines.map(|line| transcript(folder, line)).collect();
            return format!("console\n{}", transcripts.join("\n"));
        }
        _ => {}
    }
    block.to_owned()
}

#[test]
fn pages_show_what_their_commands_print() {
    let mut commands = 0;
    for (name, written) in pages() {
        let folder = Folder::new();
        let parts = written.split("```").enumerate();
        let parts = parts.map(|(position, part)| match position % 2 {
            0 => part.to_owned(),
            _ => follow(&folder, part),
        });
        let current = Vec::from_iter(parts).join("```");
        commands += current.matches("\n$ rewrite").count();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(repository(&name), current).unwrap();
        } else {
            let changes = similar::TextDiff::from_lines(&written, &current);
            assert!(
                written == current,
                "{name} is out of date: run this test with UPDATE_DOCS=1\n{}",
                changes.unified_diff()
            );
        }
    }
    assert!(commands >= 12);
}

#[test]
fn links_lead_to_files_and_headings() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase();
        let kept = words.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.replace(' ', "-")
    };
    for (name, text) in pages() {
        let page = repository(&name);
        for rest in text
            .split("```")
            .step_by(2)
            .flat_map(|prose| prose.split("](").skip(1))
        {
            let link = rest.split_once(')').unwrap().0;
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let path = match file {
                "" => Path::new(&page).to_owned(),
                _ if file.contains("://") => continue,
                _ => Path::new(&page).with_file_name(file),
            };
            assert!(path.exists(), "{name}: {link} does not exist");
            if !heading.is_empty() {
                let target = fs::read_to_string(path).unwrap();
                let mut headings = target.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|line| anchor(line) == heading),
                    "{name}: {link} has no heading"
                );
            }
        }
    }
}

/// The source in a folder and below it, without the files that hold only tests.
fn source_in(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|own| own.unwrap().path());
    let read = |path: PathBuf| match path.file_name().unwrap().to_str().unwrap() {
        "tests" | "tests.rs" | "properties.rs" => String::new(),
        _ if path.is_dir() => source_in(&path),
        _ => fs::read_to_string(path).unwrap(),
    };
    paths.map(read).collect()
}

#[test]
fn each_folder_imports_only_from_those_above_it() {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|row| row.strip_prefix("| `"));
    let folders = Vec::from_iter(rows.map(|row| row.split_once('`').unwrap().0));
    let paths = fs::read_dir(repository("src")).unwrap();
    let existing = paths.filter(|own| own.as_ref().unwrap().path().is_dir());
    assert_eq!(folders.len(), existing.count());
    for (position, folder) in folders.iter().enumerate() {
        let source = source_in(Path::new(&repository(&format!("src/{folder}"))));
        for later in &folders[position + 1..] {
            let import = format!("crate::{later}");
            assert!(!source.contains(&import), "{folder} imports {later}");
        }
    }
}
