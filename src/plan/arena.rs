//! The last pass: an offset for each buffer, such that no two that are in use together overlap.

use std::cmp::Reverse;

use super::draft::Draft;
use super::{Buffer, Plan, Step, strides};
use crate::error::{Result, ensure};
use crate::rules::Target;

/// Every element type can be read at a multiple of this.
const LEAST_ALIGNMENT: usize = 16;

/// No plan has more bytes in all its tensors, which keeps sums of them from overflowing.
const MOST_BYTES: u128 = 1 << 62;

/// The orders in which buffers are tried, each from the greatest key down. None is the best for every graph.
const PRIORITIES: [fn(&Buffer) -> usize; 4] = [
    |buffer| buffer.bytes,
    |buffer| buffer.bytes.saturating_mul(buffer.last - buffer.first + 1),
    |buffer| buffer.last - buffer.first,
    |buffer| usize::MAX - buffer.first,
];

pub fn allocate(draft: Draft, target: &Target) -> Result<Plan> {
    let alignment = target.alignment().max(LEAST_ALIGNMENT);
    let spans = draft
        .tensors
        .iter()
        .map(|planned| (strides::span(&planned.placement) + alignment) as u128);
    ensure!(
        spans.sum::<u128>() <= MOST_BYTES,
        "the graph is too large to plan"
    );
    let places: Vec<_> = (0..draft.tensors.len())
        .map(|tensor| draft.place(tensor))
        .collect();
    let mut plan = Plan {
        target: target.name.clone(),
        copied_bytes: 0,
        converted_bytes: 0,
        arena_bytes: 0,
        peak_live_bytes: 0,
        alignment,
        inputs: draft.inputs,
        outputs: draft.outputs,
        steps: in_order(draft.steps, draft.insertions),
        tensors: draft
            .tensors
            .into_iter()
            .map(|planned| planned.placement)
            .collect(),
        buffers: Vec::new(),
    };
    for (tensor, life) in plan.lives().into_iter().enumerate() {
        let (Some((first, last)), root) = (life, places[tensor].root) else {
            continue;
        };
        let bytes = strides::span(&plan.tensors[root]);
        let index = *plan.tensors[root].buffer.get_or_insert_with(|| {
            plan.buffers.push(Buffer {
                tensor: root,
                offset: 0,
                bytes,
                first,
                last,
            });
            plan.buffers.len() - 1
        });
        let buffer = &mut plan.buffers[index];
        (buffer.first, buffer.last) = (buffer.first.min(first), buffer.last.max(last));
        plan.tensors[tensor].buffer = Some(index);
    }

    let rivals = rivals(&plan.buffers);
    let packings = PRIORITIES.map(|priority| packed(&plan.buffers, &rivals, priority, alignment));
    plan.buffers = packings
        .into_iter()
        .min_by_key(|buffers| height(buffers))
        .unwrap_or_default();
    for (tensor, place) in plan.tensors.iter_mut().zip(places) {
        tensor.offset = tensor
            .buffer
            .map(|buffer| plan.buffers[buffer].offset + place.start);
    }
    plan.arena_bytes = height(&plan.buffers);
    plan.peak_live_bytes = plan.live_bytes().into_iter().max().unwrap_or(0);
    for Step { action, writes, .. } in &plan.steps {
        match action {
            super::Action::Copy { .. } => plan.copied_bytes += plan.tensors[writes[0]].bytes(),
            super::Action::Convert { .. } => {
                plan.converted_bytes += plan.tensors[writes[0]].bytes()
            }
            _ => {}
        }
    }
    Ok(plan)
}

fn in_order(steps: Vec<Step>, mut insertions: Vec<(usize, Step)>) -> Vec<Step> {
    insertions.extend(steps.into_iter().enumerate());
    insertions.sort_by_key(|(position, _)| *position);
    insertions.into_iter().map(|(_, step)| step).collect()
}

/// For each buffer, those that are in use at some step when it is.
fn rivals(buffers: &[Buffer]) -> Vec<Vec<usize>> {
    let mut by_start: Vec<_> = (0..buffers.len()).collect();
    by_start.sort_by_key(|&index| buffers[index].first);
    let (mut rivals, mut open) = (vec![Vec::new(); buffers.len()], Vec::<usize>::new());
    for index in by_start {
        open.retain(|&other| buffers[other].last >= buffers[index].first);
        open.iter().for_each(|&other| rivals[other].push(index));
        rivals[index].extend(&open);
        open.push(index);
    }
    rivals
}

/// Puts each buffer in turn at the lowest offset that its rivals leave free.
fn packed(
    buffers: &[Buffer],
    rivals: &[Vec<usize>],
    priority: fn(&Buffer) -> usize,
    alignment: usize,
) -> Vec<Buffer> {
    let mut turns: Vec<_> = (0..buffers.len()).collect();
    turns.sort_by_key(|&index| Reverse(priority(&buffers[index])));
    let (mut buffers, mut ranges) = (buffers.to_vec(), vec![None; buffers.len()]);
    for index in turns {
        let mut taken: Vec<(usize, usize)> = rivals[index]
            .iter()
            .filter_map(|&rival| ranges[rival])
            .collect();
        taken.sort_unstable();
        let Buffer { offset, bytes, .. } = &mut buffers[index];
        for (start, end) in taken {
            if *offset + *bytes <= start {
                break;
            }
            *offset = end.next_multiple_of(alignment).max(*offset);
        }
        ranges[index] = Some((*offset, *offset + *bytes));
    }
    buffers
}

fn height(buffers: &[Buffer]) -> usize {
    buffers
        .iter()
        .map(|buffer| buffer.offset + buffer.bytes)
        .max()
        .unwrap_or(0)
}
