//! Makes the strongly connected components small enough to enumerate.
//!
//! A value and its transposes or reshapes form a small one. Dynamic extents form a large one: any
//! later tensor could give them, so all that lies between is on a cycle.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::problem::{Problem, Readers};

/// A component may have one class for this many of the states that are allowed.
const STATES_PER_CLASS: usize = 8;

pub struct Narrowed<'p> {
    pub problem: Cow<'p, Problem>,
    pub readers: Readers,
    pub component: Vec<usize>,
    /// The extents that are now taken from the earliest tensors that have them. The next round
    /// offers the others again, where they no longer close a cycle.
    pub hastened: Vec<usize>,
    /// The classes that were still in a large component, and have only their first candidate left.
    pub pinned: Vec<usize>,
}

pub fn narrow(problem: &Problem, width: usize) -> Narrowed<'_> {
    let mut narrowed = Narrowed {
        problem: Cow::Borrowed(problem),
        readers: Readers::default(),
        component: Vec::new(),
        hastened: Vec::new(),
        pinned: Vec::new(),
    };
    let most = width.div_ceil(STATES_PER_CLASS);
    let mut large = narrowed.find_large(most);
    if large.iter().any(|&class| problem.is_extent[class]) {
        narrowed.hasten_extents(&large);
        large = narrowed.find_large(most);
    }
    if !large.is_empty() {
        // First candidates form no cycle, so with only those the components fall apart.
        let classes = &mut narrowed.problem.to_mut().classes;
        large.iter().for_each(|&class| classes[class].truncate(1));
        narrowed.find_large(most);
    }
    narrowed.pinned = large;
    narrowed
}

impl Narrowed<'_> {
    /// The classes in components of more than `most`.
    fn find_large(&mut self, most: usize) -> Vec<usize> {
        self.readers = self.problem.readers();
        self.component = self.problem.components(&self.readers);
        let sizes = sizes_of(&self.component);
        (0..sizes.len())
            .filter(|&class| sizes[self.component[class]] > most)
            .collect()
    }

    /// Leaves the extents among these classes only the candidates that can be computed earliest.
    fn hasten_extents(&mut self, classes: &[usize]) {
        let (times, earliest) = self.earliest();
        let problem = self.problem.to_mut();
        for &class in classes.iter().filter(|&&class| problem.is_extent[class]) {
            let (candidates, own) = (&problem.candidates, &mut problem.classes[class]);
            let count = own.len();
            own.retain(|own| {
                candidates[*own]
                    .children
                    .iter()
                    .all(|&child| times[child] <= times[class])
            });
            self.hastened.extend((own.len() < count).then_some(class));
        }
        // The first candidates must still form no cycle.
        for (own, earliest) in problem.classes.iter_mut().zip(earliest) {
            if let Some(position) = own.iter().position(|&own| own == earliest) {
                own[..=position].rotate_right(1);
            }
        }
    }

    /// For each class, the last of the input's tensors that it must wait for, and a candidate that
    /// waits no longer. These form no cycle, and for the input's tensors they are the input's.
    fn earliest(&self) -> (Vec<usize>, Vec<usize>) {
        let problem = &*self.problem;
        let mut earliest = problem.input();
        let is_in_input = problem.needed_by(&earliest);
        let is_leaf = |candidate: usize| problem.candidates[candidate].children.is_empty();
        let is_fixed = |class: usize| {
            is_in_input[class] && !problem.is_extent[class] && !is_leaf(problem.classes[class][0])
        };
        let mut times = vec![usize::MAX; earliest.len()];
        let mut waiting: Vec<_> = problem
            .candidates
            .iter()
            .map(|own| own.children.len())
            .collect();
        let free = (0..earliest.len()).filter(|&class| !is_fixed(class));
        let mut ready: VecDeque<_> = free
            .flat_map(|class| &problem.classes[class])
            .copied()
            .filter(|&own| is_leaf(own))
            .collect();
        for now in 0..earliest.len() {
            ready.extend(is_fixed(now).then(|| problem.classes[now][0]));
            while let Some(candidate) = ready.pop_front() {
                let class = problem.candidates[candidate].class;
                if times[class] == usize::MAX {
                    (times[class], earliest[class]) = (now, candidate);
                    for &reader in self.readers.of(class) {
                        waiting[reader] -= 1;
                        if waiting[reader] == 0 && !is_fixed(problem.candidates[reader].class) {
                            ready.push_back(reader);
                        }
                    }
                }
            }
        }
        (times, earliest)
    }
}

/// How many classes each component has.
pub fn sizes_of(component: &[usize]) -> Vec<usize> {
    let mut sizes = vec![0; component.len()];
    component.iter().for_each(|&leader| sizes[leader] += 1);
    sizes
}
