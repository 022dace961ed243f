//! A whole program at one class: its roots, then its clauses, then its right side.

use std::ops::ControlFlow::{Break, Continue};

use egg::Id;
use smallvec::SmallVec;

use super::matching::{Flow, Then};
use super::{ExprValue, Obstacle, Run};
use crate::egraph::{Dependence, Head, Term};
use crate::extract::Group;
use crate::limits::Limit;
use crate::rules::program::{Item, Left, Pattern, Shape, Var};
use crate::saturate::Proposal;

/// The most groups that one line of a target finds at one call.
const MOST_GROUPS: usize = 16;

/// A root's class, if anything reads it, and the call that matched there.
pub(super) type Root = (Option<Id>, Id);
/// The class and the call of each root that is read, and what replaces it.
pub(super) type Replacements = SmallVec<[(Id, Id, Term); 1]>;
/// What one sibling binds the collected variables to.
type Row = Vec<Option<ExprValue>>;
pub(super) type WithRoots<'t, 'a> = &'t mut dyn FnMut(&mut Run<'a>, &[Root]) -> Flow;

impl<'a> Run<'a> {
    /// What the rule proposes at a class, up to `limit` matches.
    pub fn proposals(&mut self, class: Id, limit: usize) -> Vec<Proposal> {
        let mut proposals = Vec::new();
        let _ = self.left(class, &mut |run, roots| {
            if run.filter.is_some() && !run.matched.iter().any(|&node| run.view.is_news(node)) {
                return Continue(());
            }
            for replacements in run.reusing(roots, |run| run.right_sides(roots, limit)) {
                let proposal = run.proposal(replacements);
                // The shorter form is searched in turn, which spares trying every subset of operands.
                let is_enough = proposal.shortens && run.view.width(roots[0].1) > 0;
                proposals.push(proposal);
                if is_enough || proposals.len() >= limit {
                    return Break(());
                }
            }
            if run.fuel == 0 {
                Break(())
            } else {
                Continue(())
            }
        });
        if self.fuel == 0 && self.filter.is_some() {
            self.view.note_limit(Limit::Steps, class);
        }
        proposals
    }

    /// What the match gives for each way to satisfy the clauses, up to `limit` of them.
    fn right_sides(&mut self, roots: &[Root], limit: usize) -> Vec<Replacements> {
        let mut found = Vec::new();
        let _ = self.clauses(&self.program.clauses, roots, &mut |run, roots| {
            run.stage = run.program.clauses.len() + 1;
            found.extend(run.decisive(|run| run.replacements(roots)));
            if found.len() < limit {
                Continue(())
            } else {
                Break(())
            }
        });
        self.stage = 0;
        found
    }

    /// The value of the right side at the first match of a call: the cost that a line states.
    pub fn value_at(&mut self, node: Id) -> Option<ExprValue> {
        let (program, mut found) = (self.program, None);
        self.matches_at(node, &mut |run| {
            found =
                Some(run.value(program.right[0].expr())).filter(|value| value.float().is_some());
            if found.is_some() {
                Break(())
            } else {
                Continue(())
            }
        });
        found
    }

    /// The calls of each match whose root is `node`: the groups that a line of a target names.
    pub fn groups_at(&mut self, node: Id) -> Vec<Group> {
        let mut groups = Vec::new();
        self.matches_at(node, &mut |run| {
            let mut group = run.matched.clone();
            group.sort_unstable();
            group.dedup();
            if !groups.contains(&group) {
                groups.push(group);
            }
            if groups.len() < MOST_GROUPS {
                Continue(())
            } else {
                Break(())
            }
        });
        groups
    }

    fn matches_at(&mut self, node: Id, then: Then<'_, 'a>) {
        let (view, program) = (self.view, self.program);
        let root = &program.left.patterns()[0];
        // `y @ _` stands for each result, and which of them are read is no part of a call's key.
        let most = if root.is_wildcard() { usize::MAX } else { 1 };
        if root.is_wildcard() && view.op(node).is_some_and(|(_, count)| count > 1) {
            view.depend_on(Dependence::Graph);
        }
        let _ = view.results(node).take(most).try_for_each(|class| {
            self.root_at(root, node, class, &mut |run| {
                run.clauses(&program.clauses, &[], &mut |run, _| then(run))
            })
        });
    }

    /// The values of the right side, once the parameters are set and the clauses hold.
    pub fn body(&mut self) -> Option<Vec<ExprValue>> {
        let (program, mut found) = (self.program, None);
        let _ = self.clauses(&program.clauses, &[], &mut |run, _| {
            run.stage = program.clauses.len() + 1;
            found = run.items(&program.right).filter(|_| run.fuel > 0);
            Break(())
        });
        found
    }

    /// Matches a root at one given call, and not at the others of its class.
    fn root_at(&mut self, pattern: &'a Pattern, node: Id, class: Id, then: Then<'_, 'a>) -> Flow {
        match &pattern.shape {
            Shape::Call(call) => self.call(call, node, &pattern.span, then),
            Shape::Bind(var, inner) => {
                let value = ExprValue::Tensor(Term::Class(class));
                self.bind(*var, value, &pattern.span, &mut |run| {
                    run.root_at(inner, node, class, then)
                })
            }
            Shape::Typed(inner, ty) => {
                let value = ExprValue::Tensor(Term::Class(class));
                self.typed(ty, &value, &pattern.span, &mut |run| {
                    run.root_at(inner, node, class, then)
                })
            }
            Shape::Guarded(inner, clauses) => {
                self.root_at(inner, node, class, &mut |run| run.guard(clauses, then))
            }
            Shape::Either(a, b) => {
                self.root_at(a, node, class, then)?;
                self.root_at(b, node, class, then)
            }
            Shape::Any => {
                self.matched.push(node);
                let flow = then(self);
                self.matched.pop();
                flow
            }
            _ => Continue(()),
        }
    }

    fn left(&mut self, class: Id, then: WithRoots<'_, 'a>) -> Flow {
        let view = self.view;
        match &self.program.left {
            Left::Roots(patterns) => self.roots(patterns, &[class], &[], then),
            Left::Results(pattern) => self.pattern(pattern, &class.into(), &mut |run| {
                let node = run.matched[0];
                let results = 0..view.op(node).map_or(0, |(_, count)| count);
                let roots = results.map(|result| (view.result(node, result), node));
                if roots.clone().find_map(|root| root.0) == Some(view.find(class)) {
                    then(run, &Vec::from_iter(roots))
                } else {
                    Continue(())
                }
            }),
            Left::Siblings(pattern, collected) => {
                self.pattern(pattern, &class.into(), &mut |run| {
                    let (seed, seed_calls) =
                        (run.take(collected), std::mem::take(&mut run.matched));
                    let flow = match run.siblings(pattern, collected, seed_calls[0]) {
                        Some((roots, rows)) => {
                            run.bind_columns(collected, &rows, &pattern.span, &mut |run| {
                                then(run, &roots)
                            })
                        }
                        None => Continue(()),
                    };
                    run.put(collected, seed);
                    run.matched = seed_calls;
                    flow
                })
            }
            Left::Parameters => Continue(()),
        }
    }

    fn roots(
        &mut self,
        patterns: &'a [Pattern],
        candidates: &[Id],
        found: &[Root],
        then: WithRoots<'_, 'a>,
    ) -> Flow {
        let Some((pattern, later)) = patterns.split_first() else {
            return then(self, found);
        };
        let calls_before = self.matched.len();
        for &class in candidates
            .iter()
            .filter(|&&class| found.iter().all(|root| root.0 != Some(class)))
        {
            self.pattern(pattern, &class.into(), &mut |run| {
                let root = (Some(run.view.find(class)), run.matched[calls_before]);
                match later.first() {
                    None if found.is_empty() => then(run, &[root]),
                    next => {
                        let candidates = next.map(|next| run.neighbours(next)).unwrap_or_default();
                        run.roots(later, &candidates, &[found, &[root]].concat(), then)
                    }
                }
            })?;
        }
        self.fail(&pattern.span, |_| {
            "nothing that reads the shared value matches this root".to_owned()
        })
    }

    /// The block's own nodes that match with the shared variables as they are bound, if there are
    /// several and `seed` is the first, so that each set is found once.
    fn siblings(
        &mut self,
        pattern: &'a Pattern,
        collected: &[Var],
        seed: Id,
    ) -> Option<(Vec<Root>, Vec<Row>)> {
        let (mut roots, mut rows) = (Vec::new(), Vec::new());
        self.view.notes(seed).origin?;
        for class in self.neighbours(pattern) {
            let calls_before = self.matched.len();
            let Some(row) = self.row(pattern, collected, &class.into()) else {
                continue;
            };
            let node = self.matched[calls_before];
            if self.view.notes(node).origin.is_none() {
                self.matched.truncate(calls_before);
            } else if roots.is_empty() && node != seed {
                return None;
            } else {
                roots.push((Some(class), node));
                rows.push(row);
            }
        }
        self.note(Obstacle::Pattern, &pattern.span, |_| {
            "it has no sibling that matches too".to_owned()
        });
        (roots.len() > 1).then_some((roots, rows))
    }

    /// The classes, oldest first, where a pattern could match given a variable that is bound.
    fn neighbours(&self, pattern: &Pattern) -> Vec<Id> {
        let (view, mut variables) = (self.view, Vec::new());
        pattern.variables(0, &mut variables);
        let bound = variables
            .iter()
            .filter_map(|&(var, _)| match self.values[var.0] {
                Some(ExprValue::Tensor(Term::Class(class)))
                    if !self.program.variables[var.0].is_attribute =>
                {
                    Some((var, class))
                }
                _ => None,
            });
        let Some((anchor, class)) = bound.min_by_key(|&(_, class)| view.readers(class).len())
        else {
            return Vec::new();
        };
        let depth = variables
            .iter()
            .filter(|(var, _)| *var == anchor)
            .map(|&(_, depth)| depth)
            .max()
            .unwrap_or(0);
        let (mut pending, mut found) = (vec![(class, 0)], vec![view.members(class)[0]]);
        while let Some((class, distance)) = pending.pop() {
            if found.len() + view.readers(class).len() > view.allows(Limit::Neighbours) {
                view.note_limit(Limit::Neighbours, class);
                return Vec::new();
            }
            for reader in view.readers(class) {
                let distance =
                    distance + usize::from(matches!(view.node(reader).head, Head::Call { .. }));
                if distance <= depth {
                    found.push(view.members(reader)[0]);
                    pending.push((reader, distance));
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|class| view.find(class)).collect()
    }

    fn replacements(&mut self, roots: &[Root]) -> Option<Replacements> {
        let (view, right) = (self.view, &self.program.right);
        let span = &right[0].expr().span;
        self.roots = roots.len();
        let values = match &right[..] {
            [Item::One(expr)] if roots.len() > 1 => self.evaluate(expr).list().map(<[_]>::to_vec),
            items => self.items(items),
        };
        // A call may leave out the last results of its operator's definition.
        let is_definition = self.filter.is_some_and(|filter| filter.is_definition);
        let is_whole = |values: &Vec<_>| {
            (values.len() == roots.len() || is_definition && values.len() > roots.len())
                && self.fuel > 0
        };
        let Some(values) = values.filter(is_whole) else {
            self.note(Obstacle::Type, span, |_| {
                format!("this does not give {} results", roots.len())
            });
            return None;
        };
        let mut replacements = Replacements::with_capacity(roots.len());
        for (&(class, node), value) in roots.iter().zip(&values) {
            let Some(class) = class else { continue };
            let wanted = &view.fact(class).ty;
            match self.term(value, wanted.dtype()) {
                Ok(term) if is_definition || term.fact(view).ty.is_provably(wanted) => {
                    replacements.push((class, node, term))
                }
                built => {
                    self.note(Obstacle::Type, span, |_| match built {
                        Ok(term) => format!(
                            "this is {}, which is not provably the left side's {wanted}",
                            term.fact(view).ty
                        ),
                        Err(error) => error.message().to_owned(),
                    });
                    return None;
                }
            }
        }
        Some(replacements)
    }

    fn proposal(&self, replacements: Replacements) -> Proposal {
        let view = self.view;
        let shortens = match &replacements[..] {
            [(_, node, Term::Result(staged, _))] if self.matched.len() > 1 => {
                let is_old = |term: &Term| {
                    matches!(term, Term::Class(_))
                        || term.stored_bytes(view).is_some()
                        || term.fact(view).dims().is_some()
                };
                let is_repeatable =
                    |&inner: &Id| view.op(inner).is_some_and(|(op, _)| *op == staged.call.op);
                let has_fewer_operands = staged.call.operands().count() < view.width(*node);
                has_fewer_operands && is_repeatable(node)
                    || staged.call.operands().all(is_old)
                        && (is_repeatable(node) || self.matched[1..].iter().any(is_repeatable))
            }
            _ => false,
        };
        Proposal {
            rule: self.filter.map_or(0, |filter| filter.rule),
            matched: self.matched.clone(),
            replacements,
            is_forced: false,
            may_round: false,
            is_requested: false,
            shortens,
        }
    }
}
