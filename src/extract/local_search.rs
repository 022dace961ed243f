//! Local search on the true cost of a DAG, for what is too wide to be solved exactly.
//!
//! The search keeps a count of each class's readers, so the effect of switching one class to another
//! candidate is exact. A switch that does not pay by itself is kept on trial while its neighbours
//! adapt, which finds the gains that need a few classes to move together. Only a strict gain
//! survives.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::failures::Failures;
use super::ledger::Ledger;
use super::problem::{Cost, Problem, Readers};
use crate::limits::{Effort, Limit};

/// A trial that is longer than any may be draws on a pool: this share of its steps for each class.
const POOLED_SHARE: usize = 10;
/// The readers of a class are not followed up when there are more than this.
const MOST_READERS: usize = 256;
/// Trials start at most this many readers away from a pinned class.
const NEAR: usize = 2;
const MOST_PASSES: usize = 6;
/// A class is evicted only if it has at most this many readers, and they as few, this deep.
const MOST_SHARERS: u32 = 4;
const DEEPEST_EVICTION: usize = 4;

/// Improves on `choice` in and around the `pinned` classes. Says whether a trial ran out of `steps`.
pub fn improve(problem: &Problem, choice: &mut Vec<usize>, pinned: &[usize], steps: usize) -> bool {
    let mut search = LocalSearch::new(problem, std::mem::take(choice), pinned, steps);
    search.pass(LocalSearch::switch_if_cheaper);
    search.failures = Failures::new(problem);
    for _ in 0..MOST_PASSES {
        if !search.pass(LocalSearch::trial) && !search.evictions() {
            break;
        }
    }
    search.failures = Failures::new(problem);
    search.pass(LocalSearch::restore_input_on_tie);
    *choice = search.choice;
    search.has_run_out
}

/// Takes only the switches that pay by themselves.
pub fn descend(problem: &Problem, choice: &mut Vec<usize>) {
    let steps = Effort::default().allows(Limit::Trials);
    let mut search = LocalSearch::new(problem, std::mem::take(choice), &[], steps);
    search.focus = (0..problem.classes.len()).rev().collect();
    search.pass(LocalSearch::switch_if_cheaper);
    *choice = search.choice;
}

/// The pinned classes, and those that read them, directly or through a few others.
fn around(problem: &Problem, readers: &Readers, pinned: &[usize]) -> Vec<usize> {
    let (mut is_near, mut level) = (vec![false; problem.classes.len()], pinned.to_vec());
    for _ in 0..=NEAR {
        level.retain(|&class| !std::mem::replace(&mut is_near[class], true));
        let candidates = level.iter().flat_map(|&class| readers.of(class));
        level = candidates
            .map(|&reader| problem.candidates[reader].class)
            .collect();
    }
    (0..is_near.len())
        .rev()
        .filter(|&class| is_near[class])
        .collect()
}

#[derive(Clone, Copy)]
enum Step {
    Chose { class: usize, before: usize },
    Acquired { class: usize, first: bool },
    Released(usize),
    Added(usize),
    Removed(usize),
}

impl Step {
    fn class(&self) -> Option<usize> {
        match *self {
            Self::Chose { class, .. } | Self::Acquired { class, .. } | Self::Released(class) => {
                Some(class)
            }
            Self::Added(_) | Self::Removed(_) => None,
        }
    }
}

#[derive(Clone, Copy)]
struct Mark {
    steps: usize,
    total: Cost,
}

struct LocalSearch<'p> {
    problem: &'p Problem,
    readers: Readers,
    /// The classes at which trials start, outputs first.
    focus: Vec<usize>,
    /// The steps that any trial may take.
    steps: usize,
    has_run_out: bool,
    component: Vec<usize>,
    /// Has no cycle at any time, counting the classes that are not in use.
    choice: Vec<usize>,
    uses: Vec<u32>,
    /// Holds the choices of the classes in use.
    ledger: Ledger<'p>,
    journal: Vec<Step>,
    /// The steps left to the current trial.
    fuel: usize,
    /// When the search for a cycle last met each class, and when a trial last moved it on a tie.
    visited: Vec<u64>,
    tied: Vec<u64>,
    /// The state of a trial in which each candidate was last tried.
    tried: Vec<u64>,
    clock: u64,
    stack: Vec<usize>,
    failures: Failures,
}

impl<'p> LocalSearch<'p> {
    fn new(problem: &'p Problem, choice: Vec<usize>, pinned: &[usize], steps: usize) -> Self {
        let (readers, count) = (problem.readers(), problem.classes.len());
        let mut search = Self {
            problem,
            component: problem.components(&readers),
            focus: around(problem, &readers, pinned),
            steps,
            has_run_out: false,
            readers,
            choice,
            uses: vec![0; count],
            ledger: Ledger::new(problem),
            journal: Vec::new(),
            fuel: usize::MAX,
            visited: vec![0; count],
            tied: vec![0; count],
            tried: vec![0; problem.candidates.len()],
            clock: 0,
            stack: Vec::new(),
            failures: Failures::new(problem),
        };
        search.acquire(&problem.roots);
        search
    }

    /// They run out early if the run is cancelled.
    fn classes_in_focus(&self) -> impl Iterator<Item = usize> + use<'p> {
        let cancellation = &self.problem.cancellation;
        (self.focus.clone().into_iter()).take_while(|_| !cancellation.is_cancelled())
    }

    fn is_used(&self, class: usize) -> bool {
        self.uses[class] > 0
    }

    /// Offers each candidate of each class in use and in focus to `attempt`, outputs first.
    fn pass(&mut self, attempt: fn(&mut Self, usize) -> bool) -> bool {
        let (problem, before) = (self.problem, self.choice.clone());
        problem.choose_unused(
            &self.readers,
            |class| self.uses[class] > 0,
            &mut self.choice,
        );
        let moved = (0..before.len()).filter(|&class| before[class] != self.choice[class]);
        self.failures.note_change(moved);
        let mut pool = (self.steps / POOLED_SHARE).saturating_mul(problem.classes.len() + 500);
        let mut improved = false;
        for class in self.classes_in_focus() {
            for &candidate in &problem.classes[class] {
                if !self.is_used(class)
                    || self.choice[class] == candidate
                    || self.failures.would_repeat(candidate)
                {
                    continue;
                }
                self.failures.begin(class);
                self.journal.clear();
                self.fuel = pool + self.steps;
                let start = self.mark();
                if attempt(self, candidate) {
                    self.keep();
                    improved = true;
                } else {
                    self.undo(start);
                    self.failures.note_failure(candidate);
                    pool = pool.min(self.fuel);
                    self.has_run_out |= self.fuel == 0;
                }
            }
        }
        improved
    }

    fn switch_if_cheaper(&mut self, candidate: usize) -> bool {
        let before = self.ledger.total;
        self.switch(candidate) && self.ledger.total < before
    }

    fn restore_input_on_tie(&mut self, candidate: usize) -> bool {
        let (before, class) = (self.ledger.total, self.problem.candidates[candidate].class);
        self.problem.classes[class][0] == candidate
            && self.switch(candidate)
            && self.ledger.total <= before
    }

    /// Switches to `candidate` whatever it costs, then takes the neighbouring switches that cost
    /// nothing, until the whole has paid off or there are no more.
    fn trial(&mut self, candidate: usize) -> bool {
        let (start, class) = (self.mark(), self.problem.candidates[candidate].class);
        self.clock += 1;
        let trial = self.clock;
        if !self.switch(candidate) {
            return false;
        }
        let mut moves = VecDeque::new();
        let (mut followed, mut state) = (start.steps, trial);
        while self.ledger.total >= start.total
            && self.fuel > 0
            && !self.problem.cancellation.is_cancelled()
        {
            self.follow_up(followed, &mut moves);
            followed = self.journal.len();
            let Some(next) = moves.pop_front() else { break };
            let moved = self.problem.candidates[next].class;
            let is_moot = moved == class || !self.is_used(moved) || self.choice[moved] == next;
            if is_moot || std::mem::replace(&mut self.tried[next], state) == state {
                continue;
            }
            let before = self.mark();
            let switched = self.switch(next);
            let is_first_tie = self.ledger.total == before.total && self.tied[moved] != trial;
            if switched && (self.ledger.total < before.total || is_first_tie) {
                self.tied[moved] = trial;
                self.clock += 1;
                state = self.clock;
            } else {
                self.undo(before);
            }
        }
        self.ledger.total < start.total
    }

    /// Tries to do without each class that a few others share, which pays only once all have left.
    fn evictions(&mut self) -> bool {
        let mut improved = false;
        for class in self.classes_in_focus() {
            if (2..=MOST_SHARERS).contains(&self.uses[class])
                && !self.problem.candidates[self.choice[class]]
                    .children
                    .is_empty()
            {
                self.journal.clear();
                self.fuel = 4 * self.steps;
                let start = self.mark();
                self.failures.begin(class);
                if self.evict(&mut vec![class]) && self.ledger.total < start.total {
                    self.keep();
                    improved = true;
                } else {
                    self.undo(start);
                }
            }
        }
        improved
    }

    /// Moves each reader of the last `banned` class to its best candidate that reads none of them.
    /// A reader that has no such candidate is evicted in turn.
    fn evict(&mut self, banned: &mut Vec<usize>) -> bool {
        let class = banned[banned.len() - 1];
        let readers: SmallVec<[_; 8]> = self.few_readers(class).collect();
        for (reader, owner) in readers {
            if !self.is_used(owner) || self.choice[owner] != reader {
                continue;
            }
            let mut best = None;
            for &other in self.problem.classes[owner]
                .iter()
                .filter(|&&other| other != reader)
            {
                let before = self.mark();
                let is_banned = |step: &Step| matches!(step, Step::Acquired { class, .. } if banned.contains(class));
                if self.switch(other) && !self.journal[before.steps..].iter().any(is_banned) {
                    best = best.into_iter().chain([(self.ledger.total, other)]).min();
                }
                self.undo(before);
            }
            let has_left = match best {
                Some((_, other)) => self.switch(other),
                None if banned.len() < DEEPEST_EVICTION && self.uses[owner] <= MOST_SHARERS => {
                    banned.push(owner);
                    let has_left = self.evict(banned);
                    banned.pop();
                    has_left
                }
                None => false,
            };
            if !has_left {
                return false;
            }
        }
        !self.is_used(class)
    }

    /// Queues the switches that the journal from `since` on may have made worth while.
    fn follow_up(&mut self, since: usize, moves: &mut VecDeque<usize>) {
        let queued = moves.len();
        for &step in &self.journal[since..] {
            match step {
                Step::Acquired { class, first: true } => {
                    moves.extend(&self.problem.classes[class]);
                    self.offer_to_readers(class, 3, moves);
                }
                Step::Added(candidate) => moves.extend(self.ledger.partners(candidate)),
                // The class could go if its remaining readers did without it.
                Step::Released(class) if self.is_used(class) => {
                    for (reader, owner) in self.few_readers(class) {
                        if self.is_used(owner) && self.choice[owner] == reader {
                            moves.extend(&self.problem.classes[owner]);
                        }
                    }
                }
                _ => {}
            }
        }
        self.fuel = self.fuel.saturating_sub((moves.len() - queued) / 4);
    }

    /// Queues the candidates that read `class`, directly or through unused classes.
    fn offer_to_readers(&self, class: usize, depth: usize, moves: &mut VecDeque<usize>) {
        for (reader, owner) in self.few_readers(class) {
            match (self.is_used(owner), self.choice[owner] == reader) {
                (true, false) => moves.push_back(reader),
                (false, true) if depth > 1 => self.offer_to_readers(owner, depth - 1, moves),
                _ => {}
            }
        }
    }

    /// The candidates that read `class`, each with its own class.
    fn few_readers(&self, class: usize) -> impl Iterator<Item = (usize, usize)> {
        let readers = Some(self.readers.of(class)).filter(|readers| readers.len() <= MOST_READERS);
        readers
            .into_iter()
            .flatten()
            .map(|&reader| (reader, self.problem.candidates[reader].class))
    }

    /// Makes `candidate` its class's choice. Fails on a cycle or for lack of fuel, and the caller
    /// must then undo.
    fn switch(&mut self, candidate: usize) -> bool {
        let candidates = &self.problem.candidates;
        let (new, class) = (&candidates[candidate], candidates[candidate].class);
        if self.reaches(&new.children, class)
            && !new.children.iter().all(|&child| self.steer(child, class))
        {
            return false;
        }
        let old = &candidates[self.choice[class]];
        self.remove(self.choice[class]);
        self.choose(class, candidate);
        self.add(candidate);
        self.acquire(&new.children);
        self.release(&old.children);
        self.fuel > 0
    }

    /// Sees that `class` does not depend on `avoided`, by another choice if it is not in use.
    fn steer(&mut self, class: usize, avoided: usize) -> bool {
        if !self.reaches(&[class], avoided) {
            return true;
        }
        let problem = self.problem;
        let other = problem.classes[class].iter().find(|&&other| {
            let children = &problem.candidates[other].children;
            !self.is_used(class)
                && !self.reaches(children, avoided)
                && !self.reaches(children, class)
        });
        other.inspect(|&&other| self.choose(class, other)).is_some()
    }

    /// Whether the choices lead from `sources` to `goal`, which has a candidate that leads to
    /// them. Says yes for lack of fuel.
    fn reaches(&mut self, sources: &[usize], goal: usize) -> bool {
        self.clock += 1;
        self.stack.clear();
        self.stack.extend(sources);
        while let Some(class) = self.stack.pop() {
            if class == goal || !self.burn() {
                return true;
            }
            let is_new = std::mem::replace(&mut self.visited[class], self.clock) != self.clock;
            if is_new && self.component[class] == self.component[goal] {
                self.stack
                    .extend(&self.problem.candidates[self.choice[class]].children);
            }
        }
        false
    }

    fn choose(&mut self, class: usize, candidate: usize) {
        let before = std::mem::replace(&mut self.choice[class], candidate);
        self.journal.push(Step::Chose { class, before });
    }

    fn add(&mut self, candidate: usize) {
        self.ledger.add(candidate);
        self.journal.push(Step::Added(candidate));
    }

    fn remove(&mut self, candidate: usize) {
        self.ledger.remove(candidate);
        self.journal.push(Step::Removed(candidate));
    }

    fn acquire(&mut self, classes: &[usize]) {
        self.stack.clear();
        self.stack.extend(classes);
        while let Some(class) = self.stack.pop().filter(|_| self.burn()) {
            let first = !self.is_used(class);
            self.uses[class] += 1;
            self.journal.push(Step::Acquired { class, first });
            if first {
                let chosen = &self.problem.candidates[self.choice[class]];
                self.add(self.choice[class]);
                self.stack.extend(&chosen.children);
            }
        }
    }

    fn release(&mut self, classes: &[usize]) {
        self.stack.clear();
        self.stack.extend(classes);
        while let Some(class) = self.stack.pop().filter(|_| self.burn()) {
            self.uses[class] -= 1;
            self.journal.push(Step::Released(class));
            if !self.is_used(class) {
                let chosen = &self.problem.candidates[self.choice[class]];
                self.remove(self.choice[class]);
                self.stack.extend(&chosen.children);
            }
        }
    }

    fn burn(&mut self) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0
    }

    fn mark(&self) -> Mark {
        Mark {
            steps: self.journal.len(),
            total: self.ledger.total,
        }
    }

    /// Accepts the steps in the journal.
    fn keep(&mut self) {
        self.failures
            .note_change(self.journal.iter().filter_map(Step::class));
    }

    fn undo(&mut self, mark: Mark) {
        for step in self.journal.drain(mark.steps..).rev() {
            step.class()
                .into_iter()
                .for_each(|class| self.failures.meet(class));
            match step {
                Step::Chose { class, before } => self.choice[class] = before,
                Step::Acquired { class, .. } => self.uses[class] -= 1,
                Step::Released(class) => self.uses[class] += 1,
                Step::Added(candidate) => self.ledger.remove(candidate),
                Step::Removed(candidate) => self.ledger.add(candidate),
            }
        }
    }
}
