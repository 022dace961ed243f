//! Loading and saving models in the format that a path's extension names, and `.npz` files.

pub mod disk;
mod identify;
pub mod npz;
pub mod onnx;
pub mod picture;
#[cfg(test)]
mod properties;
pub mod text;

use std::path::Path;

use bytes::Bytes;

use crate::error::{Error, ErrorKind, OrKind, Result, bail};
use crate::ir::Graph;
use crate::ops::Registry;

/// The formats in which a model is written. Pictures cannot be read back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Onnx,
    Text,
    Svg,
    Dot,
}

impl Format {
    pub const EXPECTED: &str = "the name must end in .onnx, .graph, .svg or .dot";

    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "onnx" => Some(Self::Onnx),
            "graph" => Some(Self::Text),
            "svg" => Some(Self::Svg),
            "dot" => Some(Self::Dot),
            _ => None,
        }
    }
}

/// Reads a model. Weights stay in their files until they are needed.
pub fn load(path: &Path, registry: &Registry) -> Result<Graph> {
    let name = path.display().to_string();
    disk::read_settled(path, |file| {
        identify::refuse_other_kinds(&file.bytes).map_err(|error| error.within(&name))?;
        match Format::of(path) {
            Some(Format::Onnx) => onnx::load(path, file).map_err(|error| error.within(&name)),
            Some(Format::Text) => {
                text::parse(&name, as_text(&name, &file.bytes)?, Some(path), registry)
            }
            _ => bail!("{name}: the name must end in .onnx or .graph"),
        }
    })
    .or_kind(ErrorKind::Model)
}

/// Reads a model of either format that has no file beside it. `name` stands for it in messages.
pub fn from_bytes(name: &str, bytes: Bytes, registry: &Registry) -> Result<Graph> {
    let read = || {
        identify::refuse_other_kinds(&bytes).map_err(|error| error.within(name))?;
        if identify::is_onnx(&bytes) {
            return onnx::decode(bytes).map_err(|error| error.within(name));
        }
        text::parse(name, as_text(name, &bytes)?, None, registry)
    };
    read().or_kind(ErrorKind::Model)
}

/// Writes a model. If that fails or is interrupted, the files that were there stay whole.
pub fn save(graph: &Graph, path: &Path, registry: &Registry) -> Result<()> {
    let write = |text: String| disk::replace(path, &text.into_bytes().into());
    match Format::of(path) {
        Some(Format::Onnx) => onnx::save(&*onnx::with_functions(graph, registry)?, path),
        Some(Format::Text) => text::save(graph, registry, path),
        Some(Format::Svg) => write(picture::svg(graph, registry)?),
        Some(Format::Dot) => write(picture::dot(graph, registry)),
        None => Err(Error::new(Format::EXPECTED)
            .within(path.display())
            .of_kind(ErrorKind::Argument)),
    }
}

fn as_text<'b>(name: &str, bytes: &'b [u8]) -> Result<&'b str> {
    if identify::is_onnx(bytes) {
        bail!("{name}: this is an ONNX model, so its name must end in .onnx");
    }
    str::from_utf8(bytes).map_err(|error| {
        let breaks = bytes[..error.valid_up_to()]
            .iter()
            .filter(|&&byte| byte == b'\n');
        Error::new(format!(
            "{name}:{}: the text is not UTF-8",
            breaks.count() + 1
        ))
    })
}
