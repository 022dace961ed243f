//! Convolutions, as matrix products over unfolded windows.

use super::matrix;
use super::strided::coordinates;
use super::{Arithmetic, WindowAxis};

/// The sizes of a convolution. A transposed one has the geometry of the convolution that it undoes.
pub struct Geometry {
    pub batch: usize,
    pub groups: usize,
    /// The channels in one group, on the side that the window slides over.
    pub channels: usize,
    /// The channels in one group, on the side that has an element for each window.
    pub filters: usize,
    pub axes: Vec<WindowAxis>,
}

impl Geometry {
    /// The elements of an input plane, the taps of a window, and the number of windows.
    pub fn sizes(&self) -> (usize, usize, usize) {
        let product = |of: fn(&WindowAxis) -> usize| self.axes.iter().map(of).product();
        (
            product(|a| a.input),
            product(|a| a.kernel),
            product(|a| a.output),
        )
    }

    /// For each tap and then each window, its offset in a plane unless it lies on padding.
    pub fn sources(&self) -> Vec<Option<u32>> {
        let kernel: Vec<_> = self.axes.iter().map(|axis| axis.kernel).collect();
        let of_tap = |tap| {
            let mut offsets = vec![Some(0)];
            for (axis, tap) in self.axes.iter().zip(coordinates(&kernel, tap)) {
                let along = |offset: Option<u32>| {
                    (0..axis.output).map(move |window| {
                        Some(offset? * axis.input as u32 + axis.source(window, tap)? as u32)
                    })
                };
                offsets = offsets.into_iter().flat_map(along).collect();
            }
            offsets
        };
        (0..self.sizes().1).flat_map(of_tap).collect()
    }
}

/// `[batch, groups * filters, windows]` from an input and `[groups * filters, channels, taps]`.
pub fn convolve<T: Arithmetic>(geometry: &Geometry, input: &[T], weights: &[T]) -> Vec<T> {
    let &Geometry {
        batch,
        groups,
        channels,
        filters,
        ..
    } = geometry;
    let (plane_size, taps, windows) = geometry.sizes();
    let sources = geometry.sources();
    let mut output = vec![T::ZERO; batch * groups * filters * windows];
    let mut unfolded = Vec::with_capacity(channels * sources.len());
    for part in 0..batch * groups {
        unfolded.clear();
        for channel in 0..channels {
            let plane = &input[(part * channels + channel) * plane_size..];
            unfolded.extend(
                sources
                    .iter()
                    .map(|at| at.map_or(T::ZERO, |at| plane[at as usize])),
            );
        }
        let weights = &weights[part % groups * filters * channels * taps..];
        let sums = &mut output[part * filters * windows..];
        matrix::multiply(
            (filters, channels * taps, windows),
            weights,
            &unfolded,
            sums,
        );
    }
    output
}

/// The adjoint of [`convolve`]: spreads each element of `input` over its window.
pub fn convolve_transposed<T: Arithmetic>(
    geometry: &Geometry,
    input: &[T],
    weights: &[T],
) -> Vec<T> {
    let &Geometry {
        batch,
        groups,
        channels,
        filters,
        ..
    } = geometry;
    let (plane_size, taps, windows) = geometry.sizes();
    let sources = geometry.sources();
    let mut output = vec![T::ZERO; batch * groups * channels * plane_size];
    for part in 0..batch * groups {
        let weights = &weights[part % groups * filters * channels * taps..];
        let weights = matrix::transposed(weights, filters, channels * taps);
        let mut unfolded = vec![T::ZERO; channels * sources.len()];
        let input = &input[part * filters * windows..];
        matrix::multiply(
            (channels * taps, filters, windows),
            &weights,
            input,
            &mut unfolded,
        );
        for channel in 0..channels {
            let plane = &mut output[(part * channels + channel) * plane_size..];
            for (at, &value) in sources.iter().zip(&unfolded[channel * sources.len()..]) {
                if let Some(at) = *at {
                    plane[at as usize] = plane[at as usize].plus(value);
                }
            }
        }
    }
    output
}
