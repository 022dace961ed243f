//! Putting nodes in topological order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::Block;

impl Block {
    /// Moves each node after those that it reads, and otherwise keeps their order.
    ///
    /// Gives the former position of each node. If there is no such order, nothing moves and the
    /// error is the position of a node on a cycle.
    pub(crate) fn sort(&mut self) -> Result<Vec<usize>, usize> {
        let count = self.nodes.len();
        let mut maker = FxHashMap::default();
        for (index, node) in self.nodes.iter().enumerate() {
            maker.extend(node.results.iter().flatten().map(|&id| (id, index)));
        }
        let sources = |index: usize| {
            let reads = self.nodes[index].reads();
            reads.filter_map(|id| maker.get(&id).copied())
        };
        if (0..count).all(|index| sources(index).all(|source| source < index)) {
            return Ok((0..count).collect());
        }

        let (mut readers, mut waiting) = (vec![Vec::new(); count], vec![0usize; count]);
        for (index, unmet) in waiting.iter_mut().enumerate() {
            for source in sources(index) {
                readers[source].push(index);
                *unmet += 1;
            }
        }
        let free = (0..count).filter(|&index| waiting[index] == 0);
        let mut ready: BinaryHeap<_> = free.map(Reverse).collect();
        let mut order = Vec::with_capacity(count);
        while let Some(Reverse(index)) = ready.pop() {
            order.push(index);
            for &reader in &readers[index] {
                waiting[reader] -= 1;
                if waiting[reader] == 0 {
                    ready.push(Reverse(reader));
                }
            }
        }

        // A stuck node waits for another, so walking back from one ends up going round a cycle.
        if let Some(mut stuck) = waiting.iter().position(|&unmet| unmet > 0) {
            let mut seen = vec![false; count];
            while !std::mem::replace(&mut seen[stuck], true) {
                stuck = sources(stuck)
                    .find(|&source| waiting[source] > 0)
                    .unwrap_or(stuck);
            }
            return Err(stuck);
        }
        let take = |&index: &usize| std::mem::take(&mut self.nodes[index]);
        self.nodes = order.iter().map(take).collect();
        Ok(order)
    }
}
