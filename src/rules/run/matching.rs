//! Matching patterns, by backtracking. Each function calls `then` once for every way to match.

use std::ops::ControlFlow::{self, Break, Continue};

use egg::Id;

use super::value::Items;
use super::{ExprValue, MatchFilter, Obstacle, Run};
use crate::egraph::{Head, Term};
use crate::error::Span;
use crate::ops::{Arg, Arity};
use crate::rules::program::{Call, Element, Member, Pattern, Pick, Rest, Shape, TypePattern, Var};

const NEARNESS: f64 = 1e-4;

pub type Flow = ControlFlow<()>;
pub type Then<'t, 'a> = &'t mut dyn FnMut(&mut Run<'a>) -> Flow;

/// What a pattern is matched against.
#[derive(Clone, Debug)]
pub struct Subject {
    pub value: ExprValue,
    /// For the slot of an axis, the rank that a negative literal counts back from.
    pub rank: Option<i64>,
}

impl From<Id> for Subject {
    fn from(class: Id) -> Self {
        Self {
            value: ExprValue::Tensor(Term::Class(class)),
            rank: None,
        }
    }
}

impl From<ExprValue> for Subject {
    fn from(value: ExprValue) -> Self {
        Self { value, rank: None }
    }
}

impl Subject {
    fn class(&self) -> Option<Id> {
        match self.value {
            ExprValue::Tensor(Term::Class(class)) => Some(class),
            _ => None,
        }
    }
}

impl<'a> Run<'a> {
    pub(super) fn pattern(
        &mut self,
        pattern: &'a Pattern,
        subject: &Subject,
        then: Then<'_, 'a>,
    ) -> Flow {
        let Some(fuel) = self.fuel.checked_sub(1) else {
            return Break(());
        };
        self.fuel = fuel;
        let span = &pattern.span;
        match (&pattern.shape, &subject.value) {
            (Shape::Any, _) => then(self),
            (Shape::Either(a, b), _) => {
                self.pattern(a, subject, then)?;
                self.pattern(b, subject, then)
            }
            (Shape::Optional(_, vars), ExprValue::Absent) => {
                self.bind_all(vars, &ExprValue::Absent, span, then)
            }
            (Shape::Optional(inner, _), _) => self.pattern(inner, subject, then),
            (Shape::Guarded(inner, clauses), _) => {
                self.pattern(inner, subject, &mut |run| run.guard(clauses, then))
            }
            (_, ExprValue::Absent) => self.fail(span, |_| "the slot is empty".to_owned()),
            (Shape::Var(var), value) => self.bind(*var, value.clone(), span, then),
            (Shape::Bind(var, inner), value) => self.bind(*var, value.clone(), span, &mut |run| {
                run.pattern(inner, subject, then)
            }),
            (Shape::Typed(inner, ty), value) => self.typed(ty, value, span, &mut |run| {
                run.pattern(inner, subject, then)
            }),
            (Shape::Equals(expr) | Shape::Near(expr), value) => {
                let wanted = self.evaluate(expr);
                let holds = match (&pattern.shape, subject.rank) {
                    (Shape::Near(_), _) => is_near(&self.read(value), &wanted),
                    (_, Some(rank)) => axes(&self.read(value), rank)
                        .is_some_and(|own| Some(own) == axes(&self.read(&wanted), rank)),
                    _ => self.equal(value, &wanted) == Some(true),
                };
                if holds {
                    then(self)
                } else {
                    self.mismatch(span, value)
                }
            }
            (Shape::List(elements), value) => match self.read(value) {
                ExprValue::List(items) => self.sequence(elements, &items, subject.rank, span, then),
                _ => self.mismatch(span, value),
            },
            (Shape::Call(call), value) => {
                let view = self.view;
                for (node, result) in subject
                    .class()
                    .into_iter()
                    .flat_map(|class| view.producers(class))
                {
                    let is_alone = || {
                        view.readers(node)
                            .all(|reader| view.node(reader).head == Head::Result(0))
                    };
                    let is_picked = match call.pick {
                        Pick::Only => matches!(view.op(node), Some((_, 1))) || is_alone(),
                        Pick::Nth(wanted) => result == wanted,
                        Pick::All | Pick::Roots => true,
                    };
                    if is_picked {
                        self.call(call, node, span, then)?;
                    } else if view
                        .op(node)
                        .is_some_and(|(op, _)| call.member(op).is_some())
                    {
                        self.fail(span, |_| {
                            "it is another result, or the other results are in use".to_owned()
                        })?;
                    }
                }
                self.mismatch(span, value)
            }
        }
    }

    pub(super) fn typed(
        &mut self,
        wanted: &'a TypePattern,
        value: &ExprValue,
        span: &Span,
        then: Then<'_, 'a>,
    ) -> Flow {
        let ty = self.type_of(value).unwrap_or_default();
        // Which extent differs says less than the whole type does.
        let (explains, mut fits) = (std::mem::take(&mut self.explains), false);
        let mut finish = |run: &mut Self| {
            (run.explains, fits) = (explains, true);
            let flow = then(run);
            run.explains = false;
            flow
        };
        let mut extents = |run: &mut Self| match (&wanted.extents, ty.shape()) {
            (None, _) => finish(run),
            (Some(pattern), Some(shape)) => {
                let shape = ExprValue::from_iter(shape.iter().cloned());
                run.pattern(pattern, &shape.into(), &mut finish)
            }
            (Some(_), None) => Continue(()),
        };
        let flow = match (&wanted.dtype, ty.dtype()) {
            (None, _) => extents(self),
            (Some(pattern), Some(dtype)) => {
                self.pattern(pattern, &ExprValue::ElementType(dtype).into(), &mut extents)
            }
            (Some(_), None) => Continue(()),
        };
        self.explains = explains;
        if !fits {
            self.fail(span, |run| {
                format!("the graph has {ty} here{}", run.extents_named(wanted))
            })?;
        }
        flow
    }

    /// What the names in a shape pattern stand for already.
    fn extents_named(&self, ty: &TypePattern) -> String {
        let mut named = Vec::new();
        (ty.extents.iter()).for_each(|pattern| pattern.variables(0, &mut named));
        let bindings = self.bindings(|var| named.iter().any(|own| own.0 == var));
        if bindings.is_empty() {
            bindings
        } else {
            format!(", where {bindings}")
        }
    }

    pub(super) fn call(
        &mut self,
        call: &'a Call<Element>,
        node: Id,
        span: &'a Span,
        then: Then<'_, 'a>,
    ) -> Flow {
        let view = self.view;
        let member = view.op(node).and_then(|(op, _)| call.member(op));
        let Some(member) = member.filter(|_| self.can_see(node)) else {
            return Continue(());
        };
        self.matched.push(node);
        let mentioned = member
            .slots
            .iter()
            .fold(0, |bits, (slot, _)| bits | 1u64.unbounded_shl(*slot as u32));
        let mut finish = |run: &mut Self| match call.rest {
            Rest::Ignored => then(run),
            Rest::Captured(var) => run.bind(var, ExprValue::Rest(node, mentioned), span, then),
            Rest::Defaults => {
                let is_free = |&slot: &usize| !member.slots.iter().any(|(own, _)| *own == slot);
                match (0..view.list(node).len())
                    .filter(is_free)
                    .find(|&slot| !run.holds_default(node, slot))
                {
                    None => then(run),
                    Some(slot) => run.fail(span, |run| {
                        let (name, value) = (
                            &member.op.signature().slots[slot].name,
                            Subject::from(view.list(node)[slot]).value,
                        );
                        format!(
                            "`{name}` is {}, and the pattern has neither `{name}` nor `..`",
                            run.describe(&value)
                        )
                    }),
                }
            }
        };
        let mut both_orders = |run: &mut Self| {
            run.slots(call, member, 0, node, false, &mut finish)?;
            if run.can_swap(member, node) {
                run.slots(call, member, 0, node, true, &mut finish)
            } else {
                Continue(())
            }
        };
        let flow = match call.family {
            Some(family) => self.bind(
                family,
                ExprValue::Op(member.op.clone()),
                span,
                &mut both_orders,
            ),
            None => both_orders(self),
        };
        self.matched.pop();
        flow
    }

    fn can_see(&self, node: Id) -> bool {
        let hides = |(filter, state): (&MatchFilter, _)| {
            filter.hides(self.view, state, node, self.matched.first().copied())
        };
        !self.view.notes(node).is_hidden && !self.filter.zip(self.state).is_some_and(hides)
    }

    fn can_swap(&self, member: &Member, node: Id) -> bool {
        let children = self.view.list(node);
        member.op.is_commutative()
            && match self.view.node(children[0]).head {
                Head::List => self.view.list(children[0]).len() == 2,
                _ => self.view.find(children[0]) != self.view.find(children[1]),
            }
    }

    /// Matches the mentioned slots from the `next` on.
    fn slots(
        &mut self,
        call: &'a Call<Element>,
        member: &'a Member,
        next: usize,
        node: Id,
        swap: bool,
        then: Then<'_, 'a>,
    ) -> Flow {
        let Some((index, range)) = member.slots.get(next) else {
            return then(self);
        };
        let (view, slot) = (self.view, &member.op.signature().slots[*index]);
        let elements = &call.arguments[range.clone()];
        let first = elements[0].pattern();
        let is_swapped = swap && slot.arity != Arity::Variadic && *index < 2;
        let mut rest = |run: &mut Self| run.slots(call, member, next + 1, node, swap, then);
        match view.arg(view.list(node)[if is_swapped { 1 - index } else { *index }]) {
            Arg::Absent => self.pattern(first, &ExprValue::Absent.into(), &mut rest),
            Arg::One(class) => {
                let rank = if slot.is_axis {
                    self.rank_of_axes(node)
                } else {
                    None
                };
                self.pattern(
                    first,
                    &Subject {
                        rank,
                        ..class.into()
                    },
                    &mut rest,
                )
            }
            Arg::Many(mut classes) => {
                if swap {
                    classes.reverse();
                }
                self.fuel += 8 * classes.len();
                let operands = classes
                    .into_iter()
                    .map(|class| ExprValue::Tensor(Term::Class(class)));
                self.sequence(elements, &operands.collect(), None, &first.span, &mut rest)
            }
        }
    }

    /// Whether a pattern may leave the slot out. A default axis is that of the newest opset.
    pub(super) fn holds_default(&self, node: Id, slot: usize) -> bool {
        let view = self.view;
        let is_default_axis = || {
            let own = &view.op(node)?.0.signature().slots[slot];
            let default = own
                .default
                .as_ref()
                .filter(|_| own.is_axis)?
                .to_i64s()
                .ok()?;
            let held = view.fact(view.list(node)[slot]).tensor()?.to_i64s().ok()?;
            Some(held == [default.first()? + self.rank_of_axes(node)?])
        };
        view.is_default(node, slot) || is_default_axis() == Some(true)
    }

    fn rank_of_axes(&self, node: Id) -> Option<i64> {
        let (view, operand) = (self.view, self.view.list(node)[0]);
        let counted = match (
            matches!(&*view.op(node)?.0.name().name, "Unsqueeze" | "OneHot"),
            &view.node(operand).head,
        ) {
            (true, _) => node,
            (_, Head::List) => *view.list(operand).first()?,
            _ => operand,
        };
        Some(view.fact(counted).ty.rank()? as i64)
    }

    /// Matches operands or a list's elements. `rank` is as in a [`Subject`].
    fn sequence(
        &mut self,
        elements: &'a [Element],
        items: &Items,
        rank: Option<i64>,
        span: &'a Span,
        then: Then<'_, 'a>,
    ) -> Flow {
        let wrong_count = |_: &Self| "the number of elements differs".to_owned();
        let Some((element, later)) = elements.split_first() else {
            return if items.is_empty() {
                then(self)
            } else {
                self.fail(span, wrong_count)
            };
        };
        let subject = |value: &ExprValue| Subject {
            value: value.clone(),
            rank,
        };
        let after = |count: usize| items.part(count..items.len());
        match (element, items.first().map(subject)) {
            (Element::One(pattern), Some(first)) => self.pattern(pattern, &first, &mut |run| {
                run.sequence(later, &after(1), rank, span, then)
            }),
            (Element::Results(pattern), Some(first)) => {
                let (view, calls_before) = (self.view, self.matched.len());
                self.pattern(pattern, &first, &mut |run| {
                    let node = run.matched[calls_before];
                    let count = view.op(node).map_or(0, |(_, count)| count);
                    let is_result = |result: usize| {
                        let class = items.get(result).and_then(|item| subject(item).class());
                        class.is_some_and(|class| {
                            view.result(node, result) == Some(view.find(class))
                        })
                    };
                    if (0..count).all(is_result) {
                        run.sequence(later, &after(count), rank, span, then)
                    } else {
                        run.fail(&pattern.span, |_| {
                            "these are not all its results, in order".to_owned()
                        })
                    }
                })
            }
            (Element::Each(pattern, collected), _) => {
                let singles = later
                    .iter()
                    .filter(|element| matches!(element, Element::One(_)))
                    .count();
                let most = items.len().saturating_sub(singles);
                let is_plain = matches!(pattern.shape, Shape::Var(_) | Shape::Any);
                let least =
                    if singles == later.len() { most } else { 0 }.max(usize::from(!is_plain));
                let bound = collected.first().filter(|_| is_plain);
                let known = bound.and_then(|var| Some(self.values[var.0].as_ref()?.list()?.len()));
                // An explanation says more of a list that differs than of one that is never tried.
                let is_possible = |count: &usize| known.is_none_or(|known| known == *count);
                let explains = self.explains;
                for count in (least..=most).filter(|count| explains || is_possible(count)) {
                    if is_plain {
                        self.sequence(later, &after(count), rank, span, &mut |run| {
                            run.bind_all(
                                collected,
                                &ExprValue::List(items.part(0..count)),
                                span,
                                then,
                            )
                        })?;
                    } else {
                        let own: Vec<_> = items[..count].iter().map(subject).collect();
                        self.each(pattern, collected, &own, &mut |run| {
                            run.sequence(later, &after(count), rank, span, then)
                        })?;
                    }
                }
                Continue(())
            }
            _ => self.fail(span, wrong_count),
        }
    }

    /// Matches every subject. The first decides the shared variables, in each way that it can.
    fn each(
        &mut self,
        pattern: &'a Pattern,
        collected: &'a [Var],
        subjects: &[Subject],
        then: Then<'_, 'a>,
    ) -> Flow {
        let earlier = self.take(collected);
        let flow = self.pattern(pattern, &subjects[0], &mut |run| {
            let (first, calls_before) = (run.take(collected), run.matched.len());
            let mut rows = vec![first.clone()];
            rows.extend(
                subjects[1..]
                    .iter()
                    .map_while(|subject| run.row(pattern, collected, subject)),
            );
            run.put(collected, earlier.clone());
            let flow = if rows.len() == subjects.len() {
                run.bind_columns(collected, &rows, &pattern.span, then)
            } else {
                Continue(())
            };
            run.put(collected, first);
            run.matched.truncate(calls_before);
            flow
        });
        self.put(collected, earlier);
        flow
    }

    /// What the collected variables hold in the first match of one more subject.
    pub(super) fn row(
        &mut self,
        pattern: &'a Pattern,
        collected: &[Var],
        subject: &Subject,
    ) -> Option<Vec<Option<ExprValue>>> {
        let (mut found, calls_before) = (None, self.matched.len());
        self.fuel += 64;
        let _ = self.pattern(pattern, subject, &mut |run| {
            let row = collected
                .iter()
                .map(|var| run.values[var.0].clone())
                .collect();
            found = Some((row, run.matched[calls_before..].to_vec()));
            Break(())
        });
        let (row, calls) = found?;
        self.matched.extend(calls);
        Some(row)
    }

    pub(super) fn bind_columns(
        &mut self,
        vars: &[Var],
        rows: &[Vec<Option<ExprValue>>],
        span: &Span,
        then: Then<'_, 'a>,
    ) -> Flow {
        let Some((&last, earlier)) = vars.split_last() else {
            return then(self);
        };
        let column = rows.iter().map(|row| row[earlier.len()].clone()).collect();
        self.bind(last, column, span, &mut |run| {
            run.bind_columns(earlier, rows, span, then)
        })
    }

    pub(super) fn take(&mut self, vars: &[Var]) -> Vec<Option<ExprValue>> {
        vars.iter().map(|var| self.values[var.0].take()).collect()
    }

    pub(super) fn put(&mut self, vars: &[Var], values: Vec<Option<ExprValue>>) {
        vars.iter()
            .zip(values)
            .for_each(|(var, value)| self.values[var.0] = value);
    }

    fn bind_all(
        &mut self,
        vars: &[Var],
        value: &ExprValue,
        span: &Span,
        then: Then<'_, 'a>,
    ) -> Flow {
        let Some((&first, later)) = vars.split_first() else {
            return then(self);
        };
        self.bind(first, value.clone(), span, &mut |run| {
            run.bind_all(later, value, span, then)
        })
    }

    /// Binds a variable, or checks it if it is bound.
    pub(super) fn bind(
        &mut self,
        var: Var,
        value: ExprValue,
        span: &Span,
        then: Then<'_, 'a>,
    ) -> Flow {
        let Some(bound) = &self.values[var.0] else {
            self.values[var.0] = Some(value);
            let flow = then(self);
            self.values[var.0] = None;
            return flow;
        };
        let variable = &self.program.variables[var.0];
        if self.is_same(bound, &value, variable.is_attribute) {
            return then(self);
        }
        let bound = bound.clone();
        self.fail(span, |run| {
            let (here, elsewhere) = (run.describe(&value), run.describe(&bound));
            match (&value, &variable.name) {
                (ExprValue::Op(_), _) => {
                    format!("the family is {here} here, but {elsewhere} elsewhere")
                }
                (_, name) => {
                    format!("`{name}` is {here} here, but another value elsewhere: {elsewhere}")
                }
            }
        })
    }

    fn is_same(&self, a: &ExprValue, b: &ExprValue, by_value: bool) -> bool {
        match (a, b) {
            (ExprValue::Tensor(Term::Class(a)), ExprValue::Tensor(Term::Class(b))) if !by_value => {
                self.view.find(*a) == self.view.find(*b)
            }
            (ExprValue::List(a), ExprValue::List(b)) => {
                a.len() == b.len()
                    && a.iter()
                        .zip(b.iter())
                        .all(|(a, b)| self.is_same(a, b, by_value))
            }
            (ExprValue::Rest(..), ExprValue::Rest(..)) => {
                let class = |term: &Term| {
                    if let Term::Class(class) = term {
                        Some(self.view.find(*class))
                    } else {
                        None
                    }
                };
                let (a, b) = (self.captured(Some(a)), self.captured(Some(b)));
                [(&a, &b), (&b, &a)].into_iter().all(|(own, others)| {
                    own.iter().all(|(name, arg, is_default)| {
                        match others.iter().find(|other| other.0 == *name) {
                            Some(other) => arg.map(class) == other.1.map(class),
                            None => is_default(),
                        }
                    })
                })
            }
            _ => self.equal(a, b) == Some(true),
        }
    }

    pub(super) fn fail(&mut self, span: &Span, reason: impl FnOnce(&Self) -> String) -> Flow {
        self.note(Obstacle::Pattern, span, reason);
        Continue(())
    }

    fn mismatch(&mut self, span: &Span, found: &ExprValue) -> Flow {
        self.fail(span, |run| {
            format!("the graph has {} here", run.describe(found))
        })
    }

    /// A value in a few words, for explanations.
    pub(super) fn describe(&self, value: &ExprValue) -> String {
        let ExprValue::Tensor(term) = value else {
            return value.to_string();
        };
        let (view, fact) = (self.view, term.fact(self.view));
        let producer = match term {
            Term::Class(class) => view.producers(*class).find_map(|(call, _)| view.op(call)),
            _ => None,
        };
        match (
            ExprValue::of_fact(fact).filter(|_| fact.ty.rank() <= Some(1)),
            producer,
        ) {
            (Some(elements), _) => elements.to_string(),
            _ if term.stored_bytes(view).is_some() => format!("a constant {}", fact.ty),
            (_, Some((op, _))) => format!("{} from {op}", fact.ty),
            _ => fact.ty.to_string(),
        }
    }
}

fn is_near(value: &ExprValue, wanted: &ExprValue) -> bool {
    let is_close = |(own, wanted): (f64, f64)| (own - wanted).abs() <= NEARNESS * wanted.abs();
    value
        .flattened()
        .iter()
        .all(|own| own.float().zip(wanted.float()).is_some_and(is_close))
}

/// Axes counted from the front, in order.
fn axes(value: &ExprValue, rank: i64) -> Option<Vec<i64>> {
    let from_front = |axis: &ExprValue| {
        axis.integer()
            .map(|axis| if axis < 0 { axis + rank } else { axis })
    };
    let mut axes = value
        .flattened()
        .into_iter()
        .map(from_front)
        .collect::<Option<Vec<_>>>()?;
    axes.sort_unstable();
    Some(axes)
}
