//! The two sides of one match, cut out of the graph in which it was found.

mod cut;
mod write;

use rustc_hash::FxHashMap;

use crate::cancellation::Cancellation;
use crate::egraph::{self, Lowered, Scope};
use crate::error::{Error, Result};
use crate::eval::{self, Evaluator, Tensors};
use crate::ir::{Graph, Node, Tensor, Type, ValueId};
use crate::ops::{self, Call, Fact, Registry};
use crate::verify::compare;

/// A step, and which of its results.
type Place = (usize, usize);

/// The values of a graph that matches read.
pub type Values = FxHashMap<ValueId, Tensor>;

/// Changes a step's result before others read it. It is told the step's operator, if it has one.
pub type Disturb<'d> = &'d mut dyn FnMut(Option<&Call<Tensor>>, Tensor) -> Tensor;

/// Changes a value as an operand or a root reads it.
pub type Reader<'r> = &'r mut dyn FnMut(&Read, Tensor) -> Tensor;

/// One use of a value.
pub struct Read<'s> {
    /// The position of the step that gives it.
    pub step: usize,
    pub origin: Origin<'s>,
    /// The call and slot that it is an operand of, unless it is a root.
    pub reader: Option<(&'s Call<Fact>, usize)>,
}

#[derive(Clone, Copy)]
pub enum Origin<'s> {
    Input,
    Constant,
    /// A constant that the right side spells out, or that was folded as it was built.
    Made,
    Computed(&'s ops::Op),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

pub struct Sides {
    /// Each after those that it reads.
    steps: Vec<Step>,
    roots: [Vec<Place>; 2],
    /// The results of the calls that the optimizer folds only once it has chosen the rewrite.
    deferred: Vec<Place>,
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
    /// A constant that the rule has written or folded.
    Made(Tensor),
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
    values_until(&Cancellation::new(), matches, graph, inputs, registry)
}

/// [`values_for`], of a graph that may take long.
pub fn values_until<'s>(
    cancellation: &Cancellation,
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
            .until(cancellation)
            .observed_by(&mut keep)
            .run(graph, inputs.clone())?;
    }
    Ok(values)
}

impl Sides {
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

    /// For each step, whether these results need it.
    fn needed(&self, roots: &[Place]) -> Vec<bool> {
        let mut needed = vec![false; self.steps.len()];
        roots.iter().for_each(|&(step, _)| needed[step] = true);
        for (position, step) in self.steps.iter().enumerate().rev() {
            if let (true, Step::Call(call, _)) = (needed[position], step) {
                let read = call.args.iter().flat_map(|arg| arg.as_slice());
                read.for_each(|&(step, _)| needed[step] = true);
            }
        }
        needed
    }

    /// Whether the rule has written or folded a constant of floats.
    pub fn has_made_floats(&self) -> bool {
        let is_it = |step: &Step| matches!(step, Step::Made(own) if own.dtype().is_float());
        self.steps.iter().any(is_it)
    }

    pub fn run(
        &self,
        side: Side,
        values: &Values,
        registry: &Registry,
        disturb: Disturb,
    ) -> Result<Vec<Tensor>> {
        self.run_with(side, values, registry, &mut |_, tensor| tensor, disturb)
    }

    pub fn run_reading(
        &self,
        side: Side,
        values: &Values,
        registry: &Registry,
        read: Reader,
    ) -> Result<Vec<Tensor>> {
        self.run_with(side, values, registry, read, &mut |_, result| result)
    }

    pub fn run_with(
        &self,
        side: Side,
        values: &Values,
        registry: &Registry,
        read: Reader,
        disturb: Disturb,
    ) -> Result<Vec<Tensor>> {
        self.compute(&self.roots[side as usize], values, registry, read, disturb)
    }

    /// Whether the optimizer would withdraw the rewrite, because a large constant that it folds has
    /// no value, or is not finite though its operands are.
    pub fn is_withdrawn(&self, values: &Values, registry: &Registry) -> bool {
        let is_finite = |tensor: &Tensor| !compare::has(tensor, |number| !number.is_finite());
        let mut is_spoiled = false;
        let mut watch = |call: Option<&Call<Tensor>>, result: Tensor| {
            let given = call.map(|call| call.args.iter().flat_map(|arg| arg.as_slice()));
            is_spoiled |= !is_finite(&result) && given.is_some_and(|mut all| all.all(is_finite));
            result
        };
        let folded = self.compute(
            &self.deferred,
            values,
            registry,
            &mut |_, own| own,
            &mut watch,
        );
        folded.is_err() || is_spoiled
    }

    fn compute(
        &self,
        roots: &[Place],
        values: &Values,
        registry: &Registry,
        read: Reader,
        disturb: Disturb,
    ) -> Result<Vec<Tensor>> {
        let mut fetch = |results: &[Vec<Tensor>], (step, nth): Place, reader| {
            let read_here = Read {
                step,
                origin: self.origin(step),
                reader,
            };
            read(&read_here, results[step][nth].clone())
        };
        let mut results: Vec<Vec<Tensor>> = Vec::new();
        for (step, is_needed) in self.steps.iter().zip(self.needed(roots)) {
            results.push(match step {
                _ if !is_needed => Vec::new(),
                Step::Constant(tensor) | Step::Made(tensor) => vec![tensor.clone()],
                Step::Given { value, .. } => {
                    let tensor = values
                        .get(value)
                        .ok_or_else(|| Error::new("an operand has no value"))?;
                    vec![disturb(None, tensor.clone())]
                }
                Step::Call(places, facts) => {
                    let mut call = places.map(|&(step, nth)| results[step][nth].clone());
                    for slot in 0..call.op.signature().operand_count() {
                        let reader = Some((facts, slot));
                        call.args[slot] = places.args[slot].map(|&at| fetch(&results, at, reader));
                    }
                    let all =
                        eval::call(&call, registry).map_err(|error| error.within(&call.op))?;
                    all.into_iter()
                        .map(|tensor| disturb(Some(&call), tensor))
                        .collect()
                }
            });
        }
        Ok((roots.iter().map(|&root| fetch(&results, root, None))).collect())
    }

    fn origin(&self, step: usize) -> Origin<'_> {
        match &self.steps[step] {
            Step::Given {
                is_constant: false, ..
            } => Origin::Input,
            Step::Given { .. } | Step::Constant(_) => Origin::Constant,
            Step::Made(_) => Origin::Made,
            Step::Call(call, _) => Origin::Computed(&call.op),
        }
    }
}
