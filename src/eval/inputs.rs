//! Checking the inputs that a run is given.

use super::Tensors;
use super::datum::{Datum, as_tensors, member_name};
use super::made_up::{innermost, is_sequence};
use crate::error::{Error, Result, bail, ensure};
use crate::ir::{Dim, Graph, Tensor, Type, ValueInfo};

/// The inputs in the graph's order, with defaults filled in and types checked. All must be tensors.
pub(crate) fn arrange(graph: &Graph, given: Tensors) -> Result<Vec<Tensor>> {
    as_tensors(&gather(graph, given)?)
}

/// [`arrange`], for inputs of any kind.
pub(super) fn gather(graph: &Graph, mut given: Tensors) -> Result<Vec<Datum>> {
    let values = || graph.main.inputs.iter().map(|&id| &graph[id]);
    let gathered: Vec<_> = values().map(|value| take(value, &mut given)).collect();
    if let Some(name) = given.keys().next() {
        let error = Error::new(format!("the graph has no input `{name}`"));
        return Err(error.suggesting(name, values().map(|value| &value.name)));
    }
    gathered.into_iter().collect()
}

fn take(value: &ValueInfo, given: &mut Tensors) -> Result<Datum> {
    let (name, ty) = (&value.name, &value.ty);
    let is_optional = matches!(ty, Type::Optional(_));
    let member = |position| given.swap_remove(&member_name(name, position));
    let members: Vec<_> = (0..)
        .take_while(|_| is_sequence(ty))
        .map_while(member)
        .collect();
    let datum = match given.swap_remove(name).or_else(|| value.default.clone()) {
        Some(_) if is_sequence(ty) => {
            bail!("input `{name}` is a sequence: give it as `{name}[0]`, `{name}[1]` and so on")
        }
        Some(tensor) => tensor.into(),
        None if is_optional && members.is_empty() => Datum::Nothing,
        None if is_sequence(ty) => members.into(),
        None => bail!("input `{name}` is missing"),
    };
    for tensor in datum.tensors() {
        ensure!(
            fits(innermost(ty), tensor),
            "input `{name}` must be {ty}, not {}",
            Type::of(tensor)
        );
    }
    Ok(datum)
}

fn fits(ty: &Type, tensor: &Tensor) -> bool {
    let extent_fits = |(dim, &extent): (&Dim, &usize)| dim.as_usize().is_none_or(|e| e == extent);
    let shape_fits = |dims: &[Dim]| {
        dims.len() == tensor.rank() && dims.iter().zip(tensor.shape()).all(extent_fits)
    };
    *ty == Type::Unknown || ty.dtype() == Some(tensor.dtype()) && ty.shape().is_none_or(shape_fits)
}
