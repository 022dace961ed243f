//! Operators that would fail, in subgraphs that no run need enter.
//!
//! A branch may divide by a size that is zero whenever the branch is not taken. Once folding has
//! made that size a constant, a runtime sees the failure as it loads the model, and refuses all of
//! it. So such an operator gets its operands through an `If`, which hides their values and shapes
//! from the loader and changes nothing in a run.

use rustc_hash::FxHashSet;

use crate::ir::{Attribute, Block, DType, Graph, Node, Tensor, Type, ValueId};
use crate::ops::{self, Fact, Registry};

/// Before this opset the branches of an `If` must agree in shape.
const OPSET_WITH_UNLIKE_BRANCHES: i64 = 11;

pub fn hide(graph: &mut Graph, registry: &Registry) {
    if graph.is_flat() {
        return;
    }
    let mut inference = ops::infer_values(graph, registry);
    let doomed = std::mem::take(&mut inference.doomed);
    if doomed.is_empty() {
        return;
    }
    let (mut main, mut functions) = (graph.main.clone(), graph.functions.clone());
    let mut hider = Hider {
        opset: graph.opset(),
        graph,
        registry,
        facts: inference.proven(),
        doomed,
    };
    hider.block(&mut main, None);
    for function in functions.iter_mut() {
        hider.opset = function.opset(hider.graph.opset());
        hider.block(&mut function.body, None);
    }
    (graph.main, graph.functions) = (main, functions);
}

/// What holds in a subgraph whenever it runs.
#[derive(Clone, Copy)]
struct Condition {
    /// `None` where nothing that is computed says so.
    value: Option<ValueId>,
    holds: bool,
}

struct Hider<'a> {
    graph: &'a mut Graph,
    registry: &'a Registry,
    opset: i64,
    facts: Vec<Fact>,
    doomed: FxHashSet<ValueId>,
}

impl Hider<'_> {
    fn block(&mut self, block: &mut Block, condition: Option<Condition>) {
        for mut node in std::mem::take(&mut block.nodes) {
            let operand = |slot: usize| node.operands.get(slot).copied().flatten();
            for (name, attribute) in &mut node.attributes {
                if let Attribute::Graph(inner) = attribute {
                    let value = match &*node.op.name {
                        "If" => operand(0),
                        "Loop" => operand(1).and(inner.inputs.get(1).copied()),
                        _ => None,
                    };
                    let holds = name != "else_branch";
                    self.block(inner, Some(Condition { value, holds }));
                }
            }
            let is_doomed = node
                .results
                .iter()
                .flatten()
                .any(|id| self.doomed.contains(id));
            if let Some(condition) = condition.filter(|_| is_doomed) {
                let op = self.registry.find(&node.op);
                let stays_operand = |slot: usize| {
                    op.as_ref()
                        .is_none_or(|op| op.signature().stored_kind(slot, self.opset).is_none())
                };
                let slots: Vec<_> = (0..node.operands.len())
                    .filter(|&slot| stays_operand(slot))
                    .collect();
                for slot in slots {
                    if let Some(operand) = &mut node.operands[slot] {
                        block.nodes.extend(self.hidden(operand, condition));
                    }
                }
                node.stated = node.stated.map(|_| Vec::new());
            }
            block.nodes.push(node);
        }
    }

    /// An `If` that gives a tensor as it is, or else in another shape. `operand` becomes its result.
    fn hidden(&mut self, operand: &mut ValueId, condition: Condition) -> Option<Node> {
        let ty = Type::Tensor(self.facts[operand.index()].ty.dtype()?, None);
        let always = Tensor::from_numbers(DType::Bool, &[], &[1i64]).ok()?;
        let test = condition
            .value
            .unwrap_or_else(|| self.graph.add_constant("", always));
        let mut call = |op: &str, operand: ValueId| Node {
            op: op.into(),
            operands: vec![Some(operand)],
            results: vec![Some(self.graph.add_value("", ty.clone()))],
            stated: Some(Vec::new()),
            ..Node::default()
        };
        let same = call("Identity", *operand);
        let other = if self.opset >= OPSET_WITH_UNLIKE_BRANCHES {
            let mut longer = call("Unsqueeze", *operand);
            longer
                .attributes
                .insert("axes".into(), Attribute::Ints(vec![0]));
            longer
        } else {
            call("Identity", *operand)
        };
        let mut choice = call("If", test);
        let branches = if condition.holds {
            [same, other]
        } else {
            [other, same]
        };
        for (name, node) in ["then_branch", "else_branch"].into_iter().zip(branches) {
            let branch = Block {
                outputs: node.results.iter().flatten().copied().collect(),
                nodes: vec![node],
                ..Block::default()
            };
            choice
                .attributes
                .insert(name.into(), Attribute::Graph(branch.into()));
        }
        *operand = choice.results[0]?;
        Some(choice)
    }
}
