//! `rewrite inspect`

use serde_json::{Value, json};
use tensor_rewrite::{Graph, Inspection, Optimizer, RuleSet};

use crate::command::{Folder, assert_contains, numbered, repository, snapshot};

const MODEL: &str = r#"opset 17;
graph g(x: f32[n, 64], shift: f32[8] = 1, c: bool) -> (y, labels) {
    const w: f16[64, 8] = 0.5;
    const labels: string[2] = ["cat", "horse"];
    const unread: f32[100] = 1;
    h = Add(Relu(MatMul(x, Cast(w, to = f32))), shift);
    y = If(c,
        then_branch = graph() -> (t) { t = Relu(h); },
        else_branch = graph() -> (e) { e = Mul(h, 2); },
    );
}"#;

fn inspected(folder: &Folder, arguments: &[&str]) -> Value {
    serde_json::from_str(&folder.run(&[&["inspect", "--json"], arguments].concat())).unwrap()
}

#[test]
fn the_screen_and_the_json_describe_a_model() {
    let folder = Folder::new();
    folder.write("g.graph", MODEL);
    snapshot("inspect-screen", &folder.run(&["inspect", "g.graph"]));
    let json = inspected(&folder, &["g.graph"]);
    let shift = json!({"name": "shift", "type": "f32[8]", "has_default": true});
    assert_eq!(
        (&json["inputs"][1], &json["opsets"]),
        (&shift, &json!({"ai.onnx": 17}))
    );
    let by_type = json!({
        "f16": {"count": 1, "bytes": 1024},
        "f32": {"count": 2, "bytes": 36},
        "string": {"count": 1, "bytes": 8},
    });
    assert_eq!(json["weights"]["by_type"], by_type);
    let counts = [
        &json["weights"]["inputs"],
        &json["subgraphs"],
        &json["by_operator"]["Relu"]["count"],
    ];
    assert_eq!(counts, [1, 2, 2]);
}

#[test]
fn sizes_and_a_target_decide_the_costs() {
    let folder = Folder::new();
    folder.write("g.graph", MODEL);
    folder.write(
        "t.rules",
        "target slow { cost MatMul(x, w) = 1e6 * shape(x)[0]; }",
    );
    for size in [["--dim", "n=7"], ["--input-shape", "x=7,64"]] {
        let options = ["g.graph", "--rules", "t.rules", "--target", "slow"];
        let json = inspected(&folder, &[&options[..], &size].concat());
        assert_eq!(json["by_operator"]["MatMul"]["cost"], 7_000_000);
        assert_eq!(json["outputs"][0]["type"], "f32[7, 8]");
    }
    assert_contains(
        &folder.refusal(&["inspect", "g.graph", "--target", "slow"]),
        "unknown target",
    );
}

#[test]
fn the_totals_are_those_of_a_report() {
    let rules = RuleSet::standard().unwrap();
    for name in [
        "examples/layout.graph",
        "rules/specimens.graph",
        "tests/text/functions.graph",
    ] {
        let graph = Graph::load(repository(name), &rules).unwrap();
        let (result, report) = Optimizer::new(&rules).optimize(graph.clone()).unwrap();
        for (graph, totals) in [(graph, report.before), (result, report.after)] {
            let own = Inspection::new(&graph, &rules, None).unwrap();
            assert_eq!(
                (own.operators, own.cost),
                (totals.operators, totals.cost),
                "{name}"
            );
        }
    }
}

#[test]
fn long_lists_and_strange_names_stay_on_one_screen() {
    let name = format!(r"`\x1b[2J\n模型{}#`", "long".repeat(50));
    let inputs = numbered(&format!("{name}: f32[`\\x07`], "), 60);
    let nodes = numbered(&format!("y# = acme.Op#({name});"), 60);
    let outputs = numbered("y#, ", 60);
    let folder = Folder::new();
    folder.write(
        "g.graph",
        format!("opset acme 1; graph g({inputs}) -> ({outputs}) {{ {nodes} }}"),
    );
    let screen = folder.run(&["inspect", "g.graph"]);
    assert!(screen.lines().count() <= 30, "{screen}");
    for line in screen.lines() {
        assert!(
            line.chars().count() <= 100 && !line.contains(char::is_control),
            "{line:?}"
        );
    }
    assert_contains(&screen, "and 56 more");
    let json = inspected(&folder, &["g.graph"]);
    assert_eq!(json["by_operator"].as_object().unwrap().len(), 60);
    assert!(
        json["inputs"][59]["name"]
            .as_str()
            .unwrap()
            .starts_with("\x1b[2J\n模型")
    );
}
