//! What each operator means: its slots, result types, work and evaluation.
//!
//! An operator has ordered, named slots: its operands, then its attributes. An attribute's value is
//! a constant tensor, so `axes` reads the same whichever way a model stores it.

mod axes;
mod batch;
mod call;
mod contributed;
mod definition;
mod evaluate;
mod fact;
pub mod formula;
mod fused;
mod graph_inference;
mod graph_sensitivity;
mod inference;
mod ncnn;
mod normal_form;
mod opsets;
mod range;
mod registry;
mod runtime_kernels;
mod safety;
mod sensitivity;
mod shapes;
mod signature;
mod spelling;
mod standard;
mod table;
#[cfg(test)]
mod tests;
mod unrounded;

pub use axes::{axis_slots, with_axes_moved, worked_axes};
pub use batch::crosses_batch;
pub(crate) use call::resolve_axis;
pub use call::{Arg, Argument, Call};
pub use contributed::contributed;
pub(crate) use evaluate::eval_on;
pub use evaluate::numbers::cast;
pub use evaluate::{checked_size, eval};
pub use fact::{Fact, Known};
pub use graph_inference::{
    DEEPEST_NESTING, Inference, declared_facts, infer_nodes, infer_values, infer_values_with,
    instantiate, is_sure_to_load,
};
pub use graph_sensitivity::{cares, cares_with_places};
pub use inference::{infer, is_disputed, is_refused, work};
pub use normal_form::{
    has_optional_results, is_default, is_portable, is_random, may_fold, needed_results, normalize,
};
pub use opsets::{OlderOpset, has_each_slot_in, in_opset};
pub use range::{Reach, halved_slots, halved_type, is_steep, reach};
pub use registry::{Kernel, Meaning, Op, OpSet, Passed, Registry};
pub use runtime_kernels::{can_copy, has_runtime_kernel};
pub use safety::cannot_fail;
pub use sensitivity::{Care, Demands, Hazard, sources_of};
pub use signature::{Arity, Signature, Slot, SlotKind};
pub use spelling::{bind, node_of, spell, stated_slots, unspell, writable};
pub use standard::einsum_labels;
pub use table::{NEWEST_OPSET, OLDEST_OPSET};
