//! The fingerprint of a term: a number modulo a prime.
//!
//! An unknown has an arbitrary number, and an uninterpreted function a hash of its arguments'. Sums,
//! products and quotients are those of the field, so equal polynomials have equal fingerprints
//! however large they grow. Unequal ones of degree `d` agree with a chance of `d` in 2^63.

use std::ops::{Add, Mul, Neg, Sub};

/// Not one less than a power of two, modulo which some floats would equal 1.
const PRIME: u64 = (1 << 63) - 25;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(pub(super) u64);

impl Symbol {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);

    /// A function of which nothing is known but that equal arguments give equal results.
    pub(super) fn hash(tag: u64, arguments: &[Self]) -> Self {
        let scramble = |seed: u64| fastrand::Rng::with_seed(seed).u64(..);
        let mix = |state, argument: &Self| scramble(state ^ argument.0);
        Self(arguments.iter().fold(scramble(tag), mix) % PRIME)
    }

    pub(super) fn of_integer(number: i128) -> Self {
        Self(number.rem_euclid(PRIME.into()) as u64)
    }

    /// A finite float is a whole number times a power of two.
    pub(super) fn of_float(number: f64) -> Self {
        if number.fract() == 0.0 && number.abs() < 1e30 {
            return Self::of_integer(number as i128);
        }
        if !number.is_finite() {
            let magnitude = Self::hash(number.abs().to_bits(), &[]);
            return if number < 0.0 { -magnitude } else { magnitude };
        }
        let (mantissa, exponent, sign) = num_traits::Float::integer_decode(number);
        let base = Self(if exponent < 0 { PRIME.div_ceil(2) } else { 2 });
        Self::of_integer(i128::from(mantissa) * i128::from(sign))
            * base.power(exponent.unsigned_abs().into())
    }

    pub(super) fn inverse(self) -> Self {
        self.power(PRIME - 2)
    }

    fn power(self, exponent: u64) -> Self {
        let step = |power: Self, bit: u32| match exponent >> bit & 1 {
            0 => power * power,
            _ => power * power * self,
        };
        (0..u64::BITS - exponent.leading_zeros())
            .rev()
            .fold(Self::ONE, step)
    }

    /// One fixed member of a term and its negative, and whether that is the negative.
    pub(super) fn unsigned(self) -> (Self, bool) {
        (self.min(-self), -self < self)
    }

    pub(super) fn negated_if(self, holds: bool) -> Self {
        if holds { -self } else { self }
    }
}

impl From<usize> for Symbol {
    fn from(count: usize) -> Self {
        Self::of_integer(count as i128)
    }
}

impl Add for Symbol {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0) % PRIME)
    }
}

impl Neg for Symbol {
    type Output = Self;

    fn neg(self) -> Self {
        Self((PRIME - self.0) % PRIME)
    }
}

impl Sub for Symbol {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Symbol {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self((u128::from(self.0) * u128::from(other.0) % u128::from(PRIME)) as u64)
    }
}
