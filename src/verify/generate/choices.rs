//! The random choices behind an instance, kept so that one can be changed and the rest stay.
//!
//! Each choice is named by where it is made, and 0 is its simplest value. Searching, varying and
//! shrinking are then all the same step: change a choice and generate again.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

#[derive(Clone, Debug)]
pub struct Choices {
    seed: u64,
    changed: FxHashMap<u64, usize>,
}

/// A choice that was made.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Choice {
    key: u64,
    pub value: usize,
    pub sides: usize,
}

/// Deals out [`Choices`].
pub struct Chooser {
    choices: Choices,
    place: Place,
    pub made: Vec<Choice>,
    /// What [`Chooser::amount`] may give besides the usual.
    pub rare_amounts: Vec<usize>,
}

/// Names the next choice.
#[derive(Clone, Copy, Default)]
pub struct Place {
    scope: u64,
    count: u64,
}

impl Choices {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            changed: FxHashMap::default(),
        }
    }

    pub fn set(&mut self, choice: Choice, value: usize) {
        self.changed.insert(choice.key, value);
    }
}

impl Chooser {
    pub fn new(choices: &Choices) -> Self {
        Self {
            choices: choices.clone(),
            place: Place::default(),
            made: Vec::new(),
            rare_amounts: Vec::new(),
        }
    }

    pub fn below(&mut self, sides: usize) -> usize {
        self.place.count += 1;
        if sides < 2 {
            return 0;
        }
        let key = mix(self.place.scope, self.place.count);
        let changed = self.choices.changed.get(&key).copied();
        let value = changed.unwrap_or((mix(self.choices.seed, key) >> 33) as usize) % sides;
        self.made.push(Choice { key, value, sides });
        value
    }

    /// One of the options, which come simplest first. A repeated option is more likely.
    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// A kernel's side, a step, a pad or a count: one of the usual, or now and then a rare one.
    pub fn amount(&mut self, usual: &[i64]) -> i64 {
        let (usual, count) = (self.pick(usual), self.rare_amounts.len());
        let rare = self.below(4 * count).checked_sub(3 * count);
        let rare = rare.and_then(|nth| self.rare_amounts.get(nth));
        rare.map_or(usual, |&amount| amount as i64)
    }

    /// True once in so many times.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) + 1 == times
    }

    /// Makes choices whose number does not shift those that follow.
    pub fn apart<T>(&mut self, choose: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.branch();
        let chosen = choose(self);
        self.leave(outer);
        chosen
    }

    pub fn list<T>(
        &mut self,
        length: usize,
        mut item: impl FnMut(&mut Self, usize) -> T,
    ) -> Vec<T> {
        self.apart(|chooser| {
            (0..length)
                .map(|at| chooser.apart(|chooser| item(chooser, at)))
                .collect()
        })
    }

    pub fn permutation(&mut self, length: usize) -> Vec<usize> {
        let mut left: Vec<_> = (0..length).collect();
        self.list(length, |chooser, _| left.remove(chooser.below(left.len())))
    }

    /// A number that depends on the scope alone.
    pub fn here(&self) -> u64 {
        self.place.scope
    }

    /// Starts a scope of its own. Gives the place to come back to.
    pub fn enter(&mut self, label: impl Hash) -> Place {
        let scope = mix(!self.place.scope, FxBuildHasher.hash_one(label));
        std::mem::replace(&mut self.place, Place { scope, count: 0 })
    }

    /// Starts a scope that is named by its turn.
    pub fn branch(&mut self) -> Place {
        self.place.count += 1;
        self.enter(!self.place.count)
    }

    pub fn leave(&mut self, outer: Place) {
        self.place = outer;
    }
}

fn mix(a: u64, b: u64) -> u64 {
    let scramble = |seed| fastrand::Rng::with_seed(seed).u64(..);
    scramble(scramble(a) ^ b)
}
