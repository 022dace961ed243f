//! How far a rule gets at each node that it could apply to.

mod attempts;
mod cost;
mod form;
mod unadded;

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::attempts::Attempts;
use crate::egraph::{Application, Lowered, View};
use crate::error::Span;
use crate::extract::{Costs, Extraction, Group, Prices};
use crate::ir::{Graph, Node, ValueId};
use crate::limits::Limit;
use crate::ops::Care;
use crate::rules::program::Program;
use crate::rules::run::Run;
use crate::rules::{Rule, TargetCosts, Verdict, WrittenLine};
use crate::saturate::{Proposal, State};
use crate::syntax::rules::Mode;

/// How far a rule got at a node. The greater is the closer to applying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    /// No rule sees the node.
    None,
    /// As far as a [`Miss`](crate::rules::run::Miss) says.
    Missed((usize, usize, usize)),
    /// It matches, in a round that did not look there.
    Unsearched,
    /// It matches, and its right side was not added.
    Withheld,
    /// Its right side was judged.
    Weighed,
    Applied,
}

struct Outcome {
    verdict: Verdict,
    reason: String,
    /// The part of the rule that decided.
    span: Span,
    progress: Progress,
    /// A matched call that would remain, and the chosen node outside the match that reads it.
    shared: Option<(Id, Id)>,
    /// The `fuses` line without which the right side would have been the cheaper.
    fuses: Option<WrittenLine>,
}

struct Finding<'l> {
    node: &'l Node,
    /// The node and what lies below it, as rules see them.
    normal_form: Option<String>,
    outcome: Outcome,
}

/// One block in one round, once its graph has been chosen.
pub struct Search<'a, 'l> {
    pub graph: &'a Graph,
    pub lowered: &'a Lowered<'l>,
    pub rules: &'a [Rule],
    pub costs: &'a TargetCosts<'a>,
    pub prices: &'a Prices<'a>,
    pub extraction: &'a Extraction,
    /// What saturation passed over. The last round of a run that is cut short has none.
    pub state: Option<&'a State>,
}

/// One direction of a rule, put to the nodes of a [`Search`].
struct Inquiry<'a, 'l> {
    search: &'a Search<'a, 'l>,
    view: View<'a>,
    rule: &'a Rule,
    id: u32,
    program: &'a Program,
    /// The rule's applications, by the calls that they matched.
    applications: FxHashMap<&'a [Id], &'a Application>,
    /// The classes that the block must compute.
    outputs: FxHashSet<Id>,
    /// For each call of the result, the groups that it is in, with their `fuses` lines.
    groups: FxHashMap<Id, Vec<(&'a WrittenLine, Group)>>,
    /// A value of the block for each class that has one, with a name if any has.
    values: FxHashMap<Id, ValueId>,
}

impl<'l> Search<'_, 'l> {
    /// The outcome at each node whose operator is that of the rule's first root.
    fn explain(&self, id: u32, was_replaced: &dyn Fn(&Node) -> bool) -> Vec<Finding<'l>> {
        let mut findings = Vec::new();
        for program in self.rules[id as usize].directions.iter() {
            let (inquiry, ops) = (
                Inquiry::new(self, id, program),
                program.left.patterns()[0].top_ops(),
            );
            for &(node, call) in &self.lowered.nodes {
                if ops.iter().any(|op| *op.name() == node.op) {
                    findings.push(inquiry.at(node, call, was_replaced(node)));
                }
            }
        }
        findings
    }
}

impl<'a, 'l> Inquiry<'a, 'l> {
    fn new(search: &'a Search<'a, 'l>, id: u32, program: &'a Program) -> Self {
        let (view, lowered) = (search.prices.view, search.lowered);
        let applications = view.0.analysis.applications.iter().rev();
        let mut values = Vec::from_iter(lowered.classes.iter().rev());
        values.sort_by_key(|(value, _)| !search.graph[**value].name.is_empty());
        Self {
            search,
            view,
            rule: &search.rules[id as usize],
            id,
            program,
            applications: (applications.filter(|own| own.rule == id))
                .map(|own| (&own.matched[..], own))
                .collect(),
            outputs: lowered.roots.iter().map(|&root| view.find(root)).collect(),
            groups: search.groups(),
            values: (values.into_iter())
                .map(|(&value, &class)| (view.find(class), value))
                .collect(),
        }
    }

    fn at(&self, node: &'l Node, call: Id, was_replaced: bool) -> Finding<'l> {
        let view = self.view;
        let mut run = Run::new(view, self.program);
        run.explains = true;
        let results = node.results.iter().flatten();
        let proposals = results
            .filter_map(|value| self.search.lowered.classes.get(value))
            .map(|&class| run.proposals(class, view.allows(Limit::Matches)))
            .find(|proposals| !proposals.is_empty());
        let judge = |proposal| {
            let proposal = Proposal {
                rule: self.id,
                may_round: self.rule.is_approx,
                ..proposal
            };
            (self.judge(&proposal, was_replaced), proposal.matched)
        };
        // The first of equals is the match that is closest to the block's own nodes.
        let judged = proposals.into_iter().flatten().rev().map(judge);
        let (outcome, normal_form) = match judged.max_by_key(|(outcome, _)| outcome.progress) {
            Some((outcome, matched)) => (outcome, Some(self.form_of_match(&matched))),
            None if view.op(call).is_none() || view.notes(call).is_hidden => {
                let op = &node.op;
                let reason =
                    format!("the node is ill-formed, random, or not the newest opset's {op}");
                (self.at_root(Verdict::Opset, reason, Progress::None), None)
            }
            None => (self.missed(run), Some(self.form_at(call))),
        };
        Finding {
            node,
            normal_form,
            outcome,
        }
    }

    fn missed(&self, run: Run) -> Outcome {
        let Some(miss) = run.miss else {
            let reason = "nothing reads the node's result";
            return self.at_root(Verdict::Pattern, reason, Progress::None);
        };
        let progress = Progress::Missed(miss.progress);
        Outcome {
            span: miss.span,
            ..self.at_root(miss.obstacle.into(), miss.reason, progress)
        }
    }

    fn judge(&self, proposal: &Proposal, was_replaced: bool) -> Outcome {
        let view = self.view;
        if was_replaced {
            return self.at_right(Verdict::Applied, "the rule replaced it", Progress::Applied);
        }
        if let Some(reason) = hazard(proposal.neglects(view)) {
            return self.at_root(Verdict::Condition, reason, Progress::Weighed);
        }
        let application = self.applications.get(&proposal.matched[..]).copied();
        if let Some(reason) = self.objection(proposal, application) {
            return self.at_right(Verdict::Target, reason, Progress::Weighed);
        }
        let mut roots = proposal.replacements.iter();
        if roots.all(|(class, ..)| view.is_constant(*class)) {
            let reason = "the node is a constant, and is folded";
            return self.at_right(Verdict::Cost, reason, Progress::Weighed);
        }
        match application {
            Some(application) => self.compare_costs(proposal, application),
            None => self.why_not_added(proposal),
        }
    }

    /// What the target has against a match.
    fn objection(&self, proposal: &Proposal, application: Option<&Application>) -> Option<String> {
        let (view, costs, root) = (self.view, self.search.costs, proposal.matched[0]);
        let op = |node: Id| view.op(node).map(|(op, _)| op);
        if self.rule.mode == Mode::Lowering && !costs.lowers(view, root, Some(&self.rule.name)) {
            let op = op(root)?;
            return Some(match self.rule.defines {
                Some(_) => format!("the target has {op}, so its body need not replace it"),
                None => format!("the target has this {op}, so it need not be lowered"),
            });
        }
        let is_kept = |&call: &Id| self.rule.is_built_in && view.notes(call).is_kept.get();
        if let Some(op) = proposal
            .matched
            .iter()
            .copied()
            .filter(is_kept)
            .find_map(op)
        {
            return Some(format!("the target keeps this {op} as it is"));
        }
        let calls = proposal.calls();
        let mut made = calls.iter().map(|staged| &staged.call.op);
        if let Some(op) = made.find(|op| costs.target.lacks(Some(op))) {
            return Some(format!("the target lacks {op}"));
        }
        let added = application?.added.clone().map(Id::from);
        if let Some(op) = (added.clone().filter(|&node| costs.lacks(view, node))).find_map(op) {
            return Some(format!("the target lacks such a {op}"));
        }
        let mut avoided = added.filter(|node| self.search.extraction.avoided.contains(node));
        Some(format!(
            "the target avoids such a {}",
            avoided.find_map(op)?
        ))
    }

    fn at_root(&self, verdict: Verdict, reason: impl Into<String>, progress: Progress) -> Outcome {
        Outcome {
            verdict,
            reason: reason.into(),
            span: self.program.left.patterns()[0].span.clone(),
            progress,
            shared: None,
            fuses: None,
        }
    }

    fn at_right(&self, verdict: Verdict, reason: impl Into<String>, progress: Progress) -> Outcome {
        Outcome {
            span: self.program.right[0].expr().span.clone(),
            ..self.at_root(verdict, reason, progress)
        }
    }
}

/// Why a rule is kept from a value that needs this care.
fn hazard(neglected: Care) -> Option<&'static str> {
    let reasons = [
        (
            Care::STEP,
            "it may round, and the value is later compared or made a whole number",
        ),
        (
            Care::POLE,
            "it may round, and the value later has its reciprocal, root or logarithm taken",
        ),
        (
            Care::SIGN,
            "it may change the sign of a zero, and the value is later divided by",
        ),
    ];
    let found = reasons.into_iter().find(|(care, _)| neglected.meets(*care));
    found.map(|(_, reason)| reason)
}
