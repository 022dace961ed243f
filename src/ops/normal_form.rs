//! The one spelling of a call that rules see.

use super::evaluate::numbers;
use super::{Arg, Call, Fact, SlotKind};
use crate::ir::Tensor;

/// Restates a call with its defaults filled in and its axes non-negative, as far as is provable.
///
/// Every slot that it changes ends up absent or holding a constant.
pub fn normalize(call: &mut Call<Fact>) {
    let op = call.op.clone();
    for slot in 0..call.args.len() {
        if let Some(value) = canonical_constant(call, slot) {
            call.set(slot, value);
        }
    }
    if let Some(normalize) = op.definition().normalize {
        // What cannot be proved is left as it is.
        let _ = normalize(call);
    }
}

/// Whether leaving the slot out would mean the same.
pub fn is_default(call: &Call<Fact>, slot: usize) -> bool {
    let Some(fact) = call.get(slot) else {
        return true;
    };
    let signature = call.op.signature();
    let Some(value) = fact.tensor() else {
        return false;
    };
    if signature.default(slot, call.opset) == Some(value) {
        return true;
    }
    if signature.slots[slot].arity != super::Arity::Optional {
        return false;
    }
    let (mut with, mut without) = (call.clone(), call.clone());
    without.put(slot, Arg::Absent);
    normalize(&mut without);
    with == without || {
        normalize(&mut with);
        with == without
    }
}

/// Whether two runs of the call may differ.
pub fn is_random(call: &Call<Fact>) -> bool {
    (call.op.definition().is_random)(call)
}

/// Whether a call over constants may give way to its value, as far as they are known yet.
pub fn may_fold(call: &Call<Fact>) -> bool {
    (call.op.definition().may_fold)(call)
}

/// Whether the first result is the same when the others are not asked for.
pub fn has_optional_results(call: &Call<Fact>) -> bool {
    (call.op.definition().has_optional_results)(call)
}

/// How many results a call needs, if that depends on its operands.
pub fn needed_results<T>(call: &Call<T>) -> Option<usize> {
    let (operand, count) = call.op.definition().results_with?;
    Some(if call.has(operand) { count } else { 1 })
}

/// Whether the call means in its opset what it would mean in the newest.
pub fn is_portable(call: &Call<Fact>) -> bool {
    (call.op.definition().is_portable)(call)
}

/// What a slot should hold instead: its default, or its constant in the type that it calls for.
fn canonical_constant(call: &Call<Fact>, slot: usize) -> Option<Tensor> {
    let signature = call.op.signature();
    let Some(fact) = call.get(slot) else {
        return signature.default(slot, call.opset).cloned();
    };
    let value = fact.tensor()?;
    let stored = match signature.slots.get(slot)?.kind {
        SlotKind::Operand if signature.has_moved(slot) => {
            let other = |other| call.dtype(other).ok().filter(|_| other == 0);
            let tied = signature.newest()?.parameter(slot)?;
            let is_tied = signature.newest()?.parameter(0) == Some(tied);
            if !is_tied && tied.allows(value.dtype()) {
                return None;
            }
            numbers::cast(value, signature.literal_dtype(slot, other)?).ok()?
        }
        SlotKind::Operand | SlotKind::Tensor | SlotKind::Graph => return None,
        kind => kind.attribute(value).ok()?.to_tensor()?,
    };
    (stored != *value).then_some(stored)
}
