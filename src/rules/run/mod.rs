//! Running a program on an e-graph: matching its left side, then evaluating the rest.

mod body;
mod build;
mod evaluate;
mod functions;
mod lines;
mod matching;
mod search;
mod value;

use egg::Id;
use smallvec::SmallVec;

pub use self::body::{Declared, Parameter};
pub use self::functions::Function;
pub use self::lines::Lines;
pub use self::value::ExprValue;
use super::program::{Program, Var};
use crate::egraph::View;
use crate::error::Span;
use crate::extract::Prices;
use crate::saturate::State;

/// The steps that one search of one class may take, beyond those that its operands' number needs.
const STEPS_PER_SEARCH: usize = 50_000;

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
    fuel: usize,
    pub filter: MatchFilter,
    /// In a cost line, where dynamic extents read as their stand-ins.
    pub prices: Option<&'a Prices<'a>>,
    /// Whether to keep the closest miss.
    pub explains: bool,
    pub miss: Option<Miss>,
    /// How far the current attempt has got beyond the pattern.
    stage: usize,
}

/// Which nodes a search passes over.
#[derive(Clone, Copy, Debug, Default)]
pub struct MatchFilter {
    /// The rule that searches, which skips the nodes that it has shortened.
    pub rule: Option<u32>,
    /// Built-in rules are written for the forms that remain once no-ops are gone, and leave alone
    /// what the target keeps.
    pub is_built_in: bool,
    /// An operator is what its body says, so their types need no proof of being equal.
    pub is_definition: bool,
    pub skips_old_matches: bool,
    /// The depth of a pattern that passes over superseded nodes and detours.
    pub pruned_at: Option<usize>,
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
            fuel: STEPS_PER_SEARCH,
            filter: MatchFilter::default(),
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
