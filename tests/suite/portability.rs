//! How the ONNX file of an optimized model is written, so that any engine loads it and nothing is lost.

use crate::command::{Folder, assert_contains};
use crate::protobuf::*;

/// What the ONNX file says, as graph text.
fn written(graph: &str, options: &[&str]) -> String {
    let folder = Folder::new();
    let arguments = [&["in.graph", "-o", "out.onnx"], options].concat();
    folder.write("in.graph", graph).run(&arguments);
    folder.run(&["convert", "out.onnx"])
}

fn optimized(model: Message) -> (Vec<u8>, String) {
    let folder = Folder::new();
    folder
        .write("in.onnx", model)
        .run(&["in.onnx", "-o", "out.onnx"]);
    (
        folder.read("out.onnx"),
        folder.run(&["convert", "out.onnx"]),
    )
}

fn scalar(name: &str, value: f32) -> Message {
    tensor(name, F32, &[]).float(4, value)
}

fn entry(key: &str, value: &str) -> Message {
    message().with(1, key).with(2, value)
}

/// The ONNX file for one call on an image `x`, or on `d`, which is `x` centred.
fn file_for(call: &str) -> Vec<u8> {
    let centred = "d = Sub(x, ReduceMean(x, axes = [2, 3]));";
    let graph = format!("opset 17; graph g(x: f32[1, 4, 6, 6]) -> (y) {{ {centred} y = {call}; }}");
    let folder = Folder::new();
    folder
        .write("in.graph", graph)
        .run(&["in.graph", "-o", "out.onnx"]);
    folder.read("out.onnx")
}

fn named(attribute: &str) -> Message {
    message().with(1, attribute)
}

fn list(name: &str, values: &[i64]) -> Message {
    let bytes: Vec<_> = values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect();
    message().with(8, name).with(9, bytes)
}

#[test]
fn a_new_node_is_written_as_exporters_write_it() {
    let bias = |name, values: &[f32]| tensor(name, F32, &[2]).with(9, floats(values.to_vec()));
    let cases = [
        (
            "Add(Mul(x, 200.0), 0.5)",
            vec![named("epsilon").float(2, 1e-5)],
        ),
        ("Max(x, Mul(x, 0.01))", vec![named("alpha").float(2, 0.01)]),
        (
            "Mul(Slice(x, [0], [2], [1]), Slice(x, [2], [4], [1]))",
            vec![list("split", &[2, 2])],
        ),
        (
            "Slice(Neg(x), [-1], [-100], [2], [-2])",
            vec![
                list("starts", &[-1]),
                list("ends", &[-i64::MAX]),
                list("axes", &[2]),
            ],
        ),
        (
            "Slice(Neg(x), [1], [6], [3])",
            vec![list("ends", &[i64::MAX]), list("steps", &[1])],
        ),
        (
            "Conv(Mul(x, 2.0), tensor(f32[1, 4, 1, 1], 1.0))",
            ["dilations", "group", "kernel_shape", "pads", "strides"]
                .map(named)
                .to_vec(),
        ),
        (
            "Div(d, Sqrt(Add(ReduceMean(Mul(d, d), axes = [2, 3]), 1e-5)))",
            vec![
                named("axis").int(3, -2),
                named("epsilon"),
                message().with(8, "B"),
            ],
        ),
        (
            "Add(MatMul(Flatten(x), tensor(f32[144, 2], 1.0)), 0.5)",
            vec![bias("C", &[0.5, 0.5]), named("transB").int(3, 0)],
        ),
    ];
    for (call, parts) in cases {
        let file = file_for(call);
        assert!(parts.iter().all(|part| holds(&file, part)), "{call}");
        assert!(!holds(&file, "auto_pad"), "{call}");
    }
}

#[test]
fn a_node_that_no_rule_touched_keeps_its_spelling() {
    let file = file_for("Softmax(LeakyRelu(Slice(Identity(x), [1], [-1], [-1])), axis = -1)");
    assert!(holds(&file, named("axis").int(3, -1)));
    assert!(!holds(&file, "alpha") && !holds(&file, "steps"));
}

#[test]
fn the_summary_says_when_onnx_runtimes_target_would_do_more() {
    let folder = Folder::new();
    let summary = |call: &str, options: &[&str]| {
        folder.write(
            "in.graph",
            format!("graph g(x: f32[8]) -> (y) {{ y = {call}; }}"),
        );
        folder.transcript(0, &[&["in.graph"], options].concat())
    };
    let (mish, hint) = (
        "Mul(x, Tanh(Softplus(x)))",
        "`--target onnxruntime` would do more",
    );
    assert_contains(&summary(mish, &[]), hint);
    assert_contains(
        &summary(mish, &["--explain", "mish"]),
        "the target avoids such a Mish",
    );
    assert!(!summary(mish, &["--target", "onnxruntime"]).contains(hint));
    assert!(!summary("Relu(Relu(x))", &[]).contains(hint));
}

#[test]
fn a_rule_that_may_round_passes_a_step_only_for_what_the_target_lacks() {
    let folder = Folder::new();
    let rule = "approx rule r: Div(x, k) => Mul(x, Reciprocal(k)) where is_const(k);";
    folder.write(
        "my.rules",
        format!("always {rule} target t {{ lacks Div; }}"),
    );
    folder.write(
        "in.graph",
        "graph g(x: f32[8]) -> (y) { y = Floor(Div(x, 41.0)); }",
    );
    let kept = folder.transcript(0, &["in.graph", "--rules", "my.rules"]);
    assert_contains(&kept, "Div(x, 41.0)");
    assert_contains(
        &kept,
        "rule `r` was kept from a value whose last bit matters",
    );
    let forced = folder.transcript(0, &["in.graph", "--rules", "my.rules", "--target", "t"]);
    assert_contains(&forced, "rule `r` may round before a step");
}

#[test]
fn a_new_node_has_a_name_and_the_metadata_of_those_that_it_replaces() {
    let noted = |node: Message, key| {
        node.with(9, entry(key, "noted"))
            .with(9, entry("both", key))
    };
    let nodes = [
        noted(node("Max", &["x", "low"], &["a"]), "first").with(6, "max doc"),
        noted(node("Min", &["a", "high"], &["y"]), "second"),
    ];
    let main = graph(&["x"], &nodes, &["y"]).all(5, [scalar("low", 1.0), scalar("high", 2.0)]);
    let (bytes, _) = optimized(model(10, 21, main));
    for part in [
        entry("first", "noted"),
        entry("second", "noted"),
        entry("both", "second"),
    ] {
        assert!(holds(&bytes, part));
    }
    assert!(!holds(&bytes, entry("both", "first")));
    assert!(holds(&bytes, "max doc") && holds(&bytes, message().with(3, "Clip_y")));
}

#[test]
fn what_training_and_annotations_name_stays() {
    let nodes = [
        node("Mul", &["x", "w"], &["p"]),
        node("Mul", &["p", "k"], &["y"]),
    ];
    let main = || {
        graph(&["x"], &nodes, &["y"]).all(5, [scalar("w", 3.0), scalar("k", 2.0), scalar("s", 0.5)])
    };
    assert_contains(&optimized(model(10, 21, main())).1, "f32[] = 6.0;");

    let algorithm = graph(&[], &[node("Sub", &["w", "p"], &["w2"])], &["w2"]);
    let training = message().with(2, algorithm).with(4, entry("w", "w2"));
    let (bytes, text) = optimized(model(10, 21, main()).with(20, training));
    assert_contains(&text, "p: f32[2] = Mul(x, ");
    assert!(holds(&bytes, message().with(8, "w")));

    let annotation = message().with(1, "p").with(2, entry("SCALE_TENSOR", "s"));
    let (bytes, text) = optimized(model(10, 21, main().with(14, annotation)));
    assert_contains(&text, "p: f32[2] = Mul(x, ");
    assert!(holds(&bytes, message().with(8, "s")));
}

#[test]
fn documentation_stays_wherever_a_file_has_it() {
    let pair = |name| value(name, &[message().int(1, 2)]);
    let stored = |name| tensor(name, F32, &[2]).with(9, floats([1.0, 2.0]));
    let alpha = attribute("alpha", 1)
        .float(2, 0.5)
        .with(13, "of an attribute");
    let nodes = [
        node("Add", &["x", "d"], &["a"]),
        node("Elu", &["a"], &["y"]).with(5, alpha),
    ];
    let main = graph(&["x", "d"], &nodes, &["y"])
        .all(
            5,
            [
                stored("d").with(12, "of a default"),
                stored("c").with(12, "of a constant"),
            ],
        )
        .all(
            12,
            [
                pair("c").with(3, "of its output"),
                pair("x").with(3, "of a passed input"),
            ],
        )
        .with(13, pair("a").with(3, "of a result"));
    let (bytes, _) = optimized(model(10, 21, main));
    for part in "an attribute,a default,a constant,its output,a passed input,a result".split(',') {
        assert!(holds(&bytes, format!("of {part}")), "{part}");
    }
}

/// A model whose only node calls `local.f`, from `a` to `b`.
fn calling(opset: i64, body: Message, main: Message) -> Message {
    let function = body
        .with(1, "f")
        .with(4, "a")
        .with(5, "b")
        .with(10, "local");
    let call = node("f", &["x"], &["y"]).with(7, "local");
    model(10, opset, main.with(1, call))
        .with(8, message().with(1, "local").int(2, 1))
        .with(25, function.with(9, message().int(2, opset)))
}

#[test]
fn a_function_keeps_its_value_info() {
    let body = message()
        .all(
            7,
            [
                node("Neg", &["a"], &["inner"]),
                node("Tanh", &["inner"], &["b"]),
            ],
        )
        .with(
            12,
            value("inner", &[message().int(1, 2)]).with(3, "inner doc"),
        );
    let (bytes, _) = optimized(calling(21, body, graph(&["x"], &[], &["y"])));
    assert!(holds(&bytes, "inner doc"));
}

#[test]
fn a_function_of_an_old_opset_has_constants_of_floats_only() {
    let dims = [1, 2].map(|extent| message().int(1, extent));
    let main = graph(&[], &[], &[])
        .with(11, value("x", &dims))
        .with(12, message().with(1, "y"));
    let body = message().with(7, node("Transpose", &["a"], &["b"]));
    assert_contains(&optimized(calling(8, body, main)).1, "f64[2] = [2.0, 1.0];");
}

#[test]
fn no_identity_is_written_for_a_type_that_cannot_have_one() {
    let twins = [
        (15, "Optional(x)"),
        (13, "SequenceConstruct(x)"),
        (21, "QuantizeLinear(x, 0.5, output_dtype = i4)"),
    ];
    for (opset, call) in twins {
        let graph =
            format!("opset {opset}; graph g(x: f32[2]) -> (a, b) {{ a = {call}; b = {call}; }}");
        let text = written(&graph, &[]);
        assert!(!text.contains("Identity"), "{text}");
    }
}

#[test]
fn unnamed_subgraphs_get_different_names() {
    let branch = |op| format!("graph() -> (b) {{ b = {op}(Neg(x)); }}");
    let (then, otherwise) = (branch("Tanh"), branch("Sin"));
    let file = file_for(&format!(
        "If(Greater(ReduceSum(x), 0.0), then_branch = {then}, else_branch = {otherwise})"
    ));
    assert!(holds(&file, message().with(2, "body")) && holds(&file, message().with(2, "body_1")));
}

#[test]
fn stale_shapes_in_bodies_are_not_believed() {
    let scan = "graph g(x: f32[n, m]) -> (y) {
        y = Scan(x, num_scan_inputs = 1, body = graph(e: f32[2]) -> (s) { s = Shape(e); });
    }";
    let looped = "function local.f(x) -> (y) {
        a, y = Loop(3, true, x, body = graph(i: i64[], c: bool[], p: f32[2]) -> (d, q, s) {
            d = Identity(c);
            q = Concat(p, p, axis = 0);
            s = Shape(p);
        });
    }
    graph g(x: f32[2]) -> (y) { y = local.f(x); }";
    for graph in [scan, looped] {
        assert_contains(&written(graph, &[]), "= Shape(");
    }
}

#[test]
fn no_extent_is_stated_that_onnx_would_infer_otherwise() {
    let graph = |opset| {
        let pool = "MaxPool(x, ceil_mode = 1, kernel_shape = [1, 1], strides = [2, 1])";
        let text = format!(
            "opset {opset}; graph g(x: f32[1, 1, 2, 7]) -> (y) {{ p = {pool}; y = Size(Tanh(Neg(p))); }}"
        );
        let folder = Folder::new();
        folder
            .write("in.graph", text)
            .run(&["convert", "in.graph", "-o", "in.onnx"]);
        folder.run(&["in.onnx", "-o", "out.onnx", "--skip", "fold"]);
        folder.read("out.onnx")
    };
    let extents = message().all(1, [1, 1, 1, 7].map(|extent| message().int(1, extent)));
    assert!(!holds(&graph(21), &extents));
    assert!(holds(&graph(22), &extents));
}

#[test]
fn no_extent_is_stated_after_a_pool_without_a_window() {
    let pool = "LpPool(x, ceil_mode = 1, kernel_shape = [3], strides = [2])";
    let text = format!("opset 22; graph g(x: f32[6, 4, 1]) -> (y) {{ y = Size(Neg({pool})); }}");
    let folder = Folder::new();
    folder.write("in.graph", text);
    folder.run(&["in.graph", "-o", "out.onnx", "--skip", "fold"]);
    let extents = message().all(1, [6, 4, 0].map(|extent| message().int(1, extent)));
    assert!(!holds(&folder.read("out.onnx"), &extents));
}

#[test]
fn lists_of_sizes_stay_out_of_the_data_file() {
    let sizes = tensor("sizes", 7, &[200]).with(9, 1i64.to_le_bytes().repeat(200));
    let w = external(tensor("w", F32, &[400]), &[("location", "data")]);
    let folder = Folder::new();
    folder.write("data", [0; 1600]);
    folder.write(
        "in.onnx",
        model(10, 21, graph(&[], &[], &["sizes", "w"]).all(5, [sizes, w])),
    );
    folder.run(&["in.onnx", "-o", "out.onnx"]);
    assert_eq!(folder.read("out.onnx.data").len(), 1600);
}

#[test]
fn options_that_would_break_a_model_are_refused() {
    let cases = [
        (
            "graph g(x: f32[n], d: f32[n] = [2.0]) -> (y) { y = Add(x, d); }",
            "--dim=n=3",
            "its default has the shape [1]",
        ),
        (
            "graph g(x: f32[n]) -> (y) { y = Add(x, [1.0, 2.0]); }",
            "--dim=n=3",
            "cannot run with these sizes",
        ),
        (
            "opset 9; graph g(x: f32[2]) -> (y) { a, m = Dropout(x); y = Add(a, m); }",
            "--opset=13",
            "another element type",
        ),
    ];
    for (graph, option, cause) in cases {
        assert_contains(
            &Folder::new()
                .write("in.graph", graph)
                .refusal(&["in.graph", option]),
            cause,
        );
    }
}

#[test]
fn what_onnx_inference_would_misjudge_stays_computed() {
    let slice = "graph g(x: f32[3]) -> (y) {
        y = Slice(x, Neg(Shape(x)), [9223372036854775807], [0], [-1]); }";
    assert_contains(&written(slice, &[]), "Neg(");
    let concat = "graph g(x: f32[2, 3], c: bool[]) -> (y) {
        none = Slice(x, [0], Sub(Shape(x, end = 1), [2]), [1]);
        y = If(c, then_branch = graph() -> (p) { p = Concat(x, none, axis = 0); },
                  else_branch = graph() -> (q) { q = Neg(x); }); }";
    assert_contains(&written(concat, &[]), "Sub(");
}
