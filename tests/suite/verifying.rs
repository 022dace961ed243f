//! `--verify`

use crate::command::{Folder, assert_contains, snapshot};

const GRAPH: &str = "graph g(x: f32[n, 3]) -> (same, y) {
    same = Neg(Neg(x));
    y = Tanh(Relu(Transpose(Transpose(x))));
}";

fn with_rules(rules: &str) -> Folder {
    let folder = Folder::new();
    folder.write("g.graph", GRAPH).write("my.rules", rules);
    folder
}

const VERIFY: [&str; 6] = [
    "g.graph",
    "--rules",
    "my.rules",
    "--verify",
    "-o",
    "out.graph",
];

#[test]
fn a_sound_result_is_verified_and_written() {
    let folder = with_rules("use std;");
    assert_contains(
        &folder.transcript(0, &VERIFY),
        "verified: the 2 outputs are unchanged",
    );
    assert!(folder.path("out.graph").exists());
}

#[test]
fn a_difference_names_the_output_and_the_rule_and_writes_nothing() {
    let folder = with_rules("use std;\nrule drop_relu: Tanh(Relu(x)) => Tanh(x);");
    folder.write("out.graph", "as it was");
    snapshot("verify-difference", &folder.transcript(1, &VERIFY));
    assert_eq!(folder.read("out.graph"), b"as it was");
}

#[test]
fn a_rule_that_only_prepares_the_way_is_not_blamed() {
    let folder =
        with_rules("rule spell_out: Relu(x) => Max(x, 0);\nrule drop_max: Max(x, 0) => x;");
    assert_contains(
        &folder.transcript(1, &VERIFY),
        "the rule responsible is `drop_max` (my.rules:2:1)",
    );
}

#[test]
fn the_inputs_given_are_the_ones_used() {
    let folder = with_rules("rule drop_relu: Relu(x) => x;");
    for (name, number, status) in [("positive.npz", "1.0", 0), ("negative.npz", "-1.0", 1)] {
        let source = format!("graph g() -> (x) {{ x = Expand({number}, [2, 3]); }}");
        folder
            .write("source.graph", source)
            .run(&["eval", "source.graph", "-o", name]);
        folder.transcript(status, &[&VERIFY[..], &["--inputs", name]].concat());
    }
}

#[test]
fn an_image_of_any_size_is_made_large_enough_for_its_strides() {
    let folder = with_rules("use std;");
    for sides in ["h, w", "?, ?"] {
        let pool = "MaxPool(x, kernel_shape = [32, 32], strides = [32, 32])";
        folder.write(
            "g.graph",
            format!("graph g(x: f32[n, 3, {sides}]) -> (y) {{ y = {pool}; }}"),
        );
        assert_contains(&folder.transcript(0, &VERIFY), "verified");
    }
}

#[test]
fn a_model_that_cannot_be_evaluated_is_not_verified() {
    let folder = with_rules("extern op acme.Opaque(x) -> (dtype(x), shape(x));");
    for (result, cause) in [
        ("acme.Opaque(x)", "acme.Opaque"),
        ("Sqrt(Sub(Neg(Abs(x)), 1.0))", "NaN"),
    ] {
        folder.write(
            "g.graph",
            format!("graph g(x: f32[2]) -> (y) {{ y = {result}; }}"),
        );
        let message = folder.refusal(&VERIFY);
        assert_contains(&message, "cannot verify");
        assert_contains(&message, cause);
        assert!(!folder.path("out.graph").exists());
    }
}

#[test]
fn a_new_shape_is_right_for_an_empty_tensor() {
    let folder = Folder::new();
    folder.write(
        "source.graph",
        "graph g() -> (x, like) { x = Expand(1.0, [1, 0, 1]); like = Expand(1.0, [0, 1]); }",
    );
    folder.run(&["eval", "source.graph", "-o", "empty.npz"]);
    folder.write(
        "my.rules",
        "always rule r: y @ Squeeze(x, ..) => Reshape(x, shape(y));",
    );
    for opset in [13, 14] {
        let graph =
            "graph g(x: f32[1, m, n], like: f32[m, n]) -> (y) { y = Squeeze(x, axes = [0]); }";
        folder.write("g.graph", format!("opset {opset}; {graph}"));
        let result = folder.run(&[
            "g.graph",
            "--rules",
            "my.rules",
            "--verify",
            "--inputs",
            "empty.npz",
        ]);
        assert_contains(
            &result,
            if opset < 14 {
                "Squeeze"
            } else {
                "allowzero = 1"
            },
        );
    }
}
