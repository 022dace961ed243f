//! Copies the elements of tensors of any whole-byte type into new arrangements.

use super::checked_size;
use crate::error::ensure_supported;
use crate::ir::Tensor;
use crate::kernels::strided;
use crate::ops::call::{Attempt, require};

/// The bytes of one element.
pub(in crate::ops) fn width(tensor: &Tensor) -> Attempt<usize> {
    let dtype = tensor.dtype();
    ensure_supported!(dtype.bits() >= 8, "the evaluator does not support {dtype}");
    Ok(dtype.bits() / 8)
}

/// A tensor with the element type of `like`.
pub(in crate::ops) fn rebuilt(like: &Tensor, shape: &[usize], bytes: Vec<u8>) -> Attempt<Tensor> {
    Ok(Tensor::from_bytes(like.dtype(), shape, bytes.into())?)
}

pub(in crate::ops) fn copied(
    tensor: &Tensor,
    shape: &[usize],
    strides: &[isize],
    start: usize,
) -> Attempt<Tensor> {
    let bytes = strided::copy(tensor.bytes(), width(tensor)?, shape, strides, start);
    rebuilt(tensor, shape, bytes)
}

pub(in crate::ops) fn transposed(tensor: &Tensor, perm: &[usize]) -> Attempt<Tensor> {
    let strides = strided::strides(tensor.shape());
    let (shape, strides): (Vec<_>, Vec<_>) = perm
        .iter()
        .map(|&axis| (tensor.shape()[axis], strides[axis]))
        .unzip();
    if perm.is_sorted() {
        Ok(tensor.clone())
    } else {
        copied(tensor, &shape, &strides, 0)
    }
}

/// The tensor under a shape that it is known to broadcast to.
pub(in crate::ops) fn broadcast(tensor: &Tensor, shape: &[usize]) -> Attempt<Tensor> {
    if tensor.size() == checked_size(shape)? {
        return Ok(tensor.reshaped(shape)?);
    }
    copied(
        tensor,
        shape,
        &strided::broadcast_strides(tensor.shape(), shape.len()),
        0,
    )
}

/// Picks slices along an axis. `None` picks a slice of `fill`, which defaults to zero.
pub(in crate::ops) fn taken(
    tensor: &Tensor,
    axis: usize,
    picks: &[Option<usize>],
    fill: Option<&Tensor>,
) -> Attempt<Tensor> {
    let mut shape = tensor.shape().to_vec();
    shape[axis] = picks.len();
    checked_size(&shape)?;
    let zero = &[0; 16][..width(tensor)?];
    let fill = fill.map_or(zero, Tensor::bytes);
    rebuilt(
        tensor,
        &shape,
        strided::take(tensor.bytes(), tensor.shape(), axis, picks, fill),
    )
}

/// Picks elements by their row-major offsets; `None` picks a zero.
pub(in crate::ops) fn picked(
    tensor: &Tensor,
    shape: &[usize],
    picks: &[Option<usize>],
) -> Attempt<Tensor> {
    Ok(taken(&tensor.reshaped(&[tensor.size()])?, 0, picks, None)?.reshaped(shape)?)
}

/// An index that may count from the end, counted from the start.
pub(in crate::ops) fn resolve_index(index: i64, extent: usize) -> Attempt<usize> {
    let resolved = if index < 0 {
        index + extent as i64
    } else {
        index
    };
    require!(
        (0..extent as i64).contains(&resolved),
        "index {index} is out of range for an extent of {extent}"
    );
    Ok(resolved as usize)
}

/// Tensors of one type, joined along an axis into a tensor of `shape`.
pub(in crate::ops) fn joined(parts: &[&Tensor], axis: usize, shape: &[usize]) -> Attempt<Tensor> {
    let mut bytes = Vec::with_capacity(checked_size(shape)? * width(parts[0])?);
    let groups: usize = shape[..axis].iter().product();
    for group in 0..groups {
        for part in parts {
            let block = part.bytes().len() / groups;
            bytes.extend_from_slice(&part.bytes()[group * block..][..block]);
        }
    }
    rebuilt(parts[0], shape, bytes)
}
