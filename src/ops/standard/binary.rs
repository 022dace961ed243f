//! Arithmetic on operands that broadcast against each other.

use super::prelude::*;
use super::unary::TRANSCENDENTAL;
use crate::error::ensure_supported;
use crate::ops::sensitivity::has_no_zero;

/// Folds any number of operands with a method of [`Arithmetic`].
macro_rules! folding {
    ($name:literal, $method:ident) => {
        Definition::new($name, broadcast_operands, |call, out| {
            with_wide!(out.dtype, T => out.filled(fold(call, out, T::$method)?))
        })
    };
}

/// A sum with a constant that has no zero is never a negative zero, whatever the other terms.
const fn adding(definition: Definition) -> Definition {
    definition
        .noise(Noise::Added)
        .passes(|call| Care::ROUNDING | Care::SIGN.when(!call.operands().any(has_no_zero)))
}

pub(super) const FAMILY: &[Definition] = &[
    adding(folding!("Add", plus))
        .elementwise(|algebra, _, xs| algebra.plus(xs[0], xs[1]))
        .commutative()
        .symbolic(|call, shape| fold_dims(call, shape, |a, b| a + b)),
    adding(folding!("Sub", minus))
        .elementwise(|algebra, _, xs| algebra.plus(xs[0], -xs[1]))
        .symbolic(|call, shape| fold_dims(call, shape, |a, b| a - b)),
    folding!("Mul", times)
        .elementwise(|algebra, _, xs| algebra.times(xs[0], xs[1]))
        .noise(Noise::Multiplied)
        .reach(|_| Reach::Multiplied)
        .commutative()
        .symbolic(|call, shape| fold_dims(call, shape, |a, b| a * b))
        .keeps_whole(),
    folding!("Max", larger)
        .elementwise(|algebra, _, xs| algebra.largest(xs))
        .commutative()
        .symbolic(|call, shape| fold_dims(call, shape, Dim::maximum)),
    folding!("Min", smaller)
        .elementwise(|algebra, _, xs| algebra.smallest(xs))
        .commutative()
        .symbolic(|call, shape| fold_dims(call, shape, Dim::minimum)),
    adding(folding!("Sum", plus))
        .elementwise(|algebra, function, xs| match *xs {
            [x] => x,
            [a, b] => algebra.plus(a, b),
            _ if algebra.is_exact() => algebra.sum(xs),
            _ => function.of(xs),
        })
        .commutative(),
    adding(Definition::new("Mean", broadcast_operands, mean))
        .elementwise(|algebra, function, xs| match xs.len() {
            count if count == 1 || algebra.is_exact() => algebra.mean(xs, count),
            2 => function.of_set(xs),
            _ => function.of(xs),
        })
        .commutative(),
    Definition::new("Div", broadcast_operands, divide)
        .elementwise(|algebra, _, xs| algebra.over(xs[0], xs[1]))
        .flops(2.0)
        .needs(|_, slot| Care::DIVISOR.when(slot == 1))
        // A computed divisor is taken to be of the size of what it divides.
        .reach(|call| {
            if call.tensor(1).is_ok() {
                Reach::Kept
            } else {
                Reach::Tamed
            }
        })
        .noise(Noise::Kept)
        .safe_if(can_always_divide)
        .refused_if(divides_integers_by_zero)
        .symbolic(|call, shape| fold_dims(call, shape, Dim::div_trunc)),
    Definition::new("Mod", broadcast_operands, modulo)
        .uninterpreted()
        .flops(4.0)
        .step()
        .safe_if(can_always_divide)
        .refused_if(divides_integers_by_zero)
        .since(|call| match (call.dtype(0), call.flag("fmod")) {
            (Ok(dtype), Ok(false)) if dtype.is_float() => 28,
            _ => 0,
        })
        .symbolic(modulo_dims),
    Definition::new("Pow", broadcast_operands, power)
        .formula(power_formula)
        .safe_if(operands_broadcast)
        .work(Work::Counted(power_work))
        .needs(power_needs)
        .reach(power_reach)
        .noise(Noise::Kept),
    Definition::new("PRelu", prelu_shape, prelu)
        .uninterpreted()
        .flops(2.0)
        .noise(Noise::Kept),
    Definition::new("BitwiseAnd", broadcast_operands, |call, out| {
        bitwise(call, out, &|a, b| a & b)
    })
    .commutative()
    .uninterpreted(),
    Definition::new("BitwiseOr", broadcast_operands, |call, out| {
        bitwise(call, out, &|a, b| a | b)
    })
    .commutative()
    .uninterpreted(),
    Definition::new("BitwiseXor", broadcast_operands, |call, out| {
        bitwise(call, out, &|a, b| a ^ b)
    })
    .commutative()
    .uninterpreted(),
    Definition::new("BitwiseNot", same_shape, |call, out| {
        out.filled(call.ints(0)?.iter().map(|x| !x).collect())
    })
    .elementwise(|_, _, xs| -xs[0] - Symbol::ONE),
    Definition::new("BitShift", broadcast_operands, shift).uninterpreted(),
];

/// Combines the first two operands.
pub(super) fn zip<A: Wide, B: Wide, R>(
    call: &Call<Fact>,
    out: &Expected,
    combine: impl Fn(A, B) -> R,
) -> Attempt<Vec<R>> {
    let (a, b) = (call.load(0)?, call.load(1)?);
    Ok(strided::zip(
        (&a, call.extents(0)?),
        (&b, call.extents(1)?),
        &out.shape,
        combine,
    ))
}

fn fold<T: Wide>(
    call: &Call<Fact>,
    out: &Expected,
    combine: impl Fn(T, T) -> T + Copy,
) -> Attempt<Vec<T>> {
    let (mut total, mut shape) = (call.load::<T>(0)?, call.extents(0)?);
    for next in call.operands().skip(1).filter_map(Fact::tensor) {
        let next = (&*T::load(next)?, next.shape());
        total = strided::zip((&total, shape), next, &out.shape, combine).into();
        shape = &out.shape;
    }
    Ok(total.into_owned())
}

/// The symbolic elements of an operand, broadcast to `shape`.
pub(super) fn spread(fact: &Fact, shape: &[usize]) -> Attempt<Vec<Dim>> {
    let elements = fact.elements().known()?;
    let indices: Vec<_> = (0..elements.len()).collect();
    let own = (&indices[..], &fact.ty.fixed_shape().known()?[..]);
    Ok(strided::zip(own, (&[()], &[]), shape, |index, ()| {
        elements[index].clone()
    }))
}

pub(super) fn fold_dims(
    call: &Call<Fact>,
    shape: &[usize],
    combine: fn(&Dim, &Dim) -> Dim,
) -> Attempt<Vec<Dim>> {
    let mut operands = call.operands().map(|fact| spread(fact, shape));
    let first = operands.next().known()??;
    operands.try_fold(first, |total, next| {
        Ok(total
            .iter()
            .zip(&next?)
            .map(|(a, b)| combine(a, b))
            .collect())
    })
}

fn mean(call: &Call<Fact>, out: &Expected) -> Results {
    let count = call.all(0).len() as f64;
    with_float!(out.dtype, T => {
        out.filled(fold(call, out, T::plus)?.iter().map(|sum| sum / T::from_f64(count)).collect())
    })
}

fn divides_integers_by_zero(call: &Call<Fact>) -> bool {
    call.dtype(1).is_ok_and(DType::is_integer) && call.ints(1).is_ok_and(|all| all.contains(&0))
}

/// Dividing integers traps at a divisor of 0, and at -1 for the least of them.
fn can_always_divide(call: &Call<Fact>) -> Attempt<bool> {
    let is_harmless = |divisor: &i64| !matches!(divisor, 0 | -1);
    let is_defined = call.dtype(1)?.is_float() || call.ints(1)?.iter().all(is_harmless);
    Ok(is_defined && operands_broadcast(call)?)
}

fn require_divisor(call: &Call<Fact>) -> Attempt<()> {
    require!(
        !divides_integers_by_zero(call),
        "an integer is divided by zero"
    );
    Ok(())
}

fn divide(call: &Call<Fact>, out: &Expected) -> Results {
    require_divisor(call)?;
    with_wide!(out.dtype, T => out.filled(zip(call, out, T::over)?))
}

fn modulo(call: &Call<Fact>, out: &Expected) -> Results {
    fn floored<T: Arithmetic>(a: T, b: T) -> T {
        let rest = a.remainder(b);
        if rest == T::ZERO {
            // A float's zero takes the sign of the divisor.
            T::ZERO.times(b.larger(T::ZERO.minus(T::ONE)).smaller(T::ONE))
        } else if (rest < T::ZERO) != (b < T::ZERO) {
            rest.plus(b)
        } else {
            rest
        }
    }
    require_divisor(call)?;
    with_wide!(out.dtype, T => {
        let rest: fn(T, T) -> T = if call.flag("fmod")? { T::remainder } else { floored };
        out.filled(zip(call, out, rest)?)
    })
}

fn modulo_dims(call: &Call<Fact>, shape: &[usize]) -> Attempt<Vec<Dim>> {
    match call.flag("fmod")? {
        true => fold_dims(call, shape, |a, b| a - &(&a.div_trunc(b) * b)),
        false => fold_dims(call, shape, Dim::rem_floor),
    }
}

fn power(call: &Call<Fact>, out: &Expected) -> Results {
    if out.dtype.is_float() || call.dtype(1)?.is_float() {
        return out.filled(zip(call, out, libm::pow)?);
    }
    out.filled(zip(
        call,
        out,
        |base: i64, exponent: i64| match u32::try_from(exponent) {
            Ok(exponent) => base.wrapping_pow(exponent),
            Err(_) => libm::pow(base as f64, exponent as f64) as i64,
        },
    )?)
}

/// In exact arithmetic, a small power of a float is a product.
fn power_formula(algebra: &mut Algebra, call: &Call<Fact>, typed: &Typed) -> Symbols {
    let operand = |slot| call.spread(slot, &typed.out.shape, Symbol::ONE);
    let most = if algebra.is_exact() && typed.out.dtype.is_float() {
        4
    } else {
        1
    };
    let power =
        |(base, exponent): (Symbol, Symbol)| match (1..=most).find(|&n| exponent == n.into()) {
            Some(n) => (1..n).fold(base, |power, _| algebra.times(power, base)),
            None => typed.function.of(&[base, exponent]),
        };
    Ok(operand(0)?
        .into_iter()
        .zip(operand(1)?)
        .map(power)
        .collect())
}

/// A power below 1 is a root, and one below 0 a division. A negative base needs a whole exponent.
fn power_needs(call: &Call<Fact>, slot: usize) -> Care {
    let least = |all: Vec<f64>| all.into_iter().fold(f64::INFINITY, f64::min);
    match call.floats(1).map(least) {
        _ if slot == 1 => Care::STEP,
        Ok(1.0..) => Care::NONE,
        Ok(0.0..) => Care::POLE,
        _ => Care::DIVISOR,
    }
}

fn power_reach(call: &Call<Fact>) -> Reach {
    match call.float(1) {
        Ok(..0.0) => Reach::Inverted,
        Ok(..=0.5) => Reach::Tamed,
        _ => Reach::Stretched,
    }
}

/// Runtimes square and cube by multiplying.
fn power_work(call: &Call<Fact>, result: &[Dim], count: &dyn Fn(&[Dim]) -> f64) -> Attempt<f64> {
    let is_scalar = call.tensor(1).is_ok_and(|exponent| exponent.size() == 1);
    let is_small = is_scalar && [2.0, 3.0].contains(&call.float(1)?);
    Ok(count(result) * if is_small { 2.0 } else { 2.0 * TRANSCENDENTAL })
}

/// ONNX Runtime also stretches the data to the slope, which extents that are not known may ask for.
fn prelu_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    require_broadcasts_to(call, "slope", call.shape(0)?)?;
    broadcast_operands(call)
}

fn prelu(call: &Call<Fact>, out: &Expected) -> Results {
    with_wide!(out.dtype, T => {
        let below = |x: T, slope: T| x.smaller(T::ZERO).times(slope);
        out.filled(zip(call, out, |x: T, slope| x.larger(T::ZERO).plus(below(x, slope)))?)
    })
}

fn bitwise(call: &Call<Fact>, out: &Expected, combine: &dyn Fn(i64, i64) -> i64) -> Results {
    out.filled(zip(call, out, combine)?)
}

fn shift(call: &Call<Fact>, out: &Expected) -> Results {
    let bits = out.dtype.bits() as i64;
    let is_in_range = call.ints(1)?.iter().all(|by| (0..bits).contains(by));
    ensure_supported!(
        is_in_range,
        "the evaluator does not support shifts outside 0..{bits}"
    );
    match (call.text("direction")?, out.dtype) {
        ("LEFT", _) => bitwise(call, out, &|x, by| x << by),
        ("RIGHT", DType::U64) => bitwise(call, out, &|x, by| (x as u64 >> by) as i64),
        ("RIGHT", _) => bitwise(call, out, &|x, by| x >> by),
        (other, _) => reject!("`direction` cannot be {other:?}"),
    }
}
