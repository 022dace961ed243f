//! Conversions between reals and quantized integers, and products of the latter.

use super::prelude::*;
use super::{convolution, matrix};
use crate::error::{ensure_supported, unsupported};
use crate::kernels::convolution::convolve;

pub(super) const FAMILY: &[Definition] = &[
    Definition::new("QuantizeLinear", quantized_shape, quantize)
        .formula(conversion_formula)
        .dtype(|call| output_dtype(call, quantized_dtype(call)))
        .normalize(|call| normalize(call, quantized_dtype(call)))
        .axes(scaled_axis)
        .marks_weights()
        .reach(|_| Reach::Quantized)
        .since(first_opset_for_scales)
        .exported(drop_idle_axis)
        .tacit(&["block_size", "output_dtype", "precision", "saturate"])
        .flops(4.0),
    Definition::new("DequantizeLinear", quantized_shape, dequantize)
        .formula(conversion_formula)
        .dtype(|call| output_dtype(call, call.dtype(1)))
        .normalize(|call| normalize(call, call.dtype(1)))
        // Quantized weights stay quantized: runtimes turn the group around them into integer kernels.
        .folds_if(|_| false)
        .axes(scaled_axis)
        .marks_weights()
        .reach(|_| Reach::Quantized)
        .since(first_opset_for_scales)
        .exported(drop_idle_axis)
        .tacit(&["block_size", "output_dtype"])
        .flops(2.0),
    Definition::new(
        "DynamicQuantizeLinear",
        dynamic_shapes,
        quantize_dynamically,
    )
    .reach(|_| Reach::Quantized)
    .flops(6.0),
    Definition::new(
        "MatMulInteger",
        |call| matrix::product_shape(call.shape(0)?, call.shape(1)?),
        |call, out| out.filled(integer_product(call, out, [(0, 2), (1, 3)])?),
    )
    .work(Work::Counted(matrix::WORK)),
    Definition::new(
        "QLinearMatMul",
        |call| matrix::product_shape(call.shape(0)?, call.shape(3)?),
        |call, out| {
            requantize(
                call,
                out,
                integer_product(call, out, [(0, 2), (3, 5)])?,
                out.shape.len().saturating_sub(1),
            )
        },
    )
    .work(Work::Counted(matrix::WORK)),
    Definition::new(
        "ConvInteger",
        |call| convolution::convolved_shape(call, "w"),
        |call, out| out.filled(integer_convolution(call, out)?),
    )
    .normalize(|call| convolution::normalize(call, "w"))
    .tacit(&["auto_pad"])
    .work(Work::Counted(convolution::WORK)),
    Definition::new(
        "QLinearConv",
        |call| convolution::convolved_shape(call, "w"),
        |call, out| requantize(call, out, integer_convolution(call, out)?, 1),
    )
    .normalize(|call| convolution::normalize(call, "w"))
    .tacit(&["auto_pad"])
    .work(Work::Counted(convolution::WORK)),
];

/// Before opset 13 a tensor has one scale.
fn first_opset_for_scales(call: &Call<Fact>) -> i64 {
    if call.get(1).is_some_and(|scale| scale.ty.size().is(1)) {
        10
    } else {
        13
    }
}

fn quantized_dtype(call: &Call<Fact>) -> Attempt<DType> {
    if call.has(2) {
        call.dtype(2)
    } else {
        Ok(DType::U8)
    }
}

fn output_dtype(call: &Call<Fact>, otherwise: Attempt<DType>) -> Attempt<DType> {
    if call.flag("output_dtype")? {
        call.named_dtype("output_dtype")
    } else {
        otherwise
    }
}

fn is_per_tensor(call: &Call<Fact>) -> Attempt<bool> {
    let scale = call.shape(1)?;
    Ok(scale.len() <= 1 && Dim::product(scale).equals(&1.into()).known()?)
}

fn quantized_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    if let (Some(scale), Some(zero)) = (call.get(1), call.get(2)) {
        agreed(
            &scale.ty.size(),
            &zero.ty.size(),
            "the numbers of scales and of zero points",
        )?;
    }
    if let (Ok(false), Ok([count]), Ok(0)) =
        (is_per_tensor(call), call.shape(1), call.int("block_size"))
    {
        agreed(
            &call.shape(0)?[call.axis()?],
            count,
            "the extent of `axis` and the number of scales",
        )?;
    }
    same_shape(call)
}

fn normalize(call: &mut Call<Fact>, implied: Attempt<DType>) -> Attempt<()> {
    if implied.is_ok_and(|dtype| {
        call.int("output_dtype")
            .is_ok_and(|code| code == dtype.code())
    }) {
        call.set_int("output_dtype", 0);
    }
    // With one scale the axis means nothing, and takes its default.
    let axis = if is_per_tensor(call).unwrap_or(false) && !call.flag("block_size")? {
        1
    } else {
        call.axis()?
    };
    call.set_int("axis", axis);
    Ok(())
}

/// Scales in blocks have all the operand's axes, and so cannot stay as they are.
fn scaled_axis(call: &Call<Fact>) -> Roles {
    (!call.flag("block_size")?).then_some(()).known()?;
    Ok(if is_per_tensor(call)? {
        &[]
    } else {
        &[Role::Names("axis")]
    })
}

fn drop_idle_axis(call: &mut Call<Fact>) -> Attempt<()> {
    if is_per_tensor(call)? && !call.flag("block_size")? {
        call.put("axis", Arg::Absent);
    }
    Ok(())
}

/// Combines each element with the scale or zero point that governs it.
fn apply(
    call: &Call<Fact>,
    slot: usize,
    values: &[f64],
    combine: impl Fn(f64, f64) -> f64,
) -> Attempt<Vec<f64>> {
    let Ok(mut parameter) = call.tensor(slot).cloned() else {
        return Ok(values.to_vec());
    };
    let (shape, block) = (call.extents(0)?, call.int("block_size")?);
    parameter = cast(&parameter, DType::F64)?;
    if block > 0 && parameter.size() != 1 {
        let (axis, mut wanted) = (call.axis()?, shape.to_vec());
        wanted[axis] = shape[axis].div_ceil(block as usize);
        require!(
            parameter.shape() == wanted,
            "`{}` must have the shape {wanted:?}",
            call.slot_name(slot)
        );
        let picks: Vec<_> = (0..shape[axis])
            .map(|index| Some(index / block as usize))
            .collect();
        parameter = movement::taken(&parameter, axis, &picks, None)?;
    } else {
        parameter = along(&parameter, shape, || call.axis())?;
    }
    Ok(strided::zip(
        (values, shape),
        (&parameter.values()?, parameter.shape()),
        shape,
        combine,
    ))
}

/// One number, or one for each index along an axis, shaped so that it broadcasts to `shape`.
fn along(
    parameter: &Tensor,
    shape: &[usize],
    axis: impl FnOnce() -> Attempt<usize>,
) -> Attempt<Tensor> {
    if parameter.size() == 1 {
        return Ok(parameter.reshaped(&[])?);
    }
    let axis = axis()?;
    ensure_supported!(
        shape
            .get(axis)
            .is_some_and(|&extent| parameter.shape() == [extent]),
        "the evaluator does not support scales or zero points of shape {:?} here",
        parameter.shape()
    );
    let mut own = vec![1; shape.len()];
    own[axis] = shape[axis];
    Ok(parameter.reshaped(&own)?)
}

/// An uninterpreted function of an element, its scale and its zero point.
fn conversion_formula(algebra: &mut Algebra, call: &Call<Fact>, typed: &Typed) -> Symbols {
    (!call.flag("block_size")?).then_some(()).known()?;
    let (shape, settings) = (
        &typed.out.shape,
        ["precision", "saturate"].map(|name| call.int(name).ok()),
    );
    let function = algebra.function(&call.op.name().name).with(settings);
    let parameter = |slot: usize| match call.tensor(slot) {
        Ok(given) => formula::spread(&along(given, shape, || call.axis())?, shape),
        Err(_) => call.spread(slot, shape, Symbol::ZERO),
    };
    let (xs, scales, zeros) = (call.symbols(0)?, parameter(1)?, parameter(2)?);
    Ok((0..xs.len())
        .map(|at| function.of(&[xs[at], scales[at], zeros[at]]))
        .collect())
}

fn saturated(out: &Expected, values: Vec<f64>) -> Results {
    let Some((least, greatest)) = out.dtype.integer_range() else {
        unsupported!("the evaluator does not support {}", out.dtype);
    };
    out.filled(
        values
            .iter()
            .map(|x| x.max(least as f64).min(greatest as f64) as i64)
            .collect(),
    )
}

fn quantize(call: &Call<Fact>, out: &Expected) -> Results {
    ensure_supported!(
        !call.flag("precision")?,
        "the evaluator does not support `precision`"
    );
    // From opset 23 on, the division has the scale's type.
    let round: fn(f32) -> f32 = match call.dtype(1)? {
        DType::F16 if call.opset >= 23 => |x| half::f16::from_f32(x).into(),
        DType::BF16 if call.opset >= 23 => |x| half::bf16::from_f32(x).into(),
        _ => |x| x,
    };
    let steps = apply(call, 1, &call.load(0)?, |x, scale| {
        f64::from(round(round(x as f32) / scale as f32)).round_ties_even()
    })?;
    saturated(out, apply(call, 2, &steps, f64::plus)?)
}

fn dequantize(call: &Call<Fact>, out: &Expected) -> Results {
    let steps = apply(call, 2, &call.load(0)?, f64::minus)?;
    out.filled(apply(call, 1, &steps, |steps, scale| {
        f64::from(steps as f32) * scale
    })?)
}

fn dynamic_shapes(call: &Call<Fact>) -> Attempt<Shapes> {
    Ok(vec![call.shape(0)?.to_vec(), vec![], vec![]])
}

fn quantize_dynamically(call: &Call<Fact>, out: &Expected) -> Results {
    let x = call.load::<f32>(0)?;
    let (low, high) = x
        .iter()
        .fold((0f32, 0f32), |(low, high), &x| (low.min(x), high.max(x)));
    let scale = if low == high {
        1.0
    } else {
        (high - low) / 255.0
    };
    let zero = (-low / scale).clamp(0.0, 255.0).round_ties_even();
    let levels = x
        .iter()
        .map(|x| ((x / scale).round_ties_even() + zero) as u8)
        .collect();
    Ok(vec![
        Tensor::new(&out.shape, levels)?,
        Tensor::scalar(scale),
        Tensor::scalar(zero as u8),
    ])
}

/// An operand less its zero point. Sums of products of these are exact in `f64`.
fn centred(
    call: &Call<Fact>,
    values: &Tensor,
    zero: Attempt<&Tensor>,
    axis: usize,
) -> Attempt<Vec<f64>> {
    ensure_supported!(
        values.dtype().is_integer(),
        "the evaluator does not support {} in {}",
        values.dtype(),
        call.op
    );
    let Ok(zero) = zero else {
        return Ok(values.to_f64s()?);
    };
    let (shape, zero) = (values.shape(), along(zero, values.shape(), || Ok(axis))?);
    Ok(strided::zip(
        (&values.to_f64s()?, shape),
        (&zero.to_f64s()?, zero.shape()),
        shape,
        f64::minus,
    ))
}

/// The slots are those of each matrix and its zero point.
fn integer_product(
    call: &Call<Fact>,
    out: &Expected,
    [a, b]: [(usize, usize); 2],
) -> Attempt<Vec<f64>> {
    let (left, right) = (call.tensor(a.0)?, call.tensor(b.0)?);
    let rows = centred(call, left, call.tensor(a.1), left.rank().wrapping_sub(2))?;
    let columns = centred(call, right, call.tensor(b.1), right.rank() - 1)?;
    Ok(matrix::multiply(
        &rows,
        &columns,
        (left.shape(), right.shape()),
        &out.shape,
    ))
}

fn integer_convolution(call: &Call<Fact>, out: &Expected) -> Attempt<Vec<f64>> {
    let input = centred(call, call.tensor("x")?, call.tensor("x_zero_point"), 1)?;
    let weights = centred(call, call.tensor("w")?, call.tensor("w_zero_point"), 0)?;
    convolution::add_bias(
        call,
        out,
        convolve(&convolution::geometry(call, "w", out)?, &input, &weights),
    )
}

/// Brings sums to the result's scale. The second operand may have a scale for each index of `axis`.
fn requantize(call: &Call<Fact>, out: &Expected, sums: Vec<f64>, axis: usize) -> Results {
    let (input, output, zero) = (
        call.float(1)? as f32,
        call.float("y_scale")? as f32,
        call.float("y_zero_point")?,
    );
    let scales = along(call.tensor(4)?, &out.shape, || Ok(axis))?;
    let level = |sum: f64, scale: f32| {
        f64::from(sum as f32 * (input * scale / output)).round_ties_even() + zero
    };
    saturated(
        out,
        strided::zip(
            (&sums, &out.shape),
            (&f32::load(&scales)?, scales.shape()),
            &out.shape,
            level,
        ),
    )
}
