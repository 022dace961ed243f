//! The steps of the search over the frontier, and all that can be settled before it starts.
//!
//! A cycle never leaves a strongly connected component, so each component is one step, and comes
//! after all that read it. A class that offers no choice is no step at all.

use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::cycles::sizes_of;
use super::problem::{Cost, Problem, Readers};

const NO_STEP: usize = usize::MAX;

#[derive(Default)]
pub struct Step {
    pub classes: SmallVec<[usize; 2]>,
    /// Those that have a member here.
    pub discounts: SmallVec<[usize; 2]>,
    /// The candidates to which a discount that ends here could give a saving.
    pub savers: SmallVec<[usize; 2]>,
}

pub struct Schedule {
    pub steps: Vec<Step>,
    pub step_of: Vec<usize>,
    /// Whether no state need ask for a class: every answer has it, or its reader's cost includes it.
    pub is_needed: Vec<bool>,
    pub is_in_input: Vec<bool>,
    /// The cost of each candidate, with the leaves that it alone reads.
    pub costs: Vec<Cost>,
    /// A way to compute each class from those that are needed, and the most that it costs.
    pub fallback: Vec<usize>,
    pub bounds: Vec<Cost>,
    /// The first and the last step of each discount.
    pub spans: Vec<RangeInclusive<usize>>,
    /// The last step at which each candidate can get its saving, and how much that is.
    pub last_saving: FxHashMap<usize, (usize, Cost)>,
}

impl Schedule {
    pub fn new(problem: &Problem, readers: &Readers, component: &[usize]) -> Self {
        let (is_needed, mut fallback) = (Self::find_needed(problem), problem.input());
        let mut schedule = Self {
            steps: Vec::new(),
            step_of: vec![NO_STEP; problem.classes.len()],
            is_in_input: problem.needed_by(&fallback),
            costs: problem
                .candidates
                .iter()
                .map(|candidate| candidate.cost)
                .collect(),
            bounds: problem.choose_unused(readers, |class| is_needed[class], &mut fallback),
            is_needed,
            fallback,
            spans: Vec::new(),
            last_saving: FxHashMap::default(),
        };
        let is_open = schedule.settle_leaves(problem, readers, component);
        schedule.order(problem, component, &is_open);
        schedule.place_discounts(problem);
        schedule
    }

    /// The roots, and what every candidate of such a class reads.
    fn find_needed(problem: &Problem) -> Vec<bool> {
        let (mut is_needed, mut pending) =
            (vec![false; problem.classes.len()], problem.roots.clone());
        while let Some(class) = pending.pop() {
            if !std::mem::replace(&mut is_needed[class], true) {
                let mut children = problem.classes[class]
                    .iter()
                    .map(|&own| &problem.candidates[own].children);
                let first = children.next().into_iter().flatten();
                pending.extend(
                    first.filter(|child| {
                        children.clone().all(|own| own.binary_search(child).is_ok())
                    }),
                );
            }
        }
        is_needed
    }

    /// Takes out the classes with one candidate that read only what is needed anyway, if they are
    /// free or have one reader, which then pays. Says of each class whether it is left to the search.
    fn settle_leaves(
        &mut self,
        problem: &Problem,
        readers: &Readers,
        component: &[usize],
    ) -> Vec<bool> {
        let sizes = sizes_of(component);
        let members = problem
            .discounts
            .iter()
            .flat_map(|discount| &discount.members);
        let discounted: FxHashSet<_> = members.collect();
        let mut is_open = vec![true; problem.classes.len()];
        for (class, is_open) in is_open.iter_mut().enumerate() {
            let (&[only], true) = (&problem.classes[class][..], sizes[component[class]] == 1)
            else {
                continue;
            };
            let is_leaf = !discounted.contains(&only)
                && problem.candidates[only]
                    .children
                    .iter()
                    .all(|&child| self.is_needed[child]);
            match readers.of(class) {
                _ if self.is_needed[class] => {}
                _ if !is_leaf => continue,
                _ if self.costs[only] == 0 => {}
                &[reader] => self.costs[reader] += self.costs[only],
                _ => continue,
            }
            (*is_open, self.is_needed[class], self.fallback[class]) = (false, true, only);
        }
        is_open
    }

    /// Puts the components in order, each as close behind its last reader as the input's order has it.
    fn order(&mut self, problem: &Problem, component: &[usize], is_open: &[bool]) {
        let mut members = vec![SmallVec::<[usize; 2]>::new(); component.len()];
        let mut waiting = vec![0u32; component.len()];
        let below = |class: usize| {
            let children = problem.classes[class]
                .iter()
                .flat_map(|&own| &problem.candidates[own].children);
            children
                .filter(|&&child| is_open[child])
                .map(|&child| component[child])
                .filter(move |&own| own != component[class])
        };
        for class in (0..component.len()).filter(|&class| is_open[class]) {
            members[component[class]].push(class);
            below(class).for_each(|leader| waiting[leader] += 1);
        }
        // Rules add their classes after all of the input's, so those go as soon as they can.
        let entry = |leader: usize, members: &[SmallVec<[usize; 2]>]| {
            Some((*members[leader].first()?, leader))
        };
        let unread = (0..component.len()).filter(|&leader| waiting[leader] == 0);
        let mut ready: BinaryHeap<_> = unread
            .filter_map(|leader| entry(leader, &members))
            .collect();
        let mut steps = Vec::new();
        while let Some((_, leader)) = ready.pop() {
            let classes = std::mem::take(&mut members[leader]);
            for leader in classes.iter().flat_map(|&class| below(class)) {
                waiting[leader] -= 1;
                ready.extend(entry(leader, &members).filter(|_| waiting[leader] == 0));
            }
            steps.push(Step {
                classes,
                ..Step::default()
            });
        }
        for (now, step) in steps.iter().enumerate() {
            step.classes
                .iter()
                .for_each(|&class| self.step_of[class] = now);
        }
        self.steps = steps;
    }

    fn place_discounts(&mut self, problem: &Problem) {
        let class = |member: &usize| problem.candidates[*member].class;
        let (mut undecided, mut always_saved) = (Vec::new(), FxHashSet::default());
        for (number, discount) in problem.discounts.iter().enumerate() {
            let steps = discount
                .members
                .iter()
                .map(|member| self.step_of[class(member)]);
            let mut steps: SmallVec<[_; 4]> = steps.filter(|&step| step != NO_STEP).collect();
            steps.sort_unstable();
            steps.dedup();
            self.spans
                .push(*steps.first().unwrap_or(&0)..=*steps.last().unwrap_or(&0));
            match (discount.members.iter())
                .all(|member| problem.classes[class(member)].contains(member))
            {
                true if steps.is_empty() => {
                    always_saved.extend(discount.savings.iter().map(|saving| saving.0))
                }
                true => undecided.push((number, steps)),
                false => {}
            }
        }
        for (number, steps) in undecided {
            steps
                .iter()
                .for_each(|&step| self.steps[step].discounts.push(number));
            let (end, savings) = (
                *self.spans[number].end(),
                problem.discounts[number].savings.iter(),
            );
            for &(member, saving) in savings.filter(|saving| !always_saved.contains(&saving.0)) {
                let last = self.last_saving.entry(member).or_insert((end, saving));
                last.0 = last.0.max(end);
                if !self.steps[end].savers.contains(&member) {
                    self.steps[end].savers.push(member);
                }
            }
        }
    }
}
