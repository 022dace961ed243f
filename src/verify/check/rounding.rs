//! Whether rounding explains a difference.
//!
//! No fixed tolerance suits both a sum that cancels and one that does not. So the sides are run again:
//!
//! - in `f64`, where the errors of narrower floats are gone;
//! - with each number off by its last bit or two, which shows how far such an error carries.

use fastrand::Rng;
use half::f16;

use super::judge::Dispute;
use super::sides::{Origin, Read, Reader, Side};
use crate::ir::{DType, Tensor};
use crate::ops::{self, Call, Care, Demands};
use crate::verify::compare::{self, Difference, mapped};

const DISTURBED_RUNS: u64 = 8;
/// How many times the largest disturbance a difference may be.
const SLACK: f64 = 8.0;

pub struct Rounding<'r> {
    dispute: &'r Dispute<'r>,
    roots: Vec<Root>,
}

/// What is known of the elements of one root.
struct Root {
    dtype: DType,
    /// On the left side, and on the right.
    numbers: [Vec<f64>; 2],
    /// The same, computed in `f64`.
    wide: Option<[Vec<f64>; 2]>,
    /// What any two may differ by.
    floor: f64,
    /// The largest finite movement of each, on each side.
    moved: [Vec<f64>; 2],
    /// Whether the left one has crossed between the finite numbers, the infinite ones and NaN.
    is_borderline: Vec<bool>,
}

impl<'r> Rounding<'r> {
    pub fn new(dispute: &'r Dispute, floor: impl Fn(&Tensor) -> f64) -> Self {
        let root = |(left, right): (&Tensor, &Tensor)| Root {
            dtype: left.dtype(),
            numbers: [left, right].map(|own| compare::numbers(own).unwrap_or_default()),
            wide: None,
            floor: floor(left),
            moved: [(); 2].map(|()| vec![0.0; left.size()]),
            is_borderline: vec![false; left.size()],
        };
        let pairs = dispute.left.roots.iter().zip(&dispute.right.roots);
        let roots = pairs.map(root).collect();
        Self { dispute, roots }
    }

    /// The position of a root and its difference, if no run explains that.
    pub fn unexplained(mut self) -> Option<(usize, Difference)> {
        self.remaining()?;
        self.add_wide_runs();
        let mut remaining = self.remaining()?;
        for seed in 0..DISTURBED_RUNS {
            for side in [Side::Left, Side::Right] {
                self.add(side, &self.disturbed_run(side, seed));
            }
            remaining = self.remaining()?;
        }
        Some(remaining)
    }

    fn remaining(&self) -> Option<(usize, Difference)> {
        let Dispute { left, right, .. } = self.dispute;
        self.roots.iter().enumerate().find_map(|(position, root)| {
            let allowed = |at| root.allowed(at, right.overflows);
            let difference =
                compare::compare(&left.roots[position], &right.roots[position], allowed);
            Some((position, difference?))
        })
    }

    fn run(&self, side: Side, read: Reader) -> Vec<Tensor> {
        let Dispute {
            sides,
            values,
            registry,
            ..
        } = self.dispute;
        let roots = sides.run_reading(side, values, registry, read);
        roots.unwrap_or_default()
    }

    fn add(&mut self, side: Side, disturbed: &[Tensor]) {
        for (root, tensor) in self.roots.iter_mut().zip(disturbed) {
            let exact = &root.numbers[side as usize];
            let numbers = compare::numbers(tensor).filter(|all| all.len() == root.moved[0].len());
            for (at, (&a, b)) in exact.iter().zip(numbers.unwrap_or_default()).enumerate() {
                let moved = &mut root.moved[side as usize][at];
                match compare::distance(a, b) {
                    f64::INFINITY => root.is_borderline[at] |= side == Side::Left,
                    gap => *moved = moved.max(gap),
                }
            }
        }
    }

    fn add_wide_runs(&mut self) {
        let [left, right] = [Side::Left, Side::Right].map(|side| self.run(side, &mut widened));
        for (root, (a, b)) in self.roots.iter_mut().zip(left.iter().zip(&right)) {
            let both = compare::numbers(a).zip(compare::numbers(b));
            // Two wide integers that differ can be equal as floats.
            let fits = |all: &Vec<f64>| {
                all.len() == root.moved[0].len()
                    && (root.dtype.is_float() || all.iter().all(|number| number.abs() < 1e15))
            };
            root.wide = both.map(<[_; 2]>::from).filter(|all| all.iter().all(fits));
        }
    }

    fn disturbed_run(&self, side: Side, seed: u64) -> Vec<Tensor> {
        let Dispute {
            sides,
            values,
            registry,
            ..
        } = self.dispute;
        let mut read = |read: &Read, tensor: Tensor| {
            // Each reader of a value sees the same error.
            let mut random = Rng::with_seed(seed << 32 | read.step as u64);
            disturbed(read, &tensor, &mut random).unwrap_or(tensor)
        };
        let mut revive = |call: Option<&Call<Tensor>>, result: Tensor| {
            let least = |number: f64| match number {
                0.0 => least_positive(result.dtype()),
                _ => number,
            };
            let underflows = call.is_some_and(vanishes_only_by_underflow);
            let revived = underflows.then(|| mapped(&result, least)).flatten();
            revived.unwrap_or(result)
        };
        let roots = sides.run_with(side, values, registry, &mut read, &mut revive);
        roots.unwrap_or_default()
    }
}

impl Root {
    /// How far apart the two elements at a position may be.
    fn allowed(&self, at: usize, right_overflows: bool) -> f64 {
        let [left, right] = self.numbers.each_ref().map(|all| all[at]);
        let [left_moved, right_moved] = self.moved.each_ref().map(|all| all[at]);
        let leeway = self.floor + SLACK * left_moved.max(right_moved);
        let wide = (self.wide.as_ref()).map(|both| both.each_ref().map(|all| all[at]));
        let agree_when_wide = wide.is_some_and(|[a, b]| {
            (a.is_finite() || !left.is_finite()) && compare::distance(a, b) <= leeway
        });
        let anything_if = |holds| if holds { f64::INFINITY } else { 0.0 };
        match (left.is_finite(), right.is_finite()) {
            (false, _) => anything_if(agree_when_wide || self.is_borderline[at]),
            // Only at a pole, where the left side has no digit that it could be relied on for.
            (true, false) if right_overflows => anything_if(self.is_borderline[at]),
            (true, false) => anything_if(
                self.is_borderline[at] || left_moved > left.abs() / 2.0 && agree_when_wide,
            ),
            // An overflow may cost the last bits of 1, as that in `1 / (1 + Exp(-x))` does.
            _ if right_overflows => {
                let left_leeway = self.floor + SLACK * left_moved;
                let last_bits = 4.0 * compare::last_bit(self.dtype);
                left_leeway.max(if agree_when_wide { last_bits } else { 0.0 })
            }
            _ => leeway.max(anything_if(agree_when_wide)),
        }
    }
}

/// A float operand in `f64` if the operator takes that, and else in the type that it had.
fn widened(read: &Read, tensor: Tensor) -> Tensor {
    let Some((call, slot)) = read.reader.filter(|_| tensor.dtype().is_float()) else {
        return tensor;
    };
    // A declared operator's body may depend on the type, and an overflow inside it is not seen.
    let may_widen = call.op.meaning().is_none()
        && !(call.op.name().is("CastLike") && slot == 1)
        && (call.op.signature().allowed_dtypes(slot, call.opset)).contains(&DType::F64);
    let dtype = if may_widen {
        Some(DType::F64)
    } else {
        call.dtype(slot).ok()
    };
    let converted = dtype.and_then(|dtype| ops::cast(&tensor, dtype).ok());
    converted.unwrap_or(tensor)
}

/// An operand as another rounding might have left it, unless it is to stay as it is.
fn disturbed(read: &Read, tensor: &Tensor, random: &mut Rng) -> Option<Tensor> {
    let dtype = tensor.dtype();
    let is_computed = match read.origin {
        // A conversion rounds as it was asked to, and that is part of the meaning.
        Origin::Computed(op) if op.name().name.starts_with("Cast") => return None,
        Origin::Computed(op) => !op.is_mover(),
        Origin::Input | Origin::Constant | Origin::Made => false,
    };
    let is_on_step = |(call, slot): (&Call<_>, usize)| {
        call.op.is_mover() || Demands::of(call).on(slot, Care::NONE).meets(Care::STEP)
    };
    if !is_computed && read.reader.is_none_or(is_on_step) {
        return None;
    }
    mapped(tensor, |number| match number {
        // A whole number that is given may be an exponent.
        _ if !is_computed && number.fract() == 0.0 && number.abs() <= 64.0 => number,
        _ => nudged(number, dtype, random),
    })
}

/// A number that is off by one or two of its last bits. Zero stays.
fn nudged(number: f64, dtype: DType, random: &mut Rng) -> f64 {
    if number == 0.0 || !number.is_finite() {
        return number;
    }
    let step = (number.abs() * compare::last_bit(dtype)).max(least_positive(dtype));
    let step = step * (1.0 + random.f64());
    let is_at_the_end = dtype == DType::F16 && number.abs() + step > f16::MAX.into();
    let shrinks = is_at_the_end || random.bool() && step < number.abs();
    number + number.signum() * if shrinks { -step } else { step }
}

fn least_positive(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::MIN_POSITIVE_SUBNORMAL.into(),
        DType::F64 => f64::from_bits(1),
        _ => f64::from(f32::MIN_POSITIVE) * compare::last_bit(dtype),
    }
}

fn vanishes_only_by_underflow(call: &Call<Tensor>) -> bool {
    let has = |slot: usize, is_it: fn(f64) -> bool| {
        call.get(slot).is_some_and(|own| compare::has(own, is_it))
    };
    match &*call.op.name().name {
        "Exp" | "Sigmoid" | "Softmax" | "Softplus" => true,
        // A small exponent leaves the matter to the run in `f64`.
        "Pow" => has(1, |exponent| exponent.abs() > 16.0),
        _ => false,
    }
}
