//! Blocks, nodes and values, as structs that C reads without a call.

use std::collections::HashMap;
use std::ptr;

use tensor_rewrite::{Block, Node, Value};

use crate::attribute::trw_attribute;
use crate::owned::Storage;
use crate::string::trw_string;
use crate::tensor::trw_tensor;
use crate::types::trw_type;

/// An input, a constant or a node's result. Within one graph, each has one address.
#[repr(C)]
pub struct trw_value {
    /// A number that no other value of the graph has. Optimizing gives other numbers.
    id: usize,
    /// Only those of a model's inputs and outputs are sure to tell values apart.
    name: trw_string,
    r#type: *const trw_type,
    /// The contents of a constant, such as a weight. Otherwise NULL.
    constant: *const trw_tensor,
    /// What an input holds when it is not given, or NULL.
    default_value: *const trw_tensor,
}

/// One use of an operator.
///
/// Operands and attributes have the names and positions of the newest ONNX opset, however the model
/// stores them. As far as is provable, defaults are filled in, axes are non-negative, and `auto_pad`
/// is resolved to `pads`. A call that means something else in its own opset gets none of that.
#[repr(C)]
pub struct trw_node {
    /// May be empty.
    name: trw_string,
    /// The operator, with its domain unless it is standard: `Relu`, `acme.Dense`.
    op: trw_string,
    /// The version of the standard operator set that the node is written for.
    opset: i64,
    /// Up to the last that is given. An optional one that is left out is NULL.
    operands: *const *const trw_value,
    operand_count: usize,
    attributes: *const trw_attribute,
    attribute_count: usize,
    /// An optional one that is not asked for is NULL.
    results: *const *const trw_value,
    result_count: usize,
}

/// Nodes with their inputs and outputs: a whole model, a subgraph, or the body of a function.
#[repr(C)]
pub struct trw_block {
    /// A subgraph may also read the values around it.
    inputs: *const *const trw_value,
    input_count: usize,
    /// Each comes after those whose results it reads. A constant has none.
    nodes: *const *const trw_node,
    node_count: usize,
    /// Each is a node's result, an input or a constant.
    outputs: *const *const trw_value,
    output_count: usize,
}

/// Makes and holds the structs for the parts of one graph.
#[derive(Default)]
pub struct Mirror {
    pub storage: Storage,
    by_id: HashMap<usize, *const trw_value>,
}

impl Mirror {
    pub fn block(&mut self, block: &Block) -> *const trw_block {
        let nodes = block.nodes().iter().map(|node| self.node(node)).collect();
        let block = trw_block {
            inputs: self.values(block.inputs().iter().map(Some)),
            input_count: block.inputs().len(),
            nodes: self.storage.pointers(nodes),
            node_count: block.nodes().len(),
            outputs: self.values(block.outputs().iter().map(Some)),
            output_count: block.outputs().len(),
        };
        self.storage.one(block)
    }

    pub fn node(&mut self, node: &Node) -> trw_node {
        let attributes = node.attributes();
        let attributes =
            Vec::from_iter(attributes.map(|(name, own)| trw_attribute::of(name, own, self)));
        trw_node {
            name: self.storage.string(node.name()),
            op: self.storage.string(node.op()),
            opset: node.opset(),
            operands: self.values(node.operands().iter().map(Option::as_ref)),
            operand_count: node.operands().len(),
            attribute_count: attributes.len(),
            attributes: self.storage.list(attributes),
            results: self.values(node.results().iter().map(Option::as_ref)),
            result_count: node.results().len(),
        }
    }

    pub fn value(&mut self, value: &Value) -> *const trw_value {
        let storage = &mut self.storage;
        *self.by_id.entry(value.id()).or_insert_with(|| {
            let value = trw_value {
                id: value.id(),
                name: storage.string(value.name()),
                r#type: trw_type::of(value.ty(), storage),
                constant: trw_tensor::of(value.constant(), storage),
                default_value: trw_tensor::of(value.default_value(), storage),
            };
            storage.one(value)
        })
    }

    fn values<'a>(
        &mut self,
        values: impl Iterator<Item = Option<&'a Value>>,
    ) -> *const *const trw_value {
        let pointers = values.map(|own| own.map_or(ptr::null(), |value| self.value(value)));
        let pointers = pointers.collect();
        self.storage.list(pointers)
    }
}
