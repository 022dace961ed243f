//! Snapshot tests: a folder of models, each beside the text that optimizing it should give.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::verify;
use crate::error::{Error, ErrorKind, Result, bail, ensure};
use crate::formats::disk;
use crate::formats::text;
use crate::formats::{self, Format, npz};
use crate::optimizer::Optimizer;
use crate::report::Report;
use crate::rules::RuleSet;

/// How a snapshot of a refusal starts, and no graph text does.
const REFUSAL: &str = "error: ";

/// The cases in a folder and those below it.
pub struct Suite {
    models: Vec<Model>,
}

struct Model {
    /// Its path below the folder. The extension is left out unless it tells two models apart.
    name: PathBuf,
    path: PathBuf,
    snapshot: PathBuf,
    /// Whether to make its refusal its snapshot.
    records_refusal: bool,
}

pub struct Case {
    pub name: PathBuf,
    pub verdict: Verdict,
    /// That it was refused, or why its results or some part of them could not be compared.
    pub remark: Option<String>,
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
    /// The case could not be read, optimized or written, and its snapshot does not expect that.
    Broken(Error),
}

impl Suite {
    pub fn find(folder: &Path) -> Result<Self> {
        let (mut paths, mut pending) = (BTreeSet::new(), vec![folder.to_owned()]);
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(&folder).map_err(disk::cannot("list", &folder))? {
                let entry = entry.map_err(disk::cannot("list", &folder))?;
                let path = entry.path();
                if entry.file_name().as_encoded_bytes().starts_with(b".") {
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(path);
                } else if matches!(Format::of(&path), Some(Format::Text | Format::Onnx)) {
                    paths.insert(path);
                }
            }
        }
        ensure!(
            !paths.is_empty(),
            "{} holds no .graph files and no .onnx files",
            folder.display()
        );
        let is_text = |path: &&PathBuf| Format::of(path) == Some(Format::Text);
        let texts = BTreeSet::from_iter(
            paths
                .iter()
                .filter(is_text)
                .map(|own| own.with_extension("")),
        );
        let mut models = BTreeMap::<_, Model>::new();
        for path in &paths {
            let stem = match path.with_extension("") {
                stem if is_text(&path) || !texts.contains(&stem) => stem,
                _ => path.clone(),
            };
            let model = Model {
                name: stem.strip_prefix(folder).unwrap_or(&stem).to_owned(),
                path: path.clone(),
                snapshot: stem.with_added_extension("snap"),
                records_refusal: false,
            };
            if let Some(other) = models.insert(model.snapshot.clone(), model) {
                let (other, own) = (other.path.display(), path.display());
                bail!("{other} and {own} would share a snapshot, so one needs another name");
            }
        }
        let mut models = Vec::from_iter(models.into_values());
        models.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Self { models })
    }

    /// Has [`run`](Self::run) make the refusal of a case its snapshot.
    pub fn record_refusal(&mut self, name: &Path) -> Result<()> {
        let Some(model) = self.models.iter_mut().find(|own| own.name == name) else {
            let name = name.to_string_lossy();
            let names = self.models.iter().map(|own| own.name.to_string_lossy());
            let error = Error::new(format!("no case is named `{name}`"));
            return Err(error
                .with_help("give the name that the listing shows")
                .suggesting(&name, names));
        };
        model.records_refusal = true;
        Ok(())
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
        let each = |model: &Model| {
            let mut case = Case {
                name: model.name.clone(),
                verdict: Verdict::Passed,
                remark: None,
                rules: Vec::new(),
            };
            case.verdict = case
                .run(model, shared, &optimizer, updates)
                .unwrap_or_else(Verdict::Broken);
            case
        };
        self.models.par_iter().map(each).collect()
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
        model: &Model,
        shared: &RuleSet,
        optimizer: impl Fn(&RuleSet) -> Optimizer,
        updates: bool,
    ) -> Result<Verdict> {
        let snapshot = model.read_snapshot()?;
        let optimize = || {
            let rules = match model.beside("rules") {
                Some(path) => RuleSet::builder().path(path).build()?,
                None => shared.clone(),
            };
            let original = formats::load(&model.path, rules.registry())?;
            let optimizer = optimizer(&rules);
            Ok((optimizer.run(original.clone())?, original, optimizer))
        };
        let text = match optimize() {
            Ok(_) if model.records_refusal => {
                bail!("it is not refused, so no refusal was recorded")
            }
            Ok(((graph, report), original, optimizer)) => {
                self.note_uses(optimizer.rules(), &report);
                let inputs = model
                    .beside("npz")
                    .map(|path| npz::load(&path))
                    .transpose()?;
                let has_inputs = inputs.is_some();
                match verify(&optimizer, &original, (&graph, &report), inputs) {
                    Ok(Ok(verified)) => self.remark = verified.omissions.into_iter().next(),
                    Ok(Err(mismatch)) => return Ok(Verdict::Wrong(mismatch.into_error())),
                    Err(error) if has_inputs => return Err(error),
                    Err(error) => self.remark = Some(error.message().to_owned()),
                }
                text::print(&graph, optimizer.rules().registry())
            }
            Err(error) => {
                let is_expected = (snapshot.as_ref()).is_some_and(|own| own.starts_with(REFUSAL));
                // What the file system refuses is a fault of one machine, and not an outcome.
                if !(is_expected || model.records_refusal)
                    || Error::mistakes(&error).any(|own| own.kind() == ErrorKind::Io)
                {
                    return Err(error);
                }
                self.remark = Some("refused".to_owned());
                model.refusal(&error)
            }
        };
        Ok(if snapshot == Some(normalized(&text)) {
            Verdict::Passed
        } else if updates || model.records_refusal {
            disk::replace(&model.snapshot, &text.into_bytes().into())?;
            Verdict::Updated
        } else {
            Verdict::Changed(snapshot, text)
        })
    }

    fn note_uses(&mut self, rules: &RuleSet, report: &Report) {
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
    }
}

impl Model {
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

/// A text without what an editor may have added or changed in saving it.
fn normalized(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').trim_end();
    text.replace("\r\n", "\n") + "\n"
}
