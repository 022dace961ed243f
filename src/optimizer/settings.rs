//! What a user asks of the optimizer.

use std::fmt;
use std::sync::Arc;

use super::interface::Interface;
use crate::cancellation::Cancellation;
use crate::egraph::Scope;
use crate::eval::Tensors;
use crate::ir::{DType, Tensor};
use crate::limits::Effort;
use crate::rules::{CostModel, Rule, RuleSet};

/// The name under which constant and shape folding can be skipped.
pub const FOLD: &str = "fold";

/// Finds the cheapest graph that its rules show to be equal to the one given.
///
/// Its settings are those of the `rewrite` command. One optimizer can serve many graphs and threads.
///
/// ```
/// use tensor_rewrite::{Graph, Optimizer, RuleSet};
///
/// let rules = RuleSet::standard()?;
/// let text = "graph g(x: f32[n, 4]) -> (y) { y = Expand(x, [2, 4]); }";
/// let optimizer = Optimizer::new(&rules).target("cpu").exact(true).dim("n", 2);
/// let (graph, _) = optimizer.optimize(Graph::from_text("g.graph", text, &rules)?)?;
/// assert_eq!(graph.main().nodes()[0].op(), "Identity");
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Optimizer {
    pub(super) rules: RuleSet,
    pub(super) target: Option<String>,
    pub(super) skipped: Vec<String>,
    pub(super) is_exact: bool,
    pub(super) is_partial: bool,
    pub(super) opset: Option<i64>,
    pub(super) interface: Interface,
    pub(crate) dtype: Option<DType>,
    pub(crate) samples: Tensors,
    pub(super) effort: Effort,
    pub(super) explained: Option<String>,
    pub(super) cost_model: Option<CostModel>,
    pub(crate) cancellation: Cancellation,
    pub(super) progress: Option<Arc<dyn Fn(usize, usize) + Send + Sync>>,
    /// Has extraction prefer other forms than the cheapest, for two rounds only.
    #[cfg(test)]
    pub(crate) distortion: Option<crate::rules::Distortion>,
}

impl Optimizer {
    /// An optimizer for the target that a graph names, or else for `onnx`.
    pub fn new(rules: &RuleSet) -> Self {
        Self {
            rules: rules.clone(),
            target: None,
            skipped: Vec::new(),
            is_exact: false,
            is_partial: false,
            opset: None,
            interface: Interface::default(),
            dtype: None,
            samples: Tensors::new(),
            effort: Effort::default(),
            explained: None,
            cost_model: None,
            cancellation: Cancellation::new(),
            progress: None,
            #[cfg(test)]
            distortion: None,
        }
    }

    /// Chooses the target, which decides the operators available and their costs.
    pub fn target(mut self, name: &str) -> Self {
        self.target = Some(name.to_owned());
        self
    }

    /// Leaves out a rule, a built-in file such as `std.pooling`, or `fold`.
    pub fn skip(mut self, name: &str) -> Self {
        self.skipped.push(name.to_owned());
        self
    }

    /// Leaves out the `approx` rules, which may round differently.
    pub fn exact(mut self, is_exact: bool) -> Self {
        self.is_exact = is_exact;
        self
    }

    /// Gives the best result even if the target lacks some of its nodes, which is otherwise an error.
    /// [`Report::unsupported`](crate::Report::unsupported) lists them.
    pub fn partial(mut self, is_partial: bool) -> Self {
        self.is_partial = is_partial;
        self
    }

    /// Moves the graph to an opset, and lets rules bring in that opset's newer operators.
    ///
    /// On the way down, as far as 11, the lowering rules spell out what the opset lacks. If
    /// something is left, the error lists it.
    pub fn opset(mut self, opset: i64) -> Self {
        self.opset = Some(opset);
        self
    }

    /// Converts the weights and the arithmetic from `f32` to [`DType::F16`], which is the only choice.
    ///
    /// The inputs and outputs keep their types. What would overflow or lose too much stays in `f32`,
    /// as the operators and one trial run tell.
    pub fn dtype(mut self, dtype: DType) -> Self {
        self.dtype = Some(dtype);
        self
    }

    /// Gives a typical value of an input, for the trial run of [`dtype`](Self::dtype). Unless any is
    /// given, all are made up.
    pub fn sample(mut self, name: &str, value: impl Into<Tensor>) -> Self {
        self.samples.insert(name.to_owned(), value.into());
        self
    }

    /// Fixes a named dimension.
    pub fn dim(mut self, name: &str, extent: usize) -> Self {
        self.interface.dims.push((name.to_owned(), extent));
        self
    }

    /// Fixes the shape of an input.
    pub fn input_shape(mut self, name: &str, shape: &[usize]) -> Self {
        self.interface
            .input_shapes
            .push((name.to_owned(), shape.to_vec()));
        self
    }

    /// Fixes the value of an input, which is then no input any more.
    ///
    /// Numbers take the input's element type, if it holds them. Where its shape is fixed, one
    /// number fills it and a flat list takes it.
    pub fn value(mut self, name: &str, value: impl Into<Tensor>) -> Self {
        self.interface.values.push((name.to_owned(), value.into()));
        self
    }

    /// Treats the initializers that are also inputs as constants, which no caller can replace.
    pub fn freeze(mut self, freezes: bool) -> Self {
        self.interface.freezes = freezes;
        self
    }

    /// Cuts the model after a value. Those that are kept are its only outputs, in the order given,
    /// and the inputs that they do not need go.
    ///
    /// ```
    /// use tensor_rewrite::{Graph, Optimizer, RuleSet};
    ///
    /// let rules = RuleSet::standard()?;
    /// let text = "graph g(x: f32[4]) -> (y) { a = Exp(x); b = Sin(a); y = Tanh(b); }";
    /// let optimizer = Optimizer::new(&rules).start_from("a").keep("b");
    /// let (graph, _) = optimizer.optimize(Graph::from_text("g.graph", text, &rules)?)?;
    /// assert!(graph.to_string().contains("graph g(a: f32[4]) -> (b)"));
    /// # Ok::<(), tensor_rewrite::Error>(())
    /// ```
    pub fn keep(mut self, name: &str) -> Self {
        self.interface.ends.push(name.to_owned());
        self
    }

    /// Cuts the model before a value, which becomes an input. The inputs that are then unused go.
    pub fn start_from(mut self, name: &str) -> Self {
        self.interface.starts.push(name.to_owned());
        self
    }

    /// Multiplies the limits of the search. The default is 1, and the most is 1,000.
    pub fn effort(mut self, effort: usize) -> Self {
        self.effort = Effort(effort);
        self
    }

    /// Asks the report to say what became of one rule at the nodes closest to matching it.
    pub fn explain(mut self, rule: &str) -> Self {
        self.explained = Some(rule.to_owned());
        self
    }

    /// Ends its runs early once this token is cancelled.
    pub fn cancellation(mut self, token: &Cancellation) -> Self {
        self.cancellation = token.clone();
        self
    }

    pub(crate) fn in_full_precision(self) -> Self {
        Self {
            dtype: None,
            samples: Tensors::new(),
            ..self
        }
    }

    pub(crate) fn with_cost_model(mut self, cost_model: CostModel) -> Self {
        self.cost_model = Some(cost_model);
        self
    }

    /// Is told the steps done, and the most that there can be.
    pub(crate) fn progress(mut self, tell: Arc<dyn Fn(usize, usize) + Send + Sync>) -> Self {
        self.progress = Some(tell);
        self
    }

    /// The same settings, for other rules.
    pub(crate) fn with_rules(&self, rules: RuleSet) -> Self {
        Self {
            rules,
            ..self.clone()
        }
    }

    pub(crate) fn rules(&self) -> &RuleSet {
        &self.rules
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// What the e-graphs of a run start from.
    pub(super) fn scope(&self) -> Scope<'_> {
        let folds = !self.skipped.iter().any(|name| name == FOLD);
        Scope {
            effort: self.effort,
            cancellation: self.cancellation.clone(),
            is_opset_given: self.opset.is_some(),
            ..Scope::new(self.rules.registry(), folds)
        }
    }

    pub(super) fn is_left_out(&self, rule: &Rule) -> bool {
        self.is_exact && rule.is_approx || self.skipped.iter().any(|name| rule.answers_to(name))
    }
}

impl fmt::Debug for Optimizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Optimizer")
            .field("target", &self.target)
            .finish_non_exhaustive()
    }
}
