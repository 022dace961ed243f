//! Operators that rule files declare, and the meaning that their bodies give them.

use std::sync::Arc;

use super::compile::Compiler;
use super::files::Library;
use super::program::{Program, Sort, Var};
use super::run::{Obstacle, Run, Value};
use crate::disk::Scratch;
use crate::egraph::{self, EGraph, Insert, Lowered, Prices, Scope, Term, View};
use crate::error::{Error, Result, Source};
use crate::ir::{Block, DType, Dim, Graph, HIGHEST_RANK, OpName, Type};
use crate::ops::{
    self, Arg, Arity, Call, Fact, Kernel, Meaning, NEWEST_OPSET, Registry, Signature, Slot,
    SlotKind,
};
use crate::syntax::rules::{self as ast, Argument, Form, Item, ParameterKind};

const ATTRIBUTE_KINDS: [(&str, SlotKind); 7] = [
    ("int", SlotKind::Int),
    ("ints", SlotKind::Ints),
    ("float", SlotKind::Float),
    ("floats", SlotKind::Floats),
    ("string", SlotKind::String),
    ("strings", SlotKind::Strings),
    ("type", SlotKind::Type),
];

/// Declares the operators of every file, each after those that its body uses.
pub fn declare_all(library: &Library, kernels: &[(OpName, Kernel)]) -> Result<Registry> {
    let mut registry = Registry::built_in();
    let mut waiting: Vec<(usize, &ast::Operator)> = Vec::new();
    for (file, item) in library.items() {
        let Item::Operator(operator) = item else {
            continue;
        };
        let (name, source) = (&operator.name, &library.files[file].source);
        if name.op.domain.is_empty() {
            let error = source.error(&name.span, "a declared operator needs a domain");
            return Err(error.with_help(format!("name it like `acme.{}`", name.op)));
        }
        if registry.find(&name.op).is_some() {
            return Err(source.error(&name.span, format!("`{}` is built in", name.op)));
        }
        if let Some((other, _)) = waiting.iter().find(|(_, other)| other.name.op == name.op) {
            let message = format!(
                "`{}` is already declared in {}",
                name.op,
                library.files[*other].source.name()
            );
            return Err(source.error(&name.span, message));
        }
        waiting.push((file, operator));
    }
    let names = || waiting.iter().map(|(_, operator)| &operator.name.op);
    if let Some((op, _)) = kernels.iter().find(|(op, _)| names().all(|own| own != op)) {
        let error = Error::new(format!("`{op}` has a kernel, but no rule file declares it"));
        return Err(error.suggesting(&op.to_string(), names().map(OpName::to_string)));
    }
    while let Some(&(file, first)) = waiting.first() {
        let is_waiting =
            |path: &ast::Path| waiting.iter().any(|(_, other)| other.name.op == path.op);
        let is_ready = |(_, operator): &(_, &ast::Operator)| {
            !calls(operator).iter().any(|(path, _)| is_waiting(path))
        };
        let Some(ready) = waiting.iter().position(is_ready) else {
            let message = format!("`{}` is defined in terms of itself", first.name.op);
            return Err(library.files[file].source.error(&first.name.span, message));
        };
        let (file, operator) = waiting.remove(ready);
        let (signature, meaning) = compile(operator, library, &registry, file)?;
        let kernel = kernels.iter().rfind(|(op, _)| *op == signature.name);
        let kernel = kernel.map(|(_, kernel)| kernel.clone());
        registry.declare(signature, Arc::new(meaning), kernel);
    }
    Ok(registry)
}

/// The rule that rewrites a declared operator to its body, if it has one.
pub fn as_rule(source: &Source, operator: &ast::Operator) -> Result<Option<ast::Rule>> {
    let ast::Meaning::Body(body, clauses) = &operator.meaning else {
        return Ok(None);
    };
    let argument = |ast::Parameter { name, kind }: &ast::Parameter| {
        let expr = |form| ast::Expr::new(source, name.span.clone(), form);
        let variable = expr(Form::Variable(name.text.clone()))?;
        Ok(match kind {
            ParameterKind::Required => Argument::Positional(variable),
            ParameterKind::Optional => Argument::Positional(expr(Form::Optional(variable))?),
            ParameterKind::Variadic => Argument::Positional(expr(Form::Spread(variable))?),
            ParameterKind::Rest => Argument::Rest(Some(name.clone()), name.span.clone()),
            ParameterKind::Attribute(..) => Argument::Named(name.clone(), variable),
        })
    };
    let arguments = operator
        .parameters
        .iter()
        .map(argument)
        .collect::<Result<_>>()?;
    let span = operator.name.span.clone();
    Ok(Some(ast::Rule {
        span: operator.span.clone(),
        name: ast::Name {
            text: operator.name.op.to_string(),
            span: span.clone(),
        },
        approx: false,
        always: false,
        left: vec![ast::Expr::new(
            source,
            span,
            Form::Operator(operator.name.clone(), arguments),
        )?],
        both_ways: false,
        right: body.clone(),
        clauses: clauses.clone(),
    }))
}

/// Every call of an operator in a declaration.
fn calls(operator: &ast::Operator) -> Vec<(&ast::Path, &[Argument])> {
    let ast::Meaning::Body(body, clauses) = &operator.meaning else {
        return Vec::new();
    };
    let (mut pending, mut calls): (Vec<_>, _) = (
        body.iter()
            .chain(clauses.iter().map(ast::Clause::expr))
            .collect(),
        Vec::new(),
    );
    while let Some(expr) = pending.pop() {
        if let Form::Operator(path, arguments) = &*expr.form {
            calls.push((path, &arguments[..]));
        }
        pending.extend(expr.form.parts());
    }
    calls
}

fn compile(
    operator: &ast::Operator,
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<(Signature, Declared)> {
    let source = &library.files[file].source;
    let mut compiler = Compiler::new(library, registry, file);
    let (mut slots, mut parameters) = (Vec::<Slot>::new(), Vec::new());
    for ast::Parameter { name, kind } in &operator.parameters {
        let operand = |arity| vec![Slot::new(&name.text, SlotKind::Operand, arity, None)];
        let own = match kind {
            ParameterKind::Required => operand(Arity::Required),
            ParameterKind::Optional => operand(Arity::Optional),
            ParameterKind::Variadic => operand(Arity::Variadic),
            ParameterKind::Attribute(kind, default) => vec![attribute(
                name,
                kind,
                default.as_ref(),
                library,
                registry,
                file,
            )?],
            ParameterKind::Rest => passed_slots(operator, name, registry)
                .map_err(|error| error.at(source, &name.span))?,
        };
        let ends_operands =
            |slot: &Slot| slot.kind != SlotKind::Operand || slot.arity == Arity::Variadic;
        if own.iter().any(|slot| slot.kind == SlotKind::Operand) && slots.iter().any(ends_operands)
        {
            return Err(source.error(
                &name.span,
                "operands come before attributes, and a variadic one comes last",
            ));
        }
        if let Some(twice) = own
            .iter()
            .find(|slot| slots.iter().any(|other| other.name == slot.name))
        {
            return Err(source.error(
                &name.span,
                format!("the operator already has a slot `{}`", twice.name),
            ));
        }
        match kind {
            ParameterKind::Rest => drop(compiler.declare(name, Sort::Slots)?),
            _ => compiler.parameter(name, own[0].kind)?,
        }
        let range = slots.len()..slots.len() + own.len();
        parameters.push(if matches!(kind, ParameterKind::Rest) {
            Parameter::Rest(range)
        } else {
            Parameter::Slot(range.start)
        });
        slots.extend(own);
    }
    let (program, results) = match &operator.meaning {
        ast::Meaning::Body(body, clauses) => (compiler.body(body, clauses)?, body.len()),
        ast::Meaning::Types(_) if !operator.is_extern => {
            return Err(source.error(
                &operator.name.span,
                "only an `extern op` may give its types in place of a body",
            ));
        }
        ast::Meaning::Types(types) => (
            compiler.body(types.iter().flat_map(|(dtype, shape)| [dtype, shape]), &[])?,
            types.len(),
        ),
    };
    let has_body = matches!(operator.meaning, ast::Meaning::Body(..));
    let meaning = Declared {
        program,
        parameters,
        parts_and_depth: compiler.parts_and_depth(),
        has_body,
        is_extern: operator.is_extern,
        registry: registry.only(calls(operator).iter().map(|(path, _)| &path.op)),
    };
    Ok((
        Signature::new(operator.name.op.clone(), slots, results..=results),
        meaning,
    ))
}

fn attribute(
    name: &ast::Name,
    kind: &ast::Name,
    default: Option<&ast::Expr>,
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<Slot> {
    let source = &library.files[file].source;
    let Some(&(_, slot_kind)) = ATTRIBUTE_KINDS.iter().find(|(own, _)| *own == kind.text) else {
        let kinds = ATTRIBUTE_KINDS.map(|(name, _)| name);
        let error = source.error(
            &kind.span,
            format!("`{}` is not a kind of attribute", kind.text),
        );
        return Err(error
            .with_help(format!("the kinds are {}", kinds.join(", ")))
            .suggesting(&kind.text, kinds));
    };
    let mut slot = Slot::new(&name.text, slot_kind, Arity::Required, None);
    if let Some(default) = default {
        let (program, egraph) = (
            Compiler::new(library, registry, file).body([default], &[])?,
            EGraph::default(),
        );
        let mut run = Run::new(View(&egraph), &program);
        let value = run.value(program.right[0].expr());
        let dtype =
            Signature::new(OpName::default(), vec![slot.clone()], 1..=1).literal_dtype(0, |_| None);
        let stored = run.term(&value, dtype).and_then(|term| {
            let tensor = term.fact(View(&egraph)).tensor();
            slot.attribute(tensor.ok_or_else(|| Error::new("a default must be a constant"))?)
        });
        slot.default = stored
            .map_err(|error| error.at(source, &default.span))?
            .to_tensor();
        slot.arity = Arity::Optional;
    }
    Ok(slot)
}

/// The slots that `..name` stands for: those that the body's call leaves to it.
fn passed_slots(
    operator: &ast::Operator,
    name: &ast::Name,
    registry: &Registry,
) -> Result<Vec<Slot>> {
    let passes = |argument: &Argument| matches!(argument, Argument::Rest(Some(own), _) if own.text == name.text);
    let call = calls(operator)
        .into_iter()
        .find(|(_, arguments)| arguments.iter().any(passes));
    let Some((op, arguments)) =
        call.and_then(|(path, arguments)| Some((registry.find(&path.op)?, arguments)))
    else {
        return Err(Error::new(format!(
            "the body must pass `..{}` to an operator",
            name.text
        )));
    };
    let is_named = |slot: &Slot| {
        arguments
            .iter()
            .any(|argument| matches!(argument, Argument::Named(own, _) if own.text == slot.name))
    };
    let positional = arguments
        .iter()
        .filter(|argument| matches!(argument, Argument::Positional(_)))
        .count();
    let later = op
        .signature()
        .slots
        .iter()
        .skip(positional.min(op.signature().operand_count()));
    Ok(later.filter(|slot| !is_named(slot)).cloned().collect())
}

enum Parameter {
    Slot(usize),
    Rest(std::ops::Range<usize>),
}

struct Declared {
    /// Gives the results, or without a body the element type and shape of each.
    program: Program,
    parameters: Vec<Parameter>,
    parts_and_depth: (usize, usize),
    has_body: bool,
    is_extern: bool,
    /// The declared operators that the body uses.
    registry: Registry,
}

/// A graph whose inputs are the operands of one call, lowered.
struct Instance<'r> {
    graph: Graph,
    block: Block,
    lowered: Lowered,
    scope: Scope<'r>,
}

impl Declared {
    fn instance<'r>(
        &self,
        call: &Call<Fact>,
        registry: &'r Registry,
        knows_values: bool,
    ) -> Instance<'r> {
        // An extern operator's body is never written to the model, so it may use any operator.
        let opset = if self.is_extern || call.opset == 0 {
            NEWEST_OPSET
        } else {
            call.opset
        };
        let mut graph = Graph {
            opsets: [(String::new(), opset)].into(),
            ..Graph::default()
        };
        let mut block = Block::default();
        for (slot, arg) in call
            .op
            .signature()
            .slots
            .iter()
            .zip(&call.args)
            .take(call.op.signature().operand_count())
        {
            block.inputs.extend(
                arg.as_slice()
                    .iter()
                    .map(|fact| graph.add_value(&slot.name, fact.ty.clone())),
            );
        }
        let facts = call.operands().cloned().collect();
        let mut scope = Scope {
            facts,
            symbols: u32::MAX / 2,
            ..Scope::new(registry, knows_values)
        };
        let lowered = egraph::lower(&graph, &block, opset, &mut scope);
        Instance {
            graph,
            block,
            lowered,
            scope,
        }
    }

    fn run<'a>(&'a self, call: &Call<Fact>, instance: &'a Instance) -> Run<'a> {
        let slots = &call.op.signature().slots;
        let mut inputs = instance
            .block
            .inputs
            .iter()
            .map(|input| Term::Class(instance.lowered.classes[input]));
        let args: Vec<Arg<Term>> = (0..slots.len())
            .map(|slot| match (slots[slot].kind, &call.args[slot]) {
                (SlotKind::Operand, arg) => arg.map(|fact| {
                    inputs
                        .next()
                        .unwrap_or_else(|| Term::Constant(fact.clone()))
                }),
                (_, Arg::Absent) => slots[slot]
                    .default
                    .clone()
                    .map_or(Arg::Absent, |value| Arg::One(value.into())),
                (_, arg) => arg.map(|fact| Term::Constant(fact.clone())),
            })
            .collect();
        let mut run = Run::new(View(&instance.lowered.egraph), &self.program);
        run.explains = true;
        for (position, parameter) in self.parameters.iter().enumerate() {
            let given = |slot: usize| {
                Some((
                    slots[slot].name.clone(),
                    args[slot].as_slice().first()?.clone(),
                ))
            };
            run.set(
                Var(position),
                match parameter {
                    Parameter::Rest(range) => {
                        Value::Slots(range.clone().filter_map(given).collect())
                    }
                    Parameter::Slot(slot) => match &args[*slot] {
                        Arg::Absent => Value::Absent,
                        Arg::One(term) => Value::Tensor(term.clone()),
                        Arg::Many(terms) => terms.iter().cloned().map(Value::Tensor).collect(),
                    },
                },
            );
        }
        run
    }

    /// The body's results; `None` if they depend on something that is not known of the operands.
    fn results(&self, call: &Call<Fact>, instance: &Instance) -> Result<Option<Vec<Term>>> {
        let mut run = self.run(call, instance);
        let dtype = call.operands().next().and_then(|fact| fact.ty.dtype());
        let terms = run.body().and_then(|values| {
            values
                .iter()
                .map(|value| run.term(value, dtype).ok())
                .collect()
        });
        match run
            .miss
            .filter(|miss| terms.is_none() && miss.obstacle != Obstacle::Unprovable)
        {
            Some(miss) => {
                Err(Error::new(miss.reason)
                    .within(format_args!("in the definition of {}", call.op)))
            }
            None => Ok(terms),
        }
    }

    fn stated_types(&self, call: &Call<Fact>, instance: &Instance) -> Vec<Fact> {
        let mut run = self.run(call, instance);
        let stated = |pair: &[super::program::Item]| {
            let dtype = run
                .value(pair[0].expr())
                .integer()
                .and_then(DType::from_code);
            let shape = run.value(pair[1].expr());
            let extent = |extent: &Value| {
                let is_possible = |dim: &Dim| dim.as_i64().is_none_or(|number| number >= 0);
                extent.dim().filter(is_possible).unwrap_or(Dim::UNKNOWN)
            };
            let shape = shape.list().filter(|extents| extents.len() <= HIGHEST_RANK);
            let shape = shape.map(|extents| extents.iter().map(extent).collect());
            Fact::of(dtype.map_or(Type::Unknown, |dtype| Type::Tensor(dtype, shape)))
        };
        self.program.right.chunks(2).map(stated).collect()
    }
}

impl Meaning for Declared {
    fn infer(&self, call: &Call<Fact>) -> Result<Vec<Fact>> {
        let registry = Registry::default();
        let instance = self.instance(call, &registry, true);
        let view = View(&instance.lowered.egraph);
        let facts = match self
            .has_body
            .then(|| self.results(call, &instance))
            .transpose()?
        {
            None => self.stated_types(call, &instance),
            Some(None) => vec![Fact::default(); call.results],
            Some(Some(terms)) => terms.iter().map(|term| term.fact(view).clone()).collect(),
        };
        let made_symbols = instance.scope.symbols > u32::MAX / 2;
        Ok(facts
            .iter()
            .map(|fact| {
                Fact::of(if made_symbols {
                    fact.ty.without_fresh_symbols()
                } else {
                    fact.ty.clone()
                })
            })
            .collect())
    }

    fn expand(&self, call: &Call<Fact>) -> Result<Option<Graph>> {
        if !self.has_body {
            return Ok(None);
        }
        let registry = Registry::default();
        let mut instance = self.instance(call, &registry, false);
        let Some(terms) = self.results(call, &instance)? else {
            return Err(Error::new(format!(
                "the body of {} needs more than is known of its operands",
                call.op
            )));
        };
        let Instance {
            graph,
            block,
            lowered,
            scope,
        } = &mut instance;
        for (position, term) in terms.iter().enumerate() {
            let (output, class) = (
                graph.add_value(format!("result_{position}"), Type::Unknown),
                lowered.egraph.insert(term),
            );
            block.outputs.push(output);
            lowered.classes.insert(output, class);
            lowered.roots.push(class);
        }
        let selection = egraph::extract(
            &Prices::new(View(&lowered.egraph), &super::Target::default()),
            &lowered.roots,
            &mut Scratch::default(),
        );
        egraph::raise(graph, block, lowered, &selection, scope)?;
        Ok(Some(Graph {
            main: instance.block,
            ..instance.graph
        }))
    }

    fn work(&self, call: &Call<Fact>, size: &dyn Fn(&Dim) -> f64) -> f64 {
        let registry = Registry::default();
        let instance = self.instance(call, &registry, true);
        let terms = self
            .has_body
            .then(|| self.results(call, &instance).ok().flatten())
            .flatten();
        let view = View(&instance.lowered.egraph);
        let work = |staged: &std::rc::Rc<egraph::Staged>| {
            let facts = staged.call.map(|term| term.fact(view).clone());
            staged.call.op.meaning().map_or_else(
                || ops::work(&facts, &staged.results, size),
                |inner| inner.work(&facts, size),
            )
        };
        Term::calls(&terms.unwrap_or_default())
            .iter()
            .map(work)
            .sum()
    }

    fn parts_and_depth(&self) -> (usize, usize) {
        self.parts_and_depth
    }

    fn registry(&self) -> Registry {
        self.registry.clone()
    }

    fn is_extern(&self) -> bool {
        self.is_extern
    }

    fn has_body(&self) -> bool {
        self.has_body
    }
}
