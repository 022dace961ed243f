//! The optimizer and its settings.

use std::ffi::c_void;

use tensor_rewrite::{Node, Optimizer};

use crate::arguments::{self, fixed_shape, list, required};
use crate::cancellation::trw_cancellation;
use crate::error::{Outcome, guard, trw_error};
use crate::graph::trw_graph;
use crate::owned::{free, handle};
use crate::report::trw_report;
use crate::rules::trw_rules;
use crate::string::trw_string;
use crate::tensor::trw_tensor;
use crate::types::trw_dtype;
use crate::walk::{Mirror, trw_node};

/// Finds the cheapest graph that its rules show to be equal to the one given. Its settings are those
/// of the `rewrite` command. It is `trw_optimize` that refuses one which the rules or the graph do
/// not allow, such as an unknown target.
pub struct trw_optimizer(pub(crate) Optimizer);

/// Prices a node, given what the target would charge. The node lasts only until it returns.
///
/// A cost is rounded down, and is at least 0. Infinity keeps the node out wherever there is another
/// way. Dynamic extents read as their stand-ins, and a weight that is yet to be folded has only its
/// type. It runs on the thread that calls `trw_optimize` or `trw_verify`, must give equal nodes equal
/// costs, and must not throw.
pub type trw_cost_model = Option<
    unsafe extern "C-unwind" fn(context: *mut c_void, node: *const trw_node, usual: f64) -> f64,
>;

/// What C gave to be passed back to its callback.
struct Context(*mut c_void);

// SAFETY: it is only passed back, and the header says on which threads.
unsafe impl Send for Context {}
unsafe impl Sync for Context {}

/// The body of a function that changes one setting.
fn set(
    optimizer: Option<&mut trw_optimizer>,
    change: impl FnOnce(Optimizer) -> Outcome<Optimizer>,
) -> *mut trw_error {
    guard(|| {
        let optimizer = required(optimizer, "optimizer")?;
        optimizer.0 = change(optimizer.0.clone())?;
        Ok(())
    })
}

/// An optimizer for the target that a graph names, or else for `onnx`.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_new(
    rules: Option<&trw_rules>,
    optimizer: Option<&mut *mut trw_optimizer>,
) -> *mut trw_error {
    guard(|| {
        let (rules, optimizer) = (required(rules, "rules")?, required(optimizer, "optimizer")?);
        *optimizer = handle(trw_optimizer(Optimizer::new(&rules.rules)));
        Ok(())
    })
}

/// Chooses the target, which decides the operators available and their costs.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_target(
    optimizer: Option<&mut trw_optimizer>,
    name: trw_string,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.target(name.text("name")?)))
}

/// Leaves out one more rule, a built-in file such as `std.pooling`, or `fold`.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_skip(
    optimizer: Option<&mut trw_optimizer>,
    name: trw_string,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.skip(name.text("name")?)))
}

/// Leaves out the `approx` rules, which may round differently.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_exact(
    optimizer: Option<&mut trw_optimizer>,
    is_exact: bool,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.exact(is_exact)))
}

/// Gives the best result even if the target lacks some of its nodes, which is otherwise an error.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_partial(
    optimizer: Option<&mut trw_optimizer>,
    is_partial: bool,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.partial(is_partial)))
}

/// Moves the graph to an opset, up or down as far as 11, and lets rules bring in its newer operators.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_opset(
    optimizer: Option<&mut trw_optimizer>,
    opset: i64,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.opset(opset)))
}

/// Converts the weights and the arithmetic from `f32` to `TRW_DTYPE_F16`, which is the only choice.
/// The inputs and outputs keep their types, and what would overflow or lose too much stays in `f32`.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_dtype(
    optimizer: Option<&mut trw_optimizer>,
    dtype: trw_dtype,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.dtype(dtype.read()?)))
}

/// Gives a typical value of an input, for the trial run of that conversion. Unless any is given, all
/// are made up.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_sample(
    optimizer: Option<&mut trw_optimizer>,
    name: trw_string,
    tensor: Option<&trw_tensor>,
) -> *mut trw_error {
    set(optimizer, |own| {
        Ok(own.sample(name.text("name")?, required(tensor, "tensor")?.read(None)?))
    })
}

/// Fixes a named dimension.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_dim(
    optimizer: Option<&mut trw_optimizer>,
    name: trw_string,
    extent: i64,
) -> *mut trw_error {
    set(optimizer, |own| {
        let name = name.text("name")?;
        Ok(own.dim(name, arguments::extent(extent, name)?))
    })
}

/// Fixes the shape of an input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_optimizer_input_shape(
    optimizer: Option<&mut trw_optimizer>,
    name: trw_string,
    shape: *const i64,
    rank: usize,
) -> *mut trw_error {
    set(optimizer, |own| {
        // SAFETY: the header's contract for a list.
        let (name, shape) = (name.text("name")?, unsafe { list(shape, rank, "shape") }?);
        Ok(own.input_shape(name, &fixed_shape(shape, name)?))
    })
}

/// Fixes the value of an input, which is then no input any more. Numbers take the input's element
/// type, if it holds them. Where its shape is fixed, one number fills it and a flat list takes it.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_value(
    optimizer: Option<&mut trw_optimizer>,
    name: trw_string,
    tensor: Option<&trw_tensor>,
) -> *mut trw_error {
    set(optimizer, |own| {
        Ok(own.value(name.text("name")?, required(tensor, "tensor")?.read(None)?))
    })
}

/// Treats the initializers that are also inputs as constants, which no caller can replace.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_freeze(
    optimizer: Option<&mut trw_optimizer>,
    freezes: bool,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.freeze(freezes)))
}

/// Cuts the model after one more value. Those that are kept are its only outputs, in the order given,
/// and the inputs that they do not need go.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_keep(
    optimizer: Option<&mut trw_optimizer>,
    name: trw_string,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.keep(name.text("name")?)))
}

/// Cuts the model before one more value, which becomes an input. The inputs that are then unused go.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_start_from(
    optimizer: Option<&mut trw_optimizer>,
    name: trw_string,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.start_from(name.text("name")?)))
}

/// Multiplies the limits of the search. The default is 1, and the most is 1,000.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_effort(
    optimizer: Option<&mut trw_optimizer>,
    effort: usize,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.effort(effort)))
}

/// Asks the report to say what became of one rule at the nodes closest to matching it.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_explain(
    optimizer: Option<&mut trw_optimizer>,
    rule: trw_string,
) -> *mut trw_error {
    set(optimizer, |own| Ok(own.explain(rule.text("rule")?)))
}

/// Has `cost` price each node that could be chosen. It gets `context`, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_optimizer_cost_model(
    optimizer: Option<&mut trw_optimizer>,
    cost: trw_cost_model,
    context: *mut c_void,
) -> *mut trw_error {
    set(optimizer, |own| {
        let (cost, context) = (required(cost, "cost")?, Context(context));
        Ok(own.cost_model(move |node: &Node, usual| {
            let (mut mirror, context) = (Mirror::default(), &context);
            // SAFETY: C gave the two together, and the mirror outlives the call.
            unsafe { cost(context.0, &mirror.node(node), usual) }
        }))
    })
}

/// Lets this token end the optimizer's runs.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_cancellation(
    optimizer: Option<&mut trw_optimizer>,
    token: Option<&trw_cancellation>,
) -> *mut trw_error {
    set(optimizer, |own| {
        Ok(own.cancellation(&required(token, "token")?.0))
    })
}

/// Gives the optimized graph, and leaves `graph` as it is. `report` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn trw_optimize(
    optimizer: Option<&trw_optimizer>,
    graph: Option<&trw_graph>,
    result: Option<&mut *mut trw_graph>,
    report: Option<&mut *mut trw_report>,
) -> *mut trw_error {
    guard(|| {
        let (optimizer, graph) = (required(optimizer, "optimizer")?, required(graph, "graph")?);
        let result = required(result, "result")?;
        let (optimized, account) = optimizer.0.optimize(graph.graph.clone())?;
        if let Some(report) = report {
            *report = trw_report::give(account)?;
        }
        *result = trw_graph::give(optimized);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn trw_optimizer_free(optimizer: Option<Box<trw_optimizer>>) {
    free(optimizer);
}
