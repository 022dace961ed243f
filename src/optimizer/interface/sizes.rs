//! Fixing dynamic sizes on request.

use indexmap::{IndexMap, IndexSet};

use super::input_named;
use crate::error::{Error, Result, ensure};
use crate::ir::{Dim, Graph, Type};
use crate::ops::{self, Registry};

pub fn fix(
    graph: &mut Graph,
    dims: &[(String, usize)],
    input_shapes: &[(String, Vec<usize>)],
) -> Result<()> {
    if dims.is_empty() && input_shapes.is_empty() {
        return Ok(());
    }
    let shapes = graph
        .main
        .inputs
        .iter()
        .filter_map(|&input| graph[input].ty.shape());
    let symbols: IndexSet<_> = shapes
        .flatten()
        .filter_map(Dim::name)
        .map(str::to_owned)
        .collect();
    let mut extents = IndexMap::<String, usize>::new();
    let mut assign = |name: &str, extent: usize| {
        let earlier = *extents.entry(name.to_owned()).or_insert(extent);
        ensure!(
            earlier == extent,
            "the dimension `{name}` cannot be both {earlier} and {extent}"
        );
        Ok(())
    };
    for (name, extent) in dims {
        if !symbols.contains(name) {
            let error = Error::new(format!("no input has a dimension named `{name}`"));
            let named = Vec::from_iter(symbols.iter().map(|symbol| format!("`{symbol}`")));
            let help = match named.is_empty() {
                true => "none has a name; `--input-shape` fixes any that are unknown".into(),
                false => format!("the named dimensions are {}", named.join(", ")),
            };
            return Err(error.with_help(help).suggesting(name, &symbols));
        }
        assign(name, *extent)?;
    }
    for (name, shape) in input_shapes {
        let input = input_named(graph, name)?;
        let ty = &graph[input].ty;
        let fits = |own: &[Dim]| {
            own.len() == shape.len()
                && own
                    .iter()
                    .zip(shape)
                    .all(|(own, &extent)| own.as_usize().is_none_or(|own| own == extent))
        };
        let Some(dtype) = ty.dtype().filter(|_| ty.shape().is_none_or(fits)) else {
            return Err(Error::new(format!(
                "the input `{name}` is {ty}, so its shape cannot be {shape:?}"
            )));
        };
        for (own, &extent) in ty.shape().unwrap_or_default().iter().zip(shape) {
            own.name().map_or(Ok(()), |name| assign(name, extent))?;
        }
        graph[input].ty = Type::tensor(dtype, shape.iter().copied());
    }
    if !extents.is_empty() {
        let fixed = |name: Option<&str>| Some(Dim::from(*extents.get(name?)?));
        graph
            .values
            .iter_mut()
            .for_each(|value| value.ty = value.ty.map_dims(|dim| dim.substitute(&fixed)));
    }
    for input in graph.main.inputs.iter().map(|&input| &graph[input]) {
        if let Some((default, shape)) = input.default.as_ref().zip(input.ty.shape()) {
            let mut extents = shape.iter().zip(default.shape());
            ensure!(
                extents.all(|(dim, &own)| dim.as_usize().is_none_or(|dim| dim == own)),
                "the input `{}` cannot be {}, since its default has the shape {:?}",
                input.name,
                input.ty,
                default.shape()
            );
        }
    }
    Ok(())
}

pub fn refine_outputs(graph: &mut Graph, registry: &Registry) {
    let facts = ops::infer_values(graph, registry).facts;
    for output in graph.main.outputs.clone() {
        let (declared, inferred) = (&graph[output].ty, &facts[output.index()].ty);
        if declared.rank() == inferred.rank() {
            let mut inferred = inferred.shape().unwrap_or_default().iter();
            graph[output].ty = declared.map_dims(|own| {
                inferred
                    .next()
                    .filter(|dim| dim.as_i64().is_some())
                    .unwrap_or(own)
                    .clone()
            });
        }
    }
}
