//! `--explain` and `--report`

use serde_json::{Value, json};

use crate::command::{Folder, assert_contains, snapshot};

const GRAPH: &str = "target flat;
opset 13;

graph g(x: f32[n, 4, 8, 8], k: f32[1]) -> (y, z, w) {
    there = Transpose(x, perm = [0, 2, 3, 1]);
    back = Transpose(there, perm = [0, 3, 1, 2]);
    y = Relu(back);
    dead = Exp(x);
    gate = Sigmoid(x);
    twin = Sigmoid(x);
    z = Mul(Mul(x, gate), Add(twin, Add(1.0, 2.0)));
    pool = MaxPool(Mul(x, k), kernel_shape = [2, 2], strides = [2, 2]);
    w = GlobalAveragePool(pool);
}";

/// A rule for each way not to apply, and a target whose costs are easy to follow.
const RULES: &str = "\
rule fuse: Transpose(Transpose(x, perm = p), perm = q) => Transpose(x, perm = p[q]);
rule identity: Transpose(x, perm = p) => x where p == range(rank(x));
rule operator: MaxPool(Relu(x), ..window) => Relu(MaxPool(x, ..window));
rule attribute: MaxPool(x, kernel_shape = [2, 2]) => x;
rule second_root: GlobalAveragePool(x), GlobalMaxPool(x) => fused.GlobalAvgMaxPool(x);
rule untrue: Relu(x) => x where rank(x) == 2;
rule unprovable: Relu(x) => x where shape(x)[0] == 1;
rule shrinks: GlobalAveragePool(x) => x;
rule too_new: Relu(x) => HardSwish(x);
rule lacking: Relu(x) => Elu(x, alpha = 0.0);
rule costly: Relu(x) => Max(Max(x, 0), 0);
rule shared: Mul(x, Sigmoid(x)) => acme.Gate(x);
rule unfused: GlobalAveragePool(MaxPool(x, ..pool)) => acme.Pools(x, ..pool);
rule absent: Conv(x, w) => Conv(x, w, group = 1);
approx rule left_out: Exp(Log(x)) => x;

op acme.Gate(x) = Mul(x, Sigmoid(x));
op acme.Pools(x, ..pool) = GlobalAveragePool(MaxPool(x, ..pool));
family Any = Add | Exp | GlobalAveragePool | Max | MaxPool | Mul | Relu | Sigmoid | Transpose;
target flat {
    lacks Elu;
    cost Any(..) = 100000;
    cost acme.Gate(..) | acme.Pools(..) = 150000;
    fuses GlobalAveragePool(MaxPool(..));
    fuses Mul(x, Sigmoid(x));
}";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("g.graph", GRAPH).write("my.rules", RULES);
    folder
}

fn optimize(folder: &Folder, status: i32, options: &[&str]) -> String {
    let common = [
        "g.graph",
        "--rules",
        "my.rules",
        "--exact",
        "-o",
        "out.graph",
    ];
    folder.transcript(status, &[&common, options].concat())
}

#[test]
fn each_change_has_its_rules_and_its_saving() {
    snapshot("explain-changes", &optimize(&folder(), 0, &["--explain"]));
}

#[test]
fn each_obstacle_is_named_and_pointed_at() {
    let folder = folder();
    let rules = RULES
        .lines()
        .filter_map(|line| line.split_once("rule ")?.1.split(':').next());
    let explain = |rule| optimize(&folder, 0, &["--quiet", "--explain", rule]);
    snapshot("explain-obstacles", &rules.map(explain).collect::<String>());
}

#[test]
fn the_report_holds_the_same_as_json() {
    let folder = folder();
    optimize(
        &folder,
        0,
        &[
            "--skip",
            "operator,attribute,second_root,untrue,unprovable,shrinks,too_new,lacking,unfused,absent",
            "--explain",
            "costly",
            "--report",
            "report.json",
        ],
    );
    snapshot(
        "explain-report",
        &String::from_utf8(folder.read("report.json")).unwrap(),
    );
}

#[test]
fn the_savings_add_up_to_the_fall_in_cost() {
    let folder = folder();
    optimize(&folder, 0, &["--report", "report.json"]);
    let report: Value = serde_json::from_slice(&folder.read("report.json")).unwrap();
    let cost = |when: &str| report[when]["cost"].as_i64().unwrap();
    let changes = report["changes"].as_array().unwrap().iter();
    let saved: i64 = changes
        .map(|change| change["saved"].as_i64().unwrap())
        .sum();
    assert_eq!(saved, cost("before") - cost("after"));
}

#[test]
fn nodes_without_names_are_told_apart() {
    let folder = folder();
    folder.write(
        "g.graph",
        "graph g(x: f32[2]) -> (y) { y = Neg(Add(Relu(Exp(x)), Relu(Neg(x)))); }",
    );
    assert_contains(
        &optimize(&folder, 0, &["--explain", "untrue"]),
        "0 of the 2 nodes",
    );
}

#[test]
fn slips_are_refused() {
    let folder = folder();
    for (options, message) in [
        (["--explain", "costy"], "did you mean `costly`?"),
        (["--explain", "fold"], "`fold` is not a rule"),
        (["--report", "g.graph"], "must end in .json"),
    ] {
        assert_contains(&optimize(&folder, 2, &options), message);
    }
    assert_eq!(folder.read("g.graph"), GRAPH.as_bytes());
}

#[test]
fn the_model_may_follow_a_bare_explain() {
    let output = folder().transcript(0, &["--rules", "my.rules", "--explain", "g.graph"]);
    assert_contains(&output, "- dead = Exp(x)");
}

/// The report of a run with these rules, which explains the rule `r`.
fn report(rules: &str, graph: &str) -> Value {
    let folder = Folder::new();
    folder.write("g.graph", graph).write("my.rules", rules);
    let options = [
        "--rules",
        "my.rules",
        "--explain",
        "r",
        "--report",
        "r.json",
    ];
    folder.run(&[&["g.graph"], &options[..]].concat());
    serde_json::from_slice(&folder.read("r.json")).unwrap()
}

/// What became of the rule `r` at the node that computes `y`.
fn outcome(rules: &str, graph: &str) -> Value {
    let report = report(rules, graph);
    let mut candidates = report["explanation"]["candidates"]
        .as_array()
        .unwrap()
        .iter();
    let at_y = candidates.find(|own| own["node"].as_str().unwrap().ends_with("`y`"));
    at_y.unwrap().clone()
}

fn reason(rules: &str, graph: &str) -> String {
    outcome(rules, graph)["reason"].as_str().unwrap().to_owned()
}

#[test]
fn a_node_is_shown_as_rules_see_it() {
    for (left, call, form) in [
        (
            "Relu(Slice(x, [1], [3], axes = [1]))",
            "Relu(Slice(x, [1], [3], axes = [-1]))",
            "Relu(Slice(x, [0, 1], [4, 3], steps = [1, 1]))",
        ),
        (
            "Softmax(x, axis = 0)",
            "Softmax(Exp(x))",
            "Softmax(%2, axis = 1)",
        ),
        (
            "Concat(Relu(x), x, axis = 0)",
            "Concat(Relu(x), Mul(x, 2.0), x, axis = -1)",
            "Concat(Relu(x), %4, x, axis = 1)",
        ),
        (
            "EyeLike(x, dtype = f32)",
            "EyeLike(x, dtype = f16)",
            "EyeLike(x, dtype = f16, k = 0)",
        ),
    ] {
        let rules = format!("rule r: {left} => x;");
        let graph = format!("graph g(x: f32[4, 5]) -> (y) {{ y = {call}; }}");
        assert_eq!(outcome(&rules, &graph)["normal_form"], form);
    }
}

#[test]
fn only_a_reader_that_is_in_the_result_and_outside_the_match_is_blamed() {
    let rules = "op acme.Gate(x) = Mul(x, Sigmoid(x));
        rule r: Mul(x, Sigmoid(x)) => acme.Gate(x);
        target t { cost acme.Gate(..) = 30000; not fuses _; }";
    let blame = |outputs: &str, other: &str| {
        let graph = format!(
            "target t; graph g(x: f32[4]) -> ({outputs}) {{ s = Sigmoid(x); y = Mul(x, s); {other} }}"
        );
        let reason = reason(rules, &graph);
        reason
            .split_once(", but the matched Sigmoid ")
            .map(|parts| parts.1.to_owned())
    };
    let reads = |reader: &str| Some(format!("would remain, as {reader} `z` reads it too"));
    assert_eq!(blame("y, z", "z = Exp(s);"), reads("Exp"));
    assert_eq!(
        blame("y, z", "z = Concat(s, x, axis = 0);"),
        reads("Concat")
    );
    assert_eq!(blame("y, s", "").unwrap(), "is an output and would remain");
    assert_eq!(blame("y", "z = Exp(s);"), None);

    // Another rule has given a call inside the match a new form, which reads the matched Sqrt.
    let rules = "use std;
        op acme.Norm(x, g) = Mul(Div(x, Sqrt(x)), g);
        approx rule r: Mul(g, Mul(x, Reciprocal(Sqrt(x)))) => acme.Norm(x, g);
        target t { cost acme.Norm(..) = 1e9; }";
    let graph = "target t;
        graph g(x: f32[4], s: f32[4]) -> (y) { y = Mul(s, Mul(x, Reciprocal(Sqrt(x)))); }";
    let reason = reason(rules, graph);
    assert!(reason.ends_with("the right side 1000000000"), "{reason}");
}

#[test]
fn pruning_a_limit_and_a_right_side_that_is_there_are_told_apart() {
    let graph = "graph g(x: f32[2]) -> (y) { y = Neg(Neg(Abs(x))); }";
    let many = |name, op| format!("rule {name}: Neg(x) => {op}(x, k) where some k in range(16);");
    let crowd = many("a", "Max") + &many("b", "Min") + &many("c", "Add");
    for (rules, verdict, reason) in [
        (
            "rule a: Neg(Neg(x)) => x; rule r: Neg(Neg(x)) => Neg(Neg(Relu(x)));",
            "pruned",
            "the matched Neg has been shown to be needless",
        ),
        (
            &(crowd + "rule r: Neg(x) => Exp(x);"),
            "limit",
            "the search reached its limit on forms, which `--effort` raises",
        ),
        (
            "rule a: Neg(x) => Sub(0, x); rule r: Neg(x) => Sub(0, x);",
            "cost",
            "the rule `a` gave the same right side first, which lost",
        ),
        (
            "rule r: Neg(x) => Neg(x);",
            "cost",
            "the right side is what the graph has already",
        ),
    ] {
        let found = outcome(rules, graph);
        assert_eq!(
            json!([found["verdict"], found["reason"]]),
            json!([verdict, reason])
        );
    }
}

#[test]
fn the_summary_counts_applications_and_not_changes() {
    let folder = Folder::new();
    let graph = "graph g(x: f32[2, 3]) -> (y) {
        unused = Exp(Exp(x));
        a = Transpose(Relu(Transpose(x)));
        b = Transpose(Tanh(Transpose(a)));
        c = Transpose(Sin(Transpose(b)));
        y = Add(c, Exp(Neg(Sqrt(Cos(0.5)))));
    }";
    let rules = "family F = Relu | Sin | Tanh; rule r: Transpose(F(Transpose(x))) => F(x);";
    folder.write("g.graph", graph).write("my.rules", rules);
    let summary = folder.transcript(0, &["g.graph", "--rules", "my.rules"]);
    assert_contains(&summary, "rules used: fold (4), r (3), remove dead (2)\n");

    let rules = "approx rule r: Mul(Mul(x, a), b) => Mul(x, Mul(a, b)) where is_const([a, b]);";
    let graph = "graph g(x: f32[2]) -> (y) { y = Mul(Mul(Mul(Mul(x, 2.0), 3.0), 5.0), 7.0); }";
    let used = &report(rules, graph)["rules"][0];
    assert_eq!(
        json!([used["applications"], used["changes"]]),
        json!([3, 1])
    );
}

#[test]
fn the_fuses_line_that_beat_a_rule_is_named() {
    let rules = "rule r: Neg(x) => Sub(0, x);
        target t {
            cost Abs(..) | Exp(..) | Sub(..) = 100000;
            cost Neg(..) = 110000;
            fuses Exp(Abs(_));
            fuses (Abs(Neg(x))) where rank(x) == 1;
        }";
    let graph = "target t; graph g(x: f32[2]) -> (z) { y = Neg(x); z = Abs(y); }";
    let found = outcome(rules, graph);
    let position = json!({"file": "my.rules", "line": 6, "column": 13});
    let text = "fuses (Abs(Neg(x))) where rank(x) == 1;";
    assert_eq!(found["fuses"], json!({"text": text, "position": position}));
    assert_eq!(
        found["reason"],
        "the left side costs 110000 and the right side 100000, while the calls fused with it would cost 95000 more"
    );
    // A right side that is dearer anyway was not beaten by the line.
    let dearer = rules.replace("110000", "90000");
    assert_eq!(outcome(&dearer, graph)["fuses"], Value::Null);
}

#[test]
fn an_inherited_fuses_line_is_shown_in_its_own_file() {
    let folder = Folder::new();
    let rules =
        "approx rule halve: Mul(Mul(x, 0.5), Add(t, 1.0)) => Mul(x, Mean(t, 1.0)); target t {}";
    let graph = "target t; graph g(x: f32[8, 64]) -> (y) {
        y = Mul(Mul(x, 0.5), Add(Tanh(Mul(Add(x, Mul(Pow(x, 3.0), 0.044715)), 0.7978846)), 1.0));
    }";
    folder.write("g.graph", graph).write("my.rules", rules);
    let output = folder.transcript(0, &["g.graph", "--rules", "my.rules", "--explain", "halve"]);
    let (_, help) = output.split_once("help: this line of the target").unwrap();
    assert_contains(help, "std.targets:");
    assert_contains(help, "fuses ");
}

#[test]
fn an_infinite_cost_reads_inf() {
    let folder = Folder::new();
    let rules = "use std; target npu { cost y @ Transpose(..) = inf where rank(y) > 2; }
        rule flip: Transpose(x, perm = p) => Transpose(Neg(Neg(x)), perm = p);";
    let graph = "graph g(x: f32[2, 3, 4]) -> (y, z) { y = Transpose(Transpose(x)); z = Transpose(Abs(x)); }";
    folder.write("npu.rules", rules).write("g.graph", graph);
    let run = [
        "g.graph",
        "--rules",
        "npu.rules",
        "--target",
        "npu",
        "--report",
        "r.html",
    ];
    let mut printed = folder.transcript(0, &[&run[..], &["--explain"]].concat());
    printed += &folder.transcript(0, &[&run[..], &["--explain", "flip"]].concat());
    for part in [
        "cost on npu     inf     inf\n",
        "saves inf\n",
        "the left side costs inf",
    ] {
        assert_contains(&printed, part);
    }
    printed += &String::from_utf8(folder.read("r.html")).unwrap();
    assert!(
        !printed.contains("1844674407") && !printed.contains("9223372036"),
        "{printed}"
    );
}
