//! The user's own Rust in rules, kernels and costs.

use std::sync::Arc;

use super::{Node, Value};
use crate::error::{Result, ensure};
use crate::formats::text;
use crate::ir::{Tensor, Type};
use crate::ops::{self, Call, Fact};
use crate::optimizer::Optimizer;
use crate::rules::{Function, RuleSetBuilder};

impl RuleSetBuilder {
    /// Adds a function of `N` arguments, which conditions and right sides can call.
    ///
    /// A number or a list arrives as a constant. `None` means "not provable", which is also the
    /// result if an argument is absent or unknown. The same arguments must give the same result.
    ///
    /// ```
    /// use tensor_rewrite::{Graph, Optimizer, RuleSet};
    ///
    /// let rules = RuleSet::builder()
    ///     .function("is_identity", |[matrix]| {
    ///         let matrix = matrix.constant()?;
    ///         let &[rows, columns] = matrix.shape() else { return Some(false) };
    ///         let wanted = (0..rows * rows).map(|at| f32::from(at % (rows + 1) == 0));
    ///         Some(rows == columns && wanted.eq(matrix.values::<f32>().ok()?.iter().copied()))
    ///     })
    ///     .text("my.rules", "rule identity: MatMul(x, w) => x where is_identity(w);")
    ///     .build()?;
    /// let text = "graph g(x: f32[3, 2]) -> (y) { y = Relu(MatMul(x, [[1, 0], [0, 1]])); }";
    /// let (_, report) = Optimizer::new(&rules).optimize(Graph::from_text("g", text, &rules)?)?;
    /// assert_eq!(report.after.operators, 1);
    /// # Ok::<(), tensor_rewrite::Error>(())
    /// ```
    pub fn function<const N: usize, T: Into<Tensor>>(
        self,
        name: &str,
        function: impl Fn(&[Value; N]) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        let body = move |facts: &[Fact]| {
            let mut next_id = 0;
            let values = facts.iter().map(|fact| Value::of_fact(fact, &mut next_id));
            function(&Vec::from_iter(values).try_into().ok()?).map(T::into)
        };
        self.with_function(Function::users(name, N, Arc::new(body)))
    }

    /// Says how to evaluate a declared operator, in place of its body if it has one.
    ///
    /// Each operand of the node is a constant. Results that do not have the types of the node's are
    /// an error.
    ///
    /// ```
    /// use tensor_rewrite::{Error, Graph, RuleSet, Tensor};
    ///
    /// let rules = RuleSet::builder()
    ///     .text("acme.rules", "extern op acme.Flip(x) -> (dtype(x), shape(x));")
    ///     .kernel("acme.Flip", |node| {
    ///         let x = node.operand(0).and_then(|x| x.constant()).ok_or(Error::new("no operand"))?;
    ///         let flipped = x.values::<f32>()?.iter().rev().copied().collect();
    ///         Ok(vec![Tensor::new(x.shape(), flipped)?])
    ///     })
    ///     .build()?;
    /// let graph = Graph::from_text("g", "graph g(x: f32[2]) -> (y) { y = acme.Flip(x); }", &rules)?;
    /// let outputs = graph.evaluate([("x", Tensor::from(vec![1f32, 2.0]))])?;
    /// assert_eq!(*outputs["y"].values::<f32>()?, [2.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn kernel(
        self,
        op: &str,
        kernel: impl Fn(&Node) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Self {
        let checked = move |call: &Call<Tensor>| {
            let call = call.map(|tensor| Fact::constant(tensor.clone()));
            let expected = ops::infer(&call)?;
            let results = kernel(&Node::of_facts(&call, &expected))?;
            let (wanted, found) = (expected.len(), results.len());
            ensure!(
                wanted == found,
                "the kernel gave {found} results, not {wanted}"
            );
            for (Fact { ty: wanted, .. }, result) in expected.iter().zip(&results) {
                let found = Type::of(result);
                ensure!(
                    !text::contradicts(wanted, &found),
                    "the kernel gave {found}, not {wanted}"
                );
            }
            Ok(results)
        };
        self.with_kernel(op.into(), Arc::new(checked))
    }
}

impl Optimizer {
    /// Prices each node that could be chosen, given what the target would charge for it.
    ///
    /// A cost is rounded down to a whole number, and is at least 0. Dynamic extents read as their
    /// stand-ins, as in a target's cost lines. A weight that is yet to be folded has only its type.
    /// Infinity keeps a node out wherever there is another way. Stored weights and unknown operators
    /// keep their usual costs.
    ///
    /// ```
    /// use tensor_rewrite::{Graph, Optimizer, RuleSet};
    ///
    /// let rules = RuleSet::builder().text("my.rules", "rule twice: Add(x, x) <=> Mul(x, 2);").build()?;
    /// let graph = Graph::from_text("g", "graph g(x: f32[8]) -> (y) { y = Mul(x, 2); }", &rules)?;
    /// let (graph, _) = Optimizer::new(&rules)
    ///     .cost_model(|node, usual| if node.op() == "Mul" { 10.0 * usual } else { usual })
    ///     .optimize(graph)?;
    /// assert_eq!(graph.main().nodes()[0].op(), "Add");
    /// # Ok::<(), tensor_rewrite::Error>(())
    /// ```
    pub fn cost_model(self, cost: impl Fn(&Node, f64) -> f64 + Send + Sync + 'static) -> Self {
        self.with_cost_model(Arc::new(move |call, results, usual| {
            cost(&Node::of_facts(call, results), usual)
        }))
    }
}
