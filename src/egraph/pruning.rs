//! What the built-in rules need not look at.
//!
//! A chain of rewrites that commute can be taken in any order, and each order leaves forms of its
//! own for the next rule to match. These tests keep one order. They hide nothing from extraction,
//! from a user's rules, or from deep patterns, which look for an operator that is spelled out.

use egg::Id;
use smallvec::SmallVec;

use super::proposal::Application;
use super::{Prices, View};
use crate::ops::Op;

/// The deepest pattern from which nodes are hidden.
const SHALLOW: usize = 2;

/// Notes each root that these applications of one rule have made part of a neighbour, whichever
/// form that neighbour takes.
pub(super) fn note_absorbed(prices: &Prices, applications: &[Application]) {
    let view = prices.view;
    let paying = applications
        .iter()
        .filter(|application| pays(prices, application));
    let paying: SmallVec<[_; 8]> = paying.map(|application| &application.matched).collect();
    for matches in paying.chunk_by(|a, b| a[0] == b[0]) {
        let inner = || matches.iter().flat_map(|matched| &matched[1..]).copied();
        let source = |&made: &Id| Some(view.application(made)?.matched[0]);
        let is_covered = |&form: &Id| {
            let comes_from_form =
                |node| std::iter::successors(Some(node), source).any(|one| one == form);
            view.notes(form).is_absorbed.get() || inner().any(comes_from_form)
        };
        if inner().all(|node| view.members(node).iter().all(is_covered)) {
            view.notes(matches[0][0]).is_absorbed.set(true);
        }
    }
}

/// Whether it made one call of several that is no dearer, whatever else is chosen.
fn pays(prices: &Prices, application: &Application) -> bool {
    let (Some(shorter), [root, inner @ ..]) = (application.shorter, &application.matched[..])
    else {
        return false;
    };
    let view = prices.view;
    let is_freed = |&&node: &&Id| !view.0[node].data.is_shared;
    let saved = inner
        .iter()
        .take_while(is_freed)
        .chain([root])
        .map(|&node| prices.of(node));
    let breaks_group = view.notes(inner[0]).is_fused.get() && view.op(inner[0]) != view.op(shorter);
    !breaks_group
        && view.op(shorter).is_some()
        && prices.target.avoided(view, shorter).is_empty()
        && prices.of(shorter) <= saved.fold(0, u64::saturating_add)
}

impl<'g> View<'g> {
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

    pub(super) fn application(self, node: Id) -> Option<&'g Application> {
        let number = self.notes(node).made_by?;
        Some(&self.0.analysis.applications[number as usize])
    }

    /// The calls that a rule matched in order to make a node, its root first.
    pub fn made_from(self, node: Id) -> &'g [Id] {
        self.application(node).map_or(&[], |own| &own.matched)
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
