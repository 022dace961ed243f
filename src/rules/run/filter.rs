//! The nodes that one rule passes over while the e-graph is saturated.

use egg::Id;

use crate::egraph::View;
use crate::saturate::{Pruning, State};

#[derive(Clone, Debug)]
pub struct MatchFilter {
    pub rule: u32,
    pub is_reverse: bool,
    /// Built-in rules leave alone what the target keeps.
    pub is_built_in: bool,
    /// Whether the rule only leaves out slots of its root, which is then still the call that is kept.
    pub only_omits: bool,
    /// An operator is what its body says, so their types need no proof of being equal.
    pub is_definition: bool,
    pub pruning: Option<Pruning>,
}

impl MatchFilter {
    /// `root` is the call below which the node would match, unless it would be the root itself.
    pub(super) fn hides(&self, view: View, state: &State, node: Id, root: Option<Id>) -> bool {
        self.is_built_in && view.notes(node).is_kept.get() && !(self.only_omits && root.is_none())
            || state.is_shortened(node, self.rule) && (root.is_some() || view.width(node) > 0)
            || (self.pruning.as_ref()).is_some_and(|own| state.is_pruned(view, own, node, root))
    }
}
