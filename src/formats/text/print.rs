//! From a [`Graph`] to graph text.

use rustc_hash::FxHashSet;

use super::calls::kind_word;
use super::check::{self, Checker};
use super::words::{self, KINDS, joined};
use super::{literal, storage};
use crate::ir::{
    Attribute, Block, DType, Function, Graph, Homes, Names, Namespace, Node, Tensor, Type, ValueId,
};
use crate::ops::{self, Arity, Call, Fact, Registry, SlotKind};

/// A nameless constant of up to this many elements is written where it is used.
const LARGEST_INLINE: usize = 8;

/// A constant of more elements goes to the safetensors file.
const LARGEST_WRITTEN: usize = 64;

/// The text, and the tensors that it expects to find stored.
pub fn print(graph: &Graph, registry: &Registry) -> (String, Vec<(String, Tensor)>) {
    let graph = &*graph.as_listed();
    let checker = Checker::new(graph, registry, ops::infer_values(graph, registry));
    let mut stored = Stored::default();
    stored.keys.claim("__metadata__");

    let mut text = String::new();
    text.extend(
        graph
            .target
            .iter()
            .map(|name| format!("target {};\n", words::name(name))),
    );
    text += &opset_line("", graph.opset());
    let others = graph.opsets.iter().filter(|(domain, _)| !domain.is_empty());
    text.extend(others.map(|(domain, &version)| opset_line(domain, version)));

    let name = if graph.main.name.is_empty() {
        "main"
    } else {
        &graph.main.name
    };
    let main = Printer::new(&checker, None, &mut stored).block(&graph.main, "");
    text += &format!("\ngraph {}{main}\n", words::name(name));
    for function in graph.functions.iter() {
        let body = Printer::new(&checker, Some(function), &mut stored).block(&function.body, "");
        text += &format!(
            "\nfunction {}{body}\n",
            words::operator(&function.op, false)
        );
    }
    (text, stored.tensors)
}

fn opset_line(domain: &str, version: i64) -> String {
    match (domain, version.max(0)) {
        ("", version) => format!("opset {version};\n"),
        (_, version) => format!("opset {} {version};\n", words::domain(domain)),
    }
}

#[derive(Default)]
struct Stored {
    keys: Namespace<'static>,
    tensors: Vec<(String, Tensor)>,
}

/// Prints the main graph or one function.
struct Printer<'a> {
    graph: &'a Graph,
    checker: &'a Checker<'a>,
    function: Option<&'a Function>,
    opset: i64,
    homes: Homes,
    names: Names<'a>,
    inline: FxHashSet<ValueId>,
    main_outputs: FxHashSet<ValueId>,
    stored: &'a mut Stored,
}

impl<'a> Printer<'a> {
    fn new(checker: &'a Checker, function: Option<&'a Function>, stored: &'a mut Stored) -> Self {
        let graph = checker.graph;
        let root = function.map_or(&graph.main, |function| &function.body);
        let homes = Homes::new(graph, root);
        let is_small = |tensor: &Tensor| tensor.rank() <= 1 && tensor.size() <= LARGEST_INLINE;
        let is_inline = |&id: &ValueId| {
            graph[id].name.is_empty() && graph[id].constant.as_ref().is_some_and(is_small)
        };
        let mut inline: FxHashSet<_> = homes.all().filter(is_inline).collect();
        let blocks = root.all_nodes().into_iter().flat_map(Node::subgraphs);
        for id in blocks.chain([root]).flat_map(|block| &block.outputs) {
            inline.remove(id);
        }
        Self {
            graph,
            checker,
            function,
            opset: function.map_or(graph.opset(), |function| function.opset(graph.opset())),
            names: Names::new(graph, root, homes.all().filter(|id| !inline.contains(id))),
            homes,
            inline,
            main_outputs: root
                .outputs
                .iter()
                .copied()
                .filter(|_| function.is_none())
                .collect(),
            stored,
        }
    }

    /// From the opening parenthesis to the closing brace, which stands at `margin`.
    fn block(&mut self, block: &Block, margin: &str) -> String {
        let graph = self.graph;
        let function = self
            .function
            .filter(|function| std::ptr::eq(&function.body, block));
        let indent = format!("{margin}    ");
        let mut parameters: Vec<_> = block.inputs.iter().map(|&id| self.input(id)).collect();
        let mut lines = String::new();
        if let Some(function) = function {
            for (name, default) in &function.attributes {
                let value = |default| format!(" = {}", self.attribute(default, None, margin));
                let default = default.as_ref().map(value).unwrap_or_default();
                parameters.push(format!("@{}{default}", words::name(name)));
            }
            for (domain, version) in &function.opsets {
                if graph.opsets.get(domain) != Some(version) {
                    lines += &format!("{indent}{}", opset_line(domain, *version));
                }
            }
        }
        for id in self.homes.of(block) {
            if let Some(tensor) = graph[id]
                .constant
                .as_ref()
                .filter(|_| !self.inline.contains(&id))
            {
                let name = self.names[id].to_owned();
                let (binding, contents) = (
                    self.binding(id, &Type::of(tensor)),
                    self.contents(&name, tensor),
                );
                lines += &format!("{indent}const {binding} = {contents};\n");
            }
        }
        for node in &block.nodes {
            lines += &format!("{indent}{};\n", self.node(node, &indent));
        }
        let outputs = block.outputs.iter().map(|&id| {
            let stated = graph[id]
                .storage
                .as_deref()
                .filter(|_| std::ptr::eq(block, &graph.main) && !block.inputs.contains(&id));
            words::name(&self.names[id]).into_owned() + &storage::print(stated)
        });
        format!(
            "({}) -> ({}) {{\n{lines}{margin}}}",
            joined(parameters),
            joined(outputs)
        )
    }

    fn input(&mut self, id: ValueId) -> String {
        let value = &self.graph[id];
        let binding = self.binding(id, &value.ty) + &storage::print(value.storage.as_deref());
        let name = self.names[id].to_owned();
        match &value.default {
            None => binding,
            Some(tensor) if Type::of(tensor) == value.ty => {
                format!("{binding} = {}", self.contents(&name, tensor))
            }
            Some(tensor) => format!("{binding} = {}", self.typed(&name, tensor)),
        }
    }

    fn binding(&self, id: ValueId, ty: &Type) -> String {
        let name = words::name(&self.names[id]);
        match ty {
            Type::Unknown => name.into_owned(),
            _ => format!("{name}: {}", words::ty(ty)),
        }
    }

    fn node(&mut self, node: &Node, margin: &str) -> String {
        let mut call = self.checker.call(node, self.opset).ok();
        let mut results = Vec::new();
        for &id in &node.results {
            let Some(id) = id else {
                results.push("_".into());
                continue;
            };
            let (declared, inferred) = (&self.graph[id].ty, &self.checker.facts[id.index()].ty);
            let ty = match self.main_outputs.contains(&id) {
                true => check::of_output(declared, inferred),
                false => check::refined(declared, inferred),
            };
            call = call.filter(|_| !check::contradicts(&ty, inferred));
            results.push(self.binding(id, &ty));
        }
        let operator = words::operator(&node.op, call.is_none());
        let call = call.flatten();

        let mut arguments = self.operands(node, call.as_ref());
        // Leaving out a default is safe only if the call is whole, which a reference prevents.
        let is_whole = !node
            .attributes
            .values()
            .any(|value| matches!(value, Attribute::Reference(..)));
        for (name, attribute) in &node.attributes {
            let slot = call
                .as_ref()
                .and_then(|call| Some((call, call.op.signature().slot(name)?)));
            if slot.is_some_and(|(call, slot)| {
                is_whole && call.has(slot) && ops::is_default(call, slot)
            }) {
                continue;
            }
            let kind = slot.map(|(call, slot)| {
                let signature = call.op.signature();
                signature
                    .stored_kind(slot, self.opset)
                    .unwrap_or(signature.slots[slot].kind)
            });
            arguments.push(format!(
                "{} = {}",
                words::name(name),
                self.attribute(attribute, kind, margin)
            ));
        }
        let equals = if results.is_empty() { "" } else { " = " };
        format!(
            "{}{equals}{operator}({})",
            joined(&results),
            joined(arguments)
        )
    }

    /// By position, until one is left out or is an optional literal; from there on by name.
    fn operands(&mut self, node: &Node, call: Option<&Call<Fact>>) -> Vec<String> {
        let literals = self.literals(node, call);
        let slots = call.map_or(&[][..], |call| &call.op.signature().slots);
        let is_variadic = slots.iter().any(|slot| slot.arity == Arity::Variadic);
        let can_name = call.is_some() && !is_variadic;
        let (mut by_name, mut arguments) = (false, Vec::new());
        for (position, &id) in node.operands.iter().enumerate() {
            let Some(id) = id else {
                by_name = can_name;
                arguments.extend((!by_name).then(|| "_".to_owned()));
                continue;
            };
            let inline = self.graph[id]
                .constant
                .as_ref()
                .filter(|_| self.inline.contains(&id));
            let text = match (
                inline,
                literals.as_ref().and_then(|all| all[position].clone()),
            ) {
                (_, Some(literal)) => literal,
                (Some(tensor), None) => self.typed("", tensor),
                (None, None) => words::name(&self.names[id]).into_owned(),
            };
            let slot = slots.get(position).filter(|_| can_name);
            by_name |= inline.is_some() && slot.is_some_and(|slot| slot.arity == Arity::Optional);
            arguments.push(match slot.filter(|_| by_name) {
                Some(slot) => format!("{} = {text}", words::name(&slot.name)),
                None => text,
            });
        }
        arguments
    }

    /// The bare literal for each inline operand, provided that all get their types back.
    /// In a function none do, since the types there depend on the caller.
    fn literals(&self, node: &Node, call: Option<&Call<Fact>>) -> Option<Vec<Option<String>>> {
        let op = &call.filter(|_| self.function.is_none())?.op;
        let dtype = |id: &Option<ValueId>| {
            let id = id.filter(|id| !self.inline.contains(id))?;
            self.checker.facts[id.index()].ty.dtype()
        };
        let others: Vec<_> = node.operands.iter().map(dtype).collect();
        let literal = |(position, id): (usize, &Option<ValueId>)| {
            let inline = id.filter(|id| self.inline.contains(id));
            let Some(tensor) = inline.and_then(|id| self.graph[id].constant.as_ref()) else {
                return Some(None);
            };
            let own = match tensor.dtype() {
                dtype if dtype.is_integer() || tensor.size() == 0 => DType::I64,
                dtype if dtype.is_float() => DType::F32,
                dtype => dtype,
            };
            let reads_back = literal::dtype_at(op, &others, position, own) == tensor.dtype();
            words::literal(tensor).filter(|_| reads_back).map(Some)
        };
        node.operands.iter().enumerate().map(literal).collect()
    }

    fn attribute(&mut self, attribute: &Attribute, kind: Option<SlotKind>, margin: &str) -> String {
        match attribute {
            Attribute::Int(code) if kind == Some(SlotKind::Type) => {
                DType::from_code(*code).map_or(code.to_string(), |dtype| dtype.to_string())
            }
            Attribute::Floats(list) if list.is_empty() => "floats()".into(),
            Attribute::Strings(list) if list.is_empty() => "strings()".into(),
            Attribute::Tensor(tensor) => self.typed("attribute", tensor),
            Attribute::Graph(block) => format!("graph{}", self.block(block, margin)),
            Attribute::Encoded(bytes) => format!("encoded({})", words::hex(bytes)),
            Attribute::Reference(name, code) => {
                let word = KINDS.get(*code as usize).unwrap_or(&KINDS[0]);
                let is_declared = self
                    .function
                    .is_some_and(|f| f.attributes.contains_key(name));
                match is_declared && kind.map(kind_word) == Some(word) {
                    true => format!("@{}", words::name(name)),
                    false => format!("@{}: {word}", words::name(name)),
                }
            }
            _ => {
                let written = |tensor: Tensor| {
                    let word = if tensor.rank() == 0 {
                        "float"
                    } else {
                        "floats"
                    };
                    words::literal(&tensor)
                        .unwrap_or_else(|| format!("{word}({})", words::hex(tensor.bytes())))
                };
                attribute.to_tensor().map(written).unwrap_or_default()
            }
        }
    }

    fn typed(&mut self, name: &str, tensor: &Tensor) -> String {
        format!(
            "tensor({}, {})",
            Type::of(tensor),
            self.contents(name, tensor)
        )
    }

    fn contents(&mut self, name: &str, tensor: &Tensor) -> String {
        if tensor.size() <= LARGEST_WRITTEN || tensor.dtype() == DType::String {
            return words::literal(tensor).unwrap_or_else(|| words::hex(tensor.bytes()));
        }
        let key = self.stored.keys.invent(name);
        let text = format!("stored({})", words::string(key.as_bytes()));
        self.stored.tensors.push((key, tensor.clone()));
        text
    }
}
