//! `--keep`, `--from`, `--value` and `--freeze`.

use tensor_rewrite::{ErrorKind, Graph, Optimizer, RuleSet, Tensor};

use crate::arrays::array;
use crate::command::{Folder, assert_contains};
use crate::protobuf::floats;

const CHAIN: &str = "graph g(x: f32[n, 2], shift: f32[2], unread: f32[]) -> (y) {
    a = Abs(x);
    b = Add(a, shift);
    c = Mul(b, a);
    y = Tanh(c);
}";

const SWITCH: &str = "graph g(x: f32[2], rate: i64, gain: f32[2], flag: bool) -> (y) {
    y = If(And(flag, Equal(rate, 16000)),
        then_branch = graph() -> (t) { t = Mul(x, gain); },
        else_branch = graph() -> (e) { e = Sin(x); },
    );
}";

fn holding(graph: &str) -> Folder {
    let folder = Folder::new();
    folder.write("g.graph", graph);
    folder
}

/// The verified result and its summary.
fn changed(graph: &str, options: &str) -> String {
    let arguments = ["g.graph", "--verify"]
        .into_iter()
        .chain(options.split(' '));
    holding(graph).transcript(0, &Vec::from_iter(arguments))
}

fn refusal(graph: &str, options: &str) -> String {
    let arguments = ["g.graph"].into_iter().chain(options.split(' '));
    holding(graph).refusal(&Vec::from_iter(arguments))
}

#[test]
fn kept_values_are_the_outputs_in_their_order_and_unused_inputs_go() {
    let both = changed(CHAIN, "--keep c --keep a");
    assert_contains(&both, "g(x: f32[n, 2], shift: f32[2]) -> (c, a)");
    assert_contains(
        &both,
        "leaves 3 of 4 operators, and no use for the input `unread`",
    );
    assert_contains(&changed(CHAIN, "--keep a"), "g(x: f32[n, 2]) -> (a)");
}

#[test]
fn an_input_stays_while_a_path_round_the_cut_needs_it() {
    assert_contains(
        &changed(CHAIN, "--from b"),
        "g(x: f32[n, 2], b: f32[n, 2]) -> (y)",
    );
    assert_contains(
        &changed(CHAIN, "--from b --from a"),
        "g(b: f32[n, 2], a: f32[n, 2]) -> (y)",
    );
}

#[test]
fn a_cut_sees_what_subgraphs_read_and_may_take_one_result_of_several() {
    let graph = "graph g(x: f32[4], c: bool) -> (y) {
        p, q = Split(x, [2, 2]);
        y = If(c, then_branch = graph() -> (t) { t = Add(p, q); }, else_branch = graph() -> (e) { e = Neg(p); });
    }";
    assert_contains(
        &changed(graph, "--from p"),
        "g(x: f32[4], c: bool[], p: f32[2]) -> (y)",
    );
    assert_contains(&refusal(graph, "--keep t"), "`t` is inside a subgraph");
}

#[test]
fn a_cut_model_is_written_to_onnx_and_computes_its_part() {
    let folder = holding(CHAIN);
    folder.run(&["g.graph", "--from", "a", "--keep", "c", "-o", "part.onnx"]);
    let values = ["--value", "a=2", "--value", "shift=1,-5", "--dim", "n=1"];
    let outputs = folder.run(&[&["eval", "part.onnx"], &values[..]].concat());
    assert_eq!(outputs, "c: f32[1, 2] = [6.0, -6.0]\n");
}

#[test]
fn the_inputs_of_the_whole_model_serve_a_part_of_it() {
    let folder = holding("graph g(x: f32[2]) -> (y) { a = Abs(x); b = Add(a, 1); y = Neg(b); }");
    folder.write("x.graph", "graph g() -> (x) { const x: f32[2] = [-1, 2]; }");
    folder.run(&["eval", "x.graph", "-o", "in.npz"]);
    let options = [
        "g.graph", "--inputs", "in.npz", "--from", "a", "--keep", "b",
    ];
    assert_eq!(
        folder.run(&[&["eval"], &options[..]].concat()),
        "b: f32[2] = [2.0, 3.0]\n"
    );
    assert_contains(
        &folder.transcript(0, &[&options[..], &["--verify"]].concat()),
        "verified",
    );
}

#[test]
fn a_fixed_value_removes_its_input_and_settles_a_branch() {
    let result = changed(
        SWITCH,
        "--value rate=16000 --value flag=True --value gain=3",
    );
    assert_contains(&result, "g(x: f32[2]) -> (y)");
    assert_contains(&result, "y: f32[2] = Mul(x, ");
    assert_contains(
        &changed(SWITCH, "--value rate=8e3 --value flag=1"),
        "y: f32[2] = Sin(x)",
    );
}

#[test]
fn a_tensor_comes_from_a_list_or_a_file() {
    let folder = holding("graph g(x: f32[n], z: f32[n]) -> (y) { y = Add(x, Mul(z, 0)); }");
    folder.write("X.NPY", array("<f4", "False", "(2,)", &floats([1.5, -2.0])));
    for value in ["x=X.NPY", "x=1.5,-2", "x = [1.5, -2.0]"] {
        let outputs = folder.run(&["eval", "g.graph", "--value", value]);
        assert_eq!(outputs, "y: f32[2] = [1.5, -2.0]\n");
        assert_contains(&folder.run(&["g.graph", "--value", value]), "g(z: f32[2])");
    }
}

#[test]
fn defaults_are_folded_only_when_frozen() {
    let graph =
        "graph g(x: f32[2], a: f32 = 2.0, b: f32 = 0.5) -> (y) { y = Neg(Mul(x, Mul(a, b))); }";
    let open = changed(graph, "--effort 1");
    assert_contains(
        &open,
        "2 initializers are also inputs, and so are not folded; `--freeze`",
    );
    let frozen = changed(graph, "--freeze");
    assert_contains(&frozen, "g(x: f32[2]) -> (y) {\n    y: f32[2] = Neg(x);");
    assert!(!frozen.contains("--freeze"), "{frozen}");
    assert_contains(&changed(graph, "--freeze --value a=0.5"), "0.25");
}

#[test]
fn a_mistake_is_refused_with_its_cause() {
    for (graph, options, cause) in [
        (CHAIN, "--keep shif", "no value named `shif`"),
        (CHAIN, "--keep a --keep a", "names `a` twice"),
        (CHAIN, "--dim batch=1", "the named dimensions are `n`"),
        (CHAIN, "--dim n=1 --input-shape x=3,2", "both 1 and 3"),
        (SWITCH, "--dim batch=1", "none has a name"),
        (CHAIN, "--value x=1", "one number does not tell its shape"),
        (CHAIN, "--value a=1", "no input named `a`"),
        (CHAIN, "--value shift=1,2,3", "`shift`"),
        (CHAIN, "--value shift=1e39", "cannot hold 1e39"),
        (CHAIN, "--value shift=absent.npy", "absent.npy"),
        (CHAIN, "--value shift", "expected a name, `=`, and a value"),
        (SWITCH, "--value rate=0.5", "cannot hold 0.5"),
        (SWITCH, "--value rate=16k", "cannot be of type string"),
        (SWITCH, "--value flag=2", "cannot hold 2"),
        (SWITCH, "--value rate=1 --value rate=2", "two values"),
        (
            "graph g(x: f32[6], s: i64[2]) -> (y) { y = Reshape(x, s); }",
            "--value s=4,2",
            "cannot run with these inputs",
        ),
        (
            "opset acme 1; graph g(x: f32[2]) -> (y) { a = acme.Op(x); y = Neg(a); }",
            "--from a",
            "whose type it does not declare",
        ),
    ] {
        assert_contains(&refusal(graph, options), cause);
    }
}

#[test]
fn the_library_has_the_same_options() {
    let rules = RuleSet::standard().unwrap();
    let graph = Graph::from_text("g.graph", CHAIN, &rules).unwrap();
    let pair = |a: f32, b: f32| Tensor::new(&[1, 2], vec![a, b]).unwrap();
    let optimizer = Optimizer::new(&rules).start_from("a").keep("c");
    let (part, _) = optimizer
        .value("shift", 1.0f32)
        .optimize(graph.clone())
        .unwrap();
    assert_eq!(
        part.evaluate([("a", pair(2.0, 3.0))]).unwrap()["c"],
        pair(6.0, 12.0)
    );
    let error = Optimizer::new(&rules)
        .keep("absent")
        .optimize(graph)
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument);
}
