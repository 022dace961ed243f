//! Inference over a whole graph, its subgraphs and its calls of local functions.

use super::{Fact, Op, Registry, bind, infer};
use crate::error::{Error, Result};
use crate::ir::{Attribute, Block, DType, Dim, Function, Graph, Node, Type, ValueId};

/// How deep subgraphs and calls of functions are followed.
pub const DEEPEST_NESTING: usize = 64;
/// How many nodes inside functions and loops are visited before the rest are left unknown.
const REVISIT_BUDGET: usize = 1_000_000;

/// What inference found out about a graph.
pub struct Inference {
    /// One for each value of the graph. Those inside functions have only their declared types.
    pub facts: Vec<Fact>,
    /// The ill-formed nodes of the main block, by position. Their results stay as declared.
    ///
    /// A node of a subgraph is never listed: its branch may be one that these shapes never take.
    pub failures: Vec<(usize, Error)>,
}

/// Infers the type and, where it is small, the symbolic value of everything in a graph.
pub fn infer_values(graph: &Graph, registry: &Registry) -> Inference {
    infer_values_with(graph, registry, &mut |_, _, _| {})
}

/// Sees each node, with its operator if that is known, and may supply facts for its operands.
pub type Prepare<'a> = &'a mut dyn FnMut(&Node, Option<&Op>, &mut [Fact]);

/// [`infer_values`], which calls `prepare` before it infers a node.
pub fn infer_values_with<'a>(
    graph: &'a Graph,
    registry: &'a Registry,
    prepare: Prepare<'a>,
) -> Inference {
    let declared = |value: &crate::ir::Value| match &value.constant {
        Some(tensor) => Fact::constant(tensor.clone()),
        None => Fact::of(value.ty.clone()),
    };
    let mut walker = Walker {
        graph,
        registry,
        prepare,
        facts: graph.values.iter().map(declared).collect(),
        depth: 0,
        budget: REVISIT_BUDGET,
    };
    let mut failures = Vec::new();
    for (position, node) in graph.main.nodes.iter().enumerate() {
        if let Err(error) = walker.node(node, graph.opset()) {
            failures.push((position, error.within(graph.describe(node))));
        }
    }
    for body in graph.functions.iter().map(|function| &function.body) {
        let nodes = body.all_nodes();
        let subgraphs = nodes.iter().flat_map(|node| node.subgraphs());
        let inputs = subgraphs.chain([body]).flat_map(|block| &block.inputs);
        for &id in inputs.chain(nodes.iter().flat_map(|node| node.results.iter().flatten())) {
            walker.facts[id.index()] = declared(&graph[id]);
        }
    }
    Inference {
        facts: walker.facts,
        failures,
    }
}

/// Infers `nodes` anew from the `facts` about what they read, and gives the first that is ill-formed.
pub fn infer_nodes<'n>(
    graph: &Graph,
    registry: &Registry,
    nodes: &'n [Node],
    facts: &mut Vec<Fact>,
) -> Option<&'n Node> {
    let mut walker = Walker {
        graph,
        registry,
        prepare: &mut |_, _, _| {},
        facts: std::mem::take(facts),
        depth: 0,
        budget: REVISIT_BUDGET,
    };
    let failed: Vec<_> = nodes
        .iter()
        .filter(|node| walker.node(node, graph.opset()).is_err())
        .collect();
    *facts = walker.facts;
    failed.first().copied()
}

/// A function's body with each reference replaced by the caller's attribute or the default.
pub fn instantiate(function: &Function, caller: &Node) -> Block {
    fn resolve(block: &mut Block, find: &dyn Fn(&str) -> Option<Attribute>) {
        for node in &mut block.nodes {
            node.subgraphs_mut().for_each(|inner| resolve(inner, find));
            node.attributes.retain(|_, attribute| match attribute {
                Attribute::Reference(name, _) => {
                    find(name).map(|given| *attribute = given).is_some()
                }
                _ => true,
            });
        }
    }
    let mut body = function.body.clone();
    resolve(&mut body, &|name| {
        let default = || function.attributes.get(name)?.as_ref();
        caller.attributes.get(name).or_else(default).cloned()
    });
    let omitted = |position: usize| caller.operands.get(position).copied().flatten().is_none();
    for (_, &input) in (function.body.inputs.iter().enumerate()).filter(|(i, _)| omitted(*i)) {
        omit(&mut body, input);
    }
    body
}

fn omit(block: &mut Block, input: ValueId) {
    for node in &mut block.nodes {
        node.subgraphs_mut().for_each(|inner| omit(inner, input));
        for operand in &mut node.operands {
            operand.take_if(|id| *id == input);
        }
    }
}

struct Walker<'a> {
    graph: &'a Graph,
    registry: &'a Registry,
    prepare: Prepare<'a>,
    facts: Vec<Fact>,
    depth: usize,
    budget: usize,
}

impl Walker<'_> {
    fn fact(&self, id: Option<ValueId>) -> Fact {
        id.map(|id| self.facts[id.index()].clone())
            .unwrap_or_default()
    }

    fn node(&mut self, node: &Node, opset: i64) -> Result<()> {
        let inferred = self.results(node, opset);
        let mut facts = inferred.as_deref().unwrap_or_default().iter();
        for id in &node.results {
            let fact = facts.next().filter(|fact| fact.ty != Type::Unknown);
            if let Some(id) = *id {
                let declared = || Fact::of(self.graph[id].ty.clone());
                self.facts[id.index()] = fact.cloned().unwrap_or_else(declared);
            }
        }
        inferred.map(drop)
    }

    fn results(&mut self, node: &Node, opset: i64) -> Result<Vec<Fact>> {
        let operands = |walker: &Self| node.operands.iter().map(|&id| walker.fact(id)).collect();
        let op = self.registry.get(&node.op, opset);
        (self.prepare)(node, op.as_ref(), &mut self.facts);
        let Some(op) = op else {
            let Some(function) = self.graph.function(&node.op) else {
                return Ok(Vec::new());
            };
            let opset = function.opsets.get("").copied().unwrap_or(opset);
            return Ok(self.block(&instantiate(function, node), operands(self), opset));
        };
        let call = bind(&op, opset, node, |id| self.fact(Some(id)), Fact::constant)?;
        let subgraph = |name| match node.attributes.get(name) {
            Some(Attribute::Graph(block)) => Some(&**block),
            _ => None,
        };
        Ok(
            match (
                subgraph("then_branch"),
                subgraph("else_branch"),
                subgraph("body"),
            ) {
                (Some(then), Some(otherwise), _) => {
                    let branches =
                        [then, otherwise].map(|branch| self.block(branch, Vec::new(), opset));
                    let [then, otherwise] = branches;
                    match call.flag(0) {
                        Ok(true) => then,
                        Ok(false) => otherwise,
                        Err(_) => (then.iter().zip(&otherwise))
                            .map(|(a, b)| Fact::of(a.ty.either(&b.ty)))
                            .collect(),
                    }
                }
                (.., Some(body)) if node.op.is("Loop") => self.looped(body, call.all(2), opset),
                (.., Some(body)) => {
                    // The body of a scan is inferred from the types that it declares.
                    let inputs = body
                        .inputs
                        .iter()
                        .map(|&id| Fact::of(self.graph[id].ty.clone()));
                    self.block(body, inputs.collect(), opset);
                    Vec::new()
                }
                _ if op.can_infer() => infer(&call)?,
                _ => {
                    let declared = |id: &Option<ValueId>| id.map(|id| &self.graph[id].ty);
                    let mut facts = infer(&call)?;
                    for (fact, ty) in facts.iter_mut().zip(node.results.iter().map(declared)) {
                        fact.ty = ty
                            .filter(|ty| ty.rank().is_some())
                            .unwrap_or(&fact.ty)
                            .clone();
                    }
                    facts
                }
            },
        )
    }

    /// Infers a nested block from its inputs, and gives its outputs.
    fn block(&mut self, block: &Block, inputs: Vec<Fact>, opset: i64) -> Vec<Fact> {
        let cost = block.nodes.len() + 1;
        if self.depth >= DEEPEST_NESTING || self.budget < cost {
            self.budget = 0;
            return Vec::new();
        }
        self.budget -= cost;
        for (id, fact) in block.inputs.iter().zip(inputs) {
            self.facts[id.index()] = fact;
        }
        self.depth += 1;
        for node in &block.nodes {
            // See `Inference::failures`.
            let _ = self.node(node, opset);
        }
        self.depth -= 1;
        block
            .outputs
            .iter()
            .map(|&id| self.fact(Some(id)))
            .collect()
    }

    /// Widens the types of the carried values until one more iteration changes none.
    fn looped(&mut self, body: &Block, initial: &[Fact], opset: i64) -> Vec<Fact> {
        let declared = |position: usize, dtype| {
            let ty = body.inputs.get(position).map(|&id| &self.graph[id].ty);
            ty.filter(|ty| ty.rank().is_some())
                .cloned()
                .unwrap_or(Type::Tensor(dtype, None))
        };
        let control = [declared(0, DType::I64), declared(1, DType::Bool)];
        let mut carried: Vec<Type> = initial.iter().map(|fact| fact.ty.clone()).collect();
        loop {
            let inputs = control.iter().chain(&carried).cloned().map(Fact::of);
            let outputs = self.block(body, inputs.collect(), opset);
            let Some((next, scanned)) = outputs
                .get(1..)
                .and_then(|o| o.split_at_checked(carried.len()))
            else {
                return Vec::new();
            };
            let widened: Vec<_> = carried
                .iter()
                .zip(next)
                .map(|(ty, f)| ty.either(&f.ty))
                .collect();
            if widened == carried {
                let stacked = |fact: &Fact| match &fact.ty {
                    Type::Tensor(dtype, Some(shape)) => {
                        Type::tensor(*dtype, [Dim::UNKNOWN].iter().chain(shape.iter()).cloned())
                    }
                    other => other.clone(),
                };
                return (carried.into_iter().chain(scanned.iter().map(stacked)))
                    .map(Fact::of)
                    .collect();
            }
            carried = widened;
        }
    }
}
