//! The cost of a set of candidates, kept up to date as they come and go.

use smallvec::SmallVec;

use super::problem::{Cost, Problem};

pub struct Ledger<'p> {
    problem: &'p Problem,
    pub total: Cost,
    /// The discounts that each candidate is a member of.
    memberships: Vec<SmallVec<[u32; 2]>>,
    /// For each discount, how many of its members are not in the set.
    missing: Vec<usize>,
    /// For each candidate, how many complete discounts give it its saving.
    claims: Vec<u32>,
}

impl<'p> Ledger<'p> {
    pub fn new(problem: &'p Problem) -> Self {
        let mut memberships = vec![SmallVec::new(); problem.candidates.len()];
        for (discount, index) in problem.discounts.iter().zip(0..) {
            for &member in &discount.members {
                memberships[member].push(index);
            }
        }
        let sizes = problem.discounts.iter().map(|one| one.members.len());
        Self {
            problem,
            total: 0,
            missing: sizes.collect(),
            claims: vec![0; memberships.len()],
            memberships,
        }
    }

    pub fn is_discounted(&self, candidate: usize) -> bool {
        self.claims[candidate] > 0
    }

    /// The members of the discounts that a candidate is in, and that are nearly complete.
    pub fn partners(&self, candidate: usize) -> impl Iterator<Item = usize> {
        let discounts = self.memberships[candidate]
            .iter()
            .map(|&index| index as usize);
        let near = discounts.filter(|&discount| (1..=2).contains(&self.missing[discount]));
        near.flat_map(|discount| self.problem.discounts[discount].members.iter().copied())
    }

    pub fn add(&mut self, candidate: usize) {
        self.total += self.problem.candidates[candidate].cost;
        for discount in self.memberships[candidate].iter().map(|&i| i as usize) {
            self.missing[discount] -= 1;
            if self.missing[discount] == 0 {
                for &(member, saving) in &self.problem.discounts[discount].savings {
                    self.claims[member] += 1;
                    self.total -= if self.claims[member] == 1 { saving } else { 0 };
                }
            }
        }
    }

    pub fn remove(&mut self, candidate: usize) {
        self.total -= self.problem.candidates[candidate].cost;
        for discount in self.memberships[candidate].iter().map(|&i| i as usize) {
            self.missing[discount] += 1;
            if self.missing[discount] == 1 {
                for &(member, saving) in &self.problem.discounts[discount].savings {
                    self.claims[member] -= 1;
                    self.total += if self.claims[member] == 0 { saving } else { 0 };
                }
            }
        }
    }
}
