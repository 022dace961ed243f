//! The standard operators, one family a file.

use super::definition::Definition;

const FAMILIES: &[&[Definition]] = &[];

pub(super) fn definition(name: &'static str) -> Definition {
    let mut all = FAMILIES.iter().copied().flatten();
    let found = all.find(|definition| definition.name == name);
    found.copied().unwrap_or(Definition::opaque(name))
}
