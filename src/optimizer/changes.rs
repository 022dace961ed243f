//! What extraction changed, in connected pieces, and the rules behind each piece.

use egg::Id;
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::egraph::{Head, Lowered, Raised, View};
use crate::extract::{Extraction, Prices};
use crate::ir::{Node, OpName, ValueId};

/// Some nodes that went, and those that came in their place.
#[derive(Debug, Default)]
pub struct Change {
    pub causes: Causes,
    pub removed: Vec<Step>,
    pub added: Vec<Step>,
    /// The cost of the operators removed less that of those added.
    pub saved: i128,
}

impl Change {
    /// A change that `fold` has made outside the e-graph's choice.
    pub fn folded<'n>(removed: impl IntoIterator<Item = &'n Node>, added: &[Node]) -> Self {
        let removed = Vec::from_iter(removed.into_iter().map(Step::from));
        Self {
            causes: [(Cause::Fold, removed.len())].into(),
            removed,
            added: added.iter().map(Step::from).collect(),
            saved: 0,
        }
    }
}

/// With each step that needs no rule, the number of nodes that it removed.
pub type Causes = IndexMap<Cause, usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cause {
    Rule(u32),
    Fold,
    /// The same operator was applied to the same operands twice.
    Merge,
    /// Nothing read the result.
    Dead,
}

/// The outline of a node.
#[derive(Debug)]
pub struct Step {
    pub name: String,
    pub op: OpName,
    pub operands: Vec<ValueId>,
    pub results: Vec<ValueId>,
}

impl From<&Node> for Step {
    fn from(node: &Node) -> Self {
        let present = |values: &[Option<ValueId>]| values.iter().flatten().copied().collect();
        Self {
            name: node.name.clone(),
            op: node.op.clone(),
            operands: present(&node.operands),
            results: present(&node.results),
        }
    }
}

/// The differences between the lowered block and the raised one.
pub fn changes(
    lowered: &Lowered,
    extraction: &Extraction,
    prices: &Prices,
    raised: &Raised,
) -> Vec<Change> {
    let (view, selection) = (prices.view, &extraction.selection);
    let removed: Vec<_> = raised
        .removed
        .iter()
        .map(|&position| lowered.nodes[position])
        .collect();
    let added: Vec<_> = (raised.nodes.iter().zip(raised.order.iter().copied()))
        .filter(|(_, id)| view.notes(*id).origin.is_none())
        .collect();

    let mut pieces = Pieces {
        view,
        leaders: FxHashMap::default(),
    };
    let is_old = |class: Id| {
        lowered
            .nodes
            .last()
            .is_some_and(|last| view.members(class)[0] <= last.1)
            || view.notes(view.members(class)[0]).made_by.is_none()
    };
    for &(_, id) in &removed {
        pieces.join_around(id, &|class| selection.chosen(view, class).is_none());
    }
    for &(_, id) in &added {
        pieces.join_around(id, &|class| !is_old(class));
    }

    let is_folded = |node: Id| {
        (view.is_constant(node) || view.fact(node).dims().is_some())
            && view.notes(node).made_by.is_none()
    };
    let mut history = History::new(view);
    let mut changes = IndexMap::<Id, Change>::new();
    for &(node, id) in &removed {
        let change = changes.entry(pieces.leader(id)).or_default();
        change.removed.push(node.into());
        change.saved += i128::from(match extraction.cost_of(id) {
            0 => prices.of(id),
            cost => cost,
        });
        let results = node
            .results
            .iter()
            .flatten()
            .filter_map(|value| lowered.classes.get(value));
        for chosen in results.filter_map(|&class| selection.chosen(view, class)) {
            history.trace(chosen, &mut change.causes);
            if is_folded(chosen) {
                change.causes.entry(Cause::Fold).or_default();
            } else if change.causes.is_empty() {
                change.causes.entry(Cause::Merge).or_default();
            }
        }
    }
    for &(node, id) in &added {
        let piece = pieces.leader(id);
        let change = changes.entry(piece).or_default();
        change.added.push(node.into());
        change.saved -= i128::from(extraction.cost_of(id));
        history.trace(id, &mut change.causes);
        // Two forms of a node also become one when a rule shows their operands to be equal.
        for &operand in view.list(id) {
            for root in history.merged_into(operand) {
                if pieces.leader(view.ancestor(root)) == piece {
                    history.trace(root, &mut change.causes);
                }
            }
        }
    }
    for change in changes.values_mut() {
        match (change.causes.len(), change.added.len()) {
            (0, 0) => drop(change.causes.insert(Cause::Dead, change.removed.len())),
            (0, _) => drop(change.causes.insert(Cause::Fold, 0)),
            _ => {}
        }
    }
    for &(_, id) in &removed {
        let first = view.result(id, 0).unwrap_or(id);
        let step = match selection.chosen(view, first) {
            _ if is_folded(first) => Cause::Fold,
            Some(twin) if view.notes(twin).made_by.is_none() => Cause::Merge,
            _ => continue,
        };
        let causes = &mut changes[&pieces.leader(id)].causes;
        causes.entry(step).and_modify(|count| *count += 1);
    }
    let inlined = |&node: &&Node| Change::folded([node], &[]);
    lowered
        .inlined
        .iter()
        .map(inlined)
        .chain(changes.into_values())
        .collect()
}

/// A union-find over classes.
struct Pieces<'g> {
    view: View<'g>,
    leaders: FxHashMap<Id, Id>,
}

impl Pieces<'_> {
    fn leader(&mut self, class: Id) -> Id {
        let mut leader = self.view.find(class);
        while let Some(&next) = self.leaders.get(&leader) {
            let beyond = self.leaders.get(&next).copied().unwrap_or(next);
            self.leaders.insert(leader, beyond);
            leader = beyond;
        }
        leader
    }

    fn join(&mut self, a: Id, b: Id) {
        let (a, b) = (self.leader(a), self.leader(b));
        if a != b {
            self.leaders.insert(a.max(b), a.min(b));
        }
    }

    /// Joins a node with its results, and with those operands that are inside the change.
    fn join_around(&mut self, node: Id, is_inside: &dyn Fn(Id) -> bool) {
        let view = self.view;
        if !matches!(view.op(node), Some((_, 1))) {
            view.readers(node)
                .for_each(|result| self.join(node, result));
        }
        for read in view.reads(node) {
            let members = if view.node(read).head == Head::List {
                view.list(read)
            } else {
                &[read]
            };
            for &operand in members {
                let is_leaf = view.node(view.members(operand)[0]).children.is_empty();
                if !is_leaf && is_inside(operand) {
                    self.join(node, operand);
                }
            }
        }
    }
}

/// Which applications of rules led to which nodes.
struct History<'g> {
    view: View<'g>,
    /// The applications that merged each class with another.
    merges: FxHashMap<Id, Vec<u32>>,
    /// Each application is credited to the first change that needs it.
    credited: FxHashSet<u32>,
}

impl<'g> History<'g> {
    fn new(view: View<'g>) -> Self {
        let mut merges = FxHashMap::<_, Vec<_>>::default();
        for (application, number) in view
            .0
            .analysis
            .applications
            .iter()
            .zip(0..)
            .filter(|(one, _)| one.is_merge)
        {
            let root = application.matched[0];
            merges
                .entry(view.result(root, 0).unwrap_or(view.find(root)))
                .or_default()
                .push(number);
        }
        Self {
            view,
            merges,
            credited: FxHashSet::default(),
        }
    }

    /// The roots of the merges with a class that no change has been credited with.
    fn merged_into(&self, class: Id) -> Vec<Id> {
        let merges = self.merges.get(&self.view.find(class));
        let applications = &self.view.0.analysis.applications;
        let root = |&number: &u32| applications[number as usize].matched[0];
        merges.into_iter().flatten().map(root).collect()
    }

    fn trace(&mut self, node: Id, causes: &mut Causes) {
        let view = self.view;
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            let merges = self.merges.remove(&view.find(node)).unwrap_or_default();
            for number in view.notes(node).made_by.into_iter().chain(merges) {
                let application = &view.0.analysis.applications[number as usize];
                causes.entry(Cause::Rule(application.rule)).or_default();
                if self.credited.insert(number) {
                    pending.extend(&application.matched);
                }
            }
        }
    }
}
