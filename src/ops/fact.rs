//! What is known of a value before the graph runs.

use std::sync::Arc;

use crate::ir::{DType, Dim, Tensor, Type};

/// The most elements that a symbolic value has.
const LARGEST_SYMBOLIC: usize = 64;
/// Arithmetic on `i32` is taken not to wrap if it does not for extents up to this.
const EXTENT_IN_32_BITS: i128 = 1 << 24;
/// The same for `i64`, which must hold the product of all the extents of a tensor.
const EXTENT_IN_LONG_PRODUCTS: i128 = 1 << 10;

/// A value's type and, as far as they are known, its elements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fact {
    pub ty: Type,
    pub value: Known,
    /// For extents that have been through floats: the elements, if nothing was rounded on the way.
    pub unrounded: Option<Arc<[Dim]>>,
}

/// What is known of a tensor's elements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Known {
    #[default]
    Nothing,
    Constant(Tensor),
    /// The elements of a small integer or boolean tensor, not all of which are numbers.
    Symbolic(Arc<[Dim]>),
}

impl Fact {
    pub fn of(ty: Type) -> Self {
        Self {
            ty,
            value: Known::Nothing,
            unrounded: None,
        }
    }

    pub fn constant(tensor: Tensor) -> Self {
        Self {
            ty: Type::of(&tensor),
            value: Known::Constant(tensor),
            unrounded: None,
        }
    }

    /// A tensor with these elements: a constant if all are numbers.
    ///
    /// An element that may wrap round becomes unknown.
    pub fn symbolic(dtype: DType, shape: &[usize], mut elements: Vec<Dim>) -> Self {
        let (least, greatest) = dtype.integer_range().unwrap_or((0, 1));
        for element in &mut elements {
            let (low, high) = match dtype {
                DType::I64 => element.bounds_up_to(EXTENT_IN_LONG_PRODUCTS),
                DType::I32 => element.bounds_up_to(EXTENT_IN_32_BITS),
                _ => element.bounds(),
            };
            // Nothing is known of a quotient whose divisor may be negative, but it is no larger.
            let is_open = (low, high) == (i128::MIN, i128::MAX) && dtype == DType::I64;
            if !is_open && (low < least || high > greatest) {
                *element = Dim::UNKNOWN;
            }
        }
        let numbers: Option<Vec<i64>> = elements.iter().map(Dim::as_i64).collect();
        if let Some(Ok(tensor)) = numbers.map(|all| Tensor::from_numbers(dtype, shape, &all)) {
            return Self::constant(tensor);
        }
        let mut fact = Self::of(Type::tensor(dtype, shape.iter().copied()));
        if !elements.iter().all(Dim::is_unknown) {
            fact.value = Known::Symbolic(elements.into());
        }
        fact
    }

    pub fn tensor(&self) -> Option<&Tensor> {
        match &self.value {
            Known::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The elements of a small integer or boolean tensor, constant or symbolic.
    pub fn dims(&self) -> Option<Vec<Dim>> {
        match &self.value {
            Known::Nothing => None,
            Known::Symbolic(elements) => Some(elements.to_vec()),
            Known::Constant(tensor) => {
                self.small_size()?;
                let element = |number: i64| match tensor.dtype() {
                    DType::U64 if number < 0 => Dim::UNKNOWN,
                    _ => number.into(),
                };
                Some(tensor.to_i64s().ok()?.into_iter().map(element).collect())
            }
        }
    }

    /// Whether each element is known, as a number or as a formula.
    pub(super) fn is_known(&self) -> bool {
        match &self.value {
            Known::Nothing => false,
            Known::Constant(_) => true,
            Known::Symbolic(elements) => !elements.iter().any(Dim::is_unknown),
        }
    }

    /// Like [`Fact::dims`], with unknowns where only the type is known.
    pub(super) fn elements(&self) -> Option<Vec<Dim>> {
        self.dims()
            .or_else(|| Some(vec![Dim::UNKNOWN; self.small_size()?]))
    }

    /// The number of elements, if the type is one that can hold a symbolic value.
    pub(super) fn small_size(&self) -> Option<usize> {
        let dtype = self.ty.dtype()?;
        let is_whole = dtype.is_integer() && dtype.bits() >= 8 || dtype == DType::Bool;
        let mut extents = self.ty.shape().filter(|_| is_whole)?.iter();
        let size = extents.try_fold(1usize, |size, dim| size.checked_mul(dim.as_usize()?))?;
        (size <= LARGEST_SYMBOLIC).then_some(size)
    }
}

impl From<Tensor> for Fact {
    fn from(tensor: Tensor) -> Self {
        Self::constant(tensor)
    }
}
