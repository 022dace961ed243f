//! Testing rules: each is applied to many small instances, and both sides are evaluated.

mod conclusion;
mod exhaust;
mod explore;
mod finding;
mod judge;
mod listing;
mod range;
mod rounding;
mod search;
mod settings;
mod sides;
mod simplify;
mod unfold;

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use self::conclusion::{Conclusion, Example, Outcome};
use self::explore::Exploration;
pub use self::finding::{Finding, Findings, Verdict};
use self::judge::Judgement;
pub(super) use self::search::CounterexampleSearch;
pub use self::settings::Checker;
use self::settings::Sample;
use self::sides::{Sides, Values};
use crate::egraph::View;
use crate::error::{ErrorKind, OrKind, Result};
use crate::eval::{self, Tensors};
use crate::formats::text;
use crate::ir::Graph;
use crate::ops::Registry;
use crate::rules::Rule;
use crate::rules::program::Program;

/// How many of one rule's matches are tested in each graph that is given.
const MOST_REAL_MATCHES: usize = 16;

const SPECIMENS: &str = include_str!("../../../rules/specimens.graph");

/// What the trials of one rule have shown so far.
#[derive(Default)]
struct Tally {
    instances: usize,
    worst: Option<(u8, Example)>,
    /// Why the last match that said nothing did not.
    void: Option<String>,
}

/// What one graph showed of each direction of each rule.
pub(super) struct Evidence(Vec<Vec<Tally>>);

impl Checker {
    /// Looks for a counterexample to each rule, several side by side.
    ///
    /// A rule that fails is a finding, and no error.
    pub fn check(&self) -> Result<Findings> {
        let rules = self.chosen().or_kind(ErrorKind::Argument)?;
        let on_sample = |Sample {
                             name,
                             graph,
                             inputs,
                         }: &Sample| {
            let made_up = || eval::random_inputs(graph, self.seed);
            let inputs = inputs.clone().map_or_else(made_up, Ok);
            let found = inputs.and_then(|inputs| self.on_graph(&rules, graph, &inputs));
            found.map_err(|error| error.within(name).of_kind(ErrorKind::Evaluation))
        };
        self.cancellation.guard(|| {
            let evidence = self
                .samples
                .iter()
                .map(on_sample)
                .collect::<Result<Vec<_>>>()?;
            Ok(Findings {
                rules: self.findings(&rules, &evidence),
            })
        })
    }

    /// Tests rules on their matches in a graph's main block, with the values that they have there.
    fn on_graph(&self, rules: &[&Rule], graph: &Graph, inputs: &Tensors) -> Result<Evidence> {
        let registry = self.rules.registry();
        let lowered = sides::lower(graph, registry);
        let view = View(&lowered.egraph);
        let classes: indexmap::IndexSet<_> =
            lowered.classes.values().map(|&id| view.find(id)).collect();
        let cut = |program: &Program| {
            let proposals = classes
                .iter()
                .take_while(|_| !self.cancellation.is_cancelled())
                .flat_map(|&class| program.matches(view, class));
            let sides = proposals.filter_map(|proposal| Sides::cut(&lowered, &proposal).ok());
            sides.take(MOST_REAL_MATCHES).collect::<Vec<_>>()
        };
        let each = |rule: &&Rule| rule.directions.iter().map(|program| cut(program)).collect();
        let matches: Vec<Vec<_>> = rules.iter().map(each).collect();
        let all = matches.iter().flatten().flatten();
        let values = sides::values_until(&self.cancellation, all, graph, inputs, registry)?;
        let tally = |rule: &Rule, matches: &Vec<Sides>| {
            let mut tally = Tally::default();
            for sides in matches
                .iter()
                .take_while(|_| !self.cancellation.is_cancelled())
            {
                tally.add(rule, sides, graph, &values, registry);
            }
            tally
        };
        let each = |(rule, own): (&&Rule, &Vec<_>)| {
            own.iter().map(|matches| tally(rule, matches)).collect()
        };
        Ok(Evidence(rules.par_iter().zip(&matches).map(each).collect()))
    }

    /// Tests the built-in ones among the rules on the graph that comes with them.
    fn on_specimens(&self, rules: &[&Rule]) -> Option<Evidence> {
        (self.instances > 0 && rules.iter().any(|rule| rule.is_built_in)).then_some(())?;
        let graph = text::parse("specimens.graph", SPECIMENS, None, self.rules.registry()).ok()?;
        let inputs = eval::random_inputs(&graph, self.seed).ok()?;
        self.on_graph(rules, &graph, &inputs).ok()
    }

    /// Tests rules on generated instances, and adds what graphs showed of the same rules.
    /// If it is cancelled, they mean nothing.
    pub(super) fn findings(&self, rules: &[&Rule], graphs: &[Evidence]) -> Vec<Finding> {
        let (specimens, done) = (self.on_specimens(rules), AtomicUsize::new(0));
        let each = |(position, rule): (usize, &&Rule)| {
            self.cancellation.check().ok()?;
            let conclusions = rule
                .directions
                .iter()
                .enumerate()
                .map(|(direction, program)| {
                    let real: Vec<_> = graphs
                        .iter()
                        .chain(specimens.iter().filter(|_| rule.is_built_in))
                        .map(|graph| &graph.0[position][direction])
                        .collect();
                    self.direction(rule, program, direction == 1, &real)
                });
            let conclusion = conclusions.reduce(Conclusion::and);
            if let Some(tell) = &self.progress {
                tell(done.fetch_add(1, Ordering::Relaxed) + 1, rules.len());
            }
            Some(Finding::new(rule, conclusion?))
        };
        rules
            .par_iter()
            .with_max_len(1)
            .enumerate()
            .filter_map(each)
            .collect()
    }

    fn direction(
        &self,
        rule: &Rule,
        program: &Program,
        is_reverse: bool,
        real: &[&Tally],
    ) -> Conclusion {
        let seed = FxBuildHasher.hash_one((self.seed, &rule.name, is_reverse));
        let registry = self.rules.registry();
        let mut search = CounterexampleSearch::new(program, registry, seed);
        let mut exploration = Exploration::new(self, rule, program, &mut search);
        exploration.is_tested = rule.is_built_in && real.iter().any(|tally| tally.instances > 0);
        let generated = (self.instances > 0).then(|| exploration.run(self.instances));
        let tested = || real.iter().copied().chain(&generated);
        let budget = Some(self.budget)
            .filter(|_| self.is_exhaustive && tested().all(|tally| tally.worst.is_none()));
        let (verified, confirmed) =
            (budget.map(|budget| exhaust::exhaust(self, rule, program, budget))).unzip();
        let tallies = || tested().chain(&confirmed);
        let instances = match tested().map(|tally| tally.instances).sum() {
            0 => confirmed.as_ref().map_or(0, |tally| tally.instances),
            count => count,
        };
        let worst = tallies()
            .filter_map(|tally| tally.worst.as_ref())
            .max_by_key(|(severity, _)| *severity);
        let outcome = match (
            worst,
            instances,
            tallies().find_map(|tally| tally.void.clone()),
        ) {
            (Some((1, example)), ..) => Outcome::Rounds(example.clone()),
            (Some((_, example)), ..) => Outcome::Wrong(example.clone()),
            _ if let Some(Ok(verified)) = verified => Outcome::Verified(verified),
            (None, 1.., _) => Outcome::Passed(verified.and_then(Result::err)),
            (None, 0, _) if let (None, Some(Err(gap))) = (&generated, verified) => {
                Outcome::Untested(None, gap)
            }
            (None, 0, Some(reason)) => Outcome::Untested(None, reason),
            (None, 0, None) => Outcome::Untested(search.closest.span, search.closest.reason),
        };
        Conclusion {
            instances,
            outcome,
            is_reverse,
        }
    }
}

impl Tally {
    /// Judges a match in `host`, keeps it if it is the worst so far, and gives its severity.
    fn add(
        &mut self,
        rule: &Rule,
        sides: &Sides,
        host: &Graph,
        values: &Values,
        registry: &Registry,
    ) -> u8 {
        let judgement = judge::judge(sides, values, rule, registry);
        if self.count(&judgement) {
            self.record(
                Example::new(sides, host, values, &judgement, registry),
                &judgement,
            );
        }
        judgement.severity()
    }

    /// Says whether the judgement is worse than any before.
    fn count(&mut self, judgement: &Judgement) -> bool {
        match judgement {
            Judgement::Void(reason) => self.void = Some(reason.clone()),
            _ => self.instances += 1,
        }
        judgement.severity() > self.worst.as_ref().map_or(0, |(severity, _)| *severity)
    }

    fn record(&mut self, example: Example, judgement: &Judgement) {
        self.worst = Some((judgement.severity(), example));
    }
}
