//! Applying rules until none adds anything, or a limit is reached.
//!
//! Egg's `Runner` searches every class with every rule in each iteration, and a change travels one
//! operator an iteration. Here a sweep visits the classes in the block's order and applies each
//! match at once, so a transpose crosses any number of operators in one sweep, and later sweeps
//! revisit only what lies near a change.

mod apply;
mod guard;
mod index;
mod lowering;
mod proposal;
mod pruning;
mod revisit;
mod state;
mod sweep;

use egg::Id;

pub use self::apply::AddProposal;
pub use self::index::{IndexedRewrite, Reach, RuleIndex, Unloaded};
pub use self::proposal::Proposal;
pub use self::pruning::{Pruned, Pruning};
pub use self::revisit::Searched;
pub use self::state::{Instance, State};
use self::sweep::Sweep;
pub use self::sweep::Tally;
use crate::egraph::{EGraph, View};
use crate::extract::{Costs, PriceList};
use crate::limits::Limit;

/// Grows the e-graph, adding what each rule did to `tallies[rule.id]`. Gives the state, which
/// knows what was passed over.
pub fn saturate(
    egraph: &mut EGraph,
    rules: &mut RuleIndex,
    prices: (&PriceList, &dyn Costs),
    tallies: &mut [Tally],
) -> State {
    State::of_mut(egraph);
    egraph.analysis.touched.get_mut().clear();
    let mut sweep = Sweep::new(View(egraph), rules, prices, tallies);
    let mut classes: Vec<Id> = (0..egraph.nodes().len()).map(Id::from).collect();
    let mut joint_since = 0;
    for _ in 0..View(egraph).allows(Limit::Sweeps) {
        for class in classes {
            sweep.settle(egraph, class);
        }
        rebuild(egraph);
        egraph.analysis.clock += 1;
        egraph.analysis.since = std::mem::replace(&mut joint_since, egraph.analysis.clock);
        sweep.visit_jointly(egraph);
        rebuild(egraph);
        classes = revisit::stale_classes(egraph, sweep.rules.depth);
        if classes.is_empty() || View(egraph).is_cancelled() {
            break;
        }
    }
    for class in classes {
        View(egraph).note_limit(Limit::Sweeps, class);
    }
    State::take(egraph)
}

/// Whether a rule over siblings would propose anything, if it were on offer.
pub fn has_siblings(egraph: &mut EGraph, rules: &mut RuleIndex) -> bool {
    State::of_mut(egraph);
    egraph.analysis.since = 0;
    rules.offers_siblings = true;
    let (egraph, mut calls) = (&*egraph, (0..egraph.nodes().len()).map(Id::from));
    rules.has_joint_rules()
        && calls.any(|call| {
            let offered = rules.joint_at(View(egraph), call);
            let mut own = offered.iter().filter(|rule| rule.reach == Reach::Siblings);
            own.any(|rule| {
                rule.rewrite
                    .searcher
                    .search_eclass_with_limit(egraph, egraph.find(call), 1)
                    .is_some()
            })
        })
}

/// Merges the nodes that have come to have the same operands.
fn rebuild(egraph: &mut EGraph) {
    if egraph.analysis.needs_rebuilding.get() {
        // Egg times each rebuild for its log, by a clock whose calibration spins for up to 200 ms.
        quanta::with_clock(&quanta::Clock::mock().0, || egraph.rebuild());
        egraph.analysis.needs_rebuilding.set(false);
    }
}
