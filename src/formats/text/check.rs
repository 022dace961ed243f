//! What the reader holds against a node. The printer asks too, and quotes the operator of any node
//! that would be refused, so that whatever ONNX holds can be read back.

use rustc_hash::FxHashMap;

use crate::error::{Error, Result, ensure};
use crate::ir::{Attribute, Dim, Function, Graph, Node, OpName, Type, ValueId};
use crate::ops::{self, Call, Fact, Inference, Op, Registry};

/// Resolves operators and checks nodes.
pub struct Checker<'a> {
    pub graph: &'a Graph,
    pub registry: &'a Registry,
    pub facts: Vec<Fact>,
    /// By the node's address.
    failures: FxHashMap<*const Node, Error>,
}

impl<'a> Checker<'a> {
    pub fn new(graph: &'a Graph, registry: &'a Registry, inference: Inference) -> Self {
        let by_address =
            |(position, error)| (std::ptr::from_ref(&graph.main.nodes[position]), error);
        let failures = inference.failures.into_iter().map(by_address).collect();
        Self {
            graph,
            registry,
            facts: inference.facts,
            failures,
        }
    }

    /// The node's slots, or `None` if it passes through: it calls a local function or an operator
    /// of which nothing is known. Attributes that refer to a caller's are left out.
    pub fn call(&self, node: &Node, opset: i64) -> Result<Option<Call<Fact>>> {
        if let Some(function) = self.graph.function(&node.op) {
            check_local_call(function, node)?;
        }
        let Some(op) = resolve(self.graph, self.registry, &node.op, opset)? else {
            return Ok(None);
        };
        if let Some(error) = self.failures.get(&std::ptr::from_ref(node)) {
            return Err(error.clone());
        }
        let is_direct = |attribute: &Attribute| {
            !matches!(attribute, Attribute::Reference(..) | Attribute::Encoded(_))
        };
        let fact = |id: ValueId| self.facts[id.index()].clone();
        if node.attributes.values().all(is_direct) {
            let call = ops::bind(&op, opset, node, fact, Fact::constant)?;
            ops::writable(&call)?;
            return Ok(Some(call));
        }
        let unknown = node
            .attributes
            .keys()
            .find(|name| op.signature().slot(name).is_none());
        if let Some(name) = unknown {
            return Err(Error::new(format!("{op} has no attribute `{name}`")));
        }
        let mut direct = node.clone();
        direct
            .attributes
            .retain(|_, attribute| is_direct(attribute));
        ops::bind(&op, opset, &direct, fact, Fact::constant).map(Some)
    }
}

fn check_local_call(function: &Function, node: &Node) -> Result<()> {
    let (op, body) = (&function.op, &function.body);
    let (operands, results) = (node.operands.len(), node.results.len());
    ensure!(
        operands <= body.inputs.len(),
        "{op} takes at most {} operands, not {operands}",
        body.inputs.len()
    );
    ensure!(
        results <= body.outputs.len(),
        "{op} cannot have {results} results"
    );
    match node
        .attributes
        .keys()
        .find(|&name| !function.attributes.contains_key(name))
    {
        Some(name) => Err(Error::new(format!("{op} has no attribute `{name}`"))
            .suggesting(name, function.attributes.keys())),
        None => Ok(()),
    }
}

/// The operator that a name stands for; `None` for one that passes through.
pub fn resolve(
    graph: &Graph,
    registry: &Registry,
    name: &OpName,
    opset: i64,
) -> Result<Option<Op>> {
    if graph.function(name).is_some() {
        return Ok(None);
    }
    if let Some(op) = registry.get(name, opset) {
        let is_checked = !op.is_runtimes_own() && op.other_version_in(graph).is_none();
        return Ok(is_checked.then_some(op));
    }
    let domain = &*name.domain;
    let is_defined_here = |op: &Op| {
        *op.name().domain == *domain && op.meaning().is_some_and(|meaning| !meaning.is_extern())
    };
    let is_closed = match domain {
        "" => (ops::OLDEST_OPSET..=ops::NEWEST_OPSET).contains(&opset),
        _ => !graph.opsets.contains_key(domain) && registry.declared().any(is_defined_here),
    };
    if !is_closed {
        return Ok(None);
    }
    if let Some(since) = registry.find(name).and_then(|op| op.signature().since()) {
        let error = Error::new(format!("opset {opset} has no {name}"));
        return Err(match since > opset {
            true => error.with_help(format!("it needs `opset {since};` or later")),
            false => error.with_help("it was withdrawn"),
        });
    }
    let functions = graph
        .functions
        .iter()
        .map(|function| function.op.to_string());
    Err(Error::new(format!("unknown operator `{name}`"))
        .with_help("an operator whose name is in backticks passes through unchecked")
        .suggesting(&name.to_string(), registry.names().chain(functions)))
}

/// Whether no value can have both types.
pub fn contradicts(declared: &Type, inferred: &Type) -> bool {
    let differ = |a: &[Dim], b: &[Dim]| {
        a.len() != b.len() || a.iter().zip(b).any(|(a, b)| a.equals(b) == Some(false))
    };
    match (declared, inferred) {
        (Type::Unknown, _) | (_, Type::Unknown) => false,
        (Type::Tensor(a, left), Type::Tensor(b, right)) => {
            a != b
                || left
                    .as_ref()
                    .zip(right.as_ref())
                    .is_some_and(|(l, r)| differ(l, r))
        }
        (a, b) => std::mem::discriminant(a) != std::mem::discriminant(b),
    }
}

/// The inferred type, with what the declaration adds to it.
pub fn refined(declared: &Type, inferred: &Type) -> Type {
    let either = |(declared, inferred): (&Dim, &Dim)| {
        let is_plain = inferred.as_i64().is_some() || inferred.name().is_some();
        if is_plain || declared.is_unknown() {
            inferred
        } else {
            declared
        }
        .clone()
    };
    match (declared, inferred) {
        _ if contradicts(declared, inferred) => inferred.clone(),
        (Type::Tensor(dtype, Some(left)), Type::Tensor(_, Some(right))) => {
            Type::tensor(*dtype, left.iter().zip(right.iter()).map(either))
        }
        (Type::Unknown | Type::Tensor(_, None), Type::Tensor(..)) | (Type::Unknown, _) => {
            inferred.clone()
        }
        _ => declared.clone(),
    }
}

/// The type of a main output. It is part of the interface, so a declared shape stays as it is.
pub fn of_output(declared: &Type, inferred: &Type) -> Type {
    match declared.rank().is_some() || contradicts(declared, inferred) {
        true => declared.clone(),
        false => refined(declared, inferred),
    }
}
