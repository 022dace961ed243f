//! Explosive rules, deep graphs, and input past the limits. `bench/rough.py` times the like.

use tensor_rewrite::{Graph, Optimizer, RuleSet};

use crate::command::{Folder, assert_contains, numbered};

const NEGATION: &str = "graph g(x: f32[2]) -> (y) { y = Neg(x); }";

#[test]
fn explosive_rules_are_named_and_starve_no_other() {
    let terms = numbered("v$ = Add(v#, Sin(Neg(Neg(Elu(x, alpha = #.5)))));\n", 24);
    let folder = Folder::new();
    folder.write(
        "in.graph",
        format!("graph g(x: f32[4], v0: f32[4]) -> (v24) {{ {terms} }}"),
    );
    for explosive in [
        "approx rule grow: Add(Add(a, b), c) <=> Add(a, Add(b, c)); rule commute: Add(a, b) => Add(b, a);",
        "rule grow: Sin(x) => Sin(Max(x, x));",
        "rule grow: Add(a, b) => Sum(a, b); rule widen: Sum(a, b) => Add(Max(a, a), Min(b, b));",
    ] {
        folder.write(
            "my.rules",
            format!("{explosive} rule twice: Neg(Neg(x)) => x;"),
        );
        let arguments = "in.graph --rules my.rules --verify --report r.json -o out.graph";
        let summary = folder.transcript(0, &Vec::from_iter(arguments.split(' ')));
        let grower = if explosive.contains("widen") {
            "widen"
        } else {
            "grow"
        };
        assert_contains(&summary, &format!("`{grower}` grew most; `--effort 2`"));
        let report: serde_json::Value = serde_json::from_slice(&folder.read("r.json")).unwrap();
        assert_eq!(report["after"]["operators"], 3 * 24, "{summary}");
    }
}

#[test]
fn a_condition_that_takes_too_long_does_not_hold() {
    let doubled = format!("let a0 = 1, {}", numbered("let a$ = [a#, a#], ", 60));
    let folder = Folder::new();
    let unchanged = folder.write("in.graph", NEGATION).run(&["in.graph"]);
    for condition in [
        numbered("some k# in range(60000), ", 4) + "k0 == 59999",
        "len([range(60000) for i in range(40000)]) > 0".into(),
        "not provable(len([range(60000) for i in range(40000)]) > 0)".into(),
        doubled + "a60 == a60",
    ] {
        folder.write(
            "my.rules",
            format!("rule r: Neg(x) => x where {condition};"),
        );
        assert_eq!(folder.run(&["in.graph", "--rules", "my.rules"]), unchanged);
    }
}

#[test]
fn a_shared_part_of_a_right_side_is_built_once() {
    let doubled = numbered("let a$ = Max(a#, a#), ", 60);
    let rule = format!("rule r: Sub(x, x) => Expand(a60, [2]) where let a0 = Abs(0), {doubled};");
    let folder = Folder::new();
    folder
        .write("in.graph", "graph g(x: f32[2]) -> (y) { y = Sub(x, x); }")
        .write("my.rules", rule);
    assert_contains(
        &folder.run(&["in.graph", "--rules", "my.rules"]),
        "[0.0, 0.0]",
    );
}

#[test]
fn rule_files_past_a_limit_are_refused() {
    let condition = |text: String| format!("rule r: Neg(x) => x where {text};");
    let first = "op a.F0(x) = Neg(x); pattern P0(x) = Neg(x); let g0(x) = x + x;";
    let cases = [
        (condition("(".repeat(300)), "nest more than 200"),
        (condition("not ".repeat(300) + "true"), "more than 200"),
        (condition("true, ".repeat(3000)), "at most 2000 parts"),
        ("use \"0.rules\";".into(), "more than 64 files"),
        (
            numbered("pattern P$(x) = Sub(P#(x), P#(x));", 60) + "rule r: P60(x) => x;",
            "at most 2000 parts",
        ),
        (
            numbered("let g$(x) = g#(g#(x));", 60) + &condition("g60(1) == 0".into()),
            "at most 2000 parts",
        ),
        (
            numbered("op a.F$(x) = a.F#(a.F#(x));", 60),
            "at most 2000 parts",
        ),
        (
            numbered("op a.F$(x) = Neg(a.F#(x));", 300),
            "nest more than 200",
        ),
    ];
    let folder = Folder::new();
    folder.write("in.graph", NEGATION);
    for n in 0..70 {
        folder.write(&format!("{n}.rules"), format!("use \"{}.rules\";", n + 1));
    }
    for (rules, message) in cases {
        folder.write("my.rules", format!("{first}\n{rules}"));
        assert_contains(
            &folder.refusal(&["in.graph", "--rules", "my.rules"]),
            message,
        );
    }
}

/// On this stack, any recursion over the depth of these graphs would overflow.
#[test]
fn the_depth_of_a_graph_takes_no_stack() {
    const DEPTH: usize = 6000;
    let rules = RuleSet::standard().unwrap();
    let optimize = move || {
        for (inputs, start, step, left) in [
            ("v0: f32[2, 2]", "", "v$ = Sin(v#);", DEPTH),
            ("v0: f32[2, 2]", "", "v$ = Transpose(v#);", 1),
            ("v0: f32[2, 2]", "", "v$ = Identity(v#);", 1),
            ("", "const v0: f32[1100] = 1;", "v$ = Neg(v#);", 0),
        ] {
            let body = numbered(step, DEPTH);
            let text = format!("graph g({inputs}) -> (v{DEPTH}) {{ {start} {body} }}");
            let graph = Graph::from_text("g", &text, &rules).unwrap();
            let graph = Graph::from_bytes(graph.to_onnx().unwrap(), &rules).unwrap();
            let (graph, report) = Optimizer::new(&rules).optimize(graph).unwrap();
            assert_eq!(report.after.operators, left, "{step}");
            assert_contains(&graph.to_string(), &format!("v{DEPTH}"));
        }
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    thread.spawn(optimize).unwrap().join().unwrap();
}

#[test]
fn a_concat_that_equals_its_own_operand_is_not_unrolled() {
    let folder = Folder::new();
    let graph = "graph g(x: f32[4, 4]) -> (y) {
        rows = Concat(Slice(x, [1], [4], [0]), Slice(x, [4], [1], [0]), axis = 0);
        y = Concat(Slice(rows, [1], [4], [1]), Slice(rows, [0], [1], [1]), axis = 1);
    }";
    let printed = folder
        .write("in.graph", graph)
        .run(&["in.graph", "--report", "report.json"]);
    assert_contains(&printed, "f32[3, 3] = Slice(x, [1, 1], [4, 4]);");
    let report: serde_json::Value = serde_json::from_slice(&folder.read("report.json")).unwrap();
    for rule in report["rules"].as_array().unwrap() {
        assert!(rule["matches"].as_u64().unwrap() < 50, "{rule}");
    }
}
