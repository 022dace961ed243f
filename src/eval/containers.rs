//! The operators of sequences and optional values, which no kernel on tensors can run.

use super::axes;
use super::datum::{Datum, as_tensors};
use crate::error::{Error, Result, bail, ensure};
use crate::ir::{OpName, Tensor};
use crate::ops::Call;

type Kernel = fn(&Call<Datum>) -> Result<Datum>;

pub(super) fn kernel(op: &OpName) -> Option<Kernel> {
    Some(match &*op.name {
        _ if !op.domain.is_empty() => return None,
        "SequenceEmpty" => |_| Ok(Vec::new().into()),
        "SequenceConstruct" => |call| Ok(as_tensors(call.all(0))?.into()),
        "SequenceLength" => |call| Ok(Tensor::scalar(members(call)?.len() as i64).into()),
        "SequenceAt" => |call| Ok(members(call)?[position(call, 0)?].clone().into()),
        "SequenceInsert" => insert,
        "SequenceErase" => erase,
        "SplitToSequence" => split,
        "ConcatFromSequence" => concat,
        "OptionalHasElement" => |call| {
            let is_missing = matches!(call.get(0), None | Some(Datum::Nothing));
            Ok(Tensor::from(!is_missing).into())
        },
        "OptionalGetElement" => |call| match operand(call, 0)? {
            Datum::Nothing => bail!("the optional value is empty"),
            contents => Ok(contents.clone()),
        },
        _ => return None,
    })
}

fn operand(call: &Call<Datum>, slot: usize) -> Result<&Datum> {
    let name = &call.op.signature().slots[slot].name;
    let missing = || Error::new(format!("`{name}` is missing"));
    call.get(slot).ok_or_else(missing)
}

fn members(call: &Call<Datum>) -> Result<&[Tensor]> {
    operand(call, 0)?.sequence()
}

/// The `position` slot, counted from the start. It may lie `beyond` places after the last member,
/// and is as late as it can be if it is absent.
fn position(call: &Call<Datum>, beyond: i64) -> Result<usize> {
    let length = members(call)?.len() as i64;
    let given = match call.has("position") {
        true => call.int("position")?,
        false => length + beyond - 1,
    };
    ensure!(
        (-length..length + beyond).contains(&given),
        "position {given} is out of range for a sequence of {length}"
    );
    Ok((if given < 0 { given + length } else { given }) as usize)
}

fn insert(call: &Call<Datum>) -> Result<Datum> {
    let mut members = members(call)?.to_vec();
    members.insert(position(call, 1)?, operand(call, 1)?.tensor()?.clone());
    Ok(members.into())
}

fn erase(call: &Call<Datum>) -> Result<Datum> {
    let mut members = members(call)?.to_vec();
    members.remove(position(call, 0)?);
    Ok(members.into())
}

fn split(call: &Call<Datum>) -> Result<Datum> {
    let (tensor, axis) = (operand(call, 0)?.tensor()?, call.int("axis")?);
    let evenly = |length: i64| {
        ensure!(length > 0, "`split` must be positive, not {length}");
        let whole = axes::steps(tensor, axis)? as i64;
        let starts = (0..whole).step_by(length as usize);
        Ok(Vec::from_iter(starts.map(|at| length.min(whole - at))))
    };
    let lengths = match call.get("split").map(Datum::tensor).transpose()? {
        None if !call.flag("keepdims")? => return Ok(axes::unstack(tensor, axis)?.into()),
        None => evenly(1)?,
        Some(length) if length.rank() == 0 => evenly(call.int("split")?)?,
        Some(lengths) => lengths.to_i64s()?,
    };
    Ok(axes::split(tensor, axis, &lengths)?.into())
}

fn concat(call: &Call<Datum>) -> Result<Datum> {
    let (members, axis) = (members(call)?.to_vec(), call.int("axis")?);
    ensure!(!members.is_empty(), "the sequence is empty");
    Ok(match call.flag("new_axis")? {
        true => axes::stack(members, axis)?.into(),
        false => axes::concat(members, axis)?.into(),
    })
}
