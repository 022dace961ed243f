//! Values that are about to join the e-graph.
//!
//! A rule builds its right side as terms, so that nothing is added until all of it is known to be
//! well typed and writable.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use egg::Id;

use super::View;
use super::fold::{self, Folding};
use crate::error::{Error, Kind, Result, ensure};
use crate::ir::Tensor;
use crate::ops::{self, Arg, Call, Fact};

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
    pub results: Vec<Fact>,
    pub(super) folding: Folding,
    /// Whether the call may itself appear in the result, rather than only its folded value.
    pub is_written: bool,
    /// Once it is in the e-graph: the class of each result, and the call's node if it is written.
    pub inserted: OnceCell<Vec<Id>>,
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
            Self::Class(class) => view.0[*class].data.stored_bytes,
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

    /// The results of a call that a rule writes, folded if its operands are constants.
    pub fn call(view: View, call: Call<Self>) -> Result<Vec<Self>> {
        let (mut staged, facts) = Staged::new(view, call)?;
        if !ops::is_portable(&facts) {
            let message = format!("{} means something else in opset {}", facts.op, facts.opset);
            return Err(Error::new(message).of_kind(Kind::Opset));
        }
        ensure!(
            !ops::is_random(&facts),
            "{} is random, so it equals nothing else",
            facts.op
        );
        staged.folding = fold::plan(view, &staged.call, &facts, &staged.results)?;
        staged.is_written = match &staged.folding {
            Folding::Done(values) => return Ok(values.iter().cloned().map(Self::from).collect()),
            Folding::Deferred { stored_bytes } => !staged
                .results
                .iter()
                .all(|fact| fold::is_worth_storing(fact, *stored_bytes)),
            Folding::None => true,
        };
        if staged.is_written {
            ops::writable(&facts).map_err(|error| error.of_kind(Kind::Opset))?;
        }
        let staged = Rc::new(staged);
        Ok((0..staged.results.len())
            .map(|result| Self::Result(staged.clone(), result))
            .collect())
    }
}

impl Staged {
    /// Normalizes and infers a call. Also gives the facts of its slots.
    pub(super) fn new(view: View, mut call: Call<Term>) -> Result<(Self, Call<Fact>)> {
        let mut facts = call.map(|term| term.fact(view).clone());
        ops::normalize(&mut facts);
        for (arg, normal) in call.args.iter_mut().zip(&facts.args) {
            match (&*arg, normal) {
                (_, Arg::Absent) => *arg = Arg::Absent,
                (Arg::One(term), Arg::One(fact)) if term.fact(view).value == fact.value => {}
                (_, Arg::One(fact)) => *arg = Arg::One(Term::Constant(fact.clone())),
                (_, Arg::Many(_)) => {}
            }
        }
        let results = ops::infer(&facts)?;
        ensure!(
            results.len() == call.results,
            "{} cannot have {} results",
            call.op,
            call.results
        );
        let staged = Self {
            call,
            results,
            folding: Folding::None,
            is_written: true,
            inserted: OnceCell::new(),
            node: Cell::new(None),
            computed: OnceCell::new(),
        };
        Ok((staged, facts))
    }
}
