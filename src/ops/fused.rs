//! Kernels for the built-in fused operators, which rule files declare.

use super::{Call, checked_size};
use crate::error::{Result, ensure};
use crate::ir::{DType, Tensor};
use crate::kernels::pooling::reference;
use crate::kernels::pooling::tuned::Processor;
use crate::kernels::strided;

/// `fused.GlobalAvgMaxPool`
pub(super) fn planes(call: &Call<Tensor>, processor: Option<Processor>) -> Result<Vec<Tensor>> {
    let x = operand(call, 3)?;
    let (planes, size) = (
        x.shape()[..2].iter().product(),
        x.shape()[2..].iter().product(),
    );
    let mut shape = x.shape().to_vec();
    shape[2..].fill(1);
    if let Some(processor) = processor.filter(|_| is_tunable(x)) {
        let mut means = processor.global_average_and_max(&x.values()?, size);
        let peaks = means.split_off(planes);
        return Ok(vec![
            Tensor::new(&shape, means)?,
            Tensor::new(&shape, peaks)?,
        ]);
    }
    let (means, peaks) = reference::average_and_max(&x.to_f64s()?, (planes, size, 1));
    let results = [means, peaks].map(|values| Tensor::from_numbers(x.dtype(), &shape, &values));
    results.into_iter().collect()
}

/// `fused.ChannelAvgMax`
pub(super) fn channels(call: &Call<Tensor>, processor: Option<Processor>) -> Result<Vec<Tensor>> {
    let x = operand(call, 2)?;
    let (sizes @ (.., inner), mut shape) = (strided::around(x.shape(), 1), x.shape().to_vec());
    shape[1] = 2;
    if let Some(processor) = processor.filter(|_| is_tunable(x)) {
        return Ok(vec![Tensor::new(
            &shape,
            processor.average_and_max(&x.values()?, sizes),
        )?]);
    }
    let (means, peaks) = reference::average_and_max(&x.to_f64s()?, sizes);
    let images = means.chunks(inner.max(1)).zip(peaks.chunks(inner.max(1)));
    let joined: Vec<_> = images
        .flat_map(|(means, peaks)| means.iter().chain(peaks))
        .copied()
        .collect();
    Ok(vec![Tensor::from_numbers(x.dtype(), &shape, &joined)?])
}

fn operand(call: &Call<Tensor>, least_rank: usize) -> Result<&Tensor> {
    let x = call.tensor(0)?;
    ensure!(
        x.dtype().is_float() && x.rank() >= least_rank,
        "expected floats with at least {least_rank} axes, found {x:?}"
    );
    checked_size(x.shape())?;
    Ok(x)
}

/// Whether the tuned kernels take this tensor.
pub(super) fn is_tunable(x: &Tensor) -> bool {
    x.dtype() == DType::F32 && x.size() > 0
}
