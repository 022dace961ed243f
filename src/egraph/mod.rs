//! The e-graph: its language and analysis, and the way of a block into it and out again.
//!
//! A block is [lowered](lower) to an e-graph, and a [`Selection`] of its nodes is [raised](raise) to
//! a block. Saturation and extraction lie between the two, in modules of their own.

mod analysis;
pub mod fold;
mod inferred;
mod insert;
mod keys;
mod language;
mod lineage;
mod lookup;
mod lower;
mod merging;
mod notes;
mod palette;
mod raise;
mod range;
mod reuse;
mod selection;
mod shapes;
mod shortcuts;
mod staging;
pub mod storage;
mod term;
mod view;

pub use analysis::{Analysis, EGraph, Lacking};
pub use insert::Insert;
pub use keys::{CallKey, Dependence};
pub use language::{ENode, Head};
pub use lower::{Lowered, Scope, lower};
pub use notes::Application;
pub use palette::Palette;
pub use raise::{Raised, keep_unchanged, raise};
pub use selection::Selection;
pub use term::{Staged, Term};
pub use view::View;
