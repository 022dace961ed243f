//! Calls that succeed whatever their operands hold, and whatever sizes their dynamic extents have.

use super::call::{Attempt, OrUnknown};
use super::{Call, Fact, infer};
use crate::ir::Dim;

/// Whether the call is sure to succeed, so that it may run where it would not have.
pub fn cannot_fail(call: &Call<Fact>) -> bool {
    infer(call).is_ok() && (call.op.definition().is_safe)(call).unwrap_or(false)
}

/// For an operator that accepts any first operand that inference has seen the rank of.
pub(super) fn has_constant_settings(call: &Call<Fact>) -> Attempt<bool> {
    call.rank(0)?;
    let mut settings = call.operands().skip(1);
    Ok(settings.all(|setting| setting.tensor().is_some()))
}

/// For an operator that broadcasts all its operands against each other.
pub(super) fn operands_broadcast(call: &Call<Fact>) -> Attempt<bool> {
    if call.operands().count() == 1 {
        return Ok(true);
    }
    let shapes: Option<Vec<_>> = call.operands().map(|fact| fact.ty.shape()).collect();
    Ok(always_broadcast(&shapes.known()?))
}

/// Whether the extents of these shapes on each axis are provably one and the same, or 1.
pub(super) fn always_broadcast(shapes: &[&[Dim]]) -> bool {
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    (0..rank).all(|from_end| {
        let extents = shapes
            .iter()
            .filter_map(|own| own.iter().nth_back(from_end));
        let mut extents = extents.filter(|extent| !extent.is(1));
        let first = extents.next();
        first.is_none_or(|first| extents.all(|other| other.same(first)))
    })
}

/// Whether two shapes are provably equal.
pub(super) fn always_agree(a: &[Dim], b: &[Dim]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.same(b))
}

/// Whether a shape provably has elements.
pub(super) fn is_never_empty<'a>(shape: impl IntoIterator<Item = &'a Dim>) -> bool {
    shape.into_iter().all(|extent| extent.bounds().0 > 0)
}
