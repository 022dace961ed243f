use super::{NEWEST, graph};
use crate::error::Result;
use crate::eval;
use crate::ir::Tensor;
use crate::ops::{Arg, Call, Op, Registry, fused};

/// The elements of `y`, where `x` holds 1, 2, 3 and so on.
fn run(opset: i64, shape: &[usize], body: &str) -> Result<Vec<f64>> {
    let graph = graph(opset, &format!("x: f32{shape:?}"), body)?;
    eval::run(
        &graph,
        &Registry::default(),
        [("x".to_owned(), counting(shape))].into(),
    )?["y"]
        .to_f64s()
}

fn counting(shape: &[usize]) -> Tensor {
    Tensor::new(
        shape,
        (1..=shape.iter().product::<usize>())
            .map(|i| i as f32)
            .collect(),
    )
    .unwrap()
}

/// The expected values are ONNX Runtime's.
#[test]
fn pools_over_one_axis() {
    let (max, average, padded) = (
        "MaxPool(x",
        "AveragePool(x",
        "AveragePool(x, count_include_pad = 1",
    );
    let (ceil, pad_ceil) = ("ceil_mode = 1", "ceil_mode = 1, pads = [1, 1]");
    let (upper, lower) = ("auto_pad = \"SAME_UPPER\"", "auto_pad = \"SAME_LOWER\"");
    let cases: &[(&str, usize, usize, &str, &[f64])] = &[
        (max, 5, 2, "", &[2.0, 4.0]),
        (max, 5, 2, ceil, &[2.0, 4.0, 5.0]),
        (average, 5, 2, ceil, &[1.5, 3.5, 5.0]),
        (padded, 5, 2, ceil, &[1.5, 3.5, 5.0]),
        (average, 6, 3, pad_ceil, &[1.5, 3.0, 5.0, 6.0]),
        (padded, 6, 3, pad_ceil, &[1.0, 3.0, 5.0, 3.0]),
        (max, 5, 2, pad_ceil, &[1.0, 3.0, 5.0]),
        (average, 5, 2, pad_ceil, &[1.0, 2.5, 4.5]),
        (padded, 5, 2, pad_ceil, &[0.5, 2.5, 4.5]),
        (average, 5, 2, upper, &[1.5, 3.5, 5.0]),
        (average, 5, 2, lower, &[1.0, 2.5, 4.5]),
        (max, 5, 2, lower, &[1.0, 3.0, 5.0]),
        (max, 2, 3, ceil, &[2.0]),
    ];
    for (pool, extent, kernel, settings, expected) in cases {
        let body = format!("y = {pool}, kernel_shape = [{kernel}], strides = [2], {settings})");
        assert_eq!(
            run(NEWEST, &[1, 1, *extent], &body).unwrap(),
            *expected,
            "{body}"
        );
    }
}

#[test]
fn operators_compute_what_they_should() {
    let cases: &[(&[usize], &str, &[f64])] = &[
        (
            &[1, 1, 3, 3],
            "y = MaxPool(x, kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1)",
            &[5.0, 6.0, 8.0, 9.0],
        ),
        (
            &[1, 1, 3, 3],
            "y = AveragePool(x, kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1, count_include_pad = 1)",
            &[3.0, 4.5, 7.5, 9.0],
        ),
        (
            &[1, 1, 3],
            "y = MaxPool(Neg(x), kernel_shape = [3], pads = [1, 1])",
            &[-1.0, -1.0, -2.0],
        ),
        (
            &[1, 1, 5],
            "y = MaxPool(x, kernel_shape = [2], dilations = [2])",
            &[3.0, 4.0, 5.0],
        ),
        (
            &[1, 2, 2, 2],
            "v, y = MaxPool(x, kernel_shape = [2, 1], storage_order = 1)",
            &[1.0, 3.0, 5.0, 7.0],
        ),
        (
            &[1, 1, 2, 2, 2],
            "y = AveragePool(x, kernel_shape = [2, 2, 1])",
            &[4.0, 5.0],
        ),
        (&[1, 2, 2, 2], "y = GlobalAveragePool(x)", &[2.5, 6.5]),
        (&[1, 2, 2, 2], "y = GlobalMaxPool(x)", &[4.0, 8.0]),
        (
            &[1, 1, 3],
            "y = Conv(x, x, [0.5], pads = [1, 0])",
            &[8.5, 14.5],
        ),
        (
            &[1, 1, 2],
            "y = ConvTranspose(x, x, strides = [2])",
            &[1.0, 2.0, 2.0, 4.0],
        ),
        (
            &[2, 2],
            "y = Gemm(x, x, [1.0], transA = 1, alpha = 2.0)",
            &[21.0, 29.0, 29.0, 41.0],
        ),
        (&[2, 2], "y = Einsum(x, equation = \"ii\")", &[5.0]),
        (&[2, 2], "y = Unique(Neg(Min(x, 3.0)))", &[-3.0, -2.0, -1.0]),
        (
            &[1],
            "v, y = Unique([2, 1, 1, 3], sorted = 0)",
            &[0.0, 1.0, 3.0],
        ),
        (
            &[1],
            "v, i, y = Unique([[1, 0, 1], [2, 5, 2]], axis = 1)",
            &[1.0, 0.0, 1.0],
        ),
        (&[1], "v, i, j, y = Unique([2, 1, 1, 3])", &[2.0, 1.0, 1.0]),
        (
            &[4],
            "y = Slice(x, [-1], [-9223372036854775808], [0], [-2])",
            &[4.0, 2.0],
        ),
        (
            &[3],
            "y = Pad(x, [2, 1], mode = \"reflect\")",
            &[3.0, 2.0, 1.0, 2.0, 3.0, 2.0],
        ),
        (
            &[2],
            "y = Resize(x, _, [2.0], mode = \"linear\")",
            &[1.0, 1.25, 1.75, 2.0],
        ),
        (
            &[1, 1, 2, 1],
            "y = Attention(Sub(x, x), x, x, is_causal = 1)",
            &[1.0, 1.5],
        ),
        (
            &[7],
            "y = Resize(x, _, _, [2], coordinate_transformation_mode = \"asymmetric\", nearest_mode = \"round_prefer_ceil\")",
            &[1.0, 5.0],
        ),
        (&[3], "y = QuantizeLinear(x, 2.0)", &[0.0, 1.0, 2.0]),
        (
            &[3],
            "y = Cast(Pad(Cast(Cast(Neg(x), to = i8), to = i4), [-1, 1]), to = f32)",
            &[-2.0, -3.0, 0.0],
        ),
        (&[1], "y = Div([-7, 7], [2])", &[-3.0, 3.0]),
        (&[1], "y = Mod([-7, 7], [2])", &[1.0, 1.0]),
        (
            &[1],
            "last, y = Loop(3, _, x, body = graph(i: i64[], go: bool[], v: f32[1]) -> (more, next, seen) { more = Identity(go); next = Add(v, v); seen = Neg(v); })",
            &[-1.0, -2.0, -4.0],
        ),
        (
            &[3],
            "const zero: f32[] = 0.0; last, y = Scan(zero, x, num_scan_inputs = 1, body = graph(sum: f32[], item: f32[]) -> (next, seen) { next = Add(sum, item); seen = Identity(next); })",
            &[1.0, 3.0, 6.0],
        ),
    ];
    for (shape, body, expected) in cases {
        assert_eq!(run(NEWEST, shape, body).unwrap(), *expected, "{body}");
    }
}

#[test]
fn an_old_softmax_flattens_its_operand() {
    let body = "y = Hardmax(x, axis = 1)";
    assert_eq!(run(11, &[1, 2, 2], body).unwrap(), [0.0, 0.0, 0.0, 1.0]);
    assert_eq!(run(13, &[1, 2, 2], body).unwrap(), [0.0, 0.0, 1.0, 1.0]);
}

#[test]
fn what_cannot_be_evaluated_is_refused() {
    let cases = [
        ("y = Div([1], [0])", "divided by zero"),
        ("y = Resize(x, _, [1.1])", "runtimes differ"),
        (
            "y = MaxPool(Reshape(x, [1, 2, 1]), kernel_shape = [2], dilations = [2], pads = [1, 1])",
            "only padding",
        ),
        ("y = Gather(x, [2])", "index 2 is out of range"),
        (
            "y = Expand(x, [4000000000, 4000000000, 2])",
            "over the limit",
        ),
        (
            "y = ImageDecoder(Cast(x, to = u8))",
            "does not support ImageDecoder",
        ),
        ("y = Cast(x, to = f8e5m2)", "f8e5m2"),
    ];
    for (body, expected) in cases {
        let error = run(NEWEST, &[2], body).unwrap_err();
        assert!(error.message().contains(expected), "{body}: {error}");
    }
}

#[test]
fn the_fused_pools_give_the_mean_and_the_maximum() {
    let mut call = Call::new(Op::standard("Identity").unwrap(), NEWEST);
    call.put(0, Arg::One(counting(&[1, 2, 2, 2])));
    let numbers = |results: Result<Vec<Tensor>>| -> Vec<_> {
        results
            .unwrap()
            .iter()
            .map(|r| r.to_f64s().unwrap())
            .collect()
    };
    assert_eq!(
        numbers(fused::planes(&call, None)),
        [[2.5, 6.5], [4.0, 8.0]]
    );
    assert_eq!(
        numbers(fused::channels(&call, None)),
        [[3.0, 4.0, 5.0, 6.0, 5.0, 6.0, 7.0, 8.0]]
    );
}
