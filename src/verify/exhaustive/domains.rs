//! All that each slot of a call may hold within a bound, given the slots before it.
//!
//! Rules see one spelling of a call, so only that one is listed. Inference removes what is ill-formed.

use std::ops::RangeInclusive;

use super::Bound;
use super::instance::Value;
use crate::ir::{DType, Tensor};
use crate::ops::{Arity, Call, Signature, SlotKind};

const CAST_TO: [DType; 7] = {
    use DType::{Bool, F16, F32, F64, I32, I64, U8};
    [F32, F16, F64, I32, I64, U8, Bool]
};

/// The most indices that one gather has.
const MOST_INDICES: usize = 4;

pub enum Domain {
    /// A tensor of any of these types and shapes, with any elements.
    Data(Vec<DType>, Vec<Vec<usize>>),
    Constants(Vec<Tensor>),
    /// The normal form decides the slot, or it changes nothing that a formula covers.
    LeftOut,
    Unknown,
}

/// The slots in an order in which each depends only on earlier ones.
pub fn order(signature: &Signature) -> Vec<usize> {
    let mut slots = Vec::from_iter(0..signature.slots.len());
    let is_variadic = (signature.slots.first()).is_some_and(|slot| slot.arity == Arity::Variadic);
    slots.sort_by_key(|&slot| match &*signature.slots[slot].name {
        "axis" if is_variadic => 0,
        _ if slot == 0 => 1,
        "axis" if signature.slot("block_size").is_none() => 2,
        _ => 3,
    });
    slots
}

/// The slots of one call.
pub struct Domains<'c> {
    pub call: &'c Call<Value>,
    pub bound: Bound,
    /// The element type of the inputs, wherever an operator leaves a choice.
    pub dtype: DType,
    /// The rank of the result, if a shape pattern states it.
    pub result_rank: Option<usize>,
    /// The element type of the result, if the slot that it fills calls for one.
    pub result_dtype: Option<DType>,
}

impl Domains<'_> {
    pub fn of(&self, slot: usize) -> Domain {
        let own = &self.call.op.signature().slots[slot];
        let (op, name) = (&*self.call.op.name().name, &*own.name);
        let shape = self.shape(0);
        let (rank, spatial) = (shape.len(), shape.len().saturating_sub(2));
        let is_convolution = self.has_slot("group");
        let upto = |most: usize| Vec::from_iter(1..=most as i64);
        let lists = match (op, name) {
            (_, "perm") => permutations(rank),
            ("Slice" | "Pad", "axes") => return Domain::LeftOut,
            ("Squeeze", "axes") => subsets((0..rank).filter(|&axis| shape[axis] == 1)).split_off(1),
            ("Unsqueeze", "axes") => {
                let new = |more| {
                    subsets(0..rank + more)
                        .into_iter()
                        .filter(move |own| own.len() == more)
                };
                (1..=self.bound.rank.saturating_sub(rank))
                    .flat_map(new)
                    .collect()
            }
            (_, "axes") => subsets(0..rank),
            ("Reshape", "shape") => self.reshapes(shape.iter().product()),
            ("Expand", "shape") => self
                .shapes(self.result_ranks())
                .iter()
                .map(|own| signed(own))
                .collect(),
            ("Tile", "repeats") => each(rank, |_| vec![1, 2]),
            ("Split", "split") => self.splits(self.along_axis()),
            ("Slice", "starts") => each(rank, |axis| (0..shape[axis].max(1) as i64).collect()),
            ("Slice", "ends") => each(rank, |axis| ends(self.entry("starts", axis), shape[axis])),
            ("Slice", "steps") => each(rank, |axis| {
                steps(self.entry("starts", axis), self.entry("ends", axis))
            }),
            ("Pad", "pads") => each(2 * rank, |_| vec![0, 1, -1]),
            (_, "pads") => each(2 * spatial, |_| vec![0, 1]),
            (_, "kernel_shape") if is_convolution => return Domain::LeftOut,
            (_, "kernel_shape") => each(spatial, |_| upto(self.bound.extent)),
            (_, "strides") => each(spatial, |_| upto(2)),
            (_, "dilations") => each(spatial, |axis| upto(self.kernel(axis).min(2))),
            (_, "output_padding") => each(spatial, |axis| {
                (0..self.entry("strides", axis).max(2)).collect()
            }),
            ("Gather", "indices") => return Domain::Constants(self.indices(self.along_axis())),
            _ => return self.single(slot),
        };
        Domain::Constants(lists.into_iter().map(Tensor::vector).collect())
    }

    /// For a slot that holds no list of integers.
    fn single(&self, slot: usize) -> Domain {
        let own = &self.call.op.signature().slots[slot];
        let (op, name) = (&*self.call.op.name().name, &*own.name);
        let (shape, weights) = (self.shape(0), self.shape(1));
        let is_quantizing = self.has_slot("block_size");
        let words = |all: &[&str]| Domain::Constants(all.iter().map(Tensor::string).collect());
        let integers = match (op, name) {
            (_, "auto_pad" | "output_shape" | "num_outputs" | "allowzero" | "storage_order")
            | (_, "saturate" | "round_mode" | "precision" | "stash_type" | "output_dtype")
            | (_, "training_mode" | "ratio" | "seed" | "momentum" | "block_size") => {
                return Domain::LeftOut;
            }
            ("Pad", "mode") => return words(&["constant", "edge", "reflect", "wrap"]),
            ("DepthToSpace" | "SpaceToDepth", "mode") => return words(&["DCR", "CRD"]),
            (_, "approximate") => return words(&["none", "tanh"]),
            (_, "direction") => return words(&["LEFT", "RIGHT"]),
            (_, "axis") if !self.call.has(0) => 0..self.bound.rank,
            (_, "axis") if is_quantizing && weights.iter().product::<usize>() == 1 => 1..2,
            (_, "axis") => 0..shape.len() + usize::from(op == "Flatten"),
            (_, "noop_with_empty_axes") => {
                let axes = self.call.get("axes").and_then(Value::ints);
                0..1 + usize::from(axes.is_some_and(|axes| axes.is_empty()))
            }
            (_, "group" | "num_groups") => 1..shape.get(1).map_or(1, |channels| channels + 1),
            (_, "blocksize" | "p") => 1..3,
            ("Trilu", "k") => return Domain::Constants([0i64, 1, -1].map(Tensor::scalar).into()),
            (_, "to") => {
                return Domain::Constants(CAST_TO.map(|to| Tensor::scalar(to.code())).into());
            }
            _ => match (own.kind, &own.default) {
                (SlotKind::Operand, _) => {
                    return Domain::Data(self.dtypes(slot), self.operand_shapes(slot));
                }
                (SlotKind::Float, default) => {
                    let other = Tensor::scalar(if name == "epsilon" { 0.5f32 } else { -2.0 });
                    return Domain::Constants(default.iter().cloned().chain([other]).collect());
                }
                (SlotKind::Int, _) if self.call.op.meaning().is_some() => 0..self.bound.extent + 1,
                (SlotKind::Int, Some(_)) => 0..2,
                _ => return Domain::Unknown,
            },
        };
        Domain::Constants(
            integers
                .map(|number| Tensor::scalar(number as i64))
                .collect(),
        )
    }

    fn dtypes(&self, slot: usize) -> Vec<DType> {
        let signature = self.call.op.signature();
        let dtype_of = |slot: usize| self.call.get(slot)?.fact.ty.dtype();
        let allowed = signature.allowed_dtypes(slot, self.call.opset);
        let is_alike = |other: &DType| {
            (other.is_float(), other.is_integer())
                == (self.dtype.is_float(), self.dtype.is_integer())
        };
        let others = [self.dtype].into_iter().chain(CAST_TO).chain([DType::I8]);
        let mut others = others.filter(|dtype| allowed.contains(dtype));
        let passed_on =
            (self.result_dtype).filter(|own| signature.holds_data(0) && allowed.contains(own));
        let chosen = match &*signature.slots[slot].name {
            "target_type" => return CAST_TO.into(),
            _ if allowed.len() == 1 => allowed.first().copied(),
            _ if slot == 0 => dtype_of(0).or(passed_on).or_else(|| others.find(is_alike)),
            _ => signature
                .tied_dtype(slot, dtype_of)
                .or_else(|| others.next()),
        };
        Vec::from_iter(chosen)
    }

    fn operand_shapes(&self, slot: usize) -> Vec<Vec<usize>> {
        let name = &*self.call.op.signature().slots[slot].name;
        let (x, w) = (self.shape(0), self.shape(1));
        let channels = x.get(1).copied().unwrap_or(0);
        let groups = || (1..=channels).filter(move |groups| channels % groups == 0);
        let has_planes =
            self.has_slot("kernel_shape") || self.call.op.name().name.starts_with("Global");
        match (&*self.call.op.name().name, slot) {
            (_, 0) if has_planes => self.shapes(3..=self.bound.rank),
            ("InstanceNormalization" | "GroupNormalization", 0) => self.shapes(3..=self.bound.rank),
            ("Conv" | "ConvTranspose", 1) => {
                let fits = |w: &Vec<usize>| match self.has_slot("output_padding") {
                    true => w[0] == channels,
                    false => groups()
                        .any(|groups| w[1] * groups == channels && w[0].is_multiple_of(groups)),
                };
                self.shapes(x.len().max(3)..=x.len())
                    .into_iter()
                    .filter(fits)
                    .collect()
            }
            ("Conv", 2) if w.len() > 2 => vec![vec![w[0]]],
            ("ConvTranspose", 2) if w.len() > 2 => {
                groups().map(|groups| vec![w[1] * groups]).collect()
            }
            ("Gemm", 0 | 1) => self.shapes(2..=2),
            ("Gemm", 2) => self.shapes(0..=2),
            ("BatchNormalization" | "InstanceNormalization" | "GroupNormalization", 1..) => {
                vec![vec![channels]]
            }
            ("LayerNormalization" | "RMSNormalization", 1..) => {
                let fits = |own: &Vec<usize>| {
                    own.iter()
                        .rev()
                        .zip(x.iter().rev())
                        .all(|(a, b)| *a == 1 || a == b)
                };
                self.shapes(0..=x.len()).into_iter().filter(fits).collect()
            }
            ("Clip" | "Pad" | "CastLike", 1..) => vec![Vec::new()],
            _ if name.ends_with("_scale") => self.shapes(0..=1),
            _ if name.ends_with("_zero_point") => vec![w],
            _ => self.shapes(0..=self.bound.rank),
        }
    }

    /// The shapes of these ranks, the simplest first.
    fn shapes(&self, ranks: RangeInclusive<usize>) -> Vec<Vec<usize>> {
        let ranks = ranks.filter(|&rank| rank <= self.bound.rank);
        ranks
            .flat_map(|rank| each(rank, |_| self.bound.extents().collect()))
            .collect()
    }

    fn result_ranks(&self) -> RangeInclusive<usize> {
        self.result_rank
            .map_or(0..=self.bound.rank, |rank| rank..=rank)
    }

    /// Every shape with so many elements.
    fn reshapes(&self, size: usize) -> Vec<Vec<i64>> {
        fn factorizations(size: usize, count: usize) -> Vec<Vec<i64>> {
            if count == 0 {
                return Vec::from_iter((size == 1).then(Vec::new));
            }
            let after = |last: usize| {
                let fronts = factorizations(size / last, count - 1).into_iter();
                fronts.map(move |front| [front, vec![last as i64]].concat())
            };
            (1..=size)
                .filter(|&last| size.is_multiple_of(last))
                .flat_map(after)
                .collect()
        }
        let ranks = self.result_ranks().filter(|&rank| rank <= self.bound.rank);
        ranks.flat_map(|rank| factorizations(size, rank)).collect()
    }

    fn splits(&self, extent: usize) -> Vec<Vec<i64>> {
        let sizes = |parts| {
            each(parts, |_| {
                (self.bound.least as i64..=extent as i64).collect()
            })
        };
        let all = (1..=self.bound.members()).flat_map(sizes);
        all.filter(|sizes| sizes.iter().sum::<i64>() == extent as i64)
            .collect()
    }

    /// A single index may also count from the end.
    fn indices(&self, extent: usize) -> Vec<Tensor> {
        let tensors = |shape: Vec<usize>| {
            let size: usize = shape.iter().product();
            let least = if size == 1 { -(extent as i64) } else { 0 };
            let count = if size <= MOST_INDICES { usize::MAX } else { 0 };
            let all = each(size.min(MOST_INDICES), |_| (least..extent as i64).collect());
            all.into_iter()
                .take(count)
                .filter_map(move |picks| Tensor::new(&shape, picks).ok())
        };
        self.shapes(0..=2).into_iter().flat_map(tensors).collect()
    }

    fn has_slot(&self, name: &str) -> bool {
        self.call.op.signature().slot(name).is_some()
    }

    fn shape(&self, slot: usize) -> Vec<usize> {
        self.call.get(slot).map(Value::shape).unwrap_or_default()
    }

    fn entry(&self, name: &str, position: usize) -> i64 {
        let list = self.call.get(name).and_then(Value::ints);
        list.and_then(|list| list.get(position).copied())
            .unwrap_or(0)
    }

    fn along_axis(&self) -> usize {
        let shape = self.shape(0);
        let axis = self.entry("axis", 0).rem_euclid(shape.len().max(1) as i64);
        shape.get(axis as usize).copied().unwrap_or(0)
    }

    /// The extent of a window along a spatial axis, if it is decided by now.
    fn kernel(&self, axis: usize) -> usize {
        self.shape(1).get(axis + 2).copied().unwrap_or(2)
    }
}

/// The ends of the slices that start here. One that runs back to the first element has the least integer.
fn ends(start: i64, extent: usize) -> Vec<i64> {
    let back = (-1..start - 1).map(|end| if end < 0 { i64::MIN } else { end });
    let empty = (start == 0).then_some(0);
    (start + 1..=extent as i64)
        .chain(back)
        .chain(empty)
        .collect()
}

/// The steps that take two elements or more, if any does.
fn steps(start: i64, end: i64) -> Vec<i64> {
    let span = end.max(-1) - start;
    let sign = if span < 0 { -1 } else { 1 };
    (1..span.abs().max(2)).map(|step| step * sign).collect()
}

/// Every list of this length whose entry at each position is one of its `options`.
fn each<T: Clone>(length: usize, options: impl Fn(usize) -> Vec<T>) -> Vec<Vec<T>> {
    (0..length)
        .map(options)
        .fold(vec![Vec::new()], |lists, options| {
            let longer = |list: &Vec<T>| {
                Vec::from_iter(
                    options
                        .iter()
                        .map(|last| [&list[..], std::slice::from_ref(last)].concat()),
                )
            };
            lists.iter().flat_map(longer).collect()
        })
}

/// The empty one comes first.
fn subsets(axes: impl Iterator<Item = usize>) -> Vec<Vec<i64>> {
    let axes = Vec::from_iter(axes);
    let choices = each(axes.len(), |position| {
        vec![None, Some(axes[position] as i64)]
    });
    choices
        .into_iter()
        .map(|own| own.into_iter().flatten().collect())
        .collect()
}

fn permutations(rank: usize) -> Vec<Vec<i64>> {
    (0..rank).fold(vec![Vec::new()], |shorter, axis| {
        let insert =
            |(perm, at): (&Vec<i64>, usize)| [&perm[..at], &[axis as i64], &perm[at..]].concat();
        let places = shorter
            .iter()
            .flat_map(|perm| (0..=axis).rev().map(move |at| (perm, at)));
        places.map(insert).collect()
    })
}

fn signed(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&extent| extent as i64).collect()
}
