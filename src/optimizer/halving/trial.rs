//! One run of a model in `f32`, which shows how large its numbers are and what `f16` does to its outputs.

use half::f16;
use rustc_hash::FxHashMap;

use super::magnitudes;
use crate::error::{ErrorKind, Result, ensure};
use crate::eval::{self, Datum, Evaluator, Tensors};
use crate::formats::text;
use crate::ir::{Graph, Node, Tensor, ValueId};
use crate::ops::Call;
use crate::optimizer::Optimizer;

/// A made-up input may be the count of a loop.
const MOST_CALLS: usize = 1_000_000;

pub struct Trial<'a> {
    optimizer: &'a Optimizer,
    /// The greatest finite magnitude that each `f32` value has had.
    greatest: FxHashMap<ValueId, f32>,
    /// The inputs and the outputs, or why the run did not reach those.
    run: Result<(Tensors, Tensors), String>,
}

impl<'a> Trial<'a> {
    /// Runs the graph on the user's samples, or else on made-up inputs, as far as it goes.
    pub fn new(optimizer: &'a Optimizer, graph: &Graph, samples: &Tensors) -> Result<Self> {
        let mut greatest = FxHashMap::<ValueId, f32>::default();
        let mut note = |id: ValueId, tensor: &Tensor| {
            let known = greatest.entry(id).or_default();
            *known = known.max(magnitudes::greatest(tensor));
        };
        let inputs = match samples.is_empty() {
            true => eval::random_inputs(graph, 0),
            false => Ok(samples.clone()),
        };
        let run = inputs.and_then(|inputs| {
            for &id in &graph.main.inputs {
                let given = inputs.get(&graph[id].name).into_iter();
                given.chain(&graph[id].default).for_each(|tensor| note(id, tensor));
            }
            let outputs = run(optimizer, graph, &inputs, &mut note)?;
            Ok((inputs, outputs))
        });
        let run = match run {
            Err(error) if !samples.is_empty() && error.kind() == ErrorKind::Argument => return Err(error),
            run => run.map_err(|error| text::printable(error.message())),
        };
        Ok(Self { optimizer, greatest, run })
    }

    pub fn failure(&self) -> Option<&String> {
        self.run.as_ref().err()
    }

    /// The values that came too near to either end of the range of `f16`.
    pub fn extremes(&self) -> impl Iterator<Item = ValueId> {
        let extremes = self.greatest.iter().filter(|own| magnitudes::is_extreme(*own.1));
        extremes.map(|(&id, _)| id)
    }

    /// How far the worst output of another graph is from this one's, if the run has ended.
    pub fn loss(&self, other: &Graph) -> Option<f64> {
        let (inputs, expected) = self.run.as_ref().ok()?;
        let found = run(self.optimizer, other, inputs, |_, _| ()).unwrap_or_default();
        let of_output = |(name, expected)| found.get(name).and_then(|found| loss(expected, found));
        let losses = expected.iter().map(|output| of_output(output).unwrap_or(f64::INFINITY));
        Some(losses.fold(0.0, f64::max))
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
    let changed = old.iter().zip(&new).filter(|(old, new)| old != new && !old.is_nan());
    // One mask value must not hide all others.
    let usual = old.iter().map(|own| own.abs()).filter(|&size| size < f16::MAX.into());
    let largest = usual.fold(0.0, f64::max);
    let share = |(old, new): (&f64, &f64)| (old - new).abs() / old.abs().max(largest);
    let loss = match expected.dtype().is_float() {
        true => changed.map(share).map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0),
        false => changed.count() as f64 / old.len() as f64,
    };
    (expected.shape() == found.shape() && !loss.is_nan()).then_some(loss)
}
