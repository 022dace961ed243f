//! Checking the operators that rule files declare.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Compiler;
use crate::egraph::{EGraph, View};
use crate::error::{Error, Result, Source};
use crate::ir::OpName;
use crate::ops::{Arity, Kernel, Registry, Signature, Slot, SlotKind};
use crate::rules::load::{Failures, Kind, Library};
use crate::rules::program::Sort;
use crate::rules::run::{Declared, Parameter, Run};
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
pub fn declare_all(
    library: &Library,
    kernels: &[(OpName, Kernel)],
    failures: &mut Failures,
) -> Registry {
    let mut registry = Registry::built_in();
    let mut waiting: Vec<(usize, &ast::Operator)> = Vec::new();
    for (file, item) in library.items(Kind::Operator) {
        if let Item::Operator(operator) = item
            && !library.is_superseded(file, &operator.span)
        {
            let name = &operator.name;
            let earlier = waiting.iter().find(|(_, other)| other.name.op == name.op);
            let earlier = earlier.map(|(other, _)| &library.files[*other].source);
            let source = &library.files[file].source;
            let is_free = check_name(name, source, earlier, &registry)
                .and_then(|()| check_version(operator, library, file, &waiting));
            waiting.extend(
                failures
                    .check(file, &operator.span, is_free)
                    .map(|()| (file, operator)),
            );
        }
    }
    let names = || waiting.iter().map(|(_, operator)| &operator.name.op);
    for (op, _) in kernels
        .iter()
        .filter(|(op, _)| names().all(|own| own != op))
    {
        let error = Error::new(format!("`{op}` has a kernel, but no rule file declares it"));
        failures.add_general(error.suggesting(&op.to_string(), names().map(OpName::to_string)));
    }
    while !waiting.is_empty() {
        let awaited = |position: usize| {
            calls(waiting[position].1)
                .into_iter()
                .find_map(|(path, _)| {
                    waiting
                        .iter()
                        .position(|(_, other)| other.name.op == path.op)
                })
        };
        let ready = (0..waiting.len()).find(|&position| awaited(position).is_none());
        let (file, operator) = waiting.remove(ready.unwrap_or_else(|| on_circle(awaited)));
        let outcome = match ready {
            Some(_) => compile(operator, library, &registry, file),
            None => {
                let message = format!("`{}` is defined in terms of itself", operator.name.op);
                Err(library.files[file]
                    .source
                    .error(&operator.name.span, message))
            }
        };
        if let Some((signature, meaning)) = failures.check(file, &operator.span, outcome) {
            let kernel = kernels.iter().rfind(|(op, _)| *op == signature.name);
            let kernel = kernel.map(|(_, kernel)| kernel.clone());
            registry.declare(signature, Arc::new(meaning), kernel);
        }
    }
    registry
}

/// `earlier` is the file that has declared the same name, if any has.
fn check_name(
    name: &ast::Path,
    source: &Source,
    earlier: Option<&Source>,
    registry: &Registry,
) -> Result<()> {
    let (op, span) = (&name.op, &name.span);
    if op.domain.is_empty() {
        let error = source.error(span, "a declared operator needs a domain");
        return Err(error.with_help(format!("name it like `acme.{op}`")));
    }
    if registry.find(op).is_some() {
        return Err(source.error(span, format!("`{op}` is built in")));
    }
    match earlier.map(Source::name) {
        Some(file) => Err(source.error(span, format!("`{op}` is already declared in {file}"))),
        None => Ok(()),
    }
}

/// Refuses two versions of one domain among the user's operators. A model imports only one.
fn check_version(
    operator: &ast::Operator,
    library: &Library,
    file: usize,
    earlier: &[(usize, &ast::Operator)],
) -> Result<()> {
    let domain = &operator.name.op.domain;
    let clash = earlier.iter().find_map(|(home, other)| {
        let is_alike = library.files[*home].built_in.is_none() && other.name.op.domain == *domain;
        let version = other.version.filter(|_| is_alike)?;
        (operator.version? != version).then_some((&other.name.op, version))
    });
    clash.map_or(Ok(()), |(other, version)| {
        let message = format!("`{other}` is declared for version {version} of this domain");
        Err((library.files[file].source).error(&operator.name.span, message))
    })
}

/// Among items that each wait for another, one that waits for itself in the end.
pub(super) fn on_circle(awaited: impl Fn(usize) -> Option<usize>) -> usize {
    let (mut seen, mut position) = (FxHashSet::default(), 0);
    while seen.insert(position) {
        position = awaited(position).unwrap_or(position);
    }
    position
}

/// The rule that rewrites a declared operator to its body, if it has one.
pub fn as_rule(source: &Source, operator: &ast::Operator) -> Result<Option<ast::RuleItem>> {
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
    Ok(Some(ast::RuleItem {
        span: operator.span.clone(),
        name: ast::Name {
            text: operator.name.op.to_string(),
            span: span.clone(),
        },
        approx: false,
        tolerance: None,
        mode: ast::Mode::Lowering,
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
            ParameterKind::Rest => passed_slots(operator, name, library, registry, file)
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
    let is_built_in = library.files[file].built_in.is_some();
    // The operators of ONNX Runtime need only their first result.
    let least = if is_built_in && operator.is_extern {
        1
    } else {
        results
    };
    let meaning = Declared {
        program,
        parameters,
        parts_and_depth: compiler.parts_and_depth(),
        has_body,
        is_extern: operator.is_extern,
        is_built_in,
        version: operator.version,
        registry: registry.only(calls(operator).iter().map(|(path, _)| &path.op)),
    };
    Ok((
        Signature::new(operator.name.op.clone(), slots, least..=results),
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
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<Vec<Slot>> {
    let passes = |argument: &Argument| matches!(argument, Argument::Rest(Some(own), _) if own.text == name.text);
    let call = calls(operator)
        .into_iter()
        .find(|(_, arguments)| arguments.iter().any(passes));
    if let Some((path, _)) = call {
        library.operators(registry, file, path)?;
    }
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
