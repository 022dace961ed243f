//! Constant folding: small results at once, large ones only when extraction has picked them.

use egg::Id;
use rustc_hash::FxHashMap;

use super::{Head, Term, View};
use crate::error::{Error, Result, bail, ensure};
use crate::eval;
use crate::ir::{DType, Tensor};
use crate::ops::{Call, Fact, Registry};

/// Results with more elements than this are deferred.
const LARGEST_AT_ONCE: usize = 1024;
/// A result is never stored if it exceeds the constants that it comes from by more than this.
const MOST_GROWTH_BYTES: usize = 16 << 10;
/// Nor is a result computed on the way to a smaller one if it exceeds them by more than this.
const MOST_SCRATCH_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub enum Folding {
    None,
    Done(Vec<Tensor>),
    Deferred { stored_bytes: usize },
}

/// Decides how a call is folded. Fails if folding would turn finite numbers into others.
pub fn plan(
    view: View,
    call: &Call<Term>,
    facts: &Call<Fact>,
    results: &[Fact],
) -> Result<Folding> {
    if let Some(known) = results.iter().map(|fact| fact.tensor().cloned()).collect() {
        return Ok(Folding::Done(known));
    }
    // Quantized weights stay quantized: runtimes turn the group around them into integer kernels.
    let can_fold = call.op.can_eval() && !call.op.name().is("DequantizeLinear");
    let stored: Option<usize> = call.operands().map(|term| term.stored_bytes(view)).sum();
    let Some(stored_bytes) = stored.filter(|_| can_fold) else {
        return Ok(Folding::None);
    };
    let is_small = |fact: &Fact| {
        fact.ty
            .size()
            .as_usize()
            .is_none_or(|size| size <= LARGEST_AT_ONCE)
    };
    if results.iter().all(is_small)
        && let Some(values) = known_values(facts)
    {
        let Ok(folded) = eval::call(&values, &Registry::default()) else {
            return Ok(Folding::None);
        };
        check_finite(&values, &folded)?;
        let fits = folded
            .iter()
            .all(|value| value.bytes().len() <= stored_bytes + MOST_GROWTH_BYTES);
        return Ok(if fits {
            Folding::Done(folded)
        } else {
            Folding::None
        });
    }
    let needed: Option<Vec<_>> = results.iter().map(bytes).collect();
    Ok(match needed.and_then(|bytes| bytes.into_iter().max()) {
        Some(most) if most <= stored_bytes.saturating_add(MOST_SCRATCH_BYTES) => {
            Folding::Deferred {
                stored_bytes: stored_bytes.min(most),
            }
        }
        _ => Folding::None,
    })
}

/// Whether a deferred result may be written to the file.
pub fn is_worth_storing(fact: &Fact, stored_bytes: usize) -> bool {
    bytes(fact).is_some_and(|bytes| bytes <= stored_bytes + MOST_GROWTH_BYTES)
}

pub fn bytes(fact: &Fact) -> Option<usize> {
    fact.ty
        .dtype()
        .filter(|&dtype| dtype != DType::String)?
        .bytes_for(fact.ty.size().as_usize()?)
}

fn known_values(facts: &Call<Fact>) -> Option<Call<Tensor>> {
    let mut all = facts.args.iter().flat_map(|arg| arg.as_slice());
    all.all(|fact| fact.tensor().is_some()).then(|| {
        facts.map(|fact| {
            fact.tensor()
                .cloned()
                .unwrap_or_else(|| Tensor::scalar(0u8))
        })
    })
}

fn check_finite(call: &Call<Tensor>, results: &[Tensor]) -> Result<()> {
    fn is_finite(tensor: &Tensor) -> bool {
        match tensor.values::<f32>() {
            Ok(values) => values
                .iter()
                .fold(true, |all, value| all & value.is_finite()),
            Err(_) if !tensor.dtype().is_float() => true,
            Err(_) => tensor
                .to_f64s()
                .is_ok_and(|values| values.iter().all(|value| value.is_finite())),
        }
    }
    let mut given = call.args.iter().flat_map(|arg| arg.as_slice());
    ensure!(
        results.iter().all(is_finite) || !given.all(is_finite),
        "folding {} would turn finite constants into infinities or NaN",
        call.op
    );
    Ok(())
}

/// The value of a constant class. `known` holds the deferred values that are worth keeping.
pub fn compute(view: View, class: Id, known: &FxHashMap<Id, Tensor>) -> Result<Tensor> {
    let mut scratch = FxHashMap::<Id, Tensor>::default();
    let mut pending = vec![view.find(class)];
    while let Some(&class) = pending.last() {
        // The oldest recipe reads only constants that were known before it.
        let recipe = view
            .members(class)
            .iter()
            .find_map(|&member| match view.node(member).head {
                Head::Deferred { result, .. } => Some((view.call(member)?, result as usize)),
                _ => None,
            });
        let Some((call, result)) = recipe else {
            bail!("the value is not a constant")
        };
        let facts = call.map(|&operand| {
            let operand = view.find(operand);
            let computed = known.get(&operand).or(scratch.get(&operand)).cloned();
            computed.map_or_else(|| view.fact(operand).clone(), Fact::constant)
        });
        if let Some(values) = known_values(&facts) {
            let results = eval::call(&values, &Registry::default())?;
            check_finite(&values, &results)?;
            scratch.extend(results.into_iter().nth(result).map(|value| (class, value)));
            pending.pop();
        } else {
            let mut operands = call.operands().zip(facts.operands());
            pending.extend(
                operands
                    .find(|(_, fact)| fact.tensor().is_none())
                    .map(|(&id, _)| view.find(id)),
            );
            ensure!(
                pending.len() <= view.0.number_of_classes(),
                "the constant depends on itself"
            );
        }
    }
    scratch
        .remove(&view.find(class))
        .ok_or_else(|| Error::new("the operator gave too few results"))
}
