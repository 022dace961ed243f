//! Verifying, checking and snapshot tests through the library. The command's tests cover their logic.

use tensor_rewrite::verify::{Status, Verdict};
use tensor_rewrite::{Checker, ErrorKind, Graph, Optimizer, RuleSet, Suite, Tensor};

use crate::command::{Folder, assert_contains};

const RULES: &str = "
    rule good: Neg(Neg(x)) => x;
    rule bad: Relu(Abs(x)) => Relu(x);
    extern op acme.Secret(x) -> (dtype(x), shape(x));
";

fn rules() -> RuleSet {
    RuleSet::builder().text("my.rules", RULES).build().unwrap()
}

fn text(call: &str) -> String {
    format!("graph g(x: f32[2]) -> (y) {{ y = {call}; }}")
}

#[test]
fn a_wrong_result_is_a_mismatch_and_one_that_cannot_run_is_not() {
    let optimizer = Optimizer::new(&rules());
    let verify = |call: &str, x: Option<Vec<f32>>| {
        let graph = Graph::from_text("g", &text(call), &rules()).unwrap();
        let (result, report) = optimizer.optimize(graph.clone()).unwrap();
        match x {
            Some(x) => optimizer.verify_with(&graph, &result, &report, [("x", Tensor::from(x))]),
            None => optimizer.verify(&graph, &result, &report),
        }
    };
    let error = verify("Relu(Abs(x))", None).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    assert_contains(error.help().unwrap(), "`bad` (my.rules:3:");
    let lucky = verify("Relu(Abs(x))", Some(vec![1.0, 2.0])).unwrap();
    assert_eq!((lucky.outputs, lucky.error), (1, 0.0));
    let kind = |call, x| verify(call, x).unwrap_err().kind();
    assert_eq!(kind("acme.Secret(x)", None), ErrorKind::Unsupported);
    assert_eq!(kind("Neg(x)", Some(vec![1.0])), ErrorKind::Argument);
    assert_eq!(
        kind("Log(x)", Some(vec![-1.0, -2.0])),
        ErrorKind::Evaluation
    );
}

#[test]
fn a_result_of_another_graph_is_a_mismatch() {
    let optimizer = Optimizer::new(&rules());
    let graph = |text: &str| Graph::from_text("g", text, &rules()).unwrap();
    let original = graph(&text("Sin(Neg(Neg(x)))"));
    for other in [
        "graph g(x: f32[2]) -> (y) { y = Cos(Neg(Neg(x))); }",
        "graph g(x: f32[2]) -> (z, w) { z = Sin(x); w = Neg(Neg(Abs(x))); }",
        "graph g(k: i64[3]) -> (y) { y = Neg(Neg(Abs(k))); }",
    ] {
        let (result, report) = optimizer.optimize(graph(other)).unwrap();
        let error = optimizer.verify(&original, &result, &report).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch, "{error}");
    }
}

#[test]
fn findings_are_what_the_command_prints_and_a_counterexample_runs() {
    let folder = Folder::new();
    let printed = folder
        .write("my.rules", RULES)
        .transcript(1, &["check", "my.rules", "--instances", "20"]);
    let findings = Checker::new(&rules()).instances(20).check().unwrap();
    assert_eq!(format!("{findings}\n"), printed);
    let [bad, good] = &findings.rules[..] else {
        panic!("{findings}")
    };
    assert_eq!((bad.verdict, good.verdict), (Verdict::Wrong, Verdict::Ok));
    assert!(!findings.passed() && good.instances >= 20 && bad.position.line == 3);
    let example = Graph::from_text("it", bad.counterexample.as_ref().unwrap(), &rules()).unwrap();
    let outputs = example.evaluate(Vec::<(String, Tensor)>::new()).unwrap();
    let sides = Vec::from_iter(outputs.values());
    assert!(sides.len() == 2 && sides[0] != sides[1]);
}

#[test]
fn a_checker_takes_your_rules_unless_there_are_none_or_it_is_told() {
    let checked = |checker: Checker| {
        let findings = checker
            .instances(0)
            .exhaustive(true)
            .budget(1)
            .check()
            .unwrap();
        Vec::from_iter(findings.rules.into_iter().map(|own| own.position.file))
    };
    let cast = || RuleSet::builder().path("std.cast");
    let (alone, both) = (
        cast().build().unwrap(),
        cast().text("my.rules", RULES).build().unwrap(),
    );
    let built_in = checked(Checker::new(&alone));
    assert!(built_in.contains(&"std.cast".to_owned()));
    assert_eq!(checked(Checker::new(&both)), ["my.rules"; 2]);
    assert_eq!(
        checked(Checker::new(&both).built_in(["std"])).len(),
        built_in.len() + 2
    );
    for checker in [
        Checker::new(&both).only("god"),
        Checker::new(&both).instances(0),
        Checker::new(&both).built_in(["std.casts"]),
        Checker::new(&both).built_in(["std.pooling"]),
    ] {
        assert_eq!(checker.check().unwrap_err().kind(), ErrorKind::Argument);
    }
}

#[test]
fn a_suite_gives_each_status_with_its_error() {
    let (folder, optimizer) = (Folder::new(), Optimizer::new(&rules()));
    folder.write("a.graph", text("Sin(Neg(Neg(x)))"));
    folder.write("b.graph", text("Relu(Abs(x))"));
    folder.write("c.graph", "graph");
    let suite = || Suite::find(folder.path("")).unwrap();
    let run = |suite: Suite| {
        let cases = suite.run(&optimizer).unwrap().cases.into_iter();
        Vec::from_iter(cases.map(|own| (own.status, own.error.map(|error| error.kind()))))
    };
    let mismatch = Some(ErrorKind::Mismatch);
    let failures = [
        (Status::Wrong, mismatch),
        (Status::Broken, Some(ErrorKind::Model)),
    ];
    assert_eq!(
        run(suite()),
        [(Status::New, mismatch), failures[0], failures[1]]
    );
    assert_eq!(
        run(suite().update(true)),
        [(Status::Updated, None), failures[0], failures[1]]
    );
    assert_eq!(
        run(suite().record_refusal("c").unwrap())[2],
        (Status::Updated, None)
    );
    assert_eq!(
        run(suite()),
        [(Status::Ok, None), failures[0], (Status::Ok, None)]
    );

    let first = suite().cases()[0].clone();
    assert_eq!(first.path(), folder.path("a.graph"));
    assert_eq!(first.snapshot(), folder.path("a.snap"));
    let changed = suite().cases()[0]
        .run(&optimizer.clone().skip("good"))
        .unwrap();
    assert_eq!((changed.status, changed.passed()), (Status::Changed, false));
    assert_contains(&changed.diff.unwrap(), "+    neg: f32[2] = Neg(x);");
}
