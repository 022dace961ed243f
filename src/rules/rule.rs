//! A rule, and the egg rewrites that it becomes.

use std::sync::{Arc, LazyLock};

use egg::{Id, Rewrite, SearchMatches, Searcher};

use super::load::Needs;
use super::program::{Left, Program};
use super::run::{MatchFilter, Run, Skeleton};
use crate::egraph::{Analysis, EGraph, ENode, View};
use crate::error::{Source, Span};
use crate::ops::Op;
use crate::saturate::{AddProposal, IndexedRewrite, Proposal, Pruning, Reach};
use crate::syntax::rules::{self as ast, Mode};

pub type Lazy<T> = LazyLock<T, Box<dyn FnOnce() -> T + Send>>;

pub struct Rule {
    pub name: String,
    /// The file's name is its path, or `std.NAME`.
    pub source: Source,
    pub span: Span,
    pub is_approx: bool,
    /// For an approximation that is meant, how far the sides may differ, as a share of the largest
    /// element among the rule's operands and results.
    pub tolerance: Option<f64>,
    pub mode: Mode,
    pub is_built_in: bool,
    /// Whether the user named its file, rather than only `std`.
    pub is_users: bool,
    /// For the rule that a declared operator's body implies, that operator.
    pub defines: Option<Op>,
    /// It cannot match without an operator from each of these lists of names.
    pub needs: Lazy<Needs>,
    /// Left to right, then right to left if the rule goes both ways.
    pub directions: Lazy<Vec<Arc<Program>>>,
}

impl Rule {
    pub fn documentation(&self) -> String {
        ast::documentation(&self.source, self.span.start)
    }

    /// The operator that a built-in rule asks about with `worth can_build(..)`. It is read off the text,
    /// so that a rule which is of no use need not be compiled.
    pub fn builds(&self) -> Option<Op> {
        let text = (self.is_built_in).then(|| &self.source.text()[self.span.clone()])?;
        let (_, rest) = text.split_once("worth can_build(\"")?;
        Op::standard(rest.split_once('"')?.0)
    }

    /// The rule as it is written, below its documentation.
    pub fn text(&self) -> String {
        let written = &self.source.text()[self.span.clone()];
        match self.documentation().as_str() {
            "" => written.to_owned(),
            documentation => format!("/// {documentation}\n{written}"),
        }
    }

    /// Whether `--skip` or `--explain` means this rule by `name`: its own, its file's, or both.
    /// The parts of a built-in file answer to that file's name too.
    pub fn answers_to(&self, name: &str) -> bool {
        let file = self.source.name();
        let whole = (file.rsplit_once('.').map(|(whole, _)| whole))
            .filter(|whole| self.is_built_in && *whole != "std");
        let is_within = |file: &str| {
            let rest = name.strip_prefix(file);
            rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('.') == Some(&self.name))
        };
        self.name == name || is_within(file) || whole.is_some_and(is_within)
    }

    /// The egg rewrite for each direction.
    pub fn rewrites(&self, id: u32) -> Vec<IndexedRewrite> {
        let rewrite = |(program, is_reverse): (&Arc<Program>, bool)| {
            let (patterns, reach) = (program.left.patterns(), reach(program));
            let searcher = RuleSearcher {
                program: program.clone(),
                filter: MatchFilter {
                    rule: id,
                    is_reverse,
                    is_built_in: self.is_built_in,
                    only_omits: program.only_omits(),
                    is_definition: self.defines.is_some(),
                    pruning: self.pruning(program),
                },
                has_one_root: matches!(reach, Reach::Depth(_)),
                is_forced: self.mode == Mode::Always,
                may_round: self.is_approx,
                is_requested: !self.is_built_in || self.defines.is_some(),
            };
            IndexedRewrite {
                rewrite: Rewrite::new(self.name.as_str(), searcher, AddProposal)
                    .expect("both sides have the one variable"),
                id,
                is_reverse,
                is_lowering: self.mode == Mode::Lowering,
                is_built_in: self.is_built_in,
                may_round: self.is_approx,
                roots: patterns[0].top_ops(),
                below: patterns[0].ops_below().into_iter().flatten().collect(),
                reach,
                made: program.made().cloned(),
            }
        };
        self.directions
            .iter()
            .zip([false, true])
            .map(rewrite)
            .collect()
    }

    /// Pruning keeps the forms that are cheapest as they stand. A rule that must apply, that lowers, or
    /// that is about a back end's own operators may need any of the others.
    pub fn pruning(&self, program: &Program) -> Option<Pruning> {
        (self.mode == Mode::Plain && !program.names_declared).then(|| Pruning {
            depth: matches!(reach(program), Reach::Depth(_)).then_some(program.depth),
            made: program.made().cloned(),
            spelled: program.spelled(),
            spares_input: program.introduces_operator(),
        })
    }
}

fn reach(program: &Program) -> Reach {
    match &program.left {
        Left::Siblings(..) => Reach::Siblings,
        left if left.patterns().len() > 1 => Reach::Roots,
        _ => Reach::Depth(program.depth),
    }
}

/// Matches a left side, tests the conditions, and builds the right side without adding it.
struct RuleSearcher {
    program: Arc<Program>,
    filter: MatchFilter,
    has_one_root: bool,
    is_forced: bool,
    may_round: bool,
    is_requested: bool,
}

impl Searcher<ENode, Analysis> for RuleSearcher {
    fn search_eclass_with_limit(
        &self,
        egraph: &EGraph,
        class: Id,
        limit: usize,
    ) -> Option<SearchMatches<'_, ENode>> {
        let (view, root) = (View(egraph), &self.program.left.patterns()[0]);
        if !Skeleton::new(view, Some(&self.filter)).fits(root, class, self.has_one_root) {
            return None;
        }
        let mut run = Run::new(view, &self.program);
        run.filter = Some(&self.filter);
        let mut proposals = run.proposals(class, limit);
        for proposal in &mut proposals {
            proposal.is_forced = self.is_forced;
            proposal.may_round = self.may_round;
            proposal.is_requested = self.is_requested;
        }
        Proposal::park(egraph, class, proposals)
    }

    fn vars(&self) -> Vec<egg::Var> {
        vec![Proposal::variable()]
    }
}
