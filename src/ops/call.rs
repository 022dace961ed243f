//! One use of an operator, with a value in each slot.

use std::borrow::Cow;

use super::evaluate::numbers::Wide;
use super::{Fact, Op, Signature};
use crate::error::Error;
use crate::ir::{DType, Dim, Tensor};

/// What a slot holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Arg<T> {
    #[default]
    Absent,
    One(T),
    Many(Vec<T>),
}

/// An operator and its arguments, which are facts for inference and tensors for evaluation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call<T> {
    pub op: Op,
    /// The version of the standard operator set.
    pub opset: i64,
    /// One for each slot.
    pub args: Vec<Arg<T>>,
    /// How many results the call has.
    pub results: usize,
}

/// Why a question about a call has no answer.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The answer depends on something absent, or known only at run time.
    Unknown,
    /// The call is ill-formed.
    Invalid(Error),
}

/// The answer to a question about a call, so that `?` gives up on the first unknown.
pub(crate) type Attempt<T> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Unknown => Self::new("a value that the operator needs is missing"),
            Stop::Invalid(error) => error,
        }
    }
}

/// Returns early, saying that the call is ill-formed.
macro_rules! reject {
    ($($message:tt)*) => { return Err($crate::error::Error::new(format!($($message)*)).into()) };
}
pub(super) use reject;

/// Says that the call is ill-formed unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            $crate::ops::call::reject!($($message)*);
        }
    };
}
pub(super) use require;

pub(super) trait OrUnknown<T> {
    fn known(self) -> Attempt<T>;
}

impl<T> OrUnknown<T> for Option<T> {
    fn known(self) -> Attempt<T> {
        self.ok_or(Stop::Unknown)
    }
}

/// A slot's index or name.
pub trait SlotKey: Copy {
    fn index(self, signature: &Signature) -> Option<usize>;
}

impl SlotKey for usize {
    fn index(self, _: &Signature) -> Option<usize> {
        Some(self)
    }
}

impl SlotKey for &str {
    fn index(self, signature: &Signature) -> Option<usize> {
        signature.slot(self)
    }
}

/// An argument that may be a constant.
pub trait Argument {
    fn as_tensor(&self) -> Option<&Tensor>;
}

impl Argument for Tensor {
    fn as_tensor(&self) -> Option<&Tensor> {
        Some(self)
    }
}

impl Argument for Fact {
    fn as_tensor(&self) -> Option<&Tensor> {
        self.tensor()
    }
}

impl<T> Arg<T> {
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::Absent => &[],
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn map<U>(&self, mut change: impl FnMut(&T) -> U) -> Arg<U> {
        match self {
            Self::Absent => Arg::Absent,
            Self::One(value) => Arg::One(change(value)),
            Self::Many(values) => Arg::Many(values.iter().map(change).collect()),
        }
    }
}

impl<T> Call<T> {
    /// A call with every slot absent and the fewest results that the operator allows.
    pub fn new(op: Op, opset: i64) -> Self {
        let signature = op.signature();
        Self {
            args: signature.slots.iter().map(|_| Arg::Absent).collect(),
            results: (*signature.results.start()).max(1),
            opset,
            op,
        }
    }

    pub fn map<U>(&self, mut change: impl FnMut(&T) -> U) -> Call<U> {
        Call {
            op: self.op.clone(),
            opset: self.opset,
            args: self.args.iter().map(|arg| arg.map(&mut change)).collect(),
            results: self.results,
        }
    }

    /// Everything that a slot holds.
    pub fn all(&self, key: impl SlotKey) -> &[T] {
        let slot = key.index(self.op.signature());
        slot.and_then(|slot| self.args.get(slot))
            .map_or(&[], Arg::as_slice)
    }

    /// The first or only value in a slot.
    pub fn get(&self, key: impl SlotKey) -> Option<&T> {
        self.all(key).first()
    }

    pub fn has(&self, key: impl SlotKey) -> bool {
        self.get(key).is_some()
    }

    /// The operands that are present, in order.
    pub fn operands(&self) -> impl Iterator<Item = &T> {
        let count = self.op.signature().operand_count();
        self.args.iter().take(count).flat_map(Arg::as_slice)
    }

    /// Fills a slot, if the operator has it.
    pub fn put(&mut self, key: impl SlotKey, arg: Arg<T>) {
        let slot = key.index(self.op.signature());
        if let Some(place) = slot.and_then(|slot| self.args.get_mut(slot)) {
            *place = arg;
        }
    }
}

/// Each accessor falls back on the slot's default, and takes numbers of any element type.
impl<T: Argument> Call<T> {
    pub fn tensor(&self, key: impl SlotKey) -> Attempt<&Tensor> {
        let signature = self.op.signature();
        let slot = key.index(signature).known()?;
        match self.get(slot) {
            Some(value) => value.as_tensor().known(),
            None => signature.default(slot, self.opset).known(),
        }
    }

    pub fn ints(&self, key: impl SlotKey) -> Attempt<Vec<i64>> {
        Ok(self.tensor(key)?.to_i64s()?)
    }

    pub fn floats(&self, key: impl SlotKey) -> Attempt<Vec<f64>> {
        Ok(self.tensor(key)?.to_f64s()?)
    }

    pub fn int(&self, key: impl SlotKey) -> Attempt<i64> {
        self.single(key, self.ints(key)?)
    }

    pub fn float(&self, key: impl SlotKey) -> Attempt<f64> {
        self.single(key, self.floats(key)?)
    }

    pub fn flag(&self, key: impl SlotKey) -> Attempt<bool> {
        Ok(self.int(key)? != 0)
    }

    pub fn text(&self, key: impl SlotKey) -> Attempt<&str> {
        let strings = self.tensor(key)?.strings();
        match strings.first().map(|bytes| str::from_utf8(bytes)) {
            Some(Ok(text)) => Ok(text),
            _ => reject!("`{}` must be a string", self.slot_name(key)),
        }
    }

    /// The element type whose code a slot holds.
    pub fn named_dtype(&self, key: impl SlotKey) -> Attempt<DType> {
        let code = self.int(key)?;
        match DType::from_code(code) {
            Some(dtype) => Ok(dtype),
            None => reject!(
                "`{}` is {code}, which is no element type",
                self.slot_name(key)
            ),
        }
    }

    pub fn ints_or(&self, key: impl SlotKey, absent: Vec<i64>) -> Attempt<Vec<i64>> {
        if self.has(key) {
            self.ints(key)
        } else {
            Ok(absent)
        }
    }

    pub(super) fn int_or(&self, key: impl SlotKey, absent: i64) -> Attempt<i64> {
        if self.has(key) {
            self.int(key)
        } else {
            Ok(absent)
        }
    }

    pub(super) fn single<V>(&self, key: impl SlotKey, values: Vec<V>) -> Attempt<V> {
        match <[V; 1]>::try_from(values) {
            Ok([value]) => Ok(value),
            Err(_) => reject!("`{}` must have one element", self.slot_name(key)),
        }
    }

    pub(super) fn slot_name(&self, key: impl SlotKey) -> &str {
        let signature = self.op.signature();
        let slot = key.index(signature).and_then(|i| signature.slots.get(i));
        slot.map_or("?", |slot| &slot.name)
    }
}

impl Call<Fact> {
    pub fn dtype(&self, key: impl SlotKey) -> Attempt<DType> {
        self.get(key).and_then(|fact| fact.ty.dtype()).known()
    }

    pub fn shape(&self, key: impl SlotKey) -> Attempt<&[Dim]> {
        self.get(key).and_then(|fact| fact.ty.shape()).known()
    }

    pub fn rank(&self, key: impl SlotKey) -> Attempt<usize> {
        Ok(self.shape(key)?.len())
    }

    /// The elements of a list of integers, of which only the length need be known.
    pub(super) fn dims(&self, key: impl SlotKey) -> Attempt<Vec<Dim>> {
        match self.get(key).and_then(Fact::elements) {
            Some(elements) => Ok(elements),
            None => Ok(self.ints(key)?.into_iter().map(Dim::from).collect()),
        }
    }

    /// The elements of a constant, in a type to compute in.
    pub(super) fn load<W: Wide>(&self, key: impl SlotKey) -> Attempt<Cow<'_, [W]>> {
        Ok(W::load(self.tensor(key)?)?)
    }

    /// The extents of a constant.
    pub(super) fn extents(&self, key: impl SlotKey) -> Attempt<&[usize]> {
        Ok(self.tensor(key)?.shape())
    }

    /// The `axis` slot, counted from the first axis of the first operand.
    pub(super) fn axis(&self) -> Attempt<usize> {
        resolve_axis(self.int("axis")?, self.rank(0)?)
    }

    pub(super) fn set(&mut self, key: impl SlotKey, value: Tensor) {
        self.put(key, Arg::One(Fact::constant(value)));
    }

    pub(super) fn set_int(&mut self, key: impl SlotKey, value: usize) {
        self.set(key, Tensor::scalar(value as i64));
    }

    pub(super) fn set_ints(&mut self, key: impl SlotKey, values: &[usize]) {
        let values = values.iter().map(|&value| value as i64);
        self.set(key, Tensor::vector(values.collect()));
    }
}

/// An axis that may count from the end, counted from the start.
pub(crate) fn resolve_axis(axis: i64, rank: usize) -> Attempt<usize> {
    let resolved = if axis < 0 { axis + rank as i64 } else { axis };
    require!(
        (0..rank as i64).contains(&resolved),
        "axis {axis} is out of range for rank {rank}"
    );
    Ok(resolved as usize)
}

/// Distinct axes, counted from the start, in their given order.
pub(super) fn resolve_axes(axes: &[i64], rank: usize) -> Attempt<Vec<usize>> {
    let mut resolved = Vec::new();
    for &axis in axes {
        let axis = resolve_axis(axis, rank)?;
        require!(!resolved.contains(&axis), "axis {axis} is named twice");
        resolved.push(axis);
    }
    Ok(resolved)
}
