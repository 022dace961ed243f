//! What a target charges for a model as it stands, by the prices that the optimizer starts from.

use rustc_hash::FxHashMap;

use crate::egraph::{self, Scope, View};
use crate::extract::PriceList;
use crate::ir::{Block, Graph, Node};
use crate::ops::Fact;
use crate::rules::{RuleSet, Target, TargetCosts};

#[derive(Default)]
pub struct Bill {
    pub operators: FxHashMap<String, u64>,
    pub weights: u64,
}

impl Bill {
    pub fn of(graph: &Graph, facts: Vec<Fact>, rules: &RuleSet, target: &Target) -> Self {
        let (mut bill, costs) = (Self::default(), TargetCosts::new(target));
        let mut scope = Scope::new(rules.registry(), true);
        scope.facts = facts;
        let mut pending: Vec<(&Block, i64)> = graph.bodies().collect();
        while let Some((block, opset)) = pending.pop() {
            let lowered = egraph::lower(graph, block, opset, &mut scope);
            let price_list = PriceList::default();
            let prices = price_list.on(View(&lowered.egraph), &costs);
            bill.weights = bill.weights.saturating_add(prices.of_constants(&lowered));
            // An `If` that is sure to take one branch has given way to the nodes of that branch.
            for ((node, _), cost) in lowered.nodes.iter().zip(prices.of_nodes(&lowered)) {
                bill.add(node, cost);
                pending.extend(node.subgraphs().map(|inner| (inner, opset)));
            }
        }
        bill
    }

    fn add(&mut self, node: &Node, cost: u64) {
        let total = self.operators.entry(node.op.to_string()).or_default();
        *total = total.saturating_add(cost);
    }

    pub fn total(&self) -> u64 {
        (self.operators.values().copied()).fold(self.weights, u64::saturating_add)
    }
}
