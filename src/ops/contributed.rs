//! Operators of ONNX Runtime's own domain that the evaluator runs. To rules they stay unknown.

use super::call::{Attempt, require};
use super::evaluate::numbers::{Wide, integers};
use super::{Arity, Call, Op, Signature, Slot, SlotKind, checked_size};
use crate::error::ensure_supported;
use crate::ir::{DType, OpName, Tensor};
use crate::kernels::matrix;

/// The operator of this name, with nothing but its slots and a kernel.
pub fn contributed(name: &OpName) -> Option<Op> {
    if (&*name.domain, &*name.name) != ("com.microsoft", "MatMulNBits") {
        return None;
    }
    let operand = |name| Slot::new(name, SlotKind::Operand, Arity::Optional, None);
    let int = |(name, default): (&str, Option<i64>)| {
        let default = default.map(Tensor::scalar);
        Slot::new(name, SlotKind::Int, Arity::Optional, default)
    };
    let operands = ["A", "B", "scales", "zero_points", "g_idx", "bias"].map(operand);
    let attributes = [
        ("K", None),
        ("N", None),
        ("block_size", None),
        ("bits", Some(4)),
        // It only permits a runtime to compute in a narrower type.
        ("accuracy_level", Some(0)),
    ];
    let slots = operands.into_iter().chain(attributes.map(int)).collect();
    let signature = Signature::new(name.clone(), slots, 1..=1);
    Some(Op::run_by(signature, |call| Ok(vec![product(call)?])))
}

/// `A` times a matrix that is quantized in blocks.
fn product(call: &Call<Tensor>) -> Attempt<Tensor> {
    let (a, depth, width) = (call.tensor("A")?, size(call, "K")?, size(call, "N")?);
    require!(
        a.dtype().is_float() && a.shape().last() == Some(&depth),
        "`A` must be floats whose last axis has {depth} elements"
    );
    let shape = [&a.shape()[..a.rank() - 1], &[width]].concat();
    let mut sums = vec![0f32; checked_size(&shape)?];
    let weights = matrix::transposed(&columns(call, depth, width)?, width, depth);
    let extents = (a.size() / depth, depth, width);
    matrix::multiply(extents, &f32::load(a)?, &weights, &mut sums);
    if call.has("bias") {
        let bias = f32::load(sized(call, "bias", width)?)?;
        let terms = sums.iter_mut().zip(bias.iter().cycle());
        terms.for_each(|(sum, bias)| *sum += bias);
    }
    Ok(f32::store(a.dtype(), &shape, sums)?)
}

/// The columns of the matrix, dequantized, one after another.
fn columns(call: &Call<Tensor>, depth: usize, width: usize) -> Attempt<Vec<f32>> {
    let (bits, block) = (size(call, "bits")?, size(call, "block_size")?);
    ensure_supported!(
        matches!(bits, 2 | 4 | 8),
        "the evaluator does not support {bits} bits"
    );
    let blocks = depth.div_ceil(block);
    checked_size(&[width, blocks, block])?;
    // Each column starts at a whole byte, and each byte with its low bits.
    let unpacked = |name: &str, count: usize| -> Attempt<Vec<f32>> {
        let length = (count * bits).div_ceil(8);
        let packed = sized(call, name, width * length)?.values::<u8>()?;
        let level = |column: &[u8], at: usize| {
            f32::from(column[at * bits / 8] >> (at * bits % 8) & u8::MAX >> (8 - bits))
        };
        let columns = packed.chunks(length);
        Ok(Vec::from_iter(columns.flat_map(|column| {
            (0..count).map(move |at| level(column, at))
        })))
    };
    let levels = unpacked("B", blocks * block)?;
    let scales = f32::load(sized(call, "scales", width * blocks)?)?;
    let zeros = match call.get("zero_points").map(Tensor::dtype) {
        None => vec![f32::from(1u8 << (bits - 1)); width * blocks],
        Some(DType::U8) => unpacked("zero_points", blocks)?,
        Some(_) => f32::load(sized(call, "zero_points", width * blocks)?)?.into_owned(),
    };
    let groups = match call.get("g_idx") {
        Some(groups) => integers(groups)?,
        None => (0..depth).map(|row| (row / block) as i64).collect(),
    };
    require!(
        groups.len() >= depth && groups.iter().all(|&group| (group as usize) < blocks),
        "`g_idx` must name one of {blocks} blocks for each of {depth} rows"
    );
    let mut weights = Vec::with_capacity(width * depth);
    for (column, levels) in levels.chunks(blocks * block).enumerate() {
        weights.extend(levels[..depth].iter().zip(&groups).map(|(level, &group)| {
            let at = column * blocks + group as usize;
            (level - zeros[at]) * scales[at]
        }));
    }
    Ok(weights)
}

fn size(call: &Call<Tensor>, name: &str) -> Attempt<usize> {
    let value = call.int(name)?;
    require!(value > 0, "`{name}` must be positive, not {value}");
    Ok(value as usize)
}

/// An operand that must have so many elements, in whatever shape.
fn sized<'c>(call: &'c Call<Tensor>, name: &str, count: usize) -> Attempt<&'c Tensor> {
    let tensor = call.tensor(name)?;
    require!(
        tensor.size() == count,
        "`{name}` must have {count} elements, not {}",
        tensor.size()
    );
    Ok(tensor)
}
