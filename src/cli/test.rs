//! `rewrite test`

use std::path::PathBuf;

use super::optimize::Options;
use super::{FAILED, REFUSED, streams};
use crate::error::Result;
use crate::rules::RuleSet;
use crate::verify::{Case, Suite, Verdict};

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
        let mut suite = Suite::find(&self.folder)?;
        for name in &self.record_refusal {
            suite.record_refusal(name)?;
        }
        let cases = suite.run(rules, |rules| self.options.optimizer(rules), self.update);
        streams::print(&Self::listing(&cases, streams::prints_colour()))?;
        let status = cases.iter().map(|case| match case.verdict {
            Verdict::Passed | Verdict::Updated => 0,
            Verdict::Changed(..) | Verdict::Wrong(_) => FAILED,
            Verdict::Broken(_) => REFUSED,
        });
        Ok(status.max().unwrap_or(0))
    }

    fn listing(cases: &[Case], colour: bool) -> String {
        let word = |case: &Case| match case.verdict {
            Verdict::Passed => "ok",
            Verdict::Updated => "updated",
            Verdict::Changed(None, _) => "new",
            Verdict::Changed(..) => "changed",
            Verdict::Wrong(_) => "wrong",
            Verdict::Broken(_) => "broken",
        };
        let mut text = String::new();
        for case in cases {
            let remark = case.remark.iter().map(|reason| format!(" ({reason})"));
            text += &format!(
                "{:9}{}{}\n",
                word(case),
                case.name.display(),
                String::from_iter(remark)
            );
            match &case.verdict {
                Verdict::Passed | Verdict::Updated => {}
                Verdict::Changed(old, new) => {
                    text += &diff(old.as_deref().unwrap_or(""), new, colour)
                }
                Verdict::Wrong(error) | Verdict::Broken(error) => {
                    text += &format!("{}\n\n", error.render(colour))
                }
            }
        }
        let unused = Suite::unused_rules(cases);
        if !unused.is_empty() {
            text += &format!("\nrules that no case used: {}\n", unused.join(", "));
        }
        let words = ["ok", "updated", "new", "changed", "wrong", "broken"];
        text += &format!(
            "\ncases: {}\n",
            streams::totals(cases.iter().map(word), &words)
        );
        if cases
            .iter()
            .any(|case| matches!(case.verdict, Verdict::Changed(..)))
        {
            text += "if the new results are as they should be, `--update` writes them\n";
        }
        text
    }
}

fn diff(old: &str, new: &str, colour: bool) -> String {
    let line = |line: &str| match line.chars().next().filter(|_| colour) {
        Some('-') => format!("  \x1b[31m{line}\x1b[0m\n"),
        Some('+') => format!("  \x1b[32m{line}\x1b[0m\n"),
        _ => format!("  {line}\n"),
    };
    let changes = similar::TextDiff::from_lines(old, new)
        .unified_diff()
        .to_string();
    changes.lines().map(line).collect::<String>() + "\n"
}
