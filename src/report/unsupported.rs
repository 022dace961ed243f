//! The nodes that the target lacks and no rule could replace.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Serialize;

use super::Report;
use crate::error::{Error, ErrorKind, Position, counted};
use crate::formats::text::printable;

/// A node of the result that the target lacks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unsupported {
    /// Its name in the result, which no other node has.
    pub name: String,
    /// The operator, with its domain.
    pub op: String,
    /// The types of its operands.
    pub operands: Vec<String>,
    /// The types of its results.
    pub results: Vec<String>,
    /// The `lacks` line whose pattern it matches, unless the target lacks its operator outright.
    pub line: Option<String>,
    /// The rule that came closest to replacing it, if any is about its operator.
    pub closest: Option<Closest>,
    /// How a message points to it.
    #[serde(skip)]
    pub(crate) described: String,
}

/// Why a rule did not replace a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Closest {
    /// The rule's name.
    pub rule: String,
    /// What stopped it.
    pub reason: String,
    /// The part of the rule that decided.
    pub part: String,
    /// Where that is.
    pub position: Position,
}

impl Report {
    /// The error that lists every node which the target lacks, by operator.
    pub(crate) fn refusal(&self) -> Error {
        let (target, nodes) = (&self.target, &self.unsupported);
        let note = |(op, nodes): (&str, Vec<&Unsupported>)| {
            let mut note = format!("{}, {}:", printable(op), counted(nodes.len(), "node"));
            for alike in nodes.chunk_by(|a, b| (&a.line, &a.closest) == (&b.line, &b.closest)) {
                for node in alike {
                    let (operands, results) = (node.operands.join(", "), node.results.join(", "));
                    let line = format!("{}: ({operands}) -> {results}", node.described);
                    let _ = write!(note, "\n  {}", printable(&line));
                }
                note.extend(
                    (alike[0].line.iter()).map(|line| format!("\n    it matches `{line}`")),
                );
                let _ = match &alike[0].closest {
                    Some(Closest {
                        rule,
                        reason,
                        part,
                        position,
                    }) => {
                        write!(
                            note,
                            "\n    the rule `{rule}` came closest, at {position}\n    `{part}`: {reason}"
                        )
                    }
                    None => write!(note, "\n    no rule in use lowers this operator"),
                };
            }
            note
        };
        let count = counted(nodes.len(), "node");
        let message = format!("the target `{target}` lacks {count} that no rule rewrites away");
        Error::new(message)
            .of_kind(ErrorKind::Unsupported)
            .with_notes(by_operator(nodes).into_iter().map(note))
    }

    /// A line for the summary of a partial result.
    pub(super) fn remark_on_unsupported(&self) -> Option<String> {
        let (target, nodes) = (&self.target, &self.unsupported);
        let counts = by_operator(nodes).into_iter();
        let counts = counts.map(|(op, nodes)| format!("{} ({})", printable(op), nodes.len()));
        let (count, counts) = (
            counted(nodes.len(), "node"),
            Vec::from_iter(counts).join(", "),
        );
        (!nodes.is_empty())
            .then(|| format!("the target `{target}` lacks {count} of the result: {counts}"))
    }
}

fn by_operator(nodes: &[Unsupported]) -> BTreeMap<&str, Vec<&Unsupported>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        groups.entry(&*node.op).or_default().push(node);
    }
    groups
}
