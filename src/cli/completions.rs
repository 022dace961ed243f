//! `rewrite completions`

use clap_complete::Shell;

use super::streams;
use crate::error::Result;

const EXAMPLES: &str = "Examples:
  rewrite completions bash > ~/.local/share/bash-completion/completions/rewrite
  rewrite completions fish > ~/.config/fish/completions/rewrite.fish";

/// Print the script that completes this command in a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "rewrite", &mut script);
        streams::print(&String::from_utf8_lossy(&script))
    }
}
