//! Pooling written to be obviously right: list the taps of each window, then reduce them.
//!
//! The input is `planes` arrays, one after another, each with the extents of `axes`.

use super::Windows;
use crate::kernels::strided::coordinates;
use crate::kernels::{Arithmetic, WindowAxis};

/// One placement of the window.
pub struct Placement {
    /// The offsets within a plane of the taps that lie on the input, in row-major order.
    pub offsets: Vec<usize>,
    /// How many taps lie on the input or its padding. A window may overhang both.
    pub padded_taps: f64,
}

/// The largest element of each window with its offset in the input; the first on a tie.
pub fn max(input: &[f64], planes: usize, axes: &[WindowAxis]) -> Vec<(f64, usize)> {
    pool(planes, axes, |start, window| {
        let taps = window
            .offsets
            .iter()
            .map(|offset| (input[start + offset], start + offset));
        let larger = |best: (f64, usize), tap: (f64, usize)| {
            if tap.0 > best.0 || tap.0.is_nan() {
                tap
            } else {
                best
            }
        };
        taps.reduce(larger).unwrap_or((f64::NEG_INFINITY, start))
    })
}

/// The mean of each window, over its taps on the input and, if `count_pads`, on the padding.
pub fn average(input: &[f64], planes: usize, axes: &[WindowAxis], count_pads: bool) -> Vec<f64> {
    pool(planes, axes, |start, window| {
        let sum = window
            .offsets
            .iter()
            .fold(0.0, |sum, offset| sum + input[start + offset]);
        sum / if count_pads {
            window.padded_taps
        } else {
            window.offsets.len() as f64
        }
    })
}

/// The `p`-norm of each window.
pub fn norm(input: &[f64], planes: usize, axes: &[WindowAxis], p: f64) -> Vec<f64> {
    pool(planes, axes, |start, window| {
        let powers = window
            .offsets
            .iter()
            .map(|offset| libm::pow(input[start + offset].abs(), p));
        libm::pow(powers.sum(), 1.0 / p)
    })
}

/// The mean and the maximum over the middle axis of an array of three axes.
pub fn average_and_max(
    input: &[f64],
    (outer, extent, inner): (usize, usize, usize),
) -> (Vec<f64>, Vec<f64>) {
    let reduce = |index: usize| {
        let first = index / inner * extent * inner + index % inner;
        let line = (0..extent).map(|step| input[first + step * inner]);
        let sum = line.clone().fold(0.0, f64::plus);
        (sum / extent as f64, line.fold(f64::LEAST, f64::larger))
    };
    (0..outer * inner).map(reduce).unzip()
}

/// Calls `reduce` with the taps of each undilated window over two axes, and the number that count.
pub(super) fn rectangles(
    input: &[f64],
    rows: &Windows,
    columns: &Windows,
    reduce: impl Fn(&mut dyn Iterator<Item = f64>, f64) -> f64,
) -> Vec<f64> {
    let mut output = Vec::new();
    for plane in input.chunks(rows.input * columns.input) {
        for row in &rows.each {
            for column in &columns.each {
                let lines = plane.chunks(columns.input).skip(row.first).take(row.count);
                let taps = lines.flat_map(|line| &line[column.first..][..column.count]);
                output.push(reduce(
                    &mut taps.copied(),
                    (row.counted * column.counted) as f64,
                ));
            }
        }
    }
    output
}

/// Calls `reduce` with the start of each plane and each placement.
pub fn pool<R: Copy + Default>(
    planes: usize,
    axes: &[WindowAxis],
    mut reduce: impl FnMut(usize, &Placement) -> R,
) -> Vec<R> {
    let plane_size: usize = axes.iter().map(|axis| axis.input).product();
    let output_shape: Vec<_> = axes.iter().map(|axis| axis.output).collect();
    let windows: usize = output_shape.iter().product();
    let mut output = vec![R::default(); planes * windows];
    for window in 0..windows {
        let placement = place(axes, &coordinates(&output_shape, window));
        for plane in 0..planes {
            output[plane * windows + window] = reduce(plane * plane_size, &placement);
        }
    }
    output
}

fn place(axes: &[WindowAxis], position: &[usize]) -> Placement {
    let (mut offsets, mut padded_taps) = (vec![0], 1.0);
    for (axis, &window) in axes.iter().zip(position) {
        let input_end = axis.pad_before + axis.input;
        let taps = axis.taps_on_input(window);
        let sources = taps.filter_map(|tap| axis.source(window, tap));
        offsets = (offsets.iter())
            .flat_map(|offset| {
                sources
                    .clone()
                    .map(move |source| offset * axis.input + source)
            })
            .collect();
        padded_taps *= axis
            .taps_within(window, 0..input_end + axis.pad_after)
            .len() as f64;
    }
    Placement {
        offsets,
        padded_taps,
    }
}
