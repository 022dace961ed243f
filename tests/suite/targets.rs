//! What a target may say is legal, and what becomes of a model that it cannot run.

use serde_json::Value;
use tensor_rewrite::{Graph, Optimizer, RuleSet};

use crate::command::{Folder, assert_contains, snapshot};

const RUN: [&str; 5] = ["g.graph", "--rules", "t.rules", "--target", "t"];

fn folder(rules: &str, graph: &str) -> Folder {
    let folder = Folder::new();
    folder.write("t.rules", rules).write("g.graph", graph);
    folder
}

/// The report of a run with `--partial`.
fn report(rules: &str, graph: &str) -> Value {
    let folder = folder(rules, graph);
    folder.run(&[&RUN[..], &["--partial", "--report", "r.json"]].concat());
    serde_json::from_slice(&folder.read("r.json")).unwrap()
}

/// The operators of the nodes that the target lacks in the result.
fn unsupported(rules: &str, graph: &str) -> Vec<String> {
    let report = report(rules, graph);
    let nodes = report["unsupported"].as_array().unwrap().iter();
    nodes
        .map(|node| node["op"].as_str().unwrap().to_owned())
        .collect()
}

/// The operators of a result that is legal and verified, each once.
fn operators(rules: &str, graph: &str) -> Vec<String> {
    let folder = folder(rules, graph);
    folder.run(&[&RUN[..], &["--verify", "--report", "r.json"]].concat());
    let report: Value = serde_json::from_slice(&folder.read("r.json")).unwrap();
    let counts = report["after"]["by_operator"].as_object().unwrap();
    counts.keys().cloned().collect()
}

#[test]
fn lines_say_which_calls_are_legal() {
    let graph = "graph g(x: f32[2, 4], i: i64[3]) -> (a, b, c, d, e) {
        a = Relu(x); b = Neg(i); c = Softmax(x, axis = 0); d = Neg(Sin(x)); top, e = TopK(x, [1]);
    }";
    for (lines, expected) in [
        ("only Relu, Neg;", "Softmax Sin TopK"),
        ("only Unary; only TopK;", "Softmax"),
        ("has Softmax; only Unary;", "TopK"),
        ("lacks Relu, Sin;", "Relu Sin"),
        ("lacks Neg(x) where dtype(x) == i64;", "Neg"),
        ("lacks Softmax(_, axis = 1);", ""),
        ("lacks Softmax(_, axis = 0), Relu;", "Relu Softmax"),
        ("lacks Neg(Sin(_));", "Neg"),
        ("lacks Relu, Sin where opset() < 13;", ""),
        ("lacks y @ _ where dtype(y) == i64;", "Neg TopK"),
        ("lacks y @ _ where dtype(y) == i64; not lacks TopK;", "Neg"),
        ("lacks Neg; not lacks Neg(x: f32[..]);", "Neg"),
        ("not lacks Neg(x: f32[..]); lacks Neg;", "Neg Neg"),
        ("only Unary; not lacks y @ _ where dtype(y) == f32;", "TopK"),
    ] {
        let rules = format!("use std.families; target t extends bare {{ {lines} }}");
        assert_eq!(unsupported(&rules, graph).join(" "), expected, "{lines}");
    }
}

#[test]
fn a_list_is_inherited_and_can_be_widened_or_replaced() {
    let graph = "graph g(x: f32[4]) -> (y) { y = Sin(Cos(Relu(x))); }";
    for (lines, expected) in [
        ("", "Cos Sin"),
        ("has Sin;", "Cos"),
        ("only Sin;", "Relu Cos"),
    ] {
        let rules = format!("target small {{ only Relu; }} target t extends small {{ {lines} }}");
        assert_eq!(unsupported(&rules, graph).join(" "), expected, "{lines}");
    }
}

#[test]
fn nothing_gets_past_a_list_by_being_foreign_random_or_nested() {
    let graph = "opset 21; opset acme 1;
    graph g(x: f32[1, 1, 1, 1, 4], c: bool) -> (a, b, d) {
        a: f32[1, 1, 1, 1, 4] = acme.Secret(x);
        b = RandomUniformLike(x);
        d = If(c, then_branch = graph () -> (r) { r = Sin(x); }, else_branch = graph () -> (r) { r = Relu(x); });
    }";
    let listed = unsupported("target t { only Relu, If; }", graph);
    assert_eq!(listed, ["acme.Secret", "RandomUniformLike", "Sin"]);
    let ranked = unsupported("target t { lacks y @ _ where rank(y) > 4; }", graph);
    assert_eq!(
        ranked,
        ["acme.Secret", "RandomUniformLike", "If", "Sin", "Relu"]
    );
}

#[test]
fn local_functions_give_way_to_their_bodies() {
    let graph = "opset 21; opset local 1;
    graph g(x: f32[4], v: f32[2, 2]) -> (y, z) { y = local.Twice(x); z = local.Leaky(v, slope = 0.5); }
    function local.Leaky(x, @slope) -> (y) { y = LeakyRelu(Relu(Neg(x)), alpha = @slope); }
    function local.Twice(x) -> (y) { y = local.Leaky(local.Leaky(x, slope = 0.25), slope = 0.125); }";
    let rules = "target t { only LeakyRelu, Neg, Relu; }";
    assert_eq!(operators(rules, graph), ["LeakyRelu", "Neg", "Relu"]);
}

#[test]
fn an_output_is_copied_by_an_operator_that_the_target_has() {
    let graph = "graph g(x: f32[n, 0]) -> (y, z) { y = Identity(x); z = Neg(Neg(x)); }";
    for op in ["Cast", "Concat", "Reshape", "Transpose"] {
        assert_eq!(
            operators(&format!("use std; target t {{ only {op}; }}"), graph),
            [op]
        );
    }
}

#[test]
fn what_it_lacks_of_constants_is_computed_even_if_that_is_infinite() {
    let graph = "graph g(x: f32[2]) -> (y) { y = Max(x, Log([0.0, 1.0])); }";
    assert_eq!(operators("target t { only Max; }", graph), ["Max"]);
}

#[test]
fn a_softmax_of_an_old_opset_is_lowered_over_all_its_trailing_axes() {
    let graph = "opset 11; graph g(x: f32[n, 3, 4]) -> (y) { y = Softmax(x, axis = 1); }";
    let rules = "use std; target t { only Div, Exp, ReduceMax, ReduceSum, Reshape, Sub; }";
    assert_eq!(
        operators(rules, graph).join(" "),
        "Div Exp ReduceMax ReduceSum Reshape Sub"
    );
}

#[test]
fn lowering_rules_apply_only_where_the_target_asks() {
    let rule = "lowering rule by_max: Relu(x) => Max(x, 0);";
    let graph = "graph g(x: f32[4]) -> (y) { y = Relu(x); }";
    for (lines, expected) in [
        ("cost Relu(..) = 1e9;", "Relu"),
        ("cost Relu(..) = 1e9; lowers Relu(..);", "Max"),
        ("cost Max(..) = 1e9; lowers Relu(..);", "Relu"),
        ("cost Max(..) = 1e9; lacks Relu;", "Max"),
    ] {
        let rules = format!("{rule} target t extends bare {{ {lines} }}");
        assert_eq!(operators(&rules, graph), [expected], "{lines}");
    }
}

#[test]
fn a_call_is_not_tidied_into_a_form_that_its_rule_does_not_take() {
    let rules = "use std.padding;
        op t.Conv(x, w) = Conv(x, w);
        rule unpadded: Conv(x, w) => t.Conv(x, w);
        target t { only t.Conv, Pad; }";
    let graph = "graph g(x: f32[1, 1, 4, 4], w: f32[1, 1, 3, 3]) -> (y) { y = Conv(Pad(x, [0, 0, 1, 1, 0, 0, 1, 1]), w); }";
    assert_eq!(operators(rules, graph), ["Pad", "t.Conv"]);
}

#[test]
fn no_rule_brings_in_what_the_target_lacks_however_cheap() {
    let rules = "extern op other.Fast(x) -> (dtype(x), shape(x));
        rule fast: Sin(Cos(x)) => other.Fast(x);
        target other { has other.Fast; }
        target t {}";
    let graph = "graph g(x: f32[4]) -> (y) { y = Sin(Cos(x)); }";
    assert_eq!(operators(rules, graph), ["Cos", "Sin"]);
}

#[test]
fn what_it_lacks_is_replaced_before_a_step_with_a_note() {
    let graph = "graph g(x: f32[4, 8]) -> (y) { y = ArgMax(Softmax(x), axis = 1); }";
    for line in ["lacks Softmax;", "lacks Softmax(x, ..) where rank(x) == 2;"] {
        let report = report(&format!("use std; target t {{ {line} }}"), graph);
        assert_eq!(report["unsupported"].as_array().unwrap().len(), 0);
        assert_contains(&report["notes"].to_string(), "may round before a step");
    }
}

#[test]
fn nothing_rounds_before_a_step_where_an_exact_spelling_will_do() {
    let graph = "graph g(a: f32[4], b: f32[4]) -> (y) { y = Floor(Mul(a, Reciprocal(b))); }";
    let rules = "use std; target t { lacks Reciprocal; }";
    assert_eq!(operators(rules, graph), ["Div", "Floor", "Mul"]);
    assert_eq!(report(rules, graph)["notes"].as_array().unwrap().len(), 0);
}

#[test]
fn no_inherited_group_hides_a_cost_or_a_lacking_operator() {
    let rule = "approx rule cube: Pow(x, 3) => Mul(Mul(x, x), x);";
    let graph = "graph g(x: f32[8, 64]) -> (y) {
        y = Mul(Mul(x, 0.5), Add(Tanh(Mul(Add(x, Mul(Pow(x, 3.0), 0.044715)), 0.7978846)), 1.0));
    }";
    let own_group = "fuses Tanh(Mul(Add(_, Mul(Pow(..), _)), _));";
    for (lines, keeps_pow) in [
        (String::new(), true),
        ("cost Pow(..) = 1e12;".to_owned(), false),
        ("lacks Pow;".to_owned(), false),
        (format!("cost Pow(..) = 1e12; {own_group}"), true),
    ] {
        let ops = operators(&format!("{rule} target t {{ {lines} }}"), graph);
        assert_eq!(ops.contains(&"Pow".to_owned()), keeps_pow, "{lines}");
    }
}

#[test]
fn a_target_hides_the_built_in_one_of_its_name_and_may_extend_it() {
    let graph = "graph g(x: f32[4]) -> (y) { y = Sin(x); }";
    for name in ["onnx", "mnn", "bare"] {
        let folder = folder(
            &format!("target {name} extends {name} {{ lacks Sin; }}"),
            graph,
        );
        let refusal = folder.refusal(&["g.graph", "--rules", "t.rules", "--target", name]);
        assert_contains(&refusal, &format!("the target `{name}` lacks 1 node"));
        folder.run(&["g.graph", "--rules", "t.rules", "--target", "cpu"]);
    }
}

#[test]
fn has_warns_where_it_does_nothing() {
    let graph = "graph g(x: f32[4]) -> (y) { y = Relu(x); }";
    for (target, warns) in [
        ("target t { has Add, Mul; }", true),
        (
            "target s { lacks Add; } target t extends s { has Add; }",
            false,
        ),
        ("target t { has Add; only Relu; }", false),
        ("target t { has fused.ChannelAvgMax; }", false),
    ] {
        let printed = folder(target, graph).transcript(0, &RUN);
        assert_eq!(
            printed.contains("`only` lists all that a target runs"),
            warns,
            "{printed}"
        );
    }
}

#[test]
fn a_refusal_lists_every_node_with_the_rule_that_came_closest() {
    let rules = "rule erf: Erf(x) => Tanh(x) where rank(x) == 4;
approx rule tan: Tan(x) => Div(Sin(x), Cos(x));
approx rule sinh: Sinh(x) => Mul(Sub(Exp(x), Exp(Neg(x))), 0.5);
target t {
    lacks Erf, Sin, Sinh, Tan;
    lacks y @ _ where dtype(y) == f64;
}";
    let graph = "graph g(x: f32[n, 2], v: f64[2]) -> (a, b, c, d, e) {
        a = Erf(x); b = Erf(Sin(x)); c = Tan(x); d = Sinh(x); e = Relu(v);
    }";
    let refusal = folder(rules, graph).refusal(&[&RUN[..], &["--exact"]].concat());
    snapshot("targets-refusal", &refusal);
}

#[test]
fn a_partial_result_names_its_nodes_as_the_report_does() {
    let graph = "graph g(x: f32[4]) -> (y) { y = Sin(Sin(Relu(Relu(Sin(x))))); }";
    let folder = folder("use std.noops; target t { lacks Sin; }", graph);
    let options = ["--partial", "-o", "out.onnx", "--report", "r.json"];
    let summary = folder.transcript(0, &[&RUN[..], &options].concat());
    assert_contains(&summary, "lacks 3 nodes of the result: Sin (3)");

    let rules = tensor_rewrite::RuleSet::standard().unwrap();
    let result = tensor_rewrite::Graph::load(folder.path("out.onnx"), &rules).unwrap();
    let nodes = result.main().nodes();
    let sines = nodes.iter().filter(|node| node.op() == "Sin");
    let names = Vec::from_iter(sines.map(|node| node.name().to_owned()));
    let report: Value = serde_json::from_slice(&folder.read("r.json")).unwrap();
    let listed = report["unsupported"].as_array().unwrap().iter();
    assert_eq!(
        names,
        Vec::from_iter(listed.map(|node| node["name"].as_str().unwrap()))
    );
    assert_eq!(
        (names, nodes.len()),
        (["Sin", "Sin_1", "y"].map(String::from).to_vec(), 4)
    );
}

#[test]
fn one_function_serves_all_calls_that_differ_only_in_what_is_passed_on() {
    let rules = "op t.Conv(x, w, b?, slope: float = 0.01, ..conv) = LeakyRelu(Conv(x, w, b?, ..conv), alpha = slope);
        op t.Scale(x, k: float) = Mul(x, k);
        target t { only t.Conv, t.Scale; }";
    let graph = r#"graph g(x: f32[1, 2, 6, 6], w: f32[2, 2, 3, 3], b: f32[2]) -> (y) {
        first = t.Conv(x, w, b, pads = [1, 1, 1, 1], slope = 0.5);
        second = t.Conv(t.Scale(first, k = 2.0), w, strides = [2, 2], auto_pad = "SAME_UPPER");
        y = t.Scale(second, k = 3.0);
    }"#;
    let folder = folder(rules, graph);
    folder.run(&[&RUN[..], &["-o", "out.onnx"]].concat());
    let written = folder.run(&["convert", "out.onnx"]);
    snapshot("targets-functions", &written);
    assert_eq!(
        folder.run(&["eval", "out.onnx"]),
        folder.run(&["eval", "g.graph", "--rules", "t.rules"])
    );

    // The target takes its own result as it is.
    folder.run(&[
        "out.onnx",
        "--rules",
        "t.rules",
        "--target",
        "t",
        "-o",
        "again.onnx",
    ]);
    assert_eq!(folder.run(&["convert", "again.onnx"]), written);
}

#[test]
fn no_lowering_rule_is_tried_on_a_target_that_lacks_nothing() {
    let graph = "graph g(x: f32[4, 8]) -> (y) { y = Softmax(Gelu(x)); }";
    let folder = folder("use std; target t { cost Softmax(..) = inf; }", graph);
    let explained = folder.transcript(0, &[&RUN[..], &["--explain", "softmax_by_exp"]].concat());
    assert_contains(
        &explained,
        "the target has this Softmax, so it need not be lowered",
    );
}

#[test]
fn lowered_sines_are_right_for_angles_of_any_size() -> tensor_rewrite::Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let of_any_size = std::iter::repeat_with(|| f32::from_bits(rng.u32(..))).take(2000);
    let angles = of_any_size.chain([0.0, 1e6, 16_777_216.0, f32::MAX, f32::MIN]);
    let angles = Vec::from_iter(angles.filter(|angle| angle.is_finite()));
    let text = "target t; graph g(x: f32[n]) -> (sin, cos) { sin = Sin(x); cos = Cos(x); }";
    for more in ["", ", Unsqueeze, ReduceSum"] {
        let target = format!("target t extends bare {{ only Cast, Clip, Add, Sub, Mul{more}; }}");
        let rules = RuleSet::builder().standard().text("t.rules", &target);
        let rules = rules.build()?;
        let (graph, _) = Optimizer::new(&rules).optimize(Graph::from_text("g", text, &rules)?)?;
        let outputs = graph.evaluate([("x", angles.clone().into())])?;
        for (name, exact) in [("sin", f64::sin as fn(f64) -> f64), ("cos", f64::cos)] {
            for (&angle, &value) in angles.iter().zip(outputs[name].values::<f32>()?.iter()) {
                let error = (f64::from(value) - exact(angle.into())).abs();
                assert!(error < 1e-6, "{name}({angle}) is off by {error}");
            }
        }
    }
    Ok(())
}
