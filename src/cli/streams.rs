//! What every command reads and writes: models, standard output and standard error.

use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::error::{Error, Result};
use crate::formats::text;
use crate::formats::{self, Format};
use crate::ir::Graph;
use crate::ops::Registry;

/// Reads a model from a file, or from standard input for `-`.
pub fn read_model(path: &Path, registry: &Registry) -> Result<Graph> {
    if path != Path::new("-") {
        return formats::load(path, registry);
    }
    let mut bytes = Vec::new();
    let read = io::stdin().read_to_end(&mut bytes);
    read.map_err(|error| Error::new(format!("cannot read standard input: {error}")))?;
    formats::from_bytes("<stdin>", bytes.into(), registry)
}

/// Writes a model to a file, or else as graph text to standard output.
pub fn write_model(graph: &Graph, path: Option<&Path>, registry: &Registry) -> Result<()> {
    match path.filter(|&path| path != Path::new("-")) {
        Some(path) => formats::save(graph, path, registry),
        None => print(&text::print(graph, registry)),
    }
}

/// Parses `-o`, so that a wrong extension is refused before any work is done.
pub fn model_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match Format::of(&path) {
        None if path != Path::new("-") => Err(Format::EXPECTED),
        _ => Ok(path),
    })
}

/// Parses the name of a file to write. It keeps a slip such as `-o model.onnx` from replacing a model.
pub fn ending_in(extensions: &'static [&str]) -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        match extensions.iter().any(|end| has_extension(&path, end)) {
            true => Ok(path),
            false => Err(format!(
                "the name must end in .{}",
                extensions.join(" or .")
            )),
        }
    })
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|end| end.eq_ignore_ascii_case(extension))
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::new(format!(
            "cannot write to standard output: {error}"
        ))),
        _ => Ok(()),
    }
}

pub fn json(value: &impl serde::Serialize) -> Result<String> {
    let text =
        serde_json::to_string_pretty(value).map_err(|error| Error::new(error.to_string()))?;
    Ok(text + "\n")
}

/// Writes a line to standard error, if that is still open.
pub fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn report(error: &Error) {
    tell(&error.render(has_colour()));
}

/// Whether standard error takes colour.
pub fn has_colour() -> bool {
    io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

/// Whether standard output takes colour.
pub fn prints_colour() -> bool {
    io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}
