//! Visiting classes, and adding the matches that are safe and within the limits.

use egg::Id;

use super::index::{IndexedRewrite, Offer, RuleIndex};
use super::lowering::{self, Lowering, Pass};
use super::proposal::Proposal;
use super::pruning;
use super::state::State;
use crate::egraph::{EGraph, Insert, Term, View};
use crate::extract::{Costs, PriceList};
use crate::limits::Limit;
use crate::ops::Care;

/// A block counts as this many nodes larger, so that a rule has room to work in a small one.
const HEAD_START: usize = 500;

/// What one rule did.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub matches: usize,
    pub nodes: usize,
    /// Whether a match was passed over for the sake of a later step or pole.
    pub was_held_back: bool,
    /// Whether a match that may round was taken before a step, as the target lacks its root.
    pub was_let_through: bool,
}

pub struct Sweep<'t, 'r> {
    pub rules: &'t mut RuleIndex<'r>,
    prices: &'t PriceList,
    target: &'t dyn Costs,
    /// The nodes that each rule may still add. Each has its own, so none starves another.
    allowances: Vec<usize>,
    tallies: &'t mut [Tally],
    pending: Vec<Id>,
    /// How many nodes there were before the current visit.
    first_new: usize,
}

impl<'t, 'r> Sweep<'t, 'r> {
    pub fn new(
        view: View,
        rules: &'t mut RuleIndex<'r>,
        (prices, target): (&'t PriceList, &'t dyn Costs),
        tallies: &'t mut [Tally],
    ) -> Self {
        rules.load_for(view, 0);
        let allowance =
            (view.allows(Limit::Growth)).saturating_mul(view.0.nodes().len() + HEAD_START);
        Self {
            rules,
            prices,
            target,
            allowances: vec![allowance; tallies.len()],
            tallies,
            pending: Vec::new(),
            first_new: 0,
        }
    }

    /// Visits a class, then whatever that adds, operands first, until nothing more is added.
    pub fn settle(&mut self, egraph: &mut EGraph, class: Id) {
        self.pending.push(class);
        while let Some(class) = self.pending.pop() {
            if View(egraph).is_cancelled() || View(egraph).producers(class).next().is_none() {
                continue;
            }
            let analysis = &mut egraph.analysis;
            analysis.clock += 1;
            let (now, first_new) = (analysis.clock, egraph.nodes().len());
            egraph.analysis.since = std::mem::replace(&mut egraph.class_mut(class).searched, now);
            if !is_folded(View(egraph), class)
                && self.visit(egraph, self.rules.local_at(View(egraph), class), class)
            {
                self.pending.push(class);
                let added = (first_new..egraph.nodes().len()).rev().map(Id::from);
                self.pending
                    .extend(added.filter(|&node| egraph.find(node) != egraph.find(class)));
            }
        }
    }

    /// Offers every class to the rules that have several roots.
    pub fn visit_jointly(&mut self, egraph: &mut EGraph) {
        if !self.rules.has_joint_rules() {
            return;
        }
        for class in (0..egraph.nodes().len()).map(Id::from) {
            let view = View(egraph);
            if view.members(class)[0] == class && !is_folded(view, class) {
                self.visit(egraph, self.rules.joint_at(view, class), class);
            }
        }
    }

    /// Applies the rules that match at a class, and says whether any changed the e-graph.
    fn visit(&mut self, egraph: &mut EGraph, rules: Offer, class: Id) -> bool {
        self.first_new = egraph.nodes().len();
        let mut changed = false;
        for rule in &rules {
            changed |= self.apply(egraph, rule, egraph.find(class), Pass::Direct);
        }
        for rule in rules.iter().filter(|rule| rule.is_lowering) {
            changed |= self.apply(egraph, rule, egraph.find(class), Pass::Roundabout);
        }
        lowering::note_needless(egraph, self.target, self.first_new);
        changed
    }

    fn lowering<'a>(&'a self, rule: &'a IndexedRewrite, pass: Pass) -> Lowering<'a, 'r> {
        Lowering {
            target: self.target,
            rules: self.rules,
            rule,
            pass,
            first_new: self.first_new,
        }
    }

    /// Adds the matches of one rule at one class, as far as the limits allow.
    fn apply(&mut self, egraph: &mut EGraph, rule: &IndexedRewrite, class: Id, pass: Pass) -> bool {
        let view = View(egraph);
        if view.is_cancelled() {
            return false;
        }
        let is_root =
            |&(call, _): &(Id, usize)| view.op(call).is_some_and(|(op, _)| rule.roots.contains(op));
        let mut roots = view.producers(class).filter(is_root);
        // The target looks at all the results of a call, so for the later ones it waits for a match.
        let may_be_tried = |(root, result): (Id, usize)| {
            result > 0 || self.lowering(rule, pass).is_tried(view, root)
        };
        if rule.is_lowering && !roots.any(may_be_tried) {
            return false;
        }
        drop(roots);
        let (searcher, most) = (&rule.rewrite.searcher, View(egraph).allows(Limit::Matches));
        let Some(mut found) = searcher.search_eclass_with_limit(egraph, class, most) else {
            return false;
        };
        if found.substs.len() == most {
            View(egraph).note_limit(Limit::Matches, class);
        }
        let parked = State::of_mut(egraph).parked.take();
        let (mut lowered, mut offered) = (Vec::new(), Vec::new());
        found.substs.retain(|subst| {
            let Some(proposal) = parked[Proposal::number(subst)].as_ref() else {
                return false;
            };
            let is_taken = self.lowering(rule, pass).takes(View(egraph), proposal)
                && self.is_safe(View(egraph), proposal, rule)
                && self.admits(egraph, proposal, class);
            let root = proposal.matched[0];
            let is_whole = || proposal.replacements.len() >= View(egraph).results(root).count();
            if is_taken && self.target.lacks(View(egraph), root) && is_whole() {
                lowered.push((root, proposal.calls()));
            } else if is_taken && rule.is_lowering {
                offered.extend(proposal.calls());
            }
            is_taken
        });
        State::of_mut(egraph).parked.replace(parked);

        let (first_node, first_application) =
            (egraph.nodes().len(), egraph.analysis.applications.len());
        let changed = !rule.rewrite.apply(egraph, &[found]).is_empty();
        for replaced in lowered {
            lowering::note_lowered(egraph, self.target, rule, replaced);
        }
        lowering::admit_work_on_constants(egraph, &offered);
        lowering::count_detours(egraph, self.target, rule, pass, first_node);
        pruning::note_absorbed(egraph, self.prices, self.target, first_application);
        pruning::note_dead_ends(egraph, self.target, first_node);
        self.rules.load_for(View(egraph), first_node);
        let (id, added) = (rule.id as usize, &egraph.nodes()[first_node..]);
        let weight = added.iter().map(|node| 1 + node.children.len() / 16).sum();
        self.tallies[id].nodes += added.len();
        self.allowances[id] = self.allowances[id].saturating_sub(weight);
        changed
    }

    /// Whether a proposal takes the care that its roots need, or there is no way round it.
    fn is_safe(&mut self, view: View, proposal: &Proposal, rule: &IndexedRewrite) -> bool {
        let neglected = proposal.neglects(view);
        let is_lowered =
            |&call: &Id| lowering::is_only_way(view, self.target, rule, proposal, call);
        let is_needed = neglected != Care::NONE && proposal.matched.iter().any(is_lowered);
        let is_near_step = neglected.meets(Care::STEP);
        let is_safe = neglected == Care::NONE || is_needed || proposal.is_forced && !is_near_step;
        let tally = &mut self.tallies[proposal.rule as usize];
        tally.was_held_back |= !is_safe;
        tally.was_let_through |= is_needed && is_near_step;
        is_safe
    }

    /// Whether a proposal is within the limits. The root of a forced one may not remain either way.
    fn admits(&mut self, egraph: &mut EGraph, proposal: &Proposal, class: Id) -> bool {
        let (view, root) = (View(egraph), proposal.matched[0]);
        self.tallies[proposal.rule as usize].matches += 1;
        let adds = |(.., term): &(Id, Id, Term)| matches!(term, Term::Result(..));
        let is_reached = |limit: Limit, count: usize| count >= view.allows(limit);
        let limit = match () {
            _ if !proposal.replacements.iter().any(adds) => return true,
            _ if self.allowances[proposal.rule as usize] == 0 => Limit::Growth,
            _ if is_reached(Limit::Forms, view.members(class).len()) => Limit::Forms,
            _ if is_reached(Limit::Generations, proposal.generation(view)) => Limit::Generations,
            _ => return true,
        };
        view.note_limit(limit, root);
        if proposal.is_forced {
            egraph.analysis.notes_mut(root).forbidden_by = Some(proposal.rule);
        }
        false
    }
}

/// Whether the class is a constant, of which no rule could make anything better.
fn is_folded(view: View, class: Id) -> bool {
    view.is_storable(class) && view.0.analysis.folds
}
