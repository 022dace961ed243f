//! Elementwise operators, products, reductions, normalizations and conversions.

use super::{Content, Requirement, Site, shapes};
use crate::error::{Result, ensure};
use crate::ir::{DType, Tensor};

/// A shape that broadcasts to `shape`.
pub fn broadcastable(site: &mut Site, shape: &[usize]) -> Vec<usize> {
    let rank = shape.len();
    let (kind, from) = (site.chooser().below(10), site.chooser().below(rank + 1));
    let kept = site.chooser().pick(&[1, rank.saturating_sub(1), from]);
    let masked = site.chooser().list(rank, |chooser, _| chooser.one_in(2));
    let extent = |axis: usize| match kind {
        3 => 1,
        4..=6 if axis != kept => 1,
        7 | 8 if masked[axis] => 1,
        _ => shape[axis],
    };
    let first = match kind {
        0 => rank,
        1 | 2 | 4 | 7 => 0,
        5 | 6 => kept.min(rank),
        _ => from,
    };
    (first..rank).map(extent).collect()
}

/// A shape that broadcasts against `shape`, and now and then makes the result larger.
pub fn partner(site: &mut Site, shape: &[usize]) -> Vec<usize> {
    let mut wider = shape.to_vec();
    let (kind, extent) = (site.chooser().below(8), site.extent());
    if kind == 6 && !site.want.is_firm {
        wider.insert(0, site.chooser().pick(&[1, extent]));
    }
    if kind == 7 && !site.want.is_firm {
        wider
            .iter_mut()
            .filter(|own| **own == 1)
            .for_each(|own| *own = extent);
    }
    broadcastable(site, &wider)
}

/// What an operand wants beside one that exists.
fn beside(site: &mut Site, dtype: DType, shape: &[usize], is_constrained: bool) -> Requirement {
    let partner = partner(site, shape);
    match is_constrained && !site.chooser().one_in(4) {
        true => Requirement::firm(dtype, shape.to_vec()),
        false => Requirement::weight(dtype, partner),
    }
}

pub fn elementwise(site: &mut Site) -> Result<()> {
    let (op, signature) = (site.op(), site.op().signature());
    let name = &*op.name().name;
    if !matches!(site.want.content, Content::Positive) {
        site.want.content = Content::Any;
    }
    if site.result_dtype == DType::Bool && site.want.dtype == DType::Bool && name == "Equal" {
        site.want.dtype = site.any_dtype();
    }
    if ["Sqrt", "Log", "Pow"].contains(&name) && site.chooser().below(3) == 0 {
        site.want.content = Content::Positive;
    }
    let count = signature.operand_count();
    if count > 3 || !op.can_infer() {
        return Ok(());
    }
    let least_rank = usize::from(site.slot("axis").is_some());
    let mut shape = site.shape_of_rank(least_rank, 8);
    let mut dtype = if name == "Where" {
        site.result_dtype
    } else {
        site.want.dtype
    };
    for (nth, slot) in site.by_freedom(0..count).into_iter().enumerate() {
        let own = site.dtype_for(slot, dtype);
        let mut want = match nth {
            0 => Requirement {
                dtype: own,
                ..site.want.shaped(shape.clone())
            },
            _ => beside(site, own, &shape, site.is_constrained(slot)),
        };
        if slot == 1 && (name == "BitShift" || name == "Pow" && site.chooser().below(3) == 0) {
            want.content = Content::Between(0, 3);
        }
        let Some(made) = site.optional(slot, want)? else {
            continue;
        };
        if nth == 0 || made.shape.iter().product::<usize>() > shape.iter().product() {
            shape = made.shape;
        }
        if own == dtype && !(name == "Pow" && slot == 1) {
            dtype = made.dtype;
        }
    }
    Ok(())
}

pub fn variadic(site: &mut Site) -> Result<()> {
    site.many(|site, made, _| {
        Ok(match made.first() {
            None => site.want.clone(),
            Some(first) => {
                let is_alike = site.chooser().one_in(2);
                beside(site, first.dtype, &first.shape, is_alike)
            }
        })
    })
}

pub fn with_scalars(site: &mut Site) -> Result<()> {
    let x = site.first(site.want.shape.clone())?;
    if site.op().name().is("Dropout") {
        return site
            .optional(1, Requirement::exactly(Tensor::scalar(0.5f32)))
            .map(drop);
    }
    for (slot, usual) in [(1, [0, 0, -1, 2]), (2, [6, 1, 3, -2])] {
        let usual = Tensor::from_numbers(x.dtype, &[], &[site.chooser().pick(&usual)])?;
        let want = match site.chooser().one_in(2) {
            true => Requirement::weight(x.dtype, vec![]),
            false => Requirement::exactly(usual),
        };
        site.optional(slot, want)?;
    }
    Ok(())
}

pub fn cast(site: &mut Site) -> Result<()> {
    let (from, other) = (site.any_dtype(), site.any_dtype());
    let content = match site.want.content {
        Content::Between(..) | Content::Positive => site.want.content.clone(),
        _ => Content::Any,
    };
    site.operand(
        0,
        Requirement {
            dtype: from,
            content,
            ..site.want.clone()
        },
    )?;
    let to = if site.want.is_firm || !site.chooser().one_in(2) {
        site.result_dtype
    } else {
        other
    };
    site.int("to", to.code())?;
    site.slot("target_type").map_or(Ok(()), |slot| {
        site.operand(slot, Requirement::firm(to, vec![1])).map(drop)
    })
}

pub fn reduction(site: &mut Site) -> Result<()> {
    let foreseen = site.foreseen("axes").unwrap_or_default();
    let least = foreseen
        .iter()
        .map(|&axis| axis.max(-1 - axis).min(7) as usize + 1)
        .max();
    let shape = site.shape_of_rank(least.unwrap_or(1), 8);
    let rank = site.first(shape)?.shape.len();
    let mut axes = shapes::some_axes(site, rank);
    if site.opset() >= 18 && site.chooser().one_in(12) {
        axes.clear();
    }
    let keeps = site.chooser().pick(&[1, 1, 0]);
    site.int("keepdims", keeps)?;
    site.suggest("axes", Tensor::vector(axes), true).map(drop)
}

pub fn product(site: &mut Site) -> Result<()> {
    let second = second_factor(site);
    let result = site.shape_of_rank(1, 4);
    let (inner, columns) = (site.extent(), result[result.len() - 1]);
    let batch = &result[..result.len().saturating_sub(2)];
    let mut left = [&result[..result.len() - 1], &[inner]].concat();
    let (kind, mut dtype) = (site.chooser().below(8), site.want.dtype);
    let right_of = |site: &mut Site, batch: &[usize], inner: usize| match kind {
        7 if !site.want.is_firm => vec![inner],
        5 | 6 => [&partner(site, batch)[..], &[inner, columns]].concat(),
        4 => [batch, &[inner, columns]].concat(),
        _ => vec![inner, columns],
    };
    if site.by_freedom([0, second])[0] == second {
        let want = Requirement::loose(dtype, right_of(site, batch, inner));
        let b = site.operand(
            second,
            Requirement {
                is_firm: site.want.is_firm,
                ..want
            },
        )?;
        ensure!(!b.shape.is_empty(), "a product needs an axis");
        let at = b.shape.len().saturating_sub(2);
        if at > 0 {
            left = [&b.shape[..at], &[site.extent(), 0]].concat();
        }
        left.last_mut()
            .into_iter()
            .for_each(|last| *last = b.shape[at]);
        (dtype, site.want.is_firm) = (b.dtype, true);
    }
    let a = site.operand(
        0,
        Requirement {
            dtype,
            ..site.want.shaped(left)
        },
    )?;
    let inner = a.shape.last().copied().unwrap_or(1);
    let right = right_of(site, &a.shape[..a.shape.len().saturating_sub(2)], inner);
    site.operand(second, Requirement::weight(a.dtype, right))?;
    quantization_parameters(site, a.dtype)
}

/// The slot of a product's or a convolution's second factor.
pub fn second_factor(site: &Site) -> usize {
    if site.op().name().name.starts_with("QLinear") {
        3
    } else {
        1
    }
}

/// One scale and one zero point for each tensor of an integer product that takes them.
pub fn quantization_parameters(site: &mut Site, integer: DType) -> Result<()> {
    for (slot, own) in site.op().signature().slots.iter().enumerate() {
        if own.name.ends_with("_scale") {
            site.operand(
                slot,
                Requirement::weight(DType::F32, vec![]).holding(Content::Positive),
            )?;
        } else if own.name.ends_with("_zero_point") {
            site.optional(slot, Requirement::weight(integer, vec![]))?;
        }
    }
    Ok(())
}

pub fn gemm(site: &mut Site) -> Result<()> {
    let (result, inner) = (site.shape_of_rank(2, 2), site.extent());
    let (flips_a, flips_b) = (site.flag("transA")?, site.flag("transB")?);
    let flipped = |flips: bool, a: usize, b: usize| if flips { vec![b, a] } else { vec![a, b] };
    let a = site.operand(
        0,
        Requirement::firm(site.want.dtype, flipped(flips_a, result[0], inner)),
    )?;
    ensure!(a.shape.len() == 2, "Gemm needs a matrix");
    let a_shape = flipped(flips_a, a.shape[0], a.shape[1]);
    let b = site.operand(
        1,
        Requirement::weight(a.dtype, flipped(flips_b, a_shape[1], result[1])),
    )?;
    let columns = b.shape.get(usize::from(!flips_b)).copied().unwrap_or(1);
    let bias = broadcastable(site, &[a_shape[0], columns]);
    site.optional(2, Requirement::weight(a.dtype, bias))
        .map(drop)
}

pub fn einsum(site: &mut Site) -> Result<()> {
    const EQUATIONS: [&str; 14] = [
        "ij->ji",
        "ij,jk->ik",
        "bij,bjk->bik",
        "bij,bkj->bik",
        "ij,ij->i",
        "ijk->ki",
        "...ij->...j",
        "i,j",
        "i,i",
        "ijk,kl->li",
        "bhqd,bkhd->hbkq",
        "...ij,...jk",
        "ijk,kjl->li",
        "ij,jk,kl->il",
    ];
    let suggested = Tensor::string(site.chooser().pick(&EQUATIONS));
    site.suggest("equation", suggested, false)?;
    let equation = site
        .text("equation")
        .unwrap_or_default()
        .replace("...", "z");
    let terms: Vec<_> = equation
        .split("->")
        .take(1)
        .flat_map(|left| left.split(','))
        .collect();
    let extents = site.extents(26);
    site.many(|site, made, _| {
        let letters = terms
            .get(made.len())
            .unwrap_or(&"")
            .bytes()
            .filter(u8::is_ascii_alphabetic);
        let shape = letters.map(|letter| extents[usize::from(letter % 32) - 1]);
        Ok(Requirement::firm(site.want.dtype, shape.collect()))
    })
}

pub fn per_channel(site: &mut Site) -> Result<()> {
    let least = if site.op().name().is("BatchNormalization") {
        2
    } else {
        3
    };
    let shape = site.shape_of_rank(least, 5);
    let x = site.first(shape)?;
    let channels = x.shape.get(1).copied().unwrap_or(1);
    for slot in 1..site.op().signature().operand_count() {
        let content = if slot == 4 {
            Content::Positive
        } else {
            Content::Any
        };
        site.operand(
            slot,
            Requirement::weight(x.dtype, vec![channels]).holding(content),
        )?;
    }
    let groups = site.chooser().pick(&[1, channels as i64, 2]);
    site.int("num_groups", groups).map(drop)
}

pub fn per_row(site: &mut Site) -> Result<()> {
    let shape = site.shape_of_rank(1, 5);
    let x = site.first(shape)?;
    let rank = x.shape.len();
    let from_end = site.chooser().below(rank).min(site.chooser().below(rank));
    let row = x.shape[site.axis(rank.saturating_sub(from_end + 1), rank)?..].to_vec();
    for slot in 1..3 {
        let shape = if site.chooser().one_in(5) {
            broadcastable(site, &row)
        } else {
            row.clone()
        };
        if slot < site.op().signature().operand_count() {
            site.optional(slot, Requirement::weight(x.dtype, shape))?;
        }
    }
    Ok(())
}

pub fn quantization(site: &mut Site) -> Result<()> {
    use DType::{F16, F32, I4, I8, I16, I32, U8};
    let quantizes = site.op().name().is("QuantizeLinear");
    let (asked, own) = (
        site.result_dtype,
        site.chooser().pick(&[U8, I8, U8, I8, I16, I4, I32]),
    );
    let integer = if quantizes && asked.is_integer() && asked.bits() < 32 {
        asked
    } else {
        own
    };
    let float = if asked == F16 { F16 } else { F32 };
    let dtype = if quantizes { float } else { integer };
    let x = site.operand(
        0,
        Requirement {
            dtype,
            content: Content::Any,
            ..site.want.clone()
        },
    )?;
    let (float, integer) = if quantizes {
        (x.dtype, integer)
    } else {
        (float, x.dtype)
    };
    let kind = if x.shape.is_empty() {
        0
    } else {
        site.chooser().below(8)
    };
    let suggested = site.chooser().below(x.shape.len());
    let mut shape = match (kind, site.axis(suggested, x.shape.len()).ok()) {
        (2, _) => vec![1],
        (3..7, Some(axis)) => vec![x.shape[axis]],
        (7, Some(axis)) if site.is_open("block_size") => {
            let mut shape = x.shape.clone();
            let block = site.int("block_size", 2)?.unwrap_or(2).max(1);
            shape[axis] = shape[axis].div_ceil(block as usize);
            shape
        }
        _ => vec![],
    };
    site.int("block_size", 0)?;
    let content = if site.chooser().one_in(6) {
        Content::Any
    } else {
        Content::Positive
    };
    shape = site
        .operand(1, Requirement::weight(float, shape).holding(content))?
        .shape;
    let zero = site.optional(2, Requirement::weight(integer, shape))?;
    let result = if quantizes {
        zero.map_or(integer, |zero| zero.dtype)
    } else {
        float
    };
    let stated = if site.chooser().one_in(4) {
        result.code()
    } else {
        0
    };
    site.int("output_dtype", stated).map(drop)
}
