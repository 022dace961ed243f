//! Attributes, in both directions.

use std::ptr;

use tensor_rewrite::Attribute;

use crate::arguments::{list, required};
use crate::error::{Failure, Outcome};
use crate::string::trw_string;
use crate::tensor::trw_tensor;
use crate::walk::{Mirror, trw_block};

/// Which field holds an attribute's value. Those below 100 are ONNX's numbers.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct trw_attribute_kind(i32);

impl trw_attribute_kind {
    pub const FLOAT: Self = trw_attribute_kind(1);
    /// Also an element type, as a `trw_dtype`.
    pub const INT: Self = trw_attribute_kind(2);
    pub const STRING: Self = trw_attribute_kind(3);
    pub const TENSOR: Self = trw_attribute_kind(4);
    pub const GRAPH: Self = trw_attribute_kind(5);
    pub const FLOATS: Self = trw_attribute_kind(6);
    pub const INTS: Self = trw_attribute_kind(7);
    pub const STRINGS: Self = trw_attribute_kind(8);
    /// Inside a local function, the caller's attribute whose name is `s`.
    pub const REFERENCE: Self = trw_attribute_kind(100);
    /// Any other kind. `s` is its encoded ONNX `AttributeProto`, if it has one.
    pub const ENCODED: Self = trw_attribute_kind(101);
}

/// A named setting of a node. Only the fields of its kind count.
#[repr(C)]
pub struct trw_attribute {
    name: trw_string,
    kind: trw_attribute_kind,
    f: f32,
    i: i64,
    s: trw_string,
    tensor: *const trw_tensor,
    graph: *const trw_block,
    floats: *const f32,
    ints: *const i64,
    strings: *const trw_string,
    /// Of `floats`, `ints` or `strings`.
    count: usize,
}

impl trw_attribute {
    pub(crate) fn of(name: &str, attribute: &Attribute, mirror: &mut Mirror) -> Self {
        let storage = &mut mirror.storage;
        let mut own = Self {
            name: storage.string(name),
            kind: trw_attribute_kind::ENCODED,
            f: 0.0,
            i: 0,
            s: trw_string::EMPTY,
            tensor: ptr::null(),
            graph: ptr::null(),
            floats: ptr::null(),
            ints: ptr::null(),
            strings: ptr::null(),
            count: 0,
        };
        match attribute {
            Attribute::Float(value) => (own.kind, own.f) = (trw_attribute_kind::FLOAT, *value),
            Attribute::Int(value) => (own.kind, own.i) = (trw_attribute_kind::INT, *value),
            Attribute::String(text) => {
                (own.kind, own.s) = (trw_attribute_kind::STRING, storage.string(text));
            }
            Attribute::Tensor(tensor) => {
                own.kind = trw_attribute_kind::TENSOR;
                own.tensor = trw_tensor::of(Some(tensor), storage);
            }
            Attribute::Graph(block) => {
                (own.kind, own.graph) = (trw_attribute_kind::GRAPH, mirror.block(block));
            }
            Attribute::Floats(values) => {
                (own.kind, own.count) = (trw_attribute_kind::FLOATS, values.len());
                own.floats = storage.list(values.clone());
            }
            Attribute::Ints(values) => {
                (own.kind, own.count) = (trw_attribute_kind::INTS, values.len());
                own.ints = storage.list(values.clone());
            }
            Attribute::Strings(texts) => {
                (own.kind, own.count) = (trw_attribute_kind::STRINGS, texts.len());
                let strings = texts.iter().map(|text| storage.string(text)).collect();
                own.strings = storage.list(strings);
            }
            Attribute::Reference(name) => {
                (own.kind, own.s) = (trw_attribute_kind::REFERENCE, storage.string(name));
            }
            Attribute::Encoded(bytes) => own.s = storage.string(bytes),
            _ => {}
        }
        own
    }

    /// The name of an argument, and a copy of its value.
    pub(crate) fn read(&self) -> Outcome<(&str, Attribute)> {
        let name = self.name.text("name")?;
        // SAFETY, of each block: in an argument, the field of its kind points to what the kind says.
        let attribute = match self.kind {
            trw_attribute_kind::FLOAT => Attribute::Float(self.f),
            trw_attribute_kind::INT => Attribute::Int(self.i),
            trw_attribute_kind::STRING => Attribute::String(self.s.bytes("s")?.to_vec()),
            trw_attribute_kind::TENSOR => required(unsafe { self.tensor.as_ref() }, "tensor")?
                .read(None)?
                .into(),
            trw_attribute_kind::FLOATS => unsafe { list(self.floats, self.count, "floats") }?
                .to_vec()
                .into(),
            trw_attribute_kind::INTS => unsafe { list(self.ints, self.count, "ints") }?
                .to_vec()
                .into(),
            trw_attribute_kind::STRINGS => {
                let strings = unsafe { list(self.strings, self.count, "strings") }?.iter();
                let copies = strings.map(|own| Ok(own.bytes("strings")?.to_vec()));
                Attribute::Strings(copies.collect::<Outcome<_>>()?)
            }
            trw_attribute_kind(kind) => {
                return Err(Failure::argument(format!(
                    "`{name}` must be a number, a string, a list of either, or a tensor, \
                     not of the kind {kind}"
                )));
            }
        };
        Ok((name, attribute))
    }
}
