//! Running a program on an e-graph: matching its left side, then evaluating the rest.

mod answers;
mod body;
mod build;
mod evaluate;
mod filter;
mod functions;
mod lines;
mod matching;
mod reuse;
mod search;
mod skeleton;
mod value;

use egg::Id;
use smallvec::SmallVec;

pub use self::answers::Answers;
pub use self::body::{Declared, Parameter};
pub use self::filter::MatchFilter;
pub use self::functions::Function;
pub use self::lines::{LineNumbers, Lines};
pub use self::skeleton::Skeleton;
pub use self::value::ExprValue;
use super::program::{Program, Var};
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
    pub miss: Option<Miss>,
    /// How far the current attempt has got beyond the pattern.
    stage: usize,
}

/// Why an attempt failed.
#[derive(Clone, Debug)]
pub struct Miss {
    /// The clauses passed, then the calls matched, then the variables bound.
    pub progress: (usize, usize, usize),
    pub obstacle: Obstacle,
    pub span: Span,
    pub reason: String,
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
        }
    }

    pub fn set(&mut self, var: Var, value: ExprValue) {
        self.values[var.0] = Some(value);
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
                    obstacle,
                    span: span.clone(),
                    reason: reason(self),
                    values: self.values.clone(),
                });
            }
        }
    }
}
