//! Where a file defines each constant. In a [`Graph`] they have no scope; in files they do.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Block, Graph, ValueId};

/// The constants that the main block or a function reads, by the block that is to define them:
/// the only one that reads them, or else the outermost.
pub struct Homes {
    /// In order of first use. Blocks are told apart by address.
    constants: Vec<ValueId>,
    by_block: FxHashMap<*const Block, Vec<ValueId>>,
}

impl Homes {
    pub fn new(graph: &Graph, root: &Block) -> Self {
        let mut homes = IndexMap::<_, *const Block, FxBuildHasher>::default();
        let nested = root
            .all_nodes()
            .into_iter()
            .flat_map(|node| node.subgraphs());
        for block in std::iter::once(root).chain(nested) {
            let operands = block.nodes.iter().flat_map(|node| &node.operands).flatten();
            for &id in operands.chain(&block.outputs).chain(&block.cited) {
                if graph[id].constant.is_some() {
                    let home = homes.entry(id).or_insert(block);
                    if !std::ptr::eq(*home, block) {
                        *home = root;
                    }
                }
            }
        }
        let mut by_block = FxHashMap::<_, Vec<_>>::default();
        for (&id, &home) in &homes {
            by_block.entry(home).or_default().push(id);
        }
        Self {
            constants: homes.into_keys().collect(),
            by_block,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = ValueId> {
        self.constants.iter().copied()
    }

    /// The constants that `block` defines.
    pub fn of(&self, block: &Block) -> Vec<ValueId> {
        let found = self.by_block.get(&std::ptr::from_ref(block));
        found.cloned().unwrap_or_default()
    }
}
