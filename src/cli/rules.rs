//! `rewrite rules`

use std::fmt::Write;

use super::streams;
use crate::error::Result;
use crate::rules::{Rule, RuleSet};
use crate::syntax::rules::Mode;

const EXAMPLES: &str = "Examples:
  rewrite rules                   List the built-in rules
  rewrite rules --rules my.rules  List your own";

/// List the rules and targets, with their documentation
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Rules {}

impl Rules {
    pub fn run(self, rules: &RuleSet) -> Result<()> {
        let mut sorted: Vec<_> = rules.rules().iter().collect();
        sorted.sort_by_key(|rule| (rule.source.name(), rule.span.start));
        let mut text = String::new();
        for file in sorted.chunk_by(|a, b| a.source.name() == b.source.name()) {
            let rows = file.iter().map(|rule| (label(rule), rule.documentation()));
            section(&mut text, file[0].source.name(), rows.collect());
        }
        let targets = rules.targets().listed();
        let rows = targets.map(|(name, documentation)| (name.to_owned(), documentation));
        section(&mut text, "targets", rows.collect());
        streams::print(text.trim_start())
    }
}

fn label(rule: &Rule) -> String {
    let approx = match rule.tolerance {
        Some(share) => format!(" (approx {share:e})"),
        None => " (approx)".to_owned(),
    };
    let marks = [
        (rule.mode == Mode::Always, " (always)"),
        (
            rule.mode == Mode::Lowering && rule.defines.is_none(),
            " (lowering)",
        ),
        (rule.is_approx, &approx),
        (rule.defines.is_some(), " (op)"),
    ];
    marks
        .iter()
        .filter(|(applies, _)| *applies)
        .fold(rule.name.clone(), |label, (_, mark)| label + mark)
}

fn section(text: &mut String, title: &str, rows: Vec<(String, String)>) {
    let width = rows
        .iter()
        .map(|(label, _)| label.chars().count())
        .max()
        .unwrap_or(0);
    let _ = writeln!(text, "\n{title}");
    for (label, documentation) in rows {
        let _ = writeln!(
            text,
            "{}",
            format!("  {label:width$}  {documentation}").trim_end()
        );
    }
}
