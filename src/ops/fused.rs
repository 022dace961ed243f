//! Reference kernels for the built-in fused operators, which rule files declare.

use std::sync::Arc;

use super::{Call, Kernel, checked_size};
use crate::error::{Result, ensure};
use crate::ir::{OpName, Tensor};
use crate::kernels::pooling::reference;

pub(super) fn kernel(name: &OpName) -> Option<Kernel> {
    match (&*name.domain, &*name.name) {
        ("fused", "GlobalAvgMaxPool") => {
            Some(Arc::new(|call| average_and_max(call, 2, usize::MAX)))
        }
        ("fused", "ChannelAvgMax") => Some(Arc::new(|call| average_and_max(call, 1, 2))),
        _ => None,
    }
}

/// The mean and the maximum over the axes from `first` up to `end`, which stay with extent 1.
fn average_and_max(call: &Call<Tensor>, first: usize, end: usize) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    ensure!(
        x.dtype().is_float() && x.rank() > first,
        "expected floats with at least {} axes, found {x:?}",
        first + 1
    );
    checked_size(x.shape())?;
    let end = end.min(x.rank());
    let size = |axes: &[usize]| axes.iter().product();
    let mut shape = x.shape().to_vec();
    let sizes = (
        size(&shape[..first]),
        size(&shape[first..end]),
        size(&shape[end..]),
    );
    shape[first..end].fill(1);
    let (average, max) = reference::average_and_max(&x.to_f64s()?, sizes);
    [average, max]
        .iter()
        .map(|values| Tensor::from_numbers(x.dtype(), &shape, values))
        .collect()
}
