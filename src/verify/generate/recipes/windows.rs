//! Operators over the planes of an image.

use super::arithmetic::{quantization_parameters, second_factor};
use super::{Requirement, Site, signed};
use crate::error::{Result, ensure};
use crate::ir::{DType, Tensor};
use crate::verify::generate::Made;

/// The first operand, with room for a window unless the result's shape is firm.
fn image(site: &mut Site, channels: Option<usize>) -> Result<Made> {
    let given = ["kernel_shape", "strides", "dilations"]
        .into_iter()
        .find_map(|name| site.foreseen(name));
    let rank = given
        .map(|list| list.len())
        .or(site.foreseen("pads").map(|pads| pads.len() / 2));
    let mut shape = site.shape_of_rank(rank.unwrap_or(1) + 2, rank.unwrap_or(3) + 2);
    if !site.want.is_firm {
        let is_large = shape.len() > 4 || shape.iter().chain(&channels).any(|&own| own > 100);
        let most = if is_large { 1 } else { 3 };
        let room = site.chooser().below(most + 1);
        shape[0] = shape[0].min(2);
        shape[2..].iter_mut().for_each(|extent| *extent += room);
    }
    shape[1] = channels.unwrap_or(shape[1]);
    let x = site.first(shape)?;
    ensure!(x.shape.len() > 2, "{} needs spatial axes", site.op());
    Ok(x)
}

fn kernel(site: &mut Site, plane: &[usize]) -> Vec<usize> {
    let (kind, is_firm) = (site.chooser().below(6), site.want.is_firm);
    let own = site
        .chooser()
        .list(plane.len(), |chooser, axis| match kind {
            0 => 1,
            1 if !is_firm => plane[axis].max(1),
            _ => (chooser.amount(&[1, 2, 3, 3]) as usize)
                .min(plane[axis].max(1) + usize::from(is_firm)),
        });
    let given = site.foreseen("kernel_shape");
    given.map_or(own, |given| {
        given
            .iter()
            .map(|&extent| extent.clamp(1, 16) as usize)
            .collect()
    })
}

/// Strides, dilations and pads. Where the result's shape is firm, they keep the plane's.
fn window(site: &mut Site, plane: &[usize], kernel: &[usize]) -> Result<()> {
    let (rank, is_firm) = (kernel.len(), site.want.is_firm);
    let is_plain = [(); 3].map(|()| site.chooser().below(3) == 0);
    let strides = site.chooser().list(rank, |chooser, _| {
        if is_firm || is_plain[0] {
            1
        } else {
            chooser.amount(&[1, 2, 2, 3])
        }
    });
    site.suggest("strides", Tensor::vector(strides), true)?;
    let dilations = site.chooser().list(rank, |chooser, axis| {
        let has_room = plane
            .get(axis)
            .is_some_and(|&extent| 2 * kernel[axis] <= extent + 1);
        if has_room && !is_plain[1] {
            chooser.amount(&[1, 1, 2])
        } else {
            1
        }
    });
    let dilations = site
        .suggest("dilations", Tensor::vector(dilations), true)?
        .unwrap_or_default();
    let pads = site.chooser().list(2 * rank, |chooser, at| {
        let axis = at % rank;
        let reach = (kernel[axis] as i64 - 1) * dilations.get(axis).unwrap_or(&1);
        match (is_firm, is_plain[2]) {
            (true, _) => (reach + i64::from(at >= rank)) / 2,
            (_, true) => 0,
            _ => chooser
                .amount(&[0, 1, 1, 2])
                .min(kernel[axis].max(2) as i64 - 1),
        }
    });
    let mode = site
        .chooser()
        .pick(&["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]);
    if site.chooser().one_in(5) && !site.is_mentioned("pads") {
        site.omit("pads");
        site.suggest("auto_pad", Tensor::string(mode), false)?;
    }
    site.omit("auto_pad");
    site.suggest("pads", Tensor::vector(pads), !is_firm)
        .map(drop)
}

pub fn ncnn_pool(site: &mut Site) -> Result<()> {
    let rank = site.chooser().pick(&[4, 4, 4, 3]);
    let shape = site.chooser().list(rank, |chooser, axis| {
        1 + chooser.below(if axis + 2 < rank { 2 } else { 8 })
    });
    site.operand(0, Requirement::loose(DType::F32, shape))?;
    let choices: [(&[&str], &[i64]); _] = [
        (&["pooling_type", "avgpool_count_include_pad"], &[0, 1]),
        (&["global_pooling", "adaptive_pooling"], &[0, 0, 0, 1]),
        (&["pad_mode"], &[0, 1, 2, 3]),
        (
            &["kernel_w", "kernel_h", "stride_w", "stride_h"],
            &[1, 2, 2, 3],
        ),
        (
            &["pad_left", "pad_top", "pad_right", "pad_bottom"],
            &[0, 0, 0, 1, 2],
        ),
        (&["out_w", "out_h"], &[1, 2, 3, -233]),
    ];
    for (names, values) in choices {
        for name in names {
            let value = site.chooser().pick(values);
            site.int(name, value)?;
        }
    }
    Ok(())
}

pub fn convolution(site: &mut Site) -> Result<()> {
    let (asked, channels) = (site.want.shape.get(1).copied(), site.extent().max(1));
    let x = image(site, Some(channels))?;
    let channels = x.shape[1];
    let asked = asked.filter(|_| site.want.is_firm);
    let divides = |group: &usize| channels % group == 0 && asked.is_none_or(|all| all % group == 0);
    let groups: Vec<_> = [1]
        .into_iter()
        .chain((1..=channels).filter(divides))
        .collect();
    let group = site.chooser().pick(&groups) as i64;
    let group = site.int("group", group)?.unwrap_or(1).clamp(1, 64) as usize;
    let filters = asked.unwrap_or(
        group
            * if group > 1 {
                site.chooser().pick(&[1, 2])
            } else {
                site.extent()
            },
    );
    let is_transposed = site.slot("output_padding").is_some();
    let front = match is_transposed {
        true => [channels, filters / group],
        false => [filters, channels / group],
    };
    let shape = [&front[..], &kernel(site, &x.shape[2..])].concat();
    let w = site.operand(second_factor(site), Requirement::weight(x.dtype, shape))?;
    ensure!(
        w.shape.len() == x.shape.len(),
        "the weights have another rank"
    );
    let filters = if is_transposed {
        w.shape[1] * group
    } else {
        w.shape[0]
    };
    quantization_parameters(site, x.dtype)?;
    if let Some(last) = site.op().signature().operand_count().checked_sub(1) {
        let dtype = if x.dtype.is_float() {
            x.dtype
        } else {
            DType::I32
        };
        site.optional(last, Requirement::weight(dtype, vec![filters]))?;
    }
    site.suggest("kernel_shape", Tensor::vector(signed(&w.shape[2..])), true)?;
    window(site, &x.shape[2..], &w.shape[2..])?;
    let strides = site.ints("strides", Vec::new())?.unwrap_or_default();
    let extra = site.chooser().list(x.shape.len() - 2, |chooser, axis| {
        chooser.below(
            strides
                .get(axis)
                .map_or(1, |&stride| stride.clamp(1, 4) as usize),
        ) as i64
    });
    if is_transposed && !site.want.is_firm && site.chooser().one_in(6) {
        let stride = |axis: usize| strides.get(axis).copied().unwrap_or(1);
        let sides = signed(&x.shape[2..]).into_iter().enumerate();
        let sides = sides.map(|(axis, side)| side.saturating_mul(stride(axis)));
        site.ints("output_shape", sides.collect())?;
    }
    site.omit("output_shape");
    site.suggest("output_padding", Tensor::vector(extra), true)
        .map(drop)
}

pub fn pool(site: &mut Site) -> Result<()> {
    let x = image(site, None)?;
    let suggested = signed(&kernel(site, &x.shape[2..]));
    let given = site.ints("kernel_shape", suggested)?.unwrap_or_default();
    let kernel: Vec<_> = given
        .iter()
        .map(|&extent| extent.clamp(1, 16) as usize)
        .collect();
    window(site, &x.shape[2..], &kernel)
}

pub fn planes(site: &mut Site) -> Result<()> {
    site.want.is_firm = false;
    image(site, None).map(drop)
}

pub fn blocks(site: &mut Site) -> Result<()> {
    let mut shape = site.shape_of_rank(4, 4);
    let block = site.chooser().amount(&[1, 2, 2, 2, 3]);
    let block = site.int("blocksize", block)?.unwrap_or(1).clamp(1, 8) as usize;
    match site.op().name().is("DepthToSpace") {
        true => shape[1] *= block * block,
        false => shape[2..].iter_mut().for_each(|extent| *extent *= block),
    }
    site.operand(
        0,
        Requirement {
            is_firm: true,
            ..site.want.shaped(shape)
        },
    )
    .map(drop)
}
