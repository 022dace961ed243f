//! Resampling, one axis at a time.

use super::prelude::*;
use crate::error::ensure_supported;

pub(super) const FAMILY: &[Definition] = &[
    Definition::new("Resize", resized_shape, resize)
        .normalize(drop_empty_operands)
        .axes(stretched_axes)
        .complete(add_empty_operands)
        .tacit(&["nearest_mode"])
        .portable(|call| call.opset >= 11)
        .since(|call| match call.text("coordinate_transformation_mode") {
            Ok("half_pixel_symmetric") => 19,
            _ => 0,
        })
        .work(Work::Counted(work))
        .needs(sizes_are_steps)
        .noise(Noise::Kept),
    Definition::new("Upsample", resized_shape, resize)
        .work(Work::Counted(work))
        .needs(sizes_are_steps)
        .noise(Noise::Kept),
];

/// The scales and the region decide how many elements there are, and which are read.
fn sizes_are_steps(_: &Call<Fact>, slot: usize) -> Care {
    Care::STEP.when(slot > 0)
}

fn stretched_axes(call: &Call<Fact>) -> Roles {
    // These may change an axis that keeps its extent.
    let is_plain = !call
        .text("coordinate_transformation_mode")?
        .starts_with("tf_")
        && call.text("keep_aspect_ratio_policy")? == "stretch";
    is_plain.then_some(()).known()?;
    Ok(match (call.has("axes"), call.has("sizes")) {
        (true, _) => &[Role::Names("axes")],
        (false, true) => &[Role::Lists("sizes", Idle::Extent)],
        (false, false) => &[Role::Lists("scales", Idle::Number(1))],
    })
}

/// An axis that is resized.
struct Stretch {
    axis: usize,
    extent: Dim,
    /// `None` where it is the ratio of the two extents.
    scale: Option<f32>,
}

fn work(call: &Call<Fact>, result: &[Dim], count: &dyn Fn(&[Dim]) -> f64) -> Attempt<f64> {
    Ok(count(result)
        * if call.text("mode")? == "nearest" {
            1.0
        } else {
            8.0
        })
}

fn is_given(call: &Call<Fact>, slot: &str) -> bool {
    call.get(slot).is_some_and(|fact| !fact.ty.size().is(0))
}

fn drop_empty_operands(call: &mut Call<Fact>) -> Attempt<()> {
    for slot in ["roi", "scales", "sizes"] {
        if !is_given(call, slot) {
            call.put(slot, Arg::Absent);
        }
    }
    if call.has("axes") {
        call.set_ints("axes", &resolve_axes(&call.ints("axes")?, call.rank(0)?)?);
    }
    Ok(())
}

/// Opsets 11 and 12 want these two operands even when they go unused.
fn add_empty_operands(call: &mut Call<Fact>) -> Attempt<()> {
    for slot in ["roi", "scales"] {
        if (11..13).contains(&call.opset) && !call.has(slot) {
            call.set(slot, Tensor::vector::<f32>(Vec::new()));
        }
    }
    Ok(())
}

/// Before opset 11 there was one way to map coordinates and one way to round them.
fn setting<'a>(call: &'a Call<Fact>, name: &str, oldest: &'a str) -> Attempt<&'a str> {
    if call.opset < 11 {
        Ok(oldest)
    } else {
        call.text(name)
    }
}

fn stretches(call: &Call<Fact>) -> Attempt<Vec<Stretch>> {
    let shape = call.shape(0)?;
    let axes = resolve_axes(
        &call.ints_or("axes", (0..shape.len() as i64).collect())?,
        shape.len(),
    )?;
    if !is_given(call, "sizes") {
        require!(
            is_given(call, "scales"),
            "either `scales` or `sizes` is needed"
        );
        let scales = call.load::<f32>("scales")?;
        require!(
            scales.len() == axes.len(),
            "`scales` must have {} elements",
            axes.len()
        );
        require!(
            scales.iter().all(|&scale| scale > 0.0),
            "`scales` must be positive"
        );
        // Runtimes disagree on whether a crop shrinks the result.
        (setting(call, "coordinate_transformation_mode", "")? != "tf_crop_and_resize")
            .then_some(())
            .known()?;
        let stretch = |(axis, &scale): (usize, &f32)| {
            let extent = match shape[axis].as_i64() {
                Some(extent) => ((extent as f32 * scale) as i64).into(),
                None if scale.fract() == 0.0 => &shape[axis] * &(scale as i64).into(),
                None if [0.5, 0.25, 0.125].contains(&scale) => {
                    shape[axis].div_floor(&(scale.recip() as i64).into())
                }
                None => Dim::UNKNOWN,
            };
            Stretch {
                axis,
                extent,
                scale: Some(scale),
            }
        };
        return Ok(axes.into_iter().zip(scales.iter()).map(stretch).collect());
    }
    let sizes = match &call.get("sizes").known()?.unrounded {
        Some(sizes) => sizes.to_vec(),
        None => call.dims("sizes")?,
    };
    require!(
        sizes.len() == axes.len(),
        "`sizes` must have {} elements",
        axes.len()
    );
    let pick: fn(f32, f32) -> f32 = match call.text("keep_aspect_ratio_policy")? {
        "stretch" => {
            let stretch = |(axis, extent)| Stretch {
                axis,
                extent,
                scale: None,
            };
            return Ok(axes.into_iter().zip(sizes).map(stretch).collect());
        }
        "not_larger" => f32::min,
        "not_smaller" => f32::max,
        other => reject!("`keep_aspect_ratio_policy` cannot be {other:?}"),
    };
    let (shape, sizes) = (fixed(shape)?, fixed(&sizes)?);
    let ratios = axes
        .iter()
        .zip(sizes)
        .map(|(&axis, size)| size as f32 / shape[axis] as f32);
    let scale = ratios.reduce(pick).known()?;
    let stretch = |&axis: &usize| Stretch {
        axis,
        extent: ((shape[axis] as f32 * scale).round() as i64).into(),
        scale: Some(scale),
    };
    Ok(axes.iter().map(stretch).collect())
}

fn resized_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let mut shape = call.shape(0)?.to_vec();
    match stretches(call) {
        Err(Stop::Unknown) => shape.fill(Dim::UNKNOWN),
        stretches => stretches?
            .into_iter()
            .for_each(|stretch| shape[stretch.axis] = stretch.extent),
    }
    Ok(vec![shape])
}

/// Where in the input each position of the result lies, or `None` if a crop puts it outside.
fn sources(
    call: &Call<Fact>,
    (from, to): (usize, usize),
    scale: f32,
    crop: (f32, f32),
) -> Attempt<Vec<Option<f32>>> {
    let mode = setting(call, "coordinate_transformation_mode", "asymmetric")?;
    let (input, output, last) = (from as f32, to as f32, from as f32 - 1.0);
    let source = |position: usize| {
        let x = position as f32;

        Ok(Some(match mode {
            "pytorch_half_pixel" | "align_corners" if to == 1 => 0.0,
            "half_pixel" | "pytorch_half_pixel" => (x + 0.5) / scale - 0.5,
            "half_pixel_symmetric" => {
                let offset = input / 2.0 * (1.0 - output / (scale * input));
                (f64::from(offset) + f64::from(x + 0.5) / f64::from(scale) - 0.5) as f32
            }
            "align_corners" => x * last / (output - 1.0),
            "asymmetric" => x / scale,
            "tf_half_pixel_for_nn" => (x + 0.5) / scale,
            "tf_crop_and_resize" => {
                let span = (crop.1 - crop.0) * last;
                let source = crop.0 * last
                    + if to == 1 {
                        span / 2.0
                    } else {
                        x * span / (output - 1.0)
                    };
                return Ok((0.0..=last).contains(&source).then_some(source));
            }
            other => reject!("`coordinate_transformation_mode` cannot be {other:?}"),
        }))
    };
    (0..to).map(source).collect()
}

/// The input positions that make up one element of the result, with their weights.
fn taps(call: &Call<Fact>, source: f32, extent: usize, scale: f32) -> Attempt<Vec<(usize, f64)>> {
    let clamp = |position: i64| position.clamp(0, extent as i64 - 1) as usize;
    let a = call.float("cubic_coeff_a").unwrap_or(0.0);
    let cubic = |d: f64| match d {
        ..=1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
        _ => ((d - 5.0) * d + 8.0) * d * a - 4.0 * a,
    };
    let (support, weight): (f64, &dyn Fn(f64) -> f64) = match call.text("mode")? {
        "linear" | "bilinear" => (1.0, &|d| 1.0 - d),
        "cubic" => (2.0, &cubic),
        "nearest" => {
            // Dividing by a rounded scale can leave an exact tie just off one half.
            let is_tie = (source - source.floor() - 0.5).abs() <= 1e-6;
            let nearest = match setting(
                call,
                "nearest_mode",
                if scale < 1.0 { "ceil" } else { "floor" },
            )? {
                "round_prefer_floor" => {
                    if is_tie {
                        source.floor()
                    } else {
                        source.round()
                    }
                }
                "round_prefer_ceil" => {
                    if is_tie {
                        source.ceil()
                    } else {
                        source.round()
                    }
                }
                "floor" => source.floor(),
                "ceil" => source.ceil(),
                other => reject!("`nearest_mode` cannot be {other:?}"),
            };
            return Ok(vec![(clamp(nearest as i64), 1.0)]);
        }
        other => reject!("`mode` cannot be {other:?}"),
    };
    let (antialias, inside_only) = (
        call.int_or("antialias", 0)? != 0,
        call.int_or("exclude_outside", 0)? != 0,
    );
    let (source, width) = (
        f64::from(source),
        if antialias {
            f64::from(scale.recip().max(1.0))
        } else {
            1.0
        },
    );
    let near = (source - support * width).ceil() as i64..=(source + support * width).floor() as i64;
    let mut taps: Vec<_> = near
        .filter(|&position| !inside_only || clamp(position) as i64 == position)
        .map(|position| {
            (
                clamp(position),
                weight((position as f64 - source).abs() / width),
            )
        })
        .filter(|tap| tap.1 != 0.0)
        .collect();
    let total: f64 = taps.iter().map(|tap| tap.1).sum();
    taps.iter_mut().for_each(|tap| tap.1 /= total);
    Ok(taps)
}

fn resize(call: &Call<Fact>, out: &Expected) -> Results {
    let is_exact =
        out.dtype.is_float() || call.text("mode")? == "nearest" && out.dtype.bits() <= 32;
    require!(
        is_exact,
        "the evaluator does not resize {} in this mode",
        out.dtype
    );
    let (mut values, mut shape, stretches) =
        (call.floats(0)?, call.extents(0)?.to_vec(), stretches(call)?);
    if checked_size(&out.shape)? == 0 {
        return out.filled::<f64>(Vec::new());
    }
    require!(!values.is_empty(), "there is nothing to resize");
    let (roi, outside) = (
        call.load::<f32>("roi").unwrap_or_default(),
        call.float("extrapolation_value").unwrap_or(0.0),
    );
    for (index, &Stretch { axis, scale, .. }) in stretches.iter().enumerate() {
        let (from, to) = (shape[axis], out.shape[axis]);
        let scale = scale.unwrap_or(to as f32 / from as f32);
        let crop = roi
            .get(index)
            .copied()
            .zip(roi.get(stretches.len() + index).copied())
            .unwrap_or((0.0, 1.0));
        ensure_supported!(
            from != to || from == 1 || scale == 1.0,
            "the evaluator does not support a scale that changes no extent, as runtimes differ"
        );
        if scale == 1.0 && crop == (0.0, 1.0) {
            continue;
        }
        let taps = |source: Option<f32>| {
            source
                .map(|source| taps(call, source, from, scale))
                .transpose()
        };
        let taps: Vec<_> = sources(call, (from, to), scale, crop)?
            .into_iter()
            .map(taps)
            .collect::<Attempt<_>>()?;
        checked_size(&[values.len() / from, to])?;
        values = strided::map_lines(&values, &shape, axis, to, &mut |line, result| {
            let blend =
                |taps: &Vec<(usize, f64)>| taps.iter().map(|&(at, weight)| line[at] * weight).sum();
            result.extend(taps.iter().map(|taps| taps.as_ref().map_or(outside, blend)));
        });
        shape[axis] = to;
    }
    out.filled(values)
}
