//! Choosing the cheapest graph that the e-graph holds.
//!
//! Egg's `Extractor` sums the costs of trees, so each residual block doubles the total and sharing
//! is invisible. This one counts each node once.

mod copies;
mod costs;
mod cycles;
mod failures;
mod frontier;
mod ledger;
mod local_search;
mod problem;
mod schedule;
#[cfg(test)]
mod tests;
mod unwanted;

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use self::costs::{Costs, Group, Plain, PriceList, Prices};
use self::frontier::Answer;
use self::ledger::Ledger;
use self::problem::{Candidate, Cost, Discount, Problem};
use crate::egraph::{Head, Selection, View, fold, storage};
use crate::formats::disk::Scratch;
use crate::limits::{Effort, Limit};
use crate::ops::{Known, Op};

/// Outweighs any real cost: for a second copy of a weight, or new work on constants.
const WASTEFUL: Cost = 1 << 70;
/// Outweighs that: for a constant far larger than its sources, which only spares a forbidden node.
const BULKY: Cost = 1 << 84;
/// Outweighs that too, so that a node which may not remain goes if anything can replace it.
const FORBIDDEN: Cost = 1 << 92;
/// For a constant that cannot be computed or stored and a call that the target avoids: worse still.
const IMPOSSIBLE: Cost = 1 << 107;

/// The cheapest graph that was found, and what was learned on the way.
pub struct Extraction {
    pub selection: Selection,
    /// The cost of each node that could have been chosen: in the result, or else in the input.
    costs: Vec<u64>,
    /// The calls that the target's `avoids` lines kept out.
    pub avoided: FxHashSet<Id>,
    /// If there were any: the problem before they were ruled out, its nodes, and the answer.
    unrestricted: Option<(Problem, Vec<Id>, Vec<usize>)>,
    /// The limits that may have kept a cheaper graph from being found.
    pub limits: Vec<Limit>,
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
    let unrestricted = (!avoided.is_empty()).then(|| (problem.clone(), nodes.clone()));
    rule_out(&mut problem, &nodes, &avoided);
    let mut computed = FxHashMap::default();
    let (choice, picks, limits) = loop {
        let (choice, limits) = solve(&problem, view.0.analysis.effort);
        let picks = problem.picks(&choice);
        let chosen: Vec<_> = picks.iter().map(|&pick| nodes[pick]).collect();
        let copies = copies::copies(view, &chosen, &nodes);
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
            break (choice, picks, limits);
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
    let nodes: Vec<_> = picks.into_iter().map(|pick| nodes[pick]).collect();
    Extraction {
        selection: Selection::new(view, nodes, computed),
        costs,
        avoided,
        unrestricted: unrestricted.map(|(problem, nodes)| (problem, nodes, choice)),
        limits,
    }
}

/// The operators of the calls that would beat `extraction`, if only what `freer` avoids were avoided.
pub fn missed_calls(prices: &Prices, extraction: &Extraction, freer: &dyn Costs) -> Vec<Op> {
    let (view, own) = (prices.view, &extraction.avoided);
    let Some((problem, nodes, choice)) = &extraction.unrestricted else {
        return Vec::new();
    };
    let theirs = unwanted::avoided_among(view, freer, own);
    let is_freed =
        |&candidate: &usize| own.contains(&nodes[candidate]) && !theirs.contains(&nodes[candidate]);
    if !(0..nodes.len()).any(|candidate| is_freed(&candidate)) {
        return Vec::new();
    }
    let (mut problem, mut choice) = (problem.clone(), choice.clone());
    rule_out(&mut problem, nodes, &theirs);
    local_search::descend(&problem, &mut choice);
    let gained = problem.picks(&choice).into_iter().filter(is_freed);
    gained
        .filter_map(|pick| Some(view.op(nodes[pick])?.0.clone()))
        .collect()
}

/// A candidate for each class, and the limits that were reached.
fn solve(problem: &Problem, effort: Effort) -> (Vec<usize>, Vec<Limit>) {
    let input = problem.input();
    if problem.cancellation.is_cancelled() || problem.classes.iter().all(|own| own.len() == 1) {
        return (input, Vec::new());
    }
    let width = effort.allows(Limit::Width);
    let narrowed = cycles::narrow(problem, width);
    let Answer {
        mut choice,
        mut pinned,
    } = frontier::solve(
        &narrowed.problem,
        &narrowed.readers,
        &narrowed.component,
        width,
    );
    pinned.extend(narrowed.pinned);
    let mut limits = Vec::from_iter((!pinned.is_empty()).then_some(Limit::Width));
    pinned.extend(narrowed.hastened);
    if !pinned.is_empty() {
        let has_run_out =
            local_search::improve(problem, &mut choice, &pinned, effort.allows(Limit::Trials));
        limits.extend((has_run_out && !limits.is_empty()).then_some(Limit::Trials));
    }
    let total = |choice: &[usize]| ledger_of(problem, &problem.picks(choice)).total;
    let is_gain = choice != input && total(&choice) < total(&input);
    (if is_gain { choice } else { input }, limits)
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
            pending.extend(candidates(prices, class).flat_map(|node| view.reads(node)));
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
        is_extent: classes
            .iter()
            .map(|&class| {
                matches!(view.fact(class).value, Known::Symbolic(_))
                    || view.node(class).head == Head::List
            })
            .collect(),
        cancellation: view.0.analysis.cancellation.clone(),
        ..Problem::default()
    };
    let (mut nodes, unfolded) = (Vec::new(), unwanted::work_on_constants(view));
    let lacked = unwanted::lacked(view, prices.target);
    let op = |node: Id| view.op(node).map(|(op, _)| op);
    let of_input = (0..costs.len()).map(Id::from);
    let of_input = of_input.filter(|&node| view.notes(node).origin.is_some());
    let familiar: FxHashSet<_> = of_input.filter_map(op).collect();
    for (position, &class) in classes.iter().enumerate() {
        // A tie goes to the earlier candidate, and no new operator should come in for nothing.
        let mut own: SmallVec<[Id; 8]> = candidates(prices, class).collect();
        own[1..].sort_by_key(|&node| op(node).is_some_and(|op| !familiar.contains(op)));
        for node in own {
            let mut children: SmallVec<_> = view.reads(node).map(index).collect();
            children.sort_unstable();
            children.dedup();
            costs[usize::from(node)] = prices.of(node);
            let cost = Cost::from(costs[usize::from(node)]);
            #[cfg(test)]
            let cost = prices.target.distorted(node, cost as u64);
            let cost = cost
                + penalty(view, node, &lacked)
                + Cost::from(unfolded.contains(&node)) * WASTEFUL;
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
        .flat_map(|&node| prices.target.groups(prices, node));
    groups.filter_map(discount).collect()
}

/// The nodes that could compute a class, the input's first.
fn candidates<'p>(prices: &Prices<'p>, class: Id) -> impl Iterator<Item = Id> + use<'p> {
    let (view, mut members) = (prices.view, prices.view.members(class));
    // Nothing beats a constant that costs nothing.
    if members.len() > 1 && view.is_constant(class) && prices.of(members[0]) > 0 {
        let is_free =
            |&node: &Id| matches!(view.node(node).head, Head::Constant(_)) && prices.of(node) == 0;
        members = members
            .iter()
            .find(|node| is_free(node))
            .map_or(members, std::slice::from_ref);
    } else if matches!(view.node(members[0]).head, Head::Constant(_)) && prices.of(members[0]) == 0
    {
        members = &members[..1];
    }
    (members.iter().copied())
        .filter(move |&node| node == members[0] || !view.notes(node).is_redundant)
}

fn penalty(view: View, node: Id, lacked: &FxHashSet<Id>) -> Cost {
    let (fact, stored_bytes) = (view.fact(node), view.class(node).stored_bytes.unwrap_or(0));
    match &view.node(node).head {
        Head::Deferred { .. } if !storage::is_worth_storing(fact, stored_bytes) => {
            match storage::bytes(fact) {
                Some(..=storage::BULKIEST) => BULKY,
                _ => IMPOSSIBLE,
            }
        }
        Head::Call { op, .. } if view.0.analysis.palette.is_step(op, view.opset()) => IMPOSSIBLE,
        Head::Call { .. } if view.notes(node).forbidden_by.is_some() || lacked.contains(&node) => {
            FORBIDDEN
        }
        _ => 0,
    }
}
