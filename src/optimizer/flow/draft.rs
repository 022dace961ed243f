//! Writing the nodes that are to stand for another.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Flow, identity};
use crate::ir::{Attribute, Block, Dim, Node, Tensor, ValueId};
use crate::ops::{self, Fact, Op};

/// Nodes that are well-formed, and of whose results the facts are known. A method that would add any
/// other gives `None`.
pub struct Draft<'d, 'f> {
    pub flow: &'d mut Flow<'f>,
    replaced: &'d Node,
    nodes: Vec<Node>,
}

impl<'d, 'f> Draft<'d, 'f> {
    /// The nodes that `write` adds, and those that pass the values which it gives on as the results
    /// of `replaced`. If it gives none, the graph is as it was.
    pub fn replacing(
        flow: &'d mut Flow<'f>,
        replaced: &'d Node,
        kept: &FxHashSet<ValueId>,
        write: impl FnOnce(&mut Self) -> Option<Vec<ValueId>>,
    ) -> Option<Vec<Node>> {
        let values_before = flow.facts.len();
        let mut draft = Self {
            flow,
            replaced,
            nodes: Vec::new(),
        };
        let is_written = write(&mut draft).and_then(|values| draft.pass_on(&values, kept));
        if is_written.is_none() {
            draft.flow.graph.values.truncate(values_before);
            draft.flow.facts.truncate(values_before);
        }
        is_written.map(|()| draft.nodes)
    }

    /// An `Identity` goes in the next round, unless it gives one of the `kept` values.
    fn pass_on(&mut self, values: &[ValueId], kept: &FxHashSet<ValueId>) -> Option<()> {
        for (position, result) in self.replaced.results.iter().enumerate() {
            let Some(result) = *result else { continue };
            let value = *values.get(position)?;
            let flow = &self.flow;
            (!kept.contains(&result) || flow.can_copy(value) || flow.can_copy(result))
                .then(|| self.nodes.push(identity(value, result)))?;
        }
        Some(())
    }

    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.flow.add_value("", tensor.into())
    }

    /// Adds a call of a standard operator, unless the target lacks that and has the one replaced.
    pub fn call_with_results(
        &mut self,
        op: &str,
        operands: &[ValueId],
        attributes: &[(&str, Attribute)],
        results: usize,
    ) -> Option<Vec<ValueId>> {
        let lacks = |name: &str| self.flow.target.lacks(Op::standard(name).as_ref());
        (!lacks(op) || lacks(&self.replaced.op.name)).then_some(())?;
        let results =
            Vec::from_iter((0..results).map(|_| self.flow.add_value("", Fact::default())));
        let named = |(name, value): &(&str, Attribute)| (name.to_string(), value.clone());
        self.add(Node {
            op: op.into(),
            operands: operands.iter().copied().map(Some).collect(),
            attributes: attributes.iter().map(named).collect(),
            results: results.iter().copied().map(Some).collect(),
            stated: Some(Vec::new()),
            ..Node::default()
        })?;
        Some(results)
    }

    pub fn call(
        &mut self,
        op: &str,
        operands: &[ValueId],
        attributes: &[(&str, Attribute)],
    ) -> Option<ValueId> {
        self.call_with_results(op, operands, attributes, 1)?.pop()
    }

    /// The slice of `x` at one index of an axis, without that axis.
    pub fn pick(&mut self, x: ValueId, axis: i64, index: ValueId) -> Option<ValueId> {
        self.call("Gather", &[x, index], &[("axis", Attribute::Int(axis))])
    }

    pub fn unsqueeze(&mut self, x: ValueId, axis: i64) -> Option<ValueId> {
        let axes = self.constant(Tensor::vector(vec![axis]));
        self.call("Unsqueeze", &[x, axes], &[])
    }

    pub fn concat(&mut self, parts: &[ValueId], axis: i64) -> Option<ValueId> {
        self.call("Concat", parts, &[("axis", Attribute::Int(axis))])
    }

    /// The slices, joined along a new axis.
    pub fn stack(&mut self, slices: &[ValueId], axis: i64) -> Option<ValueId> {
        let parts: Option<Vec<_>> = slices.iter().map(|&x| self.unsqueeze(x, axis)).collect();
        self.concat(&parts?, axis)
    }

    /// Adds a copy of a subgraph's nodes that reads these inputs, and gives its outputs.
    pub fn inline(&mut self, block: &Block, inputs: &[ValueId]) -> Option<Vec<ValueId>> {
        let mut copies = FxHashMap::from_iter(block.inputs.iter().copied().zip(inputs.to_vec()));
        let mut copy = Block {
            inputs: Vec::new(),
            ..block.clone()
        };
        self.give_own_values(&mut copy, &mut copies);
        copy.nodes.into_iter().try_for_each(|node| self.add(node))?;
        Some(copy.outputs)
    }

    /// Replaces each value that the block defines by a new one.
    fn give_own_values(&mut self, block: &mut Block, copies: &mut FxHashMap<ValueId, ValueId>) {
        let results = block.nodes.iter_mut().flat_map(|node| &mut node.results);
        for value in block.inputs.iter_mut().chain(results.flatten()) {
            let original = self.flow.graph[*value].clone();
            // A name for an extent may stand for another size in each copy.
            let fixed = |extent: &Dim| extent.as_i64().map_or(Dim::UNKNOWN, Dim::from);
            let fact = Fact::of(original.ty.map_dims(fixed));
            let copy = self.flow.add_value(&original.name, fact);
            copies.insert(std::mem::replace(value, copy), copy);
        }
        for inner in block.nodes.iter_mut().flat_map(Node::subgraphs_mut) {
            self.give_own_values(inner, copies);
        }
        let operands = block.nodes.iter_mut().flat_map(|node| &mut node.operands);
        for value in operands.flatten().chain(&mut block.outputs) {
            *value = copies.get(value).copied().unwrap_or(*value);
        }
    }

    fn add(&mut self, node: Node) -> Option<()> {
        let flow = &mut *self.flow;
        ops::is_sure_to_load(flow.graph, flow.registry, &node, &mut flow.facts)
            .then(|| self.nodes.push(node))
    }
}
