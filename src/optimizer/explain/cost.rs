//! Why a right side that was on offer was not chosen.

use egg::Id;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Inquiry, Outcome, Progress, Search, Verdict};
use crate::egraph::{Application, Head, Term};
use crate::extract::{Group, Prices};
use crate::report::Amount;
use crate::rules::WrittenLine;
use crate::saturate::Proposal;

/// What needs a matched call besides the match.
enum Need {
    Output,
    Reader(Id),
}

impl<'a> Search<'a, '_> {
    /// The groups that the result holds whole, under each of their calls.
    pub(super) fn groups(&self) -> FxHashMap<Id, Vec<(&'a WrittenLine, Group)>> {
        let (view, selection) = (self.prices.view, &self.extraction.selection);
        let mut groups = FxHashMap::<_, Vec<_>>::default();
        let ending_in = |&call: &Id| self.costs.fused(self.prices, call);
        for (line, group) in selection.nodes.iter().flat_map(ending_in) {
            if group
                .iter()
                .all(|&call| selection.chosen(view, call) == Some(call))
            {
                for &call in &group {
                    groups.entry(call).or_default().push((line, group.clone()));
                }
            }
        }
        groups
    }
}

impl Inquiry<'_, '_> {
    /// The cost of each side, and what else counted against the right one.
    pub(super) fn compare_costs(&self, proposal: &Proposal, application: &Application) -> Outcome {
        let (prices, extraction) = (self.search.prices, self.search.extraction);
        let matched = IndexSet::<Id>::from_iter(proposal.matched.iter().copied());
        let paid = |&node: &Id| match self.is_chosen(node) {
            true => extraction.cost_of(node),
            false => prices.of(node),
        };
        let left = total(matched.iter().map(paid));
        let apart = total(matched.iter().map(|&node| prices.of(node)));
        let right = total(application.added.clone().map(|node| prices.of(node.into())));
        let fused = if left < apart {
            ", as the target fuses it,"
        } else {
            ""
        };
        let costs = format!(
            "the left side costs {}{fused} and the right side {}",
            Amount(left),
            Amount(right)
        );
        let mut lost = self.at_right(Verdict::Cost, costs, Progress::Weighed);

        let mut roots = proposal.replacements.iter().map(|(_, root, _)| *root);
        if !roots.all(|root| self.is_chosen(root)) {
            lost.reason += ", but another rewrite was as cheap";
            return lost;
        }
        let shared = matched.iter().find_map(|&call| {
            let (op, _) = self.view.op(call)?;
            Some((call, op, self.need_of(call, proposal)?))
        });
        if right < apart
            && let Some((line, at_stake)) = self.broken_group(&matched)
            // A call that remains is reason enough, unless the group is too.
            && (shared.is_none() || right.saturating_add(at_stake) >= left)
        {
            lost.fuses = Some(line.clone());
            if right < left && at_stake > 0 {
                lost.reason += &format!(
                    ", while the calls fused with it would cost {} more",
                    Amount(at_stake)
                );
            }
        }
        match shared {
            Some((_, op, Need::Output)) => {
                lost.reason += &format!(", but the matched {op} is an output and would remain");
            }
            Some((call, _, Need::Reader(reader))) => lost.shared = Some((call, reader)),
            None => {}
        }
        lost
    }

    /// Of the groups that have a call of the match, the line of the one that saves most, and what
    /// its calls outside the match save.
    fn broken_group(&self, matched: &IndexSet<Id>) -> Option<(&WrittenLine, u64)> {
        let prices = self.search.prices;
        let saving = |group: &Group, counts: &dyn Fn(&Id) -> bool| {
            let passengers = prices.passengers(group.clone()).into_iter().filter(counts);
            total(passengers.map(|call| Prices::saving(prices.of(call))))
        };
        let groups = matched.iter().filter_map(|call| self.groups.get(call));
        let (line, group) = groups
            .flatten()
            .max_by_key(|(_, group)| saving(group, &|_| true))?;
        Some((line, saving(group, &|call| !matched.contains(call))))
    }

    pub(super) fn is_chosen(&self, node: Id) -> bool {
        self.search.extraction.selection.chosen(self.view, node) == Some(node)
    }

    /// What would keep a matched call in the result, if the right side took the roots' place.
    fn need_of(&self, call: Id, proposal: &Proposal) -> Option<Need> {
        if !self.is_chosen(call) || self.is_root(call, proposal) {
            return None;
        }
        let mut pending = vec![call];
        while let Some(node) = pending.pop() {
            if self.outputs.contains(&self.view.find(node)) {
                return Some(Need::Output);
            }
            for reader in self.chosen_readers(node) {
                match self.view.node(reader).head {
                    Head::Result(_) => pending.push(reader),
                    Head::List => {
                        let mut readers = self.chosen_readers(reader);
                        if let Some(reader) = readers.find(|&own| self.outlasts(own, proposal)) {
                            return Some(Need::Reader(reader));
                        }
                    }
                    _ if self.outlasts(reader, proposal) => return Some(Need::Reader(reader)),
                    _ => {}
                }
            }
        }
        None
    }

    /// Whether a chosen node is outside the match, and leads to an output or to an operand of the
    /// right side by some way that avoids the roots. If not, it would go with them.
    fn outlasts(&self, node: Id, proposal: &Proposal) -> bool {
        if proposal.matched.contains(&node) {
            return false;
        }
        let (view, calls) = (self.view, proposal.calls());
        let operands = calls.iter().flat_map(|staged| staged.call.operands());
        let terms = operands.chain(proposal.replacements.iter().map(|(.., term)| term));
        let read: FxHashSet<_> = terms
            .filter_map(|term| match term {
                Term::Class(class) => Some(view.find(*class)),
                _ => None,
            })
            .collect();
        let (mut pending, mut seen) = (vec![node], FxHashSet::default());
        while let Some(class) = pending.pop().map(|node| view.find(node)) {
            if seen.insert(class) && !self.is_root(class, proposal) {
                if self.outputs.contains(&class) || read.contains(&class) {
                    return true;
                }
                pending.extend(self.chosen_readers(class));
            }
        }
        false
    }

    fn is_root(&self, class: Id, proposal: &Proposal) -> bool {
        let roots = proposal.replacements.iter();
        let mut classes = roots.flat_map(|&(result, call, _)| [result, call]);
        classes.any(|root| self.view.find(root) == self.view.find(class))
    }

    /// The nodes of the result that read a class.
    fn chosen_readers(&self, class: Id) -> impl Iterator<Item = Id> {
        let (view, selection) = (self.view, &self.search.extraction.selection);
        let chosen = (view.readers(class)).filter_map(move |reader| selection.chosen(view, reader));
        chosen
            .filter(move |&node| (view.reads(node)).any(|read| view.find(read) == view.find(class)))
    }
}

fn total(costs: impl Iterator<Item = u64>) -> u64 {
    costs.fold(0, u64::saturating_add)
}
