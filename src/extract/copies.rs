//! Sees that no weight is stored twice, as it would be if two readers each had a changed copy.

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::egraph::storage::{self, Address, address};
use crate::egraph::{Head, View, fold};

/// The nodes among `candidates` that must go, so that the `chosen` ones store no weight twice.
/// Rules give way first; if that is not enough, so does folding.
pub fn copies(view: View, chosen: &[Id], candidates: &[Id]) -> FxHashSet<Id> {
    let room = &view.0.analysis.room;
    let mut sources = Sources::default();
    let mut spent = FxHashMap::<Address, (usize, bool)>::default();
    for &node in chosen.iter().filter(|node| !room.foreign.contains(node)) {
        let size = storage::bytes(view.fact(node)).unwrap_or(0);
        let own = sources.of(view, node);
        let total: usize = own.iter().map(|source| source.1).sum();
        for &(source, bytes) in own {
            let (spent, by_a_rule) = spent.entry(source).or_default();
            *spent += (bytes as f64 * (size as f64 / total as f64).min(1.0)) as usize;
            *by_a_rule |= view.notes(node).made_by.is_some();
        }
    }
    spent.retain(|source, (spent, _)| *spent > room.bytes[source]);
    if spent.is_empty() {
        return FxHashSet::default();
    }
    let is_copy = |&node: &Id| {
        let is_made = view.notes(node).made_by.is_some();
        let must_go = |source: &(Address, usize)| {
            spent
                .get(&source.0)
                .is_some_and(|&(_, by_a_rule)| is_made || !by_a_rule)
        };
        !room.own.contains(&node)
            && !room.foreign.contains(&node)
            && sources.of(view, node).iter().any(must_go)
    };
    candidates.iter().copied().filter(is_copy).collect()
}

/// The weights of the input that each stored constant is made of, with their sizes.
#[derive(Default)]
struct Sources(FxHashMap<Id, Vec<(Address, usize)>>);

impl Sources {
    fn of(&mut self, view: View, node: Id) -> &[(Address, usize)] {
        if !matches!(
            view.node(node).head,
            Head::Constant(_) | Head::Deferred { .. }
        ) {
            return &[];
        }
        self.0.entry(node).or_insert_with(|| {
            let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![node]);
            while let Some(class) = pending.pop() {
                if let Some(tensor) = view.fact(class).tensor() {
                    found.push((address(tensor), tensor.bytes().len()));
                } else if let Some((call, _)) = fold::recipe(view, class) {
                    pending.extend(call.operands().filter(|&&own| seen.insert(view.find(own))));
                }
            }
            found.retain(|source| view.0.analysis.room.bytes.contains_key(&source.0));
            found.sort_unstable();
            found.dedup();
            found
        })
    }
}
