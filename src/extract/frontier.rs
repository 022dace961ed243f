//! Exact extraction, by dynamic programming over the frontier.
//!
//! The [steps](super::schedule) go from the outputs to the inputs. Between two of them, all that
//! matters of the choices so far is the *frontier*: the classes that they have asked for and that
//! are still to be chosen, and the discounts that are still open. So only the cheapest way to each
//! frontier is kept. A network is long and narrow, which leaves few, however far apart the choices
//! lie that must change together.
//!
//! Where there are too many, a class is *pinned*: taken to be needed if the input has it, and else
//! charged in full to each reader. The input's own cost stays exact, so the answer is never worse.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::problem::{Cost, Problem, Readers};
use super::schedule::{Schedule, Step};

/// One bit for each [`Token`] that is in play.
type Frontier = u128;

/// With no more states than this, looking for those that others beat costs more than it saves.
const FEW_STATES: usize = 4;
/// The candidates that one step may try, for each state that it may keep.
const TRIES_PER_STATE: usize = 16;
/// The full width is for short stretches. Each step earns this share of it, and the search starts
/// with enough for this many steps at the full width.
const SUSTAINED_SHARE: usize = 8;
const WIDE_STEPS: usize = 512;

pub struct Answer {
    /// A candidate for each class, without a cycle.
    pub choice: Vec<usize>,
    /// The classes at which it may not be the best. There are none if it is exact.
    pub pinned: Vec<usize>,
}

/// Keeps at most `width` states.
pub fn solve(problem: &Problem, readers: &Readers, component: &[usize], width: usize) -> Answer {
    let schedule = Schedule::new(problem, readers, component);
    let mut solver = Solver {
        problem,
        width,
        credit: width.saturating_mul(WIDE_STEPS),
        tries_left: 0,
        standing: schedule
            .is_needed
            .iter()
            .map(|&is_needed| {
                if is_needed {
                    Standing::Needed
                } else {
                    Standing::Open
                }
            })
            .collect(),
        pinned: Vec::new(),
        schedule: &schedule,
        bits: FxHashMap::default(),
        tokens: [None; Frontier::BITS as usize],
        worths: [0; Frontier::BITS as usize],
        states: vec![State::default()],
        after_pruning: 1,
        trail: Vec::new(),
        picks: Vec::new(),
        moves: Vec::new(),
        positions: FxHashMap::default(),
    };
    for (now, step) in schedule.steps.iter().enumerate() {
        if problem.cancellation.is_cancelled() {
            return Answer {
                choice: problem.input(),
                pinned: Vec::new(),
            };
        }
        solver.take(step, now);
    }
    let mut choice = schedule.fallback.clone();
    let best = solver.states.iter().min_by_key(|state| state.score);
    let mut last = best.and_then(|state| state.trail);
    while let Some((picks, previous)) = last.map(|position| solver.trail[position as usize].clone())
    {
        for &candidate in &solver.picks[picks] {
            choice[problem.candidates[candidate].class] = candidate;
        }
        last = previous;
    }
    Answer {
        choice,
        pinned: solver.pinned,
    }
}

/// What one bit of a frontier says.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Token {
    /// A chosen candidate reads this class.
    Asked(usize),
    /// All the members of this discount that have been passed were chosen.
    Open(usize),
    /// This candidate has had its saving, and another discount could still give it.
    Saved(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It is computed if a state asks for it.
    Open,
    /// It is computed in every state.
    Needed,
    /// Each reader pays for its fallback.
    Charged,
}

/// The cost, and then how far the choices are from the input's, which decides a tie.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Score(Cost, u32);

impl Score {
    fn plus(self, cost: Cost, distance: u32) -> Self {
        Self(self.0.saturating_add(cost), self.1 + distance)
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    frontier: Frontier,
    score: Score,
    /// Its latest entry in the trail.
    trail: Option<u32>,
}

/// One way through a step.
struct Move {
    /// The bits that it leaves set, among those of its step and those that it adds.
    frontier: Frontier,
    score: Score,
    picks: Picks,
}

/// A part of [`Solver::picks`].
type Picks = std::ops::Range<usize>;

struct Solver<'p> {
    problem: &'p Problem,
    schedule: &'p Schedule,
    width: usize,
    /// The states that may still be kept beyond the sustained width.
    credit: usize,
    tries_left: usize,
    standing: Vec<Standing>,
    pinned: Vec<usize>,
    /// The bit of each token that is in play, and the other way round.
    bits: FxHashMap<Token, u32>,
    tokens: [Option<Token>; Frontier::BITS as usize],
    /// The most by which each bit can change the cost of what is still to come.
    worths: [Cost; Frontier::BITS as usize],
    states: Vec<State>,
    /// How many states the last pruning left.
    after_pruning: usize,
    /// The choices of a move, with the entry of the move before it.
    trail: Vec<(Picks, Option<u32>)>,
    picks: Vec<usize>,
    /// Those of the current step.
    moves: Vec<Move>,
    /// Where in a list of states the one with each frontier is.
    positions: FxHashMap<Frontier, usize>,
}

/// The search for the ways through a step, from one frontier.
struct Enumeration<'s> {
    step: &'s Step,
    now: usize,
    from: Frontier,
    /// The classes of the step that must be computed. The first have a candidate in `chosen`.
    asked: SmallVec<[usize; 8]>,
    chosen: SmallVec<[usize; 8]>,
    first_move: usize,
    is_cut_short: bool,
}

impl Solver<'_> {
    fn take(&mut self, step: &Step, now: usize) {
        let own = self
            .tokens_of(step)
            .fold(0, |bits, token| bits | self.bit(token));
        let mut moves_from = SmallVec::<[(Frontier, std::ops::Range<usize>); 8]>::new();
        let mut next = Vec::with_capacity(self.states.len() * 2);
        let sustained = self.width.div_ceil(SUSTAINED_SHARE);
        let width = self.credit.clamp(sustained, self.width);
        let tries = width
            .saturating_mul(TRIES_PER_STATE)
            .saturating_add(2 * step.classes.len());
        self.tries_left = tries;
        self.moves.clear();
        self.positions.clear();
        for state in std::mem::take(&mut self.states) {
            let from = state.frontier & own;
            let known = moves_from.iter().find(|known| known.0 == from);
            let moves = known.map(|known| known.1.clone()).unwrap_or_else(|| {
                let moves = self.find_moves(step, now, from);
                moves_from.push((from, moves.clone()));
                moves
            });
            for one in &self.moves[moves] {
                let new = State {
                    frontier: state.frontier & !own | one.frontier,
                    score: state.score.plus(one.score.0, one.score.1),
                    trail: state.trail,
                };
                if let Some(kept) =
                    merge(&mut next, &mut self.positions, new).filter(|_| !one.picks.is_empty())
                {
                    kept.trail = Some(self.trail.len() as u32);
                    self.trail.push((one.picks.clone(), state.trail));
                }
            }
        }
        self.states = next;
        let in_use = self
            .states
            .iter()
            .fold(0, |bits, state| bits | state.frontier);
        for token in self.tokens_of(step) {
            if self.bit(token) & in_use == 0 {
                self.release(token);
            }
        }
        if self.states.len() > FEW_STATES.max(self.after_pruning * 2).min(width) {
            self.prune();
            while self.states.len() > width {
                self.pin_longest_lived();
            }
        }
        let spent = self
            .states
            .len()
            .max((tries - self.tries_left) / TRIES_PER_STATE);
        self.credit = self.credit.saturating_add(sustained).saturating_sub(spent);
        self.after_pruning = self.after_pruning.min(self.states.len());
    }

    /// The tokens on which the ways through a step depend.
    fn tokens_of<'s>(&self, step: &'s Step) -> impl Iterator<Item = Token> + use<'s> {
        let asked = step.classes.iter().map(|&class| Token::Asked(class));
        let open = step.discounts.iter().map(|&discount| Token::Open(discount));
        asked
            .chain(open)
            .chain(step.savers.iter().map(|&candidate| Token::Saved(candidate)))
    }

    /// Zero for a token that is not in play.
    fn bit(&self, token: Token) -> Frontier {
        self.bits.get(&token).map_or(0, |&bit| 1 << bit)
    }

    /// Brings a token into play, unless no bit is left.
    fn acquire(&mut self, token: Token) -> Option<Frontier> {
        if let Some(&bit) = self.bits.get(&token) {
            return Some(1 << bit);
        }
        let free = (self.bits.len() < self.tokens.len())
            .then(|| self.tokens.iter().position(Option::is_none))??;
        self.tokens[free] = Some(token);
        self.worths[free] = match token {
            Token::Asked(class) => self.schedule.bounds[class],
            Token::Open(number) => self.problem.discounts[number]
                .savings
                .iter()
                .map(|saving| saving.1)
                .sum(),
            Token::Saved(member) => self.schedule.last_saving[&member].1,
        };
        self.bits.insert(token, free as u32);
        Some(1 << free)
    }

    fn release(&mut self, token: Token) {
        if let Some(bit) = self.bits.remove(&token) {
            self.tokens[bit as usize] = None;
        }
    }

    fn find_moves(&mut self, step: &Step, now: usize, from: Frontier) -> std::ops::Range<usize> {
        let is_asked = |&class: &usize| {
            self.standing[class] == Standing::Needed || self.bit(Token::Asked(class)) & from != 0
        };
        let mut search = Enumeration {
            step,
            now,
            from,
            asked: step.classes.iter().copied().filter(is_asked).collect(),
            chosen: SmallVec::new(),
            first_move: self.moves.len(),
            is_cut_short: false,
        };
        self.enumerate(&mut search);
        if search.is_cut_short {
            self.pinned.extend(&step.classes);
        }
        search.first_move..self.moves.len()
    }

    /// Tries each candidate of the next class that is asked for, the input's first.
    fn enumerate(&mut self, search: &mut Enumeration) {
        let Some(&class) = search.asked.get(search.chosen.len()) else {
            return self.add_move(search);
        };
        let (problem, schedule) = (self.problem, self.schedule);
        for &candidate in &problem.classes[class] {
            let children = problem.candidates[candidate].children.iter().copied();
            let inner: SmallVec<[_; 4]> = children
                .filter(|&child| schedule.step_of[child] == search.now)
                .collect();
            // The first candidates form no cycle, so they give a move before anything can fail.
            if self.tries_left == 0 && self.moves.len() > search.first_move {
                search.is_cut_short = true;
                return;
            }
            self.tries_left = self.tries_left.saturating_sub(1);
            if inner.iter().any(|&child| self.leads(search, child, class)) {
                continue;
            }
            let known = search.asked.len();
            for child in inner {
                if !search.asked.contains(&child) {
                    search.asked.push(child);
                }
            }
            search.chosen.push(candidate);
            self.enumerate(search);
            search.chosen.pop();
            search.asked.truncate(known);
        }
    }

    /// Whether the choices so far lead from one class of the step to another.
    fn leads(&self, search: &Enumeration, from: usize, to: usize) -> bool {
        let mut reached = SmallVec::<[usize; 8]>::from_slice(&[from]);
        let mut next = 0;
        while let Some(&class) = reached.get(next).filter(|&&class| class != to) {
            let position = search.asked.iter().position(|&own| own == class);
            if let Some(&candidate) = position.and_then(|position| search.chosen.get(position)) {
                for &child in &self.problem.candidates[candidate].children {
                    if self.schedule.step_of[child] == search.now && !reached.contains(&child) {
                        reached.push(child);
                    }
                }
            }
            next += 1;
        }
        next < reached.len()
    }

    /// Prices the candidates that have been chosen, and keeps them if no other way is as good.
    fn add_move(&mut self, search: &Enumeration) {
        let (problem, schedule) = (self.problem, self.schedule);
        let (mut frontier, mut score) = self.discounts(search);
        for &candidate in &search.chosen {
            let own = &problem.candidates[candidate];
            let age = problem.classes[own.class]
                .iter()
                .filter(|&&older| older < candidate)
                .count();
            score = score.plus(schedule.costs[candidate], age as u32);
            for &child in own
                .children
                .iter()
                .filter(|&&child| schedule.step_of[child] != search.now)
            {
                if self.standing[child] == Standing::Open {
                    match self.acquire(Token::Asked(child)) {
                        Some(bit) => frontier |= bit,
                        None => self.pin(child),
                    }
                }
                if self.standing[child] == Standing::Charged {
                    score = score.plus(schedule.bounds[child], 0);
                }
            }
        }
        let rival = self.moves[search.first_move..]
            .iter()
            .position(|own| own.frontier == frontier);
        let rival = rival.map(|position| search.first_move + position);
        if rival.is_none_or(|rival| score < self.moves[rival].score) {
            let picks = self.picks.len()..self.picks.len() + search.chosen.len();
            self.picks.extend(&search.chosen);
            self.moves.push(Move {
                frontier,
                score,
                picks,
            });
            if let Some(rival) = rival {
                self.moves.swap_remove(rival);
            }
        }
    }

    /// The discounts that the chosen candidates leave open, and what those that they complete save.
    fn discounts(&mut self, search: &Enumeration) -> (Frontier, Score) {
        let (problem, schedule, now) = (self.problem, self.schedule, search.now);
        let (mut frontier, mut score) = (0, Score::default());
        let is_saved = |&candidate: &usize| self.bit(Token::Saved(candidate)) & search.from != 0;
        let mut saved: SmallVec<[_; 8]> = search
            .step
            .savers
            .iter()
            .copied()
            .filter(is_saved)
            .collect();
        for &number in &search.step.discounts {
            let (discount, span) = (&problem.discounts[number], &schedule.spans[number]);
            let is_met = |member: &usize| {
                schedule.step_of[problem.candidates[*member].class] != now
                    || search.chosen.contains(member)
            };
            let was_open = *span.start() == now || self.bit(Token::Open(number)) & search.from != 0;
            if !was_open || !discount.members.iter().all(is_met) {
                continue;
            } else if *span.end() > now {
                frontier |= self.acquire_or_forgo(Token::Open(number), search);
                continue;
            }
            for &(member, saving) in &discount.savings {
                if search.step.savers.contains(&member) && !saved.contains(&member) {
                    saved.push(member);
                    score = score.plus(-saving, 0);
                }
            }
        }
        for member in saved
            .into_iter()
            .filter(|&member| schedule.last_saving[&member].0 > now)
        {
            frontier |= self.acquire_or_forgo(Token::Saved(member), search);
        }
        (frontier, score)
    }

    fn acquire_or_forgo(&mut self, token: Token, search: &Enumeration) -> Frontier {
        self.acquire(token).unwrap_or_else(|| {
            self.pinned.extend(&search.step.classes);
            0
        })
    }

    /// Drops each state that is dearer than another would be with all that its frontier lacks or owes.
    ///
    /// This takes for granted that having to compute more never makes the whole cheaper.
    fn prune(&mut self) {
        let (mut burdens, mut chances): (Frontier, Frontier) = (0, 0);
        for (&token, &bit) in &self.bits {
            match token {
                Token::Asked(_) | Token::Saved(_) => burdens |= 1 << bit,
                Token::Open(_) => chances |= 1 << bit,
            }
        }
        let beats = |a: &State, b: &State| {
            let mut score = a.score;
            let mut against =
                a.frontier & !b.frontier & burdens | b.frontier & !a.frontier & chances;
            while against != 0 && score <= b.score {
                let bit = against.trailing_zeros() as usize;
                score = score.plus(self.worths[bit], 0);
                against &= against - 1;
            }
            score <= b.score
        };
        self.states.sort_unstable_by_key(|state| {
            (state.score, state.frontier.count_ones(), state.frontier)
        });
        let burden =
            |&bit: &u32| (burdens >> bit & 1 == 1).then(|| (self.worths[bit as usize], 1 << bit));
        let mut heavy_bits: SmallVec<[(Cost, Frontier); 32]> =
            self.bits.values().filter_map(burden).collect();
        heavy_bits.sort_unstable_by(|a, b| b.cmp(a));
        for position in 1..heavy_bits.len() {
            heavy_bits[position].1 |= heavy_bits[position - 1].1;
        }
        let mut kept = 0;
        for position in 0..self.states.len() {
            let state = self.states[position];
            // One bit that is worth more than any lead rules most rivals out at a glance.
            let lead = state.score.0.saturating_sub(self.states[0].score.0);
            let heavy = heavy_bits
                .iter()
                .take_while(|bit| bit.0 > lead)
                .last()
                .map_or(0, |bit| bit.1)
                & !state.frontier;
            let mut rivals = self.states[..kept]
                .iter()
                .filter(|rival| rival.frontier & heavy == 0);
            if !rivals.any(|rival| beats(rival, &state)) {
                self.states[kept] = state;
                kept += 1;
            }
        }
        self.states.truncate(kept);
        self.after_pruning = kept;
        let in_use = self
            .states
            .iter()
            .fold(0, |bits, state| bits | state.frontier);
        self.bits.retain(|_, &mut bit| {
            let is_in_use = in_use >> bit & 1 == 1;
            self.tokens[bit as usize].take_if(|_| !is_in_use);
            is_in_use
        });
    }

    /// Takes out of play the token that would go on telling states apart for longest.
    fn pin_longest_lived(&mut self) {
        let first = self.states[0].frontier;
        let differing = self
            .states
            .iter()
            .fold(0, |bits, state| bits | state.frontier ^ first);
        let schedule = self.schedule;
        let end = |token: &Token| match *token {
            Token::Asked(class) => schedule.step_of[class],
            Token::Open(number) => *schedule.spans[number].end(),
            Token::Saved(member) => schedule.last_saving[&member].0,
        };
        let tokens = self.tokens.iter().flatten().copied();
        let Some(token) = tokens
            .filter(|&token| self.bit(token) & differing != 0)
            .max_by_key(end)
        else {
            return;
        };
        let (bit, mut charge) = (self.bit(token), 0);
        match token {
            Token::Asked(class) => {
                self.pin(class);
                charge =
                    Cost::from(self.standing[class] == Standing::Charged) * schedule.bounds[class];
            }
            _ => self.pinned.extend(&schedule.steps[end(&token)].classes),
        }
        self.release(token);
        self.positions.clear();
        for mut state in std::mem::take(&mut self.states) {
            if state.frontier & bit != 0 {
                (state.frontier, state.score) = (state.frontier ^ bit, state.score.plus(charge, 0));
            }
            merge(&mut self.states, &mut self.positions, state);
        }
    }

    fn pin(&mut self, class: usize) {
        self.pinned.push(class);
        self.standing[class] = match self.schedule.is_in_input[class] {
            true => Standing::Needed,
            false => Standing::Charged,
        };
    }
}

/// Adds a state and gives its place, unless one with its frontier is as cheap.
fn merge<'s>(
    states: &'s mut Vec<State>,
    positions: &mut FxHashMap<Frontier, usize>,
    new: State,
) -> Option<&'s mut State> {
    let position = *positions.entry(new.frontier).or_insert(states.len());
    if position == states.len() {
        states.push(new);
    } else if new.score < states[position].score {
        states[position] = new;
    } else {
        return None;
    }
    Some(&mut states[position])
}
