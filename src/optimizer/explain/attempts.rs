//! The closest that the explained rule comes at each node, over all blocks and rounds.

use std::cmp::Reverse;

use egg::Id;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Finding, Progress, Search};
use crate::egraph::Raised;
use crate::ir::{Graph, Node, ValueId};
use crate::ops::Op;
use crate::optimizer::Optimizer;
use crate::optimizer::changes::{Cause, Change};
use crate::report::{Candidate, Explanation, TargetLine};
use crate::rules::{Rule, WrittenLine};

/// How many nodes `--explain RULE` shows.
const CLOSEST_CANDIDATES: usize = 5;

pub struct Attempts<'a> {
    name: &'a str,
    /// The rules in use that answer to the name, with their ids.
    rules: Vec<(&'a Rule, u32)>,
    /// By the results of each node.
    closest: IndexMap<Vec<Option<ValueId>>, Attempt>,
}

struct Attempt {
    progress: Progress,
    candidate: Candidate,
    /// A matched operator that would remain, and the node that reads it. A later round may remove
    /// that node, so it is blamed only once the result is known.
    shared: Option<(Op, Node)>,
    fuses: Option<WrittenLine>,
}

impl<'a> Attempts<'a> {
    /// `None` unless the optimizer is to explain a rule.
    pub fn new(optimizer: &'a Optimizer) -> Option<Self> {
        let name = optimizer.explained.as_deref()?;
        let rules = optimizer.rules.rules().iter().zip(0..);
        let rules = rules.filter(|(rule, _)| rule.answers_to(name) && !optimizer.is_left_out(rule));
        Some(Self {
            name,
            rules: rules.collect(),
            closest: IndexMap::new(),
        })
    }

    /// Adds the outcomes in one block. `raised` is what became of it, unless it stays as it is.
    pub fn add(&mut self, search: &Search, raised: Option<&Raised>, changes: &[Change]) {
        let chosen: FxHashMap<Id, &Node> = match raised {
            Some(raised) => raised.order.iter().copied().zip(&raised.nodes).collect(),
            None => (search.lowered.nodes.iter().map(|&(node, id)| (id, node))).collect(),
        };
        for &(rule, id) in &self.rules {
            let own =
                (changes.iter()).filter(|change| change.causes.contains_key(&Cause::Rule(id)));
            let removed = own.flat_map(|change| &change.removed);
            let replaced: FxHashSet<_> = removed.flat_map(|step| &step.results).collect();
            let was_replaced =
                |node: &Node| (node.results.iter().flatten()).any(|own| replaced.contains(own));
            for Finding {
                node,
                normal_form,
                outcome,
            } in search.explain(id, &was_replaced)
            {
                let (key, progress) = (&node.results, outcome.progress);
                // Between equals, the later round has seen more of the result.
                if self
                    .closest
                    .get(key)
                    .is_none_or(|own| own.progress <= progress)
                {
                    let shared = outcome.shared.and_then(|(call, reader)| {
                        let (op, _) = search.prices.view.op(call)?;
                        Some((op.clone(), (*chosen.get(&reader)?).clone()))
                    });
                    let attempt = Attempt {
                        progress,
                        shared,
                        fuses: outcome.fuses,
                        candidate: Candidate {
                            node: search.graph.describe(node),
                            normal_form,
                            verdict: outcome.verdict,
                            reason: outcome.reason,
                            fuses: None,
                            position: rule.source.position(outcome.span.start),
                            place: (rule.source.clone(), outcome.span),
                        },
                    };
                    self.closest.insert(key.clone(), attempt);
                }
            }
        }
    }

    pub fn finish(self, result: &Graph) -> Explanation {
        let summary = self.summary();
        let mut attempts = Vec::from_iter(self.closest.into_values());
        attempts.sort_by_key(|own| (own.progress == Progress::Applied, Reverse(own.progress)));
        attempts.truncate(CLOSEST_CANDIDATES);
        Explanation {
            rule: self.name.to_owned(),
            summary,
            candidates: attempts.into_iter().map(|own| own.finish(result)).collect(),
        }
    }

    fn summary(&self) -> String {
        let is_applied = |own: &&Attempt| own.progress == Progress::Applied;
        let applied = self.closest.values().filter(is_applied).count();
        let programs = self
            .rules
            .iter()
            .flat_map(|(rule, _)| rule.directions.iter());
        let roots = programs.flat_map(|program| program.left.patterns()[0].top_ops());
        let roots: IndexSet<_> = roots.map(|op| op.to_string()).collect();
        match (applied, self.closest.len()) {
            _ if roots.is_empty() => "it is left out by `--skip` or `--exact`".to_owned(),
            (_, 0) => format!("the model has no {}", Vec::from_iter(roots).join(" or ")),
            (1, 1) => "it applied at the one node that could be its root".to_owned(),
            (_, 1) => "it did not apply at the one node that could be its root".to_owned(),
            (_, all) => {
                format!("it applied at {applied} of the {all} nodes that could be its root")
            }
        }
    }
}

impl Attempt {
    fn finish(mut self, result: &Graph) -> Candidate {
        if let Some((op, reader)) = &self.shared {
            let mut nodes = result.bodies().flat_map(|(body, _)| body.all_nodes());
            let is_reader = |node: &&Node| {
                (&node.op, &node.operands, &node.results)
                    == (&reader.op, &reader.operands, &reader.results)
            };
            if let Some(reader) = nodes.find(is_reader).map(|node| result.describe(node)) {
                self.candidate.reason +=
                    &format!(", but the matched {op} would remain, as {reader} reads it too");
            }
        }
        self.candidate.fuses = self
            .fuses
            .map(|line| TargetLine::new(&line.source, line.span()));
        self.candidate
    }
}
