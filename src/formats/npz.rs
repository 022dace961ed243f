//! NumPy's `.npz` archives, which hold the inputs and outputs of a run, and the `.npy` arrays in them.

use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use bytes::Bytes;
use indexmap::IndexMap;
use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::error::{Error, Result, bail};
use crate::formats::disk;
use crate::ir::{DType, Tensor};

const DTYPES: &[(DType, &str)] = &[
    (DType::Bool, "|b1"),
    (DType::U8, "|u1"),
    (DType::I8, "|i1"),
    (DType::U16, "<u2"),
    (DType::I16, "<i2"),
    (DType::U32, "<u4"),
    (DType::I32, "<i4"),
    (DType::U64, "<u8"),
    (DType::I64, "<i8"),
    (DType::F16, "<f2"),
    (DType::F32, "<f4"),
    (DType::F64, "<f8"),
    (DType::C64, "<c8"),
    (DType::C128, "<c16"),
];

pub fn load(path: &Path) -> Result<IndexMap<String, Tensor>> {
    let file = disk::map(path)?;
    let read = || {
        let archive = ZipArchive::new(Cursor::new(&file.bytes[..]));
        let mut archive =
            archive.map_err(|error| failure(error).within("not a whole .npz file"))?;
        let mut tensors = IndexMap::new();
        for index in 0..archive.len() {
            let entry = archive.by_index(index).map_err(failure)?;
            let file_name = entry.name().map_err(failure)?;
            let name = file_name
                .strip_suffix(".npy")
                .unwrap_or(&file_name)
                .to_owned();
            let tensor =
                read_array(entry).map_err(|error| error.within(format!("array `{name}`")))?;
            tensors.insert(name, tensor);
        }
        Ok(tensors)
    };
    read().map_err(|error: Error| error.within(path.display()))
}

pub fn load_array(path: &Path) -> Result<Tensor> {
    read_array(&disk::map(path)?.bytes[..]).map_err(|error| error.within(path.display()))
}

fn read_array(mut entry: impl Read) -> Result<Tensor> {
    let header = NpyHeader::from_reader(&mut entry).map_err(failure)?;
    let found = match header.dtype() {
        npyz::DType::Plain(ty) => {
            let code = ty.to_string();
            DTYPES
                .iter()
                .find(|pair| pair.1[1..] == code[1..])
                .map(|pair| (pair.0, ty))
        }
        _ => None,
    };
    let Some((dtype, ty)) = found else {
        bail!("the type {} is not supported", header.dtype().descr());
    };
    let shape: Vec<_> = header
        .shape()
        .iter()
        .map(|&extent| extent as usize)
        .collect();
    let (width, mut bytes) = (dtype.bits() / 8, Vec::new());
    let declared = header.len().saturating_mul(width as u64);
    entry
        .take(declared.saturating_add(1))
        .read_to_end(&mut bytes)
        .map_err(failure)?;
    if ty.endianness() == Endianness::Big {
        let parts = if ty.type_char() == TypeChar::Complex {
            2
        } else {
            1
        };
        bytes.chunks_mut(width / parts).for_each(<[u8]>::reverse);
    }
    let tensor = Tensor::from_bytes(dtype, &shape, bytes.into())?;
    match header.order() {
        Order::C => Ok(tensor),
        Order::Fortran => {
            Tensor::from_bytes(dtype, &shape, in_row_order(&tensor, header.strides()))
        }
    }
}

/// The elements of a tensor whose bytes are really laid out by `strides`.
fn in_row_order(tensor: &Tensor, strides: &[u64]) -> Bytes {
    let width = tensor.dtype().bits() / 8;
    let element = |mut index: usize| {
        let mut offset = 0;
        for (&extent, &stride) in tensor.shape().iter().zip(strides).rev() {
            offset += index % extent * stride as usize;
            index /= extent;
        }
        &tensor.bytes()[offset * width..][..width]
    };
    (0..tensor.size()).flat_map(element).copied().collect()
}

pub fn save(tensors: &IndexMap<String, Tensor>, path: &Path) -> Result<()> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in tensors {
        let Some((_, code)) = DTYPES.iter().find(|pair| pair.0 == tensor.dtype()) else {
            bail!(
                "`{name}` has the type {}, which a .npz file cannot hold",
                tensor.dtype()
            );
        };
        let ty = code.parse().map_err(failure)?;
        write_array(&mut archive, name, ty, tensor).map_err(disk::cannot("write", path))?;
    }
    let bytes = archive.finish().map_err(failure)?.into_inner();
    disk::replace(path, &bytes.into())
}

fn write_array(
    archive: &mut ZipWriter<Cursor<Vec<u8>>>,
    name: &str,
    ty: TypeStr,
    tensor: &Tensor,
) -> io::Result<()> {
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .large_file(true);
    archive.start_file(format!("{name}.npy"), options)?;
    let shape: Vec<_> = tensor.shape().iter().map(|&extent| extent as u64).collect();
    let header = WriteOptions::new_header_only()
        .dtype(npyz::DType::Plain(ty))
        .shape(&shape);
    header
        .writer(archive)
        .write_header_only()?
        .write_all(tensor.bytes())
}

fn failure(error: impl std::error::Error) -> Error {
    Error::new(error.to_string())
}
