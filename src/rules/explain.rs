//! How far a rule gets at each node that it could apply to.

use egg::Id;

use super::Rule;
use super::run::{Miss, Obstacle, Run};
use crate::egraph::Lowered;
use crate::error::Span;
use crate::extract::{Extraction, Prices};
use crate::ir::Node;
use crate::ops::Care;
use crate::saturate::Proposal;

/// What became of a rule at one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The left side does not match.
    Pattern,
    /// A condition is false or not provable.
    Condition,
    /// The right side is ill-typed, or not provably of the left side's type.
    Type,
    /// The right side cannot be written in the model's opset.
    Opset,
    /// The target lacks an operator of the right side, or avoids a call in it.
    Target,
    /// The right side was offered, and something else was as cheap.
    Cost,
    /// The rule replaced the node.
    Applied,
}

pub struct Candidate<'l> {
    pub node: &'l Node,
    pub verdict: Verdict,
    pub reason: String,
    /// The part of the rule that decided.
    pub span: Span,
    /// Greater is closer to applying.
    pub progress: (usize, usize, usize),
}

impl Rule {
    /// The outcome at each node whose operator is that of the rule's first root.
    pub fn explain<'l>(
        &self,
        id: u32,
        lowered: &Lowered<'l>,
        prices: &Prices,
        extraction: &Extraction,
        was_replaced: &dyn Fn(&Node) -> bool,
    ) -> Vec<Candidate<'l>> {
        let (view, mut candidates) = (prices.view, Vec::new());
        for program in self.directions.iter() {
            let (root, right) = (&program.left.patterns()[0], &program.right[0].expr().span);
            let ops = root.top_ops();
            for &(node, lowered_as) in lowered
                .nodes
                .iter()
                .filter(|(node, _)| ops.iter().any(|op| *op.name() == node.op))
            {
                let mut run = Run::new(view, program);
                run.explains = true;
                let classes = node
                    .results
                    .iter()
                    .flatten()
                    .filter_map(|value| lowered.classes.get(value));
                let proposal = classes
                    .into_iter()
                    .find_map(|&class| run.proposals(class, 1).pop())
                    .map(|proposal| Proposal {
                        rule: id,
                        may_round: self.is_approx,
                        ..proposal
                    });
                let outcome = |verdict, reason: String, span: &Span, progress| Candidate {
                    node,
                    verdict,
                    reason,
                    span: span.clone(),
                    progress,
                };
                candidates.push(match (proposal, run.miss) {
                    (Some(_), _) if was_replaced(node) => outcome(
                        Verdict::Applied,
                        "the rule replaced it".into(),
                        right,
                        (usize::MAX, 1, 0),
                    ),
                    (Some(proposal), _) if let Some(reason) = hazard(proposal.neglects(view)) => {
                        outcome(
                            Verdict::Condition,
                            reason.into(),
                            &root.span,
                            (usize::MAX, 0, 0),
                        )
                    }
                    (Some(proposal), _) => {
                        let (verdict, reason) = why_not_chosen(&proposal, prices, extraction);
                        outcome(verdict, reason, right, (usize::MAX, 0, 0))
                    }
                    _ if view.op(lowered_as).is_none() || view.notes(lowered_as).is_hidden => {
                        let reason = format!(
                            "the node is ill-formed, random, or not the newest opset's {}",
                            node.op
                        );
                        outcome(Verdict::Opset, reason, &root.span, (0, 0, 0))
                    }
                    (
                        None,
                        Some(Miss {
                            progress,
                            obstacle,
                            span,
                            reason,
                            ..
                        }),
                    ) => outcome(obstacle.into(), reason, &span, progress),
                    (None, None) => outcome(
                        Verdict::Pattern,
                        "nothing reads the node's result".into(),
                        &root.span,
                        (0, 0, 0),
                    ),
                });
            }
        }
        candidates
    }
}

impl From<Obstacle> for Verdict {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Pattern => Self::Pattern,
            Obstacle::Condition => Self::Condition,
            Obstacle::Type | Obstacle::Unprovable => Self::Type,
            Obstacle::Opset => Self::Opset,
        }
    }
}

/// Why a rule is kept from a value that needs this care.
fn hazard(neglected: Care) -> Option<&'static str> {
    let reasons = [
        (
            Care::STEP,
            "it may round, and the value is later compared or made a whole number",
        ),
        (
            Care::POLE,
            "it may round, and the value later has its reciprocal, root or logarithm taken",
        ),
        (
            Care::SIGN,
            "it may change the sign of a zero, and the value is later divided by",
        ),
    ];
    let found = reasons.into_iter().find(|(care, _)| neglected.meets(*care));
    found.map(|(_, reason)| reason)
}

fn why_not_chosen(
    proposal: &Proposal,
    prices: &Prices,
    extraction: &Extraction,
) -> (Verdict, String) {
    let (view, replacements) = (prices.view, || proposal.replacements.iter());
    let is_kept = |&&call: &&Id| view.notes(call).is_kept.get();
    if let Some((op, _)) = proposal
        .matched
        .iter()
        .filter(is_kept)
        .find_map(|&call| view.op(call))
    {
        return (
            Verdict::Target,
            format!("the target keeps this {op} as it is"),
        );
    }
    let mut ops = proposal
        .calls()
        .into_iter()
        .map(|staged| staged.call.op.clone());
    if let Some(op) = ops.find(|op| prices.target.lacks(op)) {
        return (Verdict::Target, format!("the target lacks {op}"));
    }
    let added = view.added_by(proposal.rule, proposal.matched[0]);
    let mut avoided = added
        .into_iter()
        .flatten()
        .filter(|node| extraction.avoided.contains(node));
    if let Some((op, _)) = avoided.find_map(|node| view.op(node)) {
        return (Verdict::Target, format!("the target avoids such a {op}"));
    }
    let reason = match view.added_by(proposal.rule, proposal.matched[0]) {
        _ if replacements().all(|(class, ..)| view.is_constant(*class)) => {
            "the node is a constant, and is folded".into()
        }
        Some(right) => compare_costs(
            proposal,
            total(right.map(|node| prices.of(node))),
            prices,
            extraction,
        ),
        None => {
            "the right side was there already, or a limit that `--effort` raises kept it out".into()
        }
    };
    (Verdict::Cost, reason)
}

/// The cost of each side, and what else counted against the right one.
fn compare_costs(
    proposal: &Proposal,
    right: u64,
    prices: &Prices,
    extraction: &Extraction,
) -> String {
    let (view, matched) = (prices.view, || proposal.matched.iter().copied());
    let is_chosen = |node: Id| extraction.selection.chosen(view, node) == Some(node);
    let is_root = |node: Id| {
        proposal
            .replacements
            .iter()
            .any(|(_, root, _)| *root == node)
    };
    let is_outsider = |reader: Id| {
        !proposal.matched.contains(&reader) && view.op(reader).is_some() && is_chosen(reader)
    };
    let shared = matched().find(|&node| !is_root(node) && view.readers(node).any(is_outsider));

    let paid = |node| {
        if is_chosen(node) {
            extraction.cost_of(node)
        } else {
            prices.of(node)
        }
    };
    let (left, apart) = (
        total(matched().map(paid)),
        total(matched().map(|node| prices.of(node))),
    );
    let fused = if left < apart {
        ", as the target fuses it,"
    } else {
        ""
    };
    let costs = format!("the left side costs {left}{fused} and the right side {right}");
    match shared.and_then(|node| view.op(node)) {
        Some((op, _)) => {
            format!("{costs}, but the matched {op} has another reader and would remain")
        }
        None if matched().any(|node| is_root(node) && !is_chosen(node)) => {
            format!("{costs}, but another rewrite was as cheap")
        }
        None => costs,
    }
}

fn total(costs: impl Iterator<Item = u64>) -> u64 {
    costs.fold(0, u64::saturating_add)
}
