//! Operators that read or write elements at indices.

use super::prelude::*;
use crate::error::{ensure_supported, unsupported};
use crate::ops::definition::Evaluate;
use movement::resolve_index;

/// It copies its data, and then updates the copy.
const fn scattering(name: &'static str, kernel: Evaluate) -> Definition {
    Definition::new(name, same_shape, kernel)
        .flops(2.0)
        .since(|call| match call.text("reduction") {
            Ok("max" | "min") => 18,
            Ok("mean") => 29,
            _ => 0,
        })
}

pub(super) const FAMILY: &[Definition] = &[
    Definition::mover("Gather", gather_shape, gather)
        .safe_if(indices_always_fit)
        .along_axis()
        .axes(|_| Ok(&[Role::Names("axis")])),
    Definition::mover(
        "GatherElements",
        |call| Ok(vec![call.shape("indices")?.to_vec()]),
        gather_elements,
    )
    .along_axis(),
    Definition::mover("GatherND", gather_nd_shape, gather_nd),
    scattering("ScatterElements", scatter_elements).along_axis(),
    scattering("Scatter", scatter_elements).along_axis(),
    scattering("ScatterND", scatter_nd),
    Definition::new(
        "NonZero",
        |call| Ok(vec![vec![nonzero_rows(call), Dim::UNKNOWN]]),
        nonzero,
    )
    .shaped_by_data()
    .step()
    .work(Work::PerOperand(1.0)),
    Definition::new("Compress", compress_shape, compress).shaped_by_data(),
    Definition::new("OneHot", one_hot_shape, one_hot)
        .step()
        .normalize(|call| {
            call.set_int("axis", one_hot_axis(call)?);
            Ok(())
        }),
];

fn gather_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let (shape, axis) = (call.shape(0)?, call.axis()?);
    Ok(vec![
        [&shape[..axis], call.shape("indices")?, &shape[axis + 1..]].concat(),
    ])
}

fn indices_always_fit(call: &Call<Fact>) -> Attempt<bool> {
    let (least, _) = call.shape(0)?[call.axis()?].bounds();
    let fits = |&index: &i64| least > 0 && (-least..least).contains(&index.into());
    Ok(call.ints("indices")?.iter().all(fits))
}

fn gather(call: &Call<Fact>, out: &Expected) -> Results {
    let (x, axis) = (call.tensor(0)?, call.axis()?);
    let pick = |index| resolve_index(index, x.shape()[axis]).map(Some);
    let picks: Vec<_> = call
        .ints("indices")?
        .into_iter()
        .map(pick)
        .collect::<Attempt<_>>()?;
    Ok(vec![
        movement::taken(x, axis, &picks, None)?.reshaped(&out.shape)?,
    ])
}

/// The offset in the data of the element that each index of `GatherElements` names.
fn element_offsets(call: &Call<Fact>) -> Attempt<Vec<usize>> {
    let (shape, own, axis) = (call.extents(0)?, call.extents("indices")?, call.axis()?);
    require!(
        own.len() == shape.len() && (0..own.len()).all(|i| i == axis || own[i] <= shape[i]),
        "indices of shape {own:?} do not fit data of shape {shape:?}"
    );
    let offset = |(position, index)| {
        let mut coordinates = strided::coordinates(own, position);
        coordinates[axis] = resolve_index(index, shape[axis])?;
        Ok(coordinates
            .iter()
            .zip(shape)
            .fold(0, |offset, (at, extent)| offset * extent + at))
    };
    call.ints("indices")?
        .into_iter()
        .enumerate()
        .map(offset)
        .collect()
}

fn gather_elements(call: &Call<Fact>, out: &Expected) -> Results {
    let picks: Vec<_> = element_offsets(call)?.into_iter().map(Some).collect();
    Ok(vec![movement::picked(call.tensor(0)?, &out.shape, &picks)?])
}

/// How many leading axes are shared with the indices, and how many follow that a tuple indexes.
fn tuple_axes(call: &Call<Fact>) -> Attempt<(usize, usize)> {
    let (rank, indices) = (call.rank(0)?, call.shape("indices")?);
    let batch = usize::try_from(call.int_or("batch_dims", 0)?).unwrap_or(usize::MAX);
    require!(batch < indices.len(), "`indices` has too few axes");
    let depth = indices[indices.len() - 1].as_usize().known()?;
    require!(
        depth >= 1 && batch + depth <= rank,
        "tuples of {depth} indices do not fit data of rank {rank}"
    );
    Ok((batch, depth))
}

fn gather_nd_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let ((batch, depth), shape, indices) =
        (tuple_axes(call)?, call.shape(0)?, call.shape("indices")?);
    for (a, b) in shape.iter().zip(indices).take(batch) {
        agreed(a, b, "the batch extents")?;
    }
    Ok(vec![
        [&indices[..indices.len() - 1], &shape[batch + depth..]].concat(),
    ])
}

/// The offset in the data of each element of the slices that tuples of indices name.
fn slice_offsets(call: &Call<Fact>) -> Attempt<Vec<usize>> {
    let ((batch, depth), shape) = (tuple_axes(call)?, call.extents(0)?);
    let own = call.extents("indices")?;
    let tuples_in_batch: usize = own[batch..own.len() - 1].iter().product();
    let length: usize = shape[batch + depth..].iter().product();
    let mut offsets = Vec::new();
    for (position, tuple) in call.ints("indices")?.chunks_exact(depth).enumerate() {
        let mut slice = position / tuples_in_batch;
        for (&index, &extent) in tuple.iter().zip(&shape[batch..]) {
            slice = slice * extent + resolve_index(index, extent)?;
        }
        offsets.extend(slice * length..(slice + 1) * length);
    }
    Ok(offsets)
}

fn gather_nd(call: &Call<Fact>, out: &Expected) -> Results {
    let picks: Vec<_> = slice_offsets(call)?.into_iter().map(Some).collect();
    Ok(vec![movement::picked(call.tensor(0)?, &out.shape, &picks)?])
}

fn scatter_elements(call: &Call<Fact>, out: &Expected) -> Results {
    require!(
        call.shape("updates")? == call.shape("indices")?,
        "`updates` and `indices` differ in shape"
    );
    scatter(call, out, &element_offsets(call)?)
}

fn scatter_nd(call: &Call<Fact>, out: &Expected) -> Results {
    let wanted = gather_nd_shape(call)?.remove(0);
    require!(
        call.shape("updates")? == wanted,
        "`updates` must have the shape {wanted:?}"
    );
    scatter(call, out, &slice_offsets(call)?)
}

fn scatter(call: &Call<Fact>, out: &Expected, offsets: &[usize]) -> Results {
    with_wide!(out.dtype, T => {
        let combine: fn(T, T) -> T = match call.text("reduction").unwrap_or("none") {
            "none" => |_, update| update,
            "add" => T::plus,
            "mul" => T::times,
            "max" => T::larger,
            "min" => T::smaller,
            other => unsupported!("the evaluator does not support the reduction {other:?}"),
        };
        let mut values = call.load::<T>(0)?.into_owned();
        for (&offset, &update) in offsets.iter().zip(call.load::<T>("updates")?.iter()) {
            values[offset] = combine(values[offset], update);
        }
        out.filled(values)
    })
}

/// Runtimes disagree on the result for a scalar.
fn nonzero_rows(call: &Call<Fact>) -> Dim {
    call.rank(0)
        .ok()
        .filter(|&rank| rank > 0)
        .map_or(Dim::UNKNOWN, Dim::from)
}

fn nonzero_offsets(call: &Call<Fact>, slot: usize) -> Attempt<Vec<usize>> {
    let values = call.floats(slot)?;
    Ok((0..values.len())
        .filter(|&offset| values[offset] != 0.0)
        .collect())
}

fn nonzero(call: &Call<Fact>, _: &Expected) -> Results {
    let (shape, offsets) = (call.extents(0)?, nonzero_offsets(call, 0)?);
    ensure_supported!(
        !shape.is_empty(),
        "the evaluator does not support a scalar operand"
    );
    let mut rows = Vec::with_capacity(checked_size(&[shape.len(), offsets.len()])?);
    for (&stride, extent) in strided::strides(shape).iter().zip(shape) {
        rows.extend(
            offsets
                .iter()
                .map(|offset| (offset / stride as usize % extent) as i64),
        );
    }
    Ok(vec![Tensor::new(&[shape.len(), offsets.len()], rows)?])
}

fn compress_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    if !call.has("axis") {
        return Ok(vec![vec![Dim::UNKNOWN]]);
    }
    let mut shape = call.shape(0)?.to_vec();
    shape[call.axis()?] = Dim::UNKNOWN;
    Ok(vec![shape])
}

fn compress(call: &Call<Fact>, _: &Expected) -> Results {
    let x = call.tensor(0)?;
    let (x, axis) = if call.has("axis") {
        (x.clone(), call.axis()?)
    } else {
        (x.reshaped(&[x.size()])?, 0)
    };
    let kept = nonzero_offsets(call, 1)?
        .into_iter()
        .filter(|&index| index < x.shape()[axis]);
    Ok(vec![movement::taken(
        &x,
        axis,
        &kept.map(Some).collect::<Vec<_>>(),
        None,
    )?])
}

fn one_hot_axis(call: &Call<Fact>) -> Attempt<usize> {
    resolve_axis(call.int("axis")?, call.rank(0)? + 1)
}

fn one_hot_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let mut shape = call.shape(0)?.to_vec();
    let depth = call
        .dims("depth")
        .and_then(|depth| call.single("depth", depth));
    shape.insert(one_hot_axis(call)?, depth.unwrap_or(Dim::UNKNOWN));
    Ok(vec![shape])
}

fn one_hot(call: &Call<Fact>, out: &Expected) -> Results {
    let values = call.tensor("values")?;
    require!(values.size() == 2, "`values` must have two elements");
    let (outer, depth, inner) = strided::around(&out.shape, one_hot_axis(call)?);
    let mut picks = vec![Some(0); outer * depth * inner];
    for (position, index) in call.ints(0)?.into_iter().enumerate() {
        if let Ok(index) = resolve_index(index, depth) {
            picks[(position / inner * depth + index) * inner + position % inner] = Some(1);
        }
    }
    Ok(vec![movement::picked(values, &out.shape, &picks)?])
}
