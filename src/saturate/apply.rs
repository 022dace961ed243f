//! The applier of every rewrite: how a proposal joins the e-graph.

use egg::{Id, PatternAst, SearchMatches, Subst, Symbol, Var};
use smallvec::SmallVec;

use super::guard;
use super::proposal::Proposal;
use super::state::State;
use crate::egraph::{Analysis, Application, EGraph, ENode, Head, Insert, Term, View};
use crate::ops::Care;

impl Proposal {
    /// Hands proposals to [`AddProposal`]. A `Subst` can hold only e-classes, while a match binds
    /// lists and attributes too, so the proposals wait in the [`State`] and each `Subst` has a number.
    pub fn park<'a>(
        egraph: &EGraph,
        class: Id,
        proposals: Vec<Self>,
    ) -> Option<SearchMatches<'a, ENode>> {
        if proposals.is_empty() {
            return None;
        }
        let mut parked = State::of(View(egraph))?.parked.borrow_mut();
        let ticket = |number: usize| {
            let mut subst = Subst::default();
            subst.insert(Self::variable(), number.into());
            subst
        };
        let substs: Vec<_> = (0..proposals.len()).map(ticket).collect();
        *parked = proposals.into_iter().map(Some).collect();
        Some(SearchMatches {
            eclass: class,
            substs,
            ast: None,
        })
    }

    pub fn variable() -> Var {
        Var::from_u32(0)
    }

    /// Where the proposal behind a `Subst` is parked.
    pub(super) fn number(subst: &Subst) -> usize {
        subst[Self::variable()].into()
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
        let number = Proposal::number(subst);
        let Some(proposal) = State::of_mut(egraph).parked.get_mut()[number].take() else {
            return Vec::new();
        };
        let generation = proposal.generation(View(egraph)) + 1;
        let (first_new, application) = (
            egraph.nodes().len(),
            egraph.analysis.applications.len() as u32,
        );
        let (mut changed, mut is_merge, mut top) = (Vec::new(), false, None);
        let mut equated = SmallVec::new();
        let terms = proposal.replacements.iter().map(|(.., term)| term);
        let inserted: SmallVec<[_; 2]> = terms.map(|term| egraph.insert(term)).collect();
        guard::protect(egraph, &proposal);
        if proposal.is_requested {
            for call in proposal
                .calls()
                .iter()
                .filter_map(|staged| staged.node.get())
            {
                egraph.analysis.notes_mut(call).is_requested = true;
            }
        }
        for ((class, root, term), replacement) in proposal.replacements.iter().zip(inserted) {
            // A value that needs care must not gain a form which is only nearly equal to it.
            let care = |class: Id| View(egraph).class(class).care & Care::ROUNDING;
            let is_operand = matches!(term, Term::Class(_));
            if proposal.may_round && !is_operand && !care(*class).contains(care(replacement)) {
                continue;
            }
            let tuple = View(egraph)
                .node(replacement)
                .children
                .first()
                .filter(|_| matches!(View(egraph).node(replacement).head, Head::Result(_)));
            let is_itself = !is_operand
                && View(egraph).are_congruent(*root, tuple.copied().unwrap_or(replacement));
            if matches!(term, Term::Result(..)) && !is_itself {
                top = top.or(Some(tuple.copied().unwrap_or(replacement)));
            }
            let notes = egraph.analysis.notes_mut(*root);
            notes.is_redundant |= is_operand && proposal.replacements.len() == 1;
            notes.forbidden_by = notes
                .forbidden_by
                .or((proposal.is_forced && !is_itself).then_some(proposal.rule));
            if proposal.shortens && !is_itself {
                let marks = State::of_mut(egraph).marks_mut(*root);
                marks.shortened_by.get_or_insert(proposal.rule);
            }
            let is_tuple = egraph.find(*root) != egraph.find(*class);
            equated.push((if is_tuple { *class } else { *root }, replacement));
            if egraph.union(*class, replacement) {
                changed.push(*class);
                is_merge |= usize::from(replacement) < first_new;
            }
        }
        for notes in &mut egraph.analysis.notes[first_new..] {
            notes.made_by = Some(application);
        }
        if !changed.is_empty() || egraph.nodes().len() > first_new {
            let Proposal { rule, matched, .. } = proposal;
            let added = first_new..egraph.nodes().len();
            let ancestor = View(egraph).ancestor(matched[0]);
            egraph.analysis.applications.push(Application {
                ancestor,
                rule,
                matched,
                equated,
                added,
                generation,
                is_merge,
                shorter: top.filter(|_| proposal.shortens),
                top,
            });
        }
        changed
    }

    fn vars(&self) -> Vec<Var> {
        vec![Proposal::variable()]
    }
}
