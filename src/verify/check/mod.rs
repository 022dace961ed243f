//! Testing rules: each is applied to many small instances, and both sides are evaluated.

mod exhaust;
mod explore;
mod finding;
mod judge;
mod listing;
mod range;
mod rounding;
mod search;
mod sides;
mod simplify;
mod unfold;

use std::hash::BuildHasher;

use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use self::explore::Exploration;
use self::finding::Example;
pub use self::finding::{Finding, Outcome};
use self::judge::Judgement;
pub(super) use self::search::CounterexampleSearch;
use self::sides::{Sides, Values};
use crate::egraph::View;
use crate::error::Result;
use crate::eval::{self, Tensors};
use crate::formats::text;
use crate::ir::Graph;
use crate::ops::Registry;
use crate::rules::program::Program;
use crate::rules::{Rule, RuleSet};

/// How many of one rule's matches are tested in each graph that is given.
const MOST_REAL_MATCHES: usize = 16;

const SPECIMENS: &str = include_str!("../../../rules/specimens.graph");

/// Tests the rules of a set.
pub struct Checker<'a> {
    rules: &'a RuleSet,
    pub seed: u64,
    /// How many instances of each direction of a rule are tested. Families get more.
    pub instances: usize,
    /// If rules are verified too, the most instances that one bound may have.
    pub budget: Option<usize>,
}

/// What the trials of one rule have shown so far.
#[derive(Default)]
struct Tally {
    instances: usize,
    worst: Option<(u8, Example)>,
    /// Why the last match that said nothing did not.
    void: Option<String>,
}

/// What one graph showed of each direction of each rule.
pub struct Evidence(Vec<Vec<Tally>>);

impl<'a> Checker<'a> {
    pub const INSTANCES: usize = 400;
    pub const BUDGET: usize = 30_000;

    pub fn new(rules: &'a RuleSet) -> Self {
        Self {
            rules,
            seed: 0,
            instances: Self::INSTANCES,
            budget: None,
        }
    }

    /// Tests rules on their matches in a graph's main block, with the values that they have there.
    pub fn on_graph(&self, rules: &[&Rule], graph: &Graph, inputs: &Tensors) -> Result<Evidence> {
        let registry = self.rules.registry();
        let lowered = sides::lower(graph, registry);
        let view = View(&lowered.egraph);
        let classes: indexmap::IndexSet<_> =
            lowered.classes.values().map(|&id| view.find(id)).collect();
        let cut = |program: &Program| {
            let proposals = classes
                .iter()
                .flat_map(|&class| program.matches(view, class));
            let sides = proposals.filter_map(|proposal| Sides::cut(&lowered, &proposal).ok());
            sides.take(MOST_REAL_MATCHES).collect::<Vec<_>>()
        };
        let each = |rule: &&Rule| rule.directions.iter().map(|program| cut(program)).collect();
        let matches: Vec<Vec<_>> = rules.iter().map(each).collect();
        let values =
            sides::values_for(matches.iter().flatten().flatten(), graph, inputs, registry)?;
        let tally = |rule: &Rule, matches: &Vec<Sides>| {
            let mut tally = Tally::default();
            for sides in matches {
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
    /// `tell` is called as each rule is done.
    pub fn check(
        &self,
        rules: &[&Rule],
        graphs: &[Evidence],
        tell: impl Fn() + Sync,
    ) -> Vec<Finding> {
        let specimens = self.on_specimens(rules);
        let each = |(position, rule): (usize, &&Rule)| {
            let findings = rule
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
            let finding = findings.reduce(Finding::and);
            tell();
            finding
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
    ) -> Finding {
        let seed = FxBuildHasher.hash_one((self.seed, &rule.name, is_reverse));
        let registry = self.rules.registry();
        let mut search = CounterexampleSearch::new(program, registry, seed);
        let mut exploration = Exploration::new(rule, program, registry, &mut search);
        exploration.is_tested = rule.is_built_in && real.iter().any(|tally| tally.instances > 0);
        let generated = (self.instances > 0).then(|| exploration.run(self.instances));
        let tested = || real.iter().copied().chain(&generated);
        let budget = self
            .budget
            .filter(|_| tested().all(|tally| tally.worst.is_none()));
        let (verified, confirmed) =
            (budget.map(|budget| exhaust::exhaust(rule, program, registry, budget))).unzip();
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
        Finding::new(rule, is_reverse, instances, outcome)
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
