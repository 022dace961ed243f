//! The four types in which kernels compute, and conversions between them and tensors.

use std::borrow::Cow;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::error::Result;
use crate::ir::{DType, Element, Tensor};
use crate::kernels::Arithmetic;

/// A type to compute in. Narrower floats compute in `f32`, and narrower integers in `i64`.
pub(in crate::ops) trait Wide: Arithmetic + Element {
    fn widen(tensor: &Tensor) -> Result<Vec<Self>>;

    fn narrow(dtype: DType, shape: &[usize], values: Vec<Self>) -> Result<Tensor>;

    fn load(tensor: &Tensor) -> Result<Cow<'_, [Self]>> {
        match tensor.dtype() == Self::DTYPE {
            true => tensor.values(),
            false => Self::widen(tensor).map(Cow::Owned),
        }
    }

    fn store(dtype: DType, shape: &[usize], values: Vec<Self>) -> Result<Tensor> {
        match dtype == Self::DTYPE {
            true => Tensor::new(shape, values),
            false => Self::narrow(dtype, shape, values),
        }
    }
}

/// Evaluates `$body` with `$T` as the type in which `$dtype` computes.
macro_rules! with_wide {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::ir::DType::U64 => { type $T = u64; $body }
            dtype if dtype.is_float() => $crate::ops::evaluate::numbers::with_float!(dtype, $T => $body),
            _ => { type $T = i64; $body }
        }
    };
}
pub(in crate::ops) use with_wide;

/// Like [`with_wide`], for an operator that takes only floats.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::ir::DType::F64 => {
                type $T = f64;
                $body
            }
            _ => {
                type $T = f32;
                $body
            }
        }
    };
}
pub(in crate::ops) use with_float;

impl Wide for f32 {
    fn widen(tensor: &Tensor) -> Result<Vec<Self>> {
        Ok(match tensor.dtype() {
            DType::F16 => tensor.values::<f16>()?.to_f32_vec(),
            DType::BF16 => tensor.values::<bf16>()?.to_f32_vec(),
            _ => f64::load(tensor)?.iter().map(|&x| x as Self).collect(),
        })
    }

    fn narrow(dtype: DType, shape: &[usize], values: Vec<Self>) -> Result<Tensor> {
        Tensor::from_numbers(dtype, shape, &values)
    }
}

impl Wide for f64 {
    fn widen(tensor: &Tensor) -> Result<Vec<Self>> {
        match is_packed(tensor.dtype()) {
            true => Ok(integers(tensor)?.iter().map(|&x| x as Self).collect()),
            false => tensor.to_f64s(),
        }
    }

    fn narrow(dtype: DType, shape: &[usize], values: Vec<Self>) -> Result<Tensor> {
        Tensor::from_numbers(dtype, shape, &values)
    }
}

impl Wide for i64 {
    fn widen(tensor: &Tensor) -> Result<Vec<Self>> {
        integers(tensor)
    }

    fn narrow(dtype: DType, shape: &[usize], values: Vec<Self>) -> Result<Tensor> {
        from_integers(dtype, shape, values)
    }
}

impl Wide for u64 {
    fn widen(tensor: &Tensor) -> Result<Vec<Self>> {
        Ok(integers(tensor)?.iter().map(|&x| x as Self).collect())
    }

    fn narrow(dtype: DType, shape: &[usize], values: Vec<Self>) -> Result<Tensor> {
        Tensor::from_numbers(dtype, shape, &values)
    }
}

fn is_packed(dtype: DType) -> bool {
    dtype.is_integer() && dtype.bits() < 8
}

/// The elements as integers, those that share bytes included.
pub(in crate::ops) fn integers(tensor: &Tensor) -> Result<Vec<i64>> {
    let dtype = tensor.dtype();
    let Some((least, _)) = dtype.integer_range().filter(|_| is_packed(dtype)) else {
        return tensor.to_i64s();
    };
    let bits = dtype.bits();
    let unpack = |index: usize| {
        let topmost = tensor.bytes()[index * bits / 8] << (8 - bits - index * bits % 8);
        match least < 0 {
            true => i64::from(topmost as i8 >> (8 - bits)),
            false => i64::from(topmost >> (8 - bits)),
        }
    };
    Ok((0..tensor.size()).map(unpack).collect())
}

/// A tensor of `dtype` from integers, which wrap round if they do not fit.
pub(in crate::ops) fn from_integers(
    dtype: DType,
    shape: &[usize],
    values: Vec<i64>,
) -> Result<Tensor> {
    if !is_packed(dtype) {
        return Tensor::from_numbers(dtype, shape, &values);
    }
    let bits = dtype.bits();
    let pack = |group: &[i64]| {
        let fields = group.iter().map(|&value| value as u8 & ((1 << bits) - 1));
        fields.rev().fold(0, |byte, field| byte << bits | field)
    };
    Tensor::from_bytes(dtype, shape, values.chunks(8 / bits).map(pack).collect())
}

/// The same numbers in another element type, as `Cast` gives them.
pub fn cast(tensor: &Tensor, to: DType) -> Result<Tensor> {
    if tensor.dtype() == to {
        return Ok(tensor.clone());
    }
    with_wide!(tensor.dtype(), T => T::store(to, tensor.shape(), T::load(tensor)?.into_owned()))
}
