//! Operators over the steps of a sequence.

use super::{Content, Requirement, Site};
use crate::error::{Result, ensure};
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

pub fn rotary_embedding(site: &mut Site) -> Result<()> {
    let mut shape = site.shape_of_rank(4, 4);
    shape[3] += shape[3] % 2;
    let x = site.first(shape)?;
    ensure!(
        x.shape.len() == 4,
        "only heads that are split are generated"
    );
    let (tokens, positions) = (vec![x.shape[0], x.shape[2]], site.extent());
    let ids = Requirement::firm(DType::I64, tokens.clone());
    let ids = site.optional(3, ids.holding(Content::Between(0, positions as i64 - 1)))?;
    let mut cache = ids.map_or(tokens, |_| vec![positions]);
    let pairs = site.chooser().below(x.shape[3] / 2) as i64;
    let rotated = site
        .int("rotary_embedding_dim", 2 * pairs)?
        .filter(|&some| some > 0);
    cache.push(rotated.map_or(x.shape[3], |some| some as usize) / 2);
    site.omit("num_heads");
    (1..3).try_for_each(|slot| {
        site.operand(slot, Requirement::weight(x.dtype, cache.clone()))
            .map(drop)
    })
}

pub fn attention(site: &mut Site) -> Result<()> {
    let shape = site.shape_of_rank(4, 4);
    let q = site.operand(0, Requirement::firm(site.want.dtype, shape))?;
    ensure!(
        q.shape.len() == 4,
        "only heads that are split are generated"
    );
    let mut keys = q.shape.clone();
    keys[2] = site.extent();
    (1..3).try_for_each(|slot| {
        site.operand(slot, Requirement::firm(q.dtype, keys.clone()))
            .map(drop)
    })?;
    site.optional(3, Requirement::firm(q.dtype, vec![q.shape[2], keys[2]]))?;
    for slot in &site.op().signature().slots[4..] {
        if !["scale", "is_causal", "softcap"].contains(&&*slot.name) {
            site.omit(&slot.name);
        }
    }
    Ok(())
}
