//! Showing a node to a cost function.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensor_rewrite::{Attribute, Dim, Node, Value};

use crate::tensor::Tensor;

/// The element type, the shape and the contents, as far as each is known.
type Parts = (
    Option<&'static str>,
    Option<Vec<Option<i64>>>,
    Option<Tensor>,
);

/// `cost` takes the operator, the operands, the attributes, the results and the usual cost.
pub fn call(cost: &Bound<PyAny>, node: &Node, usual: f64) -> PyResult<f64> {
    let attributes = PyDict::new(cost.py());
    for (name, value) in node.attributes() {
        attributes.set_item(name, attribute(cost.py(), value)?)?;
    }
    let (operands, results) = (values(node.operands()), values(node.results()));
    cost.call1((node.op(), operands, attributes, results, usual))?
        .extract()
}

fn values(values: &[Option<Value>]) -> Vec<Option<Parts>> {
    let parts = |value: &Value| {
        let (dtype, shape) = (value.ty().dtype(), value.ty().shape());
        (
            dtype.map(|dtype| dtype.name()),
            shape.map(|shape| shape.iter().map(Dim::as_i64).collect()),
            value.constant().cloned().map(Tensor),
        )
    };
    values.iter().map(|own| own.as_ref().map(parts)).collect()
}

fn attribute(py: Python, attribute: &Attribute) -> PyResult<Py<PyAny>> {
    let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
    match attribute {
        Attribute::Int(value) => value.into_py_any(py),
        Attribute::Float(value) => value.into_py_any(py),
        Attribute::String(value) => text(value).into_py_any(py),
        Attribute::Ints(values) => values.into_py_any(py),
        Attribute::Floats(values) => values.into_py_any(py),
        Attribute::Strings(values) => Vec::from_iter(values.iter().map(text)).into_py_any(py),
        Attribute::Tensor(value) => Tensor(value.clone()).into_py_any(py),
        // A node that is priced has no subgraph, and belongs to no function.
        _ => Ok(py.None()),
    }
}
