//! Finding the nodes of a result that the target lacks, and why no rule has replaced them.
//!
//! This looks at the finished graph, and so does not depend on how the search went.

use egg::Id;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::inlining;
use crate::egraph::{self, EGraph, Insert, View};
use crate::error::Span;
use crate::extract::Costs;
use crate::ir::{Block, Graph, Namespace, Node, ValueId};
use crate::limits::Limit;
use crate::ops::{self, Op};
use crate::optimizer::Optimizer;
use crate::report::{Closest, Unsupported};
use crate::rules::program::Program;
use crate::rules::run::Run;
use crate::rules::{Rule, Target, TargetCosts};
use crate::syntax::rules::Mode;

pub fn find(optimizer: &Optimizer, target: &Target, graph: &mut Graph) -> Vec<Unsupported> {
    match Audit::new(optimizer, target, graph).all() {
        found if found.is_empty() => Vec::new(),
        found => with_names(graph, found),
    }
}

/// The results of those nodes.
pub fn lacking_results(
    optimizer: &Optimizer,
    target: &Target,
    graph: &Graph,
) -> impl Iterator<Item = ValueId> + use<> {
    let found = Audit::new(optimizer, target, graph).all().into_iter();
    found.flat_map(|((_, results), _)| results).flatten()
}

/// The results of the nodes at which a match of an `avoids` line ends.
pub fn avoided_results(optimizer: &Optimizer, target: &Target, graph: &Graph) -> Vec<ValueId> {
    let (costs, mut scope) = (TargetCosts::new(target), optimizer.scope());
    scope.facts = ops::infer_values(graph, optimizer.rules.registry()).proven();
    let mut results = Vec::new();
    for block in graph.main.all_blocks() {
        let lowered = egraph::lower(graph, block, graph.opset(), &mut scope);
        for &(node, id) in &lowered.nodes {
            if !costs.avoided(View(&lowered.egraph), id).is_empty() {
                results.extend(node.results.iter().flatten());
            }
        }
    }
    results
}

/// A node, as its operands and results tell it from all others.
type Identity = (Vec<Option<ValueId>>, Vec<Option<ValueId>>);

fn identity(node: &Node) -> Identity {
    (node.operands.clone(), node.results.clone())
}

struct Audit<'a> {
    optimizer: &'a Optimizer,
    costs: TargetCosts<'a>,
    graph: &'a Graph,
}

/// How close a rule came. The greater is the closer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Missed((usize, usize, usize)),
    /// It matches, and writes so many operators that the target lacks.
    Matched(std::cmp::Reverse<usize>),
}

impl<'a> Audit<'a> {
    fn new(optimizer: &'a Optimizer, target: &'a Target, graph: &'a Graph) -> Self {
        let costs = TargetCosts::new(target);
        Self {
            optimizer,
            costs,
            graph,
        }
    }

    fn all(&self) -> Vec<(Identity, Unsupported)> {
        let (graph, target) = (self.graph, self.costs.target);
        let registry = self.optimizer.rules.registry();
        let natives = graph
            .functions
            .iter()
            .map(|function| inlining::is_native(&function.op, target, registry));
        let bodies = graph.bodies().zip([false].into_iter().chain(natives));
        let may_lack = |node: &Node| {
            self.operator(node)
                .is_some_and(|op| target.lacks_patterns() || target.lacks(op.as_ref()))
        };
        let blocks = (bodies.filter(|(_, is_native)| !is_native)).flat_map(|((body, opset), _)| {
            body.all_blocks()
                .into_iter()
                .map(move |block| (block, opset))
        });
        let suspect = Vec::from_iter(blocks.filter(|(block, _)| block.nodes.iter().any(may_lack)));
        if suspect.is_empty() {
            return Vec::new();
        }
        let (mut scope, mut found) = (self.optimizer.scope(), Vec::new());
        scope.facts = ops::infer_values(graph, registry).proven();
        for (block, opset) in suspect {
            let mut lowered = egraph::lower(graph, block, opset, &mut scope);
            // An `If` that has come to be settled is still in the graph.
            let inlined = lowered.inlined.iter().map(|&node| (node, None));
            let nodes = lowered.nodes.iter().map(|&(node, id)| (node, Some(id)));
            for (node, id) in nodes.chain(inlined) {
                let Some(op) = self.operator(node) else {
                    continue;
                };
                let view = View(&lowered.egraph);
                let line = match id {
                    Some(id) => self
                        .costs
                        .lacked_by(view, id, op.as_ref())
                        .next()
                        .map(|own| own.0),
                    None => target.lacks(op.as_ref()).then_some(None),
                };
                let Some(line) = line else { continue };
                let types = |values: &[Option<ValueId>]| {
                    let ty = |value: &ValueId| {
                        scope.facts[value.index()]
                            .ty
                            .without_fresh_symbols()
                            .to_string()
                    };
                    values.iter().flatten().map(ty).collect()
                };
                let unsupported = Unsupported {
                    name: node.name.clone(),
                    op: node.op.to_string(),
                    operands: types(&node.operands),
                    results: types(&node.results),
                    line: line.map(|line| line.source.quote(&line.span())),
                    closest: op
                        .zip(id)
                        .and_then(|(op, id)| self.closest(&mut lowered.egraph, id, &op)),
                    described: graph.describe(node),
                };
                found.push((identity(node), unsupported));
            }
        }
        found
    }

    /// The operator of a node if it is known, unless no target could lack the node.
    fn operator(&self, node: &Node) -> Option<Option<Op>> {
        let (target, registry) = (self.costs.target, self.optimizer.rules.registry());
        match self.graph.function(&node.op) {
            Some(_) => (!inlining::is_native(&node.op, target, registry)).then_some(None),
            None => (!node.op.is("Constant")).then(|| registry.find(&node.op)),
        }
    }

    /// Among the rules that are meant to replace an operator, the one that gets furthest at a node.
    fn closest(&self, egraph: &mut EGraph, node: Id, op: &Op) -> Option<Closest> {
        let is_about = |rule: &&Rule| {
            (rule.mode == Mode::Lowering || !rule.is_built_in)
                && (rule.needs.first()).is_none_or(|names| names.contains(&op.name().name))
        };
        let rules = self.optimizer.rules.rules().iter().filter(is_about);
        let directions = rules.flat_map(|rule| rule.directions.iter().map(move |own| (rule, own)));
        let attempts = directions
            .filter(|(_, program)| program.left.patterns()[0].top_ops().contains(op))
            .map(|(rule, program)| (self.attempt(egraph, node, rule, program), !rule.is_built_in));
        let attempts = Vec::from_iter(attempts).into_iter().rev();
        let ((_, closest), _) = attempts.max_by(|a, b| (&a.0.0, a.1).cmp(&(&b.0.0, b.1)))?;
        Some(closest)
    }

    fn attempt(
        &self,
        egraph: &mut EGraph,
        node: Id,
        rule: &Rule,
        program: &Program,
    ) -> (Progress, Closest) {
        let closest = |reason: String, span: &Span| Closest {
            rule: rule.name.clone(),
            reason,
            part: rule.source.quote(span),
            position: rule.source.position(span.start),
        };
        let (view, root) = (View(egraph), &program.left.patterns()[0].span);
        let mut run = Run::new(view, program);
        run.explains = true;
        let proposals = view
            .results(node)
            .flat_map(|class| run.proposals(class, view.allows(Limit::Matches)));
        let Some(proposal) = Vec::from_iter(proposals).into_iter().next() else {
            return match run
                .miss
                .filter(|_| view.op(node).is_some() && !view.notes(node).is_hidden)
            {
                Some(miss) => (
                    Progress::Missed(miss.progress),
                    closest(miss.reason, &miss.span),
                ),
                None => {
                    let reason = "the node is ill-formed, random, or means something else in the newest opset";
                    (
                        Progress::Missed((0, 0, 0)),
                        closest(reason.to_owned(), root),
                    )
                }
            };
        };
        for (.., term) in &proposal.replacements {
            egraph.insert(term);
        }
        let calls = proposal.calls();
        let is_lacking = |call: Id| self.costs.lacks(View(egraph), call);
        let lacking = calls
            .iter()
            .filter(|staged| staged.node.get().is_some_and(is_lacking));
        let lacking = Vec::from_iter(IndexSet::<_>::from_iter(
            lacking.map(|staged| staged.call.op.to_string()),
        ));
        let reason = match &lacking[..] {
            [] if self.optimizer.is_left_out(rule) => {
                "it is left out by `--skip` or `--exact`".to_owned()
            }
            [] => "it applies, but the target avoids what it writes, or a limit stopped the search"
                .to_owned(),
            ops => format!(
                "it writes calls of {} that the target lacks too",
                ops.join(", ")
            ),
        };
        let right = &program.right[0].expr().span;
        (
            Progress::Matched(std::cmp::Reverse(lacking.len())),
            closest(reason, right),
        )
    }
}

/// Gives each of these nodes a name that no other has, by which an engine can find it.
fn with_names(graph: &mut Graph, found: Vec<(Identity, Unsupported)>) -> Vec<Unsupported> {
    fn rename(block: &mut Block, names: &FxHashMap<Identity, String>) {
        for node in &mut block.nodes {
            node.name = (names.get(&identity(node)).unwrap_or(&node.name)).clone();
            node.subgraphs_mut().for_each(|inner| rename(inner, names));
        }
    }
    let mut names = FxHashMap::from_iter(found.iter().map(|own| (own.0.clone(), String::new())));
    let nodes = graph.bodies().flat_map(|(body, _)| body.all_nodes());
    let (listed, others): (Vec<_>, Vec<_>) =
        nodes.partition(|node| names.contains_key(&identity(node)));
    let mut namespace = Namespace::default();
    for node in others {
        namespace.claim(&node.name);
    }
    let (named, unnamed): (Vec<_>, Vec<_>) = listed
        .into_iter()
        .partition(|node| namespace.claim(&node.name));
    names.extend(
        named
            .into_iter()
            .map(|node| (identity(node), node.name.clone())),
    );
    for node in unnamed {
        let stem = Some(graph.name_of(node)).filter(|name| !name.is_empty());
        names.insert(
            identity(node),
            namespace.invent(stem.unwrap_or(&node.op.name)),
        );
    }
    rename(&mut graph.main, &names);
    (graph.functions.iter_mut()).for_each(|function| rename(&mut function.body, &names));
    let named = |(node, unsupported)| Unsupported {
        name: names[&node].clone(),
        ..unsupported
    };
    found.into_iter().map(named).collect()
}
