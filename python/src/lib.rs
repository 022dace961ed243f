//! The native part of the Python package. Whatever can take long runs without the GIL.
//!
//! Its callers in `tensor_rewrite` give every argument, in the one form that it takes.

mod check;
mod costs;
mod error;
mod graph;
mod optimizer;
mod rules;
mod run;
mod snapshots;
mod tensor;

use std::ffi::OsString;

use pyo3::prelude::*;

/// The command's allocator, for the same reason: the optimizer makes many small values.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs `rewrite` with these arguments, the program's name first, and gives its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| tensor_rewrite::cli::main(arguments))
}

/// How plain data crosses to Python.
fn json(value: &impl serde::Serialize) -> tensor_rewrite::Result<String> {
    serde_json::to_string(value).map_err(|error| tensor_rewrite::Error::new(error.to_string()))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        check::check,
        graph::Graph,
        main,
        optimizer::{Optimizer, Report},
        rules::Rules,
        snapshots::Case,
        tensor::Tensor,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
