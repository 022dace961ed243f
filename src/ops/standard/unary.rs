//! Functions of one element: mathematics, activations and casts.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use super::prelude::*;

/// The flops that one exponential, or a function as hard, counts for.
pub(super) const TRANSCENDENTAL: f64 = 10.0;

/// A function of a real number and of the named float attributes.
macro_rules! real {
    ($name:literal, $flops:expr, $([$($attribute:ident),*])? |$x:ident| $body:expr) => {
        Definition::new($name, same_shape, |call, out| {
            $($(let $attribute = call.float(stringify!($attribute))?;)*)?
            map_reals(call, out, &|$x: f64| $body)
        })
        .flops($flops)
        .uninterpreted()
        .noise(Noise::Kept)
    };
    ($name:literal, $function:path) => { real!($name, TRANSCENDENTAL, |x| $function(x)) };
}

/// A function that keeps integers exact.
macro_rules! exact {
    ($name:literal, |$x:ident: $T:ident| $body:expr) => {
        Definition::new($name, same_shape, |call, out| {
            with_wide!(out.dtype, $T => {
                out.filled::<$T>(call.load::<$T>(0)?.iter().map(|&$x| $body).collect())
            })
        })
    };
}

/// A rounding to whole numbers, which leaves those as they are.
const fn to_whole(definition: Definition) -> Definition {
    definition
        .rounding()
        .step()
        .symbolic(|call, _| call.dims(0))
        .keeps_whole()
}

pub(super) const FAMILY: &[Definition] = &[
    exact!("Abs", |x: T| x.magnitude())
        .elementwise(|algebra, _, xs| algebra.magnitude(xs[0]))
        .noise(Noise::Kept)
        .symbolic(|call, _| map_dims(call, |x| x.maximum(&-x))),
    exact!("Neg", |x: T| x.times(T::ZERO.minus(T::ONE)))
        .elementwise(|_, _, xs| -xs[0])
        .noise(Noise::Kept)
        .symbolic(|call, _| map_dims(call, |x| -x)),
    exact!("Relu", |x: T| x.larger(T::ZERO))
        .elementwise(|algebra, _, xs| algebra.largest(&[xs[0], Symbol::ZERO])),
    exact!("Sign", |x: T| if x == T::ZERO { x } else { sign(x) })
        .rounding()
        .step()
        .saturates(),
    real!("Acos", libm::acos).pole(),
    real!("Acosh", acosh).pole(),
    real!("Asin", libm::asin).pole(),
    real!("Asinh", libm::asinh),
    real!("Atan", libm::atan).rising().saturates(),
    real!("Atanh", libm::atanh).pole(),
    real!("Cos", libm::cos).blurs().places(0).tames(),
    real!("Cosh", libm::cosh).blurs().overflows(),
    real!("Erf", libm::erf).rising().saturates(),
    real!("Exp", libm::exp).rising().blurs().overflows(),
    real!("Expm1", libm::expm1).overflows(),
    real!("Log", libm::log).pole().tames(),
    real!("Log1p", libm::log1p).pole().tames(),
    real!("Sigmoid", sigmoid).rising().blurs().saturates(),
    real!("Sin", libm::sin).places(0).tames(),
    real!("Sinh", libm::sinh).overflows(),
    real!("Softplus", softplus).blurs(),
    real!("Tan", libm::tan).places(0).reach(|_| Reach::Inverted),
    real!("Tanh", libm::tanh).rising().saturates(),
    to_whole(real!("Ceil", 1.0, |x| x.ceil())),
    to_whole(real!("Floor", 1.0, |x| x.floor())),
    to_whole(real!("Round", 1.0, |x| x.round_ties_even())),
    real!("Reciprocal", 2.0, |x| 1.0 / x)
        .elementwise(|algebra, _, xs| algebra.over(Symbol::ONE, xs[0]))
        .needs(|_, _| Care::DIVISOR)
        .reach(|_| Reach::Inverted)
        .noise(Noise::Lost),
    real!("Sqrt", 2.0, |x| x.sqrt()).pole().tames(),
    real!("Softsign", 3.0, |x| x / (1.0 + x.abs())).tames(),
    real!("HardSwish", 4.0, |x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)).noise(Noise::Lost),
    real!(
        "HardSigmoid",
        3.0,
        [alpha, beta] | x | (alpha * x + beta).clamp(0.0, 1.0)
    )
    .saturates(),
    real!(
        "LeakyRelu",
        2.0,
        [alpha] | x | if x < 0.0 { alpha * x } else { x }
    ),
    real!(
        "ThresholdedRelu",
        1.0,
        [alpha] | x | if x > alpha { x } else { 0.0 }
    )
    .step(),
    real!(
        "Shrink",
        3.0,
        [bias, lambd]
            | x
            | if x < -lambd {
                x + bias
            } else if x > lambd {
                x - bias
            } else {
                0.0
            }
    )
    .step(),
    real!("Elu", TRANSCENDENTAL, [alpha] | x | elu(x, alpha)),
    real!(
        "Celu",
        TRANSCENDENTAL,
        [alpha] | x | x.larger(0.0) + (alpha * libm::expm1(x / alpha)).smaller(0.0)
    ),
    real!(
        "Selu",
        TRANSCENDENTAL,
        [alpha, gamma] | x | gamma * elu(x, alpha)
    ),
    real!(
        "Swish",
        TRANSCENDENTAL + 1.0,
        [alpha] | x | x * sigmoid(alpha * x)
    ),
    real!("Mish", 2.0 * TRANSCENDENTAL, |x| x * libm::tanh(softplus(
        x
    ))),
    Definition::new("Gelu", same_shape, |call, out| {
        map_reals(call, out, &gelu(call)?)
    })
    .uninterpreted()
    .flops(TRANSCENDENTAL + 4.0),
    Definition::new("GeGLU", broadcast_operands, |call, out| {
        let gelu = gelu(call)?;
        out.filled(super::binary::zip(call, out, |gate, value: f64| {
            gelu(gate) * value
        })?)
    })
    .uninterpreted()
    .flops(TRANSCENDENTAL + 5.0),
    Definition::new("SwiGLU", broadcast_operands, |call, out| {
        let alpha = call.float("alpha")?;
        out.filled(super::binary::zip(call, out, |gate: f64, value: f64| {
            gate * sigmoid(alpha * gate) * value
        })?)
    })
    .uninterpreted()
    .flops(TRANSCENDENTAL + 2.0),
    Definition::new("Clip", clip_shape, clip)
        .formula(clip_formula)
        .safe_if(has_constant_settings)
        .flops(2.0)
        .normalize(scalar_bounds)
        .complete(scalar_bounds),
    Definition::new("Cast", same_shape, convert)
        .formula(convert_formula)
        .dtype(|call| call.named_dtype("to"))
        .symbolic(convert_dims)
        .keeps_whole()
        .safe_if(|call| Ok(call.dtype(0)? != DType::String))
        .needs(|call, _| truncation(call.named_dtype("to")))
        .reach(converted_reach)
        .noise(Noise::Kept)
        .tacit(&["round_mode", "saturate"]),
    Definition::new("CastLike", same_shape, convert)
        .formula(convert_formula)
        .symbolic(convert_dims)
        .needs(|call, slot| truncation(call.dtype(1)).when(slot == 0))
        .reach(converted_reach)
        .noise(Noise::Kept)
        .tacit(&["round_mode", "saturate"]),
    Definition::new("BitCast", same_shape, reinterpret)
        .dtype(|call| call.named_dtype("to"))
        .needs(|_, _| Care::ALL)
        .overflows()
        .flops(0.0),
];

/// A cast to anything but a float is a step.
fn truncation(to: Attempt<DType>) -> Care {
    Care::STEP.when(!to.is_ok_and(DType::is_float))
}

/// An integer of more than a byte may be a count or a position.
fn converted_reach(call: &Call<Fact>) -> Reach {
    match call.dtype(0) {
        Ok(dtype) if dtype.is_integer() && dtype.bits() > 8 => Reach::Counted,
        _ => Reach::Kept,
    }
}

fn map_reals(call: &Call<Fact>, out: &Expected, function: &dyn Fn(f64) -> f64) -> Results {
    match out.dtype {
        DType::F32 => out.filled(
            call.load::<f32>(0)?
                .iter()
                .map(|&x| function(x.into()) as f32)
                .collect(),
        ),
        _ => out.filled(call.load::<f64>(0)?.iter().map(|&x| function(x)).collect()),
    }
}

fn map_dims(call: &Call<Fact>, function: fn(&Dim) -> Dim) -> Attempt<Vec<Dim>> {
    Ok(call.dims(0)?.iter().map(function).collect())
}

fn sign<T: Arithmetic>(x: T) -> T {
    match x.partial_cmp(&T::ZERO) {
        Some(std::cmp::Ordering::Less) => T::ZERO.minus(T::ONE),
        Some(_) => T::ONE,
        None => x,
    }
}

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

/// That of `libm` gives a number for some negative operands.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn softplus(x: f64) -> f64 {
    x.larger(0.0) + libm::log1p(libm::exp(-x.abs()))
}

fn elu(x: f64, alpha: f64) -> f64 {
    if x < 0.0 { alpha * libm::expm1(x) } else { x }
}

fn gelu(call: &Call<Fact>) -> Attempt<impl Fn(f64) -> f64> {
    let share: fn(f64) -> f64 = match call.text("approximate")? {
        "none" => |x| 0.5 * (1.0 + libm::erf(x * FRAC_1_SQRT_2)),
        // Half of `1 + tanh(u)` is the sigmoid of `2 * u`, which does not cancel far below zero.
        "tanh" => |x| sigmoid((8.0 / PI).sqrt() * (x + 0.044715 * x * x * x)),
        other => reject!("`approximate` cannot be {other:?}"),
    };
    Ok(move |x| x * share(x))
}

fn clip_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    for bound in ["min", "max"] {
        let size = call.get(bound).and_then(|fact| fact.ty.size().as_i64());
        require!(
            size.is_none_or(|size| size == 1),
            "`{bound}` must have one element"
        );
    }
    same_shape(call)
}

fn scalar_bounds(call: &mut Call<Fact>) -> Attempt<()> {
    for bound in ["min", "max"] {
        if let Some(value) = call.tensor(bound).ok().filter(|value| value.rank() > 0) {
            call.set(bound, value.reshaped(&[])?);
        }
    }
    Ok(())
}

/// An absent bound is the type's least or greatest finite number.
fn open_bound(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => half::f16::MAX.into(),
        DType::BF16 => half::bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        _ => f64::MAX,
    }
}

fn clip(call: &Call<Fact>, out: &Expected) -> Results {
    let greatest = open_bound(out.dtype);
    with_wide!(out.dtype, T => {
        let bound = |name, open| call.load::<T>(name).map_or(T::from_f64(open), |values| values[0]);
        let (low, high) = (bound("min", -greatest), bound("max", greatest));
        out.filled(call.load::<T>(0)?.iter().map(|x| x.larger(low).smaller(high)).collect())
    })
}

fn clip_formula(algebra: &mut Algebra, call: &Call<Fact>, typed: &Typed) -> Symbols {
    let (dtype, greatest) = (typed.out.dtype, open_bound(typed.out.dtype));
    let mut bound = |name, open: f64| match call.has(name) {
        true => call.symbols(name),
        false => Ok(Vec::from_iter(
            dtype.is_float().then(|| algebra.number(open)),
        )),
    };
    let (low, high) = (bound("min", -greatest)?, bound("max", greatest)?);
    let clamp = |x: Symbol| {
        let raised = algebra.largest(&[&[x], &low[..]].concat());
        algebra.smallest(&[&[raised], &high[..]].concat())
    };
    Ok(call.symbols(0)?.into_iter().map(clamp).collect())
}

fn convert_formula(algebra: &mut Algebra, call: &Call<Fact>, typed: &Typed) -> Symbols {
    let mut cast = algebra.function("Cast");
    if typed.out.dtype.is_float() && typed.out.dtype.bits() <= 8 {
        cast = cast.with((call.int("saturate").ok(), call.text("round_mode").ok()));
    }
    let symbols = call.symbols(0)?.into_iter();
    Ok(symbols
        .map(|x| algebra.converted(cast, x, typed.from))
        .collect())
}

fn convert(call: &Call<Fact>, out: &Expected) -> Results {
    Ok(vec![cast(call.tensor(0)?, out.dtype)?])
}

fn convert_dims(call: &Call<Fact>, _: &[usize]) -> Attempt<Vec<Dim>> {
    let elements = call.get(0).and_then(Fact::dims).known()?;
    let truth = |x: &Dim| super::logic::truth(x.equals(&0.into()).map(|is_zero| !is_zero));
    Ok(match call.named_dtype("to").or_else(|_| call.dtype(1))? {
        DType::Bool => elements.iter().map(truth).collect(),
        _ => elements,
    })
}

fn reinterpret(call: &Call<Fact>, out: &Expected) -> Results {
    let x = call.tensor(0)?;
    require!(
        x.dtype().bits() == out.dtype.bits(),
        "{} and {} differ in width",
        x.dtype(),
        out.dtype
    );
    Ok(vec![Tensor::from_bytes(
        out.dtype,
        &out.shape,
        x.bytes().to_vec().into(),
    )?])
}
