//! `rewrite check`

use crate::command::{Folder, assert_contains, repository, snapshot};

/// The names on the lines that begin with a verdict.
pub fn with_verdict<'l>(listing: &'l str, verdict: &str) -> Vec<&'l str> {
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

/// The names of the rules in a file of the repository.
fn names_in(path: &str) -> Vec<String> {
    let text = std::fs::read_to_string(path).unwrap();
    let rules = text.lines().map(|line| line.trim_start_matches("approx "));
    let names = rules.filter_map(|line| line.strip_prefix("rule ")?.split(':').next());
    names.map(str::to_owned).collect()
}

/// Checks a file of wrong rules, and runs each counterexample as it is printed.
#[track_caller]
fn assert_all_refuted(path: &str, least: usize) {
    let (folder, path) = (Folder::new(), repository(path));
    let (listing, names) = (folder.transcript(1, &["check", &path]), names_in(&path));
    let caught = with_verdict(&listing, "wrong");
    let missed = names.iter().filter(|name| !caught.contains(&name.as_str()));
    assert_eq!(Vec::from_iter(missed), [""; 0], "these were missed");
    let reports: Vec<_> = listing.split("\nerror: rule ").skip(1).collect();
    assert!(reports.len() == names.len() && names.len() >= least);
    for report in reports {
        assert_runs_as_printed(&folder, &path, report);
    }
}

#[track_caller]
fn assert_runs_as_printed(folder: &Folder, rules: &str, report: &str) {
    let text = &report[report.find("\nopset ").expect(report)..];
    let text = text.split("\nrules: ").next().unwrap();
    folder.write("it.graph", text);
    let eval = ["eval", "it.graph", "--reference", "--rules", rules];
    if report.contains("the right side cannot be evaluated") {
        folder.refusal(&eval);
        return;
    }
    let printed = text.lines().filter_map(|line| line.strip_prefix("// "));
    let evaluated = folder.run(&eval);
    assert_eq!(
        Vec::from_iter(evaluated.lines()),
        Vec::from_iter(printed),
        "{report}"
    );
}

#[test]
fn every_built_in_rule_holds() {
    let listing = Folder::new().run(&["check", &repository("rules")]);
    assert!(with_verdict(&listing, "ok").len() > 100, "{listing}");
}

#[test]
fn unsound_rules_are_caught_by_counterexamples_that_run() {
    assert_all_refuted("tests/checking/unsound.rules", 70);
}

#[test]
fn so_are_rules_that_hold_only_on_ordinary_tensors() {
    assert_all_refuted("tests/checking/extreme.rules", 28);
}

#[test]
fn textbook_definitions_are_not_accused() {
    let path = repository("tests/checking/sound.rules");
    let listing = Folder::new().run(&["check", &path]);
    assert_eq!(with_verdict(&listing, "ok").len(), names_in(&path).len());
}

#[test]
fn the_rounding_of_a_folded_right_side_is_no_fault() {
    // The mean of each row rounds, and its two elements are too close for that not to show.
    let graph = "graph g() -> (y) {
        const x: f32[4, 2] = [1.0001, 1.0104, 7.013, 7.0201, -3.3001, -3.2904, 5.1203, 5.1301];
        y = LayerNormalization(x, [-2.0, 3.0], [-1.0, -2.0]);
    }";
    let rules = repository("tests/checking/sound.rules");
    let only = ["--only", "layer_norm_parts", "--instances", "1"];
    let folder = Folder::new();
    folder.write("g.graph", graph);
    let listing = folder.run(&[&["check", &rules, "--on", "g.graph"], &only[..]].concat());
    assert_eq!(with_verdict(&listing, "ok"), ["layer_norm_parts"]);
}

#[test]
fn verifying_a_counterexample_shows_the_fault() {
    let declared = "op acme.Twice(x) = Add(x, x);";
    for rule in [
        "approx rule bad: Softplus(x) => Log(Add(Exp(x), 1)) where dtype(x) == f32;",
        "rule bad: Max(Abs(x), 0) => Abs(x) where dtype(x) == i32;",
        "rule bad: ArgMax(x, ..r) => Cast(Cast(ArgMin(Neg(x), ..r), to = u8), to = i64) where dtype(x) == f32;",
        "rule bad: acme.Twice(x) => Mul(x, x);",
        "rule bad: Relu(x) => x;",
    ] {
        let folder = Folder::new();
        folder.write("my.rules", format!("{declared}\n{rule}"));
        let report = folder.transcript(1, &["check", "my.rules"]);
        assert_runs_as_printed(&folder, "my.rules", &report);
        assert_contains(
            &folder.transcript(1, &["it.graph", "--rules", "my.rules", "--verify"]),
            "the rule responsible is `bad`",
        );
    }
}

#[test]
fn an_approximation_is_held_to_its_tolerance() {
    for (marker, status) in [("approx(2e-3)", 0), ("approx(1e-6)", 1), ("approx", 1)] {
        let rule = format!("{marker} rule g: Gelu(x) => Gelu(x, approximate = \"tanh\");");
        let verdict = if status == 0 { "ok" } else { "wrong" };
        assert_eq!(with_verdict(&check(status, &rule), verdict), ["g"]);
    }
    let overflows = "approx(0.1) rule g: Softplus(x) => Log(Add(Exp(x), 1)) where dtype(x) == f32;";
    assert_contains(&check(1, overflows), "became inf");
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
        count.unwrap() / 400
    };
    assert_eq!([instances("=>"), instances("<=>")], [1, 2]);
}

#[test]
fn rounding_alone_fails_until_the_rule_says_approx() {
    let rule = "rule regroup: Add(Add(a, b), c) => Add(a, Add(b, c));";
    let listing = check(1, rule);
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
    let graph = "graph g(x: f32[100003]) -> (y) { y = Neg(Abs(Neg(x))); }";
    let rule = |right| format!("rule long: Abs(Neg(x)) => {right} where size(x) == 100003;");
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
    let refutation = on_graph(1, "bad.rules");
    assert_contains(&refutation, "wrong    long");
    assert_contains(&refutation, "too large to print");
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
