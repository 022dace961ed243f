//! Comparisons, boolean operators and selection.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::binary::{fold_dims, spread, zip};
use super::prelude::*;

/// Holds for the given orderings; `$provable` decides it for two symbolic elements.
macro_rules! comparison {
    ($name:literal, $orderings:expr, |$a:ident, $b:ident| $provable:expr) => {
        Definition::new($name, broadcast_operands, |call, out| {
            compare(call, out, &$orderings)
        })
        .symbolic(|call, shape| fold_dims(call, shape, |$a, $b| truth($provable)))
        .uninterpreted()
        .step()
    };
}

macro_rules! connective {
    ($name:literal, $operator:tt, $symbolic:expr) => {
        Definition::new($name, broadcast_operands, |call, out| {
            connect(call, out, |a, b| a $operator b)
        })
        .symbolic(|call, shape| fold_dims(call, shape, $symbolic))
        .commutative()
    };
}

pub(super) const FAMILY: &[Definition] = &[
    comparison!("Equal", [Equal], |a, b| a.equals(b))
        .commutative()
        .seeks_nan()
        .uninterpreted(),
    comparison!("Less", [Less], |a, b| a.less(b)),
    comparison!("LessOrEqual", [Less, Equal], |a, b| a.at_most(b)),
    comparison!("Greater", [Greater], |a, b| b.less(a)),
    comparison!("GreaterOrEqual", [Greater, Equal], |a, b| b.at_most(a)),
    connective!("And", &, |a, b| a * b).elementwise(|algebra, _, xs| algebra.smallest(xs)),
    connective!("Or", |, |a, b| if a.is(1) || b.is(1) { 1.into() } else { a + b })
        .elementwise(|algebra, _, xs| algebra.largest(xs)),
    connective!("Xor", ^, |a, b| truth(a.equals(b).map(|same| !same))).elementwise(
        |_, function, xs| match *xs {
            [x, Symbol::ZERO] | [Symbol::ZERO, x] => x,
            _ => function.of_set(xs),
        },
    ),
    Definition::new("Not", same_shape, |call, out| {
        test(call, out, &|x| x == 0.0)
    })
    .elementwise(|_, _, xs| Symbol::ONE - xs[0])
    .symbolic(|call, _| {
        Ok(call
            .dims(0)?
            .iter()
            .map(|x| truth(x.equals(&0.into())))
            .collect())
    }),
    Definition::new("IsNaN", same_shape, |call, out| {
        test(call, out, &f64::is_nan)
    })
    .seeks_nan()
    .uninterpreted(),
    Definition::new("IsInf", same_shape, is_infinite)
        .seeks_nan()
        .uninterpreted(),
    Definition::new("Where", broadcast_operands, select)
        .symbolic(select_dims)
        .elementwise(|_, function, xs| {
            // Of a condition and its negation, always the same one is asked.
            let (negation, then, otherwise) = (Symbol::ONE - xs[0], xs[1], xs[2]);
            match (xs[0], then, otherwise).min((negation, otherwise, then)) {
                (condition, a, b) if condition == Symbol::ZERO || a == b => b,
                (condition, a, b) => function.of(&[condition, a, b]),
            }
        }),
];

/// A boolean as a symbolic element.
pub(super) fn truth(provable: Option<bool>) -> Dim {
    provable.map_or(Dim::UNKNOWN, |holds| i64::from(holds).into())
}

fn compare(call: &Call<Fact>, out: &Expected, accepted: &[Ordering]) -> Results {
    let orderings =
        with_wide!(call.dtype(0)?, T => zip(call, out, |a: T, b: T| a.partial_cmp(&b))?);
    let holds = |ordering: Option<Ordering>| ordering.is_some_and(|o| accepted.contains(&o));
    Ok(vec![Tensor::from_bools(
        &out.shape,
        orderings.into_iter().map(holds),
    )?])
}

fn connect(call: &Call<Fact>, out: &Expected, combine: fn(bool, bool) -> bool) -> Results {
    let values = zip(call, out, |a: i64, b: i64| combine(a != 0, b != 0))?;
    Ok(vec![Tensor::from_bools(&out.shape, values)?])
}

fn test(call: &Call<Fact>, out: &Expected, holds: &dyn Fn(f64) -> bool) -> Results {
    Ok(vec![Tensor::from_bools(
        &out.shape,
        call.floats(0)?.into_iter().map(holds),
    )?])
}

fn is_infinite(call: &Call<Fact>, out: &Expected) -> Results {
    let (negative, positive) = (call.flag("detect_negative")?, call.flag("detect_positive")?);
    test(call, out, &|x| {
        x.is_infinite() && if x < 0.0 { negative } else { positive }
    })
}

fn select(call: &Call<Fact>, out: &Expected) -> Results {
    let full = |slot: usize| movement::broadcast(call.tensor(slot)?, &out.shape);
    let (condition, chosen, other) = (full(0)?, full(1)?, full(2)?);
    let width = movement::width(&chosen)?;
    let mut bytes = other.bytes().to_vec();
    let pairs = bytes
        .chunks_exact_mut(width)
        .zip(chosen.bytes().chunks_exact(width));
    for ((target, source), _) in pairs
        .zip(condition.bytes())
        .filter(|(_, holds)| **holds != 0)
    {
        target.copy_from_slice(source);
    }
    Ok(vec![movement::rebuilt(&chosen, &out.shape, bytes)?])
}

fn select_dims(call: &Call<Fact>, shape: &[usize]) -> Attempt<Vec<Dim>> {
    let full = |slot: usize| spread(call.get(slot).known()?, shape);
    let choose = |(condition, (chosen, other)): (Dim, (Dim, Dim))| match condition.as_i64() {
        Some(0) => other,
        None if chosen != other => Dim::UNKNOWN,
        _ => chosen,
    };
    Ok(full(0)?
        .into_iter()
        .zip(full(1)?.into_iter().zip(full(2)?))
        .map(choose)
        .collect())
}
