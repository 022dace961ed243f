//! The command line: arguments and printing.

mod convert;
mod eval;
mod optimize;
mod rules;
mod streams;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand};

use crate::error::Result;
use crate::rules::RuleSet;

/// The exit status for bad input, bad usage, or something that is not supported.
const REFUSED: u8 = 2;

/// An optimizer for neural-network graphs whose rewrites are rules, not passes
#[derive(Parser)]
#[command(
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
    Convert(convert::Convert),
    Eval(eval::Eval),
    Rules(rules::Rules),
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

fn run(arguments: Arguments) -> Result<u8> {
    let rules = load_rules(&arguments.rules)?;
    match arguments.command {
        None => arguments.optimize.run(&rules)?,
        Some(Command::Convert(command)) => command.run(rules.registry())?,
        Some(Command::Eval(command)) => command.run(rules.registry())?,
        Some(Command::Rules(command)) => command.run(&rules)?,
    }
    Ok(0)
}

fn load_rules(paths: &[PathBuf]) -> Result<RuleSet> {
    if paths.is_empty() {
        return RuleSet::standard();
    }
    let mut builder = RuleSet::builder()?;
    for path in paths {
        builder = match path.to_str().filter(|_| !Path::is_file(path)) {
            Some(name) if name == "std" || name.starts_with("std.") => {
                builder.text("--rules", &format!("use {name};"))?
            }
            _ => builder.path(path)?,
        };
    }
    builder.build()
}
