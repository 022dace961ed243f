//! Running a condition backwards: what would have to differ in a graph for a rule to match it.
//!
//! The answers are guesses. They steer the search for instances, and the matcher judges the result.

use egg::Id;

use crate::egraph::{EGraph, View};
use crate::error::Span;
use crate::ir::{DType, Tensor};
use crate::rules::program::{
    Clause, ClauseKind, Element, Expr, Form, Item, Pattern, Program, Shape, Var,
};
use crate::rules::run::{ExprValue, Miss, Obstacle, Purpose, Run};
use crate::saturate::Proposal;
use crate::syntax::rules::Binary;

/// The most matches that are taken at one class.
const MOST_MATCHES: usize = 8;

/// Why a rule does not apply, and what might help.
pub struct Refusal {
    /// Greater is closer to applying.
    pub progress: (usize, usize, usize),
    pub span: Span,
    pub reason: String,
    pub constraints: Vec<Constraint>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constraint {
    /// About a variable, or one member of a collected variable.
    Variable(Var, Option<usize>, Aspect),
    /// The value of a literal that depends on variables.
    Literal(Span, Tensor),
    /// The shape of the first root.
    Result(Vec<usize>),
    NewerOpset,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Aspect {
    Value(Tensor),
    /// What the shape is, and what it should be. Constraints on different axes can then be joined.
    Shape(Vec<usize>, Vec<usize>),
    Rank(usize),
    ElementType(DType),
    Constant(bool),
    Absent(bool),
}

impl Program {
    /// What the rule proposes at a class. `choose(n)` picks among `n` ways to satisfy a condition.
    pub fn probe(
        &self,
        view: View,
        class: Id,
        choose: &mut dyn FnMut(usize) -> usize,
    ) -> Result<Vec<Proposal>, Option<Refusal>> {
        let mut run = Run::new(view, self);
        (run.explains, run.purpose) = (true, Purpose::Test);
        let proposals = run.proposals(class, MOST_MATCHES);
        if !proposals.is_empty() {
            return Ok(proposals);
        }
        let miss = run.miss.take().ok_or(None)?;
        let mut solver = Solver {
            run: Run::new(view, self),
            definitions: vec![None; self.variables.len()],
            choose,
            constraints: Vec::new(),
            guarded_member: None,
        };
        solver.overcome(&miss);
        Err(Some(Refusal {
            progress: miss.progress,
            span: miss.span,
            reason: miss.reason,
            constraints: solver.constraints,
        }))
    }

    /// What the rule proposes at a class.
    pub fn matches(&self, view: View, class: Id) -> Vec<Proposal> {
        let mut run = Run::new(view, self);
        run.purpose = Purpose::Test;
        run.proposals(class, MOST_MATCHES)
    }

    /// The value of an expression that reads no variable.
    pub fn constant(&self, expr: &Expr) -> Option<Tensor> {
        let empty = EGraph::new(Default::default());
        let mut run = Run::new(View(&empty), self);
        let value = run.value(expr);
        tensor(&run, &value)
    }
}

fn tensor(run: &Run, value: &ExprValue) -> Option<Tensor> {
    let is_float = |item: &&ExprValue| matches!(item, ExprValue::Float(..));
    let dtype = value.flattened().iter().any(is_float).then_some(DType::F64);
    let term = run.term(value, dtype).ok()?;
    term.fact(run.view).tensor().cloned()
}

/// What a variable that no pattern binds stands for.
#[derive(Clone, Copy)]
enum Definition<'a> {
    Whole(&'a Expr),
    Element(&'a Expr, usize),
}

struct Solver<'a, 'c> {
    run: Run<'a>,
    definitions: Vec<Option<Definition<'a>>>,
    choose: &'c mut dyn FnMut(usize) -> usize,
    constraints: Vec<Constraint>,
    /// In the clauses of a pattern, the member of any `...` around it that they are taken to be about.
    guarded_member: Option<usize>,
}

impl<'a> Solver<'a, '_> {
    fn overcome(&mut self, miss: &Miss<'a>) {
        let program = self.run.program;
        self.run.values.clone_from(&miss.values);
        match (miss.obstacle, miss.clause) {
            (Obstacle::Opset, _) => self.constraints.push(Constraint::NewerOpset),
            (Obstacle::Condition, Some(failed)) => {
                self.guarded_member = (failed.stage == 0).then(|| (self.choose)(3));
                for clauses in program.clause_lists() {
                    if let Some(position) = clauses.iter().position(|own| std::ptr::eq(own, failed))
                    {
                        self.clauses_from(clauses, position);
                    }
                }
            }
            (Obstacle::Type, _) => {
                let right = self.run.evaluate(program.right[0].expr());
                let shape = self.run.type_of(&right).and_then(|ty| ty.fixed_shape());
                self.constraints.extend(shape.map(Constraint::Result));
            }
            (Obstacle::Pattern, _) => {
                for pattern in program.all_patterns().filter(|own| own.span == miss.span) {
                    if let Shape::Equals(expr) | Shape::Near(expr) = &pattern.shape {
                        let value = self.run.value(expr);
                        let constraint = |value| Constraint::Literal(pattern.span.clone(), value);
                        self.constraints
                            .extend(tensor(&self.run, &value).map(constraint));
                    }
                }
            }
            _ => {}
        }
    }

    /// Finds constraints for the clause that failed, and for the later ones too, which saves attempts.
    fn clauses_from(&mut self, clauses: &'a [Clause], failed: usize) {
        for (position, clause) in clauses.iter().enumerate() {
            let members = clause.over.first().map_or(Some(1), |var| {
                Some(self.run.values[var.0].as_ref()?.list()?.len())
            });
            match clause.kind {
                ClauseKind::Let(var) if clause.over.is_empty() => {
                    self.definitions[var.0] = Some(Definition::Whole(&clause.value));
                    if position >= failed {
                        let value = self.run.evaluate(&clause.value);
                        self.run.set(var, value);
                    }
                }
                ClauseKind::Matches(ref pattern) => self.fit(&clause.value, pattern),
                ClauseKind::Holds if position >= failed => {
                    for member in 0..members.unwrap_or(0) {
                        self.run.member = member;
                        self.hold(&clause.value, true);
                    }
                }
                _ => {}
            }
        }
    }

    /// Constrains a value to match a pattern.
    fn fit(&mut self, expr: &'a Expr, pattern: &'a Pattern) {
        let Shape::Typed(_, ty) = &pattern.shape else {
            if let Shape::Guarded(inner, _) = &pattern.shape {
                return self.fit(expr, inner);
            }
            let now = self.run.value(expr);
            let wanted = self.nearest(pattern, &now);
            self.equal(expr, &wanted);
            return;
        };
        let value = self.run.evaluate(expr);
        let now = self.run.type_of(&value).unwrap_or_default();
        let dtype = now.dtype().map(ExprValue::ElementType).into();
        if let Some(ExprValue::ElementType(dtype)) =
            ty.dtype.as_ref().map(|own| self.nearest(own, &dtype))
        {
            self.about(expr, Aspect::ElementType(dtype));
        }
        let extents = |shape: &ExprValue| {
            let extent = |own: &ExprValue| own.dim().and_then(|dim| dim.as_usize()).unwrap_or(2);
            Vec::from_iter(shape.flattened().into_iter().map(extent))
        };
        let shape = ExprValue::from_iter(now.shape().unwrap_or_default().iter().cloned());
        let wanted = ty.extents.as_ref().map(|own| self.nearest(own, &shape));
        if let Some(wanted) = wanted.filter(|wanted| wanted.equals(&shape) != Some(true)) {
            self.about(expr, Aspect::Shape(extents(&shape), extents(&wanted)));
        }
    }

    /// The value that matches a pattern and is most like `now`.
    fn nearest(&mut self, pattern: &'a Pattern, now: &ExprValue) -> ExprValue {
        match &pattern.bare().shape {
            Shape::Var(var) => self.run.values[var.0].get_or_insert(now.clone()).clone(),
            Shape::Equals(expr) | Shape::Near(expr) => self.run.value(expr),
            Shape::Either(one, _) => self.nearest(one, now),
            Shape::List(elements) => {
                let (mut left, mut items) = (now.list().unwrap_or_default(), Vec::new());
                for (position, element) in elements.iter().enumerate() {
                    let is_single = matches!(element, Element::One(_));
                    let room = (left.len() + position + 1).saturating_sub(elements.len());
                    let own;
                    (own, left) = left.split_at(if is_single { left.len().min(1) } else { room });
                    let own = match is_single {
                        true => own.first().cloned().unwrap_or(2.into()),
                        false => own.iter().cloned().collect(),
                    };
                    let wanted = self.nearest(element.pattern(), &own);
                    items.extend(wanted.flattened().into_iter().cloned());
                }
                items.into_iter().collect()
            }
            _ => now.clone(),
        }
    }

    /// Constrains a condition to come out so. Says whether it found a way.
    fn hold(&mut self, expr: &'a Expr, truth: bool) -> bool {
        if self.run.value(expr).truth() == Some(truth) {
            return true;
        }
        match (&expr.form, truth) {
            (Form::Not(inner), _) => self.hold(inner, !truth),
            (Form::Binary(Binary::And, a, b), true) | (Form::Binary(Binary::Or, a, b), false) => {
                self.hold(a, truth) | self.hold(b, truth)
            }
            (Form::Binary(Binary::And | Binary::Or, a, b), _) => {
                self.either_way(a, b, |this, one, _, _| this.hold(one, truth))
            }
            (Form::Binary(Binary::Equal, a, b), true)
            | (Form::Binary(Binary::Unequal, a, b), false) => {
                self.either_way(a, b, |this, one, other, _| {
                    let value = this.run.value(other);
                    this.equal(one, &value)
                })
            }
            (Form::Binary(Binary::In, item, list), true) => match self.run.value(list).list() {
                Some(items) if !items.is_empty() => {
                    let chosen = (self.choose)(items.len());
                    self.equal(item, &items[chosen])
                }
                _ => false,
            },
            (Form::Binary(sign, a, b), _) => {
                let (is_below, is_strict) = match sign {
                    Binary::Less => (truth, truth),
                    Binary::AtMost => (truth, !truth),
                    Binary::Greater => (!truth, truth),
                    Binary::AtLeast => (!truth, !truth),
                    _ => return false,
                };
                self.either_way(a, b, |this, one, other, is_swapped| {
                    let (own, bound) = (this.run.value(one), this.run.value(other));
                    this.equal(
                        one,
                        &clamped(&own, &bound, is_below != is_swapped, is_strict),
                    )
                })
            }
            (Form::Function(function, arguments), _) => match &*function.name {
                "is_const" => self.about(&arguments[0], Aspect::Constant(truth)),
                "is_absent" => self.about(&arguments[0], Aspect::Absent(truth)),
                "all" | "any" | "provable" => self.hold(&arguments[0], truth),
                _ => false,
            },
            (Form::Comprehension { .. }, _) => {
                self.for_items(expr, |this, item, _| this.hold(item, truth))
            }
            _ => self.inside(expr, |this, inner| this.hold(inner, truth)),
        }
    }

    /// Tries one order of the two, then the other.
    fn either_way(
        &mut self,
        a: &'a Expr,
        b: &'a Expr,
        mut attempt: impl FnMut(&mut Self, &'a Expr, &'a Expr, bool) -> bool,
    ) -> bool {
        let swap = (self.choose)(3) == 2;
        let (a, b) = if swap { (b, a) } else { (a, b) };
        attempt(self, a, b, swap) || attempt(self, b, a, !swap)
    }

    /// Constrains an expression to have a value.
    fn equal(&mut self, expr: &'a Expr, wanted: &ExprValue) -> bool {
        let now = self.run.value(expr);
        if now.equals(wanted) == Some(true) {
            return true;
        }
        match &expr.form {
            Form::Var(var) | Form::Member(var) if self.definitions[var.0].is_none() => {
                let value = |this: &Self, value| tensor(&this.run, value).map(Aspect::Value);
                match (&expr.form, wanted.list()) {
                    (Form::Var(_), Some(members))
                        if self.run.program.variables[var.0].is_collected
                            && self.guarded_member.is_none() =>
                    {
                        for (position, member) in members.iter().enumerate() {
                            let constraint =
                                |aspect| Constraint::Variable(*var, Some(position), aspect);
                            self.constraints.extend(value(self, member).map(constraint));
                        }
                        true
                    }
                    _ => value(self, wanted).is_some_and(|aspect| self.about(expr, aspect)),
                }
            }
            Form::Var(var) if let Some(Definition::Element(list, at)) = self.definitions[var.0] => {
                self.replace(list, &at.into(), wanted)
            }
            Form::Index(list, index) => {
                let index = self.run.value(index);
                self.replace(list, &index, wanted)
            }
            Form::Slice(list, from, to) => {
                let from = from.as_ref().map(|from| self.run.value(from).integer());
                let (whole, part) = (self.run.value(list), now.list().map_or(0, <[_]>::len));
                let (Some(from), Some(whole)) = (from.unwrap_or(Some(0)), whole.list()) else {
                    return false;
                };
                let from = if from < 0 {
                    (whole.len() as i64 + from).max(0)
                } else {
                    from.min(64)
                } as usize;
                let one = ExprValue::from(1);
                let front = (0..from).map(|at| whole.get(at).unwrap_or(&one));
                let middle =
                    (0..wanted.list().map_or(part, <[_]>::len)).map(|at| element(wanted, at));
                let back = whole.iter().skip(from + part).filter(|_| to.is_some());
                self.equal(list, &front.chain(middle).chain(back).cloned().collect())
            }
            Form::List(items) => {
                let pairs = items.iter().zip(wanted.list().unwrap_or_default());
                pairs.fold(false, |found, (item, wanted)| match item {
                    Item::One(item) => self.equal(item, wanted) | found,
                    _ => found,
                })
            }
            Form::Comprehension { .. } => self.for_items(expr, |this, item, position| {
                this.equal(item, element(wanted, position))
            }),
            Form::Binary(Binary::Join, a, b) => {
                let length = self.run.value(a).list().map_or(0, <[_]>::len);
                let halves = wanted.list().and_then(|all| all.split_at_checked(length));
                halves.is_some_and(|(front, back)| {
                    self.equal(a, &ExprValue::from_iter(front.iter().cloned()))
                        | self.equal(b, &ExprValue::from_iter(back.iter().cloned()))
                })
            }
            Form::Binary(
                sign @ (Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide),
                a,
                b,
            ) => self.either_way(a, b, |this, one, other, is_second| {
                let other = this.run.value(other);
                let solved = match (sign, is_second) {
                    (Binary::Add, _) => wanted.combine(Binary::Subtract, &other),
                    (Binary::Multiply, _) => wanted.combine(Binary::Divide, &other),
                    (Binary::Subtract, false) => wanted.combine(Binary::Add, &other),
                    (Binary::Divide, false) => wanted.combine(Binary::Multiply, &other),
                    (_, _) => other.combine(*sign, wanted),
                };
                this.equal(one, &solved)
            }),
            Form::Function(function, arguments) => {
                let extent = |value: &ExprValue| value.dim()?.as_usize().filter(|&n| n <= 4096);
                let extents = |value: &ExprValue| {
                    value.list()?.iter().map(extent).collect::<Option<Vec<_>>>()
                };
                let aspect = match (&*function.name, wanted) {
                    ("abs" | "sorted", _) => return self.equal(&arguments[0], wanted),
                    ("product", _) => {
                        let factors = extents(&self.run.value(&arguments[0]));
                        let factors = factors
                            .zip(extent(wanted))
                            .and_then(|(now, total)| self.with_product(now, total));
                        return factors.is_some_and(|all| {
                            self.equal(
                                &arguments[0],
                                &all.into_iter().map(ExprValue::from).collect(),
                            )
                        });
                    }
                    ("shape", _) => extents(wanted)
                        .map(|to| Aspect::Shape(extents(&now).unwrap_or_default(), to)),
                    ("rank", _) => extent(wanted).filter(|&rank| rank <= 8).map(Aspect::Rank),
                    ("dtype", ExprValue::ElementType(dtype)) => Some(Aspect::ElementType(*dtype)),
                    ("size", _) => {
                        let operand = self.run.evaluate(&arguments[0]);
                        let shape = self.run.type_of(&operand).and_then(|ty| {
                            Some(
                                ty.shape()?
                                    .iter()
                                    .map(|dim| dim.as_usize().unwrap_or(1))
                                    .collect(),
                            )
                        });
                        let shape = shape
                            .zip(extent(wanted))
                            .and_then(|(now, total)| self.with_product(now, total));
                        shape.map(|shape| Aspect::Shape(Vec::new(), shape))
                    }
                    _ => None,
                };
                aspect.is_some_and(|aspect| self.about(&arguments[0], aspect))
            }
            _ => self.inside(expr, |this, inner| this.equal(inner, wanted)),
        }
    }

    /// Changes one factor so that the product is `total`, or all of them if one is not enough.
    fn with_product(&mut self, mut factors: Vec<usize>, total: usize) -> Option<Vec<usize>> {
        let at = (self.choose)(factors.len());
        *factors.get_mut(at)? = 1;
        let others: usize = factors.iter().product();
        if total.checked_rem(others) != Some(0) {
            factors.fill(1);
        }
        factors[at] = total / factors.iter().product::<usize>();
        Some(factors)
    }

    /// Constrains a list to have other elements at one position, or at each in a list of them.
    fn replace(&mut self, list: &'a Expr, positions: &ExprValue, wanted: &ExprValue) -> bool {
        let Some(mut items) = self.run.value(list).list().map(<[_]>::to_vec) else {
            return false;
        };
        for (nth, position) in positions.flattened().into_iter().enumerate() {
            let length = items.len() as i64;
            let Some(at) = position
                .integer()
                .filter(|at| (-length..length).contains(at))
            else {
                return false;
            };
            let new = positions.list().map_or(wanted, |_| element(wanted, nth));
            items[at.rem_euclid(length) as usize] = new.clone();
        }
        self.equal(list, &ExprValue::from_iter(items.iter().cloned()))
    }

    /// Puts a constraint on the variable that an expression comes down to.
    fn about(&mut self, expr: &'a Expr, aspect: Aspect) -> bool {
        let member = match expr.form {
            Form::Member(_) => Some(self.run.member),
            Form::Var(var) if self.run.program.variables[var.0].is_collected => self.guarded_member,
            _ => None,
        };
        match expr.form {
            Form::Var(var) | Form::Member(var) => match self.definitions[var.0] {
                None => self
                    .constraints
                    .push(Constraint::Variable(var, member, aspect)),
                Some(Definition::Element(
                    Expr {
                        form: Form::Var(all),
                        ..
                    },
                    at,
                )) => {
                    self.constraints
                        .push(Constraint::Variable(*all, Some(at), aspect));
                }
                Some(_) => return self.inside(expr, |this, inner| this.about(inner, aspect)),
            },
            _ => return self.inside(expr, |this, inner| this.about(inner, aspect)),
        }
        true
    }

    /// Goes on with the expression that gives this one its value.
    fn inside(&mut self, expr: &'a Expr, then: impl FnOnce(&mut Self, &'a Expr) -> bool) -> bool {
        let inner = match &expr.form {
            Form::Var(var) if let Some(Definition::Whole(inner)) = self.definitions[var.0] => inner,
            Form::Inlined(arguments, body) => {
                let values = arguments.iter().map(|(_, given)| self.run.evaluate(given));
                let values: Vec<_> = values.collect();
                for ((var, given), value) in arguments.iter().zip(values) {
                    self.run.set(*var, value);
                    self.definitions[var.0] = Some(Definition::Whole(given));
                }
                body
            }
            Form::Binary(Binary::Fallback, a, b) => match self.run.evaluate(a) {
                ExprValue::Absent => b,
                _ => a,
            },
            Form::Choice {
                then,
                condition,
                otherwise,
            } => match self.run.value(condition).truth() {
                Some(false) => otherwise,
                _ => then,
            },
            _ => return false,
        };
        then(self, inner)
    }

    /// Goes on with each item of a comprehension, and its position in the result.
    fn for_items(
        &mut self,
        expr: &'a Expr,
        mut then: impl FnMut(&mut Self, &'a Expr, usize) -> bool,
    ) -> bool {
        let Form::Comprehension {
            item,
            var,
            list,
            filter,
        } = &expr.form
        else {
            return false;
        };
        let (values, mut position, mut found) = (self.run.list(list), 0, false);
        for (at, value) in values.list().unwrap_or_default().iter().enumerate() {
            self.run.set(*var, value.clone());
            self.definitions[var.0] = Some(Definition::Element(list, at));
            if (filter.iter()).all(|filter| self.run.value(filter).truth() == Some(true)) {
                found |= then(self, item, position);
                position += 1;
            }
        }
        found
    }
}

/// One element of a list; a single value stands for all.
fn element(value: &ExprValue, position: usize) -> &ExprValue {
    let items = value.list();
    items.map_or(value, |items| {
        items.get(position).unwrap_or(&ExprValue::Unknown)
    })
}

/// The value with each element moved, if need be, to one side of a bound.
fn clamped(own: &ExprValue, bound: &ExprValue, is_below: bool, is_strict: bool) -> ExprValue {
    if let Some(items) = own.list() {
        let each = |(at, item)| clamped(item, element(bound, at), is_below, is_strict);
        return items.iter().enumerate().map(each).collect();
    }
    let (low, high) = if is_below { (own, bound) } else { (bound, own) };
    let is_there = match is_strict {
        true => high.at_most(low) == Some(false),
        false => low.at_most(high) == Some(true),
    };
    let sign = if is_below {
        Binary::Subtract
    } else {
        Binary::Add
    };
    match (own, bound.float()) {
        _ if is_there => own.clone(),
        (ExprValue::Float(..), Some(0.0)) if is_strict => {
            bound.combine(sign, &ExprValue::Float(0.5, None))
        }
        (ExprValue::Float(..), Some(limit)) if is_strict => {
            bound.combine(sign, &ExprValue::Float(limit.abs(), None))
        }
        _ => bound.combine(sign, &usize::from(is_strict).into()),
    }
}
