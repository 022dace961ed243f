//! The kind of each error that the library gives.

use tensor_rewrite::{
    DType, Error, ErrorKind, Graph, GraphBuilder, Optimizer, Plan, Result, RuleSet, Tensor, Type,
};

use crate::command::Folder;

const RULES: &str = "
    extern op acme.Secret(x) -> (dtype(x), shape(x));
    target tiny { only Relu; }
";

fn rules() -> RuleSet {
    RuleSet::builder().text("my.rules", RULES).build().unwrap()
}

fn graph(call: &str) -> Graph {
    let text = format!("opset 13; graph g(x: f32[n]) -> (y) {{ y = {call}; }}");
    Graph::from_text("g.graph", &text, &rules()).unwrap()
}

fn evaluate(call: &str, x: impl Into<Tensor>) -> Result<impl Sized> {
    graph(call).evaluate([("x", x.into())])
}

fn optimize(set: impl Fn(Optimizer) -> Optimizer) -> Result<impl Sized> {
    set(Optimizer::new(&rules())).optimize(graph("Sin(x)"))
}

fn kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

#[test]
fn what_the_file_system_refuses_is_io() {
    let (folder, io) = (Folder::new(), Some(ErrorKind::Io));
    assert_eq!(kind(Graph::load(folder.path("no.onnx"), &rules())), io);
    assert_eq!(
        kind(RuleSet::builder().path(folder.path("no.rules")).build()),
        io
    );
    assert_eq!(kind(graph("Sin(x)").save(folder.path("no/g.onnx"))), io);
}

#[test]
fn each_mistake_in_rules_has_its_own_kind() {
    let folder = Folder::new();
    let builder = RuleSet::builder().text("my.rules", "rule a: Rleu(x) => x; rule b: ;");
    let error = builder.path(folder.path("no.rules")).build().unwrap_err();
    let count = |kind| error.mistakes().filter(|own| own.kind() == kind).count();
    assert_eq!((count(ErrorKind::Rules), count(ErrorKind::Io)), (2, 1));
}

#[test]
fn what_cannot_be_read_or_built_is_a_bad_model() {
    let (folder, model) = (Folder::new(), Some(ErrorKind::Model));
    folder.write("cut.onnx", b"\x08\x0a\x3a\x7f");
    assert_eq!(kind(Graph::load(folder.path("cut.onnx"), &rules())), model);
    assert_eq!(
        kind(Graph::from_bytes(folder.read("cut.onnx"), &rules())),
        model
    );
    for line in [
        "y = Relu(z);",
        "const y: f32[2] = [1, 2, 3];",
        "y = Add(x, f32[3]([1]));",
    ] {
        let text = format!("graph g(x: f32[2]) -> (y) {{ {line} }}");
        assert_eq!(
            kind(Graph::from_text("g", &text, &rules())),
            model,
            "{line}"
        );
    }
    let mut builder = GraphBuilder::new(&rules(), 13).unwrap();
    let x = builder.input("x", Type::tensor(DType::F32, [2])).unwrap();
    assert_eq!(kind(builder.node("Add", [&x], [])), model);
    assert_eq!(kind(builder.node("Rleu", [&x], [])), model);
    assert_eq!(kind(builder.output("x", &x)), model);
    assert_eq!(
        kind(builder.node("Gelu", [&x], [])),
        Some(ErrorKind::Unsupported)
    );
}

#[test]
fn a_bad_option_or_input_is_an_argument() {
    let kinds = [
        kind(optimize(|own| own.target("nothing"))),
        kind(optimize(|own| own.skip("nothing"))),
        kind(optimize(|own| own.effort(0))),
        kind(optimize(|own| own.opset(1000))),
        kind(optimize(|own| own.dim("m", 1))),
        kind(Plan::new(&graph("Sin(x)"), &rules(), Some("nothing"))),
        kind(GraphBuilder::new(&rules(), 0)),
        kind(graph("Sin(x)").save("g.txt")),
        kind(evaluate("Sin(x)", vec![1i64])),
        kind(Tensor::new(&[2], vec![1f32])),
        kind(Tensor::from(1f32).values::<i64>()),
    ];
    assert_eq!(kinds, [Some(ErrorKind::Argument); 11]);
}

#[test]
fn what_a_target_or_the_evaluator_lacks_is_unsupported() {
    let kinds = [
        kind(optimize(|own| own.target("tiny"))),
        kind(evaluate("acme.Secret(x)", vec![1f32])),
        kind(evaluate("Dropout(x, 0.5, true)", vec![1f32])),
        kind(Plan::new(&graph("Sin(x)"), &rules(), None)),
    ];
    assert_eq!(kinds, [Some(ErrorKind::Unsupported); 4]);
}

#[test]
fn a_run_that_fails_on_its_inputs_is_an_evaluation() {
    let evaluation = Some(ErrorKind::Evaluation);
    assert_eq!(kind(evaluate("Gather(x, 5)", vec![1f32])), evaluation);
    assert_eq!(
        kind(evaluate("Reshape(x, [2, -1])", vec![1f32])),
        evaluation
    );
    assert_eq!(Error::new("my own").kind(), ErrorKind::Other);
}
