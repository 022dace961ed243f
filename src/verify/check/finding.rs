//! What checking a rule found, and how that reads.

use codespan_reporting::diagnostic::{Diagnostic, Label};

use super::judge::Judgement;
use super::listing::listing;
use super::sides::{Sides, Values};
use crate::error::{Source, Span};
use crate::ir::Graph;
use crate::ops::Registry;
use crate::rules::Rule;
use crate::verify::exhaustive::Verified;

pub struct Finding {
    pub rule: String,
    /// How many matches were evaluated.
    pub instances: usize,
    pub outcome: Outcome,
    is_reverse: bool,
    source: Source,
    span: Span,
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
    difference: String,
    /// Graph text that computes both sides from the inputs, with both results.
    listing: String,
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

impl Finding {
    pub(super) fn new(rule: &Rule, is_reverse: bool, instances: usize, outcome: Outcome) -> Self {
        Self {
            rule: rule.name.clone(),
            instances,
            outcome,
            is_reverse,
            source: rule.source.clone(),
            span: rule.span.clone(),
        }
    }

    /// The finding for both directions of a rule.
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

    /// Whether the rule is wrong, untested, or inexact without saying so.
    pub fn is_failure(&self) -> bool {
        self.outcome.severity() > 0
    }

    /// The diagnostic for a rule that did not simply pass.
    pub fn render(&self, colour: bool) -> Option<String> {
        let direction = if self.is_reverse {
            ", read from right to left,"
        } else {
            ""
        };
        let says = |what: &str| format!("rule `{}`{direction} {what}", self.rule);
        let (diagnostic, span, label, listing) = match &self.outcome {
            Outcome::Verified(_) | Outcome::Passed(_) => return None,
            Outcome::Wrong(example) => (
                Diagnostic::error().with_message(says("is wrong")),
                &self.span,
                &example.difference,
                Some(&example.listing),
            ),
            Outcome::Rounds(example) => (
                Diagnostic::error()
                    .with_message(says("rounds differently"))
                    .with_note("help: mark it `approx rule`, so that `--exact` leaves it out"),
                &self.span,
                &example.difference,
                Some(&example.listing),
            ),
            Outcome::Untested(span, reason) => (
                Diagnostic::error()
                    .with_message(says("is untested"))
                    .with_note("help: `--on GRAPH` tests a rule on its matches in a graph"),
                span.as_ref().unwrap_or(&self.span),
                reason,
                None,
            ),
        };
        let label = Label::primary((), span.clone()).with_message(label);
        let text = self.source.render(&diagnostic.with_label(label), colour);
        Some(
            listing
                .into_iter()
                .fold(text, |text, listing| format!("{text}\n\n{listing}")),
        )
    }
}
