//! Cutting a tensor along an axis, and joining tensors along one.

use crate::error::{Result, bail, ensure};
use crate::ir::Tensor;
use crate::ops::{self, Arg, Call, NEWEST_OPSET, Op};

/// The most tensors that one is cut into.
const MOST_PIECES: usize = 1_000_000;

pub(super) fn extent(tensor: &Tensor, axis: i64) -> Result<usize> {
    let rank = tensor.rank();
    let position = if axis < 0 { axis + rank as i64 } else { axis };
    match tensor.shape().get(position as usize) {
        Some(&extent) => Ok(extent),
        None => bail!("axis {axis} is out of range for rank {rank}"),
    }
}

/// The extent of an axis that is to be cut at every step.
pub(super) fn steps(tensor: &Tensor, axis: i64) -> Result<usize> {
    let length = extent(tensor, axis)?;
    ensure!(
        length <= MOST_PIECES,
        "an axis of {length} steps is too long to take apart"
    );
    Ok(length)
}

pub(super) fn concat(pieces: Vec<Tensor>, axis: i64) -> Result<Tensor> {
    let axis = [("axis", Tensor::scalar(axis))];
    apply("Concat", Arg::Many(pieces), &axis)
}

/// Joins tensors along a new axis.
pub(super) fn stack(slices: Vec<Tensor>, axis: i64) -> Result<Tensor> {
    let axes = [("axes", Tensor::vector(vec![axis]))];
    let widen = |slice| apply("Unsqueeze", Arg::One(slice), &axes);
    concat(slices.into_iter().map(widen).collect::<Result<_>>()?, axis)
}

/// The slices along an axis, each without that axis.
pub(super) fn unstack(tensor: &Tensor, axis: i64) -> Result<Vec<Tensor>> {
    let slice = |index: usize| {
        let slots = [
            ("indices", Tensor::scalar(index as i64)),
            ("axis", Tensor::scalar(axis)),
        ];
        apply("Gather", Arg::One(tensor.clone()), &slots)
    };
    (0..steps(tensor, axis)?).map(slice).collect()
}

/// Consecutive pieces of these lengths, which must fill the axis.
pub(super) fn split(tensor: &Tensor, axis: i64, lengths: &[i64]) -> Result<Vec<Tensor>> {
    let whole = extent(tensor, axis)?;
    let sum: i128 = lengths.iter().copied().map(i128::from).sum();
    ensure!(
        sum == whole as i128 && lengths.iter().all(|&length| length >= 0),
        "pieces of {lengths:?} do not fill an axis of {whole}"
    );
    let mut end = 0;
    let piece = |length: &i64| {
        end += length;
        let slots = [("starts", end - length), ("ends", end), ("axes", axis)];
        let slots = slots.map(|(name, value)| (name, Tensor::vector(vec![value])));
        apply("Slice", Arg::One(tensor.clone()), &slots)
    };
    lengths.iter().map(piece).collect()
}

fn apply(name: &str, first: Arg<Tensor>, slots: &[(&str, Tensor)]) -> Result<Tensor> {
    let Some(op) = Op::standard(name) else {
        bail!("there is no operator {name}");
    };
    let mut call = Call::new(op, NEWEST_OPSET);
    call.put(0, first);
    for (slot, value) in slots {
        call.put(*slot, Arg::One(value.clone()));
    }
    Ok(ops::eval(&call)?.remove(0))
}
