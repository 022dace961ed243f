use super::{NEWEST, graph, last_call};
use crate::ops::{self, Registry, infer_values};

const INPUTS: &str = "x: f32[n, 4], image: f32[n, 3, h, w], w: f32[8, 3, 3, 3], other: f32[m, 4], blank: f32[?, 4], c: bool[]";

#[test]
fn results_have_exact_types_and_values() {
    let cases = [
        ("Add(x, Unsqueeze(other, [1]))", "f32[m, n, 4]"),
        ("Concat(x, other, axis = -2)", "f32[m + n, 4]"),
        ("Reshape(x, [2, -1])", "f32[2, 2*n]"),
        ("Reshape(blank, [0, 2, -1])", "f32[?, 2, 2]"),
        ("Reshape(Flatten(image), Shape(image))", "f32[n, 3, h, w]"),
        // When m is 0 it copies n, so the result need not have m rows.
        ("Reshape(x, Shape(other))", "f32[n, 4]"),
        (
            "Reshape(Slice(x, [0], [0]), Concat([0], Cast(Unsqueeze(c, [0]), to = i64), axis = 0))",
            "f32[0, ?]",
        ),
        ("Slice(x, [0], [8])", "f32[min(8, n), 4]"),
        ("Slice(x, [0], [-1])", "f32[max(0, n - 1), 4]"),
        ("Slice(x, [-2], [9223372036854775807])", "f32[min(2, n), 4]"),
        (
            "Slice(x, [1], [9223372036854775807], [1], [9223372036854775807])",
            "f32[n, 1]",
        ),
        (
            "Conv(image, w, pads = [1, 1, 1, 1], strides = [1, 2])",
            "f32[n, 8, h, floor(w + 1, 2)]",
        ),
        (
            "Resize(image, _, [1.0, 1.0, 2.0, 0.5])",
            "f32[n, 3, 2*h, floor(w, 2)]",
        ),
        ("Gemm(Unsqueeze(x, [0]), other, transB = 1)", "f32[1, n, m]"),
        ("Pad(x, [1, 0, 2, -1])", "f32[n + 3, 3]"),
        ("Squeeze(x)", "f32[..]"),
        ("Range(0, Size(x), 2)", "i64[2*n]"),
        ("Gather(Shape(image), [-1, 1])", "i64[2] [w, 3]"),
        ("Div(Sub([2], Shape(x, end = 1)), [2])", "i64[1]"),
        ("Equal(Shape(blank), Shape(blank))", "bool[2] [?, 1]"),
        (
            "Where(Equal(Shape(x), [-1]), [1], Shape(x))",
            "i64[2] [n, 4]",
        ),
        ("Cast(Shape(x), to = u8)", "u8[2] [?, 4]"),
        (
            "If(c, then_branch = graph() -> (t) { t = Relu(x); }, else_branch = graph() -> (e) { e = Relu(other); })",
            "f32[?, 4]",
        ),
        (
            "Loop(3, _, x, body = graph(i: i64[], go: bool[], v: f32[?, 4]) -> (more, next) { more = Identity(go); next = Concat(v, x, axis = 0); })",
            "f32[?, 4]",
        ),
    ];
    for (call, expected) in cases {
        let graph = graph(NEWEST, INPUTS, &format!("y = {call}")).unwrap();
        let fact = &infer_values(&graph, &Registry::default()).facts[graph.main.outputs[0].index()];
        let value = fact
            .dims()
            .map_or(String::new(), |dims| format!(" {dims:?}"));
        assert_eq!(format!("{}{value}", fact.ty), expected, "{call}");
    }
}

#[test]
fn ill_formed_calls_are_rejected() {
    let cases = [
        ("Add(x, w)", "do not broadcast"),
        ("Add(x, Shape(x))", "cannot be mixed"),
        ("Sqrt(Shape(x))", "cannot be i64"),
        ("Transpose(x, perm = [0, 0])", "not a permutation"),
        ("Softmax(x, axis = 2)", "out of range"),
        ("Reshape(w, [5, -1])", "cannot reshape"),
        (
            "QuantizeLinear(x, 1.0, Cast([0, 0], to = u8))",
            "of zero points differ",
        ),
        ("MatMul(x, w)", "summed over differ"),
        (
            "MaxPool(image, kernel_shape = [2, 2], strides = [0, 1])",
            "`strides` cannot be",
        ),
    ];
    for (call, expected) in cases {
        let error = graph(NEWEST, INPUTS, &format!("y = {call}")).unwrap_err();
        assert!(error.message().contains(expected), "{call}: {error}");
    }
}

#[test]
fn a_call_is_safe_only_if_no_size_and_no_element_can_make_it_fail() {
    let cannot_fail = |call: &str| {
        let mut call = last_call(NEWEST, INPUTS, &format!("y = {call}"));
        ops::normalize(&mut call);
        ops::cannot_fail(&call)
    };
    let safe = [
        "Add(x, Unsqueeze(other, [1]))",
        "Div(Shape(x), [2])",
        "Gather(x, [-4, 3], axis = 1)",
        "MatMul(other, Transpose(x))",
        "Gemm(x, other, [1.0], transB = 1)",
        "Concat(x, other, axis = 0)",
        "Reshape(x, [-1, 2])",
        "Expand([1.0], Shape(x))",
        "Conv(w, w)",
        "LayerNormalization(x, [1.0, 2.0, 3.0, 4.0])",
    ];
    let may_fail = [
        "Add(x, other)",
        "Add(blank, blank)",
        "Div(Shape(x), Shape(other))",
        "Mod(Shape(x), [-1])",
        "Gather(x, [4], axis = 1)",
        "Gather(x, [0])",
        "MatMul(Transpose(other), x)",
        "Gemm(x, other, Slice(x, [0], [1], [1]), transA = 1)",
        "Concat(x, other, axis = 1)",
        "Reshape(x, [3, -1])",
        "Reshape(x, [0, -1])",
        "Squeeze(x, [0])",
        "Expand(x, Shape(other))",
        "Conv(image, w)",
        "Conv(w, w, ReduceSum(x, [1], keepdims = 0))",
        "ArgMax(x)",
    ];
    safe.iter()
        .for_each(|call| assert!(cannot_fail(call), "{call}"));
    may_fail
        .iter()
        .for_each(|call| assert!(!cannot_fail(call), "{call}"));
}

#[test]
fn work_counts_two_flops_for_each_product() {
    let cases = [
        ("Conv(image, w)", 2 * (10 * 8 * 10 * 10) * 27),
        ("Gemm(x, other, transB = 1)", 2 * 100 * 4),
        ("Transpose(x)", 0),
    ];
    for (text, expected) in cases {
        let call = last_call(NEWEST, INPUTS, &format!("y = {text}"));
        let size = |dim: &crate::ir::Dim| dim.as_i64().unwrap_or(10) as f64;
        assert_eq!(
            ops::work(&call, &ops::infer(&call).unwrap(), size),
            f64::from(expected),
            "{text}"
        );
    }
}
