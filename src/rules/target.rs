//! Targets: which operators they have, and what they pay for them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::program::Program;
use super::run::Lines;
use crate::error::{Source, Span};
use crate::ir::{Layout, Stride};
use crate::ops::{Call, Fact, Op};
use crate::syntax::pieces::pieces;
use crate::syntax::tokens::Tokens;

/// The cost of a call, given its results and what the target would charge.
pub type CostModel = Arc<dyn Fn(&Call<Fact>, &[Fact], f64) -> f64 + Send + Sync>;

#[cfg(test)]
pub type Distortion = Arc<dyn Fn(egg::Id, u64) -> i128 + Send + Sync>;

#[derive(Clone, Default)]
pub struct Target {
    pub name: String,
    pub documentation: String,
    /// Has the last word on the cost of each call.
    pub cost_model: Option<CostModel>,
    /// What extraction takes a node to cost, in a test that wants other forms than the cheapest.
    #[cfg(test)]
    pub distortion: Option<Distortion>,
    /// Whether it has each operator that some line names. It has all others.
    pub(super) availability: FxHashMap<Op, bool>,
    /// The cost lines for each operator, in the order written, inherited ones first.
    pub(super) costs: FxHashMap<Op, Vec<Arc<Program>>>,
    pub(super) fuses: Lines,
    /// Each of those as it is written.
    pub(super) written_fuses: Vec<WrittenLine>,
    pub(super) avoids: Lines,
    pub(super) keeps: Lines,
    /// From the last `layout` line that names each operator.
    pub(super) layouts: FxHashMap<Op, Arc<[Layout]>>,
}

/// The place of a line of a target.
#[derive(Clone)]
pub struct WrittenLine {
    pub source: Source,
    /// Where its pattern starts.
    pub(super) inside: usize,
}

impl WrittenLine {
    /// From its first word to its `;`.
    pub fn span(&self) -> Span {
        let (tokens, inside) = (Tokens::new(self.source.text()), self.inside);
        let lines = pieces(&tokens)
            .into_iter()
            .flat_map(|item| item.lines(&tokens));
        let mut spans = lines.map(|line| tokens.span(line));
        (spans.find(|span| span.contains(&inside))).unwrap_or(inside..inside)
    }
}

impl Target {
    pub const DEFAULT: &str = "onnx";
    /// The default target without what it avoids for the sake of other engines.
    pub const FREER: &str = "onnxruntime";

    /// The layouts that an operator takes, the preferred first; none if no line names it.
    pub(crate) fn layouts(&self, op: &Op) -> &[Layout] {
        self.layouts.get(op).map_or(&[], |layouts| layouts)
    }

    /// The largest alignment that any operator asks for.
    pub(crate) fn alignment(&self) -> usize {
        let layouts = self.layouts.values().flat_map(|layouts| layouts.iter());
        let strides = layouts.flat_map(|layout| {
            layout
                .named
                .iter()
                .map(|named| named.1)
                .chain(layout.others)
        });
        let bytes = |stride| match stride {
            Stride::Aligned(bytes) => bytes,
            Stride::Any | Stride::Compact => 1,
        };
        strides.map(bytes).fold(1, usize::max)
    }

    pub fn lacks(&self, op: &Op) -> bool {
        self.availability.get(op) == Some(&false)
    }
}
