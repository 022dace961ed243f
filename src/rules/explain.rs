//! How far a rule gets at each node that it could apply to.

use egg::Id;

use super::Rule;
use super::run::{Miss, Obstacle, Run};
use crate::egraph::{Lowered, Prices, Proposal, Selection, Term};
use crate::error::Span;
use crate::ir::Node;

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
    /// The target lacks an operator of the right side.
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
        lowered: &'l Lowered,
        prices: &Prices,
        selection: &Selection,
        was_replaced: &dyn Fn(&Node) -> bool,
    ) -> Vec<Candidate<'l>> {
        let (view, mut candidates) = (prices.view, Vec::new());
        for program in &self.directions {
            let (root, right) = (&program.left.patterns()[0], &program.right[0].expr().span);
            let ops = root.top_ops();
            for (node, lowered_as) in lowered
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
                    .find_map(|&class| run.proposals(class, 1).pop());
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
                    (Some(proposal), _) => {
                        let (verdict, reason) = why_not_chosen(
                            &Proposal {
                                rule: id,
                                ..proposal
                            },
                            prices,
                            selection,
                        );
                        outcome(verdict, reason, right, (usize::MAX, 0, 0))
                    }
                    _ if view.op(*lowered_as).is_none() || view.notes(*lowered_as).is_hidden => {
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

fn why_not_chosen(
    proposal: &Proposal,
    prices: &Prices,
    selection: &Selection,
) -> (Verdict, String) {
    let view = prices.view;
    let terms: Vec<_> = proposal
        .replacements
        .iter()
        .map(|(.., term)| term.clone())
        .collect();
    let calls = Term::calls(&terms);
    if let Some(staged) = calls
        .iter()
        .find(|staged| prices.target.lacks(&staged.call.op))
    {
        return (
            Verdict::Target,
            format!("the target lacks {}", staged.call.op),
        );
    }
    let is_root = |node: &Id| {
        proposal
            .replacements
            .iter()
            .any(|(_, root, _)| root == node)
    };
    if proposal
        .replacements
        .iter()
        .all(|(class, ..)| view.is_constant(*class))
    {
        return (
            Verdict::Cost,
            "the node is a constant, and is folded".into(),
        );
    }
    let is_read_elsewhere = |node: &&Id| {
        let is_outsider = |reader: Id| {
            !proposal.matched.contains(&reader)
                && view.op(reader).is_some()
                && selection.chosen(view, reader) == Some(reader)
        };
        !is_root(node) && view.readers(**node).any(is_outsider)
    };
    let left: u64 = proposal
        .matched
        .iter()
        .map(|&node| prices.of(node))
        .fold(0, u64::saturating_add);
    let right = view.added_by(proposal.rule, proposal.matched[0]);
    let mut reason =
        match right {
            Some(nodes) => format!(
                "the left side costs {left} and the right side {}",
                nodes
                    .map(|node| prices.of(node))
                    .fold(0, u64::saturating_add)
            ),
            None => return (
                Verdict::Cost,
                "the right side was there already, or a limit that `--effort` raises kept it out"
                    .into(),
            ),
        };
    match proposal
        .matched
        .iter()
        .find(is_read_elsewhere)
        .and_then(|&node| view.op(node))
    {
        Some((op, _)) => {
            reason += &format!(", but the matched {op} has another reader and would remain")
        }
        None if proposal
            .matched
            .iter()
            .filter(|node| is_root(node))
            .any(|&node| selection.chosen(view, node) != Some(node)) =>
        {
            reason += ", but another rewrite was as cheap";
        }
        None => {}
    }
    (Verdict::Cost, reason)
}
