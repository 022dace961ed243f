//! Values that are about to join the e-graph.
//!
//! A rule builds its right side as terms, so that nothing is added until all of it is known to be
//! well typed and writable.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use egg::Id;
use smallvec::SmallVec;

use super::View;
use super::inferred::Folding;
use crate::ir::Tensor;
use crate::ops::{Call, Fact};

#[derive(Clone, Debug)]
pub enum Term {
    Class(Id),
    Constant(Fact),
    /// One result of a call.
    Result(Rc<Staged>, usize),
}

/// A call in its normal form, with what is known of its results.
#[derive(Debug)]
pub struct Staged {
    pub call: Call<Term>,
    pub results: SmallVec<[Fact; 1]>,
    pub(super) folding: Folding,
    /// Whether the call may itself appear in the result, rather than only its folded value.
    pub is_written: bool,
    /// Once it is in the e-graph: the class of each result, and the call's node if it is written.
    pub inserted: OnceCell<SmallVec<[Id; 2]>>,
    pub node: Cell<Option<Id>>,
    /// The values of a deferred call, if a condition has asked for them.
    pub(super) computed: OnceCell<Option<Vec<Tensor>>>,
}

impl From<Tensor> for Term {
    fn from(tensor: Tensor) -> Self {
        Self::Constant(Fact::constant(tensor))
    }
}

impl Term {
    pub fn fact<'a>(&'a self, view: View<'a>) -> &'a Fact {
        match self {
            Self::Class(class) => view.fact(*class),
            Self::Constant(fact) => fact,
            Self::Result(staged, result) => &staged.results[*result],
        }
    }

    /// For a constant, the bytes of the stored constants that it comes from.
    pub fn stored_bytes(&self, view: View) -> Option<usize> {
        match self {
            Self::Class(class) => view.class(*class).stored_bytes,
            Self::Constant(fact) => fact.tensor().map(|tensor| tensor.bytes().len()),
            Self::Result(staged, _) => match staged.folding {
                Folding::Deferred { stored_bytes } => Some(stored_bytes),
                _ => None,
            },
        }
    }

    /// The calls in these terms, each once.
    pub fn calls(terms: &[Self]) -> Vec<Rc<Staged>> {
        let (mut pending, mut calls) = (Vec::from_iter(terms), Vec::<Rc<Staged>>::new());
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(term) = pending.pop() {
            if let Self::Result(staged, _) = term
                && seen.insert(Rc::as_ptr(staged))
            {
                calls.push(staged.clone());
                pending.extend(staged.call.operands());
            }
        }
        calls
    }

    /// The same terms over other classes, which must have the same keys. None is in the e-graph yet.
    pub fn moved(terms: &[Self], class: &dyn Fn(Id) -> Id) -> SmallVec<[Self; 1]> {
        type Copies = SmallVec<[(*const Staged, Rc<Staged>); 8]>;
        fn copy(term: &Term, class: &dyn Fn(Id) -> Id, copies: &mut Copies) -> Term {
            match term {
                Term::Class(old) => Term::Class(class(*old)),
                Term::Constant(_) => term.clone(),
                Term::Result(old, result) => {
                    let known = copies.iter().find(|own| own.0 == Rc::as_ptr(old));
                    let new = known.map(|own| own.1.clone()).unwrap_or_else(|| {
                        let call = old.call.map(|operand| copy(operand, class, copies));
                        let new = Rc::new(Staged {
                            folding: old.folding.clone(),
                            is_written: old.is_written,
                            ..Staged::of(call, old.results.clone())
                        });
                        copies.push((Rc::as_ptr(old), new.clone()));
                        new
                    });
                    Term::Result(new, *result)
                }
            }
        }
        let mut copies = Copies::new();
        (terms.iter().map(|term| copy(term, class, &mut copies))).collect()
    }
}

impl Staged {
    pub(super) fn of(call: Call<Term>, results: SmallVec<[Fact; 1]>) -> Self {
        Self {
            call,
            results,
            folding: Folding::None,
            is_written: true,
            inserted: OnceCell::new(),
            node: Cell::new(None),
            computed: OnceCell::new(),
        }
    }
}
