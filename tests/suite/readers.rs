//! What must hold of any bytes that reach a reader. The targets in `fuzz/` share this file.

use std::sync::LazyLock;

use tensor_rewrite::{Graph, Optimizer, Result, RuleSet};

static STANDARD: LazyLock<RuleSet> = LazyLock::new(|| RuleSet::standard().unwrap());

/// Reads and optimizes a model of either format. Says whether it got through.
pub fn model(bytes: &[u8]) -> bool {
    shown(optimize(bytes, &STANDARD))
}

/// Reads rules, and optimizes the graph that follows a line `---`. Says whether both got through.
pub fn rules(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    // A damaged `use` could name any file on the machine.
    let may_name_a_file = |rest: &str| rest.trim_start().starts_with(['"', '/']);
    if text.split("use").skip(1).any(may_name_a_file) {
        return false;
    }
    let usual = "graph g(x: f32[2]) -> (y) { y = Neg(x); }";
    let (rules, graph) = text.split_once("\n---\n").unwrap_or((&text, usual));
    let rules = RuleSet::builder().text("case.rules", rules).build();
    shown(rules.and_then(|rules| optimize(graph.as_bytes(), &rules)))
}

fn shown(outcome: Result<()>) -> bool {
    let show = |error: &_| assert!(format!("{error}").starts_with("error"));
    outcome.inspect_err(show).is_ok()
}

fn optimize(bytes: &[u8], rules: &RuleSet) -> Result<()> {
    let graph = Graph::from_bytes(bytes.to_vec(), rules)?;
    assert_reads_back(&graph, rules);
    let (graph, report) = Optimizer::new(rules).optimize(graph)?;
    assert!(report.to_string().contains("operators"));
    assert_reads_back(&graph, rules);
    Ok(())
}

fn assert_reads_back(graph: &Graph, rules: &RuleSet) {
    let text = graph.to_string();
    let printed = (!text.contains("stored(")).then(|| text.clone().into_bytes());
    for bytes in printed.into_iter().chain(graph.to_onnx().ok()) {
        if let Err(error) = Graph::from_bytes(bytes, rules) {
            panic!("what was written cannot be read: {error}\n{text}");
        }
    }
}
