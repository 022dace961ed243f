//! The contents of tensors, wherever a model keeps them: raw, typed or in another file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;

use super::proto::{SparseTensorProto, TensorFields, TensorProto};
use super::types::check_rank;
use crate::error::{Error, Result, bail, ensure};
use crate::formats::disk;
use crate::ir::{DType, MappedFile, Tensor};

/// Some models have a file for each tensor, which is more than a process may hold open. Further
/// files stay mapped, and are written out from memory.
const MOST_OPEN_FILES: usize = 128;

/// Reads the tensors of one model.
#[derive(Default)]
pub struct TensorReader<'a> {
    /// Absent for a model that is read from memory.
    model: Option<(&'a Path, Arc<MappedFile>)>,
    /// By the location that the model gives.
    data_files: IndexMap<String, DataFile>,
}

struct DataFile {
    path: PathBuf,
    mapped: Arc<MappedFile>,
}

impl<'a> TensorReader<'a> {
    pub fn of_file(path: &'a Path, file: Arc<MappedFile>) -> Self {
        Self {
            model: Some((path, file)),
            ..Self::default()
        }
    }

    pub fn data_paths(self) -> Vec<PathBuf> {
        self.data_files
            .into_values()
            .map(|file| file.path)
            .collect()
    }

    pub fn read(&mut self, proto: &TensorProto) -> Result<Tensor> {
        let fields = &proto.fields;
        let Some(dtype) = DType::from_code(fields.data_type.into()) else {
            bail!("element type {} is not supported", fields.data_type);
        };
        check_rank(fields.dims.len())?;
        let extents = fields.dims.iter().map(|&extent| extent.try_into().ok());
        let Some(shape) = extents.collect::<Option<Vec<usize>>>() else {
            bail!("the shape {:?} has a negative extent", fields.dims);
        };
        if dtype == DType::String {
            return Tensor::from_strings(&shape, fields.string_data.clone());
        }
        let (bytes, file) = if fields.external {
            self.external(fields, dtype, &shape)?
        } else {
            let bytes = match (&fields.raw_data, &proto.floats[..]) {
                (Some(raw), _) if !raw.is_empty() => raw.clone(),
                (_, [floats]) => floats.clone(),
                (_, []) => pack_integers(fields, dtype).into(),
                (_, pieces) => pieces.concat().into(),
            };
            (bytes, self.model.as_ref().map(|(_, file)| file))
        };
        let tensor = Tensor::from_bytes(dtype, &shape, bytes)?;
        Ok(file.into_iter().fold(tensor, Tensor::mapped_from))
    }

    /// Checks a tensor that is to stay encoded, and moves its contents into the message itself.
    pub fn embed(&mut self, proto: &mut TensorProto) -> Result<()> {
        let tensor = self.read(proto)?;
        let raw = tensor.dtype() != DType::String;
        let fields = TensorFields {
            raw_data: raw.then(|| Bytes::copy_from_slice(tensor.bytes())),
            ..header(&proto.fields.name, &tensor)
        };
        *proto = TensorProto {
            fields,
            floats: Vec::new(),
        };
        Ok(())
    }

    pub fn embed_sparse(&mut self, proto: &mut SparseTensorProto) -> Result<()> {
        check_rank(proto.dims.len())?;
        self.embed(&mut proto.values)?;
        proto
            .indices
            .iter_mut()
            .try_for_each(|indices| self.embed(indices))
    }

    fn external(
        &mut self,
        fields: &TensorFields,
        dtype: DType,
        shape: &[usize],
    ) -> Result<(Bytes, Option<&Arc<MappedFile>>)> {
        let entry = |key: &str| {
            let found = fields.external_data.iter().rfind(|entry| entry.key == key);
            found.map(|entry| entry.value.as_str())
        };
        let number = |key: &str| {
            let invalid = |text| Error::new(format!("the data's {key} `{text}` is not a size"));
            let parse = |text: &str| text.parse::<usize>().map_err(|_| invalid(text.to_owned()));
            entry(key).map(parse).transpose()
        };
        let Some(location) = entry("location") else {
            bail!("its data is external, but has no location");
        };
        let Some((model, _)) = self.model else {
            bail!("its data is in `{location}`, so the model must be loaded by its path");
        };
        if !self.data_files.contains_key(location) {
            let (path, mut mapped) = disk::map_beside(model, location)?;
            if self.data_files.len() >= MOST_OPEN_FILES {
                mapped = Arc::new(mapped.closed());
            }
            self.data_files
                .insert(location.into(), DataFile { path, mapped });
        }
        let file = &self.data_files[location].mapped;

        let count = shape.iter().try_fold(1, |count, &n| n.checked_mul(count));
        let needed = count.and_then(|count| dtype.bytes_for(count));
        let offset = number("offset")?.unwrap_or(0);
        let length = number("length")?.filter(|&length| length > 0).or(needed);
        let end = offset.saturating_add(length.unwrap_or(usize::MAX));
        let size = file.bytes.len();
        ensure!(
            end <= size,
            "its data ends at byte {end} of `{location}`, which has only {size}"
        );
        Ok((file.bytes.slice(offset..end), Some(file)))
    }
}

/// A tensor's message, less any raw bytes.
pub fn header(name: &str, tensor: &Tensor) -> TensorFields {
    TensorFields {
        name: name.to_owned(),
        dims: tensor.shape().iter().map(|&extent| extent as i64).collect(),
        data_type: tensor.dtype().code() as i32,
        string_data: tensor.strings().to_vec(),
        ..TensorFields::default()
    }
}

/// The raw bytes of a tensor that is held in one of the integer fields.
fn pack_integers(fields: &TensorFields, dtype: DType) -> Vec<u8> {
    let narrow = fields.int32_data.iter().map(|&value| value as u64);
    let wide = fields.int64_data.iter().map(|&value| value as u64);
    let values = narrow.chain(wide).chain(fields.uint64_data.iter().copied());
    let mut bytes = Vec::new();
    if dtype.bits() == 6 {
        for group in fields.int32_data.chunks(4) {
            let packed = group.iter().rfold(0, |rest, value| rest << 6 | value & 63);
            bytes.extend(&packed.to_le_bytes()[..(group.len() * 6).div_ceil(8)]);
        }
    } else {
        // An entry of a 2-bit or 4-bit type already holds a whole byte's elements.
        let width = dtype.bits().div_ceil(8).min(8);
        values.for_each(|value| bytes.extend(&value.to_le_bytes()[..width]));
    }
    bytes
}
