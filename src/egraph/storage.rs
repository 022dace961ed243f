//! How much of a file constants may take: each by itself, and all that are made of one weight.

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{DType, Tensor};
use crate::ops::Fact;

/// A result is never stored if it exceeds the constants that it comes from by more than this.
pub(super) const MOST_GROWTH_BYTES: usize = 16 << 10;
/// The most bytes of a constant that outgrows them further, to spare a call that may not remain.
pub const BULKIEST: usize = 1 << 28;
/// A longer vector is a weight, and not a bias or a scale.
const LONGEST_VECTOR_BYTES: usize = 64 << 10;
/// What may be stored beyond a weight's own size: a sixteenth of it, or else this.
const SLACK_BYTES: usize = 4 << 10;

/// Where a tensor's bytes are. A reshape keeps that.
pub type Address = usize;

/// For each weight of a block, the bytes that it and all that is made of it may take.
#[derive(Default)]
pub struct Room {
    pub bytes: FxHashMap<Address, usize>,
    /// The nodes of the weights that another block reads, and that are stored whatever this one does.
    pub foreign: FxHashSet<Id>,
    /// The nodes of the others.
    pub own: FxHashSet<Id>,
}

/// Whether a deferred result may be written to the file.
pub fn is_worth_storing(fact: &Fact, stored_bytes: usize) -> bool {
    bytes(fact).is_some_and(|bytes| bytes <= stored_bytes + MOST_GROWTH_BYTES)
}

pub fn bytes(fact: &Fact) -> Option<usize> {
    fact.ty
        .dtype()
        .filter(|&dtype| dtype != DType::String)?
        .bytes_for(fact.ty.size().as_usize()?)
}

pub fn is_weight(fact: &Fact) -> bool {
    let extents = fact.ty.shape().unwrap_or_default().iter();
    extents.filter(|extent| !extent.is(1)).count() > 1
        || bytes(fact).is_some_and(|bytes| bytes > LONGEST_VECTOR_BYTES)
}

pub fn address(tensor: &Tensor) -> Address {
    tensor.bytes().as_ptr().addr()
}

impl Room {
    /// Notes one constant of the input. Equal ones share a node, and each brings its own room.
    pub(super) fn add(&mut self, node: Id, fact: &Fact, is_read_elsewhere: bool) {
        let is_large = |tensor: &&Tensor| tensor.bytes().len() > SLACK_BYTES && is_weight(fact);
        if let Some(tensor) = fact.tensor().filter(is_large) {
            let size = tensor.bytes().len();
            let slack = SLACK_BYTES.max(size / 16);
            let room = self.bytes.entry(address(tensor)).or_insert(slack);
            if is_read_elsewhere {
                self.foreign.insert(node);
            } else {
                *room += size;
                self.own.insert(node);
            }
        }
    }
}
