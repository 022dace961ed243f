//! Finding the distinct elements or slices of a tensor.

use std::cmp::Ordering;

use super::prelude::*;

pub(super) const FAMILY: &[Definition] = &[Definition::new("Unique", unique_shapes, unique)
    .shaped_by_data()
    .optional_results()
    .step()
    .work(Work::PerOperand(16.0))];

/// The distinct slices, where each is first found, which of them each slice is, and their counts.
fn unique_shapes(call: &Call<Fact>) -> Attempt<Shapes> {
    let (mut shape, axis) = match call.has("axis") {
        true => (call.shape(0)?.to_vec(), call.axis()?),
        false => (vec![call.get(0).known()?.ty.size()], 0),
    };
    let slices = std::mem::replace(&mut shape[axis], Dim::UNKNOWN);
    let distinct = vec![Dim::UNKNOWN];
    Ok(vec![shape, distinct.clone(), vec![slices], distinct])
}

fn unique(call: &Call<Fact>, out: &Expected) -> Results {
    let x = call.tensor(0)?;
    let (x, axis) = match call.has("axis") {
        true => (x.clone(), call.axis()?),
        false => (x.reshaped(&[x.size()])?, 0),
    };
    require!(
        x.size() > 0 || x.rank() == 1,
        "the evaluator does not compare empty slices"
    );
    let others = (0..x.rank()).filter(|&other| other != axis);
    let rows = movement::transposed(&x, &Vec::from_iter([axis].into_iter().chain(others)))?;
    let count = x.shape()[axis];
    let mut groups = with_wide!(out.dtype, T => equal_rows(&T::load(&rows)?, count)?);
    if !call.flag("sorted")? {
        groups.sort_unstable_by_key(|group| group[0]);
    }

    let mut inverse = vec![0; count];
    for (group, number) in groups.iter().zip(0i64..) {
        group.iter().for_each(|&row| inverse[row] = number);
    }
    let firsts = Vec::from_iter(groups.iter().map(|group| Some(group[0])));
    Ok(vec![
        movement::taken(&x, axis, &firsts, None)?,
        Tensor::vector(groups.iter().map(|group| group[0] as i64).collect()),
        Tensor::vector(inverse),
        Tensor::vector(groups.iter().map(|group| group.len() as i64).collect()),
    ])
}

/// The positions of each set of equal rows, from the least row to the greatest.
fn equal_rows<T: PartialOrd>(elements: &[T], count: usize) -> Attempt<Vec<Vec<usize>>> {
    require!(
        elements.iter().all(|x| x.partial_cmp(x).is_some()),
        "the evaluator does not order NaN, as runtimes differ"
    );
    let length = elements.len() / count.max(1);
    let row = |position: usize| &elements[position * length..][..length];
    let mut order = Vec::from_iter(0..count);
    order.sort_by(|&a, &b| row(a).partial_cmp(row(b)).unwrap_or(Ordering::Equal));
    let groups = order.chunk_by(|&a, &b| row(a) == row(b));
    Ok(groups.map(<[usize]>::to_vec).collect())
}
