//! Whether the two sides of a match agree, and if not, whether rounding explains it.
//!
//! No fixed tolerance suits both a sum that cancels and one that does not. So each side is also run
//! with every result off by its last bit or two, and may differ by a multiple of what that causes.

use super::sides::{Side, Sides, Values};
use crate::error::Error;
use crate::ir::{DType, Tensor};
use crate::ops::{Call, Registry};
use crate::verify::compare::{self, Difference};

const DISTURBED_RUNS: usize = 6;
/// How many times the largest disturbance a difference may be.
const SLACK: f64 = 8.0;
/// What `~` lets a literal be off by, with room for the operators after it.
const NEARNESS: f64 = 1e-3;

/// What a rule promises.
#[derive(Clone, Copy)]
pub struct Promise {
    pub is_approx: bool,
    pub has_near_literals: bool,
}

pub enum Judgement {
    Same,
    /// The match says nothing of the rule, for this reason.
    Void(String),
    /// The position of a root, and how it changed.
    Rounds(usize, Difference),
    Differs(usize, Difference),
    /// The left side has a value, and the right side has none.
    Fails(Error),
}

impl Judgement {
    /// 2 for a counterexample, 1 for a broken promise of exactness.
    pub fn severity(&self) -> u8 {
        match self {
            Self::Same | Self::Void(_) => 0,
            Self::Rounds(..) => 1,
            Self::Differs(..) | Self::Fails(_) => 2,
        }
    }
}

pub fn judge(sides: &Sides, values: &Values, promise: Promise, registry: &Registry) -> Judgement {
    if let Some(op) = sides.opaque_operator() {
        return Judgement::Void(format!("the evaluator cannot run {op}"));
    }
    let mut overflows = false;
    let mut watch = |call: Option<&Call<Tensor>>, result: Tensor| {
        overflows |=
            promise.is_approx && call.is_some_and(|call| compare::has_overflowed(call, &result));
        result
    };
    let left = match sides.run(Side::Left, values, registry, &mut watch) {
        Ok(_) if overflows => return Judgement::Void("the left side overflows".into()),
        Ok(left) => left,
        Err(error) => {
            return Judgement::Void(format!(
                "the left side cannot be evaluated: {}",
                error.message()
            ));
        }
    };
    let right = match sides.run(Side::Right, values, registry, &mut |_, result| result) {
        Ok(right) => right,
        Err(error) => return Judgement::Fails(error),
    };
    let pairs = || left.iter().zip(&right).enumerate();
    let inexact = pairs().find_map(|(root, (a, b))| Some((root, compare::compare(a, b, |_| 0.0)?)));
    let Some((root, difference)) = inexact else {
        return Judgement::Same;
    };
    let floor = |result: &Tensor| {
        let near = if promise.has_near_literals {
            NEARNESS
        } else {
            0.0
        };
        let share = (4.0 * last_bit(result.dtype())).max(2e-6).max(near);
        if result.dtype().is_float() {
            share * compare::scale(result)
        } else {
            0.0
        }
    };
    let beyond = |noise: &[Vec<f64>]| {
        pairs().find_map(|(root, (a, b))| {
            let (floor, noise) = (floor(a), noise.get(root).map_or(&[][..], Vec::as_slice));
            let allowed = |at| floor + SLACK * noise.get(at).unwrap_or(&0.0);
            Some(Judgement::Differs(root, compare::compare(a, b, allowed)?))
        })
    };
    match beyond(&[]).and_then(|_| beyond(&noise(sides, values, [&left, &right], registry))) {
        Some(wrong) => wrong,
        None if promise.is_approx => Judgement::Same,
        None => Judgement::Rounds(root, difference),
    }
}

/// For each element of each root, the most that disturbing either side moves it.
fn noise(
    sides: &Sides,
    values: &Values,
    exact: [&[Tensor]; 2],
    registry: &Registry,
) -> Vec<Vec<f64>> {
    let mut noise: Vec<_> = exact[0]
        .iter()
        .map(|root| vec![0f64; root.size()])
        .collect();
    let mut random = fastrand::Rng::with_seed(0);
    let mut disturb = |call: Option<&Call<Tensor>>, result: Tensor| {
        // A conversion rounds as it was asked to, and that is part of the meaning.
        let converts = call.is_some_and(|call| call.op.name().name.starts_with("Cast"));
        let (dtype, step) = (result.dtype(), 2.0 * last_bit(result.dtype()));
        // A whole number that is given may be an exponent, or lie on a step of Floor.
        let nudge =
            |number: f64| match call.is_none() && number.fract() == 0.0 && number.abs() <= 64.0 {
                true => number,
                false => number * (1.0 + step * (random.f64() * 2.0 - 1.0)),
            };
        let numbers = result
            .to_f64s()
            .ok()
            .filter(|_| dtype.is_float() && !converts);
        let nudged = numbers.map(|all| all.into_iter().map(nudge).collect::<Vec<_>>());
        nudged
            .and_then(|all| Tensor::from_numbers(dtype, result.shape(), &all).ok())
            .unwrap_or(result)
    };
    for side in [Side::Left, Side::Right].repeat(DISTURBED_RUNS) {
        let disturbed = sides
            .run(side, values, registry, &mut disturb)
            .unwrap_or_default();
        for ((noise, a), b) in noise.iter_mut().zip(exact[side as usize]).zip(&disturbed) {
            let (a, b) = (compare::numbers(a), compare::numbers(b));
            for ((most, a), b) in noise
                .iter_mut()
                .zip(a.unwrap_or_default())
                .zip(b.unwrap_or_default())
            {
                *most = most.max(compare::distance(a, b));
            }
        }
    }
    noise
}

/// The relative size of a float's last bit. Attributes are f32, so f64 counts as no finer.
fn last_bit(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => half::f16::EPSILON.into(),
        DType::BF16 => half::bf16::EPSILON.into(),
        _ => f32::EPSILON.into(),
    }
}
