//! Which order an operator's tensors take.

use std::cmp::Reverse;

use indexmap::IndexMap;

use crate::ir::{Layout, Order, Stride};

/// The order with the most votes. A tie goes to planar channels, and then to the earliest voter.
pub fn vote<'o>(orders: impl IntoIterator<Item = &'o Order>) -> Option<&'o Order> {
    let mut votes = IndexMap::<_, usize>::new();
    for order in orders {
        *votes.entry(order).or_default() += 1;
    }
    let standing = |&(order, votes): &(&Order, usize)| {
        let channels = order.memory_index('C');
        Reverse((votes, channels == Some(2), channels == Some(3)))
    };
    votes
        .into_iter()
        .min_by_key(standing)
        .map(|(order, _)| order)
}

/// The layouts that a target's operator takes. At a rank that none is for, it takes compact row-major tensors.
#[derive(Clone, Copy)]
pub struct Accepted<'t>(pub &'t [Layout]);

impl Accepted<'_> {
    /// The order for tensors of this rank, given those that some of them have now.
    pub fn order<'o>(self, rank: usize, present: impl IntoIterator<Item = &'o Order>) -> Order {
        let voters = present
            .into_iter()
            .filter(|order| self.layout(order).is_some());
        let listed = || {
            self.0
                .iter()
                .filter_map(|layout| layout.order.clone())
                .find(|order| order.rank() == rank)
        };
        vote(voters)
            .cloned()
            .or_else(listed)
            .unwrap_or_else(|| Order::row_major(rank))
    }

    /// The constraint on each axis of a tensor in an order that [`order`](Self::order) has given.
    pub fn strides(self, order: &Order) -> Vec<Stride> {
        self.layout(order).map_or_else(
            || vec![Stride::Compact; order.rank()],
            |layout| layout.strides(order),
        )
    }

    fn layout(&self, order: &Order) -> Option<&Layout> {
        self.0
            .iter()
            .find(|layout| layout.order.as_ref().is_none_or(|own| own == order))
    }
}
