//! Operators of detection and signal models. Most have known shapes but no kernels.

use super::prelude::*;
use crate::ops::definition::InferShapes;

const fn shaped(name: &'static str, shapes: InferShapes) -> Definition {
    let mut definition = Definition::opaque(name);
    definition.shapes = Some(shapes);
    definition
}

pub(super) const FAMILY: &[Definition] = &[
    // Opset 20 renamed the modes.
    Definition::new("GridSample", grid_shape, super::grid::sample)
        .flops(8.0)
        .needs(|call, slot| {
            let is_smooth = call.text("mode").is_ok_and(|mode| mode != "nearest");
            Care::STEP.when(slot == 1 && !is_smooth)
        })
        .places(1)
        .portable(|call| call.opset >= 20),
    // Opset 16 shifted the default coordinates by half a pixel.
    shaped("RoiAlign", regions_shape)
        .flops(32.0)
        .needs(|_, slot| Care::STEP.when(slot == 1))
        .portable(|call| call.opset >= 16),
    shaped("NonMaxSuppression", |_| {
        Ok(vec![vec![Dim::UNKNOWN, 3.into()]])
    })
    .step(),
    Definition::opaque("MaxRoiPool").needs(|_, slot| Care::STEP.when(slot == 1)),
    Definition::opaque("Unique").step(),
    shaped("ReverseSequence", same_shape).flops(0.0),
    // Opset 20 changed the default axis.
    Definition::opaque("DFT").portable(|call| call.opset >= 20 || call.has("axis")),
];

fn grid_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let ([batch, channels, ..], [_, spatial @ .., _]) = (call.shape("X")?, call.shape("grid")?)
    else {
        reject!("`X` and `grid` have too few axes");
    };
    Ok(vec![[&[batch.clone(), channels.clone()], spatial].concat()])
}

fn regions_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    let ([_, channels, _, _], [regions, _]) = (call.shape("X")?, call.shape("rois")?) else {
        reject!("`X` must have 4 axes and `rois` 2");
    };
    Ok(vec![vec![
        regions.clone(),
        channels.clone(),
        call.int("output_height")?.into(),
        call.int("output_width")?.into(),
    ]])
}
