//! Spending one direction's instances: first on ordinary ones, then under each stress.

use std::cell::Cell;

use rustc_hash::FxHashSet;

use super::conclusion::Example;
use super::judge::{self, Judgement};
use super::search::{Attempt, CounterexampleSearch};
use super::sides::{self, Sides, Values};
use super::simplify::simplify;
use super::{Checker, Tally};
use crate::cancellation::Cancellation;
use crate::ops::Registry;
use crate::rules::Rule;
use crate::rules::program::Program;
use crate::verify::generate::Stress;

/// How many graphs may be generated for each instance that is wanted.
const ATTEMPTS_PER_INSTANCE: usize = 12;
const ATTEMPTS_PER_STRESSED_INSTANCE: usize = 5;
/// The same, while no ordinary match has been found, and the least that such a search gets.
const FRUITLESS_ATTEMPTS_PER_INSTANCE: usize = 100;
const FRUITLESS_ATTEMPTS: usize = 2000;
/// The most instances that are taken from around one random start. The more that took to find, the more are.
const MOST_NEIGHBOURS: usize = 12;

pub struct Exploration<'e, 's> {
    rule: &'e Rule,
    registry: &'e Registry,
    cancellation: &'e Cancellation,
    search: &'e mut CounterexampleSearch<'s>,
    /// The size of the rule's largest family. Each member gets a turn.
    members: usize,
    /// Whether a graph has supplied matches, so that a long search for the first is not needed.
    pub is_tested: bool,
    tally: Tally,
    seen: FxHashSet<u64>,
    /// Matches to start from, the one that has waited longest last.
    known: Vec<Attempt>,
}

impl<'e, 's> Exploration<'e, 's> {
    pub fn new(
        checker: &'e Checker,
        rule: &'e Rule,
        program: &Program,
        search: &'e mut CounterexampleSearch<'s>,
    ) -> Self {
        Self {
            rule,
            registry: checker.rules.registry(),
            cancellation: &checker.cancellation,
            search,
            members: program.largest_family(),
            is_tested: false,
            tally: Tally::default(),
            seen: FxHashSet::default(),
            known: Vec::new(),
        }
    }

    pub fn run(mut self, instances: usize) -> Tally {
        for (stress, share) in Stress::KINDS {
            // The members of a family differ in what they do to numbers, seldom to shapes.
            let times = if stress.is_of_shape() {
                1
            } else {
                self.members.isqrt()
            };
            self.under(stress, (instances as f64 * share).ceil() as usize * times);
        }
        self.tally
    }

    fn under(&mut self, stress: Stress, wanted: usize) {
        let (before, is_ordinary) = (self.tally.instances, stress == Stress::None);
        self.search.spent = 0;
        for turn in 0.. {
            let most = match (is_ordinary, self.known.is_empty()) {
                (true, true) if !self.is_tested => wanted
                    .saturating_mul(FRUITLESS_ATTEMPTS_PER_INSTANCE)
                    .max(FRUITLESS_ATTEMPTS),
                (true, _) => wanted.saturating_mul(ATTEMPTS_PER_INSTANCE),
                // The rule may leave no room for this stress.
                (false, _) if self.tally.instances == before => wanted.saturating_mul(2),
                (false, _) => wanted.saturating_mul(ATTEMPTS_PER_STRESSED_INSTANCE),
            };
            let is_spent = self.tally.instances - before >= wanted || self.search.spent >= most;
            if self.is_over() || turn >= self.members && is_spent {
                return;
            }
            let Some((mut current, steps)) = self.start(turn, stress) else {
                continue;
            };
            for step in 1..=steps {
                current = self.test(current);
                if self.is_over() {
                    return;
                }
                let next = match stress {
                    _ if step == steps => break,
                    Stress::Values if step % 3 > 0 => self.search.redrawn(&current),
                    _ => self.search.near(&current),
                };
                current = next.unwrap_or(current);
            }
            if is_ordinary {
                self.known.insert(0, current);
            }
        }
    }

    /// A match, and how many instances to take from around it.
    fn start(&mut self, turn: usize, stress: Stress) -> Option<(Attempt, usize)> {
        let is_ordinary = stress == Stress::None;
        let before = self.search.spent;
        if let Some(fresh) = self.search.fresh(turn, stress) {
            let least = if stress.is_of_shape() { 1 } else { 3 };
            let steps = ((self.search.spent - before) / 2).clamp(least, MOST_NEIGHBOURS);
            if self.known.is_empty() && is_ordinary {
                self.search.spent = 0;
            }
            return Some((fresh, steps));
        }
        // Where matches are hard to come by, more is made of those that are known.
        let known = self.known.pop_if(|_| turn + 1 >= self.members)?;
        if !is_ordinary {
            let restressed = self.search.restressed(&known, stress);
            self.known.insert(0, known);
            return Some((restressed?, MOST_NEIGHBOURS / 2));
        }
        Some((known, 2 * MOST_NEIGHBOURS))
    }

    /// Whether the rule is refuted, or the check cancelled.
    fn is_over(&self) -> bool {
        matches!(self.tally.worst, Some((2, _))) || self.cancellation.is_cancelled()
    }

    /// Judges an instance that is new. If it is the worst so far, it is shrunk and recorded.
    fn test(&mut self, attempt: Attempt) -> Attempt {
        let (rule, registry) = (self.rule, self.registry);
        let is_new = self.seen.insert(attempt.fingerprint());
        let first = is_new.then(|| trial(rule, &attempt, registry)).flatten();
        let Some((judgement, ..)) = first.filter(|(own, ..)| self.tally.count(own)) else {
            return attempt;
        };
        // What looked like rounding may turn out worse on the way.
        let worst = Cell::new(judgement.severity());
        let is_as_bad =
            |own: &Judgement| own.severity() >= worst.replace(own.severity().max(worst.get()));
        let attempt = self.search.shrink(attempt, |other| {
            !self.cancellation.is_cancelled()
                && trial(rule, other, registry).is_some_and(|(own, ..)| is_as_bad(&own))
        });
        if let Some((_, sides, mut values)) = trial(rule, &attempt, registry)
            && let Some((instance, _)) = &attempt.found
        {
            let judge = |values: &Values| judge::judge(sides, values, rule, registry);
            simplify(&mut values, &instance.graph.main.inputs, |plainer| {
                is_as_bad(&judge(plainer))
            });
            let judgement = judge(&values);
            let example = Example::new(sides, &instance.graph, &values, &judgement, registry);
            self.tally.record(example, &judgement);
        }
        attempt
    }
}

/// The worst judgement on an instance's matches, with that match and the values that it reads.
fn trial<'t>(
    rule: &Rule,
    attempt: &'t Attempt,
    registry: &Registry,
) -> Option<(Judgement, &'t Sides, Values)> {
    let (instance, matches) = attempt.found.as_ref()?;
    let values = sides::values_for(matches, &instance.graph, &instance.inputs, registry).ok()?;
    let judge = |sides| (judge::judge(sides, &values, rule, registry), sides);
    let judged = matches.iter().map(judge);
    let (judgement, sides) = judged.max_by_key(|(judgement, _)| judgement.severity())?;
    Some((judgement, sides, values))
}
