//! What egg has the analysis do as classes are made and merged.

use egg::{DidMerge, Id};
use smallvec::{SmallVec, smallvec};

use super::analysis::{Analysis, Class, EGraph};
use super::notes::Notes;
use super::{ENode, Insert, View};
use crate::limits::Limit;
use crate::ops::Known;

impl Analysis {
    fn touch(&self, node: Id) {
        if self.notes[usize::from(node)].touched.replace(self.clock) != self.clock {
            self.touched.borrow_mut().push(node);
        }
    }
}

impl egg::Analysis<ENode> for Analysis {
    /// Egg finds a class's data by hashing, so it holds only the position of ours.
    type Data = Id;

    fn make(egraph: &mut EGraph, _: &ENode, id: Id) -> Id {
        let analysis = &mut egraph.analysis;
        analysis.notes.push(Notes::default());
        analysis.classes.push(Class {
            members: smallvec![id],
            ..std::mem::take(&mut analysis.next)
        });
        analysis.touch(id);
        id
    }

    fn pre_union(egraph: &EGraph, a: Id, b: Id, _: &Option<egg::Justification>) {
        let view = View(egraph);
        if view.find(a) == view.find(b) {
            return;
        }
        let size = |class: Id| (view.readers(class).len(), view.class(class).searched);
        let lesser = if size(b) < size(a) { b } else { a };
        // The readers of each side gain the other's nodes. Those of the lesser side may also
        // satisfy a pattern that uses one variable twice.
        let readers = view.readers(lesser);
        if readers.len() > 0 {
            egraph.analysis.needs_rebuilding.set(true);
        }
        let gained = view.members(lesser).iter().copied().chain(readers);
        gained.for_each(|node| egraph.analysis.touch(node));
    }

    /// Merged classes have the same type. A better value reaches their readers in the next round.
    fn merge(&mut self, &mut kept: &mut Id, other: Id) -> DidMerge {
        let [a, b] = [kept, other].map(usize::from);
        self.demand(kept, self.classes[b].care, None);
        self.demand(other, self.classes[a].care, None);
        let (other, kept) = (std::mem::take(&mut self.classes[b]), &mut self.classes[a]);
        if other.fact.value != Known::Nothing && kept.fact.value == Known::Nothing
            || other.fact.tensor().is_some()
        {
            kept.fact.value = other.fact.value;
            kept.key.take();
        }
        if kept.fact.ty.rank().is_none() {
            kept.fact.ty = other.fact.ty;
            kept.key.take();
        }
        if kept.stored_bytes.is_none() && other.stored_bytes.is_some() {
            kept.stored_bytes = other.stored_bytes;
            kept.key.take();
        }
        kept.searched = kept.searched.max(other.searched);
        kept.is_shared |= other.is_shared;
        kept.members.extend(other.members);
        DidMerge(false, false)
    }

    /// Keeps the list of members sorted, short and free of repeats, and merges what they show equal.
    fn modify(egraph: &mut EGraph, class: Id) {
        if View(egraph).members(class).len() < 2 {
            return;
        }
        let mut members = std::mem::take(&mut egraph.class_mut(class).members);
        members.sort_unstable();
        let mut kept = SmallVec::<[Id; 2]>::new();
        let mut firsts = SmallVec::<[Option<Id>; 8]>::new();
        for member in members {
            let view = View(egraph);
            let &Notes {
                forbidden_by,
                is_requested,
                ..
            } = view.notes(member);
            // Comparing one operand tells most nodes apart.
            let operands = view.list(member).iter().take(2);
            let first = operands.map(|&operand| view.find(operand)).min();
            let is_repeated =
                |&(&older, own): &(&Id, _)| own == &first && view.are_congruent(older, member);
            match kept.iter().zip(&firsts).find(is_repeated) {
                Some((&older, _)) => {
                    let notes = egraph.analysis.notes_mut(older);
                    notes.forbidden_by = notes.forbidden_by.or(forbidden_by);
                    notes.is_requested |= is_requested;
                }
                None => {
                    kept.push(member);
                    firsts.push(first);
                }
            }
        }
        let most = View(egraph).allows(Limit::Forms);
        while kept.len() > most {
            let redundant = kept
                .iter()
                .rposition(|&member| View(egraph).notes(member).is_redundant);
            let redundant = redundant.filter(|&position| position > 0);
            if redundant.is_none() {
                View(egraph).note_limit(Limit::Forms, kept[0]);
            }
            kept.remove(redundant.unwrap_or(most));
        }
        egraph.class_mut(class).members = kept;
        while let Some((a, b)) = View(egraph).equal_sources(class) {
            egraph.union(a, b);
        }
    }
}
