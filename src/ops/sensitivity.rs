//! What one call makes of a rounding error, of the sign of a zero, and of an infinity.
//!
//! `Floor(x / 49)` is 1 at 49, and 0 once the division is a multiplication. Models compute bucket
//! numbers and sizes in that way, and count on landing exactly on a step. They cannot count on it
//! after a convolution or a matrix product, whose last bits differ from runtime to runtime: such a
//! value is *noisy*.

use std::ops::{BitAnd, BitOr, BitOrAssign};

use smallvec::SmallVec;

use super::{Call, Fact, Op, graph_sensitivity, work};
use crate::ir::Dim;

/// With no more weights than this, or fewer terms, a sum of products may well be exact.
const FEW_WEIGHTS: usize = 64;
const FEW_TERMS: f64 = 4.0;

/// The reasons for which a value must stay exactly as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Care(u8);

impl Care {
    pub const NONE: Self = Self(0);
    /// It reaches an operator whose result jumps, such as `Floor` or a comparison.
    pub const STEP: Self = Self(1);
    /// It reaches one that is infinitely steep somewhere, as `Log` is at zero.
    pub const POLE: Self = Self(2);
    /// It reaches one that tells the two zeros apart.
    pub const SIGN: Self = Self(4);
    pub const DIVISOR: Self = Self(Self::POLE.0 | Self::SIGN.0);
    pub const ROUNDING: Self = Self(Self::STEP.0 | Self::POLE.0);
    pub const ALL: Self = Self(Self::ROUNDING.0 | Self::SIGN.0);

    pub fn contains(self, other: Self) -> bool {
        self & other == other
    }

    pub fn meets(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    pub(super) fn when(self, holds: bool) -> Self {
        if holds { self } else { Self::NONE }
    }
}

impl BitAnd for Care {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Care {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Care {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// When every element of an operator's results is noisy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Noise {
    /// Never for sure. A clamp, say, gives its bounds exactly.
    Lost,
    /// When all that its first slot holds is.
    Kept,
    /// When any operand is.
    Added,
    /// When every operand is, constants without a zero aside.
    Multiplied,
    /// Always, if it is long: it adds up products in an order that each runtime chooses.
    Summed,
}

/// Where the infinities in an operator's results come from. A pole makes them too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Infinities {
    /// From its operands and attributes.
    Passed,
    /// From ordinary numbers too.
    Made,
    /// It has none.
    Stopped,
    /// It has none, and with one value for all its operands it tests that value for them.
    Sought,
}

/// A way in which a value can fail to be an ordinary number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// An infinity, or a number as large as a mask. Bounded functions and sums of products stop it.
    Infinity,
    /// The NaN of a pole or an overflow. A model discards it before the next sum of products.
    Pole,
    /// The NaN of an infinite constant, as in the softmax of a wholly masked row. Nothing stops it.
    Mask,
}

impl Hazard {
    pub const ALL: [Self; 3] = [Self::Infinity, Self::Pole, Self::Mask];
}

impl Op {
    /// Whether a model can ask with it if a value is NaN or infinite.
    pub fn can_seek_nan(&self) -> bool {
        self.definition().infinities == Infinities::Sought
    }
}

/// What a call asks of its operands.
pub struct Demands {
    /// For each operand's slot: what the call itself needs, and what it passes on from its results.
    pub(super) slots: SmallVec<[(Care, Care); 4]>,
    /// Whether a declared operator's results are noisy, whatever its operands.
    pub(super) is_noisy: bool,
}

impl Demands {
    pub fn of(call: &Call<Fact>) -> Self {
        if call.op.meaning().is_some() {
            return graph_sensitivity::of_declared(call);
        }
        let definition = call.op.definition();
        let passed = (definition.passes)(call);
        let slots = 0..call.op.signature().operand_count();
        Self {
            slots: slots
                .map(|slot| ((definition.needs)(call, slot), passed))
                .collect(),
            is_noisy: false,
        }
    }

    /// The care that an operand needs, given that of the results.
    pub fn on(&self, slot: usize, results: Care) -> Care {
        let (own, passed) = self.slots[slot];
        own | results & passed
    }
}

/// Whether the results of a standard operator are noisy. `noisy` says so of each argument.
pub(super) fn is_noisy(call: &Call<Fact>, noisy: &Call<bool>, result: &Fact) -> bool {
    match call.op.definition().noise {
        Noise::Lost => false,
        Noise::Kept => noisy.has(0) && noisy.all(0).iter().all(|&is_noisy| is_noisy),
        Noise::Added => noisy.operands().any(|&is_noisy| is_noisy),
        Noise::Multiplied => {
            let mut operands = call.operands().zip(noisy.operands());
            noisy.operands().any(|&is_noisy| is_noisy)
                && operands.all(|(fact, &is_noisy)| is_noisy || has_no_zero(fact))
        }
        Noise::Summed => is_long_sum(call, result),
    }
}

fn is_long_sum(call: &Call<Fact>, result: &Fact) -> bool {
    let size = |extent: &Dim| extent.estimate(&|_| FEW_WEIGHTS as f64);
    let weights = call.get(1).and_then(|fact| fact.ty.size().as_usize());
    let is_short = |shape: &[Dim]| {
        let elements: f64 = shape.iter().map(size).product();
        work(call, std::slice::from_ref(result), size) < 2.0 * FEW_TERMS * elements
    };
    weights.is_none_or(|count| count > FEW_WEIGHTS) && !result.ty.shape().is_some_and(is_short)
}

/// Whether it is a constant without a zero, and small enough to look at.
pub(super) fn has_no_zero(fact: &Fact) -> bool {
    let small = fact.tensor().filter(|tensor| tensor.size() <= 1 << 14);
    small.is_some_and(|tensor| tensor.to_f64s().is_ok_and(|all| !all.contains(&0.0)))
}

/// The slots from which a hazard can reach the results; `None` if the call may make it itself.
pub fn sources_of(hazard: Hazard, call: &Call<Fact>) -> Option<std::ops::Range<usize>> {
    let (definition, slots) = (call.op.definition(), call.args.len());
    let is_pole = |slot| {
        let is_safe = call.get(slot).is_none_or(has_no_zero);
        !is_safe && (definition.needs)(call, slot).meets(Care::POLE)
    };
    match definition.infinities {
        _ if hazard == Hazard::Mask => Some(0..slots),
        Infinities::Stopped if hazard == Hazard::Pole => Some(0..slots),
        Infinities::Stopped | Infinities::Sought => Some(0..0),
        Infinities::Made => None,
        _ if call.op.meaning().is_some() || !call.op.can_infer() => None,
        _ if (0..call.op.signature().operand_count()).any(is_pole) => None,
        // No model sends one through a sum of products, where it would turn into NaN.
        Infinities::Passed if definition.noise == Noise::Summed => Some(2.min(slots)..slots),
        Infinities::Passed => Some(0..slots),
    }
}
