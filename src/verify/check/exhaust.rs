//! Verifying one direction of a rule, and confirming on numbers whatever seems to refute it.

use super::sides::{self, Sides};
use super::{Checker, Tally};
use crate::egraph::View;
use crate::rules::Rule;
use crate::rules::program::Program;
use crate::verify::exhaustive::{Seen, Verified, Verifier};
use crate::verify::generate::Instance;

/// What the direction holds for or why that cannot be said, and what numbers showed on the way.
pub(super) fn exhaust(
    checker: &Checker,
    rule: &Rule,
    program: &Program,
    budget: usize,
) -> (Result<Verified, String>, Tally) {
    let registry = checker.rules.registry();
    let verifier = Verifier {
        program,
        cancellation: &checker.cancellation,
        registry,
        is_plain: !rule.is_approx,
        budget: budget.saturating_mul((program.largest_family() / 4).isqrt().max(1)),
    };
    let mut tally = Tally::default();
    let verified = verifier.verify(&mut |Instance { graph, inputs }| {
        let lowered = sides::lower(graph, registry);
        let proposals = program.matches(View(&lowered.egraph), lowered.roots[0]);
        let cut = proposals
            .iter()
            .map(|proposal| Sides::cut(&lowered, proposal));
        let matches = Vec::from_iter(cut.flatten());
        let values = sides::values_for(&matches, graph, inputs, registry).unwrap_or_default();
        let judged = matches
            .iter()
            .map(|sides| tally.add(rule, sides, graph, &values, registry));
        match judged.max() {
            Some(2) => Seen::Difference,
            Some(1) => Seen::Rounding,
            _ => Seen::Nothing,
        }
    });
    (verified, tally)
}
