//! Declared operators as model-local functions, so that any runtime can run them.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::passing;
use crate::error::{Error, Result};
use crate::formats::text;
use crate::ir::{Block, Function, Graph, Node, OpName, Type, ValueInfo};
use crate::ops::{self, Fact, Op, Registry};

/// The graph with a function for each declared operator that it uses and its runtime lacks, and with
/// the versions of their domains.
///
/// A body refers to the attributes that it only passes on. Calls whose bodies still differ get overloads.
pub fn with_functions<'g>(graph: &'g Graph, registry: &Registry) -> Result<Cow<'g, Graph>> {
    let (mut graph, imports) = (Cow::Borrowed(graph), registry.missing_imports(graph));
    if !imports.is_empty() {
        graph.to_mut().opsets.extend(imports);
    }
    let mut definer = Definer {
        registry,
        facts: Vec::new(),
        bodies: IndexMap::new(),
        own: graph.functions.len(),
    };
    let blocks = graph
        .functions
        .iter()
        .map(|function| &function.body)
        .chain([&graph.main]);
    if !blocks
        .flat_map(Block::all_nodes)
        .any(|node| definer.declared(&graph, node).is_some())
    {
        return Ok(graph);
    }
    definer.facts = ops::infer_values(&graph, registry).facts;
    let mut graph = graph.into_owned();
    let mut main = std::mem::take(&mut graph.main);
    definer.block(&mut graph, &mut main)?;
    graph.main = main;
    // New functions join the list, and may use declared operators themselves.
    let mut next = 0;
    while let Some(function) = graph.functions.get_mut(next) {
        let mut body = std::mem::take(&mut function.body);
        definer.block(&mut graph, &mut body)?;
        graph.functions[next].body = body;
        next += 1;
    }
    Ok(Cow::Owned(graph))
}

struct Definer<'r> {
    registry: &'r Registry,
    facts: Vec<Fact>,
    /// The function made for each operator and text of a body.
    bodies: IndexMap<(OpName, String), OpName>,
    /// How many functions the model had.
    own: usize,
}

impl Definer<'_> {
    fn declared(&self, graph: &Graph, node: &Node) -> Option<Op> {
        let is_local = || {
            graph.functions[..self.own]
                .iter()
                .any(|function| function.op == node.op)
        };
        let op = (!node.op.domain.is_empty()).then(|| self.registry.find(&node.op))??;
        (!op.meaning()?.is_extern() && !is_local()).then_some(op)
    }

    fn block(&mut self, graph: &mut Graph, block: &mut Block) -> Result<()> {
        for node in &mut block.nodes {
            node.subgraphs_mut()
                .try_for_each(|inner| self.block(graph, inner))?;
            if let Some(op) = self.declared(graph, node) {
                let name = self.function(graph, node, &op);
                node.op = name.map_err(|error| error.within(graph.describe(node)))?;
            }
        }
        Ok(())
    }

    fn function(&mut self, graph: &mut Graph, node: &mut Node, op: &Op) -> Result<OpName> {
        let call = ops::bind(
            op,
            graph.opset(),
            node,
            |value| self.facts[value.index()].clone(),
            Fact::constant,
        )?;
        let body = op
            .meaning()
            .map(|meaning| meaning.expand(&call))
            .transpose()?
            .flatten();
        let mut body = body.ok_or_else(|| {
            Error::new("ONNX has no such operator, and it has no body to write in its place")
.with_help("the standard rules replace it where a standard operator is equal; graph text can always hold it")
        })?;
        let mut facts = ops::infer_values(&body, self.registry).facts;
        passing::generalize(&mut body, node, op)?;
        facts.extend(ops::declared_facts(&body).split_off(facts.len()));
        let is_inside = |value: &&mut ValueInfo| value.constant.is_none();
        let types: Vec<_> = body
            .values
            .iter_mut()
            .filter(is_inside)
            .map(|value| std::mem::replace(&mut value.ty, Type::Unknown))
            .collect();
        // Types matter to the text only through the declared operators that the body uses.
        let is_nested = body
            .main
            .nodes
            .iter()
            .any(|inner| !inner.op.domain.is_empty());
        let constants: Vec<_> = body
            .values
            .iter()
            .filter_map(|value| Some(value.constant.as_ref()?.bytes()))
            .collect();
        let key = (
            node.op.clone(),
            format!(
                "{}{constants:?}{:?}",
                text::print(&body, self.registry),
                is_nested.then_some(types)
            ),
        );
        if let Some(name) = self.bodies.get(&key) {
            return Ok(name.clone());
        }
        let earlier = self
            .bodies
            .keys()
            .filter(|(other, _)| *other == node.op)
            .count();
        let name = OpName {
            overload: (earlier > 0).then(|| format!("v{}", earlier + 1).into()),
            ..node.op.clone()
        };
        self.bodies.insert(key, name.clone());

        let ids: Vec<_> = body
            .values
            .into_iter()
            .map(|value| graph.push_value(value))
            .collect();
        self.facts.extend(facts);
        let Block {
            inputs,
            nodes,
            outputs,
            ..
        } = &mut body.main;
        let slots = nodes.iter_mut().flat_map(|inner| {
            inner
                .operands
                .iter_mut()
                .chain(&mut inner.results)
                .flatten()
        });
        slots
            .chain(inputs)
            .chain(outputs)
            .for_each(|value| *value = ids[value.index()]);
        let attributes = op.signature().slots[op.signature().operand_count()..]
            .iter()
            .map(|slot| (slot.name.clone(), None))
            .collect();
        graph.opsets.entry(String::new()).or_insert(body.opsets[""]);
        graph.functions.push(Function {
            op: name.clone(),
            attributes,
            opsets: body.opsets,
            body: body.main,
        });
        Ok(name)
    }
}
