//! Pooling of `f32` on vector instructions and threads. No input may be empty.
//!
//! Maxima equal the reference kernels', NaN included. Averages are summed in another order.

pub use super::lanes::Processor;
use super::lanes::{Blank, Max, Reduce, Sum};
use super::{Windows, whole, windows};

/// How a window is reduced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// To its largest element, which is NaN if any is.
    Max,
    /// To the mean of its elements.
    Average,
}

impl Processor {
    /// Pools planes whose axes have these windows, of which there is at least one on each axis.
    pub fn pool(self, reduction: Reduction, input: &[f32], axes: &[Windows]) -> Vec<f32> {
        let pass = |input: &[f32], rows: &Windows, columns: &Windows| {
            let planes = windows::Planes {
                rows,
                columns,
                pack: 1,
                input_step: rows.input * columns.input,
                output_step: rows.count() * columns.count(),
            };
            let size = input.len() / planes.input_step * planes.output_step;
            // SAFETY: nothing lies between these planes, so the kernel writes every float.
            unsafe {
                written(size, |output| {
                    self.windows(reduction, &planes, input, output)
                })
            }
        };
        match axes {
            [] => input.to_vec(),
            [columns] => pass(input, &Windows::tiling(1, 1), columns),
            [outer @ .., rows, columns] => {
                let (mut output, mut inner) =
                    (pass(input, rows, columns), rows.count() * columns.count());
                for axis in outer.iter().rev() {
                    output = pass(&output, axis, &Windows::tiling(inner, 1));
                    inner *= axis.count();
                }
                output
            }
        }
    }

    /// Reduces each run of `size` floats.
    pub fn global(self, reduction: Reduction, input: &[f32], size: usize) -> Vec<f32> {
        let fill =
            |output: &mut Blank| self.whole_planes(reduction, input, (size, size, 1), output);
        // SAFETY: the kernel writes a float for each plane.
        unsafe { written(input.len() / size, fill) }
    }

    /// The mean and the maximum over the middle axis of an array of three axes, in one pass.
    /// For each index of the first axis, the result holds the means and then the maxima.
    pub fn average_and_max(
        self,
        input: &[f32],
        (outer, extent, inner): (usize, usize, usize),
    ) -> Vec<f32> {
        let strip = self.share(inner, extent).min(whole::STRIP);
        let fill = |output: &mut Blank| {
            let images = input
                .chunks(extent * inner)
                .zip(output.chunks_mut(2 * inner));
            self.run_all(images.flat_map(|(image, output)| {
                let (means, peaks) = output.split_at_mut(inner);
                let strips = means.chunks_mut(strip).zip(peaks.chunks_mut(strip));
                strips
                    .enumerate()
                    .map(move |(index, (means, peaks))| whole::Columns {
                        input: &image[index * strip..],
                        rows: extent,
                        apart: inner,
                        means,
                        peaks,
                    })
            }));
        };
        assert_eq!(input.len(), outer * extent * inner);
        // SAFETY: the strips cover the output, and the kernel writes all of each.
        unsafe { written(2 * outer * inner, fill) }
    }

    /// The mean of each run of `size` floats, and then the maximum of each, in one pass.
    pub fn global_average_and_max(self, input: &[f32], size: usize) -> Vec<f32> {
        let count = input.len() / size;
        let share = self.share(count, size);
        let fill = |output: &mut Blank| {
            let (means, peaks) = output.split_at_mut(count);
            let shares = means.chunks_mut(share).zip(peaks.chunks_mut(share));
            self.run_all(
                shares
                    .enumerate()
                    .map(|(index, (means, peaks))| whole::Planes::<true, true> {
                        input: &input[index * share * size..],
                        size,
                        step: size,
                        pack: 1,
                        means,
                        peaks,
                    }),
            );
        };
        // SAFETY: the shares cover the output, and the kernel writes all of each.
        unsafe { written(2 * count, fill) }
    }

    pub(super) fn windows(
        self,
        reduction: Reduction,
        planes: &windows::Planes,
        input: &[f32],
        output: &mut Blank,
    ) {
        match reduction {
            Reduction::Max => self.windows_by::<Max>(planes, input, output),
            Reduction::Average => self.windows_by::<Sum>(planes, input, output),
        }
    }

    fn windows_by<R: Reduce>(self, planes: &windows::Planes, input: &[f32], output: &mut Blank) {
        let share = self.share(output.len().div_ceil(planes.output_step), planes.input_step);
        let shares = output.chunks_mut(share * planes.output_step).enumerate();
        self.each(shares, |(index, output)| {
            planes.pool::<R>(self, &input[index * share * planes.input_step..], output);
        });
    }

    /// Reduces planes of `size` floats, each `step` from the last, to `pack` floats each.
    pub(super) fn whole_planes(
        self,
        reduction: Reduction,
        input: &[f32],
        (size, step, pack): (usize, usize, usize),
        output: &mut Blank,
    ) {
        let share = self.share(output.len() / pack, size);
        let shares = output.chunks_mut(share * pack).enumerate();
        let shares = shares.map(|(index, output)| (&input[index * share * step..], output));
        match reduction {
            Reduction::Max => {
                self.run_all(shares.map(|(input, peaks)| whole::Planes::<false, true> {
                    input,
                    size,
                    step,
                    pack,
                    means: &mut [],
                    peaks,
                }))
            }
            Reduction::Average => {
                self.run_all(shares.map(|(input, means)| whole::Planes::<true, false> {
                    input,
                    size,
                    step,
                    pack,
                    means,
                    peaks: &mut [],
                }))
            }
        }
    }
}

/// A vector that is not zeroed first, which would take a fifth as long as pooling into it.
///
/// # Safety
///
/// `fill` must write every float that it is given.
unsafe fn written(size: usize, fill: impl FnOnce(&mut Blank)) -> Vec<f32> {
    let mut output = Vec::with_capacity(size);
    fill(&mut output.spare_capacity_mut()[..size]);
    // SAFETY: the caller has promised that these floats are now written.
    unsafe { output.set_len(size) };
    output
}
