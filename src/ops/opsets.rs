//! The same call in another opset.

use super::{Call, Fact, has_runtime_kernel, infer, is_portable, writable};
use crate::error::{Result, ensure};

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
        let since = (op.definition().since)(&moved);
        ensure!(
            since <= opset,
            "{op} can do this only from opset {since} on"
        );
        let results = infer(call).unwrap_or_default();
        let runs = |call| has_runtime_kernel(call, |result| results.get(result)?.ty.dtype());
        ensure!(
            runs(&moved) || !runs(call),
            "runtimes have no {op} for these types in opset {opset}"
        );
    }
    Ok(moved)
}
