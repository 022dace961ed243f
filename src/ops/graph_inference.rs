//! Inference over a whole graph, its subgraphs and its calls of local functions.

use rustc_hash::{FxHashMap, FxHashSet};

use super::call::resolve_axis;
use super::{Call, Fact, Op, Registry, bind, infer, is_refused};
use crate::error::{Error, Result};
use crate::ir::{Attribute, Block, DType, Dim, Function, Graph, Node, Type, ValueId, ValueInfo};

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
    /// The results of the nodes that would fail if the subgraph that holds or calls them ran.
    pub doomed: FxHashSet<ValueId>,
    /// The operands of which ONNX's own inference must learn no more than it knows.
    pub brittle: FxHashSet<ValueId>,
    /// For the values inside functions, the types on which all calls agree.
    in_calls: FxHashMap<ValueId, Type>,
}

impl Inference {
    /// The facts with what the calls of a function show in place of what it declares, which may be stale.
    pub fn proven(mut self) -> Vec<Fact> {
        for (value, ty) in self.in_calls {
            self.facts[value.index()] = Fact::of(ty);
        }
        self.facts
    }
}

/// What each value of the graph says of itself.
pub fn declared_facts(graph: &Graph) -> Vec<Fact> {
    graph.values.iter().map(declared).collect()
}

fn declared(value: &ValueInfo) -> Fact {
    match &value.constant {
        Some(tensor) => Fact::constant(tensor.clone()),
        None => Fact::of(value.ty.clone()),
    }
}

/// The inputs and results in a block, those of its subgraphs included.
fn defined(body: &Block) -> Vec<ValueId> {
    let nodes = body.all_nodes();
    let subgraphs = nodes.iter().flat_map(|node| node.subgraphs());
    let inputs = subgraphs.chain([body]).flat_map(|block| &block.inputs);
    let results = nodes.iter().flat_map(|node| node.results.iter().flatten());
    inputs.chain(results).copied().collect()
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
    let mut walker = Walker::new(graph, registry, prepare, declared_facts(graph));
    let mut failures = Vec::new();
    for (position, node) in graph.main.nodes.iter().enumerate() {
        if let Err(error) = walker.node(node, graph.opset()) {
            failures.push((position, error.within(graph.describe(node))));
        }
    }
    for function in graph.functions.iter() {
        for id in defined(&function.body) {
            walker.facts[id.index()] = declared(&graph[id]);
            // Without a budget, some calls were not followed.
            if walker.budget == 0 || !walker.in_calls.contains_key(&id) {
                walker.in_calls.insert(id, graph[id].ty.without_shape());
            }
        }
    }
    Inference {
        facts: walker.facts,
        failures,
        doomed: walker.doomed,
        brittle: walker.brittle,
        in_calls: walker.in_calls,
    }
}

/// Infers `nodes` anew from the `facts` about what they read, and gives the first that is ill-formed.
pub fn infer_nodes<'n>(
    graph: &Graph,
    registry: &Registry,
    nodes: &'n [Node],
    facts: &mut Vec<Fact>,
) -> Option<&'n Node> {
    let prepare = &mut |_: &Node, _: Option<&Op>, _: &mut [Fact]| {};
    let mut walker = Walker::new(graph, registry, prepare, std::mem::take(facts));
    let failed: Vec<_> = nodes
        .iter()
        .filter(|node| walker.node(node, graph.opset()).is_err())
        .collect();
    *facts = walker.facts;
    failed.first().copied()
}

/// Infers a new node from the `facts` about what it reads. Says whether it and all in its subgraphs
/// are well-formed, and show ONNX's own inference nothing that it would refuse.
pub fn is_sure_to_load(
    graph: &Graph,
    registry: &Registry,
    node: &Node,
    facts: &mut Vec<Fact>,
) -> bool {
    let prepare = &mut |_: &Node, _: Option<&Op>, _: &mut [Fact]| {};
    let mut walker = Walker::new(graph, registry, prepare, std::mem::take(facts));
    // Only the nodes of subgraphs are asked whether a runtime would refuse them.
    walker.subgraphs = 1;
    let is_well_formed = walker.node(node, graph.opset()).is_ok();
    *facts = walker.facts;
    is_well_formed && walker.dooms == 0 && walker.brittle.is_empty()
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
    /// How many subgraphs lie around the current node.
    subgraphs: usize,
    /// How often a node inside a subgraph has failed.
    dooms: usize,
    doomed: FxHashSet<ValueId>,
    brittle: FxHashSet<ValueId>,
    in_calls: FxHashMap<ValueId, Type>,
}

impl<'a> Walker<'a> {
    fn new(
        graph: &'a Graph,
        registry: &'a Registry,
        prepare: Prepare<'a>,
        facts: Vec<Fact>,
    ) -> Self {
        Self {
            graph,
            registry,
            prepare,
            facts,
            depth: 0,
            budget: REVISIT_BUDGET,
            subgraphs: 0,
            dooms: 0,
            doomed: FxHashSet::default(),
            brittle: FxHashSet::default(),
            in_calls: FxHashMap::default(),
        }
    }

    fn doom(&mut self, node: &Node) {
        if self.subgraphs > 0 {
            self.dooms += 1;
            self.doomed.extend(node.results.iter().flatten());
        }
    }

    fn fact(&self, id: Option<ValueId>) -> Fact {
        id.map(|id| self.facts[id.index()].clone())
            .unwrap_or_default()
    }

    fn node(&mut self, node: &Node, opset: i64) -> Result<()> {
        let inferred = self.results(node, opset).or_else(|error| {
            let op = self.registry.find(&node.op);
            let passes_through = op.is_some_and(|op| op.is_runtimes_own());
            passes_through.then(Vec::new).ok_or(error)
        });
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
        let is_meant = |op: &Op| {
            let is_local = op.is_runtimes_own() && self.graph.function(&node.op).is_some();
            !is_local && op.other_version_in(self.graph).is_none()
        };
        let op = self.registry.get(&node.op, opset).filter(is_meant);
        (self.prepare)(node, op.as_ref(), &mut self.facts);
        let Some(op) = op else {
            let function = self.graph.function(&node.op);
            return Ok(function.map_or(Vec::new(), |function| self.called(function, node, opset)));
        };
        let call = bind(&op, opset, node, |id| self.fact(Some(id)), Fact::constant)?;
        if node.subgraphs().next().is_some() {
            self.subgraphs += 1;
            let results = self.controlled(node, &call);
            self.subgraphs -= 1;
            return Ok(results);
        }
        let mut operands = &node.operands[..];
        for slot in 0..op.signature().operand_count() {
            let own = operands.split_off(..call.all(slot).len().max(1));
            if (op.definition().is_brittle)(&call, slot) {
                self.brittle.extend(own.into_iter().flatten().flatten());
            }
        }
        let inferred = infer(&call);
        if self.subgraphs > 0 && (inferred.is_err() || is_refused(&call)) {
            self.doom(node);
        }
        let mut facts = inferred?;
        if !op.can_infer() {
            let declared = |id: &Option<ValueId>| id.map(|id| &self.graph[id].ty);
            for (fact, ty) in facts.iter_mut().zip(node.results.iter().map(declared)) {
                fact.ty = ty
                    .filter(|ty| ty.rank().is_some())
                    .unwrap_or(&fact.ty)
                    .clone();
            }
        }
        Ok(facts)
    }

    fn called(&mut self, function: &Function, node: &Node, opset: i64) -> Vec<Fact> {
        let operands = node.operands.iter().map(|&id| self.fact(id)).collect();
        let (body, dooms) = (instantiate(function, node), self.dooms);
        let results = self.block(&body, operands, function.opset(opset));
        if self.dooms > dooms {
            self.doom(node);
        }
        if self.budget > 0 {
            for id in defined(&body) {
                let ty = &self.facts[id.index()].ty;
                let shared = self.in_calls.entry(id).or_insert_with(|| ty.clone());
                *shared = shared.either(ty);
            }
        }
        results
    }

    /// The results of an operator with subgraphs, whose inputs may declare stale shapes.
    fn controlled(&mut self, node: &Node, call: &Call<Fact>) -> Vec<Fact> {
        let subgraph = |name| match node.attributes.get(name) {
            Some(Attribute::Graph(block)) => Some(&**block),
            _ => None,
        };
        match ["then_branch", "else_branch", "body"].map(subgraph) {
            [Some(then), Some(otherwise), _] => {
                let [then, otherwise] =
                    [then, otherwise].map(|branch| self.block(branch, Vec::new(), call.opset));
                match call.flag(0) {
                    Ok(true) => then,
                    Ok(false) => otherwise,
                    Err(_) => (then.iter().zip(&otherwise))
                        .map(|(a, b)| Fact::of(a.ty.either(&b.ty)))
                        .collect(),
                }
            }
            [.., Some(body)] if node.op.is("Loop") => self.looped(body, call.all(2), call.opset),
            [.., Some(body)] => {
                let given = scanned(call).unwrap_or_default();
                let input = |(position, &id): (usize, &ValueId)| {
                    let known = given.get(position).filter(|ty| **ty != Type::Unknown);
                    Fact::of(known.map_or(self.graph[id].ty.without_shape(), Type::clone))
                };
                let inputs = body.inputs.iter().enumerate().map(input).collect();
                self.block(body, inputs, call.opset);
                Vec::new()
            }
            _ => Vec::new(),
        }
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

/// What the body of a `Scan` is given: the states, which keep their shapes, then one slice of each input.
fn scanned(call: &Call<Fact>) -> Option<Vec<Type>> {
    let count = usize::try_from(call.int("num_scan_inputs").ok()?).ok()?;
    let operands = call.all(0);
    let (states, inputs) = operands.split_at(operands.len().checked_sub(count)?);
    let axes = call.ints_or("scan_input_axes", vec![0; count]).ok()?;
    let slice = |(input, axis): (&Fact, i64)| match &input.ty {
        Type::Tensor(dtype, Some(shape)) if let Ok(axis) = resolve_axis(axis, shape.len()) => {
            Type::tensor(*dtype, [&shape[..axis], &shape[axis + 1..]].concat())
        }
        other => other.without_shape(),
    };
    let states = states.iter().map(|state| state.ty.clone());
    Some(states.chain(inputs.iter().zip(axes).map(slice)).collect())
}
