//! An operator's slots, and where each opset stores them.

use std::ops::RangeInclusive;

use crate::error::{Error, Result, bail, ensure};
use crate::ir::{Attribute, DType, OpName, Tensor};

/// An operator's slots: its operands, then its attributes.
#[derive(Clone, Debug)]
pub struct Signature {
    pub name: OpName,
    pub slots: Vec<Slot>,
    /// How many results a call may have.
    pub results: RangeInclusive<usize>,
    /// A standard operator's versions, oldest first. A declared operator has none.
    pub(super) versions: Vec<Version>,
}

/// An operand or an attribute.
#[derive(Clone, Debug)]
pub struct Slot {
    pub name: String,
    pub kind: SlotKind,
    pub arity: Arity,
    /// What an absent slot means in the newest opset, if that is one fixed value.
    pub default: Option<Tensor>,
    /// Whether it holds axes, which may count from the end.
    pub is_axis: bool,
}

/// What a slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    Operand,
    Int,
    Ints,
    Float,
    Floats,
    String,
    Strings,
    /// An integer that is the code of an element type.
    Type,
    Tensor,
    Graph,
}

/// How many values a slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Required,
    Optional,
    Variadic,
}

/// An operator as the opsets from `since` to its next version have it.
#[derive(Clone, Debug)]
pub(super) struct Version {
    pub since: i64,
    pub is_withdrawn: bool,
    pub results: RangeInclusive<usize>,
    /// One for each slot of the signature; `None` where this version lacks the slot.
    pub places: Vec<Option<Place>>,
    /// The last stands for all that follow it.
    pub result_types: Vec<Parameter>,
}

/// How one version stores a slot.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub arity: Arity,
    pub storage: Storage,
}

impl Place {
    fn is_attribute(&self) -> bool {
        matches!(self.storage, Storage::Attribute(..))
    }
}

#[derive(Clone, Debug)]
pub(super) enum Storage {
    Operand(usize, Parameter),
    Attribute(&'static str, SlotKind, Option<Tensor>),
}

/// A type parameter: the slots and results that share one have the same element type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Parameter {
    pub name: &'static str,
    /// Bit N allows the element type of code N.
    pub mask: u64,
}

impl Parameter {
    pub fn allows(self, dtype: DType) -> bool {
        self.mask >> dtype.code() & 1 == 1
    }

    pub fn only(self) -> Option<DType> {
        let code = self.mask.is_power_of_two().then(|| self.mask.ilog2())?;
        DType::from_code(code.into())
    }

    /// False for the members of a variadic slot whose types are unrelated.
    pub fn is_shared(self) -> bool {
        self.name != "-"
    }
}

impl Version {
    pub fn parameter(&self, slot: usize) -> Option<Parameter> {
        match self.places.get(slot)?.as_ref()?.storage {
            Storage::Operand(_, parameter) => Some(parameter),
            Storage::Attribute(..) => None,
        }
    }
}

impl Signature {
    /// The signature of a declared operator. Its operands must come first.
    pub fn new(name: OpName, slots: Vec<Slot>, results: RangeInclusive<usize>) -> Self {
        Self {
            name,
            slots,
            results,
            versions: Vec::new(),
        }
    }

    /// Finds a slot by its name, or by the name of the attribute that an old opset stores it in.
    pub fn slot(&self, name: &str) -> Option<usize> {
        let is_stored_so = |place: &Option<Place>| {
            let storage = place.as_ref().map(|place| &place.storage);
            matches!(storage, Some(Storage::Attribute(old, ..)) if *old == name)
        };
        (self.slots.iter().position(|slot| slot.name == name))
            .or_else(|| self.versions.first()?.places.iter().position(is_stored_so))
    }

    /// How many slots can be given by position.
    pub fn operand_count(&self) -> usize {
        let is_operand = |slot: &&Slot| slot.kind == SlotKind::Operand;
        self.slots.iter().take_while(is_operand).count()
    }

    /// What an absent slot means in `opset`, if that is one fixed value.
    pub fn default(&self, slot: usize, opset: i64) -> Option<&Tensor> {
        let newest = self.slots.get(slot)?;
        match self.place(slot, opset).map(|place| &place.storage) {
            Some(Storage::Attribute(_, _, Some(old))) if newest.kind != SlotKind::Operand => {
                Some(old)
            }
            _ => newest.default.as_ref(),
        }
    }

    /// The kind of attribute that `opset` stores a slot in; `None` if it stores it otherwise.
    pub fn stored_kind(&self, slot: usize, opset: i64) -> Option<SlotKind> {
        match self.place(slot, opset)?.storage {
            Storage::Attribute(_, kind, _) => Some(kind),
            Storage::Operand(..) => None,
        }
    }

    /// The element type that a literal takes in a slot, given those of the other slots.
    pub fn literal_dtype(
        &self,
        slot: usize,
        dtype_of: impl Fn(usize) -> Option<DType>,
    ) -> Option<DType> {
        match self.slots.get(slot)?.kind {
            SlotKind::Int | SlotKind::Ints | SlotKind::Type => return Some(DType::I64),
            SlotKind::Float | SlotKind::Floats => return Some(DType::F32),
            SlotKind::String | SlotKind::Strings => return Some(DType::String),
            SlotKind::Tensor | SlotKind::Graph => return None,
            SlotKind::Operand => {}
        }
        let newest = self.newest()?;
        let parameter = newest.parameter(slot)?;
        let sibling = self.tied_dtype(slot, &dtype_of);
        let takes_floats = parameter.allows(DType::F32);
        sibling.or(parameter.only()).or_else(|| match takes_floats {
            true => dtype_of(0).filter(|&first| first.is_float() && parameter.allows(first)),
            false => parameter.allows(DType::I64).then_some(DType::I64),
        })
    }

    /// The element type that an operand shares with another slot whose type is known.
    pub fn tied_dtype(
        &self,
        slot: usize,
        dtype_of: impl Fn(usize) -> Option<DType>,
    ) -> Option<DType> {
        let newest = self.newest()?;
        let parameter = newest.parameter(slot).filter(|own| own.is_shared())?;
        let is_tied = |&other: &usize| newest.parameter(other) == Some(parameter);
        (0..self.slots.len()).filter(is_tied).find_map(dtype_of)
    }

    /// The element types that an operand may have in `opset`. A declared operator takes all.
    pub fn allowed_dtypes(&self, slot: usize, opset: i64) -> Vec<DType> {
        let versions = self.version(opset).into_iter().chain(self.newest());
        let parameter = versions
            .filter_map(|version| version.parameter(slot))
            .next();
        let is_allowed = |dtype: &DType| parameter.is_none_or(|p| p.allows(*dtype));
        DType::ALL.iter().copied().filter(is_allowed).collect()
    }

    /// The opset that introduced a standard operator.
    pub fn since(&self) -> Option<i64> {
        Some(self.versions.first()?.since)
    }

    /// Whether the two opsets have the same version of a standard operator.
    pub fn is_unchanged(&self, from: i64, to: i64) -> bool {
        self.version(from).map(|own| own.since) == self.version(to).map(|own| own.since)
    }

    pub(super) fn version(&self, opset: i64) -> Option<&Version> {
        let current = self.versions.iter().rfind(|v| v.since <= opset)?;
        (!current.is_withdrawn).then_some(current)
    }

    pub(super) fn newest(&self) -> Option<&Version> {
        self.versions.iter().rfind(|version| !version.is_withdrawn)
    }

    pub(super) fn place(&self, slot: usize, opset: i64) -> Option<&Place> {
        self.version(opset)?.places.get(slot)?.as_ref()
    }

    /// Whether the opset stores the slot as an attribute, which only a constant can fill.
    pub fn is_attribute(&self, slot: usize, opset: i64) -> bool {
        self.place(slot, opset).is_some_and(Place::is_attribute)
    }

    /// Whether the slot is an operand of its first result's element type in every opset: one whose
    /// elements are computed with, and that says nothing of shapes unless it is a scalar.
    pub fn holds_data(&self, slot: usize) -> bool {
        let is_tied = |newest: &Version| {
            newest
                .parameter(slot)
                .is_some_and(|own| newest.result_types.first() == Some(&own))
        };
        self.slots[slot].kind == SlotKind::Operand
            && !self.has_moved(slot)
            && self.newest().is_some_and(is_tied)
    }

    /// Whether the slot is an operand whose element type is that of the first.
    pub fn is_tied_to_first(&self, slot: usize) -> bool {
        let is_tied = |newest: &Version| {
            newest
                .parameter(slot)
                .is_some_and(|own| Some(own) == newest.parameter(0))
        };
        self.newest().is_some_and(is_tied)
    }

    /// Whether the slot is an operand that holds axes, indices or extents.
    pub fn steers(&self, slot: usize) -> bool {
        let parameter = |slot| self.newest()?.parameter(slot);
        let is_for_integers = |own: Parameter| own.allows(DType::I64) && !own.allows(DType::F32);
        parameter(slot).is_some_and(is_for_integers) && parameter(slot) != parameter(0)
    }

    /// Whether the slot is an operand that the oldest opset stores as an attribute.
    pub(super) fn has_moved(&self, slot: usize) -> bool {
        let oldest = self.versions.first().and_then(|v| v.places[slot].as_ref());
        self.slots[slot].kind == SlotKind::Operand && oldest.is_some_and(Place::is_attribute)
    }
}

impl Slot {
    pub fn new(name: &str, kind: SlotKind, arity: Arity, default: Option<Tensor>) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            arity,
            default,
            is_axis: matches!(name, "axis" | "axes"),
        }
    }

    /// The attribute that stores `value`. For an operand, its kind follows from the value.
    pub fn attribute(&self, value: &Tensor) -> Result<Attribute> {
        let kind = match (self.kind, value.dtype(), value.rank()) {
            (SlotKind::Operand, DType::I64, 0) => SlotKind::Int,
            (SlotKind::Operand, DType::I64, 1) => SlotKind::Ints,
            (SlotKind::Operand, DType::F32, 0) => SlotKind::Float,
            (SlotKind::Operand, DType::F32, 1) => SlotKind::Floats,
            (kind, ..) => kind,
        };
        kind.attribute(value)
            .map_err(|error| error.within(format_args!("`{}`", self.name)))
    }
}

impl SlotKind {
    pub fn attribute(self, value: &Tensor) -> Result<Attribute> {
        let is_text = value.dtype() == DType::String;
        let integers = || {
            let is_whole = !value.dtype().is_float()
                || value.to_f64s()?.iter().all(|number| number.fract() == 0.0);
            ensure!(is_whole, "expected integers, found {value:?}");
            value.to_i64s()
        };
        let floats = || Ok::<_, Error>(value.to_f64s()?.iter().map(|&x| x as f32).collect());
        let strings = || value.strings().iter().map(|text| text.to_vec());
        Ok(match (self, is_text, value.rank(), value.size()) {
            (Self::Operand | Self::Tensor, ..) => Attribute::Tensor(value.clone()),
            (Self::Int | Self::Type, false, _, 1) => Attribute::Int(integers()?[0]),
            (Self::Ints, false, 0 | 1, _) => Attribute::Ints(integers()?),
            (Self::Float, false, _, 1) => Attribute::Float(value.to_f64s()?[0] as f32),
            (Self::Floats, false, 0 | 1, _) => Attribute::Floats(floats()?),
            (Self::String, true, _, 1) => Attribute::String(strings().flatten().collect()),
            (Self::Strings, true, 0 | 1, _) | (Self::Strings, _, 1, 0) => {
                Attribute::Strings(strings().collect())
            }
            _ => bail!("expected {}, found {value:?}", self.describe()),
        })
    }

    /// Whether a tensor has the form that this kind of attribute needs.
    pub(super) fn fits(self, value: &Tensor) -> bool {
        let is_text = value.dtype() == DType::String;
        match self {
            Self::Operand | Self::Tensor | Self::Graph => true,
            Self::Int | Self::Type | Self::Float => !is_text && value.size() == 1,
            Self::Ints | Self::Floats => !is_text && value.rank() <= 1,
            Self::String => is_text && value.size() == 1,
            Self::Strings => (is_text || value.size() == 0) && value.rank() <= 1,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Operand | Self::Tensor => "a tensor",
            Self::Int => "an integer",
            Self::Ints => "a list of integers",
            Self::Float => "a float",
            Self::Floats => "a list of floats",
            Self::String => "a string",
            Self::Strings => "a list of strings",
            Self::Type => "an element type",
            Self::Graph => "a graph",
        }
    }
}

impl Attribute {
    /// The value as a constant. Subgraphs, references and encoded attributes have none.
    pub(crate) fn to_tensor(&self) -> Option<Tensor> {
        Some(match self {
            Self::Int(value) => Tensor::scalar(*value),
            Self::Float(value) => Tensor::scalar(*value),
            Self::String(text) => Tensor::string(text),
            Self::Ints(values) => Tensor::vector(values.clone()),
            Self::Floats(values) => Tensor::vector(values.clone()),
            Self::Strings(texts) => {
                let strings = texts.iter().cloned().map(Into::into).collect();
                Tensor::from_strings(&[texts.len()], strings).ok()?
            }
            Self::Tensor(tensor) => tensor.clone(),
            Self::Graph(_) | Self::Reference(..) | Self::Encoded(_) => return None,
        })
    }
}
