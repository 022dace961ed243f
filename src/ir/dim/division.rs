//! Division, in each way of rounding.

use super::{Atom, Binary, Dim, HEAVIEST, Term};

impl Dim {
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

    fn constant_term(&self) -> i64 {
        let terms = self.terms().unwrap_or_default();
        terms
            .last()
            .filter(|term| term.atoms.is_empty())
            .map_or(0, |term| term.factor)
    }
}
