//! Runs of the model as it was given.

use std::cell::Cell;

use super::blame;
use super::trace::Trace;
use crate::error::{Result, ensure};
use crate::eval::{Datum, Evaluator, Tensors};
use crate::ir::{Graph, Node, Tensor};
use crate::ops::Call;
use crate::optimizer::Optimizer;
use crate::report::Report;

pub struct Original<'a> {
    /// Cut, and with its inputs fixed, as the optimizer was told.
    pub graph: Graph,
    pub optimizer: &'a Optimizer,
    pub is_exact: bool,
    /// Whether an `approx` rule has changed it.
    pub is_approximated: bool,
    /// The effort of all runs so far.
    effort: Cell<u64>,
}

impl<'a> Original<'a> {
    pub fn new(optimizer: &'a Optimizer, graph: &Graph, report: &Report) -> Result<Self> {
        let mut graph = graph.clone();
        optimizer.change_interface(&mut graph)?;
        Ok(Self {
            optimizer,
            is_exact: optimizer.is_exact(),
            is_approximated: blame::used_rules(optimizer, report).any(|rule| rule.is_approx),
            graph,
            effort: Cell::new(0),
        })
    }

    /// Another graph in the place of this one.
    pub fn with_graph(&self, graph: Graph) -> Self {
        Self {
            graph,
            effort: Cell::new(0),
            ..*self
        }
    }

    /// Runs the original or a result. It gives up once the effort passes `limit`: an input that is made
    /// up may be a size or a count.
    pub fn trace(&self, graph: &Graph, inputs: Tensors, limit: u64) -> Result<(Tensors, Trace)> {
        let mut trace = Trace::starting_from(&inputs);
        let mut probe = |node: &Node, call: Option<&Call<Tensor>>, results: &mut [Datum]| {
            trace.add(node, call, results);
            ensure!(trace.effort <= limit, "the run takes too long");
            Ok(())
        };
        let mut evaluator = self.evaluator().probed_by(&mut probe);
        let outputs = evaluator.run(graph, inputs);
        self.spend(trace.effort);
        Ok((outputs?, trace))
    }

    pub fn evaluator(&self) -> Evaluator<'_> {
        Evaluator::new(self.optimizer.rules().registry()).until(&self.optimizer.cancellation)
    }

    pub fn effort(&self) -> u64 {
        self.effort.get()
    }

    pub fn spend(&self, effort: u64) {
        self.effort.update(|spent| spent + effort);
    }
}
