//! `rewrite eval`

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

use super::streams;
use crate::error::{Error, Result};
use crate::eval::{Evaluator, Profile};
use crate::files::npz;
use crate::ops::Registry;
use crate::{disk, eval, text};

/// The stack of the thread that evaluates. Subgraphs and calls are run by recursion.
const STACK: usize = 16 << 20;

/// Run a model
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
    /// Threads for the tuned kernels [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Use only the reference kernels, whose results are the same on every machine
    #[arg(long, conflicts_with_all = ["threads", "profile"])]
    reference: bool,
    /// Repeat the run, and print each operator's median time
    #[arg(long)]
    profile: bool,
    /// Also write the times as JSON
    #[arg(long, value_name = "FILE.json", requires = "profile")]
    report: Option<PathBuf>,
}

impl Eval {
    pub fn run(self, registry: &Registry) -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.unwrap_or(0).into());
        let pool = pool.stack_size(STACK).build();
        let pool = pool.map_err(|error| Error::new(format!("cannot start threads: {error}")))?;
        pool.install(|| self.evaluate(registry, pool.current_num_threads()))
    }

    fn evaluate(&self, registry: &Registry, threads: usize) -> Result<()> {
        let graph = streams::read_model(&self.input, registry)?;
        let inputs = match &self.inputs {
            Some(path) => npz::load(path)?,
            None => eval::random_inputs(&graph, 0)?,
        };
        if self.profile {
            let profile = Profile::measure(&graph, registry, &inputs, threads)?;
            if let Some(path) = &self.report {
                disk::replace(path, &streams::json(&profile)?.into_bytes().into())?;
            }
            streams::print(&format!("{profile}\n"))?;
        }
        let mut evaluator = match self.reference {
            true => Evaluator::new(registry),
            false => Evaluator::new(registry).tuned(threads),
        };
        let outputs = evaluator.run(&graph, inputs)?;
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
