//! Operators that join, cut and pick.

use super::{Content, Requirement, Site, signed};
use crate::error::{Result, bail, ensure};
use crate::ir::{DType, Tensor};

pub fn concat(site: &mut Site) -> Result<()> {
    let result = site.shape_of_rank(1, 8);
    let suggested = site.chooser().below(result.len());
    site.many(|site, made, count| {
        let Some(first) = made.first() else {
            let mut shape = result.clone();
            if site.want.is_firm {
                shape[suggested] = shape[suggested].div_ceil(count);
            }
            return Ok(site.want.shaped(shape));
        };
        let rank = first.shape.len();
        let axis = site.axis(suggested.min(rank.saturating_sub(1)), rank)?;
        let taken: usize = made.iter().filter_map(|made| made.shape.get(axis)).sum();
        let missing = result.get(axis).map_or(0, |all| all.saturating_sub(taken));
        let (mut shape, own) = (first.shape.clone(), site.extent());
        if site.want.is_firm && missing > 0 {
            shape[axis] = missing.div_ceil(count.saturating_sub(made.len()).max(1));
        } else if site.chooser().one_in(2) {
            shape[axis] = own;
        }
        Ok(Requirement::firm(first.dtype, shape))
    })
}

pub fn split(site: &mut Site) -> Result<()> {
    let mut shape = site.shape_of_rank(1, 8);
    let suggested = site.chooser().below(shape.len());
    let foreseen = site.foreseen("split");
    site.results = foreseen.as_ref().map_or(site.results, Vec::len).max(1);
    let total = foreseen.map(|sizes| sizes.iter().map(|&size| size.clamp(0, 1024) as usize).sum());
    shape[suggested] = total.unwrap_or(shape[suggested] * site.results);
    let x = site.first(shape)?;
    let axis = site.axis(
        suggested.min(x.shape.len().saturating_sub(1)),
        x.shape.len(),
    )?;
    let (mut left, parts) = (x.shape[axis], site.results);
    let sizes = site.chooser().list(parts, |chooser, part| {
        let even = left / (parts - part);
        let size = match parts - part {
            1 => left,
            _ => chooser.pick(&[even, even, 1, even + 1]).min(left),
        };
        left -= size;
        size as i64
    });
    if site.chooser().one_in(3) {
        site.omit("split");
    }
    if site.ints("split", sizes)?.is_some() || site.opset() < 18 {
        site.omit("num_outputs");
    }
    site.int("num_outputs", parts as i64).map(drop)
}

/// A slice whose pattern fixes its steps gets room for several of each, and takes them all.
fn stepped_slice(site: &mut Site, steps: &[i64]) -> Result<()> {
    let result = site.shape_of_rank(steps.len(), steps.len());
    let room = |(&kept, &step): (&usize, &i64)| match step {
        1 => kept,
        _ => kept.max(2) * step.clamp(1, 8) as usize,
    };
    site.first(result.iter().zip(steps).map(room).collect())?;
    site.omit("axes");
    site.ints("starts", vec![0; steps.len()])?;
    site.ints("ends", vec![i64::MAX; steps.len()])?;
    site.ints("steps", steps.to_vec()).map(drop)
}

pub fn slice(site: &mut Site) -> Result<()> {
    let steps = site.foreseen("steps");
    if let Some(steps) = steps.filter(|steps| steps.iter().any(|&step| step > 1)) {
        return stepped_slice(site, &steps);
    }
    let is_free = ["starts", "ends", "steps"]
        .iter()
        .all(|name| site.foreseen(name).is_none());
    match is_free && site.is_open("steps") && site.opset() >= 10 && site.chooser().one_in(4) {
        true => half_of_columns(site),
        false => any_slice(site),
    }
}

/// A half of the last axis, or every other element of it. Rotations take two such that fit together,
/// which chance would seldom give.
fn half_of_columns(site: &mut Site) -> Result<()> {
    let mut shape = site.shape_of_rank(1, 8);
    shape.last_mut().into_iter().for_each(|width| *width *= 2);
    let shape = signed(&site.first(shape)?.shape);
    let Some((&width, front)) = shape.split_last() else {
        bail!("a scalar cannot be sliced");
    };
    let half = width / 2;
    let ranges = [[0, half, 1], [half, width, 1], [0, width, 2], [1, width, 2]];
    let last = site.chooser().pick(&ranges);
    site.omit("axes");
    for (part, name) in ["starts", "ends", "steps"].into_iter().enumerate() {
        let whole = front.iter().map(|&extent| [0, extent, 1][part]);
        site.ints(name, whole.chain([last[part]]).collect())?;
    }
    Ok(())
}

fn any_slice(site: &mut Site) -> Result<()> {
    let rank = site.foreseen("starts").map(|starts| starts.len());
    let mut result = site.shape_of_rank(rank.unwrap_or(1), rank.unwrap_or(8));
    // A cube cut from a cube hides swapped axes from the types, so that only the values can tell.
    let is_cube = site.chooser().one_in(4) && !site.want.is_firm;
    if is_cube {
        result = vec![result[0].min(2); result.len()];
    }
    let (main, cuts_one) = (
        site.chooser().below(result.len()),
        !site.chooser().one_in(3) && !is_cube,
    );
    let extra = site
        .chooser()
        .list(result.len(), |chooser, axis| match axis == main {
            _ if is_cube => 1,
            true => chooser.pick(&[0, 1, 2, 2, 4]),
            false => chooser.pick(&[0, 0, 1, 2]) * usize::from(!cuts_one),
        });
    let x = site.first(
        result
            .iter()
            .zip(&extra)
            .map(|(kept, extra)| kept + extra)
            .collect(),
    )?;
    let may_step = site.is_open("steps") && site.opset() >= 10;
    let is_firm = (site.want.is_firm || is_cube) && x.shape.len() == result.len();
    let ranges = site.chooser().list(x.shape.len(), |chooser, axis| {
        let extent = x.shape[axis] as i64;
        let is_cut = axis == main % x.shape.len() || !cuts_one && chooser.one_in(2);
        let step = if may_step && is_cut {
            chooser.amount(&[1, 1, 1, 1, 2, -1, 3, -2])
        } else {
            1
        };
        let length = match (is_firm, is_cut) {
            (true, _) => result[axis] as i64,
            (_, true) => 1 + chooser.below(((extent - 1).max(0) / step.abs()) as usize + 1) as i64,
            (_, false) => extent,
        };
        let step = if (length - 1) * step.abs() < extent {
            step
        } else {
            1
        };
        let span = ((length - 1) * step.abs() + 1).clamp(0, extent);
        let low = chooser.below((extent - span) as usize + 1) as i64;
        match (step > 0, low, chooser.one_in(3)) {
            (true, _, true) if low + span == extent => [low, i64::MAX, step],
            (true, _, true) => [low - extent, low + span - extent, step],
            (true, ..) => [low, low + span, step],
            (false, 0, _) => [span - 1, i64::MIN, step],
            (false, ..) => [low + span - 1, low - 1, step],
        }
    });
    // Rules see every axis listed, so only slots that they ignore are spelled otherwise.
    let mut axes: Vec<_> = (0..x.shape.len()).collect();
    if site.is_mentioned("starts") || !site.is_open("axes") {
        site.omit("axes");
    } else {
        axes.retain(|&axis| axis == main % x.shape.len() || !cuts_one);
    }
    for (part, name) in ["starts", "ends", "steps"].into_iter().enumerate() {
        site.ints(name, axes.iter().map(|&axis| ranges[axis][part]).collect())?;
    }
    site.ints("axes", signed(&axes)).map(drop)
}

pub fn pad(site: &mut Site) -> Result<()> {
    let rank = site.foreseen("pads").map(|pads| pads.len() / 2);
    let result = site.shape_of_rank(rank.unwrap_or(1), rank.unwrap_or(8));
    let amounts = |site: &mut Site, rank: usize| {
        let (first, may_crop) = (
            site.chooser().pick(&[2, 2, 2, 0, 1]),
            site.chooser().one_in(6),
        );
        site.chooser().list(2 * rank, |chooser, at| {
            match chooser.amount(&[0, 1, 1, 2, -1]) {
                _ if rank > 2 && at % rank < first => 0,
                amount if may_crop => amount,
                amount => i64::max(amount, 0),
            }
        })
    };
    let mut pads = amounts(site, result.len());
    let inner = |axis: usize| result[axis] as i64 - pads[axis] - pads[axis + result.len()];
    let shape = match site.want.is_firm {
        true => (0..result.len())
            .map(|axis| inner(axis).max(1) as usize)
            .collect(),
        false => result.clone(),
    };
    let x = site.first(shape)?;
    if x.shape.len() != result.len() {
        pads = amounts(site, x.shape.len());
    }
    site.ints("pads", pads)?;
    let fillings = [0.0, 0.0, 1.5, -2.0, f64::NEG_INFINITY];
    let filling = site
        .chooser()
        .pick(&fillings[..4 + usize::from(x.dtype.is_float())]);
    let filling = crate::ops::cast(&Tensor::scalar(filling), x.dtype)?;
    site.optional(2, Requirement::exactly(filling))?;
    site.omit("axes");
    site.ints("axes", (0..x.shape.len() as i64).collect())
        .map(drop)
}

fn indices(site: &mut Site, shape: Vec<usize>, extent: usize) -> Requirement {
    let dtype = site
        .chooser()
        .pick(&[DType::I64, DType::I64, DType::I64, DType::I32]);
    let low = if site.chooser().one_in(3) {
        -(extent as i64)
    } else {
        0
    };
    Requirement::weight(site.dtype_for(1, dtype), shape)
        .holding(Content::Between(low, extent as i64 - 1))
}

pub fn gather(site: &mut Site) -> Result<()> {
    let mut shape = site.shape_of_rank(usize::from(!site.want.is_firm), 8);
    let rank = site.chooser().pick(&[0, 1, 1, 2]).min(shape.len());
    let suggested = site.chooser().below(shape.len() - rank + 1);
    let picked: Vec<_> = shape
        .splice(suggested..suggested + rank, [site.extent() + 1])
        .collect();
    let x = site.first(shape)?;
    let axis = site.axis(
        suggested.min(x.shape.len().saturating_sub(1)),
        x.shape.len(),
    )?;
    let mut want = indices(site, picked, x.shape[axis]);
    if rank == 1 && site.chooser().one_in(3) {
        // Evenly spaced indices are what a slice could pick.
        let (start, step) = (
            site.chooser().below(x.shape[axis]),
            site.chooser().pick(&[1, 1, 2]),
        );
        let run: Vec<_> = (start..x.shape[axis])
            .step_by(step)
            .take(want.shape[0])
            .collect();
        want = Requirement::exactly(Tensor::from_numbers(
            want.dtype,
            &[run.len()],
            &signed(&run),
        )?);
    }
    site.operand(1, want).map(drop)
}

pub fn elements(site: &mut Site) -> Result<()> {
    let shape = site.shape_of_rank(1, 8);
    let x = site.first(shape)?;
    let (axis, mut shape) = (site.any_axis(x.shape.len())?, x.shape.clone());
    // Two updates of one element would have no defined order.
    shape[axis] = if site.slot("updates").is_some() {
        1
    } else {
        site.extent()
    };
    let want = indices(site, shape, x.shape[axis]);
    let shape = site.operand(1, want)?.shape;
    site.slot("updates").map_or(Ok(()), |slot| {
        site.operand(slot, Requirement::firm(x.dtype, shape))
            .map(drop)
    })
}

pub fn tuples(site: &mut Site) -> Result<()> {
    let shape = site.shape_of_rank(1, 8);
    let x = site.first(shape)?;
    ensure!(!x.shape.is_empty(), "a scalar has no indices");
    let depth = 1 + site.chooser().below(x.shape.len());
    let count = if site.slot("updates").is_some() {
        1
    } else {
        site.extent()
    };
    let shortest = x.shape[..depth].iter().copied().min().unwrap_or(1);
    let want = indices(site, vec![count, depth], shortest);
    site.operand(
        1,
        Requirement {
            dtype: DType::I64,
            ..want
        },
    )?;
    site.omit("batch_dims");
    let updates = Requirement::firm(x.dtype, [&[count], &x.shape[depth..]].concat());
    site.slot("updates")
        .map_or(Ok(()), |slot| site.operand(slot, updates).map(drop))
}

pub fn one_hot(site: &mut Site) -> Result<()> {
    let mut shape = site.shape_of_rank(1, 8);
    let rank = shape.len();
    let suggested = rank - 1 - site.chooser().below(rank).min(site.chooser().below(rank));
    let depth = shape.remove(suggested);
    let mut want = indices(site, shape, depth + 1);
    want.is_weight = false;
    let rank = site.operand(0, want)?.shape.len() + 1;
    site.axis(suggested.min(rank - 1), rank)?;
    site.operand(1, Requirement::exactly(Tensor::scalar(depth as i64)))?;
    let values = site.chooser().pick(&[[0, 1], [0, 1], [1, 0], [2, 5]]);
    site.operand(
        2,
        Requirement::exactly(Tensor::from_numbers(site.result_dtype, &[2], &values)?),
    )
    .map(drop)
}

/// Operators whose second operand is one integer.
pub fn with_integer(site: &mut Site) -> Result<()> {
    let name = &*site.op().name().name;
    let shape = site.shape_of_rank(if name == "Trilu" { 2 } else { 1 }, 8);
    let x = site.first(shape)?;
    let value = match name {
        "TopK" => {
            let axis = site.any_axis(x.shape.len())?;
            site.omit("sorted");
            Tensor::vector(vec![1 + site.chooser().below(x.shape[axis]) as i64])
        }
        "Trilu" => Tensor::scalar(site.chooser().amount(&[0, 1, -1, 2, -2])),
        _ => Tensor::scalar(site.chooser().below(x.shape.len()) as i64),
    };
    site.optional(1, Requirement::exactly(value)).map(drop)
}
