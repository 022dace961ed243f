//! What the trials of a rule's directions come to.

use super::judge::Judgement;
use super::listing::listing;
use super::sides::{Sides, Values};
use crate::error::Span;
use crate::ir::Graph;
use crate::ops::Registry;
use crate::verify::exhaustive::Verified;

pub struct Conclusion {
    /// How many matches were evaluated.
    pub instances: usize,
    pub outcome: Outcome,
    /// Whether the outcome is that of the rule read from right to left.
    pub is_reverse: bool,
}

pub enum Outcome {
    Verified(Verified),
    /// With the reason why it is not verified, if that was tried.
    Passed(Option<String>),
    /// A plain rule whose sides differ, but by no more than rounding.
    Rounds(Example),
    /// The part of the rule that no instance got past, and why.
    Untested(Option<Span>, String),
    Wrong(Example),
}

/// A match on which the sides differ.
#[derive(Clone)]
pub struct Example {
    pub difference: String,
    /// Graph text that computes both sides from the inputs, with both results.
    pub listing: String,
}

impl Example {
    pub(super) fn new(
        sides: &Sides,
        host: &Graph,
        values: &Values,
        judgement: &Judgement,
        registry: &Registry,
    ) -> Self {
        let difference = match judgement {
            Judgement::Rounds(0, difference) | Judgement::Differs(0, difference) => {
                difference.to_string()
            }
            Judgement::Rounds(root, difference) | Judgement::Differs(root, difference) => {
                format!("in result {root}, {difference}")
            }
            Judgement::Fails(error) => {
                format!("the right side cannot be evaluated: {}", error.message())
            }
            Judgement::Same | Judgement::Void(_) => String::new(),
        };
        Self {
            difference,
            listing: listing(sides, host, values, registry),
        }
    }
}

impl Outcome {
    fn severity(&self) -> u8 {
        match self {
            Self::Verified(_) | Self::Passed(_) => 0,
            Self::Rounds(_) => 1,
            Self::Untested(..) => 2,
            Self::Wrong(_) => 3,
        }
    }
}

impl Conclusion {
    /// That of both directions of a rule.
    pub(super) fn and(self, other: Self) -> Self {
        let instances = self.instances + other.instances;
        if let (Outcome::Verified(own), Outcome::Verified(reverse)) =
            (&self.outcome, &other.outcome)
        {
            let outcome = Outcome::Verified(own.clone().and(reverse));
            return Self {
                instances,
                outcome,
                ..self
            };
        }
        let is_worse = other.outcome.severity() > self.outcome.severity()
            || matches!(self.outcome, Outcome::Verified(_));
        Self {
            instances,
            ..if is_worse { other } else { self }
        }
    }
}
