//! Compiling what follows `where` and `worth`.

use super::Compiler;
use super::patterns::Place;
use crate::error::{Result, Span};
use crate::rules::program::{Clause, ClauseKind, Expr, Form, Pattern, Shape, Sort, Var};
use crate::syntax::rules as ast;

/// What the clauses of a rule need to know of it.
#[derive(Clone, Copy, Default)]
pub struct Setting {
    pub is_reverse: bool,
    pub has_siblings: bool,
}

impl Clause {
    pub(super) fn new(kind: ClauseKind, value: Expr) -> Self {
        Self {
            kind,
            value,
            over: Vec::new(),
            stage: 0,
        }
    }

    fn binds(&self) -> Vec<Var> {
        let mut found = Vec::new();
        match &self.kind {
            ClauseKind::Let(var) | ClauseKind::Some(var) => found.push((*var, 0)),
            ClauseKind::Matches(pattern) => pattern.variables(0, &mut found),
            _ => {}
        }
        found.into_iter().map(|(var, _)| var).collect()
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn clauses(
        &mut self,
        clauses: &'a [ast::Clause],
        setting: Setting,
    ) -> Result<Vec<Clause>> {
        let mut compiled = Vec::new();
        for clause in clauses {
            compiled.extend(self.clause(clause, setting)?);
        }
        Ok(compiled)
    }

    fn clause(&mut self, clause: &'a ast::Clause, setting: Setting) -> Result<Vec<Clause>> {
        let expr = clause.expr();
        if let (ast::Clause::Holds(_), ast::Form::Typed(value, ty)) = (clause, &*expr.form) {
            return self.type_clauses(vec![(value, ty)]);
        }
        let ((value, sort), over) = self.collecting(|compiler| compiler.expression(expr))?;
        let mut then = None;
        let kind = match clause {
            ast::Clause::Holds(_) | ast::Clause::Worth(_) if sort == Sort::Number => {
                let message = "a condition must be true or false, and this is a number";
                return Err(self.error(&expr.span, message));
            }
            ast::Clause::Holds(_) => ClauseKind::Holds,
            ast::Clause::Worth(_) => ClauseKind::Worth,
            ast::Clause::OrderBy(_) if !setting.has_siblings || over.is_empty() => {
                let message = "`order by` sorts a set of siblings, by a key that mentions `xs[]`";
                return Err(self.error(&expr.span, message));
            }
            ast::Clause::OrderBy(_) => ClauseKind::OrderBy,
            ast::Clause::Unpack(..) if sort == Sort::Number => {
                return Err(self.error(&expr.span, "this is a number, so it has no elements"));
            }
            ast::Clause::Unpack(list, _) => {
                ClauseKind::Matches(self.whole_pattern(list, Place::OPERAND)?)
            }
            ast::Clause::Let(name, _) => match self.given(name, sort)? {
                Some(argument) => ClauseKind::Matches(argument),
                None => ClauseKind::Let(self.named_value(name, expr, sort, &over, setting)?),
            },
            ast::Clause::Some(name, _) => match self.given(name, Sort::Any)? {
                Some(argument) => {
                    let element = self.local(Sort::Any);
                    let value = self.read(element, &name.span);
                    then = Some(Clause::new(ClauseKind::Matches(argument), value));
                    ClauseKind::Some(element)
                }
                None => {
                    self.declare(name, Sort::Any)?;
                    ClauseKind::Some(Var(self.variables.len() - 1))
                }
            },
        };
        let clause = Clause {
            over,
            ..Clause::new(kind, value)
        };
        Ok([clause].into_iter().chain(then).collect())
    }

    /// The variable of a `let`. In the reverse direction, one that is bound is checked.
    fn named_value(
        &mut self,
        name: &'a ast::Name,
        value: &ast::Expr,
        sort: Sort,
        over: &[Var],
        setting: Setting,
    ) -> Result<Var> {
        if let Some(var) = self.find(&name.text).filter(|_| setting.is_reverse) {
            return Ok(var);
        }
        let variable = self.declare(name, if over.is_empty() { sort } else { Sort::List })?;
        variable.is_collected = !over.is_empty();
        variable.passes_absence = matches!(*value.form, ast::Form::Optional(_));
        Ok(Var(self.variables.len() - 1))
    }

    /// The clauses that these values have these types.
    pub(super) fn type_clauses(
        &mut self,
        typed: Vec<(&'a ast::Expr, &'a ast::TypePattern)>,
    ) -> Result<Vec<Clause>> {
        let clause = |(value, ty): (&'a ast::Expr, &'a ast::TypePattern)| {
            if value.has_members() {
                let message = "a shape pattern for each member belongs on the left side";
                return Err(self.error(&value.span, message));
            }
            let (compiled, _) = self.expression(value)?;
            let any = |compiler: &mut Self| {
                Ok(Pattern {
                    shape: Shape::Any,
                    span: compiler.span(&value.span),
                })
            };
            let mut pattern = self.region(|compiler| compiler.typed(ty, &value.span, any))?;
            if matches!(*value.form, ast::Form::Optional(_)) {
                pattern = pattern.optional();
            }
            Ok(Clause::new(ClauseKind::Matches(pattern), compiled))
        };
        typed.into_iter().map(clause).collect()
    }

    /// The expression that reads a variable.
    pub(super) fn read(&self, var: Var, span: &Span) -> Expr {
        Expr {
            form: Form::Var(var),
            span: self.span(span),
        }
    }
}

/// Moves each `worth` up to the clause that binds the last of its variables, so that it spares the
/// work of the others.
pub fn ask_worth_first(clauses: &mut [Clause], bound_by_left: usize) {
    for position in 0..clauses.len() {
        if matches!(clauses[position].kind, ClauseKind::Worth) {
            let mut read = clauses[position].value.free_variables();
            read.retain(|var| var.0 >= bound_by_left);
            let is_needed = |earlier: &Clause| earlier.binds().iter().any(|var| read.contains(var));
            let mut first =
                (clauses[..position].iter().rposition(is_needed)).map_or(0, |at| at + 1);
            while first < position && matches!(clauses[first].kind, ClauseKind::Worth) {
                first += 1;
            }
            clauses[first..=position].rotate_right(1);
        }
    }
}
