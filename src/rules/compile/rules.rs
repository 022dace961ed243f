//! Checking the rules of rule files, and those that declared operators imply.

use std::sync::Arc;

use super::{Compiler, declarations};
use crate::error::{Result, Span};
use crate::ops::Registry;
use crate::rules::load::Library;
use crate::rules::program::Program;
use crate::rules::rule::Rule;
use crate::syntax::rules::{self as ast, Item};

/// The rules of every file, sorted so that the order in which they were written decides nothing.
pub fn rules(library: &Library, registry: &Registry) -> Result<Vec<Rule>> {
    let mut rules = Vec::new();
    for (file, item) in library.items() {
        let home = &library.files[file];
        let plain = |name: String, span: &Span, directions| Rule {
            name,
            source: home.source.clone(),
            span: span.clone(),
            is_approx: false,
            is_always: false,
            is_built_in: home.built_in.is_some(),
            is_users: home.is_users,
            defines: None,
            directions,
        };
        match item {
            Item::Rule(rule) => {
                let directions = directions(rule, library, registry, file)?;
                rules.push(Rule {
                    is_approx: rule.approx,
                    is_always: rule.always,
                    ..plain(rule.name.text.clone(), &rule.span, directions)
                });
            }
            Item::Operator(operator) => {
                if let Some(rule) = declarations::as_rule(&home.source, operator)? {
                    let directions = directions(&rule, library, registry, file)?;
                    rules.push(Rule {
                        defines: registry.find(&operator.name.op),
                        ..plain(rule.name.text, &rule.span, directions)
                    });
                }
            }
            Item::Family(family) => drop(library.operators(registry, file, &family.name)?),
            Item::Pattern(pattern) if home.is_users => {
                Compiler::new(library, registry, file).check_pattern(pattern)?
            }
            Item::Function(function) if home.is_users => {
                let mut compiler = Compiler::new(library, registry, file);
                function
                    .parameters
                    .iter()
                    .try_for_each(|name| compiler.parameter(name, crate::ops::SlotKind::Operand))?;
                compiler.body([&function.body], &[])?;
            }
            _ => {}
        }
    }
    rules.sort_by(|a, b| (&a.name, a.source.name()).cmp(&(&b.name, b.source.name())));
    Ok(rules)
}

fn directions(
    rule: &ast::RuleItem,
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<Vec<Arc<Program>>> {
    if rule.always && rule.both_ways {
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
