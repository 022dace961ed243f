//! `--verify`

use crate::command::{Folder, assert_contains, snapshot};

const GRAPH: &str = "graph g(x: f32[n, 3]) -> (same, y) {
    same = Neg(Neg(x));
    y = Tanh(Relu(Transpose(Transpose(x))));
}";

fn with_rules(rules: &str) -> Folder {
    let folder = Folder::new();
    folder.write("g.graph", GRAPH).write("my.rules", rules);
    folder
}

const VERIFY: [&str; 6] = [
    "g.graph",
    "--rules",
    "my.rules",
    "--verify",
    "-o",
    "out.graph",
];

#[test]
fn a_sound_result_is_verified_and_written() {
    let folder = with_rules("use std;");
    assert_contains(
        &folder.transcript(0, &VERIFY),
        "verified: the 2 outputs are unchanged",
    );
    assert!(folder.path("out.graph").exists());
}

#[test]
fn a_difference_names_the_output_and_the_rule_and_writes_nothing() {
    let folder = with_rules("use std;\nrule drop_relu: Tanh(Relu(x)) => Tanh(x);");
    folder.write("out.graph", "as it was");
    snapshot("verify-difference", &folder.transcript(1, &VERIFY));
    assert_eq!(folder.read("out.graph"), b"as it was");
}

#[test]
fn a_rule_that_only_prepares_the_way_is_not_blamed() {
    let folder =
        with_rules("rule spell_out: Relu(x) => Max(x, 0);\nrule drop_max: Max(x, 0) => x;");
    assert_contains(
        &folder.transcript(1, &VERIFY),
        "the rule responsible is `drop_max` (my.rules:2:1)",
    );
}

#[test]
fn the_inputs_given_are_the_ones_used() {
    let folder = with_rules("rule drop_relu: Relu(x) => x;");
    for (name, number, status) in [("positive.npz", "1.0", 0), ("negative.npz", "-1.0", 1)] {
        let source = format!("graph g() -> (x) {{ x = Expand({number}, [2, 3]); }}");
        folder
            .write("source.graph", source)
            .run(&["eval", "source.graph", "-o", name]);
        folder.transcript(status, &[&VERIFY[..], &["--inputs", name]].concat());
    }
}

#[test]
fn an_image_of_any_size_is_made_large_enough_for_its_strides() {
    let folder = with_rules("use std;");
    for sides in ["h, w", "?, ?"] {
        let pool = "MaxPool(x, kernel_shape = [32, 32], strides = [32, 32])";
        folder.write(
            "g.graph",
            format!("graph g(x: f32[n, 3, {sides}]) -> (y) {{ y = {pool}; }}"),
        );
        assert_contains(&folder.transcript(0, &VERIFY), "verified");
    }
}

#[test]
fn a_model_that_cannot_be_evaluated_is_not_verified() {
    let folder = with_rules("extern op acme.Opaque(x) -> (dtype(x), shape(x));");
    for (result, cause) in [
        ("acme.Opaque(x)", "acme.Opaque"),
        ("acme.Opaque(Reshape(x, [8, -1]))", "acme.Opaque"),
        ("Sqrt(Sub(Neg(Abs(x)), 1.0))", "NaN"),
    ] {
        folder.write(
            "g.graph",
            format!("graph g(x: f32[n]) -> (y) {{ y = {result}; }}"),
        );
        let message = folder.refusal(&VERIFY);
        assert_contains(&message, "cannot verify");
        assert_contains(&message, cause);
        assert!(!folder.path("out.graph").exists());
    }
}

#[test]
fn a_new_shape_is_right_for_an_empty_tensor() {
    let folder = Folder::new();
    folder.write(
        "source.graph",
        "graph g() -> (x, like) { x = Expand(1.0, [1, 0, 1]); like = Expand(1.0, [0, 1]); }",
    );
    folder.run(&["eval", "source.graph", "-o", "empty.npz"]);
    folder.write(
        "my.rules",
        "always rule r: y @ Squeeze(x, ..) => Reshape(x, shape(y));",
    );
    for opset in [13, 14] {
        let graph =
            "graph g(x: f32[1, m, n], like: f32[m, n]) -> (y) { y = Squeeze(x, axes = [0]); }";
        folder.write("g.graph", format!("opset {opset}; {graph}"));
        let result = folder.run(&[
            "g.graph",
            "--rules",
            "my.rules",
            "--verify",
            "--inputs",
            "empty.npz",
        ]);
        assert_contains(
            &result,
            if opset < 14 {
                "Squeeze"
            } else {
                "allowzero = 1"
            },
        );
    }
}

const WRONG_RULES: &str = "
rule drop_not: Not(x) => x;
rule relu6_is_relu: Clip(x, 0, 6) => Relu(x);
rule sigmoid_is_relu: Sigmoid(x) => Relu(x);
rule drop_factor: Mul(x, k) => x where rank(k) == 0, not is_const(k);
rule drop_casts: y @ Cast(Cast(x, ..), ..) => x where dtype(x) == dtype(y);
rule drop_abs: Abs(x) => x;
rule drop_cap: Min(x, k) => x where is_const(k);
rule drop_epsilon: Sqrt(Add(x, k)) => Sqrt(x) where is_const(k);
always rule or_equal: GreaterOrEqual(x, k) => Greater(x, k);
always rule regroup: Add(Add(a, b), c) => Sum(c, b, a);";

/// What `--verify` says of a graph, given as what follows its name.
#[track_caller]
fn verdict(rules: &str, graph: &str, status: i32, options: &[&str]) -> String {
    let folder = with_rules(rules);
    folder.write("g.graph", format!("graph g{graph}"));
    folder.transcript(status, &[&VERIFY[..], options].concat())
}

fn branching(inputs: &str, condition: &str) -> String {
    let [then, otherwise] =
        ["Sigmoid", "Neg"].map(|op| format!("graph() -> (t) {{ t = {op}(x); }}"));
    format!(
        "({inputs}) -> (y) {{ y = If({condition}, then_branch = {then}, else_branch = {otherwise}); }}"
    )
}

#[test]
fn no_other_element_or_output_hides_a_difference() {
    for graph in [
        "(x: f32[4]) -> (y) { y = Add(Sigmoid(x), [0.0, -1e9, -1e9, -1e9]); }",
        "(x: f32[4]) -> (y) { y = Concat(Mul(Sigmoid(x), 1e-9), Mul(x, 1e9), axis = 0); }",
        "(x: f32[8]) -> (y, z) { y = Add(Tanh(Sigmoid(x)), 500.0); z = Cast(x, to = bf16); }",
        "(x: f32[8]) -> (y, z) { y = Add(Tanh(Sigmoid(x)), 500.0); z = QuantizeLinear(x, 0.1); }",
        "(x: f32[8]) -> (y) { y = Cast(Not(Greater(DequantizeLinear(QuantizeLinear(x, 0.1), 0.1), 0.0)), to = u8); }",
        "(x: f16[8]) -> (y) { y = Add(Tanh(Sigmoid(x)), 8.0); }",
        "(x: f64[4]) -> (y) { y = Add(Tanh(Sigmoid(x)), 1e6); }",
        "(x: f32[8]) -> (y) { y = Cast(Cast(x, to = f16), to = f32); }",
        "(x: f16[4, 3]) -> (y) { y = Softmax(Add(Sub(Clip(x, 0, 6), 20.0), [0.0, 0.0, -65504.0])); }",
        "(x: f32[8]) -> (y, z) { y = Min(x, 5000.0); z = Exp(x); }",
    ] {
        assert_contains(&verdict(WRONG_RULES, graph, 1, &[]), "output `y` differs");
    }
}

#[test]
fn the_inputs_made_up_can_show_a_fault() {
    let branches = [
        ("x: f32[n]", "Greater(Size(x), 1000)"),
        ("x: f32[n]", "Equal(Size(x), 1)"),
        ("x: f32[4], rate: i64[]", "Equal(rate, 16000)"),
        ("x: f32[4], gate: f32[]", "Equal(gate, 0.3)"),
        ("x: f32[64]", "Greater(ReduceMin(x), 1e8)"),
        ("x: f32[4], cached: bool = false", "cached"),
    ];
    let others = [
        "(x: f32[8], k: f32 = 1.0) -> (y) { y = Mul(x, k); }",
        "(x: i64[8], k: i64 = 1) -> (y) { y = Mul(x, k); }",
        "(x: f32[1, 64, 128, 64]) -> (y) { y = Clip(x, 0, 6); }",
        "(x: i32[8]) -> (y) { y = Abs(x); }",
        "(x: i64[8]) -> (y) { y = Cast(Cast(x, to = i32), to = i64); }",
        "(x: i32[8]) -> (y) { y = Min(x, 255); }",
        "(x: i32[8], at: i64[3]) -> (y) { y = Gather(Abs(x), at); }",
        "(x: f32[8]) -> (y) { y = Sqrt(Add(ReduceSumSquare(x), 1e-12)); }",
        "(x: f32[8]) -> (y) { y = GreaterOrEqual(x, 0.7); }",
        "(x: f32[8], z: f32[8]) -> (y) { y = GreaterOrEqual(x, z); }",
        "(x: f32[8]) -> (y) { y = Sqrt(Sub(Sigmoid(x), 100.0)); }",
    ];
    let branches = branches.map(|(inputs, condition)| branching(inputs, condition));
    for graph in branches.iter().map(String::as_str).chain(others) {
        assert_contains(&verdict(WRONG_RULES, graph, 1, &[]), "output `y` differs");
    }
    let cut = "always rule cut: ReduceL1(x, ..r) => ReduceSum(Slice(Abs(x), [0], [100]), ..r);";
    verdict(cut, "(x: f32[n]) -> (y) { y = ReduceL1(x); }", 1, &[]);
}

#[test]
fn what_no_run_reached_is_not_compared() {
    let change = "not compared: the change by `sigmoid_is_relu` at Sigmoid";
    let never = "IsNaN(ReduceSum(x))";
    for graph in [
        branching("x: f32[n]", never),
        format!("(x: f32[n]) -> (y) {{ y = Where({never}, Sigmoid(x), x); }}"),
        "(x: f32[4]) -> (y) { y = Concat(Log(Neg(Exp(Tanh(Sigmoid(x))))), x, axis = 0); }".into(),
        "(x: f32[4]) -> (y) { y = Concat(Sigmoid(Compress(x, IsNaN(x))), x, axis = 0); }".into(),
    ] {
        assert_contains(&verdict(WRONG_RULES, &graph, 0, &["--quiet"]), change);
    }
    for void in [
        "Sqrt(Sub(s, 2.0))",
        "Exp(Add(s, 100.0))",
        "Compress(s, IsNaN(x))",
    ] {
        let graph =
            format!("(x: f32[4]) -> (y, z) {{ s = Tanh(Sigmoid(x)); y = {void}; z = Neg(x); }}");
        let said = verdict(WRONG_RULES, &graph, 0, &[]);
        assert_contains(
            &said,
            "verified: 1 output is unchanged\nnot compared: output `y`",
        );
        assert_contains(&said, change);
    }
    let dead = "(x: f32[4]) -> (y) { unread = Sigmoid(x); y = Neg(Neg(x)); }";
    assert!(!verdict("use std;", dead, 0, &[]).contains("not compared"));
}

#[test]
fn exact_demands_equal_bits_but_for_the_sign_of_zero() {
    let graph = "(a: f32[64], b: f32[64], c: f32[64]) -> (y) { y = Add(Add(a, b), c); }";
    assert_contains(&verdict(WRONG_RULES, graph, 0, &[]), "is within");
    assert_contains(&verdict(WRONG_RULES, graph, 1, &["--exact"]), "`regroup`");
    let (swap, graph) = (
        "rule swap: Neg(Sub(a, b)) => Sub(b, a);",
        "(x: f32[64]) -> (y) { y = Neg(Sub(x, Relu(x))); }",
    );
    assert_contains(&verdict(swap, graph, 0, &["--exact"]), "swap (1)");
}

#[test]
fn rounding_is_no_fault_where_it_cancels_flips_a_step_or_leaves_the_range() {
    let rules = "always approx rule scale: MatMul(Mul(x, k), w) => Mul(MatMul(x, w), k);
        always approx rule soft: Div(e @ Exp(x), ReduceSum(e, axes = [1])) => Softmax(x, axis = 1);";
    for (dtype, result) in [
        ("f32", "Relu(p)"),
        ("f16", "Relu(p)"),
        ("f16", "Greater(p, 0.0)"),
        ("bf16", "Floor(p)"),
        ("f32", "QuantizeLinear(p, 0.01)"),
        ("f32", "Div(e, ReduceSum(e, [1]))"),
        ("f16", "Div(e, ReduceSum(e, [1]))"),
    ] {
        let inputs = format!("x: {dtype}[48, 32], w: {dtype}[32, 48]");
        let body = format!("p = MatMul(Mul(x, 0.3), w); e = Exp(p); y = {result};");
        let said = verdict(rules, &format!("({inputs}) -> (y) {{ {body} }}"), 0, &[]);
        assert_contains(&said, "scale (1)");
    }
}

#[test]
fn only_an_approx_rule_may_shorten_the_range_and_none_may_lose_digits() {
    let (rule, graph) = (
        "rule spell_out: Softplus(x) => Log(Add(Exp(x), 1));",
        "(x: f32[64]) -> (y) { y = Softplus(x); }",
    );
    verdict(&format!("always {rule}"), graph, 1, &[]);
    let said = verdict(&format!("always approx {rule}"), graph, 0, &[]);
    assert_contains(&said, "not compared: output `y` on large inputs");
    let lossy = "always approx rule shift: Softplus(x) => Sub(Add(Max(Log(Add(Exp(Min(x, 20)), 1)), x), 1e6), 1e6);";
    verdict(lossy, graph, 1, &[]);
}

#[test]
fn sizes_and_values_are_found_on_which_the_model_runs() {
    let cache = "y = Add(Concat(old, new, axis = 1), mask);";
    let pool = "y = MaxPool(x, kernel_shape = [400]);";
    for (inputs, body) in [
        (
            "new: f32[b, s], mask: f32[b, total], old: f32[b, past]",
            cache,
        ),
        ("new: f32[?, ?], mask: f32[?, ?], old: f32[?, ?]", cache),
        ("x: f32[n, 1, t]", pool),
        (
            "x: f32[t], state: f32[2, ?]",
            "y = Add(Reshape(x, [2, 2, 60, -1]), ReduceSum(state));",
        ),
        ("a: f32[n, 4], b: f32[m, 4]", "y = Add(a, b);"),
        ("words: string[n]", "y = Identity(words);"),
        ("a: i64[64], b: i64[64]", "y = Div(a, b);"),
        ("x: f32[6], to: i64[2] = [2, 3]", "y = Reshape(x, to);"),
        (
            "xs: sequence(f32[n])",
            "y = SequenceInsert(xs, Neg(Neg(SequenceAt(xs, 0))));",
        ),
    ] {
        let said = verdict(
            "use std;",
            &format!("({inputs}) -> (y) {{ {body} }}"),
            0,
            &[],
        );
        assert_contains(&said, "verified: the output is unchanged");
    }
}

#[test]
fn each_member_of_a_sequence_is_compared() {
    let graph = "(x: f32[4]) -> (y) { y = SequenceConstruct(x, Sigmoid(x)); }";
    assert_contains(
        &verdict(WRONG_RULES, graph, 1, &[]),
        "output `y[1]` differs",
    );
}

/// Makes the tanh form of Gelu the cheaper one.
fn approximating(marker: &str, others: &str, body: &str) -> Folder {
    let folder = with_rules(&format!(
        "{marker} rule g: Gelu(x) => Gelu(x, approximate = \"tanh\");
        target quick {{ cost Gelu(x) = 1000 * bytes(x); }}
        {others}"
    ));
    let graph = format!("target quick; graph g(x: f32[8, 16], w: f32[16, 16]) -> (y) {{ {body} }}");
    folder.write("g.graph", graph);
    folder
}

#[test]
fn an_approximation_is_held_to_its_tolerance_whatever_is_around_it() {
    for body in [
        "y = Gelu(x);",
        "y = Softmax(MatMul(Gelu(MatMul(Gelu(x), w)), w));",
        "y = Mul(Sub(Gelu(x), Relu(x)), 1000.0);",
        "y = MatMul(Mul(Mul(x, Add(Erf(Div(x, 1.4142135)), 1.0)), 0.5), w);",
        "y = If(Less(ReduceMin(x, keepdims = 0), 100.0),
             then_branch = graph() -> (t) { t = Gelu(x); }, else_branch = graph() -> (e) { e = Neg(x); });",
    ] {
        let folder = approximating("approx(2e-3)", "use std;", body);
        assert_contains(&folder.transcript(0, &VERIFY), "verified: the output is within");
        assert_contains(&String::from_utf8(folder.read("out.graph")).unwrap(), "tanh");
        for marker in ["approx(1e-6)", "approx"] {
            let verdict = approximating(marker, "use std;", body).transcript(1, &VERIFY);
            assert_contains(&verdict, "the rule responsible is `g`");
        }
    }
}

#[test]
fn an_approximation_that_leaves_no_operator_is_held_to_its_tolerance() {
    let body = "y = MatMul(Mul(x, 1.001), w);";
    for (tolerance, status) in [("2e-3", 0), ("1e-5", 1)] {
        let rule = format!("approx({tolerance}) rule near_one: Mul(x, 1.001) => x;");
        let verdict = approximating("approx", &rule, body).transcript(status, &VERIFY);
        assert_contains(&verdict, "near_one");
    }
}

#[test]
fn a_tolerance_hides_no_other_rule() {
    // Its error is a quarter of what the tolerance allows.
    let slip = "approx rule slip: Mul(x, 1.0005) => x;";
    for body in [
        "y = Mul(MatMul(Gelu(x), w), 1.0005);",
        "y = Neg(Mul(Gelu(x), 1.0005));",
        "y = Gelu(Mul(x, 1.0005));",
        "y = Add(Gelu(x), Mul(x, 1.0005));",
    ] {
        let verdict = approximating("approx(2e-3)", slip, body).transcript(1, &VERIFY);
        assert_contains(&verdict, "the rule responsible is `slip`");
    }
    // This one applies only once the approximation is there.
    let sequel = "approx rule slip: Mul(Abs(Neg(g @ Gelu(_, approximate = \"tanh\"))), 1.0005) => Abs(Neg(g));";
    let folder = approximating(
        "approx(2e-3)",
        sequel,
        "y = Mul(Abs(Neg(Gelu(x))), 1.0005);",
    );
    assert_contains(&folder.transcript(1, &VERIFY), "`slip`");
}
