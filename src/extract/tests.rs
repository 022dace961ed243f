//! Extraction against brute force, on problems with sharing, cycles and discounts.

use smallvec::{SmallVec, smallvec};

use super::problem::{Candidate, Cost, Discount, Problem};
use super::{cycles, frontier, ledger_of, local_search, solve};
use crate::limits::{Effort, Limit};

/// What is left of a candidate's cost once it is fused.
const FUSED: Cost = 2;

fn empty(classes: usize) -> Problem {
    Problem {
        classes: vec![SmallVec::new(); classes],
        roots: vec![classes - 1],
        is_extent: vec![false; classes],
        ..Problem::default()
    }
}

fn add(problem: &mut Problem, class: usize, cost: Cost, children: &[usize]) {
    let mut children = SmallVec::from_slice(children);
    children.sort_unstable();
    problem.add(Candidate {
        class,
        cost,
        children,
    });
}

/// Nine to fourteen classes. With an even seed, only the reader in a discount saves. With an odd one,
/// all but the dearest member do, so that having to compute a reader can make the whole cheaper.
fn random_problem(seed: u64) -> Problem {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.usize(9..15);
    let mut problem = empty(count);
    for class in 0..count {
        for index in 0..random.usize(1..4) {
            let reach = if index == 0 {
                class
            } else {
                count.min(class + 3)
            };
            let fan_in = random.usize(1..3);
            let children = random.choose_multiple(class.saturating_sub(5)..reach, fan_in);
            add(&mut problem, class, random.i128(FUSED..30), &children);
        }
    }
    problem.roots.push(random.usize(..count));
    for _ in 0..count {
        let mut members: SmallVec<[usize; 4]> = smallvec![random.usize(..problem.candidates.len())];
        for _ in 0..random.usize(1..3) {
            let child = random.choice(&problem.candidates[members[members.len() - 1]].children);
            let member = child.and_then(|&child| random.choice(&problem.classes[child]));
            members.extend(member.copied().filter(|member| !members.contains(member)));
        }
        let mut passengers = members.clone();
        if seed.is_multiple_of(2) {
            passengers.truncate(1);
        } else {
            passengers.sort_by_key(|&member| problem.candidates[member].cost);
            passengers.pop();
        }
        let saving = |&member: &usize| (member, problem.candidates[member].cost - FUSED);
        let savings = passengers.iter().map(saving).collect();
        problem.discounts.push(Discount { members, savings });
    }
    problem
}

/// The cost of computing the roots by these choices, worked out from the definition. `None` if they
/// form a cycle.
fn cost(problem: &Problem, choice: &[usize]) -> Option<Cost> {
    let (mut pending, mut done) = (problem.picks(choice), Vec::new());
    while !pending.is_empty() {
        let is_ready = |&pick: &usize| {
            (problem.candidates[pick].children.iter()).all(|&child| done.contains(&choice[child]))
        };
        done.push(pending.swap_remove(pending.iter().position(is_ready)?));
    }
    let complete =
        (problem.discounts.iter()).filter(|one| one.members.iter().all(|own| done.contains(own)));
    let savings: std::collections::BTreeMap<_, _> =
        complete.flat_map(|one| one.savings.clone()).collect();
    let costs = done.iter().map(|&pick| problem.candidates[pick].cost);
    Some(costs.sum::<Cost>() - savings.values().sum::<Cost>())
}

/// Tries every candidate of every class that is asked for.
fn brute_force(problem: &Problem) -> Cost {
    fn least(
        problem: &Problem,
        choice: &mut [usize],
        asked: &[usize],
        next: usize,
    ) -> Option<Cost> {
        let Some(&class) = asked.get(next) else {
            return cost(problem, choice);
        };
        let with = |&candidate: &usize| {
            choice[class] = candidate;
            let new = problem.candidates[candidate]
                .children
                .iter()
                .filter(|child| !asked.contains(child));
            least(
                problem,
                choice,
                &Vec::from_iter(asked.iter().chain(new).copied()),
                next + 1,
            )
        };
        problem.classes[class].iter().filter_map(with).min()
    }
    let mut roots = problem.roots.clone();
    roots.dedup();
    least(problem, &mut problem.input(), &roots, 0).unwrap()
}

#[test]
fn a_narrow_problem_gets_the_cost_that_brute_force_finds() {
    let (mut exact, mut discounted) = (0, 0);
    for seed in 0..2000 {
        let problem = random_problem(seed);
        let (choice, limits) = solve(&problem, Effort::default());
        let found = cost(&problem, &choice).expect("the result has no cycle");
        let picks = problem.picks(&choice);
        let ledger = ledger_of(&problem, &picks);
        assert_eq!(ledger.total, found, "seed {seed}");
        if limits.is_empty() {
            let is_best = found == brute_force(&problem);
            assert!(is_best || !seed.is_multiple_of(2), "seed {seed}");
            exact += usize::from(is_best);
            discounted += usize::from(picks.iter().any(|&pick| ledger.is_discounted(pick)));
        }
    }
    assert!(
        exact >= 1990 && discounted > 1000,
        "{exact} and {discounted}"
    );
}

#[test]
fn with_too_few_states_the_answer_is_still_sound_and_says_where_it_may_not_be_best() {
    let (mut pinned, mut found_sum, mut best_sum) = (0, 0, 0);
    for seed in 0..600 {
        let (mut problem, width) = (random_problem(seed), [1, 2, 3, 24][seed as usize / 2 % 4]);
        problem
            .is_extent
            .iter_mut()
            .step_by(3)
            .for_each(|is| *is = seed % 3 == 0);
        let narrowed = cycles::narrow(&problem, width);
        let mut answer = frontier::solve(
            &narrowed.problem,
            &narrowed.readers,
            &narrowed.component,
            width,
        );
        let before = cost(&problem, &answer.choice).expect("the answer has no cycle");
        let (best, doubtful) = (
            brute_force(&problem),
            [answer.pinned, narrowed.pinned, narrowed.hastened].concat(),
        );
        assert!(
            before == best || !doubtful.is_empty() || !seed.is_multiple_of(2),
            "seed {seed}"
        );
        local_search::improve(
            &problem,
            &mut answer.choice,
            &doubtful,
            Effort::default().allows(Limit::Trials),
        );
        let found = cost(&problem, &answer.choice).expect("the result has no cycle");
        assert!(found <= before, "seed {seed}");
        pinned += usize::from(!doubtful.is_empty());
        (found_sum, best_sum) = (found_sum + found, best_sum + best);
    }
    assert!(pinned > 300, "only {pinned} were too wide");
    assert!(
        found_sum * 100 <= best_sum * 105,
        "{found_sum} against {best_sum}"
    );
}

/// Each link has two layouts and a conversion from each to the other, and reads the link before.
#[test]
fn a_gain_is_found_however_many_classes_must_change_together() {
    const LINKS: usize = 500;
    const CONVERSION: Cost = 200;
    let mut problem = empty(2 * LINKS + 2);
    add(&mut problem, 0, 0, &[]);
    add(&mut problem, 1, CONVERSION, &[0]);
    for plain in (2..2 * LINKS + 2).step_by(2) {
        add(&mut problem, plain, 10, &[plain - 2]);
        add(&mut problem, plain, CONVERSION, &[plain + 1]);
        add(&mut problem, plain + 1, 9, &[plain - 1]);
        add(&mut problem, plain + 1, CONVERSION, &[plain]);
    }
    problem.roots = vec![2 * LINKS];
    let (choice, limits) = solve(&problem, Effort::default());
    assert_eq!(limits, []);
    assert_eq!(
        cost(&problem, &choice),
        Some(9 * LINKS as Cost + 2 * CONVERSION)
    );
}

#[test]
fn a_withdrawn_candidate_is_not_offered_as_a_reader() {
    let mut problem = random_problem(1);
    let last = problem.classes.len() - 1;
    add(&mut problem, last, 0, &[0]);
    let added = problem.candidates.len() - 1;
    assert!(problem.readers().of(0).contains(&added));
    problem.withdraw(vec![added], 1 << 100);
    assert!(!problem.readers().of(0).contains(&added));
}

#[test]
fn the_input_stays_on_a_tie_even_beside_a_gain() {
    let mut problem = empty(3);
    add(&mut problem, 0, 3, &[]);
    add(&mut problem, 1, 4, &[0]);
    add(&mut problem, 1, 7, &[]);
    add(&mut problem, 2, 5, &[1]);
    add(&mut problem, 2, 4, &[1]);
    assert_eq!(solve(&problem, Effort::default()).0, [0, 1, 4]);
}
