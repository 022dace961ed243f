//! What the e-graph knows of its classes and remembers of its nodes.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::keys::{FactKey, Keys};
use super::notes::{Application, Notes};
use super::shapes::Shapes;
use super::storage::Room;
use super::{ENode, Palette};
use crate::cancellation::Cancellation;
use crate::ir::{Dim, Tensor};
use crate::limits::{Effort, Limit};
use crate::ops::{Care, Fact, Hazard};

pub type EGraph = egg::EGraph<ENode, Analysis>;

#[derive(Debug, Default)]
pub struct Class {
    pub fact: Fact,
    /// For a constant, computed yet or not: the bytes of the stored constants that it comes from.
    pub stored_bytes: Option<usize>,
    /// The value of a deferred constant, if a condition has needed it.
    pub computed: OnceCell<Tensor>,
    /// The ids of the class's nodes, oldest first. Unlike egg's own list, they survive merges,
    /// so notes can be kept by them. The oldest reads only older classes.
    pub members: SmallVec<[Id; 2]>,
    /// The time at which rules last searched the class.
    pub searched: u32,
    /// Whether the block reads it more than once.
    pub is_shared: bool,
    /// What rules must keep of it for the sake of a later step or pole.
    pub care: Care,
    /// Whether each [`Hazard`] cannot reach it, once that has been asked.
    pub(super) is_free_of: [OnceCell<bool>; Hazard::ALL.len()],
    /// The least and the greatest absolute value of a constant, likewise.
    pub(super) magnitudes: OnceCell<Option<(f64, f64)>>,
    pub(super) key: OnceCell<FactKey>,
}

/// How a round deals with the calls that the target lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lacking {
    /// They stay, and absorb their neighbours. Lowering all their forms at once would crowd the e-graph.
    Wait,
    /// Each gives way to the spellings that the target runs as they stand, or else to any.
    #[default]
    Lower,
    /// An earlier round has failed to replace them, so every spelling is tried.
    Insist,
}

#[derive(Default)]
pub struct Analysis {
    pub opset: i64,
    /// Whether constants and symbolic values are folded without a rule asking for it.
    pub folds: bool,
    /// Whether the user has named the opset, and so asks for its newer operators.
    pub is_opset_given: bool,
    /// Whether the model works along the first axis of its data.
    pub crosses_batch: bool,
    /// Whether the block's inputs come from another block, and not from the model's caller.
    pub is_nested: bool,
    pub lacking: Lacking,
    pub palette: Rc<Palette>,
    /// The bytes that the result may spend on each weight of the block and on what is made of it.
    pub room: Room,
    pub effort: Effort,
    /// Once it is cancelled, nothing more is folded or searched, and the e-graph is of no use.
    pub cancellation: Cancellation,
    /// The limits that have cut the search short, each with the node at which it did.
    pub reached: RefCell<Vec<(Limit, Id)>>,
    /// Shared by all the e-graphs of one run.
    pub keys: Rc<Keys>,
    /// Stands for all else here that a call's cost may depend on.
    pub(super) context: OnceCell<u32>,
    /// By canonical id. The other entries are empty.
    pub(super) classes: Vec<Class>,
    pub notes: Vec<Notes>,
    pub(super) absent: Option<Id>,
    /// Whether two classes that both had readers have merged, which may make readers equal.
    pub needs_rebuilding: Cell<bool>,
    pub(super) constants: FxHashMap<Tensor, Id>,
    pub(super) shapes: Shapes,
    /// The first extents of the block's inputs.
    pub batches: FxHashSet<Dim>,
    /// The class of the node that is being added, which has been inferred already.
    pub(super) next: Class,
    pub clock: u32,
    /// Matches made of nodes touched before this time have been seen.
    pub since: u32,
    pub touched: RefCell<Vec<Id>>,
    pub applications: Vec<Application>,
    /// Egg hands a rewrite nothing but the e-graph, so saturation keeps its own state here.
    pub saturation: Option<Box<dyn Any>>,
}

impl Analysis {
    pub fn notes_mut(&mut self, node: Id) -> &mut Notes {
        &mut self.notes[usize::from(node)]
    }

    /// Raises the care that a canonical class needs. Rules may have been careless with it so far, so
    /// it gives up the forms that they made, all but `kept`.
    pub fn demand(&mut self, class: Id, care: Care, kept: Option<Id>) {
        let class = &mut self.classes[usize::from(class)];
        if !class.care.contains(care) && class.stored_bytes.is_none() {
            for &member in class.members.iter().filter(|&&own| Some(own) != kept) {
                let notes = &mut self.notes[usize::from(member)];
                notes.is_redundant |= notes.made_by.is_some();
            }
        }
        class.care |= care;
    }
}
