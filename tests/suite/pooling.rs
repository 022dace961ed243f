//! `ncnn.Pooling`, and the tuned kernels as `rewrite eval` uses them.

use crate::command::{Folder, assert_contains};

/// A folder whose `m.graph` pools `x`.
fn pooling(input: &str, parameters: &str) -> Folder {
    let folder = Folder::new();
    let text = format!("graph g(x: {input}) -> (y) {{ y = ncnn.Pooling(x, {parameters}); }}");
    folder.write("m.graph", text);
    folder
}

#[test]
fn ncnn_parameters_default_to_one_another() {
    let nine = "f32[1, 3, 3] = [1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let cases = [
        (
            "kernel_w = 2, stride_w = 2",
            "f32[1, 2, 2] = [5.0, 6.0, 8.0, 9.0]",
        ),
        (
            "kernel_w = 3, kernel_h = 1, stride_w = 2",
            "f32[1, 2, 1] = [3.0, 9.0]",
        ),
        (
            "kernel_w = 3, stride_w = 3, pad_top = 2, pad_mode = 1",
            "f32[1, 2, 1] = [3.0, 9.0]",
        ),
        (
            "adaptive_pooling = 1, out_w = 1, out_h = -233",
            "f32[1, 3, 1] = [3.0, 6.0, 9.0]",
        ),
        (
            "pooling_type = 1, global_pooling = 1, adaptive_pooling = 1",
            "f32[1] = [5.0]",
        ),
    ];
    for (parameters, expected) in cases {
        let folder = pooling(nine, parameters);
        for kernels in ["--threads=2", "--reference"] {
            assert_eq!(
                folder.run(&["eval", "m.graph", kernels]),
                format!("y: {expected}\n")
            );
        }
    }
}

#[test]
fn ncnn_pooling_becomes_a_standard_pool() {
    let cases = [
        ("f32[1, 2, 5, 5]", "kernel_w = 2, stride_w = 2", "MaxPool(x"),
        (
            "f32[2, 5, 6]",
            "pooling_type = 1, kernel_w = 3, stride_w = 2, pad_mode = 3",
            "count_include_pad = 1",
        ),
        (
            "f32[1, 2, 5, 5]",
            "pooling_type = 1, kernel_w = 3, pad_left = 1, pad_mode = 2",
            "pads = [1, 1, 1, 1])",
        ),
        (
            "f32[2, 5, 5]",
            "kernel_w = 2, stride_w = 2, pad_left = 1",
            "Pad(",
        ),
        (
            "f32[n, 2, h, w]",
            "pooling_type = 1, kernel_w = 3, pad_left = 1, pad_mode = 1",
            "AveragePool(x",
        ),
        (
            "f32[n, 2, h, w]",
            "kernel_w = 3, pad_mode = 2",
            "pads = [1, 1, 1, 1]",
        ),
        (
            "f32[n, 2, h, w]",
            "adaptive_pooling = 1, out_w = 1",
            "GlobalMaxPool(x",
        ),
        (
            "f32[1, 2, 6, 5]",
            "adaptive_pooling = 1, out_w = 2",
            "strides = [3, 2]",
        ),
        (
            "f32[2, 3, 3]",
            "pooling_type = 1, global_pooling = 1",
            "GlobalAveragePool(",
        ),
    ];
    for (input, parameters, expected) in cases {
        let text = pooling(input, parameters).run(&["m.graph", "--exact", "--verify"]);
        assert_contains(&text, expected);
        assert!(!text.contains("ncnn.Pooling"), "{text}");
    }
}

#[test]
fn ncnn_pooling_that_remains_cannot_be_exported() {
    let uneven = "adaptive_pooling = 1, out_w = 3";
    let averages_nothing = "pooling_type = 1, kernel_w = 2, stride_w = 2, pad_left = 1";
    for parameters in [uneven, averages_nothing] {
        let folder = pooling("f32[1, 2, 5, 5]", parameters);
        assert_contains(&folder.run(&["m.graph"]), "ncnn.Pooling(x");
        let refusal = folder.refusal(&["m.graph", "-o", "out.onnx"]);
        assert_contains(&refusal, "ncnn.Pooling `y`: ONNX has no such operator");
        assert_eq!(folder.list(), ["m.graph"]);
    }
}

#[test]
fn bad_ncnn_layers_are_refused() {
    let cases = [
        ("f32[1, 4, 4]", "", "`kernel_w` must be at least 1, not 0"),
        (
            "f32[1, 4, 4]",
            "kernel_w = 2, pad_mode = 4",
            "`pad_mode` must be",
        ),
        (
            "f32[1, 4, 4]",
            "kernel_w = 2, pad_top = -1",
            "`pad_top` must be at least 0",
        ),
        (
            "f32[1, 4, 4]",
            "kernel_w = 5, pad_mode = 1",
            "a window of 5 does not fit",
        ),
        (
            "f32[1, 4, 4]",
            "adaptive_pooling = 1, out_w = 1000000",
            "over the limit",
        ),
        ("f32[4, 4]", "kernel_w = 2", "3 or 4 axes"),
        ("f16[1, 4, 4]", "kernel_w = 2", "must be f32"),
    ];
    for (input, parameters, message) in cases {
        assert_contains(
            &pooling(input, parameters).refusal(&["eval", "m.graph"]),
            message,
        );
    }
}

#[test]
fn the_tuned_kernels_serve_every_pool() {
    let folder = Folder::new();
    folder.write(
        "m.graph",
        "graph g(x: f32[1, 2, 2, 2] = [1, 2, 3, 4, 5, 6, 7, 8]) -> (a, b, c, d, e, f, g, i) {
            a = MaxPool(x, kernel_shape = [1, 2]);
            b = AveragePool(x, kernel_shape = [2, 2], pads = [0, 0, 1, 0], count_include_pad = 1);
            c = GlobalMaxPool(x);
            d = GlobalAveragePool(x);
            e, f = fused.GlobalAvgMaxPool(x);
            g = fused.ChannelAvgMax(x);
            _y, i = MaxPool(x, kernel_shape = [2, 2]);
        }",
    );
    let printed = folder.run(&["eval", "m.graph"]);
    assert_eq!(printed, folder.run(&["eval", "m.graph", "--reference"]));
    assert_contains(
        &printed,
        "g: f32[1, 2, 2, 2] = [3.0, 4.0, 5.0, 6.0, 5.0, 6.0, 7.0, 8.0]",
    );
}

#[test]
fn a_profile_times_each_operator() {
    let folder = Folder::new();
    folder.write(
        "m.graph",
        "graph g(x: f32[1, 2, 4, 4]) -> (y) { t = Relu(x); y = GlobalMaxPool(t); }",
    );
    let table = folder.run(&[
        "eval",
        "m.graph",
        "--profile",
        "--threads",
        "2",
        "--report",
        "r.json",
    ]);
    assert_contains(&table, "GlobalMaxPool  y\n");
    let report: serde_json::Value = serde_json::from_slice(&folder.read("r.json")).unwrap();
    assert!(report["microseconds"].as_f64().unwrap() > 0.0);
    assert_eq!(report["threads"], 2);
    assert_eq!(report["operators"][0]["operator"], "Relu");
    assert_eq!(report["operators"][1]["name"], "y");
}
