//! The files in `rules/`, which are parsed at most once in a process.

use std::sync::{Arc, OnceLock};
use std::thread;

use crate::error::{Error, Result, Source};
use crate::syntax::rules::{self as ast, Item};

/// The name and text of each file.
const FILES: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/built_in_rules.rs"));

static PARSED: [OnceLock<Result<Parsed>>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];

/// A rule file and its syntax tree.
#[derive(Clone)]
pub struct Parsed {
    pub source: Source,
    pub items: Arc<[Item]>,
}

impl Parsed {
    pub fn new(name: &str, text: &str) -> Result<Self> {
        let source = Source::new(name, text);
        let items = ast::parse(&source)?.into();
        Ok(Self { source, items })
    }
}

pub fn names() -> impl DoubleEndedIterator<Item = &'static str> + Clone {
    FILES.iter().map(|(name, _)| *name)
}

/// The name of the file that has these lines.
pub fn with_text(text: &str) -> Option<&'static str> {
    let same = FILES.iter().find(|(_, own)| own.lines().eq(text.lines()));
    same.map(|(name, _)| *name)
}

/// The file `std.NAME`, and its name.
pub fn file(name: &str) -> Result<(&'static str, Parsed)> {
    let Some(position) = names().position(|own| own == name) else {
        let error = Error::new(format!("there is no built-in file `std.{name}`"));
        let known = Vec::from_iter(names()).join(", ");
        let help = format!("the built-in files are {known}");
        return Err(error.with_help(help).suggesting(name, names()));
    };
    let (name, text) = FILES[position];
    let parsed = PARSED[position].get_or_init(|| Parsed::new(&format!("std.{name}"), text));
    Ok((name, parsed.clone()?))
}

/// Parses every file, from both ends of the list at once: it is a fifth of a small model's run.
pub fn parse_all() {
    let parse = |name| drop(file(name));
    thread::scope(|scope| {
        // Without a second thread, this one parses them all.
        let _ = thread::Builder::new().spawn_scoped(scope, || names().rev().for_each(parse));
        names().for_each(parse);
    });
}
