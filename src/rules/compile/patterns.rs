//! Compiling the left side of a rule.

use super::Compiler;
use super::calls::Side;
use super::chains::Chain;
use crate::error::{Result, Span};
use crate::ops::{Slot, SlotKind};
use crate::rules::program::{Clause, Element, Pattern, Pick, Shape, Sort, Var};
use crate::syntax::rules::{self as ast, Form};

/// What a variable bound at some place in a pattern stands for.
#[derive(Clone, Copy)]
pub struct Place {
    pub sort: Sort,
    pub is_attribute: bool,
}

impl Place {
    pub const OPERAND: Self = Self {
        sort: Sort::Any,
        is_attribute: false,
    };

    pub fn of(kind: SlotKind) -> Self {
        let sort = match kind {
            SlotKind::Operand | SlotKind::Tensor | SlotKind::Graph => return Self::OPERAND,
            SlotKind::Int | SlotKind::Float => Sort::Number,
            SlotKind::Ints | SlotKind::Floats | SlotKind::Strings => Sort::List,
            SlotKind::String | SlotKind::Type => Sort::Any,
        };
        Self {
            sort,
            is_attribute: true,
        }
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn pattern(&mut self, expr: &'a ast::Expr, place: Place) -> Result<Pattern> {
        let shape = self.part(&expr.span, |compiler| compiler.shape(expr, place))?;
        Ok(Pattern {
            shape,
            span: self.span(&expr.span),
        })
    }

    /// Binds a declared operator's parameter for a slot of this kind.
    pub fn parameter(&mut self, name: &'a ast::Name, kind: SlotKind) -> Result<()> {
        let place = Place::of(kind);
        self.declare(name, place.sort)?.is_attribute = place.is_attribute;
        Ok(())
    }

    /// A pattern whose computed extents are compared as soon as it has matched.
    pub(super) fn whole_pattern(&mut self, expr: &'a ast::Expr, place: Place) -> Result<Pattern> {
        self.region(|compiler| compiler.pattern(expr, place))
    }

    fn shape(&mut self, expr: &'a ast::Expr, place: Place) -> Result<Shape> {
        Ok(match &*expr.form {
            Form::Wildcard => Shape::Any,
            Form::Variable(name) => match self.argument(name, place)? {
                Some(argument) => argument,
                None => Shape::Var(self.variable(name, &expr.span, place, false)?),
            },
            Form::Member(name) => {
                let var = self.variable(name, &expr.span, place, true)?;
                self.mention(var, name, &expr.span)?;
                Shape::Var(var)
            }
            Form::Bind(name, inner) => self.binding(name, inner, place)?,
            Form::Optional(inner) => self.whole_pattern(inner, place)?.optional().shape,
            Form::Typed(inner, ty) => {
                let typed = |compiler: &mut Self, inner: &'a ast::Expr| {
                    compiler.typed(ty, &expr.span, |compiler| compiler.pattern(inner, place))
                };
                match &*inner.form {
                    Form::Optional(inner) => self.region(|own| typed(own, inner))?.optional().shape,
                    _ => typed(self, inner)?.shape,
                }
            }
            Form::Either(a, b) => self.either(a, b, place)?,
            Form::Near(_) if !self.is_approx => {
                return Err(self.error(
                    &expr.span,
                    "`~` matches values that differ a little, so it needs an `approx rule`",
                ));
            }
            Form::Near(value) => Shape::Near(self.expression(value)?.0),
            Form::List(items) if items.iter().any(|item| self.binds(item)) => {
                let place = Place {
                    sort: Sort::Any,
                    is_attribute: true,
                };
                Shape::List(
                    items
                        .iter()
                        .map(|item| self.element(item, place))
                        .collect::<Result<_>>()?,
                )
            }
            Form::Operator(path, arguments) if let Some(chain) = Chain::of(path, arguments) => {
                self.matched_chain(&chain, &expr.span)?
            }
            Form::Operator(path, arguments) => {
                match self.library.pattern(self.scope.file, &path.op) {
                    Some((file, named)) => self.named(file, named, arguments, &expr.span, place)?,
                    None => {
                        let slot = |compiler: &mut Self, expr, slot: &Slot| {
                            compiler.element(expr, Place::of(slot.kind))
                        };
                        Shape::Call(self.call(Side::Left, path, arguments, &expr.span, slot)?)
                    }
                }
            }
            Form::Index(inner, index) if matches!(*inner.form, Form::Operator(..)) => {
                let mut pattern = self.pattern(inner, place)?;
                let single = || self.error(&inner.span, "only an operator has several results");
                self.pick(pattern.call_mut().ok_or_else(single)?, index)?;
                pattern.shape
            }
            Form::Spread(_) => {
                return Err(self.error(
                    &expr.span,
                    "`...` stands for several values, and there is room for one",
                ));
            }
            _ => Shape::Equals(self.expression(expr)?.0),
        })
    }

    /// Whether a list element is a pattern, rather than a value to compare with.
    fn binds(&self, item: &ast::Expr) -> bool {
        matches!(
            *item.form,
            Form::Wildcard
                | Form::Variable(_)
                | Form::Member(_)
                | Form::Spread(_)
                | Form::Near(_)
                | Form::Either(..)
                | Form::Bind(..)
        ) || matches!(&*item.form, Form::List(items) if items.iter().any(|item| self.binds(item)))
    }

    pub(super) fn element(&mut self, expr: &'a ast::Expr, place: Place) -> Result<Element> {
        let Form::Spread(inner) = &*expr.form else {
            return Ok(Element::One(self.pattern(expr, place)?));
        };
        if let Form::Variable(name) = &*inner.form {
            let var = self.variable(name, &inner.span, place, true)?;
            return Ok(Element::Each(
                Pattern {
                    shape: Shape::Var(var),
                    span: self.span(&expr.span),
                },
                vec![var],
            ));
        }
        let (mut pattern, collected) =
            self.repeated(|compiler| compiler.whole_pattern(inner, place))?;
        Ok(match pattern.call_mut() {
            Some(call)
                if collected.is_empty()
                    && call
                        .members
                        .iter()
                        .all(|member| *member.op.signature().results.end() > 1) =>
            {
                call.pick = Pick::Nth(0);
                Element::Results(pattern)
            }
            _ => Element::Each(pattern, collected),
        })
    }

    /// `name @ inner`. A named pattern's parameter there names its argument too.
    fn binding(
        &mut self,
        name: &'a ast::Expr,
        inner: &'a ast::Expr,
        place: Place,
    ) -> Result<Shape> {
        fn around(names: Pattern, inner: Pattern) -> Option<Pattern> {
            let shape = match names.shape {
                Shape::Any => inner.shape,
                Shape::Var(var) => Shape::Bind(var, inner.into()),
                Shape::Bind(var, more) => Shape::Bind(var, around(*more, inner)?.into()),
                Shape::Typed(more, ty) => Shape::Typed(around(*more, inner)?.into(), ty),
                _ => return None,
            };
            Some(Pattern {
                shape,
                span: names.span,
            })
        }
        let bound = around(self.pattern(name, place)?, self.pattern(inner, place)?);
        let misplaced = || self.error(&name.span, "only a variable can stand before `@`");
        Ok(bound.ok_or_else(misplaced)?.shape)
    }

    fn variable(
        &mut self,
        name: &'a str,
        span: &Span,
        place: Place,
        is_collected: bool,
    ) -> Result<Var> {
        let var = self.find(name).unwrap_or_else(|| {
            let var = self.introduce(name, if is_collected { Sort::List } else { place.sort });
            self.variables[var.0].is_collected = is_collected;
            var
        });
        let variable = &mut self.variables[var.0];
        variable.is_attribute |= place.is_attribute;
        if variable.sort == Sort::Slots || variable.is_collected != is_collected {
            return Err(self.error(
                span,
                format!("`{name}` stands for one value in one place and for several in another"),
            ));
        }
        Ok(var)
    }

    fn either(&mut self, a: &'a ast::Expr, b: &'a ast::Expr, place: Place) -> Result<Shape> {
        let bound = self.variables.len();
        let sides = [self.whole_pattern(a, place)?, self.whole_pattern(b, place)?];
        let [first, second] = [&sides[0], &sides[1]].map(|side| {
            let mut found = Vec::new();
            side.variables(0, &mut found);
            found.into_iter().map(|(var, _)| var).collect::<Vec<_>>()
        });
        for (own, other, span) in [(&first, &second, &b.span), (&second, &first, &a.span)] {
            let is_lone = |var: &&Var| {
                var.0 >= bound && !other.contains(var) && !self.variables[var.0].name.is_empty()
            };
            if let Some(var) = own.iter().find(is_lone) {
                let name = &self.variables[var.0].name;
                return Err(self.error(
                    span,
                    format!("this alternative does not bind `{name}`, as the other does"),
                ));
            }
        }
        let [a, b] = sides.map(Box::new);
        Ok(Shape::Either(a, b))
    }
}

impl Pattern {
    /// The pattern, or an absent slot. The names in its shape patterns then stay as they were.
    pub(super) fn optional(self) -> Self {
        let (mut found, extents) = (Vec::new(), self.shape_variables());
        self.variables(0, &mut found);
        let vars = found.into_iter().map(|(var, _)| var);
        let vars = vars.filter(|var| !extents.contains(var)).collect();
        Self {
            span: self.span.clone(),
            shape: Shape::Optional(self.into(), vars),
        }
    }

    pub(super) fn guarded(self, clauses: Vec<Clause>) -> Self {
        if clauses.is_empty() {
            return self;
        }
        Self {
            span: self.span.clone(),
            shape: Shape::Guarded(self.into(), clauses),
        }
    }
}
