//! Walking a left side, and giving each of its variables a value.

use rustc_hash::FxHashMap;

use super::constraints::{Aspect, Constraint};
use super::site::Site;
use super::{Content, Draft, Made, Requirement};
use crate::error::{Error, Result, bail};
use crate::ir::{DType, Tensor};
use crate::ops::{self, Arg};
use crate::rules::program::{Call, Element, Left, Pattern, Pick, Program, Shape, TypePattern, Var};

/// What a variable stands for.
#[derive(Clone)]
pub enum Bound {
    Value(Option<Made>),
    Slots(Vec<(String, Arg<Made>)>),
    /// The member of a family, or the number of members that a variable collects.
    Count(usize),
}

/// One pass over a left side.
pub struct Walk<'w> {
    pub draft: &'w mut Draft,
    program: &'w Program,
    constraints: &'w [Constraint],
    turn: Option<usize>,
    is_at_root: bool,
    pub bound: FxHashMap<(usize, Option<usize>), Bound>,
    /// The position of the operand or sibling that `xs[]` stands for.
    pub member: usize,
}

impl<'w> Walk<'w> {
    pub fn new(
        draft: &'w mut Draft,
        program: &'w Program,
        constraints: &'w [Constraint],
        turn: usize,
    ) -> Self {
        Self {
            draft,
            program,
            constraints,
            turn: Some(turn),
            is_at_root: true,
            bound: FxHashMap::default(),
            member: 0,
        }
    }

    pub fn roots(&mut self, want: &Requirement) -> Result<Vec<Made>> {
        let roots = match &self.program.left {
            Left::Roots(patterns) => patterns.iter().map(|root| (root, 0)).collect(),
            Left::Siblings(pattern, collected) => {
                let count = self.count(collected, &[2, 2, 3]);
                (0..count).map(|member| (pattern, member)).collect()
            }
            Left::Results(pattern) => return self.results(pattern, want),
            Left::Parameters => Vec::new(),
        };
        let mut made = Vec::new();
        for (position, (pattern, member)) in roots.into_iter().enumerate() {
            self.member = member;
            made.extend(self.scoped(position, |walk| walk.pattern(pattern, want))?);
        }
        Ok(made)
    }

    pub fn scoped<T>(
        &mut self,
        label: impl std::hash::Hash,
        then: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.draft.chooser.enter(label);
        let result = then(self);
        self.draft.chooser.leave(outer);
        result
    }

    pub fn key(&self, var: Var) -> (usize, Option<usize>) {
        let is_collected = self.program.variables[var.0].is_collected;
        (var.0, is_collected.then_some(self.member))
    }

    /// What conditions have asked of a variable, oldest first.
    fn aspects(&self, var: Var) -> impl DoubleEndedIterator<Item = &'w Aspect> + use<'w> {
        let member = self.key(var).1;
        self.constraints
            .iter()
            .filter_map(move |constraint| match constraint {
                Constraint::Variable(own, of, aspect)
                    if *own == var && (of.is_none() || *of == member) =>
                {
                    Some(aspect)
                }
                _ => None,
            })
    }

    /// The shape that the right side had, if it is not the left side's. The root alone is told.
    pub fn take_result(&mut self) -> Option<Vec<usize>> {
        let constraints = if std::mem::take(&mut self.is_at_root) {
            self.constraints
        } else {
            &[]
        };
        constraints
            .iter()
            .rev()
            .find_map(|constraint| match constraint {
                Constraint::Result(shape) => Some(shape.clone()),
                _ => None,
            })
    }

    /// How many members these variables collect.
    pub fn count(&mut self, collected: &[Var], options: &[usize]) -> usize {
        let known = collected
            .iter()
            .find_map(|var| match self.bound.get(&(var.0, None)) {
                Some(Bound::Count(count)) => Some(*count),
                _ => None,
            });
        let count = known.unwrap_or(self.draft.chooser.pick(options));
        let counts = collected
            .iter()
            .map(|var| ((var.0, None), Bound::Count(count)));
        self.bound.extend(counts);
        count
    }

    pub fn pattern(&mut self, pattern: &'w Pattern, want: &Requirement) -> Result<Option<Made>> {
        match &pattern.shape {
            Shape::Any => self.draft.leaf("any", want, None).map(Some),
            Shape::Var(var) => self.variable(*var, self.program.named_by(*var), want),
            Shape::Bind(var, inner) => self.variable(*var, Some(inner), want),
            Shape::Optional(inner, vars) => {
                let asked = vars
                    .iter()
                    .find_map(|&var| match self.bound.get(&self.key(var)) {
                        Some(Bound::Value(None)) => Some(true),
                        _ => self.aspects(var).rev().find_map(|aspect| match aspect {
                            Aspect::Absent(is_absent) => Some(*is_absent),
                            _ => None,
                        }),
                    });
                let is_bound = matches!(inner.shape, Shape::Var(var) if self.bound.contains_key(&self.key(var)));
                if !asked.unwrap_or(self.draft.chooser.pick(&[true, false, false]) && !is_bound) {
                    return self.pattern(inner, want);
                }
                for &var in vars {
                    self.bound
                        .entry(self.key(var))
                        .or_insert(Bound::Value(None));
                }
                Ok(None)
            }
            Shape::Guarded(inner, _) => self.pattern(inner, want),
            Shape::Typed(inner, ty) => {
                let want = self.scoped("type", |walk| walk.typed(ty, want))?;
                self.pattern(inner, &want)
            }
            Shape::Either(a, b) => {
                let is_second = self.draft.chooser.one_in(2);
                let chosen = if is_second { b } else { a };
                self.scoped(("either", is_second), |walk| walk.pattern(chosen, want))
            }
            Shape::Equals(_) | Shape::Near(_) => {
                let fills =
                    matches!(want.content, Content::Exactly(_)) || self.draft.chooser.one_in(3);
                match self.literal(pattern) {
                    Some(value) => Ok(Some(want.fitted(&value, fills)?.into())),
                    None => self.draft.leaf("", want, Some(true)).map(Some),
                }
            }
            Shape::List(elements) => self.list(elements, want).map(Some),
            Shape::Call(call) => {
                let nth = if let Pick::Nth(nth) = call.pick {
                    nth
                } else {
                    0
                };
                Ok(self.call(call, want)?.into_iter().nth(nth))
            }
        }
    }

    /// What is asked of a value, changed to fit its shape pattern.
    fn typed(&mut self, ty: &'w TypePattern, want: &Requirement) -> Result<Requirement> {
        let (mut want, mut dtype) = (want.clone(), Some(want.dtype));
        let chosen = |walk: &mut Self, pattern, suggested| {
            let made = walk.pattern(pattern, &Requirement::exactly(suggested))?;
            let numbers = made.and_then(|made| made.ints());
            numbers.ok_or_else(|| Error::new("a shape pattern holds only numbers"))
        };
        if let Some(pattern) = &ty.dtype {
            let code = chosen(self, pattern, Tensor::scalar(want.dtype.code()))?;
            dtype = code.first().copied().and_then(DType::from_code);
        }
        if let Some(
            pattern @ Pattern {
                shape: Shape::List(elements),
                ..
            },
        ) = &ty.extents
        {
            let is_single = |element: &&Element| matches!(element, Element::One(_));
            let singles = elements.iter().filter(is_single).count();
            let mut suggested = want.shape.clone();
            suggested.extend(self.draft.extents(singles.saturating_sub(suggested.len())));
            let suggested = suggested.into_iter().map(|extent| extent as i64);
            let extents = chosen(self, pattern, Tensor::vector(suggested.collect()))?;
            let extents = extents.into_iter().map(|extent| extent.max(0) as usize);
            want = want.shaped(extents.collect());
            want.is_firm = true;
        }
        want.dtype = dtype.unwrap_or(want.dtype);
        Ok(want)
    }

    fn literal(&self, pattern: &Pattern) -> Option<Tensor> {
        let (Shape::Equals(expr) | Shape::Near(expr)) = &pattern.shape else {
            return None;
        };
        self.program.constant(expr).or_else(|| {
            self.constraints
                .iter()
                .rev()
                .find_map(|constraint| match constraint {
                    Constraint::Literal(span, value) if *span == pattern.span => {
                        Some(value.clone())
                    }
                    _ => None,
                })
        })
    }

    fn variable(
        &mut self,
        var: Var,
        inner: Option<&'w Pattern>,
        want: &Requirement,
    ) -> Result<Option<Made>> {
        let key = self.key(var);
        if let Some(Bound::Value(made)) = self.bound.get(&key) {
            return Ok(made.clone());
        }
        let variable = &self.program.variables[var.0];
        let (mut want, mut is_constant) = (want.clone(), variable.is_attribute.then_some(true));
        let mut changed = None;
        for aspect in self.aspects(var) {
            match aspect {
                Aspect::Value(value) => {
                    (want, is_constant) =
                        (Requirement::exactly(want.fitted(value, true)?), Some(true));
                }
                Aspect::Shape(from, to) => {
                    let is_sequel = changed.replace(from) == Some(from);
                    let shape = if is_sequel {
                        joined(from, &want.shape, to)
                    } else {
                        to.clone()
                    };
                    want = Requirement {
                        is_firm: true,
                        ..want.shaped(shape)
                    };
                }
                Aspect::Rank(rank) => {
                    let mut shape = self.scoped("rank", |walk| walk.draft.extents(*rank));
                    shape.extend(&want.shape);
                    want = want.shaped(shape.split_off(shape.len() - rank));
                }
                Aspect::ElementType(dtype) => want.dtype = *dtype,
                Aspect::Constant(wanted) => is_constant = Some(*wanted),
                Aspect::Absent(_) => {}
            }
        }
        // A variable inside the pattern that it names would otherwise be walked for ever.
        self.bound.insert(key, Bound::Value(None));
        let made = match inner {
            Some(inner) => self.pattern(inner, &want)?,
            None => Some(self.draft.leaf(&variable.name, &want, is_constant)?),
        };
        self.bound.insert(key, Bound::Value(made.clone()));
        Ok(made)
    }

    fn list(&mut self, elements: &'w [Element], want: &Requirement) -> Result<Made> {
        let suggested = want.tensor(&mut self.draft.chooser)?.to_f64s()?;
        let (outer, mut numbers) = (self.member, Vec::new());
        for (position, element) in elements.iter().enumerate() {
            let count = match element {
                Element::Each(_, collected) => {
                    let later = &elements[position + 1..];
                    let singles = later
                        .iter()
                        .filter(|own| matches!(own, Element::One(_)))
                        .count();
                    let room = suggested.len().saturating_sub(numbers.len() + singles);
                    let least = if singles == later.len() { room } else { 0 };
                    self.count(collected, &Vec::from_iter(least..=room))
                }
                _ => 1,
            };
            for member in 0..count {
                self.member = if matches!(element, Element::Each(..)) {
                    member
                } else {
                    outer
                };
                let number = suggested.get(numbers.len()).copied().unwrap_or(1.0);
                let item = Requirement::exactly(Tensor::from_numbers(
                    want.dtype,
                    &[],
                    &[number.clamp(-1e18, 1e18)],
                )?);
                let made =
                    self.scoped(numbers.len(), |walk| walk.pattern(element.pattern(), &item))?;
                let value = made.as_ref().and_then(|made| made.fact.tensor());
                let value = value.ok_or_else(|| Error::new("a list holds only constants"))?;
                numbers.extend(value.to_f64s()?);
            }
        }
        self.member = outer;
        let list = ops::cast(&Tensor::vector(numbers), want.dtype)?;
        Ok(list.into())
    }

    pub fn results(&mut self, pattern: &'w Pattern, want: &Requirement) -> Result<Vec<Made>> {
        let calls = pattern.top_calls().unwrap_or_default();
        if calls.is_empty() {
            bail!("only an operator has results");
        }
        let call = self.draft.chooser.pick(&calls);
        self.call(call, want)
    }

    fn call(&mut self, call: &'w Call<Element>, want: &Requirement) -> Result<Vec<Made>> {
        let known = call.family.and_then(|var| self.bound.get(&(var.0, None)));
        let nth = match known {
            Some(Bound::Count(nth)) => *nth,
            _ if call.members.len() == 1 => 0,
            _ => (self.turn.take()).unwrap_or_else(|| self.draft.chooser.below(call.members.len())),
        };
        let family = call.family.map(|var| ((var.0, None), Bound::Count(nth)));
        self.bound.extend(family);
        Site::new(self, call, &call.members[nth % call.members.len()], want).build()
    }

    /// The value that a pattern will have whatever is asked of it, if it is a constant.
    pub fn foreseen(&self, pattern: &Pattern) -> Option<Tensor> {
        match &pattern.shape {
            Shape::Var(var) => match self.bound.get(&self.key(*var)) {
                Some(Bound::Value(made)) => made.as_ref()?.fact.tensor().cloned(),
                _ => self.aspects(*var).rev().find_map(|aspect| match aspect {
                    Aspect::Value(value) => Some(value.clone()),
                    _ => None,
                }),
            },
            _ => match pattern.inner() {
                Some(inner) => self.foreseen(inner),
                None => self.literal(pattern),
            },
        }
    }

    /// How readily a pattern takes the type that is asked of it. The least ready go first.
    pub fn freedom(&self, pattern: &Pattern) -> u8 {
        match &pattern.shape {
            Shape::Var(var) | Shape::Bind(var, _) if self.bound.contains_key(&self.key(*var)) => 0,
            Shape::Var(var) if self.program.named_by(*var).is_some() => 1,
            Shape::Call(_) => 1,
            Shape::Bind(_, inner)
            | Shape::Optional(inner, _)
            | Shape::Either(inner, _)
            | Shape::Typed(inner, _)
            | Shape::Guarded(inner, _) => self.freedom(inner),
            Shape::Var(_) | Shape::Any => 2,
            Shape::Equals(_) | Shape::Near(_) | Shape::List(_) => 3,
        }
    }
}

/// A shape with the changes that each of two others made to it.
fn joined(from: &[usize], a: &[usize], b: &[usize]) -> Vec<usize> {
    let rank = if b.len() == from.len() {
        a.len()
    } else {
        b.len()
    };
    let extent = |axis: usize| match b.get(axis) == from.get(axis) {
        true => a.get(axis).or(b.get(axis)),
        false => b.get(axis).or(a.get(axis)),
    };
    (0..rank).filter_map(extent).copied().collect()
}
