//! Symbolic dimensions: integer polynomials over symbols.
//!
//! Every expression is kept in one normal form, so equal forms mean equal values. Unequal forms
//! mean nothing: questions are answered with `Option<bool>`, where `None` is "not provable".

use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

/// No extent is larger, which lets `min(n, i64::MAX)` be `n`.
const LARGEST_EXTENT: i128 = 1 << 48;
/// An expression with more atoms than this is given up as unknown.
const HEAVIEST: usize = 48;

/// An extent: a number, an expression over symbols, or unknown.
///
/// Symbols stand for numbers that are zero or more. Arithmetic that overflows gives an unknown.
///
/// ```
/// use tensor_rewrite::Dim;
///
/// let n = Dim::named("n");
/// assert_eq!((&n + &n).to_string(), "2*n");
/// assert_eq!((&n - &n).as_i64(), Some(0));
/// ```
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim(Form);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Form {
    Fixed(i64),
    /// Terms in order of degree, highest first; none is zero and one at least has atoms.
    Sum(Arc<[Term]>),
    Unknown,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Term {
    atoms: SmallVec<[Atom; 2]>,
    factor: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Atom {
    Named(Arc<str>),
    Fresh(u32),
    Binary(Binary, Dim, Dim),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Binary {
    Floor,
    Min,
    Max,
    Broadcast,
}

impl Dim {
    /// An extent of which nothing is known, not even that it equals another unknown.
    pub const UNKNOWN: Self = Self(Form::Unknown);

    /// A symbol. Dimensions of the same name are equal.
    pub fn named(name: &str) -> Self {
        Self::atom(Atom::Named(name.into()))
    }

    /// A nameless symbol, which stands for an extent that is known only at run time.
    pub(crate) fn fresh(id: u32) -> Self {
        Self::atom(Atom::Fresh(id))
    }

    /// The extent, if it is a number.
    pub fn as_i64(&self) -> Option<i64> {
        match self.0 {
            Form::Fixed(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn as_usize(&self) -> Option<usize> {
        self.as_i64()?.try_into().ok()
    }

    /// The symbol's name, if the extent is just a symbol.
    pub fn name(&self) -> Option<&str> {
        match self.as_atom()? {
            Atom::Named(name) => Some(name),
            _ => None,
        }
    }

    pub(crate) fn is_unknown(&self) -> bool {
        self.0 == Form::Unknown
    }

    /// Whether this is the number `value`.
    pub(crate) fn is(&self, value: i64) -> bool {
        self.0 == Form::Fixed(value)
    }

    /// Whether the two are provably equal.
    pub(crate) fn same(&self, other: &Self) -> bool {
        self == other && !self.is_unknown()
    }

    pub(crate) fn equals(&self, other: &Self) -> Option<bool> {
        let difference = match (&self.0, &other.0) {
            (Form::Fixed(a), Form::Fixed(b)) => return Some(a == b),
            _ if self.same(other) => return Some(true),
            (_, Form::Fixed(number)) => self.bounds_less(*number),
            (Form::Fixed(number), _) => other.bounds_less(*number),
            _ => (self - other).bounds(),
        };
        match difference {
            (0, 0) => Some(true),
            (low, high) if low > 0 || high < 0 => Some(false),
            _ => None,
        }
    }

    fn bounds_less(&self, number: i64) -> (i128, i128) {
        let (low, high) = self.bounds();
        (
            low.saturating_sub(number.into()),
            high.saturating_sub(number.into()),
        )
    }

    pub(crate) fn at_most(&self, other: &Self) -> Option<bool> {
        let ((low, high), (other_low, other_high)) = (self.bounds(), other.bounds());
        if high <= other_low || low > other_high {
            return Some(high <= other_low);
        }
        let is_under = |a: &Self, b: &Self| {
            a.operands(Binary::Min).contains(&b) || b.operands(Binary::Max).contains(&a)
        };
        match (self - other).bounds() {
            (_, ..=0) => Some(true),
            (1.., _) => Some(false),
            _ if !self.is_unknown() && (is_under(self, other) || is_under(other, self)) => {
                is_under(self, other).then_some(true)
            }
            _ => None,
        }
    }

    pub(crate) fn less(&self, other: &Self) -> Option<bool> {
        other.at_most(self).map(|holds| !holds)
    }

    pub(crate) fn product<'a>(dims: impl IntoIterator<Item = &'a Self>) -> Self {
        // Numbers are multiplied apart, which is far quicker.
        let (mut numbers, mut others) = (Self::from(1), Self::from(1));
        for dim in dims {
            let product = if dim.as_i64().is_some() {
                &mut numbers
            } else {
                &mut others
            };
            *product = &*product * dim;
        }
        &numbers * &others
    }

    pub(crate) fn sum<'a>(dims: impl IntoIterator<Item = &'a Self>) -> Self {
        dims.into_iter().fold(0.into(), |sum, dim| &sum + dim)
    }

    /// The quotient, if the division provably leaves no remainder.
    pub(crate) fn div_exact(&self, divisor: &Self) -> Option<Self> {
        match (self.as_i64(), divisor.as_i64()) {
            (Some(a), Some(b)) => return (a.checked_rem(b)? == 0).then(|| (a / b).into()),
            (_, Some(1)) if !self.is_unknown() => return Some(self.clone()),
            _ => {}
        }
        let lead = divisor.terms()?.into_iter().next()?;
        let (mut rest, mut quotient) = (self.clone(), Self::from(0));
        for _ in 0..HEAVIEST {
            let Some(mut step) = rest.terms()?.into_iter().next() else {
                return Some(quotient);
            };
            for atom in &lead.atoms {
                step.atoms
                    .remove(step.atoms.iter().position(|own| own == atom)?);
            }
            if step.factor.checked_rem(lead.factor)? != 0 {
                return None;
            }
            step.factor /= lead.factor;
            let step = Self::from_terms(vec![step]);
            rest = &rest - &(&step * divisor);
            quotient = &quotient + &step;
        }
        None
    }

    /// Division that rounds down.
    pub(crate) fn div_floor(&self, divisor: &Self) -> Self {
        match (self.as_i64(), divisor.as_i64()) {
            (Some(a), Some(by @ 1..)) => return a.div_euclid(by).into(),
            (_, Some(1)) => return self.clone(),
            _ => {}
        }
        match (self.terms(), divisor.as_i64()) {
            (None, _) | (_, Some(0 | i64::MIN)) => Self::UNKNOWN,
            (_, Some(..0)) => (-self).div_floor(&-divisor),
            (Some(terms), Some(by)) => {
                let part = |take: fn(i64, i64) -> i64| {
                    let scaled = |term: &Term| Term {
                        factor: take(term.factor, by),
                        ..term.clone()
                    };
                    Self::from_terms(terms.iter().map(scaled).collect())
                };
                &part(i64::div_euclid) + &part(i64::rem_euclid).floor_of_remainder(by)
            }
            (_, None) => self
                .div_exact(divisor)
                .unwrap_or_else(|| Self::binary(Binary::Floor, self, divisor)),
        }
    }

    /// `self / by` rounded down, where every factor of `self` lies in `0..by`.
    fn floor_of_remainder(&self, by: i64) -> Self {
        let (low, high) = self.bounds();
        if low >= 0 && high < by.into() {
            return 0.into();
        }
        let offset = Self::from(self.constant_term());
        match (self - &offset).as_atom() {
            Some(Atom::Binary(Binary::Floor, inner, first)) if first.as_i64().is_some() => {
                (inner + &(&offset * first)).div_floor(&(first * &by.into()))
            }
            _ => Self::binary(Binary::Floor, self, &by.into()),
        }
    }

    /// Division that rounds up.
    pub(crate) fn div_ceil(&self, divisor: &Self) -> Self {
        match divisor.as_i64() {
            Some(by @ 1..) if self.as_i64().is_none() => {
                (self + &(by - 1).into()).div_floor(divisor)
            }
            _ => -&(-self).div_floor(divisor),
        }
    }

    /// Division that rounds toward zero, as ONNX's `Div` does.
    pub(crate) fn div_trunc(&self, divisor: &Self) -> Self {
        if let Some(quotient) = self.div_exact(divisor) {
            return quotient;
        }
        match (self.bounds(), divisor.bounds()) {
            ((0.., _), (0.., _)) | ((_, ..=0), (_, ..=0)) => self.div_floor(divisor),
            ((0.., _), (_, ..=0)) | ((_, ..=0), (0.., _)) => self.div_ceil(divisor),
            _ => Self::UNKNOWN,
        }
    }

    /// The remainder that goes with [`Dim::div_floor`].
    pub(crate) fn rem_floor(&self, divisor: &Self) -> Self {
        self - &(&self.div_floor(divisor) * divisor)
    }

    pub(crate) fn minimum(&self, other: &Self) -> Self {
        match self.ordered(other) {
            Some((smaller, _)) => smaller.clone(),
            None => Self::binary(Binary::Min, self.min(other), self.max(other)),
        }
    }

    pub(crate) fn maximum(&self, other: &Self) -> Self {
        match self.ordered(other) {
            Some((_, larger)) => larger.clone(),
            None => Self::binary(Binary::Max, self.min(other), self.max(other)),
        }
    }

    fn ordered<'a>(&'a self, other: &'a Self) -> Option<(&'a Self, &'a Self)> {
        [(self, other), (other, self)]
            .into_iter()
            .find(|(a, b)| a.at_most(b) == Some(true))
    }

    /// The extent that the two broadcast to, in any run that does not fail. `None` if all must.
    pub(crate) fn broadcast(&self, other: &Self) -> Option<Self> {
        // `min(n, 512)` against `n` is either `n` or a failure.
        let absorbs = |a: &Self, b: &Self| {
            let clamp = b.operands(Binary::Min);
            a.operands(Binary::Broadcast).contains(&b)
                || clamp.contains(&a) && clamp.iter().any(|limit| limit.as_i64() > Some(1))
        };
        Some(match (self.as_i64(), other.as_i64()) {
            (Some(1), _) => other.clone(),
            (_, Some(1)) => self.clone(),
            (Some(a), Some(b)) if a != b => return None,
            (Some(_), _) => self.clone(),
            (_, Some(_)) => other.clone(),
            _ if self == other || absorbs(self, other) => self.clone(),
            _ if absorbs(other, self) => other.clone(),
            _ => Self::binary(Binary::Broadcast, self.min(other), self.max(other)),
        })
    }

    /// Replaces each symbol for which `value` has an answer. Nameless symbols are passed as `None`.
    pub(crate) fn substitute(&self, value: &dyn Fn(Option<&str>) -> Option<Self>) -> Self {
        let Form::Sum(terms) = &self.0 else {
            return self.clone();
        };
        let replace = |atom: &Atom| match atom {
            Atom::Named(name) => value(Some(name)).unwrap_or_else(|| Self::atom(atom.clone())),
            Atom::Fresh(_) => value(None).unwrap_or_else(|| Self::atom(atom.clone())),
            Atom::Binary(kind, a, b) => {
                let (a, b) = (a.substitute(value), b.substitute(value));
                match kind {
                    Binary::Floor => a.div_floor(&b),
                    Binary::Min => a.minimum(&b),
                    Binary::Max => a.maximum(&b),
                    Binary::Broadcast => a.broadcast(&b).unwrap_or(Self::UNKNOWN),
                }
            }
        };
        terms.iter().fold(0.into(), |sum, term| {
            let factor = Self::from(term.factor);
            &sum + &term
                .atoms
                .iter()
                .fold(factor, |product, atom| &product * &replace(atom))
        })
    }

    pub(crate) fn has_fresh_symbols(&self) -> bool {
        let is_fresh = |atom: &Atom| match atom {
            Atom::Named(_) => false,
            Atom::Fresh(_) => true,
            Atom::Binary(_, a, b) => a.has_fresh_symbols() || b.has_fresh_symbols(),
        };
        matches!(&self.0, Form::Sum(terms) if terms.iter().flat_map(|term| &term.atoms).any(is_fresh))
    }

    /// The value that the expression takes when each symbol has the size given, but at least 1.
    pub(crate) fn estimate(&self, size: &dyn Fn(&Self) -> f64) -> f64 {
        let of_atom = |atom: &Atom| match atom {
            Atom::Binary(Binary::Floor, a, b) => (a.estimate(size) / b.estimate(size)).floor(),
            Atom::Binary(Binary::Min, a, b) => a.estimate(size).min(b.estimate(size)),
            Atom::Binary(_, a, b) => a.estimate(size).max(b.estimate(size)),
            _ if self.as_atom().is_some() => size(self),
            symbol => size(&Self::atom(symbol.clone())),
        };
        let of_term =
            |term: &Term| term.factor as f64 * term.atoms.iter().map(of_atom).product::<f64>();
        match &self.0 {
            Form::Fixed(value) => *value as f64,
            Form::Sum(terms) => terms.iter().map(of_term).sum::<f64>().max(1.0),
            Form::Unknown => size(self),
        }
    }

    /// Expressions whose product this is.
    pub(crate) fn factors(&self) -> Vec<Self> {
        match self.terms().as_deref() {
            Some([term]) => term
                .atoms
                .iter()
                .cloned()
                .map(Self::atom)
                .chain([term.factor.into()])
                .collect(),
            _ => vec![self.clone()],
        }
    }

    /// The standard operator and the two simpler expressions from which it computes this one.
    pub(crate) fn last_step(&self) -> Option<(&'static str, Self, Self)> {
        let (mut terms, is_natural) = (self.terms()?, |dim: &Self| dim.bounds().0 >= 0);
        let last = terms.pop()?;
        match (&last.atoms[..], last.factor) {
            _ if !terms.is_empty() => {
                Some(("Add", Self::from_terms(terms), Self::from_terms(vec![last])))
            }
            ([Atom::Binary(kind, a, b)], 1) => match kind {
                Binary::Floor if is_natural(a) && is_natural(b) => {
                    Some(("Div", a.clone(), b.clone()))
                }
                _ => None,
            },
            ([], _) | ([_], 1) => None,
            ([first, ..], factor) => {
                let taken = if factor == 1 {
                    Self::atom(first.clone())
                } else {
                    factor.into()
                };
                Some(("Mul", self.div_exact(&taken)?, taken))
            }
        }
    }

    /// The number of atoms in the expression: 0 for a number, 1 for a symbol.
    pub(crate) fn weight(&self) -> usize {
        let of_atom = |atom: &Atom| match atom {
            Atom::Binary(_, a, b) => 1 + a.weight() + b.weight(),
            _ => 1,
        };
        match &self.0 {
            Form::Sum(terms) => terms.iter().flat_map(|term| &term.atoms).map(of_atom).sum(),
            _ => 0,
        }
    }

    /// The least and greatest value that the expression can take.
    pub(crate) fn bounds(&self) -> (i128, i128) {
        match &self.0 {
            Form::Fixed(value) => ((*value).into(), (*value).into()),
            Form::Unknown => (i128::MIN, i128::MAX),
            Form::Sum(terms) => terms.iter().map(Term::bounds).fold((0, 0), |sum, term| {
                (sum.0.saturating_add(term.0), sum.1.saturating_add(term.1))
            }),
        }
    }

    fn constant_term(&self) -> i64 {
        let terms = self.terms().unwrap_or_default();
        terms
            .last()
            .filter(|term| term.atoms.is_empty())
            .map_or(0, |term| term.factor)
    }

    fn atom(atom: Atom) -> Self {
        let sum = Self(Form::Sum(Arc::new([Term {
            atoms: smallvec![atom],
            factor: 1,
        }])));
        if sum.weight() <= HEAVIEST {
            sum
        } else {
            Self::UNKNOWN
        }
    }

    fn as_atom(&self) -> Option<&Atom> {
        match &self.0 {
            Form::Sum(terms) => match &terms[..] {
                [Term { atoms, factor: 1 }] if atoms.len() == 1 => atoms.first(),
                _ => None,
            },
            _ => None,
        }
    }

    /// The leaves of a nest of one binary operation; empty if this is something else.
    fn operands(&self, wanted: Binary) -> Vec<&Self> {
        match self.as_atom() {
            Some(Atom::Binary(kind, a, b)) if *kind == wanted => {
                [vec![a, b], a.operands(wanted), b.operands(wanted)].concat()
            }
            _ => Vec::new(),
        }
    }

    fn binary(kind: Binary, a: &Self, b: &Self) -> Self {
        if a.is_unknown() || b.is_unknown() {
            return Self::UNKNOWN;
        }
        Self::atom(Atom::Binary(kind, a.clone(), b.clone()))
    }

    fn terms(&self) -> Option<Vec<Term>> {
        match &self.0 {
            Form::Fixed(0) => Some(Vec::new()),
            Form::Fixed(factor) => Some(vec![Term {
                atoms: SmallVec::new(),
                factor: *factor,
            }]),
            Form::Sum(terms) => Some(terms.to_vec()),
            Form::Unknown => None,
        }
    }

    fn from_terms(mut terms: Vec<Term>) -> Self {
        terms.sort_by(|a, b| {
            b.atoms
                .len()
                .cmp(&a.atoms.len())
                .then_with(|| a.atoms.cmp(&b.atoms))
        });
        let mut merged: Vec<Term> = Vec::with_capacity(terms.len());
        for term in terms {
            match merged.last_mut().filter(|last| last.atoms == term.atoms) {
                Some(last) => match last.factor.checked_add(term.factor) {
                    Some(factor) => last.factor = factor,
                    None => return Self::UNKNOWN,
                },
                None => merged.push(term),
            }
        }
        merged.retain(|term| term.factor != 0);
        match &merged[..] {
            [] => 0.into(),
            [term] if term.atoms.is_empty() => term.factor.into(),
            _ => Some(Self(Form::Sum(merged.into())))
                .filter(|sum| sum.weight() <= HEAVIEST)
                .unwrap_or(Self::UNKNOWN),
        }
    }
}

impl Term {
    fn bounds(&self) -> (i128, i128) {
        let factor = i128::from(self.factor);
        self.atoms
            .iter()
            .map(Atom::bounds)
            .fold((factor, factor), |(a, b), (c, d)| {
                let corners = [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| x.saturating_mul(y));
                corners
                    .iter()
                    .fold((i128::MAX, i128::MIN), |(low, high), &x| {
                        (low.min(x), high.max(x))
                    })
            })
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let mut atoms = self.atoms.clone();
        atoms.extend(other.atoms.iter().cloned());
        atoms.sort();
        Some(Self {
            atoms,
            factor: self.factor.checked_mul(other.factor)?,
        })
    }
}

impl Atom {
    fn bounds(&self) -> (i128, i128) {
        let Self::Binary(kind, a, b) = self else {
            return (0, LARGEST_EXTENT);
        };
        let (a, b) = (a.bounds(), b.bounds());
        match kind {
            Binary::Floor if b.0 == b.1 && b.0 > 0 => (a.0.div_euclid(b.0), a.1.div_euclid(b.0)),
            Binary::Floor if a.0 >= 0 && b.0 >= 0 => (0, a.1),
            Binary::Floor => (i128::MIN, i128::MAX),
            Binary::Min => (a.0.min(b.0), a.1.min(b.1)),
            Binary::Max => (a.0.max(b.0), a.1.max(b.1)),
            Binary::Broadcast => (0, a.1.max(b.1)),
        }
    }
}

impl Add for &Dim {
    type Output = Dim;

    fn add(self, other: Self) -> Dim {
        match (&self.0, &other.0) {
            (Form::Fixed(a), Form::Fixed(b)) => a.checked_add(*b).map_or(Dim::UNKNOWN, Dim::from),
            (Form::Fixed(0), _) => other.clone(),
            (_, Form::Fixed(0)) => self.clone(),
            _ => match self.terms().zip(other.terms()) {
                Some((mut a, b)) => {
                    a.extend(b);
                    Dim::from_terms(a)
                }
                None => Dim::UNKNOWN,
            },
        }
    }
}

impl Mul for &Dim {
    type Output = Dim;

    fn mul(self, other: Self) -> Dim {
        match (&self.0, &other.0) {
            (Form::Fixed(a), Form::Fixed(b)) => a.checked_mul(*b).map_or(Dim::UNKNOWN, Dim::from),
            (Form::Fixed(0), _) | (_, Form::Fixed(1)) => self.clone(),
            (_, Form::Fixed(0)) | (Form::Fixed(1), _) => other.clone(),
            (Form::Sum(terms), Form::Fixed(by)) | (Form::Fixed(by), Form::Sum(terms)) => {
                if terms
                    .iter()
                    .any(|term| term.factor.checked_mul(*by).is_none())
                {
                    return Dim::UNKNOWN;
                }
                let scaled = |term: &Term| Term {
                    factor: term.factor * by,
                    ..term.clone()
                };
                Dim(Form::Sum(terms.iter().map(scaled).collect()))
            }
            _ => self
                .terms()
                .zip(other.terms())
                .and_then(|(a, b)| {
                    a.iter()
                        .flat_map(|a| b.iter().map(|b| a.times(b)))
                        .collect()
                })
                .map_or(Dim::UNKNOWN, Dim::from_terms),
        }
    }
}

impl Neg for &Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        self * &Dim::from(-1)
    }
}

impl Sub for &Dim {
    type Output = Dim;

    fn sub(self, other: Self) -> Dim {
        match (&self.0, &other.0) {
            (Form::Fixed(a), Form::Fixed(b)) => a.checked_sub(*b).map_or(Dim::UNKNOWN, Dim::from),
            _ => self.add(&-other),
        }
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self(Form::Fixed(value))
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Self {
        i64::from(value).into()
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Self {
        i64::try_from(value).map_or(Self::UNKNOWN, Self::from)
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Self {
        Self::named(name)
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = match &self.0 {
            Form::Fixed(value) => return write!(f, "{value}"),
            Form::Unknown => return f.write_str("?"),
            Form::Sum(terms) => terms,
        };
        for (index, term) in terms.iter().enumerate() {
            f.write_str(match (index, term.factor < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            let factor = term.factor.unsigned_abs();
            let shown = (factor != 1 || term.atoms.is_empty()).then(|| factor.to_string());
            let parts: Vec<_> = shown
                .into_iter()
                .chain(term.atoms.iter().map(Atom::to_string))
                .collect();
            f.write_str(&parts.join("*"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            Self::Fresh(id) => write!(f, "?{id}"),
            Self::Binary(Binary::Floor, a, b) => write!(f, "floor({a}, {b})"),
            Self::Binary(Binary::Min, a, b) => write!(f, "min({a}, {b})"),
            Self::Binary(Binary::Max, a, b) => write!(f, "max({a}, {b})"),
            Self::Binary(Binary::Broadcast, a, b) => write!(f, "broadcast({a}, {b})"),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
