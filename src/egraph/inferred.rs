//! What can be worked out of a call from the facts of its slots alone.

use std::cell::OnceCell;

use smallvec::SmallVec;

use crate::error::{Result, ensure};
use crate::ir::Tensor;
use crate::ops::{self, Arg, Call, Fact};

#[derive(Clone, Debug)]
pub enum Folding {
    None,
    Done(Vec<Tensor>),
    Deferred { stored_bytes: usize },
}

/// All that follows from the facts of a call's slots.
pub(super) struct Inferred {
    /// In the normal form.
    pub facts: Call<Fact>,
    /// The slots that the normal form has changed.
    pub restated: SmallVec<[usize; 4]>,
    pub results: SmallVec<[Fact; 1]>,
    pub folding: OnceCell<Result<Folding>>,
    pub writable: OnceCell<Result<()>>,
}

impl Inferred {
    pub fn new(given: Call<Fact>) -> Result<Self> {
        let mut facts = given.clone();
        ops::normalize(&mut facts);
        let is_restated = |&slot: &usize| match (&given.args[slot], &facts.args[slot]) {
            (Arg::One(old), Arg::One(new)) => old.value != new.value,
            (Arg::Absent, Arg::Absent) | (_, Arg::Many(_)) => false,
            _ => true,
        };
        let results = ops::infer(&facts)?;
        ensure!(
            results.len() == facts.results,
            "{} cannot have {} results",
            facts.op,
            facts.results
        );
        Ok(Self {
            restated: (0..facts.args.len()).filter(is_restated).collect(),
            facts,
            results: results.into(),
            folding: OnceCell::new(),
            writable: OnceCell::new(),
        })
    }
}
