//! Operators that reduce, accumulate or rank along axes.

use std::cmp::Ordering;

use super::prelude::*;
use super::unary::TRANSCENDENTAL;
use crate::ops::definition::Evaluate;

const fn reduction(name: &'static str, kernel: Evaluate) -> Definition {
    Definition::new(name, reduced_shape, kernel)
        .normalize(list_axes)
        .safe_if(has_constant_settings)
        .axes(|_| Ok(&[Role::NamesSet("axes")]))
        .averages()
        .tacit(&["noop_with_empty_axes"])
        .work(Work::PerOperand(1.0))
}

/// Reduces each group, a slice of `$T`: `f64` for all floats, so that sums round only once.
macro_rules! reduction {
    ($name:literal, |$group:ident: $T:ident| $body:expr) => {
        reduction($name, |call, out| match out.dtype {
            DType::U64 => {
                type $T = u64;
                reduce::<$T>(call, out, |$group| $body)
            }
            dtype if dtype.is_float() => {
                type $T = f64;
                reduce::<$T>(call, out, |$group| $body)
            }
            _ => {
                type $T = i64;
                reduce::<$T>(call, out, |$group| $body)
            }
        })
    };
}

pub(super) const FAMILY: &[Definition] = &[
    reduction!("ReduceSum", |group: T| sum(group, |x| x))
        .formula(|algebra, call, _| each_group(call, |group| algebra.sum(group)))
        .reach(|_| Reach::Counted)
        .symbolic(|call, _| reduce_dims(call, |all| Dim::sum(all))),
    reduction!("ReduceProd", |group: T| group
        .iter()
        .fold(T::ONE, |product, &x| product.times(x)))
    .formula(|algebra, call, _| {
        each_group(call, |group| match *group {
            [only] => only,
            _ => algebra.compound("product", group, |_| {
                group.iter().fold(Symbol::ONE, |a, &b| a * b)
            }),
        })
    })
    .passes(|_| Care::ALL)
    .reach(|_| Reach::Stretched)
    .symbolic(|call, _| reduce_dims(call, |all| Dim::product(all))),
    reduction!("ReduceMean", |group: T| sum(group, |x| x)
        .over(group.len() as T))
    .formula(|algebra, call, _| each_group(call, |group| algebra.mean(group, group.len()))),
    reduction!("ReduceMax", |group: T| group
        .iter()
        .copied()
        .fold(T::LEAST, T::larger))
    .formula(|algebra, call, _| each_group(call, |group| algebra.largest(group)))
    .passes(|_| Care::ALL),
    reduction!("ReduceMin", |group: T| group
        .iter()
        .copied()
        .fold(T::GREATEST, T::smaller))
    .formula(|algebra, call, _| each_group(call, |group| algebra.smallest(group)))
    .passes(|_| Care::ALL),
    reduction!("ReduceL1", |group: T| sum(group, T::magnitude))
        .formula(statistic)
        .reach(|_| Reach::Counted),
    reduction!("ReduceSumSquare", |group: T| sum(group, |x| x.times(x)))
        .formula(statistic)
        .reach(|_| Reach::Stretched)
        .work(Work::PerOperand(2.0)),
    reduction("ReduceL2", |call, out| {
        reduce::<f64>(call, out, |group| sum(group, |x| x * x).sqrt())
    })
    .formula(statistic)
    .reach(|_| Reach::Counted)
    .work(Work::PerOperand(2.0)),
    reduction("ReduceLogSum", |call, out| {
        reduce(call, out, |group| libm::log(sum(group, |x| x)))
    })
    .formula(statistic)
    .pole()
    .tames(),
    reduction("ReduceLogSumExp", |call, out| {
        reduce(call, out, log_sum_exp)
    })
    .formula(statistic)
    .work(Work::PerOperand(TRANSCENDENTAL)),
    Definition::new("ArgMax", arg_shape, |call, out| arg_best(call, out, true))
        .step()
        .along_axis()
        .axes(|_| Ok(&[Role::Names("axis")]))
        .work(Work::PerOperand(1.0)),
    Definition::new("ArgMin", arg_shape, |call, out| arg_best(call, out, false))
        .step()
        .along_axis()
        .axes(|_| Ok(&[Role::Names("axis")]))
        .work(Work::PerOperand(1.0)),
    Definition::new(
        "CumSum",
        same_shape,
        |call, out| with_wide!(out.dtype, T => accumulate(call, out, T::ZERO, T::plus)),
    )
    .noise(Noise::Kept)
    .reach(|_| Reach::Counted)
    .normalize(cumulative_axis)
    .axes(|_| Ok(&[Role::Names("axis")])),
    Definition::new(
        "CumProd",
        same_shape,
        |call, out| with_wide!(out.dtype, T => accumulate(call, out, T::ONE, T::times)),
    )
    .reach(|_| Reach::Stretched)
    .normalize(cumulative_axis)
    .axes(|_| Ok(&[Role::Names("axis")])),
    Definition::new("TopK", top_shapes, top)
        .step()
        .noise(Noise::Kept)
        .refused_if(asks_too_many)
        .brittle_if(|call, slot| slot == 1 && call.int("K").is_ok_and(|count| count == 0))
        .along_axis()
        .axes(|_| Ok(&[Role::Names("axis")]))
        .work(Work::PerOperand(8.0))
        .complete(list_k),
];

fn sum<T: Arithmetic>(group: &[T], term: fn(T) -> T) -> T {
    group.iter().fold(T::ZERO, |sum, &x| sum.plus(term(x)))
}

pub(super) fn log_sum_exp(group: &[f64]) -> f64 {
    let peak = group.iter().copied().fold(f64::LEAST, f64::larger);
    let shift = if peak.is_finite() { peak } else { 0.0 };
    shift + libm::log(group.iter().map(|x| libm::exp(x - shift)).sum())
}

/// The reduced axes, sorted.
fn reduced_axes(call: &Call<Fact>) -> Attempt<Vec<usize>> {
    let (rank, given) = (call.rank(0)?, call.ints_or("axes", Vec::new())?);
    if given.is_empty() && !call.flag("noop_with_empty_axes")? {
        return Ok((0..rank).collect());
    }
    let mut axes: Vec<_> = given
        .iter()
        .map(|&axis| resolve_axis(axis, rank))
        .collect::<Attempt<_>>()?;
    axes.sort_unstable();
    axes.dedup();
    Ok(axes)
}

fn list_axes(call: &mut Call<Fact>) -> Attempt<()> {
    let axes = reduced_axes(call)?;
    call.set_ints("axes", &axes);
    if !axes.is_empty() {
        call.set_int("noop_with_empty_axes", 0);
    }
    Ok(())
}

fn without(call: &Call<Fact>, axes: &[usize]) -> Attempt<Shapes> {
    let unit = call.flag("keepdims")?.then(|| Dim::from(1));
    let reduced = |(axis, dim): (usize, &Dim)| {
        if axes.contains(&axis) {
            unit.clone()
        } else {
            Some(dim.clone())
        }
    };
    Ok(vec![
        call.shape(0)?
            .iter()
            .enumerate()
            .filter_map(reduced)
            .collect(),
    ])
}

fn reduced_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    match reduced_axes(call) {
        Err(Stop::Unknown) if call.flag("keepdims")? => Ok(vec![vec![Dim::UNKNOWN; call.rank(0)?]]),
        axes => without(call, &axes?),
    }
}

/// The operand with its groups one after another, and the length of each.
fn grouped(call: &Call<Fact>) -> Attempt<(Tensor, usize)> {
    let (x, axes) = (call.tensor(0)?, reduced_axes(call)?);
    let kept = (0..x.rank()).filter(|axis| !axes.contains(axis));
    let grouped = movement::transposed(x, &kept.chain(axes.iter().copied()).collect::<Vec<_>>())?;
    Ok((grouped, axes.iter().map(|&axis| x.shape()[axis]).product()))
}

fn each_group(call: &Call<Fact>, mut reduce: impl FnMut(&[Symbol]) -> Symbol) -> Symbols {
    let (grouped, length) = grouped(call)?;
    let (symbols, shape) = (
        formula::symbols_of(&grouped)?,
        fixed(&reduced_shape(call)?[0])?,
    );
    let group = |index: usize| reduce(&symbols[index * length..][..length]);
    Ok((0..shape.iter().product()).map(group).collect())
}

/// An uninterpreted function of each group, whose order matters only to rounding.
fn statistic(algebra: &mut Algebra, call: &Call<Fact>, _: &Typed) -> Symbols {
    let function = algebra.function(&call.op.name().name);
    each_group(call, |group| match algebra.is_exact() {
        true => function.of_set(group),
        false => function.of(group),
    })
}

fn reduce<T: Wide>(call: &Call<Fact>, out: &Expected, reduce: fn(&[T]) -> T) -> Results {
    let (grouped, length) = grouped(call)?;
    let values = T::load(&grouped)?;
    // The extremes of an empty group are those of the element type, not of the type computed in.
    let range = out
        .dtype
        .integer_range()
        .or((out.dtype == DType::Bool).then_some((0, 1)));
    let group = |index: usize| match (reduce(&values[index * length..][..length]), range) {
        (value, Some((least, greatest))) if length == 0 => value
            .larger(T::from_f64(least as f64))
            .smaller(T::from_f64(greatest as f64)),
        (value, _) => value,
    };
    out.filled((0..checked_size(&out.shape)?).map(group).collect())
}

fn reduce_dims(call: &Call<Fact>, reduce: fn(&[Dim]) -> Dim) -> Attempt<Vec<Dim>> {
    (reduced_axes(call)?.len() == call.rank(0)?)
        .then_some(())
        .known()?;
    Ok(vec![reduce(&call.get(0).and_then(Fact::dims).known()?)])
}

fn arg_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    without(call, &[call.axis()?])
}

/// The indices of the first `count` elements of each line, ranked; ties go by index.
fn ranked(
    call: &Call<Fact>,
    count: usize,
    descending: bool,
    last_first: bool,
) -> Attempt<Vec<i64>> {
    let (x, axis) = (call.tensor(0)?, call.axis()?);
    require!(
        count <= x.shape()[axis],
        "axis {axis} has fewer than {count} elements"
    );
    let keys: Vec<i128> = match x.dtype() {
        DType::U64 => call.load::<u64>(0)?.iter().map(|&x| x.into()).collect(),
        dtype if dtype.is_float() => {
            let values = x.to_f64s()?;
            require!(
                !values.iter().any(|x| x.is_nan()),
                "the evaluator does not rank NaN, as runtimes differ"
            );
            values
                .iter()
                .map(|x| i128::from(x.abs().to_bits()) * x.signum() as i128)
                .collect()
        }
        _ => x.to_i64s()?.into_iter().map(i128::from).collect(),
    };
    let flip = |ordering: Ordering, reverse| {
        if reverse {
            ordering.reverse()
        } else {
            ordering
        }
    };
    Ok(strided::map_lines(
        &keys,
        x.shape(),
        axis,
        count,
        &mut |line, best| {
            let mut order: Vec<_> = (0..line.len()).collect();
            order.sort_by(|&a, &b| {
                flip(line[a].cmp(&line[b]), descending).then(flip(a.cmp(&b), last_first))
            });
            best.extend(order[..count].iter().map(|&index| index as i64));
        },
    ))
}

fn arg_best(call: &Call<Fact>, out: &Expected, largest: bool) -> Results {
    out.filled(ranked(call, 1, largest, call.flag("select_last_index")?)?)
}

fn top_shapes(call: &Call<Fact>) -> Attempt<Shapes> {
    let mut shape = call.shape(0)?.to_vec();
    shape[call.axis()?] = call.single("K", call.dims("K")?)?;
    Ok(vec![shape; 2])
}

fn asks_too_many(call: &Call<Fact>) -> bool {
    let extent = || -> Attempt<i64> { call.shape(0)?[call.axis()?].as_i64().known() };
    matches!((call.int("K"), extent()), (Ok(count), Ok(extent)) if count > extent)
}

fn top(call: &Call<Fact>, out: &Expected) -> Results {
    let (x, axis) = (call.tensor(0)?, call.axis()?);
    let ((_, extent, inner), count) = (strided::around(x.shape(), axis), out.shape[axis]);
    let indices = ranked(call, count, call.flag("largest")?, false)?;
    let offset = |(position, &index): (usize, &i64)| {
        Some((position / (count * inner) * extent + index as usize) * inner + position % inner)
    };
    let picks: Vec<_> = indices.iter().enumerate().map(offset).collect();
    Ok(vec![
        movement::picked(x, &out.shape, &picks)?,
        Tensor::new(&out.shape, indices)?,
    ])
}

/// As an operand, `K` is a list of one element.
fn list_k(call: &mut Call<Fact>) -> Attempt<()> {
    call.set("K", call.tensor("K")?.reshaped(&[1])?);
    Ok(())
}

fn cumulative_axis(call: &mut Call<Fact>) -> Attempt<()> {
    call.set_int("axis", call.axis()?);
    Ok(())
}

fn accumulate<T: Wide + Default>(
    call: &Call<Fact>,
    out: &Expected,
    identity: T,
    combine: fn(T, T) -> T,
) -> Results {
    let (axis, exclusive, reverse) = (call.axis()?, call.flag("exclusive")?, call.flag("reverse")?);
    out.filled(strided::map_lines(
        &call.load::<T>(0)?,
        &out.shape,
        axis,
        out.shape[axis],
        &mut |line, totals| {
            let mut total = identity;
            for step in 0..line.len() {
                let before = total;
                total = combine(
                    total,
                    line[if reverse { line.len() - 1 - step } else { step }],
                );
                totals.push(if exclusive { before } else { total });
            }
            if reverse {
                totals.reverse();
            }
        },
    ))
}
