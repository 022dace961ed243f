//! How large a value can be: the magnitudes of a constant, and whether infinities or NaN reach a tensor.

use egg::Id;
use smallvec::SmallVec;

use super::{Dependence, Head, Term, View, fold};
use crate::ops::{self, Call, Hazard};

/// The most elements of a constant that are looked at.
const LARGEST_READ: usize = 1 << 16;
/// From here on a number is a mask, and an infinity once it is doubled or made an `f16`.
const HUGE: f64 = 6e4;

impl View<'_> {
    /// The least and the greatest absolute value in a constant that has no NaN.
    pub fn magnitudes(self, term: &Term) -> Option<(f64, f64)> {
        if term.fact(self).tensor().is_none() && term.stored_bytes(self).is_some() {
            self.depend_on(Dependence::Graph);
        }
        self.depend_on_elements(term.fact(self));
        match term {
            Term::Class(class) if self.is_constant(*class) => *self
                .class(*class)
                .magnitudes
                .get_or_init(|| self.measure(term)),
            _ => self.measure(term),
        }
    }

    fn measure(self, term: &Term) -> Option<(f64, f64)> {
        let size = term.fact(self).ty.size().as_usize();
        size.filter(|&size| size <= LARGEST_READ)?;
        // The bits of absolute values are in the order of the values, and those of NaN come last.
        let numbers = fold::value(self, term)?.to_f64s().ok()?;
        let bits = numbers.iter().map(|number| number.abs().to_bits());
        let (least, greatest) = bits
            .fold((f64::INFINITY.to_bits(), 0), |(least, greatest), own| {
                (own.min(least), own.max(greatest))
            });
        let [least, greatest] = [least, greatest].map(f64::from_bits);
        (!greatest.is_nan()).then_some((least, greatest))
    }

    /// Whether no infinity that the model holds or makes can reach the class. The caller's inputs
    /// are taken to be finite, unless the model tests them.
    pub fn is_finite(self, class: Id) -> bool {
        self.is_free_of(Hazard::Infinity, class)
    }

    /// Whether the class is finite, and no NaN that has come of an infinity can reach it either.
    pub fn is_number(self, class: Id) -> bool {
        (Hazard::ALL.into_iter()).all(|hazard| self.is_free_of(hazard, class))
    }

    fn is_free_of(self, hazard: Hazard, class: Id) -> bool {
        self.depend_on(Dependence::Graph);
        let answer = |class: Id| &self.class(class).is_free_of[hazard as usize];
        let known = |class: Id| answer(class).get().copied();
        let mut pending = vec![(class, false)];
        while let Some((class, is_ready)) = pending.pop() {
            if known(class).is_some() {
                continue;
            }
            let sources = self.sources_of(hazard, class);
            if is_ready {
                let holds = |all: SmallVec<_>| all.into_iter().all(|own| known(own) == Some(true));
                answer(class).get_or_init(|| sources.is_some_and(holds));
            } else {
                pending.push((class, true));
                let is_older = |&own: &Id| self.members(own)[0] < self.members(class)[0];
                let sources = sources.into_iter().flatten().filter(is_older);
                pending.extend(sources.map(|source| (source, false)));
            }
        }
        known(class) == Some(true)
    }

    /// The classes from which one could get the hazard; `None` if it may have its own.
    fn sources_of(self, hazard: Hazard, class: Id) -> Option<SmallVec<[Id; 4]>> {
        let none_if = |holds: bool| holds.then(SmallVec::new);
        let fact = self.fact(class);
        if fact.ty.dtype().is_some_and(|own| !own.is_float()) {
            return none_if(true);
        }
        if hazard == Hazard::Infinity && self.is_constant(class) {
            return none_if(self.magnitudes(&Term::Class(class))?.1 < HUGE);
        }
        if let Some(tensor) = fact.tensor() {
            let is_finite = fold::is_finite(tensor);
            tensor.release();
            return none_if(is_finite);
        }
        if hazard != Hazard::Mask && self.is_suspected(class) {
            return None;
        }
        let oldest = self.members(class)[0];
        let call = match self.node(oldest).head {
            Head::Input(_) if self.0.analysis.is_nested => None,
            Head::Input(_) => return none_if(true),
            Head::Result(_) => self.call(self.members(self.list(oldest)[0])[0]),
            _ => self.call(oldest),
        };
        let Some(call) = call else {
            // What is merely unknown casts doubt on its neighbours, not on all the rest of the model.
            return none_if(hazard == Hazard::Mask);
        };
        if hazard == Hazard::Mask && self.is_guard(&call) {
            return Some(call.all(1).into());
        }
        let slots = ops::sources_of(hazard, &self.facts(&call))?;
        Some(slots.flat_map(|slot| call.all(slot)).copied().collect())
    }

    /// Whether the call is `Where(IsNaN(p), _, p)` for a softmax `p`, which has no infinity either.
    fn is_guard(self, call: &Call<Id>) -> bool {
        let made_by = |class: &Id, name: &str| {
            (self.call(self.members(*class)[0])).filter(|own| own.op.name().is(name))
        };
        let tests = |p: &Id| {
            let test = call.get(0).and_then(|class| made_by(class, "IsNaN"));
            test.is_some_and(|test| test.get(0).map(|&own| self.find(own)) == Some(self.find(*p)))
        };
        call.op.name().is("Where")
            && (call.get(2)).is_some_and(|p| tests(p) && made_by(p, "Softmax").is_some())
    }

    /// Whether the model itself asks if the class has a NaN or an infinity.
    fn is_suspected(self, class: Id) -> bool {
        let readers = self.readers(class);
        let tests = readers.filter(|&node| self.op(node).is_some_and(|(op, _)| op.can_seek_nan()));
        let mut calls = tests.filter_map(|node| self.call(node));
        calls.any(|call| call.operands().all(|&operand| operand == class))
    }
}
