//! Strides: merging what the steps ask for, working them out, and mending what still conflicts.

use rustc_hash::FxHashMap;

use super::draft::{Draft, Role};
use super::{Action, Placement, Step};
use crate::error::{Error, Result};
use crate::ir::Stride;

/// No tensor that the caller lays out spans more bytes.
const LARGEST_SPAN: usize = 1 << 48;

/// Gives each inner tensor the strides that it would have in a buffer of its own.
pub fn assign(draft: &mut Draft) {
    let concats = draft
        .steps
        .iter()
        .filter(|step| matches!(step.action, Action::Concat { .. }));
    let parts: FxHashMap<_, _> = concats
        .map(|step| (step.writes[0], step.reads.clone()))
        .collect();
    let mut merged = Vec::<Vec<Stride>>::new();
    for tensor in 0..draft.tensors.len() {
        let (planned, placement) = (&draft.tensors[tensor], &draft[tensor]);
        let mut own = vec![Stride::Any; placement.shape.len()];
        if planned.role == Role::Inner {
            // Inputs come first, but only as far out as the concat's axis: beyond it they cannot be whole.
            let parts = parts.get(&tensor).map_or(&[][..], Vec::as_slice);
            let is_cut = |axis: usize| {
                parts
                    .iter()
                    .any(|&part| draft[part].shape[axis] != placement.shape[axis])
            };
            let shared = placement
                .layout
                .outwards()
                .position(is_cut)
                .map_or(own.len(), |index| index + 1);
            for &part in parts {
                merge(
                    &mut own,
                    &merged[part],
                    placement.layout.outwards().take(shared),
                );
            }
            for need in &planned.needs {
                merge(&mut own, &need.strides, placement.layout.outwards());
            }
            draft[tensor].strides = least(placement, &own);
        }
        merged.push(own);
    }
}

/// The earlier constraint wins, unless one stride can meet both.
fn merge(earlier: &mut [Stride], later: &[Stride], axes: impl Iterator<Item = usize>) {
    for axis in axes {
        earlier[axis] = match (earlier[axis], later[axis]) {
            (Stride::Aligned(a), Stride::Aligned(b)) => Stride::Aligned(a.max(b)),
            (Stride::Any, stride) | (stride, _) => stride,
        };
    }
}

/// Gives a step a copy of each tensor whose strides it cannot read. Steps share such copies.
pub fn mend_conflicts(draft: &mut Draft) {
    for tensor in 0..draft.tensors.len() {
        let (start, mut copies) = (draft.place(tensor).start, Vec::new());
        for need in std::mem::take(&mut draft.tensors[tensor].needs) {
            if meets(&draft[tensor], start, &need.strides) {
                continue;
            }
            let shared = copies
                .iter()
                .copied()
                .find(|&copy| meets(&draft[copy], 0, &need.strides));
            let copy = shared.unwrap_or_else(|| {
                let copy = draft.add_like(tensor);
                draft[copy].strides = least(&draft[copy], &need.strides);
                let reason = format!(
                    "{} cannot read the strides {:?}",
                    draft.describe(need.step),
                    draft[tensor].strides
                );
                draft.insertions.push((
                    need.step,
                    Step::moving(Action::Convert { reason }, tensor, copy),
                ));
                copies.push(copy);
                copy
            });
            let reads = draft.steps[need.step].reads.iter_mut();
            reads
                .filter(|read| **read == tensor)
                .for_each(|read| *read = copy);
        }
    }
}

/// The smallest strides that meet a constraint on each axis.
fn least(placement: &Placement, constraints: &[Stride]) -> Vec<usize> {
    let (mut strides, mut dense) = (vec![0; constraints.len()], placement.element_bytes());
    for axis in placement.layout.outwards() {
        strides[axis] = match constraints[axis] {
            Stride::Aligned(bytes) => dense.next_multiple_of(bytes),
            Stride::Any | Stride::Compact => dense,
        };
        dense = strides[axis] * placement.shape[axis].max(1);
    }
    strides
}

pub fn compact(placement: &Placement) -> Vec<usize> {
    least(placement, &vec![Stride::Compact; placement.shape.len()])
}

/// Whether a tensor that lies `start` bytes into its buffer meets a constraint on each axis.
///
/// An axis of extent 1 is compact whatever its stride, since no address depends on that.
pub fn meets(placement: &Placement, start: usize, constraints: &[Stride]) -> bool {
    let mut dense = placement.element_bytes();
    let is_met = |axis: usize| {
        let (stride, extent) = (placement.strides[axis], placement.shape[axis]);
        let holds = match constraints[axis] {
            Stride::Compact if extent == 1 => return true,
            Stride::Compact => stride == dense,
            Stride::Aligned(bytes) => stride.is_multiple_of(bytes) && start.is_multiple_of(bytes),
            Stride::Any => true,
        };
        dense = stride * extent;
        holds
    };
    placement.shape.contains(&0) || placement.layout.outwards().all(is_met)
}

/// The size of a buffer for the tensor: its outermost stride times that extent.
pub fn span(placement: &Placement) -> usize {
    match placement.layout.axes().first() {
        Some(&axis) if placement.bytes() > 0 => placement.strides[axis] * placement.shape[axis],
        _ => placement.bytes(),
    }
}

/// Refuses strides that the caller has chosen, unless they keep elements whole, apart and in order.
pub fn check_given(placement: &Placement) -> Result<()> {
    let Placement {
        name,
        shape,
        layout,
        strides,
        ..
    } = placement;
    let next = |dense: usize, axis: usize| {
        let stride = Some(strides[axis])
            .filter(|&stride| stride >= dense && stride.is_multiple_of(placement.element_bytes()));
        stride?
            .checked_mul(shape[axis].max(1))
            .filter(|&span| span <= LARGEST_SPAN)
    };
    if strides.len() == shape.len()
        && layout
            .outwards()
            .try_fold(placement.element_bytes(), next)
            .is_some()
    {
        return Ok(());
    }
    let error = Error::new(format!(
        "`{name}` cannot have the strides {strides:?} in the order {layout}"
    ));
    Err(error.with_help(format!(
        "strides are in bytes, one for each axis of {shape:?}; the compact ones are {:?}",
        compact(placement)
    )))
}
