//! From the crate's own graphs and calls to the blocks, nodes and values that users read.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::walk::{Attribute, Block, Contents, Node, Value};
use crate::ir::{self, Graph, ValueId};
use crate::ops::{self, Arg, Call, Fact, Op, Registry, SlotKind};

#[derive(Clone)]
pub struct Listing {
    pub main: Block,
    pub functions: FxHashMap<String, Block>,
}

impl Listing {
    pub fn new(graph: &Graph, registry: &Registry) -> Self {
        let facts = ops::infer_values(graph, registry).facts;
        // A declared output is part of the interface, whatever else can be inferred.
        let outputs = graph.main.outputs.iter();
        let declared: FxHashSet<_> = outputs
            .filter(|&&id| graph[id].ty.rank().is_some())
            .map(|id| id.index())
            .collect();
        let value = |(id, value): (usize, &ir::ValueInfo)| {
            Value(Arc::new(Contents {
                id,
                name: value.name.clone(),
                ty: match declared.contains(&id) {
                    true => value.ty.clone(),
                    false => facts[id].ty.without_fresh_symbols(),
                },
                constant: value.constant.clone(),
                default: value.default.clone(),
            }))
        };
        let mut lister = Lister {
            graph,
            registry,
            values: graph.values.iter().enumerate().map(value).collect(),
            facts: &facts,
            next_id: graph.values.len(),
        };
        let main = lister.block(&graph.main, graph.opset());
        let functions = graph.functions.iter().map(|function| {
            let body = lister.block(&function.body, function.opset(graph.opset()));
            (function.op.to_string(), body)
        });
        Self {
            main,
            functions: functions.collect(),
        }
    }
}

struct Lister<'a> {
    graph: &'a Graph,
    registry: &'a Registry,
    values: Vec<Value>,
    facts: &'a [Fact],
    /// For the constants that normalizing adds.
    next_id: usize,
}

impl Lister<'_> {
    fn value(&self, id: ValueId) -> Value {
        self.values[id.index()].clone()
    }

    fn optional_values(&self, ids: &[Option<ValueId>]) -> Vec<Option<Value>> {
        ids.iter().map(|id| id.map(|id| self.value(id))).collect()
    }

    fn block(&mut self, block: &ir::Block, opset: i64) -> Block {
        let nodes = block.nodes.iter().map(|node| self.node(node, opset));
        Block {
            nodes: nodes.collect(),
            inputs: block.inputs.iter().map(|&id| self.value(id)).collect(),
            outputs: block.outputs.iter().map(|&id| self.value(id)).collect(),
        }
    }

    fn node(&mut self, node: &ir::Node, opset: i64) -> Node {
        let op = self.registry.get(&node.op, opset);
        let mut listed = match op.and_then(|op| self.normal_call(&op, node, opset)) {
            Some(call) => Node::of_call(&call),
            None => Node {
                name: String::new(),
                op: node.op.to_string(),
                opset,
                operands: self.optional_values(&node.operands),
                attributes: self.attributes(node, opset),
                results: Vec::new(),
            },
        };
        while listed.operands.pop_if(|last| last.is_none()).is_some() {}
        listed.name.clone_from(&node.name);
        listed.results = self.optional_values(&node.results);
        listed
    }

    /// The attributes as they are written, and then a local function's defaults.
    fn attributes(&mut self, node: &ir::Node, opset: i64) -> Vec<(String, Attribute)> {
        let function = self.graph.function(&node.op);
        let defaults = (function.iter().flat_map(|function| &function.attributes))
            .filter(|(name, _)| !node.attributes.contains_key(*name))
            .filter_map(|(name, default)| Some((name, default.as_ref()?)));
        let listed = |(name, attribute): (&String, &ir::Attribute)| {
            let attribute = Attribute::of(attribute, &mut |block| self.block(block, opset));
            (name.clone(), attribute)
        };
        node.attributes.iter().chain(defaults).map(listed).collect()
    }

    /// `None` if the node has subgraphs, refers to a caller's attributes, or is ill-formed.
    fn normal_call(&mut self, op: &Op, node: &ir::Node, opset: i64) -> Option<Call<Value>> {
        if node.subgraphs().next().is_some() {
            return None;
        }
        let operand = |id: ValueId| (Some(id), self.facts[id.index()].clone());
        let written = ops::bind(op, opset, node, operand, |value| (None, value.into())).ok()?;
        let facts = written.map(|(_, fact)| fact.clone());
        let mut normal = facts.clone();
        ops::normalize(&mut normal);
        let normal = if ops::is_portable(&normal) {
            normal
        } else {
            facts
        };
        let mut call = Call::new(op.clone(), opset);
        for (slot, arg) in normal.args.iter().enumerate() {
            let mut sources = written.all(slot).iter();
            call.args[slot] = arg.map(|fact| match sources.next() {
                Some((Some(id), own)) if own == fact => self.value(*id),
                _ => Value::of_fact(fact, &mut self.next_id),
            });
        }
        Some(call)
    }
}

impl Value {
    /// A nameless value, which takes the next id.
    pub(super) fn of_fact(fact: &Fact, next_id: &mut usize) -> Self {
        *next_id += 1;
        Self(Arc::new(Contents {
            id: *next_id - 1,
            ty: fact.ty.without_fresh_symbols(),
            constant: fact.tensor().cloned(),
            ..Contents::default()
        }))
    }
}

impl Node {
    /// A nameless node that has no results yet.
    fn of_call(call: &Call<Value>) -> Self {
        let (mut operands, mut attributes) = (Vec::new(), Vec::new());
        for (slot, arg) in call.op.signature().slots.iter().zip(&call.args) {
            match (slot.kind, arg) {
                (SlotKind::Operand, Arg::Absent) => operands.push(None),
                (SlotKind::Operand, _) => operands.extend(arg.as_slice().iter().cloned().map(Some)),
                (_, Arg::One(value)) => attributes.extend(value.constant().map(|tensor| {
                    let attribute = match slot.attribute(tensor) {
                        Ok(attribute) => Attribute::of(&attribute, &mut |_| Block::EMPTY),
                        Err(_) => Attribute::Tensor(tensor.clone()),
                    };
                    (slot.name.clone(), attribute)
                })),
                _ => {}
            }
        }
        while operands.pop_if(|last| last.is_none()).is_some() {}
        Self {
            name: String::new(),
            op: call.op.to_string(),
            opset: call.opset,
            operands,
            attributes,
            results: Vec::new(),
        }
    }

    /// A node that belongs to no graph, with values of its own.
    pub(super) fn of_facts(call: &Call<Fact>, results: &[Fact]) -> Self {
        let (mut call, mut next_id) = (call.clone(), 0);
        ops::normalize(&mut call);
        let mut value = |fact: &Fact| Value::of_fact(fact, &mut next_id);
        let node = Self::of_call(&call.map(&mut value));
        Self {
            results: results.iter().map(value).map(Some).collect(),
            ..node
        }
    }
}

impl Block {
    const EMPTY: Self = Self {
        inputs: Vec::new(),
        nodes: Vec::new(),
        outputs: Vec::new(),
    };
}

impl Attribute {
    fn of(attribute: &ir::Attribute, subgraph: &mut dyn FnMut(&ir::Block) -> Block) -> Self {
        match attribute {
            ir::Attribute::Int(value) => Self::Int(*value),
            ir::Attribute::Float(value) => Self::Float(*value),
            ir::Attribute::String(text) => Self::String(text.clone()),
            ir::Attribute::Ints(values) => Self::Ints(values.clone()),
            ir::Attribute::Floats(values) => Self::Floats(values.clone()),
            ir::Attribute::Strings(texts) => Self::Strings(texts.clone()),
            ir::Attribute::Tensor(tensor) => Self::Tensor(tensor.clone()),
            ir::Attribute::Graph(block) => Self::Graph(subgraph(block)),
            ir::Attribute::Reference(name, _) => Self::Reference(name.clone()),
            ir::Attribute::Encoded(bytes) => Self::Encoded(bytes.clone()),
        }
    }
}
