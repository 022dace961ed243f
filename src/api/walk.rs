//! The parts of a graph, for reading.

use std::sync::Arc;

use crate::ir::{DType, Tensor, Type};

/// Nodes with their inputs and outputs: a whole model, a subgraph, or the body of a function.
///
/// ```
/// use tensor_rewrite::{Graph, Node, RuleSet};
///
/// let text = "graph g(x: f32[n, 4]) -> (y) { y = Tanh(Neg(x)); }";
/// let graph = Graph::from_text("g.graph", text, &RuleSet::standard()?)?;
/// let main = graph.main();
/// assert!(main.nodes().iter().map(Node::op).eq(["Neg", "Tanh"]));
/// assert_eq!(main.outputs()[0].ty().to_string(), "f32[n, 4]");
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub(super) inputs: Vec<Value>,
    pub(super) nodes: Vec<Node>,
    pub(super) outputs: Vec<Value>,
}

impl Block {
    /// What the caller gives. A subgraph may also read the values around it.
    pub fn inputs(&self) -> &[Value] {
        &self.inputs
    }

    /// The nodes, each after those whose results it reads. A constant has none.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// What the caller gets. Each is a node's result, an input or a constant.
    pub fn outputs(&self) -> &[Value] {
        &self.outputs
    }
}

/// One use of an operator, in the one spelling that rules see.
///
/// Operands and attributes have the names and positions of the newest ONNX opset, however the model
/// stores them. As far as is provable, defaults are filled in, axes are non-negative, and
/// `auto_pad` is resolved to `pads`. A call that means something else in its own
/// [opset](Self::opset), such as a Softmax over an inner axis before 13, gets none of that, and a
/// call of an unknown operator is left as it was written.
///
/// ```
/// use tensor_rewrite::{Attribute, Graph, RuleSet};
///
/// let text = "graph g(x: f32[2, 3, 4]) -> (y) { y = Transpose(x); }";
/// let graph = Graph::from_text("g.graph", text, &RuleSet::standard()?)?;
/// let node = &graph.main().nodes()[0];
/// assert_eq!(node.operand(0).map(|x| x.name()), Some("x"));
/// assert_eq!(node.attribute("perm"), Some(&Attribute::Ints(vec![2, 1, 0])));
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub(super) name: String,
    pub(super) op: String,
    pub(super) opset: i64,
    pub(super) operands: Vec<Option<Value>>,
    pub(super) attributes: Vec<(String, Attribute)>,
    pub(super) results: Vec<Option<Value>>,
}

impl Node {
    /// The node's name, which may be empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The operator, with its domain unless it is standard: `Relu`, `acme.Dense`.
    pub fn op(&self) -> &str {
        &self.op
    }

    /// The version of the standard operator set that the node is written for.
    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// The operands, up to the last that is given. `None` is an optional one that is left out.
    pub fn operands(&self) -> &[Option<Value>] {
        &self.operands
    }

    /// The operand at a position, if it is given.
    pub fn operand(&self, position: usize) -> Option<&Value> {
        self.operands.get(position)?.as_ref()
    }

    /// The attributes, with their names.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &Attribute)> {
        self.attributes.iter().map(|(name, value)| (&**name, value))
    }

    /// The attribute of this name, if it is given or has a default.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes()
            .find_map(|(own, value)| (own == name).then_some(value))
    }

    /// The results. `None` is an optional one that is not asked for.
    pub fn results(&self) -> &[Option<Value>] {
        &self.results
    }

    /// The result at a position, if it is asked for.
    pub fn result(&self, position: usize) -> Option<&Value> {
        self.results.get(position)?.as_ref()
    }
}

/// An input, a constant or a node's result. Cloning it copies nothing.
///
/// ```
/// use tensor_rewrite::{Graph, RuleSet};
///
/// let text = "graph g(x: f32[2]) -> (y) { const w: f32[2] = [3, 4]; y = Mul(x, w); }";
/// let graph = Graph::from_text("g.graph", text, &RuleSet::standard()?)?;
/// let (input, node) = (&graph.main().inputs()[0], &graph.main().nodes()[0]);
/// assert_eq!(node.operand(0).map(|x| x.id()), Some(input.id()));
/// let weight = node.operand(1).and_then(|w| w.constant()).expect("a constant");
/// assert_eq!(*weight.values::<f32>()?, [3.0, 4.0]);
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Value(pub(super) Arc<Contents>);

#[derive(Debug, Default, PartialEq)]
pub(super) struct Contents {
    pub id: usize,
    pub name: String,
    pub ty: Type,
    pub constant: Option<Tensor>,
    pub default: Option<Tensor>,
}

impl Value {
    /// A number that no other value of the same graph has. Optimizing gives other numbers.
    pub fn id(&self) -> usize {
        self.0.id
    }

    /// The name. Only those of a model's inputs and outputs are sure to tell values apart.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The type, as far as it is declared or can be inferred.
    pub fn ty(&self) -> &Type {
        &self.0.ty
    }

    /// The contents of a constant, such as a weight.
    pub fn constant(&self) -> Option<&Tensor> {
        self.0.constant.as_ref()
    }

    /// What an input holds when the caller does not give it.
    pub fn default_value(&self) -> Option<&Tensor> {
        self.0.default.as_ref()
    }
}

/// The value of an attribute. An element type is an integer: its code in ONNX.
///
/// ```
/// use tensor_rewrite::{Attribute, DType};
///
/// assert_eq!(Attribute::from([1, 0]), Attribute::Ints(vec![1, 0]));
/// assert_eq!(Attribute::from(DType::F16), Attribute::Int(10));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attribute {
    /// An integer.
    Int(i64),
    /// A float.
    Float(f32),
    /// A string, which ONNX does not require to be UTF-8.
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
    Graph(Block),
    /// Inside a local function, the caller's attribute of this name.
    Reference(String),
    /// An attribute of any other kind, as an encoded ONNX `AttributeProto`.
    Encoded(Vec<u8>),
}

macro_rules! attributes {
    ($($rust:ty => $variant:ident),*) => {
        $(impl From<$rust> for Attribute {
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}
attributes!(i64 => Int, f32 => Float, &str => String, Tensor => Tensor);
attributes!(Vec<i64> => Ints, Vec<f32> => Floats);

impl<const N: usize> From<[i64; N]> for Attribute {
    fn from(values: [i64; N]) -> Self {
        Self::Ints(values.into())
    }
}

impl From<DType> for Attribute {
    fn from(dtype: DType) -> Self {
        Self::Int(dtype.code())
    }
}
