//! The nodes of the e-graph.

use egg::Id;
use smallvec::SmallVec;

use crate::ir::ValueId;
use crate::ops::Op;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ENode {
    pub head: Head,
    pub children: SmallVec<[Id; 4]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Head {
    /// An input of the block, or a value of an outer one.
    Input(ValueId),
    /// A weight or an attribute's value, by its number. The class's fact holds the tensor.
    Constant(u32),
    /// What an empty slot holds.
    Absent,
    /// The members of a variadic slot.
    List,
    /// An operator with one child a slot. With several results it is a tuple. Calls with different
    /// numbers for `copy` are never merged.
    Call { op: Op, results: u32, copy: u32 },
    /// A tuple that no rule sees or merges, by the position of its node. Its children are the
    /// values that the node reads.
    Opaque(u32),
    /// One result of a tuple.
    Result(u32),
    /// One result of a call over constants, computed only if extraction picks it.
    Deferred { op: Op, results: u32, result: u32 },
}

impl ENode {
    pub fn new(head: Head, children: impl IntoIterator<Item = Id>) -> Self {
        Self {
            head,
            children: children.into_iter().collect(),
        }
    }

    /// Whether it is a call that means the same with its first two children swapped.
    pub fn commutes(&self) -> bool {
        matches!(&self.head, Head::Call { op, .. } if op.is_commutative() && op.signature().operand_count() == 2)
    }
}

impl egg::Language for ENode {
    type Discriminant = std::mem::Discriminant<Head>;

    fn discriminant(&self) -> Self::Discriminant {
        std::mem::discriminant(&self.head)
    }

    fn matches(&self, other: &Self) -> bool {
        self.head == other.head && self.children.len() == other.children.len()
    }

    fn children(&self) -> &[Id] {
        &self.children
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.children
    }
}
