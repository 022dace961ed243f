//! `rewrite check`

use std::path::PathBuf;
use std::sync::Arc;

use indicatif::ProgressBar;

use super::{FAILED, streams};
use crate::error::{Result, ensure};
use crate::formats::npz;
use crate::rules::{RuleSet, built_in_name};
use crate::verify::Checker;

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
    pub fn run(self, rules: &RuleSet) -> Result<u8> {
        ensure!(
            self.inputs.len() <= self.on.len(),
            "there are more --inputs than --on"
        );
        let mut checker = Checker::new(rules)
            .built_in(self.paths.iter().filter_map(|path| built_in_name(path)))
            .instances(self.instances as usize)
            .exhaustive(self.exhaustive)
            .budget(self.budget as usize)
            .seed(self.seed);
        for name in &self.only {
            checker = checker.only(name);
        }
        for (position, path) in self.on.iter().enumerate() {
            let graph = streams::read_model(path, rules.registry())?;
            let inputs = self.inputs.get(position).map(|path| npz::load(path));
            checker = checker.with_sample(&path.to_string_lossy(), graph, inputs.transpose()?);
        }
        let bar = ProgressBar::no_length();
        let steps = bar.clone();
        let checker = checker.progress(Arc::new(move |done, all| {
            steps.set_length(all as u64);
            steps.set_position(done as u64);
        }));
        let findings = checker.check();
        bar.finish_and_clear();
        let findings = findings?;
        streams::print(&(findings.render(streams::prints_colour()) + "\n"))?;
        Ok(if findings.passed() { 0 } else { FAILED })
    }
}
