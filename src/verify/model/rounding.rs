//! How far rounding can move each element of an output.
//!
//! No share of an element suits a sum that cancels, and a share of the largest element lets one mask
//! value hide all others. So the original is run again with a few bits less in each float. An element
//! then moves by as much as its own history allows, in the types that it has passed through.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::original::Original;
use crate::error::Result;
use crate::eval::{Datum, Evaluator, Tensors};
use crate::ir::{DType, Node, Tensor};
use crate::ops::Call;
use crate::verify::compare;

/// How many times the largest movement a difference may be.
const SLACK: f64 = 4.0;
/// The most elements of constants that are copied in order to coarsen them, the smallest first.
const MOST_COPIED: usize = 1 << 24;

/// A float's format, and how much of it a coarse run gives up.
struct Format {
    fraction_bits: u32,
    dropped_bits: u32,
    least_normal: f64,
}

impl Format {
    /// Attributes are `f32`, so `f64` counts as no finer.
    fn of(dtype: DType) -> Option<Self> {
        let (fraction_bits, dropped_bits, least_normal) = match dtype {
            DType::F64 => (52, 37, f64::MIN_POSITIVE),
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
    expected: Vec<f64>,
    /// The largest finite movement of each.
    moved: Vec<f64>,
    /// Whether each has crossed between the finite numbers, the infinite ones and NaN.
    is_borderline: Vec<bool>,
}

impl Noise {
    pub fn new(expected: &Tensor) -> Self {
        let numbers = compare::numbers(expected).unwrap_or_default();
        Self {
            format: Format::of(expected.dtype()),
            moved: vec![0.0; numbers.len()],
            is_borderline: vec![false; numbers.len()],
            expected: numbers,
        }
    }

    pub fn add(&mut self, coarse: &Tensor) {
        let numbers = compare::numbers(coarse).filter(|all| all.len() == self.expected.len());
        for (at, number) in numbers.into_iter().flatten().enumerate() {
            match compare::distance(self.expected[at], number) {
                f64::INFINITY => self.is_borderline[at] = true,
                gap => self.moved[at] = self.moved[at].max(gap),
            }
        }
    }

    /// How far from the expected one the element at a position may be, given that it is `found`.
    pub fn allowed(&self, at: usize, found: f64) -> f64 {
        let expected = self.expected[at];
        if !(expected.is_finite() && found.is_finite()) {
            return if self.is_borderline[at] {
                f64::INFINITY
            } else {
                0.0
            };
        }
        let own = self.format.as_ref().map(|format| format.leeway(expected));
        own.unwrap_or(0.0).max(SLACK * self.moved[at])
    }
}

/// Runs the original with its floats coarsened, in a way that depends on the seed.
///
/// Values that land on a step keep their bits, as they must under any rule. So do the whole numbers
/// among inputs and constants, which may be exponents.
pub fn coarse_run(original: &Original, inputs: &Tensors, seed: u64) -> Result<Tensors> {
    let (mut graph, mut inputs) = (original.graph.clone(), inputs.clone());
    let is_free = |id| !original.sensitive.contains(&id);
    for &id in original.graph.main.inputs.iter().filter(|id| is_free(**id)) {
        let value = &mut graph[id];
        for tensor in inputs
            .get_mut(&value.name)
            .into_iter()
            .chain(&mut value.default)
        {
            *tensor = coarsened(tensor, seed, true);
        }
    }
    let kept: rustc_hash::FxHashSet<_> = original.sensitive.iter().map(|id| id.index()).collect();
    let values = graph.values.iter_mut().enumerate();
    let mut constants: Vec<_> = values
        .filter(|(index, _)| !kept.contains(index))
        .filter_map(|(_, value)| value.constant.as_mut())
        .collect();
    constants.sort_by_key(|constant| constant.size());
    let mut copied = 0;
    for constant in constants {
        copied += constant.size();
        if copied <= MOST_COPIED {
            *constant = coarsened(constant, seed, true);
        }
    }
    let mut probe = |node: &Node, call: Option<&Call<Tensor>>, results: &mut [Datum]| {
        let is_given = call.is_some_and(|call| call.operands().all(|own| !own.dtype().is_float()));
        for (id, result) in node.results.iter().zip(results) {
            if let (Some(_), Datum::Tensor(tensor)) =
                (call.and(*id).filter(|id| is_free(*id)), result)
            {
                *tensor = coarsened(tensor, seed, is_given);
            }
        }
    };
    let mut evaluator = Evaluator::new(original.registry).probed_by(&mut probe);
    evaluator.run(&graph, inputs)
}

/// Replaces the last bits of each element by some that follow from the others. So equal numbers stay
/// equal, none overtakes another, and an operator that only moves elements adds no error.
fn coarsened(tensor: &Tensor, seed: u64, keeps_whole: bool) -> Tensor {
    let Some(format) = Format::of(tensor.dtype()) else {
        return tensor.clone();
    };
    let (cell, sign) = (
        1u64 << format.dropped_bits,
        1u64 << (tensor.dtype().bits() - 1),
    );
    let infinity = sign - (1 << format.fraction_bits);
    let (salt, whole) = (
        FxBuildHasher.hash_one(seed + 1),
        keeps_whole.then(|| compare::numbers(tensor)).flatten(),
    );
    let offset = salt % cell;
    let coarsen = |at: usize, bits: u64| {
        let size = bits & !sign;
        let is_whole = whole.as_ref().is_some_and(|all| all[at].fract() == 0.0);
        if is_whole || size < cell || size >= infinity - cell {
            return bits;
        }
        let index = (size + offset) >> format.dropped_bits;
        let place = fastrand::Rng::with_seed(index ^ salt).u64(..) & (cell - 1);
        bits & sign | ((index << format.dropped_bits) + place - offset)
    };
    let bytes = match tensor.dtype().bits() {
        16 => each::<2>(tensor.bytes(), coarsen),
        32 => each::<4>(tensor.bytes(), coarsen),
        _ => each::<8>(tensor.bytes(), coarsen),
    };
    Tensor::from_bytes(tensor.dtype(), tensor.shape(), bytes.into())
        .unwrap_or_else(|_| tensor.clone())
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
            for seed in 0..8 {
                let coarse = coarsened(&tensor, seed, false);
                assert_ne!(coarse, tensor);
                assert_eq!(coarsened(&coarse, seed, false), coarse);
                let (before, after) = (tensor.to_f64s().unwrap(), coarse.to_f64s().unwrap());
                assert!(after.is_sorted() && after[..2] == before[..2]);
                let format = Format::of(dtype).unwrap();
                let mut pairs = before.iter().zip(&after).skip(2);
                assert!(pairs.all(|(a, b)| (a - b).abs() <= format.leeway(*a)));
            }
        }
    }
}
