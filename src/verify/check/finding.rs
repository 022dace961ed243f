//! What checking found, and how that reads.

use std::fmt;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use serde::Serialize;

use super::conclusion::{Conclusion, Outcome};
use crate::error::{Position, Source, Span, counted};
use crate::rules::Rule;
use crate::verify::totals;

/// What a [`Checker`](super::Checker) found. `Display` gives what `rewrite check` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Findings {
    /// One for each rule, by file and name.
    pub rules: Vec<Finding>,
}

/// What was found of one rule. `Display` gives its line, or its diagnostic if it has not passed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's name.
    pub rule: String,
    /// Where the rule is written.
    pub position: Position,
    /// The worse of the verdicts on its directions.
    pub verdict: Verdict,
    /// How many matches were evaluated.
    pub instances: usize,
    /// What it is verified for or why it is not, how its sides differ, or what kept it untested.
    pub detail: Option<String>,
    /// Graph text whose outputs are the two sides, and whose inputs have values on which they differ.
    pub counterexample: Option<String>,
    #[serde(skip)]
    is_reverse: bool,
    /// The part of the rule that the diagnostic points at.
    #[serde(skip)]
    place: (Source, Span),
}

/// Whether a rule holds. `Display` gives the name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// It holds on every instance up to a bound, for all values.
    Verified,
    /// Every instance agreed.
    Ok,
    /// The sides differed by rounding alone, and the rule is not marked `approx`.
    Inexact,
    /// No instance was found, or none could be evaluated.
    Untested,
    /// The sides differed by more than rounding.
    Wrong,
}

impl Findings {
    /// Whether each rule has [passed](Finding::passed).
    pub fn passed(&self) -> bool {
        self.rules.iter().all(Finding::passed)
    }

    /// A line for each rule, the diagnostics, and the totals.
    pub(crate) fn render(&self, colour: bool) -> String {
        let mut text = String::from_iter(self.rules.iter().map(|own| own.line() + "\n"));
        let diagnostics = self.rules.iter().filter_map(|own| own.diagnostic(colour));
        text.extend(diagnostics.map(|diagnostic| format!("\n{diagnostic}\n")));
        let totals = totals(self.rules.iter().map(|own| own.verdict));
        format!("{text}\nrules: {totals}")
    }
}

impl Finding {
    pub(super) fn new(rule: &Rule, conclusion: Conclusion) -> Self {
        let mut span = rule.span.clone();
        let (verdict, detail, counterexample) = match conclusion.outcome {
            Outcome::Verified(scope) => (Verdict::Verified, Some(scope.to_string()), None),
            Outcome::Passed(gap) => (Verdict::Ok, gap, None),
            Outcome::Rounds(own) => (Verdict::Inexact, Some(own.difference), Some(own.listing)),
            Outcome::Wrong(own) => (Verdict::Wrong, Some(own.difference), Some(own.listing)),
            Outcome::Untested(obstacle, reason) => {
                span = obstacle.unwrap_or(span);
                (Verdict::Untested, Some(reason), None)
            }
        };
        Self {
            rule: rule.name.clone(),
            position: rule.source.position(rule.span.start),
            verdict,
            instances: conclusion.instances,
            detail,
            counterexample,
            is_reverse: conclusion.is_reverse,
            place: (rule.source.clone(), span),
        }
    }

    /// Whether the rule is verified or ok.
    pub fn passed(&self) -> bool {
        matches!(self.verdict, Verdict::Verified | Verdict::Ok)
    }

    fn line(&self) -> String {
        let tested = counted(self.instances, "instance");
        let remark = match (self.verdict, &self.detail) {
            (Verdict::Verified, Some(scope)) => format!(" ({scope})"),
            (Verdict::Ok, None) => format!(" ({tested})"),
            (Verdict::Ok, Some(gap)) => format!(" ({tested}; only tested, as {gap})"),
            _ => String::new(),
        };
        format!("{:9}{}{remark}", self.verdict, self.rule)
    }

    fn diagnostic(&self, colour: bool) -> Option<String> {
        let (fault, help) = match self.verdict {
            Verdict::Verified | Verdict::Ok => return None,
            Verdict::Inexact => (
                "rounds differently",
                Some("mark it `approx rule`, so that `--exact` leaves it out"),
            ),
            Verdict::Untested => (
                "is untested",
                Some("`--on GRAPH` tests a rule on its matches in a graph"),
            ),
            Verdict::Wrong => ("is wrong", None),
        };
        let direction = if self.is_reverse {
            ", read from right to left,"
        } else {
            ""
        };
        let (source, span) = &self.place;
        let label = Label::primary((), span.clone());
        let diagnostic = Diagnostic::error()
            .with_message(format!("rule `{}`{direction} {fault}", self.rule))
            .with_label(label.with_message(self.detail.as_deref().unwrap_or_default()))
            .with_notes_iter(help.map(|help| format!("help: {help}")));
        let mut text = source.render(&diagnostic, colour);
        text.extend(self.counterexample.iter().map(|own| format!("\n\n{own}")));
        Some(text)
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.diagnostic(false).unwrap_or_else(|| self.line()))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
