//! A rule, and the egg rewrites that it becomes.

use std::sync::Arc;

use egg::{Id, Rewrite, SearchMatches, Searcher};

use super::program::{Left, Program};
use super::run::{MatchFilter, Run};
use crate::egraph::{Analysis, EGraph, ENode, View};
use crate::error::{Error, Result, Source, Span};
use crate::ops::Op;
use crate::saturate::{AddProposal, IndexedRewrite, Proposal, Reach};
use crate::syntax::rules as ast;

pub struct Rule {
    pub name: String,
    /// The file's name is its path, or `std.NAME`.
    pub source: Source,
    pub span: Span,
    pub is_approx: bool,
    pub is_always: bool,
    pub is_built_in: bool,
    /// Whether the user named its file, rather than only `std`.
    pub is_users: bool,
    /// For the rule that a declared operator's body implies, that operator. It applies only on
    /// targets that lack the operator.
    pub defines: Option<Op>,
    /// Left to right, then right to left if the rule goes both ways.
    pub directions: Vec<Arc<Program>>,
}

impl Rule {
    pub fn documentation(&self) -> String {
        ast::documentation(&self.source, self.span.start)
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
    pub fn answers_to(&self, name: &str) -> bool {
        let in_file = name.strip_prefix(self.source.name());
        self.name == name
            || in_file
                .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('.') == Some(&self.name))
    }

    /// The egg rewrite for each direction. With `is_forced`, what they match may not remain.
    pub fn rewrites(&self, id: u32, is_forced: bool) -> Result<Vec<IndexedRewrite>> {
        let rewrite = |program: &Arc<Program>| {
            let patterns = program.left.patterns();
            let reach = match &program.left {
                Left::Siblings(..) => Reach::Siblings,
                _ if patterns.len() > 1 => Reach::Roots,
                _ => Reach::Depth(patterns[0].depth()),
            };
            let filter = MatchFilter {
                rule: Some(id),
                is_built_in: self.is_built_in,
                is_definition: self.defines.is_some(),
                skips_old_matches: true,
                pruned_at: match reach {
                    Reach::Depth(depth) if self.is_built_in => Some(depth),
                    _ => None,
                },
            };
            let searcher = RuleSearcher {
                program: program.clone(),
                filter,
                is_forced,
                may_round: self.is_approx,
                is_requested: !self.is_built_in || self.defines.is_some(),
            };
            Ok(IndexedRewrite {
                rewrite: Rewrite::new(self.name.as_str(), searcher, AddProposal)
                    .map_err(Error::new)?,
                id,
                roots: patterns[0].top_ops(),
                below: patterns[0].ops_below().into_iter().flatten().collect(),
                reach,
                made: program.made().cloned(),
            })
        };
        self.directions.iter().map(rewrite).collect()
    }
}

/// Matches a left side, tests the conditions, and builds the right side without adding it.
struct RuleSearcher {
    program: Arc<Program>,
    filter: MatchFilter,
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
        let mut run = Run::new(View(egraph), &self.program);
        run.filter = self.filter;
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
