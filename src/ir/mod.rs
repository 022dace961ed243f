//! Graphs, values, element types, symbolic dimensions and tensors.

mod dim;
mod dtype;
mod graph;
mod tensor;
mod types;

pub use dim::Dim;
pub use dtype::DType;
pub use graph::{Attribute, Block, Function, Graph, Node, Notes, OpName, Origin, Value, ValueId};
pub use tensor::{Element, MappedFile, Tensor};
pub use types::Type;
