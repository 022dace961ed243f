//! Reads the signatures that `scripts/signatures.py` generates, one operator at a time.

use std::str::FromStr;

use super::signature::{Arity, Parameter, Place, Signature, Slot, SlotKind, Storage, Version};
use crate::ir::{Attribute, OpName, Tensor};

const TABLE: &str = include_str!("signatures.tsv");

/// The oldest opset whose operators are understood.
pub const OLDEST_OPSET: i64 = 7;
/// The newest opset whose operators are understood.
pub const NEWEST_OPSET: i64 = 29;

/// Operator, old name and current name of the slots that were renamed.
const RENAMED: &[(&str, &str, &str)] = &[
    ("BatchNormalization", "mean", "input_mean"),
    ("BatchNormalization", "var", "input_var"),
    ("Pad", "value", "constant_value"),
    ("TopK", "k", "K"),
];

/// Each operator's name with its lines, sorted by name.
pub(super) fn operators() -> Vec<(&'static str, Vec<&'static str>)> {
    let mut operators: Vec<(_, Vec<_>)> = Vec::new();
    for line in TABLE.lines() {
        let name = line.split('\t').next().unwrap_or(line);
        match operators.last_mut().filter(|last| last.0 == name) {
            Some((_, lines)) => lines.push(line),
            // The first Scan took a batch axis and a leading operand: another operator altogether.
            None if line.starts_with("Scan\t8\t") => {}
            None => operators.push((name, vec![line])),
        }
    }
    operators
}

/// `None` if the table is damaged.
pub(super) fn signature(name: &str, lines: &[&'static str]) -> Option<Signature> {
    let mut signature = Signature::new(OpName::new("", name), Vec::new(), 0..=0);
    // The newest version goes first, since it names and orders the slots.
    for line in lines.iter().rev() {
        let version = version(&mut signature, line)?;
        signature.versions.insert(0, version);
    }
    for version in &mut signature.versions {
        version.places.resize(signature.slots.len(), None);
    }
    let live = || signature.versions.iter().filter(|v| !v.is_withdrawn);
    let fewest = live().map(|version| *version.results.start()).min()?;
    let most = live().map(|version| *version.results.end()).max()?;
    signature.results = fewest..=most;
    Some(signature)
}

fn version(signature: &mut Signature, line: &'static str) -> Option<Version> {
    let fields: Vec<_> = line.split('\t').collect();
    let mut version = Version {
        since: fields.get(1)?.parse().ok()?,
        is_withdrawn: true,
        results: 0..=0,
        places: Vec::new(),
        result_types: Vec::new(),
    };
    let [_, _, fewest, most, operands, attributes, results, types] = fields[..] else {
        return Some(version);
    };
    let parameter = |wanted: &str| {
        let mut masks = types.split(' ').filter_map(|entry| entry.split_once(':'));
        let (name, mask) = masks.find(|(name, _)| *name == wanted)?;
        let mask = u64::from_str_radix(mask, 16).ok()?;
        Some(Parameter { name, mask })
    };
    version.is_withdrawn = false;
    version.results = fewest.parse().ok()?..=most.parse().ok()?;
    version.result_types = results.split(' ').map(parameter).collect::<Option<_>>()?;

    let is_newest = signature.newest().is_none();
    let mut add = |name: &str, kind, default, place: Place| {
        let renamed = (RENAMED.iter()).find(|(op, old, _)| signature.name.is(op) && *old == name);
        let name = renamed.map_or(name, |entry| entry.2);
        let known = signature.slots.iter().position(|slot| slot.name == name);
        let slot = known.unwrap_or_else(|| {
            let arity = if is_newest {
                place.arity
            } else {
                Arity::Optional
            };
            signature.slots.push(Slot::new(name, kind, arity, default));
            signature.slots.len() - 1
        });
        version.places.resize(signature.slots.len(), None);
        version.places[slot] = Some(place);
    };
    for (position, operand) in operands.split_whitespace().enumerate() {
        let (name, type_name) = operand.split_once(':')?;
        let (name, arity) = arity(name);
        let storage = Storage::Operand(position, parameter(type_name)?);
        add(name, SlotKind::Operand, None, Place { arity, storage });
    }
    for attribute in attributes.split_whitespace() {
        let mut parts = attribute.splitn(3, ':');
        let (name, arity) = arity(parts.next()?);
        let kind = kind(parts.next()?);
        let default = match parts.next() {
            Some(text) => Some(default(kind, text)?),
            None => None,
        };
        let storage = Storage::Attribute(name, kind, default.clone());
        add(name, kind, default, Place { arity, storage });
    }
    Some(version)
}

fn arity(marked: &str) -> (&str, Arity) {
    match (marked.strip_suffix('?'), marked.strip_suffix('*')) {
        (Some(name), _) => (name, Arity::Optional),
        (_, Some(name)) => (name, Arity::Variadic),
        _ => (marked, Arity::Required),
    }
}

fn kind(name: &str) -> SlotKind {
    match name {
        "int" => SlotKind::Int,
        "ints" => SlotKind::Ints,
        "float" => SlotKind::Float,
        "floats" => SlotKind::Floats,
        "string" => SlotKind::String,
        "strings" => SlotKind::Strings,
        "type" => SlotKind::Type,
        "graph" => SlotKind::Graph,
        _ => SlotKind::Tensor,
    }
}

fn default(kind: SlotKind, text: &str) -> Option<Tensor> {
    fn list<T: FromStr>(text: &str) -> Option<Vec<T>> {
        let items = text.split_terminator(',');
        items.map(|item| item.parse().ok()).collect()
    }
    let attribute = match kind {
        SlotKind::Int | SlotKind::Type => Attribute::Int(text.parse().ok()?),
        SlotKind::Float => Attribute::Float(text.parse().ok()?),
        SlotKind::Ints => Attribute::Ints(list(text)?),
        SlotKind::Floats => Attribute::Floats(list(text)?),
        SlotKind::Strings => Attribute::Strings(text.split(',').map(Into::into).collect()),
        _ => Attribute::String(text.into()),
    };
    attribute.to_tensor()
}
