//! Running one snapshot test.

use std::fs;
use std::path::{Path, PathBuf};

use similar::TextDiff;

use super::{Outcome, Status};
use crate::error::{Error, ErrorKind, OrKind, Result};
use crate::formats::{self, disk, npz, text};
use crate::optimizer::Optimizer;
use crate::report::Report;
use crate::rules::RuleSet;
use crate::verify::verify;

/// How a snapshot of a refusal starts, and no graph text does.
const REFUSAL: &str = "error: ";

/// One model of a [`Suite`](super::Suite), with its snapshot.
///
/// ```
/// use tensor_rewrite::verify::Status;
/// use tensor_rewrite::{Optimizer, RuleSet, Suite};
///
/// let rules = RuleSet::builder().path("examples/npu/npu.rules").build()?;
/// for case in Suite::find("examples/npu/tests")?.cases() {
///     let outcome = case.run(&Optimizer::new(&rules))?;
///     assert_eq!(outcome.status, Status::Ok, "{outcome}");
/// }
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Case {
    name: PathBuf,
    path: PathBuf,
    snapshot: PathBuf,
    updates: bool,
    records_refusal: bool,
}

impl Case {
    pub(super) fn new(name: PathBuf, path: PathBuf, snapshot: PathBuf) -> Self {
        Self {
            name,
            path,
            snapshot,
            updates: false,
            records_refusal: false,
        }
    }

    /// Its path below the folder. The extension is left out unless it tells two models apart.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// The model's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The snapshot's file, which may not exist yet.
    pub fn snapshot(&self) -> &Path {
        &self.snapshot
    }

    /// Has a run write the snapshot where it differs, unless the result is wrong or refused.
    pub fn update(mut self, updates: bool) -> Self {
        self.updates = updates;
        self
    }

    /// Has a run make the refusal of the model or its rules the snapshot.
    pub fn record_refusal(mut self, records_refusal: bool) -> Self {
        self.records_refusal = records_refusal;
        self
    }

    /// Optimizes the model, verifies the result and compares it with the snapshot. A `NAME.rules`
    /// beside it replaces the optimizer's rules, and a `NAME.npz` holds the inputs to verify it on.
    ///
    /// A failure is an outcome. It is an error only if the optimizer's token is cancelled.
    pub fn run(&self, optimizer: &Optimizer) -> Result<Outcome> {
        optimizer.cancellation.guard(|| {
            let mut outcome = Outcome {
                name: self.name.clone(),
                status: Status::Ok,
                remark: None,
                diff: None,
                error: None,
                rules: Vec::new(),
            };
            if let Err(error) = self.compare(optimizer, &mut outcome) {
                outcome.status = match outcome.status {
                    Status::Ok if error.kind() == ErrorKind::Mismatch => Status::Wrong,
                    Status::Ok => Status::Broken,
                    status => status,
                };
                outcome.error = Some(error);
            }
            Ok(outcome)
        })
    }

    fn compare(&self, optimizer: &Optimizer, outcome: &mut Outcome) -> Result<()> {
        let snapshot = self.read_snapshot()?;
        let expects_refusal = (snapshot.as_ref()).is_some_and(|own| own.starts_with(REFUSAL));
        let text = self.result(optimizer, expects_refusal, outcome)?;
        // What a cancelled run gives is no snapshot.
        optimizer.cancellation.check()?;
        if snapshot == Some(normalized(&text)) {
            return Ok(());
        } else if self.updates || self.records_refusal {
            disk::replace(&self.snapshot, &text.into_bytes().into())?;
            outcome.status = Status::Updated;
            return Ok(());
        }
        let diff = TextDiff::from_lines(snapshot.as_deref().unwrap_or(""), &text);
        outcome.diff = Some(diff.unified_diff().to_string());
        let (status, fault) = match snapshot {
            Some(_) => (Status::Changed, "differs from the result"),
            None => (Status::New, "does not exist"),
        };
        outcome.status = status;
        let error = Error::new(format!("{} {fault}", self.snapshot.display()));
        Err(error.of_kind(ErrorKind::Mismatch))
    }

    /// What the snapshot should hold.
    fn result(
        &self,
        optimizer: &Optimizer,
        expects_refusal: bool,
        outcome: &mut Outcome,
    ) -> Result<String> {
        let optimize = || {
            let optimizer = match self.beside("rules") {
                Some(path) => optimizer.with_rules(RuleSet::builder().path(path).build()?),
                None => optimizer.clone(),
            };
            let original = formats::load(&self.path, optimizer.rules().registry())?;
            Ok((optimizer.run(original.clone())?, original, optimizer))
        };
        let ((graph, report), original, optimizer) = match optimize() {
            Ok(_) if self.records_refusal => {
                let error = Error::new("it is not refused, so no refusal was recorded");
                return Err(error.of_kind(ErrorKind::Argument));
            }
            Ok(optimized) => optimized,
            // What the file system refuses is a fault of one machine, and not an outcome.
            Err(error) if Error::mistakes(&error).any(|own| own.kind() == ErrorKind::Io) => {
                return Err(error);
            }
            Err(error) if expects_refusal || self.records_refusal => {
                outcome.remark = Some("refused".to_owned());
                return Ok(self.refusal(&error));
            }
            Err(error) => return Err(error),
        };
        outcome.rules = uses(optimizer.rules(), &report);
        let inputs = self
            .beside("npz")
            .map(|path| npz::load(&path).or_kind(ErrorKind::Argument))
            .transpose()?;
        let has_inputs = inputs.is_some();
        outcome.remark = match verify(&optimizer, &original, (&graph, &report), inputs) {
            Ok(verification) => verification.omissions.into_iter().next(),
            Err(error) if has_inputs || error.kind() == ErrorKind::Mismatch => return Err(error),
            Err(error) => Some(error.message().to_owned()),
        };
        Ok(text::print(&graph, optimizer.rules().registry()))
    }

    fn beside(&self, extension: &str) -> Option<PathBuf> {
        Some(self.path.with_extension(extension)).filter(|path| path.exists())
    }

    fn read_snapshot(&self) -> Result<Option<String>> {
        let path = &self.snapshot;
        let read = || fs::read_to_string(path).map_err(disk::cannot("read", path));
        Ok(path
            .exists()
            .then(read)
            .transpose()?
            .as_deref()
            .map(normalized))
    }

    /// A line for each mistake. It has no position, no help and no path to the model's folder,
    /// since those change with the machine and with edits that leave the refusal as it is.
    fn refusal(&self, error: &Error) -> String {
        let folder = self.path.with_file_name("").display().to_string();
        let line = |mistake: Error| {
            let message = format!("{REFUSAL}{}", mistake.message());
            // What stands in backticks is a name from the model or the rules.
            let parts = message
                .split('`')
                .enumerate()
                .map(|(position, part)| match position % 2 {
                    0 => part.replace(&format!(" {folder}"), " "),
                    _ => part.to_owned(),
                });
            text::printable(&Vec::from_iter(parts).join("`")) + "\n"
        };
        error.mistakes().map(line).collect()
    }
}

/// The rules that a case answers for, by file and name, and whether it used each.
fn uses(rules: &RuleSet, report: &Report) -> Vec<((String, String), bool)> {
    // A pack that says `use std;` does not answer for the built-in rules.
    let written = || rules.rules().iter().filter(|rule| rule.defines.is_none());
    let has_own = written().any(|rule| rule.is_users);
    let answered = written().filter(|rule| rule.is_users == has_own);
    let uses = answered.map(|rule| {
        let position = Some(rule.source.position(rule.span.start));
        let is_used =
            (report.rules.iter()).any(|used| used.changes > 0 && used.position == position);
        // Two cases may reach one file by different paths.
        let file = fs::canonicalize(rule.source.name());
        let file = file.map_or(rule.source.name().to_owned(), |path| {
            path.display().to_string()
        });
        ((file, rule.name.clone()), is_used)
    });
    uses.collect()
}

/// A text without what an editor may have added or changed in saving it.
fn normalized(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').trim_end();
    text.replace("\r\n", "\n") + "\n"
}
