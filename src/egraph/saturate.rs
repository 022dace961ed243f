//! Applying rules until none adds anything, or a limit is reached.
//!
//! Egg's `Runner` searches every class with every rule in each iteration, and a change travels one
//! operator an iteration. Here a sweep visits the classes in the block's order and applies each
//! match at once, so a transpose crosses any number of operators in one sweep, and later sweeps
//! revisit only what lies near a change. Limits are counts, so results repeat exactly.

use egg::{Id, PatternAst, Rewrite, SearchMatches, Subst, Symbol, Var};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::analysis::MOST_MEMBERS;
use super::{Analysis, EGraph, ENode, Head, Insert, Term, View};
use crate::ops::Op;

/// The most matches of one rule that one visit to a class takes.
const MOST_MATCHES: usize = 16;

/// A rewrite, with what the sweep needs to know of its left side.
pub struct Rule {
    pub rewrite: Rewrite<ENode, Analysis>,
    /// Names the rule in notes, tallies and changes.
    pub id: u32,
    /// The operators that its first root can match.
    pub roots: Vec<Op>,
    pub reach: Reach,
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
            ..self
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
}

/// A match whose right side is ready to be added.
pub struct Proposal {
    pub rule: u32,
    /// The calls that the left side matched, its first root first.
    pub matched: SmallVec<[Id; 4]>,
    /// Each root's class and call, and what replaces it.
    pub replacements: Vec<(Id, Id, Term)>,
    /// Whether the roots may not remain.
    pub is_forced: bool,
    /// Whether it makes several operators one that the same rule could match again.
    pub shortens: bool,
}

/// What is remembered of a proposal once it has been added.
pub struct Application {
    pub rule: u32,
    pub matched: SmallVec<[Id; 4]>,
    /// The first node that it added, and the one after its last.
    pub added: std::ops::Range<usize>,
    /// Whether it showed that two classes which both existed are equal.
    pub is_merge: bool,
}

impl Proposal {
    /// Hands proposals to [`AddProposal`]. A `Subst` can hold only e-classes, while a match binds
    /// lists and attributes too, so the proposals wait in the analysis and each `Subst` has a number.
    pub fn park<'a>(
        egraph: &EGraph,
        class: Id,
        proposals: Vec<Self>,
    ) -> Option<SearchMatches<'a, ENode>> {
        let mut parked = egraph.analysis.proposals.borrow_mut();
        let ticket = |number: usize| {
            let mut subst = Subst::default();
            subst.insert(Self::variable(), number.into());
            subst
        };
        let substs: Vec<_> = (0..proposals.len()).map(ticket).collect();
        *parked = proposals.into_iter().map(Some).collect();
        (!substs.is_empty()).then_some(SearchMatches {
            eclass: class,
            substs,
            ast: None,
        })
    }

    pub fn variable() -> Var {
        Var::from_u32(0)
    }
}

/// Adds a proposal's right side, and merges each result with the root that it replaces.
pub struct AddProposal;

impl egg::Applier<ENode, Analysis> for AddProposal {
    fn apply_one(
        &self,
        egraph: &mut EGraph,
        _: Id,
        subst: &Subst,
        _: Option<&PatternAst<ENode>>,
        _: Symbol,
    ) -> Vec<Id> {
        let number = usize::from(subst[Proposal::variable()]);
        let Some(proposal) = egraph.analysis.proposals.get_mut()[number].take() else {
            return Vec::new();
        };
        let generation = View(egraph).notes(proposal.matched[0]).generation + 1;
        let (first_new, application) = (
            egraph.nodes().len(),
            egraph.analysis.applications.len() as u32,
        );
        let (mut changed, mut is_merge) = (Vec::new(), false);
        for (class, root, term) in &proposal.replacements {
            let replacement = egraph.insert(term);
            let is_operand = matches!(term, Term::Class(_));
            let tuple = View(egraph)
                .node(replacement)
                .children
                .first()
                .filter(|_| matches!(View(egraph).node(replacement).head, Head::Result(_)));
            let is_itself = !is_operand
                && View(egraph).are_congruent(*root, tuple.copied().unwrap_or(replacement));
            let notes = egraph.analysis.notes_mut(*root);
            notes.is_redundant |= is_operand && proposal.replacements.len() == 1;
            notes.forbidden_by = notes
                .forbidden_by
                .or((proposal.is_forced && !is_itself).then_some(proposal.rule));
            notes.shortened_by = notes
                .shortened_by
                .or((proposal.shortens && !is_itself).then_some(proposal.rule));
            if egraph.union(*class, replacement) {
                changed.push(*class);
                is_merge |= usize::from(replacement) < first_new;
            }
        }
        for notes in &mut egraph.analysis.notes[first_new..] {
            (notes.made_by, notes.generation) = (Some(application), generation);
        }
        if !changed.is_empty() || egraph.nodes().len() > first_new {
            let Proposal { rule, matched, .. } = proposal;
            let added = first_new..egraph.nodes().len();
            egraph.analysis.applications.push(Application {
                rule,
                matched,
                added,
                is_merge,
            });
        }
        changed
    }

    fn vars(&self) -> Vec<Var> {
        vec![Proposal::variable()]
    }
}

/// Grows the e-graph, adding what each rule did to `tallies[rule.id]`.
pub fn saturate(egraph: &mut EGraph, rules: &[&Rule], limits: Limits, tallies: &mut [Tally]) {
    let (mut local, mut joint) = (ByOp::default(), ByOp::default());
    let mut depth = 1;
    for &rule in rules {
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
        limits,
        allowances: vec![allowance; tallies.len()],
        tallies,
    };
    let mut classes: Vec<Id> = (0..egraph.nodes().len()).map(Id::from).collect();
    let mut joint_since = 0;
    egraph.analysis.touched.get_mut().clear();
    for _ in 0..limits.sweeps {
        for class in classes {
            sweep.settle(egraph, &local, class);
        }
        egraph.rebuild();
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
            egraph.rebuild();
        }
        classes = stale_classes(egraph, depth);
        if classes.is_empty() {
            break;
        }
    }
}

type ByOp<'r> = FxHashMap<&'r Op, Vec<&'r Rule>>;

struct Sweep<'t> {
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
        if view.is_constant(class) && egraph.analysis.folds {
            return false;
        }
        let ops = view
            .producers(class)
            .filter_map(|(call, _)| rules.get(view.op(call)?.0));
        let mut rules: SmallVec<[&Rule; 32]> = ops.flatten().copied().collect();
        // The rules lie in one list, so their addresses give that list's order.
        rules.sort_unstable_by_key(|rule| std::ptr::from_ref(*rule));
        rules.dedup_by_key(|rule| std::ptr::from_ref(*rule));
        let mut changed = false;
        for rule in rules {
            let class = egraph.find(class);
            let Some(mut found) =
                rule.rewrite
                    .searcher
                    .search_eclass_with_limit(egraph, class, MOST_MATCHES)
            else {
                continue;
            };
            let (tally, allowance) = (
                &mut self.tallies[rule.id as usize],
                &mut self.allowances[rule.id as usize],
            );
            let matches = found.substs.len();
            let has_room = *allowance > 0 && View(egraph).members(class).len() < MOST_MEMBERS;
            let mut parked = std::mem::take(egraph.analysis.proposals.get_mut());
            for proposal in &mut parked {
                proposal.take_if(|proposal| {
                    let adds_nothing = proposal
                        .replacements
                        .iter()
                        .all(|(.., term)| !matches!(term, Term::Result(..)));
                    let generation = View(egraph).notes(proposal.matched[0]).generation;
                    let is_stopped =
                        !adds_nothing && (!has_room || generation >= self.limits.generations);
                    if is_stopped && proposal.is_forced {
                        egraph.analysis.notes_mut(proposal.matched[0]).forbidden_by = Some(rule.id);
                    }
                    is_stopped
                });
            }
            found
                .substs
                .retain(|subst| parked[usize::from(subst[Proposal::variable()])].is_some());
            *egraph.analysis.proposals.get_mut() = parked;
            tally.matches += matches;
            tally.was_stopped |= found.substs.len() < matches;

            let first_new = egraph.nodes().len();
            changed |= !rule.rewrite.apply(egraph, &[found]).is_empty();
            let added = &egraph.nodes()[first_new..];
            tally.nodes += added.len();
            *allowance = allowance
                .saturating_sub(added.iter().map(|node| 1 + node.children.len() / 16).sum());
        }
        changed
    }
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
