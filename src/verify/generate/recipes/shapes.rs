//! Operators that rearrange or describe a shape.

use super::{Content, Requirement, Site, signed};
use crate::error::Result;
use crate::ir::{DType, Tensor};
use crate::verify::generate::{Chooser, extents_in};

pub fn transpose(site: &mut Site) -> Result<()> {
    let foreseen = site.foreseen("perm");
    let (least, most) = match (&foreseen, site.want.is_firm) {
        (Some(perm), _) => (perm.len(), perm.len()),
        (None, true) => (0, 8),
        (None, false) => (2, 8),
    };
    let result = site.shape_of_rank(least, most);
    let mut perm = signed(&order(site.chooser(), result.len()));
    perm = foreseen.unwrap_or(perm);
    let source = |axis| {
        perm.iter()
            .position(|&own| own == axis as i64)
            .unwrap_or(axis)
    };
    let x = site.first((0..result.len()).map(|axis| result[source(axis)]).collect())?;
    if x.shape.len() != perm.len() {
        perm = signed(&order(site.chooser(), x.shape.len()));
    }
    site.ints("perm", perm).map(drop)
}

/// Any order of the axes. Models mostly swap two and keep the rest, which among many axes chance
/// would seldom do.
fn order(chooser: &mut Chooser, rank: usize) -> Vec<usize> {
    let (any, kind) = (chooser.permutation(rank), chooser.below(6));
    let swapped = match (kind, rank) {
        (3, 5..) => [any[0], any[1]],
        (4 | 5, 5..) => [rank - 2, rank - 1],
        _ => return any,
    };
    let mut order: Vec<_> = (0..rank).collect();
    order.swap(swapped[0], swapped[1]);
    order
}

/// Another shape with as many elements: axes are merged, split, inserted, dropped or swapped.
fn regrouped(chooser: &mut Chooser, shape: &[usize]) -> Vec<usize> {
    let mut shape = shape.to_vec();
    let steps = chooser.pick(&[0, 1, 1, 1, 2, 2, 3]);
    chooser.list(steps, |chooser, _| {
        let (step, at) = (chooser.below(6), chooser.below(shape.len() + 1));
        match (step, &shape[at..]) {
            (0 | 1, &[a, b, ..]) => drop(shape.splice(at..at + 2, [a * b])),
            (2 | 3, &[extent @ (2..), ..]) => {
                let factors: Vec<_> = (2..=extent).filter(|factor| extent % factor == 0).collect();
                let factor = chooser.pick(&factors);
                shape.splice(at..=at, [factor, extent / factor]);
            }
            (4, [_, _, ..]) => shape.swap(at, at + 1),
            (_, [1, ..]) => drop(shape.remove(at)),
            _ => shape.insert(at, 1),
        }
    });
    shape
}

pub fn reshape(site: &mut Site) -> Result<()> {
    let mut result = site.want.shape.clone();
    if let Some(given) = site.foreseen("shape") {
        let free = site.extents(given.len());
        let extent = |(&given, free): (&i64, usize)| {
            if given > 0 {
                given.min(1024) as usize
            } else {
                free
            }
        };
        result = given.iter().take(6).zip(free).map(extent).collect();
    }
    let before = match result[..] {
        // Models take neighbours in pairs, which chance would seldom do.
        [.., width] if width % 2 == 0 && site.chooser().one_in(6) => {
            [&result[..result.len() - 1], &[width / 2, 2]].concat()
        }
        _ => regrouped(site.chooser(), &result),
    };
    let x = site.first(before)?;
    let fits =
        |shape: &Vec<usize>| crate::ops::checked_size(shape).ok() == Some(x.shape.iter().product());
    let (other, strays) = (
        regrouped(site.chooser(), &x.shape),
        site.chooser().one_in(3),
    );
    if !fits(&result) || strays && !site.want.is_firm {
        result = other;
    }
    result = site.result_shape.take().filter(fits).unwrap_or(result);
    let mut written = signed(&result);
    let allows_zero = site.chooser().one_in(5) || result.contains(&0);
    let allows_zero = site.int("allowzero", allows_zero.into())? == Some(1);
    let copies = site
        .chooser()
        .list(result.len(), |chooser, _| chooser.one_in(3));
    for (axis, copies) in copies.into_iter().enumerate() {
        if copies && !allows_zero && x.shape.get(axis) == result.get(axis) {
            written[axis] = 0;
        }
    }
    if let Some(inferred) = written.get_mut(site.chooser().below(2 * result.len())) {
        *inferred = -1;
    }
    site.ints("shape", written).map(drop)
}

pub fn flatten(site: &mut Site) -> Result<()> {
    let (shape, axis) = match site.want.shape[..] {
        [rows, columns] if site.want.is_firm => {
            let front = regrouped(site.chooser(), &[rows]);
            let axis = front.len();
            (
                [front, regrouped(site.chooser(), &[columns])].concat(),
                Some(axis),
            )
        }
        _ => (site.want.shape.clone(), None),
    };
    let rank = site.first(shape)?.shape.len();
    let axis = axis.unwrap_or(site.chooser().below(rank + 1));
    site.int("axis", axis as i64).map(drop)
}

/// A set of axes, often a run or the last ones.
pub fn some_axes(site: &mut Site, rank: usize) -> Vec<i64> {
    let (kind, from) = (site.chooser().below(6), site.chooser().below(rank));
    let picked = site.chooser().list(rank, |chooser, _| chooser.one_in(2));
    let is_member = |&axis: &usize| match kind {
        0 | 1 => axis == from,
        2 => axis + 1 == rank,
        3 => axis >= from,
        _ => axis == from || picked[axis],
    };
    let shift = if site.chooser().one_in(5) && site.opset() >= 11 {
        rank as i64
    } else {
        0
    };
    (0..rank)
        .filter(is_member)
        .map(|axis| axis as i64 - shift)
        .collect()
}

/// The shape with extents of 1 at these axes of the result.
fn with_ones(shape: &[usize], axes: &[i64]) -> Vec<usize> {
    let rank = (shape.len() + axes.len()) as i64;
    let mut extents = shape.iter().copied();
    let is_new = |axis: i64| axes.contains(&axis) || axes.contains(&(axis - rank));
    (0..rank)
        .map(|axis| {
            if is_new(axis) {
                1
            } else {
                extents.next().unwrap_or(1)
            }
        })
        .collect()
}

/// One or two axes of a result that has `rank` others.
fn new_axes(site: &mut Site, rank: usize) -> Vec<i64> {
    let count = site.chooser().pick(&[1, 1, 2]);
    let mut axes = signed(&site.chooser().permutation(rank + count)[..count]);
    axes.sort_unstable();
    site.foreseen("axes").unwrap_or(axes)
}

fn unit_axes(site: &mut Site, shape: &[usize]) -> Vec<i64> {
    let dropped = site
        .chooser()
        .list(shape.len(), |chooser, _| chooser.one_in(3));
    let all = (0..shape.len())
        .filter(|&axis| shape[axis] == 1)
        .enumerate();
    all.filter(|&(nth, axis)| nth == 0 || !dropped[axis])
        .map(|(_, axis)| axis as i64)
        .collect()
}

pub fn squeeze(site: &mut Site) -> Result<()> {
    let mut axes = new_axes(site, site.want.shape.len());
    let shape = with_ones(&site.want.shape, &axes);
    let x = site.operand(
        0,
        Requirement {
            is_firm: true,
            ..site.want.shaped(shape.clone())
        },
    )?;
    if x.shape != shape {
        axes = unit_axes(site, &x.shape);
    }
    let may_omit = site.chooser().one_in(3);
    site.suggest("axes", Tensor::vector(axes), may_omit)
        .map(drop)
}

pub fn unsqueeze(site: &mut Site) -> Result<()> {
    let result = site.want.shape.clone();
    let mut axes = if site.want.is_firm {
        unit_axes(site, &result)
    } else {
        Vec::new()
    };
    let kept = (0..result.len()).filter(|&axis| !axes.contains(&(axis as i64)));
    let shape: Vec<_> = kept.map(|axis| result[axis]).collect();
    let x = site.first(shape.clone())?;
    if axes.is_empty() || x.shape != shape {
        axes = new_axes(site, x.shape.len());
    }
    site.ints("axes", axes).map(drop)
}

pub fn expand(site: &mut Site) -> Result<()> {
    let result = site.want.shape.clone();
    let shape = super::arithmetic::broadcastable(site, &result);
    let x = site.first(shape.clone())?;
    let to = match x.shape == shape && !site.chooser().one_in(4) {
        true => result,
        false => super::arithmetic::partner(site, &x.shape),
    };
    site.ints("shape", signed(&to)).map(drop)
}

pub fn tile(site: &mut Site) -> Result<()> {
    let shape = site.shape_of_rank(1, 4);
    let rank = site.first(shape)?.shape.len();
    let repeats = site
        .chooser()
        .list(rank, |chooser, _| chooser.amount(&[1, 1, 2, 3]));
    site.ints("repeats", repeats).map(drop)
}

pub fn shape(site: &mut Site) -> Result<()> {
    let asked = match &site.want.content {
        Content::Exactly(list) => extents_in(list),
        _ => None,
    };
    let (dtype, other) = (site.any_dtype(), site.shape_of_rank(2, 5));
    let x = site.operand(0, Requirement::firm(dtype, asked.clone().unwrap_or(other)))?;
    for name in ["start", "end"] {
        let bound = site.chooser().below(2 * x.shape.len() + 1) as i64 - x.shape.len() as i64;
        asked.iter().for_each(|_| site.omit(name));
        site.suggest(name, Tensor::scalar(bound), true)?;
    }
    Ok(())
}

pub fn constant_of_shape(site: &mut Site) -> Result<()> {
    site.ints("input", signed(&site.want.shape))?;
    let value = Requirement::weight(site.result_dtype, vec![1]).tensor(site.chooser())?;
    let may_omit = site.result_dtype == DType::F32;
    site.suggest("value", value, may_omit).map(drop)
}

pub fn range(site: &mut Site) -> Result<()> {
    let length = site.shape_of_rank(1, 1)[0] as i64;
    let (start, delta) = (
        site.chooser().pick(&[0, 0, 1, -2]),
        site.chooser().pick(&[1, 1, 2, -1]),
    );
    for (slot, number) in [start, start + length * delta, delta]
        .into_iter()
        .enumerate()
    {
        let value = Tensor::from_numbers(site.want.dtype, &[], &[number])?;
        site.operand(slot, Requirement::exactly(value))?;
    }
    Ok(())
}
