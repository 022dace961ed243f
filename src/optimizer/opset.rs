//! Raising a model's opset.
//!
//! The graph holds slots in no opset's particular form, so only what a version number implies has
//! to be written out: the defaults that have changed since.

use crate::error::{Error, Result, ensure};
use crate::ir::{Block, Graph, Node};
use crate::ops::{self, Call, Fact, NEWEST_OPSET, Registry};

pub fn raise(graph: &mut Graph, to: i64, registry: &Registry) -> Result<()> {
    let from = graph.opset();
    ensure!(
        to <= NEWEST_OPSET,
        "opset {to} is newer than the newest known, {NEWEST_OPSET}"
    );
    ensure!(
        to >= from,
        "the model's opset is {from}; it can be raised, but not lowered to {to}"
    );
    if to == from {
        return Ok(());
    }
    let facts = ops::infer_values(graph, registry).facts;
    let (mut main, mut functions) = (graph.main.clone(), graph.functions.clone());
    raise_block(graph, &mut main, &facts, (from, to), registry)?;
    for function in functions.iter_mut() {
        let from = function.opset(from);
        raise_block(graph, &mut function.body, &facts, (from, to), registry)?;
        function.opsets.insert(String::new(), to);
    }
    (graph.main, graph.functions) = (main, functions);
    graph.opsets.insert(String::new(), to);
    Ok(())
}

fn raise_block(
    graph: &Graph,
    block: &mut Block,
    facts: &[Fact],
    (from, to): (i64, i64),
    registry: &Registry,
) -> Result<()> {
    for node in block.nodes.iter_mut() {
        node.subgraphs_mut()
            .try_for_each(|inner| raise_block(graph, inner, facts, (from, to), registry))?;
        if node.op.domain.is_empty() && graph.function(&node.op).is_none() {
            let raised = raise_node(node, facts, (from, to), registry);
            raised.map_err(|error| {
                error.within(format_args!(
                    "{} keeps the model from opset {to}",
                    graph.describe(node)
                ))
            })?;
        }
    }
    Ok(())
}

fn raise_node(
    node: &mut Node,
    facts: &[Fact],
    (from, to): (i64, i64),
    registry: &Registry,
) -> Result<()> {
    let op = registry
        .get(&node.op, from)
        .ok_or_else(|| Error::new(format!("its meaning in opset {from} is not known")))?;
    let signature = op.signature();
    if signature.is_unchanged(from, to) {
        return Ok(());
    }
    let mut call = ops::bind(
        &op,
        from,
        node,
        |value| facts[value.index()].clone(),
        Fact::constant,
    )?;
    for (index, slot) in signature.slots.iter().enumerate() {
        let old = signature
            .default(index, from)
            .filter(|&old| signature.default(index, to) != Some(old));
        if let Some(old) = old.filter(|_| !call.has(index)) {
            node.attributes
                .insert(slot.name.clone(), slot.attribute(old)?);
            call.args[index] = ops::Arg::One(old.clone().into());
        }
    }
    let raised = Call {
        opset: to,
        ..call.clone()
    };
    ensure!(
        ops::is_portable(&call) == ops::is_portable(&raised),
        "the operator's meaning has changed since opset {from}"
    );
    ops::writable(&raised)
}
