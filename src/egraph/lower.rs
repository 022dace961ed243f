//! From a block to an e-graph.

use std::rc::Rc;

use egg::Id;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::inferred::{Folding, Inferred};
use super::insert::insert_result;
use super::keys::Keys;
use super::shapes::Shapes;
use super::storage::Room;
use super::term::Staged;
use super::{Analysis, EGraph, ENode, Head, Insert, Term, View, shortcuts};
use crate::cancellation::Cancellation;
use crate::ir::{Attribute, Block, Dim, Graph, Node, Type, ValueId};
use crate::limits::Effort;
use crate::ops::{self, Care, Fact, Registry};

/// What the blocks of one graph share.
pub struct Scope<'a> {
    pub registry: &'a Registry,
    pub folds: bool,
    /// What is known of values that the e-graph cannot see into: inputs, outer values, and the
    /// results of opaque nodes. Their declared types stand in where there is no entry.
    pub facts: Vec<Fact>,
    /// The values whose nodes no rule or fold may see.
    pub frozen: FxHashSet<ValueId>,
    /// How many nameless symbols have been made.
    pub symbols: u32,
    pub effort: Effort,
    pub cancellation: Cancellation,
    /// Whether the user has named the opset, and so asks for its newer operators.
    pub is_opset_given: bool,
    /// Whether the model works along the first axis of its data.
    pub crosses_batch: bool,
    pub palette: Rc<super::Palette>,
    pub keys: Rc<Keys>,
}

impl<'a> Scope<'a> {
    pub fn new(registry: &'a Registry, folds: bool) -> Self {
        Self {
            registry,
            folds,
            facts: Vec::new(),
            frozen: FxHashSet::default(),
            symbols: 0,
            effort: Effort::default(),
            cancellation: Cancellation::new(),
            is_opset_given: false,
            crosses_batch: false,
            palette: Rc::default(),
            keys: Rc::default(),
        }
    }
}

/// A block as an e-graph, with what is needed to turn it back.
pub struct Lowered<'b> {
    pub egraph: EGraph,
    /// The block's nodes, those of inlined branches among them, each with its e-node.
    pub nodes: Vec<(&'b Node, Id)>,
    /// The class of each value that the block reads or defines.
    pub classes: IndexMap<ValueId, Id, FxBuildHasher>,
    /// The classes that must be computed.
    pub roots: Vec<Id>,
    /// The `If`s that gave way to one of their branches.
    pub inlined: Vec<&'b Node>,
}

impl Lowered<'_> {
    /// The block's node that an e-node is, or that rules have led to it from.
    pub fn source_of(&self, node: Id) -> Option<&Node> {
        let view = View(&self.egraph);
        let oldest =
            |node: Id| view.ancestor(view.producers(node).next().map_or(node, |own| own.0));
        let origin =
            (view.notes(view.ancestor(node)).origin).or_else(|| view.notes(oldest(node)).origin);
        Some(self.nodes[origin? as usize].0)
    }

    /// Tells each class the care that its values need.
    pub fn take_care(&mut self, care: impl Fn(ValueId) -> Care) {
        for (&value, &class) in &self.classes {
            self.egraph.class_mut(class).care |= care(value);
        }
    }

    /// Lets the result store as much as the block's own weights take.
    pub fn make_room(&mut self, graph: &Graph, is_read_elsewhere: impl Fn(ValueId) -> bool) {
        let mut room = Room::default();
        for (&value, &node) in &self.classes {
            if graph[value].constant.is_some() {
                room.add(
                    node,
                    View(&self.egraph).fact(node),
                    is_read_elsewhere(value),
                );
            }
        }
        self.egraph.analysis.room = room;
    }
}

pub fn lower<'b>(graph: &Graph, block: &'b Block, opset: i64, scope: &mut Scope) -> Lowered<'b> {
    let mut lowered = lower_with(Shapes::default(), graph, block, opset, scope);
    // A later reshape may show that the extent which left an earlier one vague cannot be zero.
    if let Some(shapes) = lowered.egraph.analysis.shapes.with_hindsight() {
        lowered = lower_with(shapes, graph, block, opset, scope);
    }
    if scope.folds {
        shortcuts::offer_shortcuts(&mut lowered.egraph);
    }
    lowered
}

fn lower_with<'b>(
    shapes: Shapes,
    graph: &Graph,
    block: &'b Block,
    opset: i64,
    scope: &mut Scope,
) -> Lowered<'b> {
    let egraph = EGraph::new(Analysis {
        shapes,
        palette: scope.palette.clone(),
        opset,
        folds: scope.folds,
        effort: scope.effort,
        cancellation: scope.cancellation.clone(),
        is_opset_given: scope.is_opset_given,
        crosses_batch: scope.crosses_batch,
        keys: scope.keys.clone(),
        ..Analysis::default()
    });
    let mut lowered = Lowered {
        egraph,
        nodes: Vec::new(),
        classes: IndexMap::default(),
        roots: Vec::new(),
        inlined: Vec::new(),
    };
    let analysis = &mut lowered.egraph.analysis;
    analysis.classes.reserve(2 * block.nodes.len());
    analysis.notes.reserve(2 * block.nodes.len());
    lowered.nodes.reserve(block.nodes.len());
    lowered.classes.reserve(block.nodes.len());
    let mut lowering = Lowering {
        graph,
        scope,
        reads: FxHashMap::with_capacity_and_hasher(block.nodes.len(), FxBuildHasher),
        lowered,
    };
    for &input in &block.inputs {
        let class = lowering.class(input);
        let ty = lowering.view().fact(class).ty.clone();
        if let Some([batch, _, ..]) = ty.shape() {
            lowering
                .lowered
                .egraph
                .analysis
                .batches
                .insert(batch.clone());
        }
    }
    lowering.block(block);
    for output in block.kept() {
        let class = lowering.class(output);
        lowering.lowered.roots.push(class);
    }
    let mut lowered = lowering.lowered;
    for (value, &class) in &lowered.classes {
        lowered.egraph.class_mut(class).is_shared |= lowering.reads.get(value) > Some(&1);
    }
    lowered
}

struct Lowering<'a, 'r, 'b> {
    graph: &'a Graph,
    scope: &'a mut Scope<'r>,
    /// How often each value is read, if at all.
    reads: FxHashMap<ValueId, usize>,
    lowered: Lowered<'b>,
}

impl<'b> Lowering<'_, '_, 'b> {
    fn view(&self) -> View<'_> {
        View(&self.lowered.egraph)
    }

    fn block(&mut self, block: &'b Block) {
        let operands = block.nodes.iter().flat_map(Node::reads);
        for value in operands.chain(block.kept()) {
            *self.reads.entry(value).or_default() += 1;
        }
        let kept: FxHashSet<_> = block.kept().collect();
        for node in &block.nodes {
            let is_free = !(node.results.iter().flatten()).any(|id| self.scope.frozen.contains(id));
            if let Some(branch) = self.known_branch(node).filter(|_| is_free) {
                self.block(branch);
                for (result, &output) in node.results.iter().zip(&branch.outputs) {
                    let class = self.class(output);
                    self.lowered
                        .classes
                        .extend(result.map(|result| (result, class)));
                }
                self.lowered.inlined.push(node);
                continue;
            }
            let id = match self.stage(node).filter(|_| is_free) {
                Some((staged, inferred))
                    if !ops::is_random(&inferred.facts)
                        && self.can_replace(node, &staged, &kept) =>
                {
                    self.call(node, staged, &inferred)
                }
                Some((staged, _)) => self.opaque(node, &staged.results),
                None => self.opaque(node, &[]),
            };
            let position = self.lowered.nodes.len() as u32;
            self.lowered
                .egraph
                .analysis
                .notes_mut(id)
                .origin
                .get_or_insert(position);
            self.lowered.nodes.push((node, id));
        }
    }

    /// Whether its outputs could do without the node. They would then need an `Identity`.
    fn can_replace(&self, node: &Node, staged: &Staged, outputs: &FxHashSet<ValueId>) -> bool {
        let results = node.results.iter().zip(&staged.results);
        let results = results.filter_map(|(value, fact)| Some(((*value)?, &fact.ty)));
        let mut own = results.filter(|(value, _)| outputs.contains(value));
        own.all(|(value, inferred)| {
            let ty = [inferred, &self.graph[value].ty]
                .into_iter()
                .find(|ty| **ty != Type::Unknown);
            // What can be inferred is a tensor, though perhaps of a type that is not known.
            ty.is_none() && staged.call.op.can_infer()
                || ops::can_copy(ty.unwrap_or(inferred), self.view().opset())
        })
    }

    /// The branch that an `If` is sure to take.
    fn known_branch<'n>(&mut self, node: &'n Node) -> Option<&'n Block> {
        let condition = node
            .operands
            .first()
            .filter(|_| self.scope.folds && node.op.is("If"))?;
        let condition = self.class((*condition)?);
        let name = match self.view().fact(condition).dims()?[..] {
            [ref flag] if flag.is(0) => "else_branch",
            [ref flag] if flag.is(1) => "then_branch",
            _ => return None,
        };
        match node.attributes.get(name)? {
            Attribute::Graph(branch)
                if branch.inputs.is_empty() && branch.outputs.len() == node.results.len() =>
            {
                Some(branch)
            }
            _ => None,
        }
    }

    /// The node as a call, unless it is unknown, ill-formed, or has subgraphs.
    fn stage(&mut self, node: &Node) -> Option<(Staged, Rc<Inferred>)> {
        let opset = self.view().opset();
        let is_plain = node.subgraphs().next().is_none() && self.graph.function(&node.op).is_none();
        let op = self
            .scope
            .registry
            .get(&node.op, opset)
            .filter(|op| is_plain && op.other_version_in(self.graph).is_none())?;
        let mut call = ops::bind(
            &op,
            opset,
            node,
            |value| Term::Class(self.class(value)),
            Term::from,
        )
        .ok()?;
        let is_read =
            |result: &Option<ValueId>| result.is_some_and(|value| self.reads.contains_key(&value));
        if call.results > 1
            && !node.results.iter().skip(1).any(is_read)
            && ops::has_optional_results(&call.map(|term| term.fact(self.view()).clone()))
        {
            call.results = 1;
        }
        Staged::new(self.view(), call).ok()
    }

    fn call(&mut self, node: &Node, mut staged: Staged, inferred: &Inferred) -> Id {
        let facts = &inferred.facts;
        if self.scope.folds {
            let planned = inferred.folding(self.view(), &staged.call);
            staged.folding = planned.unwrap_or(Folding::None);
        }
        if node.op.is("Reshape") {
            let shapes = &mut self.lowered.egraph.analysis.shapes;
            shapes.sharpen_reshape(facts, &mut staged.results[0]);
        }
        for (position, fact) in staged.results.iter_mut().enumerate() {
            match (
                &staged.folding,
                node.results.get(position).copied().flatten(),
            ) {
                (Folding::Done(values), _) if position < values.len() => {
                    *fact = values[position].clone().into()
                }
                (_, Some(value)) if !facts.op.can_infer() && fact.ty.rank().is_none() => {
                    *fact = self.given(value, fact.ty.clone());
                }
                _ if !self.scope.folds => *fact = Fact::of(self.with_symbols(&fact.ty)),
                _ => fact.ty = self.with_symbols(&fact.ty),
            }
        }
        let egraph = &mut self.lowered.egraph;
        let is_repeat = egraph.analysis.shapes.holder(&staged.results[0]).is_some();
        let known_nodes = egraph.nodes().len();
        let mut id = egraph.insert_call(&staged.call, 0, staged.results[0].clone());
        // Runtimes look for a weight's own quantization, so an equal weight's will not do.
        let is_of_weight = |x: &Term| x.stored_bytes(View(egraph)).is_some();
        if usize::from(id) < known_nodes
            && facts.op.marks_weights()
            && staged.call.get(0).is_some_and(is_of_weight)
        {
            id = egraph.insert_call(&staged.call, known_nodes as u32, staged.results[0].clone());
        }
        if usize::from(id) >= known_nodes {
            let notes = egraph.analysis.notes_mut(id);
            notes.is_hidden = !ops::is_portable(facts);
            notes.is_redundant = is_repeat && staged.results.len() == 1;
        }
        if let (true, Some(asked), Some(shape)) = (
            node.op.is("Reshape"),
            facts.get(1).and_then(Fact::dims),
            staged.results[0].ty.shape(),
        ) {
            egraph.analysis.shapes.see_reshape(facts, &asked, shape);
        }
        for (position, value) in node.results.iter().take(staged.results.len()).enumerate() {
            if let Some(value) = value.filter(|value| self.reads.contains_key(value)) {
                let class = insert_result(&mut self.lowered.egraph, &staged, Some(id), position);
                self.define(value, class);
            }
        }
        // Rules apply only where they can prove the type, which this needs no proof of.
        if let (true, None, Some(Term::Class(operand))) = (
            node.op.is("Identity"),
            staged.results[0].ty.rank(),
            staged.call.get(0),
        ) {
            self.lowered.egraph.analysis.notes_mut(id).is_redundant = true;
            self.lowered.egraph.union(id, *operand);
        }
        id
    }

    fn opaque(&mut self, node: &Node, inferred: &[Fact]) -> Id {
        let reads: Vec<_> = node.reads().map(|value| self.class(value)).collect();
        let head = Head::Opaque(self.lowered.nodes.len() as u32);
        let id = self
            .lowered
            .egraph
            .insert_node(ENode::new(head, reads), Fact::default());
        for (position, value) in node.results.iter().enumerate() {
            let Some(value) = *value else { continue };
            let fact = self.given(
                value,
                inferred
                    .get(position)
                    .map_or(Type::Unknown, |fact| fact.ty.clone()),
            );
            let class = self
                .lowered
                .egraph
                .insert_node(ENode::new(Head::Result(position as u32), [id]), fact);
            self.define(value, class);
        }
        if node.results.iter().all(Option::is_none) {
            // A node without results is there for its effect.
            self.lowered.roots.push(id);
        }
        id
    }

    /// The class of a value. One not yet defined is a constant or comes from outside.
    fn class(&mut self, value: ValueId) -> Id {
        if let Some(&class) = self.lowered.classes.get(&value) {
            return class;
        }
        let outer = self
            .scope
            .facts
            .get(value.index())
            .filter(|_| self.scope.folds);
        let class = match &self.graph[value].constant {
            Some(tensor) => self.lowered.egraph.insert(&tensor.clone().into()),
            None => {
                let known = outer.map(|fact| fact.value.clone()).unwrap_or_default();
                let fact = Fact {
                    value: known,
                    ..self.given(value, Type::Unknown)
                };
                let egraph = &mut self.lowered.egraph;
                let class = egraph.insert_node(ENode::new(Head::Input(value), []), fact.clone());
                let constant = fact
                    .tensor()
                    .map(|tensor| egraph.insert(&tensor.clone().into()));
                if let Some(equal) = constant.or_else(|| egraph.analysis.shapes.hold(&fact, class))
                {
                    egraph.union(class, equal);
                }
                class
            }
        };
        self.define(value, class);
        class
    }

    fn define(&mut self, value: ValueId, class: Id) {
        let ty = self.view().fact(class).ty.clone();
        self.lowered.egraph.analysis.shapes.see(&ty, class);
        self.lowered.classes.insert(value, class);
    }

    /// The type of a value that is not computed here, unless `inferred` says more.
    fn given(&mut self, value: ValueId, inferred: Type) -> Fact {
        let outer = self
            .scope
            .facts
            .get(value.index())
            .map_or(&self.graph[value].ty, |fact| &fact.ty);
        let ty = if inferred.rank().is_some() || *outer == Type::Unknown {
            inferred
        } else {
            outer.clone()
        };
        Fact::of(self.with_symbols(&ty))
    }

    /// Gives each unknown extent a symbol, so that it is at least known to equal itself.
    fn with_symbols(&mut self, ty: &Type) -> Type {
        if !ty
            .shape()
            .is_some_and(|shape| shape.iter().any(Dim::is_unknown))
        {
            return ty.clone();
        }
        ty.map_dims(|extent| {
            self.scope.symbols += u32::from(extent.is_unknown());
            if extent.is_unknown() {
                Dim::fresh(self.scope.symbols)
            } else {
                extent.clone()
            }
        })
    }
}
