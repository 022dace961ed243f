//! `rewrite test`

use crate::command::{Folder, assert_contains, repository, snapshot};
use crate::protobuf::{F32, external, floats, graph, model, node, tensor};

const GRAPH: &str = "graph g(x: f32[2, 3]) -> (y) { y = Relu(Neg(Neg(x))); }";
const RULES: &str = "rule twice: Neg(Neg(x)) => x;\nrule idle: Not(Not(x)) => x;";

fn suite() -> Folder {
    let folder = Folder::new();
    folder
        .write("cases/a.graph", GRAPH)
        .write("cases/a.rules", RULES);
    folder
}

#[test]
fn the_example_pack_is_checked_and_tested() {
    let (rules, cases) = (
        repository("examples/npu/npu.rules"),
        repository("examples/npu/tests"),
    );
    assert_contains(&Folder::new().run(&["check", &rules]), "rules: 4 ok\n");
    let listing = Folder::new().run(&["test", &cases, "--rules", &rules]);
    assert_contains(&listing, "cases: 4 ok\n");
    assert!(!listing.contains("no case used"), "{listing}");
}

#[test]
fn a_snapshot_is_written_only_when_asked_and_then_compared() {
    let folder = suite();
    let mut story = folder.transcript(1, &["test", "cases"]);
    assert!(!folder.path("cases/a.snap").exists());
    story += &folder.run(&["test", "cases", "--update"]);
    story += &folder.run(&["test", "cases"]);
    story += &folder.transcript(1, &["test", "cases", "--skip", "twice"]);
    snapshot("test-story", &story);
}

#[test]
fn a_snapshot_is_what_the_command_prints_however_an_editor_saves_it() {
    let folder = suite();
    let printed = folder.run(&["--rules", "cases/a.rules", "cases/a.graph"]);
    folder.write(
        "cases/a.snap",
        format!("\u{feff}{}", printed.trim_end().replace('\n', "\r\n")),
    );
    assert_contains(&folder.run(&["test", "cases"]), "cases: 1 ok");
}

#[test]
fn a_wrong_result_never_becomes_a_snapshot() {
    let folder = suite();
    folder.write("cases/a.rules", "rule drop: Relu(x) => x;");
    let listing = folder.transcript(1, &["test", "cases", "--update"]);
    assert_contains(&listing, "wrong    a");
    assert_contains(&listing, "the rule responsible is `drop`");
    assert!(!folder.path("cases/a.snap").exists());
}

#[test]
fn a_broken_case_does_not_stop_the_others() {
    let folder = suite();
    folder.write(
        "cases/deep/b.graph",
        "graph g(x: f32[2]) -> (y) { y = Rellu(x); }",
    );
    let listing = folder.transcript(2, &["test", "cases", "--update"]);
    assert_contains(&listing, "did you mean `Relu`?");
    assert_contains(&listing, "cases: 1 updated, 1 broken");
}

#[test]
fn a_case_that_cannot_be_evaluated_says_so() {
    let folder = suite();
    folder.write(
        "cases/a.rules",
        "extern op acme.Opaque(x) -> (dtype(x), shape(x));",
    );
    folder.write(
        "cases/a.graph",
        "graph g(x: f32[2]) -> (y) { y = acme.Opaque(x); }",
    );
    assert_contains(
        &folder.run(&["test", "cases", "--update"]),
        "a (cannot verify",
    );
}

#[test]
fn a_folder_without_cases_is_refused() {
    let folder = Folder::new();
    folder.write("cases/notes.txt", "");
    assert_contains(&folder.refusal(&["test", "cases"]), "holds no .graph files");
    assert_contains(&folder.refusal(&["test", "missing"]), "missing");
}

#[test]
fn an_onnx_model_is_a_case_with_its_external_weights() {
    let folder = suite();
    let w = external(tensor("w", F32, &[2]), &[("location", "b.data")]);
    let nodes = [
        node("Neg", &["w"], &["n"]),
        node("Mul", &["x", "n"], &["y"]),
    ];
    folder
        .write(
            "cases/b.onnx",
            model(8, 17, graph(&["x"], &nodes, &["y"]).with(5, w)),
        )
        .write("cases/b.data", floats([0.5, 3.0]));
    assert_contains(&folder.run(&["test", "cases", "--update"]), "updated  b\n");
    let printed = folder.run(&["cases/b.onnx"]);
    assert_contains(&printed, "[-0.5, -3.0]");
    assert_eq!(folder.read("cases/b.snap"), printed.as_bytes());

    std::fs::remove_file(folder.path("cases/b.data")).unwrap();
    let listing = folder.transcript(2, &["test", "cases", "--record-refusal", "b"]);
    assert_contains(&listing, "broken   b\n");
    assert_eq!(folder.read("cases/b.snap"), printed.as_bytes());
}

#[test]
fn two_models_of_one_name_each_have_a_snapshot() {
    let folder = suite();
    folder.write("other.graph", GRAPH.replace("Relu", "Exp"));
    folder.run(&["convert", "other.graph", "-o", "cases/a.onnx"]);
    let listing = folder.run(&["test", "cases", "--update"]);
    assert_contains(&listing, "updated  a\nupdated  a.onnx\n");
    let snapshot = |name| String::from_utf8(folder.read(name)).unwrap();
    assert_contains(&snapshot("cases/a.snap"), "= Relu(x)");
    assert_contains(&snapshot("cases/a.onnx.snap"), "= Exp(x)");

    folder.write("cases/a.onnx.graph", GRAPH);
    assert_contains(
        &folder.refusal(&["test", "cases"]),
        "would share a snapshot",
    );
}

#[test]
fn a_refusal_is_recorded_only_on_purpose_and_then_compared() {
    let folder = suite();
    let lacking = |op: &str| folder.write("cases/a.rules", format!("target t {{ lacks {op}; }}"));
    let test = |status, options: &[&str]| {
        folder.transcript(
            status,
            &[&["test", "cases", "--target", "t"], options].concat(),
        )
    };
    lacking("Relu");
    let mut story = test(2, &["--update"]);
    assert!(!folder.path("cases/a.snap").exists());
    story += &test(2, &["--record-refusal", "b"]);
    story += &test(0, &["--record-refusal", "a"]);
    story += &test(0, &[]);
    lacking("Neg");
    story += &test(1, &[]);
    lacking("Exp");
    story += &test(2, &["--record-refusal", "a"]);
    story += &test(1, &[]);
    story += &test(0, &["--update"]);
    lacking("Relu");
    story += &test(2, &["--update"]);
    snapshot("test-refusals", &story);
}

#[test]
fn a_recorded_refusal_holds_wherever_its_folder_is() {
    let folder = suite();
    folder
        .write("cases/a.rules", "use \"a.rules\";\nrule r: Neg(x) => y;")
        .write("cases/deep/b.onnx", [8, 7]);
    folder.run(&[
        "test",
        "cases",
        "--record-refusal",
        "a",
        "--record-refusal",
        "deep/b",
    ]);
    assert_eq!(
        String::from_utf8(
            [
                folder.read("cases/a.snap"),
                folder.read("cases/deep/b.snap")
            ]
            .concat()
        )
        .unwrap(),
        "error: circular `use`: a.rules uses a.rules\n\
         error: `y` is not bound\n\
         error: b.onnx: truncated, damaged or not an ONNX model: it has no graph\n"
    );
    std::fs::rename(folder.path("cases"), folder.path("my tests")).unwrap();
    for path in ["./my tests/", folder.path("my tests").to_str().unwrap()] {
        assert_contains(&folder.run(&["test", path]), "cases: 2 ok\n");
    }
}
