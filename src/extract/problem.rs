//! Extraction with the operators taken out: classes, their candidates, and costs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

pub type Cost = i128;

/// One way to compute a class.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub class: usize,
    pub cost: Cost,
    /// The classes that it reads, each once.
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
#[derive(Debug, Default)]
pub struct Problem {
    pub candidates: Vec<Candidate>,
    /// The candidates of each class. The first is the input's, and reads only earlier classes.
    pub classes: Vec<SmallVec<[usize; 2]>>,
    pub roots: Vec<usize>,
    pub discounts: Vec<Discount>,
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
            Vec::new()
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
                    pending.extend(&readers[class]);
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

    /// For each class, the offered candidates that read it.
    pub fn readers(&self) -> Vec<SmallVec<[usize; 2]>> {
        let mut readers = vec![SmallVec::new(); self.classes.len()];
        let mut offered: Vec<_> = self.offered().collect();
        offered.sort_unstable();
        for index in offered {
            for &child in &self.candidates[index].children {
                readers[child].push(index);
            }
        }
        readers
    }

    /// Numbers the strongly connected components. A cycle never leaves one.
    pub fn components(&self, readers: &[SmallVec<[usize; 2]>]) -> Vec<usize> {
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
                        readers[class]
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
    /// This is Knuth's generalization of Dijkstra's algorithm, so the choices form no cycle.
    pub fn choose_unused(
        &self,
        readers: &[SmallVec<[usize; 2]>],
        is_used: impl Fn(usize) -> bool,
        choice: &mut [usize],
    ) {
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
            choice[class] = index;
            for &reader in &readers[class] {
                totals[reader] = totals[reader].saturating_add(total);
                waiting[reader] -= 1;
                if waiting[reader] == 0 {
                    ready.push(Reverse((totals[reader], reader)));
                }
            }
        }
    }
}
