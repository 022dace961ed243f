//! The tuned kernel for any windows over two axes.
//!
//! A window is separable. For each row of output, the rows under the window are first reduced to
//! one *line*, in a buffer that stays in the nearest cache and holds the padding. The windows
//! along that line are then reduced. Each step takes a band of rows at a time.
//!
//! The arms of a `match` that differ only in a number are compiled with that number known.

use std::marker::PhantomData;

use pulp::{Simd, WithSimd};

use super::flat::Flat;
use super::halving::Halving;
use super::lanes::{
    Blank, Processor, Reduce, WIDEST, alternate, as_blank, first_lanes, load, load_available,
    reduce, store,
};
use super::windows::{Planes, Taps};

/// The floats in the lines of one band.
const BAND: usize = 2048;

impl Planes<'_> {
    /// Writes every float of each plane of `output`, and may write those between planes.
    pub fn pool<R: Reduce>(&self, processor: Processor, input: &[f32], output: &mut Blank) {
        if let Some(kernel) = Halving::<R>::new(self, input, output) {
            return processor.run(kernel);
        }
        if let Some(kernel) = Flat::<R>::new(self, input, output) {
            return processor.run(kernel);
        }
        let kind = PhantomData::<R>;
        let line = Line::new(self, processor.lanes(), R::IS_SUM);
        let height = (BAND / line.pitch).clamp(1, self.rows.count());
        let mut buffer = vec![R::IDENTITY; height * line.pitch + WIDEST];
        let aligned = buffer.as_ptr().align_offset(size_of::<[f32; WIDEST]>());
        let lines = &mut buffer[aligned.min(WIDEST)..];
        for plane in 0..output.len().div_ceil(self.output_step) {
            let input = &input[plane * self.input_step..];
            for (band, rows) in self.rows.each.chunks(height).enumerate() {
                let (line, apart) = (&line, self.rows.dilation * line.width);
                processor.run(Down {
                    line,
                    rows,
                    apart,
                    input,
                    lines,
                    kind,
                });

                // A row's last vector spills into the next row, which is written later.
                let output = &mut output[plane * self.output_step + band * height * line.length..];
                let size = rows.len() * line.length;
                let across = |output: &mut Blank| {
                    processor.run(Across {
                        line,
                        rows,
                        lines,
                        output,
                        kind,
                    })
                };
                if size + WIDEST <= output.len() {
                    across(output);
                } else {
                    let mut roomy = vec![0.0; size + WIDEST];
                    across(as_blank(&mut roomy));
                    output[..size].write_copy_of_slice(&roomy[..size]);
                }
            }
        }
    }
}

/// How a line is laid out, and how the windows along it are read.
struct Line<'a> {
    columns: &'a [Taps],
    pack: usize,
    /// Where the padding starts, where the input's floats start, and how many those are.
    start: usize,
    margin: usize,
    width: usize,
    /// All floats, with room for any window's vectors to run over.
    pitch: usize,
    /// The floats from one tap to the next.
    apart: usize,
    /// The floats in a row of output.
    length: usize,
    walk: Walk,
    /// What each float of a row of sums is multiplied by, for its column.
    reciprocals: Vec<f32>,
}

#[derive(Clone, Copy)]
enum Walk {
    /// Stride 1: a vector of windows is a few shifted loads.
    Dense { taps: usize },
    /// Stride 2: twice that, of which every other window is kept.
    Halving { taps: usize },
    /// A window at a time, with its channels in the lanes.
    Listed,
}

impl<'a> Line<'a> {
    fn new(&Planes { columns, pack, .. }: &Planes<'a>, lanes: usize, is_sum: bool) -> Self {
        let (width, length) = (columns.input * pack, columns.count() * pack);
        let apart = columns.dilation * pack;
        // A window may be vastly wider than the input, and then its padding is not worth storing.
        let modest = (columns.even).filter(|axis| axis.kernel * axis.dilation <= 4 * axis.input);
        let (walk, before, stride) = match modest
            .map(|axis| (axis.stride, axis.kernel, axis.pad_before))
        {
            Some((1, taps, before)) => (Walk::Dense { taps }, before * pack, 1),
            Some((2, taps, before)) if pack < lanes => (Walk::Halving { taps }, before * pack, 2),
            _ => (Walk::Listed, 0, 0),
        };
        let margin = before.next_multiple_of(WIDEST);
        let read = match walk {
            Walk::Dense { taps } | Walk::Halving { taps } => {
                stride * length.next_multiple_of(lanes) + (taps - 1) * apart
            }
            Walk::Listed => width + lanes,
        };
        let summed = columns.each.iter().filter(|_| is_sum);
        let reciprocals = summed.flat_map(|taps| std::iter::repeat_n(taps.reciprocal, pack));
        Self {
            columns: &columns.each,
            pack,
            start: margin - before,
            margin,
            width,
            pitch: (margin + width)
                .max(margin - before + read)
                .next_multiple_of(WIDEST),
            apart,
            length,
            walk,
            reciprocals: reciprocals.chain([0.0; WIDEST]).collect(),
        }
    }
}

/// The first step: a line for each window in `rows`.
struct Down<'a, R> {
    line: &'a Line<'a>,
    rows: &'a [Taps],
    apart: usize,
    input: &'a [f32],
    lines: &'a mut [f32],
    kind: PhantomData<R>,
}

impl<R: Reduce> WithSimd for Down<'_, R> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Line {
            margin,
            width,
            pitch,
            ..
        } = *self.line;
        for (row, taps) in self.rows.iter().enumerate() {
            let (input, line) = (
                &self.input[taps.first * width..],
                &mut self.lines[row * pitch + margin..],
            );
            match taps.count {
                0 => line[..width].fill(R::IDENTITY),
                count if width < S::F32_LANES => {
                    narrow::<R, S>(simd, input, count, self.apart, line, width)
                }
                2 => wide::<R, S>(simd, input, 2, self.apart, &mut line[..width]),
                3 => wide::<R, S>(simd, input, 3, self.apart, &mut line[..width]),
                5 => wide::<R, S>(simd, input, 5, self.apart, &mut line[..width]),
                count => wide::<R, S>(simd, input, count, self.apart, &mut line[..width]),
            }
        }
    }
}

/// Reduces `count` rows to a line of at least one vector. Its last overlaps the one before.
#[inline(always)]
fn wide<R: Reduce, S: Simd>(simd: S, input: &[f32], count: usize, apart: usize, line: &mut [f32]) {
    assert!(line.len() >= S::F32_LANES && (count - 1) * apart + line.len() <= input.len());
    let (mut at, last) = (0, line.len() - S::F32_LANES);
    // SAFETY: no vector starts after `last`, and the assertion covers that one in every row.
    unsafe {
        while at < last {
            store::<S, _>(line, at, reduce::<R, S>(simd, input, at, count, apart));
            at += S::F32_LANES;
        }
        store::<S, _>(line, last, reduce::<R, S>(simd, input, last, count, apart));
    }
}

/// Reduces `count` rows of less than a vector.
#[inline(always)]
fn narrow<R: Reduce, S: Simd>(
    simd: S,
    input: &[f32],
    count: usize,
    apart: usize,
    line: &mut [f32],
    width: usize,
) {
    let mut total = load_available::<S>(input, 0);
    for tap in 1..count {
        total = R::lanes(simd, total, load_available::<S>(input, tap * apart));
    }
    let total = simd.select_f32s(
        first_lanes(simd, width),
        total,
        simd.splat_f32s(R::IDENTITY),
    );
    // SAFETY: the slice is one vector long.
    unsafe { store::<S, _>(&mut line[..S::F32_LANES], 0, total) };
}

/// The second step: a row of output from each line.
struct Across<'a, R> {
    line: &'a Line<'a>,
    rows: &'a [Taps],
    lines: &'a [f32],
    output: &'a mut Blank,
    kind: PhantomData<R>,
}

impl<R: Reduce> WithSimd for Across<'_, R> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Line {
            walk, pack, apart, ..
        } = *self.line;
        match (walk, pack, apart) {
            (Walk::Dense { taps: 3 }, ..) => self.even(simd, 3, apart, None),
            (Walk::Dense { taps: 5 }, ..) => self.even(simd, 5, apart, None),
            (Walk::Dense { taps }, ..) => self.even(simd, taps, apart, None),
            (Walk::Halving { taps }, 1, _) => self.even(simd, taps, apart, Some(1)),
            (Walk::Halving { taps }, 4, _) if S::F32_LANES > 4 => {
                self.even(simd, taps, apart, Some(4))
            }
            (Walk::Halving { taps }, 8, _) if S::F32_LANES > 8 => {
                self.even(simd, taps, apart, Some(8))
            }
            _ => self.listed(simd),
        }
    }
}

impl<R: Reduce> Across<'_, R> {
    /// `halving` is the pack, if the stride is 2.
    #[inline(always)]
    fn even<S: Simd>(self, simd: S, taps: usize, apart: usize, halving: Option<usize>) {
        let Line {
            start,
            pitch,
            length,
            ref reciprocals,
            ..
        } = *self.line;
        let (rounded, stride) = (
            length.next_multiple_of(S::F32_LANES),
            1 + usize::from(halving.is_some()),
        );
        assert!(start + stride * rounded + (taps - 1) * apart <= pitch);
        let reciprocals = reciprocals.as_slice();
        self.check_room();
        for (row, window) in self.rows.iter().enumerate() {
            let line = &self.lines[row * pitch..][..pitch];
            let (reciprocal, mut at) = (simd.splat_f32s(window.reciprocal), 0);
            while at < length {
                // SAFETY: the assertions cover the last vector of a line, and of the last row.
                unsafe {
                    let from = start + stride * at;
                    let mut totals = reduce::<R, S>(simd, line, from, taps, apart);
                    if let Some(pack) = halving {
                        let next = reduce::<R, S>(simd, line, from + S::F32_LANES, taps, apart);
                        totals = alternate::<S>([totals, next], pack, 0);
                    }
                    if R::IS_SUM {
                        totals = simd.mul_f32s(
                            totals,
                            simd.mul_f32s(load::<S>(reciprocals, at), reciprocal),
                        );
                    }
                    store::<S, _>(self.output, row * length + at, totals);
                }
                at += S::F32_LANES;
            }
        }
    }

    #[inline(always)]
    fn listed<S: Simd>(self, simd: S) {
        let Line {
            columns,
            pack,
            margin,
            pitch,
            apart,
            length,
            ref reciprocals,
            ..
        } = *self.line;
        let rounded = pack.next_multiple_of(S::F32_LANES);
        let reciprocals = reciprocals.as_slice();
        self.check_room();
        for (row, window) in self.rows.iter().enumerate() {
            let line = &self.lines[row * pitch..][..pitch];
            let reciprocal = window.reciprocal;
            for (column, taps) in columns.iter().enumerate() {
                let (from, mut lane) = (margin + taps.first * pack, 0);
                assert!(from + taps.count.saturating_sub(1) * apart + rounded <= pitch);
                while lane < pack {
                    let mut totals = match taps.count {
                        0 => simd.splat_f32s(R::IDENTITY),
                        // SAFETY: the assertion covers the last vector of the last tap.
                        count => unsafe { reduce::<R, S>(simd, line, from + lane, count, apart) },
                    };
                    if R::IS_SUM {
                        totals = simd.mul_f32s(
                            totals,
                            simd.splat_f32s(reciprocals[column * pack] * reciprocal),
                        );
                    }
                    // SAFETY: the vector starts within the band, after which there is room for one.
                    unsafe {
                        store::<S, _>(self.output, row * length + column * pack + lane, totals)
                    };
                    lane += S::F32_LANES;
                }
            }
        }
    }

    #[inline(always)]
    fn check_room(&self) {
        assert!(self.rows.len() * self.line.length + WIDEST <= self.output.len());
        assert!(!R::IS_SUM || self.line.length + WIDEST <= self.line.reciprocals.len());
    }
}
