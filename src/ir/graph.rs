//! The graph: values, the nodes that compute them, and the blocks that hold the nodes.

use std::fmt;
use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::{IndexMap, IndexSet};

use super::{Functions, Storage, Tensor, Type};

/// A model: a main block of nodes, with its values, local functions and metadata.
///
/// The values of subgraphs and functions live in the same table as those of the main block, so a
/// subgraph reads an outer value by its id and names play no part in scoping.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub values: Vec<ValueInfo>,
    pub main: Block,
    pub functions: Functions,
    /// The version of each domain's operator set. The standard domain is `""`.
    pub opsets: IndexMap<String, i64>,
    /// The target that graph text asks for.
    pub target: Option<String>,
    pub notes: Notes,
    pub origin: Origin,
}

/// The files that a graph was read from, as canonical paths.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub model: Option<PathBuf>,
    /// The external data of an ONNX model.
    pub data: Vec<PathBuf>,
}

/// Names a value of one [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(u32);

impl ValueId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// An input, a constant or a node's result.
#[derive(Clone, Debug, Default)]
pub struct ValueInfo {
    /// May be empty or repeated: writers invent and mend names, those of the interface aside.
    pub name: String,
    /// The type as declared or last inferred.
    pub ty: Type,
    /// The contents of a constant. A constant has no scope: any block may read it.
    pub constant: Option<Tensor>,
    /// What an input holds when the caller gives nothing. It is not a constant.
    pub default: Option<Tensor>,
    pub(crate) storage: Option<Box<Storage>>,
    pub notes: Notes,
}

/// Nodes in topological order: the main graph, a subgraph, or the body of a function.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub name: String,
    pub inputs: Vec<ValueId>,
    pub nodes: Vec<Node>,
    /// Distinct values, each made by a node of this block, an input of it, or a constant.
    pub outputs: Vec<ValueId>,
    /// Its values to which the file's notes refer by name, and which must therefore stay.
    pub cited: Vec<ValueId>,
    pub notes: Notes,
}

/// One use of an operator.
///
/// Operands stand at the positions of the newest opset. A slot that has moved between attribute
/// and operand, such as `axes`, may be filled in either way, whatever the graph's opset.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    pub op: OpName,
    /// `None` is an omitted optional operand.
    pub operands: Vec<Option<ValueId>>,
    pub attributes: IndexMap<String, Attribute>,
    /// `None` is an omitted optional result.
    pub results: Vec<Option<ValueId>>,
    /// For a node that the optimizer made: what an ONNX file is to say in some slots, by their
    /// numbers. It means the same as the node, which leaves out whatever holds its default.
    pub stated: Option<Vec<(usize, Tensor)>>,
    pub notes: Notes,
}

/// An operator's domain and name. The standard domain is `""`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OpName {
    pub domain: Arc<str>,
    pub name: Arc<str>,
    /// Tells local functions of one name apart.
    pub overload: Option<Arc<str>>,
}

/// The value of an attribute.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Attribute {
    /// An integer.
    Int(i64),
    /// A float.
    Float(f32),
    /// A string, which ONNX does not require to be text.
    String(Vec<u8>),
    /// A list of integers.
    Ints(Vec<i64>),
    /// A list of floats.
    Floats(Vec<f32>),
    /// A list of strings.
    Strings(Vec<Vec<u8>>),
    /// A tensor.
    Tensor(Tensor),
    /// A subgraph.
    Graph(Box<Block>),
    /// Inside a function, the caller's attribute of this name, with ONNX's code for its type.
    Reference(String, i32),
    /// An attribute of any other kind, as an encoded ONNX `AttributeProto`.
    Encoded(Vec<u8>),
}

/// A model-local function.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub op: OpName,
    /// The attributes that a call may give, each with its default if it has one.
    pub attributes: IndexMap<String, Option<Attribute>>,
    pub opsets: IndexMap<String, i64>,
    pub body: Block,
}

/// What a file says about a part of a model without changing what it computes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes {
    /// The part's remaining ONNX fields (documentation, metadata, producer), still encoded.
    pub encoded: Bytes,
    /// The same for what a file lists apart: a node's attributes by their names, and a value's
    /// [tensor](Self::TENSOR) and [entry as an output](Self::OUTPUT).
    pub inner: Vec<(String, Bytes)>,
}

impl Notes {
    pub(crate) const TENSOR: &str = "tensor";
    /// For an input that is an output too.
    pub(crate) const OUTPUT: &str = "output";

    pub(crate) fn add(&mut self, name: &str, encoded: Vec<u8>) {
        if !encoded.is_empty() {
            self.inner.push((name.to_owned(), encoded.into()));
        }
    }

    pub(crate) fn on(&self, name: &str) -> &[u8] {
        let found = self.inner.iter().find(|(own, _)| own == name);
        found.map_or(&[], |(_, encoded)| encoded)
    }
}

impl Graph {
    pub(crate) fn add_value(&mut self, name: impl Into<String>, ty: Type) -> ValueId {
        self.push_value(ValueInfo {
            name: name.into(),
            ty,
            ..ValueInfo::default()
        })
    }

    pub(crate) fn add_constant(&mut self, name: impl Into<String>, tensor: Tensor) -> ValueId {
        let ty = Type::of(&tensor);
        self.push_value(ValueInfo {
            name: name.into(),
            ty,
            constant: Some(tensor),
            ..ValueInfo::default()
        })
    }

    pub(crate) fn value_ids(&self) -> impl Iterator<Item = ValueId> + use<> {
        (0..self.values.len() as u32).map(ValueId)
    }

    pub(crate) fn push_value(&mut self, value: ValueInfo) -> ValueId {
        self.values.push(value);
        ValueId(self.values.len() as u32 - 1)
    }

    /// The version of the standard operator set; 0 if the model imports none.
    pub(crate) fn opset(&self) -> i64 {
        self.opsets.get("").copied().unwrap_or(0)
    }

    pub(crate) fn function(&self, op: &OpName) -> Option<&Function> {
        self.functions.named(op)
    }

    /// Whether the main block is the only one.
    pub(crate) fn is_flat(&self) -> bool {
        self.functions.is_empty()
            && self
                .main
                .nodes
                .iter()
                .flat_map(Node::subgraphs)
                .next()
                .is_none()
    }

    /// Puts what `replace` gives in the place of each node of the main block, and of its subgraphs first.
    pub(crate) fn replace_nodes<N: IntoIterator<Item = Node>>(
        &mut self,
        mut replace: impl FnMut(&mut Self, Node) -> N,
    ) {
        let mut main = std::mem::take(&mut self.main);
        self.replace_nodes_of(&mut main, &mut replace);
        self.main = main;
    }

    fn replace_nodes_of<N: IntoIterator<Item = Node>>(
        &mut self,
        block: &mut Block,
        replace: &mut impl FnMut(&mut Self, Node) -> N,
    ) {
        for mut node in std::mem::take(&mut block.nodes) {
            (node.subgraphs_mut()).for_each(|inner| self.replace_nodes_of(inner, replace));
            block.nodes.extend(replace(self, node));
        }
    }

    /// The main block, then the body of each function, each with its opset.
    pub(crate) fn bodies(&self) -> impl Iterator<Item = (&Block, i64)> {
        let functions = self.functions.iter();
        let bodies = functions.map(|function| (&function.body, function.opset(self.opset())));
        [(&self.main, self.opset())].into_iter().chain(bodies)
    }

    /// A node's name, or else its first result's.
    pub(crate) fn name_of<'g>(&'g self, node: &'g Node) -> &'g str {
        match node.results.iter().flatten().next() {
            Some(&result) if node.name.is_empty() => &self[result].name,
            _ => &node.name,
        }
    }

    /// How messages refer to a node: by its name, or else by its first result's or operand's.
    pub(crate) fn describe(&self, node: &Node) -> String {
        let mut operands = node.operands.iter().flatten().map(|&id| &self[id].name);
        match (self.name_of(node), operands.find(|name| !name.is_empty())) {
            ("", Some(operand)) => format!("{} of `{operand}`", node.op),
            ("", None) => format!("an unnamed {}", node.op),
            (name, _) => format!("{} `{name}`", node.op),
        }
    }
}

impl Index<ValueId> for Graph {
    type Output = ValueInfo;

    fn index(&self, id: ValueId) -> &ValueInfo {
        &self.values[id.index()]
    }
}

impl IndexMut<ValueId> for Graph {
    fn index_mut(&mut self, id: ValueId) -> &mut ValueInfo {
        &mut self.values[id.index()]
    }
}

impl Function {
    /// The version of the standard operator set in the body, given the model's.
    pub(crate) fn opset(&self, model: i64) -> i64 {
        self.opsets.get("").copied().unwrap_or(model)
    }
}

impl Block {
    /// The values that must be there under their own names.
    pub(crate) fn kept(&self) -> impl Iterator<Item = ValueId> {
        let cited = self.cited.iter().filter(|id| !self.outputs.contains(id));
        self.outputs.iter().chain(cited).copied()
    }

    /// The block itself, then its subgraphs at any depth.
    pub(crate) fn all_blocks(&self) -> Vec<&Self> {
        let nested = self.nodes.iter().flat_map(Node::subgraphs);
        [self]
            .into_iter()
            .chain(nested.flat_map(Self::all_blocks))
            .collect()
    }

    /// Every node, those of subgraphs included.
    pub(crate) fn all_nodes(&self) -> Vec<&Node> {
        let mut nodes = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            nodes.push(node);
            nodes.extend(node.subgraphs().flat_map(Self::all_nodes));
        }
        nodes
    }

    /// The values that the block reads but does not define: outer values and constants.
    pub(crate) fn captures(&self) -> IndexSet<ValueId> {
        let results = self
            .nodes
            .iter()
            .flat_map(|node| node.results.iter().flatten());
        let defined: rustc_hash::FxHashSet<_> = self.inputs.iter().chain(results).collect();
        let read = self
            .nodes
            .iter()
            .flat_map(Node::reads)
            .chain(self.outputs.iter().copied());
        read.filter(|id| !defined.contains(id)).collect()
    }
}

impl Node {
    pub(crate) fn identity(operand: ValueId, result: ValueId) -> Self {
        Self {
            op: "Identity".into(),
            operands: vec![Some(operand)],
            results: vec![Some(result)],
            ..Self::default()
        }
    }

    /// The value of a `Constant` node, unless it is sparse or refers to a caller's attribute.
    pub(crate) fn constant(&self) -> Option<Tensor> {
        if !self.op.is("Constant") || self.attributes.len() != 1 || !self.operands.is_empty() {
            return None;
        }
        let (name, attribute) = self.attributes.first()?;
        match (name.as_str(), attribute) {
            ("value", Attribute::Tensor(tensor)) => Some(tensor.clone()),
            ("value_int", Attribute::Int(value)) => Some(Tensor::scalar(*value)),
            ("value_float", Attribute::Float(value)) => Some(Tensor::scalar(*value)),
            ("value_string", Attribute::String(value)) => Some(Tensor::string(value)),
            ("value_ints", Attribute::Ints(values)) => Some(Tensor::vector(values.clone())),
            ("value_floats", Attribute::Floats(values)) => Some(Tensor::vector(values.clone())),
            ("value_strings", Attribute::Strings(values)) => {
                let strings = values.iter().cloned().map(Bytes::from).collect();
                Tensor::from_strings(&[values.len()], strings).ok()
            }
            _ => None,
        }
    }

    pub(crate) fn subgraphs(&self) -> impl Iterator<Item = &Block> {
        self.attributes
            .values()
            .filter_map(|attribute| match attribute {
                Attribute::Graph(block) => Some(&**block),
                _ => None,
            })
    }

    pub(crate) fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        self.attributes
            .values_mut()
            .filter_map(|attribute| match attribute {
                Attribute::Graph(block) => Some(&mut **block),
                _ => None,
            })
    }

    /// Replaces each value that the node reads, in its subgraphs too.
    pub(crate) fn rename_reads(&mut self, rename: &dyn Fn(ValueId) -> ValueId) {
        self.operands
            .iter_mut()
            .flatten()
            .for_each(|id| *id = rename(*id));
        for block in self.subgraphs_mut() {
            block
                .nodes
                .iter_mut()
                .for_each(|node| node.rename_reads(rename));
        }
    }

    /// The operands, then whatever the node's subgraphs capture.
    pub(crate) fn reads(&self) -> impl Iterator<Item = ValueId> {
        let operands = self.operands.iter().flatten().copied();
        operands.chain(self.subgraphs().flat_map(Block::captures))
    }
}

impl OpName {
    pub(crate) fn new(domain: &str, name: &str) -> Self {
        Self {
            domain: domain.into(),
            name: name.into(),
            overload: None,
        }
    }

    /// Whether this is the standard operator `name`.
    pub(crate) fn is(&self, name: &str) -> bool {
        self.domain.is_empty() && *self.name == *name
    }
}

impl From<&str> for OpName {
    /// Reads `Relu` or `com.microsoft.Gelu`.
    fn from(path: &str) -> Self {
        let (domain, name) = path.rsplit_once('.').unwrap_or(("", path));
        Self::new(domain, name)
    }
}

impl fmt::Display for OpName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.domain {
            "" => f.write_str(&self.name)?,
            domain => write!(f, "{domain}.{}", self.name)?,
        }
        self.overload
            .iter()
            .try_for_each(|name| write!(f, ":{name}"))
    }
}
