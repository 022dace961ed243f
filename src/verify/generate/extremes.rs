//! Numbers that overflow, saturate or vanish, and those at the edges of a type or a rule.

use fastrand::Rng;
use half::f16;

use super::{Chooser, Edges};
use crate::ir::DType;
use crate::verify::compare;

/// The magnitudes of the floats that are wider than `f16`, which is drawn from its whole range.
const WIDE_RANGE: (f64, f64) = (1e-9, 1e9);
/// Exponentials saturate and overflow between these, and so do the squares of an `f16`.
const STEEP_RANGE: (f64, f64) = (8.0, 1000.0);
/// Where a narrower type ends, or stops counting by ones, as powers of two.
const WIDTHS: [u32; 10] = [7, 8, 11, 15, 16, 24, 31, 32, 53, 63];

/// How the elements of one tensor relate.
#[derive(Clone, Copy)]
enum Spread {
    /// Between zero and one magnitude.
    Scaled,
    /// Each has a magnitude of its own.
    Mixed,
    /// Close to one magnitude.
    Clustered,
    AtEdges,
}

/// The elements of one tensor.
pub struct Extremes<'e> {
    spread: Spread,
    /// That of all elements, if they share one.
    sign: Option<i8>,
    /// The rule's own numbers, or none if those of the type are meant.
    named: &'e [f64],
    /// Decides the magnitude that the elements share.
    scale: Rng,
    random: Rng,
}

impl<'e> Extremes<'e> {
    /// Tensors that are given the same `scale` are often of one size, so that their products are large.
    pub fn new(chooser: &mut Chooser, edges: &'e Edges, scale: u64) -> Self {
        let seed = chooser.here() ^ chooser.below(1 << 12) as u64;
        use Spread::{AtEdges, Clustered, Mixed, Scaled};
        Self {
            spread: chooser.pick(&[Scaled, Scaled, Mixed, Clustered, AtEdges, AtEdges]),
            sign: chooser.pick(&[None, None, Some(1), Some(-1)]),
            named: chooser.pick(&[&[], edges.magnitudes()]),
            scale: Rng::with_seed(chooser.pick(&[scale, scale, scale, !seed])),
            random: Rng::with_seed(seed),
        }
    }

    pub fn floats(mut self, dtype: DType, count: usize) -> Vec<f64> {
        let range = match dtype {
            DType::F16 => (f16::MIN_POSITIVE_SUBNORMAL.into(), f16::MAX.into()),
            _ => WIDE_RANGE,
        };
        let shared = match self.scale.u8(..8) {
            0 => range.1,
            1..4 => magnitude(&mut self.scale, STEEP_RANGE),
            _ => magnitude(&mut self.scale, range),
        };
        let width = magnitude(&mut self.random, (1e-4, 0.1));
        let draw = |_| {
            let size = match self.spread {
                Spread::Scaled => shared * self.random.f64(),
                Spread::Mixed => magnitude(&mut self.random, range),
                Spread::Clustered => shared * (1.0 - width * self.random.f64()),
                Spread::AtEdges => self.float_edge(dtype, range),
            };
            size.min(range.1) * f64::from(self.sign()) + 0.0
        };
        (0..count).map(draw).collect()
    }

    pub fn integers(mut self, (least, greatest): (i128, i128), count: usize) -> Vec<i128> {
        let range = (1.0, greatest as f64);
        let shared = magnitude(&mut self.scale, range) as i128;
        let draw = |_| {
            let beside = self.random.i128(-1..=1);
            let size = match (self.spread, self.random.choice(self.named)) {
                (Spread::Scaled, _) => self.random.i128(0..=shared),
                (Spread::Mixed, _) => magnitude(&mut self.random, range) as i128 + beside,
                (Spread::Clustered, _) => greatest + beside,
                (Spread::AtEdges, Some(&named)) => named.min(range.1) as i128 + beside,
                (Spread::AtEdges, None) => match self.random.u8(..3) {
                    0 => beside,
                    1 => greatest + beside,
                    _ => (1 << WIDTHS[self.random.usize(..WIDTHS.len())]) + beside,
                },
            };
            (size * i128::from(self.sign())).clamp(least, greatest)
        };
        (0..count).map(draw).collect()
    }

    /// At an edge, or beside it by a last bit, a little, or one.
    fn float_edge(&mut self, dtype: DType, (least, greatest): (f64, f64)) -> f64 {
        let width = (1u64 << WIDTHS[self.random.usize(..WIDTHS.len())]) as f64;
        let usual = [0.0, least, 0.5, 1.0, 1.5, 2.5, width, width, greatest];
        let edge = self.random.choice(self.named).copied();
        let edge = edge.unwrap_or(usual[self.random.usize(..usual.len())]);
        let last_bit = (edge * compare::last_bit(dtype)).max(least);
        let step = [0.0, 0.0, last_bit, edge / 64.0, 1.0][self.random.usize(..5)];
        (edge + if self.random.bool() { step } else { -step }).abs()
    }

    fn sign(&mut self) -> i8 {
        let own = if self.random.bool() { 1 } else { -1 };
        self.sign.unwrap_or(own)
    }
}

/// Each order of magnitude is as likely as any other.
fn magnitude(random: &mut Rng, (least, greatest): (f64, f64)) -> f64 {
    least * libm::pow(greatest / least, random.f64())
}
