//! From a match in an e-graph to the steps of its two sides.

use egg::Id;
use rustc_hash::FxHashMap;

use super::{Place, Sides, Step};
use crate::egraph::{Lowered, Staged, Term, View};
use crate::error::{Error, Result};
use crate::ops::Call;
use crate::saturate::Proposal;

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
            deferred: Vec::new(),
        };
        let replacements = proposal.replacements.iter();
        let left = replacements
            .clone()
            .map(|&(class, node, _)| cutter.class(class, Some(node)))
            .collect::<Result<_>>()?;
        let right = replacements
            .map(|(.., term)| cutter.term(term))
            .collect::<Result<_>>()?;
        Ok(Self {
            steps: cutter.steps,
            roots: [left, right],
            deferred: cutter.deferred,
            opset: view.opset(),
        })
    }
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
    deferred: Vec<Place>,
}

impl Cutter<'_> {
    fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// A `root` call goes before the other matched calls that its class may hold.
    fn class(&mut self, class: Id, root: Option<Id>) -> Result<Place> {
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
        let producers = view.producers(class).filter(is_matched);
        let producer = producers.min_by_key(|&(node, _)| Some(node) != root);
        let place = if let Some((node, nth)) = producer {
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
            Term::Class(class) => self.class(*class, None),
            Term::Constant(fact) => {
                let tensor = fact
                    .tensor()
                    .ok_or_else(|| Error::new("a constant has no value"))?;
                Ok((self.push(Step::Made(tensor.clone())), 0))
            }
            Term::Result(staged, nth) => {
                let key = std::rc::Rc::as_ptr(staged);
                let step = match self.staged.get(&key) {
                    Some(&step) => step,
                    None => self.call(&staged.call)?,
                };
                self.staged.insert(key, step);
                if !staged.is_written {
                    self.deferred.push((step, *nth));
                }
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
