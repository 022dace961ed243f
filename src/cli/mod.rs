//! The command line: arguments and printing.

mod check;
mod completions;
mod convert;
mod eval;
mod inspect;
mod interface;
mod lsp;
mod optimize;
mod plan;
mod rules;
mod streams;
mod test;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

use crate::error::Result;
use crate::rules::{RuleSet, RuleSetBuilder};

/// The exit status when a check, a test or a verification fails.
const FAILED: u8 = 1;
/// The exit status for bad input, bad usage, or something that is not supported.
const REFUSED: u8 = 2;

const EXAMPLES: &str = "Examples:
  rewrite model.onnx -o out.onnx                  Optimize with the built-in rules
  rewrite model.onnx -o out.onnx --verify         And check that the outputs are the same
  rewrite model.onnx -o out.onnx --dim batch=1    Fix a dynamic dimension
  rewrite model.onnx -o out.svg --report r.html   Draw the result, and each change
  rewrite --rules std --rules my.rules net.graph  Add your own rules, and print the result
  rewrite model.onnx --explain transpose_fuse     Say why a rule did not apply";

/// An optimizer for neural-network graphs whose rewrites are rules, not passes
#[derive(Parser)]
#[command(after_help = EXAMPLES,
    name = "rewrite",
    bin_name = "rewrite",
    version,
    arg_required_else_help = true
)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// A rule file, a folder of them, or std; replaces the built-in rules
    #[arg(long, value_name = "PATH|std", global = true)]
    rules: Vec<PathBuf>,
    #[command(flatten)]
    optimize: optimize::Optimize,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Check),
    Completions(completions::Completions),
    Convert(convert::Convert),
    Eval(eval::Eval),
    Inspect(inspect::Inspect),
    Lsp(lsp::Lsp),
    Plan(plan::Plan),
    Rules(rules::Rules),
    Test(test::Test),
}

/// Runs `rewrite` with these arguments, the program's name first, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item: Into<OsString> + Clone>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => {
            // If the stream is closed, there is nobody to tell.
            let _ = usage.print();
            return if usage.use_stderr() { REFUSED } else { 0 };
        }
    };
    run(arguments).unwrap_or_else(|error| {
        streams::report(&error);
        REFUSED
    })
}

fn run(mut arguments: Arguments) -> Result<u8> {
    if let Some(Command::Check(command)) = &arguments.command {
        arguments.rules.extend(command.paths.iter().cloned());
    }
    let rules = || load_rules(&arguments.rules);
    match arguments.command {
        None => return arguments.optimize.run(&rules()?),
        Some(Command::Check(command)) => return command.run(&rules()?),
        Some(Command::Test(command)) => return command.run(&rules()?),
        // It loads the rules itself, mistakes and all, whenever they change.
        Some(Command::Lsp(command)) => return command.run(arguments.rules.clone()),
        Some(Command::Completions(command)) => command.run(Arguments::command())?,
        Some(Command::Convert(command)) => command.run(rules()?.registry())?,
        Some(Command::Eval(command)) => command.run(&rules()?)?,
        Some(Command::Inspect(command)) => command.run(&rules()?)?,
        Some(Command::Plan(command)) => command.run(&rules()?)?,
        Some(Command::Rules(command)) => command.run(&rules()?)?,
    }
    Ok(0)
}

fn load_rules(paths: &[PathBuf]) -> Result<RuleSet> {
    if paths.is_empty() {
        return RuleSet::standard();
    }
    let add = RuleSetBuilder::path;
    let rules = paths.iter().fold(RuleSet::builder(), add).build()?;
    rules.warnings().iter().for_each(streams::report);
    Ok(rules)
}
