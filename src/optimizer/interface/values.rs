//! Making constants of inputs.

use super::{input_named, sizes};
use crate::error::{Error, Result, bail, ensure};
use crate::ir::{DType, Graph, Tensor, Type, ValueId};
use crate::ops;

/// Gives inputs these values for good.
pub fn fix(graph: &mut Graph, values: &[(String, Tensor)]) -> Result<()> {
    for (position, (name, value)) in values.iter().enumerate() {
        ensure!(
            values[..position].iter().all(|earlier| earlier.0 != *name),
            "the input `{name}` is given two values"
        );
        let input = input_named(graph, name)?;
        let ty = &graph[input].ty;
        let value = fitted(value, ty)
            .map_err(|error| error.within(format_args!("the input `{name}` is {ty}")))?;
        // Other inputs may share a named dimension.
        graph[input].default = None;
        if graph[input].ty.shape().is_some() {
            sizes::fix(graph, &[], &[(name.clone(), value.shape().to_vec())])?;
        }
        settle(graph, input, value);
    }
    Ok(())
}

/// Gives each input that has a default that value for good.
pub fn freeze(graph: &mut Graph) {
    let mut inputs = std::mem::take(&mut graph.main.inputs);
    inputs.retain(|&input| {
        let default = graph[input].default.take();
        default.map(|value| settle(graph, input, value)).is_none()
    });
    graph.main.inputs = inputs;
}

fn settle(graph: &mut Graph, input: ValueId, value: Tensor) {
    graph.main.inputs.retain(|&own| own != input);
    (graph[input].ty, graph[input].constant) = (Type::of(&value), Some(value));
}

/// A value in an input's type. One number fills a fixed shape, and a flat list takes it.
fn fitted(value: &Tensor, ty: &Type) -> Result<Tensor> {
    let value = match ty {
        Type::Unknown => return Ok(value.clone()),
        Type::Tensor(dtype, _) => converted(value, *dtype)?,
        _ => bail!("only a tensor can be given a value"),
    };
    match ty.fixed_shape() {
        Some(shape) if value.rank() <= 1 && ty.size().as_usize() == Some(value.size()) => {
            value.reshaped(&shape)
        }
        Some(shape) if value.rank() == 0 && value.dtype().bits() >= 8 => {
            let bytes = value.bytes().repeat(ops::checked_size(&shape)?);
            Tensor::from_bytes(value.dtype(), &shape, bytes.into())
        }
        None if value.rank() == 0 && ty.rank().is_some() => {
            let error = Error::new("one number does not tell its shape");
            Err(error.with_help(
                "`--dim` or `--input-shape` fixes the shape, which the number then fills",
            ))
        }
        _ => Ok(value),
    }
}

/// Floats may round. Nothing else may change.
fn converted(value: &Tensor, dtype: DType) -> Result<Tensor> {
    if value.dtype() == dtype {
        return Ok(value.clone());
    }
    ensure!(
        value.dtype() != DType::String && dtype != DType::String,
        "its value cannot be of type {}",
        value.dtype()
    );
    let result = ops::cast(value, dtype)?;
    let (given, held) = (value.to_f64s()?, ops::cast(&result, DType::F64)?.to_f64s()?);
    let is_lost = |&(given, held): &(&f64, &f64)| match dtype.is_float() {
        true => given.is_finite() != held.is_finite(),
        false => given != held,
    };
    match given.iter().zip(&held).find(is_lost) {
        Some((number, _)) => bail!("it cannot hold {number:?}"),
        None => Ok(result),
    }
}
