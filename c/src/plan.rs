//! The memory plan.

use tensor_rewrite::Plan;
use tensor_rewrite::plan::{Action, Buffer, Placement, Step};

use crate::arguments::required;
use crate::error::{guard, trw_error};
use crate::graph::trw_graph;
use crate::owned::{Storage, give, take_back};
use crate::rules::trw_rules;
use crate::string::{json, trw_string};
use crate::tensor::extents;
use crate::types::trw_dtype;

/// A value in one order, with one scale factor, at one place.
#[repr(C)]
pub struct trw_placement {
    /// The value's name, which its copies have too. One is made up for a value that has none.
    name: trw_string,
    /// The `id` of the `trw_value`.
    value_id: usize,
    dtype: trw_dtype,
    /// In the graph's order of axes.
    shape: *const i64,
    /// The bytes between neighbours along each axis of `shape`.
    strides: *const usize,
    /// The axes as they lie in memory, outermost first.
    order: *const usize,
    /// The length of those three.
    rank: usize,
    /// What is stored is the true value times this.
    scale: f32,
    /// A constant is not in the arena, and its `buffer` and `offset` are `SIZE_MAX`. Its value has the
    /// true elements in row-major order, and it is for you to store them as this says.
    is_constant: bool,
    /// An index into the plan's `buffers`.
    buffer: usize,
    /// Of the first element, in bytes from the start of the arena.
    offset: usize,
}

/// What a step does.
#[repr(transparent)]
pub struct trw_action(i32);

impl trw_action {
    /// Something that only the JSON describes.
    pub const OTHER: Self = trw_action(0);
    /// Runs a node.
    pub const RUN: Self = trw_action(1);
    /// Nothing: the inputs of this concat already lie inside its output.
    pub const CONCAT: Self = trw_action(2);
    /// Copies an input of a concat into its output.
    pub const COPY: Self = trw_action(3);
    /// Copies a tensor to another order or other strides, and multiplies it by any change of scale.
    pub const CONVERT: Self = trw_action(4);
}

/// One thing to do.
#[repr(C)]
pub struct trw_step {
    action: trw_action,
    /// For a run or a concat, an index into the `nodes` of the main block. Otherwise `SIZE_MAX`.
    node: usize,
    /// Indices into the plan's `tensors`. A node reads its operands as the model stores them, and
    /// then what its subgraphs read, so match them to a `trw_node`'s by `value_id`.
    reads: *const usize,
    read_count: usize,
    writes: *const usize,
    write_count: usize,
}

/// A part of the arena, and the steps during which it is in use.
#[repr(C)]
pub struct trw_buffer {
    /// The tensor that fills it, as an index into the plan's `tensors`.
    tensor: usize,
    offset: usize,
    /// With any padding.
    bytes: usize,
    first_step: usize,
    /// It is included.
    last_step: usize,
}

/// Where each tensor of a graph lies, and the steps that compute them.
#[repr(C)]
pub struct trw_plan {
    /// The size of the arena, which holds every tensor but the constants.
    arena_bytes: usize,
    /// What the arena's address must be a multiple of.
    alignment: usize,
    /// What to do, in order.
    steps: *const *const trw_step,
    step_count: usize,
    /// Each form in which a value is held.
    tensors: *const *const trw_placement,
    tensor_count: usize,
    /// A concat shares one with its inputs.
    buffers: *const *const trw_buffer,
    buffer_count: usize,
    /// The graph's inputs and outputs, as indices into `tensors`.
    inputs: *const usize,
    input_count: usize,
    outputs: *const usize,
    output_count: usize,
    /// What `rewrite plan` prints, without and with `--json`.
    table: trw_string,
    json: trw_string,
}

/// Plans a graph, whose shapes must be static, as it stands. If `target` is empty, it is the one that
/// the graph was optimized for, or else `onnx`.
#[unsafe(no_mangle)]
pub extern "C" fn trw_plan_new(
    rules: Option<&trw_rules>,
    graph: Option<&trw_graph>,
    target: trw_string,
    plan: Option<&mut *mut trw_plan>,
) -> *mut trw_error {
    guard(|| {
        let (rules, graph) = (required(rules, "rules")?, required(graph, "graph")?);
        let result = required(plan, "plan")?;
        let plan = Plan::new(&graph.graph, &rules.rules, target.optional_text("target")?)?;
        let json = json(&plan)?;
        *result = give(|storage| trw_plan::of(&plan, &json, storage));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_plan_free(plan: *mut trw_plan) {
    // SAFETY: only `trw_plan_new` makes these.
    unsafe { take_back(plan) }
}

impl trw_plan {
    fn of(plan: &Plan, json: &str, storage: &mut Storage) -> Self {
        let steps = Vec::from_iter(plan.steps.iter().map(|own| trw_step::of(own, storage)));
        let tensors = plan.tensors.iter();
        let tensors = Vec::from_iter(tensors.map(|own| trw_placement::of(own, storage)));
        Self {
            arena_bytes: plan.arena_bytes,
            alignment: plan.alignment,
            steps: storage.pointers(steps),
            step_count: plan.steps.len(),
            tensors: storage.pointers(tensors),
            tensor_count: plan.tensors.len(),
            buffers: storage.pointers(plan.buffers.iter().map(trw_buffer::of).collect()),
            buffer_count: plan.buffers.len(),
            inputs: storage.list(plan.inputs.clone()),
            input_count: plan.inputs.len(),
            outputs: storage.list(plan.outputs.clone()),
            output_count: plan.outputs.len(),
            table: storage.string(plan.to_string()),
            json: storage.string(json),
        }
    }
}

impl trw_step {
    fn of(step: &Step, storage: &mut Storage) -> Self {
        let (action, node) = match step.action {
            Action::Run { node, .. } => (trw_action::RUN, node),
            Action::Concat { node, .. } => (trw_action::CONCAT, node),
            Action::Copy { .. } => (trw_action::COPY, usize::MAX),
            Action::Convert { .. } => (trw_action::CONVERT, usize::MAX),
            _ => (trw_action::OTHER, usize::MAX),
        };
        Self {
            action,
            node,
            reads: storage.list(step.reads.clone()),
            read_count: step.reads.len(),
            writes: storage.list(step.writes.clone()),
            write_count: step.writes.len(),
        }
    }
}

impl trw_placement {
    fn of(placement: &Placement, storage: &mut Storage) -> Self {
        Self {
            name: storage.string(&placement.name),
            value_id: placement.value_id(),
            dtype: trw_dtype::of(placement.dtype),
            shape: extents(&placement.shape, storage),
            strides: storage.list(placement.strides.clone()),
            order: storage.list(placement.layout.axes().to_vec()),
            rank: placement.shape.len(),
            scale: placement.scale,
            is_constant: placement.buffer.is_none(),
            buffer: placement.buffer.unwrap_or(usize::MAX),
            offset: placement.offset.unwrap_or(usize::MAX),
        }
    }
}

impl trw_buffer {
    fn of(buffer: &Buffer) -> Self {
        Self {
            tensor: buffer.tensor,
            offset: buffer.offset,
            bytes: buffer.bytes,
            first_step: buffer.first,
            last_step: buffer.last,
        }
    }
}
