//! `rewrite test`

use crate::command::{Folder, assert_contains, repository, snapshot};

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
