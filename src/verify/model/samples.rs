//! Choosing the inputs to make up, and how many, and finding sizes on which the model runs.

use std::collections::VecDeque;

use super::coverage::Coverage;
use super::draws::{Caution, DRAWS, Draw, Sizes};
use super::original::Original;
use super::trial::Trial;
use crate::error::{Error, ErrorKind, Result};
use crate::eval::extents::{self, Guesser};
use crate::eval::made_up::{self, Extents};

/// So many of the draws are made whatever they cost.
const FEWEST_DRAWS: usize = 3;
/// The effort after which no further draw is begun.
const BUDGET: u64 = 1 << 28;
/// The same, while the model has not run yet, or some change has not been reached.
const SEARCH_BUDGET: u64 = 1 << 30;
/// The effort that one run may take, unless the first took about as much.
const MOST_FOR_ONE: u64 = BUDGET / 4;
/// Inputs with few elements say little, so the draws are repeated while they have cost less than this.
const REPEAT_BUDGET: u64 = 1 << 18;
const MOST_REPEATS: usize = 4;
const MOST_THRESHOLDS: usize = 24;
/// The factors that make extents long, the best first.
const STRETCHES: [usize; 4] = [129, 33, 9, 3];

pub struct Samples<'a> {
    original: &'a Original<'a>,
    guesser: Guesser<'a>,
    /// Extents on which the model has run, and the effort of that.
    usual: Extents,
    effort: Option<u64>,
    drawn: usize,
    /// How many thresholds have been taken up, and the draws for them that are still to be made.
    thresholds: usize,
    around_thresholds: VecDeque<Draw>,
    seed: u64,
}

/// Whether the evaluator is to blame, and not the inputs.
pub fn is_unsupported(error: &Error) -> bool {
    error.kind() == ErrorKind::Unsupported
}

impl<'a> Samples<'a> {
    pub fn new(original: &'a Original<'a>) -> Self {
        let guesser = Guesser::new(&original.graph);
        Self {
            original,
            usual: guesser.small.clone(),
            effort: None,
            guesser,
            drawn: 1,
            thresholds: 0,
            around_thresholds: VecDeque::new(),
            seed: 0,
        }
    }

    pub fn first(&mut self) -> Result<Trial<'a>> {
        let (extents, trial) = self.search()?;
        (self.usual, self.effort) = (extents, Some(trial.trace.effort));
        Ok(trial)
    }

    /// Inputs on which the model runs. If there are none, the error is that of the first try, or of
    /// one that got as far as something unsupported.
    fn search(&self) -> Result<(Extents, Trial<'a>)> {
        let small = &self.guesser.small;
        let mut error = match self.attempt(&DRAWS[0], small, Caution::None) {
            Ok(trial) => return Ok((small.clone(), trial)),
            Err(error) => error,
        };
        let resized = self.guesser.guesses().map(|extents| (&DRAWS[0], extents));
        let redrawn = DRAWS[1..].iter().map(|draw| (draw, small.clone()));
        for (draw, extents) in resized.chain(redrawn) {
            // Other sizes may avoid what is unsupported, but seldom do.
            let budget = if is_unsupported(&error) {
                REPEAT_BUDGET
            } else {
                SEARCH_BUDGET
            };
            for caution in self
                .cautions()
                .take_while(|_| self.original.effort() < budget)
            {
                match self.attempt(draw, &extents, caution) {
                    Ok(trial) => return Ok((extents, trial)),
                    Err(other) if is_unsupported(&other) && !is_unsupported(&error) => {
                        error = other
                    }
                    Err(_) => {}
                }
            }
        }
        Err(error)
    }

    /// Other inputs, until enough have been tried.
    pub fn next(&mut self, coverage: &Coverage) -> Option<Trial<'a>> {
        if self.original.graph.main.inputs.is_empty() {
            return None;
        }
        let is_wanting = !coverage.unreached().is_empty();
        for threshold in coverage
            .thresholds
            .iter()
            .take(MOST_THRESHOLDS)
            .skip(self.thresholds)
        {
            self.around_thresholds.extend(Draw::around(threshold));
            self.thresholds += 1;
        }
        loop {
            let (draw, searches) = self.next_draw(is_wanting)?;
            self.seed += 1;
            if let Some(trial) = self.trial(&draw, searches) {
                return Some(trial);
            }
        }
    }

    /// A draw, and whether it is worth a search for extents of its own.
    fn next_draw(&mut self, is_wanting: bool) -> Option<(Draw, bool)> {
        let (drawn, effort) = (self.drawn, self.original.effort());
        let is_affordable = effort < if is_wanting { SEARCH_BUDGET } else { BUDGET };
        let aims = is_wanting && drawn >= FEWEST_DRAWS || drawn >= DRAWS.len();
        if aims
            && is_affordable
            && let Some(draw) = self.around_thresholds.pop_front()
        {
            return Some((draw, is_wanting));
        }
        let repeats = drawn < MOST_REPEATS * DRAWS.len() && effort < REPEAT_BUDGET;
        self.drawn += 1;
        (drawn < FEWEST_DRAWS || drawn < DRAWS.len() && is_affordable || repeats)
            .then(|| (DRAWS[drawn % DRAWS.len()].clone(), false))
    }

    /// The first inputs of a kind of which the model makes numbers, or else the first that it runs on.
    fn trial(&self, draw: &Draw, searches: bool) -> Option<Trial<'a>> {
        let preferred = self.extents_for(draw.sizes);
        let searches = searches && matches!(draw.sizes, Sizes::Usual);
        let guesses = self
            .guesser
            .guesses()
            .take_while(|_| searches && self.original.effort() < BUDGET);
        let mut bold = preferred.iter().cloned().chain(guesses);
        let boldest = bold.find_map(|extents| self.attempt(draw, &extents, Caution::None).ok());
        let careful = self.cautions().skip(1).filter_map(|caution| {
            let mut all = preferred.iter();
            all.find_map(|extents| self.attempt(draw, extents, caution).ok())
        });
        let mut trials = boldest.into_iter().chain(careful).map(Trial::extreme);
        let first = trials.next()?;
        match first.has_numbers() {
            true => Some(first),
            false => trials.find(Trial::has_numbers).or(Some(first)),
        }
    }

    /// Those that suit a draw and can be afforded, the best first.
    fn extents_for(&self, sizes: Sizes) -> Vec<Extents> {
        let usual = &self.usual;
        let mut suitable = match sizes {
            Sizes::Usual => return vec![usual.clone()],
            Sizes::Long => Vec::from(STRETCHES.map(|by| self.guesser.stretched(usual, by))),
            Sizes::Exactly(extent) => {
                let all = extents::changed(usual, usual.keys(), |_| extent);
                let some = self.guesser.with_extent(usual, extent).take(3);
                [all].into_iter().chain(some).collect()
            }
        };
        // The effort is taken to grow as the inputs do.
        let growth = |extents: &Extents| {
            self.guesser.elements(extents) / self.guesser.elements(usual).max(1)
        };
        let effort = |extents: &Extents| {
            self.effort
                .unwrap_or(0)
                .saturating_mul(growth(extents) as u64)
        };
        suitable.retain(|own| self.guesser.fits(own) && effort(own) < MOST_FOR_ONE);
        suitable.dedup();
        suitable
    }

    fn attempt(&self, draw: &Draw, extents: &Extents, caution: Caution) -> Result<Trial<'a>> {
        self.original.optimizer.cancellation.check()?;
        let mut random = fastrand::Rng::with_seed(self.seed);
        let inputs = made_up::make_up(&self.original.graph, extents, |value, dtype, shape| {
            draw.input(
                (value, dtype, shape),
                (self.seed == 0, caution),
                &mut random,
            )
        })?;
        let limit = self
            .effort
            .map_or(u64::MAX, |usual| MOST_FOR_ONE.max(4 * usual));
        Trial::new(self.original, inputs, limit)
    }

    /// The degrees of caution that make a difference to this model.
    fn cautions(&self) -> impl Iterator<Item = Caution> {
        let mut inputs = made_up::input_shapes(&self.original.graph);
        let matters = inputs.any(|(value, _)| {
            value.default.is_some() || !value.ty.dtype().is_some_and(|own| own.is_float())
        });
        [Caution::None, Caution::Flags, Caution::Ones]
            .into_iter()
            .take(if matters { 3 } else { 1 })
    }
}
