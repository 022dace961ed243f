//! From the chosen nodes of an e-graph back to a block.
//!
//! A node that survives is written as the block had it, and a value keeps its name if anything
//! still computes it.

use egg::Id;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Head, Lowered, Scope, Selection, View, lineage};
use crate::error::{Error, Result};
use crate::formats::onnx;
use crate::ir::{Block, Graph, Node, OpName, Tensor, Type, ValueId};
use crate::ops::{self, Arg, Fact, SlotKind};

/// The new contents of a block.
pub struct Raised {
    pub nodes: Vec<Node>,
    /// The e-node behind each of the first nodes. The rest are the `Identity`s of outputs.
    pub order: Vec<Id>,
    /// The positions of the lowered nodes that are gone.
    pub removed: Vec<usize>,
    /// Whether a node has come or gone.
    pub is_changed: bool,
}

/// Does all that [`raise`] would, if it has raised the block before and the block has no subgraphs,
/// provided that the selection is the block as it stands. Says whether it is.
pub fn keep_unchanged(
    graph: &mut Graph,
    block: &Block,
    lowered: &Lowered,
    selection: &Selection,
) -> bool {
    let view = View(&lowered.egraph);
    let is_operator =
        |&&node: &&Id| matches!(view.node(node).head, Head::Call { .. } | Head::Opaque(_));
    let is_unchanged = lowered.inlined.is_empty()
        && selection.nodes.iter().filter(is_operator).count() == lowered.nodes.len()
        && (0..lowered.nodes.len()).all(|position| is_kept(lowered, selection, position));
    if is_unchanged {
        let outputs: FxHashSet<_> = block.kept().collect();
        for &(node, id) in &lowered.nodes {
            for value in node.results.iter().flatten() {
                if let Some(&class) = lowered.classes.get(value) {
                    retype(
                        &mut graph[*value].ty,
                        view,
                        id,
                        class,
                        outputs.contains(value),
                    );
                }
            }
        }
    }
    is_unchanged
}

fn is_kept(lowered: &Lowered, selection: &Selection, position: usize) -> bool {
    let (view, id) = (View(&lowered.egraph), lowered.nodes[position].1);
    view.notes(id).origin == Some(position as u32) && selection.chosen(view, id) == Some(id)
}

/// Gives a node's result its inferred type, unless the model's own word on it counts.
fn retype(ty: &mut Type, view: View, node: Id, class: Id, is_output: bool) {
    let is_declared = is_output || !view.op(node).is_some_and(|(op, _)| op.can_infer());
    if !is_declared || *ty == Type::Unknown {
        *ty = view.fact(class).ty.without_fresh_symbols();
    }
}

pub fn raise(
    graph: &mut Graph,
    block: &Block,
    lowered: &Lowered,
    selection: &Selection,
    scope: &mut Scope,
) -> Result<Raised> {
    let view = View(&lowered.egraph);
    let kept: Vec<_> = block.kept().collect();
    let mut raising = Raising {
        graph,
        lowered,
        selection,
        view,
        scope,
        outputs: kept.iter().copied().collect(),
        has_notes: lowered
            .nodes
            .iter()
            .any(|(node, _)| !node.notes.encoded.is_empty()),
        names: FxHashMap::with_capacity_and_hasher(lowered.classes.len(), FxBuildHasher),
        producers: FxHashMap::with_capacity_and_hasher(lowered.nodes.len(), FxBuildHasher),
        values: FxHashMap::with_capacity_and_hasher(selection.nodes.len(), FxBuildHasher),
    };
    raising.choose_names(&kept);
    let order = raising.order();
    let mut nodes: Vec<_> = order
        .iter()
        .map(|&node| raising.node(node))
        .collect::<Result<_>>()?;
    name_after_readers(&mut nodes);
    for &output in &kept {
        nodes.extend(raising.output(output)?);
    }
    let copies: FxHashSet<_> = nodes[order.len()..]
        .iter()
        .map(|node| &node.results)
        .collect();
    let is_gone = |&position: &usize| {
        let node = lowered.nodes[position].0;
        let is_copy = node.op.is("Identity") && copies.contains(&node.results);
        !(is_copy || is_kept(lowered, selection, position))
    };
    let removed: Vec<_> = (0..lowered.nodes.len()).filter(is_gone).collect();
    let has_new = order.iter().any(|&node| view.notes(node).origin.is_none());
    Ok(Raised {
        is_changed: has_new || !removed.is_empty() || !lowered.inlined.is_empty(),
        nodes,
        order,
        removed,
    })
}

struct Raising<'a, 'r> {
    graph: &'a mut Graph,
    lowered: &'a Lowered<'a>,
    selection: &'a Selection,
    view: View<'a>,
    scope: &'a mut Scope<'r>,
    outputs: FxHashSet<ValueId>,
    /// Whether any node has something for those that replace it to inherit.
    has_notes: bool,
    /// The value of the block that lends each class its name.
    names: FxHashMap<Id, ValueId>,
    /// The node that made each value of the block.
    producers: FxHashMap<ValueId, &'a Node>,
    values: FxHashMap<Id, ValueId>,
}

impl<'a> Raising<'a, '_> {
    fn choose_names(&mut self, outputs: &[ValueId]) {
        let Lowered { nodes, classes, .. } = self.lowered;
        let results = |&(node, _): &(&'a Node, Id)| node.results.iter().flatten().copied();
        for made in nodes {
            self.producers
                .extend(results(made).map(|value| (value, made.0)));
        }
        let survivors = self
            .selection
            .nodes
            .iter()
            .filter_map(|&node| self.view.notes(node).origin);
        let survivors = survivors.flat_map(|origin| results(&nodes[origin as usize]));
        let is_computed = |class: Id| {
            let chosen = self.selection.chosen(self.view, class);
            chosen.is_some_and(|node| self.view.op(node).is_some())
        };
        let constants = classes
            .iter()
            .filter(|&(&value, &class)| self.graph[value].constant.is_some() && !is_computed(class))
            .map(|(&value, _)| value);
        let by_preference = constants
            .chain(outputs.iter().copied())
            .chain(survivors)
            .chain(nodes.iter().flat_map(results));
        for value in by_preference {
            if let Some(&class) = classes.get(&value) {
                self.names.entry(self.view.find(class)).or_insert(value);
            }
        }
    }

    /// The chosen operators in the block's order, each new one just before its first reader.
    fn order(&self) -> Vec<Id> {
        let (mut order, mut seen) = (Vec::new(), vec![false; self.view.0.nodes().len()]);
        let mut pending: Vec<_> = self
            .selection
            .nodes
            .iter()
            .rev()
            .map(|&node| (node, false))
            .collect();
        while let Some((node, is_ready)) = pending.pop() {
            if is_ready {
                order.push(node);
            } else if !std::mem::replace(&mut seen[usize::from(node)], true) {
                if matches!(
                    self.view.node(node).head,
                    Head::Call { .. } | Head::Opaque(_)
                ) {
                    pending.push((node, true));
                }
                let first = pending.len();
                let operands = self
                    .view
                    .reads(node)
                    .filter_map(|class| self.selection.chosen(self.view, class));
                pending.extend(operands.map(|operand| (operand, false)));
                pending[first..].reverse();
            }
        }
        order
    }

    fn node(&mut self, id: Id) -> Result<Node> {
        let origin = self
            .view
            .notes(id)
            .origin
            .map(|position| self.lowered.nodes[position as usize].0);
        let count = self
            .view
            .op(id)
            .map_or(origin.map_or(0, |node| node.results.len()), |(_, count)| {
                count
            });
        let results: Vec<_> = (0..count)
            .map(|result| self.result(id, result, origin))
            .collect();
        let mut node =
            match origin.filter(|node| node.reads().all(|value| self.is_available(id, value))) {
                Some(node) => self.reconnected(node)?,
                None => {
                    let replaced = results
                        .iter()
                        .flatten()
                        .find_map(|value| self.producers.get(value).copied());
                    let mut sources = lineage::sources(self.lowered, id)
                        .chain(replaced)
                        .peekable();
                    let mut node = self.written(id)?;
                    node.name = match origin.or(replaced) {
                        Some(heir) => heir.name.clone(),
                        None => name_after(sources.peek().copied(), &node),
                    };
                    if self.has_notes {
                        node.notes = onnx::inherited_notes(sources);
                    }
                    node
                }
            };
        node.results = results;
        self.keep_attributes_constant(id, &mut node);
        Ok(node)
    }

    /// An operand that the opset stores as an attribute cannot read a call that equals it.
    fn keep_attributes_constant(&mut self, id: Id, node: &mut Node) {
        let Some((op, _)) = self.view.op(id) else {
            return;
        };
        let signature = op.signature();
        for (slot, operand) in node.operands.iter_mut().enumerate() {
            if let Some(value) = operand
                && slot < signature.operand_count()
                && self.graph[*value].constant.is_none()
                && signature.is_attribute(slot, self.graph.opset())
                && let Some(tensor) = self.scope.facts[value.index()].tensor()
            {
                *value = self.graph.add_constant("", tensor.clone());
            }
        }
    }

    /// Whether a value that a node read still comes before it. Normalization may have dropped it.
    fn is_available(&self, node: Id, value: ValueId) -> bool {
        let class = self.view.find(self.lowered.classes[&value]);
        let is_read =
            |read: Id| self.view.find(read) == class || self.view.node(read).head == Head::List;
        self.view.op(node).is_none()
            || self.view.fact(class).tensor().is_some()
            || self.view.reads(node).any(is_read)
    }

    /// A surviving node, reading the values that now stand for those it read.
    fn reconnected(&mut self, node: &Node) -> Result<Node> {
        let mut renames = FxHashMap::default();
        for value in node.reads() {
            let new = self.operand(value)?;
            if new != value {
                renames.insert(value, new);
            }
        }
        let mut node = node.clone();
        if !renames.is_empty() {
            node.rename_reads(&|value| renames.get(&value).copied().unwrap_or(value));
        }
        Ok(node)
    }

    fn operand(&mut self, value: ValueId) -> Result<ValueId> {
        self.value(self.lowered.classes[&value])
    }

    /// A node from a call's slots, without those that hold their defaults.
    fn written(&mut self, id: Id) -> Result<Node> {
        let view = self.view;
        let call = view
            .call(id)
            .ok_or_else(|| Error::new("only a call can be written"))?;
        let known = |&class: &Id| {
            self.constant(class)
                .map_or_else(|_| view.fact(class).clone(), Fact::from)
        };
        let facts = call.map(known);
        let mut node = Node {
            op: call.op.name().clone(),
            stated: Some(ops::stated_slots(&facts, |slot| view.is_default(id, slot))),
            ..Node::default()
        };
        for (index, (slot, arg)) in call.op.signature().slots.iter().zip(&call.args).enumerate() {
            match (slot.kind, arg) {
                (SlotKind::Operand, Arg::Many(classes)) => {
                    for &class in classes {
                        node.operands.push(Some(self.value(class)?));
                    }
                }
                (SlotKind::Operand, Arg::One(class)) if !view.is_default(id, index) => {
                    node.operands.push(Some(self.value(*class)?));
                }
                (SlotKind::Operand, _) => node.operands.push(None),
                (_, Arg::One(class))
                    if !view.is_default(id, index) || call.op.meaning().is_some() =>
                {
                    node.attributes
                        .insert(slot.name.clone(), slot.attribute(&self.constant(*class)?)?);
                }
                _ => {}
            }
        }
        while node.operands.pop_if(|operand| operand.is_none()).is_some() {}
        Ok(node)
    }

    /// The value for one result of a chosen node. One that nothing reads is named all the same.
    fn result(&mut self, node: Id, result: usize, origin: Option<&Node>) -> Option<ValueId> {
        let view = self.view;
        let is_own = |&class: &Id| {
            self.selection
                .chosen(view, class)
                .is_some_and(|chosen| match view.node(chosen).head {
                    Head::Result(own) => {
                        own as usize == result && view.find(view.list(chosen)[0]) == view.find(node)
                    }
                    _ => chosen == node,
                })
        };
        let class = view.result(node, result);
        let Some(class) = class.filter(is_own) else {
            let former = origin.and_then(|node| node.results.get(result));
            let is_free = |value: &ValueId| {
                !self.outputs.contains(value)
                    && class.is_none_or(|class| self.selection.chosen(view, class).is_none())
            };
            return match former {
                Some(None) => None,
                Some(Some(value)) if is_free(value) => Some(*value),
                _ => Some(
                    self.graph.add_value(
                        "",
                        class
                            .map(|class| view.fact(class).ty.without_fresh_symbols())
                            .unwrap_or_default(),
                    ),
                ),
            };
        };
        // A call may be cheaper than the stored constant that it equals.
        let named = self.names.get(&class).copied();
        let value = named
            .filter(|&value| self.graph[value].constant.is_none())
            .unwrap_or_else(|| self.graph.add_value("", Type::Unknown));
        retype(
            &mut self.graph[value].ty,
            view,
            node,
            class,
            self.outputs.contains(&value),
        );
        self.remember(class, value);
        Some(value)
    }

    /// The value that holds a class whose node, if it has one, has been written.
    fn value(&mut self, class: Id) -> Result<ValueId> {
        let class = self.view.find(class);
        let chosen = self
            .selection
            .chosen(self.view, class)
            .map(|node| &self.view.node(node).head);
        if let Some(&value) = self.values.get(&class) {
            return Ok(value);
        }
        let named = self
            .names
            .get(&class)
            .map(|&value| (value, &self.graph[value]));
        let value = match (chosen, named) {
            (Some(&Head::Input(value)), _) => value,
            (_, Some((value, stored))) if stored.constant.is_some() => value,
            (_, Some((output, _))) if self.outputs.contains(&output) => {
                self.graph[output].constant = Some(self.constant(class)?);
                output
            }
            (_, named) => {
                let tensor = self.constant(class)?;
                // A small constant is better shown in place than by the name of what computed it.
                let name = named
                    .filter(|_| tensor.size() > 16)
                    .map(|(_, value)| value.name.clone());
                self.graph.add_constant(name.unwrap_or_default(), tensor)
            }
        };
        self.remember(class, value);
        Ok(value)
    }

    fn constant(&self, class: Id) -> Result<Tensor> {
        let known = self
            .view
            .fact(class)
            .tensor()
            .or(self.selection.computed.get(&self.view.find(class)));
        known
            .cloned()
            .ok_or_else(|| Error::new("a constant that a rule asks for cannot be computed"))
    }

    /// Also tells subgraphs and later rounds what is known of the value.
    fn remember(&mut self, class: Id, value: ValueId) {
        self.values.insert(class, value);
        let (graph, facts) = (&*self.graph, &mut self.scope.facts);
        facts.extend(
            graph.values[facts.len()..]
                .iter()
                .map(|value| Fact::of(value.ty.clone())),
        );
        facts[value.index()] = self.view.fact(class).clone();
    }

    /// Sees that an output has its value, by an `Identity` if another value has taken its class.
    fn output(&mut self, output: ValueId) -> Result<Option<Node>> {
        let value = self.operand(output)?;
        if value == output || self.graph[output].constant.is_some() {
            return Ok(None);
        }
        if self.graph[output].ty == Type::Unknown {
            self.graph[output].ty = self.graph[value].ty.clone();
        }
        if let Some(tensor) = self.graph[value]
            .constant
            .clone()
            .filter(|tensor| tensor.size() <= 16)
        {
            self.graph[output].constant = Some(tensor);
            return Ok(None);
        }
        let mut node = Node {
            op: OpName::new("", "Identity"),
            operands: vec![Some(value)],
            results: vec![Some(output)],
            ..Node::default()
        };
        match self.producers.get(&output).copied() {
            Some(former) if former.op == node.op => {
                (node.name, node.notes) = (former.name.clone(), former.notes.clone());
                node.stated.clone_from(&former.stated);
            }
            former => {
                node.name = name_after(former, &node);
                (node.notes, node.stated) = (onnx::inherited_notes(former), Some(Vec::new()));
            }
        }
        Ok(Some(node))
    }
}

/// A name for a new node, if the one that it comes from has a name.
fn name_after(source: Option<&Node>, node: &Node) -> String {
    let named = source.filter(|source| !source.name.is_empty());
    named.map_or(String::new(), |source| {
        format!("{}/{}", source.name, node.op.name)
    })
}

/// Folding makes nodes that compute a shape and stand for no other. They belong to their reader.
fn name_after_readers(nodes: &mut [Node]) {
    let mut readers = FxHashMap::<ValueId, usize>::default();
    for position in (0..nodes.len()).rev() {
        let node = &nodes[position];
        if node.stated.is_some() && node.name.is_empty() && node.notes.encoded.is_empty() {
            let reader = node.results.iter().flatten().find_map(|id| readers.get(id));
            let reader = reader.map(|&reader| &nodes[reader]);
            (nodes[position].name, nodes[position].notes) =
                (name_after(reader, node), onnx::inherited_notes(reader));
        }
        let operands = nodes[position].operands.iter().flatten();
        readers.extend(operands.map(|&operand| (operand, position)));
    }
}
