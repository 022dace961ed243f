//! What a rule need not look at.
//!
//! A chain of rewrites that commute can be taken in any order, and each order leaves forms of its
//! own for the next rule to match. These tests keep one order. They hide nothing from extraction,
//! and how much they hide from a rule follows from what it writes, whoever its author is.

use egg::Id;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::state::State;
use crate::egraph::{Application, EGraph, Head, View};
use crate::extract::{Costs, PriceList, Prices};
use crate::ops::Op;

/// The deepest pattern from which nodes are hidden.
const SHALLOW: usize = 2;
/// A list may be taken over if it is no longer than this, or at most this many times the other.
const NARROW: usize = 8;
const WIDER_BY: usize = 4;

/// Notes each root that these applications of one rule have made part of a neighbour, whichever
/// form that neighbour takes.
pub(super) fn note_absorbed(
    egraph: &mut EGraph,
    prices: &PriceList,
    target: &dyn Costs,
    first_application: usize,
) {
    let view = View(egraph);
    let (prices, state) = (&prices.on(view, target), State::of(view));
    let (applications, mut absorbed) = (
        &egraph.analysis.applications[first_application..],
        SmallVec::<[Id; 4]>::new(),
    );
    let paying = applications
        .iter()
        .filter(|application| pays(prices, application));
    let paying: SmallVec<[_; 8]> = paying.map(|application| &application.matched).collect();
    let (mut inner, mut origins) = (FxHashSet::<Id>::default(), FxHashSet::default());
    for matches in paying.chunk_by(|a, b| a[0] == b[0]) {
        inner.clear();
        inner.extend(matches.iter().flat_map(|matched| &matched[1..]));
        // Those nodes, and the forms that they were made from.
        origins.clear();
        for &node in &inner {
            let mut next = Some(node);
            while let Some(form) = next.filter(|&form| origins.insert(form)) {
                next = view.application(form).map(|made| made.matched[0]);
            }
        }
        let is_covered = |&form: &Id| {
            // Between two operators on the same operands, extraction decides.
            let reads = |node| view.reads(node).map(|read| view.find(read));
            let is_rival = |&node: &Id| {
                inner.contains(&node)
                    && view.op(node) != view.op(form)
                    && reads(node).eq(reads(form))
            };
            state.is_some_and(|state| state.marks(form).is_absorbed)
                || absorbed.contains(&form)
                || origins.contains(&form) && !view.members(form).iter().any(is_rival)
        };
        if (inner.iter()).all(|&node| view.members(node).iter().all(is_covered)) {
            absorbed.push(matches[0][0]);
        }
    }
    drop(paying);
    let is_more_work = |(shorter, own): &(Id, &Application)| {
        prices.work(*shorter) > own.matched.iter().map(|&call| prices.work(call)).sum()
            && !own.is_merge
    };
    let shortened = applications
        .iter()
        .filter_map(|own| Some((own.shorter?, own)));
    let dearer: SmallVec<[Id; 2]> = shortened
        .filter(|one| prices.of(one.0) > prices.of(one.1.matched[0]))
        .filter(is_more_work)
        .map(|one| one.0)
        .collect();
    for node in dearer {
        State::of_mut(egraph).marks_mut(node).is_dead_end = true;
    }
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
    let is_freed = |&&node: &&Id| !view.class(node).is_shared;
    let saved = inner
        .iter()
        .take_while(is_freed)
        .chain([root])
        .map(|&node| prices.of(node));
    let breaks_group = view.notes(inner[0]).is_fused.get() && view.op(inner[0]) != view.op(shorter);
    let lacks = |call: Id| prices.target.lacks(view, call);
    let was_lacked = |&call: &Id| view.op(call) == view.op(shorter) && lacks(call);
    !breaks_group
        && view.op(shorter).is_some()
        && (!lacks(shorter) || application.matched.iter().any(was_lacked))
        && prices.target.avoided(view, shorter).is_empty()
        && prices.of(shorter) <= saved.fold(0, u64::saturating_add)
}

/// Notes the nodes from `first` on that read a new call which the target avoids, and nothing else
/// that equals it. A rule may still lead on from that call, but need not start from its readers.
pub(super) fn note_dead_ends(egraph: &mut EGraph, target: &dyn Costs, first: usize) {
    for node in (first..egraph.nodes().len()).map(Id::from) {
        let view = View(egraph);
        let Some(state) = State::of(view) else { return };
        if view.members(node).len() > 1 && !view.reads(node).any(|read| usize::from(read) >= first)
        {
            continue;
        }
        let is_alone = |call: Id| {
            target
                .avoided(view, call)
                .iter()
                .any(|own| own.1.len() == 1)
        };
        let is_carried = |&former: &Id| {
            view.op(former) == view.op(node) && !state.marks(former).is_avoided && is_alone(former)
        };
        let is_avoided = view.members(node).len() == 1
            && !view.notes(node).is_requested
            && is_alone(node)
            && !view.made_from(node).iter().any(is_carried);
        let is_dead_end = view.reads(node).any(|read| match view.members(read) {
            &[only] => state.marks(only).is_avoided || state.marks(only).is_dead_end,
            _ => false,
        });
        if is_avoided || is_dead_end {
            let marks = State::of_mut(egraph).marks_mut(node);
            marks.is_avoided = is_avoided;
            marks.is_dead_end |= is_dead_end;
        }
    }
}

/// What one rule passes over.
#[derive(Clone, Debug)]
pub struct Pruning {
    /// The depth of its pattern, if it has one root.
    pub depth: Option<usize>,
    /// The operator at the top of its right side, if that is always the same.
    pub made: Option<Op>,
    /// All the operators that its right side spells out.
    pub spelled: Vec<Op>,
    /// A rule that brings in a new operator may beat whatever has superseded a node of the block.
    pub spares_input: bool,
}

/// Why a rule passes over a node.
#[derive(Clone, Copy, Debug)]
pub enum Pruned {
    TooWide,
    Redundant,
    DeadEnd,
    Absorbed,
    Detour,
}

impl State {
    /// Whether a rule has made a shorter form of a call, and so need not look into the longer again.
    pub fn is_shortened(&self, node: Id, rule: u32) -> bool {
        self.marks(node).shortened_by == Some(rule)
    }

    /// Whether a rule finds as much in other nodes as it would in this one, which is the root
    /// of a match or lies below `root`.
    pub fn is_pruned(&self, view: View, pruning: &Pruning, node: Id, root: Option<Id>) -> bool {
        self.why_pruned(view, pruning, node, root).is_some()
    }

    pub fn why_pruned(
        &self,
        view: View,
        pruning: &Pruning,
        node: Id,
        root: Option<Id>,
    ) -> Option<Pruned> {
        let (notes, marks) = (view.notes(node), self.marks(node));
        // A deep pattern looks for an operator that is spelled out.
        let made = pruning.made.as_ref().filter(|_| root.is_none());
        match (pruning.depth, made) {
            _ if pruning.spares_input && notes.origin.is_some() => None,
            _ if root.is_some_and(|root| is_too_wide(view, node, root)) => Some(Pruned::TooWide),
            _ if notes.is_redundant => Some(Pruned::Redundant),
            _ if marks.is_dead_end => Some(Pruned::DeadEnd),
            (Some(..=SHALLOW), _) if marks.is_absorbed => Some(Pruned::Absorbed),
            (Some(depth), Some(made)) if is_detour(view, node, made, &pruning.spelled, depth) => {
                Some(Pruned::Detour)
            }
            _ => None,
        }
    }
}

/// Whether `inner` is a long list of operands that `root`, a call of the same operator, should not
/// take over. Otherwise a chain of such calls would copy a longer list at each link. The short ones
/// join first, as the digits of a counter do, and the last link takes all that are left.
fn is_too_wide(view: View, inner: Id, root: Id) -> bool {
    let is_link = || {
        let lists = view
            .readers(root)
            .filter(|&reader| view.node(reader).head == Head::List);
        lists
            .flat_map(|list| view.readers(list))
            .any(|reader| view.op(reader) == view.op(root))
    };
    // One that others read stays unless all of them take it over, so one link a round is enough.
    let is_new = |call: Id| view.notes(call).origin.is_none();
    view.width(inner) > 0
        && view.op(inner) == view.op(root)
        && match view.class(inner).is_shared {
            true => is_new(inner) || is_new(root),
            false => view.width(inner) > NARROW.max(WIDER_BY * view.width(root)) && is_link(),
        }
}

/// Whether a rule of this `depth` that puts `made` in the place of `root` would only reach, by a
/// longer way, what is there already.
fn is_detour(view: View, root: Id, made: &Op, spelled: &[Op], depth: usize) -> bool {
    let Some(Application {
        matched,
        top,
        added,
        ..
    }) = view.application(root)
    else {
        return false;
    };
    let op = |node: Id| view.op(node).map(|(op, _)| op);
    if depth == 1 {
        // It would turn the root back into the operators that the root was made from.
        let was_matched =
            |own: &Op| own.is_view() || matched.iter().any(|&call| op(call) == Some(own));
        let is_old = |read: Id| usize::from(read) < added.start || view.is_constant(read);
        let mut reads = view
            .reads(root)
            .flat_map(|read| view.arg(read).as_slice().to_vec());
        return *top == Some(root)
            && spelled.iter().all(was_matched)
            && op(matched[0]) == Some(made)
            && op(root) != Some(made)
            && reads.all(is_old);
    }
    // A reshape or transpose has just crossed the root, and any before it have merged with it.
    let is_alike = |node: Id| op(node).is_some_and(|op| merge(op, made));
    top.is_some_and(is_alike) && !is_alike(matched[0]) && !is_alike(root)
}

/// Whether the two operators in a row are always one.
fn merge(a: &Op, b: &Op) -> bool {
    a.is_view() && b.is_view() || a == b && a.name().is("Transpose")
}
