//! The calls that a result should not have.
//!
//! They stay in the e-graph, since a rule may lead from one of them to something welcome.

use egg::Id;
use rustc_hash::FxHashSet;

use super::costs::{Costs, Group};
use crate::egraph::{Lacking, View};

/// The calls that would give the result a match of an `avoids` line which the input did not have.
pub(super) fn avoided(view: View, target: &dyn Costs) -> FxHashSet<Id> {
    if calls(view).all(|call| view.notes(call).origin.is_some()) {
        return FxHashSet::default();
    }
    introduced(
        view,
        calls(view)
            .flat_map(|call| target.avoided(view, call))
            .collect(),
        true,
    )
}

/// Those of these new calls that are the root of a match of an `avoids` line.
pub(super) fn avoided_among(
    view: View,
    target: &dyn Costs,
    calls: &FxHashSet<Id>,
) -> FxHashSet<Id> {
    let is_avoided = |&call: &Id| !target.avoided(view, call).is_empty();
    calls.iter().copied().filter(is_avoided).collect()
}

/// Calls without which the result has no match of a `lacks` line: of each match the newest call
/// that a rule made, or else its root, or else the others if nothing could replace that. While
/// lowering waits, only the matches that the input did not have count.
pub(super) fn lacked(view: View, target: &dyn Costs) -> FxHashSet<Id> {
    if view.0.analysis.lacking == Lacking::Wait {
        let groups = calls(view).flat_map(|root| target.lacked(view, root));
        return introduced(view, groups.map(|group| (0, group)).collect(), false);
    }
    let mut unwanted = FxHashSet::default();
    for root in calls(view) {
        for group in target.lacked(view, root) {
            let new = group
                .iter()
                .filter(|&&own| view.notes(own).origin.is_none());
            match new.max() {
                Some(newest) => unwanted.extend([newest]),
                None if view.members(root).len() > 1 => unwanted.extend([root]),
                None => unwanted.extend(group),
            }
        }
    }
    unwanted
}

/// The new calls over constants that cannot be folded, and would be left to the runtime.
pub(super) fn work_on_constants(view: View) -> FxHashSet<Id> {
    let matches = calls(view).filter(|&call| view.reads_only_constants(call));
    introduced(
        view,
        matches
            .map(|call| (0, Group::from_slice(&[call])))
            .collect(),
        true,
    )
}

fn calls(view: View<'_>) -> impl Iterator<Item = Id> {
    let nodes = (0..view.0.nodes().len()).map(Id::from);
    nodes.filter(move |&node| view.op(node).is_some())
}

/// One call of each match that is not the input's, without which it cannot be chosen. With
/// `users_may`, a user's rule may write one.
///
/// A rule may still move or change a call that is in such a match already.
fn introduced(view: View, mut matches: Vec<(usize, Group)>, users_may: bool) -> FxHashSet<Id> {
    matches.sort_by_key(|(_, group)| group.iter().max().copied());
    let (mut tolerated, mut unwanted) = (FxHashSet::default(), FxHashSet::default());
    let op = |node: Id| view.op(node).map(|(op, _)| op);
    let former = |node: Id| {
        view.made_from(node)
            .iter()
            .filter(move |&&own| op(own) == op(node))
    };
    for (line, group) in matches {
        let is_new = |&node: &Id| {
            let notes = view.notes(node);
            let is_carried = || {
                former(node).any(|&own| tolerated.contains(&(line, own)))
                    && !view
                        .made_from(node)
                        .iter()
                        .any(|own| unwanted.contains(own))
            };
            notes.origin.is_none() && !(users_may && notes.is_requested) && !is_carried()
        };
        if group.iter().any(|node| unwanted.contains(node)) {
            continue;
        }
        let new = group.iter().copied().filter(is_new);
        match new.max_by_key(|&node| (former(node).next().is_none(), node)) {
            Some(newest) => drop(unwanted.insert(newest)),
            None => tolerated.extend(group.iter().map(|&node| (line, node))),
        }
    }
    unwanted
}
