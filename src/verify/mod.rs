//! Checking rules on generated instances, and optimized models against their originals and snapshots.
//!
//! | To find out | Use | Which gives |
//! |---|---|---|
//! | Whether a rule is true | [`Checker`] | [`Findings`] |
//! | Whether a model still computes the same | [`Optimizer::verify`](crate::Optimizer::verify) | [`Verification`] |
//! | Whether a rule pack still does what it did | [`Suite`] | [`Outcomes`] |

mod check;
mod compare;
mod exhaustive;
mod generate;
mod model;
#[cfg(test)]
mod properties;
mod snapshots;

pub use check::{Checker, Finding, Findings, Verdict};
pub use model::Verification;
pub(crate) use model::verify;
pub use snapshots::{Case, Outcome, Outcomes, Status, Suite};

/// How often each thing occurs, in their order, as in `3 ok, 1 wrong`.
fn totals<T: Ord + std::fmt::Display>(things: impl Iterator<Item = T>) -> String {
    let mut counts = std::collections::BTreeMap::<T, usize>::new();
    things.for_each(|thing| *counts.entry(thing).or_default() += 1);
    let total = |(thing, count)| format!("{count} {thing}");
    Vec::from_iter(counts.into_iter().map(total)).join(", ")
}
