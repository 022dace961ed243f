//! One set of inputs, and whether a graph makes of them what the original does.

use indexmap::IndexMap;

use super::original::Original;
use super::rounding::{self, Noise};
use super::tolerance::Approximated;
use super::trace::Trace;
use crate::error::{Error, Result};
use crate::eval::Tensors;
use crate::ir::{Graph, Tensor};
use crate::report::Report;
use crate::verify::compare::{self, Difference};

/// Each coarse run explains at least half of the differences that are left, if rounding made them.
const MOST_COARSE_RUNS: u32 = 32;
/// The result's own rounding is looked at last, and again for each result that blaming tries.
const MOST_RUNS_OF_A_RESULT: u32 = 4;

pub struct Trial<'a> {
    original: &'a Original<'a>,
    inputs: Tensors,
    pub expected: Tensors,
    pub trace: Trace,
    /// Whether the inputs may lie beyond any that the model is meant for.
    is_extreme: bool,
    /// Found only once an output differs, and only from as many runs as it takes.
    noise: IndexMap<String, Noise>,
    coarse_runs: u32,
    /// For the outputs that are approximations, what their rules allow besides.
    tolerated: IndexMap<String, Tolerated>,
}

struct Tolerated {
    label: String,
    allowed: Vec<f64>,
}

/// How a graph's outputs agreed.
#[derive(Default)]
pub struct Agreement {
    /// The largest error, as a share of its output's largest element.
    pub error: f64,
    /// The outputs that were not judged, because the original overflowed on the way to them.
    pub excused: Vec<String>,
    /// The same, where only the result did.
    pub overflowed: Vec<String>,
}

impl<'a> Trial<'a> {
    pub fn new(original: &'a Original<'a>, inputs: Tensors, limit: u64) -> Result<Self> {
        let (expected, trace) = original.trace(&original.graph, inputs.clone(), limit)?;
        Ok(Self {
            original,
            inputs,
            expected,
            trace,
            is_extreme: false,
            noise: IndexMap::new(),
            coarse_runs: 0,
            tolerated: IndexMap::new(),
        })
    }

    pub fn extreme(mut self) -> Self {
        self.is_extreme = true;
        self
    }

    pub fn has_numbers(&self) -> bool {
        let mut outputs = self.expected.values();
        outputs.any(|output| compare::has(output, f64::is_finite))
    }

    /// How well the outputs of an optimized graph agree, or what is wrong with them.
    pub fn judge(&mut self, graph: &Graph, report: &Report) -> Result<Agreement, String> {
        match Approximated::new(self.original, graph, report) {
            Some(approximated) => self.judge_in_parts(&approximated),
            None => self.compare(graph, self.run(graph)?),
        }
    }

    pub fn run(&self, graph: &Graph) -> Result<(Tensors, Trace), String> {
        (self.original.trace(graph, self.inputs.clone(), u64::MAX))
            .map_err(|error| format!("the result cannot be evaluated: {}", error.message()))
    }

    /// Compares with an original that carries on from each approximation as the result has it.
    fn judge_in_parts(&self, approximated: &Approximated) -> Result<Agreement, String> {
        let (found, trace) = self.run(&approximated.result)?;
        let mut inputs = self.inputs.clone();
        for cut in &approximated.cuts {
            inputs.extend(
                found
                    .get(&cut.output)
                    .map(|own| (cut.input.clone(), own.clone())),
            );
        }
        let misfit = |error: Error| format!("an approximation does not fit: {}", error.message());
        let original = self.original.with_graph(approximated.original.clone());
        let mut trial = Trial::new(&original, inputs, u64::MAX).map_err(misfit)?;
        trial.is_extreme = self.is_extreme;
        let allowances = approximated.allowances(&original, &trial.inputs, &trial.expected);
        for (cut, allowed) in approximated.cuts.iter().zip(allowances.map_err(misfit)?) {
            let label = cut.label.clone();
            (trial.tolerated).insert(cut.output.clone(), Tolerated { label, allowed });
        }
        let error = |(name, expected)| {
            let difference = compare::compare(expected, found.get(name)?, |_| 0.0)?;
            Some(share(&difference, expected, &found[name]))
        };
        let error = self.expected.iter().filter_map(error).fold(0.0, f64::max);
        let agreement = trial.compare(&approximated.result, (found, trace));
        self.original.spend(original.effort());
        let mut agreement = Agreement {
            error,
            ..agreement?
        };
        for name in &mut agreement.overflowed {
            if let Some(tolerated) = trial.tolerated.get(name) {
                name.clone_from(&tolerated.label);
            }
        }
        Ok(agreement)
    }

    fn compare(
        &mut self,
        graph: &Graph,
        (found, trace): (Tensors, Trace),
    ) -> Result<Agreement, String> {
        if let Some(name) = self.expected.keys().find(|name| !found.contains_key(*name)) {
            return Err(format!("output `{name}` is gone"));
        }
        let mut agreement = Agreement::default();
        for (name, found) in &found {
            let Some(expected) = self.expected.get(name).cloned() else {
                return Err(format!("output `{name}` is new"));
            };
            let Some(difference) = compare::compare(&expected, found, |_| 0.0) else {
                continue;
            };
            let what = match self.tolerated.get(name) {
                Some(Tolerated { label, .. }) => {
                    format!("`{label}` is beyond its rule's tolerance")
                }
                None => format!("output `{name}` differs"),
            };
            let differs = |how: Difference| format!("{what}: {how}");
            if self.original.is_exact {
                return Err(differs(difference));
            }
            // A rule may avoid an overflow, and an `approx` one may also move the end of the range.
            let before = self.trace.overflows_before(&self.original.graph, name);
            let is_moved = self.is_extreme && before != trace.overflows_before(graph, name);
            if is_moved && !before.is_empty() {
                agreement.excused.push(name.clone());
                continue;
            }
            if !matches!(difference, Difference::Elements { .. }) {
                return Err(differs(difference));
            }
            match self.beyond_rounding(graph, name, found) {
                Some(_) if is_moved && self.original.is_approximated => {
                    agreement.overflowed.push(name.clone())
                }
                Some(difference) => return Err(differs(difference)),
                None => agreement.error = agreement.error.max(share(&difference, &expected, found)),
            }
        }
        Ok(agreement)
    }

    /// The differences in one output of a graph that rounding does not explain.
    fn beyond_rounding(&mut self, graph: &Graph, name: &str, found: &Tensor) -> Option<Difference> {
        let is_approximated = self.original.is_approximated;
        if self.noise.is_empty() {
            let quiet =
                |(name, tensor): (&String, _)| (name.clone(), Noise::new(tensor, is_approximated));
            self.noise = self.expected.iter().map(quiet).collect();
        }
        let (mut own, mut own_runs) = (Noise::new(found, is_approximated), 0);
        loop {
            let tolerated = self.tolerated.get(name).map_or(&[][..], |own| &own.allowed);
            let allowed =
                |at| self.noise[name].allowed(at, &own) + tolerated.get(at).unwrap_or(&0.0);
            let difference = compare::compare(&self.expected[name], found, allowed)?;
            let Difference::Elements {
                count: (wrong, _), ..
            } = difference
            else {
                return Some(difference);
            };
            let is_hopeful = |runs| runs + wrong.ilog2() < MOST_COARSE_RUNS;
            if is_hopeful(self.coarse_runs) {
                for (name, coarse) in self.coarse_run(&self.original.graph, self.coarse_runs) {
                    self.noise
                        .entry(name)
                        .and_modify(|noise| noise.add(&coarse));
                }
                self.coarse_runs += 1;
            } else if is_approximated && own_runs < MOST_RUNS_OF_A_RESULT {
                if let Some(coarse) = self.coarse_run(graph, own_runs).get(name) {
                    own.add(coarse);
                }
                own_runs += 1;
            } else {
                return Some(difference);
            }
        }
    }

    /// A coarse run that fails, because a size came out differently, shows nothing.
    fn coarse_run(&self, graph: &Graph, seed: u32) -> Tensors {
        self.original.spend(self.trace.effort);
        rounding::coarse_run(self.original, graph, &self.inputs, seed.into()).unwrap_or_default()
    }
}

/// The worst error, as a share of the largest element.
pub fn share(difference: &Difference, expected: &Tensor, found: &Tensor) -> f64 {
    let &Difference::Elements {
        worst: (_, a, b), ..
    } = difference
    else {
        return 1.0;
    };
    let scale = compare::scale(expected).max(compare::scale(found));
    (compare::distance(a, b) / scale).min(1.0)
}
