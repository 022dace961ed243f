//! Checking the targets of rule files.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{Compiler, layouts};
use crate::error::Result;
use crate::ops::Registry;
use crate::rules::load::{Kind, Library};
use crate::rules::target::Target;
use crate::syntax::rules::{self as ast, Item, Stance, TargetLine, Topic};

/// The targets of every file, each after the one that it extends.
pub fn targets(library: &Library, registry: &Registry) -> Result<Vec<Target>> {
    let mut waiting = IndexMap::<&str, (usize, &ast::Target)>::new();
    // A declared operator that some target names with `has` is missing from the others.
    let mut bare = Target::default();
    for (file, item) in library.items(Kind::Target) {
        let Item::Target(target) = item else { continue };
        // The built-in targets come first, and a user's own of the same name takes their place.
        let can_hide = |&(other, _): &(usize, _)| {
            library.files[other].built_in.is_some() && target.name.text != Target::DEFAULT
        };
        let earlier = waiting.insert(&target.name.text, (file, target));
        if let Some((other, _)) = earlier.filter(|earlier| !can_hide(earlier)) {
            let message = format!(
                "the target `{}` is already defined in {}",
                target.name.text,
                library.files[other].source.name()
            );
            let error = library.files[file].source.error(&target.name.span, message);
            return Err(error.with_help(format!(
                "give yours another name, and let it extend `{}`",
                target.name.text
            )));
        }
        for line in &target.lines {
            let TargetLine::Has(paths) = line else {
                continue;
            };
            for path in paths {
                let declared = library
                    .operators(registry, file, path)?
                    .into_iter()
                    .filter(|op| op.meaning().is_some());
                bare.availability.extend(declared.map(|op| (op, false)));
            }
        }
    }
    let names: Vec<_> = waiting.keys().copied().collect();
    let mut targets = Vec::<Target>::new();
    while let Some((_, &(file, first))) = waiting.first() {
        let base = |target: &ast::Target| match &target.extends {
            None if target.name.text == Target::DEFAULT => Some(&bare),
            extends => {
                let name = extends.as_ref().map_or(Target::DEFAULT, |name| &name.text);
                targets.iter().find(|other| other.name == name)
            }
        };
        let Some((&(file, next), base)) = waiting
            .values()
            .find_map(|entry| Some((entry, base(entry.1)?)))
        else {
            let parents = waiting
                .values()
                .filter_map(|&(file, target)| Some((file, target.extends.as_ref()?)));
            return Err(
                match parents
                    .into_iter()
                    .find(|(_, parent)| !names.contains(&parent.text.as_str()))
                {
                    Some((file, ast::Name { text, span })) => library.files[file]
                        .source
                        .error(span, format!("unknown target `{text}`"))
                        .suggesting(text, &names),
                    None => library.files[file].source.error(
                        &first.name.span,
                        "the targets that this one extends form a circle",
                    ),
                },
            );
        };
        let target = compile(next, base.clone(), library, registry, file)?;
        targets.push(target);
        waiting.shift_remove(next.name.text.as_str());
    }
    Ok(targets)
}

fn compile(
    written: &ast::Target,
    mut target: Target,
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<Target> {
    target.name = written.name.text.clone();
    target.documentation = ast::documentation(&library.files[file].source, written.span.start);
    let is_built_in = library.files[file].built_in.is_some();
    for line in &written.lines {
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
            }
            TargetLine::Cost(call, cost, clauses) => {
                let program =
                    Arc::new(Compiler::new(library, registry, file).cost(call, cost, clauses)?);
                for op in program.left.patterns()[0].top_ops() {
                    target.costs.entry(op).or_default().push(program.clone());
                }
            }
        }
    }
    Ok(target)
}
