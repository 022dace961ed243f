//! A rule, and the egg rewrites that it becomes.

use std::sync::Arc;

use egg::{Id, Rewrite, SearchMatches, Searcher};

use super::compile::Compiler;
use super::declared;
use super::files::Library;
use super::program::{Left, Program};
use super::run::{Run, Sight};
use crate::egraph::{self, AddProposal, Analysis, EGraph, ENode, Proposal, Reach, View};
use crate::error::{Error, Result, Source, Span};
use crate::ops::{Op, Registry};
use crate::syntax::rules::{self as ast, Item};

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
    pub fn rewrites(&self, id: u32, is_forced: bool) -> Result<Vec<egraph::Rule>> {
        let rewrite = |program: &Arc<Program>| {
            let patterns = program.left.patterns();
            let reach = match &program.left {
                Left::Siblings(..) => Reach::Siblings,
                _ if patterns.len() > 1 => Reach::Roots,
                _ => Reach::Depth(patterns[0].depth()),
            };
            let sight = Sight {
                rule: Some(id),
                is_built_in: self.is_built_in,
                is_definition: self.defines.is_some(),
                skips_old_matches: true,
                pruned_at: match reach {
                    Reach::Depth(depth) if self.is_built_in => Some(depth),
                    _ => None,
                },
            };
            let searcher = Search {
                program: program.clone(),
                sight,
                is_forced,
                may_round: self.is_approx,
                is_requested: !self.is_built_in || self.defines.is_some(),
            };
            Ok(egraph::Rule {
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
struct Search {
    program: Arc<Program>,
    sight: Sight,
    is_forced: bool,
    may_round: bool,
    is_requested: bool,
}

impl Searcher<ENode, Analysis> for Search {
    fn search_eclass_with_limit(
        &self,
        egraph: &EGraph,
        class: Id,
        limit: usize,
    ) -> Option<SearchMatches<'_, ENode>> {
        let mut run = Run::new(View(egraph), &self.program);
        run.sight = self.sight;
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

/// The rules of every file, sorted so that the order in which they were written decides nothing.
pub fn compile_all(library: &Library, registry: &Registry) -> Result<Vec<Rule>> {
    let mut rules = Vec::new();
    for (file, item) in library.items() {
        let home = &library.files[file];
        let plain = |name: String, span: &Span, directions| Rule {
            name,
            source: home.source.clone(),
            span: span.clone(),
            is_approx: false,
            is_always: false,
            is_built_in: home.built_in.is_some(),
            is_users: home.is_users,
            defines: None,
            directions,
        };
        match item {
            Item::Rule(rule) => {
                let directions = directions(rule, library, registry, file)?;
                rules.push(Rule {
                    is_approx: rule.approx,
                    is_always: rule.always,
                    ..plain(rule.name.text.clone(), &rule.span, directions)
                });
            }
            Item::Operator(operator) => {
                if let Some(rule) = declared::as_rule(&home.source, operator)? {
                    let directions = directions(&rule, library, registry, file)?;
                    rules.push(Rule {
                        defines: registry.find(&operator.name.op),
                        ..plain(rule.name.text, &rule.span, directions)
                    });
                }
            }
            Item::Family(family) => drop(library.operators(registry, file, &family.name)?),
            Item::Pattern(pattern) if home.is_users => {
                Compiler::new(library, registry, file).check_pattern(pattern)?
            }
            Item::Function(function) if home.is_users => {
                let mut compiler = Compiler::new(library, registry, file);
                function
                    .parameters
                    .iter()
                    .try_for_each(|name| compiler.parameter(name, crate::ops::SlotKind::Operand))?;
                compiler.body([&function.body], &[])?;
            }
            _ => {}
        }
    }
    rules.sort_by(|a, b| (&a.name, a.source.name()).cmp(&(&b.name, b.source.name())));
    Ok(rules)
}

fn directions(
    rule: &ast::Rule,
    library: &Library,
    registry: &Registry,
    file: usize,
) -> Result<Vec<Arc<Program>>> {
    if rule.always && rule.both_ways {
        let message = "an `always` rule cannot go both ways: each direction would undo the other";
        return Err(library.files[file].source.error(&rule.name.span, message));
    }
    let compile = |left, right, is_reverse| {
        let mut compiler = Compiler::new(library, registry, file);
        compiler.is_approx = rule.approx;
        compiler
            .rule(left, right, &rule.clauses, is_reverse)
            .map(Arc::new)
    };
    let mut directions = vec![compile(&rule.left, &rule.right, false)?];
    if rule.both_ways {
        let reverse = compile(&rule.right, &rule.left, true);
        directions.push(reverse.map_err(|error| error.within("read from right to left"))?);
    }
    Ok(directions)
}
