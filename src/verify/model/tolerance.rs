//! Holding an `approx(2e-3)` rule to its tolerance, and the rest of the model to none.
//!
//! The model is cut just after each approximation, at values that both the original and the result
//! compute. Those may differ by what the tolerance allows. The original then carries on from the
//! result's values, so what follows has only rounding to differ by.

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::blame;
use super::original::Original;
use crate::error::Result;
use crate::eval::{Datum, Tensors};
use crate::formats::text;
use crate::ir::{Graph, Node, Tensor, Type, ValueId};
use crate::ops::{self, Call};
use crate::report::{Change, NodeOutline, Report};
use crate::rules::Rule;
use crate::rules::program::Pattern;
use crate::verify::compare;

/// Where a cut lies beyond an approximation: how many runs show what its error does there, and how
/// many times as much is allowed.
const INDIRECT_RUNS: u64 = 8;
const INDIRECT_SLACK: f64 = 2.0;

/// What an approximation has replaced a value of the original with.
#[derive(Default)]
struct Approximation {
    tolerance: f64,
    operands: Vec<ValueId>,
}

/// A value that both graphs compute, and that an approximation reaches by way of no other.
pub struct Cut {
    /// The output that gives it in both.
    pub output: String,
    /// The input from which the original carries on.
    pub input: String,
    /// The value's own name.
    pub label: String,
    is_direct: bool,
}

/// The original and a result, both cut.
pub struct Approximated {
    pub original: Graph,
    pub result: Graph,
    pub cuts: Vec<Cut>,
    approximations: FxHashMap<ValueId, Approximation>,
}

impl Approximated {
    /// `None` if no rule with a tolerance has had a part in the result.
    pub fn new(original: &Original, result: &Graph, report: &Report) -> Option<Self> {
        let approximations = approximations(original, result, report);
        if approximations.is_empty() {
            return None;
        }
        let given = &original.graph;
        let mut this = Self {
            original: given.clone(),
            result: result.clone(),
            cuts: Vec::new(),
            approximations,
        };
        this.original.main.nodes.clear();
        let counterparts = counterparts(original, result);
        let mut reached = FxHashSet::default();
        for node in &given.main.nodes {
            let is_reached =
                this.approximates(given, node) || node.reads().any(|id| reached.contains(&id));
            let position = this.original.main.nodes.len();
            this.original.main.nodes.push(node.clone());
            for (nth, id) in node.results.iter().enumerate().filter(|_| is_reached) {
                match id.map(|id| (id, counterparts.get(&id))) {
                    Some((id, Some(&counterpart))) => this.cut((position, nth), id, counterpart),
                    Some((id, None)) => drop(reached.insert(id)),
                    None => {}
                }
            }
        }
        Some(this)
    }

    /// Whether a node, or one in its subgraphs or its function, computes an approximated value.
    fn approximates(&self, graph: &Graph, node: &Node) -> bool {
        let body = graph.function(&node.op).map(|function| &function.body);
        let mut inner = node.subgraphs().chain(body).flat_map(|block| &block.nodes);
        (node.results.iter().flatten()).any(|id| self.approximations.contains_key(id))
            || inner.any(|own| self.approximates(graph, own))
    }

    /// Makes one result of a node an output, and gives its readers an input instead.
    fn cut(&mut self, (node, nth): (usize, usize), id: ValueId, counterpart: ValueId) {
        let name = |role: &str| format!("\0{role} {}", self.cuts.len());
        let cut = Cut {
            output: name("computed"),
            input: name("approximated"),
            label: text::label(&self.result, counterpart),
            is_direct: self.approximations.contains_key(&id),
        };
        let original = &mut self.original;
        let [computed, given] =
            [&cut.output, &cut.input].map(|own| original.add_value(own, Type::Unknown));
        original.main.nodes[node].results[nth] = Some(computed);
        original.main.outputs.push(computed);
        original.main.inputs.push(given);
        original.main.nodes.push(Node::identity(given, id));
        if let Some(approximation) = self.approximations.remove(&id) {
            self.approximations.insert(computed, approximation);
        }
        let shown = self.result.add_value(&cut.output, Type::Unknown);
        self.result
            .main
            .nodes
            .push(Node::identity(counterpart, shown));
        self.result.main.outputs.push(shown);
        self.cuts.push(cut);
    }

    /// For each cut, how far the tolerances let each of its elements be from the `exact` one.
    pub fn allowances(
        &self,
        original: &Original,
        inputs: &Tensors,
        exact: &Tensors,
    ) -> Result<Vec<Vec<f64>>> {
        let numbers = |outputs: &Tensors, cut: &Cut| {
            outputs
                .get(&cut.output)
                .and_then(compare::numbers)
                .unwrap_or_default()
        };
        let none = |cut| vec![0f64; numbers(exact, cut).len()];
        let mut allowances: Vec<_> = self.cuts.iter().map(none).collect();
        let are_direct = self.cuts.iter().all(|cut| cut.is_direct);
        for seed in 0..if are_direct { 1 } else { INDIRECT_RUNS } {
            let shifted = self.shifted_run(original, inputs, seed)?;
            for (cut, allowed) in self.cuts.iter().zip(&mut allowances) {
                let slack = if cut.is_direct { 1.0 } else { INDIRECT_SLACK };
                let pairs = numbers(exact, cut).into_iter().zip(numbers(&shifted, cut));
                for (most, (a, b)) in allowed.iter_mut().zip(pairs) {
                    let gap = Some(compare::distance(a, b)).filter(|gap| gap.is_finite());
                    *most = most.max(slack * gap.unwrap_or(0.0));
                }
            }
        }
        Ok(allowances)
    }

    /// Runs the original with each approximated element as far off as it may be: all toward zero in
    /// the first run, all up in the next, and then each either way.
    fn shifted_run(&self, original: &Original, inputs: &Tensors, seed: u64) -> Result<Tensors> {
        let watched: FxHashSet<_> = (self.approximations.values())
            .flat_map(|own| &own.operands)
            .collect();
        let (mut scales, mut random) = (FxHashMap::default(), Rng::with_seed(seed));
        let mut probe = |node: &Node, call: Option<&Call<Tensor>>, results: &mut [Datum]| {
            let read = node.operands.iter().flatten();
            for (id, tensor) in read.zip(call.into_iter().flat_map(Call::operands)) {
                if watched.contains(id) && tensor.dtype().is_float() {
                    scales.insert(*id, compare::scale(tensor));
                }
            }
            for (id, result) in node.results.iter().zip(results) {
                let approximation = id.and_then(|id| self.approximations.get(&id));
                let (Some(approximation), Datum::Tensor(tensor)) = (approximation, result) else {
                    continue;
                };
                let operands = approximation
                    .operands
                    .iter()
                    .filter_map(|id| scales.get(id));
                let largest = operands.copied().fold(compare::scale(tensor), f64::max);
                let error = approximation.tolerance * largest;
                let shift = |number: f64| match seed {
                    0 => number - error.copysign(number),
                    _ if seed == 1 || random.bool() => number + error,
                    _ => number - error,
                };
                *tensor = compare::mapped(tensor, shift).unwrap_or_else(|| tensor.clone());
            }
            Ok(())
        };
        let mut evaluator = original.evaluator().probed_by(&mut probe);
        evaluator.run(&self.original, inputs.clone())
    }
}

/// For each tensor of the original's main graph that the result computes too, its value there.
fn counterparts(original: &Original, result: &Graph) -> FxHashMap<ValueId, ValueId> {
    let given = &original.graph;
    let computed = result
        .main
        .nodes
        .iter()
        .flat_map(|node| node.results.iter().flatten());
    let outputs = given.main.outputs.iter().zip(&result.main.outputs);
    let pairs = computed.map(|id| (id, id)).chain(outputs);
    let facts = ops::infer_values(given, original.optimizer.rules().registry()).proven();
    let is_tensor = |id: &ValueId| {
        let ty = facts.get(id.index()).map(|fact| &fact.ty);
        matches!(ty, Some(Type::Tensor(..) | Type::Unknown))
    };
    let tensors = pairs.filter(|(id, _)| is_tensor(id));
    tensors.map(|(&id, &own)| (id, own)).collect()
}

/// The values of the original that rules with a tolerance have replaced.
fn approximations(
    original: &Original,
    result: &Graph,
    report: &Report,
) -> FxHashMap<ValueId, Approximation> {
    let used = blame::used_rules(original.optimizer, report);
    let tolerant: Vec<_> = used.filter(|rule| rule.tolerance.is_some()).collect();
    let mut found = FxHashMap::<ValueId, Approximation>::default();
    if tolerant.is_empty() {
        return found;
    }
    // The result names the values as the changes do.
    let ids = original.graph.value_ids();
    let ids: FxHashMap<_, _> = ids.map(|id| (text::label(result, id), id)).collect();
    for rule in tolerant {
        for (position, replaced) in replaced_by(rule, &report.changes) {
            let operands = boundary(&report.changes[position]).0;
            let operands: Vec<_> = operands.filter_map(|name| ids.get(name).copied()).collect();
            for id in in_original(replaced, &report.changes[..position], &ids) {
                let approximation = found.entry(id).or_default();
                approximation.tolerance += rule.tolerance.unwrap_or(0.0);
                approximation.operands.extend(&operands);
            }
        }
    }
    found
}

/// The position of each change in which a rule was applied, with the values that it replaced.
///
/// A change also cites a rule that only prepared the way for it. So the rule is looked for where its
/// root went, or else where its right side came, and only then wherever it is cited.
fn replaced_by<'c>(rule: &Rule, changes: &'c [Change]) -> Vec<(usize, FxHashSet<&'c String>)> {
    let programs = || rule.directions.iter();
    let roots = programs().flat_map(|own| own.left.patterns().iter().flat_map(Pattern::top_ops));
    let roots: Vec<_> = roots.map(|op| op.to_string()).collect();
    let spelled = programs().flat_map(|own| own.spelled());
    let spelled: Vec<_> = spelled.map(|op| op.to_string()).collect();
    let cited = || (changes.iter().enumerate()).filter(|(_, own)| own.rules.contains(&rule.name));
    let whole = |(position, change)| (position, boundary(change).1.collect());
    let applied = cited().filter_map(|(position, change)| {
        let went = change
            .removed
            .iter()
            .filter(|node| roots.contains(&node.op));
        let replaced: FxHashSet<_> = went.flat_map(|node| &node.results).collect();
        let came = change.added.iter().any(|node| spelled.contains(&node.op));
        match replaced.is_empty() {
            true => came.then(|| whole((position, change))),
            false => Some((position, replaced)),
        }
    });
    let applied: Vec<_> = applied.collect();
    match applied.is_empty() {
        true => cited().map(whole).collect(),
        false => applied,
    }
}

/// The values that the removed nodes read from outside the change, and those that they gave it.
fn boundary(change: &Change) -> (impl Iterator<Item = &String>, impl Iterator<Item = &String>) {
    fn results(nodes: &[NodeOutline]) -> impl Iterator<Item = &String> {
        nodes.iter().flat_map(|node| &node.results)
    }
    let read = || change.removed.iter().flat_map(|node| &node.operands);
    let is_root = move |name: &&String| {
        read().all(|own| own != *name) || results(&change.added).any(|own| own == *name)
    };
    (
        read().filter(|name| results(&change.removed).all(|own| own != *name)),
        results(&change.removed).filter(is_root),
    )
}

/// These values, with each that an earlier change made traced to what that change replaced.
fn in_original<'c>(
    mut names: FxHashSet<&'c String>,
    earlier: &'c [Change],
    ids: &FxHashMap<String, ValueId>,
) -> Vec<ValueId> {
    for change in earlier.iter().rev() {
        let mut made = change.added.iter().flat_map(|node| &node.results);
        if made.any(|name| names.contains(name) && !ids.contains_key(name)) {
            names.extend(boundary(change).1);
        }
    }
    let known = names.into_iter().filter_map(|name| ids.get(name));
    known.copied().collect()
}
