//! Where a block holds its dynamic extents: in which values, and in the shapes of which tensors.

use std::sync::Arc;

use egg::Id;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::ir::{Dim, Tensor, Type};
use crate::ops::{self, Arg, Call, Fact, Known};

#[derive(Default)]
pub struct Shapes {
    /// The class that holds each symbolic value.
    pub(super) holders: IndexMap<Fact, Id, FxBuildHasher>,
    /// The first tensor with each dynamic shape, and the first axis with each dynamic extent.
    pub(super) by_shape: FxHashMap<Arc<[Dim]>, Id>,
    pub(super) by_extent: FxHashMap<Dim, (Id, i64)>,
    /// The symbols on which the block would fail if they were zero.
    nonzero: FxHashSet<Dim>,
    /// The operands of the reshapes whose results are vague because an extent might be zero.
    vague: Vec<Vec<Dim>>,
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

    /// Fills in the extents of a reshape's `result` that are unknown only because a zero would copy.
    pub fn sharpen_reshape(&mut self, call: &Call<Fact>, result: &mut Fact) {
        let is_vague = |shape: &[Dim]| shape.iter().any(Dim::is_unknown);
        let asked = call
            .get(1)
            .filter(|_| result.ty.shape().is_some_and(is_vague));
        let Some(asked) = asked.and_then(Fact::dims) else {
            return;
        };
        if !self.copies_nothing(&asked) {
            return self.vague.push(asked);
        }
        let mut literal = call.clone();
        literal.put("allowzero", Arg::One(Tensor::scalar(1i64).into()));
        if let Ok([sharper]) = ops::infer(&literal).as_deref() {
            result.ty = sharper.ty.clone();
        }
    }

    fn copies_nothing(&self, asked: &[Dim]) -> bool {
        (asked.iter()).all(|extent| extent.is(-1) || self.is_nonzero(extent))
    }

    /// A fresh start that keeps the extents which are not zero, if they would sharpen a reshape.
    pub fn with_hindsight(&self) -> Option<Self> {
        let is_sharper = self.vague.iter().any(|asked| self.copies_nothing(asked));
        is_sharper.then(|| Self {
            nonzero: self.nonzero.clone(),
            ..Self::default()
        })
    }

    /// Whether `Reshape` gives this extent even if it is zero, for which it copies `own`.
    pub(super) fn survives_copying(&self, extent: &Dim, own: Option<&Dim>) -> bool {
        let shared = own.map_or(Vec::new(), Dim::factors);
        let is_harmless = |factor: &Dim| self.is_nonzero(factor) || shared.contains(factor);
        extent.as_i64().is_some() || extent.factors().iter().all(is_harmless)
    }

    pub(super) fn is_nonzero(&self, extent: &Dim) -> bool {
        // A symbol that is not zero is one more than some other number.
        let raised = |name: Option<&str>| {
            let symbol = Dim::named(name?);
            self.nonzero.contains(&symbol).then(|| &symbol + &1.into())
        };
        extent.factors().iter().all(|factor| {
            factor.bounds().0 > 0
                || self.nonzero.contains(factor)
                || factor.substitute(&raised).bounds().0 > 0
        })
    }
}
