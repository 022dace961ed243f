//! Running a program on an e-graph: matching its left side, then evaluating the rest.

mod answers;
mod axes;
mod body;
mod build;
mod clauses;
mod evaluate;
mod filter;
mod functions;
mod lines;
mod matching;
mod reuse;
mod search;
mod skeleton;
mod value;

use std::cell::Cell;

use egg::Id;
use smallvec::SmallVec;

pub use self::answers::Answers;
pub use self::body::{Declared, Parameter};
pub use self::filter::MatchFilter;
pub use self::functions::Function;
pub use self::lines::{LineNumbers, Lines};
pub use self::skeleton::Skeleton;
pub use self::value::ExprValue;
use super::program::{Clause, Program, Var};
use crate::egraph::View;
use crate::error::Span;
use crate::extract::Prices;
use crate::limits::Limit;
use crate::saturate::State;

/// The state of one search.
pub struct Run<'a> {
    pub view: View<'a>,
    /// Saturation's marks, while it runs.
    state: Option<&'a State>,
    pub program: &'a Program,
    pub values: Vec<Option<ExprValue>>,
    /// The calls matched so far.
    matched: SmallVec<[Id; 4]>,
    /// The position of the operand or sibling that `xs[]` stands for.
    pub member: usize,
    /// How many roots the right side must replace.
    roots: usize,
    /// The steps that it may still take, beyond those that the number of operands calls for.
    fuel: usize,
    /// Saturation's rules pass over some nodes and matches.
    pub filter: Option<&'a MatchFilter>,
    /// In a cost line, where dynamic extents read as their stand-ins.
    pub prices: Option<&'a Prices<'a>>,
    /// Whether to keep the closest miss.
    pub explains: bool,
    pub miss: Option<Miss<'a>>,
    /// How far the current attempt has got beyond the pattern.
    stage: usize,
    /// The clause that is being tried.
    clause: Option<&'a Clause>,
    pub purpose: Purpose,
    /// For [`Purpose::Verify`], whether the value at hand depends on something that is left open.
    is_in_doubt: Cell<bool>,
    /// Whether more than a condition has been in doubt, so that the matches are not all there are.
    pub needs_values: bool,
    /// Whether the type of an empty tensor has been read, so that a zero may be an extent.
    has_seen_empty: Cell<bool>,
}

/// What the matches are for, which decides the clauses that count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Rewrite,
    /// `worth` is ignored.
    Test,
    /// As well, an input stands for any values and may be a constant, and the model may have any
    /// opset. A condition that asks about these is taken to hold.
    Verify,
}

/// Why an attempt failed.
#[derive(Clone, Debug)]
pub struct Miss<'a> {
    /// The clauses passed, then the calls matched, then the variables bound.
    pub progress: (usize, usize, usize),
    pub obstacle: Obstacle,
    pub span: Span,
    pub reason: String,
    /// The clause that was being tried.
    pub clause: Option<&'a Clause>,
    /// The variables, as they were bound.
    pub values: Vec<Option<ExprValue>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Pattern,
    Condition,
    Type,
    /// Too little is known to build the right side.
    Unprovable,
    Opset,
}

impl<'a> Run<'a> {
    pub fn new(view: View<'a>, program: &'a Program) -> Self {
        Self {
            view,
            state: State::of(view),
            program,
            values: vec![None; program.variables.len()],
            matched: SmallVec::new(),
            member: 0,
            roots: 1,
            fuel: view.allows(Limit::Steps),
            filter: None,
            prices: None,
            explains: false,
            miss: None,
            stage: 0,
            clause: None,
            purpose: Purpose::Rewrite,
            is_in_doubt: Cell::new(false),
            needs_values: false,
            has_seen_empty: Cell::new(false),
        }
    }

    pub fn set(&mut self, var: Var, value: ExprValue) {
        self.values[var.0] = Some(value);
    }

    /// Notes that an answer depends on what [`Purpose::Verify`] leaves open, if that is the purpose.
    fn doubts(&self) -> bool {
        self.is_in_doubt.set(self.purpose == Purpose::Verify);
        self.is_in_doubt.get()
    }

    /// Works out something that shapes the right side, and so cannot be granted as a condition can.
    fn decisive<T>(&mut self, work_out: impl FnOnce(&mut Self) -> T) -> T {
        self.is_in_doubt.set(false);
        let value = work_out(self);
        self.needs_values |= self.is_in_doubt.get();
        value
    }

    /// Notes a failure, if it is the closest so far. The first of equals is the most precise.
    fn note(&mut self, obstacle: Obstacle, span: &Span, reason: impl FnOnce(&Self) -> String) {
        if self.explains {
            let progress = (
                self.stage,
                self.matched.len(),
                self.values.iter().flatten().count(),
            );
            if self
                .miss
                .as_ref()
                .is_none_or(|miss| miss.progress < progress)
            {
                self.miss = Some(Miss {
                    progress,
                    obstacle: match (obstacle, self.clause) {
                        (Obstacle::Pattern, Some(_)) => Obstacle::Condition,
                        _ => obstacle,
                    },
                    clause: self.clause,
                    span: span.clone(),
                    reason: reason(self),
                    values: self.values.clone(),
                });
            }
        }
    }
}
