//! A counterexample as graph text that runs: both sides in one graph, whose inputs have defaults.

use super::sides::{Side, Sides, Values};
use crate::formats::text;
use crate::ir::{Graph, Tensor};
use crate::ops::{self, Registry};
use crate::verify::compare;
use crate::verify::generate::LARGEST;

/// The printer writes out a tensor of up to this many elements.
const PRINTED: usize = 64;
/// How many elements of a longer one go on a line.
const ROW: usize = 16;

pub fn listing(sides: &Sides, host: &Graph, values: &Values, registry: &Registry) -> String {
    let Ok(mut graph) = sides.both(host, values) else {
        return String::new();
    };
    let long = name_long_tensors(&mut graph);
    let mut listing = text::print(&graph, registry);
    let mut is_whole = true;
    for (name, tensor) in long {
        match written_out(&tensor).filter(|_| tensor.size() <= LARGEST) {
            Some(elements) => listing = listing.replace(&format!("stored(\"{name}\")"), &elements),
            None => is_whole = false,
        }
    }
    if !is_whole {
        listing += "// The `stored` values are those of the model, and too large to print.\n";
    }
    let mut names = graph.main.outputs.iter().map(|&id| &graph[id].name);
    for side in [Side::Left, Side::Right] {
        let roots = sides.run(side, values, registry, &mut |_, result| result);
        for (root, name) in roots.iter().flatten().zip(&mut names) {
            listing += &format!("\n// {}", text::preview(name, root));
        }
    }
    listing
}

/// Gives each tensor that the printer would not write out a name to find it by.
fn name_long_tensors(graph: &mut Graph) -> Vec<(String, Tensor)> {
    let is_plain = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let mut long = Vec::new();
    for value in &mut graph.values {
        let tensor = value.constant.as_ref().or(value.default.as_ref());
        if let Some(tensor) = tensor.filter(|tensor| tensor.size() > PRINTED) {
            if !is_plain(&value.name) {
                value.name = format!("long_{}", long.len());
            }
            long.push((value.name.clone(), tensor.clone()));
        }
    }
    long
}

/// A literal that reads back as the tensor: one number if that fills it, and else a row a line.
fn written_out(tensor: &Tensor) -> Option<String> {
    let is_whole_bytes = tensor.dtype().bits() >= 8 && compare::numbers(tensor).is_some();
    let plain = match is_whole_bytes {
        true => tensor.clone(),
        false => ops::cast(tensor, crate::ir::DType::I64).ok()?,
    };
    let width = plain.dtype().bits() / 8;
    let literal = |bytes: &[u8]| {
        let row = Tensor::from_le_bytes(plain.dtype(), &[bytes.len() / width], bytes.to_vec());
        let line = text::preview("row", &row.ok()?);
        Some(line.split_once("= [")?.1.strip_suffix(']')?.to_owned())
    };
    let (bytes, first) = (plain.bytes(), &plain.bytes()[..width]);
    if bytes.chunks(width).all(|element| element == first) {
        return literal(first);
    }
    let rows: Option<Vec<_>> = bytes.chunks(ROW * width).map(literal).collect();
    Some(format!("[\n        {}\n    ]", rows?.join(",\n        ")))
}
