//! Built-in files are read in parts, and only when needed. These tests read them whole.

use std::sync::Arc;

use super::built_in;
use super::outline::Outline;
use crate::rules::RuleSet;
use crate::rules::program::{Element, Pattern, Shape};

#[test]
fn the_outline_of_a_built_in_file_is_what_the_parser_finds() {
    for name in built_in::names() {
        let (_, scanned) = built_in::file(name).unwrap();
        let (parsed, mistakes) = Outline::parsed(name, scanned.source.text());
        assert!(mistakes.is_empty(), "{mistakes:?}");
        assert_eq!(scanned.entries.len(), parsed.entries.len(), "{name}");
        for (own, whole) in scanned.entries.iter().zip(parsed.entries.iter()) {
            assert_eq!(format!("{:?}", own.item()), format!("{:?}", whole.item()));
            assert_eq!(own.kind, whole.kind);
            assert!(
                own.name == whole.name || own.kind == super::Kind::Use,
                "{}",
                own.name
            );
            assert!(
                !matches!(own.kind, super::Kind::Rule { .. }) || own.span == whole.span,
                "{}",
                own.name
            );
        }
    }
}

/// Whether every match of the pattern holds one of these operators.
fn requires(pattern: &Pattern, names: &[Arc<str>]) -> bool {
    match &pattern.shape {
        Shape::Either(a, b) => requires(a, names) && requires(b, names),
        Shape::Call(call) => {
            let mut operands = call.arguments.iter().map(Element::pattern);
            (call.members.iter()).all(|member| names.contains(&member.op.name().name))
                || operands.any(|operand| requires(operand, names))
        }
        _ => (pattern.inner()).is_some_and(|inner| requires(inner, names)),
    }
}

#[test]
fn every_built_in_rule_compiles_and_waits_only_for_operators_that_it_cannot_do_without() {
    let rules = RuleSet::standard().unwrap();
    for rule in rules.rules().iter().filter(|rule| rule.defines.is_none()) {
        assert!(!rule.needs.is_empty(), "{} is always loaded", rule.name);
        for (program, names) in rule
            .directions
            .iter()
            .flat_map(|one| rule.needs.iter().map(move |names| (one, names)))
        {
            let mut roots = program.left.patterns().iter();
            assert!(
                roots.any(|root| requires(root, names)),
                "{}: {names:?}",
                rule.name
            );
        }
    }
}

#[test]
fn a_model_compiles_only_the_rules_that_it_could_match() {
    let rules = RuleSet::standard().unwrap();
    let compiled = || {
        let all = rules.rules().iter().filter(|rule| rule.defines.is_none());
        let done = all.filter(|rule| std::sync::LazyLock::get(&rule.directions).is_some());
        Vec::from_iter(done.map(|rule| rule.name.as_str()))
    };
    let text = "graph g(x: f32[4]) -> (y) { y = Abs(Abs(x)); }";
    let graph = crate::Graph::from_text("g", text, &rules).unwrap();
    assert_eq!(compiled(), [""; 0]);
    crate::Optimizer::new(&rules).optimize(graph).unwrap();
    assert_eq!(compiled(), ["apply_twice"]);
}
