//! Folding of shape arithmetic under dynamic axes.
//!
//! Small integer tensors with the same symbolic value share a class. Each such class is also
//! offered the direct ways to get that value, and extraction picks the cheapest. This is part of
//! `fold` and not a rule, because the tensors that it reads need not be near the value at all.

use super::keys::Dependence;
use super::shapes::Shapes;
use super::{EGraph, Insert, Term, View};
use crate::ir::{DType, Dim, Tensor};
use crate::ops::{Arg, Arity, Call, Fact, Known, Op};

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
        self.held(&[extents.len()], extents).or_else(|| {
            self.depend_on(Dependence::Graph);
            self.ways_to_vector(extents).next()
        })
    }

    pub fn scalar(self, extent: &Dim) -> Option<Term> {
        self.held(&[], std::slice::from_ref(extent)).or_else(|| {
            self.depend_on(Dependence::Graph);
            self.ways_to_scalar(extent).pop()
        })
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
            is_dynamic(&copied[axis])
                && others.all(|(_, extent)| !extent.is(-1) && self.shapes().is_nonzero(extent))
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
