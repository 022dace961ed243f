//! Symbolic dimensions: integer polynomials over symbols.
//!
//! Every expression is kept in one normal form, so equal forms mean equal values. Unequal forms
//! mean nothing: questions are answered with `Option<bool>`, where `None` is "not provable".

mod arithmetic;
mod bounds;
mod division;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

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
