//! The pooling layer of ncnn, on planar or channel-packed images of `f32`.
//!
//! ```
//! use tensor_rewrite::ncnn::{Image, PadMode, Pooling, Reduction, Region, Slide};
//!
//! let slide = Slide::new(2, 2);
//! let region = Region::Sliding { rows: slide, columns: slide, pad_mode: PadMode::Full, count_pads: false };
//! let pooling = Pooling::new(Reduction::Max, region);
//! let image = Image::planar(1, 3, 3);
//! let mut output = vec![0.0; pooling.output(image)?.floats()];
//! pooling.run(image, &[1., 2., 3., 4., 5., 6., 7., 8., 9.], &mut output, 1)?;
//! assert_eq!(output, [5., 6., 8., 9.]);
//! # Ok::<(), tensor_rewrite::Error>(())
//! ```

use super::lanes::as_blank;
use super::tuned::Processor;
pub use super::tuned::Reduction;
use super::{Windows, reference, windows};
use crate::error::{Result, ensure};
use crate::kernels::WindowAxis;

/// No extent or setting is larger, which keeps their sums from overflowing.
const LARGEST: usize = 1 << 28;

/// The shape of an image, and how its floats are laid out.
///
/// It has `channels / pack` planes, each of which is an array `[height][width][pack]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Image {
    /// A multiple of `pack`.
    pub channels: usize,
    /// The rows in a plane.
    pub height: usize,
    /// The columns in a plane.
    pub width: usize,
    /// How many channels lie side by side: 1, 4, 8 or 16.
    pub pack: usize,
    /// Whether each plane is padded to a multiple of 16 bytes, as in an `ncnn::Mat`.
    pub pads_planes: bool,
}

impl Image {
    /// A row-major array `[channels][height][width]` with no gaps.
    pub fn planar(channels: usize, height: usize, width: usize) -> Self {
        Self {
            channels,
            height,
            width,
            pack: 1,
            pads_planes: false,
        }
    }

    /// The layout of an `ncnn::Mat` whose `elempack` is `pack`.
    pub fn packed(channels: usize, height: usize, width: usize, pack: usize) -> Self {
        Self {
            channels,
            height,
            width,
            pack,
            pads_planes: true,
        }
    }

    /// The length of a slice that holds the image.
    pub fn floats(self) -> usize {
        self.step().saturating_mul(self.channels / self.pack.max(1))
    }

    /// Where an element lies in that slice.
    pub fn index(self, channel: usize, row: usize, column: usize) -> usize {
        channel / self.pack * self.step()
            + (row * self.width + column) * self.pack
            + channel % self.pack
    }

    fn plane(self) -> usize {
        self.height
            .saturating_mul(self.width)
            .saturating_mul(self.pack)
    }

    /// The floats from one plane to the next.
    fn step(self) -> usize {
        let floats = if self.pads_planes { 4 } else { 1 };
        self.plane().div_ceil(floats).saturating_mul(floats)
    }
}

/// One pooling layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pooling {
    /// `pooling_type`
    pub reduction: Reduction,
    /// What each element of the output is reduced from.
    pub region: Region,
}

/// The part of a plane that one element of the output stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Region {
    /// All of it. The output is one float for each channel, with no gaps.
    Global,
    /// A cell of a grid. Of `m` cells over an extent `n`, cell `i` is
    /// `floor(i * n / m) .. ceil((i + 1) * n / m)`.
    Adaptive {
        /// `out_h`
        height: usize,
        /// `out_w`
        width: usize,
    },
    /// A window that slides over the padded plane.
    Sliding {
        /// `kernel_h`, `stride_h`, `pad_top` and `pad_bottom`
        rows: Slide,
        /// `kernel_w`, `stride_w`, `pad_left` and `pad_right`
        columns: Slide,
        /// `pad_mode`
        pad_mode: PadMode,
        /// `avgpool_count_include_pad`: whether an average always divides by the window's area.
        count_pads: bool,
    },
}

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slide {
    /// The window's extent.
    pub kernel: usize,
    /// The distance from one window to the next.
    pub stride: usize,
    /// The padding at the start.
    pub pad_before: usize,
    /// The padding at the end.
    pub pad_after: usize,
}

/// How an axis is padded.
///
/// In the two `Same` modes the given pads add nothing. As in ncnn, they still say how much of each
/// end of the padded axis is left out of an average that does not count pads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PadMode {
    /// 0: by the given pads, and then as far as the last window needs.
    Full,
    /// 1: by the given pads.
    Valid,
    /// 2: so that there is a window for each stride, with any odd element at the end.
    SameUpper,
    /// 3: likewise, with any odd element at the start.
    SameLower,
}

impl Pooling {
    /// A layer that reduces each such region.
    pub fn new(reduction: Reduction, region: Region) -> Self {
        Self { reduction, region }
    }

    /// The image that [`run`](Self::run) gives. It is packed like the input.
    pub fn output(&self, input: Image) -> Result<Image> {
        let Image {
            channels,
            height,
            width,
            pack,
            ..
        } = input;
        ensure!(
            [1, 4, 8, 16].contains(&pack),
            "the pack must be 1, 4, 8 or 16, not {pack}"
        );
        ensure!(
            channels.is_multiple_of(pack),
            "{channels} channels cannot be packed in groups of {pack}"
        );
        check("the height", height, 1)?;
        check("the width", width, 1)?;
        let (height, width) = match self.region {
            Region::Global => {
                return Ok(Image {
                    height: 1,
                    width: 1,
                    pads_planes: false,
                    ..input
                });
            }
            Region::Adaptive { height, width } => {
                (check("`out_h`", height, 1)?, check("`out_w`", width, 1)?)
            }
            Region::Sliding {
                rows,
                columns,
                pad_mode,
                ..
            } => (
                rows.axis(height, pad_mode)?.output,
                columns.axis(width, pad_mode)?.output,
            ),
        };
        Ok(Image {
            height,
            width,
            ..input
        })
    }

    /// Pools `input` into `output`, whose lengths must be the [`floats`](Image::floats) of their images.
    ///
    /// The work is cut into at most `threads` shares, which run on rayon's current pool. The gaps
    /// between the planes of `output` may be overwritten. A window that holds only padding has the
    /// maximum `f32::MIN`, and an average over nothing is NaN.
    pub fn run(
        &self,
        image: Image,
        input: &[f32],
        output: &mut [f32],
        threads: usize,
    ) -> Result<()> {
        self.run_on(Processor::new(threads), image, input, output)
    }

    pub(crate) fn run_on(
        &self,
        processor: Processor,
        image: Image,
        input: &[f32],
        output: &mut [f32],
    ) -> Result<()> {
        let result = self.output(image)?;
        for (name, image, given) in [
            ("input", image, input.len()),
            ("output", result, output.len()),
        ] {
            ensure!(
                given == image.floats(),
                "the {name} must have {} floats, not {given}",
                image.floats()
            );
        }
        if output.is_empty() {
            return Ok(());
        }
        if self.region == Region::Global {
            let planes = (image.plane(), image.step(), image.pack);
            processor.whole_planes(self.reduction, input, planes, as_blank(output));
            return Ok(());
        }
        let [rows, columns] = &self.windows(image)?;
        let planes = windows::Planes {
            rows,
            columns,
            pack: image.pack,
            input_step: image.step(),
            output_step: result.step(),
        };
        processor.windows(self.reduction, &planes, input, as_blank(output));
        if self.reduction == Reduction::Max && (rows.has_empty() || columns.has_empty()) {
            for plane in output.chunks_mut(result.step()) {
                let windows = rows
                    .each
                    .iter()
                    .flat_map(|row| columns.each.iter().map(|column| row.count * column.count));
                for (lanes, _) in plane
                    .chunks_mut(image.pack)
                    .zip(windows)
                    .filter(|(_, taps)| *taps == 0)
                {
                    lanes.fill(f32::MIN);
                }
            }
        }
        Ok(())
    }

    /// What [`run`](Self::run) gives for a planar image, rounded as the reference kernels round.
    pub(crate) fn reference(&self, image: Image, input: &[f64]) -> Result<Vec<f64>> {
        let [rows, columns] = &self.windows(image)?;
        Ok(reference::rectangles(
            input,
            rows,
            columns,
            |taps, counted| match self.reduction {
                Reduction::Max => taps
                    .reduce(crate::kernels::Arithmetic::larger)
                    .unwrap_or(f32::MIN.into()),
                Reduction::Average => taps.fold(0.0, |sum, tap| sum + tap) / counted,
            },
        ))
    }

    fn windows(&self, image: Image) -> Result<[Windows; 2]> {
        Ok(match self.region {
            Region::Global => [image.height, image.width].map(|extent| Windows::tiling(1, extent)),
            Region::Adaptive { height, width } => [
                Windows::adaptive(image.height, height),
                Windows::adaptive(image.width, width),
            ],
            Region::Sliding {
                rows,
                columns,
                pad_mode,
                count_pads,
            } => {
                let takes_all = count_pads || self.reduction == Reduction::Max;
                [
                    rows.windows(image.height, pad_mode, takes_all)?,
                    columns.windows(image.width, pad_mode, takes_all)?,
                ]
            }
        })
    }
}

impl Slide {
    /// A window with no padding.
    pub fn new(kernel: usize, stride: usize) -> Self {
        Self {
            kernel,
            stride,
            pad_before: 0,
            pad_after: 0,
        }
    }

    /// The same window with this padding at the start and the end.
    pub fn padded(self, pad_before: usize, pad_after: usize) -> Self {
        Self {
            pad_before,
            pad_after,
            ..self
        }
    }

    pub(crate) fn check(self) -> Result<()> {
        check("a kernel's extent", self.kernel, 1)?;
        check("a stride", self.stride, 1)?;
        check("a pad", self.pad_before.max(self.pad_after), 0).map(drop)
    }

    /// The windows over an axis of extent `input`, with all the padding that ncnn adds.
    pub(crate) fn axis(self, input: usize, pad_mode: PadMode) -> Result<WindowAxis> {
        self.check()?;
        let Self {
            kernel,
            stride,
            pad_before,
            pad_after,
        } = self;
        let given = pad_before + input + pad_after;
        let same = (kernel + input.saturating_sub(1) / stride * stride).saturating_sub(input);
        let (pad_before, pad_after) = match pad_mode {
            PadMode::Full => match (given as isize - kernel as isize) % stride as isize {
                0 => (pad_before, pad_after),
                // The remainder is negative if the window is the larger, and that adds a window.
                rest => (pad_before, pad_after + (stride as isize - rest) as usize),
            },
            PadMode::Valid => (pad_before, pad_after),
            PadMode::SameUpper => (same / 2, same - same / 2),
            PadMode::SameLower => (same - same / 2, same / 2),
        };
        let padded = pad_before + input + pad_after;
        ensure!(
            kernel <= padded,
            "a window of {kernel} does not fit in a padded extent of {given}"
        );
        let output = (padded - kernel) / stride + 1;
        Ok(WindowAxis {
            input,
            output,
            kernel,
            stride,
            dilation: 1,
            pad_before,
            pad_after,
        })
    }

    fn windows(self, input: usize, pad_mode: PadMode, takes_all: bool) -> Result<Windows> {
        let axis = self.axis(input, pad_mode)?;
        let padded = axis.pad_before + input + axis.pad_after;
        let counted = match pad_mode {
            _ if takes_all => 0..padded,
            PadMode::Full | PadMode::Valid => self.pad_before..self.pad_before + input,
            PadMode::SameUpper | PadMode::SameLower => {
                self.pad_before..padded.saturating_sub(self.pad_after)
            }
        };
        Ok(Windows::within(&axis, counted))
    }
}

fn check(what: &str, value: usize, least: usize) -> Result<usize> {
    ensure!(
        (least..=LARGEST).contains(&value),
        "{what} must be from {least} to {LARGEST}, not {value}"
    );
    Ok(value)
}
