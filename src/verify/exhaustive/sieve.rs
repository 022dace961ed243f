//! Trying a rule's conditions on a left side that is only partly made, to spare making the rest.

use super::instance::Value;
use crate::egraph::{EGraph, Term, View};
use crate::ops::NEWEST_OPSET;
use crate::rules::program::{Clause, ClauseKind, Expr, Form, Program, Var};
use crate::rules::run::{ExprValue, Purpose, Run};
use crate::syntax::rules::Binary;

pub struct Sieve<'p> {
    program: &'p Program,
    /// Each condition that is about no list of members, with the variables that it reads.
    conditions: Vec<(&'p Expr, Vec<Var>)>,
    nothing: EGraph,
}

/// Gives what a variable stands for, if that is decided. An absent operand is `Some(None)`.
pub type Lookup<'l> = &'l dyn Fn(Var) -> Option<Option<&'l Value>>;

impl<'p> Sieve<'p> {
    pub fn new(program: &'p Program) -> Self {
        let is_plain =
            |clause: &&Clause| matches!(clause.kind, ClauseKind::Holds) && clause.over.is_empty();
        let plain = program.clause_lists().flatten().filter(is_plain);
        let conditions = plain.map(|clause| (clause, clause.value.free_variables()));
        // The rule's own conditions see a collected variable as the list of all its members.
        let is_about_one = |(clause, vars): &(&Clause, Vec<Var>)| {
            clause.stage == 0
                || vars
                    .iter()
                    .all(|var| !program.variables[var.0].is_collected)
        };
        let conditions = conditions.filter(is_about_one);
        let mut nothing = EGraph::default();
        nothing.analysis.opset = NEWEST_OPSET;
        Self {
            program,
            conditions: conditions
                .map(|(clause, vars)| (&clause.value, vars))
                .collect(),
            nothing,
        }
    }

    /// Whether a condition is false for good, now that `var` is decided.
    pub fn refuses(&self, var: Var, lookup: Lookup) -> bool {
        let mut ready = self
            .conditions
            .iter()
            .filter(|(_, vars)| vars.contains(&var));
        ready.any(|(condition, vars)| {
            self.value_given(condition, vars, lookup).truth() == Some(false)
        })
    }

    /// The value of an expression, which is unknown while a variable in it is undecided.
    pub fn value(&self, expr: &Expr, lookup: Lookup) -> ExprValue {
        self.value_given(expr, &expr.free_variables(), lookup)
    }

    fn value_given(&self, expr: &Expr, vars: &[Var], lookup: Lookup) -> ExprValue {
        let mut run = Run::new(View(&self.nothing), self.program);
        run.purpose = Purpose::Verify;
        for &var in vars {
            let term = |value: &Value| ExprValue::Tensor(Term::Constant(value.fact.clone()));
            match lookup(var) {
                Some(value) => run.set(var, value.map_or(ExprValue::Absent, term)),
                None => return ExprValue::Unknown,
            }
        }
        run.value(expr)
    }

    /// The formula in a shape pattern whose extent an unnamed variable holds.
    pub fn formula(&self, extent: Var) -> Option<&'p Expr> {
        self.program.variables[extent.0]
            .name
            .is_empty()
            .then_some(())?;
        self.conditions
            .iter()
            .find_map(|(condition, _)| match &condition.form {
                Form::Binary(Binary::Equal, found, formula) if found.span == formula.span => {
                    matches!(found.form, Form::Var(own) if own == extent).then_some(&**formula)
                }
                _ => None,
            })
    }
}
