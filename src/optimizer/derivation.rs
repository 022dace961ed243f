//! The applications of rules that lead from a block to its result.
//!
//! Saturation reaches most forms in several ways. Here each class is spanned by a tree of shortest
//! ways to the form that was chosen, and only the branches that the result needs are followed.

use std::collections::VecDeque;

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::egraph::{ENode, Head, Lowered, Selection, View};

/// Why two nodes of a class are equal.
#[derive(Clone, Copy)]
enum Link {
    /// The application with this number says so.
    Rule(usize),
    /// They are the same call on equal operands.
    Congruence,
}

struct Derivation<'g> {
    view: View<'g>,
    selection: &'g Selection,
    /// The nodes that a rule has shown to equal each node.
    links: FxHashMap<Id, Vec<(Id, Link)>>,
    /// All the nodes of each class that has several, even those that it has dropped as repeats.
    unspanned: FxHashMap<Id, Vec<Id>>,
    /// For each node of a spanned class, the next on its way, until that has been followed.
    ways: FxHashMap<Id, (Id, Link)>,
    pending: Vec<Id>,
}

/// The rule of each application that the result needs.
pub fn rules_applied(lowered: &Lowered, selection: &Selection) -> Vec<u32> {
    let view = View(&lowered.egraph);
    let (applications, mut needed) = (&view.0.analysis.applications, FxHashSet::default());
    let mut links = FxHashMap::<_, Vec<_>>::default();
    for (number, application) in applications.iter().enumerate() {
        for &(a, b) in &application.equated {
            links.entry(a).or_default().push((b, Link::Rule(number)));
            links.entry(b).or_default().push((a, Link::Rule(number)));
        }
    }
    let mut unspanned = FxHashMap::default();
    for node in (0..view.0.nodes().len()).map(Id::from) {
        let class = view.find(node);
        if class != node {
            unspanned
                .entry(class)
                .or_insert_with(|| vec![class])
                .push(node);
        }
    }
    let reads = (selection.nodes.iter()).flat_map(|&node| view.reads(node));
    let mut derivation = Derivation {
        view,
        selection,
        links,
        unspanned,
        ways: FxHashMap::default(),
        pending: reads.chain(lowered.roots.iter().copied()).collect(),
    };
    while let Some(node) = derivation.pending.pop() {
        match derivation.step_from(node) {
            Some((_, Link::Rule(number))) if needed.insert(number) => {
                derivation.need_match(&applications[number].matched);
            }
            Some((twin, Link::Congruence)) => {
                let pairs = view.list(node).iter().zip(view.list(twin));
                let differing = pairs.filter(|(a, b)| a != b);
                derivation
                    .pending
                    .extend(differing.flat_map(|(&a, &b)| [a, b]));
            }
            _ => {}
        }
    }
    needed.iter().map(|&own| applications[own].rule).collect()
}

impl Derivation<'_> {
    /// Takes the next step on a node's way, unless it is at the end or has been taken.
    fn step_from(&mut self, node: Id) -> Option<(Id, Link)> {
        let view = self.view;
        if let Some(nodes) = self.unspanned.remove(&view.find(node)) {
            let chosen = self.selection.chosen(view, node);
            self.span(&nodes, chosen.unwrap_or(view.members(node)[0]));
        }
        let step = self.ways.remove(&node)?;
        self.pending.push(step.0);
        Some(step)
    }

    /// Finds the shortest way to `end` from each of the `nodes` of its class.
    fn span(&mut self, nodes: &[Id], end: Id) {
        let view = self.view;
        let canonical = |node: Id| {
            let children = view.list(node).iter().map(|&child| view.find(child));
            ENode::new(view.node(node).head.clone(), children)
        };
        let mut twins = FxHashMap::<_, Vec<_>>::default();
        for &member in nodes {
            twins.entry(canonical(member)).or_default().push(member);
        }
        let mut queue = VecDeque::from([end]);
        while let Some(node) = queue.pop_front() {
            let by_rules = self.links.remove(&node).into_iter().flatten();
            let congruent = twins.remove(&canonical(node)).into_iter().flatten();
            for (next, link) in congruent
                .map(|twin| (twin, Link::Congruence))
                .chain(by_rules)
            {
                if next != end && !self.ways.contains_key(&next) {
                    self.ways.insert(next, (node, link));
                    queue.push_back(next);
                }
            }
        }
    }

    /// Follows whatever brought the calls of a match together, or changed its operands.
    fn need_match(&mut self, matched: &[Id]) {
        let view = self.view;
        let inner = matched[1..].iter().map(|&call| (view.find(call), call));
        let (inner, mut below) = (FxHashMap::from_iter(inner), matched.to_vec());
        while let Some(node) = below.pop() {
            for read in view.reads(node) {
                match inner.get(&view.find(read)) {
                    _ if view.node(read).head == Head::List => below.push(read),
                    Some(&call) if call != read => self.pending.extend([read, call]),
                    None if self.selection.chosen(view, read).is_some() => self.pending.push(read),
                    _ => {}
                }
            }
        }
    }
}
