//! What the evaluator runs beyond the kernels of standard operators, and `GridSample`.

use super::Tensors;
use crate::error::Result;
use crate::ir::Tensor;
use crate::ops::Registry;

fn outputs(text: &str, inputs: Tensors) -> Result<Tensors> {
    let registry = Registry::default();
    super::run(
        &crate::formats::text::parse("test", text, None, &registry)?,
        &registry,
        inputs,
    )
}

/// The elements of each tensor in `y`, where `x` is 1 to 5.
fn run(opset: i64, body: &str) -> Result<Vec<Vec<f64>>> {
    let opsets = format!("opset {opset}; opset com.microsoft 1;");
    let text = format!("{opsets} graph g(x: f32[5]) -> (y) {{ {body}; }}");
    let x = Tensor::vector(vec![1f32, 2.0, 3.0, 4.0, 5.0]);
    let found = outputs(&text, [("x".to_owned(), x)].into())?;
    found.values().map(Tensor::to_f64s).collect()
}

#[test]
fn sequences_and_optional_values() {
    let grow = "graph(i: i64[], go: bool[], old: sequence(f32[])) -> (on, new) {
        on = Identity(go); new = SequenceInsert(Identity(old), Gather(x, i), 0); }";
    let add = "graph(a: f32[?], b: f32[]) -> (sum) { sum = Add(a, b); }";
    let cases: &[(&str, &[&[f64]])] = &[
        ("s", &[&[1.0, 2.0], &[3.0, 4.0], &[5.0]]),
        (
            "SplitToSequence(x, [0, 4, 1])",
            &[&[], &[1.0, 2.0, 3.0, 4.0], &[5.0]],
        ),
        ("SequenceAt(s, -2)", &[&[3.0, 4.0]]),
        ("SequenceLength(SplitToSequence(x))", &[&[5.0]]),
        (
            "Shape(SequenceAt(SplitToSequence(x, keepdims = 0), 0))",
            &[&[]],
        ),
        ("SequenceErase(SequenceErase(s), 0)", &[&[3.0, 4.0]]),
        (
            "SequenceInsert(SequenceErase(s, 1), [9.0], -1)",
            &[&[1.0, 2.0], &[9.0], &[5.0]],
        ),
        (
            "SequenceInsert(SequenceConstruct([1.0]), [2.0])",
            &[&[1.0], &[2.0]],
        ),
        (
            "ConcatFromSequence(s, axis = 0)",
            &[&[1.0, 2.0, 3.0, 4.0, 5.0]],
        ),
        (
            "ConcatFromSequence(SequenceErase(s), axis = -1, new_axis = 1)",
            &[&[1.0, 3.0, 2.0, 4.0]],
        ),
        (
            &format!("Loop(2, true, SequenceEmpty(), body = {grow})"),
            &[&[2.0], &[1.0]],
        ),
        (
            &format!("SequenceMap(s, 10.0, body = {add})"),
            &[&[11.0, 12.0], &[13.0, 14.0], &[15.0]],
        ),
        ("SequenceAt(OptionalGetElement(Optional(s)), 2)", &[&[5.0]]),
        ("OptionalHasElement(Optional(x))", &[&[1.0]]),
        ("OptionalHasElement(Optional())", &[&[0.0]]),
    ];
    for (result, expected) in cases {
        let body = format!("s = SplitToSequence(x, 2); y = Identity({result})");
        assert_eq!(run(18, &body).unwrap(), *expected, "{result}");
    }
    for (result, expected) in [
        ("SequenceAt(s, 3)", "position 3 is out of range"),
        ("SequenceErase(SequenceEmpty())", "out of range"),
        ("SplitToSequence(x, [2, 2])", "do not fill"),
        ("SplitToSequence(x, 0)", "must be positive"),
        ("ConcatFromSequence(SequenceEmpty(), axis = 0)", "is empty"),
        ("Relu(s)", "found a sequence"),
        ("OptionalGetElement(Optional())", "is empty"),
    ] {
        let error = run(18, &format!("s = SplitToSequence(x, 2); y = {result}")).unwrap_err();
        assert!(error.message().contains(expected), "{result}: {error}");
    }
}

#[test]
fn a_sequence_enters_and_leaves_by_numbered_names() {
    let text = "graph g(s: sequence(f32[])) -> (t) { t = SequenceErase(s, 0); }";
    let named = |name: &str, number: f32| (name.to_owned(), Tensor::scalar(number));
    let found = outputs(text, [named("s[1]", 2.0), named("s[0]", 1.0)].into());
    assert_eq!(found.unwrap(), Tensors::from([named("t[0]", 2.0)]));
    let error = outputs(text, [named("s", 1.0)].into()).unwrap_err();
    assert!(error.message().contains("`s[0]`"), "{error}");
}

#[test]
fn an_unspecified_mask_is_refused_only_if_it_is_read() {
    for opset in [9, 11] {
        assert_eq!(run(opset, "y, mask = Dropout(x)").unwrap()[0][4], 5.0);
        assert!(run(opset, "kept, y = Dropout(x)").is_err());
    }
}

/// The expected values are ONNX Runtime's.
#[test]
fn a_grid_is_sampled_in_each_mode() {
    let cases: [(&str, [f64; 3]); 6] = [
        ("align_corners = 0", [0.0, 3.625, 1.875]),
        ("align_corners = 1", [0.0, 3.5, 5.0]),
        ("padding_mode = \"border\"", [1.0, 3.625, 5.0]),
        (
            "padding_mode = \"reflection\", align_corners = 1",
            [2.0, 3.5, 5.0],
        ),
        ("mode = \"nearest\", align_corners = 1", [0.0, 3.0, 5.0]),
        (
            "mode = \"cubic\", padding_mode = \"reflection\"",
            [1.66797, 3.5957, 5.1875],
        ),
    ];
    for (settings, expected) in cases {
        let grid = "Reshape([-1.5, 0.0, 0.25, 0.0, 1.0, 0.5], [1, 1, 3, 2])";
        let body = format!("y = GridSample(Reshape(x, [1, 1, 1, 5]), {grid}, {settings})");
        let found = run(20, &body).unwrap().remove(0);
        let mut gaps = found.iter().zip(expected).map(|(a, b)| (a - b).abs());
        assert!(gaps.all(|gap| gap < 1e-4), "{settings}: {found:?}");
    }
}

#[test]
fn a_product_with_packed_weights() {
    // Blocks of 4 rows. The columns are 1, 2, 3, 4, 5 and 15, 0, 0, 0, 8.
    let constants = "const b: u8[2, 2, 2] = [[[33, 67], [5, 0]], [[15, 0], [8, 0]]];
        const scales: f32[4] = [1.0, 2.0, 0.5, 1.0]; const packed: u8[2] = [33, 0];";
    for (operands, expected) in [
        ("", [-80.0, -32.5]),
        (", packed", [50.0, 47.5]),
        (", [1.0, 2.0, 0.0, 0.0], _, [1.0, 2.0]", [51.0, 49.5]),
        (", packed, [1, 1, 1, 1, 0]", [40.0, 35.0]),
    ] {
        let sizes = "K = 5, N = 2, block_size = 4";
        let call = format!("com.microsoft.MatMulNBits(x, b, scales{operands}, {sizes})");
        let found = run(21, &format!("{constants} y = {call}")).unwrap();
        assert_eq!(found, [expected], "{operands}");
    }
    let call = "com.microsoft.MatMulNBits(x, b, scales, K = 5, N = 3, block_size = 4)";
    let error = run(21, &format!("{constants} y = {call}")).unwrap_err();
    assert!(error.message().contains("`B` must have 12"), "{error}");
}
