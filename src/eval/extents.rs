//! Guessing extents for the dynamic axes of a model's inputs.

use super::made_up::{self, Axis, Extents};
use crate::ir::Graph;

/// Long enough for kernels and strides. Some have odd factors, for windows and heads of any size.
const LENGTHS: [usize; 12] = [8, 16, 32, 64, 128, 256, 512, 1024, 1680, 4096, 16000, 65536];
/// Of more axes than this, no sums are tried.
const MOST_SUMMED: usize = 8;
const MOST_GUESSES: usize = 500;
/// Guessed extents may make the inputs this large, or a few times as large as small extents do.
const MOST_ELEMENTS: usize = 1 << 20;

pub struct Guesser<'g> {
    graph: &'g Graph,
    pub small: Extents,
    /// The axes that are not likely to count a batch. If all are, then all.
    inner: Vec<Axis>,
}

impl<'g> Guesser<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let small = made_up::small_extents(graph);
        let shapes = made_up::input_shapes(graph).enumerate();
        let batches: Vec<_> = shapes
            .filter_map(|(input, (_, dims))| {
                Axis::of(dims.first().filter(|_| dims.len() > 1)?, input, 0)
            })
            .collect();
        let mut inner: Vec<_> = small.keys().cloned().collect();
        if inner.iter().any(|axis| !batches.contains(axis)) {
            inner.retain(|axis| !batches.contains(axis));
        }
        Self {
            graph,
            small,
            inner,
        }
    }

    /// Extents on which a model may run, the likeliest first.
    pub fn guesses(&self) -> impl Iterator<Item = Extents> {
        let alike = move |extent| changed(&self.small, self.small.keys(), move |_| extent);
        let doubled = self
            .inner
            .iter()
            .map(move |axis| changed(&alike(2), [axis], |_| 4));
        let long = LENGTHS
            .into_iter()
            .flat_map(|length| self.with_extent(&self.small, length));
        let others = self
            .sums()
            .chain([alike(2)])
            .chain(doubled)
            .chain([alike(1)])
            .chain(long);
        let others = others.take_while(|_| !self.small.is_empty());
        let all = [self.small.clone()].into_iter().chain(others);
        all.take(MOST_GUESSES).filter(|extents| self.fits(extents))
    }

    pub fn fits(&self, extents: &Extents) -> bool {
        self.elements(extents) <= MOST_ELEMENTS.max(self.elements(&self.small).saturating_mul(4))
    }

    /// The size of all inputs together.
    pub fn elements(&self, extents: &Extents) -> usize {
        let mut sum = 0usize;
        let counted = made_up::make_up(self.graph, extents, |_, _, shape| {
            sum = sum.saturating_add(
                shape
                    .iter()
                    .fold(1, |size, &extent| extent.saturating_mul(size)),
            );
            Ok(None)
        });
        counted.map_or(usize::MAX, |_| sum)
    }

    /// One axis is as long as two others together, as a decoder's mask covers old and new tokens.
    fn sums(&self) -> impl Iterator<Item = Extents> {
        let axes = &self.inner[..self.inner.len().min(MOST_SUMMED)];
        let pairs = (0..axes.len()).flat_map(move |b| (0..b).map(move |a| (&axes[a], &axes[b])));
        pairs.flat_map(move |(a, b)| {
            let wholes = axes.iter().filter(move |whole| *whole != a && *whole != b);
            wholes
                .map(move |whole| changed(&self.small, [whole], |_| self.small[a] + self.small[b]))
        })
    }

    /// The inner axes have this extent, or else each axis alone, or else all.
    pub fn with_extent(&self, others: &Extents, extent: usize) -> impl Iterator<Item = Extents> {
        let alone = others
            .keys()
            .map(move |axis| changed(others, [axis], |_| extent));
        let inner = changed(others, &self.inner, |_| extent);
        let all = changed(others, others.keys(), |_| extent);
        let rest = alone.chain([all]).take_while(|_| others.len() > 1);
        [inner].into_iter().chain(rest)
    }

    /// The inner axes are so many times as long, which keeps the sums among them.
    pub fn stretched(&self, extents: &Extents, factor: usize) -> Extents {
        changed(extents, &self.inner, |extent| extent * factor)
    }
}

pub fn changed<'a>(
    extents: &Extents,
    axes: impl IntoIterator<Item = &'a Axis>,
    change: impl Fn(usize) -> usize,
) -> Extents {
    let mut extents = extents.clone();
    for axis in axes {
        extents[axis] = change(extents[axis]);
    }
    extents
}
