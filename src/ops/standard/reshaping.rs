//! Operators that relabel a tensor or report its shape.

use super::prelude::*;
use crate::ir::Type;
use crate::ops::definition::InferShapes;

const fn view(name: &'static str, shapes: InferShapes) -> Definition {
    let relabel =
        |call: &Call<Fact>, out: &Expected| Ok(vec![call.tensor(0)?.reshaped(&out.shape)?]);
    let mut definition = Definition::mover(name, shapes, relabel);
    definition.is_view = true;
    definition.safe_if(has_constant_settings)
}

pub(super) const FAMILY: &[Definition] = &[
    view("Identity", same_shape).since(|call| match call.get(0).map(|own| &own.ty) {
        Some(Type::Sequence(_)) => 14,
        Some(Type::Optional(_)) => 16,
        _ => 0,
    }),
    view("Reshape", reshape)
        .normalize(drop_idle_allowzero)
        .safe_if(shape_always_fits)
        .tacit(&["allowzero"]),
    view("Flatten", flatten).normalize(|call| {
        call.set_int("axis", flatten_axis(call)?);
        Ok(())
    }),
    view("Squeeze", squeeze)
        .normalize(|call| set_axes(call, squeezed_axes(call)?))
        .safe_if(|call| {
            let shape = call.shape(0)?;
            Ok(has_constant_settings(call)?
                && squeezed_axes(call)?.iter().all(|&axis| shape[axis].is(1)))
        }),
    view("Unsqueeze", unsqueeze).normalize(|call| set_axes(call, unsqueezed_axes(call)?)),
    Definition::new("Shape", shape_of_shape, |call, out| {
        report(reported(call)?, out)
    })
    .symbolic(|call, _| Ok(reported(call)?.to_vec()))
    .normalize(|call| {
        let (start, end) = reported_range(call)?;
        call.set_int("start", start);
        call.set_int("end", end);
        Ok(())
    })
    .tacit(&["start", "end"])
    .safe_if(|_| Ok(true))
    .flops(0.0),
    Definition::new(
        "Size",
        |_| Ok(vec![vec![]]),
        |call, out| report(&[Dim::product(call.shape(0)?)], out),
    )
    .symbolic(|call, _| Ok(vec![Dim::product(call.shape(0)?)]))
    .safe_if(|_| Ok(true))
    .flops(0.0),
];

fn reshape(call: &Call<Fact>) -> Attempt<Shapes> {
    require!(call.rank("shape")? == 1, "`shape` must be a list");
    let target = call.dims("shape")?;
    let copies_zero = !call.flag("allowzero")?;
    let input = call.shape(0).ok();
    let known_size = Dim::product(
        input
            .unwrap_or_default()
            .iter()
            .filter(|dim| !dim.is_unknown()),
    );
    require!(
        target.iter().filter(|dim| dim.is(-1)).count() <= 1,
        "`shape` has more than one -1"
    );

    // Whether a symbolic element is the extent itself, never a 0 that copies or a -1. One that
    // divides the size can be 0 only when there are no elements to arrange. A -1 then takes up
    // whatever that 0 copies, so beside one the copy must be 0 too.
    let has_rest = copies_zero && target.iter().any(|dim| dim.is(-1));
    let fixed = input.unwrap_or_default().iter();
    let fixed_size = Dim::product(fixed.filter(|dim| dim.as_i64().is_some()));
    let is_literal = |wanted: &Dim, own: Option<&Dim>| {
        let (low, high) = wanted.bounds();
        let divides = |size: &Dim| !size.is(0) && size.div_exact(wanted).is_some();
        let copies_itself = || own.is_none_or(|own| divides(&(own * &fixed_size)));
        // Beyond the input's axes a 0 has nothing to copy, and fails.
        let can_copy = copies_zero && (input.is_none() || own.is_some());
        low >= i128::from(can_copy)
            || high > 0 && divides(&known_size) && (!has_rest || copies_itself())
    };

    let mut shape = Vec::with_capacity(target.len());
    let mut copied = Vec::new();
    for (axis, wanted) in target.iter().enumerate() {
        let own = input.and_then(|input| input.get(axis));
        shape.push(match wanted.as_i64() {
            Some(0) if copies_zero => {
                require!(
                    input.is_none() || own.is_some(),
                    "the 0 at position {axis} has no extent to copy"
                );
                copied.push(axis);
                own.cloned().unwrap_or(Dim::UNKNOWN)
            }
            Some(-1) => Dim::UNKNOWN,
            Some(_) => wanted.clone(),
            None if is_literal(wanted, own) => wanted.clone(),
            None => Dim::UNKNOWN,
        });
    }
    let Some(input) = input else {
        return Ok(vec![shape]);
    };

    // Copied extents cancel, even unknown ones.
    let rest = |dims: &[Dim], skipped: Option<usize>| {
        let counts = |axis: &usize| !copied.contains(axis) && Some(*axis) != skipped;
        Dim::product((0..dims.len()).filter(counts).map(|axis| &dims[axis]))
    };
    let open: Vec<_> = (0..shape.len())
        .filter(|axis| shape[*axis].is_unknown() && !copied.contains(axis))
        .collect();
    // Beside a copied 0, a computed extent may be any.
    let is_free = |axis: usize| !target[axis].is(-1) && copied.iter().any(|&own| shape[own].is(0));
    if let [axis] = open[..]
        && !is_free(axis)
    {
        let (size, others) = (rest(input, None), rest(&shape, Some(axis)));
        shape[axis] = size
            .div_exact(&others)
            .unwrap_or_else(|| size.div_floor(&others));
    }
    let sizes = (Dim::product(input).as_i64(), Dim::product(&shape).as_i64());
    require!(
        sizes.0.zip(sizes.1).is_none_or(|(a, b)| a == b),
        "cannot reshape {input:?} to {target:?}"
    );
    Ok(vec![shape])
}

/// A -1 has no one meaning beside an extent of 0.
fn shape_always_fits(call: &Call<Fact>) -> Attempt<bool> {
    let (asked, shape) = (call.ints("shape")?, reshape(call)?.remove(0));
    let stated = shape.iter().zip(&asked).filter(|(_, own)| **own != -1);
    Ok(Dim::product(&shape).same(&Dim::product(call.shape(0)?))
        && (!asked.contains(&-1) || is_never_empty(stated.map(|(extent, _)| extent))))
}

fn drop_idle_allowzero(call: &mut Call<Fact>) -> Attempt<()> {
    if call.flag("allowzero")? && !call.ints("shape")?.contains(&0) {
        call.set_int("allowzero", 0);
    }
    Ok(())
}

fn flatten_axis(call: &Call<Fact>) -> Attempt<usize> {
    let rank = call.rank(0)?;
    if call.int("axis")? == rank as i64 {
        Ok(rank)
    } else {
        call.axis()
    }
}

fn flatten(call: &Call<Fact>) -> Attempt<Shapes> {
    let Ok(shape) = call.shape(0) else {
        return Ok(vec![vec![Dim::UNKNOWN; 2]]);
    };
    let (front, back) = shape.split_at(flatten_axis(call)?);
    Ok(vec![vec![Dim::product(front), Dim::product(back)]])
}

fn set_axes(call: &mut Call<Fact>, mut axes: Vec<usize>) -> Attempt<()> {
    axes.sort_unstable();
    call.set_ints("axes", &axes);
    Ok(())
}

fn squeezed_axes(call: &Call<Fact>) -> Attempt<Vec<usize>> {
    let shape = call.shape(0)?;
    let given = call.ints_or("axes", Vec::new())?;
    if !given.is_empty() {
        return resolve_axes(&given, shape.len());
    }
    let mut units = Vec::new();
    for (axis, dim) in shape.iter().enumerate() {
        if dim.equals(&1.into()).known()? {
            units.push(axis);
        }
    }
    // Runtimes disagree on whether an empty list means every unit axis or none.
    (units.is_empty() || !call.has("axes"))
        .then_some(units)
        .known()
}

fn squeeze(call: &Call<Fact>) -> Attempt<Shapes> {
    let (shape, axes) = (call.shape(0)?, squeezed_axes(call)?);
    for &axis in &axes {
        require!(
            shape[axis].as_i64().is_none_or(|extent| extent == 1),
            "axis {axis} of {shape:?} is not 1"
        );
    }
    let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
    Ok(vec![kept.map(|axis| shape[axis].clone()).collect()])
}

fn unsqueezed_axes(call: &Call<Fact>) -> Attempt<Vec<usize>> {
    let axes = call.ints("axes")?;
    resolve_axes(&axes, call.rank(0)? + axes.len())
}

fn unsqueeze(call: &Call<Fact>) -> Attempt<Shapes> {
    let (mut shape, mut axes) = (call.shape(0)?.to_vec(), unsqueezed_axes(call)?);
    axes.sort_unstable();
    for axis in axes {
        shape.insert(axis, 1.into());
    }
    Ok(vec![shape])
}

fn reported_range(call: &Call<Fact>) -> Attempt<(usize, usize)> {
    let rank = call.rank(0)? as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let start = clamp(call.int("start")?);
    Ok((start, clamp(call.int_or("end", rank)?).max(start)))
}

fn reported(call: &Call<Fact>) -> Attempt<&[Dim]> {
    let (start, end) = reported_range(call)?;
    Ok(&call.shape(0)?[start..end])
}

fn shape_of_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    Ok(vec![vec![
        reported(call).map_or(Dim::UNKNOWN, |dims| dims.len().into()),
    ]])
}

fn report(dims: &[Dim], out: &Expected) -> Results {
    out.filled(
        dims.iter()
            .map(Dim::as_i64)
            .collect::<Option<_>>()
            .known()?,
    )
}
