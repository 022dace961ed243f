//! Finding instances that a rule applies to.
//!
//! A random instance seldom meets every condition. The search grants the wishes of the conditions
//! that failed, and otherwise changes one choice at a time, keeping what gets the matcher further.
//! From an instance that matches, small changes lead to others, up to the edge of each condition.

use std::hash::BuildHasher;

use super::sides::{self, Sides};
use crate::egraph::View;
use crate::error::Span;
use crate::ops::Registry;
use crate::rules::program::Program;
use crate::rules::{Aspect, Refusal, Wish};
use crate::verify::generate::{Choices, Draft, Instance, Roll};

/// How many times one set of choices is generated again with more wishes granted.
const MOST_PASSES: usize = 6;
/// How many changes in a row may fail to get any further.
const PATIENCE: usize = 48;
const SHRINKING_ATTEMPTS: usize = 2000;

/// All that decides an instance.
#[derive(Clone)]
pub struct Seed {
    pub choices: Choices,
    pub wishes: Vec<Wish>,
    pub turn: usize,
}

/// What came of a seed.
pub struct Attempt {
    pub seed: Seed,
    rolls: Vec<Roll>,
    /// The nodes that were built, if not all were; then how far the matcher got.
    progress: (usize, (usize, usize, usize)),
    pub found: Option<(Instance, Vec<Sides>)>,
}

/// What stopped the attempt that came closest.
#[derive(Clone, Default)]
pub struct Obstacle {
    progress: (usize, (usize, usize, usize)),
    pub span: Option<Span>,
    pub reason: String,
}

pub struct Search<'a> {
    program: &'a Program,
    registry: &'a Registry,
    is_extreme: bool,
    random: fastrand::Rng,
    /// How many graphs have been generated.
    pub spent: usize,
    pub closest: Obstacle,
}

impl Attempt {
    /// Equal for attempts that made the same choices.
    pub fn fingerprint(&self) -> u64 {
        rustc_hash::FxBuildHasher.hash_one((&self.rolls, self.seed.turn))
    }

    /// The number of nodes and of elements in the instance.
    fn size(&self) -> usize {
        let values = self
            .found
            .iter()
            .flat_map(|(instance, _)| &instance.graph.values);
        let elements = |value: &crate::ir::Value| value.ty.size().as_usize().unwrap_or(8);
        values
            .map(|value| 2 + value.ty.rank().unwrap_or(0) + elements(value))
            .sum()
    }
}

impl<'a> Search<'a> {
    pub fn new(program: &'a Program, registry: &'a Registry, is_extreme: bool, seed: u64) -> Self {
        Self {
            program,
            registry,
            is_extreme,
            random: fastrand::Rng::with_seed(seed),
            spent: 0,
            closest: Obstacle::default(),
        }
    }

    /// Looks for a match from a random start.
    pub fn fresh(&mut self, turn: usize) -> Option<Attempt> {
        let choices = Choices::new(self.random.u64(..));
        let start = self.attempt(Seed {
            choices,
            wishes: Vec::new(),
            turn,
        });
        self.climb(start, PATIENCE)
    }

    /// Looks for another match close to one that is known.
    pub fn near(&mut self, known: &Attempt) -> Option<Attempt> {
        let count = self.random.usize(1..=2 + known.rolls.len() / 8);
        let seed = self.changed(known, count, false);
        let start = self.attempt(seed);
        self.climb(start, 3)
    }

    /// The simplest instance found, by lowering one choice at a time, that `keeps` still holds of.
    pub fn shrink(&mut self, mut best: Attempt, keeps: impl Fn(&Attempt) -> bool) -> Attempt {
        let limit = self.spent + SHRINKING_ATTEMPTS;
        let (mut position, mut unchanged) = (0, 0);
        while unchanged < best.rolls.len() && self.spent < limit {
            let roll = best.rolls[position % best.rolls.len()];
            let simpler = (0..roll.value.min(6)).find_map(|value| {
                let mut seed = best.seed.lasting();
                seed.choices.set(roll, value);
                Some(self.attempt(seed)).filter(|other| other.size() <= best.size() && keeps(other))
            });
            (position, unchanged) = (
                position + 1,
                if simpler.is_some() { 0 } else { unchanged + 1 },
            );
            best = simpler.unwrap_or(best);
        }
        best
    }

    fn climb(&mut self, mut best: Attempt, patience: usize) -> Option<Attempt> {
        let mut left = patience;
        while best.found.is_none() {
            left = left.checked_sub(1)?;
            // What made a call ill-typed is likely among the last choices before it.
            let (is_broken, count) = (best.progress.0 < usize::MAX, self.random.usize(1..=4));
            let seed = self.changed(&best, count, is_broken);
            let next = self.attempt(seed);
            if next.progress > best.progress {
                left = patience;
            }
            if next.progress >= best.progress {
                best = next;
            }
        }
        Some(best)
    }

    fn changed(&mut self, attempt: &Attempt, count: usize, prefers_last: bool) -> Seed {
        let (mut seed, rolls) = (attempt.seed.lasting(), &attempt.rolls);
        if self.random.u8(..8) == 0 {
            seed.wishes.clear();
        }
        for _ in 0..count {
            let draws = if prefers_last { 2 } else { 1 };
            let latest = (0..draws).map(|_| self.random.usize(..rolls.len())).max();
            let roll = rolls[latest.unwrap_or(0)];
            let other = (roll.value + self.random.usize(1..roll.sides)) % roll.sides;
            seed.choices.set(roll, other);
        }
        seed
    }

    /// Generates a seed's instance, again and again while its conditions have new wishes.
    fn attempt(&mut self, seed: Seed) -> Attempt {
        let (mut best, mut wishes) = self.pass(seed, 0);
        let mut seed = best.seed.clone();
        for pass in 1..MOST_PASSES {
            wishes.retain(|wish| !seed.wishes.contains(wish));
            if wishes.is_empty() {
                break;
            }
            seed.wishes.append(&mut wishes);
            let next;
            (next, wishes) = self.pass(seed.clone(), pass);
            if next.progress >= best.progress {
                best = next;
            }
        }
        best
    }

    fn pass(&mut self, seed: Seed, pass: usize) -> (Attempt, Vec<Wish>) {
        self.spent += 1;
        let mut draft = Draft::new(&seed.choices);
        draft.is_extreme = self.is_extreme;
        let (mut found, mut wishes) = (None, Vec::new());
        let mut obstacle = Obstacle::default();
        match draft.plant(self.program, &seed.wishes, seed.turn) {
            Err(error) => {
                obstacle.progress.0 = draft.node_count();
                obstacle.reason = format!("no well-typed left side was found: {}", error.message());
            }
            Ok(roots) => {
                let instance = draft.finish(&roots);
                draft.dice.enter(("wishes", pass));
                obstacle.progress.0 = usize::MAX;
                match self.matches(&instance, &mut |sides| draft.dice.below(sides)) {
                    Ok(matches) => {
                        (obstacle.progress.1.0, found) = (usize::MAX, Some((instance, matches)))
                    }
                    Err(Some(refusal)) => {
                        (obstacle.progress.1, obstacle.span) =
                            (refusal.progress, Some(refusal.span));
                        (obstacle.reason, wishes) = (refusal.reason, refusal.wishes);
                    }
                    Err(None) => obstacle.reason = "the left side never matched".into(),
                }
            }
        }
        let progress = obstacle.progress;
        if progress > self.closest.progress || self.closest.reason.is_empty() && found.is_none() {
            self.closest = obstacle;
        }
        let rolls = draft.dice.rolls;
        (
            Attempt {
                seed,
                rolls,
                progress,
                found,
            },
            wishes,
        )
    }

    fn matches(
        &self,
        instance: &Instance,
        choose: &mut dyn FnMut(usize) -> usize,
    ) -> Result<Vec<Sides>, Option<Refusal>> {
        let lowered = sides::lower(&instance.graph, self.registry);
        let root = *lowered.roots.first().ok_or(None)?;
        let proposals = self.program.probe(View(&lowered.egraph), root, choose)?;
        let cut = proposals
            .iter()
            .map(|proposal| Sides::cut(&lowered, proposal));
        cut.collect::<Result<_, _>>().map_err(|_| None)
    }
}

impl Seed {
    /// Without the wishes that were worked out from other values, which a change makes stale.
    fn lasting(&self) -> Self {
        let is_worked_out = |wish: &Wish| {
            matches!(
                wish,
                Wish::Literal(..)
                    | Wish::Result(_)
                    | Wish::Variable(_, _, Aspect::Value(_) | Aspect::Shape(..))
            )
        };
        let mut seed = self.clone();
        seed.wishes.retain(|wish| !is_worked_out(wish));
        seed
    }
}
