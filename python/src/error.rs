//! The library's errors, as `tensor_rewrite.Error`.

use pyo3::prelude::*;
use tensor_rewrite::{ErrorKind, Result};

pyo3::import_exception!(tensor_rewrite, Error);

pub fn exception(error: tensor_rewrite::Error) -> PyErr {
    let (message, help) = (error.message().to_owned(), error.help().map(str::to_owned));
    let position = error.position().map(|at| (at.file, at.line, at.column));
    let kind = error.kind().to_string();
    Error::new_err((error.to_string(), message, help, position, kind))
}

pub fn bad_argument(message: String) -> PyErr {
    exception(tensor_rewrite::Error::new(message).of_kind(ErrorKind::Argument))
}

/// Runs `work` without the GIL, and raises its error.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(exception)
}

/// Other tools take -1 for a dynamic extent, so a negative number deserves a message.
pub fn count<T: TryFrom<i128>>(name: &str, number: i128) -> PyResult<T> {
    T::try_from(number).map_err(|_| bad_argument(format!("`{name}` cannot be {number}")))
}
