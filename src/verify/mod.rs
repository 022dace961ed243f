//! Checking rules on generated instances, and optimized models against their originals.

mod cases;
mod check;
mod compare;
mod exhaustive;
mod generate;
mod model;
#[cfg(test)]
mod properties;

pub use cases::{Case, Suite, Verdict};
pub use check::{Checker, Finding, Outcome};
pub use model::verify;
