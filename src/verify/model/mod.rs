//! Running a model before and after optimization, and finding the rule behind a difference.

mod blame;
mod coverage;
mod draws;
mod halved;
mod original;
mod rounding;
mod samples;
mod tolerance;
mod trace;
mod trial;

use std::fmt;

use serde::Serialize;

use self::coverage::Coverage;
use self::original::Original;
use self::samples::Samples;
use self::trial::Trial;
use crate::error::{Error, ErrorKind, Result};
use crate::eval::Tensors;
use crate::ir::Graph;
use crate::optimizer::Optimizer;
use crate::report::Report;

/// How well a result agreed with its original. `Display` gives the line that `--verify` prints.
///
/// ```
/// use tensor_rewrite::{Graph, Optimizer, RuleSet};
///
/// let rules = RuleSet::standard()?;
/// let graph = Graph::from_text("g", "graph g(x: f32[n]) -> (y) { y = Relu(Relu(x)); }", &rules)?;
/// let optimizer = Optimizer::new(&rules);
/// let (result, report) = optimizer.optimize(graph.clone())?;
/// let verification = optimizer.verify(&graph, &result, &report)?;
/// assert_eq!(verification.to_string(), "verified: the output is unchanged");
/// assert!(verification.omissions.is_empty());
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// How many outputs had numbers to compare.
    pub outputs: usize,
    /// The largest error, as a share of its output's largest element.
    pub error: f64,
    /// A line for each output and change of which the runs say nothing.
    pub omissions: Vec<String>,
    #[serde(skip)]
    are_all: bool,
}

/// Compares `optimized`, which `optimizer` made of `original`, with that on the same inputs.
/// Without inputs it makes some up. If the outputs differ, the error is of the kind `Mismatch`.
pub fn verify(
    optimizer: &Optimizer,
    original: &Graph,
    optimized: (&Graph, &Report),
    inputs: Option<Tensors>,
) -> Result<Verification> {
    (optimizer.cancellation).guard(|| compare(optimizer, original, optimized, inputs))
}

fn compare(
    optimizer: &Optimizer,
    original: &Graph,
    (optimized, report): (&Graph, &Report),
    inputs: Option<Tensors>,
) -> Result<Verification> {
    if optimizer.dtype.is_some() {
        let samples = || Some(optimizer.samples.clone()).filter(|own| !own.is_empty());
        return in_two_steps(optimizer, original, optimized, inputs.or_else(samples));
    }
    if let Some(mismatch) = without_tolerances(optimizer, original, report, &inputs) {
        return Err(mismatch);
    }
    let inputs = inputs
        .map(|given| optimizer.inputs_after_change(original, given))
        .transpose()?;
    let is_made_up = inputs.is_none();
    let refusal = |error: Error| {
        let error = error.within("cannot verify").of_kind(ErrorKind::Evaluation);
        match is_made_up && error.help().is_none() && !samples::is_unsupported(&error) {
            true => error.with_help("`--inputs IN.npz` gives it inputs that it is meant for"),
            false => error,
        }
    };
    let before = Original::new(optimizer, original, report)?;
    let mut coverage = Coverage::new(&before.graph, optimized, &report.changes);
    let mut samples = is_made_up.then(|| Samples::new(&before));
    let first = match &mut samples {
        Some(samples) => samples.first(),
        None => Trial::new(&before, inputs.unwrap_or_default(), u64::MAX),
    };
    let (mut next, mut error) = (Some(first.map_err(refusal)?), 0f64);
    while let Some(mut trial) = next {
        match trial.judge(optimized, report) {
            Ok(agreement) => {
                error = error.max(agreement.error);
                trial
                    .expected
                    .retain(|name, _| !agreement.excused.contains(name));
                coverage.overflowed.extend(agreement.overflowed);
            }
            Err(what) => {
                let is_wrong = |graph: &Graph, report: &Report| trial.judge(graph, report).is_err();
                let rules = blame::culprits(optimizer, original, report, is_wrong);
                return Err(mismatch(what, &rules));
            }
        }
        coverage.add(&trial.trace, &trial.expected);
        drop(trial);
        next = samples.as_mut().and_then(|rest| rest.next(&coverage));
    }
    if coverage.is_all_nan() {
        return Err(refusal(Error::new("every output is NaN on these inputs")));
    }
    let outputs = coverage.compared_outputs().count();
    Ok(Verification {
        outputs,
        are_all: outputs == before.graph.main.outputs.len(),
        error,
        omissions: coverage.omissions(),
    })
}

/// Verifies the rules as strictly as ever on a result in `f32`, and then the conversion to `f16`.
/// That is judged on one set of inputs, since others may well lie beyond its range.
fn in_two_steps(
    optimizer: &Optimizer,
    original: &Graph,
    halved: &Graph,
    inputs: Option<Tensors>,
) -> Result<Verification> {
    let optimizer = &optimizer.clone().in_full_precision();
    let (optimized, report) = optimizer.run(original.clone())?;
    let verified = compare(optimizer, original, (&optimized, &report), inputs.clone())?;
    let before = Original::new(optimizer, original, &report)?;
    let trial = match inputs {
        Some(given) => Trial::new(
            &before,
            optimizer.inputs_after_change(original, given)?,
            u64::MAX,
        )?,
        None => Samples::new(&before).first()?,
    };
    let help = "with real inputs in `--inputs IN.npz`, the conversion leaves in f32 what loses too much on them";
    let error =
        halved::judge(&trial, halved).map_err(|what| mismatch(what, &[]).with_help(help))?;
    Ok(Verification {
        error: error.max(verified.error),
        ..verified
    })
}

/// What the other rules do wrong by themselves, if a rule with a tolerance was used beside them.
/// Just before an approximation, their error would pass for its own.
fn without_tolerances(
    optimizer: &Optimizer,
    original: &Graph,
    report: &Report,
    inputs: &Option<Tensors>,
) -> Option<Error> {
    let (tolerant, others): (Vec<_>, Vec<_>) =
        blame::used_rules(optimizer, report).partition(|rule| rule.tolerance.is_some());
    if tolerant.is_empty() || others.is_empty() {
        return None;
    }
    let optimizer = blame::with_only(optimizer, &others);
    let (optimized, report) = optimizer.run(original.clone()).ok()?;
    let verified = verify(&optimizer, original, (&optimized, &report), inputs.clone());
    verified
        .err()
        .filter(|error| error.kind() == ErrorKind::Mismatch)
}

/// `rules` are the fewest with which the outputs still differ, each with its position.
fn mismatch(what: String, rules: &[String]) -> Error {
    let error = Error::new(what).of_kind(ErrorKind::Mismatch);
    match rules {
        [] => error,
        [rule] => error.with_help(format!("the rule responsible is {rule}")),
        rules => error.with_help(format!(
            "the rules responsible are {}",
            rules.join(" with ")
        )),
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outputs = match self.outputs {
            0 => return f.write_str("verified: only the types and shapes of the outputs"),
            1 if self.are_all => "the output is".to_owned(),
            1 => "1 output is".to_owned(),
            count if self.are_all => format!("the {count} outputs are"),
            count => format!("{count} outputs are"),
        };
        match self.error {
            0.0 => write!(f, "verified: {outputs} unchanged"),
            error => write!(
                f,
                "verified: {outputs} within {error:.1e} of the largest element"
            ),
        }
    }
}
