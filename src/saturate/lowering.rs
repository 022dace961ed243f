//! Where lowering rules are tried, and which of their results are worth adding.
//!
//! Most operators have several spellings, in operators that have several of their own. So those
//! that the target runs as they stand come first, and the others only where none of these applies.

use std::rc::Rc;

use egg::Id;

use super::index::{IndexedRewrite, Reach, RuleIndex};
use super::proposal::Proposal;
use super::state::State;
use crate::egraph::{Application, EGraph, Lacking, Staged, View};
use crate::extract::Costs;

/// Which results of lowering rules a visit to a class takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// Those that have no operator which the target lacks outright.
    Direct,
    Roundabout,
}

/// Who has given a call a form that the target runs.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lowerer {
    #[default]
    Nobody,
    BuiltIn,
    /// The author of a back end knows best, so no built-in rule offers another.
    User,
}

pub(super) struct Lowering<'a, 'r> {
    pub target: &'a dyn Costs,
    pub rules: &'a RuleIndex<'r>,
    pub rule: &'a IndexedRewrite,
    pub pass: Pass,
}

impl Lowering<'_, '_> {
    /// Whether the rule, a lowering one, is to be tried with this call for its root.
    pub fn is_tried(&self, view: View, call: Id) -> bool {
        let target = self.target;
        // The calls that it was made of suit the target, and are still there.
        let is_fusion = |made: &Application| {
            made.top == Some(call) && !made.matched.iter().any(|&own| target.lowers(view, own))
        };
        let lowerer = State::of(view).map(|state| state.marks(call).lowerer);
        let is_open = match (lowerer.unwrap_or_default(), view.0.analysis.lacking) {
            (_, Lacking::Wait) if target.lacks(view, call) => false,
            (Lowerer::Nobody, _) => true,
            (Lowerer::BuiltIn, Lacking::Insist) if view.notes(call).origin.is_some() => true,
            (Lowerer::BuiltIn, _) => self.pass == Pass::Direct,
            (Lowerer::User, _) => self.pass == Pass::Direct && !self.rule.is_built_in,
        };
        is_open
            && target.lowers(view, call)
            && !(target.lacks(view, call) && view.application(call).is_some_and(is_fusion))
    }

    pub fn takes(&self, view: View, proposal: &Proposal) -> bool {
        let root = proposal.matched[0];
        if !self.rule.is_lowering {
            // A user's rule for one such operator lowers it, whatever the rule is called.
            return view.0.analysis.lacking != Lacking::Wait
                || self.rule.is_built_in
                || self.rule.reach != Reach::Depth(1)
                || !self.target.lacks(view, root);
        }
        let is_lacked =
            |staged: &Rc<Staged>| staged.is_written && self.target.lacks_all(&staged.call.op);
        // Another call of such an operator is of use only to a user's rule.
        let leads_nowhere = view.op(root).is_some_and(|(op, _)| {
            self.rule.is_built_in
                && self.target.lacks_all(op)
                && !self.rules.is_claimed(op)
                && proposal.writes(op)
        });
        self.is_tried(view, root)
            && !leads_nowhere
            && (self.pass == Pass::Roundabout) == proposal.calls().iter().any(is_lacked)
    }
}

/// Notes a root that the target lacks as lowered, if it runs all these calls that now replace it.
pub(super) fn note_lowered(
    egraph: &mut EGraph,
    target: &dyn Costs,
    rule: &IndexedRewrite,
    (root, calls): (Id, Vec<Rc<Staged>>),
) {
    let view = View(egraph);
    let suits = |call: Id| {
        !target.lacks(view, call)
            && (view.notes(call).is_requested || target.avoided(view, call).is_empty())
    };
    if calls
        .iter()
        .filter_map(|staged| staged.node.get())
        .all(suits)
    {
        let own = if rule.is_built_in {
            Lowerer::BuiltIn
        } else {
            Lowerer::User
        };
        let marks = State::of_mut(egraph).marks_mut(root);
        marks.lowerer = marks.lowerer.max(own);
    }
}
