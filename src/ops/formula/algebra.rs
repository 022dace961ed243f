//! Making terms, such that two are equal only if their values always are.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Symbol;
use super::order::Extreme;
use crate::ir::DType;

/// In what sense two equal terms have one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// As the kernels round them, the sign of a zero aside.
    Bits,
    /// If nothing rounds or overflows.
    Exact,
}

/// What is known of the terms that have been made.
pub struct Algebra {
    precision: Precision,
    /// The element type that the current call computes.
    pub(super) dtype: DType,
    unknowns: u64,
    pub(super) numbers: FxHashMap<Symbol, f64>,
    pub(super) extremes: FxHashMap<Symbol, Extreme>,
    /// The function that made each of these, and would leave it as it is.
    settled: FxHashMap<Symbol, u64>,
    /// What each of these was converted from without loss.
    widened: FxHashMap<Symbol, (Symbol, DType)>,
    factors: FxHashMap<Symbol, [Symbol; 2]>,
    inverses: FxHashMap<Symbol, Symbol>,
    divisors: FxHashSet<Symbol>,
}

/// An uninterpreted function.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Function(pub(super) u64);

impl Function {
    /// The member of a family of functions that a setting picks.
    pub fn with(self, setting: impl Hash) -> Self {
        Self(Symbol::hash(self.0, &[Symbol(FxBuildHasher.hash_one(setting))]).0)
    }

    pub fn of(self, arguments: &[Symbol]) -> Symbol {
        Symbol::hash(self.0, arguments)
    }

    /// For a function to which the order of its arguments is nothing.
    pub fn of_set(self, arguments: &[Symbol]) -> Symbol {
        let mut sorted = arguments.to_vec();
        sorted.sort_unstable();
        self.of(&sorted)
    }
}

impl Algebra {
    pub fn new(precision: Precision) -> Self {
        Self {
            precision,
            dtype: DType::F32,
            unknowns: 0,
            numbers: FxHashMap::from_iter([(Symbol::ZERO, 0.0), (Symbol::ONE, 1.0)]),
            extremes: FxHashMap::default(),
            settled: FxHashMap::default(),
            widened: FxHashMap::default(),
            factors: FxHashMap::default(),
            inverses: FxHashMap::default(),
            divisors: FxHashSet::default(),
        }
    }

    /// The terms that exact arithmetic has divided by since the last call, and taken not to be zero.
    pub fn take_divisors(&mut self) -> FxHashSet<Symbol> {
        std::mem::take(&mut self.divisors)
    }

    pub(super) fn unknown(&mut self) -> Symbol {
        self.unknowns += 1;
        Symbol::hash(0, &[Symbol(self.unknowns)])
    }

    pub(in crate::ops) fn is_exact(&self) -> bool {
        self.precision == Precision::Exact
    }

    pub(in crate::ops) fn number(&mut self, number: f64) -> Symbol {
        let symbol = Symbol::of_float(number);
        if !number.is_nan() {
            self.numbers.insert(symbol, number);
        }
        symbol
    }

    pub(in crate::ops) fn function(&self, name: &str) -> Function {
        Function(FxBuildHasher.hash_one(name)).with(self.dtype)
    }

    /// A formula that a kernel rounds in a way of its own. It may read nothing but `arguments`.
    pub(in crate::ops) fn compound(
        &mut self,
        name: &str,
        arguments: &[Symbol],
        formula: impl FnOnce(&mut Self) -> Symbol,
    ) -> Symbol {
        match self.precision {
            Precision::Bits => self.function(name).of(arguments),
            Precision::Exact => formula(self),
        }
    }

    /// Rounding treats a value and its negative alike, so signs can be moved out of any result.
    pub(in crate::ops) fn plus(&self, a: Symbol, b: Symbol) -> Symbol {
        if self.is_exact() || a == Symbol::ZERO || b == Symbol::ZERO {
            return a + b;
        }
        let (_, flips) = a.unsigned().min(b.unsigned());
        let terms = [a, b].map(|term| term.negated_if(flips));
        self.function("+").of_set(&terms).negated_if(flips)
    }

    pub(in crate::ops) fn times(&mut self, a: Symbol, b: Symbol) -> Symbol {
        let ((x, flips_x), (y, flips_y)) = (a.unsigned(), b.unsigned());
        if x == Symbol::ONE || y == Symbol::ONE {
            return a * b;
        }
        if self.is_exact() {
            self.factors.entry((a * b).unsigned().0).or_insert([x, y]);
            return a * b;
        }
        let magnitude = self.function("*").of_set(&[x, y]);
        magnitude.negated_if(flips_x != flips_y)
    }

    pub(in crate::ops) fn over(&mut self, a: Symbol, b: Symbol) -> Symbol {
        let ((x, flips_x), (y, flips_y)) = (a.unsigned(), b.unsigned());
        match self.precision {
            _ if b == Symbol::ONE => a,
            _ if b == Symbol::ZERO || !self.dtype.is_float() => self.function("/").of(&[a, b]),
            Precision::Bits => (self.function("/").of(&[x, y])).negated_if(flips_x != flips_y),
            Precision::Exact => {
                self.note_divisor(y);
                a * *self.inverses.entry(b).or_insert_with(|| b.inverse())
            }
        }
    }

    /// The quotient by a number of elements, which is known not to be zero unless it is 0.
    pub(in crate::ops) fn share(&mut self, total: Symbol, count: usize) -> Symbol {
        let count = self.number(count as f64);
        self.over(total, count)
    }

    /// A product is zero only where a factor is.
    fn note_divisor(&mut self, divisor: Symbol) {
        let (mut pending, mut seen) = (vec![divisor], Vec::new());
        while let Some(next) = pending.pop() {
            let is_number = self.numbers.contains_key(&next) || self.numbers.contains_key(&-next);
            match self.factors.get(&next).filter(|_| !seen.contains(&next)) {
                _ if is_number => {}
                Some(factors) => pending.extend(factors),
                None => drop(self.divisors.insert(next)),
            }
            seen.push(next);
        }
    }

    /// The sum of many terms, in one kernel. A zero adds nothing.
    pub(in crate::ops) fn sum(&mut self, terms: &[Symbol]) -> Symbol {
        let terms = Vec::from_iter(terms.iter().copied().filter(|&term| term != Symbol::ZERO));
        let total = terms.iter().fold(Symbol::ZERO, |total, &term| total + term);
        match terms.len() {
            0 | 1 => total,
            _ => self.compound("sum", &terms, |_| total),
        }
    }

    /// The mean of `count` terms, of which those that are not listed are zero.
    pub(in crate::ops) fn mean(&mut self, terms: &[Symbol], count: usize) -> Symbol {
        let total = self.sum(terms);
        match count {
            1 => total,
            _ => self.compound("mean", &[total, count.into()], |own| {
                own.share(total, count)
            }),
        }
    }

    /// The sum of the products of neighbouring `factors`, and then of `bias`, in one kernel.
    pub(in crate::ops) fn dot(&mut self, factors: &[Symbol], bias: Symbol) -> Symbol {
        let products = factors.chunks_exact(2).map(|pair| pair[0] * pair[1]);
        let total = self.compound("dot", factors, |_| {
            products.fold(Symbol::ZERO, |a, b| a + b)
        });
        self.affine(total, Symbol::ONE, bias)
    }

    /// `x * scale + bias`, at the end of a kernel.
    pub(in crate::ops) fn affine(&mut self, x: Symbol, scale: Symbol, bias: Symbol) -> Symbol {
        match (scale, bias) {
            (Symbol::ONE, Symbol::ZERO) => x,
            _ => self.compound("affine", &[x, scale, bias], |_| x * scale + bias),
        }
    }

    /// A function that leaves its own results as they are.
    pub(in crate::ops) fn settling(&mut self, function: Function, x: Symbol) -> Symbol {
        if self.settled.get(&x) == Some(&function.0) {
            return x;
        }
        let result = function.of(&[x]);
        self.settled.insert(result, function.0);
        result
    }

    /// A conversion of `x` from the type `from`, which sees through one that lost nothing.
    pub(in crate::ops) fn converted(&mut self, cast: Function, x: Symbol, from: DType) -> Symbol {
        let (source, first) = self.widened.get(&x).copied().unwrap_or((x, from));
        // A float that is too large for an integer type does not wrap round as an integer does.
        let is_alike = first.is_float() == from.is_float() || holds_all(self.dtype, first);
        let (x, from) = if is_alike { (source, first) } else { (x, from) };
        if from == self.dtype {
            return x;
        }
        let result = cast.with(from).of(&[x]);
        if holds_all(self.dtype, from) {
            self.widened.insert(result, (x, from));
        }
        result
    }

    /// The magnitude, which a sign does not change unless the type has none.
    pub(in crate::ops) fn magnitude(&mut self, x: Symbol) -> Symbol {
        let function = self.function("Abs");
        match self.dtype.integer_range() {
            Some((0, _)) => x,
            _ if self.settled.get(&-x) == Some(&function.0) => -x,
            _ if self.settled.get(&x) == Some(&function.0) => x,
            _ => self.settling(function, x.unsigned().0),
        }
    }
}

/// Whether every value of `narrow` is one of `wide`.
fn holds_all(wide: DType, narrow: DType) -> bool {
    let digits = |dtype| match dtype {
        DType::BF16 => Some(8),
        DType::F16 => Some(11),
        DType::F32 => Some(24),
        DType::F64 => Some(53),
        _ => None,
    };
    let range = |dtype: DType| {
        dtype
            .integer_range()
            .or((dtype == DType::Bool).then_some((0, 1)))
    };
    let wholes = range(wide).or(digits(wide).map(|digits| (-(1 << digits), 1 << digits)));
    match (range(narrow), wholes) {
        (Some((low, high)), Some((least, greatest))) => least <= low && high <= greatest,
        _ => digits(narrow).is_some() && digits(wide).is_some() && narrow.bits() < wide.bits(),
    }
}
