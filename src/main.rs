//! The `rewrite` command.

fn main() -> std::process::ExitCode {
    tensor_rewrite::cli::main(std::env::args_os()).into()
}
