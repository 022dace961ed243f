//! The tuned kernel for the commonest pools, two or three wide with stride 2, straight from input to output.

use std::marker::PhantomData;

use pulp::{Simd, WithSimd};

use super::lanes::{
    Blank, Reduce, alternate, mask, prefetch, reduce, shifted, store_available, with_margins,
};
use super::windows::Planes;
use crate::kernels::WindowAxis;

/// How far ahead the input is fetched, in floats. Reading rows side by side hides the order from the processor.
const AHEAD: usize = 1024;

pub struct Halving<'a, R> {
    planes: &'a Planes<'a>,
    input: &'a [f32],
    output: &'a mut Blank,
    across: WindowAxis,
    kind: PhantomData<R>,
}

/// What a vector of windows needs, whichever row it is in.
struct Group<S: Simd> {
    /// For each tap, the windows in which it lies on the input.
    masks: [S::m32s; 3],
    reciprocals: S::f32s,
}

impl<'a, R> Halving<'a, R> {
    /// `None` if this kernel does not suit the pool.
    pub fn new(planes: &'a Planes, input: &'a [f32], output: &'a mut Blank) -> Option<Self> {
        // Columns are compared as floats, which are exact below 2^24.
        let suits = |axis: &WindowAxis| {
            matches!((axis.kernel, axis.stride, axis.dilation), (2 | 3, 2, 1))
                && axis.input < 1 << 23
        };
        let across = planes.columns.even.filter(suits)?;
        planes
            .rows
            .even
            .filter(|axis| axis.dilation == 1 && planes.pack == 1)?;
        Some(Self {
            planes,
            input,
            output,
            across,
            kind: PhantomData,
        })
    }
}

impl<R: Reduce> WithSimd for Halving<'_, R> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.across.kernel {
            2 => self.pool(simd, 2),
            _ => self.pool(simd, 3),
        }
    }
}

impl<R: Reduce> Halving<'_, R> {
    #[inline(always)]
    fn pool<S: Simd>(self, simd: S, across: usize) {
        let Planes {
            rows,
            columns,
            input_step,
            output_step,
            ..
        } = *self.planes;
        let WindowAxis {
            input: width,
            output: length,
            pad_before,
            ..
        } = self.across;
        let rounded = length.next_multiple_of(S::F32_LANES);
        let places: Vec<_> = (0..rounded).map(|window| 2.0 * window as f32).collect();
        let reciprocals = columns
            .each
            .iter()
            .map(|taps| taps.reciprocal)
            .chain(std::iter::repeat(0.0));
        let reciprocals: Vec<_> = reciprocals.take(rounded).collect();
        let mut groups = Vec::<Group<S>>::new();
        for (places, &reciprocals) in places
            .chunks(S::F32_LANES)
            .zip(S::as_simd_f32s(&reciprocals).0)
        {
            let masks =
                [0.0, 1.0, 2.0].map(|tap| mask(simd, places, pad_before as f32 - tap, width));
            groups.push(Group { masks, reciprocals });
        }

        let (reach, mut spare) = (
            (rows.input - 1) * width + 2 * rounded + S::F32_LANES,
            Vec::new(),
        );
        for plane in 0..self.output.len().div_ceil(output_step) {
            let input = with_margins(
                self.input,
                plane * input_step,
                pad_before,
                reach,
                &mut spare,
            );
            let mut output = &mut self.output[plane * output_step..];
            for taps in &rows.each {
                let row = Row {
                    input: &input[taps.first * width..],
                    width,
                    reciprocal: taps.reciprocal,
                    groups: &groups,
                };
                match taps.count == across {
                    true => row.pool::<R>(simd, across, across, output),
                    false => row.pool::<R>(simd, taps.count, across, output),
                }
                output = &mut output[length..];
            }
        }
    }
}

/// One row of output. Its last vector spills into the next row, which is written later.
struct Row<'a, S: Simd> {
    /// From the first tap of the first window.
    input: &'a [f32],
    width: usize,
    reciprocal: f32,
    groups: &'a [Group<S>],
}

impl<S: Simd> Row<'_, S> {
    #[inline(always)]
    fn pool<R: Reduce>(self, simd: S, down: usize, across: usize, output: &mut Blank) {
        let (input, width, lanes) = (self.input, self.width, S::F32_LANES);
        assert!((down - 1) * width + (2 * self.groups.len() + 1) * lanes <= input.len());
        let identity = simd.splat_f32s(R::IDENTITY);
        // SAFETY: the assertion covers this vector and two more for each group, in each row.
        let mut left = unsafe { reduce::<R, S>(simd, input, 0, down, width) };
        for (index, Group { masks, reciprocals }) in self.groups.iter().enumerate() {
            // SAFETY: likewise.
            let (right, next) = unsafe {
                let at = (2 * index + 1) * lanes;
                (
                    reduce::<R, S>(simd, input, at, down, width),
                    reduce::<R, S>(simd, input, at + lanes, down, width),
                )
            };
            for line in 0..4 {
                prefetch(input, AHEAD + (4 * index + line) * lanes);
            }
            let (evens, odds) = (
                alternate::<S>([left, right], 1, 0),
                alternate::<S>([left, right], 1, 1),
            );
            let mut total = R::lanes(
                simd,
                simd.select_f32s(masks[0], evens, identity),
                simd.select_f32s(masks[1], odds, identity),
            );
            if across == 3 {
                total = R::lanes(
                    simd,
                    total,
                    simd.select_f32s(masks[2], shifted::<S>([evens, next]), identity),
                );
            }
            if R::IS_SUM {
                total = simd.mul_f32s(
                    total,
                    simd.mul_f32s(*reciprocals, simd.splat_f32s(self.reciprocal)),
                );
            }
            store_available::<S>(output, index * lanes, total);
            left = next;
        }
    }
}
