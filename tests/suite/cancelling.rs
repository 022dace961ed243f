//! Cancelling a run. A callback does it, so each test knows how much work may still follow.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensor_rewrite::{
    Cancellation, Checker, ErrorKind, Graph, Optimizer, Result, RuleSet, Suite, Tensor,
};

use crate::command::{Folder, numbered};

/// Cancels its token when it is first called, and counts the calls.
#[derive(Clone, Default)]
struct Tripwire {
    token: Cancellation,
    calls: Arc<AtomicUsize>,
}

impl Tripwire {
    fn trip(&self) {
        self.token.cancel();
        self.calls.fetch_add(1, Ordering::Relaxed);
    }

    /// Rules in which the function `trips` and the operator `acme.Trip` call it.
    fn rules(&self, text: &str) -> RuleSet {
        let (function, kernel) = (self.clone(), self.clone());
        let builder = RuleSet::builder()
            .text(
                "trip.rules",
                "extern op acme.Trip(x) -> (dtype(x), shape(x));",
            )
            .function("trips", move |[_]| {
                function.trip();
                Some(true)
            })
            .kernel("acme.Trip", move |node| {
                kernel.trip();
                Ok(Vec::from_iter(
                    node.operand(0).and_then(|x| x.constant()).cloned(),
                ))
            });
        builder.text("my.rules", text).build().unwrap()
    }

    #[track_caller]
    fn assert_ended<T>(&self, result: Result<T>, most_calls: usize) {
        assert_eq!(
            result.err().map(|own| own.kind()),
            Some(ErrorKind::Cancelled)
        );
        let calls = self.calls.load(Ordering::Relaxed);
        assert!((1..=most_calls).contains(&calls), "{calls} calls");
    }
}

fn graph(inputs: &str, body: &str, rules: &RuleSet) -> Graph {
    let text = format!("graph g({inputs}) -> (y) {{ {body} }}");
    Graph::from_text("g.graph", &text, rules).unwrap()
}

#[test]
fn a_sweep_ends_at_the_next_node() {
    let wire = Tripwire::default();
    let rules = wire.rules("rule swap: Add(x, k) => Add(k, x) where trips(k);");
    let body = numbered("v$ = Add(v#, #);", 100) + "y = Relu(v100);";
    let optimizer = Optimizer::new(&rules).cancellation(&wire.token);
    wire.assert_ended(optimizer.optimize(graph("v0: f32[2]", &body, &rules)), 2);
}

#[test]
fn folding_ends_at_the_next_operator() {
    // Small constants are folded at once, and large ones after extraction.
    for size in [2, 2000] {
        let wire = Tripwire::default();
        let rules = wire.rules("");
        let start = format!("const v0: f32[{size}] = [{}];", numbered("#,", size));
        let body = start + &numbered("v$ = acme.Trip(Neg(v#));", 100) + "y = Add(x, v100);";
        let optimizer = Optimizer::new(&rules).cancellation(&wire.token);
        wire.assert_ended(optimizer.optimize(graph("x: f32[]", &body, &rules)), 1);
    }
}

#[test]
fn a_run_that_is_cancelled_at_any_cost_gives_no_result() {
    let rules = RuleSet::standard().unwrap();
    let body = numbered("v$ = Transpose(Relu(Transpose(Add(v#, 1))));", 3) + "y = Tanh(v3);";
    let graph = graph("v0: f32[2, 3]", &body, &rules);
    for last in 0.. {
        let (token, calls) = (Cancellation::new(), AtomicUsize::new(0));
        let optimizer = Optimizer::new(&rules).cancellation(&token);
        let own = token.clone();
        let optimizer = optimizer.cost_model(move |_, usual| {
            if calls.fetch_add(1, Ordering::Relaxed) == last {
                own.cancel();
            }
            usual
        });
        let kind = optimizer
            .optimize(graph.clone())
            .err()
            .map(|own| own.kind());
        assert_eq!(kind, token.is_cancelled().then_some(ErrorKind::Cancelled));
        if kind.is_none() {
            return assert!(last > 10);
        }
    }
}

const ENDLESS: &str = "y = Loop(_, true, x, body = graph(i: i64[], c: bool[], v: f32[1]) -> (c, w) { w = acme.Trip(v); });";

#[test]
fn an_endless_loop_ends_at_the_next_turn() {
    let wire = Tripwire::default();
    let graph = graph("x: f32[1]", ENDLESS, &wire.rules(""));
    let inputs = [("x", Tensor::from(vec![1f32]))];
    wire.assert_ended(graph.evaluate_until(inputs, &wire.token), 1);
}

#[test]
fn verifying_ends_at_the_next_turn() {
    let wire = Tripwire::default();
    let rules = wire.rules("");
    let original = graph("x: f32[1]", ENDLESS, &rules);
    let optimizer = Optimizer::new(&rules).cancellation(&wire.token);
    let (result, report) = optimizer.optimize(original.clone()).unwrap();
    wire.assert_ended(optimizer.verify(&original, &result, &report), 1);
}

#[test]
fn a_cancelled_suite_writes_no_snapshot() {
    let (wire, folder) = (Tripwire::default(), Folder::new());
    folder.write(
        "g.graph",
        format!("graph g(x: f32[1]) -> (y) {{ {ENDLESS} }}"),
    );
    let optimizer = Optimizer::new(&wire.rules("")).cancellation(&wire.token);
    let suite = Suite::find(folder.path("")).unwrap().update(true);
    wire.assert_ended(suite.run(&optimizer), 1);
    assert_eq!(folder.list(), ["g.graph"]);
}

#[test]
fn checking_ends_at_the_next_instance() {
    const RULE: &str = "rule swap: Add(x, y) => Add(y, x) where trips(rank(y));";
    let kinds: [fn(Checker, &RuleSet) -> Checker; 2] = [
        |checker, _| checker.instances(1_000_000_000),
        |checker, rules| {
            let body = numbered("v$ = Add(v#, #);", 100) + "y = Relu(v100);";
            checker.on("g", &graph("v0: f32[2]", &body, rules))
        },
    ];
    for kind in kinds {
        let wire = Tripwire::default();
        let rules = wire.rules(RULE);
        let checker = Checker::new(&rules).cancellation(&wire.token);
        wire.assert_ended(kind(checker, &rules).check(), 10);
    }
}
