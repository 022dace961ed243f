//! Maxima and minima of terms that are not NaN, in a normal form: a maximum of minima.

use super::algebra::Function;
use super::{Algebra, Symbol};
use crate::ir::DType;

/// A minimum of maxima has a term for each choice among them. Past this many it is left uninterpreted.
const MOST_CHOICES: usize = 256;

/// The largest of these, none of which is always below another.
pub(super) type Extreme = Vec<Least>;

/// The smallest of some terms and a number.
#[derive(Clone, PartialEq, PartialOrd)]
pub(super) struct Least {
    /// Sorted, and each once.
    terms: Vec<Symbol>,
    number: f64,
}

impl Least {
    fn never_exceeds(&self, other: &Self) -> bool {
        self.number <= other.number && other.terms.iter().all(|term| self.terms.contains(term))
    }

    fn and(&self, other: &Self) -> Self {
        let mut terms = [&self.terms[..], &other.terms].concat();
        terms.sort_unstable();
        terms.dedup();
        let number = self.number.min(other.number);
        Self { terms, number }
    }
}

impl Algebra {
    pub(in crate::ops) fn largest(&mut self, terms: &[Symbol]) -> Symbol {
        let all = terms.iter().flat_map(|&term| self.extreme(term)).collect();
        self.normal(all)
    }

    pub(in crate::ops) fn smallest(&mut self, terms: &[Symbol]) -> Symbol {
        let top = self.number(self.range().1);
        terms.iter().fold(top, |least, &term| {
            let (a, b) = (self.extreme(least), self.extreme(term));
            if a.len() * b.len() > MOST_CHOICES.max(a.len()).max(b.len()) {
                return self.function("smaller").of_set(&[least, term]);
            }
            let pairs = a.iter().flat_map(|a| b.iter().map(|b| a.and(b)));
            self.normal(pairs.collect())
        })
    }

    /// A function that never falls, which goes inside maxima and minima. `rounds` if it also leaves
    /// its own results as they are.
    pub(in crate::ops) fn rising(&mut self, function: Function, x: Symbol, rounds: bool) -> Symbol {
        let apply = |algebra: &mut Self, x| match rounds {
            true => algebra.settling(function, x),
            false => function.of(&[x]),
        };
        let Some(extreme) = self.extremes.get(&x).cloned() else {
            return apply(self, x);
        };
        let mapped = extreme.into_iter().map(|Least { mut terms, number }| {
            terms.extend((number < self.range().1).then(|| self.number(number)));
            let terms = Vec::from_iter(terms.into_iter().map(|term| apply(self, term)));
            self.smallest(&terms)
        });
        let mapped = Vec::from_iter(mapped);
        self.largest(&mapped)
    }

    /// The ends of the current type.
    fn range(&self) -> (f64, f64) {
        match self.dtype.integer_range() {
            Some((least, greatest)) => (least as f64, greatest as f64),
            None if self.dtype == DType::Bool => (0.0, 1.0),
            None => (f64::NEG_INFINITY, f64::INFINITY),
        }
    }

    fn extreme(&self, term: Symbol) -> Extreme {
        let (least, greatest) = self.range();
        // Exact arithmetic may have given an integer that its type would wrap round.
        let number = (self.numbers.get(&term)).filter(|number| (least..=greatest).contains(number));
        let single = || match number {
            Some(&number) => Least {
                terms: Vec::new(),
                number,
            },
            None => Least {
                terms: vec![term],
                number: greatest,
            },
        };
        (self.extremes.get(&term).cloned()).unwrap_or_else(|| vec![single()])
    }

    fn normal(&mut self, all: Extreme) -> Symbol {
        let (least, greatest) = self.range();
        let mut kept = Extreme::new();
        for one in all.into_iter().filter(|one| one.number > least) {
            if !kept.iter().any(|other| one.never_exceeds(other)) {
                kept.retain(|other| !other.never_exceeds(&one));
                kept.push(one);
            }
        }
        match &kept[..] {
            [] => return self.number(least),
            [only] if only.terms.is_empty() => return self.number(only.number),
            [only] if only.terms.len() == 1 && only.number == greatest => return only.terms[0],
            _ => {}
        }
        let minimum = |one: &Least| {
            let function = self.function("min").with((one.number + 0.0).to_bits());
            function.of(&one.terms)
        };
        let maximum = self.function("max");
        let symbol = maximum.of_set(&Vec::from_iter(kept.iter().map(minimum)));
        self.extremes.insert(symbol, kept);
        symbol
    }
}
