//! What the built-in rules need not look at.
//!
//! A chain of rewrites that commute can be taken in any order, and each order leaves forms of its
//! own for the next rule to match. These tests keep one order. They hide nothing from extraction,
//! from a user's rules, or from deep patterns, which look for an operator that is spelled out.

use egg::Id;

use super::proposal::Application;
use super::{Prices, View};
use crate::ops::Op;

/// The deepest pattern from which nodes are hidden.
const SHALLOW: usize = 2;

/// Notes a root that has become part of a neighbour, if that is no dearer whatever else is chosen.
pub(super) fn note_if_absorbed(prices: &Prices, application: &Application) {
    let (Some(shorter), [root, inner @ ..]) = (application.shorter, &application.matched[..])
    else {
        return;
    };
    let view = prices.view;
    let freed = inner
        .iter()
        .take_while(|&&node| !view.0[node].data.is_shared);
    let saved = freed.chain([root]).map(|&node| prices.of(node));
    if view.op(shorter).is_some()
        && inner.iter().all(|&node| view.has_no_rival(node))
        && prices.of(shorter) <= saved.fold(0, u64::saturating_add)
    {
        view.notes(*root).is_absorbed.set(true);
    }
}

impl View<'_> {
    /// Whether each other node of its class is absorbed, or is one that it was made from.
    fn has_no_rival(self, node: Id) -> bool {
        let source = |&made: &Id| Some(self.application(made)?.matched[0]);
        self.members(node).iter().all(|&member| {
            self.notes(member).is_absorbed.get()
                || std::iter::successors(Some(node), source).any(|source| source == member)
        })
    }

    /// Two classes of one shape from which the same rearrangement gives this class. They are equal,
    /// and merging them keeps one copy of a computation for each shape that it can be done in.
    pub(super) fn equal_sources(self, class: Id) -> Option<(Id, Id)> {
        let source = |node: Id| self.find(self.list(node)[0]);
        let members = self.members(class).iter().copied();
        let views = members.filter(|&node| self.op(node).is_some_and(|(op, _)| op.is_view()));
        views.clone().enumerate().find_map(|(position, a)| {
            let is_twin = |&b: &Id| {
                source(a) != source(b)
                    && self
                        .fact(source(a))
                        .ty
                        .is_provably(&self.fact(source(b)).ty)
            };
            Some((
                source(a),
                source(views.clone().take(position).find(is_twin)?),
            ))
        })
    }

    fn application(&self, node: Id) -> Option<&Application> {
        let number = self.notes(node).made_by?;
        Some(&self.0.analysis.applications[number as usize])
    }

    /// Whether a pattern this deep finds as much in the call that has absorbed `node`.
    pub fn is_superseded(self, node: Id, depth: usize) -> bool {
        depth <= SHALLOW && self.notes(node).is_absorbed.get()
    }

    /// Whether a rule of this `depth` that puts `made` in the place of `root` would only reach, by
    /// a longer way, what is there already.
    pub fn is_detour(self, root: Id, made: &Op, depth: usize) -> bool {
        let Some(Application { matched, top, .. }) = self.application(root) else {
            return false;
        };
        let op = |node: Id| self.op(node).map(|(op, _)| op);
        if depth == 1 {
            // It would turn the root back into the operator that the root was made from.
            return *top == Some(root) && op(matched[0]) == Some(made) && op(root) != Some(made);
        }
        // A reshape or transpose has just crossed the root, and any before it have merged with it.
        let is_alike = |node: Id| op(node).is_some_and(|op| merge(op, made));
        top.is_some_and(is_alike) && !is_alike(matched[0]) && !is_alike(root)
    }
}

/// Whether the two operators in a row are always one.
fn merge(a: &Op, b: &Op) -> bool {
    a.is_view() && b.is_view() || a == b && a.name().is("Transpose")
}
