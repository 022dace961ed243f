//! The tuned kernel for stride 1 on small planes whose size the pool keeps.
//!
//! A plane is taken as one run of floats, so that short rows still fill every vector. Windows are
//! reduced across, with masks on the taps that would wrap round a row, and then down.

use std::marker::PhantomData;

use pulp::{Simd, WithSimd};

use super::lanes::{
    Blank, Reduce, WIDEST, load, mask, prefetch, reduce, store_available, with_margins,
};
use super::windows::Planes;
use super::windows::Windows;

/// Larger planes, with their masks, would not stay in the nearest cache.
const LARGEST_PLANE: usize = 2048;
const LARGEST_KERNEL: usize = 16;

pub struct Flat<'a, R> {
    planes: &'a Planes<'a>,
    input: &'a [f32],
    output: &'a mut Blank,
    /// The kernel's extent and the padding before it, down and across.
    rows: (usize, usize),
    columns: (usize, usize),
    kind: PhantomData<R>,
}

impl<'a, R> Flat<'a, R> {
    /// `None` if this kernel does not suit the pool.
    pub fn new(planes: &'a Planes, input: &'a [f32], output: &'a mut Blank) -> Option<Self> {
        let window = |windows: &Windows| {
            let axis = windows
                .even
                .filter(|axis| (axis.stride, axis.dilation, axis.output) == (1, 1, axis.input))?;
            (axis.kernel <= LARGEST_KERNEL).then_some((axis.kernel, axis.pad_before))
        };
        let (rows, columns) = (window(planes.rows)?, window(planes.columns)?);
        (planes.input_step <= LARGEST_PLANE).then_some(Self {
            planes,
            input,
            output,
            rows,
            columns,
            kind: PhantomData,
        })
    }
}

impl<R: Reduce> WithSimd for Flat<'_, R> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match (self.rows.0, self.columns.0) {
            (3, 3) => self.pool(simd, 3, 3),
            (5, 5) => self.pool(simd, 5, 5),
            (down, across) => self.pool(simd, down, across),
        }
    }
}

impl<R: Reduce> Flat<'_, R> {
    #[inline(always)]
    fn pool<S: Simd>(self, simd: S, down: usize, across: usize) {
        let Planes {
            rows,
            columns,
            pack,
            input_step,
            output_step,
        } = *self.planes;
        let (width, top, left) = (columns.input * pack, self.rows.1, self.columns.1);
        let size = rows.input * width;
        let rounded = size.next_multiple_of(S::F32_LANES);

        // For each float of a plane: its column, and what its sum is multiplied by.
        let (mut places, mut reciprocals) = (vec![f32::NAN; rounded], vec![0.0; rounded]);
        for (at, column) in columns.each.iter().enumerate() {
            for (row, taps) in rows.each.iter().enumerate() {
                for lane in row * width + at * pack..row * width + (at + 1) * pack {
                    (places[lane], reciprocals[lane]) =
                        (at as f32, taps.reciprocal * column.reciprocal);
                }
            }
        }
        let mut masks = Vec::new();
        for at in (0..size).step_by(S::F32_LANES) {
            for tap in 0..across {
                masks.push(mask(
                    simd,
                    &places[at..],
                    left as f32 - tap as f32,
                    columns.input,
                ));
            }
        }

        // The rows of padding above and below are written once.
        let (identity, mut spare) = (simd.splat_f32s(R::IDENTITY), Vec::new());
        let mut buffer = vec![R::IDENTITY; WIDEST + (down - 1) * width + rounded];
        let aligned = buffer[top * width..]
            .as_ptr()
            .align_offset(size_of::<[f32; WIDEST]>());
        let lines = &mut buffer[aligned.min(WIDEST)..][..(down - 1) * width + rounded];
        for plane in 0..self.output.len().div_ceil(output_step) {
            let length = rounded + (across - 1) * pack;
            let input = with_margins(
                self.input,
                plane * input_step,
                left * pack,
                length,
                &mut spare,
            );
            let totals = S::as_mut_simd_f32s(&mut lines[top * width..][..rounded]).0;
            for (vector, total) in totals.iter_mut().enumerate() {
                let masks = &masks[vector * across..][..across];
                // SAFETY: `input` has `length` floats, which covers the last tap of the last vector.
                let tap =
                    |tap: usize| unsafe { load::<S>(input, vector * S::F32_LANES + tap * pack) };
                let mut sum = simd.select_f32s(masks[0], tap(0), identity);
                for (index, &mask) in masks.iter().enumerate().skip(1) {
                    sum = R::lanes(simd, sum, simd.select_f32s(mask, tap(index), identity));
                }
                *total = sum;
                prefetch(self.output, plane * output_step + vector * S::F32_LANES);
            }
            let output = &mut self.output[plane * output_step..];
            for (vector, &reciprocal) in S::as_simd_f32s(&reciprocals).0.iter().enumerate() {
                let at = vector * S::F32_LANES;
                prefetch(self.input, (plane + 1) * input_step + at);
                // SAFETY: `lines` has been cut to cover the last tap of the last vector.
                let total = unsafe { reduce::<R, S>(simd, lines, at, down, width) };
                store_available::<S>(
                    output,
                    at,
                    if R::IS_SUM {
                        simd.mul_f32s(total, reciprocal)
                    } else {
                        total
                    },
                );
            }
        }
    }
}
