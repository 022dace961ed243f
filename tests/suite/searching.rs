//! The search as a whole: gains that lie far apart, work that is reused, wide operators, and limits.

use std::fs;

use tensor_rewrite::{Graph, Optimizer, Report, RuleSet};

use crate::command::{Folder, assert_contains, numbered, repository};

/// A convolution that is a tenth cheaper with its channels last, and a transpose that costs four such gains.
const CHANNELS_LAST: &str = "
    let nchw(x) = Transpose(x, perm = [0, 3, 1, 2]);
    let nhwc(x) = Transpose(x, perm = [0, 2, 3, 1]);
    op npu.Conv(x, w, ..conv) = nhwc(Conv(nchw(x), w, ..conv));
    rule conv: Conv(x, w, ..c) => nchw(npu.Conv(nhwc(x), w, ..c)) where rank(x) == 4;
    target mild {
        has npu.Conv;
        cost Conv(..) = 1000000; cost npu.Conv(..) = 900000; cost Transpose(..) = 400000;
        fuses Relu(npu.Conv(..)); fuses Add(npu.Conv(..), _); fuses Relu(Add(npu.Conv(..), _));
    }";

fn with_standard(text: &str) -> RuleSet {
    RuleSet::builder()
        .standard()
        .text("my.rules", text)
        .build()
        .unwrap()
}

fn report(optimizer: Optimizer, rules: &RuleSet, text: &str) -> Report {
    let graph = Graph::from_text("g", text, rules).unwrap();
    optimizer.optimize(graph).unwrap().1
}

fn count(report: &Report, op: &str) -> usize {
    report.after.by_operator.get(op).copied().unwrap_or(0)
}

#[test]
fn residual_blocks_change_their_layout_once_there_are_enough_to_pay_for_two_transposes() {
    let rules = with_standard(CHANNELS_LAST);
    let block = "const a#: f32[8, 8, 3, 3] = 0.#1; const b#: f32[8, 8, 3, 3] = 0.#2;
        v$ = Relu(Add(Conv(Relu(Conv(v#, a#, pads = [1, 1, 1, 1])), b#, pads = [1, 1, 1, 1]), v#));";
    for (blocks, transposes, changed) in [(3, 0, 0), (5, 2, 10), (64, 2, 128)] {
        let text = format!(
            "graph g(v0: f32[n, 8, 16, 16]) -> (v{blocks}) {{ {} }}",
            numbered(block, blocks)
        );
        let report = report(Optimizer::new(&rules).target("mild"), &rules, &text);
        let found = (count(&report, "Transpose"), count(&report, "npu.Conv"));
        assert_eq!(found, (transposes, changed), "{blocks} blocks");
        assert_eq!(report.limits, [""; 0]);
    }
}

#[test]
fn long_chains_end_in_their_shortest_form() {
    const LINKS: usize = 300;
    let rules = RuleSet::standard().unwrap();
    let operands = numbered(", x#: f32[n, 2]", LINKS);
    let pieces = numbered("Slice(v0, [#], [$], [1]), ", LINKS);
    for (inputs, body, left) in [
        (
            &*operands,
            numbered("v$ = Concat(v#, x#, axis = 1);", LINKS),
            1,
        ),
        (
            "",
            numbered(
                "v$ = Concat(v#, Tanh(Slice(v#, [-1], [9999], [1])), axis = 1);",
                LINKS,
            ),
            LINKS + 2,
        ),
        (
            "",
            format!("v{LINKS} = Tanh(Concat({pieces} axis = 1));"),
            1,
        ),
        (
            "",
            numbered("v$ = Slice(v#, [1], [9223372036854775807], [0]);", LINKS),
            1,
        ),
        ("", numbered("v$ = Add(Mul(v#, 1.001), 0.25);", LINKS), 2),
    ] {
        let text = format!("graph g(v0: f32[n, {LINKS}]{inputs}) -> (v{LINKS}) {{ {body} }}");
        let report = report(Optimizer::new(&rules), &rules, &text);
        assert_eq!(report.after.operators, left, "{}", &body[..60]);
        let matches: usize = report.rules.iter().map(|rule| rule.matches).sum();
        assert!(
            matches < 20 * LINKS,
            "{matches} matches for {}",
            &body[..60]
        );
    }
}

#[test]
fn a_copy_of_the_rules_does_no_more_work_than_the_built_in_ones() {
    let folder = Folder::new();
    for name in [
        "families",
        "arithmetic",
        "convolution",
        "normalization",
        "reshape",
        "transpose",
    ] {
        let text = fs::read_to_string(repository(&format!("rules/{name}.rules"))).unwrap();
        folder.write(&format!("same/{name}.rules"), &text);
        folder.write(
            &format!("edited/{name}.rules"),
            text + "// One more comment.\n",
        );
    }
    let layer = "const w#: f32[2, 2, 1, 1] = 0.5#;
        v$ = Relu(Transpose(Add(Mul(Add(Mul(Conv(Transpose(v#, perm = [0, 3, 1, 2]), w#), 1.5), 0.5), 1.25), 0.75), perm = [0, 2, 3, 1]));";
    folder.write(
        "in.graph",
        format!(
            "graph g(v0: f32[n, 4, 5, 2]) -> (v6) {{ {} }}",
            numbered(layer, 6)
        ),
    );
    let [same, edited] = ["same", "edited"].map(|rules| {
        let result = folder.run(&["in.graph", "--rules", rules, "--report", "r.json"]);
        let report: serde_json::Value = serde_json::from_slice(&folder.read("r.json")).unwrap();
        let used = report["rules"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|rule| rule["changes"] != 0);
        (
            result,
            Vec::from_iter(used.map(|rule| format!("{} {}", rule["name"], rule["matches"]))),
        )
    });
    assert!(same.1.len() > 3, "{same:?}");
    assert_eq!(same, edited);
}

#[test]
fn a_rule_that_brings_in_an_operator_sees_the_model_as_it_is_written() {
    let own = "approx rule z_both: Mul(Mul(x, 2.0), 3.0) => Sum(x, x, x, x, x, x);
        target summing { cost Sum(..) = 1; }";
    let rules = with_standard(own);
    let text = "graph g(x: f32[4]) -> (y) { y = Mul(Mul(x, 2.0), 3.0); }";
    let report = report(Optimizer::new(&rules).target("summing"), &rules, text);
    assert_eq!((count(&report, "Sum"), report.after.operators), (1, 1));
}

/// In each pair the two matches bind the same types, and only one satisfies the rule.
#[test]
fn a_match_takes_over_nothing_that_its_own_values_would_change() {
    let constants = "const zeros: f32[40] = 0; const twos: f32[40] = 2; const few: i64[70] = 1; const many: i64[70] = 9;";
    for (rule, matching, other) in [
        (
            "Sub(a, k) => Abs(a) where k == 0",
            "Sub(x, zeros)",
            "Sub(x, twos)",
        ),
        (
            "Sub(a, k) => Abs(a) where magnitudes(k) < 1",
            "Sub(x, zeros)",
            "Sub(x, twos)",
        ),
        (
            "Sub(a, k) => Abs(a) where magnitudes(Neg(k)) < 1",
            "Sub(x, zeros)",
            "Sub(x, twos)",
        ),
        (
            "Sub(a, k) => Abs(a) where k[3] == 1",
            "Sub(i, few)",
            "Sub(i, many)",
        ),
        ("Sub(a, b) => Abs(a) where a == b", "Sub(x, x)", "Sub(x, y)"),
        (
            "Sub(a, b) => Abs(a) where is_finite(b)",
            "Sub(x, Sin(y))",
            "Sub(x, Exp(y))",
        ),
        (
            "Sub(a, b) => Abs(a) where is_const(b)",
            "Sub(x, twos)",
            "Sub(x, y)",
        ),
    ] {
        let rules = RuleSet::builder()
            .text("my.rules", &format!("always rule r: {rule};"))
            .build()
            .unwrap();
        for (first, second) in [(matching, other), (other, matching)] {
            let inputs = "x: f32[40], y: f32[40], i: i64[70]";
            let text =
                format!("graph g({inputs}) -> (p, q) {{ {constants} p = {first}; q = {second}; }}");
            let report = report(Optimizer::new(&rules), &rules, &text);
            assert_eq!(
                (count(&report, "Abs"), count(&report, "Sub")),
                (1, 1),
                "{rule}"
            );
        }
    }
}

#[test]
fn repeated_layers_each_get_their_own_operands_and_constants() {
    let layer = "const w#: f32[8, 8] = 0.1#; const k#: f32[8] = 1.#5; const s#: f32[8] = 0.#5;
        t# = Transpose(Add(Mul(MatMul(v#, w#), k#), s#), perm = [1, 0, 2]);
        v$ = Transpose(Sub(Tanh(t#), Transpose(v#, perm = [1, 0, 2])), perm = [1, 0, 2]);";
    let folder = Folder::new();
    folder.write(
        "in.graph",
        format!(
            "graph g(v0: f32[3, 3, 8]) -> (v5) {{ {} }}",
            numbered(layer, 5)
        ),
    );
    let transcript = folder.transcript(0, &["in.graph", "--verify"]);
    assert_contains(&transcript, "verified");
    assert!(
        !transcript.contains("Transpose(") && !transcript.contains(" Mul("),
        "{transcript}"
    );
}

#[test]
fn each_limit_is_named_until_the_effort_is_enough() {
    let graph = |body: &str| format!("graph g(v0: f32[2, 2]) -> (y) {{ {body} }}");
    let one = graph("y = Elu(v0, alpha = 1.0);");
    let siblings = numbered("Elu(v0, alpha = #.5), ", 2100);
    // Every transpose is read with every other, so no choice can be settled before the rest.
    let turned = |n: usize| format!("Transpose(Elu(v0, alpha = {n}.5))");
    let pairs: String = (0..11)
        .flat_map(|a| (0..a).map(move |b| format!("Add({}, {}), ", turned(a), turned(b))))
        .collect();
    let raise = |most: usize| {
        format!("rule r: Elu(x, alpha = a) => Elu(x, alpha = a + 1) where a < {most};")
    };
    let cases = [
        (
            "rounds",
            format!(
                "{} target t {{ cost Elu(_, alpha = a) = 1000 - a; }}",
                raise(85)
            ),
            one.clone(),
        ),
        ("generations", raise(15), one.clone()),
        (
            "matches",
            "rule r: Elu(x, alpha = 1.0) => Celu(x, alpha = a) where some a in range(1, 21);"
                .into(),
            one.clone(),
        ),
        (
            "forms",
            numbered("rule r#: Elu(x, alpha = 1.0) => Celu(x, alpha = $);", 60),
            one.clone(),
        ),
        (
            "steps",
            "rule r: Elu(x) => x where some a in range(300), some b in range(250), a + b < 0;"
                .into(),
            one.clone(),
        ),
        (
            "neighbours",
            "rule r: Elu(x, ..), Cos(x) => x, x;".into(),
            graph(&format!("y = Sum({siblings});")),
        ),
        (
            "extraction width",
            "rule r: Add(Transpose(x, perm = p), Transpose(y, perm = p))
                => Transpose(Add(x, y), perm = p);"
                .into(),
            graph(&format!("y = Sum({pairs});")),
        ),
    ];
    for (limit, own, text) in cases {
        let rules = RuleSet::builder().text("my.rules", &own).build().unwrap();
        let target = if own.contains("target t") {
            "t"
        } else {
            "onnx"
        };
        let run = |effort| {
            report(
                Optimizer::new(&rules).target(target).effort(effort),
                &rules,
                &text,
            )
        };
        let (low, high) = (run(1), run(8));
        assert!(
            low.limits.iter().any(|own| own == limit),
            "{limit}: {:?}",
            low.limits
        );
        assert_contains(&low.to_string(), limit);
        assert_eq!(high.limits, [""; 0], "{limit}");
    }
}
