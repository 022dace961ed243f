//! Operators that rescale elements by statistics of their neighbours.

use super::prelude::*;
use super::reduction::log_sum_exp;
use super::unary::TRANSCENDENTAL;
use crate::ops::definition::Evaluate;

/// Before opset 13 these flatten their operand at `axis`, and work on the rows of that matrix.
const fn softmax(name: &'static str, kernel: Evaluate) -> Definition {
    Definition::new(name, shape_with_axis, kernel)
        .formula(line_formula)
        .safe_if(has_constant_settings)
        .along_axis()
        .axes(|_| Ok(&[Role::Names("axis")]))
        .flops(TRANSCENDENTAL + 4.0)
        .averages()
        .tames()
        .portable(|call| {
            let is_last =
                || Ok::<_, Stop>(call.int("axis")? == -1 || call.axis()? + 1 == call.rank(0)?);
            call.opset >= 13 || is_last().unwrap_or(false)
        })
}

pub(super) fn softmax_in_place(line: &mut [f64]) {
    let peak = line.iter().copied().fold(f64::LEAST, f64::larger);
    line.iter_mut().for_each(|x| *x = libm::exp(*x - peak));
    let total: f64 = line.iter().sum();
    line.iter_mut().for_each(|x| *x /= total);
}

pub(super) const FAMILY: &[Definition] = &[
    softmax("Softmax", |call, out| {
        along_axis(call, out, &mut |line, result| {
            result.extend(line);
            softmax_in_place(result);
        })
    }),
    softmax("LogSoftmax", |call, out| {
        along_axis(call, out, &mut |line, result| {
            let peak = line.iter().copied().fold(f64::LEAST, f64::larger);
            result.extend(line.iter().map(|x| x - peak));
            let total = log_sum_exp(result);
            result.iter_mut().for_each(|x| *x -= total);
        })
    }),
    softmax("Hardmax", |call, out| {
        along_axis(call, out, &mut |line, result| {
            let best = (0..line.len()).reduce(|best, index| {
                if line[index] > line[best] {
                    index
                } else {
                    best
                }
            });
            result.extend((0..line.len()).map(|index| f64::from(Some(index) == best)));
        })
    })
    .step(),
    Definition::new("BatchNormalization", batch_shapes, batch)
        .formula(batch_formula)
        .axes(|call| {
            // In training it takes statistics over all the other axes.
            (call.results == 1 && !call.flag("training_mode")? && call.flag("spatial")?)
                .then_some(())
                .known()?;
            Ok(&[Role::Channels])
        })
        .noise(Noise::Kept)
        .tacit(&["spatial", "training_mode"])
        .flops(2.0)
        .portable(|call| call.opset >= 14 || call.results == 1),
    Definition::new("InstanceNormalization", same_shape, |call, out| {
        grouped(call, out, *out.shape.get(1).known()?, "B")
    })
    .formula(|algebra, call, Typed { out, .. }| {
        grouped_formula(algebra, call, out, planes(out)?.1, "B")
    })
    .axes(|_| Ok(&[Role::Channels, Role::Planes]))
    .averages()
    .tames()
    .flops(7.0),
    Definition::new("GroupNormalization", same_shape, |call, out| {
        grouped(
            call,
            out,
            usize::try_from(call.int("num_groups")?).unwrap_or(0),
            "bias",
        )
    })
    .formula(|algebra, call, Typed { out, .. }| {
        let groups = usize::try_from(call.int("num_groups")?).unwrap_or(0);
        grouped_formula(algebra, call, out, groups, "bias")
    })
    .axes(|_| Ok(&[Role::Channels, Role::Planes]))
    .averages()
    .tames()
    .flops(7.0),
    Definition::new("LayerNormalization", layer_shapes, layer)
        .formula(|algebra, call, typed| trailing_formula(algebra, call, &typed.out, true))
        .safe_if(|call| {
            let row = &call.shape(0)?[call.axis()?..];
            let is_row = |own: &Fact| own.ty.shape().is_some_and(|own| always_agree(own, row));
            Ok(is_never_empty(row) && call.operands().skip(1).all(is_row))
        })
        .optional_results()
        .dtype(|call| call.named_dtype("stash_type"))
        .along_axis()
        .axes(|_| {
            Ok(&[
                Role::StartsTrailing("axis"),
                Role::Broadcast("Scale"),
                Role::Broadcast("B"),
            ])
        })
        .exported(|call| count_axis_back(call).and_then(|()| add_zero_bias(call)))
        .averages()
        .tames()
        .flops(7.0),
    Definition::new("RMSNormalization", shape_with_axis, root_mean_square)
        .formula(|algebra, call, typed| trailing_formula(algebra, call, &typed.out, false))
        .along_axis()
        .axes(|_| Ok(&[Role::StartsTrailing("axis"), Role::Broadcast("scale")]))
        .exported(count_axis_back)
        .averages()
        .tames()
        .flops(4.0),
    Definition::new("LpNormalization", shape_with_axis, unit_length)
        .along_axis()
        .axes(|_| Ok(&[Role::Names("axis")]))
        .averages()
        .tames()
        .flops(3.0),
    Definition::new("MeanVarianceNormalization", same_shape, mean_variance)
        .averages()
        .tames()
        .flops(6.0),
    Definition::new("LRN", same_shape, local_response)
        .averages()
        .tames()
        .flops(3.0 * TRANSCENDENTAL),
];

/// Engines take the number of axes that are normalized from this.
fn count_axis_back(call: &mut Call<Fact>) -> Attempt<()> {
    let axis = call.axis()? as i64 - call.rank(0)? as i64;
    call.set("axis", Tensor::scalar(axis));
    Ok(())
}

fn add_zero_bias(call: &mut Call<Fact>) -> Attempt<()> {
    if !call.has("B") {
        let zero = cast(&Tensor::scalar(0f32), call.dtype(1)?)?;
        call.set("B", movement::broadcast(&zero, call.extents(1)?)?);
    }
    Ok(())
}

fn shape_with_axis(call: &Call<Fact>) -> Attempt<Shapes> {
    call.axis()?;
    same_shape(call)
}

/// A shape of the operand whose middle axis is the one that is worked along.
fn lines(call: &Call<Fact>, out: &Expected) -> Attempt<[usize; 3]> {
    let (outer, extent, inner) = strided::around(&out.shape, call.axis()?);
    Ok(if call.opset < 13 {
        [outer, extent * inner, 1]
    } else {
        [outer, extent, inner]
    })
}

/// Each element is an uninterpreted function of its line and its place in it.
fn line_formula(algebra: &mut Algebra, call: &Call<Fact>, typed: &Typed) -> Symbols {
    let (function, shape) = (
        algebra.function(&call.op.name().name),
        lines(call, &typed.out)?,
    );
    Ok(strided::map_lines(
        &call.symbols(0)?,
        &shape,
        1,
        shape[1],
        &mut |line, result| {
            result.extend((0..line.len()).map(|place| function.with(place).of(line)));
        },
    ))
}

fn along_axis(
    call: &Call<Fact>,
    out: &Expected,
    change: &mut dyn FnMut(&[f64], &mut Vec<f64>),
) -> Results {
    let shape = lines(call, out)?;
    out.filled(strided::map_lines(
        &call.load(0)?,
        &shape,
        1,
        shape[1],
        change,
    ))
}

/// The mean and the variance.
fn moments(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.clone().count() as f64;
    let mean = values.clone().sum::<f64>() / count;
    (
        mean,
        values.map(|x| (x - mean) * (x - mean)).sum::<f64>() / count,
    )
}

/// Gives each run of `length` elements a mean of 0 and a variance of 1.
/// Returns the mean and the inverse standard deviation of each.
fn standardize(values: &mut [f64], length: usize, epsilon: f64) -> (Vec<f64>, Vec<f64>) {
    let run = |run: &mut [f64]| {
        let (mean, variance) = moments(run.iter().copied());
        let inverse = 1.0 / (variance + epsilon).sqrt();
        run.iter_mut().for_each(|x| *x = (*x - mean) * inverse);
        (mean, inverse)
    };
    values.chunks_exact_mut(length.max(1)).map(run).unzip()
}

/// The numbers of images, of channels, and of elements in a plane.
fn planes(out: &Expected) -> Attempt<(usize, usize, usize)> {
    require!(
        out.shape.len() >= 2,
        "the operand must have at least 2 axes"
    );
    Ok(strided::around(&out.shape, 1))
}

fn per_channel(call: &Call<Fact>, slot: &str, channels: usize) -> Attempt<Vec<f64>> {
    require!(
        call.extents(slot)? == [channels],
        "`{slot}` must have the shape [{channels}]"
    );
    call.floats(slot)
}

fn batch_shapes(call: &Call<Fact>) -> Attempt<Shapes> {
    let shape = call.shape(0)?;
    if let (Some(channels), Ok([given])) = (shape.get(1), call.shape("scale")) {
        agreed(channels, given, "the channels of the input and of `scale`")?;
    }
    let mut shapes = vec![shape.to_vec()];
    shapes.extend(
        call.shape("input_mean")
            .into_iter()
            .flat_map(|mean| [mean.to_vec(), mean.to_vec()]),
    );
    Ok(shapes)
}

fn batch(call: &Call<Fact>, out: &Expected) -> Results {
    let (images, channels, plane) = planes(out)?;
    let [scale, bias, mean, variance] =
        ["scale", "B", "input_mean", "input_var"].map(|slot| per_channel(call, slot, channels));
    let (scale, bias, mut mean, mut variance) = (scale?, bias?, mean?, variance?);
    let (mut values, epsilon) = (call.floats(0)?, call.float("epsilon")?);
    let mut running = Vec::new();
    if call.flag("training_mode")? {
        let of_channel = |channel: usize| {
            let planes =
                (0..images).map(|image| &values[(image * channels + channel) * plane..][..plane]);
            moments(planes.flatten().copied())
        };
        let (own_mean, own_variance): (Vec<_>, Vec<_>) = (0..channels).map(of_channel).unzip();
        let (momentum, dtype) = (call.float("momentum")?, call.dtype("input_mean")?);
        for (old, new) in [(&mean, &own_mean), (&variance, &own_variance)] {
            let blend = old
                .iter()
                .zip(new)
                .map(|(old, new)| old * momentum + new * (1.0 - momentum));
            running.push(f64::store(dtype, &[channels], blend.collect())?);
        }
        (mean, variance) = (own_mean, own_variance);
    }
    for (plane, c) in values
        .chunks_exact_mut(plane.max(1))
        .zip((0..channels).cycle())
    {
        let factor = scale[c] / (variance[c] + epsilon).sqrt();
        plane
            .iter_mut()
            .for_each(|x| *x = (*x - mean[c]) * factor + bias[c]);
    }
    Ok([out.filled(values)?, running].concat())
}

fn group_length(out: &Expected, groups: usize) -> Attempt<usize> {
    let (_, channels, plane) = planes(out)?;
    require!(
        groups > 0 && channels % groups == 0,
        "{channels} channels do not divide into {groups} groups"
    );
    Ok(channels / groups * plane)
}

/// For each element of the result, that of an operand which has one for each channel.
fn channel_symbols(call: &Call<Fact>, out: &Expected, slot: &str) -> Symbols {
    let (images, channels, plane) = planes(out)?;
    per_channel(call, slot, channels)?;
    formula::spread(
        &call.tensor(slot)?.reshaped(&[channels, 1])?,
        &[images, channels, plane],
    )
}

/// `x / sqrt(variance + epsilon)`
fn deviations(algebra: &mut Algebra, x: Symbol, variance: Symbol, epsilon: Symbol) -> Symbol {
    let root = algebra.function("Sqrt").of(&[variance + epsilon]);
    algebra.over(x, root)
}

/// Each run of `length` elements over the root of its mean square, once it is centred if `centres`.
fn standardized(algebra: &mut Algebra, call: &Call<Fact>, length: usize, centres: bool) -> Symbols {
    let (epsilon, mut symbols) = (algebra.number(call.float("epsilon")?), call.symbols(0)?);
    for run in symbols.chunks_exact_mut(length.max(1)) {
        if !algebra.is_exact() {
            let function = algebra
                .function("standardized")
                .with((centres, epsilon, &*run));
            run.iter_mut().for_each(|x| *x = function.of(&[*x]));
            continue;
        }
        let mean = if centres {
            algebra.mean(run, length)
        } else {
            Symbol::ZERO
        };
        let squares = Vec::from_iter(run.iter().map(|&x| (x - mean) * (x - mean)));
        let variance = algebra.mean(&squares, length);
        run.iter_mut()
            .for_each(|x| *x = deviations(algebra, *x - mean, variance, epsilon));
    }
    Ok(symbols)
}

fn affine(algebra: &mut Algebra, xs: &[Symbol], scale: &[Symbol], bias: &[Symbol]) -> Symbols {
    Ok((0..xs.len())
        .map(|at| algebra.affine(xs[at], scale[at], bias[at]))
        .collect())
}

fn batch_formula(algebra: &mut Algebra, call: &Call<Fact>, Typed { out, .. }: &Typed) -> Symbols {
    (!call.flag("training_mode")?).then_some(()).known()?;
    let of = |slot| channel_symbols(call, out, slot);
    let (means, variances) = (of("input_mean")?, of("input_var")?);
    let (epsilon, mut symbols) = (algebra.number(call.float("epsilon")?), call.symbols(0)?);
    for ((x, mean), variance) in symbols.iter_mut().zip(means).zip(variances) {
        let given = [*x, mean, variance, epsilon];
        *x = algebra.compound("batch", &given, |own| {
            deviations(own, *x - mean, variance, epsilon)
        });
    }
    affine(algebra, &symbols, &of("scale")?, &of("B")?)
}

fn grouped_formula(
    algebra: &mut Algebra,
    call: &Call<Fact>,
    out: &Expected,
    groups: usize,
    bias: &str,
) -> Symbols {
    let symbols = standardized(algebra, call, group_length(out, groups)?, true)?;
    let of = |slot| channel_symbols(call, out, slot);
    affine(algebra, &symbols, &of("scale")?, &of(bias)?)
}

fn trailing_formula(
    algebra: &mut Algebra,
    call: &Call<Fact>,
    out: &Expected,
    centres: bool,
) -> Symbols {
    require_broadcasts_to(call, call.slot_name(1), call.shape(0)?)?;
    let symbols = standardized(
        algebra,
        call,
        out.shape[call.axis()?..].iter().product(),
        centres,
    )?;
    let scale = call.spread(1, &out.shape, Symbol::ONE)?;
    affine(
        algebra,
        &symbols,
        &scale,
        &call.spread("B", &out.shape, Symbol::ZERO)?,
    )
}

fn grouped(call: &Call<Fact>, out: &Expected, groups: usize, bias: &str) -> Results {
    let ((_, channels, plane), length) = (planes(out)?, group_length(out, groups)?);
    let (scale, bias) = (
        per_channel(call, "scale", channels)?,
        per_channel(call, bias, channels)?,
    );
    let mut values = call.floats(0)?;
    standardize(&mut values, length, call.float("epsilon")?);
    for (plane, c) in values
        .chunks_exact_mut(plane.max(1))
        .zip((0..channels).cycle())
    {
        plane.iter_mut().for_each(|x| *x = *x * scale[c] + bias[c]);
    }
    out.filled(values)
}

fn layer_shapes(call: &Call<Fact>) -> Attempt<Shapes> {
    let shape = call.shape(0)?;
    require_broadcasts_to(call, "Scale", shape)?;
    require_broadcasts_to(call, "B", shape)?;
    let mut statistics = shape.to_vec();
    statistics[call.axis()?..].fill(1.into());
    Ok(vec![shape.to_vec(), statistics.clone(), statistics])
}

/// Combines each value with an operand that broadcasts to it, if the operand is there.
fn adjusted(
    call: &Call<Fact>,
    slot: &str,
    values: Vec<f64>,
    combine: fn(f64, f64) -> f64,
) -> Attempt<Vec<f64>> {
    let Ok(operand) = call.tensor(slot) else {
        return Ok(values);
    };
    require_broadcasts_to(call, slot, call.shape(0)?)?;
    let shape = call.extents(0)?;
    Ok(strided::zip(
        (&values, shape),
        (&operand.to_f64s()?, operand.shape()),
        shape,
        combine,
    ))
}

fn layer(call: &Call<Fact>, out: &Expected) -> Results {
    let mut values = call.floats(0)?;
    let length = out.shape[call.axis()?..].iter().product();
    let (means, inverses) = standardize(&mut values, length, call.float("epsilon")?);
    let scaled = adjusted(call, "Scale", values, f64::times)?;
    let mut results = out.filled(adjusted(call, "B", scaled, f64::plus)?)?;
    let shape = fixed(&layer_shapes(call)?[1])?;
    for statistic in [means, inverses].into_iter().take(call.results - 1) {
        results.push(f64::store(
            call.named_dtype("stash_type")?,
            &shape,
            statistic,
        )?);
    }
    Ok(results)
}

fn root_mean_square(call: &Call<Fact>, out: &Expected) -> Results {
    let (mut values, epsilon) = (call.floats(0)?, call.float("epsilon")?);
    let length: usize = out.shape[call.axis()?..].iter().product();
    for run in values.chunks_exact_mut(length.max(1)) {
        let root = (run.iter().map(|x| x * x).sum::<f64>() / length as f64 + epsilon).sqrt();
        run.iter_mut().for_each(|x| *x /= root);
    }
    out.filled(adjusted(call, "scale", values, f64::times)?)
}

/// Unlike the other norms, this adds its epsilon after the root.
fn mean_variance(call: &Call<Fact>, out: &Expected) -> Results {
    let (x, epsilon) = (call.tensor(0)?, call.float("epsilon").unwrap_or(1e-9));
    let axes = resolve_axes(&call.ints("axes")?, x.rank())?;
    let (reduced, kept): (Vec<_>, Vec<_>) =
        (0..x.rank()).partition(|axis| axes.is_empty() || axes.contains(axis));
    let length: usize = reduced.iter().map(|&axis| x.shape()[axis]).product();
    let order = [kept, reduced].concat();
    let grouped = movement::transposed(x, &order)?;
    let mut values = grouped.to_f64s()?;
    for run in values.chunks_exact_mut(length.max(1)) {
        let (mean, variance) = moments(run.iter().copied());
        let deviation = variance.sqrt() + epsilon;
        run.iter_mut().for_each(|x| *x = (*x - mean) / deviation);
    }
    let mut back = Vec::from_iter(0..x.rank());
    back.sort_by_key(|&position| order[position]);
    let result = f64::store(out.dtype, grouped.shape(), values)?;
    Ok(vec![movement::transposed(&result, &back)?])
}

fn unit_length(call: &Call<Fact>, out: &Expected) -> Results {
    let norm: fn(&[f64]) -> f64 = match call.int("p")? {
        1 => |line| line.iter().map(|x| x.abs()).sum(),
        2 => |line| line.iter().map(|x| x * x).sum::<f64>().sqrt(),
        other => reject!("`p` cannot be {other}"),
    };
    let axis = call.axis()?;
    out.filled(strided::map_lines(
        &call.load(0)?,
        &out.shape,
        axis,
        out.shape[axis],
        &mut |line, result| {
            let length = norm(line);
            result.extend(
                line.iter()
                    .map(|x| if length == 0.0 { 0.0 } else { x / length }),
            );
        },
    ))
}

fn local_response(call: &Call<Fact>, out: &Expected) -> Results {
    let ((_, channels, _), size) = (planes(out)?, call.int("size")?);
    require!(size >= 1, "`size` cannot be {size}");
    let (alpha, beta, bias, size) = (
        call.float("alpha")?,
        call.float("beta")?,
        call.float("bias")?,
        size as usize,
    );
    out.filled(strided::map_lines(
        &call.load::<f64>(0)?,
        &out.shape,
        1,
        channels,
        &mut |line, result| {
            result.extend(line.iter().enumerate().map(|(c, x)| {
                let near = &line[c.saturating_sub((size - 1) / 2)..channels.min(c + size / 2 + 1)];
                x / libm::pow(
                    bias + alpha / size as f64 * near.iter().map(|x| x * x).sum::<f64>(),
                    beta,
                )
            }));
        },
    ))
}
