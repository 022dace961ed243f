//! Keeping the account of a run, from which the report is made.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::changes::{self, Cause};
use super::derivation;
use super::explain::{Attempts, Search};
use super::reached::Reached;
use super::settings::{FOLD, Optimizer};
use crate::egraph::{Lowered, Raised};
use crate::extract::{self, Extraction, Prices};
use crate::formats::text;
use crate::ir::{Graph, ValueId};
use crate::ops::Op;
use crate::report::{Change, NodeOutline, Report, RuleUse, Totals};
use crate::rules::{Target, TargetCosts};
use crate::saturate::Tally;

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
    /// For each rule, how many of its applications have led to the result.
    applications: Vec<usize>,
    /// The operators of calls that the default target avoided, and that would have paid.
    missed: Vec<Op>,
    attempts: Option<Attempts<'a>>,
}

/// What one cause has contributed to the result.
#[derive(Default)]
struct Uses {
    changes: usize,
    /// The nodes that it removed, if it is not a rule.
    removed: usize,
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
            applications: vec![0; optimizer.rules.rules().len()],
            missed: Vec::new(),
            attempts: Attempts::new(optimizer),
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

    /// For a graph that has changed since the last round.
    pub fn set_final_cost(&mut self, cost: u64) {
        self.costs.push(cost);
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

    /// Notes what became of a block. `raised` is `None` if it stays as it is.
    pub fn add_result(&mut self, search: &Search, raised: Option<&Raised>) {
        let changes = raised.map_or_else(Vec::new, |raised| {
            changes::changes(search.lowered, search.extraction, search.prices, raised)
        });
        if let Some(attempts) = &mut self.attempts {
            attempts.add(search, raised, &changes);
        }
        if !changes.is_empty() {
            for rule in derivation::rules_applied(search.lowered, &search.extraction.selection) {
                self.applications[rule as usize] += 1;
            }
        }
        self.changes.extend(changes);
    }

    pub fn add_changes(&mut self, changes: Vec<changes::Change>) {
        self.changes.extend(changes);
    }

    pub fn finish(mut self, graph: &Graph) -> Report {
        let mut uses = IndexMap::<Cause, Uses>::new();
        for (&cause, removed) in self.changes.iter().flat_map(|change| &change.causes) {
            let uses = uses.entry(cause).or_default();
            uses.changes += 1;
            uses.removed += removed;
        }
        let unused = (0..self.tallies.len() as u32).filter(|&id| {
            let rule = &self.optimizer.rules.rules()[id as usize];
            !rule.is_built_in && rule.defines.is_none() && !self.optimizer.is_left_out(rule)
        });
        for id in unused {
            uses.entry(Cause::Rule(id)).or_default();
        }
        let mut rules: Vec<_> = uses
            .into_iter()
            .map(|(cause, uses)| self.rule_use(cause, uses))
            .collect();
        rules.sort_by_key(|rule| (Reverse(rule.applications), rule.name.clone()));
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
            unsupported: Vec::new(),
            limits: limits.iter().map(|limit| limit.name().to_owned()).collect(),
            limited_by: grew_most.map(|id| self.name(Cause::Rule(id as u32))),
            changes: self
                .changes
                .iter()
                .map(|change| self.change(graph, change))
                .collect(),
            explanation: self.attempts.map(|attempts| attempts.finish(graph)),
        }
    }

    fn notes(&self) -> Vec<String> {
        let name = |id: usize| self.name(Cause::Rule(id as u32));
        let was_used = |id: usize| {
            let mut changes = self.changes.iter();
            changes.any(|change| change.causes.contains_key(&Cause::Rule(id as u32)))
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

    fn rule_use(&self, cause: Cause, uses: Uses) -> RuleUse {
        let (changes, counted) = match cause {
            Cause::Rule(id) => (uses.changes, self.applications[id as usize]),
            _ => (uses.changes, uses.removed),
        };
        // A change also names the rules of other ways to the same result.
        let applications = if changes == 0 { 0 } else { counted.max(1) };
        let Cause::Rule(id) = cause else {
            return RuleUse {
                name: self.name(cause),
                position: None,
                matches: changes,
                applications,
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
            applications,
            changes,
            text: rule.text(),
            was_held_back: self.tallies[id as usize].was_held_back,
        }
    }

    fn change(&self, graph: &Graph, change: &changes::Change) -> Change {
        let name = |&value: &ValueId| text::label(graph, value);
        let outline = |step: &changes::Step| NodeOutline {
            name: step.name.clone(),
            op: step.op.to_string(),
            operands: step.operands.iter().map(name).collect(),
            results: step.results.iter().map(name).collect(),
        };
        Change {
            rules: change
                .causes
                .keys()
                .map(|&cause| self.name(cause))
                .collect(),
            removed: change.removed.iter().map(outline).collect(),
            added: change.added.iter().map(outline).collect(),
            saved: change.saved.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
        }
    }
}
