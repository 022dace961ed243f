//! Verifying a rule on every instance up to a bound, for all the values of their elements.
//!
//! Each instance is [enumerated](enumerate), matched, and [run on unknowns](compare). Terms that
//! differ do not show that values do, so only numbers on which the sides differ refute a rule.

mod calls;
mod compare;
mod domains;
mod enumerate;
mod instance;
mod shapes;
mod sieve;
mod survey;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::ControlFlow::{Break, Continue};
use std::ops::RangeInclusive;

use self::enumerate::{Enumerator, Flow, Stop};
use self::instance::Instance;
use self::sieve::Sieve;
use self::survey::Survey;
pub use self::survey::{Confirm, Seen};
use crate::cancellation::Cancellation;
use crate::error::counted;
use crate::ir::DType;
use crate::ops::Registry;
use crate::ops::formula::Precision;
use crate::rules::program::{Program, Shape};

/// The highest rank that is tried with extents up to 2, 3 and 4, unless a rule needs a higher one.
const USUAL_RANKS: [usize; 3] = [5, 4, 4];
const HIGHEST_RANK: usize = 6;
/// Where a first match is looked for, rank by rank: among the smallest extents, longer ones, and empty ones.
const FIRST_BOUNDS: [Bound; 3] = [
    Bound::new(HIGHEST_RANK, 1..=2),
    Bound::new(2, 1..=4),
    Bound::new(2, 0..=2),
];
const TOO_MANY: &str = "its smallest instances are too many";
/// A longer extent in a shape pattern is not enumerated.
const LONGEST_STATED_EXTENT: usize = 64;
/// How many ill-formed or refused calls may be tried for each instance of the budget.
const STEPS_PER_INSTANCE: usize = 16;

/// Of each of these kinds, the first type that a rule accepts stands for the rest.
const KINDS: [&[DType]; 3] = {
    use DType::{Bool, F16, F32, F64, I8, I32, I64, U8};
    [&[F32, F64, F16], &[I32, I64, I8, U8], &[Bool]]
};

fn kind(dtype: DType) -> (bool, bool) {
    (dtype.is_float(), dtype.is_integer())
}

/// The most axes of an input, and the least and the greatest extent of each.
#[derive(Clone, Copy, PartialEq)]
pub struct Bound {
    rank: usize,
    least: usize,
    extent: usize,
}

impl Bound {
    const fn new(rank: usize, extents: RangeInclusive<usize>) -> Self {
        Self {
            rank,
            least: *extents.start(),
            extent: *extents.end(),
        }
    }

    fn extents(self) -> RangeInclusive<usize> {
        self.least..=self.extent
    }

    /// The most siblings, parts of a split, or members of a list of operands.
    fn members(self) -> usize {
        self.extent.min(3)
    }

    fn contains(self, other: Self) -> bool {
        self.rank >= other.rank && self.extent >= other.extent
    }
}

/// What a rule holds for.
#[derive(Clone)]
pub struct Verified {
    instances: usize,
    precision: Precision,
    dtypes: Vec<DType>,
    /// None contains another.
    bounds: Vec<Bound>,
}

impl Verified {
    /// What holds of both directions of a rule.
    pub fn and(mut self, other: &Self) -> Self {
        let both = |(a, b): (&Bound, &Bound)| Bound {
            rank: a.rank.min(b.rank),
            least: a.least.max(b.least),
            extent: a.extent.min(b.extent),
        };
        let pairs = self
            .bounds
            .iter()
            .flat_map(|a| other.bounds.iter().map(move |b| (a, b)));
        self.bounds = greatest(pairs.map(both));
        self.dtypes.retain(|dtype| other.dtypes.contains(dtype));
        self.instances += other.instances;
        self.precision = self.precision.max(other.precision);
        self
    }
}

impl fmt::Display for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let precision = match self.precision {
            Precision::Bits => "bit for bit",
            Precision::Exact => "in exact arithmetic",
        };
        let dtypes = Vec::from_iter(self.dtypes.iter().map(|dtype| dtype.name())).join(", ");
        let bound = |own: &Bound| {
            format!(
                "rank ≤ {} with extents {}-{}",
                own.rank, own.least, own.extent
            )
        };
        let bounds = Vec::from_iter(self.bounds.iter().map(bound)).join(", ");
        let instances = counted(self.instances, "instance");
        write!(f, "{precision}, {instances} of {dtypes}: {bounds}")
    }
}

/// The bounds that no other contains.
fn greatest(bounds: impl Iterator<Item = Bound>) -> Vec<Bound> {
    bounds.fold(Vec::new(), |mut kept, bound| {
        if !kept.iter().any(|other| other.contains(bound)) {
            kept.retain(|&other| !bound.contains(other));
            kept.push(bound);
        }
        kept
    })
}

/// One direction of a rule, and how far to go with it.
pub struct Verifier<'v> {
    pub program: &'v Program,
    pub registry: &'v Registry,
    pub cancellation: &'v Cancellation,
    /// Whether the rule promises equal bits.
    pub is_plain: bool,
    /// The most instances that a bound may have.
    pub budget: usize,
}

impl Verifier<'_> {
    /// What the rule holds for, or else why that cannot be said.
    pub fn verify(&self, confirm: Confirm) -> Result<Verified, String> {
        let calls = self
            .program
            .all_patterns()
            .filter_map(|pattern| match &pattern.shape {
                Shape::Call(call) => Some(&call.members),
                _ => None,
            });
        let ops = Vec::from_iter(calls.flatten().map(|member| &member.op));
        let is_covered =
            |op: &&&crate::ops::Op| op.meaning().map_or(op.has_formula(), |own| own.has_body());
        if let Some(op) = ops.iter().find(|op| !is_covered(op)) {
            return Err(format!("no formula covers {op}"));
        }
        let (sieve, mut survey) = (Sieve::new(self.program), Survey::new(self, confirm));
        let (first, mut dtypes) = self.smallest(&sieve, &mut survey)?;
        // What only moves elements does so alike for every type.
        if ops.iter().all(|op| op.is_mover()) {
            dtypes.truncate(1);
        }
        let mut cover =
            |bound| match self.enumerate(&sieve, bound, &dtypes, &mut |own| survey.visit(own)) {
                Break(Stop::Open(reason)) => Err(reason),
                Break(_) => Err(TOO_MANY.to_owned()),
                Continue(()) => Ok(()),
            };
        cover(first)?;
        let bounds = self.largest(&sieve, first, &dtypes);
        bounds
            .iter()
            .filter(|&&bound| bound != first)
            .try_for_each(|&bound| cover(bound))?;
        let (instances, precision) = survey.finish()?;
        Ok(Verified {
            instances,
            precision,
            dtypes,
            bounds,
        })
    }

    /// The smallest bound within which the rule applies, and the types for which it does.
    fn smallest(&self, sieve: &Sieve, survey: &mut Survey) -> Result<(Bound, Vec<DType>), String> {
        let mut reason = "it applies to no small instance with fixed shapes";
        for last in FIRST_BOUNDS {
            for bound in (1..=last.rank).map(|rank| Bound { rank, ..last }) {
                let (dtypes, is_spent) = self.accepted(sieve, bound, survey)?;
                if !dtypes.is_empty() {
                    return Ok((bound, dtypes));
                } else if is_spent {
                    reason = TOO_MANY;
                    break;
                }
            }
        }
        Err(reason.into())
    }

    /// The first type of each kind for which the rule applies within a bound, and whether the
    /// search for any was given up.
    fn accepted(
        &self,
        sieve: &Sieve,
        bound: Bound,
        survey: &mut Survey,
    ) -> Result<(Vec<DType>, bool), String> {
        let (mut dtypes, mut is_spent) = (Vec::new(), false);
        for kind in KINDS {
            for &dtype in kind {
                match self.enumerate(sieve, bound, &[dtype], &mut |own| survey.probe(own)) {
                    Break(Stop::Open(reason)) => return Err(reason),
                    Break(Stop::Done) => dtypes.push(dtype),
                    Break(Stop::Spent) => is_spent = true,
                    Continue(()) => continue,
                }
                break;
            }
        }
        Ok((dtypes, is_spent))
    }

    /// For each greatest extent, the highest rank that the budget allows.
    fn largest(&self, sieve: &Sieve, first: Bound, dtypes: &[DType]) -> Vec<Bound> {
        let (mut bounds, mut highest) = (vec![first], HIGHEST_RANK);
        for (extent, usual) in (2..)
            .zip(USUAL_RANKS)
            .filter(|&(extent, _)| extent >= first.extent)
        {
            let ranks = first.rank..=highest.min(usual.max(first.rank));
            let fits = |&bound: &Bound| {
                self.enumerate(sieve, bound, dtypes, &mut |_| Continue(()))
                    .is_continue()
            };
            let fitting = ranks
                .map(|rank| Bound {
                    rank,
                    extent,
                    ..first
                })
                .take_while(fits)
                .last();
            highest = fitting.map_or(0, |bound| bound.rank);
            bounds.extend(fitting);
        }
        greatest(bounds.into_iter())
    }

    fn enumerate(
        &self,
        sieve: &Sieve,
        bound: Bound,
        dtypes: &[DType],
        visit: &mut dyn FnMut(&Instance) -> Flow,
    ) -> Flow {
        let (mut left, mut steps) = (self.budget, self.budget.saturating_mul(STEPS_PER_INSTANCE));
        dtypes.iter().try_for_each(|&dtype| {
            let mut enumerator = Enumerator::new(self, sieve, bound, dtype, steps);
            let flow = enumerator.run(&mut |instance| {
                left = left.checked_sub(1).map_or(Break(Stop::Spent), Continue)?;
                visit(instance)
            });
            steps = enumerator.steps_left;
            flow
        })
    }
}
