//! The two sides of one match, cut out of the graph in which it was found.

use egg::Id;
use rustc_hash::FxHashMap;

use crate::egraph::{self, Lowered, Scope, Staged, Term, View};
use crate::error::{Error, Result};
use crate::eval::{self, Evaluator, Tensors};
use crate::ir::{Graph, Node, Tensor, Type, ValueId};
use crate::ops::{self, Call, Fact, Registry, SlotKind};
use crate::saturate::Proposal;

/// A step, and which of its results.
type Place = (usize, usize);

/// The values of a graph that matches read.
pub type Values = FxHashMap<ValueId, Tensor>;

/// Changes a step's result before others read it. It is told the step's operator, if it has one.
pub type Disturb<'d> = &'d mut dyn FnMut(Option<&Call<Tensor>>, Tensor) -> Tensor;

#[derive(Clone, Copy)]
pub enum Side {
    Left,
    Right,
}

pub struct Sides {
    /// Each after those that it reads.
    steps: Vec<Step>,
    roots: [Vec<Place>; 2],
    opset: i64,
}

enum Step {
    /// A value of the graph, with what the rule knew of it.
    Given {
        value: ValueId,
        ty: Type,
        is_constant: bool,
    },
    Constant(Tensor),
    Call(Call<Place>, Call<Fact>),
}

/// A graph as rules see it.
pub fn lower<'g>(graph: &'g Graph, registry: &Registry) -> Lowered<'g> {
    let mut scope = Scope::new(registry, true);
    egraph::lower(graph, &graph.main, graph.opset(), &mut scope)
}

/// Runs a graph as far as need be to find the values that these matches read.
pub fn values_for<'s>(
    matches: impl IntoIterator<Item = &'s Sides>,
    graph: &Graph,
    inputs: &Tensors,
    registry: &Registry,
) -> Result<Values> {
    let (mut values, mut missing) = (Values::default(), rustc_hash::FxHashSet::default());
    for value in matches.into_iter().flat_map(Sides::given) {
        let input = inputs
            .get(&graph[value].name)
            .filter(|_| graph.main.inputs.contains(&value));
        match input.or(graph[value].default.as_ref()) {
            Some(tensor) => drop(values.insert(value, tensor.clone())),
            None => drop(missing.insert(value)),
        }
    }
    if !missing.is_empty() {
        let mut keep = |node: &Node, results: &[Tensor]| {
            let named = node.results.iter().zip(results);
            let named = named.filter_map(|(id, tensor)| Some(((*id)?, tensor.clone())));
            values.extend(named.filter(|(id, _)| missing.contains(id)));
        };
        Evaluator::new(registry)
            .observed_by(&mut keep)
            .run(graph, inputs.clone())?;
    }
    Ok(values)
}

impl Sides {
    pub fn cut(lowered: &Lowered, proposal: &Proposal) -> Result<Self> {
        let view = View(&lowered.egraph);
        let mut cutter = Cutter {
            view,
            lowered,
            matched: proposal.matched.to_vec(),
            classes: FxHashMap::default(),
            calls: FxHashMap::default(),
            staged: FxHashMap::default(),
            steps: Vec::new(),
        };
        let replacements = proposal.replacements.iter();
        let left = replacements
            .clone()
            .map(|(class, ..)| cutter.class(*class))
            .collect::<Result<_>>()?;
        let right = replacements
            .map(|(.., term)| cutter.term(term))
            .collect::<Result<_>>()?;
        Ok(Self {
            steps: cutter.steps,
            roots: [left, right],
            opset: view.opset(),
        })
    }

    fn given(&self) -> impl Iterator<Item = ValueId> {
        self.steps.iter().filter_map(|step| match step {
            Step::Given { value, .. } => Some(*value),
            _ => None,
        })
    }

    /// An operator on either side that the evaluator cannot run.
    pub fn opaque_operator(&self) -> Option<&ops::Op> {
        self.steps.iter().find_map(|step| match step {
            Step::Call(call, _) if !call.op.can_eval() => Some(&call.op),
            _ => None,
        })
    }

    /// For each step, whether the side needs it.
    fn needed(&self, side: Side) -> Vec<bool> {
        let mut needed = vec![false; self.steps.len()];
        self.roots[side as usize]
            .iter()
            .for_each(|&(step, _)| needed[step] = true);
        for (position, step) in self.steps.iter().enumerate().rev() {
            if let (true, Step::Call(call, _)) = (needed[position], step) {
                let read = call.args.iter().flat_map(|arg| arg.as_slice());
                read.for_each(|&(step, _)| needed[step] = true);
            }
        }
        needed
    }

    pub fn run(
        &self,
        side: Side,
        values: &Values,
        registry: &Registry,
        disturb: Disturb,
    ) -> Result<Vec<Tensor>> {
        let mut results: Vec<Vec<Tensor>> = Vec::new();
        for (step, is_needed) in self.steps.iter().zip(self.needed(side)) {
            results.push(match step {
                _ if !is_needed => Vec::new(),
                Step::Constant(tensor) => vec![tensor.clone()],
                Step::Given { value, .. } => {
                    let tensor = values
                        .get(value)
                        .ok_or_else(|| Error::new("an operand has no value"))?;
                    vec![disturb(None, tensor.clone())]
                }
                Step::Call(call, _) => {
                    let call = call.map(|&(step, nth)| results[step][nth].clone());
                    let all =
                        eval::call(&call, registry).map_err(|error| error.within(&call.op))?;
                    all.into_iter()
                        .map(|tensor| disturb(Some(&call), tensor))
                        .collect()
                }
            });
        }
        let roots = self.roots[side as usize].iter();
        Ok(roots
            .map(|&(step, nth)| results[step][nth].clone())
            .collect())
    }

    /// One side as a graph of its own, with its inputs. `host` is where the match was found.
    pub fn graph(&self, side: Side, host: &Graph, values: &Values) -> Result<(Graph, Tensors)> {
        let (mut graph, mut inputs) = (Graph::default(), Tensors::new());
        graph.opsets.insert(String::new(), self.opset);
        graph.main.name = ["left", "right"][side as usize].into();
        let mut ids: Vec<Vec<ValueId>> = Vec::new();
        for (step, is_needed) in self.steps.iter().zip(self.needed(side)) {
            ids.push(match step {
                Step::Given {
                    value,
                    is_constant: true,
                    ..
                } => {
                    vec![graph.add_constant("", values[value].clone())]
                }
                Step::Given { value, ty, .. } => {
                    let name = Some(host[*value].name.clone()).filter(|name| !name.is_empty());
                    let name = name.unwrap_or_else(|| format!("in{}", inputs.len()));
                    let id = graph.add_value(&name, ty.without_fresh_symbols());
                    graph.main.inputs.push(id);
                    inputs.insert(name, values[value].clone());
                    vec![id]
                }
                _ if !is_needed => Vec::new(),
                Step::Constant(tensor) => vec![graph.add_constant("", tensor.clone())],
                Step::Call(call, facts) => {
                    write(&mut graph, &call.map(|&(step, nth)| ids[step][nth]), facts)?
                }
            });
        }
        for (position, &(step, nth)) in self.roots[side as usize].iter().enumerate() {
            let id = ids[step][nth];
            if graph[id].name.is_empty() {
                graph[id].name = format!("out{position}");
            }
            if !graph.main.outputs.contains(&id) {
                graph.main.outputs.push(id);
            }
        }
        Ok((graph, inputs))
    }
}

/// Adds a call to a graph, without the slots that hold their defaults.
fn write(graph: &mut Graph, call: &Call<ValueId>, facts: &Call<Fact>) -> Result<Vec<ValueId>> {
    let mut node = Node {
        op: call.op.name().clone(),
        ..Node::default()
    };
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

struct Cutter<'l> {
    view: View<'l>,
    lowered: &'l Lowered<'l>,
    /// The matched calls that are not yet being cut out. A class may hold a call that reads it.
    matched: Vec<Id>,
    classes: FxHashMap<Id, Place>,
    calls: FxHashMap<Id, usize>,
    staged: FxHashMap<*const Staged, usize>,
    steps: Vec<Step>,
}

impl Cutter<'_> {
    fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn class(&mut self, class: Id) -> Result<Place> {
        let (view, class) = (self.view, self.view.find(class));
        if let Some(&place) = self.classes.get(&class) {
            return Ok(place);
        }
        let is_matched =
            |(node, _): &(Id, usize)| self.matched.contains(node) || self.calls.contains_key(node);
        let fact = view.fact(class);
        let source = || {
            self.lowered
                .classes
                .iter()
                .find(|(_, own)| view.find(**own) == class)
        };
        let place = if let Some((node, nth)) = view.producers(class).find(is_matched) {
            (self.node(node)?, nth)
        } else if let Some(tensor) = fact.tensor() {
            (self.push(Step::Constant(tensor.clone())), 0)
        } else if let Some((&value, _)) = source() {
            let (ty, is_constant) = (fact.ty.clone(), view.is_constant(class));
            (
                self.push(Step::Given {
                    value,
                    ty,
                    is_constant,
                }),
                0,
            )
        } else {
            (self.node(view.members(class)[0])?, 0)
        };
        // If the class was met again below its own call, that is what the variable stands for.
        self.classes.entry(class).or_insert(place);
        Ok(place)
    }

    fn node(&mut self, node: Id) -> Result<usize> {
        if let Some(&step) = self.calls.get(&node) {
            return Ok(step);
        }
        self.matched.retain(|&own| own != node);
        let call = self
            .view
            .call(node)
            .ok_or_else(|| Error::new("a value has no source"))?;
        let step = self.call(&call.map(|&class| Term::Class(class)))?;
        self.calls.insert(node, step);
        Ok(step)
    }

    fn term(&mut self, term: &Term) -> Result<Place> {
        match term {
            Term::Class(class) => self.class(*class),
            Term::Constant(fact) => {
                let tensor = fact
                    .tensor()
                    .ok_or_else(|| Error::new("a constant has no value"))?;
                Ok((self.push(Step::Constant(tensor.clone())), 0))
            }
            Term::Result(staged, nth) => {
                let key = std::rc::Rc::as_ptr(staged);
                let step = match self.staged.get(&key) {
                    Some(&step) => step,
                    None => self.call(&staged.call)?,
                };
                self.staged.insert(key, step);
                Ok((step, *nth))
            }
        }
    }

    fn call(&mut self, call: &Call<Term>) -> Result<usize> {
        let terms = call.args.iter().flat_map(|arg| arg.as_slice());
        let mut places = terms
            .map(|term| self.term(term))
            .collect::<Result<Vec<_>>>()?
            .into_iter();
        let facts = call.map(|term| term.fact(self.view).clone());
        Ok(self.push(Step::Call(
            call.map(|_| places.next().unwrap_or_default()),
            facts,
        )))
    }
}
