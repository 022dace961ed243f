//! Making up the inputs of a run.

use indexmap::IndexMap;

use super::Tensors;
use super::datum::member_name;
use crate::error::{Result, bail};
use crate::ir::{DType, Dim, Graph, Tensor, Type, ValueInfo};
use crate::ops;

/// The height and width of an image whose size is dynamic. A network's strides must leave some of it.
const IMAGE_SIDE: usize = 64;
const SEQUENCE_LENGTH: usize = 3;

/// A dynamic dimension of a graph's inputs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Axis {
    Named(String),
    /// By the position of its input, and its own.
    Unnamed(usize, usize),
}

impl Axis {
    pub fn of(dim: &Dim, input: usize, position: usize) -> Option<Self> {
        let unnamed = dim.is_unknown().then_some(Self::Unnamed(input, position));
        dim.name().map(|name| Self::Named(name.into())).or(unnamed)
    }
}

pub type Extents = IndexMap<Axis, usize>;

/// Seeded random inputs of [`small_extents`]. Inputs that have defaults are left out.
///
/// Floats lie in -1..1 and integers are 0 or 1, which suits masks and indices alike.
pub fn random_inputs(graph: &Graph, seed: u64) -> Result<Tensors> {
    random_inputs_of(graph, &small_extents(graph), seed)
}

/// The same, of other extents.
pub fn random_inputs_of(graph: &Graph, extents: &Extents, seed: u64) -> Result<Tensors> {
    let mut random = fastrand::Rng::with_seed(seed);
    make_up(graph, extents, |value, dtype, shape| {
        let draw = || match dtype {
            DType::U8 | DType::I8 => f64::from(random.u8(..)),
            _ if dtype.is_float() => random.f64() * 2.0 - 1.0,
            _ => f64::from(random.u8(..2)),
        };
        let is_needed = value.default.is_none();
        is_needed.then(|| filled(dtype, shape, draw)).transpose()
    })
}

/// Each named dimension gets a small extent of its own, and each unknown one the extent 2, unless
/// it is the side of an image or a default settles it.
pub fn small_extents(graph: &Graph) -> Extents {
    let mut extents = Extents::new();
    for (input, (value, dims)) in input_shapes(graph).enumerate() {
        for (position, dim) in dims.iter().enumerate() {
            let default = value.default.as_ref();
            let settled = default.and_then(|tensor| tensor.shape().get(position).copied());
            let side = (is_image(dims) && position >= 2).then_some(IMAGE_SIDE);
            extents.extend(Axis::of(dim, input, position).zip(settled.or(side)));
        }
    }
    for (input, (_, dims)) in input_shapes(graph).enumerate() {
        let axes = dims.iter().enumerate();
        for axis in axes.filter_map(|(position, dim)| Axis::of(dim, input, position)) {
            let next = match axis {
                Axis::Named(_) => 2 + extents.len() % 4,
                Axis::Unnamed(..) => 2,
            };
            extents.entry(axis).or_insert(next);
        }
    }
    extents
}

/// Each input with its dimensions, or those of the tensors in it, as far as they are known.
pub fn input_shapes(graph: &Graph) -> impl Iterator<Item = (&ValueInfo, &[Dim])> {
    let values = graph.main.inputs.iter().map(|&id| &graph[id]);
    values.map(|value| (value, innermost(&value.ty).shape().unwrap_or_default()))
}

/// Inputs of these extents, whose elements `draw` chooses. It may leave an input to its default.
pub fn make_up(
    graph: &Graph,
    extents: &Extents,
    mut draw: impl FnMut(&ValueInfo, DType, &[usize]) -> Result<Option<Tensor>>,
) -> Result<Tensors> {
    let extent_of = |axis: Axis| *extents.get(&axis).unwrap_or(&2);
    let symbol = |name: Option<&str>| Some(extent_of(Axis::Named(name?.into())).into());
    let mut inputs = Tensors::new();
    for (input, (value, _)) in input_shapes(graph).enumerate() {
        let extent = |(position, dim): (usize, &Dim)| {
            let known = dim.substitute(&symbol).as_usize();
            known.unwrap_or_else(|| extent_of(Axis::Unnamed(input, position)))
        };
        let (dtype, shape) = match (innermost(&value.ty), &value.default) {
            (Type::Tensor(dtype, Some(dims)), _) => {
                (*dtype, dims.iter().enumerate().map(extent).collect())
            }
            (_, Some(default)) => (default.dtype(), default.shape().to_vec()),
            _ => bail!("cannot make up input `{}` of type {}", value.name, value.ty),
        };
        let members = (0..SEQUENCE_LENGTH).map(|position| member_name(&value.name, position));
        let names = match is_sequence(&value.ty) {
            true => members.collect(),
            false => vec![value.name.clone()],
        };
        for name in names {
            let tensor = draw(value, dtype, &shape);
            let tensor = tensor.map_err(|error| error.within(format_args!("input `{name}`")))?;
            inputs.extend(tensor.map(|tensor| (name, tensor)));
        }
    }
    Ok(inputs)
}

/// A tensor of the numbers that `next` gives.
pub fn filled(dtype: DType, shape: &[usize], next: impl FnMut() -> f64) -> Result<Tensor> {
    let numbers = std::iter::repeat_with(next).take(ops::checked_size(shape)?);
    if dtype == DType::String {
        let texts = numbers.map(|number| number.to_string().into());
        return Tensor::from_strings(shape, texts.collect());
    }
    if dtype.is_integer() {
        let wholes = Tensor::new(shape, numbers.map(|number| number as i64).collect())?;
        return ops::cast(&wholes, dtype);
    }
    Tensor::from_numbers(dtype, shape, &Vec::from_iter(numbers))
}

/// The type of the tensors in a sequence or an optional value.
pub(super) fn innermost(ty: &Type) -> &Type {
    match ty {
        Type::Sequence(inner) | Type::Optional(inner) => innermost(inner),
        _ => ty,
    }
}

pub(super) fn is_sequence(ty: &Type) -> bool {
    match ty {
        Type::Optional(inner) => is_sequence(inner),
        _ => matches!(ty, Type::Sequence(_)),
    }
}

/// Whether a shape is that of grey or colour images of any size.
fn is_image(dims: &[Dim]) -> bool {
    let is_free = |dim: &Dim| dim.name().is_some() || dim.is_unknown();
    matches!(dims, [_, channels, height, width]
        if (channels.is(1) || channels.is(3)) && is_free(height) && is_free(width))
}
