//! Operators that make tensors out of attributes, shapes or chance.

use std::f64::consts::TAU;

use super::prelude::*;
use crate::error::ensure_supported;
use crate::ops::definition::{Evaluate, InferShapes};

const fn random(name: &'static str, shapes: InferShapes, kernel: Evaluate) -> Definition {
    Definition::new(name, shapes, kernel)
        .dtype(chosen_dtype)
        .random(|_| true)
        .flops(20.0)
}

pub(super) const FAMILY: &[Definition] = &[
    Definition::new(
        "Constant",
        |call| Ok(vec![dims_of(&constant(call)?)]),
        |call, _| Ok(vec![constant(call)?]),
    )
    .dtype(|call| Ok(constant(call)?.dtype()))
    .symbolic(|call, _| Fact::constant(constant(call)?).dims().known())
    .flops(0.0),
    Definition::new(
        "ConstantOfShape",
        |call| Ok(vec![call.dims(0)?]),
        |call, out| Ok(vec![movement::broadcast(&filler(call)?, &out.shape)?]),
    )
    .dtype(|call| Ok(filler(call)?.dtype()))
    .safe_if(|call| Ok(call.dims(0)?.iter().all(|extent| extent.bounds().0 >= 0)))
    .symbolic(|call, shape| super::binary::spread(&filler(call)?.into(), shape))
    .flops(0.0),
    Definition::new("Range", range_shape, range)
        .symbolic(range_dims)
        .reach(|_| Reach::Counted)
        .step(),
    Definition::new("EyeLike", same_shape, eye).dtype(chosen_dtype),
    random("RandomNormal", |call| Ok(vec![call.dims("shape")?]), normal),
    random("RandomNormalLike", same_shape, normal),
    random(
        "RandomUniform",
        |call| Ok(vec![call.dims("shape")?]),
        uniform,
    ),
    random("RandomUniformLike", same_shape, uniform),
    random("Bernoulli", same_shape, bernoulli).step(),
    Definition::opaque("Multinomial")
        .dtype(chosen_dtype)
        .random(|_| true),
    Definition::new(
        "Dropout",
        |call| Ok(vec![call.shape(0)?.to_vec(); 2]),
        dropout,
    )
    .random(may_train)
    .formula(|_, call, _| {
        let is_off = call.spread("training_mode", &[], Symbol::ZERO)? == [Symbol::ZERO];
        is_off.then(|| call.symbols(0)).known()?
    })
    .noise(Noise::Kept)
    .optional_results()
    .flops(0.0),
];

fn dims_of(tensor: &Tensor) -> Vec<Dim> {
    tensor.shape().iter().map(|&extent| extent.into()).collect()
}

fn constant(call: &Call<Fact>) -> Attempt<Tensor> {
    let given: Vec<_> = call.args.iter().flat_map(Arg::as_slice).collect();
    require!(
        given.len() == 1,
        "exactly one attribute must give the value"
    );
    given[0].tensor().cloned().known()
}

fn filler(call: &Call<Fact>) -> Attempt<Tensor> {
    match call.has("value") {
        true => Ok(call.tensor("value")?.reshaped(&[])?),
        false => Ok(Tensor::scalar(0f32)),
    }
}

fn chosen_dtype(call: &Call<Fact>) -> Attempt<DType> {
    match call.named_dtype("dtype") {
        Err(Stop::Unknown) if !call.has("dtype") => call.dtype(0),
        dtype => dtype,
    }
}

fn range_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let length = || -> Attempt<Dim> {
        if call.dtype(0)?.is_float() {
            let (start, limit, delta) = (call.float(0)?, call.float(1)?, call.float(2)?);
            require!(delta != 0.0, "`delta` cannot be 0");
            return Ok((((limit - start) / delta).ceil().max(0.0) as i64).into());
        }
        let scalar = |slot: usize| call.single(slot, call.dims(slot)?);
        require!(!scalar(2)?.is(0), "`delta` cannot be 0");
        Ok((&scalar(1)? - &scalar(0)?)
            .div_ceil(&scalar(2)?)
            .maximum(&0.into()))
    };
    match length() {
        Err(Stop::Unknown) => Ok(vec![vec![Dim::UNKNOWN]]),
        length => Ok(vec![vec![length?]]),
    }
}

/// Adds the step again and again, as the specification does.
fn range(call: &Call<Fact>, out: &Expected) -> Results {
    with_wide!(out.dtype, T => {
        let (start, delta) = (call.load::<T>(0)?[0], call.load::<T>(2)?[0]);
        let values = std::iter::successors(Some(start), |value| Some(value.plus(delta)));
        out.filled(values.take(out.shape[0]).collect())
    })
}

fn range_dims(call: &Call<Fact>, shape: &[usize]) -> Attempt<Vec<Dim>> {
    let (start, delta) = (
        call.single(0, call.dims(0)?)?,
        call.single(2, call.dims(2)?)?,
    );
    Ok((0..shape[0])
        .map(|index| &start + &(&delta * &index.into()))
        .collect())
}

fn eye(call: &Call<Fact>, out: &Expected) -> Results {
    let [rows, columns] = out.shape[..] else {
        reject!("the operand must have 2 axes");
    };
    let diagonal = call.int("k")?;
    let element =
        |index: usize| i64::from((index % columns) as i64 - (index / columns) as i64 == diagonal);
    out.filled((0..rows * columns).map(element).collect())
}

/// Numbers in 0..1 that depend only on `seed`. They are not those that a runtime would draw.
fn draws(call: &Call<Fact>) -> impl FnMut() -> f64 + use<> {
    let mut generator = fastrand::Rng::with_seed(call.float("seed").unwrap_or(0.0).to_bits());
    move || generator.f64()
}

fn normal(call: &Call<Fact>, out: &Expected) -> Results {
    let (mean, scale, mut draw) = (call.float("mean")?, call.float("scale")?, draws(call));
    let box_muller =
        |_| mean + scale * (-2.0 * libm::log(1.0 - draw())).sqrt() * libm::cos(TAU * draw());
    out.filled((0..checked_size(&out.shape)?).map(box_muller).collect())
}

fn uniform(call: &Call<Fact>, out: &Expected) -> Results {
    let (low, high, mut draw) = (call.float("low")?, call.float("high")?, draws(call));
    out.filled(
        (0..checked_size(&out.shape)?)
            .map(|_| low + (high - low) * draw())
            .collect(),
    )
}

fn bernoulli(call: &Call<Fact>, out: &Expected) -> Results {
    let mut draw = draws(call);
    out.filled(
        call.floats(0)?
            .iter()
            .map(|&chance| i64::from(draw() < chance))
            .collect(),
    )
}

fn may_train(call: &Call<Fact>) -> bool {
    !matches!(call.int_or("training_mode", 0), Ok(0))
}

fn dropout(call: &Call<Fact>, out: &Expected) -> Results {
    ensure_supported!(
        !may_train(call),
        "the evaluator does not support `training_mode`"
    );
    let mut results = vec![call.tensor(0)?.clone()];
    // Before opset 12 the mask's contents outside training were not specified.
    if call.opset >= 12 {
        results.push(movement::broadcast(
            &Tensor::from_bools(&[], [true])?,
            &out.shape,
        )?);
    }
    Ok(results)
}
