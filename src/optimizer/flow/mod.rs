//! Loops and sequences: short loops are unrolled, work that does not change leaves the others, and
//! the members of a sequence go straight to their readers.
//!
//! These are part of `fold` and not rules, because a rule equates tensors within one block. What
//! they write is plain and may be dead, and the round that follows tidies it.

mod draft;
mod hoisting;
mod iteration;
mod sequences;
mod unrolling;

use rustc_hash::{FxHashMap, FxHashSet};

use self::draft::Draft;
use self::sequences::Sequence;
use super::changes::Change;
use crate::ir::{Block, Graph, Node, ValueId};
use crate::ops::{self, Call, Fact, Registry};
use crate::rules::Target;

/// How many nodes unrolling may copy in one round. Loops inside loops multiply them.
const MOST_COPIES: usize = 16_384;

/// Whether the graph has a loop or reads a sequence.
pub fn may_apply(graph: &Graph) -> bool {
    let is_subject = |node: &Node| {
        let names = ["Loop", "Scan"].iter().chain(&sequences::READERS);
        names.into_iter().any(|name| node.op.is(name))
    };
    graph.main.all_nodes().into_iter().any(is_subject)
}

/// Simplifies the main block and its subgraphs. The nodes that compute `frozen` values stay.
pub fn simplify(
    graph: &mut Graph,
    target: &Target,
    registry: &Registry,
    frozen: &FxHashSet<ValueId>,
) -> Vec<Change> {
    if !may_apply(graph) {
        return Vec::new();
    }
    let mut main = std::mem::take(&mut graph.main);
    let mut flow = Flow {
        facts: ops::declared_facts(graph),
        graph,
        target,
        registry,
        frozen,
        sequences: FxHashMap::default(),
        copies_left: MOST_COPIES,
        changes: Vec::new(),
    };
    flow.block(&mut main);
    flow.graph.main = main;
    flow.changes
}

/// A walk through the nodes in their order.
struct Flow<'a> {
    graph: &'a mut Graph,
    target: &'a Target,
    registry: &'a Registry,
    frozen: &'a FxHashSet<ValueId>,
    /// One for each value of the graph, inferred as far as the walk has come.
    facts: Vec<Fact>,
    /// The sequences so far of which the members are known.
    sequences: FxHashMap<ValueId, Sequence>,
    copies_left: usize,
    changes: Vec<Change>,
}

impl Flow<'_> {
    fn block(&mut self, block: &mut Block) {
        let kept = FxHashSet::from_iter(block.kept());
        let mut pending = std::mem::take(&mut block.nodes);
        pending.reverse();
        while let Some(mut node) = pending.pop() {
            let nodes = std::slice::from_ref(&node);
            ops::infer_nodes(self.graph, self.registry, nodes, &mut self.facts);
            if self.may_change(&node) {
                node.subgraphs_mut().for_each(|inner| self.block(inner));
                block.nodes.extend(hoisting::hoist(self, &mut node));
                sequences::follow(self, &node);
                if let Some(nodes) = self.replacement(&node, &kept) {
                    self.changes.push(Change::folded([&node], &nodes));
                    pending.extend(nodes.into_iter().rev());
                    continue;
                }
            }
            block.nodes.push(node);
        }
    }

    /// The nodes that give the results of this one without a loop or a sequence.
    fn replacement(&mut self, node: &Node, kept: &FxHashSet<ValueId>) -> Option<Vec<Node>> {
        Draft::replacing(self, node, kept, |draft| match &*node.op.name {
            "Loop" | "Scan" => unrolling::unroll(draft, node),
            _ => Some(vec![sequences::read(draft, node)?]),
        })
    }

    fn may_change(&self, node: &Node) -> bool {
        let mut results = node.results.iter().flatten();
        node.op.domain.is_empty()
            && self.registry.get(&node.op, self.graph.opset()).is_some()
            && self.graph.function(&node.op).is_none()
            && !results.any(|result| self.frozen.contains(result))
    }

    fn fact(&self, value: ValueId) -> &Fact {
        &self.facts[value.index()]
    }

    /// The only element of an integer or a truth value, if it is known.
    fn number(&self, value: ValueId) -> Option<i64> {
        match &self.fact(value).dims()?[..] {
            [only] => only.as_i64(),
            _ => None,
        }
    }

    /// The node as a call in its normal form, if its operator is known.
    fn call(&self, node: &Node) -> Option<Call<Fact>> {
        let opset = self.graph.opset();
        let op = self.registry.get(&node.op, opset)?;
        let fact = |value| self.fact(value).clone();
        let mut call = ops::bind(&op, opset, node, fact, Fact::constant).ok()?;
        ops::normalize(&mut call);
        self.graph.function(&node.op).is_none().then_some(call)
    }

    /// Whether the node, with its subgraphs, does nothing but give the same results for the same operands.
    fn is_pure(&self, node: &Node) -> bool {
        let is_pure = |block: &Block| {
            block.cited.is_empty() && block.nodes.iter().all(|inner| self.is_pure(inner))
        };
        self.call(node).is_some_and(|call| !ops::is_random(&call))
            && node.results.iter().any(Option::is_some)
            && node.subgraphs().all(is_pure)
    }

    /// Whether an `Identity` can give the value another name.
    fn can_copy(&self, value: ValueId) -> bool {
        ops::can_copy(&self.fact(value).ty, self.graph.opset())
    }

    fn add_value(&mut self, name: &str, fact: Fact) -> ValueId {
        let value = match fact.tensor() {
            Some(tensor) => self.graph.add_constant(name, tensor.clone()),
            None => self.graph.add_value(name, fact.ty.clone()),
        };
        self.facts.push(fact);
        value
    }
}

/// An `Identity` that is marked as the optimizer's own.
fn identity(operand: ValueId, result: ValueId) -> Node {
    Node {
        stated: Some(Vec::new()),
        ..Node::identity(operand, result)
    }
}
