//! The fused operators of transformers.

use super::matrix::multiply;
use super::normalization::softmax_in_place;
use super::prelude::*;
use super::unary::TRANSCENDENTAL;
use crate::error::ensure_supported;

pub(super) const FAMILY: &[Definition] = &[
    Definition::new("Attention", attention_shapes, attend)
        .work(Work::Counted(|call, _, count| {
            let [query, key, value] = attended_shapes(call)?;
            let products = 2.0 * (count(&query[3..]) + count(&value[3..]));
            Ok(count(&query[..3]) * count(&key[2..3]) * (products + TRANSCENDENTAL + 4.0))
        }))
        .results_with("past_key", 3)
        .sums(),
    Definition::new("RotaryEmbedding", same_shape, rotate).flops(3.0),
];

/// An operand's shape as batch, heads, length and width, into which three axes are divided.
fn headed_shape(call: &Call<Fact>, slot: &str, heads: &str) -> Attempt<[Dim; 4]> {
    match call.shape(slot)? {
        [batch, heads, length, width] => Ok([batch, heads, length, width].map(Dim::clone)),
        [batch, length, hidden] => {
            let count = call.int_or(heads, 0)?;
            require!(
                count > 0 && hidden.as_i64().is_none_or(|hidden| hidden % count == 0),
                "`{heads}` must divide the last extent of `{slot}`"
            );
            Ok([
                batch.clone(),
                count.into(),
                length.clone(),
                hidden.div_floor(&count.into()),
            ])
        }
        _ => reject!("`{slot}` must have 3 or 4 axes"),
    }
}

fn headed(call: &Call<Fact>, slot: &str, heads: &str) -> Attempt<Tensor> {
    let (tensor, shape) = (
        call.tensor(slot)?,
        fixed(&headed_shape(call, slot, heads)?)?,
    );
    checked_size(&shape)?;
    if tensor.rank() == 4 {
        return Ok(tensor.clone());
    }
    movement::transposed(
        &tensor.reshaped(&[shape[0], shape[2], shape[1], shape[3]])?,
        &[0, 2, 1, 3],
    )
}

/// Undoes [`headed`] for the result.
fn unheaded(out: &Expected, shape: &[usize], values: Vec<f64>) -> Attempt<Tensor> {
    let perm = if out.shape.len() == 4 {
        [0, 1, 2, 3]
    } else {
        [0, 2, 1, 3]
    };
    Ok(
        movement::transposed(&f64::store(out.dtype, shape, values)?, &perm)?
            .reshaped(&out.shape)?,
    )
}

/// The shapes of the queries, and of the keys and values with their pasts in front.
fn attended_shapes(call: &Call<Fact>) -> Attempt<[[Dim; 4]; 3]> {
    let with_past = |slot, past| -> Attempt<[Dim; 4]> {
        let mut shape = headed_shape(call, slot, "kv_num_heads")?;
        if call.has(past) {
            require!(call.rank(past)? == 4, "`{past}` must have 4 axes");
            for (axis, (dim, old)) in shape.iter_mut().zip(call.shape(past)?).enumerate() {
                *dim = if axis == 2 {
                    &*dim + old
                } else {
                    agreed(dim, old, "the past and present extents")?
                };
            }
        }
        Ok(shape)
    };
    let (query, key, value) = (
        headed_shape(call, "Q", "q_num_heads")?,
        with_past("K", "past_key")?,
        with_past("V", "past_value")?,
    );
    for (a, b) in key[..3]
        .iter()
        .zip(&value)
        .chain([(&query[0], &key[0]), (&query[3], &key[3])])
    {
        agreed(a, b, "the extents of `Q`, `K` and `V`")?;
    }
    Ok([query, key, value])
}

fn attention_shapes(call: &Call<Fact>) -> Attempt<Shapes> {
    let [[batch, heads, length, _], key, value] = attended_shapes(call)?;
    let scores = vec![batch.clone(), heads.clone(), length.clone(), key[2].clone()];
    let result = match call.rank("Q")? {
        4 => vec![batch, heads, length, value[3].clone()],
        _ => vec![batch, length, &heads * &value[3]],
    };
    Ok(vec![result, key.to_vec(), value.to_vec(), scores])
}

/// Keys or values with their past in front.
fn present(call: &Call<Fact>, slot: &str, past: &str, shape: &[Dim]) -> Attempt<Tensor> {
    let new = headed(call, slot, "kv_num_heads")?;
    let parts: Vec<_> = call.tensor(past).into_iter().chain([&new]).collect();
    movement::joined(&parts, 2, &fixed(shape)?)
}

/// The mask as terms for the scores. One that is shorter than the keys hides the rest of them.
fn mask_terms(call: &Call<Fact>, shape: &[usize; 4]) -> Attempt<Vec<f64>> {
    let size = checked_size(shape)?;
    let Ok(mask) = call.tensor("attn_mask") else {
        return Ok(vec![0.0; size]);
    };
    let covered = mask
        .shape()
        .last()
        .map_or(shape[3], |&own| own.min(shape[3]));
    ensure_supported!(
        covered != 1 || shape[3] == 1,
        "the evaluator does not support a mask of one column, which runtimes pad or broadcast"
    );
    let own = [shape[0], shape[1], shape[2], covered];
    require_broadcasts_to(call, "attn_mask", &own.map(Dim::from))?;
    let given = movement::broadcast(mask, &own)?.to_f64s()?;
    let term = |at: usize| match (at / shape[3], at % shape[3]) {
        (_, key) if key >= covered => f64::NEG_INFINITY,
        (row, key) if mask.dtype() == DType::Bool => libm::log(given[row * covered + key]),
        (row, key) => given[row * covered + key],
    };
    Ok((0..size).map(term).collect())
}

/// What is added to each score: the mask, and negative infinity for each key that lies in the
/// future, outside the window or in the padding.
fn score_bias(call: &Call<Fact>, shape: &[usize; 4]) -> Attempt<Vec<f64>> {
    let [batch, heads, length, keys] = *shape;
    let mut bias = mask_terms(call, shape)?;
    let counts = call.ints("nonpad_kv_seqlen").ok();
    require!(
        counts
            .as_ref()
            .is_none_or(|all| all.len() == batch && !call.has("past_key")),
        "`nonpad_kv_seqlen` must have {batch} elements, and cannot go with `past_key`"
    );
    let past = call.extents("past_key").map_or(0, |past| past[2]);
    let reach = |name| {
        call.int(name)
            .map(|size| (size >= 0).then_some(i128::from(size)))
    };
    let (behind, ahead) = (reach("left_window_size")?, reach("right_window_size")?);
    let ahead = call.flag("is_causal")?.then_some(0).or(ahead);
    for (row, scores) in bias.chunks_exact_mut(keys.max(1)).enumerate() {
        let count = (counts.as_ref()).map(|all| i128::from(all[row / (heads * length)]));
        let first = count.map_or(past as i128, |count| count - length as i128);
        let query = first + (row % length) as i128;
        for (score, key) in scores.iter_mut().zip(0..) {
            if count.is_some_and(|count| key >= count)
                || behind.is_some_and(|reach| query - key > reach)
                || ahead.is_some_and(|reach| key - query > reach)
            {
                *score = f64::NEG_INFINITY;
            }
        }
    }
    Ok(bias)
}

/// One step from the products of queries and keys to the weights of the values.
type Stage<'s> = &'s dyn Fn(&mut [f64]);

/// Softmax, but a query that may attend to nothing gets zeros.
fn share_out(row: &mut [f64]) {
    if row.iter().all(|&score| score == f64::NEG_INFINITY) {
        row.fill(0.0);
    } else {
        softmax_in_place(row);
    }
}

fn attend(call: &Call<Fact>, out: &Expected) -> Results {
    let ([_, key, value], query) = (attended_shapes(call)?, headed(call, "Q", "q_num_heads")?);
    let (key, value) = (
        present(call, "K", "past_key", &key)?,
        present(call, "V", "past_value", &value)?,
    );
    let ([batch, heads, length, width], shared) = (
        <[usize; 4]>::try_from(query.shape()).ok().known()?,
        key.shape()[1],
    );
    require!(
        shared > 0 && heads % shared == 0,
        "{heads} heads of queries cannot share {shared} of keys"
    );
    require!(
        width > 0 || call.has("scale"),
        "heads without elements have no default scale"
    );
    let for_each_head: Vec<_> = (0..heads)
        .map(|head| Some(head / (heads / shared)))
        .collect();
    let keys = movement::transposed(
        &movement::taken(&key, 1, &for_each_head, None)?,
        &[0, 1, 3, 2],
    )?;
    let values = movement::taken(&value, 1, &for_each_head, None)?;

    let shape = [batch, heads, length, key.shape()[2]];
    let bias = score_bias(call, &shape)?;
    let (scale, cap) = (
        call.float("scale").unwrap_or((width as f64).sqrt().recip()),
        call.float("softcap")?,
    );
    let mut scores = multiply(
        &query.to_f64s()?,
        &keys.to_f64s()?,
        (query.shape(), keys.shape()),
        &shape,
    );
    let stages: [Stage; 4] = [
        &|all| all.iter_mut().for_each(|score| *score *= scale),
        &|all| {
            let capped = all.iter_mut().filter(|_| cap > 0.0);
            capped.for_each(|score| *score = cap * libm::tanh(*score / cap));
        },
        &|all| {
            all.iter_mut()
                .zip(&bias)
                .for_each(|(score, term)| *score += term)
        },
        &|all| all.chunks_exact_mut(shape[3].max(1)).for_each(share_out),
    ];
    let (shown_stage, mut shown) = (call.int("qk_matmul_output_mode")?, None);
    for (stage, number) in stages.into_iter().zip(0..) {
        stage(&mut scores);
        if call.results > 3 && number == shown_stage {
            shown = Some(f64::store(out.dtype, &shape, scores.clone())?);
        }
    }
    let result_shape = [batch, heads, length, values.shape()[3]];
    let result = multiply(
        &scores,
        &values.to_f64s()?,
        (&shape, values.shape()),
        &result_shape,
    );
    let results = [unheaded(out, &result_shape, result)?, key, value];
    Ok(results.into_iter().chain(shown).collect())
}

fn rotate(call: &Call<Fact>, out: &Expected) -> Results {
    let x = headed(call, "X", "num_heads")?;
    let [batch, heads, length, width] = <[usize; 4]>::try_from(x.shape()).ok().known()?;
    let rotated = match call.int("rotary_embedding_dim")? {
        0 => width,
        given => usize::try_from(given).unwrap_or(usize::MAX),
    };
    require!(
        rotated <= width && rotated % 2 == 0,
        "cannot rotate {rotated} of {width} elements"
    );
    let half = rotated / 2;
    let table = |slot: &str| -> Attempt<Vec<f64>> {
        let mut table = call.tensor(slot)?.clone();
        if let (true, &[positions, columns]) = (call.has("position_ids"), table.shape()) {
            let row = |id| movement::resolve_index(id, positions).map(Some);
            let rows: Vec<_> = call
                .ints("position_ids")?
                .into_iter()
                .map(row)
                .collect::<Attempt<_>>()?;
            table = movement::taken(&table, 0, &rows, None)?.reshaped(&[batch, length, columns])?;
        }
        require!(
            table.shape() == [batch, length, half],
            "`{slot}` must give {half} numbers for each position"
        );
        Ok(table.to_f64s()?)
    };
    let (cosines, sines, is_interleaved) = (
        table("cos_cache")?,
        table("sin_cache")?,
        call.flag("interleaved")?,
    );
    let mut values = x.to_f64s()?;
    for (row, vector) in values.chunks_exact_mut(width.max(1)).enumerate() {
        let angles = (row / (heads * length) * length + row % length) * half;
        for pair in 0..half {
            let (i, j) = if is_interleaved {
                (2 * pair, 2 * pair + 1)
            } else {
                (pair, pair + half)
            };
            let (cosine, sine) = (cosines[angles + pair], sines[angles + pair]);
            (vector[i], vector[j]) = (
                cosine * vector[i] - sine * vector[j],
                sine * vector[i] + cosine * vector[j],
            );
        }
    }
    Ok(vec![unheaded(out, x.shape(), values)?])
}
