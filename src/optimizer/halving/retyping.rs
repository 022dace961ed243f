//! Giving the narrow nodes values of `f16`, with a cast wherever they meet wide ones.

use half::f16;
use half::slice::HalfFloatSliceExt;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::choice::Choice;
use crate::ir::{Attribute, Block, DType, Graph, Node, Tensor, ValueId, ValueInfo};
use crate::ops::{self, Op};

/// The converted graph, and for each result of a narrow node the one that it stands for.
pub fn retype(original: &Graph, choice: &Choice) -> (Graph, FxHashMap<ValueId, ValueId>) {
    let (mut halved, mut whole) = (IndexSet::new(), FxHashSet::default());
    let mut results = Vec::new();
    for block in original.main.all_blocks() {
        whole.extend(block.kept());
        for node in &block.nodes {
            let positions = choice.halved(node);
            for (position, &id) in node.operands.iter().enumerate() {
                match positions.is_some_and(|all| all.contains(&position)) {
                    true => halved.extend(id),
                    false => whole.extend(id),
                }
            }
            for &id in node
                .results
                .iter()
                .flatten()
                .filter(|_| positions.is_some())
            {
                results.push(id);
                halved.extend(choice.is_single(id).then_some(id));
            }
        }
    }
    let stored = Vec::from_iter(
        original
            .value_ids()
            .filter(|id| choice.stored.contains(id) && whole.contains(id)),
    );
    halved.extend(&stored);

    let mut graph = original.clone();
    let twin = |id: ValueId| (id, add_twin(&mut graph, id, choice, whole.contains(&id)));
    let twins: IndexMap<_, _> = halved.into_iter().map(twin).collect();
    let original_of = |id: ValueId| (*twins.get(&id).unwrap_or(&id), id);
    let originals = results.into_iter().map(original_of).collect();
    let retyper = Retyper {
        choice,
        twins,
        whole,
    };
    retyper.block(&mut graph.main);
    let widened = stored
        .iter()
        .map(|id| cast(retyper.twins[id], *id, DType::F32));
    graph.main.nodes.splice(..0, widened);
    stored.iter().for_each(|&id| graph[id].constant = None);
    (graph, originals)
}

/// Adds the `f16` form of a value. It takes the name, unless the other form stays.
fn add_twin(graph: &mut Graph, id: ValueId, choice: &Choice, is_read_whole: bool) -> ValueId {
    let value = &graph[id];
    let suffix = if is_read_whole && !value.name.is_empty() {
        "_f16"
    } else {
        ""
    };
    let twin = ValueInfo {
        name: format!("{}{suffix}", value.name),
        ty: ops::halved_type(&choice.types[id.index()]),
        constant: value.constant.as_ref().and_then(halved),
        ..ValueInfo::default()
    };
    graph.push_value(twin)
}

fn halved(constant: &Tensor) -> Option<Tensor> {
    let mut halves = vec![f16::ZERO; constant.size()];
    halves.convert_from_f32_slice(&constant.values().ok()?);
    constant.release();
    Tensor::new(constant.shape(), halves).ok()
}

struct Retyper<'a> {
    choice: &'a Choice,
    twins: IndexMap<ValueId, ValueId>,
    /// The values that something reads as `f32`.
    whole: FxHashSet<ValueId>,
}

impl Retyper<'_> {
    fn block(&self, block: &mut Block) {
        let narrowed = |&id: &ValueId| Some(cast(id, *self.twins.get(&id)?, DType::F16));
        let mut nodes = Vec::from_iter(block.inputs.iter().filter_map(narrowed));
        for mut node in std::mem::take(&mut block.nodes) {
            node.subgraphs_mut().for_each(|inner| self.block(inner));
            let casts = match self.choice.halved(&node) {
                Some(positions) => self.narrow(&mut node, positions),
                None => node.results.iter().flatten().filter_map(narrowed).collect(),
            };
            nodes.push(node);
            nodes.extend(casts);
        }
        block.nodes = nodes;
    }

    /// Gives the casts that restore the results which are read as `f32`.
    fn narrow(&self, node: &mut Node, positions: &[usize]) -> Vec<Node> {
        for &position in positions {
            node.operands[position] = node.operands[position].map(|id| self.twins[&id]);
        }
        if positions.is_empty() {
            node.attributes
                .insert("to".into(), Attribute::Int(DType::F16.code()));
        }
        // A file is to state some operands that the node leaves out, such as a bias of zeros.
        let op = Op::standard(&node.op.name);
        for (slot, stated) in node.stated.iter_mut().flatten() {
            if op
                .as_ref()
                .is_some_and(|op| op.signature().is_tied_to_first(*slot))
            {
                *stated = halved(stated).unwrap_or(stated.clone());
            }
        }
        let mut casts = Vec::new();
        for result in node.results.iter_mut().flatten() {
            if let Some(&twin) = self.twins.get(result) {
                casts.extend(
                    self.whole
                        .contains(result)
                        .then(|| cast(twin, *result, DType::F32)),
                );
                *result = twin;
            }
        }
        casts
    }
}

fn cast(operand: ValueId, result: ValueId, to: DType) -> Node {
    Node {
        op: "Cast".into(),
        attributes: [("to".into(), Attribute::Int(to.code()))].into(),
        ..Node::identity(operand, result)
    }
}
