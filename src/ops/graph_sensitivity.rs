//! The care that each value of a graph needs: from every step and pole, back to the noise before it.

use super::sensitivity::{self, Care, Demands};
use super::{Call, Fact, Op, Registry, bind, infer_values};
use crate::ir::{Block, Graph, Node, ValueId};

/// The trees, thresholds and look-ups of this domain are all steps.
const CLASSICAL_MODELS: &str = "ai.onnx.ml";

/// One for each value of the graph, as `facts` has.
pub fn cares(graph: &Graph, facts: &[Fact], registry: &Registry) -> Vec<Care> {
    let mut flows = Flows::new(graph, facts, registry);
    let needs = std::mem::take(&mut flows.needs);
    flows.spread(needs)
}

/// The same for floats so coarse that an angle or a place in an image is as touchy as a step.
pub fn cares_with_places(graph: &Graph, facts: &[Fact], registry: &Registry) -> Vec<Care> {
    let mut flows = Flows::new(graph, facts, registry);
    let mut needs = std::mem::take(&mut flows.needs);
    let place = |node: &Node| {
        let slot = registry.get(&node.op, graph.opset())?.definition().places?;
        Some(((*node.operands.get(slot)?)?, Care::STEP))
    };
    needs.extend(graph.main.all_nodes().into_iter().filter_map(place));
    flows.spread(needs)
}

/// A declared operator asks what its body does. One without a body passes everything on.
pub(super) fn of_declared(call: &Call<Fact>) -> Demands {
    let count = call.op.signature().operand_count();
    let mut demands = Demands {
        slots: (0..count).map(|_| (Care::NONE, Care::ALL)).collect(),
        is_noisy: false,
    };
    let Some(meaning) = call.op.meaning().filter(|meaning| meaning.has_body()) else {
        return demands;
    };
    let Ok(Some(body)) = meaning.expand(call) else {
        demands.slots.fill((Care::ALL, Care::ALL));
        return demands;
    };
    let registry = &meaning.registry();
    let facts = infer_values(&body, registry).facts;
    let flows = Flows::new(&body, &facts, registry);
    let Block {
        inputs, outputs, ..
    } = &body.main;
    let own = flows.spread(flows.needs.clone());
    let passed = flows.spread(outputs.iter().map(|&id| (id, Care::ALL)).collect());
    let slots = (0..count).flat_map(|slot| call.all(slot).iter().map(move |_| slot));
    demands.slots.fill((Care::NONE, Care::NONE));
    for (slot, input) in slots.zip(inputs) {
        demands.slots[slot].0 |= own[input.index()];
        demands.slots[slot].1 |= passed[input.index()];
    }
    demands.is_noisy = outputs.iter().all(|id| flows.is_noisy[id.index()]);
    demands
}

struct Flows<'a> {
    graph: &'a Graph,
    facts: &'a [Fact],
    registry: &'a Registry,
    /// What operators need of their operands for their own sake.
    needs: Vec<(ValueId, Care)>,
    /// A value, one that it is computed from, and the care that passes between them. Sorted.
    links: Vec<(ValueId, ValueId, Care)>,
    is_noisy: Vec<bool>,
}

impl<'a> Flows<'a> {
    fn new(graph: &'a Graph, facts: &'a [Fact], registry: &'a Registry) -> Self {
        let mut flows = Self {
            graph,
            facts,
            registry,
            needs: Vec::new(),
            links: Vec::new(),
            is_noisy: vec![false; facts.len()],
        };
        for (block, opset) in graph.bodies() {
            for node in block.all_nodes() {
                flows.add(node, opset);
            }
        }
        flows.links.sort_unstable_by_key(|link| link.0);
        flows
    }

    /// Integers are exact, whatever they are computed from.
    fn may_be_float(&self, value: ValueId) -> bool {
        let dtype = self.facts[value.index()].ty.dtype();
        dtype.is_none_or(|dtype| dtype.is_float())
    }

    fn add(&mut self, node: &Node, opset: i64) {
        // Everything passes through one result, which keeps a wide operator linear.
        let results: Vec<_> = node.results.iter().flatten().copied().collect();
        let first_float = results.iter().find(|&&value| self.may_be_float(value));
        let Some(&hub) = first_float.or(results.first()) else {
            return;
        };
        let others = results.iter().filter(|&&result| result != hub);
        self.links
            .extend(others.map(|&result| (result, hub, Care::ALL)));

        let body = self.graph.function(&node.op).map(|function| &function.body);
        let blocks: Vec<_> = node.subgraphs().chain(body).collect();
        let op = self.registry.get(&node.op, opset);
        match op.filter(|_| blocks.is_empty()) {
            Some(op) => self.add_call(node, &op, opset, hub),
            None => self.add_unseen(node, &blocks, hub),
        }
    }

    fn add_call(&mut self, node: &Node, op: &Op, opset: i64, hub: ValueId) {
        let value = |id: ValueId| (Some(id), self.facts[id.index()].clone());
        let Ok(sourced) = bind(op, opset, node, value, |literal| (None, literal.into())) else {
            // An attribute refers to a caller's, so the call may be anything that its operator can.
            let unknown = Demands::of(&Call::new(op.clone(), opset));
            let care = (unknown.slots.iter()).fold(Care::NONE, |all, slot| all | slot.0);
            for &operand in node.operands.iter().flatten() {
                self.needs.push((operand, care));
                self.links.push((hub, operand, Care::ALL));
            }
            return;
        };
        let call = sourced.map(|(_, fact)| fact.clone());
        let demands = Demands::of(&call);
        for (slot, &(own, passed)) in demands.slots.iter().enumerate() {
            for operand in sourced.all(slot).iter().filter_map(|source| source.0) {
                self.needs.push((operand, own));
                self.links.push((hub, operand, passed));
            }
        }
        let noisy = sourced.map(|(id, _)| id.is_some_and(|id| self.is_noisy[id.index()]));
        if demands.is_noisy || sensitivity::is_noisy(&call, &noisy, &self.facts[hub.index()]) {
            for &result in node.results.iter().flatten() {
                self.is_noisy[result.index()] = self.may_be_float(result);
            }
        }
    }

    /// Into and out of subgraphs, functions and unknown operators, any value may reach any other.
    fn add_unseen(&mut self, node: &Node, blocks: &[&Block], hub: ValueId) {
        let operands = node.operands.iter().flatten();
        let outputs = blocks.iter().flat_map(|block| &block.outputs);
        let sources = operands.clone().chain(outputs.clone());
        self.links
            .extend(sources.map(|&source| (hub, source, Care::ALL)));
        // A block's inputs come from the operands, or from its outputs in the iteration before.
        let inputs = blocks.iter().flat_map(|block| &block.inputs).copied();
        let inputs: Vec<_> = inputs.filter(|&id| self.may_be_float(id)).collect();
        if let [first, others @ ..] = &inputs[..] {
            let sources = operands
                .clone()
                .chain(outputs.filter(|_| node.subgraphs().next().is_some()));
            self.links
                .extend(others.iter().map(|&input| (input, *first, Care::ALL)));
            self.links
                .extend(sources.map(|&source| (*first, source, Care::ALL)));
        }
        let mut results = node.results.iter().flatten();
        let makes_integers = blocks.is_empty() && results.any(|&id| !self.may_be_float(id));
        if makes_integers || &*node.op.domain == CLASSICAL_MODELS {
            self.needs.extend(operands.map(|&id| (id, Care::STEP)));
        }
    }

    /// Gives these values their care, and passes it on to what they are computed from.
    fn spread(&self, pending: Vec<(ValueId, Care)>) -> Vec<Care> {
        let is_exposed = |value: ValueId| self.may_be_float(value) && !self.is_noisy[value.index()];
        let mut pending: Vec<_> = pending
            .into_iter()
            .filter(|one| is_exposed(one.0))
            .collect();
        let mut cares = vec![Care::NONE; self.facts.len()];
        while let Some((value, care)) = pending.pop() {
            if cares[value.index()].contains(care) {
                continue;
            }
            cares[value.index()] |= care;
            let links = &self.links[self.links.partition_point(|link| link.0 < value)..];
            for &(_, source, passed) in links.iter().take_while(|link| link.0 == value) {
                if is_exposed(source) {
                    pending.push((source, care & passed));
                }
            }
        }
        cares
    }
}
