//! Lets one function serve all calls of a declared operator, by taking from each call what the
//! body only passes on.

use super::proto::kind;
use crate::error::Result;
use crate::ir::{Attribute, Graph, Node, Type, ValueId};
use crate::ops::{self, Op, Passed, SlotKind};

/// Gives a body, written for this call, an input for each operand that the call leaves out, and
/// references to the call's attributes. The call then states all that the body refers to.
pub fn generalize(body: &mut Graph, call: &mut Node, op: &Op) -> Result<()> {
    let (signature, opset) = (op.signature(), body.opset());
    let omitted = add_omitted_inputs(body, call, op);
    let passed = (op.meaning()).map_or(Vec::new(), |meaning| meaning.passed(signature));
    let mut nodes = std::mem::take(&mut body.main.nodes);
    for node in &mut nodes {
        // A declared operator in the body needs values, to have a function written for it in turn.
        let is_own = |own: &&Passed| *own.to.name() == node.op && own.to.meaning().is_none();
        let own = Vec::from_iter(passed.iter().filter(is_own));
        if own.is_empty() {
            continue;
        }
        // A node with references cannot be spelled any more.
        ops::spell(body, node, opset)?;
        ops::unspell(node, opset);
        node.stated = None;
        for passed in own {
            let is_attribute = passed.to.signature().is_attribute(passed.inner_slot, opset);
            match omitted.iter().find(|(slot, _)| *slot == passed.slot) {
                Some(&(_, input)) if !is_attribute => pass_operand(node, passed, input),
                _ if passed.slot >= signature.operand_count() => {
                    pass_attribute(node, call, op, passed, opset);
                }
                _ => {}
            }
        }
        node.attributes.sort_keys();
    }
    body.main.nodes = nodes;
    Ok(())
}

/// Each with its slot.
fn add_omitted_inputs(body: &mut Graph, call: &Node, op: &Op) -> Vec<(usize, ValueId)> {
    let slots = op.signature().slots.iter().enumerate();
    let is_omitted = |(position, slot): &(usize, &ops::Slot)| {
        slot.kind == SlotKind::Operand
            && slot.arity != ops::Arity::Variadic
            && call.operands.get(*position).is_none_or(Option::is_none)
    };
    let add = |(position, slot): (usize, &ops::Slot)| {
        let input = body.add_value(&slot.name, Type::Unknown);
        body.main.inputs.insert(position, input);
        (position, input)
    };
    slots.filter(is_omitted).map(add).collect()
}

fn pass_operand(node: &mut Node, passed: &Passed, input: ValueId) {
    if passed.inner_slot < passed.to.signature().operand_count() {
        let count = node.operands.len().max(passed.inner_slot + 1);
        node.operands.resize(count, None);
        node.operands[passed.inner_slot].get_or_insert(input);
    }
}

fn pass_attribute(
    node: &mut Node,
    call: &mut Node,
    op: &Op,
    passed: &Passed,
    opset: i64,
) -> Option<()> {
    let (slot, inner) = (&op.signature().slots[passed.slot], passed.to.signature());
    let (name, kind) = (
        &inner.slots[passed.inner_slot].name,
        inner.stored_kind(passed.inner_slot, opset)?,
    );
    let code = code_of(kind).filter(|&code| code_of(slot.kind) == Some(code))?;
    let has_own_name = |key: &String| key == name || inner.slot(key) != Some(passed.inner_slot);
    node.attributes.keys().all(has_own_name).then_some(())?;
    let stated = node.attributes.get(name).cloned();
    let value = match passed.is_rest {
        // The body's call is in its normal form, and the caller takes that over whole.
        true => stated,
        false => {
            let given = (call.attributes.get(&slot.name))
                .map_or(slot.default.clone(), Attribute::to_tensor)?;
            let own = stated.map_or(inner.default(passed.inner_slot, opset).cloned(), |own| {
                own.to_tensor()
            })?;
            (own == given).then_some(())?;
            Some(slot.attribute(&given).ok()?)
        }
    };
    match value {
        Some(value) => call.attributes.insert(slot.name.clone(), value),
        None => call.attributes.shift_remove(&slot.name),
    };
    (node.attributes).insert(name.clone(), Attribute::Reference(slot.name.clone(), code));
    Some(())
}

fn code_of(slot: SlotKind) -> Option<i32> {
    Some(match slot {
        SlotKind::Int | SlotKind::Type => kind::INT,
        SlotKind::Ints => kind::INTS,
        SlotKind::Float => kind::FLOAT,
        SlotKind::Floats => kind::FLOATS,
        SlotKind::String => kind::STRING,
        SlotKind::Strings => kind::STRINGS,
        SlotKind::Operand | SlotKind::Tensor | SlotKind::Graph => return None,
    })
}
