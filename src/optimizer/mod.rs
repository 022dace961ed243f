//! The pipeline: prepare the graph, then lower, saturate, extract and raise until nothing changes.

mod bill;
mod branches;
mod changes;
mod cited;
mod derivation;
mod doomed;
mod explain;
mod flow;
mod frozen;
mod halving;
mod interface;
mod legal;
mod opset;
mod palette;
mod reached;
mod record;
mod round;
mod settings;
mod trust;

use std::sync::{Arc, LazyLock};
use std::thread;

use rustc_hash::FxHashSet;

pub use self::bill::Bill;
use self::record::Record;
use self::round::Rounds;
pub use self::settings::{FOLD, Optimizer};
use crate::egraph::Lacking;
use crate::error::{Error, ErrorKind, OrKind, Result, ensure};
use crate::eval::{Evaluator, Tensors};
use crate::ir::{DType, Graph};
use crate::limits::Limit;
use crate::ops::{self, OlderOpset};
use crate::report::Report;
use crate::rules::{Rule, Target};
use crate::saturate::Unloaded;
use crate::syntax::rules::Mode;

const MOST_EFFORT: usize = 1000;

impl Optimizer {
    /// Gives the optimized graph, and an account of what changed.
    pub(crate) fn run(&self, mut graph: Graph) -> Result<(Graph, Report)> {
        self.check_settings().or_kind(ErrorKind::Argument)?;
        let samples = self.inputs_after_change(&graph, self.samples.clone())?;
        let mut notes = self.change_interface(&mut graph)?;
        notes.extend(opset::remark(&graph));
        let nodes = graph.bodies().flat_map(|(body, _)| body.all_nodes());
        let ops = FxHashSet::from_iter(nodes.map(|node| &node.op.name));
        let ops = ops.into_iter().cloned().collect();
        let opset = self.opset.unwrap_or(graph.opset());
        let (graph, mut report) = thread::scope(|scope| {
            // Without a second thread, each rule is compiled when the search gets to it.
            let _ =
                thread::Builder::new().spawn_scoped(scope, || self.compile_rules_for(&ops, opset));
            self.cancellation.guard(|| self.legalize(graph, &samples))
        })?;
        report.notes.splice(..0, notes);
        Ok((graph, report))
    }

    fn transform(
        &self,
        mut graph: Graph,
        target: &Target,
        lacking: Lacking,
        samples: &Tensors,
    ) -> Result<(Graph, Report)> {
        let registry = self.rules.registry();
        // Until the model is in an older opset, the target lacks whatever that does.
        let older = self.opset.filter(|_| self.lowers_opset(&graph));
        let limited = |opset| target.limited_to(OlderOpset::new(opset, &graph, registry));
        let older = older.map(|opset| (opset, limited(opset)));
        let mut record = Record::new(self, &graph, target);
        if let Some(opset) = self.opset {
            opset::check(graph.opset(), opset).or_kind(ErrorKind::Argument)?;
            let raised = opset.max(graph.opset());
            opset::restate(&mut graph, raised, registry)?;
        }
        legal::expose(self, target, &mut graph);
        let withheld = cited::withhold_constants(&mut graph);
        let doubted = trust::doubt_declared_types(&mut graph, registry);

        if let Some((opset, older)) = &older {
            self.search(&mut graph, Rounds::new(self, older, &mut record, lacking))?;
            opset::restate(&mut graph, *opset, registry)
                .map_err(|error| self.with_hint_on_lowering(error))?;
        }
        self.search(&mut graph, Rounds::new(self, target, &mut record, lacking))?;

        withheld.restore(&mut graph);
        doomed::hide(&mut graph, registry);
        let mut notes = Vec::new();
        if self.dtype.is_some() {
            notes = halving::halve(self, target, &mut graph, samples)?;
            let facts = ops::infer_values(&graph, registry).facts;
            record.set_final_cost(Bill::of(&graph, facts, &self.rules, target).total());
        }
        let unsupported = legal::finish(self, target, &mut graph);
        doubted.restore(&mut graph);
        let imports = registry.missing_imports(&graph);
        graph.opsets.extend(imports);
        self.interface.refine_outputs(&mut graph, registry);
        if self.target.is_some() {
            graph.target = self.target.clone().filter(|name| name != Target::DEFAULT);
        }
        let mut report = record.finish(&graph);
        report.notes.extend(notes);
        report.unsupported = unsupported;
        Ok((graph, report))
    }

    /// Runs rounds until one changes nothing.
    fn search(&self, graph: &mut Graph, mut rounds: Rounds) -> Result<()> {
        let most_rounds = self.effort.allows(Limit::Rounds) + 1;
        for round in 0..most_rounds {
            self.progress
                .iter()
                .for_each(|tell| tell(round, most_rounds));
            let goes_on = rounds.run(graph)?;
            #[cfg(test)]
            let goes_on = goes_on && (self.distortion.is_none() || round == 0);
            if !goes_on {
                break;
            }
        }
        rounds
            .check_nothing_forbidden_remains()
            .or_kind(ErrorKind::Rules)
    }

    /// Compiles the rules that these operators could match, last first, as the search starts with the first.
    fn compile_rules_for(&self, ops: &FxHashSet<Arc<str>>, opset: i64) {
        for rule in self
            .rules
            .rules()
            .iter()
            .rev()
            .filter(|rule| rule.mode != Mode::Lowering && !self.is_left_out(rule))
            .filter(|rule| rule.builds().is_none_or(|op| op.is_in(opset)))
        {
            if rule
                .needs
                .iter()
                .all(|names| names.iter().any(|name| ops.contains(name)))
            {
                LazyLock::force(&rule.directions);
            }
        }
    }

    /// Cuts the graph and fixes its inputs, as asked. Gives what the summary is to say of that.
    pub(crate) fn change_interface(&self, graph: &mut Graph) -> Result<Vec<String>> {
        (self.interface.apply(graph, self.rules.registry())).or_kind(ErrorKind::Argument)
    }

    /// Inputs of `whole` as inputs of the graph that [`change_interface`](Self::change_interface) makes of it.
    pub(crate) fn inputs_after_change(&self, whole: &Graph, inputs: Tensors) -> Result<Tensors> {
        let evaluator = Evaluator::new(self.rules.registry()).until(&self.cancellation);
        (self
            .interface
            .adapt(whole, inputs, self.rules.registry(), evaluator))
        .or_kind(ErrorKind::Argument)
    }

    fn target_for(&self, graph: &Graph) -> Result<Target> {
        let name = self.target.as_deref().or(graph.target.as_deref());
        let mut target = self.rules.target(name.unwrap_or(Target::DEFAULT))?.clone();
        target.cost_model.clone_from(&self.cost_model);
        #[cfg(test)]
        target.distortion.clone_from(&self.distortion);
        Ok(target)
    }

    fn lowers_opset(&self, graph: &Graph) -> bool {
        self.opset.is_some_and(|opset| opset < graph.opset())
    }

    /// Says so if the user has left out rules that could have spelled a node out.
    fn with_hint_on_lowering(&self, error: Error) -> Error {
        match (self.has_built_in_lowerings(), self.is_exact) {
            (false, _) => error.with_help("`std.lower` spells out most operators"),
            (true, true) => {
                error.with_help("`--exact` leaves out the spellings that may round differently")
            }
            (true, false) => error,
        }
    }

    /// Refuses an effort out of range, and a name in `--skip` or `--explain` that means nothing.
    fn check_settings(&self) -> Result<()> {
        ensure!(
            (1..=MOST_EFFORT).contains(&self.effort.0),
            "the effort must be from 1 to {MOST_EFFORT}, not {}",
            self.effort.0
        );
        ensure!(
            self.samples.is_empty() || self.dtype.is_some(),
            "samples of the inputs serve only a conversion to f16"
        );
        if let Some(dtype) = self.dtype {
            ensure!(
                dtype == DType::F16,
                "a model can be converted to f16, but not to {dtype}"
            );
            ensure!(
                !self.is_exact,
                "a conversion to f16 rounds, and so cannot be exact"
            );
        }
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
        Ok(())
    }

    fn active_rules(&self, target: &Target) -> Vec<Unloaded<'_>> {
        let lowers = target.may_lower(None);
        let is_active = |(rule, _): &(&Rule, u32)| match &rule.defines {
            _ if self.is_left_out(rule) => false,
            Some(op) => target.may_lower(Some(op)),
            None => lowers || rule.mode != Mode::Lowering || !rule.is_built_in,
        };
        let active = self.rules.rules().iter().zip(0..).filter(is_active);
        let unloaded = active.map(|(rule, id)| Unloaded {
            needs: &rule.needs,
            builds: rule.builds(),
            load: Box::new(move || rule.rewrites(id)),
        });
        unloaded.collect()
    }
}
