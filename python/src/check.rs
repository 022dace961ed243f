//! Checking rules.

use pyo3::prelude::*;
use tensor_rewrite::{Checker, Result};

use crate::error::count;
use crate::graph::Graph;
use crate::json;
use crate::rules::Rules;
use crate::run::{Threads, interruptible};
use crate::tensor::{Named, unwrapped};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    built_in: Option<Vec<String>>,
    only: Vec<String>,
    on: Vec<(String, Py<Graph>, Option<Named>)>,
    instances: i128,
    exhaustive: bool,
    budget: i128,
    seed: i128,
}

/// For each finding its JSON, whether it has passed, and its text; then the text of them all.
type Findings = (Vec<(String, bool, String)>, String);

#[pyfunction]
pub fn check(py: Python, rules: &Rules, options: Options) -> PyResult<Findings> {
    let mut checker = Checker::new(&rules.0)
        .instances(count("instances", options.instances)?)
        .exhaustive(options.exhaustive)
        .budget(count("budget", options.budget)?)
        .seed(count("seed", options.seed)?);
    if let Some(names) = options.built_in {
        checker = checker.built_in(names);
    }
    for name in &options.only {
        checker = checker.only(name);
    }
    for (name, graph, inputs) in options.on {
        checker = match inputs {
            Some(inputs) => checker.on_with(&name, &graph.get().0, unwrapped(inputs)),
            None => checker.on(&name, &graph.get().0),
        };
    }
    interruptible(py, Threads::EachCore, None, |caller| {
        let findings = checker.cancellation(&caller.token).check()?;
        let each =
            (findings.rules.iter()).map(|own| Ok((json(own)?, own.passed(), own.to_string())));
        Ok((each.collect::<Result<_>>()?, findings.to_string()))
    })
}
