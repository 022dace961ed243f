//! Finding instances that a rule applies to.
//!
//! A random instance seldom meets every condition. The search grants the constraints of the conditions
//! that failed, and otherwise changes one choice at a time, keeping what gets the matcher further.
//! From an instance that matches, small changes lead to others, up to the edge of each condition.

use std::hash::BuildHasher;

use super::sides::{self, Sides};
use crate::egraph::View;
use crate::error::Span;
use crate::ir::ValueInfo;
use crate::ops::Registry;
use crate::rules::program::Program;
use crate::verify::generate::{Aspect, Constraint, Refusal};
use crate::verify::generate::{Choice, Choices, Draft, Edges, Instance, Stress};

/// How many times one set of choices is generated again with more constraints granted.
const MOST_PASSES: usize = 6;
/// How many changes in a row may fail to get any further.
const PATIENCE: usize = 48;
const STRESSED_PATIENCE: usize = 12;
const SHRINKING_ATTEMPTS: usize = 2000;
const EASING_ATTEMPTS: usize = 12;

/// All that decides an instance.
#[derive(Clone)]
pub struct Seed {
    pub choices: Choices,
    pub constraints: Vec<Constraint>,
    pub turn: usize,
    stress: Stress,
    draw: u64,
}

/// What came of a seed.
pub struct Attempt {
    pub seed: Seed,
    made: Vec<Choice>,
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

pub struct CounterexampleSearch<'a> {
    program: &'a Program,
    registry: &'a Registry,
    edges: Edges,
    random: fastrand::Rng,
    /// How many graphs have been generated.
    pub spent: usize,
    pub closest: Obstacle,
}

impl Attempt {
    /// Equal for attempts that made the same choices.
    pub fn fingerprint(&self) -> u64 {
        rustc_hash::FxBuildHasher.hash_one((&self.made, self.seed.turn, self.seed.stress))
    }

    /// The number of nodes and of elements in the instance.
    fn size(&self) -> usize {
        let values = self
            .found
            .iter()
            .flat_map(|(instance, _)| &instance.graph.values);
        // A dynamic axis counts as a long one.
        let elements = |value: &ValueInfo| match value.ty.shape() {
            Some(_) => value.ty.size().estimate(&|_| 1e4).min(1e12) as usize,
            None => 8,
        };
        values
            .map(|value| 2 + value.ty.rank().unwrap_or(0) + elements(value))
            .sum()
    }
}

impl<'a> CounterexampleSearch<'a> {
    pub fn new(program: &'a Program, registry: &'a Registry, seed: u64) -> Self {
        Self {
            program,
            registry,
            edges: Edges::of(program),
            random: fastrand::Rng::with_seed(seed),
            spent: 0,
            closest: Obstacle::default(),
        }
    }

    /// Looks for a match from a random start.
    pub fn fresh(&mut self, turn: usize, stress: Stress) -> Option<Attempt> {
        let seed = Seed {
            choices: Choices::new(self.random.u64(..)),
            constraints: Vec::new(),
            turn,
            stress: stress.varied(&self.edges, &mut self.random),
            draw: self.random.u64(..),
        };
        let start = self.attempt(seed);
        let is_ordinary = stress == Stress::None;
        self.climb(
            start,
            if is_ordinary {
                PATIENCE
            } else {
                STRESSED_PATIENCE
            },
        )
    }

    /// Looks for a match like one that is known, under another stress.
    pub fn restressed(&mut self, known: &Attempt, stress: Stress) -> Option<Attempt> {
        let mut seed = known.seed.lasting();
        seed.stress = stress.varied(&self.edges, &mut self.random);
        let start = self.attempt(seed);
        self.climb(start, STRESSED_PATIENCE)
    }

    /// The same match with other extreme numbers, if they meet the conditions.
    pub fn redrawn(&mut self, known: &Attempt) -> Option<Attempt> {
        let mut seed = known.seed.clone();
        seed.draw = self.random.u64(..);
        Some(self.pass(seed, 0).0).filter(|attempt| attempt.found.is_some())
    }

    /// Looks for another match close to one that is known.
    pub fn near(&mut self, known: &Attempt) -> Option<Attempt> {
        let count = self.random.usize(1..=2 + known.made.len() / 8);
        let seed = self.changed(known, count, false);
        let start = self.attempt(seed);
        self.climb(start, 3)
    }

    /// The simplest instance found that `keeps` still holds of.
    pub fn shrink(&mut self, best: Attempt, keeps: impl Fn(&Attempt) -> bool) -> Attempt {
        let best = self.eased(best, &keeps);
        let best = self.lowered(best, &keeps);
        self.eased(best, &keeps)
    }

    /// Lessens the stress as far as it goes.
    fn eased(&mut self, mut best: Attempt, keeps: impl Fn(&Attempt) -> bool) -> Attempt {
        loop {
            let easier = best.seed.stress.eased().into_iter().find_map(|stress| {
                // Other shapes get other numbers, which may hide the fault.
                (0..EASING_ATTEMPTS).find_map(|changes| {
                    let mut seed = self.changed(&best, changes.min(2), true);
                    seed.stress = stress;
                    let other = self.attempt(seed);
                    (other.size() <= best.size() && keeps(&other)).then_some(other)
                })
            });
            match easier {
                Some(easier) => best = easier,
                None => return best,
            }
        }
    }

    /// Lowers one choice at a time.
    fn lowered(&mut self, mut best: Attempt, keeps: impl Fn(&Attempt) -> bool) -> Attempt {
        let limit = self.spent + SHRINKING_ATTEMPTS;
        let (mut position, mut unchanged) = (0, 0);
        while unchanged < best.made.len() && self.spent < limit {
            let choice = best.made[position % best.made.len()];
            let simpler = (0..choice.value.min(6)).find_map(|value| {
                let mut seed = best.seed.lasting();
                seed.choices.set(choice, value);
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
        let (mut seed, made) = (attempt.seed.lasting(), &attempt.made);
        if self.random.u8(..8) == 0 {
            seed.constraints.clear();
        }
        for _ in 0..count {
            let draws = if prefers_last { 2 } else { 1 };
            let latest = (0..draws).map(|_| self.random.usize(..made.len())).max();
            let choice = made[latest.unwrap_or(0)];
            let other = (choice.value + self.random.usize(1..choice.sides)) % choice.sides;
            seed.choices.set(choice, other);
        }
        seed
    }

    /// Generates a seed's instance, again and again while its conditions have new constraints.
    fn attempt(&mut self, seed: Seed) -> Attempt {
        let (mut best, mut constraints) = self.pass(seed, 0);
        let mut seed = best.seed.clone();
        for pass in 1..MOST_PASSES {
            constraints.retain(|constraint| !seed.constraints.contains(constraint));
            if constraints.is_empty() {
                break;
            }
            seed.constraints.append(&mut constraints);
            let next;
            (next, constraints) = self.pass(seed.clone(), pass);
            if next.progress >= best.progress {
                best = next;
            }
        }
        best
    }

    fn pass(&mut self, seed: Seed, pass: usize) -> (Attempt, Vec<Constraint>) {
        self.spent += 1;
        let mut draft = Draft::under(seed.stress, &self.edges, &seed.choices);
        draft.draw = seed.draw;
        let (mut found, mut constraints) = (None, Vec::new());
        let mut obstacle = Obstacle::default();
        match draft.plant(self.program, &seed.constraints, seed.turn) {
            Err(error) => {
                obstacle.progress.0 = draft.node_count();
                obstacle.reason = format!("no well-typed left side was found: {}", error.message());
            }
            Ok(roots) => {
                let instance = draft.finish(&roots);
                draft.chooser.enter(("constraints", pass));
                obstacle.progress.0 = usize::MAX;
                match self.matches(&instance, &mut |sides| draft.chooser.below(sides)) {
                    Ok(matches) => {
                        (obstacle.progress.1.0, found) = (usize::MAX, Some((instance, matches)))
                    }
                    Err(Some(refusal)) => {
                        (obstacle.progress.1, obstacle.span) =
                            (refusal.progress, Some(refusal.span));
                        (obstacle.reason, constraints) = (refusal.reason, refusal.constraints);
                    }
                    Err(None) => obstacle.reason = "the left side never matched".into(),
                }
            }
        }
        let progress = obstacle.progress;
        if progress > self.closest.progress || self.closest.reason.is_empty() && found.is_none() {
            self.closest = obstacle;
        }
        let made = draft.chooser.made;
        (
            Attempt {
                seed,
                made,
                progress,
                found,
            },
            constraints,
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
    /// Without the constraints that were worked out from other values, which a change makes stale.
    fn lasting(&self) -> Self {
        let is_worked_out = |constraint: &Constraint| {
            matches!(
                constraint,
                Constraint::Literal(..)
                    | Constraint::Result(_)
                    | Constraint::Variable(_, _, Aspect::Value(_) | Aspect::Shape(..))
            )
        };
        let mut seed = self.clone();
        seed.constraints
            .retain(|constraint| !is_worked_out(constraint));
        seed
    }
}
