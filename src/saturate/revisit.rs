//! What a later sweep or round searches again: only what lies near a change.

use std::hash::{Hash, Hasher};

use egg::Id;
use rustc_hash::{FxHashSet, FxHasher};

use crate::egraph::{EGraph, Head, Insert, Lowered, View};
use crate::extract::Costs;

/// How many operators before and after a change are searched again.
const NEAR: usize = 2;

/// The nodes that earlier rounds searched, each by a hash of its surroundings.
#[derive(Default)]
pub struct Searched(FxHashSet<u64>);

impl Searched {
    /// Tells saturation to skip the matches that lie wholly among nodes which it has met before.
    /// A call that the target lacks is searched until it is gone.
    pub fn skip_known(&mut self, lowered: &mut Lowered, target: &dyn Costs) {
        let view = View(&lowered.egraph);
        let mut changed = Vec::new();
        for (node, id) in &lowered.nodes {
            let mut hasher = FxHasher::default();
            (&node.op, &node.operands, &node.results).hash(&mut hasher);
            (
                view.fact(*id).ty.without_fresh_symbols(),
                view.readers(*id).len(),
            )
                .hash(&mut hasher);
            let slots = view.list(*id).iter();
            slots.for_each(|&slot| view.fact(slot).tensor().hash(&mut hasher));
            if self.0.insert(hasher.finish()) || target.lacks(view, *id) {
                changed.push(*id);
            }
        }
        if changed.len() == lowered.nodes.len() {
            return;
        }
        mark_near(view, &changed, |node| view.list(node).iter().copied());
        mark_near(view, &changed, |node| view.readers(node));
        lowered.egraph.analysis.clock = 1;
        for class in (0..lowered.egraph.nodes().len()).map(Id::from) {
            lowered.egraph.class_mut(class).searched = 1;
        }
    }
}

/// Makes news of the nodes that up to [`NEAR`] operators in one direction lead to.
fn mark_near<I: Iterator<Item = Id>>(view: View, start: &[Id], next: impl Fn(Id) -> I) {
    let (mut is_found, mut level) = (vec![false; view.0.nodes().len()], start.to_vec());
    for _ in 0..=NEAR {
        let mut further = Vec::new();
        while let Some(node) = level.pop() {
            if !std::mem::replace(&mut is_found[usize::from(node)], true) {
                view.notes(node).touched.set(1);
                for neighbour in next(node) {
                    // Lists and results are no operators, and so add no distance.
                    let is_operator = view.op(neighbour).is_some();
                    if is_operator {
                        &mut further
                    } else {
                        &mut level
                    }
                    .push(neighbour);
                }
            }
        }
        level = further;
    }
}

/// The classes, in order, that have not been searched since a change within `depth` below them.
pub(super) fn stale_classes(egraph: &mut EGraph, depth: usize) -> Vec<Id> {
    let touched = std::mem::take(egraph.analysis.touched.get_mut());
    let view = View(egraph);
    let mut changed_at = vec![0; egraph.nodes().len()];
    let mut level: Vec<_> = touched
        .iter()
        .map(|&node| (node, view.notes(node).touched.get()))
        .collect();
    let mut stale = Vec::new();
    for distance in 0..depth {
        let mut above = Vec::new();
        // The latest change comes first, so that each class's readers are listed once.
        level.sort_unstable_by_key(|&(_, time)| time);
        while let Some((node, time)) = level.pop() {
            let class = view.find(node);
            if changed_at[usize::from(class)] >= time
                || view.is_constant(class) && distance == 0 && view.members(class).len() == 1
            {
                continue;
            }
            changed_at[usize::from(class)] = time;
            if view.class(class).searched <= time && view.producers(class).next().is_some() {
                stale.push(view.members(class)[0]);
            }
            for reader in view.readers(class) {
                // Lists and results are no operators, and so add no depth.
                let is_operator = matches!(view.node(reader).head, Head::Call { .. });
                if is_operator { &mut above } else { &mut level }.push((reader, time));
            }
        }
        level = above;
    }
    stale.sort_unstable();
    stale.dedup();
    stale
}
