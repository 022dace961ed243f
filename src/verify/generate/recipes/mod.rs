//! What each operator wants in its slots, so that a random call of it is usually well typed.
//!
//! A recipe only makes valid calls likely: inference is the judge. Whatever it leaves undecided,
//! and every slot of an operator that has no recipe, is guessed from the signature.

mod arithmetic;
mod indexing;
mod resampling;
mod sequences;
mod shapes;
mod windows;

use super::site::Site;
use super::{Content, Requirement};
use crate::error::Result;
use crate::ir::Tensor;
use crate::ops::{Arity, SlotKind};

pub fn fill(site: &mut Site) -> Result<()> {
    let op = site.op();
    let is_variadic = op
        .signature()
        .slots
        .first()
        .is_some_and(|slot| slot.arity == Arity::Variadic);
    match &*op.name().name {
        _ if site.slot("group").is_some() => windows::convolution(site),
        _ if site.slot("kernel_shape").is_some() => windows::pool(site),
        _ if site.slot("kernel_w").is_some() => windows::ncnn_pool(site),
        _ if op.meaning().is_some() && !is_variadic => Ok(()),
        "GlobalAveragePool" | "GlobalMaxPool" | "GlobalLpPool" | "LRN" => windows::planes(site),
        "Resize" => resampling::resize(site),
        "GridSample" => resampling::grid_sample(site),
        "DepthToSpace" | "SpaceToDepth" => windows::blocks(site),

        "Transpose" => shapes::transpose(site),
        "Reshape" => shapes::reshape(site),
        "Flatten" => shapes::flatten(site),
        "Squeeze" => shapes::squeeze(site),
        "Unsqueeze" => shapes::unsqueeze(site),
        "Expand" => shapes::expand(site),
        "Tile" => shapes::tile(site),
        "Shape" => shapes::shape(site),
        "ConstantOfShape" => shapes::constant_of_shape(site),
        "Range" => shapes::range(site),

        "Concat" => indexing::concat(site),
        "Split" => indexing::split(site),
        "Slice" => indexing::slice(site),
        "Pad" => indexing::pad(site),
        "Gather" => indexing::gather(site),
        "GatherElements" | "Scatter" | "ScatterElements" => indexing::elements(site),
        "GatherND" | "ScatterND" => indexing::tuples(site),
        "OneHot" => indexing::one_hot(site),
        "TopK" | "CumSum" | "CumProd" | "Trilu" => indexing::with_integer(site),

        "RNN" => sequences::recurrent(site, 1),
        "GRU" => sequences::recurrent(site, 3),
        "LSTM" => sequences::recurrent(site, 4),
        "Attention" => sequences::attention(site),
        "RotaryEmbedding" => sequences::rotary_embedding(site),

        "MatMul" | "MatMulInteger" | "QLinearMatMul" => arithmetic::product(site),
        "Gemm" => arithmetic::gemm(site),
        "Einsum" => arithmetic::einsum(site),
        "BatchNormalization" | "InstanceNormalization" | "GroupNormalization" => {
            arithmetic::per_channel(site)
        }
        "LayerNormalization" | "RMSNormalization" => arithmetic::per_row(site),
        "QuantizeLinear" | "DequantizeLinear" => arithmetic::quantization(site),
        "Cast" | "CastLike" => arithmetic::cast(site),
        "Clip" | "Dropout" => arithmetic::with_scalars(site),
        name if name.starts_with("Reduce") => arithmetic::reduction(site),
        _ if is_variadic => arithmetic::variadic(site),
        _ => arithmetic::elementwise(site),
    }?;
    (0..op.signature().slots.len()).try_for_each(|slot| guess(site, slot))
}

/// Fills a slot that is still undecided.
fn guess(site: &mut Site, slot: usize) -> Result<()> {
    let (signature, opset) = (site.op().signature(), site.opset());
    let own = &signature.slots[slot];
    // These choose a mode that is not inference, or one that the evaluator refuses.
    if [
        "training_mode",
        "seed",
        "stash_type",
        "precision",
        "round_mode",
    ]
    .contains(&&*own.name)
    {
        site.omit(&own.name);
    }
    if site.is_decided(slot) {
        return Ok(());
    }
    let first = site.get(0).map(|made| (made.dtype, made.shape.clone()));
    let (dtype, shape) = first.unwrap_or((site.want.dtype, site.want.shape.clone()));
    let default = signature.default(slot, opset).cloned();
    let value = match (own.kind, &*own.name) {
        (SlotKind::Operand, _) => {
            let last = shape.last().copied().unwrap_or(1);
            let shapes = [
                shape.clone(),
                vec![],
                vec![last],
                vec![shape.get(1).copied().unwrap_or(1)],
                vec![last, site.extent()],
            ];
            let want = match slot {
                0 => site.want.clone(),
                _ => Requirement::weight(site.dtype_for(slot, dtype), site.chooser().pick(&shapes)),
            };
            let content = if want.dtype == dtype {
                Content::Any
            } else {
                Content::Between(0, 1)
            };
            return site.optional(slot, want.holding(content)).map(drop);
        }
        (SlotKind::Int, "axis") => return site.any_axis(shape.len()).map(drop),
        (SlotKind::Ints, "axes") => Tensor::vector(shapes::some_axes(site, shape.len())),
        (SlotKind::Ints, _) => Tensor::vector(
            site.chooser()
                .list(shape.len(), |chooser, _| chooser.pick(&[1i64, 0, 2])),
        ),
        (SlotKind::Int, name) if name == "p" || default.is_none() => {
            Tensor::scalar(site.chooser().amount(&[2, 1, 3]))
        }
        (SlotKind::Int, _) => Tensor::scalar(site.chooser().pick(&[0i64, 1])),
        (SlotKind::Float, "epsilon") => {
            Tensor::scalar(site.chooser().pick(&[1e-5f32, 0.5, 0.01, 1e-12]))
        }
        (SlotKind::Float, _) => site.float(&[1.0, 0.5, 2.0, 0.3, -1.5, 0.0])?,
        (SlotKind::Floats, _) => Tensor::vector(vec![1f32; shape.len()]),
        (SlotKind::Type, _) => Tensor::scalar(site.any_dtype().code()),
        (SlotKind::String, name) => match words(&site.op().name().name, name) {
            [] => default.clone().unwrap_or_else(|| Tensor::string("")),
            words => Tensor::string(site.chooser().pick(words)),
        },
        (SlotKind::Strings | SlotKind::Tensor | SlotKind::Graph, _) => return Ok(()),
    };
    let value = default
        .filter(|_| site.chooser().below(4) == 0)
        .unwrap_or(value);
    site.suggest(&own.name, value, true).map(drop)
}

/// The strings that an attribute may hold.
fn words(op: &str, slot: &str) -> &'static [&'static str] {
    match (op, slot) {
        ("Pad", "mode") => &["constant", "constant", "edge", "reflect", "wrap"],
        ("Resize" | "GridSample", "mode") => &["nearest", "linear", "cubic"],
        ("GridSample", "padding_mode") => &["zeros", "border", "reflection"],
        ("DepthToSpace" | "SpaceToDepth", "mode") => &["DCR", "CRD"],
        ("BitShift", "direction") => &["LEFT", "RIGHT"],
        (_, "approximate") => &["none", "tanh"],
        (_, "reduction") => &["none", "add", "mul", "max", "min"],
        (_, "nearest_mode") => &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"],
        _ => &[],
    }
}

fn signed(extents: &[usize]) -> Vec<i64> {
    extents.iter().map(|&extent| extent as i64).collect()
}
