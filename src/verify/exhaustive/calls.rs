//! Every well-formed call that a pattern for one may match.

use std::ops::ControlFlow::{Break, Continue};

use super::domains::{self, Domain, Domains};
use super::enumerate::{Around, Binding, Enumerator, Flow, Stop};
use super::instance::{Source, Value};
use crate::ops::{self, Arg, Arity, NEWEST_OPSET, SlotKind};
use crate::rules::program::{Call, Element, Member, Pattern, Pick, Rest, Shape, TypePattern};

type WithResults<'t, 'p> = &'t mut dyn FnMut(&mut Enumerator<'p>, &[Value]) -> Flow;
type WithCall<'t, 'p> = &'t mut dyn FnMut(&mut Enumerator<'p>, &ops::Call<Value>) -> Flow;

/// One operator at one place in a pattern.
#[derive(Clone, Copy)]
struct Site<'p> {
    pattern: &'p Call<Element>,
    member: &'p Member,
    around: Around<'p>,
}

impl<'p> Site<'p> {
    fn elements(&self, slot: usize) -> Option<&'p [Element]> {
        let (_, range) = self.member.slots.iter().find(|(own, _)| *own == slot)?;
        Some(&self.pattern.arguments[range.clone()])
    }
}

impl<'p> Enumerator<'p> {
    /// All the results of each call that the pattern may be.
    pub(super) fn results(&mut self, pattern: &'p Pattern, then: WithResults<'_, 'p>) -> Flow {
        let mut calls = pattern.top_calls().into_iter().flatten();
        calls.try_for_each(|call| self.call(call, Around::default(), then))
    }

    pub(super) fn call(
        &mut self,
        pattern: &'p Call<Element>,
        around: Around<'p>,
        then: WithResults<'_, 'p>,
    ) -> Flow {
        let family = pattern.family.map(|var| (var.0, None));
        let members = match family.and_then(|key| self.bindings.get(&key)) {
            Some(&Binding::Count(nth)) => nth..nth + 1,
            _ => 0..pattern.members.len(),
        };
        members.into_iter().try_for_each(|nth| {
            let site = Site {
                pattern,
                member: &pattern.members[nth],
                around,
            };
            let op = &site.member.op;
            let (call, order) = (
                ops::Call::new(op.clone(), NEWEST_OPSET),
                domains::order(op.signature()),
            );
            let mut fill = |this: &mut Self| {
                this.slots(site, &call, &order, &mut |this, call| {
                    this.finish(site, call, then)
                })
            };
            match family {
                Some(key) => self.holding(key, Binding::Count(nth), &mut fill),
                None => fill(self),
            }
        })
    }

    fn domain(&self, site: Site<'p>, call: &ops::Call<Value>, slot: usize) -> Domain {
        let domains = Domains {
            call,
            bound: self.bound,
            dtype: self.dtype,
            result_rank: (site.around.ty.and_then(TypePattern::listed)).map(<[_]>::len),
            result_dtype: site.around.dtype,
        };
        domains.of(slot)
    }

    fn slots(
        &mut self,
        site: Site<'p>,
        call: &ops::Call<Value>,
        order: &[usize],
        then: WithCall<'_, 'p>,
    ) -> Flow {
        let Some((&index, later)) = order.split_first() else {
            return then(self, call);
        };
        let (slot, elements) = (&call.op.signature().slots[index], site.elements(index));
        let mut fill = |this: &mut Self, arg: Arg<Value>| {
            let mut call = call.clone();
            call.args[index] = arg;
            this.slots(site, &call, later, then)
        };
        if let (None, Some(arg)) = (elements, self.captured(site, &slot.name)) {
            return fill(self, arg);
        }
        if slot.arity == Arity::Variadic {
            let mut call = call.clone();
            call.args[index] = Arg::Many(Vec::new());
            return self.variadic(site, &call, index, &mut |this, call| {
                this.slots(site, call, later, then)
            });
        }
        let mut one =
            |this: &mut Self, value: Option<Value>| fill(this, value.map_or(Arg::Absent, Arg::One));
        match (elements, site.pattern.rest) {
            (None, Rest::Defaults) => one(self, None),
            (Some([element, ..]), _) => {
                let domain = self.domain(site, call, index);
                self.pattern(element.pattern(), &domain, Around::default(), &mut one)
            }
            _ => {
                let domain = self.domain(site, call, index);
                if matches!(domain, Domain::Data(..)) && slot.arity == Arity::Optional {
                    one(self, None)?;
                }
                self.any(&domain, Around::default(), &mut one)
            }
        }
    }

    /// What an earlier call with the same `..name` has in a slot of this name.
    fn captured(&self, site: Site<'p>, name: &str) -> Option<Arg<Value>> {
        let Rest::Captured(var) = site.pattern.rest else {
            return None;
        };
        let Binding::Slots(slots) = self.bindings.get(&self.key(var))? else {
            return None;
        };
        let found = slots.iter().find(|(own, _)| own == name);
        Some(found.map(|(_, arg)| arg.clone()).unwrap_or_default())
    }

    fn variadic(
        &mut self,
        site: Site<'p>,
        call: &ops::Call<Value>,
        slot: usize,
        then: WithCall<'_, 'p>,
    ) -> Flow {
        static ANY: [Element; 1] = [Element::Each(
            Pattern {
                shape: Shape::Any,
                span: 0..0,
            },
            Vec::new(),
        )];
        let elements = site.elements(slot).unwrap_or(&ANY);
        let is_single = |element: &&Element| !matches!(element, Element::Each(..));
        let singles = elements.iter().filter(is_single).count();
        let spare = self.bound.members().saturating_sub(singles).max(1);
        self.operands(Operands { site, slot, spare }, call, elements, then)
    }

    fn operands(
        &mut self,
        list: Operands<'p>,
        call: &ops::Call<Value>,
        elements: &'p [Element],
        then: WithCall<'_, 'p>,
    ) -> Flow {
        let Some((element, later)) = elements.split_first() else {
            return if call.has(list.slot) {
                then(self, call)
            } else {
                Continue(())
            };
        };
        match element {
            Element::One(pattern) => {
                let member = self.member;
                self.members(
                    list,
                    call,
                    pattern,
                    member..member + 1,
                    &mut |this, call| this.operands(list, call, later, then),
                )
            }
            Element::Results(pattern) => self.results(pattern, &mut |this, results| {
                this.append(list, call, results, &mut |this, call| {
                    this.operands(list, call, later, then)
                })
            }),
            Element::Each(pattern, collected) => {
                let key = collected.first().map(|var| (var.0, None));
                let counts = match key.and_then(|key| self.bindings.get(&key)) {
                    Some(&Binding::Count(count)) => count..=count,
                    _ => usize::from(pattern.depth() > 0)..=list.spare,
                };
                counts.into_iter().try_for_each(|count| {
                    let rest = Operands {
                        spare: list.spare.saturating_sub(count),
                        ..list
                    };
                    let mut fill = |this: &mut Self| {
                        this.members(list, call, pattern, 0..count, &mut |this, call| {
                            this.operands(rest, call, later, then)
                        })
                    };
                    match key {
                        Some(key) => self.holding(key, Binding::Count(count), &mut fill),
                        None => fill(self),
                    }
                })
            }
        }
    }

    /// Appends one operand for each of these members.
    fn members(
        &mut self,
        list: Operands<'p>,
        call: &ops::Call<Value>,
        pattern: &'p Pattern,
        mut members: std::ops::Range<usize>,
        then: WithCall<'_, 'p>,
    ) -> Flow {
        let Some(member) = members.next() else {
            return then(self, call);
        };
        let domain = self.domain(list.site, call, list.slot);
        self.as_member(member, pattern, &domain, &mut |this, value| {
            this.append(list, call, value.as_slice(), &mut |this, call| {
                this.members(list, call, pattern, members.clone(), then)
            })
        })
    }

    /// Goes on with more operands, unless they cannot stand beside those before them.
    fn append(
        &mut self,
        list: Operands<'p>,
        call: &ops::Call<Value>,
        more: &[Value],
        then: WithCall<'_, 'p>,
    ) -> Flow {
        self.step()?;
        let mut call = call.clone();
        call.args[list.slot] = Arg::Many([call.all(list.slot), more].concat());
        let is_early = call.op.meaning().is_some()
            || call
                .op
                .signature()
                .slots
                .iter()
                .any(|slot| slot.kind == SlotKind::String);
        match is_early || ops::infer(&call.map(|value| value.fact.clone())).is_ok() {
            true => then(self, &call),
            false => Continue(()),
        }
    }

    /// Adds the call to the instance, if it is well formed.
    fn finish(
        &mut self,
        site: Site<'p>,
        call: &ops::Call<Value>,
        then: WithResults<'_, 'p>,
    ) -> Flow {
        self.step()?;
        let mut call = call.clone();
        let parts = call
            .get("split")
            .and_then(Value::ints)
            .map(|sizes| sizes.len());
        call.results = match site.pattern.pick {
            _ if let Some(parts) = parts => parts,
            _ if call.op.signature().slot("split").is_some() => {
                return Break(Stop::Open("it leaves the sizes of a split unsaid".into()));
            }
            Pick::Only => call.results,
            Pick::Nth(nth) => call.results.max(nth + 1),
            Pick::All | Pick::Roots => *call.op.signature().results.end(),
        };
        let Ok(facts) = ops::infer(&call.map(|value| value.fact.clone())) else {
            return Continue(());
        };
        // Runtimes disagree on such a call, as on a window that is larger than its input.
        if facts.iter().any(|fact| fact.ty.fixed_shape().is_none()) {
            return Continue(());
        }
        let position = self.instance.calls.len();
        let result = |(nth, fact)| Value {
            fact,
            source: Source::Result(position, nth),
        };
        let results = Vec::from_iter(facts.into_iter().enumerate().map(result));
        let slots = call.op.signature().slots.iter().zip(&call.args).enumerate();
        let rest = slots.filter(|(slot, _)| site.elements(*slot).is_none());
        let captured = match site.pattern.rest {
            Rest::Captured(var) if !self.bindings.contains_key(&self.key(var)) => Some((
                self.key(var),
                rest.map(|(_, (slot, arg))| (slot.name.clone(), arg.clone()))
                    .collect(),
            )),
            _ => None,
        };
        self.instance.calls.push(call);
        let flow = match captured {
            Some((key, slots)) => {
                self.holding(key, Binding::Slots(slots), &mut |this| then(this, &results))
            }
            None => then(self, &results),
        };
        self.instance.calls.pop();
        flow
    }
}

/// A variadic slot that is being filled.
#[derive(Clone, Copy)]
struct Operands<'p> {
    site: Site<'p>,
    slot: usize,
    /// How many more operands the lists in its pattern may have.
    spare: usize,
}
