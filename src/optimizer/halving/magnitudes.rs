//! Which numbers `f16` can hold.

use half::f16;

use crate::ir::Tensor;

/// How much larger or smaller than in the trial the numbers of another run may be.
const HEADROOM: f32 = 8.0;
const LARGEST: f32 = f16::MAX.to_f32_const() / HEADROOM;
const LEAST_NORMAL: f32 = f16::MIN_POSITIVE.to_f32_const();

/// Whether a tensor's greatest magnitude is too near to either end of the range of `f16`.
pub fn is_extreme(greatest: f32) -> bool {
    greatest > LARGEST || greatest > 0.0 && greatest < LEAST_NORMAL * HEADROOM
}

/// What `f16` makes of a constant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Exact,
    /// Each element keeps its leading bits.
    Rounded,
    /// Some elements vanish, which are small beside the others.
    Flushed,
    TooSmall,
    TooLarge,
}

pub fn fit(constant: &Tensor) -> Fit {
    let numbers = constant.values::<f32>().unwrap_or_default();
    let changed = || {
        numbers
            .iter()
            .filter(|&&own| !own.is_nan() && f16::from_f32(own).to_f32() != own)
    };
    let fit = match greatest(constant) {
        greatest if greatest > LARGEST => Fit::TooLarge,
        _ if changed().next().is_none() => Fit::Exact,
        greatest if greatest < LEAST_NORMAL => Fit::TooSmall,
        _ if changed().any(|own| own.abs() < LEAST_NORMAL) => Fit::Flushed,
        _ => Fit::Rounded,
    };
    constant.release();
    fit
}

/// The greatest finite magnitude among elements of `f32`.
pub fn greatest(tensor: &Tensor) -> f32 {
    let numbers = tensor.values::<f32>().unwrap_or_default();
    let finite = numbers.iter().filter(|number| number.is_finite());
    finite.fold(0.0, |greatest, number| number.abs().max(greatest))
}
