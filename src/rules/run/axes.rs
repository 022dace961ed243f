//! The functions that read how a matched call treats its axes.

use super::{ExprValue, Run};
use crate::ops::{self, Call, Fact};

/// The call that has these captured slots.
fn call_of(run: &Run, slots: &ExprValue) -> Option<Call<Fact>> {
    let (view, &ExprValue::Rest(node, _)) = (run.view, slots) else {
        return None;
    };
    let call = view.facts(&view.call(node)?);
    for fact in ops::axis_slots(&call) {
        view.depend_on_elements(fact);
        if fact.value == ops::Known::Nothing {
            run.doubts();
        }
    }
    Some(call)
}

pub(super) fn worked_axes(run: &Run, arguments: &[ExprValue]) -> Option<ExprValue> {
    let call = call_of(run, &arguments[0])?;
    Some(ops::worked_axes(&call)?.into_iter().collect())
}

pub(super) fn restated(run: &Run, arguments: &[ExprValue]) -> Option<ExprValue> {
    let [slots, operand, places] = arguments else {
        return None;
    };
    let (call, ty) = (call_of(run, slots)?, run.type_of(operand)?);
    let place = |place: &ExprValue| Some(usize::try_from(place.integer()?).ok());
    let places: Option<Vec<_>> = run.read(places).list()?.iter().map(place).collect();
    let moved = ops::with_axes_moved(&call, ty.shape()?, &places?)?;
    let mut restated = Vec::new();
    for (name, arg, _) in run.captured(Some(slots)) {
        let term = match (arg.as_slice(), moved.get(name)) {
            ([], _) => continue,
            (_, Some(fact)) if call.get(name) != Some(fact) => match fact.tensor() {
                Some(tensor) => tensor.clone().into(),
                None => run.term(&ExprValue::of_fact(fact)?, None).ok()?,
            },
            ([same], _) => same.clone(),
            _ => return None,
        };
        restated.push((name.to_owned(), term));
    }
    Some(ExprValue::Slots(restated.into()))
}
