//! From calls in graph text to nodes.

use super::check;
use super::literal::{self, Literal};
use super::read::{Nodes, Reader, Site};
use super::words::KINDS;
use crate::error::{Error, Result, bail, ensure};
use crate::ir::{Attribute, DType, Node, Tensor, Type, ValueId};
use crate::ops::{Arity, Op, SlotKind};
use crate::syntax::graph::{Call, Expr, Form, Name};

impl<'e> Reader<'e> {
    /// Adds a call's node, after those of the calls inside it, and gives its first result.
    /// A call that is itself an operand has no `results` yet.
    pub fn call(
        &mut self,
        call: &'e Call<'e>,
        results: Option<Vec<Option<ValueId>>>,
        nodes: &mut Nodes,
    ) -> Result<Option<ValueId>> {
        let (source, callee) = (self.source, &call.callee);
        let mut node = Node {
            op: callee.op(),
            ..Node::default()
        };
        let is_checked = !callee.name.is_quoted;
        let op = match is_checked {
            true => check::resolve(&self.graph, self.registry, &node.op, self.opset),
            false => Ok(None),
        };
        let op = op.map_err(|error| error.at(source, &callee.span))?;
        let mut sites = vec![Site {
            span: callee.span.clone(),
            is_checked,
        }];

        let mut named = false;
        for argument in &call.arguments {
            let value = &argument.value;
            let Some(name) = &argument.name else {
                if named {
                    return Err(source.error(&value.span, "operands by position must come first"));
                }
                node.operands.push(self.operand(value, nodes)?);
                continue;
            };
            named = true;
            let twice = || source.error(&name.span, format!("`{}` is given twice", name.text));
            match self.slot(op.as_ref(), name, value)? {
                Slot::Operand(position, arity) => {
                    if node.operands.get(position).is_some_and(Option::is_some) {
                        return Err(twice());
                    }
                    let members = match &value.form {
                        Form::List(members) if arity == Arity::Variadic => members,
                        _ => std::slice::from_ref(value),
                    };
                    node.operands
                        .resize(node.operands.len().max(position + members.len()), None);
                    for (offset, member) in members.iter().enumerate() {
                        node.operands[position + offset] = self.operand(member, nodes)?;
                    }
                }
                Slot::Attribute(kind) => {
                    let attribute = self.attribute(value, kind, &mut sites)?;
                    if node
                        .attributes
                        .insert(name.text.to_string(), attribute)
                        .is_some()
                    {
                        return Err(twice());
                    }
                }
            }
        }

        node.results = results.unwrap_or_else(|| {
            let fewest = op.map_or(1, |op| *op.signature().results.start());
            let unnamed = |_| Some(self.graph.add_value("", Type::Unknown));
            (0..fewest.max(1)).map(unnamed).collect()
        });
        let first = node.results.first().copied().flatten();
        if let (Some(tensor), &[Some(id)]) = (node.constant(), &node.results[..]) {
            self.check_declaration(id, &Type::of(&tensor))?;
            self.make_constant(id, tensor);
        } else {
            nodes.push((node, sites));
        }
        Ok(first)
    }

    /// Where an argument that is given by name goes.
    fn slot(&self, op: Option<&Op>, name: &Name, value: &Expr) -> Result<Slot> {
        let Some(op) = op else {
            return Ok(Slot::Attribute(None));
        };
        let signature = op.signature();
        let Some(index) = signature.slot(&name.text) else {
            let names: Vec<_> = signature.slots.iter().map(|slot| &*slot.name).collect();
            let message = format!("{op} has no operand or attribute `{}`", name.text);
            let error = self.source.error(&name.span, message);
            let error = error.with_help(format!("it has {}", names.join(", ")));
            return Err(error.suggesting(&name.text, names));
        };
        let is_computed = match value.form {
            Form::Name(_) | Form::Omitted => true,
            Form::Call(_) => value.as_builtin().is_none(),
            _ => false,
        };
        let slot = &signature.slots[index];
        Ok(
            match (slot.kind, signature.stored_kind(index, self.opset)) {
                (SlotKind::Operand, Some(kind)) if !is_computed => Slot::Attribute(Some(kind)),
                (SlotKind::Operand, _) => Slot::Operand(index, slot.arity),
                (kind, stored) => Slot::Attribute(Some(stored.unwrap_or(kind))),
            },
        )
    }

    fn operand(&mut self, expr: &'e Expr<'e>, nodes: &mut Nodes) -> Result<Option<ValueId>> {
        match &expr.form {
            Form::Omitted => Ok(None),
            Form::Name(name) => self.find(name).map(Some),
            Form::Call(_) if expr.as_builtin().is_some() => {
                let tensor = self.tensor(expr, &Type::Unknown)?;
                Ok(Some(self.graph.add_constant("", tensor)))
            }
            Form::Call(call) => self.call(call, None, nodes),
            Form::Type(_) | Form::Graph(_) | Form::Reference(_) => {
                let error = self.source.error(&expr.span, "this cannot be an operand");
                Err(error.with_help("an attribute is given by name, as in `to = f16`"))
            }
            _ => {
                let literal = Literal::new(expr, self.source)?;
                let id = self.graph.add_value("", Type::Unknown);
                self.literals.insert(id, (literal, expr.span.clone()));
                Ok(Some(id))
            }
        }
    }

    /// Without a `kind`, the way that the value is written decides it.
    pub fn attribute(
        &mut self,
        expr: &'e Expr<'e>,
        kind: Option<SlotKind>,
        sites: &mut Vec<Site>,
    ) -> Result<Attribute> {
        let attribute = self.unplaced_attribute(expr, kind, sites);
        attribute.map_err(|error| error.at(self.source, &expr.span))
    }

    fn unplaced_attribute(
        &mut self,
        expr: &'e Expr<'e>,
        kind: Option<SlotKind>,
        sites: &mut Vec<Site>,
    ) -> Result<Attribute> {
        let (tensor, own_kind) = match (&expr.form, expr.as_builtin()) {
            (Form::Graph(block), _) => {
                return Ok(Attribute::Graph(Box::new(self.block(block, false, sites)?)));
            }
            (Form::Reference(reference), _) => {
                return self.reference(&reference.0, &reference.1, kind);
            }
            (Form::Type(Type::Tensor(dtype, Some(dims))), _) if dims.is_empty() => {
                (Tensor::scalar(dtype.code()), SlotKind::Int)
            }
            (Form::Name(name), _) => (self.named_constant(name)?, SlotKind::Tensor),
            (_, Some(("encoded", parts))) => return Ok(Attribute::Encoded(hex_bytes(&parts)?)),
            (_, Some(("float", parts))) => return float_attribute(SlotKind::Float, &parts),
            (_, Some(("floats", parts))) => return float_attribute(SlotKind::Floats, &parts),
            (_, Some(("strings", parts))) if parts.is_empty() => {
                return Ok(Attribute::Strings(Vec::new()));
            }
            (_, Some(_)) => (self.tensor(expr, &Type::Unknown)?, SlotKind::Tensor),
            _ => {
                let literal = Literal::new(expr, self.source)?;
                let dtype = match (kind, literal.own_dtype()) {
                    (Some(SlotKind::Float | SlotKind::Floats), DType::I64) => DType::F32,
                    (Some(SlotKind::Int | SlotKind::Ints), DType::F32 | DType::Bool)
                    | (None, DType::Bool) => DType::I64,
                    (_, own) => own,
                };
                let own_kind = match (dtype, literal.shape.len()) {
                    (_, 2..) => SlotKind::Tensor,
                    (DType::F32, rank) => [SlotKind::Float, SlotKind::Floats][rank],
                    (DType::String, rank) => [SlotKind::String, SlotKind::Strings][rank],
                    (_, rank) => [SlotKind::Int, SlotKind::Ints][rank],
                };
                (literal.tensor(dtype, self.source)?, own_kind)
            }
        };
        kind.unwrap_or(own_kind).attribute(&tensor)
    }

    fn named_constant(&self, name: &Name) -> Result<Tensor> {
        let types = DType::ALL.iter().map(|dtype| dtype.name());
        let Some(id) = self.scopes.find(&name.text) else {
            let error = Error::new(format!("`{}` is not defined", name.text));
            let error = error.with_help(format!("a string is written \"{}\"", name.text));
            return Err(error.suggesting(
                &name.text,
                types.chain(self.scopes.names().map(|name| &**name)),
            ));
        };
        let constant = self.graph[id].constant.clone();
        constant.ok_or_else(|| Error::new("an attribute must be a constant"))
    }

    fn reference(
        &self,
        name: &Name,
        written: &Option<Name>,
        kind: Option<SlotKind>,
    ) -> Result<Attribute> {
        let Some(attributes) = &self.attributes else {
            bail!("only the body of a function can refer to attributes");
        };
        // ONNX lets a body refer to what the function does not declare; then the kind is written.
        if written.is_none() && !attributes.contains(&&*name.text) {
            let error = Error::new(format!("the function has no attribute `{}`", name.text));
            return Err(error.suggesting(&name.text, attributes));
        }
        let word = written
            .as_ref()
            .map(|name| &*name.text)
            .or(kind.map(kind_word));
        let Some(word) = word else {
            bail!(
                "the kind of this attribute is needed, as in `@{}: float`",
                name.text
            );
        };
        let code = KINDS.iter().position(|&known| known == word);
        let unknown =
            || Error::new(format!("unknown kind of attribute `{word}`")).suggesting(word, KINDS);
        Ok(Attribute::Reference(
            name.text.to_string(),
            code.ok_or_else(unknown)? as i32,
        ))
    }
}

enum Slot {
    Operand(usize, Arity),
    /// With its kind, if the operator is known.
    Attribute(Option<SlotKind>),
}

pub fn kind_word(kind: SlotKind) -> &'static str {
    match kind {
        SlotKind::Int | SlotKind::Type => "int",
        SlotKind::Ints => "ints",
        SlotKind::Float => "float",
        SlotKind::Floats => "floats",
        SlotKind::String => "string",
        SlotKind::Strings => "strings",
        SlotKind::Operand | SlotKind::Tensor => "tensor",
        SlotKind::Graph => "graph",
    }
}

/// `floats()`, which is empty, or `float(hex(..))` and `floats(hex(..))`, which keep every bit.
fn float_attribute(kind: SlotKind, parts: &[&Expr]) -> Result<Attribute> {
    let bytes = if parts.is_empty() {
        Vec::new()
    } else {
        hex_bytes(parts)?
    };
    let (floats, rest) = bytes.as_chunks();
    ensure!(rest.is_empty(), "a float takes four bytes");
    let floats: Vec<_> = floats.iter().copied().map(f32::from_le_bytes).collect();
    match (kind, &floats[..]) {
        (SlotKind::Float, &[value]) => Ok(Attribute::Float(value)),
        (SlotKind::Float, _) => bail!("expected one float"),
        _ => Ok(Attribute::Floats(floats)),
    }
}

fn hex_bytes(parts: &[&Expr]) -> Result<Vec<u8>> {
    if let [part] = parts
        && let Some(("hex", inner)) = part.as_builtin()
        && let [
            Expr {
                form: Form::String(digits),
                ..
            },
        ] = inner[..]
    {
        return literal::from_hex(digits);
    }
    bail!("expected `hex(\"..\")` inside")
}
