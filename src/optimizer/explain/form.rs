//! Calls as rules see them, with every slot filled in, written as a pattern would be.

use egg::Id;

use super::Inquiry;
use crate::formats::text;
use crate::ir::DType;
use crate::ops::{Arg, Arity, Slot, SlotKind};
use crate::rules::program::Shape;

/// Below this many calls, a form names its operands and does not spell them out.
const MOST_CALLS: usize = 32;
/// The most operands that are shown of a variadic slot, and the most elements of a constant.
const MOST_SHOWN: usize = 16;

impl Inquiry<'_, '_> {
    /// The calls that a left side matched, from its first root down.
    pub(super) fn form_of_match(&self, matched: &[Id]) -> String {
        self.form(matched[0], &|call| matched.contains(&call))
    }

    /// A call, and those below it whose operators the left side names.
    pub(super) fn form_at(&self, root: Id) -> String {
        let (view, parts) = (self.view, self.program.left.patterns()[0].all_parts());
        self.form(root, &|call| {
            let is_named = |op| {
                let mut shapes = parts.iter().map(|part| &part.shape);
                shapes.any(|shape| matches!(shape, Shape::Call(own) if own.member(op).is_some()))
            };
            let notes = view.notes(call);
            !notes.is_redundant
                && !notes.is_hidden
                && view.op(call).is_some_and(|own| is_named(own.0))
        })
    }

    fn form(&self, root: Id, is_shown: &dyn Fn(Id) -> bool) -> String {
        let mut writer = Writer {
            inquiry: self,
            is_shown,
            calls: 0,
        };
        text::printable(&writer.call(root, self.program.depth))
    }
}

struct Writer<'w> {
    inquiry: &'w Inquiry<'w, 'w>,
    is_shown: &'w dyn Fn(Id) -> bool,
    calls: usize,
}

impl Writer<'_> {
    /// `depth` counts the levels of calls that may still be shown, this one included.
    fn call(&mut self, node: Id, depth: usize) -> String {
        let Some(call) = self.inquiry.view.call(node) else {
            return self.name(node);
        };
        self.calls += 1;
        let (mut arguments, below) = (Vec::new(), depth.saturating_sub(1));
        for (slot, arg) in call.op.signature().slots.iter().zip(&call.args) {
            let is_named = slot.kind != SlotKind::Operand || slot.arity == Arity::Optional;
            match arg {
                Arg::Absent => {}
                Arg::One(class) if is_named => {
                    arguments.push(format!(
                        "{} = {}",
                        slot.name,
                        self.value(*class, slot, below)
                    ));
                }
                Arg::One(class) => arguments.push(self.value(*class, slot, below)),
                Arg::Many(classes) => {
                    let shown = classes.iter().take(MOST_SHOWN);
                    arguments.extend(shown.map(|&class| self.value(class, slot, below)));
                    arguments.extend((classes.len() > MOST_SHOWN).then(|| "…".to_owned()));
                }
            }
        }
        format!("{}({})", call.op, arguments.join(", "))
    }

    fn value(&mut self, class: Id, slot: &Slot, depth: usize) -> String {
        let view = self.inquiry.view;
        let producer = (view.producers(class)).find(|&(call, _)| (self.is_shown)(call));
        match producer.filter(|_| depth > 0 && self.calls < MOST_CALLS) {
            Some((call, _)) if matches!(view.op(call), Some((_, 1))) => self.call(call, depth),
            Some((call, result)) => format!("{}[{result}]", self.call(call, depth)),
            None => (self.elements(class, slot)).unwrap_or_else(|| self.name(class)),
        }
    }

    /// The value of a scalar or a short list, if that is known.
    fn elements(&self, class: Id, slot: &Slot) -> Option<String> {
        let fact = self.inquiry.view.fact(class);
        let dims = || fact.dims().filter(|dims| dims.len() <= MOST_SHOWN);
        match (fact.tensor(), fact.ty.rank()?) {
            _ if slot.kind == SlotKind::Type => {
                Some(DType::from_code(dims()?.first()?.as_i64()?)?.to_string())
            }
            (Some(tensor), 0 | 1) if tensor.size() <= MOST_SHOWN => text::literal(tensor),
            (None, 0) => Some(dims()?.first()?.to_string()),
            (None, 1) => {
                let dims = Vec::from_iter(dims()?.iter().map(ToString::to_string));
                Some(format!("[{}]", dims.join(", ")))
            }
            _ => None,
        }
    }

    /// As in the list of changes. A value that only a rule has made has nothing but its type.
    fn name(&self, class: Id) -> String {
        let Inquiry { view, search, .. } = self.inquiry;
        match self.inquiry.values.get(&view.find(class)) {
            Some(&value) => text::label(search.graph, value),
            None => view.fact(class).ty.to_string(),
        }
    }
}
