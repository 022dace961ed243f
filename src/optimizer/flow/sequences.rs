//! Reading a sequence whose members are known needs no sequence.
//!
//! Only the readers are replaced. The operators that make a sequence go once nothing reads it.

use super::Flow;
use super::draft::Draft;
use crate::ir::{Attribute, DType, Dim, Node, Tensor, ValueId};
use crate::ops::{Call, Fact, resolve_axis};

/// The operators that give a tensor for a sequence.
pub const READERS: [&str; 3] = ["SequenceAt", "SequenceLength", "ConcatFromSequence"];

/// A longer sequence is not followed through insertions and erasures.
const MOST_MEMBERS: usize = 256;
/// No more parts than this are cut out one by one, only to be joined.
const MOST_JOINED_PARTS: usize = 8;
/// From this opset on, the lengths of a `Split` may be computed.
const OPSET_WITH_COMPUTED_SPLIT: i64 = 13;

#[derive(Clone)]
pub enum Sequence {
    Listed(Vec<Member>),
    /// All the parts of a tensor, whose number may be dynamic.
    Divided(Division),
}

#[derive(Clone)]
pub enum Member {
    Whole(ValueId),
    Part(Division, usize),
}

/// A `SplitToSequence`.
#[derive(Clone)]
pub struct Division {
    x: ValueId,
    rank: usize,
    axis: usize,
    count: Dim,
    lengths: Lengths,
}

#[derive(Clone, Copy, PartialEq)]
enum Lengths {
    /// Each part is one index of the axis, and lacks the axis.
    Dropped,
    /// The last part may be shorter.
    Even(i64),
    Listed(ValueId),
}

/// Notes the members of the sequence that a node makes, if they are known.
pub fn follow(flow: &mut Flow, node: &Node) {
    if let [Some(result)] = node.results[..]
        && let Some(sequence) = made_by(flow, node)
    {
        flow.sequences.insert(result, sequence);
    }
}

fn made_by(flow: &Flow, node: &Node) -> Option<Sequence> {
    let given = || flow.sequences.get(&operand(node, 0)?);
    let position = |slot, last, count| match operand(node, slot) {
        Some(position) => from_start(flow.number(position)?, count).filter(|&own| own <= last),
        None => Some(last),
    };
    let members = match &*node.op.name {
        "Identity" => return given().cloned(),
        "SplitToSequence" => return Division::of(flow, node).map(Sequence::Divided),
        "SequenceEmpty" => Vec::new(),
        "SequenceConstruct" => {
            let members = node.operands.iter().map(|own| own.map(Member::Whole));
            members.collect::<Option<_>>()?
        }
        "SequenceInsert" => {
            let mut members = given()?.members()?;
            let position = position(2, members.len(), members.len())?;
            members.insert(position, Member::Whole(operand(node, 1)?));
            members
        }
        "SequenceErase" => {
            let mut members = given()?.members()?;
            members.remove(position(1, members.len().checked_sub(1)?, members.len())?);
            members
        }
        _ => return None,
    };
    Some(Sequence::Listed(members))
}

/// Writes what one of the [`READERS`] gives.
pub fn read(draft: &mut Draft, node: &Node) -> Option<ValueId> {
    READERS.contains(&&*node.op.name).then_some(())?;
    let sequence = draft.flow.sequences.get(&operand(node, 0)?)?.clone();
    match &*node.op.name {
        "SequenceAt" => sequence.at(draft, operand(node, 1)?),
        "SequenceLength" => sequence.length(draft),
        _ => {
            let call = draft.flow.call(node)?;
            sequence.joined(draft, call.int("axis").ok()?, call.flag("new_axis").ok()?)
        }
    }
}

fn operand(node: &Node, slot: usize) -> Option<ValueId> {
    *node.operands.get(slot)?
}

/// A position that may count from the end, counted from the start.
fn from_start(position: i64, count: usize) -> Option<usize> {
    let end = if position < 0 { count as i64 } else { 0 };
    usize::try_from(position + end).ok()
}

impl Sequence {
    fn count(&self) -> Option<usize> {
        match self {
            Self::Listed(members) => Some(members.len()),
            Self::Divided(division) => division.count.as_usize(),
        }
    }

    fn members(&self) -> Option<Vec<Member>> {
        let count = self.count().filter(|&count| count <= MOST_MEMBERS)?;
        (0..count).map(|position| self.member(position)).collect()
    }

    fn member(&self, position: usize) -> Option<Member> {
        match self {
            _ if self.count().is_some_and(|count| position >= count) => None,
            Self::Listed(members) => members.get(position).cloned(),
            Self::Divided(division) => Some(Member::Part(division.clone(), position)),
        }
    }

    fn at(&self, draft: &mut Draft, position: ValueId) -> Option<ValueId> {
        let known = draft.flow.number(position).and_then(|number| match number {
            0.. => usize::try_from(number).ok(),
            _ => from_start(number, self.count()?),
        });
        match (known, self) {
            (Some(position), _) => self.member(position)?.written(draft),
            (None, Self::Divided(division)) => division.part_at(draft, position),
            (None, Self::Listed(_)) => None,
        }
    }

    fn length(&self, draft: &mut Draft) -> Option<ValueId> {
        match (self.count(), self) {
            (Some(count), _) => Some(draft.constant(Tensor::scalar(count as i64))),
            (None, Self::Divided(division)) if division.has_single_slices() => {
                let shape = draft.call("Shape", &[division.x], &[])?;
                let axis = draft.constant(Tensor::scalar(division.axis as i64));
                draft.pick(shape, 0, axis)
            }
            (None, _) => None,
        }
    }

    fn joined(&self, draft: &mut Draft, axis: i64, is_new_axis: bool) -> Option<ValueId> {
        if let Self::Divided(division) = self
            && let Some(whole) = division.rejoined(draft, axis, is_new_axis)
        {
            return Some(whole);
        }
        let members = self.members().filter(|members| {
            let parts = members.iter().filter(|own| matches!(own, Member::Part(..)));
            !members.is_empty() && parts.count() <= MOST_JOINED_PARTS
        })?;
        let values: Option<Vec<_>> = members.iter().map(|own| own.written(draft)).collect();
        match is_new_axis {
            true => draft.stack(&values?, axis),
            false => draft.concat(&values?, axis),
        }
    }
}

impl Member {
    fn written(&self, draft: &mut Draft) -> Option<ValueId> {
        match self {
            Self::Whole(value) => Some(*value),
            Self::Part(division, position) => division.part(draft, *position),
        }
    }
}

impl Division {
    fn of(flow: &Flow, node: &Node) -> Option<Self> {
        let call = flow.call(node)?;
        let shape = call.shape(0).ok()?;
        let axis = resolve_axis(call.int("axis").ok()?, shape.len()).ok()?;
        let lengths = Lengths::of(&call, operand(node, 1))?;
        Some(Self {
            x: operand(node, 0)?,
            rank: shape.len(),
            axis,
            count: match lengths {
                Lengths::Dropped => shape[axis].clone(),
                Lengths::Even(length) => shape[axis].div_ceil(&length.into()),
                Lengths::Listed(list) => flow.fact(list).ty.size(),
            },
            lengths,
        })
    }

    fn has_single_slices(&self) -> bool {
        matches!(self.lengths, Lengths::Dropped | Lengths::Even(1))
    }

    /// A part is a slice, which costs no more than taking it from the sequence. Rules join such
    /// slices into a `Split`.
    fn part(&self, draft: &mut Draft, position: usize) -> Option<ValueId> {
        let (start, length) = match self.lengths {
            Lengths::Dropped => {
                let index = draft.constant(Tensor::scalar(position as i64));
                return self.part_at(draft, index);
            }
            Lengths::Even(length) => (length.checked_mul(position as i64)?, length),
            Lengths::Listed(list) => match draft.flow.fact(list).tensor() {
                Some(lengths) => {
                    let lengths = lengths.to_i64s().ok()?;
                    let start = (lengths.iter().take(position))
                        .try_fold(0i64, |sum, &length| sum.checked_add(length));
                    (start?, *lengths.get(position)?)
                }
                None => return self.split(draft, list)?.get(position).copied(),
            },
        };
        let [starts, ends, axes] = [start, start.checked_add(length)?, self.axis as i64]
            .map(|number| draft.constant(Tensor::vector(vec![number])));
        draft.call("Slice", &[self.x, starts, ends, axes], &[])
    }

    /// The part at a position that may be computed.
    fn part_at(&self, draft: &mut Draft, position: ValueId) -> Option<ValueId> {
        (self.has_single_slices() && draft.flow.fact(position).ty.rank()? == 0).then_some(())?;
        let index = match self.lengths {
            Lengths::Dropped => position,
            _ => draft.unsqueeze(position, 0)?,
        };
        draft.pick(self.x, self.axis as i64, index)
    }

    /// All parts, by a list of lengths that is computed. The readers' equal calls merge later.
    fn split(&self, draft: &mut Draft, list: ValueId) -> Option<Vec<ValueId>> {
        let count = (self.count.as_usize()).filter(|&count| count <= MOST_MEMBERS)?;
        let is_writable = draft.flow.graph.opset() >= OPSET_WITH_COMPUTED_SPLIT
            && draft.flow.fact(list).ty.dtype() == Some(DType::I64);
        let axis = [("axis", Attribute::Int(self.axis as i64))];
        is_writable.then(|| draft.call_with_results("Split", &[self.x, list], &axis, count))?
    }

    /// All parts joined again, if that is the tensor itself or a transpose of it.
    fn rejoined(&self, draft: &mut Draft, axis: i64, is_new_axis: bool) -> Option<ValueId> {
        let axis = resolve_axis(axis, self.rank).ok()?;
        match (self.lengths == Lengths::Dropped, is_new_axis) {
            (true, true) | (false, false) if axis == self.axis => Some(self.x),
            (true, true) => {
                let mut perm = Vec::from_iter(0..self.rank as i64);
                let moved = perm.remove(self.axis);
                perm.insert(axis, moved);
                draft.call("Transpose", &[self.x], &[("perm", Attribute::Ints(perm))])
            }
            _ => None,
        }
    }
}

impl Lengths {
    fn of(call: &Call<Fact>, split: Option<ValueId>) -> Option<Self> {
        let keeps_axis = call.flag("keepdims").ok()?;
        match split {
            None if keeps_axis => Some(Self::Even(1)),
            None => Some(Self::Dropped),
            Some(list) if call.rank("split").ok()? == 1 => Some(Self::Listed(list)),
            // Runtimes disagree on whether `keepdims` counts beside a length.
            Some(_) => {
                let length = call.int("split").ok()?;
                (keeps_axis && length > 0).then_some(Self::Even(length))
            }
        }
    }
}
