//! What can be proved of two extents, from the least and greatest value of each.

use super::{Atom, Binary, Dim, Form, Term};

/// No extent is larger, which lets `min(n, i64::MAX)` be `n`.
const LARGEST_EXTENT: i128 = 1 << 48;

impl Dim {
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

    pub(crate) fn minimum(&self, other: &Self) -> Self {
        match self.ordered(other) {
            Some((smaller, _)) => smaller.clone(),
            None => Self::binary(Binary::Min, self.min(other), self.max(other)),
        }
    }

    pub(crate) fn maximum(&self, other: &Self) -> Self {
        match self.ordered(other) {
            Some((_, larger)) => larger.clone(),
            None if let Some(simpler) =
                self.outbidding(other).or_else(|| other.outbidding(self)) =>
            {
                simpler
            }
            None => Self::binary(Binary::Max, self.min(other), self.max(other)),
        }
    }

    /// `max(c, max(a, b) + k)` without the number `a`, where `c` is at least `a + k`. This keeps the
    /// extent after many slices as short as that after one.
    fn outbidding(&self, other: &Self) -> Option<Self> {
        let Form::Sum(terms) = &other.0 else {
            return None;
        };
        let (first, shift) = match &terms[..] {
            [first] => (first, 0),
            [first, last] if last.atoms.is_empty() => (first, last.factor),
            _ => return None,
        };
        let ([Atom::Binary(Binary::Max, a, b)], 1) = (&first.atoms[..], first.factor) else {
            return None;
        };
        (a.as_i64()?.checked_add(shift)? <= self.as_i64()?)
            .then(|| self.maximum(&(b + &shift.into())))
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
                || clamp.contains(&a)
                    && clamp
                        .iter()
                        .all(|&limit| limit == a || limit.as_i64() > Some(1))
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

    /// The least and greatest value that the expression can take.
    pub(crate) fn bounds(&self) -> (i128, i128) {
        self.bounds_up_to(LARGEST_EXTENT)
    }

    /// The same, if no symbol is greater than `largest`.
    pub(crate) fn bounds_up_to(&self, largest: i128) -> (i128, i128) {
        match &self.0 {
            Form::Fixed(value) => ((*value).into(), (*value).into()),
            Form::Unknown => (i128::MIN, i128::MAX),
            Form::Sum(terms) => terms
                .iter()
                .map(|term| term.bounds(largest))
                .fold((0, 0), |sum, term| {
                    (sum.0.saturating_add(term.0), sum.1.saturating_add(term.1))
                }),
        }
    }
}

impl Term {
    fn bounds(&self, largest: i128) -> (i128, i128) {
        let factor = i128::from(self.factor);
        if let ([only], 1) = (&self.atoms[..], factor) {
            return only.bounds(largest);
        }
        self.atoms.iter().map(|atom| atom.bounds(largest)).fold(
            (factor, factor),
            |(a, b), (c, d)| {
                let corners = [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| x.saturating_mul(y));
                corners
                    .iter()
                    .fold((i128::MAX, i128::MIN), |(low, high), &x| {
                        (low.min(x), high.max(x))
                    })
            },
        )
    }
}

impl Atom {
    fn bounds(&self, largest: i128) -> (i128, i128) {
        let Self::Binary(kind, a, b) = self else {
            return (0, largest);
        };
        let (a, b) = (a.bounds_up_to(largest), b.bounds_up_to(largest));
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
