//! Choosing the cheapest graph that the e-graph holds.
//!
//! Egg's `Extractor` sums the costs of trees, so each residual block doubles the total and sharing
//! is invisible. This one counts each node once.

mod costs;
mod failures;
mod ledger;
mod local_search;
mod problem;
mod unwanted;

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use self::costs::{Costs, Group, Plain, PriceList, Prices};
use self::ledger::Ledger;
use self::problem::{Candidate, Cost, Discount, Problem};
use crate::egraph::{Head, Selection, View, fold, weights};
use crate::formats::disk::Scratch;
use crate::ops::Op;

/// Outweighs any real cost: for a second copy of a weight, or new work on constants.
const WASTEFUL: Cost = 1 << 70;
/// Outweighs that too, so that a node which may not remain goes if anything can replace it.
const FORBIDDEN: Cost = 1 << 90;
/// For a constant that cannot be computed or stored and a call that the target avoids: worse still.
const IMPOSSIBLE: Cost = 1 << 105;

/// The cheapest graph that was found, and what was learned on the way.
pub struct Extraction {
    pub selection: Selection,
    /// The cost of each node that could have been chosen: in the result, or else in the input.
    costs: Vec<u64>,
    total: Cost,
    /// The calls that the target's `avoids` lines kept out.
    pub avoided: FxHashSet<Id>,
}

impl Extraction {
    pub fn cost_of(&self, node: Id) -> u64 {
        self.costs[usize::from(node)]
    }
}

pub fn extract(prices: &Prices, roots: &[Id], scratch: &mut Scratch) -> Extraction {
    let view = prices.view;
    let mut costs = vec![0; view.0.nodes().len()];
    let (mut problem, nodes) = pose(prices, roots, &mut costs);
    let avoided = unwanted::avoided(view, prices.target);
    rule_out(&mut problem, &nodes, &avoided);
    let mut computed = FxHashMap::default();
    let picks = loop {
        let picks: Vec<_> = local_search::solve(&problem)
            .into_iter()
            .flatten()
            .collect();
        let chosen: Vec<_> = picks.iter().map(|&pick| nodes[pick]).collect();
        let copies = weights::copies(view, &chosen, &nodes);
        let copies = (0..nodes.len()).filter(|&index| copies.contains(&nodes[index]));
        if problem.raise_costs(copies, WASTEFUL) {
            continue;
        }
        let fails = |&pick: &usize| {
            let (node, class) = (nodes[pick], view.find(nodes[pick]));
            matches!(view.node(node).head, Head::Deferred { .. })
                && !computed.contains_key(&class)
                && fold::compute(view, class, &computed)
                    .map(|value| computed.insert(class, scratch.keep(value)))
                    .is_err()
        };
        if !problem.raise_costs(picks.iter().copied().filter(fails), IMPOSSIBLE) {
            break picks;
        }
    };
    let is_input = |&candidate: &usize| view.notes(nodes[candidate]).origin.is_some();
    let input: Vec<_> = (0..nodes.len()).filter(is_input).collect();
    let plain = costs.clone();
    for set in [&input, &picks] {
        let ledger = ledger_of(&problem, set);
        for &candidate in set {
            let node = usize::from(nodes[candidate]);
            let saving = u64::from(ledger.is_discounted(candidate)) * Prices::saving(plain[node]);
            costs[node] = plain[node] - saving;
        }
    }
    let total = ledger_of(&problem, &picks).total;
    let nodes: Vec<_> = picks.into_iter().map(|pick| nodes[pick]).collect();
    Extraction {
        selection: Selection::new(view, nodes, computed),
        costs,
        total,
        avoided,
    }
}

/// The operators of the calls that would beat `extraction`, if only what `freer` avoids were avoided.
pub fn missed_calls(
    prices: &Prices,
    roots: &[Id],
    extraction: &Extraction,
    freer: &dyn Costs,
) -> Vec<Op> {
    let (view, own) = (prices.view, &extraction.avoided);
    let theirs = if own.is_empty() {
        FxHashSet::default()
    } else {
        unwanted::avoided(view, freer)
    };
    if own.is_subset(&theirs) {
        return Vec::new();
    }
    let (mut problem, nodes) = pose(prices, roots, &mut vec![0; view.0.nodes().len()]);
    rule_out(&mut problem, &nodes, &theirs);
    let picks: Vec<_> = local_search::solve(&problem)
        .into_iter()
        .flatten()
        .collect();
    let is_better = ledger_of(&problem, &picks).total < extraction.total;
    let gained = picks.iter().map(|&pick| nodes[pick]);
    let gained = gained.filter(|node| is_better && own.contains(node));
    gained
        .filter_map(|node| Some(view.op(node)?.0.clone()))
        .collect()
}

fn rule_out(problem: &mut Problem, nodes: &[Id], unwanted: &FxHashSet<Id>) {
    let is_unwanted = |&candidate: &usize| unwanted.contains(&nodes[candidate]);
    problem.withdraw((0..nodes.len()).filter(is_unwanted).collect(), IMPOSSIBLE);
}

fn ledger_of<'p>(problem: &'p Problem, candidates: &[usize]) -> Ledger<'p> {
    let mut ledger = Ledger::new(problem);
    candidates
        .iter()
        .for_each(|&candidate| ledger.add(candidate));
    ledger
}

/// The problem, and the node behind each of its candidates.
fn pose(prices: &Prices, roots: &[Id], costs: &mut [u64]) -> (Problem, Vec<Id>) {
    let view = prices.view;
    let mut needed = vec![false; costs.len()];
    let mut pending = roots.to_vec();
    while let Some(class) = pending.pop() {
        if !std::mem::replace(&mut needed[usize::from(view.members(class)[0])], true) {
            pending.extend(candidates(view, class).flat_map(|node| view.reads(node)));
        }
    }
    let classes: Vec<Id> = (0..needed.len())
        .filter(|&oldest| needed[oldest])
        .map(Id::from)
        .collect();
    let mut index = vec![0; needed.len()];
    for (position, &class) in classes.iter().enumerate() {
        index[usize::from(view.find(class))] = position;
    }
    let index = |class| index[usize::from(view.find(class))];

    let roots = roots.iter().map(|&root| index(root)).collect();
    let mut problem = Problem {
        classes: vec![SmallVec::new(); classes.len()],
        roots,
        ..Problem::default()
    };
    let (mut nodes, unfolded) = (Vec::new(), unwanted::work_on_constants(view));
    for (position, &class) in classes.iter().enumerate() {
        for node in candidates(view, class) {
            let mut children: SmallVec<_> = view.reads(node).map(index).collect();
            children.sort_unstable();
            children.dedup();
            costs[usize::from(node)] = prices.of(node);
            let cost = Cost::from(costs[usize::from(node)]);
            #[cfg(test)]
            let cost = prices.target.distorted(node, cost as u64);
            let cost =
                cost + penalty(prices, node) + Cost::from(unfolded.contains(&node)) * WASTEFUL;
            problem.add(Candidate {
                class: position,
                cost,
                children,
            });
            nodes.push(node);
        }
    }
    problem.discounts = discounts(prices, &nodes, costs);
    (problem, nodes)
}

/// The target's groups among the candidates' `nodes`.
fn discounts(prices: &Prices, nodes: &[Id], costs: &[u64]) -> Vec<Discount> {
    let mut candidates = vec![None; costs.len()];
    for (candidate, &node) in nodes.iter().enumerate() {
        candidates[usize::from(node)] = Some(candidate);
    }
    let (candidate, cost) = (
        |node| candidates[usize::from(node)],
        |node| costs[usize::from(node)],
    );
    let saving = |node| Some((candidate(node)?, Prices::saving(cost(node)).into()));
    let discount = |group: Group| {
        Some(Discount {
            members: group
                .iter()
                .copied()
                .map(candidate)
                .collect::<Option<_>>()?,
            savings: prices
                .passengers(group)
                .into_iter()
                .filter_map(saving)
                .collect(),
        })
    };
    let groups = nodes
        .iter()
        .flat_map(|&node| prices.target.groups(prices.view, node));
    groups.filter_map(discount).collect()
}

/// The nodes that could compute a class, the input's first.
fn candidates(view: View<'_>, class: Id) -> impl Iterator<Item = Id> {
    let members = view.members(class);
    members
        .iter()
        .copied()
        .filter(move |&node| node == members[0] || !view.notes(node).is_redundant)
}

fn penalty(prices: &Prices, node: Id) -> Cost {
    let view = prices.view;
    let stored_bytes = view.0[node].data.stored_bytes.unwrap_or(0);
    match &view.node(node).head {
        Head::Deferred { .. } if !fold::is_worth_storing(view.fact(node), stored_bytes) => {
            IMPOSSIBLE
        }
        Head::Call { op, .. }
            if view.notes(node).forbidden_by.is_some() || prices.target.lacks(op) =>
        {
            FORBIDDEN
        }
        _ => 0,
    }
}
