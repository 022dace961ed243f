//! The geometry of a window that slides over spatial axes.

use std::ops::Range;

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug)]
pub struct WindowAxis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad_before: usize,
    pub pad_after: usize,
}

impl WindowAxis {
    /// The input position under one tap of one window, unless the tap is outside the input.
    pub fn source(&self, window: usize, tap: usize) -> Option<usize> {
        let padded = window * self.stride + tap * self.dilation;
        padded
            .checked_sub(self.pad_before)
            .filter(|&position| position < self.input)
    }

    /// The taps of a window that lie on the input.
    pub fn taps_on_input(&self, window: usize) -> Range<usize> {
        self.taps_within(window, self.pad_before..self.pad_before + self.input)
    }

    /// The taps of a window that fall within a range of padded positions.
    pub fn taps_within(&self, window: usize, padded: Range<usize>) -> Range<usize> {
        let taps_before = |position: usize| {
            let distance = position.saturating_sub(window * self.stride);
            distance.div_ceil(self.dilation).min(self.kernel)
        };
        taps_before(padded.start)..taps_before(padded.end)
    }
}
