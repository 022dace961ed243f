//! How an operator treats the axes of its first operand.
//!
//! A definition says which slots speak of axes. From that follow the axes that a call works along,
//! and how it reads once a transpose, a reshape or a slice has crossed it.

use super::call::{Attempt, OrUnknown, resolve_axes};
use super::{Arg, Call, Fact};
use crate::ir::{DType, Dim, Tensor};

pub(super) type Roles = Attempt<&'static [Role]>;

/// What a slot, or the operator itself, says about axes.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// The slot names the axes that it works along, each by itself.
    Names(&'static str),
    /// The slot names axes that it works along all at once, so that they may merge.
    NamesSet(&'static str),
    /// The slot names the first of the trailing axes, which it works along in their order.
    StartsTrailing(&'static str),
    /// The slot has an entry for each axis, perhaps twice over. It leaves those alone that have this one.
    Lists(&'static str, Idle),
    /// The operand in the slot is broadcast against the first, and tells apart what it varies along.
    Broadcast(&'static str),
    /// It tells the channels apart, and takes axis 1 for them.
    Channels,
    /// It works along all the axes after the channels at once.
    Planes,
}

/// The entry for an axis that is left alone.
#[derive(Clone, Copy)]
pub(super) enum Idle {
    Number(i64),
    Extent,
    /// The extent, or for a dynamic one the greatest integer.
    End,
}

impl Idle {
    fn at(self, extent: &Dim) -> Dim {
        match self {
            Self::Number(number) => number.into(),
            Self::Extent => extent.clone(),
            Self::End => extent.as_i64().unwrap_or(i64::MAX).into(),
        }
    }
}

/// An entry of a list, which is a float only among the scales of a `Resize`.
#[derive(Clone)]
enum Entry {
    Whole(Dim),
    Fraction(f32),
}

/// The axes of the first operand along which a call mixes, moves or tells apart elements, in order.
/// `None` if its definition does not say, or too little is known of the call.
pub fn worked_axes(call: &Call<Fact>) -> Option<Vec<usize>> {
    let roles = (call.op.definition().axes?)(call).ok()?;
    let each = roles.iter().map(|role| role.axes(call).ok());
    let mut axes = each.collect::<Option<Vec<_>>>()?.concat();
    axes.sort_unstable();
    axes.dedup();
    Some(axes)
}

/// The slots whose elements the functions here read.
pub fn axis_slots(call: &Call<Fact>) -> impl Iterator<Item = &Fact> {
    let roles = call.op.definition().axes.and_then(|roles| roles(call).ok());
    roles
        .into_iter()
        .flatten()
        .filter_map(|role| call.get(role.slot()?))
}

/// The same call on a first operand of this `shape`, in which each old axis has the place given.
/// An axis that the call does not work along needs none.
pub fn with_axes_moved(
    call: &Call<Fact>,
    shape: &[Dim],
    places: &[Option<usize>],
) -> Option<Call<Fact>> {
    let mut moved = call.clone();
    for role in (call.op.definition().axes?)(call).ok()? {
        let old = role.axes(call).ok()?;
        let place = |&axis: &usize| places.get(axis)?.filter(|&place| place < shape.len());
        let new = old.iter().map(place).collect::<Option<Vec<_>>>();
        role.restate(call, &mut moved, shape, (&old, new)).ok()?;
    }
    Some(moved)
}

impl Role {
    fn slot(self) -> Option<&'static str> {
        match self {
            Self::Names(slot)
            | Self::NamesSet(slot)
            | Self::StartsTrailing(slot)
            | Self::Lists(slot, _) => Some(slot),
            Self::Broadcast(_) | Self::Channels | Self::Planes => None,
        }
    }

    fn axes(self, call: &Call<Fact>) -> Attempt<Vec<usize>> {
        let shape = call.shape(0)?;
        let rank = shape.len();
        Ok(match self {
            Self::Names(slot) | Self::NamesSet(slot) => resolve_axes(&call.ints(slot)?, rank)?,
            Self::StartsTrailing(slot) => {
                (resolve_axes(&[call.int(slot)?], rank)?[0]..rank).collect()
            }
            Self::Lists(slot, idle) => {
                let entries = entries(call, slot)?;
                let is_busy = |&axis: &usize| {
                    entries
                        .iter()
                        .skip(axis)
                        .step_by(rank)
                        .any(|entry| match entry {
                            Entry::Whole(own) => own.equals(&idle.at(&shape[axis])) != Some(true),
                            Entry::Fraction(_) => true,
                        })
                };
                (0..rank).filter(is_busy).collect()
            }
            Self::Broadcast(slot) if call.has(slot) => {
                let own = call.shape(slot)?;
                let first = rank.checked_sub(own.len()).known()?;
                (first..rank)
                    .filter(|&axis| !own[axis - first].is(1))
                    .collect()
            }
            Self::Broadcast(_) => Vec::new(),
            Self::Channels => resolve_axes(&[1], rank)?,
            Self::Planes => (2..rank).collect(),
        })
    }

    /// `old` are its axes, and `new` their places if they all have one.
    fn restate(
        self,
        call: &Call<Fact>,
        moved: &mut Call<Fact>,
        shape: &[Dim],
        (old, new): (&[usize], Option<Vec<usize>>),
    ) -> Attempt<()> {
        let (mut new, rank) = (new.known()?, call.rank(0)?);
        let mut set = new.clone();
        set.sort_unstable();
        set.dedup();
        let holds = match self {
            Self::NamesSet(_) => true,
            Self::Names(_) | Self::Lists(..) => set.len() == new.len(),
            Self::StartsTrailing(_) | Self::Broadcast(_) => {
                (old.iter().zip(&new)).all(|(old, new)| rank - old == shape.len() - new)
            }
            Self::Channels => new == [1],
            Self::Planes => set.iter().copied().eq(2..shape.len()),
        };
        holds.then_some(()).known()?;
        match self {
            Self::NamesSet(slot) => moved.set_ints(slot, &set),
            Self::Names(slot) | Self::StartsTrailing(slot) => {
                let like = call.tensor(slot)?;
                new.truncate(like.size());
                let axes = Vec::from_iter(new.iter().map(|&axis| axis as i64));
                moved.set(
                    slot,
                    Tensor::from_numbers(like.dtype(), like.shape(), &axes)?,
                );
            }
            Self::Lists(slot, idle) => {
                let entries = entries(call, slot)?;
                let copy = |own: &[Entry]| {
                    let mut list =
                        Vec::from_iter(shape.iter().map(|extent| Entry::Whole(idle.at(extent))));
                    (old.iter().zip(&new)).for_each(|(&old, &new)| list[new] = own[old].clone());
                    list
                };
                let list = entries.chunks(rank).flat_map(copy).collect();
                moved.put(slot, Arg::One(list_of(call.dtype(slot)?, list)?));
            }
            Self::Broadcast(_) | Self::Channels | Self::Planes => {}
        }
        Ok(())
    }
}

/// The entries of a list that has as many for each axis.
fn entries(call: &Call<Fact>, slot: &str) -> Attempt<Vec<Entry>> {
    let float = |&scale: &f32| match scale == 1.0 {
        true => Entry::Whole(1.into()),
        false => Entry::Fraction(scale),
    };
    let entries: Vec<_> = match call.dtype(slot)? {
        DType::F32 => call.load::<f32>(slot)?.iter().map(float).collect(),
        _ => call.dims(slot)?.into_iter().map(Entry::Whole).collect(),
    };
    let is_whole = entries.len().checked_rem(call.rank(0)?) == Some(0);
    is_whole.then_some(entries).known()
}

fn list_of(dtype: DType, entries: Vec<Entry>) -> Attempt<Fact> {
    let whole = |entry: &Entry| match entry {
        Entry::Whole(dim) => Some(dim.clone()),
        Entry::Fraction(_) => None,
    };
    let float = |entry: &Entry| match entry {
        Entry::Whole(dim) => Some(dim.as_i64()? as f32),
        Entry::Fraction(scale) => Some(*scale),
    };
    Ok(match dtype {
        DType::F32 => {
            Tensor::vector::<f32>(entries.iter().map(float).collect::<Option<_>>().known()?).into()
        }
        _ => Fact::symbolic(
            dtype,
            &[entries.len()],
            entries.iter().map(whole).collect::<Option<_>>().known()?,
        ),
    })
}
