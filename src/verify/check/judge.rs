//! Whether the two sides of a match agree, and if not, whether the rule's promise allows for it.
//!
//! Sides that are equal in exact arithmetic differ for two reasons: floats have a [range](super::range),
//! and they [round](super::rounding).

use std::ops::ControlFlow::{self, Break, Continue};

use super::range::{self, Watched};
use super::rounding::Rounding;
use super::sides::{Origin, Side, Sides, Values};
use super::unfold::unfolded;
use crate::error::Error;
use crate::ir::Tensor;
use crate::ops::Registry;
use crate::rules::Rule;
use crate::rules::program::Shape;
use crate::verify::compare::{self, Difference};
use crate::verify::generate::Edges;

/// What `~` lets a literal be off by, with room for the operators after it.
const NEARNESS: f64 = 1e-3;

pub enum Judgement {
    Same,
    /// The match says nothing of the rule, for this reason.
    Void(String),
    /// The position of a root, and how it changed.
    Rounds(usize, Difference),
    Differs(usize, Difference),
    /// The left side has a value, and the right side has none.
    Fails(Error),
}

/// A match whose sides differ.
pub struct Dispute<'d> {
    pub sides: &'d Sides,
    pub values: &'d Values,
    pub registry: &'d Registry,
    pub edges: Edges,
    pub left: Watched,
    pub right: Watched,
}

impl Judgement {
    /// 2 for a counterexample, 1 for a broken promise of exactness.
    pub fn severity(&self) -> u8 {
        match self {
            Self::Same | Self::Void(_) => 0,
            Self::Rounds(..) => 1,
            Self::Differs(..) | Self::Fails(_) => 2,
        }
    }
}

pub fn judge(sides: &Sides, values: &Values, rule: &Rule, registry: &Registry) -> Judgement {
    let (dispute, root, difference) = match Dispute::new(sides, values, rule, registry) {
        Continue(found) => found,
        Break(judgement) => return judgement,
    };
    let mut judgement = dispute.settle(rule);
    if judgement.severity() > 0
        && let Some((twin, values)) = unfolded(&dispute, rule)
        && let Continue((dispute, ..)) = Dispute::new(&twin, &values, rule, registry)
    {
        judgement = dispute.settle(rule);
    }
    match rule.is_approx || judgement.severity() > 0 {
        true => judgement,
        false => Judgement::Rounds(root, difference),
    }
}

impl<'d> Dispute<'d> {
    /// Runs both sides. Unless some elements differ, and nothing else does, that decides the matter.
    fn new(
        sides: &'d Sides,
        values: &'d Values,
        rule: &Rule,
        registry: &'d Registry,
    ) -> ControlFlow<Judgement, (Self, usize, Difference)> {
        let void = |reason: &str| Break(Judgement::Void(reason.into()));
        if let Some(op) = sides.opaque_operator() {
            return void(&format!("the evaluator cannot run {op}"));
        }
        let left = match Watched::run(sides, Side::Left, values, registry) {
            Ok(left) if left.pools_nothing => {
                return void("the left side is a mean or a pool of nothing");
            }
            Ok(left) => left,
            Err(error) => {
                return void(&format!(
                    "the left side cannot be evaluated: {}",
                    error.message()
                ));
            }
        };
        if sides.is_withdrawn(values, registry) {
            return void("the constants of the right side cannot be folded");
        }
        let right = match Watched::run(sides, Side::Right, values, registry) {
            Ok(right) => right,
            Err(error) => return Break(Judgement::Fails(error)),
        };
        let mut pairs = left.roots.iter().zip(&right.roots).enumerate();
        match pairs.find_map(|(root, (a, b))| Some((root, compare::compare(a, b, |_| 0.0)?))) {
            None => Break(Judgement::Same),
            Some((root, difference @ Difference::Elements { .. })) => {
                let dispute = Self {
                    sides,
                    values,
                    registry,
                    edges: Edges::of(&rule.directions[0]),
                    left,
                    right,
                };
                Continue((dispute, root, difference))
            }
            Some((root, difference)) => Break(Judgement::Differs(root, difference)),
        }
    }

    /// The judgement if the rule may round.
    fn settle(&self, rule: &Rule) -> Judgement {
        if self.left.overflows {
            return Judgement::Void("the left side overflows".into());
        }
        let meant = (rule.tolerance).map_or(0.0, |share| share * self.largest_element());
        match Rounding::new(self, |result| floor(rule, result, meant)).unexplained() {
            None => Judgement::Same,
            Some(_) if range::is_only_moved(self) => {
                Judgement::Void("both sides overflow on numbers this large".into())
            }
            Some((root, difference)) => Judgement::Differs(root, difference),
        }
    }

    /// The floats that the rule's variables stand for, each with its step.
    pub fn operands(&self) -> Vec<(usize, Tensor)> {
        let mut operands = Vec::new();
        let _ = self.sides.run_reading(
            Side::Left,
            self.values,
            self.registry,
            &mut |read, tensor| {
                let is_bound = match read.origin {
                    Origin::Input => true,
                    Origin::Constant => !self.edges.spell(&tensor),
                    Origin::Made | Origin::Computed(_) => false,
                };
                let is_new = operands.iter().all(|(step, _)| *step != read.step);
                if is_bound && is_new && tensor.dtype().is_float() {
                    operands.push((read.step, tensor.clone()));
                }
                tensor
            },
        );
        operands
    }

    /// The magnitude of the largest finite element among the operands and the results.
    fn largest_element(&self) -> f64 {
        let results = self.left.roots.iter().map(compare::scale);
        results.fold(self.largest_operand(), f64::max)
    }

    /// The magnitude of the largest finite element among the operands.
    pub fn largest_operand(&self) -> f64 {
        let operands = self.operands().into_iter();
        operands.fold(0.0, |most, (_, tensor)| compare::scale(&tensor).max(most))
    }
}

/// How far any element of a result may be off: a few last bits of the largest, and the error that is `meant`.
fn floor(rule: &Rule, result: &Tensor, meant: f64) -> f64 {
    let mut patterns = (rule.directions.iter()).flat_map(|program| program.all_patterns());
    let has_near_literals = patterns.any(|pattern| matches!(pattern.shape, Shape::Near(_)));
    let least = if has_near_literals { NEARNESS } else { 2e-6 };
    match result.dtype() {
        dtype if dtype.is_float() => {
            meant + (4.0 * compare::last_bit(dtype)).max(least) * compare::scale(result)
        }
        _ => 0.0,
    }
}
