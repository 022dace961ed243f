//! From an encoded model to a [`Graph`].

use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use indexmap::IndexMap;
use prost::Message;
use rustc_hash::FxHashSet;

use super::proto::{
    AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto,
    SparseTensorProto, TensorFields, TensorProto, ValueInfoProto, kind,
};
use super::tensors::TensorReader;
use super::{notes, spelling, types};
use crate::error::{Error, Result, bail, ensure};
use crate::formats::disk;
use crate::ir::{
    Attribute, Block, Function, Graph, MappedFile, Node, Notes, OpName, Scopes, Tensor, Type,
    ValueId,
};

/// Reads the model in a mapped file. Its weights are not touched.
pub fn load(path: &Path, file: Arc<MappedFile>) -> Result<Graph> {
    let mut graph = read(
        disk::Sweep::new(&file),
        TensorReader::of_file(path, file.clone()),
    )?;
    graph.origin.model = Some(path.canonicalize().map_err(disk::cannot("read", path))?);
    Ok(graph)
}

/// Reads a model that has no external data. Its weights share `bytes`.
pub fn decode(bytes: Bytes) -> Result<Graph> {
    read(bytes, TensorReader::default())
}

fn read(bytes: impl Buf, tensors: TensorReader) -> Result<Graph> {
    let damaged = |why: &str| Error::new(format!("truncated, damaged or not an ONNX model: {why}"));
    let mut model = ModelProto::decode(bytes).map_err(|error| damaged(&place_and_cause(&error)))?;
    let main = model
        .graph
        .take()
        .ok_or_else(|| damaged("it has no graph"))?;
    let version = model.ir_version;
    ensure!(
        !(1..3).contains(&version),
        "IR version {version} is not supported; the oldest that is, is 3"
    );
    if model.opset_import.is_empty() {
        return Err(damaged("it imports no operator set"));
    }

    let mut reader = Reader {
        graph: Graph::default(),
        scopes: Scopes::default(),
        tensors,
        inputs_have_defaults: version != 3,
    };
    reader.graph.opsets = opsets(take(&mut model.opset_import));
    reader.graph.main = reader.block(main, &model.training_info)?;
    for proto in take(&mut model.functions) {
        let name = proto.name.clone();
        let function = reader.function(proto);
        let function = function.map_err(|error| error.within(format!("function `{name}`")))?;
        reader.graph.functions.push(function);
    }
    spelling::unspell(&mut reader.graph);
    reader.graph.notes = notes::of(&model);
    reader.graph.origin.data = reader.tensors.data_paths();
    Ok(reader.graph)
}

/// prost lists every enclosing field, which for nested graphs fills a screen.
fn place_and_cause(error: &prost::DecodeError) -> String {
    let text = error.to_string();
    let parts: Vec<_> = text.split(": ").skip(1).collect();
    let fields = parts.iter().take_while(|part| !part.contains(' ')).count();
    let cause = parts[fields..].join(": ");
    let cause = cause.replace("buffer underflow", "the data ends early");
    parts[..fields]
        .first()
        .map_or(cause.clone(), |field| format!("{cause} in {field}"))
}

struct Reader<'a> {
    graph: Graph,
    scopes: Scopes,
    tensors: TensorReader<'a>,
    /// In IR version 3 every initializer is listed as an input, but cannot be fed.
    inputs_have_defaults: bool,
}

impl Reader<'_> {
    fn function(&mut self, mut proto: FunctionProto) -> Result<Function> {
        let domain = proto.domain.take().unwrap_or_default();
        let op = op_name(&domain, &take(&mut proto.name), take(&mut proto.overload));
        let required = take(&mut proto.attribute).into_iter();
        let mut attributes: IndexMap<_, _> = required.map(|name| (name, None)).collect();
        for mut default in take(&mut proto.attribute_proto) {
            attributes.insert(take(&mut default.name), Some(self.attribute(default)?));
        }
        let untyped = |names: Vec<String>| {
            let info = |name| ValueInfoProto {
                name,
                ..ValueInfoProto::default()
            };
            names.into_iter().map(info).collect()
        };
        let mut body = self.block(
            GraphProto {
                input: untyped(take(&mut proto.input)),
                output: untyped(take(&mut proto.output)),
                node: take(&mut proto.node),
                value_info: take(&mut proto.value_info),
                ..GraphProto::default()
            },
            &[],
        )?;
        let opsets = opsets(take(&mut proto.opset_import));
        body.notes = notes::of(&proto);
        Ok(Function {
            op,
            attributes,
            opsets,
            body,
        })
    }

    fn block(&mut self, mut proto: GraphProto, training: &[Bytes]) -> Result<Block> {
        self.scopes.enter()?;
        let mut block = Block {
            name: take(&mut proto.name),
            ..Block::default()
        };
        for input in take(&mut proto.input) {
            let id = self.define(&input.name)?;
            self.declare(id, input, true)?;
            block.inputs.push(id);
        }
        let inputs = block.inputs.iter().copied().collect();
        for initializer in take(&mut proto.initializer) {
            self.initializer(initializer, &inputs)?;
        }
        block.inputs.retain(|&id| self.graph[id].constant.is_none());

        // A sparse default has no form in the graph, and stays among the notes.
        let mut nodes = Vec::with_capacity(proto.node.len());
        for mut sparse in take(&mut proto.sparse_initializer) {
            let name = sparse.values.fields.name.clone();
            if self
                .scopes
                .own(&name)
                .is_some_and(|id| inputs.contains(&id))
            {
                self.tensors
                    .embed_sparse(&mut sparse)
                    .map_err(in_tensor(&name))?;
                proto.sparse_initializer.push(sparse);
            } else {
                nodes.push(sparse_constant(sparse));
            }
        }
        nodes.append(&mut proto.node);

        // All results are named before any operand is looked up, since nodes may be unsorted.
        let named = nodes.iter().map(|node| self.results(node));
        let results: Vec<_> = named.collect::<Result<_>>()?;
        for info in take(&mut proto.value_info) {
            let own = self.scopes.own(&info.name);
            let is_open = |&id: &ValueId| {
                self.graph[id].ty == Type::Unknown || self.graph[id].constant.is_some()
            };
            if let Some(id) = own.filter(is_open) {
                self.declare(id, info, false)?;
            }
        }
        for (node, results) in nodes.into_iter().zip(results) {
            block.nodes.extend(self.node(node, results)?);
        }
        if let Err(index) = block.sort() {
            let node = self.graph.describe(&block.nodes[index]);
            bail!("{node} depends on its own result: the graph has a cycle");
        }

        let outputs = proto.output.iter().map(|output| {
            let undefined = || Error::new(format!("the output `{}` is not defined", output.name));
            self.scopes.find(&output.name).ok_or_else(undefined)
        });
        let outputs = outputs.collect::<Result<_>>()?;
        let cited = notes::cited_names(&proto, training);
        block.cited = cited
            .iter()
            .filter_map(|name| self.scopes.own(name))
            .collect();
        self.scopes.leave(&mut self.graph, &mut block, outputs);
        for (&id, output) in block.outputs.iter().zip(take(&mut proto.output)) {
            if inputs.contains(&id) {
                let rest = ValueInfoProto {
                    name: String::new(),
                    ty: None,
                    ..output
                };
                self.graph[id]
                    .notes
                    .add(Notes::OUTPUT, rest.encode_to_vec());
            } else {
                self.declare(id, output, true)?;
            }
        }
        block.notes = notes::of(&proto);
        Ok(block)
    }

    fn define(&mut self, name: &str) -> Result<ValueId> {
        let id = self.graph.add_value(name, Type::Unknown);
        ensure!(
            self.scopes.define(name, id),
            "the value `{name}` is defined twice"
        );
        Ok(id)
    }

    fn results(&mut self, node: &NodeProto) -> Result<Vec<Option<ValueId>>> {
        let define = |name: &String| (!name.is_empty()).then(|| self.define(name)).transpose();
        node.output.iter().map(define).collect()
    }

    fn declare(&mut self, id: ValueId, mut info: ValueInfoProto, interface: bool) -> Result<()> {
        let name = take(&mut info.name);
        let ty = info.ty.as_ref().map_or(Ok(Type::Unknown), types::read);
        let ty = ty.map_err(|error| error.within(format!("the type of `{name}`")))?;
        let value = &mut self.graph[id];
        if info.ty.is_some() && value.constant.is_none() {
            value.ty = ty;
        }
        // The notes keep an interface's type where it says more than `ty`, as denotations do.
        if !interface || types::write(&value.ty, &|_| true) == info.ty {
            info.ty = None;
        }
        if info.encoded_len() > 0 {
            value.notes.encoded = info.encode_to_vec().into();
        }
        Ok(())
    }

    fn initializer(&mut self, proto: TensorProto, inputs: &FxHashSet<ValueId>) -> Result<()> {
        let name = &proto.fields.name;
        let tensor = self.tensors.read(&proto).map_err(in_tensor(name))?;
        let input = self.scopes.own(name).filter(|id| inputs.contains(id));
        let id = input.map_or_else(|| self.define(name), Ok)?;
        let notes = tensor_notes(proto.fields.doc_string, proto.fields.metadata_props);
        self.graph[id].notes.add(Notes::TENSOR, notes);
        if input.is_some() && self.inputs_have_defaults {
            self.graph[id].default = Some(tensor);
        } else {
            self.make_constant(id, tensor);
        }
        Ok(())
    }

    fn make_constant(&mut self, id: ValueId, tensor: Tensor) {
        let value = &mut self.graph[id];
        (value.ty, value.constant) = (Type::of(&tensor), Some(tensor));
    }

    /// `None` for a `Constant`, which becomes a value.
    fn node(
        &mut self,
        mut proto: NodeProto,
        results: Vec<Option<ValueId>>,
    ) -> Result<Option<Node>> {
        let (domain, name) = (take(&mut proto.domain), take(&mut proto.op_type));
        let mut node = Node {
            name: take(&mut proto.name),
            op: op_name(&domain, &name, take(&mut proto.overload)),
            results,
            ..Node::default()
        };
        self.slots(&mut proto, &mut node)
            .map_err(|error| error.within(self.graph.describe(&node)))?;
        if let (Some(tensor), [Some(id)]) = (node.constant(), &node.results[..]) {
            self.make_constant(*id, tensor);
            let notes = tensor_notes(proto.doc_string, proto.metadata_props);
            self.graph[*id].notes.add(Notes::TENSOR, notes);
            return Ok(None);
        }
        proto.output.clear();
        node.notes.encoded = proto.encode_to_vec().into();
        Ok(Some(node))
    }

    fn slots(&mut self, proto: &mut NodeProto, node: &mut Node) -> Result<()> {
        ensure!(!node.op.name.is_empty(), "the node names no operator");
        for name in take(&mut proto.input) {
            let id = self.scopes.find(&name).filter(|_| !name.is_empty());
            ensure!(
                id.is_some() || name.is_empty(),
                "the operand `{name}` is not defined"
            );
            node.operands.push(id);
        }
        for mut proto in take(&mut proto.attribute) {
            let name = take(&mut proto.name);
            ensure!(
                !node.attributes.contains_key(&name),
                "the attribute `{name}` is given twice"
            );
            let documented = AttributeProto {
                doc_string: proto.doc_string.take(),
                ..AttributeProto::default()
            };
            node.notes.add(&name, documented.encode_to_vec());
            let attribute = self.attribute(proto);
            let attribute = attribute.map_err(|error| error.within(&name))?;
            node.attributes.insert(name, attribute);
        }
        Ok(())
    }

    fn attribute(&mut self, mut proto: AttributeProto) -> Result<Attribute> {
        if !proto.ref_attr_name.is_empty() {
            return Ok(Attribute::Reference(proto.ref_attr_name, proto.kind));
        }
        Ok(match proto.kind {
            kind::FLOAT => Attribute::Float(proto.f.unwrap_or_default()),
            kind::INT => Attribute::Int(proto.i.unwrap_or_default()),
            kind::STRING => Attribute::String(proto.s.unwrap_or_default()),
            kind::FLOATS => Attribute::Floats(proto.floats),
            kind::INTS => Attribute::Ints(proto.ints),
            kind::STRINGS => Attribute::Strings(proto.strings),
            kind::TENSOR => Attribute::Tensor(self.tensors.read(&proto.t.unwrap_or_default())?),
            kind::GRAPH => {
                Attribute::Graph(Box::new(self.block(*proto.g.unwrap_or_default(), &[])?))
            }
            kind::GRAPHS => bail!("a list of graphs is not supported as an attribute"),
            0 => bail!("the attribute has no type"),
            _ => {
                for tensor in &mut proto.tensors {
                    self.tensors.embed(tensor)?;
                }
                let single = proto.sparse_tensor.as_deref_mut();
                for sparse in proto.sparse_tensors.iter_mut().chain(single) {
                    self.tensors.embed_sparse(sparse)?;
                }
                Attribute::Encoded(proto.encode_to_vec())
            }
        })
    }
}

/// The `Constant` node that a sparse initializer amounts to.
fn sparse_constant(sparse: SparseTensorProto) -> NodeProto {
    NodeProto {
        op_type: "Constant".into(),
        output: vec![sparse.values.fields.name.clone()],
        attribute: vec![AttributeProto {
            name: "sparse_value".into(),
            kind: kind::SPARSE_TENSOR,
            sparse_tensor: Some(Box::new(sparse)),
            ..AttributeProto::default()
        }],
        ..NodeProto::default()
    }
}

fn in_tensor(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.within(format!("tensor `{name}`"))
}

fn tensor_notes(doc_string: Option<Bytes>, metadata_props: Vec<Bytes>) -> Vec<u8> {
    let fields = TensorFields {
        doc_string,
        metadata_props,
        ..TensorFields::default()
    };
    fields.encode_to_vec()
}

fn plain_domain(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

fn op_name(domain: &str, name: &str, overload: String) -> OpName {
    OpName {
        overload: (!overload.is_empty()).then(|| overload.into()),
        ..OpName::new(plain_domain(domain), name)
    }
}

fn opsets(imports: Vec<OperatorSetIdProto>) -> IndexMap<String, i64> {
    let entry = |import: OperatorSetIdProto| (plain_domain(&import.domain).into(), import.version);
    imports.into_iter().map(entry).collect()
}
