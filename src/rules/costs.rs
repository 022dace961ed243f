//! A target's lines, put to the calls of e-graphs.

use egg::Id;

use super::program::Program;
use super::run::{Answers, LineNumbers, Run, Skeleton};
use super::target::{Availability, CostLine, Target, WrittenLine};
use crate::egraph::View;
use crate::extract::{Costs, Group, Prices};
use crate::ops::{Fact, OlderOpset, Op};
use crate::syntax::rules::Stance;

/// A target, and what its lines have said so far in one run of the optimizer.
pub struct TargetCosts<'t> {
    pub target: &'t Target,
    /// With the number of the line that states it.
    costs: Answers<(Option<usize>, f64)>,
    lacks: Answers<LineNumbers>,
    is_too_new: Answers<bool>,
    lowers: Answers<LineNumbers>,
    fuses: Answers<LineNumbers>,
    avoids: Answers<LineNumbers>,
    keeps: Answers<LineNumbers>,
}

impl<'t> TargetCosts<'t> {
    pub fn new(target: &'t Target) -> Self {
        Self {
            target,
            costs: Answers::default(),
            lacks: Answers::default(),
            is_too_new: Answers::default(),
            lowers: Answers::default(),
            fuses: Answers::default(),
            avoids: Answers::default(),
            keeps: Answers::default(),
        }
    }

    /// The calls of each match of a `keeps` line that ends in a call, unless it lacks one of them.
    pub fn kept(&self, view: View, call: Id) -> impl Iterator<Item = Id> {
        let is_lacking = move |&call: &Id| self.lacks(view, call);
        let matches = self.target.keeps.matches(view, call, &self.keeps);
        let groups = matches.into_iter().map(|(_, group)| group);
        groups
            .filter(move |group| !group.iter().any(is_lacking))
            .flatten()
    }

    /// The matches of `lacks` lines that end in a node of this operator, each with its line if
    /// that has a pattern.
    pub fn lacked_by(
        &self,
        view: View,
        node: Id,
        op: Option<&Op>,
    ) -> impl Iterator<Item = (Option<&'t WrittenLine>, Group)> + use<'t> {
        let named = match self.target.availability(op) {
            _ if self.is_too_new(view, node) => Some(usize::MAX),
            Availability::Has => None,
            Availability::Lacks { after } => Some(after),
        };
        let lines = &self.target.lacks;
        let matches = lines.matches_beside(view, node, &self.lacks, named);
        (matches.into_iter()).map(|(line, group)| (lines.written(line), group))
    }

    /// Whether the target's opset has no form for a call.
    fn is_too_new(&self, view: View, node: Id) -> bool {
        let fails_in = |opset: OlderOpset| {
            (view.call(node)).is_some_and(|call| !opset.admits(&view.facts(&call)))
        };
        (self.target.opset).is_some_and(|opset| self.is_too_new.at(view, node, || fails_in(opset)))
    }

    /// The groups that end in a call, each with the `fuses` line that names it. A line is void where
    /// it would hide a call that the target lacks, or the cost that a later target gives one.
    pub fn fused(&self, prices: &Prices, call: Id) -> Vec<(&'t WrittenLine, Group)> {
        let (view, lines) = (prices.view, &self.target.fuses);
        let holds = |(line, group): &(usize, Group)| {
            let overrides = |own: &CostLine| *line < own.inherited_fuses;
            let may_be_priced = |&call: &Id| self.cost_lines(view, call).iter().any(overrides);
            let is_priced = |&call: &Id| {
                let (number, _) = self.usual_cost(prices, call);
                number.is_some_and(|number| overrides(&self.cost_lines(view, call)[number]))
            };
            !(group.iter().any(|&call| self.lacks(view, call))
                || group.iter().any(may_be_priced)
                    && prices.passengers(group.clone()).iter().any(is_priced))
        };
        let matches = lines
            .matches(view, call, &self.fuses)
            .into_iter()
            .filter(holds);
        (matches.filter_map(|(line, group)| Some((lines.written(line)?, group)))).collect()
    }

    fn cost_lines(&self, view: View, call: Id) -> &'t [CostLine] {
        let lines = view.op(call).and_then(|(op, _)| self.target.costs.get(op));
        lines.map_or(&[], |lines| lines)
    }

    /// What the last cost line that matches says, with its number, or else the default.
    fn usual_cost(&self, prices: &Prices, call: Id) -> (Option<usize>, f64) {
        let view = prices.view;
        let lines = || {
            let programs = self
                .cost_lines(view, call)
                .iter()
                .map(|line| &*line.program);
            programs.enumerate().rev()
        };
        let state = |(number, line): (usize, &Program)| {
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
        deep.find_map(state).unwrap_or((number, cost))
    }
}

impl Costs for TargetCosts<'_> {
    fn cost(&self, prices: &Prices, call: Id) -> f64 {
        let (_, usual) = self.usual_cost(prices, call);
        match &self.target.cost_model {
            Some(model) if let Some(classes) = prices.view.call(call) => {
                let sized = |fact: &Fact| Fact {
                    ty: prices.nominal_type(&fact.ty),
                    ..fact.clone()
                };
                let results: Vec<_> = prices.results(call).iter().map(sized).collect();
                model(&prices.view.facts(&classes).map(sized), &results, usual)
            }
            _ => usual,
        }
    }

    fn groups(&self, prices: &Prices, call: Id) -> Vec<Group> {
        let fused = self.fused(prices, call).into_iter();
        fused.map(|(_, group)| group).collect()
    }

    fn avoided(&self, view: View, call: Id) -> Vec<(usize, Group)> {
        let mut matches = self.target.avoids.matches(view, call, &self.avoids);
        // A call that some engine is bad at beats one that this target lacks, or that ONNX does.
        let is_foreign = |&own: &Id| {
            self.lacks(view, own) || view.op(own).is_some_and(|(op, _)| op.meaning().is_some())
        };
        if !matches.is_empty() && view.made_from(call).iter().any(is_foreign) {
            matches.retain(|(line, _)| !self.target.avoids.is_built_in(*line));
        }
        matches
    }

    #[cfg(test)]
    fn distorted(&self, node: Id, cost: u64) -> i128 {
        let distortion = self.target.distortion.as_ref();
        distortion.map_or(cost.into(), |distort| distort(node, cost))
    }

    fn lacked(&self, view: View, call: Id) -> Vec<Group> {
        let matches =
            (view.op(call).into_iter()).flat_map(|(op, _)| self.lacked_by(view, call, Some(op)));
        matches.map(|(_, group)| group).collect()
    }

    fn lacks(&self, view: View, call: Id) -> bool {
        view.op(call).is_some_and(|(op, _)| self.lacks_all(op))
            || !self.lacked(view, call).is_empty()
    }

    fn lacking_line(&self, view: View, call: Id) -> Option<usize> {
        let matches = self.target.lacks.matches(view, call, &self.lacks);
        matches.first().map(|(line, _)| *line)
    }

    fn lacks_all(&self, op: &Op) -> bool {
        let is_absent = self
            .target
            .opset
            .is_some_and(|opset| !op.is_in(opset.version));
        is_absent
            || self.target.lacks(Some(op)) && !self.target.lacks.has(Stance::Withdraws, Some(op))
    }

    fn lowers(&self, view: View, call: Id, rule: Option<&str>) -> bool {
        let is_for_rule = |(line, _): &(usize, Group)| {
            let named = self.target.lowers_by.get(line).zip(rule);
            named.is_none_or(|(names, rule)| names.iter().any(|name| name == rule))
        };
        let lines = || self.target.lowers.matches(view, call, &self.lowers);
        self.lacks(view, call) || lines().iter().any(is_for_rule)
    }
}
