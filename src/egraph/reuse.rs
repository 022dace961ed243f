//! The [keys](super::keys) of classes and calls, and the answers that the e-graph keeps by them.

use std::rc::Rc;

use egg::Id;
use smallvec::{SmallVec, smallvec};

use super::inferred::Inferred;
use super::keys::{CallKey, Dependence, FactKey, Keys, Words, is_large};
use super::{Head, Term, View};
use crate::error::Result;
use crate::ops::{self, Arg, Call, Fact, Op};

/// A wider call has no key.
const MOST_OPERANDS: usize = 16;

/// Mark the slots that hold no one value. No [`FactKey`] is as large.
const ABSENT: u32 = u32::MAX;
const END_OF_LIST: u32 = u32::MAX - 1;

impl<'g> View<'g> {
    fn keys(self) -> &'g Keys {
        &self.0.analysis.keys
    }

    pub fn fact_key(self, class: Id) -> FactKey {
        let class = self.class(class);
        *(class.key).get_or_init(|| self.keys().of_fact(&class.fact, class.stored_bytes))
    }

    pub fn op_key(self, op: &Op) -> u32 {
        self.keys().ops.of(op.clone())
    }

    /// `None` for a node that is no call, has several results, or is very wide.
    pub fn call_key(self, node: Id) -> Option<CallKey> {
        let (op, 1) = self.op(node)? else { return None };
        let mut words: Words = smallvec![self.context(), self.op_key(op), self.fact_key(node)];
        let mut seen: SmallVec<[Id; 8]> = smallvec![self.find(node)];
        for child in self.list(node) {
            let members = match self.node(*child).head {
                Head::Absent => &[],
                Head::List if self.list(*child).len() > MOST_OPERANDS => return None,
                Head::List => self.list(*child),
                _ => std::slice::from_ref(child),
            };
            for class in members.iter().map(|&member| self.find(member)) {
                let first = seen.iter().position(|&own| own == class);
                words.extend([self.fact_key(class), first.unwrap_or(seen.len()) as u32]);
                seen.push(class);
            }
            words.push(END_OF_LIST);
        }
        Some(CallKey(self.keys().calls.of(words)))
    }

    fn context(self) -> u32 {
        let analysis = &self.0.analysis;
        *analysis.context.get_or_init(|| {
            let mut batches = Vec::from_iter(analysis.batches.iter().cloned());
            batches.sort_unstable();
            (self.keys().contexts).of((analysis.opset, analysis.is_opset_given, batches))
        })
    }

    /// Says what the answer that is being worked out has read.
    pub fn depend_on(self, dependence: Dependence) {
        let known = &self.keys().dependence;
        known.set(known.get().max(dependence));
    }

    /// The same, for an answer that reads the elements of a value.
    pub fn depend_on_elements(self, fact: &Fact) {
        if fact.tensor().is_some_and(is_large) {
            self.depend_on(Dependence::Graph);
        }
    }

    /// Gives an answer, and what it was worked out from.
    pub fn tracing<T>(self, work: impl FnOnce() -> T) -> (T, Dependence) {
        let outer = self.keys().dependence.take();
        let answer = work();
        let own = self.keys().dependence.get();
        self.depend_on(outer);
        (answer, own)
    }

    /// Whether a slot of a call holds what the normal form would put there.
    pub(super) fn is_implied(self, node: Id, slot: usize) -> bool {
        let work_out = || {
            self.call(node)
                .is_some_and(|call| ops::is_default(&self.facts(&call), slot))
        };
        let is_small = !self
            .fact(self.list(node)[slot])
            .tensor()
            .is_some_and(is_large);
        match self.call_key(node).filter(|_| is_small) {
            Some(key) => *self
                .keys()
                .defaults
                .borrow_mut()
                .entry((key, slot))
                .or_insert_with(work_out),
            None => work_out(),
        }
    }

    /// What inference says of a call, or has said of one with the same facts.
    pub(super) fn inferred(self, call: &Call<Term>) -> Result<Rc<Inferred>> {
        let Some(key) = self.inference_key(call) else {
            self.depend_on(Dependence::Graph);
            return Inferred::new(call.map(|term| term.fact(self).clone())).map(Rc::new);
        };
        if let Some(known) = self.keys().inferred.borrow().get(&key) {
            return known.clone();
        }
        let erased = |term: &Term| match term.fact(self) {
            fact if fact.tensor().is_some_and(is_large) => Fact::of(fact.ty.clone()),
            fact => fact.clone(),
        };
        let inferred = Inferred::new(call.map(erased)).map(Rc::new);
        (self.keys().inferred.borrow_mut()).insert(key, inferred.clone());
        inferred
    }

    /// `None` if the elements of a large constant could matter, as they do unless it is a weight of
    /// a standard operator that cannot be folded and does not compute with extents.
    fn inference_key(self, call: &Call<Term>) -> Option<Words> {
        let (opset, results) = (u32::try_from(call.opset).ok()?, call.results as u32);
        let mut words: Words = smallvec![self.op_key(&call.op), opset, results];
        let signature = call.op.signature();
        for (slot, arg) in call.args.iter().enumerate() {
            if arg.as_slice().len() > MOST_OPERANDS {
                return None;
            }
            for term in arg.as_slice() {
                let key = match term {
                    Term::Class(class) => self.fact_key(*class),
                    _ => (self.keys()).of_fact(term.fact(self), term.stored_bytes(self)),
                };
                let is_weight = || {
                    term.fact(self).ty.dtype().is_some_and(|own| own.is_float())
                        && call.op.meaning().is_none()
                        && signature.holds_data(slot)
                        && call.operands().any(|own| own.stored_bytes(self).is_none())
                        && (call.operands()).all(|own| own.fact(self).unrounded.is_none())
                };
                words.push(Some(key).filter(|key| key & 1 == 0 || is_weight())?);
            }
            match arg {
                Arg::Absent => words.push(ABSENT),
                Arg::One(_) => {}
                Arg::Many(_) => words.push(END_OF_LIST),
            }
        }
        Some(words)
    }
}
