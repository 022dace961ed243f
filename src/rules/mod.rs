//! Rule files, checked and compiled to egg rewrites, declared operators and targets.

mod compile;
mod declared;
mod explain;
mod files;
mod layouts;
pub mod program;
mod rule;
mod run;
mod target;

use std::path::Path;
use std::sync::Arc;

pub use self::explain::{Candidate, Verdict};
use self::files::Library;
pub use self::rule::Rule;
pub use self::run::{Aspect, Refusal, Wish};
pub use self::target::Target;
use crate::error::{Error, Result};
use crate::ops::Registry;

/// Compiled rules, with the operators and targets that their files declare.
///
/// Cloning is cheap, and one set can serve any number of graphs and threads.
#[derive(Clone)]
pub struct RuleSet(Arc<Compiled>);

struct Compiled {
    rules: Vec<Rule>,
    registry: Registry,
    targets: Vec<Target>,
}

/// Gathers the files of a [`RuleSet`]. The built-in operators and targets are always among them.
pub struct RuleSetBuilder(Library);

impl RuleSetBuilder {
    /// Adds every built-in rule, as `use std;` does.
    pub fn standard(mut self) -> Result<Self> {
        self.0.add_standard()?;
        Ok(self)
    }

    /// Adds a rule file, or each `.rules` file in a folder.
    pub fn path(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.0.add_path(path.as_ref())?;
        Ok(self)
    }

    /// Adds rules from a string. `name` stands for it in messages.
    pub fn text(mut self, name: &str, text: &str) -> Result<Self> {
        self.0.add_text(name, text)?;
        Ok(self)
    }

    /// Checks and compiles the files.
    pub fn build(self) -> Result<RuleSet> {
        let registry = declared::declare_all(&self.0)?;
        let targets = target::compile_all(&self.0, &registry)?;
        let rules = rule::compile_all(&self.0, &registry)?;
        Ok(RuleSet(Arc::new(Compiled {
            rules,
            registry,
            targets,
        })))
    }
}

impl RuleSet {
    /// Starts a set that has no rules yet.
    pub fn builder() -> Result<RuleSetBuilder> {
        Library::new().map(RuleSetBuilder)
    }

    /// The built-in rules.
    pub fn standard() -> Result<Self> {
        Self::builder()?.standard()?.build()
    }

    /// The rules, by file and name. A rule's position is its id.
    pub(crate) fn rules(&self) -> &[Rule] {
        &self.0.rules
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.0.registry
    }

    pub(crate) fn targets(&self) -> &[Target] {
        &self.0.targets
    }

    pub(crate) fn target(&self, name: &str) -> Result<&Target> {
        self.targets()
            .iter()
            .find(|target| target.name == name)
            .ok_or_else(|| {
                let names: Vec<_> = self
                    .targets()
                    .iter()
                    .map(|target| target.name.as_str())
                    .collect();
                let error = Error::new(format!("unknown target `{name}`"));
                error
                    .with_help(format!("the targets are {}", names.join(", ")))
                    .suggesting(name, names)
            })
    }
}
