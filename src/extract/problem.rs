//! Extraction with the operators taken out: classes, their candidates, and costs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use crate::cancellation::Cancellation;

pub type Cost = i128;

/// One way to compute a class.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub class: usize,
    pub cost: Cost,
    /// The classes that it reads, each once and in order.
    pub children: SmallVec<[usize; 2]>,
}

/// Candidates that cost less if all of them are used.
#[derive(Clone, Debug)]
pub struct Discount {
    pub members: SmallVec<[usize; 4]>,
    /// What each member but one saves. It does so once, however many discounts it is in.
    pub savings: SmallVec<[(usize, Cost); 3]>,
}

/// Asks for one candidate a class such that the roots are computed without a cycle, and the sum
/// of the costs, each class counted once however often it is read, is least.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub candidates: Vec<Candidate>,
    /// The candidates of each class. The first is the input's, and reads only earlier classes.
    pub classes: Vec<SmallVec<[usize; 2]>>,
    pub roots: Vec<usize>,
    /// Whether each class holds dynamic extents, which any tensor that has them can give, or is
    /// only a list of operands.
    pub is_extent: Vec<bool>,
    pub discounts: Vec<Discount>,
    /// Once it is cancelled, any answer will do.
    pub cancellation: Cancellation,
}

/// For each class, the offered candidates that read it.
#[derive(Default)]
pub struct Readers {
    ends: Vec<usize>,
    candidates: Vec<usize>,
}

impl Readers {
    pub fn of(&self, class: usize) -> &[usize] {
        &self.candidates[self.ends[class]..self.ends[class + 1]]
    }
}

impl Problem {
    pub fn add(&mut self, candidate: Candidate) {
        self.classes[candidate.class].push(self.candidates.len());
        self.candidates.push(candidate);
    }

    /// Makes these candidates cost at least `least`. Says whether any cost less.
    pub fn raise_costs(&mut self, candidates: impl Iterator<Item = usize>, least: Cost) -> bool {
        let mut is_changed = false;
        for candidate in candidates {
            let cost = &mut self.candidates[candidate].cost;
            if *cost < least {
                (*cost, is_changed) = (*cost + least, true);
            }
        }
        is_changed
    }

    /// Gives a prohibitive cost to these candidates, and to those that cannot do without them, and
    /// spares the search trying any of them.
    pub fn withdraw(&mut self, mut pending: Vec<usize>, prohibitive: Cost) {
        let readers = if pending.is_empty() {
            Readers::default()
        } else {
            self.readers()
        };
        while let Some(candidate) = pending.pop() {
            if self.raise_costs([candidate].into_iter(), prohibitive) {
                let class = self.candidates[candidate].class;
                let own = &mut self.classes[class];
                if own
                    .iter()
                    .all(|&own| self.candidates[own].cost >= prohibitive)
                {
                    pending.extend(readers.of(class));
                }
                if own[0] != candidate {
                    own.retain(|own| *own != candidate);
                }
            }
        }
    }

    /// The candidates that have not been withdrawn.
    fn offered(&self) -> impl Iterator<Item = usize> {
        self.classes.iter().flatten().copied()
    }

    pub fn readers(&self) -> Readers {
        let mut ends = vec![0; self.classes.len() + 1];
        let reads = || {
            self.offered().flat_map(|own| {
                self.candidates[own]
                    .children
                    .iter()
                    .map(move |&child| (own, child))
            })
        };
        reads().for_each(|(_, child)| ends[child + 1] += 1);
        let mut total = 0;
        for end in &mut ends {
            (*end, total) = (total, total + *end);
        }
        let mut candidates = vec![0; total];
        for (reader, child) in reads() {
            candidates[ends[child + 1]] = reader;
            ends[child + 1] += 1;
        }
        Readers { ends, candidates }
    }

    /// The first candidate of each class.
    pub fn input(&self) -> Vec<usize> {
        self.classes.iter().map(|own| own[0]).collect()
    }

    /// Says of each class whether these choices compute it on the way to the roots.
    pub fn needed_by(&self, choice: &[usize]) -> Vec<bool> {
        let (mut is_needed, mut pending) = (vec![false; self.classes.len()], self.roots.clone());
        while let Some(class) = pending.pop() {
            if !std::mem::replace(&mut is_needed[class], true) {
                pending.extend(&self.candidates[choice[class]].children);
            }
        }
        is_needed
    }

    /// The choices of the classes that the roots need.
    pub fn picks(&self, choice: &[usize]) -> Vec<usize> {
        let needed = choice.iter().zip(self.needed_by(choice));
        needed
            .filter_map(|(&pick, is_needed)| is_needed.then_some(pick))
            .collect()
    }

    /// Numbers the strongly connected components. A cycle never leaves one.
    pub fn components(&self, readers: &Readers) -> Vec<usize> {
        // Kosaraju: finish order along the edges to children, then floods along those to readers.
        let mut finished = Vec::with_capacity(self.classes.len());
        let mut seen = vec![false; self.classes.len()];
        let mut stack: Vec<_> = (0..self.classes.len())
            .map(|class| (class, false))
            .collect();
        while let Some((class, done)) = stack.pop() {
            if done {
                finished.push(class);
            } else if !std::mem::replace(&mut seen[class], true) {
                stack.push((class, true));
                let children = self.classes[class]
                    .iter()
                    .flat_map(|&own| &self.candidates[own].children);
                stack.extend(
                    children
                        .filter(|&&child| !seen[child])
                        .map(|&child| (child, false)),
                );
            }
        }
        let mut component = vec![usize::MAX; self.classes.len()];
        let mut flood = Vec::new();
        for &leader in finished.iter().rev() {
            flood.push(leader);
            while let Some(class) = flood.pop() {
                if component[class] == usize::MAX {
                    component[class] = leader;
                    flood.extend(
                        readers
                            .of(class)
                            .iter()
                            .map(|&reader| self.candidates[reader].class),
                    );
                }
            }
        }
        component
    }

    /// Gives each class that is not in use the candidate that would add least to those that are.
    ///
    /// This is Knuth's generalization of Dijkstra's algorithm, so the choices form no cycle. Gives
    /// what each would add if it shared nothing but those in use.
    pub fn choose_unused(
        &self,
        readers: &Readers,
        is_used: impl Fn(usize) -> bool,
        choice: &mut [usize],
    ) -> Vec<Cost> {
        let mut bounds = vec![0; self.classes.len()];
        let mut settled: Vec<_> = (0..self.classes.len()).map(is_used).collect();
        let mut totals: Vec<_> = self
            .candidates
            .iter()
            .map(|candidate| candidate.cost)
            .collect();
        let unsettled = |candidate: &Candidate| {
            candidate
                .children
                .iter()
                .filter(|&&child| !settled[child])
                .count()
        };
        let mut waiting: Vec<_> = self.candidates.iter().map(unsettled).collect();
        let mut ready: BinaryHeap<_> = self
            .offered()
            .filter(|&index| waiting[index] == 0 && !settled[self.candidates[index].class])
            .map(|index| Reverse((totals[index], index)))
            .collect();
        while let Some(Reverse((total, index))) = ready.pop() {
            let class = self.candidates[index].class;
            if std::mem::replace(&mut settled[class], true) {
                continue;
            }
            (choice[class], bounds[class]) = (index, total);
            for &reader in readers.of(class) {
                totals[reader] = totals[reader].saturating_add(total);
                waiting[reader] -= 1;
                if waiting[reader] == 0 && !settled[self.candidates[reader].class] {
                    ready.push(Reverse((totals[reader], reader)));
                }
            }
        }
        bounds
    }
}
