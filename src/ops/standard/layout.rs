//! Operators that reorder, repeat, join or divide whole tensors.

use super::prelude::*;

pub(super) const FAMILY: &[Definition] = &[
    Definition::mover("Transpose", transpose_shape, |call, _| {
        Ok(vec![movement::transposed(call.tensor(0)?, &perm(call)?)?])
    })
    .normalize(|call| {
        call.set_ints("perm", &perm(call)?);
        Ok(())
    })
    .safe_if(has_constant_settings)
    .strict_rank(),
    Definition::mover("Concat", concat_shape, concat)
        .safe_if(parts_always_fit)
        .brittle_if(|call, _| has_empty_misfit(call))
        .along_axis()
        .axes(|_| Ok(&[Role::Names("axis")])),
    Definition::mover("Split", split_shapes, split)
        .normalize(list_split_sizes)
        .safe_if(|call| {
            let total = Dim::sum(&call.dims("split")?);
            Ok(has_constant_settings(call)? && total.same(&call.shape(0)?[call.axis()?]))
        })
        .axes(|_| Ok(&[Role::Names("axis")]))
        .since(|call| {
            if call.has("split") || splits_evenly(call) {
                0
            } else {
                18
            }
        })
        .complete(complete_split),
    Definition::mover(
        "Expand",
        |call| {
            Ok(vec![broadcast_shapes(
                call.shape(0)?,
                &call.dims("shape")?,
            )?])
        },
        |call, out| Ok(vec![movement::broadcast(call.tensor(0)?, &out.shape)?]),
    )
    .safe_if(|call| {
        let wanted = call.dims("shape")?;
        let is_extent = |dim: &Dim| dim.bounds().0 >= 0;
        Ok(wanted.iter().all(is_extent) && always_broadcast(&[call.shape(0)?, &wanted]))
    }),
    Definition::mover("Tile", tile_shape, tile)
        .axes(|_| Ok(&[Role::Lists("repeats", Idle::Number(1))])),
    Definition::mover("DepthToSpace", depth_to_space_shape, depth_to_space),
    Definition::mover("SpaceToDepth", space_to_depth_shape, space_to_depth),
];

fn perm(call: &Call<Fact>) -> Attempt<Vec<usize>> {
    let rank = call.rank(0)?;
    let perm = call.ints_or("perm", (0..rank as i64).rev().collect())?;
    require!(
        perm.len() == rank && (0..rank as i64).all(|axis| perm.contains(&axis)),
        "{perm:?} is not a permutation of {rank} axes"
    );
    resolve_axes(&perm, rank)
}

fn transpose_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let Ok(shape) = call.shape(0) else {
        return Ok(vec![vec![Dim::UNKNOWN; call.tensor("perm")?.size()]]);
    };
    Ok(vec![
        perm(call)?
            .iter()
            .map(|&axis| shape[axis].clone())
            .collect(),
    ])
}

fn concat_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    require!(call.has(0), "there are no operands");
    let rank = call.all(0).iter().find_map(|part| part.ty.rank()).known()?;
    let axis = resolve_axis(call.int("axis")?, rank)?;
    let unknown = vec![Dim::UNKNOWN; rank];
    let mut shape = unknown.clone();
    shape[axis] = 0.into();
    for part in call.all(0) {
        let part = part.ty.shape().unwrap_or(&unknown);
        require!(
            part.len() == rank,
            "operands of ranks {rank} and {} cannot be joined",
            part.len()
        );
        for (index, (dim, own)) in shape.iter_mut().zip(part).enumerate() {
            *dim = if index == axis {
                &*dim + own
            } else {
                agreed(dim, own, "the operands' extents")?
            };
        }
    }
    Ok(vec![shape])
}

fn parts_always_fit(call: &Call<Fact>) -> Attempt<bool> {
    let (first, axis) = (call.shape(0)?, call.axis()?);
    let fits = |shape: &[Dim]| {
        always_agree(&shape[..axis], &first[..axis])
            && always_agree(&shape[axis + 1..], &first[axis + 1..])
    };
    Ok(call
        .operands()
        .all(|part| part.ty.shape().is_some_and(fits)))
}

/// ONNX Runtime does not compare the extents of an operand that has no elements.
fn has_empty_misfit(call: &Call<Fact>) -> bool {
    let mut shapes = call.all(0).iter().filter_map(|part| part.ty.shape());
    shapes.any(|shape| shape.iter().any(|extent| extent.is(0)))
        && matches!(concat_shape(call), Err(Stop::Invalid(_)))
}

fn concat(call: &Call<Fact>, out: &Expected) -> Results {
    let parts: Vec<_> = call.operands().filter_map(Fact::tensor).collect();
    Ok(vec![movement::joined(&parts, call.axis()?, &out.shape)?])
}

fn split_sizes(call: &Call<Fact>) -> Attempt<Vec<Dim>> {
    let (extent, count) = (&call.shape(0)?[call.axis()?], call.results);
    let sizes = if call.has("split") {
        call.dims("split")
            .unwrap_or_else(|_| vec![Dim::UNKNOWN; count])
    } else if call.opset >= 18 || call.has("num_outputs") {
        let wanted = call.int_or("num_outputs", count as i64)?;
        require!(
            wanted == count as i64,
            "`num_outputs` is {wanted}, but there are {count} results"
        );
        let mut sizes = vec![extent.div_ceil(&count.into()); count - 1];
        sizes.push(extent - &Dim::sum(&sizes));
        sizes
    } else {
        vec![extent.div_floor(&count.into()); count]
    };
    let total = Dim::sum(&sizes);
    let overflows = total.is_unknown() && sizes.iter().all(|size| size.as_i64().is_some());
    require!(
        sizes.len() == count && !overflows && total.equals(extent) != Some(false),
        "an extent of {extent} does not split into {count} parts of {sizes:?}"
    );
    Ok(sizes)
}

fn split_shapes(call: &Call<Fact>) -> Attempt<Shapes> {
    let (shape, axis) = (call.shape(0)?, call.axis()?);
    let part = |size| [&shape[..axis], &[size], &shape[axis + 1..]].concat();
    Ok(split_sizes(call)?.into_iter().map(part).collect())
}

fn split(call: &Call<Fact>, _: &Expected) -> Results {
    let (x, axis) = (call.tensor(0)?, call.axis()?);
    let strides = strided::strides(x.shape());
    let mut start = 0;
    let part = |shape: &Vec<Dim>| {
        let shape = fixed(shape)?;
        let part = movement::copied(x, &shape, &strides, start);
        start += shape[axis] * strides[axis] as usize;
        part
    };
    split_shapes(call)?.iter().map(part).collect()
}

fn list_split_sizes(call: &mut Call<Fact>) -> Attempt<()> {
    call.set_int("axis", call.axis()?);
    if !call.has("split") {
        if let Ok(sizes) = fixed(&split_sizes(call)?) {
            call.set_ints("split", &sizes);
        } else if call.opset < 18 {
            return Ok(());
        }
    }
    // From opset 18 on, `num_outputs` only repeats the number of results.
    call.put("num_outputs", Arg::Absent);
    Ok(())
}

fn splits_evenly(call: &Call<Fact>) -> bool {
    let rest =
        || -> Attempt<Dim> { Ok(call.shape(0)?[call.axis()?].rem_floor(&call.results.into())) };
    rest().is_ok_and(|rest| rest.is(0))
}

fn complete_split(call: &mut Call<Fact>) -> Attempt<()> {
    match (call.opset >= 18, call.has("split")) {
        (_, true) => call.put("num_outputs", Arg::Absent),
        (true, false) => call.set_int("num_outputs", call.results),
        (false, false) if call.has("num_outputs") => list_split_sizes(call)?,
        (false, false) => {}
    }
    Ok(())
}

fn tile_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let (shape, repeats) = (call.shape(0)?, call.dims("repeats")?);
    require!(
        repeats.len() == shape.len(),
        "`repeats` must have one element for each axis"
    );
    Ok(vec![
        shape
            .iter()
            .zip(&repeats)
            .map(|(extent, times)| extent * times)
            .collect(),
    ])
}

fn tile(call: &Call<Fact>, out: &Expected) -> Results {
    let x = call.tensor(0)?;
    let pairs = out.shape.iter().zip(x.shape());
    let shape: Vec<_> = pairs
        .flat_map(|(&total, &own)| [total / own.max(1), own])
        .collect();
    let strides: Vec<_> = strided::strides(x.shape())
        .into_iter()
        .flat_map(|stride| [0, stride])
        .collect();
    Ok(vec![
        movement::copied(x, &shape, &strides, 0)?.reshaped(&out.shape)?,
    ])
}

fn blocked_image(call: &Call<Fact>) -> Attempt<(&[Dim; 4], Dim)> {
    let block = call.int("blocksize")?;
    require!(
        (1..1 << 16).contains(&block),
        "`blocksize` cannot be {block}"
    );
    match call.shape(0)?.try_into() {
        Ok(shape) => Ok((shape, block.into())),
        Err(_) => reject!("the operand must have 4 axes"),
    }
}

fn divided(extent: &Dim, by: &Dim) -> Attempt<Dim> {
    require!(
        extent.rem_floor(by).as_i64().is_none_or(|rest| rest == 0),
        "{extent} is not a multiple of {by}"
    );
    Ok(extent.div_floor(by))
}

fn depth_to_space_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let ([n, c, h, w], block) = blocked_image(call)?;
    Ok(vec![vec![
        n.clone(),
        divided(c, &(&block * &block))?,
        h * &block,
        w * &block,
    ]])
}

fn space_to_depth_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let ([n, c, h, w], block) = blocked_image(call)?;
    Ok(vec![vec![
        n.clone(),
        c * &(&block * &block),
        divided(h, &block)?,
        divided(w, &block)?,
    ]])
}

fn is_depth_first(call: &Call<Fact>) -> Attempt<bool> {
    match call.text("mode")? {
        "DCR" => Ok(true),
        "CRD" => Ok(false),
        other => reject!("`mode` cannot be {other:?}"),
    }
}

fn depth_to_space(call: &Call<Fact>, out: &Expected) -> Results {
    let (x, block) = (call.tensor(0)?, call.int("blocksize")? as usize);
    let (n, c, h, w) = (out.shape[0], out.shape[1], x.shape()[2], x.shape()[3]);
    let (shape, perm) = match is_depth_first(call)? {
        true => ([n, block, block, c, h, w], [0, 3, 4, 1, 5, 2]),
        false => ([n, c, block, block, h, w], [0, 1, 4, 2, 5, 3]),
    };
    Ok(vec![
        movement::transposed(&x.reshaped(&shape)?, &perm)?.reshaped(&out.shape)?,
    ])
}

fn space_to_depth(call: &Call<Fact>, out: &Expected) -> Results {
    let (x, block) = (call.tensor(0)?, call.int("blocksize")? as usize);
    let shape = [
        out.shape[0],
        x.shape()[1],
        out.shape[2],
        block,
        out.shape[3],
        block,
    ];
    let perm = if is_depth_first(call)? {
        [0, 3, 5, 1, 2, 4]
    } else {
        [0, 1, 3, 5, 2, 4]
    };
    Ok(vec![
        movement::transposed(&x.reshaped(&shape)?, &perm)?.reshaped(&out.shape)?,
    ])
}
