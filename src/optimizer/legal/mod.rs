//! Seeing that a result has nothing that its target lacks. Rules do most of that; here is the rest.

mod audit;
mod copies;
mod inlining;
mod precompute;
mod rows;

pub use self::audit::{avoided_results, lacking_results};
pub use self::inlining::is_native;
pub use self::precompute::precompute;
use super::Optimizer;
use crate::egraph::Lacking;
use crate::error::Result;
use crate::eval::Tensors;
use crate::ir::Graph;
use crate::ops::Op;
use crate::report::{Report, Unsupported};
use crate::rules::{Rule, Target};
use crate::syntax::rules::Mode;

impl Optimizer {
    /// Gives a result that the target runs, or with `partial` the one that it lacks least of.
    pub(super) fn legalize(&self, graph: Graph, samples: &Tensors) -> Result<(Graph, Report)> {
        let target = &self.target_for(&graph)?;
        let input = target.may_lower(None).then(|| graph.clone());
        let (mut graph, mut report) = self.transform(graph, target, Lacking::Wait, samples)?;
        // Tidying first may have given a call a form that the user's rule for it does not take.
        if let Some(input) = input.filter(|_| self.has_users_rule_for(&report.unsupported)) {
            let other = self.transform(input, target, Lacking::Lower, samples)?;
            if other.1.unsupported.len() < report.unsupported.len() {
                (graph, report) = other;
            }
        }
        if self.is_partial || report.unsupported.is_empty() {
            return Ok((graph, report));
        }
        Err(report.refusal().with_help(match self.has_built_in_lowerings() {
            true => "`--partial` writes the result as it is, and its report lists these nodes",
            false => "`std.lower` spells out most operators, and `--partial` writes the result as it is",
        }))
    }

    pub(super) fn has_built_in_lowerings(&self) -> bool {
        let is_of_std =
            |rule: &Rule| rule.is_built_in && rule.mode == Mode::Lowering && rule.defines.is_none();
        self.rules.rules().iter().any(is_of_std)
    }

    fn has_users_rule_for(&self, nodes: &[Unsupported]) -> bool {
        let users = self.rules.rules().iter().filter(|rule| !rule.is_built_in);
        let programs = users.flat_map(|rule| rule.directions.iter());
        let patterns = programs.flat_map(|program| program.all_patterns());
        let is_left = |op: Op| nodes.iter().any(|node| node.op == op.to_string());
        patterns.flat_map(|pattern| pattern.top_ops()).any(is_left)
    }
}

/// Writes out what the target lacks and no rule could see.
pub fn expose(optimizer: &Optimizer, target: &Target, graph: &mut Graph) {
    let registry = optimizer.rules.registry();
    // A function has one body for all its calls, which may need different forms and types.
    if target.is_closed() || optimizer.lowers_opset(graph) || optimizer.dtype.is_some() {
        inlining::inline_functions(graph, target, registry);
    }
    rows::flatten_lacking(graph, target, registry);
}

/// Gives the nodes that the target lacks in the end. Each then has a name of its own.
pub fn finish(optimizer: &Optimizer, target: &Target, graph: &mut Graph) -> Vec<Unsupported> {
    copies::respell(graph, target, optimizer.rules.registry());
    audit::find(optimizer, target, graph)
}
