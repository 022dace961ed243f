//! Small numbers that stand for facts and calls, so that what is worked out for one layer of a model
//! serves all that repeat it, in this round and in later ones.
//!
//! A key leaves out the elements of a large constant, and the place of a value in the graph. Code
//! that reads either says so with `View::depend_on`, and its answer is then not reused.

use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::inferred::Inferred;
use crate::error::Result;
use crate::ir::{Dim, Tensor};
use crate::ops::{Fact, Op};

/// The most elements of a constant that its key includes: shapes and attributes, but no weights.
const MOST_INTEGERS: usize = 64;
const MOST_FLOATS: usize = 1;

/// Stands for a value's type, its elements if they are few, and whether it is a constant.
pub type FactKey = u32;

/// Stands for a call with the facts of its slots and result, and for which operands are one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallKey(pub(super) u32);

/// What an answer has been worked out from. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    /// The keys of the values that it was given.
    #[default]
    Facts,
    /// The key of a matched call.
    Call,
    /// Something that no key holds.
    Graph,
}

pub(super) type Words = SmallVec<[u32; 16]>;

#[derive(Default)]
pub struct Keys {
    facts: Numbering<(Fact, Option<usize>)>,
    pub(super) ops: Numbering<Op>,
    pub(super) contexts: Numbering<(i64, bool, Vec<Dim>)>,
    pub(super) calls: Numbering<Words>,
    pub(super) inferred: RefCell<FxHashMap<Words, Result<Rc<Inferred>>>>,
    /// Whether leaving a slot out would mean the same.
    pub(super) defaults: RefCell<FxHashMap<(CallKey, usize), bool>>,
    pub(super) dependence: Cell<Dependence>,
}

pub(super) struct Numbering<T>(RefCell<FxHashMap<T, u32>>);

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Hash + Eq> Numbering<T> {
    pub fn of(&self, item: T) -> u32 {
        let mut numbers = self.0.borrow_mut();
        let next = numbers.len() as u32;
        *numbers.entry(item).or_insert(next)
    }
}

/// Whether the key of a constant leaves its elements out.
pub(super) fn is_large(tensor: &Tensor) -> bool {
    let is_float = tensor.dtype().is_float();
    tensor.size() > if is_float { MOST_FLOATS } else { MOST_INTEGERS }
}

impl Keys {
    pub(super) fn of_fact(&self, fact: &Fact, stored_bytes: Option<usize>) -> FactKey {
        // The last bit tells a constant whose elements are left out from one that is deferred.
        let is_erased = fact.tensor().is_some_and(is_large);
        let kept = match is_erased {
            true => Fact::of(fact.ty.clone()),
            false => fact.clone(),
        };
        self.facts.of((kept, stored_bytes)) << 1 | u32::from(is_erased)
    }
}
