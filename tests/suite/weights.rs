//! What becomes of weights: none is stored twice, changed for nothing, or worked on at run time.

use crate::command::{Folder, assert_contains};

/// The optimized graph, and the bytes of its weights.
fn optimized(graph: &str, options: &[&str]) -> (String, usize) {
    let folder = Folder::new();
    let arguments = [&["in.graph", "-o", "out.onnx"], options].concat();
    folder.write("in.graph", graph).run(&arguments);
    (
        folder.run(&["convert", "out.onnx"]),
        folder.read("out.onnx").len(),
    )
}

const KIB: usize = 1024;

#[test]
fn a_weight_with_two_readers_is_stored_once() {
    let graphs = [
        "graph g(i: i64[n, t]) -> (y) {
            const w: f32[1024, 64] = 0.5;
            y = MatMul(Softmax(Mul(Gather(w, i), 8.0), axis = 1), Transpose(w));
        }",
        "graph g(a: f32[n, 256], b: f32[n, 256]) -> (y, z) {
            const w: f32[256, 256] = 0.5;
            y = Mul(MatMul(a, w), 2.0);
            z = Mul(MatMul(b, w), 3.0);
        }",
        "graph g(a: f32[n, 256], b: f32[n, 65536]) -> (y, z) {
            const w: f32[256, 256] = 0.5;
            y = MatMul(a, w);
            z = Mul(b, Reshape(w, [1, 65536]));
        }",
        "graph g(x: f32[n, 256], c: bool[]) -> (y) {
            const w: f32[256, 256] = 0.5;
            y = If(c, then_branch = graph() -> (p) { p = Mul(MatMul(x, w), 2.0); },
                      else_branch = graph() -> (q) { q = Mul(MatMul(x, w), 3.0); });
        }",
    ];
    for graph in graphs {
        let (text, bytes) = optimized(graph, &[]);
        assert!(bytes < 260 * KIB, "{bytes} bytes:\n{text}");
    }
}

#[test]
fn equal_weights_that_were_stored_twice_may_each_change() {
    let graph = "graph g(a: f32[900, 256], b: f32[900, 256]) -> (y, z) {
        const v: f32[256, 256] = 0.5;
        const w: f32[256, 256] = 0.5;
        y = Mul(MatMul(a, v), Cast(Range(1, 257, 1), to = f32));
        z = Mul(MatMul(b, w), Cast(Range(2, 258, 1), to = f32));
    }";
    let (text, _) = optimized(graph, &[]);
    assert!(!text.contains("= Mul("), "{text}");
}

#[test]
fn a_table_that_would_grow_is_left_as_it_is() {
    let product = "graph g(i: i64[1, 5]) -> (y) {
        const w: f32[1024, 64] = 0.5;
        const v: f32[64, 1024] = 0.25;
        y = MatMul(Gather(w, i), v);
    }";
    assert_contains(&optimized(product, &[]).0, "= Gather(w, i);");
    let widened = "graph g(i: i64[n, t]) -> (y) {
        const w: f16[2048, 512] = 0.5;
        y = Pow(Cast(Gather(w, i), to = f32), 2.0);
    }";
    assert_contains(&optimized(widened, &[]).0, "= Gather(w, i);");
}

#[test]
fn a_norm_keeps_its_scale_out_of_the_weights_after_it() {
    let graph = "opset 23;
    graph g(x: f32[n, 576]) -> (y, z) {
        const v: f32[576, 16] = 0.5;
        const w: f32[576, 16] = 0.25;
        const a: f32[576] = 2.0;
        const b: f32[576] = 3.0;
        p = Div(x, Sqrt(Add(ReduceMean(Pow(x, 2.0), axes = [-1]), 1e-5)));
        y = MatMul(Mul(p, a), v);
        u = Tanh(x);
        q = Div(u, Sqrt(Add(ReduceMean(Pow(u, 2.0), axes = [-1]), 1e-5)));
        z = MatMul(Mul(q, b), w);
    }";
    let (text, _) = optimized(graph, &["--opset", "23"]);
    assert_eq!(text.matches("RMSNormalization").count(), 2, "{text}");
    assert_contains(&text, ", v);");
    assert_contains(&text, ", w);");
}

#[test]
fn equal_weights_keep_their_own_quantization() {
    let graph = "graph g(x: f32[n, 4]) -> (y) {
        const v: i8[4, 4] = 3;
        const w: i8[4, 4] = 3;
        y = MatMul(Relu(MatMul(x, DequantizeLinear(v, 0.5))), DequantizeLinear(w, 0.5));
    }";
    let (text, _) = optimized(graph, &[]);
    assert_eq!(text.matches("DequantizeLinear").count(), 2, "{text}");
}
