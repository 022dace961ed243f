//! Matrix products.

use super::prelude::*;
use crate::kernels::matrix;
use crate::ops::definition::Count;

pub(super) const FAMILY: &[Definition] = &[
    Definition::new(
        "MatMul",
        |call| product_shape(call.shape(0)?, call.shape(1)?),
        product,
    )
    .formula(|algebra, call, typed| {
        product_formula(algebra, call.tensor(0)?, call.tensor(1)?, &typed.out.shape)
    })
    .safe_if(|call| Ok(always_multiply(call.shape(0)?, call.shape(1)?)))
    .work(Work::Counted(WORK))
    .sums(),
    Definition::new(
        "Gemm",
        gemm_shape,
        |call, out| with_wide!(out.dtype, T => gemm::<T>(call, out)),
    )
    .work(Work::Counted(|call, result, count| {
        Ok(2.0 * count(result) * count(&oriented(call, 1)?[..1]))
    }))
    .formula(gemm_formula)
    .safe_if(gemm_always_fits)
    .exported(list_bias)
    .since(|call| match call.shape(0) {
        Ok([_, _]) => 0,
        _ => 29,
    })
    .sums(),
];

pub(super) const WORK: Count = |call, result, count| {
    let summed = call.shape(0)?.last().cloned().known()?;
    Ok(2.0 * count(result) * count(&[summed]))
};

/// The batch axes and the last two. A vector has one of those: its length.
fn matrix_axes<T>(shape: &[T]) -> (&[T], &[T]) {
    shape.split_at(shape.len().saturating_sub(2))
}

pub(super) fn product_shape(a: &[Dim], b: &[Dim]) -> Attempt<Shapes> {
    let ((a_batch, a), (b_batch, b)) = (matrix_axes(a), matrix_axes(b));
    let (Some((a_summed, rows)), Some((b_summed, columns))) = (a.split_last(), b.split_first())
    else {
        reject!("a scalar is not a matrix");
    };
    agreed(a_summed, b_summed, "the extents that are summed over")?;
    Ok(vec![
        [&broadcast_shapes(a_batch, b_batch)?, rows, columns].concat(),
    ])
}

/// ONNX Runtime does not stretch a batch of 1 to one that is empty, so that does not count.
fn always_multiply(a: &[Dim], b: &[Dim]) -> bool {
    let ((a_batch, a), (b_batch, b)) = (matrix_axes(a), matrix_axes(b));
    matches!((a, b), ([_, columns], [rows, _]) if columns.same(rows))
        && (b_batch.is_empty() || always_agree(a_batch, b_batch))
}

fn product(call: &Call<Fact>, out: &Expected) -> Results {
    let shapes = (call.extents(0)?, call.extents(1)?);
    with_wide!(out.dtype, T => {
        out.filled(multiply::<T>(&call.load(0)?, &call.load(1)?, shapes, &out.shape))
    })
}

pub(super) fn multiply<T: Arithmetic>(
    a: &[T],
    b: &[T],
    shapes: (&[usize], &[usize]),
    result: &[usize],
) -> Vec<T> {
    let ((a_batch, a_matrix), (b_batch, b_matrix)) = (matrix_axes(shapes.0), matrix_axes(shapes.1));
    let m = if a_matrix.len() == 2 { a_matrix[0] } else { 1 };
    let (k, n) = (b_matrix[0], b_matrix.get(1).copied().unwrap_or(1));
    let mut sums = vec![T::ZERO; result.iter().product()];
    let [a_indices, b_indices] =
        [a_batch, b_batch].map(|batch| (0..batch.iter().product()).collect::<Vec<usize>>());
    if b_indices.len() == 1 {
        matrix::multiply((a_indices.len() * m, k, n), a, b, &mut sums);
        return sums;
    }
    let batch = &result[..a_batch.len().max(b_batch.len())];
    let pairs = strided::zip(
        (&a_indices, a_batch),
        (&b_indices, b_batch),
        batch,
        |i, j| (i, j),
    );
    for (index, (i, j)) in pairs.into_iter().enumerate() {
        matrix::multiply(
            (m, k, n),
            &a[i * m * k..],
            &b[j * k * n..],
            &mut sums[index * m * n..],
        );
    }
    sums
}

fn product_formula(algebra: &mut Algebra, a: &Tensor, b: &Tensor, result: &[usize]) -> Symbols {
    let ((a_batch, a_matrix), (b_batch, b_matrix)) =
        (matrix_axes(a.shape()), matrix_axes(b.shape()));
    let m = if a_matrix.len() == 2 { a_matrix[0] } else { 1 };
    let (k, n) = (b_matrix[0], b_matrix.get(1).copied().unwrap_or(1));
    let batch = &result[..a_batch.len().max(b_batch.len())];
    let whole = |tensor: &Tensor, own: &[usize], matrix: [usize; 2]| {
        let matrices = tensor.reshaped(&[own, &matrix].concat())?;
        formula::spread(&matrices, &[batch, &matrix].concat())
    };
    let (a, b) = (whole(a, a_batch, [m, k])?, whole(b, b_batch, [k, n])?);
    let element = |at: usize| {
        let (row, column) = (at / n * k, at / (m * n) * k * n + at % n);
        let factors = (0..k).flat_map(|step| [a[row + step], b[column + step * n]]);
        algebra.dot(&Vec::from_iter(factors), Symbol::ZERO)
    };
    Ok((0..result.iter().product()).map(element).collect())
}

fn gemm_formula(algebra: &mut Algebra, call: &Call<Fact>, Typed { out, .. }: &Typed) -> Symbols {
    let operand = |slot| movement::transposed(call.tensor(slot)?, &orientation(call, slot)?);
    let product = product_formula(algebra, &operand(0)?, &operand(1)?, &out.shape)?;
    let alpha = algebra.number(gemm_factor(call, out, "alpha")?);
    let beta = algebra.number(gemm_factor(call, out, "beta")?);
    let element = |(x, c): (Symbol, Symbol)| {
        let is_left_out = c == Symbol::ZERO || beta == Symbol::ZERO;
        let bias = if is_left_out {
            Symbol::ZERO
        } else {
            algebra.affine(c, beta, Symbol::ZERO)
        };
        algebra.affine(x, alpha, bias)
    };
    let bias = call.spread("C", &out.shape, Symbol::ZERO)?;
    Ok(product.into_iter().zip(bias).map(element).collect())
}

fn gemm_factor(call: &Call<Fact>, out: &Expected, name: &str) -> Attempt<f64> {
    let value = call.float(name)?;
    require!(
        out.dtype.is_float() || value.fract() == 0.0,
        "the evaluator does not scale integers by {value}"
    );
    Ok(value)
}

/// The order in which `Gemm` reads an operand's axes.
fn orientation(call: &Call<Fact>, slot: usize) -> Attempt<Vec<usize>> {
    let rank = call.rank(slot)?;
    let takes_any_rank = slot == 0 && call.opset >= 29;
    require!(
        rank == 2 || takes_any_rank,
        "`{}` must have 2 axes, not {rank}",
        call.slot_name(slot)
    );
    let mut perm: Vec<_> = (0..rank).collect();
    if rank >= 2 && call.flag(["transA", "transB"][slot])? {
        perm.swap(rank - 2, rank - 1);
    }
    Ok(perm)
}

fn oriented(call: &Call<Fact>, slot: usize) -> Attempt<Vec<Dim>> {
    match call.shape(slot) {
        Ok(shape) => Ok(orientation(call, slot)?
            .iter()
            .map(|&axis| shape[axis].clone())
            .collect()),
        Err(_) if call.opset < 29 => Ok(vec![Dim::UNKNOWN; 2]),
        Err(stop) => Err(stop),
    }
}

fn gemm_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let shapes = product_shape(&oriented(call, 0)?, &oriented(call, 1)?)?;
    require_broadcasts_to(call, "C", &shapes[0])?;
    Ok(shapes)
}

fn gemm_always_fits(call: &Call<Fact>) -> Attempt<bool> {
    let result = gemm_shape(call)?.remove(0);
    let bias = if call.has("C") { call.shape("C")? } else { &[] };
    Ok(always_multiply(&oriented(call, 0)?, &oriented(call, 1)?)
        && (bias.iter().rev().zip(result.iter().rev()))
            .all(|(own, wanted)| own.is(1) || own.same(wanted)))
}

/// Gives a bias that is alike for all rows one element for each column.
fn list_bias(call: &mut Call<Fact>) -> Attempt<()> {
    let (bias, columns) = (call.tensor("C")?, oriented(call, 1)?[1].as_usize().known()?);
    if bias.shape().last().is_none_or(|&last| last == bias.size()) {
        call.set(
            "C",
            movement::broadcast(&bias.reshaped(&[bias.size()])?, &[columns])?,
        );
    }
    Ok(())
}

fn gemm<T: Wide>(call: &Call<Fact>, out: &Expected) -> Results {
    let operand = |slot| movement::transposed(call.tensor(slot)?, &orientation(call, slot)?);
    let factor = |name| gemm_factor(call, out, name).map(T::from_f64);
    let (a, b, alpha, beta) = (operand(0)?, operand(1)?, factor("alpha")?, factor("beta")?);
    let product = multiply::<T>(
        &T::load(&a)?,
        &T::load(&b)?,
        (a.shape(), b.shape()),
        &out.shape,
    );
    if !call.has("C") || beta == T::ZERO {
        return out.filled(product.into_iter().map(|x| alpha.times(x)).collect());
    }
    let bias = (&*call.load::<T>("C")?, call.extents("C")?);
    out.filled(strided::zip(
        (&product, &out.shape),
        bias,
        &out.shape,
        |x, c| alpha.times(x).plus(beta.times(c)),
    ))
}
