//! The kernel of `GridSample`.

use super::prelude::*;
use crate::error::ensure_supported;

/// The parameter of the cubic convolution, which the specification fixes.
const CUBIC: f64 = -0.75;
/// Each further axis multiplies the number of elements that one sample reads.
const MOST_AXES: usize = 4;

#[derive(Clone, Copy)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

#[derive(Clone, Copy)]
enum Padding {
    Zeros,
    Border,
    Reflection,
}

struct Sampler {
    mode: Mode,
    padding: Padding,
    aligns_corners: bool,
}

pub(super) fn sample(call: &Call<Fact>, out: &Expected) -> Results {
    let (sampler, sides) = (Sampler::of(call)?, &call.extents("X")?[2..]);
    ensure_supported!(
        out.dtype.is_float() && sides.len() <= MOST_AXES,
        "the evaluator does not support {} with {} spatial axes",
        out.dtype,
        sides.len()
    );
    require!(
        call.extents("grid")?[0] == out.shape[0]
            && call.extents("grid")?.last() == Some(&sides.len())
            && out.shape.len() == sides.len() + 2,
        "`grid` does not fit `X`"
    );
    require!(
        !sides.is_empty() && !sides.contains(&0),
        "`X` has no elements to sample"
    );
    let (input, grid) = (call.load::<f64>("X")?, call.load::<f64>("grid")?);
    require!(
        grid.iter().all(|coordinate| coordinate.is_finite()),
        "runtimes differ on a grid that is not finite"
    );
    let (channels, plane) = (out.shape[1], sides.iter().product::<usize>());
    let points: usize = out.shape[2..].iter().product();
    let mut samples = vec![0.0; checked_size(&out.shape)?];
    for (index, point) in grid.chunks(sides.len()).enumerate() {
        let (taps, image) = (sampler.taps(point, sides), index / points);
        for channel in image * channels..(image + 1) * channels {
            let term = |&(at, weight): &(usize, f64)| weight * input[channel * plane + at];
            samples[channel * points + index % points] = taps.iter().map(term).sum();
        }
    }
    out.filled::<f64>(samples)
}

impl Sampler {
    fn of(call: &Call<Fact>) -> Attempt<Self> {
        Ok(Self {
            mode: match call.text("mode")? {
                "nearest" => Mode::Nearest,
                "linear" | "bilinear" => Mode::Linear,
                "cubic" | "bicubic" => Mode::Cubic,
                other => reject!("`mode` cannot be {other:?}"),
            },
            padding: match call.text("padding_mode")? {
                "zeros" => Padding::Zeros,
                "border" => Padding::Border,
                "reflection" => Padding::Reflection,
                other => reject!("`padding_mode` cannot be {other:?}"),
            },
            aligns_corners: call.flag("align_corners")?,
        })
    }

    /// The places in a plane that a point reads, with their weights. A point names the last axis first.
    fn taps(&self, point: &[f64], sides: &[usize]) -> Vec<(usize, f64)> {
        let mut taps = vec![(0, 1.0)];
        for (&side, &coordinate) in sides.iter().zip(point.iter().rev()) {
            let along = self.along(coordinate, side);
            let refined = taps.iter().flat_map(|&(at, weight)| {
                let tap = move |&(step, own): &(usize, f64)| (at * side + step, weight * own);
                along.iter().map(tap)
            });
            taps = refined.collect();
        }
        taps
    }

    /// The taps along one axis, for a coordinate that is -1 at its start and 1 at its end.
    fn along(&self, coordinate: f64, side: usize) -> Vec<(usize, f64)> {
        // Runtimes compute this in f32, which decides on which side of a half it falls.
        let (shifted, length) = (coordinate as f32 + 1.0, side as f32);
        let place = f64::from(match self.aligns_corners {
            true => shifted / 2.0 * (length - 1.0),
            false => (shifted * length - 1.0) / 2.0,
        });
        let (first, count, weight): (f64, u8, fn(f64) -> f64) = match self.mode {
            Mode::Nearest => (place.round_ties_even(), 1, |_| 1.0),
            Mode::Linear => (place.floor(), 2, |distance| 1.0 - distance),
            Mode::Cubic => (place.floor() - 1.0, 4, cubic),
        };
        let indices = (0..count).map(|step| first + f64::from(step));
        let tap = |index| Some((self.padded(index, side)?, weight((place - index).abs())));
        indices.filter_map(tap).collect()
    }

    /// The element that stands at an index, which may lie outside the axis. `None` is a zero.
    fn padded(&self, index: f64, side: usize) -> Option<usize> {
        let last = side as f64 - 1.0;
        let inside = match self.padding {
            Padding::Zeros => Some(index).filter(|index| (0.0..=last).contains(index))?,
            Padding::Border => index.clamp(0.0, last),
            Padding::Reflection => {
                // The mirror stands on the last element if corners are aligned, and else after it.
                let repeated = f64::from(!self.aligns_corners);
                let period = 2.0 * (last + repeated);
                let phase = index.rem_euclid(period.max(1.0));
                phase.min(period - repeated - phase)
            }
        };
        Some(inside as usize)
    }
}

fn cubic(distance: f64) -> f64 {
    match distance <= 1.0 {
        true => ((CUBIC + 2.0) * distance - (CUBIC + 3.0)) * distance * distance + 1.0,
        false => (((distance - 5.0) * distance + 8.0) * distance - 4.0) * CUBIC,
    }
}
