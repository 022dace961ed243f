//! Verifying a graph, and checking rules on one.

use super::Graph;
use super::graph::by_name;
use crate::error::Result;
use crate::ir::Tensor;
use crate::optimizer::Optimizer;
use crate::report::Report;
use crate::verify::{self, Checker, Verification};

impl Optimizer {
    /// Runs `original`, and the `result` that this optimizer made of it, on the same inputs: its
    /// [samples](Self::sample), or else made-up ones.
    ///
    /// If an output differs by more than rounding, the error is of the kind
    /// [`Mismatch`](crate::ErrorKind::Mismatch), and its help names the rule responsible. Any other
    /// kind means that they could not be compared. [`Verification`] has an example.
    pub fn verify(
        &self,
        original: &Graph,
        result: &Graph,
        report: &Report,
    ) -> Result<Verification> {
        verify::verify(self, &original.model, (&result.model, report), None)
    }

    /// [`verify`](Self::verify), on these inputs alone.
    pub fn verify_with(
        &self,
        original: &Graph,
        result: &Graph,
        report: &Report,
        inputs: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
    ) -> Result<Verification> {
        verify::verify(
            self,
            &original.model,
            (&result.model, report),
            Some(by_name(inputs)),
        )
    }
}

impl Checker {
    /// Also tests the rules on their matches in a graph, with the values that they have there on
    /// seeded random inputs. `name` stands for it in messages.
    pub fn on(self, name: &str, graph: &Graph) -> Self {
        self.with_sample(name, graph.model.clone(), None)
    }

    /// [`on`](Self::on), with these inputs.
    pub fn on_with(
        self,
        name: &str,
        graph: &Graph,
        inputs: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
    ) -> Self {
        self.with_sample(name, graph.model.clone(), Some(by_name(inputs)))
    }
}
