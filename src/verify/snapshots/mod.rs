//! Snapshot tests: a folder of models, each beside the text that optimizing it should give.

mod case;
mod outcome;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

pub use self::case::Case;
pub use self::outcome::{Outcome, Outcomes, Status};
use crate::error::{Error, ErrorKind, OrKind, Result, bail, ensure};
use crate::formats::{Format, disk};
use crate::optimizer::Optimizer;

/// The snapshot tests in a folder and those below it, as `rewrite test` runs them.
///
/// Each `NAME.graph` and `NAME.onnx` is optimized, verified, and compared with `NAME.snap`.
///
/// ```
/// use tensor_rewrite::{Optimizer, RuleSet, Suite};
///
/// let rules = RuleSet::builder().path("examples/npu/npu.rules").build()?;
/// let optimizer = Optimizer::new(&rules);
/// let outcomes = Suite::find("examples/npu/tests")?.run(&optimizer)?;
/// assert!(outcomes.passed(), "{outcomes}");
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Suite {
    cases: Vec<Case>,
}

impl Suite {
    /// Lists the cases. It is an error if there are none.
    pub fn find(folder: impl AsRef<Path>) -> Result<Self> {
        let cases = cases_in(folder.as_ref()).or_kind(ErrorKind::Argument)?;
        Ok(Self { cases })
    }

    /// The cases, in the order of their paths. Each can run by itself.
    pub fn cases(&self) -> &[Case] {
        &self.cases
    }

    /// Has each case [write its snapshot](Case::update).
    pub fn update(self, updates: bool) -> Self {
        let cases = self.cases.into_iter().map(|case| case.update(updates));
        Self {
            cases: cases.collect(),
        }
    }

    /// Has the case of this name [make its refusal its snapshot](Case::record_refusal).
    pub fn record_refusal(mut self, name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
        let Some(case) = self.cases.iter_mut().find(|own| own.name() == name) else {
            let name = name.to_string_lossy();
            let names = self.cases.iter().map(|own| own.name().to_string_lossy());
            let error = Error::new(format!("no case is named `{name}`"));
            return Err(error
                .of_kind(ErrorKind::Argument)
                .with_help("give the name that the listing shows")
                .suggesting(&name, names));
        };
        *case = case.clone().record_refusal(true);
        Ok(self)
    }

    /// [Runs](Case::run) the cases side by side.
    pub fn run(&self, optimizer: &Optimizer) -> Result<Outcomes> {
        let cases = self.cases.par_iter().map(|case| case.run(optimizer));
        Ok(Outcomes::of(cases.collect::<Result<_>>()?))
    }
}

fn cases_in(folder: &Path) -> Result<Vec<Case>> {
    let paths = models_in(folder)?;
    ensure!(
        !paths.is_empty(),
        "{} holds no .graph files and no .onnx files",
        folder.display()
    );
    let is_text = |path: &&PathBuf| Format::of(path) == Some(Format::Text);
    let texts = paths.iter().filter(is_text);
    let texts = BTreeSet::from_iter(texts.map(|own| own.with_extension("")));
    let (mut cases, mut owners) = (Vec::new(), BTreeMap::new());
    for path in &paths {
        let stem = match path.with_extension("") {
            stem if is_text(&path) || !texts.contains(&stem) => stem,
            _ => path.clone(),
        };
        let snapshot = stem.with_added_extension("snap");
        if let Some(other) = owners.insert(snapshot.clone(), path) {
            let (other, own) = (other.display(), path.display());
            bail!("{other} and {own} would share a snapshot, so one needs another name");
        }
        let name = stem.strip_prefix(folder).unwrap_or(&stem).to_owned();
        cases.push(Case::new(name, path.clone(), snapshot));
    }
    Ok(cases)
}

fn models_in(folder: &Path) -> Result<BTreeSet<PathBuf>> {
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
    Ok(paths)
}
