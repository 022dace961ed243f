//! Telling what a file is from its first bytes.

use crate::error::{Error, Result, ensure};

const EXPORT: &str = "export the model with `torch.onnx.export`";

/// What people mistake for a model: a signature, its offset, what it means, and what to do.
const OTHER_KINDS: &[(&[u8], usize, &str, &str)] = &[
    (
        b"version https://git-lfs",
        0,
        "a Git LFS pointer",
        "fetch the model with `git lfs pull`",
    ),
    (
        b"PK\x03\x04",
        0,
        "a zip archive, such as a PyTorch checkpoint",
        EXPORT,
    ),
    (
        b"\x80\x02",
        0,
        "a Python pickle, such as a PyTorch checkpoint",
        EXPORT,
    ),
    (
        b"\x80\x03",
        0,
        "a Python pickle, such as a PyTorch checkpoint",
        EXPORT,
    ),
    (
        b"\x80\x04",
        0,
        "a Python pickle, such as a PyTorch checkpoint",
        EXPORT,
    ),
    (
        b"\x80\x05",
        0,
        "a Python pickle, such as a PyTorch checkpoint",
        EXPORT,
    ),
    (
        b"\0\0\0\0{\"",
        4,
        "a safetensors file",
        "it holds only weights; export the model to ONNX",
    ),
    (b"GGUF", 0, "a GGUF file", "export the model to ONNX"),
    (b"TFL3", 4, "a TensorFlow Lite file", "convert it to ONNX"),
    (
        b"ORTM",
        4,
        "ONNX Runtime's own format",
        "use the .onnx file that it was made from",
    ),
    (
        b"\x89HDF",
        0,
        "an HDF5 file, such as a Keras checkpoint",
        "export the model to ONNX",
    ),
    (b"\x1f\x8b", 0, "a gzip archive", "unpack it first"),
    (
        b"<!DOCTYPE html",
        0,
        "a web page",
        "download the file itself",
    ),
    (
        b"<!doctype html",
        0,
        "a web page",
        "download the file itself",
    ),
];

pub fn refuse_other_kinds(bytes: &[u8]) -> Result<()> {
    ensure!(!bytes.is_empty(), "the file is empty");
    let has = |signature, offset| {
        bytes
            .get(offset..)
            .is_some_and(|rest| rest.starts_with(signature))
    };
    match OTHER_KINDS.iter().find(|kind| has(kind.0, kind.1)) {
        Some((.., kind, help)) if !is_onnx(bytes) => Err(Error::new(format!(
            "this is {kind}, not an ONNX model or graph text"
        ))
        .with_help(*help)),
        _ => Ok(()),
    }
}

/// A model starts with its IR version, whose key is a byte that no text holds.
pub fn is_onnx(bytes: &[u8]) -> bool {
    matches!(bytes, [0x08, 1..=0x7f, ..])
}
