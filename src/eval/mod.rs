//! Runs a graph, its subgraphs and the bodies of declared operators.

mod control;
mod evaluator;
mod inputs;
mod profile;

pub use evaluator::Evaluator;
pub(crate) use inputs::arrange;
pub use inputs::random_inputs;
pub use profile::Profile;

use indexmap::IndexMap;

use crate::error::Result;
use crate::ir::{Graph, Tensor};
use crate::ops::{Call, Registry};

/// Tensors by the names of a graph's inputs or outputs.
pub type Tensors = IndexMap<String, Tensor>;

/// The outputs of a graph for these inputs.
pub fn run(graph: &Graph, registry: &Registry, inputs: Tensors) -> Result<Tensors> {
    Evaluator::new(registry).run(graph, inputs)
}

/// The results of one call. A declared operator runs by its kernel, or else by its body.
pub fn call(call: &Call<Tensor>, registry: &Registry) -> Result<Vec<Tensor>> {
    Evaluator::new(registry).call(call)
}
