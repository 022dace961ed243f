//! Finding the rules that may match at a class, and loading only those.

use std::rc::Rc;
use std::sync::Arc;

use egg::{Id, Rewrite};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::egraph::{Analysis, ENode, View};
use crate::ops::{Op, OpSet};

/// A rewrite, with what the sweep needs to know of its left side.
pub struct IndexedRewrite {
    pub rewrite: Rewrite<ENode, Analysis>,
    /// Names the rule in notes, tallies and changes.
    pub id: u32,
    /// Whether it is the rule read from right to left.
    pub is_reverse: bool,
    /// Whether it is tried only at calls that the target lacks or lowers.
    pub is_lowering: bool,
    pub is_built_in: bool,
    pub may_round: bool,
    /// The operators that its first root can match.
    pub roots: Vec<Op>,
    /// One of these must compute an operand of that root, unless there are none.
    pub below: OpSet,
    pub reach: Reach,
    /// The operator at the top of its right side, if that is always the same.
    pub made: Option<Op>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// One root, over operators nested this deep.
    Depth(usize),
    /// Several roots, any of which may change.
    Roots,
    /// A set of siblings.
    Siblings,
}

/// A rule that has not been made into rewrites, and perhaps not even parsed.
pub struct Unloaded<'r> {
    /// It cannot match until the e-graph has an operator from each of these lists of names.
    pub needs: &'r [Vec<Arc<str>>],
    /// It is of no use unless rules can build this operator.
    pub builds: Option<Op>,
    pub load: Box<dyn FnOnce() -> Vec<IndexedRewrite> + 'r>,
}

/// The rules for the blocks of one opset, by the operators at their roots.
pub struct RuleIndex<'r> {
    opset: i64,
    unloaded: Vec<Unloaded<'r>>,
    /// Every operator that one of the e-graphs has held.
    present: FxHashSet<Op>,
    names: FxHashSet<Arc<str>>,
    local: ByRoot,
    joint: ByRoot,
    /// The depth of the deepest pattern that has been loaded.
    pub(super) depth: usize,
    /// Whether rules over siblings are on offer. They wait until each sibling has its best form.
    pub offers_siblings: bool,
}

type ByRoot = FxHashMap<Op, Vec<Rc<IndexedRewrite>>>;
pub(super) type Offer = SmallVec<[Rc<IndexedRewrite>; 8]>;

impl<'r> RuleIndex<'r> {
    pub fn new(opset: i64, unloaded: Vec<Unloaded<'r>>) -> Self {
        Self {
            opset,
            unloaded,
            present: FxHashSet::default(),
            names: FxHashSet::default(),
            local: ByRoot::default(),
            joint: ByRoot::default(),
            depth: 1,
            offers_siblings: false,
        }
    }

    pub(super) fn has_joint_rules(&self) -> bool {
        let mut rules = self.joint.values().flatten();
        rules.any(|rule| self.offers_siblings || rule.reach != Reach::Siblings)
    }

    /// Whether a user's rule is about this operator alone.
    pub(super) fn is_claimed(&self, op: &Op) -> bool {
        let mut rules = self.local.get(op).into_iter().flatten();
        rules.any(|rule| !rule.is_built_in && rule.reach == Reach::Depth(1))
    }

    /// Loads the rules that the nodes from `first` on have given a chance to match.
    pub(super) fn load_for(&mut self, view: View, first: usize) {
        let known = self.present.len();
        for (op, _) in (first..view.0.nodes().len()).filter_map(|node| view.op(node.into())) {
            if !self.present.contains(op) {
                self.present.insert(op.clone());
                self.names.insert(op.name().name.clone());
            }
        }
        if self.present.len() == known {
            return;
        }
        let has_one = |names: &Vec<Arc<str>>| names.iter().any(|name| self.names.contains(name));
        let ready = (self.unloaded).extract_if(.., |rule| rule.needs.iter().all(has_one));
        let palette = &view.0.analysis.palette;
        let is_of_use = |op: &Op| palette.is_of_use(op, self.opset);
        let useful = ready.filter(|rule| rule.builds.as_ref().is_none_or(is_of_use));
        for rule in useful.flat_map(|rule| (rule.load)()).map(Rc::new) {
            if (rule.made.as_ref()).is_some_and(|op| !palette.offers(op, self.opset)) {
                continue;
            }
            let index = match rule.reach {
                Reach::Depth(depth) => {
                    self.depth = self.depth.max(depth);
                    &mut self.local
                }
                Reach::Roots | Reach::Siblings => &mut self.joint,
            };
            for op in &rule.roots {
                index.entry(op.clone()).or_default().push(rule.clone());
            }
        }
    }

    /// The rules of one root that may match at a class, in the order of their ids. Lowering rules
    /// come last: a user's before the built-in ones, and exact ones before those that may round.
    pub(super) fn local_at(&self, view: View, class: Id) -> Offer {
        self.offer(&self.local, view, class)
    }

    /// The same for rules of several roots.
    pub(super) fn joint_at(&self, view: View, class: Id) -> Offer {
        self.offer(&self.joint, view, class)
    }

    fn offer(&self, index: &ByRoot, view: View, class: Id) -> Offer {
        let mut offered = Offer::new();
        for (call, _) in view.producers(class) {
            if let Some(rules) = view.op(call).and_then(|(op, _)| index.get(op)) {
                let below = view.ops_below(call);
                for rule in rules {
                    if (rule.below.is_empty() || rule.below.may_meet(below))
                        && (self.offers_siblings || rule.reach != Reach::Siblings)
                        && !offered.iter().any(|own| Rc::ptr_eq(own, rule))
                    {
                        offered.push(rule.clone());
                    }
                }
            }
        }
        offered.sort_unstable_by_key(|rule| {
            let stage = (
                rule.reach == Reach::Siblings,
                rule.is_lowering,
                rule.is_lowering && rule.is_built_in,
                rule.is_lowering && rule.may_round,
            );
            (stage, rule.id, rule.is_reverse)
        });
        offered
    }
}
