//! A quick look at whether a pattern can match, by its operators alone.
//!
//! It binds nothing and allocates nothing, and most searches end here.

use egg::Id;

use super::filter::MatchFilter;
use crate::egraph::{Head, View};
use crate::ops::Known;
use crate::rules::program::{Call, Element, Form, Member, Pattern, Shape};
use crate::saturate::State;

/// After this many calls the question is left to the matcher, which compares variables too.
const MOST_STEPS: usize = 512;

/// The best that some way of matching could be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    None,
    /// All its calls have been searched where they stand.
    Old,
    New,
}

pub struct Skeleton<'a> {
    view: View<'a>,
    filter: Option<(&'a MatchFilter, &'a State)>,
    steps: usize,
}

impl<'a> Skeleton<'a> {
    pub fn new(view: View<'a>, filter: Option<&'a MatchFilter>) -> Self {
        Self {
            view,
            filter: filter.and_then(|filter| Some((filter, State::of(view)?))),
            steps: 0,
        }
    }

    /// False only if the pattern has no match at the class, or with `must_be_new` no new one.
    pub fn fits(&mut self, pattern: &Pattern, class: Id, must_be_new: bool) -> bool {
        self.pattern(pattern, class, None) > if must_be_new { Fit::Old } else { Fit::None }
    }

    /// The same for a match whose root is one given call.
    pub fn fits_at(&mut self, pattern: &Pattern, node: Id) -> bool {
        match &pattern.shape {
            Shape::Call(call) => self.call(call, node, None) > Fit::None,
            Shape::Either(a, b) => self.fits_at(a, node) || self.fits_at(b, node),
            _ => (pattern.inner()).is_none_or(|inner| self.fits_at(inner, node)),
        }
    }

    fn pattern(&mut self, pattern: &Pattern, class: Id, root: Option<Id>) -> Fit {
        let view = self.view;
        match &pattern.shape {
            Shape::Optional(..) if view.is_absent(class) => Fit::Old,
            Shape::Bind(_, inner)
            | Shape::Optional(inner, _)
            | Shape::Typed(inner, _)
            | Shape::Guarded(inner, _) => self.pattern(inner, class, root),
            Shape::Either(a, b) => best([a, b], |one| self.pattern(one, class, root)),
            Shape::Call(call) => best(view.producers(class), |(node, _)| {
                self.call(call, node, root)
            }),
            Shape::Equals(expr) | Shape::Near(expr)
                if matches!(expr.form, Form::Literal(_))
                    && view.fact(class).value == Known::Nothing =>
            {
                Fit::None
            }
            _ => Fit::Old,
        }
    }

    fn call(&mut self, call: &Call<Element>, node: Id, root: Option<Id>) -> Fit {
        let view = self.view;
        let Some(member) = view.op(node).and_then(|(op, _)| call.member(op)) else {
            return Fit::None;
        };
        self.steps += 1;
        if self.steps > MOST_STEPS {
            return Fit::New;
        }
        if (self.filter).is_some_and(|(filter, state)| filter.hides(view, state, node, root)) {
            return Fit::None;
        }
        let own = if view.is_news(node) {
            Fit::New
        } else {
            Fit::Old
        };
        let can_swap =
            member.op.is_commutative() && view.node(view.list(node)[0]).head != Head::List;
        let orders = &[false, true][..=usize::from(can_swap)];
        best(orders, |&swap| {
            self.slots(call, member, (node, root.unwrap_or(node)), swap, own)
        })
    }

    fn slots(
        &mut self,
        call: &Call<Element>,
        member: &Member,
        (node, root): (Id, Id),
        swap: bool,
        mut fit: Fit,
    ) -> Fit {
        let view = self.view;
        for (slot, range) in &member.slots {
            let child = view.list(node)[if swap && *slot < 2 { 1 - slot } else { *slot }];
            for pattern in call.arguments[range.clone()].iter().map(Element::pattern) {
                let own = match (&pattern.shape, &view.node(child).head) {
                    (Shape::Any | Shape::Var(_), _) => continue,
                    (_, Head::List) if view.list(child).is_empty() => continue,
                    (_, Head::List) => best(view.list(child), |&one| {
                        self.pattern(pattern, one, Some(root))
                    }),
                    _ => self.pattern(pattern, child, Some(root)),
                };
                if own == Fit::None {
                    return own;
                }
                fit = fit.max(own);
            }
        }
        fit
    }
}

fn best<T>(ways: impl IntoIterator<Item = T>, mut fit: impl FnMut(T) -> Fit) -> Fit {
    let mut best = Fit::None;
    for way in ways {
        best = best.max(fit(way));
        if best == Fit::New {
            break;
        }
    }
    best
}
