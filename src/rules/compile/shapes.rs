//! Compiling shape patterns, such as `x: f32[front..., 2 * k]`.
//!
//! A computed extent may use names that a later part of the pattern binds. So it matches anything
//! at first, and is compared once the region around it has matched: a root, an alternative, an
//! optional or repeated operand, or a named pattern.

use super::Compiler;
use super::patterns::Place;
use crate::error::{Result, Span};
use crate::ops::SlotKind;
use crate::rules::program::{
    Clause, ClauseKind, Element, Expr, Form, Pattern, Shape, Sort, TypePattern, Var,
};
use crate::syntax::rules::{self as ast, Binary};

impl<'a> Compiler<'a> {
    /// The pattern that `inner` compiles, at a value of this type.
    pub(super) fn typed(
        &mut self,
        ty: &'a ast::TypePattern,
        span: &Span,
        inner: impl FnOnce(&mut Self) -> Result<Pattern>,
    ) -> Result<Pattern> {
        let dtype = ty.dtype.as_ref();
        let dtype = dtype.map(|dtype| self.pattern(dtype, Place::of(SlotKind::Type)));
        let (dtype, span) = (dtype.transpose()?, self.span(span));
        let extents = ty.extents.iter().map(|extent| self.extent(extent));
        let extents = match extents.collect::<Result<Vec<_>>>()? {
            any if matches!(&any[..], [Element::Each(only, _)] if only.is_wildcard()) => None,
            extents => Some(Pattern {
                shape: Shape::List(extents),
                span: span.clone(),
            }),
        };
        Ok(Pattern {
            shape: Shape::Typed(inner(self)?.into(), TypePattern { dtype, extents }.into()),
            span,
        })
    }

    fn extent(&mut self, expr: &'a ast::Expr) -> Result<Element> {
        match &*expr.form {
            ast::Form::Binary(..)
            | ast::Form::Function(..)
            | ast::Form::Index(..)
            | ast::Form::Choice { .. } => {
                let found = self.local(Sort::Number);
                self.variables[found.0].is_attribute = true;
                self.computed.push((expr, found));
                Ok(Element::One(Pattern {
                    shape: Shape::Var(found),
                    span: self.span(&expr.span),
                }))
            }
            ast::Form::Spread(inner)
                if !matches!(*inner.form, ast::Form::Variable(_) | ast::Form::Wildcard) =>
            {
                Err(self.error(&expr.span, "in a shape, only a name can stand before `...`"))
            }
            ast::Form::Int(_)
            | ast::Form::Wildcard
            | ast::Form::Variable(_)
            | ast::Form::Member(_)
            | ast::Form::Spread(_)
            | ast::Form::Either(..)
            | ast::Form::Bind(..) => self.element(expr, Place::of(SlotKind::Int)),
            _ => {
                let error = self.error(&expr.span, "this is not an extent");
                Err(error.with_help("write a whole number, a name, `_`, `names...` or a formula"))
            }
        }
    }

    /// Compiles a pattern, and then compares the computed extents in it.
    pub(super) fn region(
        &mut self,
        compile: impl FnOnce(&mut Self) -> Result<Pattern>,
    ) -> Result<Pattern> {
        let outer = self.computed.len();
        let pattern = compile(self)?;
        let computed = self.computed.split_off(outer);
        let compare = |(extent, found): (&'a ast::Expr, Var)| {
            if extent.has_members() {
                let message = "an extent cannot be computed from members: compare it after `where`";
                return Err(self.error(&extent.span, message));
            }
            let (wanted, sort) = self.expression(extent)?;
            if sort == Sort::List {
                return Err(self.error(&extent.span, "an extent is a number, and this is a list"));
            }
            let (found, span) = (self.read(found, &extent.span), wanted.span.clone());
            let form = Form::Binary(Binary::Equal, found.into(), wanted.into());
            Ok(Clause::new(ClauseKind::Holds, Expr { form, span }))
        };
        let clauses = computed.into_iter().map(compare).collect::<Result<_>>()?;
        Ok(pattern.guarded(clauses))
    }

    /// A variable without a name, which each member of a `...` around it binds anew.
    pub(super) fn local(&mut self, sort: Sort) -> Var {
        let var = self.hidden(sort);
        self.locals.push(var);
        var
    }
}

/// Each value in these expressions that has a shape pattern, the inner ones first.
pub fn typed_in(exprs: &[ast::Expr]) -> Vec<(&ast::Expr, &ast::TypePattern)> {
    let (mut pending, mut found) = (Vec::from_iter(exprs), Vec::new());
    while let Some(expr) = pending.pop() {
        if let ast::Form::Typed(value, ty) = &*expr.form {
            found.push((value, ty));
        }
        pending.extend(expr.form.parts());
    }
    found.reverse();
    found
}
