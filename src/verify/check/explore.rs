//! Spending one direction's instances: first on ordinary ones, then under each stress.

use std::cell::Cell;

use rustc_hash::FxHashSet;

use super::finding::Example;
use super::judge::{self, Judgement};
use super::search::{Attempt, CounterexampleSearch};
use super::sides::{self, Sides, Values};
use super::simplify::simplify;
use super::{Tally, promise};
use crate::ops::Registry;
use crate::rules::Rule;
use crate::rules::program::{Program, Shape};
use crate::verify::generate::Stress;

/// How many graphs may be generated for each instance that is wanted.
const ATTEMPTS_PER_INSTANCE: usize = 12;
/// The same, while no ordinary match has been found, and the least that such a search gets.
const FRUITLESS_ATTEMPTS_PER_INSTANCE: usize = 100;
const FRUITLESS_ATTEMPTS: usize = 2000;
/// How many instances are taken from around one random start, without stress and under it.
const NEIGHBOURS: usize = 6;
const STRESSED_NEIGHBOURS: usize = 3;

pub struct Exploration<'e, 's> {
    rule: &'e Rule,
    registry: &'e Registry,
    search: &'e mut CounterexampleSearch<'s>,
    /// The size of the rule's largest family. Each member gets a turn.
    members: usize,
    tally: Tally,
    seen: FxHashSet<u64>,
    /// Matches to start from, the one that has waited longest last.
    known: Vec<Attempt>,
}

impl<'e, 's> Exploration<'e, 's> {
    pub fn new(
        rule: &'e Rule,
        program: &Program,
        registry: &'e Registry,
        search: &'e mut CounterexampleSearch<'s>,
    ) -> Self {
        let members = program.all_patterns().map(|pattern| match &pattern.shape {
            Shape::Call(call) => call.members.len(),
            _ => 1,
        });
        Self {
            rule,
            registry,
            search,
            members: members.max().unwrap_or(1),
            tally: Tally::default(),
            seen: FxHashSet::default(),
            known: Vec::new(),
        }
    }

    pub fn run(mut self, instances: usize) -> Tally {
        let wanted = instances.saturating_mul(self.members.isqrt());
        for (stress, share) in Stress::KINDS {
            self.under(stress, (wanted as f64 * share).ceil() as usize);
        }
        self.tally
    }

    fn under(&mut self, stress: Stress, wanted: usize) {
        let (goal, is_ordinary) = (self.tally.instances + wanted, stress == Stress::None);
        self.search.spent = 0;
        for turn in 0.. {
            let most = match self.known.is_empty() && is_ordinary {
                true => wanted
                    .saturating_mul(FRUITLESS_ATTEMPTS_PER_INSTANCE)
                    .max(FRUITLESS_ATTEMPTS),
                false => wanted.saturating_mul(ATTEMPTS_PER_INSTANCE),
            };
            let is_spent = self.tally.instances >= goal || self.search.spent >= most;
            if self.is_refuted() || turn >= self.members && is_spent {
                return;
            }
            let Some((mut current, steps)) = self.start(turn, stress) else {
                continue;
            };
            for _ in 0..steps {
                current = self.test(current);
                if self.is_refuted() {
                    return;
                }
                current = self.search.near(&current).unwrap_or(current);
            }
            if is_ordinary {
                self.known.insert(0, current);
            }
        }
    }

    /// A match, and how many instances to take from around it.
    fn start(&mut self, turn: usize, stress: Stress) -> Option<(Attempt, usize)> {
        let is_ordinary = stress == Stress::None;
        let steps = if is_ordinary {
            NEIGHBOURS
        } else {
            STRESSED_NEIGHBOURS
        };
        if let Some(fresh) = self.search.fresh(turn, stress) {
            if self.known.is_empty() && is_ordinary {
                self.search.spent = 0;
            }
            return Some((fresh, steps));
        }
        // Where matches are hard to come by, more is made of those that are known.
        let mut known = self.known.pop_if(|_| self.members == 1)?;
        if !is_ordinary {
            let restressed = self.search.restressed(&known, stress);
            self.known.insert(0, known);
            known = restressed?;
        }
        Some((known, 4 * steps))
    }

    fn is_refuted(&self) -> bool {
        matches!(self.tally.worst, Some((2, _)))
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
            trial(rule, other, registry).is_some_and(|(own, ..)| is_as_bad(&own))
        });
        if let Some((_, sides, mut values)) = trial(rule, &attempt, registry)
            && let Some((instance, _)) = &attempt.found
        {
            let judge = |values: &Values| judge::judge(sides, values, promise(rule), registry);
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
    let judge = |sides| (judge::judge(sides, &values, promise(rule), registry), sides);
    let judged = matches.iter().map(judge);
    let (judgement, sides) = judged.max_by_key(|(judgement, _)| judgement.severity())?;
    Some((judgement, sides, values))
}
