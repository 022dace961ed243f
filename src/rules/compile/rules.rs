//! Checking the rules of rule files, and those that declared operators imply.

use std::sync::Arc;

use super::{Compiler, declarations};
use crate::error::{Result, Span};
use crate::ops::{Registry, SlotKind};
use crate::rules::load::{Failures, Kind, Library};
use crate::rules::program::Program;
use crate::rules::rule::{Lazy, Rule};
use crate::syntax::rules::{self as ast, Item, Mode};

/// The rules of every file, sorted so that the order in which they were written decides nothing.
///
/// Those of a user's file are checked now. A built-in one is compiled when it is first needed.
pub fn rules(library: &Arc<Library>, registry: &Registry, failures: &mut Failures) -> Vec<Rule> {
    let (mut rules, shared_registry) = (Vec::new(), Arc::new(registry.clone()));
    for (file, home) in library.files.iter().enumerate() {
        let plain = |name: &str, span: &Span, directions| Rule {
            name: name.to_owned(),
            source: home.source.clone(),
            span: span.clone(),
            is_approx: false,
            tolerance: None,
            mode: Mode::Plain,
            is_built_in: home.built_in.is_some(),
            is_users: home.is_users,
            defines: None,
            needs: Lazy::new(Box::new(Vec::new)),
            directions,
        };
        let ready = |programs| Lazy::<Vec<_>>::new(Box::new(move || programs));
        for (position, entry) in home.entries.iter().enumerate() {
            match entry.kind {
                _ if library.is_superseded(file, &entry.span) => {}
                Kind::Rule { is_approx, mode } => {
                    let (library, registry) = (library.clone(), shared_registry.clone());
                    let for_needs = library.clone();
                    let needs =
                        move || for_needs.needs(file, &for_needs.files[file].entries[position]);
                    let compile = move || match library.files[file].entries[position].item() {
                        Item::Rule(rule) => directions(rule, &library, &registry, file),
                        _ => Ok(Vec::new()),
                    };
                    let rule = match home.built_in {
                        None => {
                            let Some(programs) = failures.check(file, &entry.span, compile())
                            else {
                                continue;
                            };
                            Rule {
                                tolerance: match entry.item() {
                                    Item::Rule(rule) => rule.tolerance,
                                    _ => None,
                                },
                                ..plain(&entry.name, &entry.span, ready(programs))
                            }
                        }
                        Some(_) => {
                            let compile =
                                move || compile().expect("a test compiles every built-in rule");
                            Rule {
                                needs: Lazy::new(Box::new(needs)),
                                ..plain(&entry.name, &entry.span, Lazy::new(Box::new(compile)))
                            }
                        }
                    };
                    rules.push(Rule {
                        is_approx,
                        mode,
                        ..rule
                    });
                }
                Kind::Operator => {
                    if let Item::Operator(operator) = entry.item()
                        && !failures.has(file, &entry.span)
                        && let outcome = definition(operator, library, registry, file)
                        && let Some(Some(programs)) = failures.check(file, &entry.span, outcome)
                    {
                        let op = &operator.name.op;
                        rules.push(Rule {
                            defines: registry.find(op),
                            mode: Mode::Lowering,
                            ..plain(&op.to_string(), &operator.span, ready(programs))
                        });
                    }
                }
                _ if home.is_users => {
                    let outcome = check_definition(entry.item(), library, registry, file);
                    failures.check(file, &entry.span, outcome);
                }
                _ => {}
            }
        }
    }
    rules.sort_by(|a, b| (&a.name, a.source.name()).cmp(&(&b.name, b.source.name())));
    rules
}

/// The rule that rewrites a declared operator to its body, if it has one.
fn definition(
    operator: &ast::Operator,
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<Option<Vec<Arc<Program>>>> {
    let rule = declarations::as_rule(&library.files[file].source, operator)?;
    (rule.map(|rule| directions(&rule, library, registry, file))).transpose()
}

/// Finds the mistakes in a family, a named pattern or a function, whether or not a rule uses it.
fn check_definition(
    item: &Item,
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<()> {
    let mut compiler = Compiler::new(library, registry, file);
    match item {
        Item::Family(family) => library.operators(registry, file, &family.name).map(drop),
        Item::Pattern(pattern) => compiler.check_pattern(pattern),
        Item::Function(function) => {
            for name in &function.parameters {
                compiler.parameter(name, SlotKind::Operand)?;
            }
            compiler.body([&function.body], &[]).map(drop)
        }
        _ => Ok(()),
    }
}

fn directions(
    rule: &ast::RuleItem,
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<Vec<Arc<Program>>> {
    if rule.mode == Mode::Always && rule.both_ways {
        let message = "an `always` rule cannot go both ways: each direction would undo the other";
        return Err(library.files[file].source.error(&rule.name.span, message));
    }
    let compile = |left, right, is_reverse| {
        let mut compiler = Compiler::new(library, registry, file);
        compiler.is_approx = rule.approx;
        compiler
            .rule(left, right, &rule.clauses, is_reverse)
            .map(Arc::new)
    };
    let mut directions = vec![compile(&rule.left, &rule.right, false)?];
    if rule.both_ways {
        let reverse = compile(&rule.right, &rule.left, true);
        directions.push(reverse.map_err(|error| error.within("read from right to left"))?);
    }
    Ok(directions)
}
