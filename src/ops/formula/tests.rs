//! Terms that are equal must have equal values, however they were made.

use rustc_hash::FxHashMap;

use super::{Algebra, Precision, Terms, apply};
use crate::ir::{DType, Tensor};
use crate::ops::{Arg, Arity, Call, NEWEST_OPSET, Op, cast, eval};

const OPERATORS: &str = "Abs Add And BitwiseNot Cast Div Floor Greater Max Mean Min Mul Neg Not Or \
    Pow Reciprocal Relu Sigmoid Sign Sub Sum Where Xor";
const DRAWS: usize = 24;

/// One term, and its value for each draw of the unknowns.
type Sample = (Terms, Tensor);

fn leaves(algebra: &mut Algebra, dtype: DType, random: &mut fastrand::Rng) -> Vec<Sample> {
    let typed = |numbers: Tensor| cast(&numbers, dtype).unwrap();
    let constant = |number: i64| {
        let one = Terms::Constant(typed(Tensor::scalar(number)));
        (one, typed(Tensor::vector(vec![number; DRAWS])))
    };
    let mut leaves = Vec::from([0, 1, 2, -1].map(constant));
    for _ in 0..2 {
        let draw = |_| match dtype.is_float() {
            true => random.f64() * 8.0 - 4.0,
            false => [-128.0, 127.0, 0.0, 3.0, -5.0, 100.0][random.usize(..6)],
        };
        let numbers = Tensor::vector((0..DRAWS).map(draw).collect());
        let numbers = if dtype.is_float() {
            numbers
        } else {
            cast(&numbers, DType::I64).unwrap()
        };
        leaves.push((Terms::unknown(algebra, dtype, &[]).unwrap(), typed(numbers)));
    }
    leaves
}

/// A random call of earlier samples, if it is well formed and every draw gives it a finite value.
fn grow(algebra: &mut Algebra, samples: &[Sample], random: &mut fastrand::Rng) -> Option<Sample> {
    let name = random.choice(Vec::from_iter(OPERATORS.split_whitespace()))?;
    let mut call = Call::new(Op::standard(name)?, NEWEST_OPSET);
    let to = random.choice([
        DType::F16,
        DType::F32,
        DType::F64,
        DType::I8,
        DType::I32,
        DType::U8,
    ])?;
    let to = (
        Terms::Constant(Tensor::scalar(to.code())),
        Tensor::scalar(to.code()),
    );
    call.put("to", Arg::One(&to));
    let mut pick = || {
        &samples[random
            .usize(..samples.len())
            .min(random.usize(..samples.len()))]
    };
    for slot in 0..call.op.signature().operand_count() {
        call.args[slot] = match call.op.signature().slots[slot].arity {
            Arity::Variadic => Arg::Many(vec![pick(), pick()]),
            _ => Arg::One(pick()),
        };
    }
    let values = eval(&call.map(|sample| sample.1.clone())).ok()?.pop()?;
    let is_finite = values
        .to_f64s()
        .ok()?
        .iter()
        .all(|number| number.is_finite());
    let terms = apply(algebra, &call.map(|sample| sample.0.clone()))
        .ok()??
        .pop()?;
    is_finite.then_some((terms, values))
}

/// How many terms equalled an earlier one. `slack` is how far their values may be apart.
fn coincidences(precision: Precision, dtype: DType, slack: f64) -> usize {
    let mut count = 0;
    for seed in 0..40 {
        let (mut algebra, mut random) = (Algebra::new(precision), fastrand::Rng::with_seed(seed));
        let (mut samples, mut known) = (
            leaves(&mut algebra, dtype, &mut random),
            FxHashMap::default(),
        );
        for _ in 0..1500 {
            let grown = grow(&mut algebra, &samples, &mut random);
            // Exact arithmetic says nothing of floats that round coarsely.
            let is_judged = |(_, values): &Sample| {
                slack == 0.0 || !values.dtype().is_float() || values.dtype() == DType::F64
            };
            let Some((terms, values)) = grown.filter(is_judged) else {
                continue;
            };
            let key = (values.dtype(), terms.symbols(&mut algebra).unwrap());
            let numbers = values.to_f64s().unwrap();
            let Some(earlier) = known.insert(key, numbers.clone()) else {
                samples.push((terms, values));
                continue;
            };
            let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= slack * (1.0 + a.abs());
            assert!(
                earlier.iter().zip(&numbers).all(is_near),
                "{dtype}, seed {seed}: {earlier:?} {numbers:?}"
            );
            count += 1;
        }
    }
    count
}

#[test]
fn equal_terms_have_equal_bits() {
    for dtype in [DType::F16, DType::F32, DType::I8, DType::U8, DType::Bool] {
        assert!(coincidences(Precision::Bits, dtype, 0.0) > 1000, "{dtype}");
    }
}

#[test]
fn equal_terms_of_exact_arithmetic_differ_only_by_rounding() {
    for dtype in [DType::F64, DType::I8, DType::U8] {
        assert!(
            coincidences(Precision::Exact, dtype, 1e-9) > 1000,
            "{dtype}"
        );
    }
}
