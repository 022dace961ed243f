//! How far rounding can move each element of an output.
//!
//! No share of an element suits a sum that cancels, and a share of the largest element lets one mask
//! value hide all others. So the original is run again with a few bits less in each float. An element
//! then moves by as much as its own history allows, in the types that it has passed through.

use std::collections::BTreeSet;

use fastrand::Rng;
use rustc_hash::FxHashSet;

use super::original::Original;
use super::trace::all_nodes;
use crate::error::Result;
use crate::eval::{Datum, Tensors};
use crate::ir::{DType, Graph, Node, Tensor, ValueId};
use crate::ops::{self, Call, Care, Registry};
use crate::verify::compare;

/// How many times the largest movement a difference may be.
const SLACK: f64 = 4.0;
/// The most elements of constants that are copied in order to coarsen them.
const MOST_COPIED: usize = 1 << 24;

/// A float's format, and how much of it a coarse run gives up.
struct Format {
    fraction_bits: u32,
    dropped_bits: u32,
    least_normal: f64,
}

impl Format {
    /// `approx` rules match literals loosely and turn them into attributes, so they leave `f64` no finer than `f32`.
    fn of(dtype: DType, is_approximated: bool) -> Option<Self> {
        let (fraction_bits, dropped_bits, least_normal) = match dtype {
            DType::F64 if is_approximated => (52, 37, f64::MIN_POSITIVE),
            DType::F64 => (52, 12, f64::MIN_POSITIVE),
            DType::F32 => (23, 8, f32::MIN_POSITIVE.into()),
            DType::F16 => (10, 2, half::f16::MIN_POSITIVE.into()),
            DType::BF16 => (7, 2, half::bf16::MIN_POSITIVE.into()),
            _ => return None,
        };
        Some(Self {
            fraction_bits,
            dropped_bits,
            least_normal,
        })
    }

    /// What the last operator's own rounding may do to a finite number.
    fn leeway(&self, number: f64) -> f64 {
        let step = 1.0 / (1u64 << (self.fraction_bits - self.dropped_bits)) as f64;
        SLACK / 2.0 * step * number.abs().max(self.least_normal)
    }
}

/// What coarse runs have done to the elements of one output.
pub struct Noise {
    format: Option<Format>,
    numbers: Vec<f64>,
    /// The largest finite movement of each.
    moved: Vec<f64>,
    /// Whether each has crossed between the finite numbers, the infinite ones and NaN.
    is_borderline: Vec<bool>,
}

impl Noise {
    pub fn new(output: &Tensor, is_approximated: bool) -> Self {
        let numbers = compare::numbers(output).unwrap_or_default();
        Self {
            format: Format::of(output.dtype(), is_approximated),
            moved: vec![0.0; numbers.len()],
            is_borderline: vec![false; numbers.len()],
            numbers,
        }
    }

    pub fn add(&mut self, coarse: &Tensor) {
        let numbers = compare::numbers(coarse).filter(|all| all.len() == self.numbers.len());
        for (at, number) in numbers.into_iter().flatten().enumerate() {
            match compare::distance(self.numbers[at], number) {
                f64::INFINITY => self.is_borderline[at] = true,
                gap => self.moved[at] = self.moved[at].max(gap),
            }
        }
    }

    /// How far the element at a position may be from that of the `result`.
    ///
    /// The result's own noise counts only up to the last bits of 1. That lets an `approx` rule write
    /// `Log(1 + Exp(x))`, and does not let it excuse itself by losing digits.
    pub fn allowed(&self, at: usize, result: &Self) -> f64 {
        let (expected, found) = (self.numbers[at], result.numbers[at]);
        if !(expected.is_finite() && found.is_finite()) {
            return if self.is_borderline[at] {
                f64::INFINITY
            } else {
                0.0
            };
        }
        let leeway = |number| self.format.as_ref().map_or(0.0, |own| own.leeway(number));
        let of_result = leeway(1.0).min(SLACK * result.moved[at]);
        leeway(expected).max(SLACK * self.moved[at]).max(of_result)
    }
}

/// The numbers in a tensor that coarsening leaves alone, besides infinities and NaN.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    /// It is given, not computed, and a whole number may be an exponent.
    Wholes,
    Zeros,
    /// Its zeros come from operands that had none, and so perhaps from underflow.
    Nothing,
}

/// Runs a graph with its floats coarsened, in a way that depends on the seed. Values that reach
/// a step keep their bits, as they must under any rule.
pub fn coarse_run(
    original: &Original,
    given: &Graph,
    inputs: &Tensors,
    seed: u64,
) -> Result<Tensors> {
    let registry = original.optimizer.rules().registry();
    let (mut graph, mut inputs) = (given.clone(), inputs.clone());
    let sensitive = before_steps(given, registry);
    let is_free = |id: &ValueId| !sensitive.contains(id);
    let coarsen = |tensor: &mut Tensor, kept| {
        if let Some(format) = Format::of(tensor.dtype(), original.is_approximated) {
            *tensor = coarsened(tensor, &format, seed, kept);
        }
    };
    for id in given.main.inputs.iter().copied().filter(is_free) {
        let value = &mut graph[id];
        let input = inputs.get_mut(&value.name).or(value.default.as_mut());
        input
            .into_iter()
            .for_each(|tensor| coarsen(tensor, Kept::Wholes));
    }
    for id in small_constants(given).filter(is_free) {
        let constant = graph[id].constant.iter_mut();
        constant.for_each(|tensor| coarsen(tensor, Kept::Wholes));
    }
    let mut probe = |node: &Node, call: Option<&Call<Tensor>>, results: &mut [Datum]| {
        // A conversion rounds as it was asked to, and that is part of the meaning.
        let Some(call) = call.filter(|_| !node.op.name.starts_with("Cast")) else {
            return Ok(());
        };
        let floats = || call.operands().filter(|own| own.dtype().is_float());
        let kept = match floats().next() {
            None => Kept::Wholes,
            _ if floats().any(|own| compare::has(own, |number| number == 0.0)) => Kept::Zeros,
            _ => Kept::Nothing,
        };
        for (id, result) in node.results.iter().zip(results) {
            if let (Some(_), Datum::Tensor(tensor)) = (id.filter(is_free), result) {
                coarsen(tensor, kept);
            }
        }
        Ok(())
    };
    let mut evaluator = original.evaluator().probed_by(&mut probe);
    evaluator.run(&graph, inputs)
}

/// The values that reach a step, and that `approx` rules must therefore leave as they are.
fn before_steps(graph: &Graph, registry: &Registry) -> FxHashSet<ValueId> {
    let cares = ops::cares(
        graph,
        &ops::infer_values(graph, registry).proven(),
        registry,
    );
    let values = graph.value_ids().zip(cares);
    values
        .filter_map(|(id, care)| care.meets(Care::STEP).then_some(id))
        .collect()
}

/// As many constants as may be copied, the smallest first.
fn small_constants(graph: &Graph) -> impl Iterator<Item = ValueId> {
    let read = all_nodes(graph).flat_map(|node| node.operands.iter().flatten());
    let sizes = read.filter_map(|&id| Some((graph[id].constant.as_ref()?.size(), id)));
    BTreeSet::from_iter(sizes)
        .into_iter()
        .scan(0, |copied, (size, id)| {
            *copied += size;
            (*copied <= MOST_COPIED).then_some(id)
        })
}

/// Replaces the last bits of each element by some that follow from the others. So equal numbers stay
/// equal, none overtakes another, and an operator that only moves elements adds no error.
fn coarsened(tensor: &Tensor, format: &Format, seed: u64, kept: Kept) -> Tensor {
    let (dtype, salt) = (tensor.dtype(), Rng::with_seed(seed).u64(..));
    let (dropped, sign) = (format.dropped_bits, 1u64 << (dtype.bits() - 1));
    let (cell, infinity) = (1u64 << dropped, sign - (1 << format.fraction_bits));
    // The cells lie elsewhere in each run, so that no number is always at the edge of one.
    let offset = salt % cell;
    let numbers = (kept == Kept::Wholes)
        .then(|| compare::numbers(tensor))
        .flatten();
    let coarsen = |at: usize, bits: u64| {
        let size = bits & !sign;
        let is_whole = numbers.as_ref().is_some_and(|all| all[at].fract() == 0.0);
        if is_whole || size == 0 && kept == Kept::Zeros || size >= infinity - cell {
            return bits;
        }
        let index = (size + offset) >> dropped;
        let place = Rng::with_seed(index ^ salt).u64(..) & (cell - 1);
        bits & sign | ((index << dropped) + place).saturating_sub(offset)
    };
    let bytes = match dtype.bits() {
        16 => each::<2>(tensor.bytes(), coarsen),
        32 => each::<4>(tensor.bytes(), coarsen),
        _ => each::<8>(tensor.bytes(), coarsen),
    };
    Tensor::from_bytes(dtype, tensor.shape(), bytes.into()).unwrap_or_else(|_| tensor.clone())
}

/// Changes each little-endian word of `WIDTH` bytes.
fn each<const WIDTH: usize>(bytes: &[u8], change: impl Fn(usize, u64) -> u64) -> Vec<u8> {
    let mut changed = bytes.to_vec();
    for (at, element) in changed.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
        let mut word = [0; 8];
        word[..WIDTH].copy_from_slice(element);
        element.copy_from_slice(&change(at, u64::from_le_bytes(word)).to_le_bytes()[..WIDTH]);
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coarsening_keeps_order_and_special_values_and_is_done_after_once() {
        for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
            let ordinary = (-500..500).map(|step| 1.0 + f64::from(step) * 1e-3);
            let numbers: Vec<_> = [f64::NEG_INFINITY, 0.0]
                .into_iter()
                .chain(ordinary)
                .collect();
            let tensor = Tensor::from_numbers(dtype, &[numbers.len()], &numbers).unwrap();
            let format = Format::of(dtype, true).unwrap();
            for seed in 0..8 {
                let coarse = coarsened(&tensor, &format, seed, Kept::Zeros);
                assert_ne!(coarse, tensor);
                assert_eq!(coarsened(&coarse, &format, seed, Kept::Zeros), coarse);
                let (before, after) = (tensor.to_f64s().unwrap(), coarse.to_f64s().unwrap());
                assert!(after.is_sorted() && after[..2] == before[..2]);
                let mut pairs = before.iter().zip(&after).skip(2);
                assert!(pairs.all(|(a, b)| (a - b).abs() <= format.leeway(*a)));
            }
        }
    }
}
