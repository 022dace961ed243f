//! Operators that read an image between its elements.

use super::{Requirement, Site, signed};
use crate::error::{Result, ensure};
use crate::ir::{DType, Tensor};

const CROP: &str = "tf_crop_and_resize";
const COORDINATES: &str = "coordinate_transformation_mode";

pub fn resize(site: &mut Site) -> Result<()> {
    let shape = site.shape_of_rank(3, 4);
    let x = site.first(shape)?;
    let crops = coordinates(site)?.as_deref() == Some(CROP);
    let mut axes: Vec<_> = (0..x.shape.len()).collect();
    if site.is_open("axes") && site.chooser().one_in(5) {
        let order = site.chooser().permutation(axes.len());
        axes = order.into_iter().filter(|&axis| axis > 0).collect();
        site.ints("axes", signed(&axes))?;
    }
    site.omit("axes");
    let resizes_all = site.chooser().one_in(8);
    let is_resized = |nth: usize| resizes_all || axes[nth] > 1;
    let scales = site.chooser().list(axes.len(), |chooser, nth| {
        let scale = chooser.pick(&[1f32, 2.0, 2.0, 1.5, 0.5, 1.1, 3.0, 0.7]);
        if is_resized(nth) { scale } else { 1.0 }
    });
    let size = |(&axis, scale): (&usize, &f32)| ((x.shape[axis] as f32 * scale) as i64).max(1);
    let sizes = axes.iter().zip(&scales).map(size).collect();
    let by_size = !site.is_mentioned("scales")
        && (site.is_mentioned("sizes") || crops || site.chooser().one_in(2));
    site.omit(if by_size { "scales" } else { "sizes" });
    if crops {
        // The starts and then the ends. Outside 0 to 1 the result is `extrapolation_value`.
        let region = site.chooser().list(2 * axes.len(), |chooser, at| {
            let outward = chooser.pick(&[0f32, 0.5, 0.5, -0.25]);
            let outward = if is_resized(at % axes.len()) {
                outward
            } else {
                0.0
            };
            if at < axes.len() {
                0.0 - outward
            } else {
                1.0 + outward
            }
        });
        site.suggest("roi", Tensor::vector(region), false)?;
    }
    site.omit("roi");
    site.optional(1, Requirement::weight(DType::F32, vec![0]))?;
    if by_size && site.chooser().one_in(4) {
        let policy = site.chooser().pick(&["not_larger", "not_smaller"]);
        site.suggest("keep_aspect_ratio_policy", Tensor::string(policy), false)?;
    }
    site.suggest("scales", Tensor::vector(scales), false)?;
    site.ints("sizes", sizes).map(drop)
}

/// Decides how positions in the result map to those in the operand.
fn coordinates(site: &mut Site) -> Result<Option<String>> {
    let of_opset = match site.opset() {
        11 | 12 => "tf_half_pixel_for_nn",
        19.. => "half_pixel_symmetric",
        _ => "asymmetric",
    };
    let mode = site.chooser().pick(&[
        "half_pixel",
        "asymmetric",
        "align_corners",
        "pytorch_half_pixel",
        of_opset,
        CROP,
        CROP,
    ]);
    site.suggest(COORDINATES, Tensor::string(mode), mode == "half_pixel")?;
    Ok(site.text(COORDINATES))
}

pub fn grid_sample(site: &mut Site) -> Result<()> {
    let rank = site.chooser().pick(&[4, 4, 4, 3, 5]);
    let shape = site.shape_of_rank(rank, rank);
    let x = site.first(shape)?;
    ensure!(x.shape.len() > 2, "GridSample needs spatial axes");
    let axes = x.shape.len() - 2;
    let grid = [&x.shape[..1], &site.extents(axes), &[axes]].concat();
    site.operand(1, Requirement::firm(x.dtype, grid)).map(drop)
}
