//! What came of snapshot tests, and how that reads.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use crate::error::Error;
use crate::verify::totals;

/// What came of a [`Suite`](super::Suite). `Display` gives what `rewrite test` prints.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcomes {
    /// One for each case, in order.
    pub cases: Vec<Outcome>,
    /// The names of the rules that no case used: your own, or the built-in ones if you have none.
    pub unused_rules: Vec<String>,
}

/// What came of one [`Case`](super::Case). `Display` gives its line, and any difference or error.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The case's name.
    pub name: PathBuf,
    /// How it ended.
    pub status: Status,
    /// That it was refused, or why its results or some part of them could not be compared.
    pub remark: Option<String>,
    /// If it is new or changed, the unified difference from the snapshot to the result.
    pub diff: Option<String>,
    /// Why it has not passed. Unless it is broken, the kind is [`Mismatch`](crate::ErrorKind::Mismatch).
    pub error: Option<Error>,
    /// The rules that the case answers for, by file and name, and whether it used each.
    pub(super) rules: Vec<((String, String), bool)>,
}

/// How a case ended. `Display` gives the name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Status {
    /// The result is the snapshot.
    Ok,
    /// The snapshot has been written.
    Updated,
    /// There is no snapshot.
    New,
    /// The result differs from the snapshot.
    Changed,
    /// The result computes something else than the model.
    Wrong,
    /// The case could not be read, optimized or written, and its snapshot does not expect that.
    Broken,
}

impl Outcomes {
    pub(super) fn of(cases: Vec<Outcome>) -> Self {
        let mut uses = BTreeMap::<_, bool>::new();
        for (rule, is_used) in cases.iter().flat_map(|case| &case.rules) {
            *uses.entry(rule).or_default() |= is_used;
        }
        let unused = uses.into_iter().filter(|(_, is_used)| !is_used);
        Self {
            unused_rules: unused.map(|((_, name), _)| name.clone()).collect(),
            cases,
        }
    }

    /// Whether each case has [passed](Outcome::passed).
    pub fn passed(&self) -> bool {
        self.cases.iter().all(Outcome::passed)
    }

    pub(crate) fn render(&self, colour: bool) -> String {
        let mut text = String::new();
        for case in &self.cases {
            text += &case.render(colour);
            text += if case.passed() { "\n" } else { "\n\n" };
        }
        if !self.unused_rules.is_empty() {
            text += &format!(
                "\nrules that no case used: {}\n",
                self.unused_rules.join(", ")
            );
        }
        text += &format!(
            "\ncases: {}",
            totals(self.cases.iter().map(|case| case.status))
        );
        if self.cases.iter().any(|case| case.diff.is_some()) {
            text += "\nif the new results are as they should be, `--update` writes them";
        }
        text
    }
}

impl Outcome {
    /// Whether it is ok or updated.
    pub fn passed(&self) -> bool {
        self.error.is_none()
    }

    fn render(&self, colour: bool) -> String {
        let line = |line: &str| match line.chars().next().filter(|_| colour) {
            Some('-') => format!("\n  \x1b[31m{line}\x1b[0m"),
            Some('+') => format!("\n  \x1b[32m{line}\x1b[0m"),
            _ => format!("\n  {line}"),
        };
        let mut text = format!("{:9}{}", self.status, self.name.display());
        text.extend(self.remark.iter().map(|remark| format!(" ({remark})")));
        match (&self.diff, &self.error) {
            (Some(diff), _) => text.extend(diff.lines().map(line)),
            (None, Some(error)) => text += &format!("\n{}", error.render(colour)),
            (None, None) => {}
        }
        text
    }
}

impl fmt::Display for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
