//! The safetensors file that `stored(..)` reads from.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};

use crate::error::{Error, ErrorKind, Result, ensure};
use crate::formats::disk::{self, Stream};
use crate::ir::{DType, MappedFile, Tensor};

/// The metadata that marks a file as written here.
const MARK: (&str, &str) = ("producer", "tensor-rewrite");

/// Any other element type is stored as a vector of bytes.
const DTYPES: &[(DType, Dtype)] = &[
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::I8, Dtype::I8),
    (DType::U16, Dtype::U16),
    (DType::I16, Dtype::I16),
    (DType::U32, Dtype::U32),
    (DType::I32, Dtype::I32),
    (DType::U64, Dtype::U64),
    (DType::I64, Dtype::I64),
    (DType::F8E4M3FN, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

pub struct Weights {
    file: Arc<MappedFile>,
    header: Metadata,
    data_start: usize,
}

impl Weights {
    pub fn open(text: &Path, name: &str) -> Result<Self> {
        let (_, file) = disk::map_beside(text, name)?;
        let damaged =
            |error| Error::new(format!("{name} is not a whole safetensors file: {error}"));
        let (length, header) = SafeTensors::read_metadata(&file.bytes).map_err(damaged)?;
        Ok(Self {
            file,
            header,
            data_start: size_of::<u64>() + length,
        })
    }

    /// The tensor under `key`, which must have the element type and shape that are `declared`.
    pub fn tensor(&self, key: &str, declared: Option<(DType, Vec<usize>)>) -> Result<Tensor> {
        let Some(info) = self.header.info(key) else {
            let error = Error::new(format!("no tensor `{key}` is stored"));
            return Err(error.suggesting(key, self.header.offset_keys()));
        };
        let found = DTYPES.iter().find(|pair| pair.1 == info.dtype);
        let found = found.map(|pair| (pair.0, info.shape.clone()));
        let Some((dtype, shape)) = declared.or_else(|| found.clone()) else {
            return Err(Error::new(format!("`{key}` needs a declared type")));
        };
        ensure!(
            stored_as(dtype).is_none() || found == Some((dtype, shape.clone())),
            "`{key}` is stored as {}{:?}, not {dtype}{shape:?}",
            info.dtype.to_string().to_lowercase(),
            info.shape
        );
        let (start, end) = info.data_offsets;
        let bytes = self
            .file
            .bytes
            .slice(self.data_start + start..self.data_start + end);
        Ok(Tensor::from_bytes(dtype, &shape, bytes)?.mapped_from(&self.file))
    }
}

fn stored_as(dtype: DType) -> Option<Dtype> {
    DTYPES
        .iter()
        .find(|pair| pair.0 == dtype)
        .map(|pair| pair.1)
}

/// `model.safetensors` for `model.graph`.
pub fn name_beside(text: &Path) -> String {
    let stem = text.file_stem().unwrap_or_default();
    format!("{}.safetensors", stem.to_string_lossy())
}

/// `model.safetensors` is also the usual name of a checkpoint, which must not be written over.
pub fn check_replaceable(text: &Path, name: &str) -> Result<()> {
    let path = disk::folder_of(text).join(name);
    let is_marked = |weights: Weights| {
        let entries = weights.header.metadata().as_ref();
        entries
            .and_then(|entries| entries.get(MARK.0))
            .is_some_and(|mark| mark == MARK.1)
    };
    let reads_it = || std::fs::read_to_string(text).is_ok_and(|old| old.contains("stored("));
    if !path.exists() || Weights::open(text, name).is_ok_and(is_marked) || reads_it() {
        return Ok(());
    }
    let message = format!(
        "the weights would replace {}, which belongs to no graph text",
        path.display()
    );
    Err(Error::new(message)
        .with_help("give the output another name")
        .of_kind(ErrorKind::Io))
}

pub fn encode(mut tensors: Vec<(String, Tensor)>) -> Result<Stream> {
    // The format allows no gaps, so the widest elements go first to keep all aligned.
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().bits()));
    let (mut data, mut infos) = (Stream::default(), Vec::new());
    for (key, tensor) in tensors {
        let (dtype, shape) = match stored_as(tensor.dtype()) {
            Some(dtype) => (dtype, tensor.shape().to_vec()),
            None => (Dtype::U8, vec![tensor.bytes().len()]),
        };
        let start = data.size();
        data.push_tensor(&tensor);
        infos.push((
            key,
            TensorInfo {
                dtype,
                shape,
                data_offsets: (start, data.size()),
            },
        ));
    }
    let failed =
        |error: &dyn std::error::Error| Error::new(format!("cannot store weights: {error}"));
    let mark = [(MARK.0.to_owned(), MARK.1.to_owned())];
    let header = Metadata::new(Some(mark.into()), infos).map_err(|error| failed(&error))?;
    let mut header = serde_json::to_vec(&header).map_err(|error| failed(&error))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let mut file = Stream::from([&(header.len() as u64).to_le_bytes()[..], &header].concat());
    file.append(data);
    Ok(file)
}
