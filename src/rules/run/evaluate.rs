//! Evaluating expressions.

use smallvec::SmallVec;

use super::value::{LONGEST_LIST, all, any};
use super::{ExprValue, Run};
use crate::egraph::Term;
use crate::ir::{Tensor, Type};
use crate::rules::program::{Expr, Form, Item, Var};
use crate::syntax::rules::Binary;

const ELEMENTS_PER_STEP: usize = 32;

impl Run<'_> {
    /// The value of an expression. A list that it makes costs fuel, nested ones included.
    pub fn evaluate(&mut self, expr: &Expr) -> ExprValue {
        let value = self.compute(expr);
        if let (ExprValue::List(_), false) = (&value, matches!(expr.form, Form::Var(_))) {
            let count = value.count_up_to(self.fuel.saturating_mul(ELEMENTS_PER_STEP));
            self.fuel = self.fuel.saturating_sub(count / ELEMENTS_PER_STEP);
            if self.fuel == 0 {
                return ExprValue::Unknown;
            }
        }
        value
    }

    fn compute(&mut self, expr: &Expr) -> ExprValue {
        match &expr.form {
            Form::Literal(literal) => literal.into(),
            Form::Var(var) => self.variable(*var, self.values[var.0].as_ref()),
            Form::Member(var) => {
                let members = self.values[var.0].as_ref().and_then(ExprValue::list);
                self.variable(*var, members.and_then(|members| members.get(self.member)))
            }
            Form::List(items) => self.items(items).map(ExprValue::from_iter).into(),
            Form::Comprehension {
                item,
                var,
                list,
                filter,
            } => self
                .comprehension(item, *var, list, filter.as_deref())
                .into(),
            Form::Function(function, arguments) => {
                let arguments: SmallVec<[_; 3]> = arguments
                    .iter()
                    .map(|argument| self.evaluate(argument))
                    .collect();
                function.call(self, arguments)
            }
            Form::Inlined(arguments, body) => {
                for (var, argument) in arguments {
                    self.values[var.0] = Some(self.evaluate(argument));
                }
                let result = self.evaluate(body);
                arguments
                    .iter()
                    .for_each(|(var, _)| self.values[var.0] = None);
                result
            }
            Form::Call(call) => self.build(call, &expr.span),
            Form::Index(list, index) => {
                let (list, index) = (self.list(list), self.value(index));
                index.map(&|index| element(&list, index).into())
            }
            Form::Slice(list, from, to) => self.slice(list, from.as_deref(), to.as_deref()).into(),
            Form::Not(inner) => self
                .value(inner)
                .map(&|item| item.truth().map(|holds| !holds).into()),
            Form::Binary(sign, a, b) => self.binary(*sign, a, b),
            Form::Choice {
                then,
                condition,
                otherwise,
            } => match self.value(condition).truth() {
                Some(holds) => self.evaluate(if holds { then } else { otherwise }),
                None => ExprValue::Unknown,
            },
        }
    }

    /// Evaluates, taking a constant tensor as its value.
    pub fn value(&mut self, expr: &Expr) -> ExprValue {
        match self.evaluate(expr) {
            value if value.holds_tensor() => self.read(&value),
            value => value,
        }
    }

    /// The same value with each tensor in it replaced by its elements.
    pub(super) fn read(&self, value: &ExprValue) -> ExprValue {
        match value {
            ExprValue::Tensor(term) => {
                let fact = term.fact(self.view);
                self.view.depend_on_elements(fact);
                let elements = ExprValue::of_fact(fact);
                if elements.is_none() {
                    self.doubts();
                }
                elements.into()
            }
            ExprValue::Pending(_) => self
                .term(value, None)
                .ok()
                .map(|term| self.read(&ExprValue::Tensor(term)))
                .into(),
            ExprValue::List(items) if value.holds_tensor() => {
                items.iter().map(|item| self.read(item)).collect()
            }
            other => other.clone(),
        }
    }

    pub fn type_of(&self, value: &ExprValue) -> Option<Type> {
        let ty = match value {
            ExprValue::Tensor(term) => term.fact(self.view).ty.clone(),
            other => self.term(other, None).ok()?.fact(self.view).ty.clone(),
        };
        if ty
            .shape()
            .is_some_and(|shape| shape.iter().any(|extent| extent.is(0)))
        {
            self.has_seen_empty.set(true);
        }
        Some(match self.prices {
            Some(prices) => prices.nominal_type(&ty),
            None => ty,
        })
    }

    /// Whether the two are provably equal, or provably not.
    pub(super) fn equal(&self, a: &ExprValue, b: &ExprValue) -> Option<bool> {
        match (a, b) {
            (ExprValue::Tensor(Term::Class(a)), ExprValue::Tensor(Term::Class(b)))
                if self.view.find(*a) == self.view.find(*b) =>
            {
                Some(true)
            }
            (ExprValue::List(a), ExprValue::List(b)) if a.len() == b.len() => {
                all(a.iter().zip(b.iter()).map(|(a, b)| self.equal(a, b)))
            }
            (ExprValue::Int(a), ExprValue::Int(b)) => a.equals(b),
            (ExprValue::Tensor(term), number @ (ExprValue::Int(_) | ExprValue::Float(..)))
            | (number @ (ExprValue::Int(_) | ExprValue::Float(..)), ExprValue::Tensor(term))
                if term
                    .fact(self.view)
                    .tensor()
                    .is_some_and(|tensor| tensor.size() > 16) =>
            {
                self.view.depend_on_elements(term.fact(self.view));
                // A weight is seldom filled with one number, and that shows without decoding it.
                let filling = filling(term.fact(self.view).tensor()?)?;
                self.read(&ExprValue::Tensor(filling.into())).equals(number)
            }
            _ => self.read(a).equals(&self.read(b)),
        }
    }

    /// The values of arguments or list elements, with each `...` spread out.
    pub(super) fn items(&mut self, items: &[Item]) -> Option<Vec<ExprValue>> {
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            match item {
                Item::One(expr) | Item::Optional(expr) => values.push(self.evaluate(expr)),
                Item::Spliced(expr) => values.extend_from_slice(self.list(expr).list()?),
                Item::Mapped(expr, over) => values.extend(self.map_members(expr, over)?),
            }
        }
        Some(values)
    }

    /// The expression's value for each member of the collected variables.
    pub(super) fn map_members(&mut self, expr: &Expr, over: &[Var]) -> Option<Vec<ExprValue>> {
        let mut counts = over
            .iter()
            .map(|var| Some(self.values[var.0].as_ref()?.list()?.len()));
        let count = counts.next()??;
        counts.all(|other| other == Some(count)).then_some(())?;
        let outer = self.member;
        let mut at = |member| {
            self.member = member;
            self.evaluate(expr)
        };
        let values = (0..count).map(&mut at).collect();
        self.member = outer;
        Some(values)
    }

    /// Evaluates to a list whose elements may still be tensors.
    pub fn list(&mut self, expr: &Expr) -> ExprValue {
        match self.evaluate(expr) {
            list @ ExprValue::List(_) => list,
            other => self.read(&other),
        }
    }

    fn variable(&self, var: Var, value: Option<&ExprValue>) -> ExprValue {
        match value {
            Some(value) if self.program.variables[var.0].is_attribute => self.read(value),
            other => other.cloned().into(),
        }
    }

    fn comprehension(
        &mut self,
        item: &Expr,
        var: Var,
        list: &Expr,
        filter: Option<&Expr>,
    ) -> Option<ExprValue> {
        let (list, mut items) = (self.list(list), Vec::new());
        for value in list.list()? {
            self.fuel = self.fuel.checked_sub(1)?;
            self.set(var, value.clone());
            if filter.map_or(Some(true), |filter| self.value(filter).truth())? {
                items.push(self.evaluate(item));
            }
        }
        self.values[var.0] = None;
        Some(items.into_iter().collect())
    }

    fn slice(&mut self, list: &Expr, from: Option<&Expr>, to: Option<&Expr>) -> Option<ExprValue> {
        let ExprValue::List(items) = self.list(list) else {
            return None;
        };
        let length = items.len() as i64;
        let mut bound = |expr: Option<&Expr>, open: i64| {
            let index = expr.map_or(Some(open), |expr| self.value(expr).integer())?;
            Some((if index < 0 { index + length } else { index }).clamp(0, length) as usize)
        };
        let (from, to) = (bound(from, 0)?, bound(to, length)?);
        Some(ExprValue::List(items.part(from..to.max(from))))
    }

    fn binary(&mut self, sign: Binary, a: &Expr, b: &Expr) -> ExprValue {
        match sign {
            Binary::Fallback => match self.evaluate(a) {
                ExprValue::Absent => self.evaluate(b),
                present => present,
            },
            Binary::Equal | Binary::Unequal => {
                let (a, b) = (self.evaluate(a), self.evaluate(b));
                self.equal(&a, &b)
                    .map(|equal| equal == (sign == Binary::Equal))
                    .into()
            }
            Binary::In
                if let Form::List(items) = &b.form
                    && items.iter().all(|item| matches!(item, Item::One(_))) =>
            {
                let wanted = self.evaluate(a);
                any(items.iter().map(|item| {
                    let item = self.evaluate(item.expr());
                    self.equal(&wanted, &item)
                }))
                .into()
            }
            Binary::In => {
                let (wanted, list) = (self.evaluate(a), self.list(b));
                list.list()
                    .and_then(|items| any(items.iter().map(|item| self.equal(&wanted, item))))
                    .into()
            }
            Binary::Join => {
                let (a, b) = (self.list(a), self.list(b));
                let both = a
                    .list()
                    .zip(b.list())
                    .filter(|(a, b)| a.len() + b.len() <= LONGEST_LIST);
                both.map(|(a, b)| a.iter().chain(b).cloned().collect::<ExprValue>())
                    .into()
            }
            _ => match (sign, self.value(a)) {
                (Binary::And, ExprValue::Bool(false)) => false.into(),
                (Binary::Or, ExprValue::Bool(true)) => true.into(),
                (_, a) => a.combine(sign, &self.value(b)),
            },
        }
    }
}

fn element(list: &ExprValue, index: &ExprValue) -> Option<ExprValue> {
    let (items, index) = (list.list()?, index.integer()?);
    let index = if index < 0 {
        index + items.len() as i64
    } else {
        index
    };
    items.get(usize::try_from(index).ok()?).cloned()
}

/// The one element that a tensor repeats, as a scalar.
fn filling(tensor: &Tensor) -> Option<Tensor> {
    let width = Some(tensor.dtype().bits() / 8).filter(|&width| width > 0)?;
    let first = Some(tensor.first_bytes(width)).filter(|first| first.len() == width)?;
    let repeats = |_, piece: &[u8]| piece.chunks(width).all(|element| *element == *first);
    tensor.all_pieces(repeats).then_some(())?;
    Tensor::from_bytes(tensor.dtype(), &[], first.to_vec().into()).ok()
}
