//! Between the nodes of a graph and calls, and between a call and how an opset stores it.

use indexmap::IndexMap;

use super::call::Stop;
use super::evaluate::numbers;
use super::inference::result_dtype;
use super::signature::{Place, Storage};
use super::{Arg, Argument, Arity, Call, Fact, Op, Registry, SlotKind, is_default};
use crate::error::{Error, Result, bail, ensure};
use crate::ir::{Attribute, DType, Graph, Node, Tensor, ValueId};

/// Puts a node's operands and attributes into their slots. Subgraphs are left out.
pub fn bind<T>(
    op: &Op,
    opset: i64,
    node: &Node,
    mut get: impl FnMut(ValueId) -> T,
    mut literal: impl FnMut(Tensor) -> T,
) -> Result<Call<T>> {
    let signature = op.signature();
    let mut call = Call::new(op.clone(), opset);
    let mut operands = &node.operands[..];
    for (slot, arg) in (signature.slots.iter().zip(&mut call.args)).take(signature.operand_count())
    {
        if slot.arity == Arity::Variadic {
            let all = std::mem::take(&mut operands).iter();
            let Some(values) = all.map(|id| id.map(&mut get)).collect() else {
                bail!("no member of `{}` may be left out", slot.name);
            };
            *arg = Arg::Many(values);
        } else if let Some(Some(id)) = operands.split_off_first() {
            *arg = Arg::One(get(*id));
        }
    }
    ensure!(
        operands.iter().all(Option::is_none),
        "{op} takes at most {} operands, not {}",
        signature.operand_count(),
        node.operands.len()
    );
    for (name, attribute) in &node.attributes {
        let Some(slot) = signature.slot(name) else {
            let names = signature.slots.iter().map(|slot| &slot.name);
            return Err(
                Error::new(format!("{op} has no attribute `{name}`")).suggesting(name, names)
            );
        };
        ensure!(call.args[slot].is_absent(), "`{name}` is given twice");
        let kind = signature.slots[slot].kind;
        match (attribute.to_tensor(), attribute, kind) {
            (_, Attribute::Graph(_), SlotKind::Graph) => {}
            (Some(value), ..) if kind != SlotKind::Graph => {
                call.args[slot] = Arg::One(literal(value))
            }
            _ => bail!("`{name}` must be {}", kind.describe()),
        }
    }
    call.results = node.results.len();
    while call.results > *signature.results.end() && node.results[call.results - 1].is_none() {
        call.results -= 1;
    }
    ensure!(
        signature.results.contains(&call.results),
        "{op} cannot have {} results",
        call.results
    );
    Ok(call)
}

/// Whether the call can be written in its opset; the error says what prevents it.
pub fn writable(call: &Call<Fact>) -> Result<()> {
    let signature = call.op.signature();
    if call.op.meaning().is_some() {
        for (slot, arg) in signature.slots.iter().zip(&call.args) {
            for fact in arg
                .as_slice()
                .iter()
                .filter(|_| slot.kind != SlotKind::Operand)
            {
                stored_attribute(&slot.name, slot.kind, fact)?;
            }
        }
        return Ok(());
    }
    let (op, opset) = (&call.op, call.opset);
    let Some(version) = signature.version(opset) else {
        bail!("opset {opset} has no {op}");
    };
    ensure!(
        version.results.contains(&call.results),
        "{op} cannot have {} results in opset {opset}",
        call.results
    );
    for (result, parameter) in version.result_types.iter().enumerate().take(call.results) {
        if let Some(dtype) = result_dtype(call, result)? {
            ensure!(
                parameter.allows(dtype),
                "{op} cannot give {dtype} in opset {opset}"
            );
        }
    }
    let call = &completed(call)?;
    for (slot, place) in version.places.iter().enumerate() {
        let name = &signature.slots[slot].name;
        match (place, call.all(slot)) {
            (None, _) => {
                ensure!(
                    is_default(call, slot),
                    "{op} has no `{name}` in opset {opset}"
                );
            }
            (
                Some(Place {
                    storage: Storage::Attribute(_, SlotKind::Graph, _),
                    ..
                }),
                _,
            ) => {}
            (Some(place), []) => {
                ensure!(
                    place.arity != Arity::Required,
                    "{op} needs `{name}` in opset {opset}"
                );
            }
            (
                Some(Place {
                    storage: Storage::Attribute(_, kind, _),
                    ..
                }),
                [fact, ..],
            ) => {
                stored_attribute(name, *kind, fact)?;
            }
            (
                Some(Place {
                    storage: Storage::Operand(_, parameter),
                    ..
                }),
                facts,
            ) => {
                let is_cast = |fact: &&Fact| signature.has_moved(slot) && fact.tensor().is_some();
                for dtype in facts
                    .iter()
                    .filter(|f| !is_cast(f))
                    .filter_map(|f| f.ty.dtype())
                {
                    ensure!(
                        parameter.allows(dtype),
                        "`{name}` of {op} cannot be {dtype} in opset {opset}"
                    );
                    let first = call.dtype(0).ok().filter(|_| {
                        parameter.is_shared() && version.parameter(0) == Some(*parameter)
                    });
                    ensure!(
                        first.is_none_or(|first| first == dtype),
                        "`{name}` of {op} must have the type of its first operand in opset {opset}"
                    );
                }
            }
        }
    }
    Ok(())
}

/// What a file states of a new call in its normal form, beyond the slots that differ from their
/// defaults. Engines have defaults of their own, and are tested on what exporters write.
pub fn stated_slots(call: &Call<Fact>, is_default: impl Fn(usize) -> bool) -> Vec<(usize, Tensor)> {
    let (definition, mut exported) = (call.op.definition(), call.clone());
    if let Some(restate) = definition.as_exported {
        // What cannot be proved is left as it is.
        let _ = restate(&mut exported);
    }
    let stated = |slot: usize| {
        call.op.signature().place(slot, call.opset)?;
        let value = exported.get(slot)?.tensor()?;
        let is_implied = is_default(slot) && !definition.tacit.contains(&call.slot_name(slot));
        let is_stated = is_implied && value.size() > 0 || exported.args[slot] != call.args[slot];
        is_stated.then(|| (slot, value.clone()))
    };
    (0..call.args.len()).filter_map(stated).collect()
}

/// Moves each slot of a standard operator's node to where `opset` stores it.
///
/// A node that this crate does not understand is left as it is.
pub fn spell(graph: &mut Graph, node: &mut Node, opset: i64) -> Result<()> {
    let Some(op) = Registry::default().get(&node.op, opset) else {
        return Ok(());
    };
    let fact = |id: ValueId| match &graph[id].constant {
        Some(tensor) => Fact::constant(tensor.clone()),
        None => Fact::of(graph[id].ty.clone()),
    };
    let (signature, Ok(sourced)) = (
        op.signature(),
        bind(
            &op,
            opset,
            node,
            |id| (Some(id), fact(id)),
            |value| (None, value.into()),
        ),
    ) else {
        // A node in a function may refer to its caller's attributes, and then cannot be bound.
        rearrange(node, moved_operands(&op, opset).into_iter());
        return Ok(());
    };
    let mut given = sourced.map(|(_, fact)| fact.clone());
    for (slot, value) in node.stated.iter().flatten() {
        given.set(*slot, value.clone());
    }
    let call = completed(&given)?;

    let mut operands: Vec<Option<ValueId>> = Vec::new();
    let mut attributes: IndexMap<String, Attribute> = node.attributes.clone();
    for slot in 0..call.args.len() {
        let name = call.slot_name(slot);
        let storage = signature.place(slot, opset).map(|place| &place.storage);
        let stored_name = match storage {
            Some(Storage::Attribute(_, SlotKind::Graph, _)) => continue,
            Some(Storage::Attribute(stored, ..)) if call.has(slot) => Some(*stored),
            _ => None,
        };
        attributes.retain(|key, _| signature.slot(key) != Some(slot) || stored_name == Some(key));
        match (storage, call.get(slot)) {
            (_, None) => {}
            (None, _) => {
                ensure!(
                    is_default(&call, slot),
                    "{op} has no `{name}` in opset {opset}"
                );
            }
            (Some(Storage::Attribute(stored, kind, _)), Some(fact)) => {
                attributes.insert((*stored).to_owned(), stored_attribute(name, *kind, fact)?);
            }
            (Some(Storage::Operand(position, _)), _) => {
                operands.resize(operands.len().max(position + call.all(slot).len()), None);
                for (member, fact) in call.all(slot).iter().enumerate() {
                    let source = sourced.all(slot).get(member);
                    let kept = source.filter(|source| source.1 == *fact).and_then(|s| s.0);
                    operands[position + member] = Some(match kept {
                        Some(id) => id,
                        None => graph.add_constant(name, stored_operand(&call, slot, fact)?),
                    });
                }
            }
        }
    }
    let given_count = node.operands.iter().rposition(Option::is_some);
    if operands != node.operands[..given_count.map_or(0, |last| last + 1)] {
        node.operands = operands;
    }
    node.attributes = attributes;
    Ok(())
}

/// Moves the operands of a node read from `opset` to the positions of the newest opset.
pub fn unspell(node: &mut Node, opset: i64) {
    if let Some(op) = Registry::default().get(&node.op, opset) {
        let moves = moved_operands(&op, opset);
        rearrange(node, moves.iter().map(|&(slot, stored)| (stored, slot)));
    }
}

/// The slot and stored position of each operand for which the two differ.
fn moved_operands(op: &Op, opset: i64) -> Vec<(usize, usize)> {
    let signature = op.signature();
    let moved = |slot| match signature.place(slot, opset)?.storage {
        Storage::Operand(position, _) if position != slot => Some((slot, position)),
        _ => None,
    };
    (0..signature.operand_count()).filter_map(moved).collect()
}

fn rearrange(node: &mut Node, moves: impl Iterator<Item = (usize, usize)>) {
    let take = |(from, to): (usize, usize)| Some((to, node.operands.get_mut(from)?.take()?));
    let taken: Vec<_> = moves.filter_map(take).collect();
    for &(to, id) in &taken {
        node.operands.resize(node.operands.len().max(to + 1), None);
        node.operands[to] = Some(id);
    }
    while !taken.is_empty() && node.operands.last() == Some(&None) {
        node.operands.pop();
    }
}

fn completed(call: &Call<Fact>) -> Result<Call<Fact>> {
    let mut call = call.clone();
    match call
        .op
        .definition()
        .complete
        .map(|complete| complete(&mut call))
    {
        Some(Err(Stop::Invalid(error))) => Err(error),
        _ => Ok(call),
    }
}

fn stored_attribute(name: &str, kind: SlotKind, fact: &Fact) -> Result<Attribute> {
    let Some(value) = fact.tensor() else {
        bail!("`{name}` is an attribute in this opset, so it must be a constant");
    };
    if kind == SlotKind::Float && value.dtype() == DType::F64 {
        let rounded = numbers::cast(&numbers::cast(value, DType::F32)?, DType::F64)?;
        ensure!(
            rounded == *value,
            "`{name}` would lose precision as an attribute"
        );
    }
    kind.attribute(value)
        .map_err(|error| error.within(format_args!("`{name}`")))
}

/// A constant that was an attribute, in the element type that its position requires.
fn stored_operand(call: &Call<Fact>, slot: usize, fact: &Fact) -> Result<Tensor> {
    let signature = call.op.signature();
    let Some(value) = fact.tensor() else {
        bail!("`{}` is not a constant", call.slot_name(slot));
    };
    let parameter = |slot| signature.version(call.opset)?.parameter(slot);
    let is_tied = parameter(slot) == parameter(0);
    if !is_tied && parameter(slot).is_some_and(|own| own.allows(value.dtype())) {
        return Ok(value.clone());
    }
    let first = |other| call.dtype(other).ok().filter(|_| other == 0);
    numbers::cast(
        value,
        signature
            .literal_dtype(slot, first)
            .unwrap_or(value.dtype()),
    )
}

/// A call as a node that has no results yet. `operand` gives the value of each of its operands.
pub fn node_of<T: Argument>(
    call: &Call<T>,
    mut operand: impl FnMut(&T) -> Option<ValueId>,
) -> Result<Node> {
    let mut node = Node {
        op: call.op.name().clone(),
        ..Node::default()
    };
    for (slot, arg) in call.op.signature().slots.iter().zip(&call.args) {
        if slot.kind == SlotKind::Operand && arg.is_absent() {
            node.operands.push(None);
        }
        for value in arg.as_slice() {
            match (slot.kind, value.as_tensor()) {
                (SlotKind::Operand, _) => node.operands.push(operand(value)),
                (_, Some(tensor)) => drop(
                    node.attributes
                        .insert(slot.name.clone(), slot.attribute(tensor)?),
                ),
                (_, None) => bail!("`{}` of {} must be a constant", slot.name, call.op),
            }
        }
    }
    while node.operands.pop_if(|operand| operand.is_none()).is_some() {}
    Ok(node)
}
