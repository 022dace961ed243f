//! `rewrite inspect`

use std::path::PathBuf;

use super::interface::Interface;
use super::streams;
use crate::error::Result;
use crate::inspect::Inspection;
use crate::rules::RuleSet;

const EXAMPLES: &str = "Examples:
  rewrite inspect model.onnx                       See what a model is made of
  rewrite inspect model.onnx --dim batch=1 --json  Get all of it, with the costs at one size";

/// Show a model's inputs, outputs, weights and operators on one screen
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Inspect {
    /// A .onnx or .graph file, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The target, which decides the costs [default: the graph's, or onnx]
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    #[command(flatten)]
    interface: Interface,
    /// Print JSON, in which no list is cut
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(self, rules: &RuleSet) -> Result<()> {
        let mut graph = streams::read_model(&self.input, rules.registry())?;
        self.interface.fix(&mut graph, rules)?;
        let inspection = Inspection::of(&graph, rules, self.target.as_deref())?;
        streams::print(&match self.json {
            true => streams::json(&inspection)?,
            false => format!("{inspection}\n"),
        })
    }
}
