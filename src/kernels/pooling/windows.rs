//! Where each window of a pool lies along one axis, whichever convention placed it there.

use std::ops::Range;

use crate::kernels::WindowAxis;

/// The windows along one axis.
#[derive(Clone, Debug)]
pub struct Windows {
    pub(super) input: usize,
    pub(super) dilation: usize,
    pub(super) each: Vec<Taps>,
    /// Set if the windows are evenly spaced, and each has a tap on the input.
    pub(super) even: Option<WindowAxis>,
}

/// The taps of one window that lie on the input.
#[derive(Clone, Copy, Debug)]
pub(super) struct Taps {
    pub first: usize,
    pub count: usize,
    /// How many taps an average counts, and one over that.
    pub counted: usize,
    pub reciprocal: f32,
}

impl Windows {
    /// ONNX's windows. An average counts taps on the padding if `count_pads`.
    pub fn sliding(axis: &WindowAxis, count_pads: bool) -> Self {
        let end = axis.pad_before + axis.input;
        match count_pads {
            true => Self::within(axis, 0..end + axis.pad_after),
            false => Self::within(axis, axis.pad_before..end),
        }
    }

    /// Windows that read and count only a range of the padded positions.
    pub(super) fn within(axis: &WindowAxis, counted: Range<usize>) -> Self {
        let input = axis.pad_before..axis.pad_before + axis.input;
        let read = counted.start.max(input.start)..counted.end.min(input.end);
        let taps = |window| {
            let on_input = axis.taps_within(window, read.clone());
            let counted = axis.taps_within(window, counted.clone()).len();
            Taps {
                first: axis.source(window, on_input.start).unwrap_or(0),
                count: on_input.len(),
                counted,
                reciprocal: 1.0 / counted as f32,
            }
        };
        let each: Vec<_> = (0..axis.output).map(taps).collect();
        let is_even = read == input && each.iter().all(|taps| taps.count > 0);
        Self {
            input: axis.input,
            dilation: axis.dilation,
            even: is_even.then_some(*axis),
            each,
        }
    }

    /// `output` windows that cover the input, as nearly equal as they can be.
    pub(super) fn adaptive(input: usize, output: usize) -> Self {
        if input.is_multiple_of(output) {
            return Self::tiling(output, input / output);
        }
        let taps = |window: usize| {
            let first = window * input / output;
            let count = ((window + 1) * input).div_ceil(output) - first;
            Taps {
                first,
                count,
                counted: count,
                reciprocal: 1.0 / count as f32,
            }
        };
        Self {
            input,
            dilation: 1,
            each: (0..output).map(taps).collect(),
            even: None,
        }
    }

    /// `count` windows of `size` taps, end to end.
    pub(super) fn tiling(count: usize, size: usize) -> Self {
        let axis = WindowAxis {
            input: count * size,
            output: count,
            kernel: size,
            stride: size,
            dilation: 1,
            pad_before: 0,
            pad_after: 0,
        };
        Self::sliding(&axis, false)
    }

    /// Whether some window lies wholly on the padding.
    pub(super) fn has_empty(&self) -> bool {
        self.each.iter().any(|taps| taps.count == 0)
    }

    pub fn count(&self) -> usize {
        self.each.len()
    }
}

/// One pool, over planes of `[row][column][pack]`.
pub struct Planes<'a> {
    pub rows: &'a Windows,
    pub columns: &'a Windows,
    pub pack: usize,
    /// The floats from one plane to the next.
    pub input_step: usize,
    pub output_step: usize,
}
