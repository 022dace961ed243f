//! Where a block holds its dynamic extents: in which values, and in the shapes of which tensors.

use std::sync::Arc;

use egg::Id;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::ir::{Dim, Type};
use crate::ops::{Call, Fact, Known};

#[derive(Default)]
pub struct Shapes {
    /// The class that holds each symbolic value.
    pub(super) holders: IndexMap<Fact, Id, FxBuildHasher>,
    /// The first tensor with each dynamic shape, and the first axis with each dynamic extent.
    pub(super) by_shape: FxHashMap<Arc<[Dim]>, Id>,
    pub(super) by_extent: FxHashMap<Dim, (Id, i64)>,
    /// The symbols on which the block would fail if they were zero.
    nonzero: FxHashSet<Dim>,
}

impl Shapes {
    /// Notes that `class` holds the value, and gives the class that held it first.
    pub fn hold(&mut self, fact: &Fact, class: Id) -> Option<Id> {
        let Known::Symbolic(elements) = &fact.value else {
            return None;
        };
        let is_complete = !elements.iter().any(Dim::is_unknown);
        is_complete.then(|| *self.holders.entry(fact.clone()).or_insert(class))
    }

    pub fn holder(&self, fact: &Fact) -> Option<Id> {
        matches!(fact.value, Known::Symbolic(_)).then(|| self.holders.get(fact).copied())?
    }

    /// Notes a tensor whose extents `Shape` could read.
    pub fn see(&mut self, ty: &Type, class: Id) {
        let Type::Tensor(_, Some(shape)) = ty else {
            return;
        };
        if shape.iter().any(|extent| extent.as_i64().is_none())
            && !self.by_shape.contains_key(shape)
        {
            self.by_shape.insert(shape.clone(), class);
            for (extent, axis) in shape
                .iter()
                .zip(0..)
                .filter(|(extent, _)| extent.as_i64().is_none())
            {
                self.by_extent
                    .entry(extent.clone())
                    .or_insert((class, axis));
            }
        }
    }

    /// Notes a reshape to `shape`. One that asks for `-1` fails if another extent is zero, and so
    /// does one for which a zero would copy an extent that is not.
    pub fn see_reshape(&mut self, call: &Call<Fact>, asked: &[Dim], shape: &[Dim]) {
        let infers = asked.iter().any(|extent| extent.is(-1));
        let flag = call.get("allowzero").and_then(Fact::dims);
        let copies = flag.is_none_or(|flag| flag.iter().all(|flag| flag.is(0)));
        let from = call.get(0).and_then(|x| x.ty.shape()).filter(|_| copies);
        for (axis, (asked, extent)) in asked.iter().zip(shape).enumerate() {
            let is_copy_nonzero =
                |from: &[Dim]| from.get(axis).is_none_or(|own| own.bounds().0 > 0);
            if !asked.is(-1) && (infers || from.is_some_and(is_copy_nonzero)) {
                self.nonzero.extend(extent.factors());
            }
        }
    }

    /// Whether `Reshape` gives this extent even if it is zero, for which it copies `own`.
    pub(super) fn survives_copying(&self, extent: &Dim, own: Option<&Dim>) -> bool {
        let shared = own.map_or(Vec::new(), Dim::factors);
        let is_harmless = |factor: &Dim| self.is_nonzero(factor) || shared.contains(factor);
        extent.as_i64().is_some() || extent.factors().iter().all(is_harmless)
    }

    pub(super) fn is_nonzero(&self, extent: &Dim) -> bool {
        extent
            .factors()
            .iter()
            .all(|factor| factor.bounds().0 > 0 || self.nonzero.contains(factor))
    }
}
