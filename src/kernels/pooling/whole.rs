//! The tuned kernels that reduce a whole axis, to its mean, its maximum, or both in one pass.

use pulp::{Simd, WithSimd};

use super::lanes::{
    Blank, Max, Reduce, Sum, WIDEST, as_floats, first_lanes, load, load_available, store,
};

/// Vectors reduced side by side, so that no instruction waits for the one before.
const ABREAST: usize = 4;

/// Floats summed in single precision before the sum moves to double precision.
const BLOCK: usize = 1 << 14;

/// Floats of each row that [`Columns`] takes at a time, so that their totals stay in cache.
pub const STRIP: usize = 2048;

/// Reduces each plane of `[position][pack]` to `pack` floats. `pack` divides [`WIDEST`].
pub struct Planes<'a, const MEAN: bool, const PEAK: bool> {
    pub input: &'a [f32],
    /// The floats in a plane, and from one plane to the next.
    pub size: usize,
    pub step: usize,
    pub pack: usize,
    /// Each is written in full if it is asked for.
    pub means: &'a mut Blank,
    pub peaks: &'a mut Blank,
}

impl<const MEAN: bool, const PEAK: bool> WithSimd for Planes<'_, MEAN, PEAK> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let count = self.means.len().max(self.peaks.len()) / self.pack;
        if self.pack == 1 && self.size <= BLOCK {
            return self.small(simd, count);
        }
        for plane in 0..count {
            self.any(simd, plane);
        }
    }
}

impl<const MEAN: bool, const PEAK: bool> Planes<'_, MEAN, PEAK> {
    #[inline(always)]
    fn small<S: Simd>(&mut self, simd: S, count: usize) {
        let (input, size, step) = (self.input, self.size, self.step);
        for plane in 0..count {
            let (sums, peaks) = Self::block(simd, &input[plane * step..], size);
            if MEAN {
                self.means[plane].write(combine::<Sum, S>(simd, sums) / size as f32);
            }
            if PEAK {
                self.peaks[plane].write(combine::<Max, S>(simd, peaks));
            }
        }
    }

    #[inline(always)]
    fn any<S: Simd>(&mut self, simd: S, plane: usize) {
        let (mut sum, mut peak, mut at) = ([0.0; WIDEST], [Max::IDENTITY; WIDEST], 0);
        while at < self.size {
            let input = &self.input[plane * self.step + at..];
            let (sums, peaks) = Self::block(simd, input, BLOCK.min(self.size - at));
            for vector in 0..ABREAST {
                let (sums, peaks) = (
                    as_floats::<S>(&sums[vector]),
                    as_floats::<S>(&peaks[vector]),
                );
                for lane in 0..S::F32_LANES {
                    let place = (vector * S::F32_LANES + lane) % WIDEST;
                    sum[place] += f64::from(sums[lane]);
                    peak[place] = Max::one(peak[place], peaks[lane]);
                }
            }
            at += BLOCK;
        }
        for channel in 0..self.pack {
            let place = plane * self.pack + channel;
            if MEAN {
                let sum: f64 = sum[channel..].iter().step_by(self.pack).sum();
                self.means[place].write((sum / (self.size / self.pack) as f64) as f32);
            }
            if PEAK {
                let peaks = peak[channel..].iter().step_by(self.pack).copied();
                self.peaks[place].write(peaks.fold(Max::IDENTITY, Max::one));
            }
        }
    }

    /// The sums and maxima of the first `size` floats. Each lane holds one channel of a pack.
    #[inline(always)]
    fn block<S: Simd>(
        simd: S,
        input: &[f32],
        size: usize,
    ) -> ([S::f32s; ABREAST], [S::f32s; ABREAST]) {
        let mut sums = [simd.splat_f32s(Sum::IDENTITY); ABREAST];
        let mut peaks = [simd.splat_f32s(Max::IDENTITY); ABREAST];
        let (whole, mut at) = (&input[..size - size % S::F32_LANES], 0);
        while at + ABREAST * S::F32_LANES <= whole.len() {
            for vector in 0..ABREAST {
                // SAFETY: the loop's condition covers all of these vectors.
                let x = unsafe { load::<S>(whole, at + vector * S::F32_LANES) };
                sums[vector] = Sum::lanes(simd, sums[vector], x);
                peaks[vector] = Max::lanes(simd, peaks[vector], x);
            }
            at += ABREAST * S::F32_LANES;
        }
        for vector in 0..ABREAST - 1 {
            if at < whole.len() {
                // SAFETY: `at` and the length are multiples of the lanes.
                let x = unsafe { load::<S>(whole, at) };
                sums[vector] = Sum::lanes(simd, sums[vector], x);
                peaks[vector] = Max::lanes(simd, peaks[vector], x);
                at += S::F32_LANES;
            }
        }
        // Only a pack narrower than a vector leaves part of one, so any total can take it.
        if at < size {
            let (kept, last) = (first_lanes(simd, size - at), ABREAST - 1);
            let x = load_available::<S>(input, at);
            sums[last] = simd.select_f32s(kept, Sum::lanes(simd, sums[last], x), sums[last]);
            peaks[last] = simd.select_f32s(kept, Max::lanes(simd, peaks[last], x), peaks[last]);
        }
        (sums, peaks)
    }
}

#[inline(always)]
fn combine<R: Reduce, S: Simd>(simd: S, [a, b, c, d]: [S::f32s; ABREAST]) -> f32 {
    R::across(
        simd,
        R::lanes(simd, R::lanes(simd, a, b), R::lanes(simd, c, d)),
    )
}

/// Reduces `rows` rows, each `apart` floats from the last, to one of means and one of maxima.
pub struct Columns<'a> {
    pub input: &'a [f32],
    pub rows: usize,
    pub apart: usize,
    /// Of equal length, at most [`STRIP`]. Both are written in full.
    pub means: &'a mut Blank,
    pub peaks: &'a mut Blank,
}

impl WithSimd for Columns<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (mut sums, mut peaks) = ([Sum::IDENTITY; STRIP], [Max::IDENTITY; STRIP]);
        let width = self.means.len();
        let (sums, peaks) = (&mut sums[..width], &mut peaks[..width]);
        let whole = width - width % S::F32_LANES;
        for first in (0..self.rows).step_by(ABREAST) {
            let count = ABREAST.min(self.rows - first);
            let rows = &self.input[first * self.apart..][..(count - 1) * self.apart + width];
            let mut at = 0;
            while at < whole {
                // SAFETY: the rows and the totals have just been cut to `width`.
                unsafe {
                    let (mut sum, mut peak) = (load::<S>(sums, at), load::<S>(peaks, at));
                    for row in 0..count {
                        let x = load::<S>(rows, row * self.apart + at);
                        (sum, peak) = (Sum::lanes(simd, sum, x), Max::lanes(simd, peak, x));
                    }
                    store::<S, _>(sums, at, sum);
                    store::<S, _>(peaks, at, peak);
                }
                at += S::F32_LANES;
            }
            for row in rows.chunks(self.apart) {
                for at in whole..width {
                    (sums[at], peaks[at]) =
                        (Sum::one(sums[at], row[at]), Max::one(peaks[at], row[at]));
                }
            }
        }
        for sum in &mut *sums {
            *sum /= self.rows as f32;
        }
        self.means.write_copy_of_slice(sums);
        self.peaks.write_copy_of_slice(peaks);
    }
}
