//! Why saturation added nothing for a match that holds.

use egg::Id;

use super::{Inquiry, Outcome, Progress, Verdict};
use crate::egraph::Term;
use crate::limits::Limit;
use crate::saturate::{Proposal, Pruned};

impl Inquiry<'_, '_> {
    pub(super) fn why_not_added(&self, proposal: &Proposal) -> Outcome {
        let limited = |limit: Limit, progress| {
            let name = limit.name();
            let reason = format!("the search reached its limit on {name}, which `--effort` raises");
            self.at_root(Verdict::Limit, reason, progress)
        };
        if let Some(outcome) = self.already_there(proposal) {
            outcome
        } else if let Some(reason) = self.why_pruned(proposal) {
            self.at_root(Verdict::Pruned, reason, Progress::Withheld)
        } else if let Some(limit) = self.limit_at(proposal) {
            limited(limit, Progress::Withheld)
        } else if self.search.state.is_none() {
            limited(Limit::Rounds, Progress::Unsearched)
        } else {
            let reason = "the match came about too far from any change to be searched for again";
            self.at_root(Verdict::Pruned, reason, Progress::Unsearched)
        }
    }

    /// The outcome if each root had the form that the right side gives it.
    fn already_there(&self, proposal: &Proposal) -> Option<Outcome> {
        let view = self.view;
        let find = |(class, _, term): &(Id, Id, Term)| {
            (term.lookup(view)).filter(|&node| view.find(node) == view.find(*class))
        };
        let nodes: Vec<_> = (proposal.replacements.iter().map(find)).collect::<Option<_>>()?;
        let is_operand = matches!(proposal.replacements[0].2, Term::Class(_));
        let reason = match view.application(nodes[0]).filter(|_| !is_operand) {
            Some(own) if own.rule == self.id => return Some(self.compare_costs(proposal, own)),
            Some(other) => {
                let name = &self.search.rules[other.rule as usize].name;
                match self.is_chosen(nodes[0]) {
                    true => format!("the rule `{name}` gave the same right side first"),
                    false => {
                        format!("the rule `{name}` gave the same right side first, which lost")
                    }
                }
            }
            None if is_operand => "the two sides were known to be equal already".to_owned(),
            None => "the right side is what the graph has already".to_owned(),
        };
        Some(self.at_right(Verdict::Cost, reason, Progress::Withheld))
    }

    fn why_pruned(&self, proposal: &Proposal) -> Option<String> {
        let (view, state, root) = (self.view, self.search.state?, proposal.matched[0]);
        let pruning = self.rule.pruning(self.program);
        proposal.matched.iter().find_map(|&call| {
            let (op, _) = view.op(call)?;
            let root = Some(root).filter(|&root| root != call);
            let pruned = (pruning.as_ref()).and_then(|own| state.why_pruned(view, own, call, root));
            Some(match pruned {
                Some(Pruned::Absorbed) => {
                    format!("the matched {op} has been merged with its operand at no cost")
                }
                Some(Pruned::Detour) => {
                    format!("it would only lead back to what the matched {op} was made from")
                }
                Some(Pruned::Redundant) => format!("the matched {op} has been shown to be needless"),
                Some(Pruned::DeadEnd) => format!(
                    "the matched {op} reads a call that the target avoids, or takes more arithmetic than what it was made from"
                ),
                Some(Pruned::TooWide) => {
                    format!("the matched {op} has too many operands to copy them at each link of a chain")
                }
                None if state.is_shortened(call, self.id) => {
                    format!("the rule has made a shorter form of the matched {op}, and looks at that")
                }
                None => return None,
            })
        })
    }

    fn limit_at(&self, proposal: &Proposal) -> Option<Limit> {
        let view = self.view;
        let roots = proposal.replacements.iter().map(|(class, ..)| class);
        let classes = Vec::from_iter(roots.chain(&proposal.matched).map(|&own| view.find(own)));
        let reached = view.0.analysis.reached.borrow();
        let here = reached
            .iter()
            .filter(|own| classes.contains(&view.find(own.1)));
        // These turn down a match that was found. The others may have cut another rule short.
        let is_sure =
            |own: &Limit| matches!(own, Limit::Forms | Limit::Generations | Limit::Growth);
        here.map(|(limit, _)| *limit).max_by_key(is_sure)
    }
}
