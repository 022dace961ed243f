//! Making terms of calls: inference, folding, and whether the model's opset can hold them.

use std::rc::Rc;

use smallvec::SmallVec;

use super::inferred::{Folding, Inferred};
use super::{Staged, Term, View, fold, storage};
use crate::error::{Error, Reason, Result, ensure};
use crate::ops::{self, Call};

impl Term {
    /// The results of a call that a rule writes, folded if its operands are constants.
    pub fn call(view: View, call: Call<Self>) -> Result<SmallVec<[Self; 1]>> {
        let (mut staged, inferred) = Staged::new(view, call)?;
        let facts = &inferred.facts;
        if !ops::is_portable(facts) {
            let message = format!("{} means something else in opset {}", facts.op, facts.opset);
            return Err(Error::new(message).for_reason(Reason::Opset));
        }
        ensure!(
            !ops::is_random(facts),
            "{} is random, so it equals nothing else",
            facts.op
        );
        staged.folding = inferred.folding(view, &staged.call)?;
        staged.is_written = match &staged.folding {
            Folding::Done(values) => return Ok(values.iter().cloned().map(Self::from).collect()),
            Folding::Deferred { stored_bytes } => !staged
                .results
                .iter()
                .all(|fact| storage::is_worth_storing(fact, *stored_bytes)),
            Folding::None => true,
        };
        let palette = &view.0.analysis.palette;
        if staged.is_written && !palette.is_step(&facts.op, facts.opset) {
            palette.admit(&facts.op)?;
            let writable = inferred.writable.get_or_init(|| ops::writable(facts));
            (writable.clone()).map_err(|error| error.for_reason(Reason::Opset))?;
        }
        let staged = Rc::new(staged);
        Ok((0..staged.results.len())
            .map(|result| Self::Result(staged.clone(), result))
            .collect())
    }
}

impl Staged {
    /// Normalizes and infers a call.
    pub(super) fn new(view: View, mut call: Call<Term>) -> Result<(Self, Rc<Inferred>)> {
        let inferred = view.inferred(&call)?;
        for &slot in &inferred.restated {
            call.args[slot] = inferred.facts.args[slot].map(|fact| Term::Constant(fact.clone()));
        }
        Ok((Self::of(call, inferred.results.clone()), inferred))
    }
}

impl Inferred {
    pub fn folding(&self, view: View, call: &Call<Term>) -> Result<Folding> {
        let plan = || fold::plan(view, call, &self.facts, &self.results);
        self.folding.get_or_init(plan).clone()
    }
}
