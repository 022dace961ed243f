//! How large the numbers of a model are: those that it stores, and those of one trial run.

use half::f16;
use rustc_hash::FxHashMap;

use crate::cancellation::Cancellation;
use crate::error::{ErrorKind, Result, ensure};
use crate::eval::{self, Datum, Evaluator, Tensors};
use crate::formats::text;
use crate::ir::{Graph, Node, Tensor, ValueId};
use crate::ops::{Call, Registry};

/// How much larger or smaller than in the trial the numbers of another run may be.
const HEADROOM: f32 = 8.0;
const LARGEST: f32 = f16::MAX.to_f32_const() / HEADROOM;
const LEAST_NORMAL: f32 = f16::MIN_POSITIVE.to_f32_const();
/// A made-up input may be the count of a loop.
const MOST_CALLS: usize = 1_000_000;

pub struct Magnitudes {
    /// The greatest finite magnitude that each `f32` value has had.
    greatest: FxHashMap<ValueId, f32>,
    /// Why the run did not reach the outputs.
    pub failure: Option<String>,
}

impl Magnitudes {
    /// Runs the graph on the user's samples, or else on made-up inputs, as far as it goes.
    pub fn measure(
        graph: &Graph,
        registry: &Registry,
        samples: Option<&Tensors>,
        cancellation: &Cancellation,
    ) -> Result<Self> {
        let mut greatest = FxHashMap::<ValueId, f32>::default();
        let mut note = |id: ValueId, tensor: &Tensor| {
            let known = greatest.entry(id).or_default();
            *known = known.max(greatest_of(tensor));
        };
        let inputs = samples
            .cloned()
            .map_or_else(|| eval::random_inputs(graph, 0), Ok);
        for &id in &graph.main.inputs {
            let given = inputs.iter().flat_map(|all| all.get(&graph[id].name));
            given
                .chain(&graph[id].default)
                .for_each(|tensor| note(id, tensor));
        }
        let mut calls = 0;
        let mut probe = |node: &Node, _: Option<&Call<Tensor>>, results: &mut [Datum]| {
            for (id, result) in node.results.iter().zip(results) {
                id.zip(result.tensor().ok())
                    .into_iter()
                    .for_each(|(id, tensor)| note(id, tensor));
            }
            calls += 1;
            ensure!(calls <= MOST_CALLS, "it takes too long");
            Ok(())
        };
        let mut evaluator = Evaluator::new(registry)
            .until(cancellation)
            .probed_by(&mut probe);
        let failure = match inputs.and_then(|inputs| evaluator.run(graph, inputs)) {
            Err(error) if samples.is_some() && error.kind() == ErrorKind::Argument => {
                return Err(error);
            }
            outcome => outcome.err().map(|error| text::printable(error.message())),
        };
        Ok(Self { greatest, failure })
    }

    /// Whether a value came too near to either end of the range of `f16`.
    pub fn is_extreme(&self, value: ValueId) -> bool {
        let greatest = self.greatest.get(&value).copied().unwrap_or(0.0);
        greatest > LARGEST || greatest > 0.0 && greatest < LEAST_NORMAL * HEADROOM
    }
}

/// What `f16` makes of a constant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Exact,
    /// Each element keeps its leading bits.
    Rounded,
    /// Some elements vanish, which are small beside the others.
    Flushed,
    TooSmall,
    TooLarge,
}

pub fn fit(constant: &Tensor) -> Fit {
    let numbers = constant.values::<f32>().unwrap_or_default();
    let changed = || {
        numbers
            .iter()
            .filter(|&&own| !own.is_nan() && f16::from_f32(own).to_f32() != own)
    };
    let fit = match greatest_of(constant) {
        greatest if greatest > LARGEST => Fit::TooLarge,
        _ if changed().next().is_none() => Fit::Exact,
        greatest if greatest < LEAST_NORMAL => Fit::TooSmall,
        _ if changed().any(|own| own.abs() < LEAST_NORMAL) => Fit::Flushed,
        _ => Fit::Rounded,
    };
    constant.release();
    fit
}

fn greatest_of(tensor: &Tensor) -> f32 {
    let numbers = tensor.values::<f32>().unwrap_or_default();
    let finite = numbers.iter().filter(|number| number.is_finite());
    finite.fold(0.0, |greatest, number| number.abs().max(greatest))
}
