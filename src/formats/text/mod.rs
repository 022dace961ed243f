//! Reading and printing graph text.

mod calls;
mod check;
mod literal;
mod print;
mod read;
mod storage;
mod weights;
mod words;

use std::path::Path;

pub use calls::kind_word;
pub use check::contradicts;
pub use read::parse;
pub use words::{brief, label, literal, name, preview, printable};

use crate::error::Result;
use crate::formats::disk::{self, Stream};
use crate::ir::Graph;
use crate::ops::Registry;

/// The opset of a text that names none.
const DEFAULT_OPSET: i64 = 21;

/// The text of a graph. Large constants are shown as `stored(..)`.
pub fn print(graph: &Graph, registry: &Registry) -> String {
    print::print(graph, registry).0
}

/// Writes the text, and beside it the large constants if there are any.
pub fn save(graph: &Graph, registry: &Registry, path: &Path) -> Result<()> {
    let (text, stored) = print::print(graph, registry);
    if stored.is_empty() {
        return disk::replace(path, &text.into_bytes().into());
    }
    let usual = weights::name_beside(path);
    weights::check_replaceable(path, &usual)?;
    disk::replace_with_data(path, &usual, &weights::encode(stored)?, |name| {
        let mut contents = Stream::default();
        if name != usual {
            let line = format!("weights {};\n", words::string(name.as_bytes()));
            contents.tail().extend(line.as_bytes());
        }
        contents.tail().extend(text.as_bytes());
        Ok(contents)
    })
}

#[cfg(test)]
impl std::fmt::Display for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&print(self, &Registry::default()))
    }
}
