//! What the e-graph knows of its classes and remembers of its nodes.

use std::any::Any;
use std::cell::{OnceCell, RefCell};

use egg::{DidMerge, Id};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::notes::{Application, Notes};
use super::shapes::Shapes;
use super::weights::Room;
use super::{ENode, View};
use crate::ir::{Dim, Tensor};
use crate::ops::{Care, Fact, Known};

pub type EGraph = egg::EGraph<ENode, Analysis>;

/// The most nodes of one class that rules and extraction look at.
pub const MOST_MEMBERS: usize = 48;

#[derive(Debug, Default)]
pub struct Class {
    pub fact: Fact,
    /// For a constant, computed yet or not: the bytes of the stored constants that it comes from.
    pub stored_bytes: Option<usize>,
    /// The value of a deferred constant, if a condition has needed it.
    pub computed: OnceCell<Tensor>,
    /// The ids of the class's nodes, oldest first. Unlike egg's own list, they survive merges,
    /// so notes can be kept by them. The oldest reads only older classes.
    pub members: SmallVec<[Id; 2]>,
    /// The time at which rules last searched the class.
    pub searched: u32,
    /// Whether the block reads it more than once.
    pub is_shared: bool,
    /// What rules must keep of it for the sake of a later step or pole.
    pub care: Care,
    /// Whether no infinity of the model's own making can reach it, once that has been asked.
    pub is_finite: OnceCell<bool>,
}

#[derive(Default)]
pub struct Analysis {
    pub opset: i64,
    /// Whether constants and symbolic values are folded without a rule asking for it.
    pub folds: bool,
    /// Whether the user has named the opset, and so asks for its newer operators.
    pub is_opset_given: bool,
    /// Whether the block's inputs come from another block, and not from the model's caller.
    pub is_nested: bool,
    /// The bytes that the result may spend on each weight of the block and on what is made of it.
    pub room: Room,
    pub notes: Vec<Notes>,
    pub(super) constants: FxHashMap<Tensor, Id>,
    pub(super) shapes: Shapes,
    /// The first extents of the block's inputs.
    pub batches: FxHashSet<Dim>,
    /// The class of the node that is being added, which has been inferred already.
    pub(super) next: Class,
    pub clock: u32,
    /// Matches made of nodes touched before this time have been seen.
    pub since: u32,
    pub touched: RefCell<Vec<Id>>,
    pub applications: Vec<Application>,
    /// Egg hands a rewrite nothing but the e-graph, so saturation keeps its own state here.
    pub saturation: Option<Box<dyn Any>>,
}

impl Analysis {
    pub fn notes_mut(&mut self, node: Id) -> &mut Notes {
        &mut self.notes[usize::from(node)]
    }

    /// Raises the care that a class needs. Rules may have been careless with it so far, so it gives
    /// up the forms that they made, all but `kept`.
    pub fn demand(&mut self, class: &mut Class, care: Care, kept: Option<Id>) {
        if !class.care.contains(care) && class.stored_bytes.is_none() {
            for &member in class.members.iter().filter(|&&own| Some(own) != kept) {
                let notes = self.notes_mut(member);
                notes.is_redundant |= notes.made_by.is_some();
            }
        }
        class.care |= care;
    }

    fn touch(&self, node: Id) {
        if self.notes[usize::from(node)].touched.replace(self.clock) != self.clock {
            self.touched.borrow_mut().push(node);
        }
    }
}

impl egg::Analysis<ENode> for Analysis {
    type Data = Class;

    fn make(egraph: &mut EGraph, _: &ENode, id: Id) -> Class {
        let analysis = &mut egraph.analysis;
        analysis.notes.push(Notes::default());
        analysis.touch(id);
        Class {
            members: smallvec![id],
            ..std::mem::take(&mut analysis.next)
        }
    }

    fn pre_union(egraph: &EGraph, a: Id, b: Id, _: &Option<egg::Justification>) {
        let mut sides = [&egraph[a], &egraph[b]];
        sides.sort_by_key(|class| (class.parents().len(), class.data.searched));
        let [lesser, greater] = sides;
        if lesser.id == greater.id {
            return;
        }
        // The readers of each side gain the other's nodes. Those of the lesser side may also
        // satisfy a pattern that uses one variable twice.
        let gained = lesser.data.members.iter().copied().chain(lesser.parents());
        gained.for_each(|node| egraph.analysis.touch(node));
    }

    /// Merged classes have the same type. A better value reaches their readers in the next round.
    fn merge(&mut self, kept: &mut Class, mut other: Class) -> DidMerge {
        self.demand(kept, other.care, None);
        self.demand(&mut other, kept.care, None);
        if matches!(
            (&kept.fact.value, &other.fact.value),
            (Known::Nothing, _) | (_, Known::Constant(_))
        ) {
            kept.fact.value = other.fact.value;
        }
        if kept.fact.ty.rank().is_none() {
            kept.fact.ty = other.fact.ty;
        }
        kept.stored_bytes = kept.stored_bytes.or(other.stored_bytes);
        kept.searched = kept.searched.max(other.searched);
        kept.is_shared |= other.is_shared;
        kept.members.extend(other.members);
        DidMerge(false, false)
    }

    /// Keeps the list of members sorted, short and free of repeats, and merges what they show equal.
    fn modify(egraph: &mut EGraph, class: Id) {
        if egraph[class].data.members.len() < 2 {
            return;
        }
        let mut members = std::mem::take(&mut egraph[class].data.members);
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
            // Comparing first operands tells most nodes apart.
            let first = view.list(member).first().map(|&operand| view.find(operand));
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
        while kept.len() > MOST_MEMBERS {
            let redundant = kept
                .iter()
                .rposition(|&member| View(egraph).notes(member).is_redundant);
            kept.remove(
                redundant
                    .filter(|&position| position > 0)
                    .unwrap_or(MOST_MEMBERS),
            );
        }
        egraph[class].data.members = kept;
        while let Some((a, b)) = View(egraph).equal_sources(class) {
            egraph.union(a, b);
        }
    }
}
