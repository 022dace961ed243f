//! Comparing a result with its original.

use std::iter;

use tensor_rewrite::Tensor;

use crate::arguments::{list, required};
use crate::error::{Outcome, guard, trw_error};
use crate::graph::trw_graph;
use crate::optimizer::trw_optimizer;
use crate::report::trw_report;
use crate::string::{trw_bytes, trw_string};
use crate::tensor::trw_tensor;

/// What to give a model for one of its inputs.
#[repr(C)]
pub struct trw_input {
    name: trw_string,
    tensor: trw_tensor,
}

impl trw_input {
    fn read(&self) -> Outcome<(&str, Tensor)> {
        Ok((self.name.text("name")?, self.tensor.read(None)?))
    }
}

/// Runs `original`, and the `result` that `trw_optimize` made of it with this optimizer and this report,
/// on the same inputs. If none are given, they are made up. `summary` gets what `--verify` prints.
///
/// If an output differs by more than rounding, the error has `TRW_CODE_MISMATCH`, and its `help` names
/// the rule responsible. Any other code means that they could not be compared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_verify(
    optimizer: Option<&trw_optimizer>,
    original: Option<&trw_graph>,
    result: Option<&trw_graph>,
    report: *const trw_report,
    inputs: *const trw_input,
    input_count: usize,
    summary: Option<&mut *mut trw_bytes>,
) -> *mut trw_error {
    guard(|| {
        let optimizer = &required(optimizer, "optimizer")?.0;
        let original = &required(original, "original")?.graph;
        let result = &required(result, "result")?.graph;
        // SAFETY: the reports that C has come from `trw_optimize`.
        let report = required(unsafe { trw_report::whole(report) }, "report")?;
        let summary = required(summary, "summary")?;
        // SAFETY: the header's contract for a list.
        let inputs = unsafe { list(inputs, input_count, "inputs") }?.iter();
        let inputs: Vec<_> = inputs.map(trw_input::read).collect::<Outcome<_>>()?;
        let verified = match inputs.is_empty() {
            true => optimizer.verify(original, result, report)?,
            false => optimizer.verify_with(original, result, report, inputs)?,
        };
        let lines = iter::once(verified.to_string()).chain(verified.omissions);
        *summary = trw_bytes::give(Vec::from_iter(lines).join("\n"));
        Ok(())
    })
}
