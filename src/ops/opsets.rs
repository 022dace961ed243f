//! The same call in another opset.

use super::runtime_kernels::may_run;
use super::{Call, Fact, Registry, bind, infer, infer_values, is_portable, writable};
use crate::error::{Result, ensure};
use crate::ir::{Graph, Node, ValueId};

/// The call as an opset must have it in order to mean the same: with the defaults written out that
/// differ there. The error says why it has no such call.
pub fn in_opset(call: &Call<Fact>, opset: i64) -> Result<Call<Fact>> {
    let (op, from) = (&call.op, call.opset);
    let (signature, mut moved) = (
        op.signature(),
        Call {
            opset,
            ..call.clone()
        },
    );
    if op.meaning().is_some() {
        return infer(&moved).map(|_| moved);
    }
    ensure!(op.is_in(opset), "opset {opset} has no {op}");
    if signature.is_unchanged(from, opset) {
        return Ok(moved);
    }
    for slot in (0..call.args.len()).filter(|&slot| !call.has(slot)) {
        let own = signature.default(slot, from);
        if let Some(own) = own.filter(|&own| signature.default(slot, opset) != Some(own)) {
            moved.set(slot, own.clone());
        }
    }
    let stated = Call {
        opset: from,
        ..moved.clone()
    };
    ensure!(
        is_portable(&stated) == is_portable(&moved),
        "the call means one thing in opset {from} and another in opset {opset}"
    );
    writable(&moved)?;
    if opset < from {
        // A call that is valid before its `since` does not do the newer thing.
        let since = (op.definition().since)(&moved);
        ensure!(
            since <= opset || since > from,
            "{op} can do this only from opset {since} on"
        );
        ensure!(
            may_run(&moved) || !may_run(call),
            "runtimes have no {op} for these types in opset {opset}"
        );
    }
    Ok(moved)
}

/// Whether an opset has the call, and a place for each slot that it fills.
pub fn has_each_slot_in(call: &Call<Fact>, opset: i64) -> bool {
    let has_place = |slot| call.op.signature().place(slot, opset).is_some();
    let mut filled = (0..call.args.len()).filter(|&slot| call.has(slot));
    filled.all(has_place) && in_opset(call, opset).is_ok()
}

/// An opset older than the model's, as a limit on what the model may become.
#[derive(Clone, Copy)]
pub struct OlderOpset {
    pub version: i64,
    /// Whether the model may run in ONNX Runtime, and so must not lose that.
    needs_kernels: bool,
}

impl OlderOpset {
    pub fn new(version: i64, graph: &Graph, registry: &Registry) -> Self {
        let facts = infer_values(graph, registry).facts;
        let has_kernel = |node: &Node, opset: i64| {
            let op = registry.get(&node.op, opset)?;
            let fact = |id: ValueId| facts[id.index()].clone();
            Some(may_run(&bind(&op, opset, node, fact, Fact::constant).ok()?))
        };
        let needs_kernels = graph.bodies().all(|(body, opset)| {
            let mut nodes = body.all_nodes().into_iter();
            nodes.all(|node| has_kernel(node, opset) != Some(false))
        });
        Self {
            version,
            needs_kernels,
        }
    }

    pub fn admits(self, call: &Call<Fact>) -> bool {
        in_opset(call, self.version).is_ok_and(|moved| !self.needs_kernels || may_run(&moved))
    }
}
