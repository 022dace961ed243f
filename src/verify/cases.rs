//! Snapshot tests: a folder of graphs, each beside the text that optimizing it should give.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::verify;
use crate::error::{Error, Result, ensure};
use crate::formats::disk;
use crate::formats::text;
use crate::formats::{self, npz};
use crate::optimizer::Optimizer;
use crate::rules::RuleSet;

/// The cases in a folder and those below it.
pub struct Suite {
    graphs: Vec<PathBuf>,
}

pub struct Case {
    /// The path of the graph.
    pub path: PathBuf,
    pub verdict: Verdict,
    /// Why the results could not be compared, or the first part of them that was not.
    pub unverified: Option<String>,
    /// The rules that the case answers for, by file and name, and whether it used each.
    rules: Vec<((String, String), bool)>,
}

pub enum Verdict {
    Passed,
    Updated,
    /// The snapshot, if there is one, and the text that was expected to equal it.
    Changed(Option<String>, String),
    /// The optimized graph computes something else.
    Wrong(Error),
    /// The case could not be read, optimized or written.
    Broken(Error),
}

impl Suite {
    pub fn find(folder: &Path) -> Result<Self> {
        let (mut graphs, mut pending) = (Vec::new(), vec![folder.to_owned()]);
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(&folder).map_err(disk::cannot("list", &folder))? {
                let entry = entry.map_err(disk::cannot("list", &folder))?;
                let path = entry.path();
                if entry.file_name().as_encoded_bytes().starts_with(b".") {
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(path);
                } else if path
                    .extension()
                    .is_some_and(|end| end.eq_ignore_ascii_case("graph"))
                {
                    graphs.push(path);
                }
            }
        }
        ensure!(
            !graphs.is_empty(),
            "{} holds no .graph files",
            folder.display()
        );
        graphs.sort();
        Ok(Self { graphs })
    }

    /// Runs each case with the rules beside it, or else with `shared`. With `updates`, it writes
    /// the snapshots of the cases whose results are right.
    pub fn run(
        &self,
        shared: &RuleSet,
        optimizer: impl Fn(&RuleSet) -> Optimizer + Sync,
        updates: bool,
    ) -> Vec<Case> {
        use rayon::prelude::*;
        let each = |path: &PathBuf| {
            let mut case = Case {
                path: path.clone(),
                verdict: Verdict::Passed,
                unverified: None,
                rules: Vec::new(),
            };
            case.verdict = case
                .run(shared, &optimizer, updates)
                .unwrap_or_else(Verdict::Broken);
            case
        };
        self.graphs.par_iter().map(each).collect()
    }

    /// The names of the rules that no case used.
    pub fn unused_rules(cases: &[Case]) -> Vec<&str> {
        let mut uses = BTreeMap::<_, bool>::new();
        for (rule, is_used) in cases.iter().flat_map(|case| &case.rules) {
            *uses.entry(rule).or_default() |= is_used;
        }
        let unused = uses.into_iter().filter(|(_, is_used)| !is_used);
        unused.map(|((_, name), _)| name.as_str()).collect()
    }
}

impl Case {
    fn run(
        &mut self,
        shared: &RuleSet,
        optimizer: impl Fn(&RuleSet) -> Optimizer,
        updates: bool,
    ) -> Result<Verdict> {
        let beside =
            |extension| Some(self.path.with_extension(extension)).filter(|path| path.exists());
        let rules = match beside("rules") {
            Some(path) => RuleSet::builder().path(path).build()?,
            None => shared.clone(),
        };
        let (optimizer, registry) = (optimizer(&rules), rules.registry());
        let original = formats::load(&self.path, registry)?;
        let (graph, report) = optimizer.run(original.clone())?;
        // A pack that says `use std;` does not answer for the built-in rules.
        let written = || rules.rules().iter().filter(|rule| rule.defines.is_none());
        let has_own = written().any(|rule| rule.is_users);
        for rule in written().filter(|rule| rule.is_users == has_own) {
            let position = Some(rule.source.position(rule.span.start));
            let is_used = report
                .rules
                .iter()
                .any(|used| used.changes > 0 && used.position == position);
            // Two cases may reach one file by different paths.
            let file = fs::canonicalize(rule.source.name());
            let file = file.map_or(rule.source.name().to_owned(), |path| {
                path.display().to_string()
            });
            self.rules.push(((file, rule.name.clone()), is_used));
        }
        let inputs = beside("npz").map(|path| npz::load(&path)).transpose()?;
        let has_inputs = inputs.is_some();
        match verify(&optimizer, &original, (&graph, &report), inputs) {
            Ok(Ok(verified)) => self.unverified = verified.omissions.into_iter().next(),
            Ok(Err(mismatch)) => return Ok(Verdict::Wrong(mismatch.into_error())),
            Err(error) if has_inputs => return Err(error),
            Err(error) => self.unverified = Some(error.message().to_owned()),
        }
        let text = text::print(&graph, registry);
        let read = |path: PathBuf| fs::read_to_string(&path).map_err(disk::cannot("read", &path));
        let snapshot = beside("snap").map(read).transpose()?;
        let lines = |text: &str| {
            text.trim_start_matches('\u{feff}')
                .trim_end()
                .replace("\r\n", "\n")
        };
        let snapshot = snapshot.map(|snapshot| lines(&snapshot) + "\n");
        Ok(if snapshot == Some(lines(&text) + "\n") {
            Verdict::Passed
        } else if updates {
            disk::replace(&self.path.with_extension("snap"), &text.into_bytes().into())?;
            Verdict::Updated
        } else {
            Verdict::Changed(snapshot, text)
        })
    }
}
