//! Tensors, as the bytes and the strings that NumPy makes and reads.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyByteArray;
use tensor_rewrite::DType;

use crate::error::{bad_argument, exception};

#[pyclass(frozen, from_py_object, module = "tensor_rewrite._native")]
#[derive(Clone)]
pub struct Tensor(pub tensor_rewrite::Tensor);

/// Inputs or outputs, each with its name.
pub type Named = Vec<(String, Tensor)>;

pub fn unwrapped(tensors: Named) -> impl Iterator<Item = (String, tensor_rewrite::Tensor)> {
    tensors.into_iter().map(|(name, tensor)| (name, tensor.0))
}

pub fn dtype_named(name: &str) -> PyResult<DType> {
    DType::from_name(name).ok_or_else(|| bad_argument(format!("no element type is named `{name}`")))
}

#[pymethods]
impl Tensor {
    #[staticmethod]
    fn from_bytes(dtype: &str, shape: Vec<usize>, bytes: PyBackedBytes) -> PyResult<Self> {
        let tensor = tensor_rewrite::Tensor::from_le_bytes(dtype_named(dtype)?, &shape, bytes);
        tensor.map(Self).map_err(exception)
    }

    #[staticmethod]
    fn from_texts(shape: Vec<usize>, texts: Vec<PyBackedBytes>) -> PyResult<Self> {
        let tensor = tensor_rewrite::Tensor::from_texts(&shape, texts);
        tensor.map(Self).map_err(exception)
    }

    fn dtype(&self) -> &'static str {
        self.0.dtype().name()
    }

    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Bound<'py, PyByteArray> {
        PyByteArray::new(py, self.0.bytes())
    }

    fn texts(&self) -> Vec<&[u8]> {
        self.0.texts().collect()
    }
}
