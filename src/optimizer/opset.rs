//! Raising a model's opset.
//!
//! The graph holds slots in no opset's particular form, so only what a version number implies has
//! to be written out: the defaults that have changed since.

use rustc_hash::FxHashSet;

use crate::error::{Error, ErrorKind, Result, ensure};
use crate::ir::{Block, Graph, Node, ValueId};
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
    let blocks = graph.bodies().flat_map(|(body, _)| body.all_blocks());
    let read = blocks.flat_map(|block| {
        let operands = block
            .nodes
            .iter()
            .flat_map(|node| node.operands.iter().flatten());
        operands.copied().chain(block.kept())
    });
    let values = &Values {
        facts,
        read: read.collect(),
    };
    raise_block(graph, &mut main, values, (from, to), registry)?;
    for function in functions.iter_mut() {
        let from = function.opset(from);
        raise_block(graph, &mut function.body, values, (from, to), registry)?;
        function.opsets.insert(String::new(), to);
    }
    (graph.main, graph.functions) = (main, functions);
    graph.opsets.insert(String::new(), to);
    Ok(())
}

struct Values {
    facts: Vec<Fact>,
    read: FxHashSet<ValueId>,
}

fn raise_block(
    graph: &Graph,
    block: &mut Block,
    values: &Values,
    (from, to): (i64, i64),
    registry: &Registry,
) -> Result<()> {
    for node in block.nodes.iter_mut() {
        node.subgraphs_mut()
            .try_for_each(|inner| raise_block(graph, inner, values, (from, to), registry))?;
        if node.op.domain.is_empty() && graph.function(&node.op).is_none() {
            let raised = raise_node(node, values, (from, to), registry);
            raised.map_err(|error| {
                error
                    .within(format_args!(
                        "{} keeps the model from opset {to}",
                        graph.describe(node)
                    ))
                    .of_kind(ErrorKind::Unsupported)
            })?;
        }
    }
    Ok(())
}

fn raise_node(
    node: &mut Node,
    values: &Values,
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
        |value| values.facts[value.index()].clone(),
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
    let [old, new] = [&call, &raised].map(|call| ops::infer(call).unwrap_or_default());
    for ((result, old), new) in node.results.iter().zip(old).zip(new) {
        ensure!(
            old.ty.dtype() == new.ty.dtype() || result.is_none_or(|id| !values.read.contains(&id)),
            "one of its results has had another element type since opset {from}"
        );
    }
    ops::writable(&raised)
}
