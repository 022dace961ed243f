//! The account of one optimization.

use tensor_rewrite::Report;

use crate::error::Outcome;
use crate::owned::{give, storage_of, take_back};
use crate::string::{json, trw_string};

/// What an optimization did.
#[repr(C)]
pub struct trw_report {
    /// The table that the command prints.
    summary: trw_string,
    /// What became of the rule that was to be explained, or empty.
    explanation: trw_string,
    /// All of it, as `--report` writes it.
    json: trw_string,
    /// Those of subgraphs and functions are included.
    operators_before: usize,
    operators_after: usize,
    /// `UINT64_MAX` stands for an infinite cost.
    cost_before: u64,
    cost_after: u64,
    /// The nodes of the result that the target lacks. Only a partial result has any.
    unsupported_count: usize,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_report_free(report: *mut trw_report) {
    // SAFETY: only `trw_report::give` makes these.
    unsafe { take_back(report) }
}

impl trw_report {
    pub(crate) fn give(report: Report) -> Outcome<*mut Self> {
        let json = json(&report)?;
        let explanation = report.explanation.as_ref().map(ToString::to_string);
        Ok(give(|storage| {
            let visible = Self {
                summary: storage.string(report.to_string()),
                explanation: storage.string(explanation.unwrap_or_default()),
                json: storage.string(json),
                operators_before: report.before.operators,
                operators_after: report.after.operators,
                cost_before: report.before.cost,
                cost_after: report.after.cost,
                unsupported_count: report.unsupported.len(),
            };
            storage.keep(report);
            visible
        }))
    }

    /// The whole of a report that C passes back.
    ///
    /// # Safety
    ///
    /// `given` must be null, or come from [`give`](Self::give) and last for `'a`.
    pub(crate) unsafe fn whole<'a>(given: *const Self) -> Option<&'a Report> {
        // SAFETY: the caller's promise.
        unsafe { storage_of(given) }?.find()
    }
}
