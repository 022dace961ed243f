//! How far two results are apart.

use std::fmt;

use half::{bf16, f16};

use crate::ir::{DType, Element, Tensor, Type};
use crate::ops::{self, Call};

/// The way in which a result is not the one expected.
#[derive(Clone, Debug)]
pub enum Difference {
    Type {
        expected: Type,
        found: Type,
    },
    Elements {
        /// How many are further apart than is allowed, and of how many.
        count: (usize, usize),
        /// The index of the worst, with its two values.
        worst: (Vec<usize>, f64, f64),
    },
    /// Elements that are not numbers.
    Contents,
}

/// The elements as numbers, if they are any.
pub fn numbers(tensor: &Tensor) -> Option<Vec<f64>> {
    let widened = || ops::cast(tensor, DType::F64)?.to_f64s();
    tensor.to_f64s().or_else(|_| widened()).ok()
}

/// The tensor with each element changed, if it holds floats.
pub fn mapped(tensor: &Tensor, change: impl FnMut(f64) -> f64) -> Option<Tensor> {
    let dtype = Some(tensor.dtype()).filter(|dtype| dtype.is_float())?;
    let numbers: Vec<_> = tensor.to_f64s().ok()?.into_iter().map(change).collect();
    Tensor::from_numbers(dtype, tensor.shape(), &numbers).ok()
}

/// The magnitude of the largest finite element.
pub fn scale(tensor: &Tensor) -> f64 {
    let finite = numbers(tensor)
        .into_iter()
        .flatten()
        .filter(|number| number.is_finite());
    finite.fold(0.0, |largest, number| number.abs().max(largest))
}

/// The relative size of a float's last bit. Attributes are f32, so f64 counts as no finer.
pub fn last_bit(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::EPSILON.into(),
        DType::BF16 => bf16::EPSILON.into(),
        _ => f32::EPSILON.into(),
    }
}

/// Whether an element passes a test. Any that is no float of 16 bits or more counts as 1.
pub fn has(tensor: &Tensor, is_it: impl Fn(f64) -> bool) -> bool {
    fn any<T: Element + Into<f64>>(tensor: &Tensor, is_it: impl Fn(f64) -> bool) -> bool {
        let all = tensor.values::<T>().unwrap_or_default();
        all.iter().any(|&number| is_it(number.into()))
    }
    match tensor.dtype() {
        DType::F16 => any::<f16>(tensor, is_it),
        DType::BF16 => any::<bf16>(tensor, is_it),
        DType::F32 => any::<f32>(tensor, is_it),
        DType::F64 => any::<f64>(tensor, is_it),
        _ => tensor.size() > 0 && is_it(1.0),
    }
}

/// Whether finite operands gave an infinity that more range would have spared.
pub fn has_overflowed(call: &Call<Tensor>, result: &Tensor) -> bool {
    has(result, f64::is_infinite)
        && !call
            .operands()
            .any(|operand| has(operand, f64::is_infinite))
        && !divides_by_zero(call)
}

pub fn divides_by_zero(call: &Call<Tensor>) -> bool {
    let divisor = call.operands().last();
    matches!(&*call.op.name().name, "Div" | "Reciprocal")
        && divisor.is_some_and(|divisor| has(divisor, |number| number == 0.0))
}

/// NaN is no distance from NaN, and infinitely far from all else.
pub fn distance(a: f64, b: f64) -> f64 {
    match (a - b).abs() {
        _ if a == b || a.is_nan() && b.is_nan() => 0.0,
        gap if gap.is_nan() => f64::INFINITY,
        gap => gap,
    }
}

/// Compares two tensors, whose elements at position `i` may be `allowed(i)` apart.
pub fn compare(
    expected: &Tensor,
    found: &Tensor,
    allowed: impl Fn(usize) -> f64,
) -> Option<Difference> {
    if expected == found {
        return None;
    }
    if Type::of(expected) != Type::of(found) {
        let (expected, found) = (Type::of(expected), Type::of(found));
        return Some(Difference::Type { expected, found });
    }
    let Some((a, b)) = numbers(expected).zip(numbers(found)) else {
        return Some(Difference::Contents);
    };
    // Wide integers that differ can be equal as floats.
    let integers = expected.to_i64s().ok().zip(found.to_i64s().ok());
    let integers = integers.filter(|_| expected.dtype().is_integer());
    let gap = |at: usize| {
        let differs = integers.as_ref().is_some_and(|(a, b)| a[at] != b[at]);
        distance(a[at], b[at]).max(u8::from(differs).into())
    };
    let wrong: Vec<_> = (0..a.len()).filter(|&at| gap(at) > allowed(at)).collect();
    let worst = wrong
        .iter()
        .copied()
        .rev()
        .max_by(|&a, &b| gap(a).total_cmp(&gap(b)))?;
    let (mut index, mut rest) = (expected.shape().to_vec(), worst);
    for extent in index.iter_mut().rev() {
        (rest, *extent) = (rest / *extent, rest % *extent);
    }
    Some(Difference::Elements {
        count: (wrong.len(), a.len()),
        worst: (index, a[worst], b[worst]),
    })
}

/// A number with no more digits than it needs.
fn short(number: f64) -> String {
    match number as f32 {
        _ if number.fract() == 0.0 && number.abs() < 1e15 => format!("{}", number + 0.0),
        narrow if f64::from(narrow) == number => format!("{narrow:?}"),
        _ => format!("{number:?}"),
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Type { expected, found } => write!(f, "{expected} became {found}"),
            Self::Contents => f.write_str("its contents changed"),
            Self::Elements {
                count: (_, 1),
                worst: (_, a, b),
            } => write!(f, "{} became {}", short(*a), short(*b)),
            Self::Elements {
                count: (wrong, all),
                worst: (index, a, b),
            } => write!(
                f,
                "{wrong} of {all} elements changed, by up to {:.2e}: at {index:?}, {} became {}",
                distance(*a, *b),
                short(*a),
                short(*b)
            ),
        }
    }
}
