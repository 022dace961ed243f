//! Moving a model to another opset.
//!
//! The graph holds slots in no opset's particular form, so only what a version number implies has
//! to be written out: the defaults that differ. On the way down, a search comes first in which the
//! target lacks whatever the older opset does, so that the lowering rules spell it out.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use crate::error::{Error, ErrorKind, Result, counted, ensure};
use crate::formats::{onnx, text};
use crate::ir::{Block, Graph, Node, Type, ValueId};
use crate::ops::{self, Call, Fact, NEWEST_OPSET, OLDEST_OPSET, Registry};

/// Older opsets lack too much of what the lowering rules write.
const OLDEST_TO_LOWER_TO: i64 = 11;
/// How many of the nodes that fail for one reason a refusal names.
const MOST_NAMED: usize = 5;

/// Refuses an opset to which no model of this one could go.
pub fn check(from: i64, to: i64) -> Result<()> {
    ensure!(
        to <= NEWEST_OPSET,
        "opset {to} is newer than the newest known, {NEWEST_OPSET}"
    );
    ensure!(
        to >= from.min(OLDEST_TO_LOWER_TO),
        "the model's opset is {from}, and cannot be lowered to {to}: the limit is {OLDEST_TO_LOWER_TO}"
    );
    Ok(())
}

/// What the summary says of a model whose standard operators are all unknown.
pub fn remark(graph: &Graph) -> Option<String> {
    let opset = graph.opset();
    let age = match opset {
        1..OLDEST_OPSET => "old",
        _ if opset > NEWEST_OPSET => "new",
        _ => return None,
    };
    Some(format!(
        "opset {opset} is too {age} for its operators to be known, so no rule applies to them; \
         those of opsets {OLDEST_OPSET} to {NEWEST_OPSET} are"
    ))
}

/// Restates each node for an opset, or lists those that it has no form for.
pub fn restate(graph: &mut Graph, to: i64, registry: &Registry) -> Result<()> {
    let from = graph.opset();
    if to == from {
        return Ok(());
    }
    let blocks = graph.bodies().flat_map(|(body, _)| body.all_blocks());
    let read = blocks.flat_map(|block| {
        let operands = block
            .nodes
            .iter()
            .flat_map(|node| node.operands.iter().flatten());
        operands.copied().chain(block.kept())
    });
    let mut mover = Mover {
        graph,
        registry,
        to,
        facts: ops::infer_values(graph, registry).facts,
        read: read.collect(),
        obstacles: IndexMap::new(),
    };
    let (mut main, mut functions) = (graph.main.clone(), graph.functions.clone());
    mover.block(&mut main, from);
    for function in functions.iter_mut() {
        let from = function.opset(from);
        mover.block(&mut function.body, from);
        function.opsets.insert(String::new(), to);
    }
    mover.refusal().map_or(Ok(()), Err)?;
    (graph.main, graph.functions) = (main, functions);
    graph.opsets.insert(String::new(), to);
    if to < from {
        onnx::forget_version(graph);
    }
    Ok(())
}

struct Mover<'a> {
    graph: &'a Graph,
    registry: &'a Registry,
    to: i64,
    facts: Vec<Fact>,
    read: FxHashSet<ValueId>,
    /// The nodes that cannot move, by the reason.
    obstacles: IndexMap<String, Vec<String>>,
}

impl Mover<'_> {
    fn block(&mut self, block: &mut Block, from: i64) {
        for node in &mut block.nodes {
            node.subgraphs_mut()
                .for_each(|inner| self.block(inner, from));
            let is_standard = node.op.domain.is_empty() && self.graph.function(&node.op).is_none();
            if is_standard && let Err(error) = self.node(node, from) {
                let alike = self
                    .obstacles
                    .entry(error.message().to_owned())
                    .or_default();
                alike.push(self.graph.describe(node));
            }
        }
    }

    fn node(&self, node: &mut Node, from: i64) -> Result<()> {
        let unknown = || Error::new(format!("its meaning in opset {from} is not known"));
        let op = self.registry.get(&node.op, from).ok_or_else(unknown)?;
        if op.signature().is_unchanged(from, self.to) {
            return Ok(());
        }
        let bound =
            |node: &Node| ops::bind(&op, from, node, |value| self.stored(value), Fact::constant);
        let mut call = bound(node)?;
        // The search has judged the normal form, which may do without what the node says.
        if self.to < from && !ops::has_each_slot_in(&call, self.to) {
            put_in_normal_form(node, &call)?;
            call = bound(node)?;
        }
        let moved = ops::in_opset(&call, self.to)?;
        for (index, slot) in op.signature().slots.iter().enumerate() {
            if let (false, Ok(default)) = (call.has(index), moved.tensor(index)) {
                node.attributes
                    .insert(slot.name.clone(), slot.attribute(default)?);
            }
        }
        // An operand that is left out may have no position in the other opset.
        while node.operands.pop_if(|operand| operand.is_none()).is_some() {}
        let [old, new] = [&call, &moved].map(|call| ops::infer(call).unwrap_or_default());
        for ((result, old), new) in node.results.iter().zip(old).zip(new) {
            ensure!(
                old.ty.dtype() == new.ty.dtype()
                    || result.is_none_or(|id| !self.read.contains(&id)),
                "one of its results has another element type in opset {}",
                self.to
            );
        }
        let passed = node.subgraphs().flat_map(|block| &block.outputs);
        for ty in passed.map(|id| &self.facts[id.index()].ty) {
            let since = first_opset_to_pass(ty).min(from);
            ensure!(
                since <= self.to,
                "a subgraph can give {ty} only from opset {since} on"
            );
        }
        Ok(())
    }

    /// What a writer knows of a value: only one that is stored can become an attribute.
    fn stored(&self, value: ValueId) -> Fact {
        match &self.graph[value].constant {
            Some(tensor) => Fact::constant(tensor.clone()),
            None => Fact::of(self.facts[value.index()].ty.clone()),
        }
    }

    fn refusal(&self) -> Option<Error> {
        let note = |(reason, nodes): (&String, &Vec<String>)| {
            let named = nodes
                .iter()
                .take(MOST_NAMED)
                .map(|node| text::printable(node));
            let others = nodes
                .len()
                .checked_sub(MOST_NAMED)
                .filter(|&count| count > 0);
            let lines = named.chain(others.map(|count| format!("and {count} more")));
            format!(
                "{}:\n  {}",
                text::printable(reason),
                Vec::from_iter(lines).join("\n  ")
            )
        };
        let count: usize = self.obstacles.values().map(Vec::len).sum();
        let verb = if count == 1 { "keeps" } else { "keep" };
        let message = format!(
            "{} {verb} the model from opset {}",
            counted(count, "node"),
            self.to
        );
        let error = Error::new(message).with_notes(self.obstacles.iter().map(note));
        (count > 0).then(|| error.of_kind(ErrorKind::Unsupported))
    }
}

fn put_in_normal_form(node: &mut Node, call: &Call<Fact>) -> Result<()> {
    let (signature, mut normal) = (call.op.signature(), call.clone());
    ops::normalize(&mut normal);
    for (index, slot) in signature.slots.iter().enumerate() {
        if normal.args[index] == call.args[index] {
            continue;
        }
        if index < signature.operand_count()
            && let Some(operand) = node.operands.get_mut(index)
        {
            *operand = None;
        }
        node.attributes
            .retain(|name, _| signature.slot(name) != Some(index));
        if let Ok(value) = normal.tensor(index)
            && signature.default(index, call.opset) != Some(value)
        {
            node.attributes
                .insert(slot.name.clone(), slot.attribute(value)?);
        }
    }
    Ok(())
}

/// The first opset in which `If` and `Loop` pass on a value of this type.
fn first_opset_to_pass(ty: &Type) -> i64 {
    match ty {
        Type::Sequence(_) => 13,
        Type::Optional(_) => 16,
        _ => OLDEST_OPSET,
    }
}
