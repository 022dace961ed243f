//! How shapes combine.

use super::call::{Attempt, OrUnknown, reject, require};
use super::definition::Shapes;
use super::{Call, Fact};
use crate::ir::Dim;

/// The shape that two broadcast to.
pub(super) fn broadcast_shapes(a: &[Dim], b: &[Dim]) -> Attempt<Vec<Dim>> {
    let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = longer.to_vec();
    for (dim, other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        let Some(joint) = dim.broadcast(other) else {
            reject!("the shapes {a:?} and {b:?} do not broadcast");
        };
        *dim = joint;
    }
    Ok(shape)
}

/// The shape of an operator that broadcasts all its operands against each other.
pub(super) fn broadcast_operands(call: &Call<Fact>) -> Attempt<Shapes> {
    require!(call.has(0), "there are no operands");
    let joint = |shape: Vec<Dim>, fact: &Fact| broadcast_shapes(&shape, fact.ty.shape().known()?);
    Ok(vec![call.operands().try_fold(Vec::new(), joint)?])
}

/// Rejects an operand that would change `target` by being broadcast against it.
pub(super) fn require_broadcasts_to(call: &Call<Fact>, slot: &str, target: &[Dim]) -> Attempt<()> {
    let shape = call.shape(slot).unwrap_or_default();
    let clashes =
        |(own, other): (&Dim, &Dim)| own.as_i64().is_some_and(|e| e != 1) && differ(own, other);
    require!(
        shape.len() <= target.len() && !shape.iter().rev().zip(target.iter().rev()).any(clashes),
        "`{slot}` of shape {shape:?} does not broadcast to {target:?}"
    );
    Ok(())
}

/// The simpler of two extents that are equal in any run that does not fail.
pub(super) fn agreed(a: &Dim, b: &Dim, what: &str) -> Attempt<Dim> {
    require!(!differ(a, b), "{what} differ: {a} and {b}");
    let prefers_b = a.is_unknown() || !b.is_unknown() && b.weight() < a.weight();
    Ok(if prefers_b { b } else { a }.clone())
}

fn differ(a: &Dim, b: &Dim) -> bool {
    a != b && a.equals(b) == Some(false)
}
