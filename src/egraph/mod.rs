//! The e-graph: its language and analysis, and the way of a block through it.
//!
//! A block is [lowered](lower), [saturated](saturate) with rules, [extracted](extract) by cost,
//! and [raised](raise) to a block again.

mod analysis;
mod changes;
mod cost;
mod extract;
mod fold;
mod guard;
mod insert;
mod language;
mod lineage;
mod lower;
mod proposal;
mod pruning;
mod raise;
mod range;
mod revisit;
mod saturate;
mod shapes;
mod term;
mod view;
mod weights;

pub use analysis::{Analysis, EGraph};
pub use changes::{Cause, Change, Step, changes};
pub use cost::{Costs, Group, Prices};
pub use extract::{Selection, extract, missed_calls};
pub use insert::Insert;
pub use language::{ENode, Head};
pub use lower::{Lowered, Scope, lower};
pub use proposal::{AddProposal, Proposal};
pub use raise::raise;
pub use revisit::Searched;
pub use saturate::{Limits, Reach, Rule, Tally, saturate};
pub use term::{Staged, Term};
pub use view::View;
