//! `--explain` and `--report`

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
    let report: serde_json::Value = serde_json::from_slice(&folder.read("report.json")).unwrap();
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
