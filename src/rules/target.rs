//! Targets: which operators they have, and what they pay for them.

use std::sync::Arc;

use egg::Id;
use rustc_hash::FxHashMap;

use super::program::Program;
use super::run::{Lines, Run};
use crate::egraph::View;
use crate::extract::{Costs, Group, Prices};
use crate::ir::{Layout, Stride};
use crate::ops::{Call, Fact, Op};

/// The cost of a call, given its results and what the target would charge.
pub type CostModel = Arc<dyn Fn(&Call<Fact>, &[Fact], f64) -> f64 + Send + Sync>;

#[cfg(test)]
pub type Distortion = Arc<dyn Fn(Id, u64) -> i128 + Send + Sync>;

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
    pub(super) avoids: Lines,
    pub(super) keeps: Lines,
    /// From the last `layout` line that names each operator.
    pub(super) layouts: FxHashMap<Op, Arc<[Layout]>>,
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

    /// The calls of each match of a `keeps` line that ends in a call, unless it lacks one of them.
    pub(crate) fn kept(&self, view: View, call: Id) -> impl Iterator<Item = Id> {
        let is_lacking = move |&call: &Id| view.op(call).is_some_and(|(op, _)| self.lacks(op));
        let groups = self
            .keeps
            .matches(view, call)
            .into_iter()
            .map(|(_, group)| group);
        groups
            .filter(move |group| !group.iter().any(is_lacking))
            .flatten()
    }

    /// What the last cost line that matches says.
    fn stated_cost(&self, prices: &Prices, call: Id) -> Option<f64> {
        self.costs
            .get(prices.view.op(call)?.0)?
            .iter()
            .rev()
            .find_map(|line| {
                let mut run = Run::new(prices.view, line);
                run.prices = Some(prices);
                run.value_at(call)?.float()
            })
    }
}

impl Costs for Target {
    fn cost(&self, prices: &Prices, call: Id) -> f64 {
        let usual = (self.stated_cost(prices, call)).unwrap_or_else(|| prices.default_of(call));
        match &self.cost_model {
            Some(model) if let Some(classes) = prices.view.call(call) => {
                let sized = |fact: &Fact| Fact {
                    ty: prices.nominal_type(&fact.ty),
                    value: fact.value.clone(),
                };
                let results: Vec<_> = prices.results(call).iter().map(sized).collect();
                model(&prices.view.facts(&classes).map(sized), &results, usual)
            }
            _ => usual,
        }
    }

    fn groups(&self, view: View, call: Id) -> Vec<Group> {
        let matches = self.fuses.matches(view, call).into_iter();
        matches.map(|(_, group)| group).collect()
    }

    fn avoided(&self, view: View, call: Id) -> Vec<(usize, Group)> {
        let mut matches = self.avoids.matches(view, call);
        // A call that some engine is bad at beats one that this target lacks, or that ONNX does.
        let is_foreign = |op: &Op| self.lacks(op) || op.meaning().is_some();
        let mut replaced = view.made_from(call).iter().filter_map(|&own| view.op(own));
        if !matches.is_empty() && replaced.any(|(op, _)| is_foreign(op)) {
            matches.retain(|(line, _)| !self.avoids.is_built_in(*line));
        }
        matches
    }

    #[cfg(test)]
    fn distorted(&self, node: Id, cost: u64) -> i128 {
        let distortion = self.distortion.as_ref();
        distortion.map_or(cost.into(), |distort| distort(node, cost))
    }

    fn lacks(&self, op: &Op) -> bool {
        self.availability.get(op) == Some(&false)
    }
}
