//! Runs of the model as it was given, and what happens in them.

use std::cell::Cell;

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::{blame, coverage};
use crate::error::{Result, ensure};
use crate::eval::{self, Datum, Evaluator, Tensors};
use crate::ir::{DType, Graph, Node, Tensor, ValueId};
use crate::ops::Call;
use crate::optimizer::Optimizer;
use crate::report::Report;
use crate::verify::compare;

/// What starting a node adds to the [effort](Trace::effort).
const LAUNCH: u64 = 500;

pub struct Original<'a> {
    /// With the sizes that the optimizer was told to fix.
    pub graph: Graph,
    pub optimizer: &'a Optimizer,
    pub is_exact: bool,
    /// Whether an `approx` rule has changed it.
    pub is_approximated: bool,
    /// The effort of all runs so far.
    effort: Cell<u64>,
}

/// What one run did.
#[derive(Default)]
pub struct Trace {
    /// The elements read and written. It stands for time, and is the same on every machine.
    pub effort: u64,
    /// The results that held something, which floats do not if they are all NaN.
    pub computed: FxHashSet<ValueId>,
    /// The result of each `Where`, with the truth values that its condition had.
    pub chosen: FxHashSet<(ValueId, bool)>,
    /// The results that were infinite for want of range.
    overflowed: FxHashSet<ValueId>,
    /// The single numbers that each comparison read, by its result.
    pub thresholds: IndexMap<ValueId, Vec<Tensor>>,
}

impl<'a> Original<'a> {
    pub fn new(optimizer: &'a Optimizer, graph: &Graph, report: &Report) -> Result<Self> {
        let mut graph = graph.clone();
        optimizer.fix_sizes(&mut graph)?;
        Ok(Self {
            optimizer,
            is_exact: optimizer.is_exact(),
            is_approximated: blame::used_rules(optimizer, report).any(|rule| rule.is_approx),
            graph,
            effort: Cell::new(0),
        })
    }

    /// Runs the original or a result. It gives up once the effort passes `limit`: an input that is made
    /// up may be a size or a count.
    pub fn trace(&self, graph: &Graph, inputs: Tensors, limit: u64) -> Result<(Tensors, Trace)> {
        let mut trace = Trace {
            effort: LAUNCH + inputs.values().map(Tensor::size).sum::<usize>() as u64,
            ..Trace::default()
        };
        let mut probe = |node: &Node, call: Option<&Call<Tensor>>, results: &mut [Datum]| {
            trace.add(node, call, results);
            ensure!(trace.effort <= limit, "the run takes too long");
            Ok(())
        };
        let mut evaluator = Evaluator::new(self.optimizer.rules().registry()).probed_by(&mut probe);
        let outputs = evaluator.run(graph, inputs);
        self.spend(trace.effort);
        Ok((outputs?, trace))
    }

    pub fn effort(&self) -> u64 {
        self.effort.get()
    }

    pub fn spend(&self, effort: u64) {
        self.effort.update(|spent| spent + effort);
    }
}

impl Trace {
    /// The values that overflowed on the way to an output, or to a member of one.
    pub fn overflows_before(&self, graph: &Graph, name: &str) -> FxHashSet<ValueId> {
        if self.overflowed.is_empty() {
            return FxHashSet::default();
        }
        let outputs = graph.main.outputs.iter().copied();
        let named = outputs.filter(|&output| eval::is_part(name, &graph[output].name));
        &coverage::sources(graph, named, |_, _| true) & &self.overflowed
    }

    fn add(&mut self, node: &Node, call: Option<&Call<Tensor>>, results: &[Datum]) {
        let read = call.into_iter().flat_map(Call::operands);
        let touched = read.chain(results.iter().flat_map(Datum::tensors));
        self.effort += LAUNCH + touched.map(Tensor::size).sum::<usize>() as u64;
        for (id, result) in node.results.iter().zip(results) {
            let Some(id) = *id else { continue };
            let tells = |tensor: &Tensor| {
                !tensor.dtype().is_float() || compare::has(tensor, |number| !number.is_nan())
            };
            if result.tensor().map_or(true, tells) {
                self.computed.insert(id);
            }
            if let Some((call, result)) = call.zip(result.tensor().ok()) {
                self.add_call(id, call, result);
            }
        }
    }

    fn add_call(&mut self, id: ValueId, call: &Call<Tensor>, result: &Tensor) {
        if compare::has_overflowed(call, result) {
            self.overflowed.insert(id);
        }
        if let Some(condition) = call.get(0).filter(|_| call.op.name().is("Where")) {
            for truth in [false, true] {
                if condition.bytes().iter().any(|&byte| (byte != 0) == truth) {
                    self.chosen.insert((id, truth));
                }
            }
        } else if result.dtype() == DType::Bool {
            let singles = call.operands().filter(|operand| operand.size() == 1);
            let entry = self.thresholds.entry(id);
            entry.or_insert_with(|| singles.cloned().collect());
        }
    }
}
