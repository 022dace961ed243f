//! The enumeration against a count, and each operator's formula against its kernel.

use std::ops::ControlFlow::Continue;

use rustc_hash::FxHashMap;

use super::enumerate::Enumerator;
use super::instance::{Instance, Source};
use super::sieve::Sieve;
use super::{Bound, Verifier};
use crate::cancellation::Cancellation;
use crate::eval::made_up;
use crate::ir::{DType, Tensor};
use crate::ops::formula::{self, Algebra, Precision, Terms};
use crate::ops::{self, Op, Registry};
use crate::rules::RuleSet;

/// These have no uninterpreted part, so on small whole numbers their formula gives the kernel's result.
const POLYNOMIALS: &str = "AveragePool Clip Conv ConvTranspose Gemm GlobalAveragePool GlobalMaxPool MatMul \
    Max MaxPool Mean Min Mul ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Sub Sum";

fn each_instance(left: &str, bound: (usize, usize), visit: impl FnMut(&Instance)) {
    assert!(
        lists_all(left, bound, &Cancellation::new(), visit),
        "{left}"
    );
}

fn lists_all(
    left: &str,
    (rank, extent): (usize, usize),
    cancellation: &Cancellation,
    mut visit: impl FnMut(&Instance),
) -> bool {
    let text = format!("rule r: y @ {left} => Identity(y);");
    let rules = RuleSet::builder().text("r", &text).build().unwrap();
    let rule = rules.rules().iter().find(|rule| rule.name == "r").unwrap();
    let (program, least) = (&rule.directions[0], 1);
    let (sieve, bound) = (
        Sieve::new(program),
        Bound {
            rank,
            least,
            extent,
        },
    );
    let verifier = Verifier {
        program,
        registry: rules.registry(),
        cancellation,
        is_plain: true,
        budget: usize::MAX,
    };
    let mut enumerator = Enumerator::new(&verifier, &sieve, bound, DType::F32, usize::MAX);
    let flow = enumerator.run(&mut |instance| {
        visit(instance);
        Continue(())
    });
    flow.is_continue()
}

#[test]
fn a_cancelled_listing_ends_at_the_next_instance() {
    let (token, mut count) = (Cancellation::new(), 0);
    let cancel = |_: &Instance| {
        token.cancel();
        count += 1;
    };
    assert!(!lists_all("Add(x, z)", (3, 3), &token, cancel));
    assert_eq!(count, 1);
}

#[test]
fn every_instance_is_listed_once() {
    let shapes = |extents: usize| [1, extents, extents.pow(2), extents.pow(3)];
    let [a, b, c, d] = shapes(3);
    for (left, bound, wanted) in [
        ("Relu(x)", (3, 3), a + b + c + d),
        ("Transpose(x, ..)", (3, 3), a + b + 2 * c + 6 * d),
        (
            "Transpose(Transpose(x, perm = p), perm = p)",
            (3, 3),
            a + b + 2 * c + 6 * d,
        ),
        ("Relu(x: [n, 2 * n, _])", (3, 3), c),
        // Two extents broadcast in 7 ways.
        ("Add(x, w)", (1, 3), 1 + 2 * b + 7),
        // Of two elements: none, either, both, and both reversed. Of one: none, or it.
        ("Slice(x: [_], ..)", (1, 2), 5 + 2),
        // Rank 1 and then rank 2 for 1, 2 and 4 elements, and a scalar for one.
        ("Reshape(x: [_, _], ..)", (2, 2), 3 + 2 * 3 + 4),
        ("Concat(xs..., axis = 0)", (1, 3), b + c + d),
    ] {
        let mut count = 0;
        each_instance(left, bound, |_| count += 1);
        assert_eq!(count, wanted, "{left}");
    }
}

/// The results of an instance's call on random small numbers: by its kernel, and by its formula.
fn both_results(
    instance: &Instance,
    algebra: &mut Algebra,
    random: &mut fastrand::Rng,
) -> Option<(Tensor, Terms)> {
    let mut draw = || f64::from(random.i8(-1..=2));
    let inputs = instance.inputs.iter();
    let inputs = Vec::from_iter(
        inputs.map(|own| made_up::filled(own.dtype, &own.shape, &mut draw).unwrap()),
    );
    let call = &instance.calls[0];
    let values = call.map(|value| match value.source {
        Source::Input(position) => inputs[position].clone(),
        _ => value.fact.tensor().unwrap().clone(),
    });
    let terms = call.map(|value| match value.source {
        Source::Input(position) => Terms::of_numbers(algebra, &inputs[position]),
        _ => Terms::Constant(value.fact.tensor().unwrap().clone()),
    });
    let by_kernel = ops::eval(&values).ok()?.remove(0);
    Some((by_kernel, formula::apply(algebra, &terms).ok()??.remove(0)))
}

#[test]
fn each_formula_agrees_with_its_kernel() {
    let ops = Registry::default()
        .names()
        .filter_map(|name| Op::standard(&name))
        .collect::<Vec<_>>();
    let mut random = fastrand::Rng::with_seed(0);
    for op in ops.iter().filter(|op| op.has_formula() && !op.is_mover()) {
        let is_polynomial = POLYNOMIALS
            .split_whitespace()
            .any(|name| op.name().is(name));
        let (mut known, mut runs) = (FxHashMap::default(), 0);
        each_instance(&format!("{op}(..)"), (3, 2), |instance| {
            // The first instances, and a sample of the many others.
            if runs > 100 && random.u8(..16) > 0 {
                return;
            }
            for precision in [Precision::Bits, Precision::Exact] {
                let mut algebra = Algebra::new(precision);
                let Some((values, terms)) = both_results(instance, &mut algebra, &mut random)
                else {
                    continue;
                };
                let numbers = values.to_f64s().unwrap();
                if !numbers.iter().all(|number| number.is_finite()) {
                    continue;
                }
                for (symbol, number) in terms.elements(&mut algebra).into_iter().zip(numbers) {
                    let earlier = known.insert(
                        (precision == Precision::Bits, values.dtype(), symbol),
                        number,
                    );
                    assert!(
                        earlier.is_none_or(|earlier| (earlier - number).abs() < 1e-4),
                        "{op}"
                    );
                }
                let must_equal = is_polynomial && precision == Precision::Exact;
                assert!(
                    !must_equal || terms.equals(&Terms::Constant(values), &mut algebra),
                    "{op}"
                );
                runs += 1;
            }
        });
        let takes_floats = op
            .signature()
            .allowed_dtypes(0, ops::NEWEST_OPSET)
            .contains(&DType::F32);
        assert!(runs > 0 || !takes_floats, "{op} was not run");
    }
}
