//! The command line: arguments and printing.

mod convert;
mod eval;
mod streams;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use crate::error::Result;
use crate::ops::Registry;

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
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Convert(convert::Convert),
    Eval(eval::Eval),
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
    let registry = Registry::default();
    match arguments.command {
        Command::Convert(command) => command.run(&registry)?,
        Command::Eval(command) => command.run(&registry)?,
    }
    Ok(0)
}
