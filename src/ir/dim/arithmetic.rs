//! Sums and products, which keep the normal form.

use std::ops::{Add, Mul, Neg, Sub};

use super::{Dim, Form, HEAVIEST, Term};

impl Dim {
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

    pub(super) fn from_terms(mut terms: Vec<Term>) -> Self {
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
