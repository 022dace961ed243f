//! The limits that have cost a run something: those that no later round has made up for.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::egraph::{Lowered, View};
use crate::ir::ValueId;
use crate::limits::Limit;

#[derive(Default)]
pub struct Reached {
    standing: BTreeSet<Limit>,
    /// By the result of the node at which each was reached: in this round, and in the one before.
    latest: FxHashMap<ValueId, Limit>,
    previous: FxHashMap<ValueId, Limit>,
}

impl Reached {
    /// Notes one that a later round cannot make up for.
    pub fn note(&mut self, limit: Limit) {
        self.standing.insert(limit);
    }

    pub fn begin_round(&mut self) {
        self.previous = std::mem::take(&mut self.latest);
    }

    /// Notes those that saturation has reached in a block.
    pub fn add(&mut self, lowered: &Lowered) {
        for &(limit, node) in lowered.egraph.analysis.reached.borrow().iter() {
            let source = lowered.source_of(node);
            match source.and_then(|node| node.results.iter().flatten().next()) {
                Some(&value) => drop(self.latest.insert(value, limit)),
                None => self.note(limit),
            }
        }
    }

    /// Lets those of the last round stand whose nodes remain, and will not be searched again.
    pub fn confirm(&mut self, lowered: &Lowered) {
        let (view, now) = (View(&lowered.egraph), lowered.egraph.analysis.clock);
        let passed_over = lowered
            .nodes
            .iter()
            .filter(|(_, id)| view.notes(*id).touched.get() < now);
        let results = passed_over.flat_map(|(node, _)| node.results.iter().flatten());
        self.standing
            .extend(results.filter_map(|value| self.previous.get(value)));
    }

    pub fn finish(mut self) -> BTreeSet<Limit> {
        self.standing.extend(self.latest.into_values());
        self.standing
    }
}
