//! Which outputs and changes the runs have put to the test.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::trace::{Trace, all_nodes, sources};
use crate::eval::{self, Tensors};
use crate::ir::{Graph, Node, Tensor, ValueId};
use crate::report::{Change, NodeOutline};
use crate::verify::compare;

/// Further changes are only counted.
const MOST_LISTED: usize = 5;

pub struct Coverage<'a> {
    original: &'a Graph,
    /// It names the values as the changes do.
    optimized: &'a Graph,
    changes: &'a [Change],
    computed: FxHashSet<ValueId>,
    chosen: FxHashSet<(ValueId, bool)>,
    /// The outputs that have had a finite element.
    finite: FxHashSet<ValueId>,
    /// Whether the outputs have been nothing but NaN.
    is_all_nan: bool,
    /// The outputs on the way to which only the result overflowed, in some run.
    pub overflowed: IndexSet<String>,
    comparisons: FxHashSet<ValueId>,
    /// The numbers that comparisons have read, once for each comparison.
    pub thresholds: IndexSet<Tensor>,
}

impl<'a> Coverage<'a> {
    pub fn new(original: &'a Graph, optimized: &'a Graph, changes: &'a [Change]) -> Self {
        Self {
            original,
            optimized,
            changes,
            computed: FxHashSet::default(),
            chosen: FxHashSet::default(),
            finite: FxHashSet::default(),
            is_all_nan: true,
            overflowed: IndexSet::new(),
            comparisons: FxHashSet::default(),
            thresholds: IndexSet::new(),
        }
    }

    /// Adds a run of the original, in which these outputs agreed.
    pub fn add(&mut self, trace: &Trace, outputs: &Tensors) {
        self.computed.extend(&trace.computed);
        self.chosen.extend(&trace.chosen);
        for (&comparison, numbers) in &trace.thresholds {
            if self.comparisons.insert(comparison) {
                self.thresholds.extend(numbers.iter().cloned());
            }
        }
        for &output in &self.original.main.outputs {
            let name = &self.original[output].name;
            let whole = outputs.get(name).map(|tensor| vec![tensor]);
            let parts = || outputs.iter().filter(|(key, _)| eval::is_part(key, name));
            let parts = whole.unwrap_or_else(|| parts().map(|(_, tensor)| tensor).collect());
            if parts.iter().any(|part| compare::has(part, f64::is_finite)) {
                self.finite.insert(output);
            }
        }
        let is_nan = |tensor| Tensor::size(tensor) > 0 && !compare::has(tensor, |n| !n.is_nan());
        self.is_all_nan &= outputs.values().all(is_nan);
    }

    pub fn is_all_nan(&self) -> bool {
        self.is_all_nan
    }

    pub fn compared_outputs(&self) -> impl Iterator<Item = ValueId> {
        let outputs = self.original.main.outputs.iter().copied();
        outputs.filter(|output| self.finite.contains(output))
    }

    /// The changes that replaced a node which has had no effect on an output, each with that node.
    pub fn unreached(&self) -> Vec<(&Change, &NodeOutline)> {
        let graph = self.original;
        let live = sources(graph, graph.main.outputs.iter().copied(), |_, _| true);
        let mut reached = sources(graph, self.compared_outputs(), |node, operand| {
            let mut results = node.results.iter().flatten();
            results.any(|&result| match operand {
                Some(side @ (1 | 2)) if node.op.is("Where") => {
                    self.chosen.contains(&(result, side == 1))
                }
                _ => self.computed.contains(&result),
            })
        });
        reached.retain(|value| self.computed.contains(value));
        let is_missed = |node: &&Node| {
            let results = || node.results.iter().flatten();
            results().any(|id| live.contains(id)) && !results().any(|id| reached.contains(id))
        };
        let name = |&value: &ValueId| match &self.optimized[value].name[..] {
            "" => format!("%{}", value.index()),
            name => name.to_owned(),
        };
        let outline = |node: &Node| -> (String, Vec<_>) {
            (
                node.op.to_string(),
                node.results.iter().flatten().map(name).collect(),
            )
        };
        let missed: FxHashSet<_> = all_nodes(graph).filter(is_missed).map(outline).collect();
        let is_among =
            |node: &&NodeOutline| missed.contains(&(node.op.clone(), node.results.clone()));
        let changes = self.changes.iter();
        changes
            .filter_map(|change| Some((change, change.removed.iter().find(is_among)?)))
            .collect()
    }

    /// What the verdict does not cover, a line for each.
    pub fn omissions(&self) -> Vec<String> {
        let outputs = self.original.main.outputs.iter();
        let void = outputs.filter(|output| !self.finite.contains(output));
        let mut lines = Vec::from_iter(void.map(|&output| {
            let name = &self.original[output].name;
            format!("output `{name}`, which had no finite element")
        }));
        lines.extend(self.overflowed.iter().map(|name| {
            format!("output `{name}` on large inputs, where the result overflows and the original does not")
        }));
        let unreached = self.unreached();
        lines.extend(unreached.iter().take(MOST_LISTED).map(|(change, node)| {
            let (rules, result) = (change.rules.join("`, `"), node.results.join("`, `"));
            format!(
                "the change by `{rules}` at {} `{result}`, which no run reached",
                node.op
            )
        }));
        if unreached.len() > MOST_LISTED {
            lines.push(format!(
                "{} more of the changes",
                unreached.len() - MOST_LISTED
            ));
        }
        lines
            .iter()
            .map(|line| format!("not compared: {line}"))
            .collect()
    }
}
