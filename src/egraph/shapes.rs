//! Folding of shape arithmetic under dynamic axes.
//!
//! Small integer tensors with the same symbolic value share a class. Each such class is also
//! offered the direct ways to get that value, and extraction picks the cheapest. This is part of
//! `fold` and not a rule, because the tensors that it reads need not be near the value at all.

use std::sync::Arc;

use egg::Id;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{EGraph, Insert, Term, View};
use crate::ir::{DType, Dim, Tensor, Type};
use crate::ops::{Arg, Arity, Call, Fact, Known, Op};

#[derive(Default)]
pub struct Shapes {
    /// The class that holds each symbolic value.
    holders: IndexMap<Fact, Id, FxBuildHasher>,
    /// The first tensor with each dynamic shape, and the first axis with each dynamic extent.
    by_shape: FxHashMap<Arc<[Dim]>, Id>,
    by_extent: FxHashMap<Dim, (Id, i64)>,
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
    fn survives_copying(&self, extent: &Dim, own: Option<&Dim>) -> bool {
        let shared = own.map_or(Vec::new(), Dim::factors);
        let is_harmless = |factor: &Dim| self.is_nonzero(factor) || shared.contains(factor);
        extent.as_i64().is_some() || extent.factors().iter().all(is_harmless)
    }

    fn is_nonzero(&self, extent: &Dim) -> bool {
        extent
            .factors()
            .iter()
            .all(|factor| factor.bounds().0 > 0 || self.nonzero.contains(factor))
    }
}

/// Gives each symbolic scalar and vector the direct ways to compute it.
pub(super) fn offer_shortcuts(egraph: &mut EGraph) {
    // Shortcuts bring in new values, which get theirs in turn.
    let mut next = 0;
    while let Some((fact, _)) = egraph.analysis.shapes.holders.get_index(next) {
        next += 1;
        let view = View(egraph);
        let ways = match (fact.ty.dtype(), fact.ty.rank(), fact.dims().as_deref()) {
            (Some(DType::I64), Some(0), Some([extent])) => view.ways_to_scalar(extent),
            (Some(DType::I64), Some(1), Some(extents)) => view.ways_to_vector(extents).collect(),
            _ => continue,
        };
        for way in ways {
            egraph.insert(&way);
        }
    }
}

impl<'g> View<'g> {
    /// A vector of these extents, if the block holds or can compute them.
    pub fn vector(self, extents: &[Dim]) -> Option<Term> {
        self.held(&[extents.len()], extents)
            .or_else(|| self.ways_to_vector(extents).next())
    }

    pub fn scalar(self, extent: &Dim) -> Option<Term> {
        self.held(&[], std::slice::from_ref(extent))
            .or_else(|| self.ways_to_scalar(extent).pop())
    }

    /// The operand that makes `Reshape` turn the shape `from` into `to`, with `0` and `-1` for
    /// dynamic extents where they are exact.
    pub fn reshape_operand(self, from: &[Dim], to: &[Dim]) -> Option<Term> {
        if (0..to.len()).any(|axis| to[axis].is(0) && from.get(axis) != Some(&to[axis])) {
            return None;
        }
        let is_dynamic = |extent: &Dim| extent.as_i64().is_none();
        let copy = |(axis, extent): (usize, &Dim)| match from.get(axis) {
            Some(own) if own.same(extent) && (is_dynamic(extent) || extent.is(0)) => 0.into(),
            _ => extent.clone(),
        };
        let copied: Vec<Dim> = to.iter().enumerate().map(copy).collect();
        let can_infer = |&axis: &usize| {
            let mut others = to.iter().enumerate().filter(|&(other, _)| other != axis);
            is_dynamic(&copied[axis]) && others.all(|(_, extent)| self.shapes().is_nonzero(extent))
        };
        let inferred = (0..to.len())
            .filter(can_infer)
            .max_by_key(|&axis| to[axis].weight());
        let infer = |mut extents: Vec<Dim>| {
            inferred.map(|axis| {
                extents[axis] = (-1).into();
                extents
            })
        };
        let spellings = [
            infer(copied.clone()),
            Some(copied),
            Some(to.to_vec()),
            infer(to.to_vec()),
        ];
        let is_exact = |(axis, extent)| {
            self.shapes()
                .survives_copying(extent, from.get::<usize>(axis))
        };
        let spellings = || {
            spellings
                .iter()
                .flatten()
                .filter(|extents| !extents.iter().any(Dim::is_unknown))
                .filter(|extents| extents.iter().enumerate().all(is_exact))
        };
        let held = spellings().find_map(|extents| self.held(&[to.len()], extents));
        held.or_else(|| spellings().find_map(|extents| self.vector(extents)))
    }

    fn shapes(self) -> &'g Shapes {
        &self.0.analysis.shapes
    }

    fn held(self, shape: &[usize], extents: &[Dim]) -> Option<Term> {
        let fact = Fact::symbolic(DType::I64, shape, extents.to_vec());
        match fact.value {
            Known::Constant(_) => Some(Term::Constant(fact)),
            _ => self.shapes().holder(&fact).map(Term::Class),
        }
    }

    fn ways_to_scalar(self, extent: &Dim) -> Vec<Term> {
        let gathered = self
            .shapes()
            .by_extent
            .get(extent)
            .and_then(|&(tensor, axis)| {
                self.apply(
                    "Gather",
                    [
                        self.apply("Shape", [Term::Class(tensor)])?,
                        Tensor::scalar(axis).into(),
                    ],
                )
            });
        let vector = self.held(&[1], std::slice::from_ref(extent));
        let squeezed = vector.and_then(|vector| self.apply("Squeeze", [vector]));
        gathered.into_iter().chain(squeezed).collect()
    }

    fn ways_to_vector(self, extents: &[Dim]) -> impl Iterator<Item = Term> {
        type Way<'v> = fn(View<'v>, &[Dim]) -> Option<Term>;
        let ways: [Way; 7] = [
            Self::whole_shape,
            Self::part_of_shape,
            Self::arithmetic,
            Self::gathered_from_shape,
            Self::unsqueezed,
            |view, extents| view.concatenated(extents, true),
            |view, extents| view.concatenated(extents, false),
        ];
        ways.into_iter().filter_map(move |way| way(self, extents))
    }

    fn whole_shape(self, extents: &[Dim]) -> Option<Term> {
        self.apply(
            "Shape",
            [Term::Class(*self.shapes().by_shape.get(extents)?)],
        )
    }

    /// The one tensor that has all these extents, and their axes in it.
    fn source(self, extents: &[Dim]) -> Option<(Term, Vec<i64>)> {
        let sources: Option<Vec<_>> = extents
            .iter()
            .map(|extent| self.shapes().by_extent.get(extent))
            .collect();
        let (tensors, axes): (Vec<_>, _) = sources?.into_iter().copied().unzip();
        let first = *tensors.first()?;
        tensors
            .iter()
            .all(|&tensor| tensor == first)
            .then_some((Term::Class(first), axes))
    }

    fn part_of_shape(self, extents: &[Dim]) -> Option<Term> {
        let (tensor, axes) = self
            .source(extents)
            .filter(|(_, axes)| axes.is_sorted_by(|a, b| a + 1 == *b))?;
        let mut call = self.positional("Shape", [tensor])?;
        call.put("start", Arg::One(Tensor::scalar(axes[0]).into()));
        call.put(
            "end",
            Arg::One(Tensor::scalar(axes[0] + axes.len() as i64).into()),
        );
        Term::call(self, call).ok()?.pop()
    }

    fn gathered_from_shape(self, extents: &[Dim]) -> Option<Term> {
        let (tensor, axes) = self.source(extents)?;
        self.apply(
            "Gather",
            [self.apply("Shape", [tensor])?, Tensor::vector(axes).into()],
        )
    }

    fn arithmetic(self, extents: &[Dim]) -> Option<Term> {
        let [extent] = extents else { return None };
        let (op, a, b) = extent.last_step()?;
        self.apply(op, [self.vector(&[a])?, self.vector(&[b])?])
    }

    fn unsqueezed(self, extents: &[Dim]) -> Option<Term> {
        let scalar = self.held(&[], Some(extents).filter(|extents| extents.len() == 1)?)?;
        self.apply("Unsqueeze", [scalar, Tensor::vector(vec![0i64]).into()])
    }

    /// Joins runs of numbers and dynamic extents; with `in_runs`, those of one tensor go together.
    fn concatenated(self, extents: &[Dim], in_runs: bool) -> Option<Term> {
        let together = |a: &Dim, b: &Dim| {
            a.as_i64().and(b.as_i64()).is_some()
                || in_runs && self.source(&[a.clone(), b.clone()]).is_some()
        };
        let runs: Vec<_> = extents.chunk_by(together).collect();
        let parts = runs
            .iter()
            .map(|run| self.vector(Some(run).filter(|_| runs.len() > 1)?));
        let mut call = self.positional("Concat", parts.collect::<Option<Vec<_>>>()?)?;
        call.put("axis", Arg::One(Tensor::scalar(0i64).into()));
        Term::call(self, call).ok()?.pop()
    }

    fn apply(self, op: &str, operands: impl IntoIterator<Item = Term>) -> Option<Term> {
        Term::call(self, self.positional(op, operands)?).ok()?.pop()
    }

    fn positional(self, op: &str, operands: impl IntoIterator<Item = Term>) -> Option<Call<Term>> {
        let mut call = Call::new(Op::standard(op)?, self.opset());
        if call.op.signature().slots[0].arity == Arity::Variadic {
            call.args[0] = Arg::Many(operands.into_iter().collect());
        } else {
            call.args
                .iter_mut()
                .zip(operands)
                .for_each(|(arg, term)| *arg = Arg::One(term));
        }
        Some(call)
    }
}
