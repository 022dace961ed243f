//! ONNX files as exporters leave them.

use crate::command::{Folder, assert_contains, snapshot};
use crate::protobuf::*;

fn relu() -> Message {
    model(
        8,
        17,
        graph(&["x"], &[node("Relu", &["x"], &["y"])], &["y"]),
    )
}

/// A model whose output is one initializer.
fn holding(initializer: Message) -> Message {
    model(10, 21, graph(&[], &[], &["w"]).with(5, initializer))
}

/// The model's text, which must be the same after a trip through either format.
#[track_caller]
fn text_of(model: &Message) -> String {
    let folder = Folder::new();
    let text = folder.write("in.onnx", model).run(&["convert", "in.onnx"]);
    for copy in ["copy.onnx", "copy.graph"] {
        folder.run(&["convert", "in.onnx", "-o", copy]);
        assert_eq!(folder.run(&["convert", copy]), text, "{copy}");
    }
    text
}

#[test]
fn typed_fields_read_as_raw_ones() {
    let pair = |dtype| tensor("w", dtype, &[2]);
    let cases = [
        (
            pair(F32).with(4, floats([1.5, -2.0])),
            "f32[2] = [1.5, -2.0]",
        ),
        (
            pair(F32).float(4, 1.5).float(4, -2.0),
            "f32[2] = [1.5, -2.0]",
        ),
        (
            pair(11).with(10, [0.1f64, 2.0].map(f64::to_le_bytes).concat()),
            "f64[2] = [0.1, 2.0]",
        ),
        (pair(3).ints(5, &[-128, 127]), "i8[2] = [-128, 127]"),
        (pair(4).ints(5, &[65535, 1]), "u16[2] = [65535, 1]"),
        (
            pair(7).ints(7, &[i64::MIN, 1]),
            "i64[2] = [-9223372036854775808, 1]",
        ),
        (pair(8).all(6, ["a", ""]), "string[2] = [\"a\", \"\"]"),
        (pair(9).ints(5, &[1, 0]), "bool[2] = [true, false]"),
        (pair(10).ints(5, &[0x3c00, 0xc000]), "f16[2] = [1.0, -2.0]"),
        (
            pair(12).ints(11, &[4294967295, 0]),
            "u32[2] = [4294967295, 0]",
        ),
        (pair(16).ints(5, &[0x3f80, 0]), "bf16[2] = [1.0, 0.0]"),
        (
            pair(17).ints(5, &[0x38, 0xb8]),
            "f8e4m3fn[2] = hex(\"38b8\")",
        ),
        (pair(22).ints(5, &[0xf7]), "i4[2] = [7, -1]"),
        (pair(27).ints(5, &[1, 63]), "f6e2m3[2] = hex(\"c10f\")"),
        (
            tensor("w", 14, &[]).with(4, floats([1.0, 0.0])),
            "c64[] = hex(\"0000803f00000000\")",
        ),
    ];
    for (initializer, expected) in cases {
        assert_contains(&text_of(&holding(initializer)), expected);
    }
}

#[test]
fn untidy_models_are_read() {
    let w = || tensor("w", F32, &[2]).with(9, floats([1.0, 2.0]));
    let add = || graph(&["x", "w"], &[node("Add", &["x", "w"], &["y"])], &["y"]).with(5, w());
    let unsorted = [
        node("Neg", &["a"], &["y"]).with(3, "twin"),
        node("Abs", &["x"], &["b"])
            .with(3, "twin")
            .with(7, "ai.onnx"),
        node("Add", &["b", "k"], &["a"]),
        node("Constant", &[], &["k"]).with(5, attribute("value_float", 1).float(2, 3.0)),
    ];
    let stale = value("a", &[message().int(1, 7), message().int(1, 7)]);
    let branch = |name, op| {
        let body = graph(&[], &[node(op, &["x"], &["y"])], &["y"]);
        attribute(name, 5).with(6, body)
    };
    let choice = node("If", &["c"], &["y"]).all(
        5,
        [branch("then_branch", "Neg"), branch("else_branch", "Abs")],
    );
    let yes = tensor("c", 9, &[]).ints(5, &[1]);
    let dims = ["?", "None", "", "n", "n + 1"].map(|name| message().with(2, name));
    let loose = value("x", &[&dims[..], &[message().int(1, -1)]].concat());
    let sparse = message()
        .with(1, tensor("w", F32, &[1]).with(4, floats([5.0])))
        .with(2, tensor("", 7, &[1]).ints(7, &[1]))
        .ints(3, &[2]);
    let odd = [
        node("Novel", &["x"], &["a"]),
        node("Relu", &["a"], &["y"]).with(5, attribute("extra", 2)),
    ];
    let cases = [
        ("IR 3 lists constants as inputs", model(3, 9, add())),
        ("from IR 4 they are defaults", model(4, 9, add())),
        (
            "unsorted, stale and unused",
            model(
                8,
                17,
                graph(&["x"], &unsorted, &["y"])
                    .with(5, w())
                    .with(13, stale),
            ),
        ),
        (
            "one name in three blocks",
            model(8, 17, graph(&["x"], &[choice], &["y"]).with(5, yes)),
        ),
        (
            "an output listed twice",
            model(
                8,
                17,
                graph(&["x"], &[node("Abs", &["x"], &["y"])], &["y", "y", "x"]),
            ),
        ),
        (
            "unknown extents",
            model(8, 17, graph(&[], &[], &["x"]).with(11, loose)),
        ),
        (
            "sparse, before Constant could be",
            model(6, 10, graph(&[], &[], &["w"]).with(15, sparse)),
        ),
        (
            "what no opset allows",
            model(8, 17, graph(&["x"], &odd, &["y"])),
        ),
        (
            "an opset from the future",
            model(99, 99, graph(&["x"], &odd, &["y"])),
        ),
    ];
    let shown = cases.map(|(title, model)| format!("// {title}\n{}", text_of(&model)));
    snapshot("onnx-untidy", &shown.join("\n"));
}

#[test]
fn names_and_metadata_are_kept() {
    let entry = |key| message().with(1, key).with(2, "value");
    let dim = message().with(2, "None").with(3, "DATA_BATCH");
    let add = node("Add", &["x", "w"], &["y"])
        .with(3, "node name")
        .with(6, "node doc")
        .with(9, entry("node key"));
    let w = tensor("w", F32, &[]).float(4, 1.0).with(12, "weight doc");
    let main = graph(&[], &[add], &["y"]).with(11, value("x", &[dim]).with(3, "input doc"));
    let input = model(7, 13, main.with(5, w).with(10, "graph doc"))
        .with(2, "producer")
        .with(14, entry("model key"));
    let folder = Folder::new();
    folder
        .write("in.onnx", input)
        .run(&["convert", "in.onnx", "-o", "out.onnx"]);
    let output = folder.read("out.onnx");
    assert_eq!(output[..2], [0x08, 7]);
    let kept = "None,DATA_BATCH,node name,node doc,node key,weight doc,input doc,graph doc,producer,model key";
    for part in kept.split(',') {
        assert!(holds(&output, part), "{part}");
    }
}

#[test]
fn an_output_that_is_folded_keeps_its_documentation() {
    let entry = message().with(1, "output key").with(2, "value");
    let dim = message().with(3, "DATA_FEATURE").int(1, 2);
    let y = value("y", &[dim]).with(3, "output doc").with(4, entry);
    let w = tensor("w", F32, &[2]).with(9, floats([1.0, 2.0]));
    let main = graph(&[], &[node("Neg", &["w"], &["y"])], &[]);
    let folder = Folder::new();
    folder
        .write("in.onnx", model(10, 21, main.with(5, w).with(12, y)))
        .run(&["in.onnx", "-o", "out.onnx"]);
    let text = folder.run(&["convert", "out.onnx"]);
    assert_contains(&text, "const y: f32[2] = [-1.0, -2.0];");
    for part in ["output doc", "output key", "DATA_FEATURE"] {
        assert!(holds(&folder.read("out.onnx"), part), "{part}");
    }
}

#[test]
fn bad_files_are_named_for_what_they_are() {
    let of = |nodes: &[Message]| model(8, 17, graph(&["x"], nodes, &["y"])).0;
    let stored = |entries| holding(external(tensor("w", F32, &[2]), entries)).0;
    let cycle = [
        node("Abs", &["b"], &["y"]),
        node("Neg", &["b"], &["a"]),
        node("Relu", &["a"], &["b"]),
    ];
    let cases = [
        (Vec::new(), "the file is empty"),
        (
            b"version https://git-lfs.github.com/spec/v1\n".to_vec(),
            "a Git LFS pointer",
        ),
        (b"PK\x03\x04archive/data.pkl".to_vec(), "PyTorch checkpoint"),
        (b"\x80\x02\x8a\x0a".to_vec(), "PyTorch checkpoint"),
        (model(2, 1, message()).0, "IR version 2"),
        (
            of(&[node("Relu", &["z"], &["y"])]),
            "Relu `y`: the operand `z` is not defined",
        ),
        (
            of(&[node("Relu", &["x"], &["z"])]),
            "the output `y` is not defined",
        ),
        (of(&[node("Relu", &["x"], &["x"])]), "`x` is defined twice"),
        (of(&cycle), "Relu `b` depends on its own result"),
        (
            holding(tensor("w", F32, &[1 << 40, 1 << 40])).0,
            "tensor `w`: 0 bytes do not make",
        ),
        (holding(tensor("w", F32, &[-1])).0, "negative extent"),
        (holding(tensor("w", F32, &[1; 65])).0, "rank 65"),
        (holding(tensor("w", 99, &[])).0, "element type 99"),
        (
            stored(&[("location", "../outside")]),
            "leaves the model's folder",
        ),
        (
            stored(&[("location", "/outside")]),
            "leaves the model's folder",
        ),
        (stored(&[("location", "absent")]), "cannot read"),
        (
            stored(&[("location", "data"), ("offset", "1")]),
            "ends at byte 9 of `data`, which has only 8",
        ),
        (
            stored(&[("location", "data"), ("length", "-8")]),
            "`-8` is not a size",
        ),
    ];
    let folder = Folder::new();
    folder
        .write("outside", [0; 8])
        .write("in/data", [0; 8])
        .write("out.onnx", "old");
    for (bytes, message) in cases {
        let refusal =
            folder
                .write("in/m.onnx", bytes)
                .refusal(&["convert", "in/m.onnx", "-o", "out.onnx"]);
        assert_contains(&refusal, "m.onnx: ");
        assert_contains(&refusal, message);
        assert_eq!(folder.read("out.onnx"), b"old");
    }
}

#[test]
fn every_truncation_is_refused() {
    let (whole, folder) = (relu().0, Folder::new());
    for length in 1..whole.len() {
        let refusal = folder
            .write("m.onnx", &whole[..length])
            .refusal(&["convert", "m.onnx"]);
        assert_contains(&refusal, "truncated");
    }
}

#[cfg(unix)]
#[test]
fn links_may_lead_only_to_where_the_model_lies() {
    let folder = Folder::new();
    let model = holding(external(tensor("w", F32, &[2]), &[("location", "data")]));
    folder
        .write("blobs/1", &model)
        .write("blobs/2", floats([1.0, 2.0]))
        .write("view/copy.onnx", &model);
    std::os::unix::fs::symlink("../blobs/1", folder.path("view/link.onnx")).unwrap();
    std::os::unix::fs::symlink("../blobs/2", folder.path("view/data")).unwrap();
    assert_contains(&folder.run(&["convert", "view/link.onnx"]), "[1.0, 2.0]");
    assert_contains(
        &folder.refusal(&["convert", "view/copy.onnx"]),
        "leaves the model's folder",
    );
}
