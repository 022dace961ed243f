//! What saturation remembers while it runs, for itself alone.

use std::cell::RefCell;
use std::rc::Rc;

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lowering::Lowerer;
use super::proposal::Proposal;
use crate::egraph::{EGraph, Term, View};

/// Lives in the e-graph's analysis from the first sweep to the last.
#[derive(Default)]
pub struct State {
    marks: Vec<Marks>,
    /// The proposals of the latest search, on their way from its searcher to its applier.
    pub(super) parked: RefCell<Vec<Option<Proposal>>>,
    /// What came of the first match with each key: of a rule, and the facts of its variables.
    pub instances: RefCell<FxHashMap<Box<[u32]>, Rc<Instance>>>,
}

/// One match, and the right sides that it led to. There are none if a condition failed.
pub struct Instance {
    pub classes: SmallVec<[Id; 8]>,
    pub right_sides: Vec<SmallVec<[Term; 1]>>,
}

/// Why a pattern may pass over a node.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks {
    /// The rule that made a shorter form of it, and so need not look into it again.
    pub shortened_by: Option<u32>,
    /// One call that is no dearer does its work and that of its operand.
    pub is_absorbed: bool,
    /// It is a new call that the target avoids.
    pub is_avoided: bool,
    /// It cannot be computed without such a call, or is more work than the calls that it merges.
    pub is_dead_end: bool,
    pub lowerer: Lowerer,
    pub is_lowered_exactly: bool,
    /// How many spellings in a row, each with operators that the target lacks, have led to it.
    pub detours: u8,
}

impl State {
    /// `None` unless the e-graph is being saturated.
    pub fn of(view: View<'_>) -> Option<&Self> {
        view.0.analysis.saturation.as_ref()?.downcast_ref()
    }

    pub(super) fn of_mut(egraph: &mut EGraph) -> &mut Self {
        let slot = &mut egraph.analysis.saturation;
        let state = slot.get_or_insert_with(|| Box::new(Self::default()));
        state
            .downcast_mut()
            .expect("only saturation fills the slot")
    }

    /// Ends saturation, and keeps only its marks.
    pub(super) fn take(egraph: &mut EGraph) -> Self {
        let marks = std::mem::take(&mut Self::of_mut(egraph).marks);
        egraph.analysis.saturation = None;
        Self {
            marks,
            ..Self::default()
        }
    }

    pub(super) fn marks(&self, node: Id) -> Marks {
        let marks = self.marks.get(usize::from(node));
        marks.copied().unwrap_or_default()
    }

    pub(super) fn marks_mut(&mut self, node: Id) -> &mut Marks {
        let index = usize::from(node);
        if self.marks.len() <= index {
            self.marks.resize(index + 1, Marks::default());
        }
        &mut self.marks[index]
    }
}
