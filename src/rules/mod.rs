//! Rule files, checked and compiled to egg rewrites, declared operators and targets.

mod compile;
mod costs;
mod listing;
mod load;
pub mod program;
mod rule;
pub mod run;
mod target;
mod verdict;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::compile::Targets;
pub use self::costs::TargetCosts;
pub use self::listing::{RuleInfo, TargetInfo};
use self::load::Library;
pub use self::load::{Buffers, Failure, File, built_in_name, built_in_names, identity};
pub use self::rule::Rule;
pub use self::run::Function;
#[cfg(test)]
pub use self::target::Distortion;
pub use self::target::{CostModel, Target, WrittenLine};
pub use self::verdict::Verdict;
use crate::error::{Error, ErrorKind, OrKind, Result};
use crate::ir::OpName;
use crate::ops::{Kernel, Registry};

/// Compiled rules, with the operators and targets that their files declare.
///
/// Cloning is cheap, and one set can serve any number of graphs and threads.
///
/// ```
/// use tensor_rewrite::{Graph, Optimizer, RuleSet};
///
/// let rules = RuleSet::standard()?;
/// let count = |call: &str| {
///     let text = format!("graph g(x: f32[4]) -> (y) {{ y = {call}; }}");
///     let graph = Graph::from_text("g.graph", &text, &rules)?;
///     Optimizer::new(&rules).optimize(graph).map(|(_, report)| report.after.operators)
/// };
/// std::thread::scope(|scope| {
///     scope.spawn(|| assert_eq!(count("Relu(Relu(x))").unwrap(), 1));
///     scope.spawn(|| assert_eq!(count("Tanh(Relu(x))").unwrap(), 2));
/// });
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone)]
pub struct RuleSet(Arc<Compiled>);

struct Compiled {
    rules: Vec<Rule>,
    registry: Registry,
    library: Arc<Library>,
    targets: Targets,
}

/// Gathers the parts of a [`RuleSet`], in any order. The built-in operators and targets are always
/// among them.
///
/// ```
/// use tensor_rewrite::RuleSet;
///
/// let own = "rule square: Mul(x, x) => Pow(x, 2);";
/// let rules = RuleSet::builder().standard().text("my.rules", own).build()?;
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct RuleSetBuilder {
    files: Vec<Given>,
    functions: Vec<Function>,
    kernels: Vec<(OpName, Kernel)>,
}

#[derive(Clone, Debug)]
enum Given {
    Standard,
    Path(PathBuf),
    Text { name: String, text: String },
}

impl RuleSetBuilder {
    /// Adds every built-in rule, as `use std;` does.
    pub fn standard(mut self) -> Self {
        self.files.push(Given::Standard);
        self
    }

    /// Adds what `--rules` would: a rule file, each `.rules` file in a folder, `std` or `std.NAME`.
    pub fn path(mut self, path: impl AsRef<Path>) -> Self {
        self.files.push(Given::Path(path.as_ref().to_owned()));
        self
    }

    /// Adds rules from a string. `name` stands for its path in messages and for `use`.
    pub fn text(mut self, name: &str, text: &str) -> Self {
        let (name, text) = (name.to_owned(), text.to_owned());
        self.files.push(Given::Text { name, text });
        self
    }

    pub(crate) fn with_function(mut self, function: Function) -> Self {
        self.functions.push(function);
        self
    }

    pub(crate) fn with_kernel(mut self, op: OpName, kernel: Kernel) -> Self {
        self.kernels.push((op, kernel));
        self
    }

    /// Reads, checks and compiles the files. An error holds [every mistake](Error::mistakes) in them.
    pub fn build(self) -> Result<RuleSet> {
        let (rules, failures) = self
            .draft(Buffers::default())
            .or_kind(ErrorKind::Argument)?;
        let mistakes = failures
            .into_iter()
            .map(|own| own.error.of_kind(ErrorKind::Rules));
        Error::of_all(mistakes).map_or(Ok(rules), Err)
    }

    /// Compiles the items that are right, and gives the failures of those that are at fault.
    pub(crate) fn draft(self, buffers: Buffers) -> Result<(RuleSet, Vec<Failure>)> {
        let mut library = Library::new(self.functions, buffers)?;
        for file in &self.files {
            let added = match file {
                Given::Standard => library.add_standard().map(drop),
                Given::Path(path) => library.add_path(path),
                Given::Text { name, text } => library.add_text(name, text).map(drop),
            };
            added.unwrap_or_else(|error| library.failures.add_general(error));
        }
        let mut failures = std::mem::take(&mut library.failures);
        let registry = compile::declare_all(&library, &self.kernels, &mut failures);
        let library = Arc::new(library);
        let targets = Targets::new(&library, &registry, &mut failures);
        let rules = compile::rules(&library, &registry, &mut failures);
        let failures = failures.causes(&library);
        let compiled = Compiled {
            rules,
            registry,
            library,
            targets,
        };
        Ok((RuleSet(Arc::new(compiled)), failures))
    }
}

impl RuleSet {
    /// Starts a set that has no rules yet.
    pub fn builder() -> RuleSetBuilder {
        RuleSetBuilder {
            files: Vec::new(),
            functions: Vec::new(),
            kernels: Vec::new(),
        }
    }

    /// The built-in rules.
    pub fn standard() -> Result<Self> {
        Self::builder().standard().build()
    }

    /// The rules, by file and name. A rule's position is its id.
    pub(crate) fn rules(&self) -> &[Rule] {
        &self.0.rules
    }

    pub(crate) fn library(&self) -> &Library {
        &self.0.library
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// What the files say that is allowed, and yet cannot be what was meant.
    ///
    /// ```
    /// let text = "target npu { has Add; }";
    /// let rules = tensor_rewrite::RuleSet::builder().text("npu.rules", text).build()?;
    /// assert_eq!(rules.warnings()[0].message(), "the target `npu` has Add without this line");
    /// # Ok::<(), tensor_rewrite::Error>(())
    /// ```
    pub fn warnings(&self) -> &[Error] {
        &self.0.targets.warnings
    }

    pub(crate) fn targets(&self) -> &Targets {
        &self.0.targets
    }

    pub(crate) fn target(&self, name: &str) -> Result<&Target> {
        self.targets().get(name).ok_or_else(|| {
            let names = Vec::from_iter(self.targets().listed().map(|(name, _)| name));
            let error = Error::new(format!("unknown target `{name}`")).of_kind(ErrorKind::Argument);
            error
                .with_help(format!("the targets are {}", names.join(", ")))
                .suggesting(name, names)
        })
    }
}

impl fmt::Debug for RuleSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.rules().iter().map(|rule| &rule.name);
        f.debug_set().entries(names).finish()
    }
}

impl fmt::Debug for RuleSetBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuleSetBuilder")
            .field("files", &self.files)
            .finish_non_exhaustive()
    }
}
