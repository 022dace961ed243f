//! A model's local functions, of which an exporter may write thousands.

use std::ops::{Deref, DerefMut};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Function, Graph, OpName};

/// Functions in their order, and by name. One that has been added must keep its name.
#[derive(Clone, Debug, Default)]
pub struct Functions {
    list: Vec<Function>,
    positions: FxHashMap<OpName, usize>,
}

impl Functions {
    pub fn push(&mut self, function: Function) {
        let position = self.positions.entry(function.op.clone());
        position.or_insert(self.list.len());
        self.list.push(function);
    }

    pub fn named(&self, op: &OpName) -> Option<&Function> {
        Some(&self.list[*self.positions.get(op)?])
    }
}

impl Deref for Functions {
    type Target = [Function];

    fn deref(&self) -> &[Function] {
        &self.list
    }
}

impl DerefMut for Functions {
    fn deref_mut(&mut self) -> &mut [Function] {
        &mut self.list
    }
}

impl Graph {
    pub(crate) fn drop_uncalled_functions(&mut self) {
        let (mut called, mut pending) = (FxHashSet::default(), vec![&self.main]);
        while let Some(block) = pending.pop() {
            let functions =
                (block.all_nodes().into_iter()).filter_map(|node| self.function(&node.op));
            pending.extend(
                functions
                    .filter(|own| called.insert(&own.op))
                    .map(|own| &own.body),
            );
        }
        let mut kept = Functions::default();
        (self.functions.iter().filter(|own| called.contains(&own.op)))
            .for_each(|own| kept.push(own.clone()));
        self.functions = kept;
    }
}
