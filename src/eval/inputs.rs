//! The inputs of a run: checking those that are given, and making some up.

use rustc_hash::FxHashMap;

use super::Tensors;
use crate::error::{Error, Result, bail, ensure};
use crate::ir::{DType, Dim, Graph, Tensor, Type};
use crate::ops;

/// The height and width of an image whose size is dynamic. A network's strides must leave some of it.
const IMAGE_SIDE: usize = 64;

/// Seeded random inputs. Inputs that have defaults are left out.
///
/// Floats lie in -1..1 and integers are 0 or 1, which suits masks and indices alike. Each named
/// dimension gets a small extent of its own, and each unknown one the extent 2, unless it is
/// the side of an image.
pub fn random_inputs(graph: &Graph, seed: u64) -> Result<Tensors> {
    let mut random = fastrand::Rng::with_seed(seed);
    let values = || graph.main.inputs.iter().map(|&id| &graph[id]);
    let mut extents: FxHashMap<&str, usize> = FxHashMap::default();
    let images = values().filter_map(|value| value.ty.shape().filter(|dims| is_image(dims)));
    let sides = images.flat_map(|dims| &dims[2..]).filter_map(Dim::name);
    extents.extend(sides.map(|name| (name, IMAGE_SIDE)));
    let declared = values().flat_map(|value| value.ty.shape().unwrap_or_default());
    for name in declared.filter_map(Dim::name) {
        let next = 2 + extents.len() % 4;
        extents.entry(name).or_insert(next);
    }
    let extent = |dim: &Dim| {
        let symbol = |name: Option<&str>| Some((*extents.get(name?).unwrap_or(&2)).into());
        dim.substitute(&symbol).as_usize().unwrap_or(2)
    };
    let mut inputs = Tensors::new();
    for value in values().filter(|value| value.default.is_none()) {
        let Type::Tensor(dtype, Some(dims)) = &value.ty else {
            bail!("cannot make up input `{}` of type {}", value.name, value.ty);
        };
        let mut shape: Vec<_> = dims.iter().map(extent).collect();
        if is_image(dims) {
            shape[2..].fill(IMAGE_SIDE);
        }
        let tensor = random_tensor(&mut random, *dtype, &shape);
        let tensor =
            tensor.map_err(|error| error.within(format_args!("input `{}`", value.name)))?;
        inputs.insert(value.name.clone(), tensor);
    }
    Ok(inputs)
}

/// Whether a shape is that of grey or colour images of any size.
fn is_image(dims: &[Dim]) -> bool {
    let is_free = |dim: &Dim| dim.name().is_some() || dim.is_unknown();
    matches!(dims, [_, channels, height, width]
        if (channels.is(1) || channels.is(3)) && is_free(height) && is_free(width))
}

fn random_tensor(random: &mut fastrand::Rng, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let draw = |_| match dtype {
        DType::U8 | DType::I8 => f64::from(random.u8(..)),
        _ if dtype.is_float() => random.f64() * 2.0 - 1.0,
        _ => f64::from(random.u8(..2)),
    };
    let values: Vec<_> = (0..ops::checked_size(shape)?).map(draw).collect();
    Tensor::from_numbers(dtype, shape, &values)
}

/// The inputs in the graph's order, with defaults filled in and types checked.
pub(crate) fn arrange(graph: &Graph, mut given: Tensors) -> Result<Vec<Tensor>> {
    let values = || graph.main.inputs.iter().map(|&id| &graph[id]);
    let names: rustc_hash::FxHashSet<_> = values().map(|value| &value.name).collect();
    if let Some(name) = given.keys().find(|name| !names.contains(name)) {
        let error = Error::new(format!("the graph has no input `{name}`"));
        return Err(error.suggesting(name, names));
    }
    let arranged = values().map(|value| {
        let Some(tensor) = given
            .swap_remove(&value.name)
            .or_else(|| value.default.clone())
        else {
            bail!("input `{}` is missing", value.name);
        };
        ensure!(
            fits(&value.ty, &tensor),
            "input `{}` must be {}, not {}",
            value.name,
            value.ty,
            Type::of(&tensor)
        );
        Ok(tensor)
    });
    arranged.collect()
}

fn fits(ty: &Type, tensor: &Tensor) -> bool {
    let extent_fits = |(dim, &extent): (&Dim, &usize)| dim.as_usize().is_none_or(|e| e == extent);
    let shape_fits = |dims: &[Dim]| {
        dims.len() == tensor.rank() && dims.iter().zip(tensor.shape()).all(extent_fits)
    };
    *ty == Type::Unknown || ty.dtype() == Some(tensor.dtype()) && ty.shape().is_none_or(shape_fits)
}
