//! `rewrite eval`

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

use super::streams;
use crate::error::Result;
use crate::files::npz;
use crate::ops::Registry;
use crate::{eval, text};

/// Run a model on the reference kernels
#[derive(clap::Args)]
pub struct Eval {
    /// A .onnx or .graph file, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The inputs, by name [default: seeded random ones]
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// Where to write the outputs [default: print the start of each]
    #[arg(short, long, value_name = "OUT.npz")]
    #[arg(value_parser = PathBufValueParser::new().try_map(npz_path))]
    output: Option<PathBuf>,
}

impl Eval {
    pub fn run(self, registry: &Registry) -> Result<()> {
        let graph = streams::read_model(&self.input, registry)?;
        let inputs = match &self.inputs {
            Some(path) => npz::load(path)?,
            None => eval::random_inputs(&graph, 0)?,
        };
        let outputs = eval::run(&graph, registry, inputs)?;
        match &self.output {
            Some(path) => npz::save(&outputs, path),
            None => {
                let lines = outputs
                    .iter()
                    .map(|(name, tensor)| text::preview(name, tensor) + "\n");
                streams::print(&lines.collect::<String>())
            }
        }
    }
}

/// Keeps a slip such as `-o model.onnx` from replacing a model with arrays.
fn npz_path(path: PathBuf) -> Result<PathBuf, &'static str> {
    let is_npz = path
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("npz"));
    is_npz.then_some(path).ok_or("the name must end in .npz")
}
