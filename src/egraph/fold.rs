//! Constant folding: small results at once, large ones only when extraction has picked them.

use egg::Id;
use half::{bf16, f16};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::inferred::Folding;
use super::storage::{MOST_GROWTH_BYTES, bytes};
use super::{Head, Term, View};
use crate::error::{Error, Result, bail, ensure};
use crate::eval;
use crate::ir::{DType, Dim, Tensor};
use crate::ops::{self, Call, Fact, Registry};

/// A call is deferred if a result has more elements than this, or if it is more work than this:
/// the elements that it reads, and its flops.
const LARGEST_AT_ONCE: usize = 1024;
const MOST_WORK_AT_ONCE: f64 = 16_384.0;
/// No result is computed on the way to a smaller one if it exceeds its sources by more than this.
const MOST_SCRATCH_BYTES: usize = 64 << 20;
/// A bias is no larger.
const LARGEST_REMEMBERED_BYTES: usize = 64 << 10;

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
    let stored: Option<usize> = call.operands().map(|term| term.stored_bytes(view)).sum();
    let Some(stored_bytes) = stored.filter(|_| call.op.can_eval() && ops::may_fold(facts)) else {
        return Ok(Folding::None);
    };
    let is_small = |fact: &Fact| {
        fact.ty
            .size()
            .as_usize()
            .is_none_or(|size| size <= LARGEST_AT_ONCE)
    };
    let is_quick = || {
        let size = |extent: &Dim| extent.estimate(&|_| 1.0);
        let read: f64 = facts.operands().map(|fact| size(&fact.ty.size())).sum();
        // Conditions and later folds need the value of whatever is not a float, and so does a
        // call whose size only running it can tell.
        let can_wait =
            |fact: &Fact| bytes(fact).is_some() && fact.ty.dtype().is_some_and(DType::is_float);
        !results.iter().all(can_wait) || read + ops::work(facts, results, size) <= MOST_WORK_AT_ONCE
    };
    if results.iter().all(is_small)
        && is_quick()
        && !view.is_cancelled()
        && let Some(values) = known_values(facts)
    {
        let Ok(folded) = eval::call(&values, &Registry::default()) else {
            return Ok(Folding::None);
        };
        finish(&values, &folded)?;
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

/// Checks a fold, and lets go of the weights that it has read.
fn finish(call: &Call<Tensor>, results: &[Tensor]) -> Result<()> {
    let checked = check_finite(call, results);
    call.operands().chain(results).for_each(Tensor::release);
    checked
}

/// Whether no element is infinite or NaN.
pub(super) fn is_finite(tensor: &Tensor) -> bool {
    fn all<const WIDTH: usize>(tensor: &Tensor, holds: impl Fn([u8; WIDTH]) -> bool) -> bool {
        // Without an early exit, the loop is vectorized.
        let in_piece = |all, element: &[u8; WIDTH]| all & holds(*element);
        tensor.all_pieces(|_, piece| piece.as_chunks().0.iter().fold(true, in_piece))
    }
    match tensor.dtype() {
        DType::F32 => all(tensor, |bytes| f32::from_le_bytes(bytes).is_finite()),
        DType::F64 => all(tensor, |bytes| f64::from_le_bytes(bytes).is_finite()),
        DType::F16 => all(tensor, |bytes| f16::from_le_bytes(bytes).is_finite()),
        DType::BF16 => all(tensor, |bytes| bf16::from_le_bytes(bytes).is_finite()),
        other => !other.is_float(),
    }
}

fn check_finite(call: &Call<Tensor>, results: &[Tensor]) -> Result<()> {
    let mut given = call.args.iter().flat_map(|arg| arg.as_slice());
    ensure!(
        results.iter().all(is_finite) || !given.all(is_finite),
        "folding {} would turn finite constants into infinities or NaN",
        call.op
    );
    Ok(())
}

/// The results of a deferred call, once its operands are known.
fn run(call: &Call<Fact>) -> Result<Vec<Tensor>> {
    let Some(operands) = known_values(call) else {
        bail!("the operator gave too few results")
    };
    ensure!(ops::may_fold(call), "runtimes disagree on this {}", call.op);
    let results = eval::call(&operands, &Registry::default())?;
    finish(&operands, &results)?;
    Ok(results)
}

/// The value of a constant term, which is computed now if it was deferred.
pub fn value(view: View, term: &Term) -> Option<Tensor> {
    match term {
        _ if let Some(known) = term.fact(view).tensor() => Some(known.clone()),
        _ if term.stored_bytes(view).is_none() => None,
        Term::Class(class) => {
            let value = compute(view, *class, &FxHashMap::default()).ok()?;
            remember(view, *class, &value);
            Some(value)
        }
        Term::Result(staged, result) => {
            let results = staged.computed.get_or_init(|| {
                let known = |operand: &Term| value(view, operand).map(Fact::constant);
                run(&staged.call.map(|own| known(own).unwrap_or_default())).ok()
            });
            results.as_ref()?.get(*result).cloned()
        }
        Term::Constant(_) => None,
    }
}

/// Keeps a small deferred value that has been computed early, and from which others will follow.
pub(super) fn remember(view: View, class: Id, value: &Tensor) {
    if value.bytes().len() <= LARGEST_REMEMBERED_BYTES {
        view.class(class).computed.get_or_init(|| value.clone());
    }
}

/// The deferred call that gives a class, and which of its results. The oldest reads only constants
/// that were known before it.
pub fn recipe(view: View, class: Id) -> Option<(Call<Id>, usize)> {
    let recipe = |&member: &Id| match view.node(member).head {
        Head::Deferred { result, .. } => Some((view.call(member)?, result as usize)),
        _ => None,
    };
    view.members(class).iter().find_map(recipe)
}

/// The value of a constant class. `known` holds the deferred values that are worth keeping.
pub fn compute(view: View, class: Id, known: &FxHashMap<Id, Tensor>) -> Result<Tensor> {
    let given = |class: Id| {
        let data = view.class(class);
        known
            .get(&class)
            .or(data.fact.tensor())
            .or(data.computed.get())
    };
    if let Some(value) = given(view.find(class)) {
        return Ok(value.clone());
    }
    let steps = steps_to(view, view.find(class), |class| given(class).is_some())?;
    let mut last_reader = FxHashMap::<Id, &Id>::default();
    for (class, (call, _)) in &steps {
        last_reader.extend(call.operands().map(|&operand| (operand, class)));
    }
    let mut values = FxHashMap::<Id, Tensor>::default();
    for (class, (call, result)) in &steps {
        view.0.analysis.cancellation.check()?;
        let value = |&operand: &Id| values.get(&operand).or(given(operand)).cloned();
        let results =
            run(&call.map(|operand| value(operand).map_or_else(Fact::default, Fact::constant)))?;
        for operand in call.operands().filter(|own| last_reader[*own] == class) {
            values.remove(operand);
        }
        values.extend(
            results
                .into_iter()
                .nth(*result)
                .map(|value| (*class, value)),
        );
    }
    let value = values.remove(&view.find(class));
    value.ok_or_else(|| Error::new("the operator gave too few results"))
}

/// The call and result that give each class on the way to `goal`, operands first.
fn steps_to(
    view: View,
    goal: Id,
    is_given: impl Fn(Id) -> bool,
) -> Result<IndexMap<Id, (Call<Id>, usize)>> {
    let (mut steps, mut pending) = (IndexMap::new(), vec![goal]);
    while let Some(&class) = pending.last() {
        let Some((call, result)) = recipe(view, class) else {
            bail!("the value is not a constant")
        };
        let call = call.map(|&operand| view.find(operand));
        let is_missing = |&operand: &Id| !is_given(operand) && !steps.contains_key(&operand);
        let missing = call.operands().copied().find(is_missing);
        match missing {
            Some(operand) => pending.push(operand),
            None => steps.extend(pending.pop().map(|class| (class, (call, result)))),
        }
        ensure!(
            pending.len() <= view.0.number_of_classes(),
            "the constant depends on itself"
        );
    }
    Ok(steps)
}
