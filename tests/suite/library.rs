//! The library, beyond what its documentation's examples show.

use tensor_rewrite::{
    Attribute, DType, Error, Graph, GraphBuilder, Node, Optimizer, Plan, Report, Result, RuleSet,
    RuleSetBuilder, Tensor, Type, Value,
};

use crate::command::{Folder, assert_contains, repository};

const _: () = {
    const fn is_shareable<T: Send + Sync + 'static>() {}
    is_shareable::<(RuleSet, RuleSetBuilder, Optimizer, Report, Plan, Error)>();
    is_shareable::<(Graph, GraphBuilder, Node, Value, Tensor)>();
};

fn no_rules() -> RuleSet {
    RuleSet::builder().build().unwrap()
}

/// A builder and its input, `x: f32[2, 3]`.
fn started(opset: i64) -> (GraphBuilder, Value) {
    let mut builder = GraphBuilder::new(&no_rules(), opset).unwrap();
    let x = builder.input("x", Type::tensor(DType::F32, [2, 3]));
    (builder, x.unwrap())
}

fn operators(graph: &Graph) -> Vec<&str> {
    graph.main().nodes().iter().map(Node::op).collect()
}

#[test]
fn threads_that_share_an_optimizer_write_the_commands_bytes() -> Result<()> {
    let (folder, model) = (Folder::new(), repository("examples/layout.graph"));
    folder.run(&[&model, "-o", "out.onnx"]);
    let rules = RuleSet::standard()?;
    let (optimizer, graph) = (Optimizer::new(&rules), Graph::load(&model, &rules)?);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let (graph, _) = optimizer.optimize(graph.clone()).unwrap();
                assert_eq!(graph.to_onnx().unwrap(), folder.read("out.onnx"));
            });
        }
    });
    Ok(())
}

#[test]
fn a_refused_node_says_why_and_leaves_no_trace() -> Result<()> {
    let (mut builder, x) = started(13);
    let (_, foreign) = started(13);
    let axis = || ("axis", Attribute::Int(1));
    let cases = [
        ("Rleu", vec![&x], vec![], "did you mean `Relu`?"),
        ("Gelu", vec![&x], vec![], "opset 13 has no Gelu"),
        ("If", vec![&x], vec![], "takes a subgraph"),
        ("Relu", vec![&foreign], vec![], "not this builder's"),
        ("Relu", vec![&x], vec![axis()], "axis"),
        ("Relu", vec![&x, &x], vec![], "Relu: "),
        ("Add", vec![&x], vec![], "Add: "),
        ("MatMul", vec![&x, &x], vec![], "MatMul: "),
        ("Softmax", vec![&x], vec![axis(), axis()], "given twice"),
        ("Softmax", vec![&x], vec![("axis", "one".into())], "axis"),
        (
            "Reshape",
            vec![&x],
            vec![("shape", [6].into())],
            "operand 1",
        ),
    ];
    for (op, operands, attributes, cause) in cases {
        let error = builder.node(op, operands, attributes).unwrap_err();
        assert_contains(&error.to_string(), cause);
    }
    let y = builder.node("Relu", [&x], [])?;
    assert!(builder.output("x", &y).is_err());
    builder.output("y", &y)?;
    assert_eq!(operators(&builder.build()), ["Relu"]);
    Ok(())
}

#[test]
fn a_built_graph_survives_both_formats_whatever_its_names_and_opset() -> Result<()> {
    for opset in [11, 13, 18, 21] {
        let (mut builder, x) = started(opset);
        let ten = builder.constant("x", 10f32)?;
        let two = builder.constant("sum", 2f32)?;
        let axes = builder.constant("", vec![1i64])?;
        let clipped = builder.node("Clip", [Some(&x), None, Some(&two)], [])?;
        let scaled = builder.node("Mul", [&clipped, &ten], [])?;
        let sum = builder.node("ReduceSum", [&scaled, &axes], [("keepdims", 0.into())])?;
        for (name, value) in [("sum", &sum), ("again", &sum), ("in", &x), ("ten", &ten)] {
            builder.output(name, value)?;
        }
        let (built, rules) = (builder.build(), no_rules());
        let from_onnx = Graph::from_bytes(built.to_onnx()?, &rules)?;
        let from_text = Graph::from_text("g", &built.to_string(), &rules)?;
        for graph in [built, from_onnx, from_text] {
            let x = Tensor::new(&[2, 3], vec![0f32, 1.0, 2.0, 3.0, 4.0, 5.0])?;
            let outputs = graph.evaluate([("x", x.clone())])?;
            assert_eq!(outputs["sum"], Tensor::from(vec![30f32, 60.0]));
            assert_eq!(outputs["again"], outputs["sum"]);
            assert_eq!((&outputs["in"], &outputs["ten"]), (&x, &10f32.into()));
        }
    }
    Ok(())
}

#[test]
fn an_infinite_cost_keeps_an_operator_out_where_there_is_another_way() -> Result<()> {
    let rules = RuleSet::standard()?;
    let text = "graph g(x: f32[4, 2]) -> (y) { y = Tanh(Tanh(Add(MatMul(x, [[1], [2]]), [3]))); }";
    let graph = Graph::from_text("g", text, &rules)?;
    let (usual, _) = Optimizer::new(&rules).optimize(graph.clone())?;
    assert_eq!(operators(&usual), ["Gemm", "Tanh", "Tanh"]);
    let optimizer = Optimizer::new(&rules).cost_model(|node, usual| match node.op() {
        "Gemm" | "Tanh" => f64::INFINITY,
        _ => usual,
    });
    let (graph, report) = optimizer.optimize(graph)?;
    assert_eq!(operators(&graph), ["MatMul", "Add", "Tanh", "Tanh"]);
    assert_contains(&report.to_string(), "inf     inf");
    Ok(())
}

#[test]
fn an_attribute_stays_a_constant_where_a_free_call_equals_it() -> Result<()> {
    let rules = RuleSet::standard()?;
    let text = "opset 12; graph g(like: f32[1], x: f32[2, 3]) -> (s, y) {
        s = Shape(like);
        y = Transpose(ReduceMean(Transpose(x), axes = [0]));
    }";
    let optimizer = Optimizer::new(&rules).cost_model(|node, usual| match node.op() {
        "Shape" => 0.0,
        _ => usual,
    });
    let (graph, _) = optimizer.optimize(Graph::from_text("g", text, &rules)?)?;
    assert_eq!(operators(&graph), ["Shape", "ReduceMean"]);
    assert_contains(&graph.to_string(), "ReduceMean(x, axes = [1])");
    Ok(())
}

#[test]
fn a_body_replaces_its_operator_whatever_is_known_of_the_result() -> Result<()> {
    let rules = RuleSet::standard()?;
    let text = "graph g(x: f32[4, 1], s: i64[n]) -> (y) { y = fused.ChannelAvgMax(Expand(x, s)); }";
    let (graph, _) = Optimizer::new(&rules).optimize(Graph::from_text("g", text, &rules)?)?;
    let spelled = ["Expand", "ReduceMean", "ReduceMax", "Concat"];
    assert_eq!(operators(&graph), spelled);
    Ok(())
}

#[test]
fn a_kernel_folds_its_operator_unless_it_breaks_its_word() -> Result<()> {
    let cases = [
        (Ok(vec![vec![5f32, 6.0].into()]), None),
        (Ok(vec![vec![5f32].into()]), Some("f32[1], not f32[2]")),
        (Ok(vec![]), Some("0 results, not 1")),
        (Err(Error::new("no device")), Some("no device")),
    ];
    for (results, cause) in cases {
        let rules = RuleSet::builder()
            .text("my.rules", "extern op my.Op(x) -> (dtype(x), shape(x));")
            .kernel("my.Op", move |_| results.clone())
            .build()?;
        let text = "graph g(x: f32[2]) -> (y) { const k: f32[2] = [1, 2]; y = Add(x, my.Op(k)); }";
        let (graph, _) = Optimizer::new(&rules).optimize(Graph::from_text("g", text, &rules)?)?;
        let outputs = graph.evaluate([("x", vec![1f32, 1.0].into())]);
        match cause {
            None => {
                assert_eq!(operators(&graph), ["Add"]);
                assert_eq!(outputs?["y"], vec![6f32, 7.0].into());
            }
            Some(cause) => assert_contains(outputs.unwrap_err().message(), cause),
        }
    }
    Ok(())
}

#[test]
fn a_hook_that_would_do_nothing_or_hide_something_is_refused() {
    let function = |name| RuleSet::builder().function(name, |[_]| Some(true));
    let kernel = |op| RuleSet::builder().kernel(op, |_| Ok(Vec::new()));
    let cases = [
        (function("own").function("own", |[]| Some(1i64)), "own"),
        (
            function("own").text("my.rules", "rule r: Abs(x) => x where own(x, x);"),
            "my.rules:1:",
        ),
        (kernel("my.Absent"), "my.Absent"),
        (kernel("Relu"), "Relu"),
    ];
    for (builder, cause) in cases {
        assert_contains(&builder.build().unwrap_err().to_string(), cause);
    }
}

/// So that a new built-in function breaks no program.
#[test]
fn a_function_hides_a_built_in_one_in_its_users_files_alone() {
    let rules = RuleSet::builder()
        .standard()
        .function("rank", |[_]| Some(7i64))
        .text("my.rules", "rule r: Abs(x) => x where rank(x) == 7;");
    let rules = rules.build().unwrap();
    let text = "graph g(x: f32[2, 3]) -> (y) { y = Neg(Transpose(Abs(x), perm = [0, 1])); }";
    let graph = Graph::from_text("g", text, &rules).unwrap();
    let (_, report) = Optimizer::new(&rules).optimize(graph).unwrap();
    assert_eq!(report.after.operators, 1);
}
