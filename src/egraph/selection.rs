//! The nodes of an e-graph that make up one graph.

use egg::Id;
use rustc_hash::FxHashMap;

use super::View;
use crate::ir::Tensor;

/// One node for each class that the roots need. The choices form no cycle.
pub struct Selection {
    /// For each class, by its canonical id.
    chosen: Vec<Option<Id>>,
    /// The same nodes, in the order of their classes' age.
    pub nodes: Vec<Id>,
    /// The values of the deferred constants among them.
    pub(super) computed: FxHashMap<Id, Tensor>,
}

impl Selection {
    pub fn new(view: View, nodes: Vec<Id>, computed: FxHashMap<Id, Tensor>) -> Self {
        let mut chosen = vec![None; view.0.nodes().len()];
        for &node in &nodes {
            chosen[usize::from(view.find(node))] = Some(node);
        }
        Self {
            chosen,
            nodes,
            computed,
        }
    }

    pub fn chosen(&self, view: View, class: Id) -> Option<Id> {
        self.chosen[usize::from(view.find(class))]
    }
}
