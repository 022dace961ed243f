//! `--opset`, downwards.

use crate::command::{Folder, assert_contains};

fn holding(opset: i64, graph: &str) -> Folder {
    let folder = Folder::new();
    folder.write("g.graph", format!("opset {opset}; {graph}"));
    folder
}

/// The verified result, as it reads after a trip through ONNX.
fn lowered(from: i64, graph: &str, to: &str) -> String {
    let folder = holding(from, graph);
    folder.run(&["g.graph", "--opset", to, "--verify", "-o", "out.onnx"]);
    let result = folder.run(&["convert", "out.onnx"]);
    assert!(result.starts_with(&format!("opset {to};")), "{result}");
    result
}

fn refusal(from: i64, graph: &str, to: &str) -> String {
    holding(from, graph).refusal(&["g.graph", "--opset", to])
}

#[test]
fn newer_operators_are_spelled_out_and_operands_become_attributes() {
    let graph = "graph g(x: f32[n, 4], s: f32[4]) -> (y) { y = ReduceSum(Gelu(LayerNormalization(x, s)), [1]); }";
    let result = lowered(21, graph, "11");
    assert_contains(&result, "Erf(");
    assert_contains(&result, "axes = [1]");
    assert!(!result.contains("LayerNormalization("), "{result}");
    assert_contains(&lowered(21, graph, "17"), "LayerNormalization(");
}

#[test]
fn an_operand_that_is_left_out_takes_no_position() {
    let result = lowered(
        21,
        "graph g(x: f32[2, 3]) -> (y) { y = ReduceL1(x, _); }",
        "11",
    );
    assert_contains(&result, "ReduceL1(x)");
}

#[test]
fn a_default_that_differs_is_written_out() {
    let result = lowered(
        21,
        "graph g(x: f32[2, 3, 4]) -> (y) { y = Softmax(x); }",
        "11",
    );
    assert_contains(&result, "Softmax(x, axis = -1)");
}

#[test]
fn a_call_needs_no_slot_that_its_normal_form_does_without() {
    let padded = "graph g(x: f32[n, 3]) -> (y) { y = Pad(x, [1, 2], axes = [1]); }";
    assert_contains(&lowered(21, padded, "11"), "[0, 1, 0, 2]");
    let split =
        "graph g(x: f32[n, 5]) -> (a, b) { a, b = Split(Abs(x), axis = 1, num_outputs = 2); }";
    assert_contains(&lowered(21, split, "11"), "split = [3, 2]");
}

#[test]
fn subgraphs_are_lowered_too() {
    let graph = "graph g(x: f32[4], c: bool) -> (y) {
        y = If(c, then_branch = graph() -> (t) { t = HardSwish(x); }, else_branch = graph() -> (e) { e = Neg(x); });
    }";
    assert!(!lowered(21, graph, "11").contains("HardSwish("));
}

#[test]
fn a_last_window_that_older_inference_would_count_is_not_left_to_it() {
    let graph = "graph g(x: f32[1, 1, 2, 2]) -> (y) { y = MaxPool(x, kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1); }";
    assert!(!lowered(22, graph, "11").contains("ceil_mode = 1"));
}

#[test]
fn what_only_a_newer_opset_can_do_is_refused() {
    for (graph, cause) in [
        (
            "(x: f32[n]) -> (a, b) { a, b = Split(x, num_outputs = 2); }",
            "Split can do this only from opset 18 on",
        ),
        (
            "(x: f32[2], k: f32[2]) -> (y) { y = Mod(x, k); }",
            "Mod can do this only from opset 28 on",
        ),
        (
            "(x: f32[2, 3], a: i64[1]) -> (y) { y = ReduceSum(x, a); }",
            "so it must be a constant",
        ),
    ] {
        assert_contains(&refusal(28, &format!("graph g{graph}"), "11"), cause);
    }
}

#[test]
fn a_spelling_for_which_the_runtime_has_no_kernel_is_passed_over() {
    let graph = |ty: &str| format!("graph g(a: {ty}[n], b: {ty}[n]) -> (y) {{ y = Max(a, b); }}");
    assert_contains(&lowered(21, &graph("i32"), "11"), "Where(");
    assert!(!lowered(21, &graph("u64"), "11").contains("Where("));
    // From opset 16 on, the runtime has this operator's body to fall back on.
    let leaky = "graph g(x: f64[2]) -> (y) { y = LeakyRelu(x); }";
    assert!(!lowered(21, leaky, "11").contains("LeakyRelu("));
}

#[test]
fn a_refusal_lists_every_obstacle() {
    let graph = "graph g(x: f32[1, 1, 2, 2], at: f32[1, 2, 2, 2], k: i32[2]) -> (a, b, c) {
        a = GridSample(x, at);
        b = GridSample(Neg(x), at);
        c = BitwiseNot(k);
    }";
    let message = refusal(21, graph, "13");
    assert_contains(&message, "3 nodes keep the model from opset 13");
    for part in [
        "opset 13 has no GridSample",
        "GridSample `a`",
        "GridSample `b`",
        "BitwiseNot `c`",
    ] {
        assert_contains(&message, part);
    }
    assert_contains(&refusal(21, graph, "10"), "the limit is 11");
}

#[test]
fn the_summary_says_when_an_opset_is_too_old_to_know() {
    let folder = holding(6, "graph g(x: f32[2]) -> (y) { y = Neg(Neg(x)); }");
    assert_contains(
        &folder.transcript(0, &["g.graph"]),
        "opset 6 is too old for its operators to be known",
    );
}
