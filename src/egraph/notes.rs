//! What is remembered of each node, and of the applications of rules that added it.

use std::cell::Cell;
use std::ops::Range;

use egg::Id;
use smallvec::SmallVec;

/// Where a node comes from, and its standing with the stages that read the e-graph.
#[derive(Debug, Default)]
pub struct Notes {
    /// The position of the block's node that it stands for.
    pub origin: Option<u32>,
    /// The application of a rule that added it.
    pub made_by: Option<u32>,
    /// The `always` rule that matched it, so that it may not remain.
    pub forbidden_by: Option<u32>,
    /// A user's rule or an operator's body has written it, so the target's `avoids` lines let it be.
    pub is_requested: bool,
    /// It equals a value that it is computed from, repeats what an older node computes, or was
    /// made with less care than its class has come to need.
    pub is_redundant: bool,
    /// It means something else in the newest opset, for which rules are written.
    pub is_hidden: bool,
    /// It is the block's, and in a group that the target runs as one.
    pub is_fused: Cell<bool>,
    /// It is the block's, and the target keeps the built-in rules away from it.
    pub is_kept: Cell<bool>,
    /// The time at which it last became visible to a pattern in a new way.
    pub touched: Cell<u32>,
    /// One bit a slot: whether it has been asked, and whether leaving it out would mean the same.
    pub(super) defaults: Cell<(u64, u64)>,
}

/// One match of a rule, once its right side has been added.
pub struct Application {
    pub rule: u32,
    /// The calls that the left side matched, its first root first.
    pub matched: SmallVec<[Id; 4]>,
    /// Each root, and the node that the right side gave for it.
    pub equated: SmallVec<[(Id, Id); 1]>,
    /// The first node that it added, and the one after its last.
    pub added: Range<usize>,
    /// The block's node from which rules have led to the first root.
    pub ancestor: Id,
    /// How many rules in a row have led here from the block's nodes, this one included.
    pub generation: usize,
    /// Whether it showed that two classes which both existed are equal.
    pub is_merge: bool,
    /// The one call that it made of several.
    pub shorter: Option<Id>,
    /// The call that it put in its first root's place.
    pub top: Option<Id>,
}
