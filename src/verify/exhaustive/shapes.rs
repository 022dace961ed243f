//! Shape patterns in an enumeration. The bound is on their names, so a computed extent may exceed it.

use std::ops::ControlFlow::Continue;

use super::enumerate::{Enumerator, Flow, Then};
use super::instance::Value;
use crate::ir::Tensor;
use crate::rules::program::{Element, Expr, Pattern, Shape, Sort, TypePattern, Var};

type WithShape<'t, 'p> = &'t mut dyn FnMut(&mut Enumerator<'p>, &[usize]) -> Flow;

impl TypePattern {
    /// Its extents, unless their number is open.
    pub(super) fn listed(&self) -> Option<&[Element]> {
        let Shape::List(elements) = &self.extents.as_ref()?.shape else {
            return None;
        };
        let are_single = elements.iter().all(|own| matches!(own, Element::One(_)));
        are_single.then_some(elements)
    }
}

impl<'p> Enumerator<'p> {
    /// The shapes of an input: those that its pattern gives, or else the usual ones of its slot.
    pub(super) fn shapes(
        &mut self,
        ty: Option<&'p TypePattern>,
        usual: &[Vec<usize>],
        then: WithShape<'_, 'p>,
    ) -> Flow {
        match ty.and_then(TypePattern::listed) {
            Some(extents) if extents.len() > self.bound.rank => Continue(()),
            Some(extents) => self.extents(extents, &[], then),
            None => usual.iter().try_for_each(|shape| then(self, shape)),
        }
    }

    fn extents(
        &mut self,
        elements: &'p [Element],
        front: &[usize],
        then: WithShape<'_, 'p>,
    ) -> Flow {
        let Some((element, later)) = elements.split_first() else {
            return then(self, front);
        };
        let (pattern, formula) = (element.pattern(), self.formula(element.pattern()));
        let names = match (formula, &pattern.shape) {
            (Some(formula), _) => formula.free_variables(),
            (None, Shape::Var(var)) => vec![*var],
            _ => Vec::new(),
        };
        self.names(&names, &mut |this| {
            let known = this.extent(pattern);
            let mut extents = known.map_or(this.bound.extents(), |extent| extent..=extent);
            extents.try_for_each(|extent| this.extents(later, &[front, &[extent]].concat(), then))
        })
    }

    fn formula(&self, pattern: &'p Pattern) -> Option<&'p Expr> {
        match &pattern.shape {
            Shape::Equals(expr) => Some(expr),
            Shape::Var(var) => self.sieve.formula(*var),
            _ => None,
        }
    }

    /// The number that a pattern for one extent stands for by now.
    fn extent(&self, pattern: &'p Pattern) -> Option<usize> {
        let number = match (self.formula(pattern), &pattern.shape) {
            (Some(formula), _) => self
                .sieve
                .value(formula, &|var| self.lookup(var))
                .integer()?,
            (None, Shape::Var(var)) => *self.lookup(*var)??.ints()?.first()?,
            _ => return None,
        };
        number
            .try_into()
            .ok()
            .filter(|&extent| extent <= super::LONGEST_STATED_EXTENT)
    }

    /// Gives each undecided name of a number every extent.
    fn names(&mut self, vars: &[Var], then: Then<'_, 'p>) -> Flow {
        let Some((&first, later)) = vars.split_first() else {
            return then(self);
        };
        let variable = &self.program.variables[first.0];
        let is_number =
            variable.sort == Sort::Number || variable.is_collected && variable.is_attribute;
        if self.lookup(first).is_some() || !is_number {
            return self.names(later, then);
        }
        (self.bound.extents()).try_for_each(|extent| {
            self.bind(first, number(extent), &mut |this| this.names(later, then))
        })
    }

    /// Goes on if a shape may fit a pattern, with the names in that decided.
    pub(super) fn fitting(
        &mut self,
        ty: &'p TypePattern,
        shape: &[usize],
        then: Then<'_, 'p>,
    ) -> Flow {
        match ty.listed() {
            None => then(self),
            Some(extents) if extents.len() == shape.len() => self.fit(extents, shape, then),
            Some(_) => self.step(),
        }
    }

    fn fit(&mut self, elements: &'p [Element], shape: &[usize], then: Then<'_, 'p>) -> Flow {
        let Some((element, later)) = elements.split_first() else {
            return then(self);
        };
        match (self.extent(element.pattern()), &element.pattern().shape) {
            (Some(extent), _) if extent != shape[0] => self.step(),
            (None, Shape::Var(var)) => self.bind(*var, number(shape[0]), &mut |this| {
                this.fit(later, &shape[1..], then)
            }),
            _ => self.fit(later, &shape[1..], then),
        }
    }
}

fn number(extent: usize) -> Option<Value> {
    Some(Tensor::scalar(extent as i64).into())
}
