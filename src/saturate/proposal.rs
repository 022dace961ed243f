//! A match whose right side has been built.

use std::rc::Rc;

use egg::Id;
use smallvec::SmallVec;

use crate::egraph::{Staged, Term, View};
use crate::ops::Op;

/// A match whose right side is ready to be added.
pub struct Proposal {
    pub rule: u32,
    /// The calls that the left side matched, its first root first.
    pub matched: SmallVec<[Id; 4]>,
    /// Each root's class and call, and what replaces it.
    pub replacements: SmallVec<[(Id, Id, Term); 1]>,
    /// Whether the roots may not remain.
    pub is_forced: bool,
    /// Whether its sides may round differently.
    pub may_round: bool,
    /// Whether it comes from a user's rule or an operator's body, which may write any call.
    pub is_requested: bool,
    /// Whether it makes several operators or operands one, in a call that the same rule could match again.
    pub shortens: bool,
}

impl Proposal {
    /// The calls of its right side, each once.
    pub fn calls(&self) -> Vec<Rc<Staged>> {
        let terms = self.replacements.iter().map(|(.., term)| term.clone());
        Term::calls(&terms.collect::<Vec<_>>())
    }

    pub(super) fn writes(&self, op: &Op) -> bool {
        (self.calls().iter()).any(|staged| staged.is_written && staged.call.op == *op)
    }

    /// How many rules in a row have led to its first root.
    pub(super) fn generation(&self, view: View) -> usize {
        let application = view.application(self.matched[0]);
        application.map_or(0, |own| own.generation)
    }
}
