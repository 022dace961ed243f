//! The trials that failed, so that one is repeated only once a class that it met has changed.

use std::ops::Range;

use super::problem::Problem;

pub struct Failures {
    /// Counts the attempts.
    now: u32,
    /// When each class last changed, and when an attempt last met it.
    changed_at: Vec<u32>,
    met_at: Vec<u32>,
    /// The classes that each failed attempt met, then those that the current one has.
    met: Vec<u32>,
    recorded: usize,
    /// For each candidate, when it last failed, and its part of `met`.
    failures: Vec<Option<(u32, Range<usize>)>>,
}

impl Failures {
    pub fn new(problem: &Problem) -> Self {
        Self {
            now: 0,
            changed_at: vec![0; problem.classes.len()],
            met_at: vec![0; problem.classes.len()],
            met: Vec::new(),
            recorded: 0,
            failures: vec![None; problem.candidates.len()],
        }
    }

    pub fn would_repeat(&self, candidate: usize) -> bool {
        self.failures[candidate]
            .as_ref()
            .is_some_and(|(time, met)| {
                self.met[met.clone()]
                    .iter()
                    .all(|&class| self.changed_at[class as usize] < *time)
            })
    }

    /// Starts an attempt on a class.
    pub fn begin(&mut self, class: usize) {
        self.now += 1;
        self.met.truncate(self.recorded);
        self.meet(class);
    }

    pub fn meet(&mut self, class: usize) {
        if std::mem::replace(&mut self.met_at[class], self.now) != self.now {
            self.met.push(class as u32);
        }
    }

    pub fn note_failure(&mut self, candidate: usize) {
        self.failures[candidate] = Some((self.now, self.recorded..self.met.len()));
        self.recorded = self.met.len();
    }

    pub fn note_change(&mut self, classes: impl Iterator<Item = usize>) {
        classes.for_each(|class| self.changed_at[class] = self.now);
    }
}
