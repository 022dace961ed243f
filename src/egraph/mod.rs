//! The e-graph: its language and analysis, and the way of a block into it and out again.
//!
//! A block is [lowered](lower) to an e-graph, and a [`Selection`] of its nodes is [raised](raise) to
//! a block. Saturation and extraction lie between the two, in modules of their own.

mod analysis;
pub mod fold;
mod insert;
mod language;
mod lineage;
mod lower;
mod notes;
mod raise;
mod range;
mod selection;
mod shapes;
mod term;
mod view;
pub mod weights;

pub use analysis::{Analysis, EGraph, MOST_MEMBERS};
pub use insert::Insert;
pub use language::{ENode, Head};
pub use lower::{Lowered, Scope, lower};
pub use notes::Application;
pub use raise::raise;
pub use selection::Selection;
pub use term::{Staged, Term};
pub use view::View;
