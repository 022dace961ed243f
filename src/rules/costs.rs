//! A target's lines, put to the calls of e-graphs.

use std::sync::Arc;

use egg::Id;

use super::program::Program;
use super::run::{Answers, LineNumbers, Run, Skeleton};
use super::target::{Target, WrittenLine};
use crate::egraph::View;
use crate::extract::{Costs, Group, Prices};
use crate::ops::{Fact, Op};

/// A target, and what its lines have said so far in one run of the optimizer.
pub struct TargetCosts<'t> {
    target: &'t Target,
    /// With the number of the line that states it.
    costs: Answers<(Option<usize>, f64)>,
    fuses: Answers<LineNumbers>,
    avoids: Answers<LineNumbers>,
    keeps: Answers<LineNumbers>,
}

impl<'t> TargetCosts<'t> {
    pub fn new(target: &'t Target) -> Self {
        Self {
            target,
            costs: Answers::default(),
            fuses: Answers::default(),
            avoids: Answers::default(),
            keeps: Answers::default(),
        }
    }

    /// The calls of each match of a `keeps` line that ends in a call, unless it lacks one of them.
    pub fn kept(&self, view: View, call: Id) -> impl Iterator<Item = Id> {
        let is_lacking = move |&call: &Id| view.op(call).is_some_and(|(op, _)| self.lacks(op));
        let matches = self.target.keeps.matches(view, call, &self.keeps);
        let groups = matches.into_iter().map(|(_, group)| group);
        groups
            .filter(move |group| !group.iter().any(is_lacking))
            .flatten()
    }

    /// The groups that end in a call, each with the `fuses` line that names it.
    pub fn fused(&self, view: View, call: Id) -> impl Iterator<Item = (&'t WrittenLine, Group)> {
        let matches = self.target.fuses.matches(view, call, &self.fuses);
        (matches.into_iter()).map(|(line, group)| (&self.target.written_fuses[line], group))
    }

    /// What the last cost line that matches says, or else the default.
    fn usual_cost(&self, prices: &Prices, call: Id) -> f64 {
        let view = prices.view;
        let lines = view.op(call).and_then(|(op, _)| self.target.costs.get(op));
        let lines = || {
            lines
                .map_or(&[][..], |lines| lines)
                .iter()
                .enumerate()
                .rev()
        };
        let state = |(number, line): (usize, &Arc<Program>)| {
            Skeleton::new(view, None)
                .fits_at(&line.left.patterns()[0], call)
                .then_some(())?;
            let mut run = Run::new(view, line);
            run.prices = Some(prices);
            Some((Some(number), run.value_at(call)?.float()?))
        };
        // A line about one operator says the same of all calls that are alike.
        let (number, cost) = self.costs.at(view, call, || {
            let stated = lines().filter(|(_, line)| line.depth <= 1).find_map(state);
            stated.unwrap_or_else(|| (None, prices.default_of(call)))
        });
        let mut deep = lines().filter(|&(own, line)| line.depth > 1 && Some(own) > number);
        deep.find_map(state).map_or(cost, |(_, cost)| cost)
    }
}

impl Costs for TargetCosts<'_> {
    fn cost(&self, prices: &Prices, call: Id) -> f64 {
        let usual = self.usual_cost(prices, call);
        match &self.target.cost_model {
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
        self.fused(view, call).map(|(_, group)| group).collect()
    }

    fn avoided(&self, view: View, call: Id) -> Vec<(usize, Group)> {
        let mut matches = self.target.avoids.matches(view, call, &self.avoids);
        // A call that some engine is bad at beats one that this target lacks, or that ONNX does.
        let is_foreign = |op: &Op| self.lacks(op) || op.meaning().is_some();
        let mut replaced = view.made_from(call).iter().filter_map(|&own| view.op(own));
        if !matches.is_empty() && replaced.any(|(op, _)| is_foreign(op)) {
            matches.retain(|(line, _)| !self.target.avoids.is_built_in(*line));
        }
        matches
    }

    #[cfg(test)]
    fn distorted(&self, node: Id, cost: u64) -> i128 {
        let distortion = self.target.distortion.as_ref();
        distortion.map_or(cost.into(), |distort| distort(node, cost))
    }

    fn lacks(&self, op: &Op) -> bool {
        self.target.lacks(op)
    }
}
