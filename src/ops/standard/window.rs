//! The attributes that convolutions and pools share.

use super::prelude::*;
use crate::error::ensure_supported;
use crate::kernels::WindowAxis;

/// No kernel, stride, dilation or pad is larger, which keeps their arithmetic from overflowing.
const LARGEST_SETTING: i64 = 1 << 30;

/// A window that slides over the axes after the first two.
pub(super) struct Window {
    pub kernel: Vec<usize>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub padding: Padding,
    rounds_up: bool,
}

pub(super) enum Padding {
    /// Before every axis, then after every axis.
    Given(Vec<usize>),
    /// Enough for one window a stride; any odd element goes at the end if `upper`.
    Same { upper: bool },
}

/// A list attribute of `length` numbers, none below `least`, which is also their default.
pub(super) fn setting(
    call: &Call<Fact>,
    name: &str,
    length: usize,
    least: i64,
) -> Attempt<Vec<usize>> {
    let values = call.ints_or(name, vec![least; length])?;
    require!(
        values.len() == length,
        "`{name}` must have {length} elements, not {}",
        values.len()
    );
    require!(
        values
            .iter()
            .all(|value| (least..=LARGEST_SETTING).contains(value)),
        "`{name}` cannot be {values:?}"
    );
    Ok(values.into_iter().map(|value| value as usize).collect())
}

impl Window {
    /// The kernel's extents come from `kernel_shape`, or else from the weights.
    pub fn of(call: &Call<Fact>, weights: Option<&[Dim]>) -> Attempt<Self> {
        let rank = call
            .rank(0)
            .or_else(|_| weights.map(<[Dim]>::len).known())?;
        require!(
            rank >= 3,
            "the operand must have at least 3 axes, not {rank}"
        );
        require!(
            weights.is_none_or(|w| w.len() == rank),
            "the weights must have {rank} axes"
        );
        let kernel = match weights {
            Some(weights) if !call.has("kernel_shape") => fixed(&weights[2..])?,
            _ => call
                .tensor("kernel_shape")
                .and(setting(call, "kernel_shape", rank - 2, 1))?,
        };
        for (&extent, dim) in kernel.iter().zip(weights.iter().flat_map(|w| &w[2..])) {
            require!(
                (1..=LARGEST_SETTING as usize).contains(&extent),
                "a kernel cannot have the extent {extent}"
            );
            agreed(&extent.into(), dim, "`kernel_shape` and the weights")?;
        }
        let padding = match call.text("auto_pad")? {
            "NOTSET" | "" => Padding::Given(setting(call, "pads", 2 * kernel.len(), 0)?),
            "VALID" => Padding::Given(vec![0; 2 * kernel.len()]),
            "SAME_UPPER" => Padding::Same { upper: true },
            "SAME_LOWER" => Padding::Same { upper: false },
            other => reject!("`auto_pad` cannot be {other:?}"),
        };
        Ok(Self {
            strides: setting(call, "strides", kernel.len(), 1)?,
            dilations: setting(call, "dilations", kernel.len(), 1)?,
            rounds_up: call.int_or("ceil_mode", 0)? != 0,
            kernel,
            padding,
        })
    }

    /// The distance from the first tap to just past the last.
    pub fn reach(&self, axis: usize) -> usize {
        (self.kernel[axis] - 1) * self.dilations[axis] + 1
    }

    /// The number of windows along each spatial axis.
    pub fn counts(&self, spatial: &[Dim]) -> Vec<Dim> {
        spatial
            .iter()
            .enumerate()
            .map(|(axis, extent)| self.count(axis, extent))
            .collect()
    }

    fn count(&self, axis: usize, extent: &Dim) -> Dim {
        let (stride, one) = (Dim::from(self.strides[axis]), Dim::from(1));
        let Padding::Given(pads) = &self.padding else {
            return extent.div_ceil(&stride);
        };
        let (before, after) = (pads[axis], pads[self.kernel.len() + axis]);
        let slack = extent + &((before + after) as i64 - self.reach(axis) as i64).into();
        if !self.rounds_up {
            // Runtimes disagree on a window that is larger than the padded input.
            let is_too_large = slack.as_i64().is_some_and(|slack| slack < 0);
            return if is_too_large {
                Dim::UNKNOWN
            } else {
                &slack.div_floor(&stride) + &one
            };
        }
        let count = &slack.div_ceil(&stride) + &one;
        if after + self.strides[axis] <= self.reach(axis) {
            return count;
        }
        // A last window that would start past the input is dropped.
        let starts = (extent + &before.into()).div_ceil(&stride);
        match after < self.reach(axis) {
            true => count.minimum(&starts),
            false => count.minimum(&starts.maximum(&(&count - &one))),
        }
    }

    /// The pads before every axis and then after every axis, where they are provable.
    pub fn pads(&self, spatial: &[Dim]) -> Attempt<Vec<usize>> {
        let upper = match &self.padding {
            Padding::Given(pads) => return Ok(pads.clone()),
            Padding::Same { upper } => *upper,
        };
        let total = |(axis, extent): (usize, &Dim)| {
            let last_start = &(&self.count(axis, extent) - &1.into()) * &self.strides[axis].into();
            let total = (&(&last_start + &self.reach(axis).into()) - extent)
                .as_i64()
                .known()?;
            // Some runtimes then skip the first elements, and others do not.
            ensure_supported!(
                total >= -1,
                "`auto_pad` with a stride so much larger than the kernel is not supported"
            );
            Ok(total.max(0) as usize)
        };
        Ok(divide_pads(
            &spatial
                .iter()
                .enumerate()
                .map(total)
                .collect::<Attempt<Vec<_>>>()?,
            upper,
        ))
    }

    pub fn axes(&self, input: &[usize], output: &[usize], pads: &[usize]) -> Vec<WindowAxis> {
        let axis = |axis: usize| WindowAxis {
            input: input[axis],
            output: output[axis],
            kernel: self.kernel[axis],
            stride: self.strides[axis],
            dilation: self.dilations[axis],
            pad_before: pads[axis],
            pad_after: pads[self.kernel.len() + axis],
        };
        (0..self.kernel.len()).map(axis).collect()
    }

    /// Writes every setting into the call; `auto_pad` gives way to `pads` if those are known.
    pub fn spell_out(&self, call: &mut Call<Fact>, pads: Attempt<Vec<usize>>) -> Attempt<()> {
        call.set_ints("kernel_shape", &self.kernel);
        call.set_ints("strides", &self.strides);
        call.set_ints("dilations", &self.dilations);
        call.set_ints("pads", &pads?);
        call.set("auto_pad", Tensor::string("NOTSET"));
        Ok(())
    }
}

/// Shares each axis's padding between its two ends.
pub(super) fn divide_pads(totals: &[usize], upper: bool) -> Vec<usize> {
    let half = |larger: bool| {
        totals
            .iter()
            .map(move |total| (total + usize::from(larger)) / 2)
    };
    half(!upper).chain(half(upper)).collect()
}
