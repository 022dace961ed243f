//! The pipeline: prepare the graph, then lower, saturate, extract and raise until nothing changes.

mod branches;
mod changes;
mod cited;
mod doomed;
mod frozen;
mod opset;
mod record;
mod round;
mod sizes;
mod trust;

use std::fmt;
use std::sync::Arc;

use self::record::Record;
use self::round::Rounds;
use crate::error::{Error, Result, ensure};
use crate::extract::Costs;
use crate::ir::Graph;
use crate::ops;
use crate::report::Report;
use crate::rules::{CostModel, Rule, RuleSet, Target};
use crate::saturate::{IndexedRewrite, Reach};

/// The name under which constant and shape folding can be skipped.
pub const FOLD: &str = "fold";
const MOST_ROUNDS: usize = 6;
const MOST_EFFORT: usize = 1000;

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
    rules: RuleSet,
    target: Option<String>,
    skipped: Vec<String>,
    is_exact: bool,
    opset: Option<i64>,
    dims: Vec<(String, usize)>,
    input_shapes: Vec<(String, Vec<usize>)>,
    effort: usize,
    explained: Option<String>,
    cost_model: Option<CostModel>,
    progress: Option<Arc<dyn Fn(usize, usize) + Send + Sync>>,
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
            opset: None,
            dims: Vec::new(),
            input_shapes: Vec::new(),
            effort: 1,
            explained: None,
            cost_model: None,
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

    /// Raises the graph's opset first, and lets rules bring in that opset's newer operators.
    pub fn opset(mut self, opset: i64) -> Self {
        self.opset = Some(opset);
        self
    }

    /// Fixes a named dimension.
    pub fn dim(mut self, name: &str, extent: usize) -> Self {
        self.dims.push((name.to_owned(), extent));
        self
    }

    /// Fixes the shape of an input.
    pub fn input_shape(mut self, name: &str, shape: &[usize]) -> Self {
        self.input_shapes.push((name.to_owned(), shape.to_vec()));
        self
    }

    /// Multiplies the limits on saturation. The default is 1, and the most is 1,000.
    pub fn effort(mut self, effort: usize) -> Self {
        self.effort = effort;
        self
    }

    /// Asks the report to say what became of one rule at the nodes closest to matching it.
    pub fn explain(mut self, rule: &str) -> Self {
        self.explained = Some(rule.to_owned());
        self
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

    /// Gives the optimized graph, and an account of what changed.
    pub(crate) fn run(&self, mut graph: Graph) -> Result<(Graph, Report)> {
        ensure!(
            (1..=MOST_EFFORT).contains(&self.effort),
            "the effort must be from 1 to {MOST_EFFORT}, not {}",
            self.effort
        );
        let target = &self.target_for(&graph)?;
        let rules = self.active_rules(target)?;
        let mut record = Record::new(self, &graph, target);
        self.prepare(&mut graph)?;
        let withheld = cited::withhold_constants(&mut graph);
        let doubted = trust::doubt_declared_types(&mut graph, self.rules.registry());

        let mut rounds = Rounds::new(self, target, &mut record);
        // Siblings are merged only once each has its best form, and are left alone until then.
        let (siblings, single): (Vec<_>, Vec<_>) =
            rules.iter().partition(|rule| rule.reach == Reach::Siblings);
        let (all, most_rounds) = (
            [&single[..], &siblings].concat(),
            MOST_ROUNDS.saturating_mul(self.effort),
        );
        for round in 0..=most_rounds {
            self.progress
                .iter()
                .for_each(|tell| tell(round, most_rounds + 1));
            let has_changed = match round {
                0 => rounds.run(&mut graph, &single)? || !siblings.is_empty(),
                _ if round < most_rounds => rounds.run(&mut graph, &all)?,
                _ => rounds.measure(&mut graph)?,
            };
            #[cfg(test)]
            let has_changed = has_changed && (self.distortion.is_none() || round == 0);
            if !has_changed {
                break;
            }
        }
        rounds.check_nothing_forbidden_remains(&graph)?;

        withheld.restore(&mut graph);
        doomed::hide(&mut graph, self.rules.registry());
        doubted.restore(&mut graph);
        if !self.dims.is_empty() || !self.input_shapes.is_empty() {
            sizes::refine_outputs(&mut graph, self.rules.registry());
        }
        if self.target.is_some() {
            graph.target = self.target.clone().filter(|name| name != Target::DEFAULT);
        }
        let report = record.finish(&graph);
        Ok((graph, report))
    }

    pub(crate) fn rules(&self) -> &RuleSet {
        &self.rules
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.is_exact
    }

    pub(crate) fn fix_sizes(&self, graph: &mut Graph) -> Result<()> {
        sizes::fix(graph, &self.dims, &self.input_shapes)
    }

    fn target_for(&self, graph: &Graph) -> Result<Target> {
        let name = self.target.as_deref().or(graph.target.as_deref());
        let mut target = self.rules.target(name.unwrap_or(Target::DEFAULT))?.clone();
        target.cost_model.clone_from(&self.cost_model);
        #[cfg(test)]
        target.distortion.clone_from(&self.distortion);
        Ok(target)
    }

    /// Fixes the sizes and raises the opset, as asked.
    fn prepare(&self, graph: &mut Graph) -> Result<()> {
        if !self.dims.is_empty() || !self.input_shapes.is_empty() {
            let before = ops::infer_values(graph, self.rules.registry());
            self.fix_sizes(graph)?;
            sizes::check_nothing_fails(graph, &before, self.rules.registry())?;
        }
        self.opset.map_or(Ok(()), |opset| {
            opset::raise(graph, opset, self.rules.registry())
        })
    }

    fn is_left_out(&self, rule: &Rule) -> bool {
        self.is_exact && rule.is_approx || self.skipped.iter().any(|name| rule.answers_to(name))
    }

    fn active_rules(&self, target: &Target) -> Result<Vec<IndexedRewrite>> {
        let rules = self.rules.rules();
        if self.explained.as_deref() == Some(FOLD) {
            let error = Error::new("`fold` is not a rule, and has no pattern to explain");
            return Err(error.with_help("`--explain` alone shows what was folded"));
        }
        let mut named = self
            .skipped
            .iter()
            .filter(|name| *name != FOLD)
            .chain(&self.explained);
        if let Some(name) = named.find(|name| !rules.iter().any(|rule| rule.answers_to(name))) {
            let known = rules
                .iter()
                .flat_map(|rule| [rule.name.as_str(), rule.source.name()])
                .chain([FOLD]);
            let error = Error::new(format!("no rule or rule file in use is named `{name}`"));
            return Err(error
                .with_help("`rewrite rules` lists them")
                .suggesting(name, known));
        }
        let mut active = Vec::new();
        for (rule, id) in rules.iter().zip(0..) {
            if !self.is_left_out(rule) && rule.defines.as_ref().is_none_or(|op| target.lacks(op)) {
                active.extend(rule.rewrites(id, rule.is_always)?);
            }
        }
        Ok(active)
    }
}

impl fmt::Debug for Optimizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Optimizer")
            .field("target", &self.target)
            .finish_non_exhaustive()
    }
}
