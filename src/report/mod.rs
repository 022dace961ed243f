//! The account of one optimization, for people and for programs.

mod page;
mod summary;
mod unsupported;

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use codespan_reporting::diagnostic::{Diagnostic, Label};
use serde::Serialize;

pub(crate) use self::summary::Amount;
pub use self::unsupported::{Closest, Unsupported};
use crate::error::{Position, Source, Span};
use crate::ir::{Block, Graph};
pub use crate::rules::Verdict;

/// What an optimization did. `Display` gives the summary.
///
/// ```
/// use tensor_rewrite::{Graph, Optimizer, RuleSet};
///
/// let rules = RuleSet::builder().text("my.rules", "rule once: Abs(Abs(x)) => Abs(x);").build()?;
/// let graph = Graph::from_text("g", "graph g(x: f32[4]) -> (y) { y = Abs(Abs(x)); }", &rules)?;
/// let (_, report) = Optimizer::new(&rules).optimize(graph)?;
/// assert_eq!(report.changes[0].rules, ["once"]);
/// assert!(report.after.cost < report.before.cost);
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The target's name.
    pub target: String,
    /// The graph that was given.
    pub before: Totals,
    /// The result.
    pub after: Totals,
    /// The rules behind the changes, most used first, then the user's own that made none.
    pub rules: Vec<RuleUse>,
    /// The names of the limits that cut the search short. A higher effort raises them all.
    pub limits: Vec<String>,
    /// If a limit stopped saturation, the rule that had added most.
    pub limited_by: Option<String>,
    /// What else the summary says: which rules were kept from a step or let through, and whether
    /// the target `onnxruntime` would do more.
    pub notes: Vec<String>,
    /// The nodes of the result that the target lacks. Only a partial result has any.
    pub unsupported: Vec<Unsupported>,
    /// The changes, in the order in which they were made.
    pub changes: Vec<Change>,
    /// What became of the rule that the optimizer was asked to explain.
    pub explanation: Option<Explanation>,
}

/// The size of a graph.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// The number of operators, those of subgraphs and functions included.
    pub operators: usize,
    /// The same, for each kind of operator.
    pub by_operator: BTreeMap<String, usize>,
    /// The target's cost. `u64::MAX` stands for an infinite one.
    pub cost: u64,
}

/// How much one rule was used.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RuleUse {
    /// The rule's name, or that of a step which needs no rule.
    pub name: String,
    /// Where the rule is written.
    pub position: Option<Position>,
    /// How often it offered a choice.
    pub matches: usize,
    /// How often it was applied on the way to the result. A step that needs no rule counts the
    /// nodes that it removed.
    pub applications: usize,
    /// How many changes it had a part in.
    pub changes: usize,
    /// The rule as it is written, below its documentation.
    #[serde(skip)]
    pub(crate) text: String,
    /// Whether a note says that it was kept from a step or a pole.
    #[serde(skip)]
    pub(crate) was_held_back: bool,
}

/// Some connected nodes that were replaced together.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The names of the rules that led to it.
    pub rules: Vec<String>,
    /// The nodes that went.
    pub removed: Vec<NodeOutline>,
    /// The nodes that came.
    pub added: Vec<NodeOutline>,
    /// The cost of the first less that of the second.
    pub saved: i64,
}

/// A node in a [`Change`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeOutline {
    /// May be empty.
    pub name: String,
    /// The operator, with its domain.
    pub op: String,
    /// The names of the values that it reads.
    pub operands: Vec<String>,
    /// The names of the values that it computes.
    pub results: Vec<String>,
}

/// Why a rule did or did not apply.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The name asked for.
    pub rule: String,
    /// The outcome over the whole model, in a line.
    pub summary: String,
    /// The nodes at which it came closest.
    pub candidates: Vec<Candidate>,
}

/// What became of a rule at one node.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The node's operator and name.
    pub node: String,
    /// The node, and the calls below it that the left side reaches, with every slot as rules see it.
    /// A node that no rule sees has none.
    pub normal_form: Option<String>,
    /// The kind of thing that stopped the rule.
    pub verdict: Verdict,
    /// The particular thing.
    pub reason: String,
    /// The part of the rule that decided.
    pub position: Position,
    /// If the rule lost because the target runs some of the matched calls as one, the line that says so.
    pub fuses: Option<TargetLine>,
    #[serde(skip)]
    pub(crate) place: (Source, Span),
}

/// A line of a target.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TargetLine {
    /// The line as it is written.
    pub text: String,
    /// Where it starts.
    pub position: Position,
    #[serde(skip)]
    place: (Source, Span),
}

impl TargetLine {
    pub(crate) fn new(source: &Source, span: Span) -> Self {
        Self {
            text: source.text()[span.clone()].to_owned(),
            position: source.position(span.start),
            place: (source.clone(), span),
        }
    }

    fn render(&self, colour: bool) -> String {
        let (source, span) = &self.place;
        let help = Diagnostic::help()
            .with_message("this line of the target makes the left side the cheaper")
            .with_label(Label::secondary((), span.clone()))
            .with_note("a copy of it after `not`, in a target of yours, withdraws it");
        source.render(&help, colour)
    }
}

impl Totals {
    pub(crate) fn of(graph: &Graph) -> Self {
        let blocks = graph
            .functions
            .iter()
            .map(|function| &function.body)
            .chain([&graph.main]);
        let mut counts = BTreeMap::new();
        blocks
            .flat_map(Block::all_nodes)
            .for_each(|node| *counts.entry(&node.op).or_default() += 1);
        let by_operator = counts
            .iter()
            .map(|(op, &count)| (op.to_string(), count))
            .collect();
        Self {
            operators: counts.values().sum(),
            by_operator,
            cost: 0,
        }
    }
}

impl Explanation {
    pub(crate) fn render(&self, colour: bool) -> String {
        let mut text = format!("rule `{}`: {}", self.rule, self.summary);
        for Candidate {
            node,
            normal_form,
            verdict,
            reason,
            fuses,
            place: (source, span),
            ..
        } in &self.candidates
        {
            let outcome = match verdict {
                Verdict::Pattern => "the pattern does not match",
                Verdict::Condition => "a condition does not hold",
                Verdict::Type => "the right side's type stops it",
                Verdict::Opset => "the model's opset stops it",
                Verdict::Target => "the target stops it",
                Verdict::Pruned => "the search passes over the match",
                Verdict::Limit => "a limit stops it",
                Verdict::Cost => "it matched, and lost on cost",
                Verdict::Applied => "it applied",
            };
            let label = Label::primary((), span.clone()).with_message(reason);
            let note = Diagnostic::note()
                .with_message(format!("at {node}, {outcome}"))
                .with_label(label)
                .with_notes_iter(
                    normal_form
                        .iter()
                        .map(|form| format!("compared with {form}")),
                );
            let _ = write!(text, "\n\n{}", source.render(&note, colour));
            text.extend(
                fuses
                    .iter()
                    .map(|line| format!("\n{}", line.render(colour))),
            );
        }
        text
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}
