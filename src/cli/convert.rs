//! `rewrite convert`

use std::path::PathBuf;

use super::streams;
use crate::error::Result;
use crate::ops::Registry;

const EXAMPLES: &str = "Examples:
  rewrite convert model.onnx                 Print a model as text
  rewrite convert model.onnx -o model.graph  Save it as text, with its weights beside it
  rewrite convert model.onnx -o model.svg    Draw it";

/// Change a model's format, and nothing else
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Convert {
    /// A .onnx or .graph file, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// A .onnx or .graph file, or a .svg or .dot picture [default: graph text on standard output]
    #[arg(short, long, value_name = "OUT", value_parser = streams::model_path())]
    output: Option<PathBuf>,
}

impl Convert {
    pub fn run(self, registry: &Registry) -> Result<()> {
        let graph = streams::read_model(&self.input, registry)?;
        streams::write_model(&graph, self.output.as_deref(), registry)
    }
}
