//! Graphs as the library's users see them, and the methods that take or give one.

mod builder;
mod checking;
mod graph;
mod hooks;
mod listing;
mod walk;

pub use builder::GraphBuilder;
pub use graph::Graph;
pub use walk::{Attribute, Block, Node, Value};
