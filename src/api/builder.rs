//! Building a graph in code.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::walk::Contents;
use super::{Attribute, Graph, Value};
use crate::error::{Error, ErrorKind, OrKind, Result, bail, ensure, ensure_supported};
use crate::ir::{self, HIGHEST_RANK, OpName, Tensor, Type, ValueId};
use crate::ops::{self, Fact, NEWEST_OPSET, OLDEST_OPSET, Op, Registry, SlotKind};
use crate::rules::RuleSet;

/// Builds a [`Graph`] a node at a time, and checks each as it is added.
///
/// Operators are ONNX's, or those that the rule set declares. Operands and attributes have the
/// names and positions of the newest opset. A model with subgraphs must come from text or ONNX.
///
/// ```
/// use tensor_rewrite::{DType, Dim, GraphBuilder, RuleSet, Tensor, Type};
///
/// let mut builder = GraphBuilder::new(&RuleSet::standard()?, 21)?;
/// let x = builder.input("x", Type::tensor(DType::F32, [Dim::named("n"), 2.into()]))?;
/// let w = builder.constant("w", Tensor::new(&[3, 2], vec![1f32; 6])?)?;
/// let y = builder.node("Gemm", [&x, &w], [("transB", 1.into())])?;
/// assert_eq!(y.ty().to_string(), "f32[n, 3]");
/// builder.output("y", &y)?;
/// assert_eq!(builder.build().main().nodes().len(), 1);
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
pub struct GraphBuilder {
    model: ir::Graph,
    registry: Registry,
    /// Each value of the model as it was handed out, and what is known of it.
    values: Vec<(ValueId, Value, Fact)>,
    /// The names of the inputs and outputs.
    interface: FxHashSet<String>,
}

impl GraphBuilder {
    /// Starts a graph for a version of ONNX's operator set, which limits what rules may write too.
    pub fn new(rules: &RuleSet, opset: i64) -> Result<Self> {
        if !(OLDEST_OPSET..=NEWEST_OPSET).contains(&opset) {
            let message =
                format!("the opset must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {opset}");
            return Err(Error::new(message).of_kind(ErrorKind::Argument));
        }
        let mut model = ir::Graph::default();
        model.opsets.insert(String::new(), opset);
        Ok(Self {
            model,
            registry: rules.registry().clone(),
            values: Vec::new(),
            interface: FxHashSet::default(),
        })
    }

    /// Adds an input.
    pub fn input(&mut self, name: &str, ty: Type) -> Result<Value> {
        check_shape(name, &ty).or_kind(ErrorKind::Model)?;
        self.claim(name).or_kind(ErrorKind::Model)?;
        let id = self.model.add_value(name, ty.clone());
        self.model.main.inputs.push(id);
        Ok(self.hand_out(id, Fact::of(ty)))
    }

    /// Adds a constant, such as a weight. The name may be empty.
    pub fn constant(&mut self, name: &str, tensor: impl Into<Tensor>) -> Result<Value> {
        let tensor = tensor.into();
        check_shape(name, &Type::of(&tensor)).or_kind(ErrorKind::Model)?;
        let id = self.model.add_constant(name, tensor.clone());
        Ok(self.hand_out(id, Fact::constant(tensor)))
    }

    /// Adds a node that has one result. To leave an operand out, give them as `Option`s.
    pub fn node<'a>(
        &mut self,
        op: &str,
        operands: impl IntoIterator<Item: Into<Option<&'a Value>>>,
        attributes: impl IntoIterator<Item = (&'a str, Attribute)>,
    ) -> Result<Value> {
        let mut results = self.node_with_results(op, operands, attributes, 1)?;
        Ok(results.remove(0))
    }

    /// Adds a node that has this many results.
    pub fn node_with_results<'a>(
        &mut self,
        op: &str,
        operands: impl IntoIterator<Item: Into<Option<&'a Value>>>,
        attributes: impl IntoIterator<Item = (&'a str, Attribute)>,
        results: usize,
    ) -> Result<Vec<Value>> {
        let op = self.operator(op).or_kind(ErrorKind::Model)?;
        let operands = operands.into_iter().map(Into::into).collect();
        self.add_node(&op, operands, attributes.into_iter().collect(), results)
            .map_err(|error| error.within(&op).of_kind(ErrorKind::Model))
    }

    /// Makes a value an output.
    pub fn output(&mut self, name: &str, value: &Value) -> Result<()> {
        let mut id = self.find(value).or_kind(ErrorKind::Model)?;
        self.claim(name).or_kind(ErrorKind::Model)?;
        // A value has one name, and only a node's result is sure to be free to take another.
        if !self.model[id].name.is_empty() || value.constant().is_some() {
            let copy = self.model.add_value("", value.ty().clone());
            self.hand_out(copy, Fact::of(value.ty().clone()));
            self.model.main.nodes.push(ir::Node::identity(id, copy));
            id = copy;
        }
        name.clone_into(&mut self.model[id].name);
        self.model.main.outputs.push(id);
        Ok(())
    }

    /// The finished graph.
    pub fn build(self) -> Graph {
        Graph::new(self.model, self.registry)
    }

    fn operator(&self, name: &str) -> Result<Op> {
        let opset = self.model.opset();
        let Some(op) = self.registry.find(&OpName::from(name)) else {
            return Err(Error::new(format!("unknown operator `{name}`"))
                .with_help("a rule file can declare it with `op` or `extern op`")
                .suggesting(name, self.registry.names()));
        };
        ensure_supported!(op.is_in(opset), "opset {opset} has no {op}");
        let mut slots = op.signature().slots.iter();
        ensure!(
            slots.all(|slot| slot.kind != SlotKind::Graph),
            "{op} takes a subgraph, which only graph text and ONNX can give"
        );
        ensure!(!op.name().is("Constant"), "`constant` adds a constant");
        Ok(op)
    }

    /// Changes nothing if it fails.
    fn add_node(
        &mut self,
        op: &Op,
        operands: Vec<Option<&Value>>,
        attributes: Vec<(&str, Attribute)>,
        results: usize,
    ) -> Result<Vec<Value>> {
        ensure!(
            (1..=MOST_RESULTS).contains(&results) && op.signature().results.contains(&results),
            "it cannot have {results} results"
        );
        let find = |operand: Option<&Value>| operand.map(|value| self.find(value)).transpose();
        let mut node = ir::Node {
            op: op.name().clone(),
            operands: operands.into_iter().map(find).collect::<Result<_>>()?,
            results: vec![None; results],
            ..ir::Node::default()
        };
        for (name, attribute) in attributes {
            let earlier = (node.attributes).insert(name.to_owned(), stored(op, name, attribute)?);
            ensure!(earlier.is_none(), "`{name}` is given twice");
        }
        let fact = |id: ValueId| self.values[id.index()].2.clone();
        let call = ops::bind(op, self.model.opset(), &node, fact, Fact::constant)?;
        let facts = ops::infer(&call)?;
        ops::writable(&call).or_kind(ErrorKind::Unsupported)?;

        let mut values = Vec::new();
        for (result, fact) in node.results.iter_mut().zip(facts) {
            let id = self.model.add_value("", fact.ty.clone());
            *result = Some(id);
            values.push(self.hand_out(id, fact));
        }
        self.model.main.nodes.push(node);
        Ok(values)
    }

    fn claim(&mut self, name: &str) -> Result<()> {
        ensure!(!name.is_empty(), "an input or an output needs a name");
        ensure!(
            self.interface.insert(name.to_owned()),
            "an input or an output is already named `{name}`"
        );
        Ok(())
    }

    fn hand_out(&mut self, id: ValueId, fact: Fact) -> Value {
        let value = Value(Arc::new(Contents {
            id: id.index(),
            name: self.model[id].name.clone(),
            ty: fact.ty.clone(),
            constant: self.model[id].constant.clone(),
            default: None,
        }));
        self.values.push((id, value.clone(), fact));
        value
    }

    fn find(&self, value: &Value) -> Result<ValueId> {
        match self.values.get(value.id()) {
            Some((id, own, _)) if Arc::ptr_eq(&own.0, &value.0) => Ok(*id),
            _ => bail!("a value of type {} is not this builder's", value.ty()),
        }
    }
}

/// More than any model has, and few enough to allocate.
const MOST_RESULTS: usize = 1 << 20;

/// An attribute in the kind that its slot has, so that `1` will do for a float.
fn stored(op: &Op, name: &str, attribute: Attribute) -> Result<ir::Attribute> {
    let given = match attribute {
        Attribute::Int(value) => ir::Attribute::Int(value),
        Attribute::Float(value) => ir::Attribute::Float(value),
        Attribute::String(text) => ir::Attribute::String(text),
        Attribute::Ints(values) => ir::Attribute::Ints(values),
        Attribute::Floats(values) => ir::Attribute::Floats(values),
        Attribute::Strings(texts) => ir::Attribute::Strings(texts),
        Attribute::Tensor(tensor) => ir::Attribute::Tensor(tensor),
        _ => bail!("`{name}` must be a number, a string, a list of either, or a tensor"),
    };
    let signature = op.signature();
    let Some((index, value)) = signature.slot(name).zip(given.to_tensor()) else {
        return Ok(given);
    };
    let slot = &signature.slots[index];
    ensure!(
        slot.kind != SlotKind::Operand,
        "`{name}` is operand {index}, not an attribute"
    );
    slot.attribute(&value)
}

fn check_shape(name: &str, ty: &Type) -> Result<()> {
    let shape = ty.shape().unwrap_or_default();
    ensure!(
        shape.len() <= HIGHEST_RANK,
        "`{name}` has more than {HIGHEST_RANK} axes"
    );
    ensure!(
        shape.iter().all(|extent| extent.as_i64().unwrap_or(0) >= 0),
        "`{name}` cannot be {ty}: an extent that is not known is `Dim::UNKNOWN`"
    );
    Ok(())
}

impl fmt::Debug for GraphBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphBuilder").finish_non_exhaustive()
    }
}
