//! Times a graph, and each of its operators, over many runs.

use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::{Evaluator, Tensors};
use crate::error::Result;
use crate::ir::{Graph, Node, Tensor};
use crate::ops::Registry;

/// Runs are repeated until they have taken this long, within the bounds on their number.
const PATIENCE: Duration = Duration::from_millis(500);
const FEWEST_RUNS: usize = 3;
const MOST_RUNS: usize = 1001;

/// Median times.
#[derive(Serialize)]
pub struct Profile {
    /// Of the whole graph, from checking its inputs to handing back its outputs.
    microseconds: f64,
    runs: usize,
    threads: usize,
    operators: Vec<Timing>,
}

#[derive(Serialize)]
struct Timing {
    operator: String,
    /// The node's name, or else its first result's.
    name: String,
    microseconds: f64,
}

impl Profile {
    /// Runs the graph on the tuned kernels.
    pub fn measure(
        graph: &Graph,
        registry: &Registry,
        inputs: &Tensors,
        threads: usize,
    ) -> Result<Self> {
        let (mut totals, mut each) = (Vec::new(), vec![Vec::new(); graph.main.nodes.len()]);
        let (began, mut ends) = (Instant::now(), Vec::new());
        while totals.len() < FEWEST_RUNS || totals.len() < MOST_RUNS && began.elapsed() < PATIENCE {
            let (inputs, mut start) = (inputs.clone(), Instant::now());
            let mut observer = |_: &Node, _: &[Tensor]| ends.push(Instant::now());
            Evaluator::new(registry)
                .tuned(threads)
                .observed_by(&mut observer)
                .run(graph, inputs)?;
            totals.push(start.elapsed());
            for (times, end) in each.iter_mut().zip(ends.drain(..)) {
                times.push(end - std::mem::replace(&mut start, end));
            }
        }
        let timing = |(node, times): (&Node, _)| Timing {
            operator: node.op.to_string(),
            name: graph.name_of(node).to_owned(),
            microseconds: median(times),
        };
        Ok(Self {
            runs: totals.len(),
            microseconds: median(totals),
            threads,
            operators: graph.main.nodes.iter().zip(each).map(timing).collect(),
        })
    }
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_nanos() as f64 / 1000.0
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self
            .operators
            .iter()
            .map(|timing| timing.operator.chars().count());
        let width = widths.fold("operator".len(), usize::max);
        writeln!(f, "microseconds  share  {:width$}  name", "operator")?;
        let sum: f64 = self
            .operators
            .iter()
            .map(|timing| timing.microseconds)
            .sum();
        for Timing {
            operator,
            name,
            microseconds,
        } in &self.operators
        {
            let (share, name) = (100.0 * microseconds / sum, name.escape_debug());
            writeln!(
                f,
                "{microseconds:12.1}  {share:4.0}%  {operator:width$}  {name}"
            )?;
        }
        write!(
            f,
            "{:12.1}  in all, the median of {} runs",
            self.microseconds, self.runs
        )
    }
}
