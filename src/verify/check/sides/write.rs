//! The sides of a match as graphs of their own.

use super::{Side, Sides, Step, Values};
use crate::error::Result;
use crate::eval::Tensors;
use crate::ir::{Graph, Node, Type, ValueId};
use crate::ops::{self, Call, Fact, SlotKind};

impl Sides {
    /// One side, with its inputs. `host` is where the match was found, and gives them their names.
    pub fn graph(&self, side: Side, host: &Graph, values: &Values) -> Result<(Graph, Tensors)> {
        let mut graph = self.graph_of(&[side], host, values)?;
        let values = graph.values.iter_mut();
        let inputs = values.filter_map(|own| Some((own.name.clone(), own.default.take()?)));
        let inputs = inputs.collect();
        Ok((graph, inputs))
    }

    /// Both sides in one graph, whose inputs have their values as defaults.
    pub fn both(&self, host: &Graph, values: &Values) -> Result<Graph> {
        self.graph_of(&[Side::Left, Side::Right], host, values)
    }

    fn graph_of(&self, sides: &[Side], host: &Graph, values: &Values) -> Result<Graph> {
        let mut graph = Graph::default();
        graph.opsets.insert(String::new(), self.opset);
        graph.main.name = "counterexample".into();
        let needed: Vec<_> = sides
            .iter()
            .map(|&side| self.needed(&self.roots[side as usize]))
            .collect();
        let mut ids: Vec<Vec<ValueId>> = Vec::new();
        for (position, step) in self.steps.iter().enumerate() {
            ids.push(match step {
                _ if !needed.iter().any(|side| side[position]) => Vec::new(),
                Step::Given {
                    value,
                    is_constant: true,
                    ..
                } => vec![graph.add_constant("", values[value].clone())],
                Step::Given { value, ty, .. } => {
                    let name = host.values.get(value.index()).map(|own| own.name.as_str());
                    let name = unused(&graph, name.filter(|name| !name.is_empty()).unwrap_or("in"));
                    let id = graph.add_value(name, ty.without_fresh_symbols());
                    graph[id].default = Some(values[value].clone());
                    graph.main.inputs.push(id);
                    vec![id]
                }
                Step::Constant(tensor) | Step::Made(tensor) => {
                    vec![graph.add_constant("", tensor.clone())]
                }
                Step::Call(call, facts) => {
                    write(&mut graph, &call.map(|&(step, nth)| ids[step][nth]), facts)?
                }
            });
        }
        for &side in sides {
            for &(step, nth) in &self.roots[side as usize] {
                add_output(&mut graph, ids[step][nth], ["left", "right"][side as usize]);
            }
        }
        Ok(graph)
    }
}

/// The name, with a number after it if it is taken.
fn unused(graph: &Graph, name: &str) -> String {
    let numbered = (2..).map(|number| format!("{name}{number}"));
    let mut names = [name.to_owned()].into_iter().chain(numbered);
    let is_free = |name: &String| graph.values.iter().all(|value| value.name != *name);
    names.find(is_free).unwrap_or_default()
}

/// Makes a value an output of this name, by way of a copy if it has a name already.
fn add_output(graph: &mut Graph, mut value: ValueId, name: &str) {
    if !graph[value].name.is_empty() {
        let copy = graph.add_value("", Type::Unknown);
        graph.main.nodes.push(Node::identity(value, copy));
        value = copy;
    }
    graph[value].name = unused(graph, name);
    graph.main.outputs.push(value);
}

/// Adds a call to a graph, without the slots that hold their defaults.
fn write(graph: &mut Graph, call: &Call<ValueId>, facts: &Call<Fact>) -> Result<Vec<ValueId>> {
    let mut node = Node {
        op: call.op.name().clone(),
        ..Node::default()
    };
    if !node.op.domain.is_empty() {
        graph.opsets.insert(node.op.domain.to_string(), 1);
    }
    for (index, (slot, arg)) in call.op.signature().slots.iter().zip(&call.args).enumerate() {
        match (slot.kind, ops::is_default(facts, index)) {
            (SlotKind::Operand, true) => node.operands.push(None),
            (SlotKind::Operand, false) => node
                .operands
                .extend(arg.as_slice().iter().copied().map(Some)),
            (_, true) => {}
            (_, false) => {
                if let Some(value) = facts.get(index).and_then(Fact::tensor) {
                    node.attributes
                        .insert(slot.name.clone(), slot.attribute(value)?);
                }
            }
        }
    }
    while node.operands.pop_if(|operand| operand.is_none()).is_some() {}
    let results: Vec<_> = (0..call.results)
        .map(|_| graph.add_value("", Type::Unknown))
        .collect();
    node.results = results.iter().copied().map(Some).collect();
    graph.main.nodes.push(node);
    Ok(results)
}
