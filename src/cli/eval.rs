//! `rewrite eval`

use std::path::PathBuf;

use super::interface::Interface;
use super::streams;
use crate::error::{Error, Result};
use crate::eval;
use crate::eval::{Evaluator, Profile};
use crate::formats::npz;
use crate::formats::{disk, text};
use crate::optimizer::Optimizer;
use crate::plan::Plan;
use crate::rules::RuleSet;

/// The stack of the thread that evaluates. Subgraphs and calls are run by recursion.
const STACK: usize = 16 << 20;

const EXAMPLES: &str = "Examples:
  rewrite eval model.onnx --inputs in.npz -o out.npz  Run on your inputs
  rewrite eval model.onnx --profile --threads 1       Time each operator";

/// Run a model
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Eval {
    /// A .onnx or .graph file, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The inputs, by name [default: seeded random ones]
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// Where to write the outputs [default: print the start of each]
    #[arg(short, long, value_name = "OUT.npz")]
    #[arg(value_parser = streams::ending_in(&["npz"]))]
    output: Option<PathBuf>,
    #[command(flatten)]
    interface: Interface,
    /// Threads for the tuned kernels [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Use only the reference kernels, whose rounding does not depend on the processor
    #[arg(long, conflicts_with_all = ["threads", "profile"])]
    reference: bool,
    /// Repeat the run, and print each operator's median time
    #[arg(long)]
    profile: bool,
    /// Also write the times as JSON
    #[arg(long, value_name = "FILE.json", requires = "profile")]
    #[arg(value_parser = streams::ending_in(&["json"]))]
    report: Option<PathBuf>,
    /// Run from the arena that `rewrite plan` lays out
    #[arg(long, conflicts_with = "profile")]
    plan: bool,
    /// The target to plan for [default: the graph's, or onnx]
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
}

impl Eval {
    pub fn run(self, rules: &RuleSet) -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.unwrap_or(0).into());
        let pool = pool.stack_size(STACK).build();
        let pool = pool.map_err(|error| Error::new(format!("cannot start threads: {error}")))?;
        pool.install(|| self.evaluate(rules, pool.current_num_threads()))
    }

    fn evaluate(&self, rules: &RuleSet, threads: usize) -> Result<()> {
        let (registry, target) = (rules.registry(), self.target.as_deref());
        target.map(|name| rules.target(name)).transpose()?;
        let mut graph = streams::read_model(&self.input, registry)?;
        let given = self.inputs.as_deref().map(npz::load).transpose()?;
        let changer = self.interface.given_to(Optimizer::new(rules));
        let given = (given.map(|all| changer.inputs_after_change(&graph, all))).transpose()?;
        changer.change_interface(&mut graph)?;
        let inputs = given.map_or_else(|| eval::random_inputs(&graph, 0), Ok)?;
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
        let outputs = match self.plan {
            true => Plan::of(&graph, rules, target)?.run(&graph, &mut evaluator, inputs)?,
            false => evaluator.run(&graph, inputs)?,
        };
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
