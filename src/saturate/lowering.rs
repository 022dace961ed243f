//! Where lowering rules are tried, and which of their results are worth adding.
//!
//! Most operators have several spellings, in operators that have several of their own. So those
//! that the target runs as they stand come first, and the others only where none of these applies.

use std::rc::Rc;

use egg::Id;

use super::index::{IndexedRewrite, Reach, RuleIndex};
use super::proposal::Proposal;
use super::state::{Marks, State};
use crate::egraph::{Application, EGraph, Lacking, Staged, View};
use crate::extract::Costs;
use crate::ops::Op;

/// Which results of lowering rules a visit to a class takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// Those that have no operator which the target lacks outright, unless a user's rule is about it.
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
    /// The first node that the current visit has added.
    pub first_new: usize,
}

impl Lowering<'_, '_> {
    /// Whether the rule, a lowering one, is to be tried with this call for its root.
    pub fn is_tried(&self, view: View, call: Id) -> bool {
        let target = self.target;
        let is_open = match (marks(view, call).lowerer, view.0.analysis.lacking) {
            (_, Lacking::Wait) if target.lacks(view, call) => false,
            (Lowerer::Nobody, _) => true,
            (Lowerer::BuiltIn, Lacking::Insist) if view.notes(call).origin.is_some() => true,
            (Lowerer::BuiltIn, _) => self.pass == Pass::Direct,
            (Lowerer::User, _) => self.pass == Pass::Direct && !self.rule.is_built_in,
        };
        // One that this visit has added waits for the next, which knows if it is needed.
        is_open
            && usize::from(call) < self.first_new
            && target.lowers(view, call, Some(self.rule.rewrite.name.as_str()))
            && !is_needless(view, target, call)
    }

    pub fn takes(&self, view: View, proposal: &Proposal) -> bool {
        let root = proposal.matched[0];
        match (self.rule.is_lowering, self.rule.is_built_in) {
            (true, _) => self.is_tried(view, root) && self.takes_spelling(view, proposal),
            (false, true) => self.may_tidy(view, proposal),
            // A user's rule for one such operator lowers it, whatever the rule is called.
            (false, false) => {
                view.0.analysis.lacking != Lacking::Wait
                    || self.rule.reach != Reach::Depth(1)
                    || !self.target.lacks(view, root)
            }
        }
    }

    /// Whether what a lowering rule writes belongs to this pass, and may lead somewhere.
    fn takes_spelling(&self, view: View, proposal: &Proposal) -> bool {
        let (root, calls) = (proposal.matched[0], proposal.calls());
        let written = calls.iter().filter(|staged| staged.is_written);
        let written = Vec::from_iter(written.map(|staged| &staged.call.op));
        let is_own = |op: &Op| view.op(root).is_some_and(|(own, _)| own == op);
        let is_lacked = |op: &&&Op| self.target.lacks_all(op) && !self.rules.is_claimed(op);
        let lacked = Vec::from_iter(written.iter().filter(is_lacked));
        let is_reshaped =
            written.len() > 1 && written.iter().filter(|op| !op.is_view()).count() == 1;
        let is_circle = |op: &Op| match is_own(op) {
            true => is_reshaped,
            false => comes_from(view, root, op),
        };
        lacked.is_empty() == (self.pass == Pass::Direct)
            && !lacked.into_iter().any(|op| is_circle(op))
            && (written.iter().any(|op| is_own(op)) || !is_no_nearer(view, self.target, root))
    }

    /// Most roundabout ways lead nowhere, so what the target lacks of them only gets other spellings
    /// and loses its needless reshapes. The next round tidies the one that is taken.
    fn may_tidy(&self, view: View, Proposal { matched, .. }: &Proposal) -> bool {
        let is_view = |&call: &Id| view.op(call).is_some_and(|(op, _)| op.is_view());
        let is_lacked = || self.target.lacks(view, matched[0]);
        match marks(view, matched[0]).detours {
            0 => true,
            1 if !is_lacked() => true,
            _ => matched.len() == 1 && is_lacked() || matched.iter().all(is_view),
        }
    }
}

/// A call, the root of the match that made it, the root of the one that made that, and so on.
fn sources(view: View<'_>, call: Id) -> impl Iterator<Item = Id> {
    std::iter::successors(Some(call), move |&own| view.made_from(own).first().copied())
}

fn marks(view: View, call: Id) -> Marks {
    State::of(view).map_or_else(Marks::default, |state| state.marks(call))
}

/// Whether the target lacks a call only for the reason that it lacks the one which it was made from,
/// such as its rank. Spelling it out in turn would not help either.
fn is_no_nearer(view: View, target: &dyn Costs, call: Id) -> bool {
    // Calls that were only adjusted stand for the one that was spelled out.
    let spelled = sources(view, call).find(|&root| view.op(root) != view.op(call));
    let line = target.lacking_line(view, call);
    line.is_some()
        && spelled.is_some_and(|root| target.lacking_line(view, root) == line)
        && view.op(call).is_some_and(|(op, _)| !target.lacks_all(op))
}

/// Whether rules have led to a call from one of this operator, so that writing another goes round in a circle.
fn comes_from(view: View, call: Id, op: &Op) -> bool {
    sources(view, call).any(|root| view.op(root).is_some_and(|(own, _)| own == op))
}

/// Whether a rule has made a call that the target lacks in the place of one that needs no other form.
fn is_needless(view: View, target: &dyn Costs, call: Id) -> bool {
    let Some(Application { matched, .. }) = view.application(call) else {
        return false;
    };
    let is_lowered = |call: Id| marks(view, call).lowerer != Lowerer::Nobody;
    let is_carried =
        |&own: &Id| view.op(own) == view.op(call) && target.lacks(view, own) && !is_lowered(own);
    let is_wanted = || target.lowers(view, matched[0], None) && !is_lowered(matched[0]);
    target.lacks(view, call) && !is_wanted() && !matched.iter().any(is_carried)
}

/// Notes a root that the target lacks as lowered, if it runs all these calls that now replace it.
pub(super) fn note_lowered(
    egraph: &mut EGraph,
    target: &dyn Costs,
    rule: &IndexedRewrite,
    (root, calls): (Id, Vec<Rc<Staged>>),
) {
    let view = View(egraph);
    // A reshape back to a rank that the target lacks goes once its readers are lowered too.
    let is_last_view = |call: Id| {
        view.find(call) == view.find(root)
            && view
                .op(call)
                .is_some_and(|(op, _)| op.is_view() && !target.lacks_all(op))
    };
    let suits = |call: Id| {
        is_last_view(call)
            || !target.lacks(view, call)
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
        marks.is_lowered_exactly |= !rule.may_round;
    }
}

/// A form that a `lowers` line asks for may leave work on constants to the runtime, as a user's rule may.
pub(super) fn admit_work_on_constants(egraph: &mut EGraph, calls: &[Rc<Staged>]) {
    for call in calls.iter().filter_map(|staged| staged.node.get()) {
        if View(egraph).reads_only_constants(call) {
            egraph.analysis.notes_mut(call).is_requested = true;
        }
    }
}

/// Keeps the other rules from the needless calls among the nodes from `first` on. A back end's own
/// rule may still take an operator that it lacks by name to one that it has.
pub(super) fn note_needless(egraph: &mut EGraph, target: &dyn Costs, first: usize) {
    for call in (first..egraph.nodes().len()).map(Id::from) {
        let view = View(egraph);
        if view
            .op(call)
            .is_some_and(|(op, _)| !op.is_view() && !target.lacks_all(op))
            && is_needless(view, target, call)
        {
            State::of_mut(egraph).marks_mut(call).is_dead_end = true;
        }
    }
}

/// Counts for the nodes from `first` on the roundabout steps that have led to them. A direct
/// spelling is one too for those of its calls that a pattern makes the target lack.
pub(super) fn count_detours(
    egraph: &mut EGraph,
    target: &dyn Costs,
    rule: &IndexedRewrite,
    pass: Pass,
    first: usize,
) {
    for node in (first..egraph.nodes().len()).map(Id::from) {
        let view = View(egraph);
        let earlier = view
            .made_from(node)
            .first()
            .map_or(0, |&root| marks(view, root).detours);
        let is_detour = pass == Pass::Roundabout
            || rule.is_lowering && target.lacking_line(view, node).is_some();
        let detours = earlier.saturating_add(u8::from(is_detour));
        if detours > 0 {
            State::of_mut(egraph).marks_mut(node).detours = detours;
        }
    }
}

/// Whether a proposal may round before a step, as there is no other way to be rid of this call.
pub(super) fn is_only_way(
    view: View,
    target: &dyn Costs,
    rule: &IndexedRewrite,
    proposal: &Proposal,
    call: Id,
) -> bool {
    // A built-in rule that writes the operator again only tidies around it.
    let tidies = || {
        rule.is_built_in
            && !rule.is_lowering
            && view.op(call).is_some_and(|(op, _)| proposal.writes(op))
    };
    view.0.analysis.lacking != Lacking::Wait
        && target.lacks(view, call)
        && !marks(view, call).is_lowered_exactly
        && !tidies()
}
