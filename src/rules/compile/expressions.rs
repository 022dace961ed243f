//! Compiling conditions and right sides.

use super::Compiler;
use super::calls::Side;
use super::chains::Chain;
use crate::error::{Result, Span, counted};
use crate::ops::Slot;
use crate::rules::program::{Expr, Form, Item, Literal, Pick, Sort, Var};
use crate::syntax::rules::{self as ast, Binary};

impl<'a> Compiler<'a> {
    pub(super) fn expression(&mut self, expr: &'a ast::Expr) -> Result<(Expr, Sort)> {
        let (form, sort) = self.part(&expr.span, |compiler| compiler.form(expr))?;
        Ok((
            Expr {
                form,
                span: self.span(&expr.span),
            },
            sort,
        ))
    }

    pub(super) fn item(&mut self, expr: &'a ast::Expr) -> Result<Item> {
        let ast::Form::Spread(inner) = &*expr.form else {
            let (compiled, _) = self.expression(expr)?;
            let written = match &*expr.form {
                ast::Form::Typed(inner, _) => inner,
                _ => expr,
            };
            let passes_absence = match (&*written.form, &compiled.form) {
                (ast::Form::Optional(_), _) => true,
                (_, Form::Var(var) | Form::Member(var)) => self.variables[var.0].passes_absence,
                _ => false,
            };
            return Ok(if passes_absence {
                Item::Optional(compiled)
            } else {
                Item::One(compiled)
            });
        };
        let ((mut compiled, sort), over) =
            self.collecting(|compiler| compiler.expression(inner))?;
        let has_several = |call: &crate::rules::program::Call<Item>| {
            call.members
                .iter()
                .all(|member| *member.op.signature().results.end() > 1)
        };
        Ok(match &mut compiled.form {
            _ if !over.is_empty() => Item::Mapped(compiled, over),
            Form::Call(call) if call.pick == Pick::Only && has_several(call) => {
                call.pick = Pick::All;
                Item::Spliced(compiled)
            }
            Form::Call(_) => {
                return Err(self.error(
                    &expr.span,
                    "`...` needs `xs[]` to map over, or an operator with several results",
                ));
            }
            _ if sort == Sort::Number => {
                return Err(self.error(&inner.span, "`...` needs a list, and this is a number"));
            }
            _ => Item::Spliced(compiled),
        })
    }

    pub(super) fn bound(&self, name: &str, span: &Span) -> Result<Var> {
        self.find(name).ok_or_else(|| {
            let error = self.error(span, format!("`{name}` is not bound"));
            error.suggesting(name, self.scope.names.iter().map(|(own, _)| own))
        })
    }

    /// The name of what `..name` has captured.
    fn slots(&self, expr: &ast::Expr) -> Result<Expr> {
        if let ast::Form::Variable(name) = &*expr.form
            && let var = self.bound(name, &expr.span)?
            && self.variables[var.0].sort == Sort::Slots
        {
            return Ok(self.read(var, &expr.span));
        }
        let error = self.error(&expr.span, "this must name the captured slots of a call");
        Err(error.with_help("match the call as in `Pad(x, ..rest)`, and pass `rest`"))
    }

    fn boxed(&mut self, expr: &'a ast::Expr) -> Result<Box<Expr>> {
        Ok(self.expression(expr)?.0.into())
    }

    fn optional(&mut self, expr: &'a Option<ast::Expr>) -> Result<Option<Box<Expr>>> {
        expr.as_ref().map(|expr| self.boxed(expr)).transpose()
    }

    fn form(&mut self, expr: &'a ast::Expr) -> Result<(Form, Sort)> {
        let span = &expr.span;
        Ok(match &*expr.form {
            ast::Form::Int(value) => (Form::Literal(Literal::Int(*value)), Sort::Number),
            ast::Form::Float(value) => (Form::Literal(Literal::Float(*value)), Sort::Number),
            ast::Form::Bool(value) => (Form::Literal(Literal::Bool(*value)), Sort::Any),
            ast::Form::Text(text) => (
                Form::Literal(Literal::Text(text.as_str().into())),
                Sort::Any,
            ),
            ast::Form::ElementType(dtype) => {
                (Form::Literal(Literal::ElementType(*dtype)), Sort::Any)
            }
            ast::Form::Variable(name) => {
                let var = self.bound(name, span)?;
                match self.variables[var.0].sort {
                    Sort::Slots => {
                        return Err(self.error(
                            span,
                            format!("`{name}` holds captured slots: write `..{name}`"),
                        ));
                    }
                    sort => (Form::Var(var), sort),
                }
            }
            ast::Form::Member(name) => {
                let var = self.bound(name, span)?;
                self.mention(var, name, span)?;
                (Form::Member(var), Sort::Any)
            }
            ast::Form::List(items) => (
                Form::List(
                    items
                        .iter()
                        .map(|item| self.item(item))
                        .collect::<Result<_>>()?,
                ),
                Sort::List,
            ),
            ast::Form::Comprehension {
                item,
                name,
                list,
                filter,
            } => {
                let (list, names) = (self.boxed(list)?, self.scope.names.len());
                let var = self.introduce(&name.text, Sort::Any);
                let (filter, item) = (self.optional(filter)?, self.boxed(item)?);
                self.scope.names.truncate(names);
                (
                    Form::Comprehension {
                        item,
                        var,
                        list,
                        filter,
                    },
                    Sort::List,
                )
            }
            ast::Form::Function(name, arguments) => self.function(name, arguments, span)?,
            ast::Form::Operator(path, _)
                if self.library.pattern(self.scope.file, &path.op).is_some() =>
            {
                return Err(self.error(
                    &path.span,
                    format!(
                        "`{}` is a named pattern, which can only be matched",
                        path.op
                    ),
                ));
            }
            ast::Form::Operator(path, arguments)
                if let Some(chain) = Chain::of(path, arguments) =>
            {
                (self.built_chain(&chain, span)?, Sort::Any)
            }
            ast::Form::Operator(path, arguments) => {
                let slot = |compiler: &mut Self, expr, _: &Slot| compiler.item(expr);
                (
                    Form::Call(self.call(Side::Right, path, arguments, span, slot)?),
                    Sort::Any,
                )
            }
            ast::Form::Optional(inner) | ast::Form::Bind(_, inner) => self.form(inner)?,
            ast::Form::Typed(inner, _) if self.has_checked_types && self.scope.outer.is_none() => {
                self.form(inner)?
            }
            ast::Form::Typed(..) => {
                let message =
                    "a shape pattern stands on a side of a rule, or as a clause of its own";
                return Err(self.error(span, message));
            }
            ast::Form::Index(list, index) => match self.expression(list)? {
                (
                    Expr {
                        form: Form::Call(mut call),
                        ..
                    },
                    _,
                ) if call.pick == Pick::Only => {
                    self.pick(&mut call, index)?;
                    (Form::Call(call), Sort::Any)
                }
                (_, Sort::Number) => {
                    return Err(self.error(&list.span, "this is a number, so it has no elements"));
                }
                (list, _) => {
                    let is_of_numbers = self.is_list_of_numbers(&list);
                    let (index, sort) = self.expression(index)?;
                    let sort = if sort == Sort::List || is_of_numbers {
                        sort
                    } else {
                        Sort::Any
                    };
                    (Form::Index(list.into(), index.into()), sort)
                }
            },
            ast::Form::Slice(list, from, to) => (
                Form::Slice(self.boxed(list)?, self.optional(from)?, self.optional(to)?),
                Sort::List,
            ),
            ast::Form::Not(inner) => (Form::Not(self.boxed(inner)?), Sort::Any),
            ast::Form::Negate(inner) => match (&*inner.form, self.expression(inner)?) {
                (ast::Form::Int(value), _) => (Form::Literal(Literal::Int(-value)), Sort::Number),
                (ast::Form::Float(value), _) => {
                    (Form::Literal(Literal::Float(-value)), Sort::Number)
                }
                (_, (inner, sort)) => {
                    let minus_one = Expr {
                        form: Form::Literal(Literal::Int(-1)),
                        span: self.span(span),
                    };
                    (
                        Form::Binary(Binary::Multiply, minus_one.into(), inner.into()),
                        sort,
                    )
                }
            },
            ast::Form::Binary(sign, a, b) => self.binary(*sign, a, b, span)?,
            ast::Form::Choice {
                then,
                condition,
                otherwise,
            } => {
                let (then, condition, otherwise) = (
                    self.boxed(then)?,
                    self.boxed(condition)?,
                    self.boxed(otherwise)?,
                );
                (
                    Form::Choice {
                        then,
                        condition,
                        otherwise,
                    },
                    Sort::Any,
                )
            }
            ast::Form::Spread(_) => {
                return Err(self.error(
                    span,
                    "`...` stands for several values, and there is room for one",
                ));
            }
            ast::Form::Name(path) => {
                let error = self.error(span, format!("`{}` needs operands in brackets", path.op));
                return Err(
                    error.with_help("variables start in lower case, operators in upper case")
                );
            }
            ast::Form::Wildcard | ast::Form::Near(_) | ast::Form::Either(..) => {
                return Err(
                    self.error(span, "this can only be matched: it does not name one value")
                );
            }
        })
    }

    fn is_list_of_numbers(&self, list: &Expr) -> bool {
        match &list.form {
            Form::Var(var) => {
                self.variables[var.0].is_attribute && !self.variables[var.0].is_collected
            }
            Form::Function(function, _) => function.result == Sort::List,
            _ => false,
        }
    }

    fn binary(
        &mut self,
        sign: Binary,
        a: &'a ast::Expr,
        b: &'a ast::Expr,
        span: &Span,
    ) -> Result<(Form, Sort)> {
        let ((left, left_sort), (right, right_sort)) = (self.expression(a)?, self.expression(b)?);
        let has = |sort| left_sort == sort || right_sort == sort;
        let sort = match sign {
            Binary::Equal | Binary::Unequal if has(Sort::List) && has(Sort::Number) => {
                let error = self.error(span, "this compares a list with a number");
                return Err(error.with_help(
                    "lists compare whole; for each element, write `all([v == 1 for v in list])`",
                ));
            }
            Binary::Join if has(Sort::Number) => {
                return Err(self.error(span, "`++` joins lists, and one of these is a number"));
            }
            Binary::In if right_sort == Sort::Number => {
                return Err(self.error(&b.span, "`in` needs a list, and this is a number"));
            }
            Binary::Join => Sort::List,
            Binary::Add
            | Binary::Subtract
            | Binary::Multiply
            | Binary::Divide
            | Binary::Remainder => [Sort::List, Sort::Any]
                .into_iter()
                .find(|&sort| has(sort))
                .unwrap_or(Sort::Number),
            _ => Sort::Any,
        };
        Ok((Form::Binary(sign, left.into(), right.into()), sort))
    }

    fn function(
        &mut self,
        name: &ast::Name,
        arguments: &'a [ast::Argument],
        span: &Span,
    ) -> Result<(Form, Sort)> {
        let (file, mut values) = (self.scope.file, Vec::new());
        let own = self.library.function(file, &name.text);
        let native = (self.library.native(file)).find(|function| function.name == name.text);
        let takes_slots = own.is_none() && native.is_some_and(|function| function.takes_slots());
        for argument in arguments {
            let ast::Argument::Positional(value) = argument else {
                return Err(self.error(
                    span,
                    format!(
                        "`{}` is a function, which takes its arguments by position",
                        name.text
                    ),
                ));
            };
            values.push(match takes_slots && values.is_empty() {
                true => (self.slots(value)?, Sort::Slots),
                false => self.expression(value)?,
            });
        }
        let wrong_count = |compiler: &Self, least: usize, most: usize| {
            let wanted = match most - least {
                0 => counted(least, "argument"),
                1..10 => format!("{least} to {most} arguments"),
                _ => format!("at least {}", counted(least, "argument")),
            };
            compiler.error(
                span,
                format!("`{}` takes {wanted}, not {}", name.text, arguments.len()),
            )
        };
        if let Some((file, function)) = own {
            if function.parameters.len() != values.len() {
                return Err(wrong_count(
                    self,
                    function.parameters.len(),
                    function.parameters.len(),
                ));
            }
            return self.inside(file, span, |compiler| {
                let bind = |(parameter, (value, sort)): (&'a ast::Name, _)| {
                    (compiler.introduce(&parameter.text, sort), value)
                };
                let arguments = function.parameters.iter().zip(values).map(bind).collect();
                let (body, sort) = compiler.expression(&function.body)?;
                Ok((Form::Inlined(arguments, body.into()), sort))
            });
        }
        let Some(function) = native else {
            let built_in = self
                .library
                .native(self.scope.file)
                .map(|function| function.name.to_string());
            let known = built_in
                .chain(self.library.function_names(self.scope.file))
                .chain(self.registry.names());
            let error = self.error(&name.span, format!("unknown function `{}`", name.text));
            return Err(match &*name.text {
                "worth" => error.with_help("before a bracket, `worth` takes no comma in front"),
                typed => error.suggesting(typed, known),
            });
        };
        if !function.arguments.contains(&values.len()) {
            return Err(wrong_count(
                self,
                *function.arguments.start(),
                *function.arguments.end(),
            ));
        }
        Ok((
            Form::Function(
                function.clone(),
                values.into_iter().map(|(value, _)| value).collect(),
            ),
            function.result,
        ))
    }
}
