//! `rewrite convert`

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

use super::streams;
use crate::error::Result;
use crate::ops::Registry;

/// Change a model's format, and nothing else
#[derive(clap::Args)]
pub struct Convert {
    /// A .onnx or .graph file, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// A .onnx or .graph file [default: graph text on standard output]
    #[arg(short, long, value_name = "OUT")]
    #[arg(value_parser = PathBufValueParser::new().try_map(streams::model_path))]
    output: Option<PathBuf>,
}

impl Convert {
    pub fn run(self, registry: &Registry) -> Result<()> {
        let graph = streams::read_model(&self.input, registry)?;
        streams::write_model(&graph, self.output.as_deref(), registry)
    }
}
