//! `ncnn.Pooling`. It is defined here and not in a rule file, because no body could state all of it.

use std::sync::Arc;

use super::call::{Attempt, OrUnknown, Stop, reject, require};
use super::definition::Definition;
use super::{Arity, Call, Fact, Meaning, Op, Signature, Slot, SlotKind, checked_size};
use crate::error::Result;
use crate::ir::{DType, Dim, Graph, Tensor, Type};
use crate::kernels::pooling::ncnn::{Image, PadMode, Pooling, Reduction, Region, Slide};
use crate::kernels::pooling::tuned::Processor;

/// The parameters that default to a number.
const PLAIN: [(&str, i64); 9] = [
    ("pooling_type", 0),
    ("kernel_w", 0),
    ("stride_w", 1),
    ("pad_left", 0),
    ("global_pooling", 0),
    ("pad_mode", 0),
    ("avgpool_count_include_pad", 0),
    ("adaptive_pooling", 0),
    ("out_w", 0),
];

/// The parameters that default to another.
const INHERITED: [(&str, &str); 6] = [
    ("kernel_h", "kernel_w"),
    ("stride_h", "stride_w"),
    ("pad_top", "pad_left"),
    ("pad_right", "pad_left"),
    ("pad_bottom", "pad_top"),
    ("out_h", "out_w"),
];

/// An `out_w` or `out_h` that keeps the input's extent.
const UNCHANGED: i64 = -233;

pub(super) fn pooling() -> Op {
    let parameter = |name, default| Slot::new(name, SlotKind::Int, Arity::Optional, default);
    let mut slots = vec![Slot::new("x", SlotKind::Operand, Arity::Required, None)];
    slots.extend(PLAIN.map(|(name, default)| parameter(name, Some(Tensor::scalar(default)))));
    slots.extend(INHERITED.map(|(name, _)| parameter(name, None)));
    Op::declared(
        Signature::new("ncnn.Pooling".into(), slots, 1..=1),
        Definition::opaque("").normalize(inherit),
        Arc::new(Layer),
    )
}

fn inherit(call: &mut Call<Fact>) -> Attempt<()> {
    for (name, _) in INHERITED {
        call.set(name, Tensor::scalar(parameter(call, name)?));
    }
    Ok(())
}

fn parameter(call: &Call<Fact>, name: &str) -> Attempt<i64> {
    match INHERITED
        .iter()
        .find(|(own, _)| *own == name && !call.has(name))
    {
        Some((_, source)) => parameter(call, source),
        None => call.int(name),
    }
}

fn size(call: &Call<Fact>, name: &str) -> Attempt<usize> {
    let (value, least) = (parameter(call, name)?, i64::from(!name.starts_with("pad")));
    require!(
        value >= least,
        "`{name}` must be at least {least}, not {value}"
    );
    Ok(value as usize)
}

/// The layer, for planes of this height and width.
fn layer(call: &Call<Fact>, plane: &[Dim]) -> Attempt<Pooling> {
    let reduction = match call.int("pooling_type")? {
        0 => Reduction::Max,
        1 => Reduction::Average,
        other => reject!("`pooling_type` must be 0 or 1, not {other}"),
    };
    let cells = |name, extent: &Dim| match parameter(call, name)? {
        UNCHANGED => extent.as_usize().known(),
        _ => size(call, name),
    };
    let slide = |[kernel, stride, before, after]: [&str; 4]| {
        Attempt::Ok(Slide {
            kernel: size(call, kernel)?,
            stride: size(call, stride)?,
            pad_before: size(call, before)?,
            pad_after: size(call, after)?,
        })
    };
    let region = if call.flag("global_pooling")? {
        Region::Global
    } else if call.flag("adaptive_pooling")? {
        Region::Adaptive {
            width: cells("out_w", &plane[1])?,
            height: cells("out_h", &plane[0])?,
        }
    } else {
        Region::Sliding {
            columns: slide(["kernel_w", "stride_w", "pad_left", "pad_right"])?,
            rows: slide(["kernel_h", "stride_h", "pad_top", "pad_bottom"])?,
            pad_mode: match call.int("pad_mode")? {
                0 => PadMode::Full,
                1 => PadMode::Valid,
                2 => PadMode::SameUpper,
                3 => PadMode::SameLower,
                other => reject!("`pad_mode` must be 0, 1, 2 or 3, not {other}"),
            },
            count_pads: call.flag("avgpool_count_include_pad")?,
        }
    };
    Ok(Pooling { reduction, region })
}

fn result_shape(call: &Call<Fact>) -> Attempt<Vec<Dim>> {
    let (dtype, shape) = (call.dtype(0)?, call.shape(0)?);
    require!(dtype == DType::F32, "the operand must be f32, not {dtype}");
    require!(
        matches!(shape.len(), 3 | 4),
        "the operand must have 3 or 4 axes, not {}",
        shape.len()
    );
    let (outer, plane) = shape.split_at(shape.len() - 2);
    require!(
        !plane.iter().any(|extent| extent.is(0)),
        "the operand's planes are empty"
    );
    let pooled = match layer(call, plane)?.region {
        Region::Global => Vec::new(),
        Region::Adaptive { height, width } => vec![height.into(), width.into()],
        Region::Sliding {
            rows,
            columns,
            pad_mode,
            ..
        } => {
            vec![
                windows(rows, &plane[0], pad_mode)?,
                windows(columns, &plane[1], pad_mode)?,
            ]
        }
    };
    Ok([outer, &pooled].concat())
}

fn windows(slide: Slide, extent: &Dim, pad_mode: PadMode) -> Attempt<Dim> {
    if let Some(extent) = extent.as_usize() {
        return Ok(slide.axis(extent, pad_mode)?.output.into());
    }
    slide.check()?;
    let (stride, pads) = (Dim::from(slide.stride), slide.pad_before + slide.pad_after);
    let slack = &(extent + &pads.into()) - &slide.kernel.into();
    Ok(match pad_mode {
        PadMode::SameUpper | PadMode::SameLower => extent.div_ceil(&stride),
        PadMode::Valid => &slack.div_floor(&stride) + &1.into(),
        // An extent so small that the slack is negative would get one window more.
        PadMode::Full if slide.stride > 1 && pads + 1 < slide.kernel => Dim::UNKNOWN,
        PadMode::Full => &slack.div_ceil(&stride) + &1.into(),
    })
}

/// Runs a call on the tuned kernel if given a processor, and else on the reference one.
pub(super) fn run(call: &Call<Tensor>, processor: Option<Processor>) -> Result<Vec<Tensor>> {
    let (x, call) = (
        call.tensor(0)?,
        &call.map(|tensor| Fact::constant(tensor.clone())),
    );
    let shape = super::definition::fixed(&result_shape(call)?)?;
    let (size, outer) = (checked_size(&shape)?, x.rank() - 2);
    if size == 0 {
        return Ok(vec![Tensor::new::<f32>(&shape, Vec::new())?]);
    }
    let pooling = layer(call, &call.shape(0)?[outer..])?;
    let image = Image::planar(
        x.shape()[..outer].iter().product(),
        x.shape()[outer],
        x.shape()[outer + 1],
    );
    let Some(processor) = processor else {
        return Ok(vec![Tensor::from_numbers(
            DType::F32,
            &shape,
            &pooling.reference(image, &x.to_f64s()?)?,
        )?]);
    };
    let mut output = vec![0.0; size];
    pooling.run_on(processor, image, &x.values()?, &mut output)?;
    Ok(vec![Tensor::new(&shape, output)?])
}

struct Layer;

impl Meaning for Layer {
    fn expand(&self, _: &Call<Fact>) -> Result<Option<Graph>> {
        Ok(None)
    }

    fn infer(&self, call: &Call<Fact>) -> Result<Vec<Fact>> {
        let shape = match result_shape(call) {
            Ok(shape) => Some(shape.into()),
            Err(Stop::Unknown) => None,
            Err(Stop::Invalid(error)) => return Err(error),
        };
        Ok(vec![Fact::of(Type::Tensor(DType::F32, shape))])
    }

    /// An addition for each element that is read, and one for each tap of each window.
    fn work(&self, call: &Call<Fact>, size: &dyn Fn(&Dim) -> f64) -> f64 {
        let count = |shape: &[Dim]| shape.iter().map(size).product::<f64>();
        let taps = ["kernel_h", "kernel_w"]
            .map(|name| parameter(call, name).map_or(0.0, |k| k.max(0) as f64));
        let windows = result_shape(call).map_or(0.0, |shape| count(&shape));
        call.shape(0).map_or(0.0, count) + windows * taps[0] * taps[1]
    }

    fn is_extern(&self) -> bool {
        false
    }

    fn has_body(&self) -> bool {
        false
    }
}
