//! What a user asks of the checker.

use std::fmt;
use std::sync::Arc;

use crate::cancellation::Cancellation;
use crate::error::{Error, Result, ensure};
use crate::eval::Tensors;
use crate::ir::Graph;
use crate::rules::{Rule, RuleSet};

/// Looks for counterexamples to the rules of a set. Its settings are those of `rewrite check`.
///
/// ```
/// use tensor_rewrite::verify::Verdict;
/// use tensor_rewrite::{Checker, RuleSet};
///
/// let text = "rule good: Neg(Neg(x)) => x; rule bad: Abs(Neg(x)) => x;";
/// let rules = RuleSet::builder().text("my.rules", text).build()?;
/// let findings = Checker::new(&rules).instances(50).check()?;
/// let bad = findings.rules.iter().find(|finding| !finding.passed()).unwrap();
/// assert_eq!((&*bad.rule, bad.verdict), ("bad", Verdict::Wrong));
/// assert!(bad.counterexample.is_some());
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Checker {
    pub(super) rules: RuleSet,
    built_in: Option<Vec<String>>,
    only: Vec<String>,
    pub(super) seed: u64,
    pub(super) instances: usize,
    pub(super) is_exhaustive: bool,
    pub(super) budget: usize,
    pub(super) samples: Vec<Sample>,
    pub(super) cancellation: Cancellation,
    pub(super) progress: Option<Arc<dyn Fn(usize, usize) + Send + Sync>>,
}

/// A graph on whose matches the rules are tested too.
#[derive(Clone)]
pub(super) struct Sample {
    pub name: String,
    pub graph: Graph,
    pub inputs: Option<Tensors>,
}

impl Checker {
    pub(crate) const INSTANCES: usize = 400;
    pub(crate) const BUDGET: usize = 30_000;

    /// A checker of your own rules in the set, or of the built-in ones if it has no others.
    pub fn new(rules: &RuleSet) -> Self {
        Self {
            rules: rules.clone(),
            built_in: None,
            only: Vec::new(),
            seed: 0,
            instances: Self::INSTANCES,
            is_exhaustive: false,
            budget: Self::BUDGET,
            samples: Vec::new(),
            cancellation: Cancellation::new(),
            progress: None,
        }
    }

    /// Says which built-in rules of the set are checked beside your own: `std`, or files such as
    /// `std.pooling`.
    pub fn built_in(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.built_in = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Checks only this rule, or the rules of this file. It may be repeated.
    pub fn only(mut self, name: &str) -> Self {
        self.only.push(name.to_owned());
        self
    }

    /// How many random instances each direction of a rule gets. The default is 400; families get more.
    pub fn instances(mut self, instances: usize) -> Self {
        self.instances = instances;
        self
    }

    /// Generates other instances. A seed always gives the same ones.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Also verifies each rule on every instance up to a bound, for all values.
    pub fn exhaustive(mut self, is_exhaustive: bool) -> Self {
        self.is_exhaustive = is_exhaustive;
        self
    }

    /// The most instances within such a bound. The default is 30,000, and more allow a higher bound.
    pub fn budget(mut self, budget: usize) -> Self {
        self.budget = budget;
        self
    }

    /// Ends its checks early once this token is cancelled.
    pub fn cancellation(mut self, token: &Cancellation) -> Self {
        self.cancellation = token.clone();
        self
    }

    pub(crate) fn with_sample(mut self, name: &str, graph: Graph, inputs: Option<Tensors>) -> Self {
        let name = name.to_owned();
        self.samples.push(Sample {
            name,
            graph,
            inputs,
        });
        self
    }

    /// Is told how many rules are done, and how many there are.
    pub(crate) fn progress(mut self, tell: Arc<dyn Fn(usize, usize) + Send + Sync>) -> Self {
        self.progress = Some(tell);
        self
    }

    /// The rules to check, unless the settings leave nothing to do.
    pub(super) fn chosen(&self) -> Result<Vec<&Rule>> {
        let written = || {
            self.rules
                .rules()
                .iter()
                .filter(|rule| rule.defines.is_none())
        };
        // A name that means nothing would let the rules that it was meant for pass unchecked.
        let files = self.rules.library().files.iter();
        let files = files.filter_map(|file| Some(format!("std.{}", file.built_in?)));
        let known = Vec::from_iter(files.chain(["std".to_owned()]));
        if let Some(name) = (self.built_in.iter().flatten()).find(|name| !known.contains(name)) {
            let error = Error::new(format!("the set has no built-in file `{name}`"));
            return Err(error.suggesting(name, known));
        }
        let has_own = written().any(|rule| rule.is_users);
        let is_asked_for = |rule: &Rule| match &self.built_in {
            Some(names) => (names.iter())
                .any(|name| rule.is_built_in && name == "std" || rule.answers_to(name)),
            None => !has_own,
        };
        let mut rules =
            Vec::from_iter(written().filter(|rule| rule.is_users || is_asked_for(rule)));
        for name in &self.only {
            if !rules.iter().any(|rule| rule.answers_to(name)) {
                let error = Error::new(format!("no rule to check is named `{name}`"));
                return Err(error.suggesting(name, rules.iter().map(|rule| &rule.name)));
            }
        }
        rules.retain(|rule| {
            self.only.is_empty() || self.only.iter().any(|name| rule.answers_to(name))
        });
        ensure!(!rules.is_empty(), "these files hold no rules");
        ensure!(
            self.instances > 0 || self.is_exhaustive,
            "`--instances 0` leaves nothing to check without `--exhaustive`"
        );
        ensure!(self.budget > 0, "the budget must be at least 1");
        ensure!(
            u32::try_from(self.instances).is_ok(),
            "there can be at most {} instances",
            u32::MAX
        );
        Ok(rules)
    }
}

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checker")
            .field("instances", &self.instances)
            .finish_non_exhaustive()
    }
}
