//! Constants to which a file's notes refer: the weights that its training updates, and the
//! parameters of its quantization annotations. While rules run, they count as inputs.

use crate::ir::{Graph, Tensor, ValueId};

/// The contents that were set aside.
#[must_use]
pub struct Withheld(Vec<(ValueId, Tensor)>);

impl Withheld {
    pub fn restore(self, graph: &mut Graph) {
        for (value, tensor) in self.0 {
            graph[value].constant = Some(tensor);
        }
    }
}

pub fn withhold_constants(graph: &mut Graph) -> Withheld {
    let blocks = graph.bodies().flat_map(|(body, _)| body.all_blocks());
    let cited: Vec<_> = blocks.flat_map(|block| block.cited.clone()).collect();
    let take = |value: ValueId| Some((value, graph[value].constant.take()?));
    Withheld(cited.into_iter().filter_map(take).collect())
}
