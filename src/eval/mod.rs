//! Runs a graph, its subgraphs and the bodies of declared operators.

mod axes;
mod containers;
mod control;
mod datum;
mod evaluator;
pub mod extents;
mod inputs;
pub mod made_up;
mod profile;
#[cfg(test)]
mod tests;

pub use datum::{Datum, is_part};
pub use evaluator::Evaluator;
pub(crate) use inputs::arrange;
pub use made_up::random_inputs;
pub use profile::Profile;

use indexmap::IndexMap;

use crate::error::Result;
use crate::ir::Tensor;
use crate::ops::{Call, Registry};

/// Tensors by the names of a graph's inputs or outputs. Those of a sequence are `name[0]` and so on.
pub type Tensors = IndexMap<String, Tensor>;

/// The outputs of a graph for these inputs.
#[cfg(test)]
pub fn run(graph: &crate::ir::Graph, registry: &Registry, inputs: Tensors) -> Result<Tensors> {
    Evaluator::new(registry).run(graph, inputs)
}

/// The results of one call. A declared operator runs by its kernel, or else by its body.
pub fn call(call: &Call<Tensor>, registry: &Registry) -> Result<Vec<Tensor>> {
    Evaluator::new(registry).call(call)
}

/// Whether the evaluator itself runs a standard operator, whose definition has no kernel.
#[cfg(test)]
pub fn runs_without_kernel(op: &crate::ir::OpName) -> bool {
    let others = ["If", "Loop", "Optional", "Scan", "SequenceMap"];
    containers::kernel(op).is_some() || others.iter().any(|name| op.is(name))
}
