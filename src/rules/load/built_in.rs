//! The files in `rules/`, each item of which is parsed at most once in a process.

use std::sync::OnceLock;

use super::outline::Outline;
use crate::error::{Error, Result};

/// The name and text of each file.
const FILES: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/built_in_rules.rs"));

static OUTLINES: [OnceLock<Outline>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];

pub fn names() -> impl Iterator<Item = &'static str> + Clone {
    FILES.iter().map(|(name, _)| *name)
}

/// The name of the file that has these lines.
pub fn with_text(text: &str) -> Option<&'static str> {
    let same = FILES.iter().find(|(_, own)| own.lines().eq(text.lines()));
    same.map(|(name, _)| *name)
}

/// The file `std.NAME`, and its name.
pub fn file(name: &str) -> Result<(&'static str, Outline)> {
    let Some(position) = names().position(|own| own == name) else {
        let error = Error::new(format!("there is no built-in file `std.{name}`"));
        let known = Vec::from_iter(names().filter(|own| !own.contains('.'))).join(", ");
        let help = format!("the built-in files are {known}");
        return Err(error.with_help(help).suggesting(name, names()));
    };
    let (name, text) = FILES[position];
    let outline = OUTLINES[position].get_or_init(|| Outline::scanned(&format!("std.{name}"), text));
    Ok((name, outline.clone()))
}

/// The file that `use "path";` means in the file `home`.
pub fn relative(home: &str, path: &str) -> String {
    let mut parts = Vec::from_iter(home.split('.'));
    parts.pop();
    for part in path.trim_end_matches(".rules").split('/') {
        match part {
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join(".")
}

/// The files in the folder that has a file's name.
pub fn parts(name: &str) -> impl Iterator<Item = &'static str> {
    names().filter(move |own| own.rsplit_once('.').is_some_and(|(whole, _)| whole == name))
}
