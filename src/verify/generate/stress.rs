//! The ways in which an instance is taken beyond small shapes and ordinary numbers.

use fastrand::Rng;

use super::Edges;

/// The highest rank and the longest axis of an ordinary instance.
const ORDINARY: usize = 5;
const HIGHEST_RANK: usize = 9;
/// More than ten bits can count, with many factors for a reshape to split it by.
const LONG_AXIS: usize = 1080;
const LONGEST_AXIS: usize = (1 << 13) + 1;
/// An axis up to this long leaves room for others like it.
pub(super) const MEDIUM_AXIS: usize = 40;
/// The most elements in any one value of an ordinary instance, and of any.
const LARGEST_ORDINARY: usize = 1 << 13;
pub const LARGEST: usize = 1 << 15;

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq)]
pub enum Stress {
    #[default]
    None,
    /// Numbers that overflow or saturate, and those at the ends of their types.
    Values,
    /// An axis of this extent, and large windows, steps and pads.
    Extent(usize),
    Rank(usize),
}

impl Stress {
    /// Each kind, with its share of a rule's instances.
    pub const KINDS: [(Self, f64); 4] = [
        (Self::None, 0.4),
        (Self::Values, 0.3),
        (Self::Extent(LONG_AXIS), 0.15),
        (Self::Rank(ORDINARY + 1), 0.15),
    ];

    /// This stress, or another of its kind that the rule's own numbers suggest.
    pub fn varied(self, edges: &Edges, random: &mut Rng) -> Self {
        let limit = match self {
            Self::Rank(_) => HIGHEST_RANK,
            _ => LONGEST_AXIS,
        };
        let named = edges.wholes(ORDINARY + 1..=limit);
        // Beyond a bound there is more to find than beside it.
        let (beside, highest) = (random.choice(&named), named.last());
        let beyond = highest.map(|&extent| 2 * extent);
        match (self, random.u8(..8)) {
            (Self::Extent(_), 0) => Self::Extent(random.usize(ORDINARY + 1..=MEDIUM_AXIS)),
            (Self::Extent(_), 1 | 2) => beside.copied().map_or(self, Self::Extent),
            (Self::Extent(_), 3..5) => beyond.map_or(self, Self::Extent),
            (Self::Rank(_), 0..2) => beside.copied().map_or(self, Self::Rank),
            (Self::Rank(_), 2..4) => highest.copied().map_or(self, Self::Rank),
            _ => self,
        }
    }

    pub fn is_of_shape(self) -> bool {
        matches!(self, Self::Extent(_) | Self::Rank(_))
    }

    /// Lesser stresses, the least first.
    pub fn eased(self) -> Vec<Self> {
        let lesser = match self {
            Self::None => return Vec::new(),
            Self::Values => Vec::new(),
            Self::Rank(rank) => (ORDINARY + 1..rank).map(Self::Rank).collect(),
            Self::Extent(extent) => {
                let cuts = std::iter::successors(Some(extent), |cut| Some(cut / 2));
                let extents = cuts.take_while(|&cut| cut > 0).map(|cut| extent - cut);
                let unusual = extents.filter(|&extent| extent > ORDINARY);
                unusual.map(Self::Extent).collect()
            }
        };
        [vec![Self::None], lesser].concat()
    }

    /// Whether a value of this shape is all that the stress asks of an instance.
    pub fn is_met_by(self, shape: &[usize]) -> bool {
        match self {
            Self::None | Self::Values => true,
            Self::Extent(least) => shape.iter().any(|&extent| extent >= least),
            Self::Rank(least) => shape.len() >= least,
        }
    }

    /// The most elements in any one value.
    pub(super) fn largest(self) -> usize {
        match self {
            Self::Extent(extent) => (4 * extent).clamp(LARGEST_ORDINARY, LARGEST),
            _ => LARGEST_ORDINARY,
        }
    }

    /// The kernels, steps, pads and counts that are drawn besides the usual ones.
    pub(super) fn amounts(self, edges: &Edges) -> Vec<usize> {
        match self {
            Self::Extent(_) => [vec![4, 5, 7, 8], edges.wholes(4..=MEDIUM_AXIS)].concat(),
            _ => Vec::new(),
        }
    }
}
