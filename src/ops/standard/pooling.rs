//! Pools over windows and over whole planes.

use super::prelude::*;
use super::window::{Padding, Window};
use crate::error::ensure_supported;
use crate::kernels::WindowAxis;
use crate::kernels::pooling::tuned::{Processor, Reduction};
use crate::kernels::pooling::{Windows, reference};
use crate::ops::definition::Evaluate;

const fn windowed(name: &'static str, kernel: Evaluate) -> Definition {
    Definition::new(name, pooled_shapes, kernel)
        .normalize(|call| {
            let window = Window::of(call, None)?;
            let pads = unambiguous(&window).and_then(|()| window.pads(&call.shape(0)?[2..]));
            window.spell_out(call, pads)
        })
        .work(Work::Counted(|call, result, count| {
            Ok(count(result) * count(&call.dims("kernel_shape")?))
        }))
        .averages()
        .strict_rank()
        .disputed_if(|call| may_drop_a_window(call) || rounds_up_to_no_window(call))
        // An older inference would contradict the extents that the model declares.
        .since(
            |call| match may_drop_a_window(call) && has_fixed_plane(call) {
                true => 22,
                false => 0,
            },
        )
        .tacit(&["auto_pad", "storage_order"])
}

const fn global(name: &'static str, kernel: Evaluate) -> Definition {
    Definition::new(name, global_shape, kernel)
        .work(Work::PerOperand(1.0))
        .averages()
}

/// Runtimes disagree on the maximum of minus infinities: some start from the least finite number.
const fn picking(definition: Definition) -> Definition {
    definition.passes(|_| Care::ALL).folds_if(|call| {
        !call
            .floats(0)
            .is_ok_and(|all| all.contains(&f64::NEG_INFINITY))
    })
}

pub(super) const FAMILY: &[Definition] = &[
    picking(windowed("MaxPool", max))
        .formula(|algebra, call, Typed { out, .. }| {
            each_window(call, &max_axes(call, out)?, |taps, _| algebra.largest(taps))
        })
        .needs(|call, _| Care::STEP.when(call.results > 1))
        .optional_results_if(|call| !may_skip_elements(call))
        .tuned(|call, out, processor| {
            tuned_windows(call, &max_axes(call, out)?, processor, Reduction::Max)
        }),
    windowed("AveragePool", |call, out| {
        let count_pads = call.flag("count_include_pad")?;
        out.filled(reference::average(
            &call.load(0)?,
            planes(out),
            &slide(call, out)?,
            count_pads,
        ))
    })
    .formula(|algebra, call, Typed { out, .. }| {
        let (counts_pads, axes) = (call.flag("count_include_pad")?, slide(call, out)?);
        require!(
            counts_pads || !axes.iter().any(misses),
            "a window has no element to average"
        );
        each_window(call, &axes, |taps, padded| {
            algebra.mean(taps, if counts_pads { padded } else { taps.len() })
        })
    })
    .tuned(|call, out, processor| {
        tuned_windows(call, &slide(call, out)?, processor, Reduction::Average)
    })
    .tacit(&["auto_pad", "dilations"]),
    windowed("LpPool", |call, out| {
        out.filled(reference::norm(
            &call.load(0)?,
            planes(out),
            &slide(call, out)?,
            call.float("p")?,
        ))
    })
    .formula(|algebra, call, typed| norm_formula(algebra, call, &slide(call, &typed.out)?)),
    global("GlobalAveragePool", |call, out| {
        out.filled(reference::average(
            &call.load(0)?,
            planes(out),
            &whole_plane(call)?,
            false,
        ))
    })
    .formula(|algebra, call, _| {
        each_window(call, &whole_plane(call)?, |taps, count| {
            algebra.mean(taps, count)
        })
    })
    .tuned(|call, _, processor| tuned_planes(call, processor, Reduction::Average)),
    picking(global("GlobalMaxPool", |call, out| {
        let peaks = reference::max(&call.load(0)?, planes(out), &whole_plane(call)?);
        out.filled(peaks.iter().map(|peak| peak.0).collect())
    }))
    .formula(|algebra, call, _| {
        each_window(call, &whole_plane(call)?, |taps, _| algebra.largest(taps))
    })
    .tuned(|call, _, processor| tuned_planes(call, processor, Reduction::Max)),
    global("GlobalLpPool", |call, out| {
        out.filled(reference::norm(
            &call.load(0)?,
            planes(out),
            &whole_plane(call)?,
            call.float("p")?,
        ))
    })
    .formula(|algebra, call, _| norm_formula(algebra, call, &whole_plane(call)?)),
];

/// Runtimes disagree on whether dilation counts when `auto_pad` works out a pool's pads.
fn unambiguous(window: &Window) -> Attempt<()> {
    let is_dilated = window.dilations.iter().any(|&dilation| dilation > 1);
    (!is_dilated || matches!(window.padding, Padding::Given(_)))
        .then_some(())
        .known()
}

/// Whether `auto_pad` may come to a negative pad. ONNX Runtime takes one only with the indices.
fn may_skip_elements(call: &Call<Fact>) -> bool {
    Window::of(call, None).is_ok_and(|window| {
        matches!(window.padding, Padding::Same { .. })
            && (0..window.kernel.len()).any(|axis| window.strides[axis] > window.reach(axis))
    })
}

/// Whether rounding up can give a last window that starts past the input. Runtimes drop it, and
/// before opset 22 ONNX's inference counts it.
fn may_drop_a_window(call: &Call<Fact>) -> bool {
    let overhangs = || -> Attempt<bool> {
        let kernel = call.ints("kernel_shape")?;
        let strides = call.ints_or("strides", Vec::new())?;
        let pads = call.ints_or("pads", vec![0; 2 * kernel.len()])?;
        let mut axes = kernel
            .iter()
            .zip(&strides)
            .zip(pads.iter().skip(kernel.len()));
        Ok(call.text("auto_pad")?.starts_with("SAME")
            || axes.any(|((kernel, stride), after)| stride.saturating_add(*after) > *kernel))
    };
    call.opset < 22 && call.flag("ceil_mode").unwrap_or(false) && overhangs().unwrap_or(true)
}

/// Whether an axis is too short for any window. ONNX's inference may still round up to one.
fn rounds_up_to_no_window(call: &Call<Fact>) -> bool {
    let is_empty = |shapes: Shapes| shapes[0][2..].iter().any(|extent| extent.is(0));
    call.flag("ceil_mode").unwrap_or(false) && pooled_shapes(call).is_ok_and(is_empty)
}

fn has_fixed_plane(call: &Call<Fact>) -> bool {
    let is_fixed = |extent: &Dim| extent.as_usize().is_some();
    (call.shape(0)).is_ok_and(|shape| shape.iter().skip(2).all(is_fixed))
}

fn pooled_shapes(call: &Call<Fact>) -> Attempt<Shapes> {
    let (window, shape) = (Window::of(call, None)?, call.shape(0)?);
    let mut counts = window.counts(&shape[2..]);
    if unambiguous(&window).is_err() {
        counts.fill(Dim::UNKNOWN);
    }
    Ok(vec![[&shape[..2], &counts].concat(); call.results])
}

fn global_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let mut shape = call.shape(0)?.to_vec();
    require!(
        shape.len() >= 3,
        "the operand must have at least 3 axes, not {}",
        shape.len()
    );
    shape[2..].fill(1.into());
    Ok(vec![shape])
}

fn planes(out: &Expected) -> usize {
    out.shape[0] * out.shape[1]
}

fn slide(call: &Call<Fact>, out: &Expected) -> Attempt<Vec<WindowAxis>> {
    let window = Window::of(call, None)?;
    let pads = window.pads(&call.shape(0)?[2..])?;
    Ok(window.axes(&call.extents(0)?[2..], &out.shape[2..], &pads))
}

fn whole_plane(call: &Call<Fact>) -> Attempt<[WindowAxis; 1]> {
    let size = call.extents(0)?[2..].iter().product();
    Ok([WindowAxis {
        input: size,
        output: 1,
        kernel: size,
        stride: 1,
        dilation: 1,
        pad_before: 0,
        pad_after: 0,
    }])
}

/// Reduces the elements under each window. `reduce` is also told how many taps lie on them or on padding.
fn each_window(
    call: &Call<Fact>,
    axes: &[WindowAxis],
    mut reduce: impl FnMut(&[Symbol], usize) -> Symbol,
) -> Symbols {
    let (input, planes) = (call.symbols(0)?, call.extents(0)?[..2].iter().product());
    Ok(reference::pool(planes, axes, |start, window| {
        let taps = window.offsets.iter().map(|offset| input[start + offset]);
        reduce(&Vec::from_iter(taps), window.padded_taps as usize)
    }))
}

/// A zero adds nothing to a norm.
fn norm_formula(algebra: &mut Algebra, call: &Call<Fact>, axes: &[WindowAxis]) -> Symbols {
    let norm = algebra.function("norm").with(call.int("p")?);
    each_window(call, axes, |taps, _| {
        norm.of(&Vec::from_iter(
            taps.iter().copied().filter(|&tap| tap != Symbol::ZERO),
        ))
    })
}

fn tuned_windows(
    call: &Call<Fact>,
    axes: &[WindowAxis],
    processor: Processor,
    reduction: Reduction,
) -> Attempt<Vec<f32>> {
    let count_pads = call.int_or("count_include_pad", 0)? != 0;
    // The axes are pooled from the last to the first, so what lies between may outgrow both ends.
    let most = axes.iter().map(|axis| axis.input.max(axis.output));
    checked_size(
        &call.extents(0)?[..2]
            .iter()
            .copied()
            .chain(most)
            .collect::<Vec<_>>(),
    )?;
    let windows: Vec<_> = axes
        .iter()
        .map(|axis| Windows::sliding(axis, count_pads))
        .collect();
    Ok(processor.pool(reduction, &call.tensor(0)?.values()?, &windows))
}

fn tuned_planes(
    call: &Call<Fact>,
    processor: Processor,
    reduction: Reduction,
) -> Attempt<Vec<f32>> {
    let [plane] = whole_plane(call)?;
    Ok(processor.global(reduction, &call.tensor(0)?.values()?, plane.input))
}

/// Whether some window covers only padding.
fn misses(axis: &WindowAxis) -> bool {
    (0..axis.output).any(|window| axis.taps_on_input(window).is_empty())
}

fn max_axes(call: &Call<Fact>, out: &Expected) -> Attempt<Vec<WindowAxis>> {
    let axes = slide(call, out)?;
    ensure_supported!(
        !axes.iter().any(misses),
        "the evaluator does not support a window that covers only padding, as runtimes differ"
    );
    Ok(axes)
}

fn max(call: &Call<Fact>, out: &Expected) -> Results {
    let peaks = reference::max(&call.load(0)?, planes(out), &max_axes(call, out)?);
    let mut results = out.filled(peaks.iter().map(|peak| peak.0).collect())?;
    if call.results > 1 {
        let spatial = &call.extents(0)?[2..];
        let (size, is_column_major) = (
            spatial.iter().product::<usize>(),
            call.flag("storage_order")?,
        );
        let index = |&(_, offset): &(f64, usize)| {
            if !is_column_major || size == 0 {
                return offset as i64;
            }
            let along = strided::coordinates(spatial, offset % size)
                .into_iter()
                .zip(spatial)
                .rev();
            along.fold(offset / size, |index, (at, extent)| index * extent + at) as i64
        };
        results.push(Tensor::new(&out.shape, peaks.iter().map(index).collect())?);
    }
    Ok(results)
}
