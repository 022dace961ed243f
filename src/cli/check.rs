//! `rewrite check`

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish};

use super::{FAILED, streams};
use crate::error::{Error, Result, ensure};
use crate::eval;
use crate::formats::npz;
use crate::rules::{Rule, RuleSet, built_in_name};
use crate::verify::{Checker, Finding, Outcome};

const EXAMPLES: &str = "Examples:
  rewrite check my.rules                  Look for counterexamples
  rewrite check my.rules --exhaustive     Also on every small instance, for all values
  rewrite check my.rules --on model.onnx  Also where the rules match in a model";

/// Test rules on generated instances
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Check {
    /// Rule files, folders of them, or std
    #[arg(value_name = "RULES", required = true)]
    pub paths: Vec<PathBuf>,
    /// Also test the rules on their matches in this model
    #[arg(long, value_name = "GRAPH")]
    on: Vec<PathBuf>,
    /// The inputs for each --on, in order [default: seeded random ones]
    #[arg(long, value_name = "IN.npz", requires = "on")]
    inputs: Vec<PathBuf>,
    /// Test only this rule, or the rules of this file
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Also verify each rule on every instance up to a bound, for all values
    #[arg(long)]
    exhaustive: bool,
    /// The most instances within one bound; more allow a higher bound
    #[arg(long, value_name = "N", default_value_t = Checker::BUDGET as u32, requires = "exhaustive")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    budget: u32,
    /// How many random instances to test each rule on; 0 needs --exhaustive
    #[arg(long, value_name = "N", default_value_t = Checker::INSTANCES as u32)]
    instances: u32,
    /// Generate other instances
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Check {
    pub fn run(self, set: &RuleSet) -> Result<u8> {
        let rules = self.chosen(set)?;
        ensure!(
            self.inputs.len() <= self.on.len(),
            "there are more --inputs than --on"
        );
        ensure!(
            self.instances > 0 || self.exhaustive,
            "`--instances 0` leaves nothing to check without `--exhaustive`"
        );
        let mut checker = Checker::new(set);
        checker.budget = self.exhaustive.then_some(self.budget as usize);
        (checker.seed, checker.instances) = (self.seed, self.instances as usize);
        let mut evidence = Vec::new();
        for (position, path) in self.on.iter().enumerate() {
            let graph = streams::read_model(path, set.registry())?;
            let inputs = match self.inputs.get(position) {
                Some(path) => npz::load(path),
                None => eval::random_inputs(&graph, self.seed),
            };
            let found = inputs.and_then(|inputs| checker.on_graph(&rules, &graph, &inputs));
            evidence.push(found.map_err(|error| error.within(path.display()))?);
        }
        let bar = ProgressBar::new(rules.len() as u64).with_finish(ProgressFinish::AndClear);
        let findings = checker.check(&rules, &evidence, || bar.inc(1));
        drop(bar);
        streams::print(&listing(&findings))?;
        Ok(if findings.iter().any(Finding::is_failure) {
            FAILED
        } else {
            0
        })
    }

    fn chosen<'r>(&self, set: &'r RuleSet) -> Result<Vec<&'r Rule>> {
        let named: Vec<_> = self
            .paths
            .iter()
            .filter_map(|path| built_in_name(path))
            .collect();
        let is_asked_for = |rule: &&Rule| {
            let is_named =
                |name: &&str| rule.is_built_in && *name == "std" || rule.answers_to(name);
            rule.defines.is_none() && (rule.is_users || named.iter().any(is_named))
        };
        let mut rules: Vec<_> = set.rules().iter().filter(is_asked_for).collect();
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
        Ok(rules)
    }
}

/// A line for each rule, the diagnostics, and the totals.
fn listing(findings: &[Finding]) -> String {
    let word = |finding: &Finding| match finding.outcome {
        Outcome::Verified(_) => "verified",
        Outcome::Passed(_) => "ok",
        Outcome::Rounds(_) => "inexact",
        Outcome::Untested(..) => "untested",
        Outcome::Wrong(_) => "wrong",
    };
    let mut text = String::new();
    for finding in findings {
        text += &format!("{:9}{}", word(finding), finding.rule);
        let tested = match finding.instances {
            1 => "1 instance".to_owned(),
            count => format!("{count} instances"),
        };
        text += &match &finding.outcome {
            Outcome::Verified(verified) => format!(" ({verified})\n"),
            Outcome::Passed(None) => format!(" ({tested})\n"),
            Outcome::Passed(Some(gap)) => format!(" ({tested}; only tested, as {gap})\n"),
            _ => "\n".to_owned(),
        };
    }
    for diagnostic in findings
        .iter()
        .filter_map(|finding| finding.render(streams::prints_colour()))
    {
        text += &format!("\n{diagnostic}\n");
    }
    let totals = streams::totals(
        findings.iter().map(word),
        &["verified", "ok", "inexact", "untested", "wrong"],
    );
    format!("{text}\nrules: {totals}\n")
}
