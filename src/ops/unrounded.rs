//! Extents on their way through floats.
//!
//! Exporters compute the sizes of a Resize as `floor(float(h) * 2.0)`. That is `2 * h` only while
//! a float holds it, so nothing is folded on the strength of it. Resize alone relies on it, since
//! its scales round in the same way.

use std::sync::Arc;

use super::definition::Symbolic;
use super::inference::symbolic_results;
use super::{Call, Fact, Known};
use crate::ir::{DType, Dim, Type};

/// A float of 32 bits holds each whole number up to this.
const LARGEST_WHOLE: f64 = (1 << 24) as f64;

/// The elements of a call's only result if no float rounded, where they come from extents.
pub(super) fn elements(call: &Call<Fact>, result: &Fact) -> Option<Arc<[Dim]>> {
    let definition = call.op.definition();
    let dtype = result.ty.dtype()?;
    let is_passed = |operand: &Fact| match operand.value {
        Known::Symbolic(_) if dtype.is_float() => true,
        _ => operand.unrounded.is_some(),
    };
    let applies = (definition.keeps_whole || matches!(definition.symbolic, Symbolic::Moved))
        && matches!(dtype, DType::F32 | DType::F64 | DType::I32 | DType::I64)
        && call.operands().any(is_passed);
    let result = applies.then(|| integers_like(result))??;
    let mut whole = call.clone();
    for (slot, arg) in (whole.args.iter_mut().enumerate()).take(call.op.signature().operand_count())
    {
        *arg =
            call.args[slot].map(|operand| as_integers(operand).unwrap_or_else(|| operand.clone()));
    }
    Some(
        symbolic_results(&whole, &[result])
            .ok()?
            .pop()?
            .dims()?
            .into(),
    )
}

/// Unknown integers in the shape of a tensor, if that is small.
fn integers_like(fact: &Fact) -> Option<Fact> {
    let integers = Fact::of(Type::tensor(DType::I64, fact.ty.shape()?.iter().cloned()));
    integers.small_size().map(|_| integers)
}

/// An operand as the whole numbers that it stands for. Any other element is unknown.
fn as_integers(operand: &Fact) -> Option<Fact> {
    let integers = integers_like(operand)?;
    let whole = |number: f64| match number.fract() == 0.0 && number.abs() <= LARGEST_WHOLE {
        true => Dim::from(number as i64),
        false => Dim::UNKNOWN,
    };
    let elements = match (&operand.unrounded, operand.tensor()) {
        (_, Some(tensor)) if tensor.dtype().is_float() => {
            tensor.to_f64s().ok()?.into_iter().map(whole).collect()
        }
        (Some(elements), None) => elements.to_vec(),
        _ => operand.dims().or_else(|| integers.elements())?,
    };
    let shape = integers.ty.fixed_shape()?;
    Some(Fact::symbolic(DType::I64, &shape, elements))
}
