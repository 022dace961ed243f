//! Optimizing a random graph does not change what it computes, on any built-in target, and
//! whichever of its equal forms is extracted.
//!
//! `GRAPHS=0..100000 cargo test --profile quick --lib random_graphs` runs it for longer.

use std::hash::BuildHasher;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::check::CounterexampleSearch;
use super::compare::{self, compare};
use super::generate::{Draft, Instance, Stress};
use crate::error::{Result, bail};
use crate::eval::{self, Evaluator, Tensors};
use crate::formats::onnx;
use crate::ir::{DType, Graph, Node, Tensor, Type};
use crate::ops::Registry;
use crate::optimizer::Optimizer;
use crate::rules::{Distortion, RuleSet, Target};

const SEEDS: std::ops::Range<u64> = 0..200;

/// A match of one rule, and on top of it the left sides of others, which share its values.
fn random_graph(rules: &RuleSet, seed: u64) -> Option<Instance> {
    let mut random = fastrand::Rng::with_seed(seed);
    let programs: Vec<_> = rules
        .rules()
        .iter()
        .flat_map(|rule| rule.directions.iter())
        .collect();
    let (first, turn) = (random.choice(&programs)?, random.usize(..64));
    let start = CounterexampleSearch::new(first, rules.registry(), seed)
        .fresh(turn, Stress::None)?
        .seed;
    let mut draft = Draft::new(&start.choices);
    draft.plant(first, &start.constraints, turn).ok()?;
    for step in 0..random.usize(1..12) {
        draft.pool = draft.values.clone();
        draft.chooser.enter(("step", step));
        // A left side that does not fit still leaves the operators that did.
        let _ = draft.plant(random.choice(&programs)?, &[], random.usize(..64));
    }
    let mut instance = draft.finish(&draft.values.clone());
    let main = &mut instance.graph.main;
    let read: Vec<_> = main.nodes.iter().flat_map(Node::reads).collect();
    main.outputs
        .retain(|id| !read.contains(id) || random.u8(..8) == 0);
    // Not every opset can spell every operator.
    through_onnx(&instance.graph, rules.registry()).ok()?;
    Some(instance)
}

/// The instance's inputs, and others in which the dynamic axes have other extents.
fn samples(Instance { graph, inputs }: &Instance) -> Vec<Tensors> {
    let resized = eval::random_inputs(graph, 0).ok().map(|mut other| {
        other.retain(|name, tensor| tensor.shape() != inputs[name].shape());
        inputs.clone().into_iter().chain(other).collect()
    });
    [inputs.clone()]
        .into_iter()
        .chain(resized.filter(|other| other != inputs))
        .collect()
}

/// What the original makes of one sample.
struct Reference {
    inputs: Tensors,
    outputs: Tensors,
    /// The largest number on the way, which is what rounding errors are relative to.
    scale: f64,
}

impl Reference {
    /// `None` if the graph has no value there, or a number on the way is not finite.
    fn new(graph: &Graph, inputs: Tensors, registry: &Registry) -> Option<Self> {
        let mut numbers = Vec::new();
        let mut watch = |_: &Node, results: &[Tensor]| {
            let floats = results.iter().filter(|result| result.dtype().is_float());
            numbers.extend(floats.filter_map(compare::numbers).flatten());
        };
        let outputs = Evaluator::new(registry)
            .observed_by(&mut watch)
            .run(graph, inputs.clone())
            .ok()?;
        let scale = numbers
            .iter()
            .fold(1.0, |largest, number| number.abs().max(largest));
        numbers
            .iter()
            .all(|number| number.is_finite())
            .then_some(Self {
                inputs,
                outputs,
                scale,
            })
    }

    /// Outputs may be off by their `tolerance`, as a share of the scale.
    fn check(
        &self,
        graph: &Graph,
        tolerance: impl Fn(&str) -> f64,
        registry: &Registry,
    ) -> Result<()> {
        let found = eval::run(graph, registry, self.inputs.clone())?;
        for (name, expected) in &self.outputs {
            if let Some(difference) =
                compare(expected, &found[name], |_| tolerance(name) * self.scale)
            {
                bail!("`{name}`: {difference}");
            }
        }
        Ok(())
    }
}

/// Operators that can make a large error of a rounding error, and are no steps.
const STEEP: &str = "Acos Acosh Asin Atanh Cast CastLike QuantizeLinear Tan";
const STEPS: &str = "Ceil Equal Floor Greater GreaterOrEqual Hardmax Less LessOrEqual Mod Round \
    Shrink Sign ThresholdedRelu";
/// Operators that may leave the last bits to the runtime, so that no step can count on them.
const SUMS: &str = "Attention Conv ConvTranspose Einsum Gemm GRU LSTM MatMul QuantizeLinear RNN";

/// The outputs that come after one of these operators.
fn outputs_after<'g>(graph: &'g Graph, operators: &str) -> Vec<&'g str> {
    let mut after = Vec::new();
    for node in &graph.main.nodes {
        let is_listed = operators.split(' ').any(|name| node.op.is(name));
        if is_listed || node.reads().any(|id| after.contains(&id)) {
            after.extend(node.results.iter().flatten().copied());
        }
    }
    let outputs = graph.main.outputs.iter().filter(|id| after.contains(id));
    outputs.map(|&id| graph[id].name.as_str()).collect()
}

/// The error that the coarsest arithmetic in a graph may cause, as a share of the scale.
fn coarsest_rounding(graph: &Graph) -> f64 {
    let mut nodes = graph.main.all_nodes().into_iter();
    let quantizes = nodes.any(|node| node.op.name.ends_with("QuantizeLinear"));
    let has = |dtype| graph.values.iter().any(|own| own.ty.dtype() == Some(dtype));
    match () {
        () if quantizes || has(DType::BF16) => 5e-2,
        () if has(DType::F16) => 1e-2,
        () => 1e-3,
    }
}

/// The graph as it reads back from ONNX, which holds `ncnn.Pooling` only under another name.
fn through_onnx(graph: &Graph, registry: &Registry) -> Result<Graph> {
    let renamed = |mut graph: Graph, from: &str, to: &str| {
        let nodes = graph.main.nodes.iter_mut();
        nodes
            .filter(|node| node.op == from.into())
            .for_each(|node| node.op = to.into());
        graph
    };
    let plain = renamed(graph.clone(), "ncnn.Pooling", "unknown.Pooling");
    let read = onnx::decode(onnx::encode(&*onnx::with_functions(&plain, registry)?)?.into())?;
    Ok(renamed(read, "unknown.Pooling", "ncnn.Pooling"))
}

/// The graph with a step after each output that no runtime may round otherwise: a comparison with
/// the very value that it has. Any change in its last bit makes that false.
fn with_steps(graph: &Graph, reference: &Reference) -> (Graph, Tensors) {
    let (mut stepped, mut inputs) = (graph.clone(), reference.inputs.clone());
    let summed = outputs_after(graph, SUMS);
    stepped.main.outputs.clear();
    for &output in &graph.main.outputs {
        let name = &graph[output].name;
        let value = &reference.outputs[name];
        if value.dtype() == DType::F32 && graph.opset() >= 11 && !summed.contains(&name.as_str()) {
            let wanted = stepped.add_value(format!("{name} wanted"), Type::of(value));
            let is_equal = stepped.add_value(format!("{name} is equal"), Type::Unknown);
            inputs.insert(stepped[wanted].name.clone(), value.clone());
            stepped.main.inputs.push(wanted);
            stepped.main.outputs.push(is_equal);
            stepped.main.nodes.push(Node {
                op: "Equal".into(),
                operands: vec![Some(output), Some(wanted)],
                results: vec![Some(is_equal)],
                ..Node::default()
            });
        }
    }
    (stepped, inputs)
}

/// Which of a graph's equal forms extraction prefers.
#[derive(Clone, Copy, Debug)]
enum Form {
    Cheapest,
    Dearest,
    Random(u64),
}

impl Form {
    fn distortion(self) -> Option<Distortion> {
        match self {
            Self::Cheapest => None,
            Self::Dearest => Some(Arc::new(|_, cost| -i128::from(cost.min(1 << 40)))),
            Self::Random(seed) => Some(Arc::new(move |node, _| {
                i128::from(FxBuildHasher.hash_one((seed, node)) % 2001) - 1000
            })),
        }
    }
}

/// Optimizes a graph, and runs the result as it reads back from ONNX. Says whether a rule was used.
fn check(
    optimizer: &Optimizer,
    is_exact: bool,
    graph: &Graph,
    references: &[Reference],
) -> Result<bool> {
    let registry = optimizer.rules().registry();
    let (optimized, report) = optimizer.clone().exact(is_exact).run(graph.clone())?;
    let written = through_onnx(&optimized, registry)?;
    let [steep, stepped, summed] = [STEEP, STEPS, SUMS].map(|names| outputs_after(graph, names));
    let finest = coarsest_rounding(graph);
    let tolerance = |output: &str| match is_exact {
        true => 0.0,
        false if steep.contains(&output) => f64::INFINITY,
        false if stepped.contains(&output) && summed.contains(&output) => f64::INFINITY,
        false => finest,
    };
    for reference in references {
        let outcome = reference.check(&written, tolerance, registry);
        outcome.map_err(|error| error.within(format_args!("{optimized}{report}\n")))?;
    }
    Ok(report.rules.iter().any(|rule| rule.position.is_some()))
}

#[test]
fn random_graphs_compute_the_same_once_optimized() {
    let seeds = std::env::var("GRAPHS").map_or(SEEDS, |range| {
        let (from, to) = range.split_once("..").unwrap();
        from.parse().unwrap()..to.parse().unwrap()
    });
    let rules = RuleSet::standard().unwrap();
    let each = |seed: u64| {
        let instance = random_graph(&rules, seed)?;
        let reference = |inputs| Reference::new(&instance.graph, inputs, rules.registry());
        let references: Vec<_> = samples(&instance)
            .into_iter()
            .filter_map(reference)
            .collect();
        references.first()?;
        let (stepped, inputs) = with_steps(&instance.graph, &references[0]);
        let steps = Vec::from_iter(Reference::new(&stepped, inputs, rules.registry()));
        let (plain, stepped) = ((&instance.graph, &references), (&stepped, &steps));
        let mut trials = Vec::new();
        for (name, _) in rules.targets().listed() {
            trials.extend([true, false].map(|is_exact| (plain, name, Form::Cheapest, is_exact)));
        }
        for form in [Form::Dearest, Form::Random(seed)] {
            trials.extend([true, false].map(|is_exact| (plain, Target::FREER, form, is_exact)));
        }
        for form in [Form::Cheapest, Form::Dearest, Form::Random(seed)] {
            trials.push((stepped, Target::FREER, form, false));
        }
        let mut is_rewritten = false;
        for ((graph, references), target, form, is_exact) in trials {
            let mut optimizer = Optimizer::new(&rules).target(target).partial(true);
            optimizer.distortion = form.distortion();
            match check(&optimizer, is_exact, graph, references) {
                Ok(used_a_rule) => is_rewritten |= used_a_rule && matches!(form, Form::Cheapest),
                Err(error) => {
                    return Some(Err(format!(
                        "seed {seed}, {form:?} on {target}, exact: {is_exact}\n{graph}{}",
                        error.message()
                    )));
                }
            }
        }
        Some(Ok(is_rewritten))
    };
    let outcomes: Vec<_> = seeds.clone().into_par_iter().filter_map(each).collect();
    let failures: Vec<_> = outcomes
        .iter()
        .filter_map(|outcome| outcome.clone().err())
        .collect();
    let rewritten = outcomes
        .iter()
        .filter(|outcome| **outcome == Ok(true))
        .count();
    println!(
        "{} graphs, {rewritten} of them rewritten by rules",
        outcomes.len()
    );
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(
        rewritten >= seeds.count() / 4,
        "too few graphs test anything"
    );
}
