//! From graph text to a [`Graph`]: its blocks and constants, and then its types.

use std::path::Path;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::check::{self, Checker};
use super::literal::{self, Literal};
use super::storage;
use super::weights::{self, Weights};
use crate::error::{Error, Result, Source, Span, bail, ensure};
use crate::ir::{Block, DType, Function, Graph, Node, Scopes, Tensor, Type, ValueId};
use crate::ops::{self, Fact, Op, Registry};
use crate::syntax::graph::{self as syntax, Binding, Expr, Form, Item, Parameter, Statement};

/// How many bytes one text may ask for by filling constants with a scalar.
const MOST_FILLED: usize = 1 << 28;

/// Reads graph text. `stored` needs the text's `path`; `name` stands for the text in messages.
pub fn parse(name: &str, text: &str, path: Option<&Path>, registry: &Registry) -> Result<Graph> {
    let source = Source::new(name, text);
    let items = syntax::parse(&source)?;
    let mut reader = Reader {
        source: &source,
        registry,
        graph: Graph::default(),
        scopes: Scopes::default(),
        opset: 0,
        attributes: None,
        path,
        weights_name: path.map(weights::name_beside).unwrap_or_default(),
        weights: None,
        filled: 0,
        literals: IndexMap::new(),
        declarations: FxHashMap::default(),
        ports: Vec::new(),
    };
    reader.header(&items)?;
    let sites = reader.bodies(&items)?;
    reader.assign_types(&sites)?;
    reader.assign_storage()?;
    Ok(reader.graph)
}

pub struct Reader<'e> {
    pub source: &'e Source,
    pub registry: &'e Registry,
    pub graph: Graph,
    pub scopes: Scopes,
    /// Of the main graph or function that is being read.
    pub opset: i64,
    /// The attributes of the function that is being read.
    pub attributes: Option<Vec<&'e str>>,
    path: Option<&'e Path>,
    weights_name: String,
    weights: Option<Weights>,
    filled: usize,
    /// Operands whose element types await inference.
    pub literals: IndexMap<ValueId, (Literal<'e>, Span)>,
    /// Where each declared type is written.
    declarations: FxHashMap<ValueId, Span>,
    /// The inputs and outputs of every block, and whether each is an input.
    ports: Vec<(ValueId, &'e Binding<'e>, bool)>,
}

/// Where a node is written. Sites are listed in the order of [`Block::all_nodes`].
#[derive(Clone, Default)]
pub struct Site {
    pub span: Span,
    pub is_checked: bool,
}

/// A block's nodes so far, each with its site and then those of its subgraphs' nodes.
pub type Nodes = Vec<(Node, Vec<Site>)>;

impl<'e> Reader<'e> {
    /// Reads what bodies depend on: the settings, and the names of the functions.
    fn header(&mut self, items: &[Item]) -> Result<()> {
        let mut opsets = Vec::new();
        for item in items {
            match item {
                Item::Target(name) if self.graph.target.is_some() => {
                    return Err(self.source.error(&name.span, "the target is given twice"));
                }
                Item::Target(name) => self.graph.target = Some(name.text.to_string()),
                Item::Weights(name) => self.weights_name = name.text.to_string(),
                Item::Opset(opset) => opsets.push(opset),
                Item::Function(callee, _) => {
                    let op = callee.op();
                    if self.graph.function(&op).is_some() {
                        return Err(self
                            .source
                            .error(&callee.span, format!("`{op}` is defined twice")));
                    }
                    self.graph.functions.push(Function {
                        op,
                        ..Function::default()
                    });
                }
                Item::Graph(..) => {}
            }
        }
        self.graph.opsets = self.opsets(opsets)?;
        let opsets = &mut self.graph.opsets;
        let standard = *opsets.entry(String::new()).or_insert(super::DEFAULT_OPSET);
        // `opset 0` imports no standard operators, but ONNX wants a model to import something.
        if standard == 0 && opsets.len() > 1 {
            opsets.shift_remove("");
        }
        Ok(())
    }

    fn opsets(&self, lines: Vec<&syntax::Opset>) -> Result<IndexMap<String, i64>> {
        let mut opsets = IndexMap::new();
        for line in lines {
            let domain = if line.domain == "ai.onnx" {
                ""
            } else {
                &line.domain
            };
            if opsets.insert(domain.to_owned(), line.version).is_some() {
                return Err(self
                    .source
                    .error(&line.span, "this domain's opset is given twice"));
            }
        }
        Ok(opsets)
    }

    /// Gives the sites of the main graph, then those of each function.
    fn bodies(&mut self, items: &'e [Item<'e>]) -> Result<Vec<Site>> {
        let mut graphs = items.iter().filter_map(|item| match item {
            Item::Graph(span, name, block) => Some((span, name, block)),
            _ => None,
        });
        let Some((_, name, main)) = graphs.next() else {
            let error = self.source.error(&(0..0), "the text holds no graph");
            return Err(
                error.with_help("one looks like `graph main(x: f32[2]) -> (y) { y = Relu(x); }`")
            );
        };
        if let Some((span, ..)) = graphs.next() {
            return Err(self.source.error(span, "a text holds only one graph"));
        }
        self.opset = self.graph.opset();
        let mut sites = Vec::new();
        self.graph.main = self.block(main, false, &mut sites)?;
        self.graph.main.name = name.iter().map(|name| &*name.text).collect();

        let bodies = items.iter().filter_map(|item| match item {
            Item::Function(_, block) => Some(block),
            _ => None,
        });
        for (index, body) in bodies.enumerate() {
            self.function(index, body, &mut sites)?;
        }
        Ok(sites)
    }

    fn function(
        &mut self,
        index: usize,
        body: &'e syntax::Block<'e>,
        sites: &mut Vec<Site>,
    ) -> Result<()> {
        let lines = body
            .statements
            .iter()
            .filter_map(|statement| match statement {
                Statement::Opset(opset) => Some(opset),
                _ => None,
            });
        self.graph.functions[index].opsets = self.opsets(lines.collect())?;
        self.opset = self.graph.functions[index].opset(self.graph.opset());
        self.attributes = None;
        let mut names = Vec::new();
        for parameter in &body.parameters {
            let Parameter::Attribute(name, default) = parameter else {
                continue;
            };
            let read = |default| self.attribute(default, None, &mut Vec::new());
            let default = default.as_ref().map(read).transpose()?;
            let attributes = &mut self.graph.functions[index].attributes;
            if attributes.insert(name.text.to_string(), default).is_some() {
                return Err(self
                    .source
                    .error(&name.span, format!("`@{}` is defined twice", name.text)));
            }
            names.push(&*name.text);
        }
        self.attributes = Some(names);
        self.graph.functions[index].body = self.block(body, true, sites)?;
        Ok(())
    }

    pub fn block(
        &mut self,
        text: &'e syntax::Block<'e>,
        of_function: bool,
        sites: &mut Vec<Site>,
    ) -> Result<Block> {
        self.scopes.enter()?;
        let mut block = Block::default();
        for parameter in &text.parameters {
            match parameter {
                Parameter::Input(_, Some(default)) if of_function => {
                    return Err(self
                        .source
                        .error(&default.span, "a function's input cannot have a default"));
                }
                Parameter::Input(binding, default) => {
                    let id = self.define(binding)?;
                    if let Some(default) = default {
                        self.graph[id].default = Some(self.contents_of(id, default)?);
                    }
                    block.inputs.push(id);
                    self.ports.push((id, binding, true));
                }
                Parameter::Attribute(..) if of_function => {}
                Parameter::Attribute(name, _) => {
                    return Err(self
                        .source
                        .error(&name.span, "only a function has attributes"));
                }
            }
        }

        // All values are named before any is looked up, since statements may come in any order.
        let mut calls = Vec::new();
        for statement in &text.statements {
            match statement {
                Statement::Opset(_) if of_function => {}
                Statement::Opset(opset) => {
                    return Err(self
                        .source
                        .error(&opset.span, "`opset` belongs above the graph"));
                }
                Statement::Constant(binding, contents) => {
                    let id = self.define(binding)?;
                    let tensor = self.contents_of(id, contents)?;
                    self.make_constant(id, tensor);
                }
                Statement::Node(results, call) => {
                    let define =
                        |result: &Option<_>| result.as_ref().map(|b| self.define(b)).transpose();
                    calls.push((results.iter().map(define).collect::<Result<_>>()?, call));
                }
            }
        }
        let mut nodes = Nodes::new();
        for (results, call) in calls {
            self.call(call, Some(results), &mut nodes)?;
        }
        let own_sites: Vec<_>;
        (block.nodes, own_sites) = nodes.into_iter().unzip();
        let order = block.sort().map_err(|index| {
            let message = "this operator depends on its own result: the graph has a cycle";
            self.source.error(&own_sites[index][0].span, message)
        })?;
        sites.extend(order.iter().flat_map(|&index| &own_sites[index]).cloned());

        let outputs = text.outputs.iter().map(|output| self.find(&output.name));
        let outputs = outputs.collect::<Result<_>>()?;
        self.scopes.leave(&mut self.graph, &mut block, outputs);
        sites.extend(vec![Site::default(); block.nodes.len() - order.len()]);
        for (&id, output) in block.outputs.iter().zip(&text.outputs) {
            self.ports.push((id, output, false));
            let Some((ty, span)) = &output.ty else {
                continue;
            };
            self.expect(ty, span, &self.graph[id].ty)?;
            if self.graph[id].constant.is_none() && !block.inputs.contains(&id) {
                self.graph[id].ty = ty.clone();
                self.declarations.insert(id, span.clone());
            }
        }
        Ok(block)
    }

    fn define(&mut self, Binding { name, ty, .. }: &Binding) -> Result<ValueId> {
        let id = self.graph.add_value(&*name.text, Type::Unknown);
        if !self.scopes.define(&name.text, id) {
            return Err(self
                .source
                .error(&name.span, format!("`{}` is defined twice", name.text)));
        }
        if let Some((ty, span)) = ty {
            self.graph[id].ty = ty.clone();
            self.declarations.insert(id, span.clone());
        }
        Ok(id)
    }

    pub fn find(&self, name: &syntax::Name) -> Result<ValueId> {
        self.scopes.find(&name.text).ok_or_else(|| {
            let error = self
                .source
                .error(&name.span, format!("`{}` is not defined", name.text));
            error.suggesting(&name.text, self.scopes.names())
        })
    }

    pub fn make_constant(&mut self, id: ValueId, tensor: Tensor) {
        self.graph[id].ty = Type::of(&tensor);
        self.graph[id].constant = Some(tensor);
    }

    fn expect(&self, declared: &Type, span: &Span, actual: &Type) -> Result<()> {
        match check::contradicts(declared, actual) {
            true => Err(self
                .source
                .error(span, format!("the type is {actual}, not {declared}"))),
            false => Ok(()),
        }
    }

    pub fn check_declaration(&self, id: ValueId, actual: &Type) -> Result<()> {
        let span = self.declarations.get(&id);
        span.map_or(Ok(()), |span| self.expect(&self.graph[id].ty, span, actual))
    }

    /// The contents of a constant, or the default of an input.
    fn contents_of(&mut self, id: ValueId, expr: &'e Expr<'e>) -> Result<Tensor> {
        let tensor = self.tensor(expr, &self.graph[id].ty.clone())?;
        // A default that is given with a type of its own need not be one that a caller could give.
        if !matches!(expr.as_builtin(), Some(("tensor", _))) {
            self.check_declaration(id, &Type::of(&tensor))?;
        }
        Ok(tensor)
    }

    /// A literal, `stored(..)`, `hex(..)` or `tensor(..)`, read as far as `ty` says.
    pub fn tensor(&mut self, expr: &'e Expr<'e>, ty: &Type) -> Result<Tensor> {
        let declared = ty.dtype().zip(ty.fixed_shape());
        let Some((name, arguments)) = expr.as_builtin() else {
            let literal = Literal::new(expr, self.source)?;
            let tensor = literal.tensor(ty.dtype().unwrap_or(literal.own_dtype()), self.source);
            let shaped = tensor.and_then(|tensor| match declared {
                Some((_, shape)) => self.shaped(tensor, &shape),
                None => Ok(tensor),
            });
            return shaped.map_err(|error| error.at(self.source, &expr.span));
        };
        let forms: Vec<_> = arguments.iter().map(|argument| &argument.form).collect();
        let tensor = match (name, &forms[..], declared) {
            ("tensor", [Form::Type(ty), _], _) => self.tensor(arguments[1], ty).and_then(|tensor| {
                self.expect(ty, &arguments[0].span, &Type::of(&tensor))?;
                Ok(tensor)
            }),
            ("stored", [Form::String(key)], declared) => self.stored(key, declared),
            ("hex", [Form::String(digits)], Some((dtype, shape))) => literal::from_hex(digits)
                .and_then(|bytes| Tensor::from_bytes(dtype, &shape, bytes.into())),
            _ => Err(Error::new("expected a tensor").with_help(
                "write `[1, 2]`, `stored(\"w\")`, `tensor(i32[2], [1, 2])` or `tensor(u8[2], hex(\"0102\"))`",
            )),
        };
        tensor.map_err(|error| error.at(self.source, &expr.span))
    }

    /// A flat list takes a declared shape, and a scalar fills it.
    fn shaped(&mut self, tensor: Tensor, shape: &[usize]) -> Result<Tensor> {
        let (count, dtype) = (
            shape.iter().fold(1, |count, &n| n.saturating_mul(count)),
            tensor.dtype(),
        );
        if tensor.rank() > 1 {
            return Ok(tensor);
        }
        if tensor.rank() == 1 || count == 1 || dtype.bits() < 8 {
            let found = tensor.size();
            ensure!(
                found == count,
                "the shape {shape:?} takes {count} elements, not {found}"
            );
            return tensor.reshaped(shape);
        }
        self.filled = self
            .filled
            .saturating_add(count.saturating_mul(tensor.bytes().len()));
        ensure!(
            self.filled <= MOST_FILLED,
            "constants that are filled with a scalar may take {} MiB in all",
            MOST_FILLED >> 20
        );
        Tensor::from_bytes(dtype, shape, tensor.bytes().repeat(count).into())
    }

    fn stored(&mut self, key: &[u8], declared: Option<(DType, Vec<usize>)>) -> Result<Tensor> {
        let weights = match (&mut self.weights, self.path) {
            (Some(weights), _) => weights,
            (none, Some(path)) => none.insert(Weights::open(path, &self.weights_name)?),
            (_, None) => {
                bail!("`stored` reads a file beside the text, so the text must be a file too")
            }
        };
        weights.tensor(&String::from_utf8_lossy(key), declared)
    }

    /// Infers every type, and each literal's with them, and reports the first node at fault.
    fn assign_types(&mut self, sites: &[Site]) -> Result<()> {
        let mut tensors = FxHashMap::default();
        let mut inference =
            ops::infer_values_with(&self.graph, self.registry, &mut |node, op, facts| {
                for (id, dtype) in self.literal_dtypes(node, op, facts) {
                    // A loop's body is visited again with less known, and a function's at each call.
                    let literal = &self.literals[&id].0;
                    let tensor = tensors
                        .entry(id)
                        .or_insert_with(|| literal.tensor(dtype, self.source));
                    let first = tensor.as_ref().map_or(dtype, Tensor::dtype);
                    if first != dtype && dtype != literal.own_dtype() {
                        let error = Error::new(format!(
                            "this is {first} in one call and {dtype} in another"
                        ));
                        *tensor = Err(error.with_help("give it its type with `CastLike`"));
                    }
                    facts[id.index()] = tensor.clone().map(Fact::constant).unwrap_or_default();
                }
            });
        for (id, (literal, span)) in std::mem::take(&mut self.literals) {
            let own = || literal.tensor(literal.own_dtype(), self.source);
            let tensor = tensors.remove(&id).unwrap_or_else(own);
            let tensor = tensor.map_err(|error| error.at(self.source, &span))?;
            inference.facts[id.index()] = Fact::constant(tensor.clone());
            self.make_constant(id, tensor);
        }

        let graph = &self.graph;
        let checker = Checker::new(graph, self.registry, inference);
        let bodies = graph
            .functions
            .iter()
            .map(|f| (&f.body, f.opset(graph.opset())));
        let roots = [(&graph.main, graph.opset())].into_iter().chain(bodies);
        let nodes = roots
            .flat_map(|(root, opset)| root.all_nodes().into_iter().map(move |node| (node, opset)));
        for ((node, opset), site) in nodes.zip(sites).filter(|(_, site)| site.is_checked) {
            checker
                .call(node, opset)
                .map_err(|error| error.at(self.source, &site.span))?;
            for &id in node.results.iter().flatten() {
                self.check_declaration(id, &checker.facts[id.index()].ty)?;
            }
        }

        let facts = checker.facts;
        let outputs: FxHashSet<_> = graph.main.outputs.iter().map(|id| id.index()).collect();
        for (index, (value, fact)) in self.graph.values.iter_mut().zip(facts).enumerate() {
            value.ty = match outputs.contains(&index) {
                true => check::of_output(&value.ty, &fact.ty),
                false => check::refined(&value.ty, &fact.ty),
            };
        }
        Ok(())
    }

    fn assign_storage(&mut self) -> Result<()> {
        for &(id, binding, is_input) in self.ports.iter().filter(|port| !port.1.storage.is_empty())
        {
            let Block {
                inputs, outputs, ..
            } = &self.graph.main;
            if !(if is_input { inputs } else { outputs }).contains(&id) {
                let message = "only the main graph's inputs and outputs state how they are stored";
                return Err(self.source.error(&binding.name.span, message));
            }
            let value = &mut self.graph[id];
            let own = value.storage.get_or_insert_default();
            storage::read(&binding.storage, &value.ty, is_input, own, self.source)?;
        }
        Ok(())
    }

    /// The element type that each literal among a node's operands takes there.
    fn literal_dtypes(
        &self,
        node: &Node,
        op: Option<&Op>,
        facts: &[Fact],
    ) -> Vec<(ValueId, DType)> {
        let dtype = |id: &Option<ValueId>| {
            let id = id.filter(|id| !self.literals.contains_key(id))?;
            facts[id.index()].ty.dtype()
        };
        let others: Vec<_> = node.operands.iter().map(dtype).collect();
        let typed = |(position, &id): (usize, &Option<ValueId>)| {
            let own = self.literals.get(&id?)?.0.own_dtype();
            Some((
                id?,
                op.map_or(own, |op| literal::dtype_at(op, &others, position, own)),
            ))
        };
        node.operands.iter().enumerate().filter_map(typed).collect()
    }
}
