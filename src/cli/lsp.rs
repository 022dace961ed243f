//! `rewrite lsp`

use std::path::PathBuf;

use super::FAILED;
use crate::error::Result;
use crate::lsp;

const EXAMPLES: &str = "Examples:
  rewrite lsp                   What an editor runs
  rewrite lsp --rules my.rules  Graph text may use the operators of my.rules";

/// Serve an editor: mistakes, hover, definitions and completion in rule files and graph text
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Lsp {
    /// Talk on the standard streams, as it always does
    #[arg(long)]
    stdio: bool,
}

impl Lsp {
    /// The protocol asks for the status 1 if the editor leaves without a request to shut down.
    pub fn run(self, rules: Vec<PathBuf>) -> Result<u8> {
        Ok(if lsp::serve(rules)? { 0 } else { FAILED })
    }
}
