//! Overflow, and whose fault it is.
//!
//! Regrouping a sum or a product changes which numbers overflow, but not how large they may be before
//! some do. A rule is wrong when it *shortens* the range: its right side overflows on operands of a
//! size at which its left side never does.

use fastrand::Rng;

use super::judge::Dispute;
use super::sides::{Read, Side, Sides, Values};
use crate::error::Result;
use crate::ir::{DType, Tensor};
use crate::ops::{Call, Registry};
use crate::verify::compare;

/// How many ways to give the operands their signs and sizes are tried.
const ARRANGEMENTS: u64 = 96;

/// The results of one side, and what happened on the way.
pub struct Watched {
    pub roots: Vec<Tensor>,
    pub overflows: bool,
    pub divides_by_zero: bool,
    /// Whether it takes a mean or a pool of no elements, to which ONNX gives no value.
    pub pools_nothing: bool,
}

impl Watched {
    pub fn run(sides: &Sides, side: Side, values: &Values, registry: &Registry) -> Result<Self> {
        Self::reading(sides, side, values, registry, |_, tensor| tensor)
    }

    fn reading(
        sides: &Sides,
        side: Side,
        values: &Values,
        registry: &Registry,
        mut change: impl FnMut(&Read, Tensor) -> Tensor,
    ) -> Result<Self> {
        let (mut overflows, mut divides_by_zero, mut pools_nothing) = (false, false, false);
        let mut watch = |call: Option<&Call<Tensor>>, result: Tensor| {
            overflows |= call.is_some_and(|call| compare::has_overflowed(call, &result));
            divides_by_zero |= call.is_some_and(compare::divides_by_zero);
            pools_nothing |= call.is_some_and(|call| is_undefined(call, &result));
            result
        };
        let roots = sides.run_with(side, values, registry, &mut change, &mut watch)?;
        Ok(Self {
            roots,
            overflows,
            divides_by_zero,
            pools_nothing,
        })
    }
}

/// Whether the right side has left the range, and the left side does so too once each operand is
/// filled with the magnitude of the largest, or with its reciprocal, under some choice of signs.
pub fn is_only_moved(dispute: &Dispute) -> bool {
    let (operands, mut largest) = (dispute.operands(), dispute.largest_operand().max(1.0));
    if dispute.right.divides_by_zero {
        // A divisor may have underflowed, for which the smallest operand is what matters.
        let numbers = operands.iter().filter_map(|(_, own)| compare::numbers(own));
        let inverses = numbers.flatten().map(|number| number.abs().recip());
        largest = inverses
            .filter(|own| own.is_finite())
            .fold(largest, f64::max);
    } else if !dispute.right.overflows {
        return false;
    }
    (0..ARRANGEMENTS).any(|arrangement| {
        let mut random = Rng::with_seed(arrangement);
        let mut filled = |tensor: &Tensor| {
            let size = if random.u8(..4) == 0 {
                largest.recip()
            } else {
                largest
            };
            let size = match tensor.dtype() {
                DType::F16 => size.min(half::f16::MAX.into()),
                _ => size,
            };
            let (is_mixed, is_negative) = (random.u8(..4) == 0, random.bool());
            let draw = |_| match is_negative != (is_mixed && random.bool()) {
                true => -size,
                false => size,
            };
            let numbers: Vec<_> = (0..tensor.size()).map(draw).collect();
            Tensor::from_numbers(tensor.dtype(), tensor.shape(), &numbers).ok()
        };
        let others = operands.iter().map(|(step, own)| (*step, filled(own)));
        let others: Vec<_> = others.collect();
        let change = |read: &Read, tensor: Tensor| {
            let other = others.iter().find(|(step, _)| *step == read.step);
            other.and_then(|(_, own)| own.clone()).unwrap_or(tensor)
        };
        let (sides, values) = (dispute.sides, dispute.values);
        Watched::reading(sides, Side::Left, values, dispute.registry, change)
            .is_ok_and(|run| run.overflows)
    })
}

fn is_undefined(call: &Call<Tensor>, result: &Tensor) -> bool {
    let name = call.op.name();
    (name.is("ReduceMean") || name.name.ends_with("Pool"))
        && call.get(0).is_some_and(|operand| operand.size() == 0)
        && result.size() > 0
}
