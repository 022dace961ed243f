//! The standard operators, one family a file.

mod attention;
mod binary;
mod convolution;
mod creation;
mod distinct;
mod einsum;
mod grid;
mod indexing;
mod layout;
mod logic;
mod matrix;
mod normalization;
mod pooling;
mod quantization;
mod recurrent;
mod reduction;
mod reshaping;
mod resizing;
mod sampling;
mod slicing;
mod unary;
mod window;

/// What every family needs in order to define an operator.
mod prelude {
    pub(super) use crate::ir::{DType, Dim, Tensor};
    pub(super) use crate::kernels::{Arithmetic, strided};
    pub(super) use crate::ops::axes::{Idle, Role, Roles};
    pub(super) use crate::ops::call::{
        Attempt, OrUnknown, Stop, reject, require, resolve_axes, resolve_axis,
    };
    pub(super) use crate::ops::definition::{
        Definition, Expected, Shapes, Work, fixed, same_shape,
    };
    pub(super) use crate::ops::evaluate::movement;
    pub(super) use crate::ops::evaluate::numbers::{Wide, with_float, with_wide};
    pub(super) use crate::ops::formula::{self, Algebra, Symbol, Typed};
    pub(super) use crate::ops::range::Reach;
    pub(super) use crate::ops::safety::{
        always_agree, always_broadcast, has_constant_settings, is_never_empty, operands_broadcast,
    };
    pub(super) use crate::ops::sensitivity::{Care, Noise};
    pub(super) use crate::ops::shapes::{
        agreed, broadcast_operands, broadcast_shapes, require_broadcasts_to,
    };
    pub(super) use crate::ops::{Arg, Call, Fact, cast, checked_size};

    pub(super) type Results = Attempt<Vec<Tensor>>;
    pub(super) type Symbols = Attempt<Vec<Symbol>>;
}

pub use einsum::einsum_labels;

use super::definition::Definition;

const FAMILIES: &[&[Definition]] = &[
    attention::FAMILY,
    binary::FAMILY,
    convolution::FAMILY,
    creation::FAMILY,
    distinct::FAMILY,
    einsum::FAMILY,
    indexing::FAMILY,
    layout::FAMILY,
    logic::FAMILY,
    matrix::FAMILY,
    normalization::FAMILY,
    pooling::FAMILY,
    quantization::FAMILY,
    recurrent::FAMILY,
    reduction::FAMILY,
    reshaping::FAMILY,
    resizing::FAMILY,
    sampling::FAMILY,
    slicing::FAMILY,
    unary::FAMILY,
];

pub(super) fn definitions() -> impl Iterator<Item = &'static Definition> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn definition(name: &'static str) -> Definition {
    let found = definitions().find(|definition| definition.name == name);
    found.copied().unwrap_or(Definition::opaque(name))
}
