//! Graphs, values, element types, symbolic dimensions and tensors.

mod dim;
mod dtype;
mod graph;
mod homes;
mod layout;
mod names;
mod order;
mod scopes;
mod tensor;
mod types;

pub use dim::Dim;
pub use dtype::DType;
pub use graph::{Attribute, Block, Function, Graph, Node, Notes, OpName, Value, ValueId};
pub(crate) use homes::Homes;
pub use layout::Order;
pub(crate) use layout::{Layout, Storage, Stride};
pub(crate) use names::{Names, Namespace};
pub(crate) use scopes::{HIGHEST_RANK, Scopes};
pub use tensor::{Element, MappedFile, Tensor};
pub use types::Type;
