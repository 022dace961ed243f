//! Reading, walking and writing a graph.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use tensor_rewrite::{Block, Graph};

use crate::arguments::required;
use crate::error::{guard, trw_error};
use crate::loan::{Foreign, Loan, trw_loan};
use crate::owned::{free, handle};
use crate::rules::trw_rules;
use crate::string::{trw_bytes, trw_string};
use crate::walk::{Mirror, trw_block};

/// A model, which never changes. It knows the operators that its rules declare.
pub struct trw_graph {
    pub(crate) graph: Graph,
    walked: Mutex<Walked>,
}

/// The blocks that C has asked for.
#[derive(Default)]
struct Walked {
    mirror: Mirror,
    blocks: HashMap<*const Block, *const trw_block>,
}

impl trw_graph {
    pub(crate) fn give(graph: Graph) -> *mut Self {
        let walked = Mutex::default();
        handle(Self { graph, walked })
    }

    fn walk(&self, block: &Block) -> *const trw_block {
        let mut walked = self.walked.lock().unwrap_or_else(PoisonError::into_inner);
        let Walked { mirror, blocks } = &mut *walked;
        *blocks.entry(block).or_insert_with(|| mirror.block(block))
    }
}

/// Reads a `.onnx` or `.graph` file. Its weights are mapped, not read, so nothing may write into its
/// files while this graph or one made from it is alive. `trw_graph_save` may replace them.
#[unsafe(no_mangle)]
pub extern "C" fn trw_graph_load(
    rules: Option<&trw_rules>,
    path: trw_string,
    graph: Option<&mut *mut trw_graph>,
) -> *mut trw_error {
    guard(|| {
        let (rules, graph) = (required(rules, "rules")?, required(graph, "graph")?);
        *graph = trw_graph::give(Graph::load(path.path("path")?, &rules.rules)?);
        Ok(())
    })
}

/// Reads ONNX or graph text that has no data file beside it. If `loan` is NULL, the bytes are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_graph_from_bytes(
    rules: Option<&trw_rules>,
    data: *const c_void,
    size: usize,
    loan: Option<&trw_loan>,
    graph: Option<&mut *mut trw_graph>,
) -> *mut trw_error {
    guard(|| {
        // SAFETY: the header's contract for a list, and bytes that are not lent are copied below.
        let bytes = unsafe { Foreign::new(data, size, Loan::take(loan)) }?;
        let (rules, graph) = (required(rules, "rules")?, required(graph, "graph")?);
        *graph = trw_graph::give(match loan {
            Some(_) => Graph::from_bytes(bytes, &rules.rules)?,
            None => Graph::from_bytes(bytes.as_ref().to_vec(), &rules.rules)?,
        });
        Ok(())
    })
}

/// The model's inputs, nodes and outputs.
#[unsafe(no_mangle)]
pub extern "C" fn trw_graph_main(
    graph: Option<&trw_graph>,
    block: Option<&mut *const trw_block>,
) -> *mut trw_error {
    guard(|| {
        let (graph, block) = (required(graph, "graph")?, required(block, "block")?);
        *block = graph.walk(graph.graph.main());
        Ok(())
    })
}

/// The body of the model's local function that a node's `op` names, or NULL if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn trw_graph_function(
    graph: Option<&trw_graph>,
    op: trw_string,
    block: Option<&mut *const trw_block>,
) -> *mut trw_error {
    guard(|| {
        let (graph, block) = (required(graph, "graph")?, required(block, "block")?);
        let body = graph.graph.function(op.text("op")?);
        *block = body.map_or(ptr::null(), |body| graph.walk(body));
        Ok(())
    })
}

/// Writes the format that the extension names: `.onnx`, `.graph`, `.svg` or `.dot`. If that fails, the
/// files that were there stay whole.
#[unsafe(no_mangle)]
pub extern "C" fn trw_graph_save(graph: Option<&trw_graph>, path: trw_string) -> *mut trw_error {
    guard(|| Ok(required(graph, "graph")?.graph.save(path.path("path")?)?))
}

/// The ONNX model with its weights inside, which must come to less than 2 GiB. Declared operators
/// become local functions.
#[unsafe(no_mangle)]
pub extern "C" fn trw_graph_to_onnx(
    graph: Option<&trw_graph>,
    onnx: Option<&mut *mut trw_bytes>,
) -> *mut trw_error {
    guard(|| {
        let (graph, onnx) = (required(graph, "graph")?, required(onnx, "onnx")?);
        *onnx = trw_bytes::give(graph.graph.to_onnx()?);
        Ok(())
    })
}

/// The graph text, without the elements of large weights.
#[unsafe(no_mangle)]
pub extern "C" fn trw_graph_to_text(
    graph: Option<&trw_graph>,
    text: Option<&mut *mut trw_bytes>,
) -> *mut trw_error {
    guard(|| {
        let (graph, text) = (required(graph, "graph")?, required(text, "text")?);
        *text = trw_bytes::give(graph.graph.to_string());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn trw_graph_free(graph: Option<Box<trw_graph>>) {
    free(graph);
}
