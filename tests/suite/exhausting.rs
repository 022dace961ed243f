//! `rewrite check --exhaustive`

use crate::checking::with_verdict;
use crate::command::{Folder, assert_contains, repository, snapshot};

/// With the random testing turned off.
fn exhaust(status: i32, rules: &str, budget: &str) -> String {
    let arguments = [
        "check",
        "my.rules",
        "--exhaustive",
        "--instances",
        "0",
        "--budget",
        budget,
    ];
    Folder::new()
        .write("my.rules", rules)
        .transcript(status, &arguments)
}

#[test]
fn built_in_rules_are_verified_within_a_quick_bound() {
    let rules = repository("rules");
    let arguments = [
        "check",
        &rules,
        "--exhaustive",
        "--instances",
        "0",
        "--budget",
        "600",
    ];
    // Without random instances, the rules that no formula covers are untested.
    let listing = Folder::new().transcript(1, &arguments);
    for verdict in ["wrong", "inexact"] {
        assert_eq!(with_verdict(&listing, verdict), [""; 0], "{listing}");
    }
    assert!(with_verdict(&listing, "verified").len() >= 150, "{listing}");
}

#[test]
fn mutants_of_verified_rules_are_refuted() {
    let rules = std::fs::read_to_string(repository("tests/checking/mutants.rules")).unwrap();
    let listing = exhaust(1, &rules, "12000");
    let count = rules.matches("rule ").count();
    assert!(count >= 40);
    assert_contains(&listing, &format!("\nrules: {count} wrong\n"));
}

#[test]
fn a_verdict_says_what_it_covers_and_why_it_covers_no_more() {
    let rules = "rule moved: Transpose(Transpose(x, perm = p), perm = q) => Transpose(x, perm = p[q]);
rule mapped: Exp(Transpose(x, ..order_of)) <=> Transpose(Exp(x), ..order_of);
approx rule spread: MatMul(Add(a, b), w) => Add(MatMul(a, w), MatMul(b, w)) where shape(a) == shape(b), dtype(a) == f32;
rule ordered: Max(Min(a, b), a) => a;
op acme.Twice(x) = Add(x, x);
rule declared: acme.Twice(Neg(x)) => Neg(acme.Twice(x));
approx rule identity_of_its_own: Exp(Log(Exp(x))) => Exp(x) where dtype(x) == f32;
approx rule near: Mul(x, ~0.5) => Div(x, 2) where dtype(x) == f32;
rule no_formula: CumSum(Neg(x), ..rest) => Neg(CumSum(x, ..rest));
rule reads_a_constant: PRelu(x, k: f32) => LeakyRelu(x, alpha = k) where is_const(k);
rule large: Neg(Neg(x)) => x where size(x) == 100;";
    let arguments = [
        "check",
        "my.rules",
        "--exhaustive",
        "--budget",
        "500",
        "--instances",
        "40",
    ];
    let listing = Folder::new().write("my.rules", rules).run(&arguments);
    snapshot("check-exhaustive", &listing);
}

#[test]
fn a_condition_on_values_does_not_narrow_what_is_compared() {
    // Each holds for the values that it names, and so is neither refuted nor verified.
    let rules = "rule zero: Add(x, k) => x where k == 0;
        rule hidden: Mul(x, k) => Mul(k, x) if not provable(k == 1) else x;
        rule positive: Max(Abs(x), k) => Abs(x) where k < 0, dtype(x) == f32;";
    assert_contains(&exhaust(0, rules, "300"), "\nrules: 3 ok\n");
}

#[test]
fn a_new_divisor_and_a_new_rounding_are_seen() {
    let rules = "approx rule cancels: Mul(x, y) => Div(Mul(Mul(x, y), y), y) where dtype(x) == f32;
        rule regroups: Add(Add(a, b), c) => Add(a, Add(b, c));
        approx rule divides_twice: Div(Div(x, a), b) => Div(x, Mul(a, b)) where dtype(x) == f64;";
    let listing = exhaust(1, rules, "300");
    assert_eq!(with_verdict(&listing, "wrong"), ["cancels"]);
    assert_eq!(with_verdict(&listing, "inexact"), ["regroups"]);
    assert_eq!(with_verdict(&listing, "verified"), ["divides_twice"]);
}

#[test]
fn what_a_rule_is_worth_is_no_part_of_its_truth() {
    let folder = Folder::new();
    folder.write(
        "my.rules",
        "rule small: Transpose(x, ..) => x worth size(x) == 1;",
    );
    assert_contains(
        &folder.transcript(1, &["check", "my.rules"]),
        "rules: 1 wrong",
    );
    assert_contains(
        &exhaust(1, "rule r: Neg(x) => x worth false;", "300"),
        "rules: 1 wrong",
    );
    assert_contains(
        &folder.refusal(&["check", "my.rules", "--instances", "0"]),
        "--exhaustive",
    );
}

#[test]
fn a_minimum_of_many_maxima_is_not_multiplied_out() {
    let rule = "rule r: ReduceMin(Max(a: f32[60], b: [60])) => ReduceMin(Max(b, a));";
    assert_contains(&exhaust(0, rule, "10"), "rules: 1 verified");
}

#[test]
fn no_true_rule_is_accused() {
    let rules = std::fs::read_to_string(repository("tests/checking/sound.rules")).unwrap();
    let arguments = [
        "check",
        "my.rules",
        "--exhaustive",
        "--instances",
        "20",
        "--budget",
        "500",
    ];
    let listing = Folder::new().write("my.rules", rules).run(&arguments);
    assert!(with_verdict(&listing, "verified").len() >= 10, "{listing}");
}
