//! Loading and saving models in the format that a path's extension names, and `.npz` files.

mod identify;
#[cfg(feature = "cli")]
pub mod npz;
#[cfg(test)]
mod properties;

use std::path::Path;

use bytes::Bytes;

use crate::error::{Error, Result, bail};
use crate::ir::Graph;
use crate::ops::Registry;
use crate::{disk, onnx, text};

/// The formats of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Onnx,
    Text,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("onnx") => Ok(Self::Onnx),
            Some("graph") => Ok(Self::Text),
            _ => bail!("{}: the name must end in .onnx or .graph", path.display()),
        }
    }
}

/// Reads a model. Weights stay in their files until they are needed.
pub fn load(path: &Path, registry: &Registry) -> Result<Graph> {
    let (file, name) = (disk::map(path)?, path.display().to_string());
    identify::refuse_other_kinds(&file.bytes).map_err(|error| error.within(&name))?;
    match Format::of(path)? {
        Format::Onnx => onnx::load(path, file).map_err(|error| error.within(&name)),
        Format::Text => text::parse(&name, as_text(&name, &file.bytes)?, Some(path), registry),
    }
}

/// Reads a model of either format that has no file beside it. `name` stands for it in messages.
pub fn from_bytes(name: &str, bytes: Bytes, registry: &Registry) -> Result<Graph> {
    identify::refuse_other_kinds(&bytes).map_err(|error| error.within(name))?;
    if identify::is_onnx(&bytes) {
        return onnx::decode(bytes).map_err(|error| error.within(name));
    }
    text::parse(name, as_text(name, &bytes)?, None, registry)
}

/// Writes a model. If that fails or is interrupted, the files that were there stay whole.
pub fn save(graph: &Graph, path: &Path, registry: &Registry) -> Result<()> {
    match Format::of(path)? {
        Format::Onnx => onnx::save(&*onnx::with_functions(graph, registry)?, path),
        Format::Text => text::save(graph, registry, path),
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
