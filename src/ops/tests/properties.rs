//! Holds every operator to the same promises, on random calls of which most are ill-formed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use crate::ir::{DType, Dim, Tensor, Type};
use crate::ops::{self, Arg, Arity, Call, Fact, Op, Slot, SlotKind, standard};

/// The variable `OPERATOR_CALLS` asks for a longer run.
const CALLS_PER_OPERATOR: u64 = 300;
const EXTREMES: [i64; 4] = [i64::MIN, i64::MAX, i32::MAX as i64, -(1 << 40)];
const WORDS: &[&str] = &[
    "SAME_UPPER",
    "SAME_LOWER",
    "VALID",
    "reflect",
    "edge",
    "wrap",
    "linear",
    "cubic",
    "CRD",
    "add",
    "LEFT",
    "ij,jk",
    "...i->i...",
];

fn integers(random: &mut Rng, shape: &[usize]) -> Tensor {
    let least = random.i64(-3..=1);
    let mut draw = |_| match random.u8(..32) {
        0 => EXTREMES[random.usize(..EXTREMES.len())],
        _ => random.i64(least..4),
    };
    Tensor::new(
        shape,
        (0..shape.iter().product::<usize>())
            .map(&mut draw)
            .collect(),
    )
    .unwrap()
}

fn argument(
    random: &mut Rng,
    op: &Op,
    index: usize,
    slot: &Slot,
    usual: &[usize],
) -> Option<Tensor> {
    let rank = usual.len();
    let length = [
        1,
        1,
        rank,
        rank,
        2 * rank,
        rank.saturating_sub(2),
        2 * rank.saturating_sub(2),
    ][random.usize(..7)];
    let shape = match random.u8(..8) {
        0 => vec![],
        1 => vec![length],
        2 => (0..random.usize(..5)).map(|_| random.usize(..4)).collect(),
        _ => usual.to_vec(),
    };
    Some(match slot.kind {
        SlotKind::Int | SlotKind::Type => integers(random, &[]),
        SlotKind::Ints => integers(random, &[length]),
        SlotKind::Float => Tensor::scalar(random.f32()),
        SlotKind::String => Tensor::string(WORDS[random.usize(..WORDS.len())]),
        SlotKind::Operand => {
            let allowed = op.signature().allowed_dtypes(index, ops::NEWEST_OPSET);
            let usable = [DType::F32, DType::I64, DType::Bool, DType::U8, DType::I32];
            match usable.into_iter().find(|dtype| allowed.contains(dtype))? {
                DType::I64 if random.u8(..4) > 0 => integers(random, &[length]),
                dtype => {
                    let values: Vec<_> = (0..shape.iter().product::<usize>())
                        .map(|_| f64::from(random.i8(-4..8)) / 2.0)
                        .collect();
                    Tensor::from_numbers(dtype, &shape, &values).unwrap()
                }
            }
        }
        _ => return None,
    })
}

fn random_call(random: &mut Rng, op: &Op) -> Call<Tensor> {
    let signature = op.signature();
    let opset = [11, 13, 18, ops::NEWEST_OPSET][random.usize(..4)].max(signature.since().unwrap());
    let mut call = Call::new(op.clone(), opset);
    call.results = random.usize(call.results..=3.min(*signature.results.end()).max(call.results));
    let usual: Vec<_> = (0..random.usize(..5))
        .map(|_| [0, 1, 1, 2, 2, 3, 4, 5][random.usize(..8)])
        .collect();
    for (index, slot) in signature.slots.iter().enumerate() {
        let (is_given, count) = (random.u8(..4) == 0, random.usize(1..4));
        let mut draw = || argument(random, op, index, slot, &usual);
        call.args[index] = match slot.arity {
            Arity::Optional if !is_given => Arg::Absent,
            Arity::Variadic => Arg::Many((0..count).filter_map(|_| draw()).collect()),
            _ => draw().map_or(Arg::Absent, Arg::One),
        };
    }
    call
}

/// Replaces some extents of the first operand by symbols, each named after its value.
fn obscured(random: &mut Rng, call: &Call<Fact>) -> Call<Fact> {
    let mut call = call.clone();
    if let Some(first) = call
        .args
        .first_mut()
        .filter(|_| call.op.signature().operand_count() > 0)
    {
        let mut hide = |dim: &Dim| {
            if random.bool() {
                Dim::named(&dim.to_string())
            } else {
                dim.clone()
            }
        };
        *first = first.map(|fact| Fact::of(fact.ty.map_dims(&mut hide)));
    }
    call
}

fn evaluate(call: &Call<Fact>, original: &Call<Tensor>) -> Option<Vec<Tensor>> {
    let mut concrete = call.map(|fact| fact.tensor().cloned().unwrap_or(Tensor::scalar(0f32)));
    if original.op.signature().operand_count() > 0 {
        concrete.args[0] = original.args[0].clone();
    }
    ops::eval(&concrete).ok()
}

/// Whether the call could be evaluated.
fn check(random: &mut Rng, call: &Call<Tensor>) -> bool {
    let constant = call.map(|tensor| Fact::constant(tensor.clone()));
    let results = ops::eval(call).ok();
    for facts in [obscured(random, &constant), constant] {
        let inferred = ops::infer(&facts);
        let mut normal = facts.clone();
        ops::normalize(&mut normal);
        let Some(results) = &results else { continue };

        for (fact, result) in inferred.unwrap().iter().zip(results) {
            let value = |dim: &Dim| dim.substitute(&|name| Some(name?.parse::<i64>().ok()?.into()));
            let (claimed, actual) = (fact.ty.map_dims(value), Type::of(result));
            // Symbolic shapes are promised only for tensors that have elements.
            let is_exempt = call.op.is_view() && result.size() == 0;
            assert!(
                is_exempt || claimed == Type::Unknown || claimed.either(&actual) == claimed,
                "{} is not {actual}",
                fact.ty
            );
            assert!(
                fact.tensor().is_none_or(|tensor| tensor == result),
                "{fact:?} is not {result:?}"
            );
        }
        assert_eq!(
            evaluate(&normal, call).as_ref(),
            Some(results),
            "{normal:?}"
        );
        let mut again = normal.clone();
        ops::normalize(&mut again);
        assert_eq!(again, normal);
        let mut bare = normal.clone();
        for slot in (1..call.args.len()).filter(|&slot| ops::is_default(&normal, slot)) {
            bare.put(slot, Arg::Absent);
        }
        assert_eq!(evaluate(&bare, call).as_ref(), Some(results), "{bare:?}");
    }
    results.is_some()
}

#[test]
fn inference_and_normal_forms_agree_with_evaluation() {
    let calls =
        std::env::var("OPERATOR_CALLS").map_or(CALLS_PER_OPERATOR, |calls| calls.parse().unwrap());
    let (mut evaluated, mut failures) = (0, Vec::new());
    for op in standard::definitions().filter_map(|definition| Op::standard(definition.name)) {
        for seed in 0..calls {
            let mut random = Rng::with_seed(seed);
            let call = random_call(&mut random, &op);
            match catch_unwind(AssertUnwindSafe(|| check(&mut random, &call))) {
                Ok(ran) => evaluated += u64::from(ran),
                Err(_) => {
                    failures.push(format!("{call:?}"));
                    break;
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(
        evaluated > 50 * calls,
        "only {evaluated} calls were well-formed"
    );
}
