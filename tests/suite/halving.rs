//! `--dtype f16`.

use crate::command::{Folder, assert_contains};

/// A matrix `w` of 32 by 32 numbers within ±0.25 times `scale`, few of which `f16` holds exactly.
fn weights(scale: f64) -> String {
    let mut random = fastrand::Rng::with_seed(0);
    let mut row = |_| {
        let numbers = (0..32).map(|_| format!("{:e}", (random.f64() - 0.5) * 0.5 * scale));
        Vec::from_iter(numbers).join(", ")
    };
    format!(
        "const w: f32[32, 32] = [{}];",
        Vec::from_iter((0..32).map(&mut row)).join(", ")
    )
}

fn holding(inputs: &str, scale: f64, body: &str) -> Folder {
    let folder = Folder::new();
    let graph = format!("graph g({inputs}) -> (y) {{ {} {body} }}", weights(scale));
    folder.write("g.graph", graph);
    folder
}

/// The verified result and its summary.
fn halved(folder: &Folder, options: &[&str]) -> String {
    folder.transcript(
        0,
        &[&["g.graph", "--dtype", "f16", "--verify"], options].concat(),
    )
}

fn halved_body(body: &str) -> String {
    halved(&holding("x: f32[n, 32]", 1.0, body), &[])
}

/// The element type of the results of the only call of an operator.
#[track_caller]
fn type_of<'a>(result: &'a str, op: &str) -> &'a str {
    let lines = Vec::from_iter(
        result
            .lines()
            .filter(|line| line.contains(&format!("= {op}("))),
    );
    assert_eq!(lines.len(), 1, "{op} in:\n{result}");
    &lines[0].split_once(": ").unwrap().1[..3]
}

#[test]
fn weights_and_arithmetic_are_halved_and_the_interface_is_kept() {
    let folder = holding("x: f32[n, 32]", 1.0, "y = Tanh(MatMul(x, w));");
    let result = halved(&folder, &[]);
    assert_contains(&result, "g(x: f32[n, 32]) -> (y)");
    assert_contains(&result, "y: f32[n, 32] = Cast(");
    assert_eq!(
        [type_of(&result, "MatMul"), type_of(&result, "Tanh")],
        ["f16"; 2]
    );
    assert_contains(&result, "in f16: 2 operators; left in f32: 0");

    folder.run(&["g.graph", "-o", "whole.onnx"]);
    folder.run(&["g.graph", "--dtype", "FP16", "-o", "half.onnx"]);
    let saved = folder.read("whole.onnx").len() - folder.read("half.onnx").len();
    assert!(saved > 1700, "{saved}");
}

#[test]
fn squares_and_masks_stay_wide() {
    let norm = halved_body(
        "h = MatMul(x, w); y = Div(h, Sqrt(Add(ReduceMean(Pow(h, 2.0), [1]), 1e-12)));",
    );
    assert_eq!(
        [
            type_of(&norm, "MatMul"),
            type_of(&norm, "ReduceMean"),
            type_of(&norm, "Sqrt")
        ],
        ["f16", "f32", "f32"]
    );

    let body = "y = Softmax(Add(MatMul(x, w), Where(keep, 0.0, -3e38)));";
    let masked = halved(&holding("x: f32[n, 32], keep: bool[n, 32]", 1.0, body), &[]);
    assert_eq!(
        [type_of(&masked, "MatMul"), type_of(&masked, "Softmax")],
        ["f16", "f32"]
    );
}

#[test]
fn what_comes_before_a_step_stays_wide() {
    let result = halved_body("y = MatMul(Floor(Mul(x, 7.3)), w);");
    assert_eq!(
        [type_of(&result, "Mul"), type_of(&result, "MatMul")],
        ["f32", "f16"]
    );
}

#[test]
fn a_product_that_overflows_in_the_trial_stays_wide_and_its_weights_do_not() {
    let folder = holding("x: f32[n, 32]", 2e4, "y = MatMul(x, w);");
    let result = halved(&folder, &[]);
    assert_eq!(type_of(&result, "MatMul"), "f32");
    assert_contains(&result, "w_f16: f16[32, 32]");
}

#[test]
fn samples_show_the_range_that_made_up_inputs_do_not() {
    let folder = holding("x: f32[1, 32]", 1.0, "y = MatMul(x, w);");
    folder.write("x.graph", "graph g() -> (x) { const x: f32[1, 32] = 9e4; }");
    folder.run(&["eval", "x.graph", "-o", "in.npz"]);
    assert_eq!(type_of(&halved(&folder, &[]), "MatMul"), "f16");
    assert_eq!(
        type_of(&halved(&folder, &["--inputs", "in.npz"]), "MatMul"),
        "f32"
    );
}

#[test]
fn the_stretch_that_loses_too_much_stays_wide() {
    // Beside 500, the numbers of `f16` are a quarter apart.
    let result = halved_body("lost = Sub(Abs(Add(x, 500.0)), 500.0); y = MatMul(lost, w);");
    assert_eq!(
        [type_of(&result, "Sub"), type_of(&result, "MatMul")],
        ["f32", "f16"]
    );
}

#[test]
fn what_the_trial_does_not_reach_stays_wide() {
    let body = "y = If(Equal(rate, 16000),
        then_branch = graph() -> (t) { t = Gemm(x, w); },
        else_branch = graph() -> (e) { e = MatMul(Abs(x), w); },
    );";
    let result = halved(
        &holding("x: f32[n, 32], rate: i64", 1.0, body),
        &["--skip", "std.matmul"],
    );
    assert_eq!(
        [type_of(&result, "Gemm"), type_of(&result, "MatMul")],
        ["f32", "f16"]
    );
    assert_contains(&result, "the trial run did not reach 1 value");
}

#[test]
fn the_trial_finds_sizes_on_which_the_model_runs() {
    let folder = holding("x: f32[n]", 1.0, "y = MatMul(Reshape(x, [-1, 32]), w);");
    assert_eq!(type_of(&halved(&folder, &[]), "MatMul"), "f16");
}

#[test]
fn what_the_target_lacks_or_avoids_in_f16_stays_wide() {
    for line in ["lacks", "avoids"] {
        let folder = holding("x: f32[n, 32]", 1.0, "y = Erf(MatMul(x, w));");
        folder.write(
            "t.rules",
            format!("use std; target t {{ {line} Erf(_: f16[..]); }}"),
        );
        let result = halved(&folder, &["--rules", "t.rules", "--target", "t"]);
        assert_eq!(
            [type_of(&result, "MatMul"), type_of(&result, "Erf")],
            ["f16", "f32"]
        );
    }
}

#[test]
fn the_scales_of_a_quantization_keep_their_bits() {
    let result = halved_body("y = MatMul(DequantizeLinear(QuantizeLinear(x, 0.0123), 0.0123), w);");
    assert_eq!(type_of(&result, "DequantizeLinear"), "f32");
    assert_contains(&result, "0.0123");
}

#[test]
fn other_types_and_exactness_are_refused() {
    let folder = holding("x: f32[n, 32]", 1.0, "y = MatMul(x, w);");
    assert_contains(
        &folder.refusal(&["g.graph", "--dtype", "i8"]),
        "possible values: f16",
    );
    assert_contains(
        &folder.refusal(&["g.graph", "--dtype", "f16", "--exact"]),
        "cannot be used with",
    );
}
