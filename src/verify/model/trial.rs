//! One set of inputs, and whether a graph makes of them what the original does.

use indexmap::IndexMap;

use super::coverage;
use super::original::{Original, Trace};
use super::rounding::{self, Noise};
use crate::error::Result;
use crate::eval::{self, Tensors};
use crate::ir::{Graph, Tensor};
use crate::verify::compare::{self, Difference};

/// Each coarse run explains at least half of the differences that are left, if rounding made them.
const MOST_COARSE_RUNS: u32 = 32;

pub struct Trial<'a> {
    original: &'a Original<'a>,
    inputs: Tensors,
    pub expected: Tensors,
    pub trace: Trace,
    /// The outputs that are not judged.
    excused: Tensors,
    /// Found only once an output differs, and only from as many runs as it takes.
    noise: IndexMap<String, Noise>,
    coarse_runs: u32,
}

impl<'a> Trial<'a> {
    pub fn new(original: &'a Original<'a>, inputs: Tensors, limit: u64) -> Result<Self> {
        let (expected, trace) = original.run(inputs.clone(), limit)?;
        Ok(Self {
            original,
            inputs,
            expected,
            trace,
            excused: Tensors::new(),
            noise: IndexMap::new(),
            coarse_runs: 0,
        })
    }

    /// Leaves out the outputs that come after an overflow, which an `approx` rule may well avoid.
    pub fn without_overflows(mut self) -> Self {
        let (graph, overflowed) = (&self.original.graph, &self.trace.overflowed);
        if self.original.is_exact || overflowed.is_empty() {
            return self;
        }
        for &output in &graph.main.outputs {
            if !coverage::sources(graph, [output], |_, _| true).is_disjoint(overflowed) {
                let is_its = |key: &String, _: &mut Tensor| eval::is_part(key, &graph[output].name);
                self.excused.extend(self.expected.extract_if(.., is_its));
            }
        }
        self
    }

    pub fn has_numbers(&self) -> bool {
        let mut outputs = self.expected.values();
        outputs.any(|output| compare::has(output, f64::is_finite))
    }

    /// The largest error of a graph's outputs, as a share of their largest elements, or what is
    /// wrong with them.
    pub fn judge(&mut self, graph: &Graph) -> Result<f64, String> {
        self.original.spend(self.trace.effort);
        let found = eval::run(graph, self.original.registry, self.inputs.clone());
        let found = found
            .map_err(|error| format!("the result cannot be evaluated: {}", error.message()))?;
        if let Some(name) = self.expected.keys().find(|name| !found.contains_key(*name)) {
            return Err(format!("output `{name}` is gone"));
        }
        let mut largest = 0f64;
        for (name, found) in &found {
            let Some(expected) = self.expected.get(name).cloned() else {
                match self.excused.contains_key(name) {
                    true => continue,
                    false => return Err(format!("output `{name}` is new")),
                }
            };
            let Some(exactly) = compare::compare(&expected, found, |_| 0.0) else {
                continue;
            };
            let difference = match &exactly {
                Difference::Elements {
                    worst: (_, a, b), ..
                } if !self.original.is_exact => {
                    let scale = compare::scale(&expected).max(compare::scale(found));
                    largest = largest.max((compare::distance(*a, *b) / scale).min(1.0));
                    self.beyond_rounding(name, &expected, found)
                }
                _ => Some(exactly),
            };
            if let Some(difference) = difference {
                return Err(format!("output `{name}` differs: {difference}"));
            }
        }
        Ok(largest)
    }

    /// The differences in one output that rounding does not explain.
    fn beyond_rounding(
        &mut self,
        name: &str,
        expected: &Tensor,
        found: &Tensor,
    ) -> Option<Difference> {
        if self.noise.is_empty() {
            let quiet = |(name, tensor): (&String, _)| (name.clone(), Noise::new(tensor));
            self.noise = self.expected.iter().map(quiet).collect();
        }
        let numbers = compare::numbers(found).unwrap_or_default();
        loop {
            let allowed = |at| self.noise[name].allowed(at, numbers[at]);
            let difference = compare::compare(expected, found, allowed)?;
            match difference {
                Difference::Elements {
                    count: (wrong, _), ..
                } if self.coarse_runs + wrong.ilog2() < MOST_COARSE_RUNS => self.add_noise(),
                _ => return Some(difference),
            }
        }
    }

    /// A coarse run that fails, because a size came out differently, shows nothing.
    fn add_noise(&mut self) {
        self.original.spend(self.trace.effort);
        let outputs = rounding::coarse_run(self.original, &self.inputs, self.coarse_runs.into());
        self.coarse_runs += 1;
        for (name, coarse) in outputs.unwrap_or_default() {
            if let Some(noise) = self.noise.get_mut(&name) {
                noise.add(&coarse);
            }
        }
    }
}
