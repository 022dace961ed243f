//! `rewrite rules`

use std::fmt::Write;

use super::streams;
use crate::error::Result;
use crate::rules::{RuleInfo, RuleSet};

const EXAMPLES: &str = "Examples:
  rewrite rules                   List the built-in rules
  rewrite rules --rules my.rules  List your own";

/// List the rules and targets, with their documentation
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Rules {}

impl Rules {
    pub fn run(self, rules: &RuleSet) -> Result<()> {
        let mut text = String::new();
        for file in rules
            .list_rules()
            .chunk_by(|a, b| a.position.file == b.position.file)
        {
            let rows = file
                .iter()
                .map(|rule| (label(rule), rule.documentation.clone()));
            section(&mut text, &file[0].position.file, rows.collect());
        }
        let targets = rules.list_targets().into_iter();
        let rows = targets.map(|target| (target.name, target.documentation));
        section(&mut text, "targets", rows.collect());
        streams::print(text.trim_start())
    }
}

fn label(rule: &RuleInfo) -> String {
    let approx = match rule.tolerance {
        Some(share) => format!(" (approx {share:e})"),
        None => " (approx)".to_owned(),
    };
    let marks = [
        (rule.is_always, " (always)"),
        (rule.is_lowering, " (lowering)"),
        (rule.is_approx, &approx),
        (rule.is_definition, " (op)"),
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
