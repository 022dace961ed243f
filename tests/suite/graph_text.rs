//! Graph text: how it prints, what survives ONNX, and how mistakes are shown.

use std::fs;

use crate::command::{Folder, assert_contains, snapshot};

/// Each file in `tests/text` prints as its snapshot, which reads back as itself. So does the text
/// of the ONNX file that is made from it.
#[test]
fn samples_print_and_survive_onnx() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/text")).unwrap() {
        let (path, folder) = (entry.unwrap().path(), Folder::new());
        let name = path.file_stem().unwrap().to_str().unwrap();
        folder.write("in.graph", fs::read(&path).unwrap());
        folder.run(&["convert", "in.graph", "-o", "in.onnx"]);
        for (source, label) in [("in.graph", "printed"), ("in.onnx", "through-onnx")] {
            folder.run(&["convert", source, "-o", "out.graph"]);
            let printed = String::from_utf8(folder.read("out.graph")).unwrap();
            snapshot(&format!("text-{name}-{label}"), &printed);
            assert_eq!(folder.run(&["convert", "out.graph"]), printed);
        }
    }
}

const STATEMENTS_AT_FAULT: &[&str] = &[
    "y = Rellu(x);",
    "y = relu(x);",
    "y = Gelu(x);",
    "y = Relu(z);",
    "y = Transpose(x, prem = [1, 0]);",
    "y = Relu(a); a = Neg(y);",
    "y = Relu(x); y = Neg(x);",
    "y = Relu(x, x);",
    "y = Add(x);",
    "y, z = Relu(x);",
    "y = Add(x, Cast(x, to = i32));",
    "y = Cast(x, to = f61);",
    "y: f32[3, 2] = Relu(x);",
    "y: float32[2, 3] = Relu(x);",
    "y = Add(x, [1, 2]);",
    "y = Reshape(x, [1.5, 4]);",
    "y = Softmax(x, axis = \"last\");",
    "y = Softmax(x, axis = 0, axis = 1);",
    "y = Clip(max = 1, x);",
    "y = ReduceMean(x, axes = Cast(x, to = i64));",
    "y = LeakyRelu(x, alpha = @slope);",
    "const y: u8[2] = [1, 256];",
    "const y: f32[3] = [1, 2];",
    "const y = [[1, 2], [3]];",
    "const y: f32[-1] = [];",
    "const y: f32[100000, 100000] = 0;",
    "y = Relu(x)",
    "z = Relu(x);",
];

#[test]
fn mistakes_are_shown_where_they_are() {
    let folder = Folder::new();
    let refusal = |statements: &&str| {
        let text = format!("opset 17;\ngraph g(x: f32[2, 3]) -> (y) {{\n    {statements}\n}}\n");
        folder
            .write("bad.graph", text)
            .refusal(&["convert", "bad.graph"])
    };
    let messages: Vec<_> = STATEMENTS_AT_FAULT.iter().map(refusal).collect();
    snapshot("text-mistakes", &messages.join("\n"));
}

#[test]
fn limits_are_stated() {
    let branch = |inner: String, _| format!("y = a.If(g = graph() -> (y) {{ {inner} }});");
    let cases = [
        (
            format!("y = {}x{};", "Relu(".repeat(300), ")".repeat(300)),
            "nest more than 200",
        ),
        (
            format!("y: f32[{}] = a.B(x);", "1, ".repeat(65)),
            "rank 65 is over the limit",
        ),
        (
            (0..31).fold("y = Relu(x);".into(), branch),
            "nest more than 30",
        ),
    ];
    let folder = Folder::new();
    let write = |body| folder.write("m.graph", format!("graph g(x: f32[2]) -> (y) {{ {body} }}"));
    for (body, message) in cases {
        assert_contains(&write(body).refusal(&["convert", "m.graph"]), message);
    }
    write((0..30).fold("y = Relu(x);".into(), branch)).run(&["convert", "m.graph", "-o", "m.onnx"]);
    assert_contains(&folder.run(&["convert", "m.onnx"]), "Relu(x)");
}

#[test]
fn windows_text_and_standard_input_read_alike() {
    let plain = "graph g(x: f32[2]) -> (y) {\n    y = Relu(x); // done\n}\n";
    let windows = format!(
        "\u{feff}{}",
        plain.replace('\n', "\r\n").replace("    ", "\t")
    );
    let folder = Folder::new();
    let printed = folder.write("a.graph", plain).run(&["convert", "a.graph"]);
    assert_eq!(
        folder
            .write("my b.GRAPH", windows)
            .run(&["convert", "my b.GRAPH"]),
        printed
    );
    folder.run(&["convert", "a.graph", "-o", "a.ONNX"]);
    for name in ["a.graph", "a.ONNX"] {
        let mut command = folder.command(&["convert", "-"]);
        command
            .write_stdin(folder.read(name))
            .assert()
            .stdout(printed.clone());
    }
}

#[test]
fn a_long_chain_in_reverse_order_is_sorted() {
    let lines = (0..20_000)
        .rev()
        .map(|i| format!("v{} = Neg(v{i});\n", i + 1));
    let text = format!(
        "graph g(v0: f32[2]) -> (v20000) {{ {} }}",
        lines.collect::<String>()
    );
    let folder = Folder::new();
    folder
        .write("m.graph", text)
        .run(&["convert", "m.graph", "-o", "m.onnx"]);
    let printed = folder.run(&["convert", "m.onnx"]);
    assert_contains(&printed, "{\n    v1: f32[2] = Neg(v0);\n");
    assert_contains(&printed, "v20000: f32[2] = Neg(v19999);\n}");
}

#[test]
fn stored_tensors_are_checked() {
    let folder = Folder::new();
    let text = |constant: &str| format!("graph g() -> (w) {{ const {constant}; }}");
    folder.write("in.graph", text("w: f32[10, 10] = 1"));
    folder.run(&["convert", "in.graph", "-o", "m.graph"]);
    for (constant, message) in [
        (
            "w: f32[100] = stored(\"w\")",
            "`w` is stored as f32[10, 10], not f32[100]",
        ),
        ("w = stored(\"v\")", "no tensor `v` is stored"),
    ] {
        assert_contains(
            &folder
                .write("m.graph", text(constant))
                .refusal(&["convert", "m.graph"]),
            message,
        );
    }
    folder.write(
        "other.graph",
        format!("weights \"m.safetensors\"; {}", text("w = stored(\"w\")")),
    );
    assert_contains(
        &folder.run(&["eval", "other.graph"]),
        "w: f32[10, 10] = [1.0, 1.0,",
    );
    let whole = folder.read("m.safetensors");
    folder.write("m.safetensors", &whole[..whole.len() - 1]);
    assert_contains(
        &folder.refusal(&["eval", "other.graph"]),
        "not a whole safetensors file",
    );
}
