//! Element types, dimensions and the types of values.

use std::ptr;

use tensor_rewrite::{DType, Dim, Type};

use crate::error::{Failure, Outcome};
use crate::owned::Storage;
use crate::string::trw_string;

/// The type of a tensor's elements. The numbers are ONNX's.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct trw_dtype(i32);

// Only C has a use for the names.
#[allow(dead_code)]
impl trw_dtype {
    pub const UNKNOWN: Self = trw_dtype(0);
    pub const F32: Self = trw_dtype(1);
    pub const U8: Self = trw_dtype(2);
    pub const I8: Self = trw_dtype(3);
    pub const U16: Self = trw_dtype(4);
    pub const I16: Self = trw_dtype(5);
    pub const I32: Self = trw_dtype(6);
    pub const I64: Self = trw_dtype(7);
    pub const STRING: Self = trw_dtype(8);
    pub const BOOL: Self = trw_dtype(9);
    pub const F16: Self = trw_dtype(10);
    pub const F64: Self = trw_dtype(11);
    pub const U32: Self = trw_dtype(12);
    pub const U64: Self = trw_dtype(13);
    pub const C64: Self = trw_dtype(14);
    pub const C128: Self = trw_dtype(15);
    pub const BF16: Self = trw_dtype(16);
    pub const F8E4M3FN: Self = trw_dtype(17);
    pub const F8E4M3FNUZ: Self = trw_dtype(18);
    pub const F8E5M2: Self = trw_dtype(19);
    pub const F8E5M2FNUZ: Self = trw_dtype(20);
    pub const U4: Self = trw_dtype(21);
    pub const I4: Self = trw_dtype(22);
    pub const F4E2M1: Self = trw_dtype(23);
    pub const F8E8M0: Self = trw_dtype(24);
    pub const U2: Self = trw_dtype(25);
    pub const I2: Self = trw_dtype(26);
    pub const F6E2M3: Self = trw_dtype(27);
    pub const F6E3M2: Self = trw_dtype(28);
}

impl trw_dtype {
    pub(crate) fn of(dtype: DType) -> Self {
        Self(dtype.code() as i32)
    }

    pub(crate) fn read(self) -> Outcome<DType> {
        DType::from_code(self.0.into())
            .ok_or_else(|| Failure::argument(format!("{} is not an element type", self.0)))
    }
}

/// The extent of one axis: a number, a symbol, or unknown.
#[repr(C)]
pub struct trw_dim {
    /// -1 unless it is a number.
    extent: i64,
    /// Empty for a number and for an unknown. Yours is a name, and the library's may also be a formula
    /// of names, such as `2*n`. Axes with the same symbol are equally long.
    symbol: trw_string,
}

impl trw_dim {
    fn of(dim: &Dim, storage: &mut Storage) -> Self {
        let symbol = match dim.name() {
            Some(name) => name.to_owned(),
            None if dim.as_i64().is_some() || *dim == Dim::UNKNOWN => String::new(),
            None => dim.to_string(),
        };
        Self {
            extent: dim.as_i64().unwrap_or(-1),
            symbol: storage.string(symbol),
        }
    }

    pub(crate) fn read(&self) -> Outcome<Dim> {
        match (self.extent, self.symbol.optional_text("symbol")?) {
            (-1, Some(symbol)) => Ok(Dim::named(symbol)),
            (-1, None) => Ok(Dim::UNKNOWN),
            (extent @ 0.., None) => Ok(extent.into()),
            (extent, None) => Err(Failure::argument(format!(
                "an extent cannot be {extent}: one that is not known is -1"
            ))),
            (extent, Some(symbol)) => Err(Failure::argument(format!(
                "the dimension `{symbol}` needs the extent -1, not {extent}"
            ))),
        }
    }
}

/// What sort of thing a value is.
#[repr(transparent)]
pub struct trw_type_kind(i32);

impl trw_type_kind {
    pub const UNKNOWN: Self = trw_type_kind(0);
    pub const TENSOR: Self = trw_type_kind(1);
    pub const SPARSE: Self = trw_type_kind(2);
    pub const SEQUENCE: Self = trw_type_kind(3);
    pub const OPTIONAL: Self = trw_type_kind(4);
    pub const MAP: Self = trw_type_kind(5);
    pub const OPAQUE: Self = trw_type_kind(6);
}

/// What is known of a value's type.
#[repr(C)]
pub struct trw_type {
    kind: trw_type_kind,
    /// Of a tensor's elements, or of a map's keys.
    dtype: trw_dtype,
    /// Whether it is a tensor of known rank. If not, `rank` is 0.
    has_shape: bool,
    shape: *const trw_dim,
    rank: usize,
    /// What a sequence, an optional or a map holds. Otherwise NULL.
    item: *const trw_type,
    /// As graph text has it: `f32[n, 3]`.
    text: trw_string,
}

impl trw_type {
    pub(crate) fn of(ty: &Type, storage: &mut Storage) -> *const Self {
        let (kind, dtype, shape, item) = match ty {
            Type::Tensor(dtype, shape) => (trw_type_kind::TENSOR, Some(dtype), shape, None),
            Type::Sparse(dtype, shape) => (trw_type_kind::SPARSE, Some(dtype), shape, None),
            Type::Sequence(item) => (trw_type_kind::SEQUENCE, None, &None, Some(item)),
            Type::Optional(item) => (trw_type_kind::OPTIONAL, None, &None, Some(item)),
            Type::Map(key, item) => (trw_type_kind::MAP, Some(key), &None, Some(item)),
            Type::Opaque(_) => (trw_type_kind::OPAQUE, None, &None, None),
            _ => (trw_type_kind::UNKNOWN, None, &None, None),
        };
        let dims = shape.as_deref().unwrap_or_default().iter();
        let dims = Vec::from_iter(dims.map(|dim| trw_dim::of(dim, storage)));
        let ty = Self {
            kind,
            dtype: dtype.copied().map_or(trw_dtype::UNKNOWN, trw_dtype::of),
            has_shape: shape.is_some(),
            rank: dims.len(),
            shape: storage.list(dims),
            item: item.map_or(ptr::null(), |item| Self::of(item, storage)),
            text: storage.string(ty.to_string()),
        };
        storage.one(ty)
    }
}
