//! The kinds of inputs that are made up. Each can show a fault that the others hide.

use std::ops::RangeInclusive;

use fastrand::Rng;

use crate::error::Result;
use crate::eval::made_up;
use crate::ir::{DType, Tensor, ValueInfo};

/// Beyond this, sums of products of `f16` overflow in any order of operations.
const LARGEST_HALF: f64 = 256.0;

#[derive(Clone)]
pub struct Draw {
    floats: Floats,
    /// Booleans are true where these are positive.
    integers: RangeInclusive<i64>,
    pub sizes: Sizes,
}

#[derive(Clone, Copy)]
enum Floats {
    Between(f64, f64),
    /// Of either sign, and between two powers of ten, with each magnitude as likely as any other.
    Magnitudes(f64, f64),
    /// Multiples of a half, among which are zeros, ties and the edges of steps.
    Halves,
}

/// The extents that a draw prefers for dynamic axes.
#[derive(Clone, Copy)]
pub enum Sizes {
    Usual,
    Long,
    Exactly(usize),
}

/// How far a draw gives way to a model that fails on it. Integers are often indices or sizes.
#[derive(Clone, Copy, PartialEq)]
pub enum Caution {
    None,
    /// Integers are 0 or 1, or keep their defaults.
    Flags,
    /// Integers are 1, and all defaults are kept.
    Ones,
}

const fn draw(floats: Floats, integers: RangeInclusive<i64>, sizes: Sizes) -> Draw {
    Draw {
        floats,
        integers,
        sizes,
    }
}

const NARROW: Floats = Floats::Between(-1.0, 1.0);

/// The most telling come first.
pub const DRAWS: [Draw; 12] = [
    draw(NARROW, 0..=1, Sizes::Usual),
    draw(Floats::Between(-8.0, 8.0), -8..=8, Sizes::Usual),
    draw(Floats::Magnitudes(-4.0, 3.0), 0..=100, Sizes::Usual),
    draw(Floats::Between(0.125, 8.0), 1..=2, Sizes::Usual),
    draw(Floats::Between(-8.0, -0.125), -2..=-1, Sizes::Usual),
    draw(Floats::Halves, -1..=1, Sizes::Usual),
    draw(Floats::Between(-1e-4, 1e-4), 0..=3, Sizes::Usual),
    draw(Floats::Magnitudes(2.0, 6.0), -1000..=1000, Sizes::Usual),
    draw(NARROW, 0..=1, Sizes::Long),
    draw(Floats::Between(0.0, 1.0), 0..=1, Sizes::Exactly(1)),
    draw(
        Floats::Magnitudes(-12.0, -4.0),
        -(1 << 40)..=1 << 40,
        Sizes::Usual,
    ),
    draw(Floats::Between(-100.0, 100.0), -100..=100, Sizes::Usual),
];

impl Draw {
    /// Draws at, above and below a number that the model compares with, to take each branch.
    pub fn around(threshold: &Tensor) -> Vec<Self> {
        let number = threshold
            .to_f64s()
            .ok()
            .and_then(|all| all.first().copied());
        match number.filter(|number| number.abs() < 1e30) {
            Some(at) if threshold.dtype().is_float() => {
                let (near, far) = (at.abs() / 64.0, at.abs() + 1.0);
                let ranges = [(0.0, 0.0), (near, far), (-far, -near)];
                let floats = ranges.map(|(from, to)| Floats::Between(at + from, at + to));
                Vec::from(floats.map(|floats| draw(floats, 0..=1, Sizes::Usual)))
            }
            Some(at) if threshold.dtype().is_integer() && at.abs() < 1e6 => {
                let at = at as i64;
                let wholes = [at, at + 1, at - 1].into_iter();
                let as_value = |whole| draw(NARROW, whole..=whole, Sizes::Usual);
                let as_extent = |whole| draw(NARROW, 0..=1, Sizes::Exactly(whole as usize));
                let extents = wholes.clone().filter(|&whole| whole > 0).map(as_extent);
                wholes.map(as_value).chain(extents).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The elements of one input, or `None` if it keeps its default. It does so in the `first` run.
    pub fn input(
        &self,
        (value, dtype, shape): (&ValueInfo, DType, &[usize]),
        (is_first, caution): (bool, Caution),
        random: &mut Rng,
    ) -> Result<Option<Tensor>> {
        let default = value.default.as_ref().filter(|own| own.shape() == shape);
        let is_drawable =
            dtype.is_float() && dtype.bits() > 8 || dtype.is_integer() || dtype == DType::Bool;
        let keeps = is_first
            || !is_drawable
            || caution == Caution::Ones
            || caution == Caution::Flags && dtype.is_integer();
        if default.is_some() && keeps {
            return Ok(None);
        }
        let near = default.filter(|_| dtype.is_float() && caution == Caution::Flags);
        let mut near = near.map(Tensor::to_f64s).transpose()?.into_iter().flatten();
        let integers = match caution {
            Caution::None => self.integers.clone(),
            _ if dtype == DType::Bool => self.integers.clone(),
            Caution::Flags => 0..=1,
            Caution::Ones => 1..=1,
        };
        let is_byte = matches!(dtype, DType::U8 | DType::I8) && caution == Caution::None;
        let next = || match dtype {
            // A weight keeps its sign and its magnitude.
            _ if let Some(usual) = near.next() => usual * (0.5 + random.f64()),
            DType::F16 => self.floats.next(random).clamp(-LARGEST_HALF, LARGEST_HALF),
            _ if dtype.is_float() => self.floats.next(random),
            DType::Bool if *integers.start() <= 0 && *integers.end() > 0 => random.bool().into(),
            DType::Bool => (*integers.start() > 0).into(),
            _ if is_byte && integers == (0..=1) => random.u8(..).into(),
            _ => random.i64(integers.clone()) as f64,
        };
        made_up::filled(dtype, shape, next).map(Some)
    }
}

impl Floats {
    fn next(self, random: &mut Rng) -> f64 {
        let mut between = |from: f64, to: f64| random.f64() * (to - from) + from;
        match self {
            Self::Between(from, to) => between(from, to),
            Self::Magnitudes(from, to) => {
                libm::exp10(between(from, to)).copysign(between(-1.0, 1.0))
            }
            Self::Halves => between(-6.5, 6.5).round() / 2.0 + 0.0,
        }
    }
}
