//! Operators that cut a tensor down or pad it out.

use super::prelude::*;

pub(super) const FAMILY: &[Definition] = &[
    Definition::mover("Slice", slice_shape, slice)
        .normalize(normalize_slice)
        .safe_if(has_constant_settings)
        .axes(|call| {
            (!call.has("axes") && call.shape("starts")? == [call.rank(0)?.into()])
                .then_some(())
                .known()?;
            Ok(&[
                Role::Lists("starts", Idle::Number(0)),
                Role::Lists("ends", Idle::End),
                Role::Lists("steps", Idle::Number(1)),
            ])
        })
        .brittle_if(|call, slot| slot > 0 && runs_back_to_an_open_end(call))
        .exported(list_cut_axes),
    Definition::mover("Pad", pad_shape, pad)
        .normalize(normalize_pad)
        .axes(|call| match call.has("axes") {
            true => Ok(&[Role::Names("axes")]),
            false => Ok(&[Role::Lists("pads", Idle::Number(0))]),
        })
        .noise(Noise::Lost)
        .exported(|call| {
            if call.text("mode")? != "constant" {
                call.put("constant_value", Arg::Absent);
            }
            Ok(())
        })
        .complete(|call| {
            require!(
                call.opset >= 19 || call.text("mode")? != "wrap",
                "Pad cannot wrap before opset 19"
            );
            Ok(())
        }),
    Definition::mover("Trilu", same_shape, triangle).noise(Noise::Lost),
];

/// A number of elements that no machine holds: 16 trillion.
const MORE_THAN_ANY_TENSOR: i64 = 1 << 44;

/// What a slice asks of one axis, before clamping.
struct Cut {
    axis: usize,
    start: Dim,
    end: Dim,
    step: Dim,
}

impl Cut {
    /// The first index and the number of elements, if the signs are known.
    fn resolve(&self, extent: &Dim) -> Option<(Dim, Dim)> {
        let (zero, step) = (Dim::from(0), self.step.as_i64()?);
        // An index that is one of the tensor's own extents cannot be negative.
        let counts_back = |index: &Dim| {
            if index.same(extent) {
                Some(false)
            } else {
                index.less(&zero)
            }
        };
        let from_start = |index: &Dim| {
            Some(if counts_back(index)? {
                index + extent
            } else {
                index.clone()
            })
        };
        let is_open = is_open_end(&self.end);
        let (start, end) = (from_start(&self.start)?, from_start(&self.end)?);
        if step < 0 {
            // An open end runs back to the start in some runtimes, and gives nothing in others.
            (!is_open).then_some(())?;
            let last = extent - &1.into();
            let start = if counts_back(&self.start)? {
                start.maximum(&zero)
            } else {
                start
            }
            .minimum(&last);
            let span = (&start - &end.maximum(&(-1).into())).maximum(&zero);
            return Some((start, span.div_ceil(&step.saturating_neg().into())));
        }
        let end = if is_open {
            extent.clone()
        } else {
            end.minimum(extent)
        };
        let (start, span) = match counts_back(&self.start)? {
            false if start.is(0) && !counts_back(&self.end)? => (start, end),
            false if end.at_most(&zero) == Some(true) => (start, zero),
            false => (start.clone(), (&end - &start).maximum(&zero)),
            true if end.same(extent) && !self.start.is(i64::MIN) => {
                (start.maximum(&zero), extent.minimum(&-&self.start))
            }
            true => (
                start.maximum(&zero),
                (&end.maximum(&zero) - &start.maximum(&zero)).maximum(&zero),
            ),
        };
        Some((start, span.div_ceil(&self.step)))
    }
}

/// Runtimes take the largest 32-bit integer for an open end too.
fn is_open_end(end: &Dim) -> bool {
    end.is(i64::MAX) || end.is(i32::MAX.into())
}

/// ONNX's inference gives such a slice no elements, and ONNX Runtime all of them back to the first.
fn runs_back_to_an_open_end(call: &Call<Fact>) -> bool {
    let (Ok(ends), Ok(steps)) = (call.dims("ends"), call.ints("steps")) else {
        return false;
    };
    (ends.iter().zip(steps)).any(|(end, step)| step < 0 && is_open_end(end))
}

fn cuts(call: &Call<Fact>) -> Attempt<Vec<Cut>> {
    let (starts, ends) = (call.dims("starts")?, call.dims("ends")?);
    let count = starts.len();
    let axes = resolve_axes(
        &call.ints_or("axes", (0..count as i64).collect())?,
        call.rank(0)?,
    )?;
    let steps = if call.has("steps") {
        call.dims("steps")?
    } else {
        vec![1.into(); count]
    };
    require!(
        [ends.len(), axes.len(), steps.len()] == [count; 3],
        "`starts`, `ends`, `axes` and `steps` differ in length"
    );
    require!(!steps.iter().any(|step| step.is(0)), "a step cannot be 0");
    let shape = call.shape(0)?;
    let cut = |(((axis, start), end), step): (((usize, Dim), Dim), Dim)| {
        // Exporters write a round number such as 10^9 for an open end.
        let others = shape.iter().enumerate().filter(|&(other, _)| other != axis);
        let least = others.filter_map(|(_, extent)| extent.as_i64());
        let reach = least.fold(end.as_i64().unwrap_or(0), i64::saturating_mul);
        let is_open = reach >= MORE_THAN_ANY_TENSOR && step.as_i64().is_some_and(|step| step > 0);
        let end = if is_open { i64::MAX.into() } else { end };
        Cut {
            axis,
            start,
            end,
            step,
        }
    };
    Ok(axes
        .into_iter()
        .zip(starts)
        .zip(ends)
        .zip(steps)
        .map(cut)
        .collect())
}

fn slice_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let mut shape = call.shape(0)?.to_vec();
    match cuts(call) {
        Err(Stop::Unknown) => shape.fill(Dim::UNKNOWN),
        cuts => {
            for cut in cuts? {
                shape[cut.axis] = cut
                    .resolve(&shape[cut.axis])
                    .map_or(Dim::UNKNOWN, |(_, length)| length);
            }
        }
    }
    Ok(vec![shape])
}

fn slice(call: &Call<Fact>, out: &Expected) -> Results {
    let x = call.tensor(0)?;
    let (mut strides, mut first) = (strided::strides(x.shape()), 0);
    for cut in cuts(call)?.iter().filter(|cut| out.shape[cut.axis] > 0) {
        let (start, _) = cut.resolve(&x.shape()[cut.axis].into()).known()?;
        first += start.as_usize().known()? * strides[cut.axis] as usize;
        if out.shape[cut.axis] > 1 {
            strides[cut.axis] *= cut.step.as_i64().known()? as isize;
        }
    }
    Ok(vec![movement::copied(x, &out.shape, &strides, first)?])
}

fn normalize_slice(call: &mut Call<Fact>) -> Attempt<()> {
    let shape = call.shape(0)?;
    let whole = |dim: &Dim| [0, dim.as_i64().unwrap_or(i64::MAX), 1];
    let mut bounds: Vec<_> = shape.iter().map(whole).collect();
    for cut in cuts(call)? {
        let extent = &shape[cut.axis];
        let (first, length) = cut.resolve(extent).known()?;
        let [start, end, step] = [&cut.start, &cut.end, &cut.step].map(Dim::as_i64);
        let (start, end, step) = (start.known()?, end.known()?, step.known()?);
        bounds[cut.axis] = match (extent.as_i64(), first.as_i64(), length.as_i64()) {
            (Some(_), _, Some(0)) => [0, 0, 1],
            (Some(_), Some(first), Some(1)) => [first, first + 1, 1],
            (Some(extent), Some(first), Some(_)) => {
                let end = if end < 0 {
                    end + extent
                } else {
                    end.min(extent)
                };
                [first, if end < 0 { i64::MIN } else { end }, step]
            }
            _ if step < 0 => [start, end, step],
            _ => {
                let is_open = end == i64::from(i32::MAX) || extent.at_most(&cut.end) == Some(true);
                [
                    if first.is(0) { 0 } else { start },
                    if is_open { i64::MAX } else { end },
                    step,
                ]
            }
        };
    }
    for (index, slot) in ["starts", "ends", "steps"].into_iter().enumerate() {
        call.set(
            slot,
            Tensor::vector(bounds.iter().map(|axis| axis[index]).collect()),
        );
    }
    call.put("axes", Arg::Absent);
    Ok(())
}

/// Names the axes that the slice cuts, and only those.
fn list_cut_axes(call: &mut Call<Fact>) -> Attempt<()> {
    let shape = call.shape(0)?;
    let is_whole = |cut: &Cut| {
        let reaches_end = cut.end.is(i64::MAX) || cut.end.same(&shape[cut.axis]);
        cut.start.is(0) && cut.step.is(1) && reaches_end
    };
    let mut cuts = cuts(call)?;
    if !cuts.iter().all(is_whole) {
        cuts.retain(|cut| !is_whole(cut));
    }
    let row = |cut: &Cut| {
        // Exporters leave an end open, and start a reversal at -1. Engines know them by that.
        let (extent, step) = (&shape[cut.axis], cut.step.as_i64()?);
        let is_from_last = step < 0 && (&cut.start + &1.into()).same(extent);
        let is_to_last = step > 0 && cut.end.same(extent);
        let start = if is_from_last {
            -1
        } else {
            cut.start.as_i64()?
        };
        let end = if is_to_last {
            i64::MAX
        } else {
            cut.end.as_i64()?.max(-i64::MAX)
        };
        Some([start, end, cut.axis as i64, step])
    };
    let rows: Vec<_> = cuts.iter().map(row).collect::<Option<_>>().known()?;
    for (index, slot) in ["starts", "ends", "axes", "steps"].into_iter().enumerate() {
        call.set(
            slot,
            Tensor::vector(rows.iter().map(|row| row[index]).collect()),
        );
    }
    Ok(())
}

/// The padding before every axis, then after every axis.
fn full_pads(call: &Call<Fact>) -> Attempt<Vec<Dim>> {
    let (rank, pads) = (call.rank(0)?, call.dims("pads")?);
    let axes = resolve_axes(&call.ints_or("axes", (0..rank as i64).collect())?, rank)?;
    require!(
        pads.len() == 2 * axes.len(),
        "`pads` must have {} elements, not {}",
        2 * axes.len(),
        pads.len()
    );
    let mut full = vec![Dim::from(0); 2 * rank];
    for (index, &axis) in axes.iter().enumerate() {
        full[axis] = pads[index].clone();
        full[rank + axis] = pads[axes.len() + index].clone();
    }
    Ok(full)
}

fn pad_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let shape = call.shape(0)?;
    let pads = match full_pads(call) {
        Err(Stop::Unknown) => vec![Dim::UNKNOWN; 2 * shape.len()],
        pads => pads?,
    };
    let padded = |axis: usize| Dim::sum([&pads[axis], &shape[axis], &pads[shape.len() + axis]]);
    Ok(vec![(0..shape.len()).map(padded).collect()])
}

fn pad_value(call: &Call<Fact>) -> Attempt<Tensor> {
    let dtype = call.dtype(0)?;
    match call.has("constant_value") {
        true => Ok(cast(call.tensor("constant_value")?, dtype)?.reshaped(&[])?),
        false => Ok(Tensor::from_bytes(
            dtype,
            &[],
            vec![0; dtype.bits().div_ceil(8)].into(),
        )?),
    }
}

fn pad(call: &Call<Fact>, out: &Expected) -> Results {
    let (mut result, fill, mode) = (
        call.tensor(0)?.clone(),
        pad_value(call)?,
        call.text("mode")?,
    );
    let pads: Vec<_> = full_pads(call)?.iter().filter_map(Dim::as_i64).collect();
    let rank = result.rank();
    for axis in (0..rank).filter(|&axis| pads[axis] != 0 || pads[rank + axis] != 0) {
        let (before, after, extent) = (pads[axis], pads[rank + axis], result.shape()[axis] as i64);
        require!(
            before.min(after) >= -extent,
            "the evaluator does not crop more than the extent of {extent}"
        );
        // Negative pads crop first, and the rest is padded from what remains.
        let (first, kept) = (-before.min(0), extent + before.min(0) + after.min(0));
        require!(
            kept > 0 || mode == "constant",
            "there is nothing to pad from"
        );
        let source = |position: usize| {
            let index = position as i64 - before.max(0);
            let within = match mode {
                "constant" => Some(index).filter(|index| (0..kept).contains(index)),
                "edge" => Some(index.clamp(0, kept - 1)),
                "wrap" => Some(index.rem_euclid(kept)),
                "reflect" => {
                    Some(kept - 1 - (index.rem_euclid((2 * kept - 2).max(1)) - kept + 1).abs())
                }
                other => reject!("`mode` cannot be {other:?}"),
            };
            Ok(within.map(|index| (first + index) as usize))
        };
        let picks: Vec<_> = (0..out.shape[axis]).map(source).collect::<Attempt<_>>()?;
        result = movement::taken(&result, axis, &picks, Some(&fill))?;
    }
    Ok(vec![result])
}

fn normalize_pad(call: &mut Call<Fact>) -> Attempt<()> {
    if let Ok(value) = pad_value(call) {
        call.set("constant_value", value);
    }
    let pads: Option<Vec<_>> = full_pads(call)?.iter().map(Dim::as_i64).collect();
    call.set("pads", Tensor::vector(pads.known()?));
    call.put("axes", Arg::Absent);
    Ok(())
}

fn triangle(call: &Call<Fact>, out: &Expected) -> Results {
    let [.., rows, columns] = out.shape[..] else {
        reject!("the operand must have at least 2 axes");
    };
    let (x, diagonal, upper) = (call.tensor(0)?, call.int_or("k", 0)?, call.flag("upper")?);
    let keep = |&index: &usize| {
        let offset = (index % columns) as i64 - (index / columns % rows) as i64;
        if upper {
            offset >= diagonal
        } else {
            offset <= diagonal
        }
    };
    let picks: Vec<_> = (0..x.size())
        .map(|index| Some(index).filter(keep))
        .collect();
    Ok(vec![movement::picked(x, &out.shape, &picks)?])
}
