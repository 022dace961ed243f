//! The `rewrite` command.

/// The optimizer makes many small values, and is a fifth quicker with this allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tensor_rewrite::cli::main(std::env::args_os()).into()
}
