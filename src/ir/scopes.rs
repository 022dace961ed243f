//! From names to values, for the readers of both formats.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Block, Graph, Node, ValueId};

/// How deep subgraphs may nest: as deep as Protocol Buffers' 100 levels of messages allow.
pub const DEEPEST_SUBGRAPH: usize = 30;

/// The most axes that a tensor in a file may have, which is NumPy's limit too.
pub const HIGHEST_RANK: usize = 64;

/// The names in the blocks that are being read, the innermost last.
#[derive(Default)]
pub struct Scopes(Vec<FxHashMap<String, ValueId>>);

impl Scopes {
    /// Opens a block, unless it would lie too deep.
    pub fn enter(&mut self) -> crate::error::Result<()> {
        crate::error::ensure!(
            self.0.len() <= DEEPEST_SUBGRAPH,
            "subgraphs nest more than {DEEPEST_SUBGRAPH} deep"
        );
        self.0.push(FxHashMap::default());
        Ok(())
    }

    /// Closes the innermost block and gives it its outputs. One that is repeated, or that belongs
    /// to an outer block, goes through an `Identity`.
    pub fn leave(&mut self, graph: &mut Graph, block: &mut Block, outputs: Vec<ValueId>) {
        let (own, mut listed) = (self.0.pop().unwrap_or_default(), FxHashSet::default());
        for mut id in outputs {
            let value = &graph[id];
            let outer = value.constant.is_none() && own.get(&value.name) != Some(&id);
            if outer || !listed.insert(id) {
                let copy = graph.add_value(value.name.clone(), value.ty.clone());
                block.nodes.push(Node::identity(id, copy));
                id = copy;
            }
            block.outputs.push(id);
        }
    }

    /// Names a value in the innermost block. False if the name was taken there.
    pub fn define(&mut self, name: &str, id: ValueId) -> bool {
        let own = self.0.last_mut();
        own.is_some_and(|own| own.insert(name.to_owned(), id).is_none())
    }

    /// The value of that name in the innermost block.
    pub fn own(&self, name: &str) -> Option<ValueId> {
        self.0.last()?.get(name).copied()
    }

    pub fn find(&self, name: &str) -> Option<ValueId> {
        self.0.iter().rev().find_map(|own| own.get(name).copied())
    }

    /// Every visible name, in no order.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(FxHashMap::keys)
    }
}
