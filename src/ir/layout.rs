//! How a tensor may lie in memory: the order of its dimensions, and constraints on their strides.

use std::fmt;

use crate::error::{Error, Result};

/// The names of the axes at each rank.
const DIMENSIONS: [&str; 6] = ["", "C", "NC", "CHW", "NCHW", "NCDHW"];

/// The order of a tensor's axes in memory. It prints as the names of its dimensions, such as `NHWC`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Order(Vec<usize>);

impl Order {
    /// The axes, from the outermost to the innermost.
    pub fn axes(&self) -> &[usize] {
        &self.0
    }

    /// ONNX's order, in which the last axis is the innermost.
    pub(crate) fn row_major(rank: usize) -> Self {
        Self((0..rank).collect())
    }

    /// Reads any arrangement of the names of one rank's dimensions.
    pub(crate) fn parse(name: &str) -> Result<Self> {
        let axes = DIMENSIONS
            .get(name.len())
            .filter(|all| !all.is_empty() && all.chars().all(|one| name.contains(one)));
        let axes = axes.and_then(|all| name.chars().map(|one| all.find(one)).collect());
        axes.map(Self).ok_or_else(|| {
            Error::new(format!("`{name}` is not an order of dimensions")).with_help(
                "an order arranges the letters of C, NC, CHW, NCHW or NCDHW, outermost first",
            )
        })
    }

    pub(crate) fn rank(&self) -> usize {
        self.0.len()
    }

    /// The name of an axis. Above rank 5, axes have none.
    pub(crate) fn dimension(&self, axis: usize) -> Option<char> {
        DIMENSIONS.get(self.rank())?.chars().nth(axis)
    }

    /// The axes from the innermost out. An axis's position here is its memory index.
    pub(crate) fn outwards(&self) -> impl Iterator<Item = usize> {
        self.0.iter().rev().copied()
    }

    pub(crate) fn memory_index(&self, dimension: char) -> Option<usize> {
        self.outwards()
            .position(|axis| self.dimension(axis) == Some(dimension))
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name: String = self
            .0
            .iter()
            .filter_map(|&axis| self.dimension(axis))
            .collect();
        f.write_str(if name.is_empty() { "row-major" } else { &name })
    }
}

/// A constraint on the stride of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stride {
    Any,
    /// The size of an element for the innermost axis, and else the next inner stride times its extent.
    Compact,
    /// A multiple of this many bytes, which is a power of two.
    Aligned(usize),
}

/// One way in which a target's operator can take a tensor.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    /// `None` stands for every order of every rank.
    pub order: Option<Order>,
    pub named: Vec<(char, Stride)>,
    /// For the dimensions not named. Without it the innermost is compact, and the others are free.
    pub others: Option<Stride>,
}

impl Layout {
    /// The constraint on each axis of a tensor in this order.
    pub fn strides(&self, order: &Order) -> Vec<Stride> {
        let stride = |axis| {
            let named = self
                .named
                .iter()
                .find(|(name, _)| order.dimension(axis) == Some(*name));
            let usual = if order.axes().last() == Some(&axis) {
                Stride::Compact
            } else {
                Stride::Any
            };
            named
                .map(|(_, stride)| *stride)
                .or(self.others)
                .unwrap_or(usual)
        };
        (0..order.rank()).map(stride).collect()
    }
}

/// How the caller holds an input or an output of the graph. It matters only to the planner.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Storage {
    pub order: Option<Order>,
    /// In bytes, for each axis.
    pub strides: Option<Vec<usize>>,
    /// What an input's elements have been multiplied by.
    pub scale: Option<f32>,
}
