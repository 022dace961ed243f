//! Trying the clauses of a program or of a named pattern, in order.

use std::ops::ControlFlow::{Break, Continue};

use super::matching::{Flow, Then};
use super::search::{Root, WithRoots};
use super::{ExprValue, Obstacle, Purpose, Run};
use crate::rules::program::{Clause, ClauseKind, Left, Var};

impl<'a> Run<'a> {
    /// The clauses inside a pattern.
    pub(super) fn guard(&mut self, clauses: &'a [Clause], then: Then<'_, 'a>) -> Flow {
        self.clauses(clauses, &[], &mut |run, _| then(run))
    }

    pub(super) fn clauses(
        &mut self,
        clauses: &'a [Clause],
        roots: &[Root],
        then: WithRoots<'_, 'a>,
    ) -> Flow {
        let Some((clause, later)) = clauses.split_first() else {
            return then(self, roots);
        };
        self.stage = self.stage.max(clause.stage);
        let (stage, outer) = (self.stage, self.clause.replace(clause));
        let flow = self.clause(clause, roots, &mut |run, roots| {
            run.clause = outer;
            let flow = run.clauses(later, roots, then);
            (run.stage, run.clause) = (stage, Some(clause));
            flow
        });
        self.clause = outer;
        flow
    }

    fn clause(&mut self, clause: &'a Clause, roots: &[Root], then: WithRoots<'_, 'a>) -> Flow {
        let (span, is_condition) = match clause.kind {
            ClauseKind::Worth if self.purpose != Purpose::Rewrite => return then(self, roots),
            ClauseKind::Holds | ClauseKind::Worth => (&clause.value.span, true),
            _ => (&clause.value.span, false),
        };
        self.is_in_doubt.set(false);
        let value = match is_condition {
            true => self.value_of(clause),
            false => self.decisive(|run| run.value_of(clause)),
        };
        // `provable` could take what was cut short for an answer.
        if self.fuel == 0 {
            self.unmet(clause, None)?;
            return Break(());
        }
        let chooses_siblings = matches!(self.program.left, Left::Siblings(..))
            && clause.stage > 0
            && !clause.over.is_empty();
        match (&clause.kind, value.list()) {
            (ClauseKind::Let(var), _) => self.bind(*var, value, span, &mut |run| then(run, roots)),
            (ClauseKind::Matches(pattern), _) => {
                self.pattern(pattern, &value.into(), &mut |run| then(run, roots))
            }
            (ClauseKind::Some(var), Some(values)) if !values.is_empty() => {
                for value in values {
                    self.fuel = self.fuel.saturating_sub(1);
                    if self.fuel == 0 {
                        return Break(());
                    }
                    self.bind(*var, value.clone(), span, &mut |run| then(run, roots))?;
                }
                Continue(())
            }
            (ClauseKind::OrderBy, Some(keys)) => {
                let keys: Option<Vec<_>> = keys.iter().map(|key| self.read(key).float()).collect();
                let Some(keys) = keys else {
                    return self.unmet(clause, None);
                };
                let mut order: Vec<_> = (0..keys.len()).collect();
                order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
                self.rearranged(&order, clause, roots, then)
            }
            (_, Some(truths)) if is_condition && chooses_siblings => {
                let is_kept = |&member: &usize| self.truth(&truths[member]) == Some(true);
                let kept: Vec<_> = (0..truths.len()).filter(is_kept).collect();
                self.rearranged(&kept, clause, roots, then)
            }
            _ if is_condition => match self.truth(&value) {
                Some(true) => then(self, roots),
                truth => self.unmet(clause, truth),
            },
            (_, list) => self.unmet(clause, list.map(|_| false)),
        }
    }

    fn value_of(&mut self, clause: &Clause) -> ExprValue {
        match (&clause.kind, &clause.over[..]) {
            (ClauseKind::Some(_), []) => self.list(&clause.value),
            (_, []) => self.evaluate(&clause.value),
            (_, over) => (self.map_members(&clause.value, over))
                .map(ExprValue::from_iter)
                .into(),
        }
    }

    /// Whether a condition holds. One that is in doubt holds for some values, so it is granted.
    fn truth(&self, value: &ExprValue) -> Option<bool> {
        let truth = self.read(value).truth();
        truth.or(self.is_in_doubt.get().then_some(true))
    }

    /// Goes on with only these siblings, in this order.
    fn rearranged(
        &mut self,
        order: &[usize],
        clause: &Clause,
        roots: &[Root],
        then: WithRoots<'_, 'a>,
    ) -> Flow {
        if order.len() < 2 || order.iter().any(|&member| member >= roots.len()) {
            return self.unmet(clause, Some(false));
        }
        let saved = self.values.clone();
        for var in self.program.per_sibling() {
            if let Some(ExprValue::List(members)) = &mut self.values[var.0] {
                let moved = order.iter().map(|&member| members.get(member).cloned());
                *members = moved.map(ExprValue::from).collect();
            }
        }
        let roots: Vec<_> = order.iter().map(|&member| roots[member]).collect();
        let flow = then(self, &roots);
        self.values = saved;
        flow
    }

    fn unmet(&mut self, clause: &Clause, truth: Option<bool>) -> Flow {
        let verdict = match truth {
            Some(_) => "is false",
            None => "is not provable",
        };
        self.note(Obstacle::Condition, &clause.value.span, |run| {
            let subject = match clause.stage {
                0 => "a condition of this pattern",
                _ => "this",
            };
            format!("{subject} {verdict} where {}", run.bindings(|_| true))
        });
        Continue(())
    }

    /// `x = …; y = …`, for those of the rule's own variables that are bound and wanted.
    pub(super) fn bindings(&self, is_wanted: impl Fn(Var) -> bool) -> String {
        let binding = |(position, value): (usize, &Option<ExprValue>)| {
            let name = &self.program.variables[position].name;
            let is_shown = |value: &&ExprValue| {
                !matches!(value, ExprValue::Rest(..) | ExprValue::Op(_))
                    && !name.is_empty()
                    && is_wanted(Var(position))
            };
            let value = value.as_ref().filter(is_shown)?;
            Some(format!("{name} = {}", self.describe(value)))
        };
        Vec::from_iter(self.values.iter().enumerate().filter_map(binding)).join("; ")
    }
}
