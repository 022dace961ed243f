//! `rewrite plan`

use std::path::PathBuf;

use super::interface::Interface;
use super::streams;
use crate::error::Result;
use crate::formats::disk;
use crate::rules::RuleSet;

const EXAMPLES: &str = "Examples:
  rewrite plan model.onnx --target cpu --dim batch=1  Print the plan
  rewrite plan model.onnx --target vpu -o arena.svg   And draw the arena";

/// Plan a model's memory: layouts, strides, scale factors, offsets and copies
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Plan {
    /// A .onnx or .graph file, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The target, which decides the layouts that operators take [default: the graph's, or onnx]
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    #[command(flatten)]
    interface: Interface,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
    /// Also draw the arena over time
    #[arg(short, long, value_name = "ARENA.svg")]
    #[arg(value_parser = streams::ending_in(&["svg"]))]
    output: Option<PathBuf>,
}

impl Plan {
    pub fn run(self, rules: &RuleSet) -> Result<()> {
        let mut graph = streams::read_model(&self.input, rules.registry())?;
        self.interface.fix(&mut graph, rules)?;
        let plan = crate::plan::Plan::of(&graph, rules, self.target.as_deref())?;
        if let Some(path) = &self.output {
            disk::replace(path, &plan.to_svg().into_bytes().into())?;
        }
        streams::print(&if self.json {
            streams::json(&plan)?
        } else {
            format!("{plan}\n")
        })
    }
}
