//! A few runs of a model in `f32`, which show how large its numbers are and what `f16` does to its outputs.

use half::f16;
use rustc_hash::FxHashMap;

use super::magnitudes;
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::eval::extents::Guesser;
use crate::eval::made_up::{self, Extents};
use crate::eval::{Datum, Evaluator, Tensors};
use crate::ir::{Graph, Node, Tensor, ValueId};
use crate::ops::Call;
use crate::optimizer::Optimizer;

/// A made-up input may be the count of a loop.
const MOST_CALLS: usize = 1_000_000;
/// How many other sizes are tried if the model does not run on small ones.
const MOST_TRIES: usize = 64;
/// How many sets of inputs are made up.
const DRAWS: u64 = 3;

pub struct Trial<'a> {
    optimizer: &'a Optimizer,
    /// The greatest finite magnitude that each tensor has had, if it is of `f32`, and else 0.
    greatest: FxHashMap<ValueId, f32>,
    /// The inputs and the outputs of each run that ended.
    runs: Vec<(Tensors, Tensors)>,
    /// Why the first did not.
    pub failure: Option<Error>,
}

impl<'a> Trial<'a> {
    /// Runs the graph on the user's samples, or else on the made-up inputs with which it gets furthest.
    pub fn new(optimizer: &'a Optimizer, graph: &Graph, samples: &Tensors) -> Result<Self> {
        if !samples.is_empty() {
            let trial = Self::on(optimizer, graph, Ok(samples.clone()));
            return match trial.failure {
                Some(error) if error.kind() == ErrorKind::Argument => Err(error),
                _ => Ok(trial),
            };
        }
        let draw = |extents: &Extents, seed| made_up::random_inputs_of(graph, extents, seed);
        let guesser = Guesser::new(graph);
        let mut extents = guesser.small.clone();
        let mut best = Self::on(optimizer, graph, draw(&extents, 0));
        for guess in guesser.guesses().skip(1).take(MOST_TRIES) {
            if (best.failure.as_ref()).is_none_or(|error| error.kind() == ErrorKind::Unsupported) {
                break;
            }
            let other = Self::on(optimizer, graph, draw(&guess, 0));
            if other.failure.is_none() || other.greatest.len() > best.greatest.len() {
                (best, extents) = (other, guess);
            }
        }
        for seed in 1..DRAWS {
            // Inputs that the model does not take say nothing against it.
            let _ = draw(&extents, seed).and_then(|inputs| best.add_run(graph, inputs));
        }
        Ok(best)
    }

    fn on(optimizer: &'a Optimizer, graph: &Graph, inputs: Result<Tensors>) -> Self {
        let mut trial = Self {
            optimizer,
            greatest: FxHashMap::default(),
            runs: Vec::new(),
            failure: None,
        };
        trial.failure = inputs.and_then(|inputs| trial.add_run(graph, inputs)).err();
        trial
    }

    fn add_run(&mut self, graph: &Graph, inputs: Tensors) -> Result<()> {
        let mut note = |id: ValueId, tensor: &Tensor| {
            let known = self.greatest.entry(id).or_default();
            *known = known.max(magnitudes::greatest(tensor));
        };
        for &id in &graph.main.inputs {
            let given = inputs.get(&graph[id].name).into_iter();
            given
                .chain(&graph[id].default)
                .for_each(|tensor| note(id, tensor));
        }
        let outputs = run(self.optimizer, graph, &inputs, note)?;
        self.runs.push((inputs, outputs));
        Ok(())
    }

    pub fn has_reached(&self, value: ValueId) -> bool {
        self.greatest.contains_key(&value)
    }

    /// The values that came too near to either end of the range of `f16`.
    pub fn extremes(&self) -> impl Iterator<Item = ValueId> {
        let extremes = self
            .greatest
            .iter()
            .filter(|own| magnitudes::is_extreme(*own.1));
        extremes.map(|(&id, _)| id)
    }

    /// How far the worst output of another graph is from this one's, if a run has ended.
    pub fn loss(&self, other: &Graph) -> Option<f64> {
        let in_run = |(inputs, expected): &(Tensors, Tensors)| {
            let found = run(self.optimizer, other, inputs, |_, _| ()).unwrap_or_default();
            let of_output = |(name, expected)| loss(expected, found.get(name)?);
            let losses = expected
                .iter()
                .map(|output| of_output(output).unwrap_or(f64::INFINITY));
            losses.fold(0.0, f64::max)
        };
        self.runs.iter().map(in_run).reduce(f64::max)
    }
}

fn run(
    optimizer: &Optimizer,
    graph: &Graph,
    inputs: &Tensors,
    mut note: impl FnMut(ValueId, &Tensor),
) -> Result<Tensors> {
    let mut calls = 0;
    let mut probe = |node: &Node, _: Option<&Call<Tensor>>, results: &mut [Datum]| {
        for (id, result) in node.results.iter().zip(results) {
            if let (Some(id), Ok(tensor)) = (id, result.tensor()) {
                note(*id, tensor);
            }
        }
        calls += 1;
        ensure!(calls <= MOST_CALLS, "it takes too long");
        Ok(())
    };
    let evaluator = Evaluator::new(optimizer.rules.registry()).until(&optimizer.cancellation);
    evaluator.probed_by(&mut probe).run(graph, inputs.clone())
}

/// For floats the largest error, as a share of the largest element. For integers the share that changed.
fn loss(expected: &Tensor, found: &Tensor) -> Option<f64> {
    if expected == found {
        return Some(0.0);
    }
    let (old, new) = (expected.to_f64s().ok()?, found.to_f64s().ok()?);
    let changed = old
        .iter()
        .zip(&new)
        .filter(|(old, new)| old != new && !old.is_nan());
    // One mask value must not hide all others.
    let usual = old
        .iter()
        .map(|own| own.abs())
        .filter(|&size| size < f16::MAX.into());
    let largest = usual.fold(0.0, f64::max);
    let share = |(old, new): (&f64, &f64)| (old - new).abs() / old.abs().max(largest);
    let loss = match expected.dtype().is_float() {
        true => changed
            .map(share)
            .map(f64::abs)
            .max_by(f64::total_cmp)
            .unwrap_or(0.0),
        false => changed.count() as f64 / old.len() as f64,
    };
    (expected.shape() == found.shape() && !loss.is_nan()).then_some(loss)
}
