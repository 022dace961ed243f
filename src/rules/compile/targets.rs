//! Checking the targets of rule files.

use std::sync::Arc;

use indexmap::IndexMap;

use super::declarations::on_circle;
use super::{Compiler, layouts};
use crate::error::Result;
use crate::ops::Registry;
use crate::rules::load::{Failures, Kind, Library};
use crate::rules::target::{Target, WrittenLine};
use crate::syntax::rules::{self as ast, Item, Stance, TargetLine, Topic};

/// A target as it is written, with its file.
type Written<'l> = (usize, &'l ast::Target);

/// The targets of every file, each after the one that it extends.
pub fn targets(library: &Library, registry: &Registry, failures: &mut Failures) -> Vec<Target> {
    let mut waiting = gather(library, failures);
    let bare = bare_target(&waiting, library, registry);
    let names = Vec::from_iter(waiting.iter().map(|(_, own)| &own.name.text));
    let mut targets = Vec::<Target>::new();
    while !waiting.is_empty() {
        let awaited = |position: usize| {
            let parent = parent(waiting[position].1)?;
            waiting.iter().position(|(_, own)| own.name.text == parent)
        };
        let ready = (0..waiting.len()).find(|&position| awaited(position).is_none());
        let (file, written) = waiting.remove(ready.unwrap_or_else(|| on_circle(awaited)));
        let span = &written.span;
        let base = parent(written).and_then(|name| targets.iter().find(|own| own.name == name));
        if let (None, Some(ast::Name { text, span: at })) = (base, &written.extends) {
            let (source, circle) = (
                &library.files[file].source,
                "the targets that this one extends form a circle",
            );
            let error = match ready {
                Some(_) => {
                    (source.error(at, format!("unknown target `{text}`"))).suggesting(text, &names)
                }
                None => source.error(&written.name.span, circle),
            };
            failures.add(file, span, error);
        }
        let mut target = base.unwrap_or(&bare).clone();
        target.name = written.name.text.clone();
        target.documentation = ast::documentation(&library.files[file].source, span.start);
        for line in &written.lines {
            failures.check(
                file,
                span,
                add_line(line, &mut target, library, registry, file),
            );
        }
        targets.push(target);
    }
    targets
}

/// One target for each name. The built-in ones come first, and a user's own takes their place.
fn gather<'l>(library: &'l Library, failures: &mut Failures) -> Vec<Written<'l>> {
    let mut found = IndexMap::<&str, Written>::new();
    for (file, item) in library.items(Kind::Target) {
        let Item::Target(target) = item else { continue };
        let name = &target.name.text;
        match found
            .get(name.as_str())
            .map(|(other, _)| &library.files[*other])
        {
            Some(other) if other.built_in.is_none() || name == Target::DEFAULT => {
                let message = format!(
                    "the target `{name}` is already defined in {}",
                    other.source.name()
                );
                let error = library.files[file].source.error(&target.name.span, message);
                let help = format!("give yours another name, and let it extend `{name}`");
                failures.add(file, &target.span, error.with_help(help));
            }
            _ => drop(found.insert(name, (file, target))),
        }
    }
    found.into_values().collect()
}

/// What the default target starts from: it lacks each declared operator that some target `has`.
fn bare_target(written: &[Written], library: &Library, registry: &Registry) -> Target {
    let mut bare = Target::default();
    for &(file, target) in written {
        for line in &target.lines {
            if let TargetLine::Has(paths) = line {
                let known = (paths.iter()).flat_map(|path| library.operators(registry, file, path));
                let declared = known.flatten().filter(|op| op.meaning().is_some());
                bare.availability.extend(declared.map(|op| (op, false)));
            }
        }
    }
    bare
}

fn parent(target: &ast::Target) -> Option<&str> {
    match &target.extends {
        Some(name) => Some(&name.text),
        None => Some(Target::DEFAULT).filter(|&name| name != target.name.text),
    }
}

fn add_line(
    line: &TargetLine,
    target: &mut Target,
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<()> {
    let is_built_in = library.files[file].built_in.is_some();
    match line {
        TargetLine::Has(paths) | TargetLine::Lacks(paths) | TargetLine::NotLacks(paths) => {
            for path in paths {
                let ops = library.operators(registry, file, path)?;
                target.availability.extend(
                    ops.into_iter()
                        .map(|op| (op, !matches!(line, TargetLine::Lacks(_)))),
                );
            }
        }
        TargetLine::Layout(paths, written) => {
            let compile = |layout| layouts::compile(layout, &library.files[file].source);
            let accepted: Arc<[_]> = written.iter().map(compile).collect::<Result<_>>()?;
            for path in paths {
                let ops = library.operators(registry, file, path)?;
                target
                    .layouts
                    .extend(ops.into_iter().map(|op| (op, accepted.clone())));
            }
        }
        TargetLine::Calls(stance, topic, calls) => {
            let may_be_any = *stance == Stance::Withdraws || *topic != Topic::Fuses;
            let line = Compiler::new(library, registry, file).group(calls, may_be_any)?;
            let lines = match topic {
                Topic::Avoids => &mut target.avoids,
                Topic::Fuses => &mut target.fuses,
                Topic::Keeps => &mut target.keeps,
            };
            lines.push(*stance, line, is_built_in);
            if *topic == Topic::Fuses {
                target.written_fuses.push(WrittenLine {
                    source: library.files[file].source.clone(),
                    inside: calls.pattern.span.start,
                });
            }
        }
        TargetLine::Cost(call, cost, clauses) => {
            let program =
                Arc::new(Compiler::new(library, registry, file).cost(call, cost, clauses)?);
            for op in program.left.patterns()[0].top_ops() {
                target.costs.entry(op).or_default().push(program.clone());
            }
        }
    }
    Ok(())
}
