//! `rewrite plan`, `rewrite eval --plan`, and the syntax of layouts.

use crate::command::{Folder, assert_contains, snapshot};

const GRAPH: &str = "graph g(a: f32[n, 2, 4, 5], b: f32[n, 3, 4, 5] {layout = NHWC, scale = 8}) -> (y {layout = NHWC}) {
    const k: f32[1, 1, 4, 5] = 0.5;
    pooled = MaxPool(a, kernel_shape = [3, 3], pads = [1, 1, 1, 1]);
    active = Relu(b);
    joined = Concat(pooled, active, k, axis = 1);
    y = AveragePool(joined, kernel_shape = [2, 2]);
}";

fn with_graph(text: &str) -> Folder {
    let folder = Folder::new();
    folder.write("m.graph", text);
    folder
}

#[test]
fn a_plan_is_a_table_or_json() {
    let folder = with_graph(GRAPH);
    let arguments = ["plan", "m.graph", "--target", "vpu", "--dim", "n=1"];
    let table = folder.run(&arguments);
    snapshot("plan-table", &table);
    let plan: serde_json::Value =
        serde_json::from_str(&folder.run(&[&arguments[..], &["--json"]].concat())).unwrap();
    assert_eq!(plan["copied_bytes"], 80);
    assert_contains(
        &table,
        &format!(
            "an arena of {} bytes for at most {} live",
            plan["arena_bytes"], plan["peak_live_bytes"]
        ),
    );
    let concat = plan["steps"]
        .as_array()
        .unwrap()
        .iter()
        .find(|step| step["action"] == "concat")
        .unwrap();
    let joined = &plan["tensors"][concat["writes"][0].as_u64().unwrap() as usize];
    assert_eq!(
        [&concat["dimension"], &joined["name"], &joined["layout"]],
        ["C", "joined", "NCHW"]
    );
}

#[test]
fn running_a_plan_agrees_with_plain_evaluation() {
    let folder = with_graph(GRAPH);
    folder.run(&["eval", "m.graph", "--dim", "n=1", "-o", "plain.npz"]);
    for target in ["cpu", "vpu"] {
        folder.run(&[
            "eval",
            "m.graph",
            "--dim",
            "n=1",
            "--plan",
            "--target",
            target,
            "-o",
            "planned.npz",
        ]);
        assert_eq!(folder.read("planned.npz"), folder.read("plain.npz"));
    }
}

#[test]
fn storage_survives_printing_and_optimizing() {
    let header = "(x: f32[2, 3] {layout = CN, strides = [4, 16], scale = 0.5}) -> (y {layout = CN}, z {strides = [16, 4]})";
    let folder = with_graph(&format!(
        "graph g{header} {{ y = Relu(Relu(x)); z = Transpose(Transpose(x)); }}"
    ));
    assert_contains(&folder.run(&["convert", "m.graph"]), header);
    assert_contains(&folder.run(&["m.graph"]), header);
}

#[test]
fn names_stay_text_in_the_drawing_and_the_table() {
    let folder =
        with_graph("graph g(`<script>&\\x1b`: f32[4]) -> (y) { y = Relu(`<script>&\\x1b`); }");
    assert_contains(
        &folder.run(&["plan", "m.graph", "-o", "arena.svg"]),
        "<script>&\\u{1b}",
    );
    let drawing = String::from_utf8(folder.read("arena.svg")).unwrap();
    assert_contains(&drawing, ">&lt;script&gt;&amp;\\u{1b}</text>");
    assert!(!drawing.contains("<script"));
    assert_contains(
        &folder.refusal(&["plan", "m.graph", "-o", "m.graph"]),
        "must end in .svg",
    );
}

#[test]
fn what_cannot_be_planned_is_refused() {
    let cases = [
        ("x: f32[n, 2]", "Relu(x)", "`--dim n=1`"),
        ("x: f32[?, 2]", "Relu(x)", "`--input-shape x="),
        ("x: f32[2]", "NonZero(x)", "static shapes, and `y` is"),
        ("x: string[2]", "Identity(x)", "whole bytes"),
        ("x: sequence(f32[2])", "Identity(x)", "only tensors"),
        ("x: f32[4294967296, 4294967296]", "Relu(x)", "too large"),
        (
            "x: f32[2, 2] {strides = [4, 4]}",
            "Relu(x)",
            "the compact ones are [8, 4]",
        ),
        (
            "x: f32[2, 2] {strides = [10, 4]}",
            "Relu(x)",
            "cannot have the strides",
        ),
        (
            "x: f32[2, 2] {strides = [18446744073709551612, 4]}",
            "Relu(x)",
            "cannot have the strides",
        ),
        ("x: f32[2, 2] {strides = [4]}", "Relu(x)", "for each axis"),
        (
            "x: f32[2, 2] {layout = NCHW}",
            "Relu(x)",
            "does not have the rank",
        ),
        ("x: f32[2, 2] {layout = NN}", "Relu(x)", "not an order"),
        ("x: f32[2] {scael = 2}", "Relu(x)", "did you mean `scale`?"),
        ("x: f32[2] {scale = 0}", "Relu(x)", "positive and finite"),
        ("x: f32[2] {scale = 2, scale = 4}", "Relu(x)", "given twice"),
        ("x: i32[2] {scale = 2}", "Relu(x)", "only floats"),
        (
            "c: bool",
            "If(c, then_branch = graph() -> (t {layout = C}) { t = Not(c); }, else_branch = graph() -> (c) {})",
            "only the main graph's",
        ),
    ];
    for (input, call, message) in cases {
        let folder = with_graph(&format!("graph g({input}) -> (y) {{ y = {call}; }}"));
        assert_contains(&folder.refusal(&["plan", "m.graph"]), message);
    }
}

#[test]
fn mistakes_in_a_layout_line_are_named() {
    let cases = [
        ("layuot Relu = any;", "did you mean `layout`?"),
        ("layout Relu = NCWW;", "not an order"),
        (
            "layout Relu = NC(H = compact);",
            "not one of the dimensions NC",
        ),
        (
            "layout Relu = NC(C = any, C = compact);",
            "already has a constraint",
        ),
        (
            "layout Relu = any(any, compact);",
            "already have a constraint",
        ),
        ("layout Relu = NC(C = aligned(12));", "a power of two"),
        ("layout Relu = NC(C = aligned);", "`aligned(BYTES)`"),
        ("layout Rleu = any;", "did you mean `Relu`?"),
    ];
    let folder = with_graph("graph g() -> () {}");
    for (line, message) in cases {
        folder.write("t.rules", format!("target t {{ {line} }}"));
        let refusal = folder.refusal(&["plan", "m.graph", "--rules", "t.rules", "--target", "t"]);
        assert_contains(&refusal, message);
        assert_contains(&refusal, "t.rules:1:");
    }
}
