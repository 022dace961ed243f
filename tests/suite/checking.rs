//! `rewrite check`

use crate::command::{Folder, assert_contains, repository, snapshot};

/// The names on the lines that begin with a verdict.
fn with_verdict<'l>(listing: &'l str, verdict: &str) -> Vec<&'l str> {
    let rows = listing.lines().take_while(|line| !line.is_empty());
    let rest = rows.filter_map(|row| row.strip_prefix(verdict));
    rest.filter_map(|rest| rest.split_whitespace().next())
        .collect()
}

fn check(status: i32, rules: &str) -> String {
    Folder::new()
        .write("my.rules", rules)
        .transcript(status, &["check", "my.rules"])
}

#[test]
fn every_built_in_rule_holds() {
    let listing = Folder::new().run(&["check", &repository("rules")]);
    assert_eq!(with_verdict(&listing, "inexact"), [""; 0], "{listing}");
    assert!(with_verdict(&listing, "ok").len() > 100, "{listing}");
}

#[test]
fn unsound_rules_are_caught() {
    let path = repository("tests/checking/unsound.rules");
    let text = std::fs::read_to_string(&path).unwrap();
    let rules = text.lines().map(|line| line.trim_start_matches("approx "));
    let names = rules.filter_map(|line| line.strip_prefix("rule ")?.split(':').next());
    let names: Vec<_> = names.collect();
    let listing = Folder::new().transcript(1, &["check", &path]);
    let caught = with_verdict(&listing, "wrong");
    let missed: Vec<_> = names.iter().filter(|name| !caught.contains(name)).collect();
    assert!(names.len() >= 40);
    assert!(missed.is_empty(), "missed {missed:?}");
}

#[test]
fn operators_with_many_slots_get_instances() {
    let ops = "Attention ConvInteger GRU LSTM QLinearConv QLinearMatMul RNN Resize RotaryEmbedding";
    let rule = |op| format!("rule `{op}`: {op}(Identity(x), ..rest) => {op}(x, ..rest);\n");
    assert_contains(
        &check(0, &ops.split(' ').map(rule).collect::<String>()),
        "rules: 9 ok",
    );
}

#[test]
fn a_counterexample_is_small_and_shows_both_sides() {
    let rule =
        "rule swapped: Transpose(Transpose(x, perm = p), perm = q) => Transpose(x, perm = q[p]);";
    snapshot("check-wrong", &check(1, rule));
}

#[test]
fn a_rule_is_checked_in_both_directions() {
    let instances = |arrow| {
        let listing = check(0, &format!("rule r: Neg(Sub(a, b)) {arrow} Sub(b, a);"));
        let count = listing
            .split(['(', ' '])
            .find_map(|word| word.parse::<usize>().ok());
        count.unwrap() / 200
    };
    assert_eq!([instances("=>"), instances("<=>")], [1, 2]);
}

#[test]
fn rounding_alone_is_a_warning_until_the_rule_says_approx() {
    let rule = "rule regroup: Add(Add(a, b), c) => Add(a, Add(b, c));";
    let listing = check(0, rule);
    assert_eq!(with_verdict(&listing, "inexact"), ["regroup"]);
    assert_contains(&listing, "mark it `approx rule`");
    assert_eq!(
        with_verdict(&check(0, &format!("approx {rule}")), "ok"),
        ["regroup"]
    );
}

#[test]
fn a_rule_without_an_instance_never_passes() {
    let rules = "rule never: Relu(x) => x where rank(x) == 2, rank(x) == 3;
extern op acme.Opaque(x) -> (dtype(x), shape(x));
rule opaque: acme.Opaque(acme.Opaque(x)) => acme.Opaque(x);";
    let arguments = ["check", "my.rules", "--instances", "20"];
    snapshot(
        "check-untested",
        &Folder::new()
            .write("my.rules", rules)
            .transcript(1, &arguments),
    );
}

#[test]
fn a_graph_supplies_the_matches_that_cannot_be_generated() {
    let folder = Folder::new();
    let graph = "graph g(x: f32[10007]) -> (y) { y = Neg(Abs(Neg(x))); }";
    let rule = |right| format!("rule long: Abs(Neg(x)) => {right} where size(x) == 10007;");
    folder
        .write("g.graph", graph)
        .write("good.rules", rule("Abs(x)"))
        .write("bad.rules", rule("x"));
    assert_contains(
        &folder.transcript(1, &["check", "good.rules", "--instances", "20"]),
        "untested long",
    );
    let on_graph = |status, rules| {
        folder.transcript(
            status,
            &["check", rules, "--instances", "20", "--on", "g.graph"],
        )
    };
    assert_contains(&on_graph(0, "good.rules"), "ok       long (1 instance)");
    assert_contains(&on_graph(1, "bad.rules"), "wrong    long");
}

#[test]
fn the_seed_alone_decides_the_instances() {
    let folder = Folder::new();
    folder.write(
        "my.rules",
        "rule bad: AveragePool(Relu(x), ..w) => Relu(AveragePool(x, ..w));",
    );
    let run = |seed| folder.transcript(1, &["check", "my.rules", "--seed", seed]);
    assert_eq!(run("7"), run("7"));
    assert_ne!(run("7"), run("8"));
}

#[test]
fn only_the_rules_asked_for_are_checked() {
    let folder = Folder::new();
    folder.write("empty.rules", "use std;");
    folder.write(
        "my.rules",
        "use std; rule bad: Neg(x) => x; rule good: Neg(Neg(x)) => x;",
    );
    assert_contains(
        &folder.transcript(1, &["check", "my.rules"]),
        "rules: 1 ok, 1 wrong",
    );
    assert_contains(
        &folder.run(&["check", "my.rules", "--only", "good"]),
        "rules: 1 ok\n",
    );
    assert_contains(
        &folder.refusal(&["check", "my.rules", "--only", "god"]),
        "did you mean `good`?",
    );
    assert_contains(
        &folder.refusal(&["check", "empty.rules"]),
        "these files hold no rules",
    );
}
