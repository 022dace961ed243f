//! Pictures of graphs, as SVG and as Graphviz source.
//!
//! Markup is made by `maud`, which escapes every string, so a model's names stay text.

mod diagram;
mod dot;
mod layout;
mod model;
mod svg;

pub use diagram::{Diagram, Role};
pub use layout::width;
pub use svg::{STYLE, draw, round};

use crate::error::Result;
use crate::ir::Graph;
use crate::ops::Registry;

/// A drawing with a panel for the main block, each subgraph and each function.
pub fn svg(graph: &Graph, registry: &Registry) -> Result<String> {
    svg::document(&model::diagrams(graph, registry))
}

/// The same panels, for Graphviz to lay out.
pub fn dot(graph: &Graph, registry: &Registry) -> String {
    dot::source(&model::diagrams(graph, registry))
}
