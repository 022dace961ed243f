//! What a model is made of.

use tensor_rewrite::Inspection;

use crate::arguments::required;
use crate::error::{guard, trw_error};
use crate::graph::trw_graph;
use crate::owned::{give, take_back};
use crate::rules::trw_rules;
use crate::string::{json, trw_string};

/// A model at a glance.
#[repr(C)]
pub struct trw_inspection {
    /// What `rewrite inspect` prints, without and with `--json`.
    summary: trw_string,
    json: trw_string,
    /// Those of subgraphs and functions are included.
    operators: usize,
    /// Of the constants, and of the inputs' defaults.
    weight_bytes: u64,
    /// `UINT64_MAX` stands for an infinite cost.
    cost: u64,
}

/// Inspects a graph as it stands, with the costs of a target. If `target` is empty, it is the one that
/// the graph was optimized for, or else `onnx`.
#[unsafe(no_mangle)]
pub extern "C" fn trw_inspection_new(
    rules: Option<&trw_rules>,
    graph: Option<&trw_graph>,
    target: trw_string,
    inspection: Option<&mut *mut trw_inspection>,
) -> *mut trw_error {
    guard(|| {
        let (rules, graph) = (required(rules, "rules")?, required(graph, "graph")?);
        let result = required(inspection, "inspection")?;
        let found = Inspection::new(&graph.graph, &rules.rules, target.optional_text("target")?)?;
        let json = json(&found)?;
        *result = give(|storage| trw_inspection {
            summary: storage.string(found.to_string()),
            json: storage.string(json),
            operators: found.operators,
            weight_bytes: found.weights.bytes,
            cost: found.cost,
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_inspection_free(inspection: *mut trw_inspection) {
    // SAFETY: only `trw_inspection_new` makes these.
    unsafe { take_back(inspection) }
}
