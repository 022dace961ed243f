//! `rewrite test`

use std::path::PathBuf;

use super::optimize::Options;
use super::{FAILED, REFUSED, streams};
use crate::error::Result;
use crate::rules::RuleSet;
use crate::verify::{Status, Suite};

const EXAMPLES: &str = "Examples:
  rewrite test tests --rules my.rules --update              Write the snapshots
  rewrite test tests --rules my.rules                       Compare with them
  rewrite test tests --rules my.rules --record-refusal big  Expect the case big to be refused";

/// Optimize each NAME.graph and NAME.onnx in a folder, verify it, and compare it with NAME.snap
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Test {
    /// The folder. A case uses NAME.rules if there is one, and else --rules
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Write the snapshots instead of comparing with them
    #[arg(long)]
    update: bool,
    /// Make the refusal of this case its snapshot
    #[arg(long, value_name = "NAME")]
    record_refusal: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
}

impl Test {
    pub fn run(self, rules: &RuleSet) -> Result<u8> {
        let suite = Suite::find(&self.folder)?.update(self.update);
        let suite = (self.record_refusal.iter()).try_fold(suite, Suite::record_refusal)?;
        let outcomes = suite.run(&self.options.optimizer(rules))?;
        streams::print(&(outcomes.render(streams::prints_colour()) + "\n"))?;
        let status = outcomes.cases.iter().map(|case| match case.status {
            Status::Ok | Status::Updated => 0,
            Status::New | Status::Changed | Status::Wrong => FAILED,
            Status::Broken => REFUSED,
        });
        Ok(status.max().unwrap_or(0))
    }
}
