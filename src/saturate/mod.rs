//! Applying rules until none adds anything, or a limit is reached.
//!
//! Egg's `Runner` searches every class with every rule in each iteration, and a change travels one
//! operator an iteration. Here a sweep visits the classes in the block's order and applies each
//! match at once, so a transpose crosses any number of operators in one sweep, and later sweeps
//! revisit only what lies near a change. Limits are counts, so results repeat exactly.

mod guard;
mod proposal;
mod pruning;
mod revisit;
mod state;

use egg::{Id, Rewrite};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use self::proposal::{AddProposal, Proposal};
pub use self::revisit::Searched;
pub use self::state::State;
use crate::egraph::{Analysis, EGraph, ENode, Head, MOST_MEMBERS, Term, View};
use crate::extract::PriceList;
use crate::ops::{Care, Op, OpSet};

/// The most matches of one rule that one visit to a class takes.
const MOST_MATCHES: usize = 16;

/// A rewrite, with what the sweep needs to know of its left side.
pub struct IndexedRewrite {
    pub rewrite: Rewrite<ENode, Analysis>,
    /// Names the rule in notes, tallies and changes.
    pub id: u32,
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

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub sweeps: usize,
    /// How many rules in a row may lead to a node.
    pub generations: usize,
    /// How many nodes each rule may add, for each node of the block.
    pub growth: usize,
}

impl Limits {
    pub fn times(self, effort: usize) -> Self {
        Self {
            sweeps: self.sweeps.saturating_mul(effort),
            generations: self.generations.saturating_mul(effort),
            growth: self.growth.saturating_mul(effort),
        }
    }
}

/// What one rule did.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub matches: usize,
    pub nodes: usize,
    /// Whether a limit kept a match from being applied.
    pub was_stopped: bool,
    /// Whether a match was passed over for the sake of a later step or pole.
    pub was_held_back: bool,
    /// Whether a match that may round was taken before a step, as the target lacks its root.
    pub was_let_through: bool,
}

/// Grows the e-graph, adding what each rule did to `tallies[rule.id]`.
pub fn saturate(
    egraph: &mut EGraph,
    rules: &[&IndexedRewrite],
    prices: &PriceList,
    limits: Limits,
    tallies: &mut [Tally],
) {
    let (mut local, mut joint) = (ByOp::default(), ByOp::default());
    let mut depth = 1;
    let opset = egraph.analysis.opset;
    let is_writable = |rule: &&&IndexedRewrite| rule.made.as_ref().is_none_or(|op| op.is_in(opset));
    for &rule in rules.iter().filter(is_writable) {
        let index = match rule.reach {
            Reach::Depth(own) => {
                depth = depth.max(own);
                &mut local
            }
            Reach::Roots | Reach::Siblings => &mut joint,
        };
        rule.roots
            .iter()
            .for_each(|op| index.entry(op).or_default().push(rule));
    }
    let allowance = limits.growth.saturating_mul(egraph.nodes().len() + 500);
    let mut sweep = Sweep {
        prices,
        limits,
        allowances: vec![allowance; tallies.len()],
        tallies,
    };
    let mut classes: Vec<Id> = (0..egraph.nodes().len()).map(Id::from).collect();
    let mut joint_since = 0;
    egraph.analysis.touched.get_mut().clear();
    State::of_mut(egraph);
    for _ in 0..limits.sweeps {
        for class in classes {
            sweep.settle(egraph, &local, class);
        }
        rebuild(egraph);
        egraph.analysis.clock += 1;
        egraph.analysis.since = std::mem::replace(&mut joint_since, egraph.analysis.clock);
        if !joint.is_empty() {
            for class in (0..egraph.nodes().len()).map(Id::from) {
                if View(egraph).members(class)[0] == class {
                    sweep.visit(egraph, &joint, class);
                }
            }
        }
        if !egraph.clean {
            rebuild(egraph);
        }
        classes = stale_classes(egraph, depth);
        if classes.is_empty() {
            break;
        }
    }
}

type ByOp<'r> = FxHashMap<&'r Op, Vec<&'r IndexedRewrite>>;

struct Sweep<'t> {
    prices: &'t PriceList<'t>,
    limits: Limits,
    /// The nodes that each rule may still add. Each has its own, so none starves another.
    allowances: Vec<usize>,
    tallies: &'t mut [Tally],
}

impl Sweep<'_> {
    /// Visits a class, then whatever that adds, operands first, until nothing more is added.
    fn settle(&mut self, egraph: &mut EGraph, rules: &ByOp, class: Id) {
        let mut pending = vec![class];
        while let Some(class) = pending.pop() {
            if View(egraph).producers(class).next().is_none() {
                continue;
            }
            let analysis = &mut egraph.analysis;
            analysis.clock += 1;
            let (now, first_new) = (analysis.clock, egraph.nodes().len());
            egraph.analysis.since = std::mem::replace(&mut egraph[class].data.searched, now);
            if self.visit(egraph, rules, class) {
                pending.push(class);
                let added = (first_new..egraph.nodes().len()).rev().map(Id::from);
                pending.extend(added.filter(|&node| egraph.find(node) != egraph.find(class)));
            }
        }
    }

    /// Applies the rules that match at a class, and says whether any changed the e-graph.
    fn visit(&mut self, egraph: &mut EGraph, rules: &ByOp, class: Id) -> bool {
        let view = View(egraph);
        if view.is_storable(class) && egraph.analysis.folds {
            return false;
        }
        let mut offered = SmallVec::<[&IndexedRewrite; 32]>::new();
        for (call, _) in view.producers(class) {
            if let Some(rules) = view.op(call).and_then(|(op, _)| rules.get(op)) {
                let below = view.ops_below(call);
                let may_match =
                    |rule: &&&IndexedRewrite| rule.below.is_empty() || rule.below.may_meet(below);
                offered.extend(rules.iter().filter(may_match).copied());
            }
        }
        // The rules lie in one list, so their addresses give that list's order.
        offered.sort_unstable_by_key(|rule| std::ptr::from_ref(*rule));
        offered.dedup_by_key(|rule| std::ptr::from_ref(*rule));
        let mut changed = false;
        for rule in offered {
            changed |= self.apply(egraph, rule, egraph.find(class));
        }
        changed
    }

    /// Adds the matches of one rule at one class, as far as the limits allow.
    fn apply(&mut self, egraph: &mut EGraph, rule: &IndexedRewrite, class: Id) -> bool {
        let searcher = &rule.rewrite.searcher;
        let Some(mut found) = searcher.search_eclass_with_limit(egraph, class, MOST_MATCHES) else {
            return false;
        };
        let id = rule.id as usize;
        let has_room = self.allowances[id] > 0 && View(egraph).members(class).len() < MOST_MEMBERS;
        let parked = std::mem::take(State::of_mut(egraph).parked.get_mut());
        found.substs.retain(|subst| {
            let proposal = parked[Proposal::number(subst)].as_ref();
            proposal.is_some_and(|proposal| {
                self.is_safe(View(egraph), proposal) && self.admits(egraph, proposal, has_room)
            })
        });
        *State::of_mut(egraph).parked.get_mut() = parked;

        let (first_node, first_application) =
            (egraph.nodes().len(), egraph.analysis.applications.len());
        let changed = !rule.rewrite.apply(egraph, &[found]).is_empty();
        pruning::note_absorbed(egraph, self.prices, first_application);
        let added = &egraph.nodes()[first_node..];
        let weight = added.iter().map(|node| 1 + node.children.len() / 16).sum();
        self.tallies[id].nodes += added.len();
        self.allowances[id] = self.allowances[id].saturating_sub(weight);
        changed
    }

    /// Whether a proposal takes the care that its roots need, or there is no way round it.
    fn is_safe(&mut self, view: View, proposal: &Proposal) -> bool {
        let neglected = proposal.neglects(view);
        let is_lacking = |&call: &Id| {
            view.op(call)
                .is_some_and(|(op, _)| self.prices.target.lacks(op))
        };
        let is_needed = neglected != Care::NONE && proposal.matched.iter().any(is_lacking);
        let is_near_step = neglected.meets(Care::STEP);
        let is_safe = neglected == Care::NONE || is_needed || proposal.is_forced && !is_near_step;
        let tally = &mut self.tallies[proposal.rule as usize];
        tally.was_held_back |= !is_safe;
        tally.was_let_through |= is_needed && is_near_step;
        is_safe
    }

    /// Whether a proposal is within the limits. The root of a forced one may not remain either way.
    fn admits(&mut self, egraph: &mut EGraph, proposal: &Proposal, has_room: bool) -> bool {
        let adds = |(.., term): &(Id, Id, Term)| matches!(term, Term::Result(..));
        let is_within = has_room && proposal.generation(View(egraph)) < self.limits.generations
            || !proposal.replacements.iter().any(adds);
        if !is_within && proposal.is_forced {
            egraph.analysis.notes_mut(proposal.matched[0]).forbidden_by = Some(proposal.rule);
        }
        let tally = &mut self.tallies[proposal.rule as usize];
        tally.matches += 1;
        tally.was_stopped |= !is_within;
        is_within
    }
}

/// Egg times each rebuild for its log, by a clock whose calibration spins for up to 200 ms.
fn rebuild(egraph: &mut EGraph) {
    quanta::with_clock(&quanta::Clock::mock().0, || egraph.rebuild());
}

/// The classes, in order, that have not been searched since a change within `depth` below them.
fn stale_classes(egraph: &mut EGraph, depth: usize) -> Vec<Id> {
    let touched = std::mem::take(egraph.analysis.touched.get_mut());
    let view = View(egraph);
    let mut changed_at = vec![0; egraph.nodes().len()];
    let mut level: Vec<_> = touched
        .iter()
        .map(|&node| (node, view.notes(node).touched.get()))
        .collect();
    let mut stale = Vec::new();
    for distance in 0..depth {
        let mut above = Vec::new();
        // The latest change comes first, so that each class's readers are listed once.
        level.sort_unstable_by_key(|&(_, time)| time);
        while let Some((node, time)) = level.pop() {
            let class = view.find(node);
            if changed_at[usize::from(class)] >= time
                || view.is_constant(class) && distance == 0 && view.members(class).len() == 1
            {
                continue;
            }
            changed_at[usize::from(class)] = time;
            if egraph[class].data.searched <= time && view.producers(class).next().is_some() {
                stale.push(view.members(class)[0]);
            }
            for reader in view.readers(class) {
                // Lists and results are no operators, and so add no depth.
                let is_operator = matches!(view.node(reader).head, Head::Call { .. });
                if is_operator { &mut above } else { &mut level }.push((reader, time));
            }
        }
        level = above;
    }
    stale.sort_unstable();
    stale.dedup();
    stale
}
