//! Operators over the steps of a sequence.

use super::{Content, Requirement, Site};
use crate::error::{Result, bail, ensure};
use crate::ir::{DType, Tensor};

/// RNN, GRU and LSTM, which have 1, 3 and 4 `gates`.
pub fn recurrent(site: &mut Site, gates: usize) -> Result<()> {
    let shape = site.shape_of_rank(3, 3);
    let x = site.first(shape)?;
    ensure!(x.shape.len() == 3, "{} needs three axes", site.op());
    let is_batch_first = site.opset() >= 14 && site.flag("layout")?;
    let (steps, batch) = (
        x.shape[usize::from(is_batch_first)],
        x.shape[usize::from(!is_batch_first)],
    );
    let hidden = site.extent();
    let hidden = site
        .int("hidden_size", hidden as i64)?
        .map_or(hidden, |given| given.clamp(0, 64) as usize);
    let direction = site
        .chooser()
        .pick(&["forward", "reverse", "bidirectional"]);
    site.suggest("direction", Tensor::string(direction), true)?;
    let directions = 1 + usize::from(site.text("direction").as_deref() == Some("bidirectional"));
    let weight = |shape: &[usize]| Requirement::weight(x.dtype, [&[directions], shape].concat());
    site.operand(1, weight(&[gates * hidden, x.shape[2]]))?;
    site.operand(2, weight(&[gates * hidden, hidden]))?;
    site.optional(3, weight(&[2 * gates * hidden]))?;
    let lengths = Requirement::firm(DType::I32, vec![batch]);
    site.optional(4, lengths.holding(Content::Between(1, steps as i64)))?;
    let mut state = weight(&[batch, hidden]);
    state.shape.swap(0, usize::from(is_batch_first));
    let others = [
        ("initial_h", state.clone()),
        ("initial_c", state),
        ("P", weight(&[3 * hidden])),
    ];
    for (name, want) in others {
        site.slot(name)
            .map(|slot| site.optional(slot, want))
            .transpose()?;
    }
    let names = site
        .chooser()
        .list(directions * gates.saturating_sub(1).max(1), |chooser, _| {
            chooser.pick(&["Tanh", "Sigmoid", "Relu"]).into()
        });
    site.suggest(
        "activations",
        Tensor::from_strings(&[names.len()], names)?,
        true,
    )?;
    for name in [
        "activation_alpha",
        "activation_beta",
        "clip",
        "input_forget",
        "layout",
    ] {
        site.omit(name);
    }
    Ok(())
}

/// A shape of batch, heads, length and width, or the same with the heads side by side in the last axis.
fn headed([batch, heads, length, width]: [usize; 4], is_split: bool) -> Vec<usize> {
    match is_split {
        true => vec![batch, heads, length, width],
        false => vec![batch, length, heads * width],
    }
}

/// Makes the first operand with 3 or 4 axes, and gives its element type, its shape by heads, and
/// whether it has those as an axis.
fn first_with_heads(
    site: &mut Site,
    attribute: &str,
    width_step: usize,
) -> Result<(DType, [usize; 4], bool)> {
    let wanted = site.shape_of_rank(4, 4);
    let width = wanted[3].next_multiple_of(width_step);
    let is_split = !site.is_open(attribute) || !site.chooser().one_in(3);
    let shape = headed([wanted[0], wanted[1], wanted[2], width], is_split);
    let x = site.operand(0, Requirement::firm(site.want.dtype, shape))?;
    match x.shape[..] {
        [batch, heads, length, width] => {
            site.omit(attribute);
            Ok((x.dtype, [batch, heads, length, width], true))
        }
        [batch, length, hidden] => {
            let heads = site.int(attribute, wanted[1] as i64)?.unwrap_or(1);
            let heads = heads.clamp(1, 1 << 12) as usize;
            Ok((x.dtype, [batch, heads, length, hidden / heads], false))
        }
        _ => bail!("{} needs 3 or 4 axes", site.op()),
    }
}

pub fn rotary_embedding(site: &mut Site) -> Result<()> {
    let (dtype, [batch, _, length, width], _) = first_with_heads(site, "num_heads", 2)?;
    let (tokens, positions) = (vec![batch, length], site.extent());
    let ids = Requirement::firm(DType::I64, tokens.clone());
    let ids = site.optional(3, ids.holding(Content::Between(0, positions as i64 - 1)))?;
    let mut cache = ids.map_or(tokens, |_| vec![positions]);
    let pairs = site.chooser().below(width / 2) as i64;
    let rotated = site
        .int("rotary_embedding_dim", 2 * pairs)?
        .filter(|&some| some > 0);
    cache.push(rotated.map_or(width, |some| some as usize) / 2);
    (1..3).try_for_each(|slot| {
        site.operand(slot, Requirement::weight(dtype, cache.clone()))
            .map(drop)
    })
}

pub fn attention(site: &mut Site) -> Result<()> {
    let (dtype, [batch, heads, length, width], is_split) =
        first_with_heads(site, "q_num_heads", 1)?;
    let halved = if heads % 2 == 0 { heads / 2 } else { heads };
    let shared = site.chooser().pick(&[heads, halved, 1]);
    if !is_split {
        site.int("kv_num_heads", shared as i64)?;
    }
    site.omit("kv_num_heads");
    let (new, old, other_width) = (site.extent(), site.extent(), site.extent());
    let widths = [width, site.chooser().pick(&[width, other_width])];
    let keys = |length, width, is_split| {
        Requirement::firm(dtype, headed([batch, shared, length, width], is_split))
    };
    site.operand(1, keys(new, widths[0], is_split))?;
    site.operand(2, keys(new, widths[1], is_split))?;
    if site.chooser().one_in(2) {
        site.omit("past_key");
    }
    let mut total = new;
    if site.optional(4, keys(old, widths[0], true))?.is_some() {
        site.operand(5, keys(old, widths[1], true))?;
        total += old;
    } else if site.opset() >= 24 {
        let counts = Requirement::firm(DType::I64, vec![batch]);
        site.optional(6, counts.holding(Content::Between(0, new as i64)))?;
    }
    site.omit("past_value");
    site.omit("nonpad_kv_seqlen");
    let mut mask = super::arithmetic::broadcastable(site, &[batch, heads, length]);
    mask.push(total - usize::from(total > 2 && site.chooser().one_in(6)));
    let kind = site.chooser().pick(&[dtype, DType::Bool]);
    site.optional(3, Requirement::weight(kind, mask))?;
    for name in ["left_window_size", "right_window_size"] {
        let size = site.chooser().pick(&[-1i64, 0, 1, 2]);
        let size = if site.opset() >= 25 { size } else { -1 };
        site.suggest(name, Tensor::scalar(size), true)?;
    }
    let stage = site.chooser().below(4) as i64;
    site.int("qk_matmul_output_mode", stage)?;
    let precision = site.chooser().pick(&[DType::F32, DType::F64]).code();
    site.suggest("softmax_precision", Tensor::scalar(precision), true)
        .map(drop)
}
