//! Keeping the account of a run, from which the report is made.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::changes::{self, Cause};
use super::reached::Reached;
use super::settings::{FOLD, Optimizer};
use crate::egraph::Lowered;
use crate::extract::{self, Extraction, Prices};
use crate::formats::text;
use crate::ir::{Graph, Node, ValueId};
use crate::ops::Op;
use crate::report::{Candidate, Change, Explanation, NodeOutline, Report, RuleUse, Totals};
use crate::rules::{Rule, Target, TargetCosts};
use crate::saturate::Tally;

/// How many nodes `--explain RULE` shows.
const CLOSEST_CANDIDATES: usize = 5;

/// How far a rule got at a node. The greater is the closer to applying.
type Progress = (usize, usize, usize);

pub struct Record<'a> {
    optimizer: &'a Optimizer,
    target: &'a Target,
    before: Totals,
    /// The cost of the graph at the start of each round.
    costs: Vec<u64>,
    pub tallies: Vec<Tally>,
    pub limits: Reached,
    /// For the default target, the one that avoids less.
    freer: Option<TargetCosts<'a>>,
    changes: Vec<changes::Change>,
    /// The operators of calls that the default target avoided, and that would have paid.
    missed: Vec<Op>,
    /// The closest that the explained rule came at each node, by the node's results.
    candidates: IndexMap<Vec<Option<ValueId>>, (Progress, Candidate)>,
}

impl<'a> Record<'a> {
    pub fn new(optimizer: &'a Optimizer, graph: &Graph, target: &'a Target) -> Self {
        Self {
            optimizer,
            target,
            before: Totals::of(graph),
            costs: Vec::new(),
            tallies: vec![Tally::default(); optimizer.rules.rules().len()],
            limits: Reached::default(),
            freer: (optimizer.rules.target(Target::FREER).ok())
                .filter(|_| target.name == Target::DEFAULT)
                .map(TargetCosts::new),
            changes: Vec::new(),
            missed: Vec::new(),
            candidates: IndexMap::new(),
        }
    }

    pub fn begin_round(&mut self) {
        self.costs.push(0);
        self.limits.begin_round();
    }

    pub fn add_cost(&mut self, cost: u64) {
        self.costs
            .last_mut()
            .into_iter()
            .for_each(|total| *total = total.saturating_add(cost));
    }

    /// Notes how the search of a block has gone.
    pub fn add_block(&mut self, lowered: &Lowered, prices: &Prices, extraction: &Extraction) {
        self.limits.add(lowered);
        extraction
            .limits
            .iter()
            .for_each(|&limit| self.limits.note(limit));
        // One block in which ONNX Runtime's own target would do more is enough to say so.
        if let (Some(freer), true) = (&self.freer, self.missed.is_empty()) {
            self.missed = extract::missed_calls(prices, extraction, freer);
        }
    }

    pub fn add_changes(
        &mut self,
        graph: &Graph,
        lowered: &Lowered,
        prices: &Prices,
        extraction: &Extraction,
        changes: Vec<changes::Change>,
    ) {
        for (rule, id) in self.explained() {
            let own = changes
                .iter()
                .filter(|change| change.causes.contains(&Cause::Rule(id)));
            let replaced: rustc_hash::FxHashSet<_> = own
                .flat_map(|change| &change.removed)
                .flat_map(|step| &step.results)
                .collect();
            let was_replaced = |node: &Node| {
                node.results
                    .iter()
                    .flatten()
                    .any(|result| replaced.contains(result))
            };
            for found in rule.explain(id, lowered, prices, extraction, &was_replaced) {
                let node = found.node.results.to_vec();
                if self
                    .candidates
                    .get(&node)
                    .is_none_or(|(progress, _)| *progress < found.progress)
                {
                    let candidate = Candidate::new(
                        graph.describe(found.node),
                        found.verdict,
                        found.reason,
                        &rule.source,
                        found.span,
                    );
                    self.candidates.insert(node, (found.progress, candidate));
                }
            }
        }
        self.changes.extend(changes);
    }

    fn explained(&self) -> impl Iterator<Item = (&'a Rule, u32)> + use<'a> {
        let optimizer = self.optimizer;
        let is_named = |rule: &Rule| {
            optimizer
                .explained
                .as_ref()
                .is_some_and(|name| rule.answers_to(name))
        };
        optimizer
            .rules
            .rules()
            .iter()
            .zip(0..)
            .filter(move |(rule, _)| is_named(rule) && !optimizer.is_left_out(rule))
    }

    pub fn finish(mut self, graph: &Graph) -> Report {
        let mut uses = IndexMap::<Cause, usize>::new();
        self.changes
            .iter()
            .flat_map(|change| &change.causes)
            .for_each(|&cause| *uses.entry(cause).or_default() += 1);
        let unused = (0..self.tallies.len() as u32).filter(|&id| {
            let rule = &self.optimizer.rules.rules()[id as usize];
            !rule.is_built_in && rule.defines.is_none() && !self.optimizer.is_left_out(rule)
        });
        unused.for_each(|id| *uses.entry(Cause::Rule(id)).or_default() += 0);
        let mut rules: Vec<_> = uses
            .into_iter()
            .map(|(cause, changes)| self.rule_use(cause, changes))
            .collect();
        rules.sort_by_key(|rule| (Reverse(rule.changes), rule.name.clone()));
        let limits = std::mem::take(&mut self.limits).finish();
        let was_stopped = limits.iter().any(|limit| limit.bounds_growth());
        let grew_most = (0..self.tallies.len())
            .max_by_key(|&id| self.tallies[id].nodes)
            .filter(|&id| was_stopped && self.tallies[id].nodes > 0);
        Report {
            target: self.target.name.clone(),
            before: Totals {
                cost: self.costs.first().copied().unwrap_or(0),
                ..self.before.clone()
            },
            after: Totals {
                cost: self.costs.last().copied().unwrap_or(0),
                ..Totals::of(graph)
            },
            rules,
            notes: self.notes(),
            limits: limits.iter().map(|limit| limit.name().to_owned()).collect(),
            limited_by: grew_most.map(|id| self.name(Cause::Rule(id as u32))),
            changes: self
                .changes
                .iter()
                .map(|change| self.change(graph, change))
                .collect(),
            explanation: self
                .optimizer
                .explained
                .as_ref()
                .map(|name| self.explanation(name)),
        }
    }

    fn notes(&self) -> Vec<String> {
        let name = |id: usize| self.name(Cause::Rule(id as u32));
        let was_used = |id: usize| {
            let mut causes = self.changes.iter().flat_map(|change| &change.causes);
            causes.any(|&cause| cause == Cause::Rule(id as u32))
        };
        let mut notes = Vec::new();
        for (id, (tally, rule)) in self
            .tallies
            .iter()
            .zip(self.optimizer.rules.rules())
            .enumerate()
        {
            if tally.was_let_through && was_used(id) {
                notes.push(format!(
                    "rule `{}` may round before a step, but the target lacks what it replaces",
                    name(id)
                ));
            }
            if tally.was_held_back && !rule.is_built_in {
                notes.push(format!(
                    "rule `{0}` was kept from a value whose last bit matters; `--explain {0}` says where",
                    name(id)
                ));
            }
        }
        let missed = Vec::from_iter(BTreeSet::from_iter(self.missed.iter().map(Op::to_string)));
        if !missed.is_empty() {
            notes.push(format!(
                "`--target {}` would do more, with uses of {} that do not suit other engines",
                Target::FREER,
                missed.join(" and ")
            ));
        }
        notes
    }

    fn name(&self, cause: Cause) -> String {
        match cause {
            Cause::Rule(id) => self.optimizer.rules.rules()[id as usize].name.clone(),
            Cause::Fold => FOLD.to_owned(),
            Cause::Merge => "merge equal".to_owned(),
            Cause::Dead => "remove dead".to_owned(),
        }
    }

    fn rule_use(&self, cause: Cause, changes: usize) -> RuleUse {
        let Cause::Rule(id) = cause else {
            return RuleUse {
                name: self.name(cause),
                position: None,
                matches: changes,
                changes,
                text: String::new(),
                was_held_back: false,
            };
        };
        let rule = &self.optimizer.rules.rules()[id as usize];
        let position = Some(rule.source.position(rule.span.start));
        RuleUse {
            name: rule.name.clone(),
            position,
            matches: self.tallies[id as usize].matches,
            changes,
            text: rule.text(),
            was_held_back: self.tallies[id as usize].was_held_back,
        }
    }

    fn change(&self, graph: &Graph, change: &changes::Change) -> Change {
        let name = |&value: &ValueId| match (&graph[value].name[..], &graph[value].constant) {
            ("", Some(tensor)) => text::brief(tensor),
            ("", None) => format!("%{}", value.index()),
            (name, _) => name.to_owned(),
        };
        let outline = |step: &changes::Step| NodeOutline {
            name: step.name.clone(),
            op: step.op.to_string(),
            operands: step.operands.iter().map(name).collect(),
            results: step.results.iter().map(name).collect(),
        };
        Change {
            rules: change
                .causes
                .iter()
                .map(|&cause| self.name(cause))
                .collect(),
            removed: change.removed.iter().map(outline).collect(),
            added: change.added.iter().map(outline).collect(),
            saved: change.saved.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
        }
    }

    fn explanation(&self, name: &str) -> Explanation {
        let mut candidates: Vec<_> = self.candidates.values().collect();
        let (applied, total) = (
            candidates
                .iter()
                .filter(|(_, found)| found.is_applied())
                .count(),
            candidates.len(),
        );
        candidates.sort_by_key(|(progress, found)| (found.is_applied(), Reverse(*progress)));
        let roots = self
            .explained()
            .flat_map(|(rule, _)| rule.directions.iter())
            .flat_map(|program| program.left.patterns()[0].top_ops());
        let roots: indexmap::IndexSet<_> = roots.map(|op| op.to_string()).collect();
        let summary = match (roots.is_empty(), total) {
            (true, _) => "it is left out by `--skip` or `--exact`".to_owned(),
            (_, 0) => format!("the model has no {}", Vec::from_iter(roots).join(" or ")),
            (_, 1) if applied == 1 => {
                "it applied at the one node that could be its root".to_owned()
            }
            (_, 1) => "it did not apply at the one node that could be its root".to_owned(),
            _ => format!("it applied at {applied} of the {total} nodes that could be its root"),
        };
        let candidates = candidates
            .into_iter()
            .take(CLOSEST_CANDIDATES)
            .map(|(_, found)| found.clone())
            .collect();
        Explanation {
            rule: name.to_owned(),
            summary,
            candidates,
        }
    }
}
