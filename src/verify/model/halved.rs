//! Whether a model that was converted to `f16` is still near to what it was.

use half::f16;

use super::trial::{self, Trial};
use crate::ir::{Graph, Tensor};
use crate::verify::compare::{self, Difference};

/// How far a float may move, as a share of its output's largest element.
const TOLERANCE: f64 = 3e-2;
/// The share of an output's integers that may change: a near tie can go either way.
const TIES: f64 = 2e-2;

/// The largest error in the floats that `halved` gives for a trial's inputs, or what is wrong.
pub fn judge(trial: &Trial, halved: &Graph) -> Result<f64, String> {
    let (found, _) = trial.run(halved)?;
    let mut error = 0f64;
    for (name, expected) in &trial.expected {
        let found = found
            .get(name)
            .ok_or_else(|| format!("output `{name}` is gone"))?;
        if let Some(difference) = beyond_tolerance(expected, found) {
            return Err(format!("output `{name}` differs in f16: {difference}"));
        }
        let difference =
            compare::compare(expected, found, |_| 0.0).filter(|_| expected.dtype().is_float());
        error = difference.map_or(error, |own| error.max(trial::share(&own, expected, found)));
    }
    Ok(error)
}

fn beyond_tolerance(expected: &Tensor, found: &Tensor) -> Option<Difference> {
    if !expected.dtype().is_float() {
        let are_ties = |difference: &Difference| matches!(*difference, Difference::Elements { count: (wrong, all), .. } if wrong as f64 <= TIES * all as f64);
        return compare::compare(expected, found, |_| 0.0).filter(|own| !are_ties(own));
    }
    let sizes = compare::numbers(expected).unwrap_or_default().into_iter();
    let sizes = Vec::from_iter(sizes.map(|number| {
        if number.is_finite() {
            number.abs()
        } else {
            0.0
        }
    }));
    // One mask value must not hide all others.
    let usual = sizes.iter().copied().filter(|&size| size < f16::MAX.into());
    let largest = usual.fold(0.0, f64::max);
    compare::compare(expected, found, |at| TOLERANCE * sizes[at].max(largest))
}
