//! Graphs, values, element types, symbolic dimensions and tensors.

mod dim;
mod dtype;
mod functions;
mod graph;
mod homes;
mod layout;
mod mapped;
mod names;
mod order;
mod scopes;
mod tensor;
mod types;

pub use dim::Dim;
pub use dtype::DType;
pub(crate) use functions::Functions;
pub use graph::{Attribute, Block, Function, Graph, Node, Notes, OpName, ValueId, ValueInfo};
pub(crate) use homes::Homes;
pub use layout::Order;
pub(crate) use layout::{Layout, Storage, Stride};
pub(crate) use mapped::MappedFile;
pub(crate) use names::{Names, Namespace};
pub(crate) use scopes::{HIGHEST_RANK, Scopes};
pub use tensor::{Element, Tensor};
pub use types::Type;
