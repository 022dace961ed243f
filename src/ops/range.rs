//! What a call makes of the range of its numbers, and whether it can compute in `f16`.

use super::sensitivity::{Care, Demands, Noise};
use super::{Call, Fact, infer, is_random, writable};
use crate::ir::{DType, Type};

/// How large an operator's results are beside its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// About as large.
    Kept,
    /// Moderate, however large the operands: it is bounded, normalizes, or takes a root.
    Tamed,
    /// It multiplies them, and so squares an operand that it has twice.
    Multiplied,
    /// It sums products of its first two operands, the second of which are often weights.
    Weighed,
    /// It counts, or adds up many.
    Counted,
    /// It takes a power or an exponential.
    Stretched,
    /// Large where they are small, as a reciprocal is.
    Inverted,
    /// It goes between floats and quantized integers, whose scales must not change.
    Quantized,
}

pub fn reach(call: &Call<Fact>) -> Reach {
    let definition = call.op.definition();
    match call.op.meaning().is_some() || definition.noise == Noise::Summed {
        true => Reach::Weighed,
        false => (definition.reach)(call),
    }
}

/// Whether the call has a step or a pole in a slot.
pub fn is_steep(call: &Call<Fact>, slot: usize, care: Care) -> bool {
    Demands::of(call).on(slot, Care::NONE).meets(care)
}

/// The slots whose operands must be `f16` for every `f32` result to be, if the opset allows that.
pub fn halved_slots(call: &Call<Fact>) -> Option<Vec<usize>> {
    let signature = call.op.signature();
    let is_single = |fact: &Fact| fact.ty.dtype() == Some(DType::F32);
    let results = infer(call).ok().filter(|_| !is_random(call))?;
    let has_floats = results.iter().any(is_single);
    let is_data = |&slot: &usize| {
        let allowed = signature.allowed_dtypes(slot, call.opset);
        // A slot that takes integers too, and whose type is its own, holds indices or counts.
        let is_number = signature.holds_data(slot)
            || slot == 0 && !has_floats
            || !allowed.contains(&DType::I64);
        call.all(slot).iter().any(is_single)
            && !signature.is_attribute(slot, call.opset)
            && allowed.contains(&DType::F16)
            && (is_number || call.op.meaning().is_some() || signature.is_tied_to_first(slot))
            && !(has_floats && is_steep(call, slot, Care::STEP))
    };
    let slots = Vec::from_iter((0..signature.operand_count()).filter(is_data));
    let mut halved = call.clone();
    for &slot in &slots {
        halved.args[slot] = call.args[slot].map(|fact| match is_single(fact) {
            true => Fact::of(halved_type(&fact.ty)),
            false => fact.clone(),
        });
    }
    let is_typed = |fact: &Fact| fact.ty.dtype().is_some();
    let follows = |(old, new): (&Fact, &Fact)| {
        is_typed(old) && halved_type(&old.ty).dtype() == new.ty.dtype()
    };
    let holds = !slots.is_empty()
        && call.operands().all(is_typed)
        && writable(&halved).is_ok()
        && results.iter().zip(&infer(&halved).ok()?).all(follows);
    holds.then_some(slots)
}

/// The type with `f16` in the place of `f32`.
pub fn halved_type(ty: &Type) -> Type {
    match ty {
        Type::Tensor(DType::F32, shape) => Type::Tensor(DType::F16, shape.clone()),
        other => other.clone(),
    }
}
