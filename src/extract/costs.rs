//! What a node costs. The unit is the time that moving one byte takes; docs/costs.md has the method.

use std::cell::RefCell;

use egg::Id;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::egraph::{Head, Lowered, View, storage};
use crate::ir::{DType, Dim, Type};
use crate::ops::{self, Fact, Op};

/// What it costs to start any operator.
const LAUNCH: f64 = 20_000.0;
/// What is left of an operator's cost once a runtime has fused it into another.
const FUSED: u64 = 5_000;
const PER_FLOP: f64 = 0.5;
/// What a reshape pays for each byte that it only relabels.
const PER_RELABELLED_BYTE: f64 = 1.0 / 64.0;
/// What a byte of a weight costs by being in the file.
const PER_STORED_BYTE: f64 = 0.25;
/// The same for a bias or a scale.
const PER_VECTOR_BYTE: f64 = 1.0 / 64.0;
/// What it costs to change a weight, which may later be quantized: more than any vector costs, and
/// less than any operator, so a weight changes only where that removes work.
const CHANGED_WEIGHT: f64 = 1_100.0;
/// Constants up to this size are free, so that they never decide between two forms.
const FREE_BYTES: usize = 1024;
/// Stand-ins for a dynamic first axis of an input, and for any other dynamic extent.
const NOMINAL_BATCH: f64 = 2.0;
const NOMINAL_EXTENT: f64 = 128.0;

/// Calls that a target runs as one, at the cost of the one with most arithmetic, if all of them are chosen.
pub type Group = SmallVec<[Id; 4]>;

/// What a target says about calls. By default it has them all, at their default costs.
pub trait Costs {
    /// The cost of a call: the one that the target states, or else the default.
    fn cost(&self, prices: &Prices, call: Id) -> f64 {
        prices.default_of(call)
    }

    /// The groups that end in a call.
    fn groups(&self, _: &Prices, _call: Id) -> Vec<Group> {
        Vec::new()
    }

    /// The matches of `avoids` lines that end in a call, each with the number of its line.
    fn avoided(&self, _: View, _call: Id) -> Vec<(usize, Group)> {
        Vec::new()
    }

    /// The calls, ending in this one, that the target cannot run together. Most stand alone.
    fn lacked(&self, _: View, _call: Id) -> Vec<Group> {
        Vec::new()
    }

    fn lacks(&self, view: View, call: Id) -> bool {
        !self.lacked(view, call).is_empty()
    }

    /// The number of the first `lacks` line whose pattern ends in a call.
    fn lacking_line(&self, _: View, _call: Id) -> Option<usize> {
        None
    }

    /// Whether it lacks each call of an operator.
    fn lacks_all(&self, _: &Op) -> bool {
        false
    }

    /// Whether the lowering rule of this name is tried at a call, or without a name whether any is.
    fn lowers(&self, _: View, _call: Id, _rule: Option<&str>) -> bool {
        false
    }

    /// Lets a test have extraction prefer other forms than the cheapest.
    #[cfg(test)]
    fn distorted(&self, _node: Id, cost: u64) -> i128 {
        cost.into()
    }
}

/// A target that has every operator at its default cost.
pub struct Plain;

impl Costs for Plain {}

/// What the nodes of one e-graph cost on a target, as far as that has been asked.
#[derive(Default)]
pub struct PriceList {
    costs: ByNode<u64>,
    works: ByNode<f64>,
}

#[derive(Default)]
struct ByNode<T>(RefCell<Vec<Option<T>>>);

impl<T: Copy> ByNode<T> {
    fn get_or(&self, node: Id, compute: impl FnOnce() -> T) -> T {
        let index = usize::from(node);
        if let Some(&Some(known)) = self.0.borrow().get(index) {
            return known;
        }
        let (value, mut all) = (compute(), self.0.borrow_mut());
        if all.len() <= index {
            all.resize(index + 1, None);
        }
        *all[index].insert(value)
    }
}

impl PriceList {
    pub fn on<'a>(&'a self, view: View<'a>, target: &'a dyn Costs) -> Prices<'a> {
        Prices {
            view,
            target,
            list: self,
        }
    }
}

/// A [`PriceList`] with its target, and its e-graph as that stands between two changes.
pub struct Prices<'a> {
    pub view: View<'a>,
    pub target: &'a dyn Costs,
    list: &'a PriceList,
}

impl Prices<'_> {
    /// The number that stands in for an extent.
    pub fn nominal(&self, extent: &Dim) -> f64 {
        extent.estimate(&|symbol| {
            if self.view.0.analysis.batches.contains(symbol) {
                NOMINAL_BATCH
            } else {
                NOMINAL_EXTENT
            }
        })
    }

    /// A type with the stand-ins in place of its dynamic extents.
    pub fn nominal_type(&self, ty: &Type) -> Type {
        match ty.shape() {
            Some(shape) if shape.iter().any(|extent| extent.as_i64().is_none()) => {
                ty.map_dims(|extent| Dim::from(self.nominal(extent) as i64))
            }
            _ => ty.clone(),
        }
    }

    /// The cost of a node, as it was when first asked for.
    pub fn of(&self, node: Id) -> u64 {
        self.list.costs.get_or(node, || self.compute(node))
    }

    fn compute(&self, node: Id) -> u64 {
        let view = self.view;
        let cost = match view.node(node).head {
            Head::Call { .. } => self.target.cost(self, node),
            Head::Opaque(_) => {
                LAUNCH
                    + view
                        .list(node)
                        .iter()
                        .map(|&read| self.bytes(view.fact(read)))
                        .sum::<f64>()
            }
            Head::Constant(_) | Head::Deferred { .. } => self.of_storing(node),
            Head::Input(_) | Head::Absent | Head::List | Head::Result(_) => 0.0,
        };
        cost as u64
    }

    fn of_storing(&self, node: Id) -> f64 {
        let fact = self.view.fact(node);
        let bytes = storage::bytes(fact)
            .filter(|&bytes| bytes > FREE_BYTES)
            .unwrap_or(0) as f64;
        let is_changed =
            self.view.notes(node).made_by.is_some() && fact.ty.dtype().is_some_and(DType::is_float);
        match storage::is_weight(fact) {
            true => bytes * PER_STORED_BYTE + f64::from(is_changed) * CHANGED_WEIGHT,
            false => bytes * PER_VECTOR_BYTE,
        }
    }

    /// The cost of the lowered block as it stands, its constants included. Notes its fused nodes.
    pub fn of_block(&self, lowered: &Lowered) -> u64 {
        let constants = self.of_constants(lowered);
        self.of_nodes(lowered).fold(constants, u64::saturating_add)
    }

    /// The cost of storing the constants that the block reads.
    pub fn of_constants(&self, lowered: &Lowered) -> u64 {
        let is_stored = |&node: &Id| matches!(self.view.node(node).head, Head::Constant(_));
        let constants = FxHashSet::from_iter(lowered.classes.values().copied().filter(is_stored));
        let costs = constants.into_iter().map(|node| self.of(node));
        costs.fold(0, u64::saturating_add)
    }

    /// The cost of each of the block's nodes, in order. Notes the fused ones.
    pub fn of_nodes(&self, lowered: &Lowered) -> impl Iterator<Item = u64> {
        let calls = || lowered.nodes.iter().map(|(_, node)| *node);
        let fused: FxHashSet<_> = calls()
            .flat_map(|call| self.target.groups(self, call))
            .inspect(|group| {
                group
                    .iter()
                    .for_each(|&call| self.view.notes(call).is_fused.set(true))
            })
            .flat_map(|group| self.passengers(group))
            .collect();
        calls().map(move |node| match self.of(node) {
            cost if fused.contains(&node) => cost - Self::saving(cost),
            cost => cost,
        })
    }

    /// The calls of a group but the one with most arithmetic, into which a runtime fuses them.
    pub fn passengers(&self, mut group: Group) -> Group {
        group.sort_by_cached_key(|&call| (self.work(call) as u64, self.of(call)));
        group.pop();
        group
    }

    /// What a call saves by being fused into another. An infinite cost stays so.
    pub fn saving(cost: u64) -> u64 {
        match cost {
            u64::MAX => 0,
            _ => cost.saturating_sub(FUSED),
        }
    }

    /// The arithmetic of a call, in flops.
    pub fn work(&self, node: Id) -> f64 {
        self.list.works.get_or(node, || self.count_work(node))
    }

    fn count_work(&self, node: Id) -> f64 {
        let Some(call) = self.view.call(node) else {
            return 0.0;
        };
        let (facts, size) = (self.view.facts(&call), |extent: &Dim| self.nominal(extent));
        match call.op.meaning() {
            Some(meaning) => meaning.work(&facts, &size),
            None => ops::work(&facts, &self.results(node), size),
        }
    }

    /// The cost of a call of which the target says nothing.
    pub fn default_of(&self, node: Id) -> f64 {
        let view = self.view;
        let Some(call) = view.call(node) else {
            return 0.0;
        };
        let written: f64 = self.results(node).iter().map(|fact| self.bytes(fact)).sum();
        if call.operands().all(|&operand| view.is_constant(operand)) {
            // A runtime computes it once, when it loads the model.
            LAUNCH
        } else if call.op.is_view() {
            LAUNCH + written * PER_RELABELLED_BYTE
        } else {
            let read: f64 = call
                .operands()
                .map(|&operand| self.bytes(view.fact(operand)))
                .sum();
            LAUNCH + read + written + self.work(node) * PER_FLOP
        }
    }

    pub fn results(&self, node: Id) -> Vec<Fact> {
        match self.view.call(node) {
            Some(call) if call.results > 1 => {
                ops::infer(&self.view.facts(&call)).unwrap_or_default()
            }
            _ => vec![self.view.fact(node).clone()],
        }
    }

    fn bytes(&self, fact: &Fact) -> f64 {
        let elements = fact.ty.shape().map_or(NOMINAL_EXTENT, |shape| {
            shape.iter().map(|extent| self.nominal(extent)).product()
        });
        let bytes = elements * fact.ty.dtype().map_or(32, |dtype| dtype.bits()) as f64 / 8.0;
        // Small integer tensors are shapes and axes, whose spelling should decide nothing.
        if fact.value != ops::Known::Nothing && bytes <= FREE_BYTES as f64 {
            0.0
        } else {
            bytes
        }
    }
}
