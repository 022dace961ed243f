//! Running a model before and after optimization, and finding the rule behind a difference.

use std::fmt;

use super::compare;
use super::{Checker, Outcome};
use crate::error::{Error, Result};
use crate::eval::{self, Tensors};
use crate::ir::{Block, DType, Graph, Tensor};
use crate::optimizer::{FOLD, Optimizer};
use crate::report::{Report, RuleUse};
use crate::rules::Rule;

/// The error allowed, as a share of an output's largest element.
const TOLERANCE: f64 = 1e-3;
const HALF_TOLERANCE: f64 = 1e-2;
/// One changed rounding moves a quantized value by a whole step.
const COARSE_TOLERANCE: f64 = 5e-2;
/// A graph this cheap is also run on wider inputs, which reach past the bends of activations.
const CHEAP: u64 = 2_000_000;

/// The outputs agreed.
pub struct Verified {
    outputs: usize,
    /// The largest error, as a share of its output's largest element.
    error: f64,
}

/// The outputs did not agree.
pub struct Mismatch {
    what: String,
    /// The fewest rules with which they still differ, each with its position.
    rules: Vec<String>,
}

/// Compares `optimized`, which `optimizer` made of `original`, with that on the same inputs.
/// Without inputs it makes some up. It is an error if the original cannot be evaluated.
pub fn verify(
    optimizer: &Optimizer,
    original: &Graph,
    (optimized, report): (&Graph, &Report),
    inputs: Option<Tensors>,
) -> Result<Result<Verified, Mismatch>> {
    let mut sized = original.clone();
    optimizer.fix_sizes(&mut sized)?;
    let is_made_up = inputs.is_none();
    let refusal = |error: Error| {
        let error = error.within("cannot verify");
        match is_made_up && error.help().is_none() && !error.message().contains("support") {
            true => error.with_help("`--inputs IN.npz` gives it inputs that it is meant for"),
            false => error,
        }
    };
    let samples = match inputs {
        Some(inputs) => vec![inputs],
        None => made_up(&sized, report.before.cost <= CHEAP).map_err(refusal)?,
    };
    let (registry, mut verified) = (optimizer.rules().registry(), None::<Verified>);
    for (position, inputs) in samples.into_iter().enumerate() {
        let expected = match eval::run(&sized, registry, inputs.clone()) {
            Err(_) if position > 0 => continue,
            outputs => outputs.map_err(refusal)?,
        };
        let is_nan = |tensor: &Tensor| {
            compare::numbers(tensor)
                .is_some_and(|all| !all.is_empty() && all.iter().all(|number| number.is_nan()))
        };
        let trial = Trial {
            optimizer,
            original,
            tolerance: tolerance(original),
            inputs,
            expected,
        };
        match trial.run(optimized) {
            Err(what) => {
                return Ok(Err(Mismatch {
                    what,
                    rules: trial.blame(report),
                }));
            }
            Ok(_) if trial.expected.values().all(is_nan) => {}
            Ok(error) => {
                let error = verified.map_or(error, |earlier| earlier.error.max(error));
                verified = Some(Verified {
                    outputs: trial.expected.len(),
                    error,
                });
            }
        }
    }
    verified
        .map(Ok)
        .ok_or_else(|| refusal(Error::new("every output is NaN on these inputs")))
}

fn made_up(graph: &Graph, is_cheap: bool) -> Result<Vec<Tensors>> {
    let changes: &[fn(f64) -> f64] = &[|x| x, |x| 8.0 * x, |x| x.abs() + 0.125];
    let sample = |(change, seed): (&fn(f64) -> f64, u64)| {
        let mut inputs = eval::random_inputs(graph, seed)?;
        for tensor in inputs
            .values_mut()
            .filter(|tensor| tensor.dtype().is_float())
        {
            let numbers: Vec<_> = tensor.to_f64s()?.into_iter().map(change).collect();
            *tensor = Tensor::from_numbers(tensor.dtype(), tensor.shape(), &numbers)?;
        }
        Ok(inputs)
    };
    let count = if is_cheap { changes.len() } else { 1 };
    changes[..count].iter().zip(0..).map(sample).collect()
}

/// The tolerance that the coarsest arithmetic in a graph needs.
pub(super) fn tolerance(graph: &Graph) -> f64 {
    let blocks = graph
        .functions
        .iter()
        .map(|function| &function.body)
        .chain([&graph.main]);
    let quantizes = blocks
        .flat_map(Block::all_nodes)
        .any(|node| node.op.name.ends_with("QuantizeLinear"));
    let has = |dtype| {
        graph
            .values
            .iter()
            .any(|value| value.ty.dtype() == Some(dtype))
    };
    match () {
        () if quantizes || has(DType::BF16) => COARSE_TOLERANCE,
        () if has(DType::F16) => HALF_TOLERANCE,
        () => TOLERANCE,
    }
}

/// One set of inputs, and what the original makes of them.
struct Trial<'a> {
    optimizer: &'a Optimizer,
    original: &'a Graph,
    tolerance: f64,
    inputs: Tensors,
    expected: Tensors,
}

impl Trial<'_> {
    /// The largest relative error of a graph's outputs, or what is wrong with them.
    fn run(&self, graph: &Graph) -> Result<f64, String> {
        let found = eval::run(
            graph,
            self.optimizer.rules().registry(),
            self.inputs.clone(),
        );
        let found = found
            .map_err(|error| format!("the result cannot be evaluated: {}", error.message()))?;
        let mut largest = 0f64;
        for (name, expected) in &self.expected {
            let found = found
                .get(name)
                .ok_or_else(|| format!("output `{name}` is gone"))?;
            let scale = compare::scale(expected);
            let allowed = match expected.dtype() {
                DType::U8 | DType::I8 if self.tolerance == COARSE_TOLERANCE => 1.0,
                dtype if dtype.is_float() => self.tolerance * scale,
                _ => 0.0,
            };
            if let Some(difference) = compare::compare(expected, found, |_| allowed) {
                return Err(format!("output `{name}` differs: {difference}"));
            }
            if let Some(compare::Difference::Elements {
                worst: (_, a, b), ..
            }) = compare::compare(expected, found, |_| 0.0)
            {
                largest = largest.max(compare::distance(a, b) / scale);
            }
        }
        Ok(largest)
    }

    /// Finds by bisection some rules that make the outputs differ, none of which can be spared.
    fn blame(&self, report: &Report) -> Vec<String> {
        let all = self.optimizer.rules().rules();
        let is_it = |rule: &Rule, used: &RuleUse| {
            used.changes > 0 && used.position == Some(rule.source.position(rule.span.start))
        };
        let mut suspects: Vec<_> = all
            .iter()
            .filter(|rule| report.rules.iter().any(|used| is_it(rule, used)))
            .collect();
        suspects.sort_by_key(|rule| !rule.is_built_in);
        let differs = |optimizer: Optimizer| {
            let optimized = optimizer.run(self.original.clone());
            optimized.is_ok_and(|(graph, _)| self.run(&graph).is_err())
        };
        let with_only = |kept: &[&Rule]| {
            let others = all
                .iter()
                .filter(|rule| !kept.iter().any(|own| std::ptr::eq(*own, *rule)));
            let names = others.map(|rule| format!("{}.{}", rule.source.name(), rule.name));
            names.fold(self.optimizer.clone(), |optimizer, name| {
                optimizer.skip(&name)
            })
        };
        let mut needed = Vec::new();
        while !suspects.is_empty() && !differs(with_only(&needed)) {
            let counts: Vec<_> = (1..suspects.len()).collect();
            let last = counts.partition_point(|&count| {
                !differs(with_only(&[&needed, &suspects[..count]].concat()))
            });
            needed.push(suspects[last]);
            suspects.truncate(last);
        }
        if needed.is_empty() {
            return Vec::from_iter(
                (!differs(with_only(&[]).skip(FOLD))).then(|| format!("`{FOLD}`")),
            );
        }
        // Of rules that are needed together, some only prepare the way for the one that is wrong.
        let findings = Checker::new(self.optimizer.rules()).check(&needed, &[], || ());
        let wrong = needed
            .iter()
            .zip(findings)
            .filter(|(_, finding)| matches!(finding.outcome, Outcome::Wrong(_)));
        let wrong: Vec<_> = wrong.map(|(rule, _)| *rule).collect();
        let name = |rule: &Rule| {
            format!(
                "`{}` ({})",
                rule.name,
                rule.source.position(rule.span.start)
            )
        };
        if wrong.is_empty() { needed } else { wrong }
            .into_iter()
            .map(name)
            .collect()
    }
}

impl Mismatch {
    pub fn into_error(self) -> Error {
        let error = Error::new(self.what);
        match &self.rules[..] {
            [] => error,
            [rule] => error.with_help(format!("the rule responsible is {rule}")),
            rules => error.with_help(format!(
                "the rules responsible are {}",
                rules.join(" with ")
            )),
        }
    }
}

impl fmt::Display for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outputs = match self.outputs {
            1 => "the output is".to_owned(),
            count => format!("the {count} outputs are"),
        };
        match self.error {
            0.0 => write!(f, "verified: {outputs} unchanged"),
            error => write!(
                f,
                "verified: {outputs} within {error:.1e} of the largest element"
            ),
        }
    }
}
