//! From a [`Graph`] to an encoded model.
//!
//! Encoded messages merge when they are joined. So prost encodes the small fields of a message,
//! and its notes and whatever may hold weights are appended to them.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use rustc_hash::FxHashSet;

use super::proto::{
    AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, SparseTensorProto,
    StringStringEntryProto, ValueInfoProto, field, kind,
};
use super::{spelling, tensors, types, versions};
use crate::error::{Result, ensure};
use crate::formats::disk::{self, Stream};
use crate::ir::{
    Attribute, Block, DType, Dim, Function, Graph, Homes, Names, Namespace, Node, Notes, Tensor,
    Type, ValueId,
};
use crate::ops;

/// The most that Protocol Buffers can read.
const LARGEST_MESSAGE: usize = i32::MAX as usize;

/// Smaller tensors stay in the model, where shape inference can read them.
const SMALLEST_EXTERNAL: usize = 1024;
/// So do lists of integers up to this size, which may be shapes, axes or the sizes of a split.
const LONGEST_LIST_BYTES: usize = 1 << 20;

/// Writes a model, with a data file if it was read with one or is too large to go without.
pub fn save(graph: &Graph, path: &Path) -> Result<()> {
    let graph = &spelling::spelled(graph)?;
    if graph.origin.data.is_empty() {
        let (model, _) = write(graph, None);
        if model.size() <= LARGEST_MESSAGE {
            return disk::replace(path, &model);
        }
    }
    let name = data_name(graph, path);
    let (model, data) = write(graph, Some(&name));
    let model = within_limit(model)?;
    if data.size() == 0 {
        return disk::replace(path, &model);
    }
    disk::replace_with_data(path, &name, &data, |name| Ok(write(graph, Some(name)).0))
}

/// A model with its weights inside it.
pub fn encode(graph: &Graph) -> Result<Vec<u8>> {
    Ok(within_limit(write(&spelling::spelled(graph)?, None).0)?.to_vec())
}

fn within_limit(model: Stream) -> Result<Stream> {
    let size = model.size();
    ensure!(
        size <= LARGEST_MESSAGE,
        "the model takes {size} bytes, and ONNX allows 2 GiB outside a data file"
    );
    Ok(model)
}

/// `model.onnx.data`, unless the input is another model that keeps its own data there.
fn data_name(graph: &Graph, path: &Path) -> String {
    let model = path.file_name().unwrap_or_default().to_string_lossy();
    let onto_itself = !path.is_symlink() && path.canonicalize().ok() == graph.origin.model;
    let still_needed = |name: &str| {
        let existing = disk::folder_of(path).join(name).canonicalize();
        !onto_itself && existing.is_ok_and(|file| graph.origin.data.contains(&file))
    };
    let mut names = (1..).map(|number| format!("{model}.{number}.data"));
    let usual = Some(format!("{model}.data")).filter(|name| !still_needed(name));
    usual
        .or_else(|| names.find(|name| !still_needed(name)))
        .unwrap_or_default()
}

/// The model, and the contents of the data file if it is given a name for one.
fn write(graph: &Graph, data_name: Option<&str>) -> (Stream, Stream) {
    let mut header = ModelProto::decode(graph.notes.encoded.clone()).unwrap_or_default();
    let mut output = Output {
        data_name,
        data: Stream::default(),
        ir_version: match header.ir_version {
            ..3 => versions::for_opset(graph.opset()),
            declared => declared,
        },
    };
    let main = &graph.main;
    let mut imports = versions::imports(&graph.opsets, &main.all_nodes(), &graph.opsets);
    let mut parts = Stream::default();
    for function in graph.functions.iter() {
        let own = versions::imports(&function.opsets, &function.body.all_nodes(), &imports);
        imports.entry(function.op.domain.to_string()).or_insert(1);
        for (domain, &version) in &own {
            imports.entry(domain.clone()).or_insert(version);
        }
        let mut writer = Writer::new(graph, Some(function), &mut output);
        nest(
            &mut parts,
            field::MODEL_FUNCTION,
            writer.function(function, own),
        );
    }
    // The graph comes last, so that no truncated file is a valid model.
    let encoded = Writer::new(graph, None, &mut output).block(main, Role::Main);
    nest(&mut parts, field::MODEL_GRAPH, encoded);

    header.ir_version = output.ir_version;
    header.opset_import = versions::encode(imports);
    let mut model = Stream::from(header.encode_to_vec());
    model.append(parts);
    (model, output.data)
}

/// What the main graph and the functions contribute to together.
struct Output<'a> {
    data_name: Option<&'a str>,
    data: Stream,
    ir_version: i64,
}

impl Output<'_> {
    fn require(&mut self, ir_version: i64) {
        self.ir_version = self.ir_version.max(ir_version);
    }

    fn tensor(&mut self, name: &str, tensor: &Tensor, notes: &[u8]) -> Stream {
        self.require(versions::for_dtype(tensor.dtype()));
        let (mut header, size) = (tensors::header(name, tensor), tensor.bytes().len());
        let is_list = matches!(tensor.dtype(), DType::I64 | DType::I32)
            && tensor.rank() <= 1
            && size <= LONGEST_LIST_BYTES;
        if let Some(location) = self
            .data_name
            .filter(|_| size >= SMALLEST_EXTERNAL && !is_list)
        {
            // Runtimes map large tensors, and Windows maps only at multiples of 64 KiB.
            let alignment = if size >= 1 << 20 { 1 << 16 } else { 64 };
            let offset = self.data.size().next_multiple_of(alignment);
            let padding = std::iter::repeat_n(0, offset - self.data.size());
            self.data.tail().extend(padding);
            self.data.push_tensor(tensor);
            let entry = |key: &str, value| StringStringEntryProto {
                key: key.into(),
                value,
            };
            header.external = true;
            header.external_data = vec![
                entry("location", location.to_owned()),
                entry("offset", offset.to_string()),
                entry("length", size.to_string()),
            ];
        }
        let mut encoded = start(&header, notes);
        if !header.external && tensor.dtype() != DType::String {
            announce(&mut encoded, field::TENSOR_RAW_DATA, size);
            encoded.push_tensor(tensor);
        }
        encoded
    }
}

/// What a block is, which decides what its outputs may be.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Main,
    Function,
    /// It may hand its condition or a carried value on to the next iteration as it came.
    LoopBody,
    Subgraph,
}

/// Writes the main graph or one function.
struct Writer<'g, 'o, 'a> {
    graph: &'g Graph,
    in_function: bool,
    opset: i64,
    homes: Homes,
    names: Names<'g>,
    node_names: Namespace<'g>,
    /// The symbols in the main inputs' shapes. A runtime cannot check any other.
    symbols: FxHashSet<&'g str>,
    output: &'o mut Output<'a>,
}

impl<'g, 'o, 'a> Writer<'g, 'o, 'a> {
    fn new(graph: &'g Graph, function: Option<&Function>, output: &'o mut Output<'a>) -> Self {
        let root = function.map_or(&graph.main, |function| &function.body);
        let homes = Homes::new(graph, root);
        let shapes = root.inputs.iter().filter_map(|&id| graph[id].ty.shape());
        Self {
            graph,
            in_function: function.is_some(),
            opset: function.map_or(graph.opset(), |function| function.opset(graph.opset())),
            names: Names::new(graph, root, homes.all()),
            homes,
            node_names: Namespace::default(),
            symbols: shapes.flatten().filter_map(Dim::name).collect(),
            output,
        }
    }

    fn function(&mut self, function: &'g Function, imports: IndexMap<String, i64>) -> Stream {
        let (op, body) = (&function.op, &function.body);
        self.output.require(versions::WITH_FUNCTIONS);
        if op.overload.is_some() {
            self.output.require(versions::WITH_OVERLOADS);
        }
        let mut parts = Stream::default();
        let mut header = FunctionProto {
            name: op.name.to_string(),
            domain: Some(op.domain.to_string()),
            overload: op.overload.as_deref().unwrap_or("").into(),
            input: body
                .inputs
                .iter()
                .map(|&id| self.names[id].into())
                .collect(),
            output: self.body(body, Role::Function, &mut parts),
            opset_import: versions::encode(imports),
            ..FunctionProto::default()
        };
        if self.output.ir_version >= versions::WITH_TYPES_IN_FUNCTIONS {
            let interface = body.inputs.iter().chain(&body.outputs).copied();
            let interface: IndexSet<_> = interface.collect();
            let infos = interface
                .into_iter()
                .map(|id| self.value_info(id, true, true));
            header.value_info = infos.filter(|info| info.ty.is_some()).collect();
            header.value_info.extend(self.inner_infos(body, true));
        }
        for (name, default) in &function.attributes {
            match default {
                Some(default) => {
                    self.output.require(versions::WITH_ATTRIBUTE_DEFAULTS);
                    nest(
                        &mut parts,
                        field::FUNCTION_DEFAULT,
                        self.attribute(name, default, Role::Subgraph),
                    );
                }
                None => header.attribute.push(name.clone()),
            }
        }
        let mut encoded = start(&header, &body.notes.encoded);
        encoded.append(parts);
        encoded
    }

    fn block(&mut self, block: &'g Block, role: Role) -> Stream {
        let (graph, is_main) = (self.graph, role == Role::Main);
        let mut encoded = Stream::default();
        let outputs = self.body(block, role, &mut encoded);
        let mut header = GraphProto {
            name: match block.name.as_str() {
                "" if is_main => "main".into(),
                // An engine may tell subgraphs apart by their names.
                "" => self.node_names.invent("body"),
                name => name.into(),
            },
            ..GraphProto::default()
        };
        for &id in &block.inputs {
            header.input.push(self.value_info(id, is_main, true));
            if let Some(default) = &graph[id].default {
                self.initializer(id, default, &mut encoded);
            }
        }
        for (&id, name) in block.outputs.iter().zip(outputs) {
            let mut info = ValueInfoProto {
                name,
                ..self.value_info(id, is_main, true)
            };
            if block.inputs.contains(&id) {
                let own =
                    ValueInfoProto::decode(graph[id].notes.on(Notes::OUTPUT)).unwrap_or_default();
                (info.doc_string, info.metadata_props) = (own.doc_string, own.metadata_props);
            }
            header.output.push(info);
        }
        header.value_info = self.inner_infos(block, false);
        for node in &block.nodes {
            header
                .sparse_initializer
                .extend(self.as_sparse_initializer(node));
        }
        encoded.append(start(&header, &block.notes.encoded));
        encoded
    }

    /// The entries for a block's typed results other than its outputs, and for documented constants.
    fn inner_infos(&mut self, block: &'g Block, has_symbols: bool) -> Vec<ValueInfoProto> {
        // A runtime infers a standard operator's dynamic extents by itself. Names given to them
        // are promises, on which it would share buffers and choose other kernels.
        let results = block.nodes.iter().flat_map(|node| {
            let has_symbols = has_symbols || !node.op.domain.is_empty();
            node.results
                .iter()
                .flatten()
                .map(move |&id| (id, has_symbols))
        });
        let (graph, outputs) = (self.graph, FxHashSet::from_iter(&block.outputs));
        let is_documented = |id: ValueId| !graph[id].notes.encoded.is_empty();
        let constants = self
            .homes
            .of(block)
            .into_iter()
            .filter(|&id| is_documented(id));
        let values = results.chain(constants.map(|id| (id, false)));
        let info = |(id, has_symbols)| {
            let info = self.value_info(id, false, has_symbols);
            (info.ty.is_some() || is_documented(id)).then_some(info)
        };
        values
            .filter(|(id, _)| !outputs.contains(id))
            .filter_map(info)
            .collect()
    }

    /// Writes a block's constants and nodes, and gives the names of its outputs.
    fn body(&mut self, block: &'g Block, role: Role, out: &mut Stream) -> Vec<String> {
        let node_field = match role {
            Role::Function => field::FUNCTION_NODE,
            _ => field::GRAPH_NODE,
        };
        let (graph, constants) = (self.graph, self.homes.of(block));
        for &id in &constants {
            let Some(tensor) = &graph[id].constant else {
                continue;
            };
            if self.in_function {
                let (name, notes) = (self.names[id].to_owned(), graph[id].notes.on(Notes::TENSOR));
                for node in self.constant_nodes(name, tensor, notes) {
                    nest(out, node_field, node);
                }
            } else {
                self.initializer(id, tensor, out);
            }
        }
        for node in &block.nodes {
            if self.as_sparse_initializer(node).is_none() {
                nest(out, node_field, self.node(node));
            }
        }

        // An output must be defined by its own block, and as a rule by one of its nodes.
        let own: FxHashSet<_> = constants.into_iter().collect();
        let inputs: FxHashSet<_> = block.inputs.iter().collect();
        let opset = self.opset;
        let can_copy = |ty: &Type| *ty == Type::Unknown || ops::can_copy(ty, opset);
        let name_of_output = |(position, &id): (usize, &ValueId)| {
            let name = self.names[id].to_owned();
            let outer = graph[id].constant.as_ref().filter(|_| !own.contains(&id));
            // ONNX Runtime aliases an input that is an output, and then overwrites it.
            let passed_on = match role {
                Role::Main => false,
                Role::LoopBody if block.inputs.get(position + 1) == Some(&id) => false,
                _ => inputs.contains(&id) && can_copy(&graph[id].ty),
            };
            if outer.is_none() && !passed_on {
                return name;
            }
            let copy = self.names.unused.invent(&name);
            let is_inlined = |tensor: &&Tensor| {
                tensor.bytes().len() < SMALLEST_EXTERNAL || !can_copy(&graph[id].ty)
            };
            let nodes = match outer.filter(is_inlined) {
                Some(tensor) => self.constant_nodes(copy.clone(), tensor, &[]),
                None => vec![self.plain_node("Identity", vec![name], copy.clone())],
            };
            nodes
                .into_iter()
                .for_each(|node| nest(out, node_field, node));
            copy
        };
        block
            .outputs
            .iter()
            .enumerate()
            .map(name_of_output)
            .collect()
    }

    fn initializer(&mut self, id: ValueId, tensor: &Tensor, out: &mut Stream) {
        self.output.require(versions::WITH_CONSTANT_INITIALIZERS);
        let notes = self.graph[id].notes.on(Notes::TENSOR);
        let encoded = self.output.tensor(&self.names[id], tensor, notes);
        nest(out, field::GRAPH_INITIALIZER, encoded);
    }

    /// A `Constant` node. Where that holds only floats, any other type is cast from doubles.
    fn constant_nodes(&mut self, name: String, tensor: &Tensor, notes: &[u8]) -> Vec<Stream> {
        let is_old = self.opset < versions::OPSET_WITH_ALL_CONSTANTS && !tensor.dtype().is_float();
        if let Some(Ok(doubles)) = is_old.then(|| ops::cast(tensor, DType::F64)) {
            let source = self.names.unused.invent(&name);
            let mut nodes = self.constant_nodes(source.clone(), &doubles, notes);
            let mut cast = self.plain_node("Cast", vec![source], name);
            let to = AttributeProto {
                name: "to".into(),
                kind: kind::INT,
                i: Some(tensor.dtype().code()),
                ..AttributeProto::default()
            };
            nest(&mut cast, field::NODE_ATTRIBUTE, to.encode_to_vec().into());
            nodes.push(cast);
            return nodes;
        }
        let mut node = self.plain_node("Constant", Vec::new(), name);
        let value = self.tensor_attribute("value", tensor, notes);
        nest(&mut node, field::NODE_ATTRIBUTE, value);
        vec![node]
    }

    fn plain_node(&mut self, op: &str, input: Vec<String>, output: String) -> Stream {
        let node = NodeProto {
            name: self.node_names.invent(&format!("{op}_{output}")),
            op_type: op.into(),
            input,
            output: vec![output],
            ..NodeProto::default()
        };
        node.encode_to_vec().into()
    }

    /// A sparse `Constant` in the only form that old opsets have for it.
    fn as_sparse_initializer(&mut self, node: &Node) -> Option<SparseTensorProto> {
        let old = self.graph.opset() < versions::OPSET_WITH_SPARSE_CONSTANTS;
        if old
            && !self.in_function
            && node.op.is("Constant")
            && let Some(Attribute::Encoded(encoded)) = node.attributes.get("sparse_value")
            && let [Some(id)] = node.results[..]
        {
            let mut sparse = *AttributeProto::decode(&encoded[..]).ok()?.sparse_tensor?;
            sparse.values.fields.name = self.names[id].to_owned();
            self.output.require(versions::WITH_SPARSE_INITIALIZERS);
            return Some(sparse);
        }
        None
    }

    fn value_info(&mut self, id: ValueId, of_interface: bool, has_symbols: bool) -> ValueInfoProto {
        let value = &self.graph[id];
        self.output.require(versions::for_type(&value.ty));
        let mut info = noted_info(&value.notes);
        info.name = self.names[id].to_owned();
        let as_read = info.ty.take();
        let unchanged = |proto: &_| types::read(proto).is_ok_and(|ty| ty == value.ty);
        let keep = |symbol: &str| of_interface || has_symbols && self.symbols.contains(symbol);
        info.ty = as_read
            .filter(|proto| of_interface && unchanged(proto))
            .or_else(|| types::write(&value.ty, &keep));
        info
    }

    fn node(&mut self, node: &'g Node) -> Stream {
        let name = match node.name.as_str() {
            "" if let (Some(_), Some(&result)) =
                (&node.stated, node.results.iter().flatten().next()) =>
            {
                self.node_names
                    .invent(&format!("{}_{}", node.op.name, &self.names[result]))
            }
            name if name.is_empty() || self.node_names.claim(name) => name.to_owned(),
            name => self.node_names.invent(name),
        };
        let name_of = |id: &Option<ValueId>| id.map_or("", |id| &self.names[id]).to_owned();
        let header = NodeProto {
            name,
            op_type: node.op.name.to_string(),
            domain: node.op.domain.to_string(),
            overload: node.op.overload.as_deref().unwrap_or("").into(),
            input: node.operands.iter().map(name_of).collect(),
            output: node.results.iter().map(name_of).collect(),
            ..NodeProto::default()
        };
        let mut encoded = start(&header, &node.notes.encoded);
        let role = if node.op.is("Loop") {
            Role::LoopBody
        } else {
            Role::Subgraph
        };
        for (name, attribute) in &node.attributes {
            let mut attribute = self.attribute(name, attribute, role);
            attribute.tail().extend(node.notes.on(name));
            nest(&mut encoded, field::NODE_ATTRIBUTE, attribute);
        }
        encoded
    }

    fn attribute(&mut self, name: &str, attribute: &'g Attribute, role: Role) -> Stream {
        let mut proto = AttributeProto {
            name: name.into(),
            ..AttributeProto::default()
        };
        match attribute {
            Attribute::Int(value) => (proto.kind, proto.i) = (kind::INT, Some(*value)),
            Attribute::Float(value) => (proto.kind, proto.f) = (kind::FLOAT, Some(*value)),
            Attribute::String(text) => (proto.kind, proto.s) = (kind::STRING, Some(text.clone())),
            Attribute::Ints(list) => (proto.kind, proto.ints) = (kind::INTS, list.clone()),
            Attribute::Floats(list) => (proto.kind, proto.floats) = (kind::FLOATS, list.clone()),
            Attribute::Strings(list) => (proto.kind, proto.strings) = (kind::STRINGS, list.clone()),
            Attribute::Reference(to, kind) => {
                (proto.kind, proto.ref_attr_name) = (*kind, to.clone())
            }
            Attribute::Tensor(tensor) => return self.tensor_attribute(name, tensor, &[]),
            Attribute::Graph(block) => {
                proto.kind = kind::GRAPH;
                let mut encoded = Stream::from(proto.encode_to_vec());
                nest(
                    &mut encoded,
                    field::ATTRIBUTE_GRAPH,
                    self.block(block, role),
                );
                return encoded;
            }
            Attribute::Encoded(rest) => return [&proto.encode_to_vec()[..], rest].concat().into(),
        }
        proto.encode_to_vec().into()
    }

    fn tensor_attribute(&mut self, name: &str, tensor: &Tensor, notes: &[u8]) -> Stream {
        let header = AttributeProto {
            name: name.into(),
            kind: kind::TENSOR,
            ..AttributeProto::default()
        };
        let mut encoded = Stream::from(header.encode_to_vec());
        let tensor = self.output.tensor("", tensor, notes);
        nest(&mut encoded, field::ATTRIBUTE_TENSOR, tensor);
        encoded
    }
}

fn noted_info(notes: &Notes) -> ValueInfoProto {
    ValueInfoProto::decode(notes.encoded.clone()).unwrap_or_default()
}

fn start(header: &impl Message, notes: &[u8]) -> Stream {
    let mut bytes = header.encode_to_vec();
    bytes.extend_from_slice(notes);
    bytes.into()
}

/// Begins a field of `size` bytes.
fn announce(message: &mut Stream, field: u32, size: usize) {
    encode_key(field, WireType::LengthDelimited, message.tail());
    encode_varint(size as u64, message.tail());
}

fn nest(message: &mut Stream, field: u32, inner: Stream) {
    announce(message, field, inner.size());
    message.append(inner);
}
