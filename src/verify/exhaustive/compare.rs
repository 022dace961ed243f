//! Both sides of an instance, run on unknowns.

use std::rc::Rc;

use egg::Id;
use rustc_hash::FxHashMap;

use super::instance::{Instance, Source};
use crate::egraph::{Lowered, Staged, Term, View};
use crate::error::Error;
use crate::ir::{Graph, ValueId};
use crate::ops::formula::{self, Algebra, Precision, Terms};
use crate::ops::{self, Call, Registry};
use crate::saturate::Proposal;

/// Why the two sides are not known to be equal.
pub enum Doubt {
    /// The left side has no value, so the instance says nothing.
    Void,
    /// They cannot be run on terms, for this reason.
    Opaque(String),
    /// Their terms differ, which they may do although their values are equal.
    Differs,
    /// The right side divides by something that may be zero where the left side has a value.
    Divides,
}

/// An instance as a graph, with the matches of a rule at its root.
pub struct Matched<'m> {
    pub instance: &'m Instance,
    pub graph: &'m Graph,
    pub lowered: &'m Lowered<'m>,
    pub proposals: &'m [Proposal],
    /// Whether there would be other matches if the inputs were constants.
    pub needs_values: bool,
    pub registry: &'m Registry,
}

struct Sides<'s> {
    view: View<'s>,
    registry: &'s Registry,
    algebra: Algebra,
    classes: FxHashMap<Id, Terms>,
    staged: FxHashMap<*const Staged, Vec<Terms>>,
}

impl Matched<'_> {
    /// Succeeds if each match's right side equals its left side, whatever the inputs hold.
    pub fn compare(&self, precision: Precision) -> Result<(), Doubt> {
        if self.needs_values {
            let reason = "its right side depends on the values of constants";
            return Err(Doubt::Opaque(reason.into()));
        }
        let view = View(&self.lowered.egraph);
        let mut sides = Sides {
            view,
            registry: self.registry,
            algebra: Algebra::new(precision),
            classes: FxHashMap::default(),
            staged: FxHashMap::default(),
        };
        for (id, terms) in self.left(&mut sides)? {
            if let Some(&class) = self.lowered.classes.get(&id) {
                sides.classes.entry(view.find(class)).or_insert(terms);
            }
        }
        let divisors = sides.algebra.take_divisors();
        for (class, _, term) in self.proposals.iter().flat_map(|own| &own.replacements) {
            let left = sides.term(&Term::Class(*class))?;
            if !left.equals(&sides.term(term)?, &mut sides.algebra) {
                return Err(Doubt::Differs);
            }
        }
        match sides.algebra.take_divisors().is_subset(&divisors) {
            true => Ok(()),
            false => Err(Doubt::Divides),
        }
    }

    /// The terms of the graph's inputs and results.
    fn left(&self, sides: &mut Sides) -> Result<Vec<(ValueId, Terms)>, Doubt> {
        let unknown = |input: &super::instance::Input| {
            Terms::unknown(&mut sides.algebra, input.dtype, &input.shape)
        };
        let inputs = self.instance.inputs.iter().map(unknown);
        let inputs: Vec<_> = inputs.collect::<Result<_, _>>().map_err(|_| Doubt::Void)?;
        let mut results: Vec<Vec<Terms>> = Vec::new();
        for call in &self.instance.calls {
            let call = call.map(|value| match (value.source, value.fact.tensor()) {
                (_, Some(tensor)) => Terms::Constant(tensor.clone()),
                (Source::Input(position), _) => inputs[position].clone(),
                (Source::Result(call, nth), _) => results[call][nth].clone(),
                (Source::Constant, None) => unreachable!("a constant has a value"),
            });
            results.push(sides.call(&call).map_err(|doubt| match doubt {
                Doubt::Differs => Doubt::Void,
                other => other,
            })?);
        }
        let main = &self.graph.main;
        let computed = main
            .nodes
            .iter()
            .flat_map(|node| node.results.iter().flatten());
        let ids = main.inputs.iter().chain(computed).copied();
        Ok(ids
            .zip(inputs.into_iter().chain(results.concat()))
            .collect())
    }
}

impl Sides<'_> {
    fn term(&mut self, term: &Term) -> Result<Terms, Doubt> {
        if let Some(tensor) = term.fact(self.view).tensor() {
            return Ok(Terms::Constant(tensor.clone()));
        }
        let Term::Result(staged, nth) = term else {
            let class = if let Term::Class(class) = term {
                Some(self.view.find(*class))
            } else {
                None
            };
            let known = class.and_then(|class| self.classes.get(&class));
            return known.cloned().ok_or(Doubt::Differs);
        };
        if !self.staged.contains_key(&Rc::as_ptr(staged)) {
            let all = staged.call.args.iter().flat_map(|arg| arg.as_slice());
            let all: Vec<_> = all.map(|term| self.term(term)).collect::<Result<_, _>>()?;
            let mut all = all.into_iter();
            let results = self.call(&staged.call.map(|_| all.next().expect("one for each")))?;
            self.staged.insert(Rc::as_ptr(staged), results);
        }
        Ok(self.staged[&Rc::as_ptr(staged)][*nth].clone())
    }

    /// A call that fails counts as a difference. A declared operator runs by its body.
    fn call(&mut self, call: &Call<Terms>) -> Result<Vec<Terms>, Doubt> {
        let opaque = || Doubt::Opaque(format!("no formula covers {}", call.op));
        let fails = |_: Error| Doubt::Differs;
        let Some(meaning) = call.op.meaning() else {
            return formula::apply(&mut self.algebra, call)
                .map_err(fails)?
                .ok_or_else(opaque);
        };
        let body = meaning
            .expand(&call.map(Terms::fact))
            .map_err(|_| opaque())?
            .ok_or_else(opaque)?;
        let mut values = FxHashMap::from_iter(
            body.main
                .inputs
                .iter()
                .copied()
                .zip(call.operands().cloned()),
        );
        let read = |values: &FxHashMap<_, Terms>, id: ValueId| match &body[id].constant {
            Some(tensor) => Terms::Constant(tensor.clone()),
            None => values[&id].clone(),
        };
        for node in &body.main.nodes {
            let op = self.registry.find(&node.op).ok_or_else(opaque)?;
            let inner = ops::bind(
                &op,
                body.opset(),
                node,
                |id| read(&values, id),
                Terms::Constant,
            );
            let results = node.results.iter().zip(self.call(&inner.map_err(fails)?)?);
            values.extend(results.filter_map(|(id, terms)| Some(((*id)?, terms))));
        }
        Ok(body
            .main
            .outputs
            .iter()
            .map(|&id| read(&values, id))
            .collect())
    }
}
