//! Targets: which operators they have, and what they pay for them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::program::Program;
use super::run::Lines;
use crate::error::{Source, Span};
use crate::ir::{Layout, Stride};
use crate::ops::{Call, Fact, OlderOpset, Op};
use crate::syntax::pieces::pieces;
use crate::syntax::rules::Stance;
use crate::syntax::tokens::Tokens;

/// The cost of a call, given its results and what the target would charge.
pub type CostModel = Arc<dyn Fn(&Call<Fact>, &[Fact], f64) -> f64 + Send + Sync>;

#[cfg(test)]
pub type Distortion = Arc<dyn Fn(egg::Id, u64) -> i128 + Send + Sync>;

#[derive(Clone, Default)]
pub struct Target {
    pub name: String,
    /// Has the last word on the cost of each call.
    pub cost_model: Option<CostModel>,
    /// What extraction takes a node to cost, in a test that wants other forms than the cheapest.
    #[cfg(test)]
    pub distortion: Option<Distortion>,
    /// An opset older than the model's. The target then lacks each call that this has no form for.
    pub(super) opset: Option<OlderOpset>,
    /// Of each operator that some line names, and of all others.
    pub(super) availability: FxHashMap<Op, Availability>,
    pub(super) others: Availability,
    /// The cost lines for each operator, in the order written, inherited ones first.
    pub(super) costs: FxHashMap<Op, Vec<CostLine>>,
    pub(super) lacks: Lines,
    pub(super) lowers: Lines,
    /// The rules that a `lowers` line names, by its number. Any other line is for all of them.
    pub(super) lowers_by: FxHashMap<usize, Arc<[String]>>,
    pub(super) fuses: Lines,
    pub(super) avoids: Lines,
    pub(super) keeps: Lines,
    /// From the last `layout` line that names each operator.
    pub(super) layouts: FxHashMap<Op, Arc<[Layout]>>,
}

/// What a target says of an operator by its name alone.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Availability {
    #[default]
    Has,
    /// So many `lacks` patterns were written before, and only a later `not lacks` makes exceptions.
    Lacks { after: usize },
}

#[derive(Clone)]
pub(super) struct CostLine {
    pub program: Arc<Program>,
    /// How many `fuses` lines its target has inherited. None of those hides this cost.
    pub inherited_fuses: usize,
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
    /// The one that extends no other.
    pub const BARE: &str = "bare";
    /// The default target without what it avoids for the sake of other engines.
    pub const FREER: &str = "onnxruntime";

    /// The same target, which also lacks what an opset does.
    pub(crate) fn limited_to(&self, opset: OlderOpset) -> Self {
        Self {
            opset: Some(opset),
            ..self.clone()
        }
    }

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

    /// `None` stands for an operator that is neither standard nor declared.
    pub(super) fn availability(&self, op: Option<&Op>) -> Availability {
        if op
            .zip(self.opset)
            .is_some_and(|(op, opset)| !op.is_in(opset.version))
        {
            return Availability::Lacks { after: usize::MAX };
        }
        *op.and_then(|op| self.availability.get(op))
            .unwrap_or(&self.others)
    }

    /// Whether it lacks the operator by name, though a `not lacks` pattern may except some calls.
    pub fn lacks(&self, op: Option<&Op>) -> bool {
        self.availability(op) != Availability::Has
    }

    /// Whether an `only` line lists all that it runs.
    pub fn is_closed(&self) -> bool {
        self.lacks(None)
    }

    /// Whether a line names the operator as one that it has.
    pub fn names(&self, op: &Op) -> bool {
        self.availability.get(op) == Some(&Availability::Has)
    }

    /// Whether it takes more than a node's operator to tell if the target lacks it.
    pub fn lacks_patterns(&self) -> bool {
        self.lacks.has(Stance::States, None)
    }

    /// Whether a lowering rule could apply: at a call of this operator, or else of any standard one.
    pub fn may_lower(&self, op: Option<&Op>) -> bool {
        let mut standard = self.availability.keys().filter(|op| op.meaning().is_none());
        self.lacks(op)
            || self.opset.is_some()
            || self.lacks.has(Stance::States, op)
            || self.lowers.has(Stance::States, op)
            || op.is_none() && standard.any(|op| self.lacks(Some(op)))
    }
}
