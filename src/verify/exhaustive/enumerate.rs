//! Every left side of a rule within a bound. Each function calls `then` once for each way to go on.
//!
//! It makes more than matches. The matcher has the last word.

use std::ops::ControlFlow::{self, Break, Continue};

use rustc_hash::FxHashMap;

use super::domains::Domain;
use super::instance::{Input, Instance, Source, Value};
use super::sieve::Sieve;
use super::{Bound, Verifier};
use crate::cancellation::Cancellation;
use crate::ir::{DType, Tensor};
use crate::ops::{self, Arg, Fact};
use crate::rules::program::{Element, Left, Pattern, Pick, Program, Shape, TypePattern, Var};

/// Why the enumeration ended early.
pub enum Stop {
    /// It has taken all the steps that it may.
    Spent,
    /// The visitor has seen enough.
    Done,
    /// The instances cannot all be listed, for this reason.
    Open(String),
}

pub type Flow = ControlFlow<Stop>;
pub type Then<'t, 'p> = &'t mut dyn FnMut(&mut Enumerator<'p>) -> Flow;
/// Is given what a slot holds, or `None` if it is empty.
pub type With<'t, 'p> = &'t mut dyn FnMut(&mut Enumerator<'p>, Option<Value>) -> Flow;

/// What a variable stands for.
#[derive(Clone)]
pub enum Binding {
    Value(Option<Value>),
    Slots(Vec<(String, Arg<Value>)>),
    /// The member of a family, or the number of members that a variable collects.
    Count(usize),
    /// It names the pattern that is being made, which therefore cannot hold it.
    Unfinished,
}

/// A variable, and which of its members if it collects some.
pub type Key = (usize, Option<usize>);

pub struct Enumerator<'p> {
    pub program: &'p Program,
    pub sieve: &'p Sieve<'p>,
    pub bound: Bound,
    pub dtype: DType,
    pub instance: Instance,
    pub bindings: FxHashMap<Key, Binding>,
    /// The position of the operand or sibling that `xs[]` stands for.
    pub member: usize,
    pub steps_left: usize,
    cancellation: &'p Cancellation,
}

/// What the patterns around one say of its value.
#[derive(Clone, Copy, Default)]
pub struct Around<'p> {
    pub name: &'p str,
    pub ty: Option<&'p TypePattern>,
    /// The element type that its slot calls for.
    pub dtype: Option<DType>,
}

impl Around<'_> {
    fn within(self, domain: &Domain) -> Self {
        let dtype = match domain {
            Domain::Data(dtypes, _) if dtypes.len() == 1 => Some(dtypes[0]),
            _ => None,
        };
        Self { dtype, ..self }
    }
}

impl<'p> Enumerator<'p> {
    pub fn new(
        verifier: &Verifier<'p>,
        sieve: &'p Sieve<'p>,
        bound: Bound,
        dtype: DType,
        steps: usize,
    ) -> Self {
        Self {
            program: verifier.program,
            sieve,
            bound,
            dtype,
            instance: Instance::default(),
            bindings: FxHashMap::default(),
            member: 0,
            steps_left: steps,
            cancellation: verifier.cancellation,
        }
    }

    pub fn run(&mut self, visit: &mut dyn FnMut(&Instance) -> Flow) -> Flow {
        // One that does not depend on the element type is left to the type that it has.
        let then: Then<'_, 'p> = &mut |this| {
            let inputs = &this.instance.inputs;
            let is_alike = |input: &Input| super::kind(input.dtype) == super::kind(this.dtype);
            match inputs.iter().any(is_alike) {
                true => visit(&this.instance),
                false => Continue(()),
            }
        };
        match &self.program.left {
            Left::Roots(patterns) => {
                self.roots(&Vec::from_iter(patterns.iter().map(|root| (root, 0))), then)
            }
            Left::Siblings(pattern, _) => (2..=self.bound.members()).try_for_each(|count| {
                self.roots(
                    &Vec::from_iter((0..count).map(|member| (pattern, member))),
                    then,
                )
            }),
            Left::Results(pattern) => self.results(pattern, &mut |this, results| {
                this.instance.roots = results.iter().map(|value| value.source).collect();
                then(this)
            }),
            Left::Parameters => Continue(()),
        }
    }

    fn roots(&mut self, roots: &[(&'p Pattern, usize)], then: Then<'_, 'p>) -> Flow {
        let Some((&(pattern, member), later)) = roots.split_first() else {
            return then(self);
        };
        self.as_member(member, pattern, &Domain::Unknown, &mut |this, value| {
            this.instance
                .roots
                .push(value.map_or(Source::Constant, |value| value.source));
            let flow = this.roots(later, then);
            this.instance.roots.pop();
            flow
        })
    }

    pub fn as_member(
        &mut self,
        member: usize,
        pattern: &'p Pattern,
        domain: &Domain,
        then: With<'_, 'p>,
    ) -> Flow {
        let outer = std::mem::replace(&mut self.member, member);
        let flow = self.pattern(pattern, domain, Around::default(), &mut |this, value| {
            this.member = outer;
            let flow = then(this, value);
            this.member = member;
            flow
        });
        self.member = outer;
        flow
    }

    pub fn step(&mut self) -> Flow {
        self.steps_left = self.steps_left.saturating_sub(1);
        if self.steps_left == 0 || self.cancellation.is_cancelled() {
            Break(Stop::Spent)
        } else {
            Continue(())
        }
    }

    pub fn key(&self, var: Var) -> Key {
        let is_collected = self.program.variables[var.0].is_collected;
        (var.0, is_collected.then_some(self.member))
    }

    pub fn lookup(&self, var: Var) -> Option<Option<&Value>> {
        match self.bindings.get(&self.key(var))? {
            Binding::Value(value) => Some(value.as_ref()),
            _ => None,
        }
    }

    pub fn holding(&mut self, key: Key, binding: Binding, then: Then<'_, 'p>) -> Flow {
        let outer = self.bindings.insert(key, binding);
        let flow = then(self);
        match outer {
            Some(outer) => self.bindings.insert(key, outer),
            None => self.bindings.remove(&key),
        };
        flow
    }

    /// Goes on with a variable decided, unless a condition then fails.
    pub fn bind(&mut self, var: Var, value: Option<Value>, then: Then<'_, 'p>) -> Flow {
        self.holding(self.key(var), Binding::Value(value), &mut |this| match this
            .sieve
            .refuses(var, &|var| this.lookup(var))
        {
            true => this.step(),
            false => then(this),
        })
    }

    pub fn pattern(
        &mut self,
        pattern: &'p Pattern,
        domain: &Domain,
        around: Around<'p>,
        then: With<'_, 'p>,
    ) -> Flow {
        match (&pattern.shape, domain) {
            (Shape::Either(a, b), _) => {
                self.pattern(a, domain, around, then)?;
                self.pattern(b, domain, around, then)
            }
            (Shape::Equals(_), Domain::LeftOut) if let Some(value) = self.literal(pattern) => then(
                self,
                Some(value)
                    .filter(|value| value.rank() > 0)
                    .map(Value::from),
            ),
            (_, Domain::LeftOut) => then(self, None),
            (Shape::Optional(inner, vars), _) => {
                self.absent(vars, &mut |this| then(this, None))?;
                self.pattern(inner, domain, around, then)
            }
            (Shape::Guarded(inner, _), _) => self.pattern(inner, domain, around, then),
            (Shape::Typed(inner, ty), _) => {
                let around = Around {
                    ty: Some(ty),
                    ..around
                };
                self.pattern(inner, domain, around, &mut |this, value| {
                    let Some(value) = value else {
                        return Continue(());
                    };
                    this.fitting(ty, &value.shape(), &mut |this| {
                        then(this, Some(value.clone()))
                    })
                })
            }
            (Shape::Var(var) | Shape::Bind(var, _), _) => {
                self.variable(*var, pattern, domain, around, then)
            }
            (Shape::Call(call), _) => {
                self.call(call, around.within(domain), &mut |this, results| {
                    let nth = if let Pick::Nth(nth) = call.pick {
                        nth
                    } else {
                        0
                    };
                    match results.get(nth) {
                        Some(value) => then(this, Some(value.clone())),
                        None => Continue(()),
                    }
                })
            }
            (Shape::Near(_), _) => Break(Stop::Open("`~` matches many values".into())),
            (Shape::Equals(_), _) if let Some(value) = self.literal(pattern) => {
                self.constants(spellings(&value, domain), then)
            }
            (Shape::Equals(_) | Shape::List(_), Domain::Data(..)) => {
                Break(Stop::Open("it matches the elements of an operand".into()))
            }
            (Shape::List(elements), Domain::Constants(all)) => {
                let is_open = elements.iter().any(|own| !matches!(own, Element::One(_)));
                let fits = |list: &&Tensor| is_open || list.size() == elements.len();
                self.constants(all.iter().filter(fits).cloned(), then)
            }
            _ => self.any(domain, around, then),
        }
    }

    fn literal(&self, pattern: &Pattern) -> Option<Tensor> {
        match &pattern.shape {
            Shape::Equals(expr) if expr.free_variables().is_empty() => self.program.constant(expr),
            _ => None,
        }
    }

    fn constants(&mut self, all: impl IntoIterator<Item = Tensor>, then: With<'_, 'p>) -> Flow {
        all.into_iter()
            .try_for_each(|tensor| then(self, Some(tensor.into())))
    }

    /// Anything in the domain.
    pub fn any(&mut self, domain: &Domain, around: Around<'p>, then: With<'_, 'p>) -> Flow {
        match domain {
            Domain::LeftOut => then(self, None),
            Domain::Unknown => Break(Stop::Open("a slot has too many possible values".into())),
            Domain::Constants(all) => self.constants(all.iter().cloned(), then),
            Domain::Data(dtypes, shapes) => dtypes.iter().try_for_each(|&dtype| {
                self.shapes(around.ty, shapes, &mut |this, shape| {
                    let input = Input {
                        name: around.name.to_owned(),
                        dtype,
                        shape: shape.to_vec(),
                    };
                    let value = Value {
                        fact: Fact::of(input.ty()),
                        source: Source::Input(this.instance.inputs.len()),
                    };
                    this.instance.inputs.push(input);
                    let flow = then(this, Some(value));
                    this.instance.inputs.pop();
                    flow
                })
            }),
        }
    }

    fn variable(
        &mut self,
        var: Var,
        pattern: &'p Pattern,
        domain: &Domain,
        around: Around<'p>,
        then: With<'_, 'p>,
    ) -> Flow {
        match (self.lookup(var), domain) {
            (Some(None), _) => return Continue(()),
            (None, _) if self.bindings.contains_key(&self.key(var)) => return Continue(()),
            (Some(Some(value)), Domain::Constants(_)) if value.fact.tensor().is_none() => {
                return Break(Stop::Open("it matches the elements of an operand".into()));
            }
            (Some(value), _) => {
                let value = value.cloned();
                return then(self, value);
            }
            _ => {}
        }
        let name = Some(&*self.program.variables[var.0].name).filter(|name| !name.is_empty());
        let around = Around {
            name: name.unwrap_or(around.name),
            ..around
        };
        let mut bind = |this: &mut Self, value: Option<Value>| {
            this.bind(var, value.clone(), &mut |this| then(this, value.clone()))
        };
        match pattern.inner().or_else(|| self.program.named_by(var)) {
            Some(inner) => self.holding(self.key(var), Binding::Unfinished, &mut |this| {
                this.pattern(inner, domain, around, &mut bind)
            }),
            None => self.any(domain, around, &mut bind),
        }
    }

    fn absent(&mut self, vars: &[Var], then: Then<'_, 'p>) -> Flow {
        let Some((&first, later)) = vars.split_first() else {
            return then(self);
        };
        match self.lookup(first) {
            Some(Some(_)) => Continue(()),
            _ => self.bind(first, None, &mut |this| this.absent(later, then)),
        }
    }
}

/// The constants in a domain that a literal matches. A number matches any that is filled with it.
fn spellings(literal: &Tensor, domain: &Domain) -> Vec<Tensor> {
    match domain {
        Domain::Data(dtypes, shapes) => {
            let typed = dtypes
                .iter()
                .filter_map(|&dtype| ops::cast(literal, dtype).ok());
            if literal.rank() > 0 {
                return typed.collect();
            }
            let filled = |(one, shape): (Tensor, &Vec<usize>)| {
                let bytes = one.bytes().repeat(shape.iter().product());
                Tensor::from_bytes(one.dtype(), shape, bytes.into()).ok()
            };
            let pairs = typed.flat_map(|one| shapes.iter().map(move |shape| (one.clone(), shape)));
            pairs.filter_map(filled).collect()
        }
        Domain::Constants(all) if literal.rank() == 0 && all.iter().any(|own| own.rank() > 0) => {
            let number = literal.to_f64s().unwrap_or_default();
            let is_filled = |own: &&Tensor| {
                own.to_f64s()
                    .is_ok_and(|own| own.iter().all(|x| number.contains(x)))
            };
            all.iter().filter(is_filled).cloned().collect()
        }
        _ => vec![literal.clone()],
    }
}
