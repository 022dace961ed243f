//! Tensors, in both directions.

use std::ffi::c_void;
use std::ptr;

use tensor_rewrite::{DType, Tensor};

use crate::arguments::{fixed_shape, list};
use crate::error::{Failure, Outcome};
use crate::loan::{Foreign, Loan};
use crate::owned::Storage;
use crate::types::trw_dtype;

/// An array of elements in row-major order.
#[repr(C)]
pub struct trw_tensor {
    dtype: trw_dtype,
    shape: *const i64,
    rank: usize,
    /// Little-endian and packed, as in ONNX's `raw_data`. A weight from an ONNX model is left where it
    /// lies there, so it may not be aligned. In a tensor of strings, which only the library can make,
    /// each element is a `trw_string`.
    data: *const c_void,
    /// In bytes.
    size: usize,
}

impl trw_tensor {
    /// Null for `None`. No elements are copied but strings.
    pub(crate) fn of(tensor: Option<&Tensor>, storage: &mut Storage) -> *const Self {
        let Some(tensor) = tensor else {
            return ptr::null();
        };
        let (data, size) = if tensor.dtype() == DType::String {
            let strings = Vec::from_iter(tensor.texts().map(|text| storage.string(text)));
            let size = size_of_val(&*strings);
            (storage.list(strings).cast(), size)
        } else {
            storage.keep(tensor.clone());
            (tensor.bytes().as_ptr().cast(), tensor.bytes().len())
        };
        let tensor = Self {
            dtype: trw_dtype::of(tensor.dtype()),
            shape: extents(tensor.shape(), storage),
            rank: tensor.shape().len(),
            data,
            size,
        };
        storage.one(tensor)
    }

    /// An argument as a tensor: over the same bytes if they are lent, and else over a copy.
    pub(crate) fn read(&self, loan: Option<Loan>) -> Outcome<Tensor> {
        let dtype = self.dtype.read()?;
        if dtype == DType::String {
            let message = "a tensor of strings must come from graph text or ONNX";
            return Err(Failure::argument(message.to_owned()));
        }
        // SAFETY: an argument has `rank` extents.
        let shape = fixed_shape(unsafe { list(self.shape, self.rank, "shape") }?, "shape")?;
        let is_lent = loan.is_some();
        // SAFETY: it has `size` bytes, and those that are not lent are copied below.
        let bytes = unsafe { Foreign::new(self.data, self.size, loan) }?;
        // This reads no byte, so a wrong size is refused before it does harm.
        let tensor = Tensor::from_le_bytes(dtype, &shape, bytes)?;
        Ok(match is_lent {
            true => tensor,
            false => Tensor::from_le_bytes(dtype, &shape, tensor.bytes().to_vec())?,
        })
    }
}

/// A shape, in ONNX's type of integer.
pub fn extents(shape: &[usize], storage: &mut Storage) -> *const i64 {
    storage.list(shape.iter().map(|&extent| extent as i64).collect())
}
