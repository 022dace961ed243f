//! The types of values.

use std::fmt;
use std::sync::Arc;

use super::{DType, Dim, Tensor};

/// What is known of a value's type. `Display` gives it as graph text does.
///
/// ```
/// use tensor_rewrite::{DType, Dim, Type};
///
/// let ty = Type::tensor(DType::F16, [Dim::named("batch"), 3.into(), Dim::UNKNOWN]);
/// assert_eq!(ty.to_string(), "f16[batch, 3, ?]");
/// assert_eq!(ty.dtype().map(DType::bits), Some(16));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// Nothing is known.
    #[default]
    Unknown,
    /// A tensor, with its shape if the rank is known.
    Tensor(DType, Option<Arc<[Dim]>>),
    /// A sparse tensor.
    Sparse(DType, Option<Arc<[Dim]>>),
    /// A sequence of values.
    Sequence(Arc<Type>),
    /// A value that may be missing.
    Optional(Arc<Type>),
    /// A map from keys to values.
    Map(DType, Arc<Type>),
    /// A type that only a runtime knows, by its domain and name.
    Opaque(Arc<(String, String)>),
}

impl Type {
    /// A tensor of known rank.
    pub fn tensor(dtype: DType, shape: impl IntoIterator<Item: Into<Dim>>) -> Self {
        Self::Tensor(dtype, Some(shape.into_iter().map(Into::into).collect()))
    }

    pub(crate) fn of(tensor: &Tensor) -> Self {
        Self::tensor(tensor.dtype(), tensor.shape().iter().copied())
    }

    /// The element type of a tensor.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self::Tensor(dtype, _) => Some(*dtype),
            _ => None,
        }
    }

    /// The shape of a tensor of known rank.
    pub fn shape(&self) -> Option<&[Dim]> {
        match self {
            Self::Tensor(_, shape) => shape.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn rank(&self) -> Option<usize> {
        self.shape().map(<[Dim]>::len)
    }

    /// The shape, if every extent is a number.
    pub(crate) fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape()?.iter().map(Dim::as_usize).collect()
    }

    /// The number of elements.
    pub(crate) fn size(&self) -> Dim {
        self.shape().map_or(Dim::UNKNOWN, Dim::product)
    }

    /// Whether both are tensors of provably one element type and shape.
    pub(crate) fn is_provably(&self, other: &Self) -> bool {
        self == other
            && self
                .shape()
                .is_some_and(|shape| !shape.iter().any(Dim::is_unknown))
    }

    /// The same type with `change` applied to each dimension of a tensor.
    pub(crate) fn map_dims(&self, change: impl FnMut(&Dim) -> Dim) -> Self {
        match self {
            Self::Tensor(dtype, Some(shape)) => Self::tensor(*dtype, shape.iter().map(change)),
            other => other.clone(),
        }
    }

    /// The same type with no tensor's rank or extents.
    pub(crate) fn without_shape(&self) -> Self {
        match self {
            Self::Tensor(dtype, _) => Self::Tensor(*dtype, None),
            Self::Sequence(item) => Self::Sequence(item.without_shape().into()),
            Self::Optional(item) => Self::Optional(item.without_shape().into()),
            other => other.clone(),
        }
    }

    /// The same type with nameless symbols unknown. They mean nothing outside one optimization.
    pub(crate) fn without_fresh_symbols(&self) -> Self {
        if self
            .shape()
            .is_none_or(|shape| !shape.iter().any(Dim::has_fresh_symbols))
        {
            return self.clone();
        }
        self.map_dims(|dim| {
            if dim.has_fresh_symbols() {
                Dim::UNKNOWN
            } else {
                dim.clone()
            }
        })
    }

    /// What holds for a value that has one of the two types.
    pub(crate) fn either(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Tensor(a, Some(left)), Self::Tensor(b, Some(right)))
                if a == b && left.len() == right.len() =>
            {
                let shared = |(l, r): (&Dim, &Dim)| if l == r { l.clone() } else { Dim::UNKNOWN };
                Self::tensor(*a, left.iter().zip(right.iter()).map(shared))
            }
            (Self::Tensor(a, _), Self::Tensor(b, _)) if a == b => Self::Tensor(*a, None),
            (a, b) if a == b => a.clone(),
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("?"),
            Self::Tensor(dtype, None) => write!(f, "{dtype}[..]"),
            Self::Tensor(dtype, Some(shape)) => {
                let dims: Vec<_> = shape.iter().map(Dim::to_string).collect();
                write!(f, "{dtype}[{}]", dims.join(", "))
            }
            Self::Sparse(dtype, shape) => {
                write!(f, "sparse({})", Self::Tensor(*dtype, shape.clone()))
            }
            Self::Sequence(item) => write!(f, "sequence({item})"),
            Self::Optional(item) => write!(f, "optional({item})"),
            Self::Map(key, item) => write!(f, "map({key}, {item})"),
            Self::Opaque(name) => write!(f, "opaque({:?}, {:?})", name.0, name.1),
        }
    }
}
