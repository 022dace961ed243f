//! What the built-in rules need not look at.
//!
//! A chain of rewrites that commute can be taken in any order, and each order leaves forms of its
//! own for the next rule to match. These tests keep one order. They hide nothing from extraction,
//! from a user's rules, or from deep patterns, which look for an operator that is spelled out.

use egg::Id;
use smallvec::SmallVec;

use super::state::State;
use crate::egraph::{Application, EGraph, View};
use crate::extract::{PriceList, Prices};
use crate::ops::Op;

/// The deepest pattern from which nodes are hidden.
const SHALLOW: usize = 2;

/// Notes each root that these applications of one rule have made part of a neighbour, whichever
/// form that neighbour takes.
pub(super) fn note_absorbed(egraph: &mut EGraph, prices: &PriceList, first_application: usize) {
    let view = View(egraph);
    let (prices, state) = (&prices.on(view), State::of(view));
    let (applications, mut absorbed) = (
        &egraph.analysis.applications[first_application..],
        SmallVec::<[Id; 4]>::new(),
    );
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
            state.is_some_and(|state| state.marks(form).is_absorbed)
                || absorbed.contains(&form)
                || inner().any(comes_from_form)
        };
        if inner().all(|node| view.members(node).iter().all(is_covered)) {
            absorbed.push(matches[0][0]);
        }
    }
    drop(paying);
    for node in absorbed {
        State::of_mut(egraph).marks_mut(node).is_absorbed = true;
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

impl State {
    /// Whether a pattern this deep finds as much in the call that has absorbed `node`.
    pub fn is_superseded(&self, node: Id, depth: usize) -> bool {
        depth <= SHALLOW && self.marks(node).is_absorbed
    }

    /// Whether a rule of this `depth` that puts `made` in the place of `root` would only reach, by
    /// a longer way, what is there already.
    pub fn is_detour(view: View, root: Id, made: &Op, depth: usize) -> bool {
        let Some(Application { matched, top, .. }) = view.application(root) else {
            return false;
        };
        let op = |node: Id| view.op(node).map(|(op, _)| op);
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
