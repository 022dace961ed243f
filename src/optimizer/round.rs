//! One round: every block of the graph goes through an e-graph, outer blocks first.
//!
//! Each round starts from the last one's result, so what a limit or an order of events kept from
//! one round is found by the next, in an e-graph that is small again.

use rustc_hash::{FxHashMap, FxHashSet};

use super::explain::Search;
use super::record::Record;
use super::settings::Optimizer;
use super::{branches, flow, frozen, legal, palette};
use crate::egraph::{self, Lacking, Lowered, Scope, Selection, View};
use crate::error::{Error, Result};
use crate::extract::{Costs, PriceList, extract};
use crate::formats::disk::Scratch;
use crate::ir::{Block, Graph, Node, OpName, Type, ValueId};
use crate::limits::Limit;
use crate::ops::{self, Care, Fact};
use crate::rules::{Target, TargetCosts};
use crate::saturate::{self, RuleIndex, Searched, saturate};

pub struct Rounds<'a, 'r> {
    optimizer: &'a Optimizer,
    target: &'a Target,
    costs: TargetCosts<'a>,
    record: &'r mut Record<'a>,
    scope: Scope<'a>,
    /// The rules, for each opset that a block has.
    rules: FxHashMap<i64, RuleIndex<'a>>,
    searched: Searched,
    scratch: Scratch,
    /// For each value that the round started with, the care that it needs.
    cares: Vec<Care>,
    /// The constants that several blocks read.
    shared: FxHashSet<ValueId>,
    /// How many rounds have ended.
    done: usize,
    /// Whether the current round has changed a block, or has left siblings for the next to join.
    goes_on: bool,
    lacking: Lacking,
    /// Whether the latest round has started with calls that the target lacks.
    has_lacking: bool,
    /// A node that an `always` rule matched in the latest round, and that is still there.
    remaining: Option<Error>,
}

impl<'a, 'r> Rounds<'a, 'r> {
    pub fn new(
        optimizer: &'a Optimizer,
        target: &'a Target,
        record: &'r mut Record<'a>,
        lacking: Lacking,
    ) -> Self {
        Self {
            optimizer,
            target,
            costs: TargetCosts::new(target),
            record,
            scope: optimizer.scope(),
            rules: FxHashMap::default(),
            searched: Searched::default(),
            scratch: Scratch::default(),
            cares: Vec::new(),
            shared: FxHashSet::default(),
            done: 0,
            goes_on: false,
            lacking,
            has_lacking: false,
            remaining: None,
        }
    }

    /// Runs the next round, and says whether another could find more.
    pub fn run(&mut self, graph: &mut Graph) -> Result<bool> {
        // The round after the last has no rules, and only finds the cost of the result.
        let remaining = self.remaining.take().filter(|_| !self.has_rules());
        self.goes_on = false;
        self.record.begin_round();
        if std::mem::take(&mut self.has_lacking)
            && self.lacking == Lacking::Insist
            && self.scope.folds
        {
            legal::precompute(graph, self.target, self.scope.registry);
        }
        let are_types_fresh = self.done > 0 && !self.simplify_flow(graph);
        self.survey(graph, are_types_fresh);

        let mut main = std::mem::take(&mut graph.main);
        self.block(graph, &mut main, graph.opset(), false)?;
        graph.main = main;
        let calls = calls_of_functions(graph);
        for index in (0..graph.functions.len()).rev() {
            let op = &graph.functions[index].op;
            if !legal::is_native(op, self.target, self.scope.registry)
                && self.learn_inputs(graph, index, &calls[op])
            {
                let opset = graph.functions[index].opset(graph.opset());
                let mut body = std::mem::take(&mut graph.functions[index].body);
                self.block(graph, &mut body, opset, true)?;
                graph.functions[index].body = body;
            }
        }
        if !self.has_rules() {
            self.remaining = remaining;
            self.record.limits.note(Limit::Rounds);
            return Ok(false);
        }
        self.done += 1;
        self.goes_on |= self.has_lacking && self.lacking != Lacking::Insist;
        self.lacking = match self.lacking {
            Lacking::Wait => Lacking::Lower,
            Lacking::Lower | Lacking::Insist => Lacking::Insist,
        };
        // Branches, loops and sequences are simplified from the second round on.
        Ok(self.goes_on || self.done == 1 && (!graph.is_flat() || flow::may_apply(graph)))
    }

    /// Simplifies loops and sequences if a search is to follow, and says whether any has changed.
    fn simplify_flow(&mut self, graph: &mut Graph) -> bool {
        if !self.scope.folds || !self.has_rules() {
            return false;
        }
        let changes = flow::simplify(graph, self.target, self.scope.registry, &self.scope.frozen);
        let is_changed = !changes.is_empty();
        self.record.add_changes(changes);
        is_changed
    }

    fn has_rules(&self) -> bool {
        self.done < self.optimizer.effort.allows(Limit::Rounds)
    }

    /// Finds out what no single block's e-graph can see.
    fn survey(&mut self, graph: &mut Graph, are_types_fresh: bool) {
        let (registry, is_flat) = (self.scope.registry, graph.is_flat());
        // An earlier round has left the types of the main block's values in the graph.
        let mut facts = match is_flat && are_types_fresh {
            true => ops::declared_facts(graph),
            false => {
                let mut inference = ops::infer_values(graph, registry);
                let brittle = std::mem::take(&mut inference.brittle);
                self.scope.frozen.extend(frozen::sources(graph, brittle));
                inference.proven()
            }
        };
        // The first round removes the nodes whose results nothing reads.
        if self.scope.folds && self.done > 0 && !is_flat {
            branches::settle(graph, &mut facts, registry);
        }
        if self.done == 0 {
            self.scope.palette = palette::of(graph, &self.costs, &self.optimizer.rules).into();
            self.scope.crosses_batch = ops::crosses_batch(graph, &facts, registry);
        }
        self.cares = ops::cares(graph, &facts, registry);
        for &value in &self.scope.frozen {
            facts[value.index()] = Fact::of(graph[value].ty.clone());
        }
        self.shared = if is_flat {
            FxHashSet::default()
        } else {
            shared_constants(graph)
        };
        self.scope.facts = if is_flat { Vec::new() } else { facts };
    }

    fn block(
        &mut self,
        graph: &mut Graph,
        block: &mut Block,
        opset: i64,
        is_nested: bool,
    ) -> Result<()> {
        let price_list = PriceList::default();
        let mut lowered = egraph::lower(graph, block, opset, &mut self.scope);
        lowered.egraph.analysis.is_nested = is_nested;
        lowered.egraph.analysis.lacking = self.lacking;
        self.scope.cancellation.check()?;
        self.annotate(graph, &mut lowered, &price_list);
        let state = self.has_rules().then(|| {
            let (optimizer, target) = (self.optimizer, self.target);
            let index = || RuleIndex::new(opset, optimizer.active_rules(target));
            let rules = self.rules.entry(opset).or_insert_with(index);
            rules.offers_siblings = self.done > 0;
            saturate(
                &mut lowered.egraph,
                rules,
                (&price_list, &self.costs),
                &mut self.record.tallies,
            )
        });
        self.scope.cancellation.check()?;
        let prices = price_list.on(View(&lowered.egraph), &self.costs);
        let extraction = extract(&prices, &lowered.roots, &mut self.scratch);
        self.scope.cancellation.check()?;
        self.record.add_block(&lowered, &prices, &extraction);
        let selection = &extraction.selection;
        self.remaining =
            (self.remaining.take()).or_else(|| self.forbidden(graph, &lowered, selection));

        // Subgraphs and functions learn from raising what is known of the values around them.
        let is_leaf = graph.functions.is_empty()
            && block
                .nodes
                .iter()
                .all(|node| node.subgraphs().next().is_none());
        let stays =
            self.done > 0 && is_leaf && egraph::keep_unchanged(graph, block, &lowered, selection);
        let raise = || egraph::raise(graph, block, &lowered, selection, &mut self.scope);
        let raised = (!stays).then(raise).transpose()?;
        let search = Search {
            graph,
            lowered: &lowered,
            rules: self.optimizer.rules.rules(),
            costs: &self.costs,
            prices: &prices,
            extraction: &extraction,
            state: state.as_ref(),
        };
        self.record.add_result(&search, raised.as_ref());
        let Some(raised) = raised else {
            return Ok(());
        };
        self.goes_on |= raised.is_changed;
        if let (0, false, Some(rules)) = (self.done, self.goes_on, self.rules.get_mut(&opset)) {
            self.goes_on = saturate::has_siblings(&mut lowered.egraph, rules);
            self.record.limits.add(&lowered);
        }
        drop(lowered);
        block.nodes = raised.nodes;

        // What an operator that we do not know passes to its subgraphs is unknown too.
        let registry = self.scope.registry;
        for node in block
            .nodes
            .iter_mut()
            .filter(|node| registry.get(&node.op, opset).is_some())
        {
            node.subgraphs_mut()
                .try_for_each(|inner| self.block(graph, inner, opset, true))?;
        }
        Ok(())
    }

    /// Tells a new e-graph what the survey, the target and earlier rounds know of its block.
    fn annotate(&mut self, graph: &Graph, lowered: &mut Lowered, prices: &PriceList) {
        lowered.take_care(|value| self.cares.get(value.index()).copied().unwrap_or_default());
        lowered.make_room(graph, |value| self.shared.contains(&value));
        let view = View(&lowered.egraph);
        self.record
            .add_cost(prices.on(view, &self.costs).of_block(lowered));
        for call in lowered
            .nodes
            .iter()
            .flat_map(|(_, call)| self.costs.kept(view, *call))
        {
            view.notes(call).is_kept.set(true);
        }
        let mut calls = lowered.nodes.iter();
        self.has_lacking |= calls.any(|&(_, call)| self.costs.lacks(view, call));
        self.searched.skip_known(lowered, &self.costs);
        self.record.limits.confirm(lowered);
    }

    /// Gives a function's inputs the types on which all its calls agree. Says whether the body
    /// may be rewritten, which it may not if a call leaves an input out.
    fn learn_inputs(&mut self, graph: &Graph, index: usize, calls: &[Operands]) -> bool {
        let function = &graph.functions[index];
        for (position, input) in function.body.inputs.iter().enumerate() {
            let operands: Option<Vec<_>> = calls.iter().map(|call| *call.get(position)?).collect();
            let Some(operands) = operands else {
                return false;
            };
            let facts = &self.scope.facts;
            let types = operands.iter().map(|operand| {
                facts
                    .get(operand.index())
                    .map_or(&graph[*operand].ty, |fact| &fact.ty)
            });
            let shared = types
                .cloned()
                .reduce(|a, b| a.either(&b))
                .unwrap_or(Type::Unknown);
            self.scope.facts[input.index()] = Fact::of(shared);
        }
        !calls.is_empty()
    }

    /// The error for the first chosen node that an `always` rule has matched.
    fn forbidden(&self, graph: &Graph, lowered: &Lowered, selection: &Selection) -> Option<Error> {
        let (view, rules) = (View(&lowered.egraph), self.optimizer.rules.rules());
        let forbidder = |node: egg::Id| Some(&rules[view.notes(node).forbidden_by? as usize]);
        let (id, rule) = selection
            .nodes
            .iter()
            .find_map(|&id| Some((id, forbidder(id)?)))?;
        let node = Node {
            op: view.op(id)?.0.name().clone(),
            ..lowered.source_of(id).cloned().unwrap_or_default()
        };
        let rivals = view
            .members(id)
            .iter()
            .filter(|&&other| selection.chosen(view, id) != Some(other));
        let help = match rivals.filter_map(|&other| forbidder(other)).next() {
            Some(other) if std::ptr::eq(other, rule) => "the rule matches its own result".to_owned(),
            Some(other) => format!("`{}` and `{}` undo each other", rule.name, other.name),
            None => "its replacement needs something that the target lacks, or that an `always` rule matches too".to_owned(),
        };
        let message = format!(
            "{} remains, although the `always` rule `{}` matches it",
            graph.describe(&node),
            rule.name
        );
        Some(rule.source.error(&rule.span, message).with_help(help))
    }

    pub fn check_nothing_forbidden_remains(&mut self) -> Result<()> {
        self.remaining.take().map_or(Ok(()), Err)
    }
}

fn shared_constants(graph: &Graph) -> FxHashSet<ValueId> {
    let (mut first_readers, mut shared) = (FxHashMap::default(), FxHashSet::default());
    let blocks = graph.bodies().flat_map(|(body, _)| body.all_blocks());
    for (number, block) in blocks.enumerate() {
        let operands = block
            .nodes
            .iter()
            .flat_map(|node| node.operands.iter().flatten());
        for &value in operands.filter(|&&value| graph[value].constant.is_some()) {
            if *first_readers.entry(value).or_insert(number) != number {
                shared.insert(value);
            }
        }
    }
    shared
}

type Operands = Vec<Option<ValueId>>;

/// The operands of each call of each local function.
fn calls_of_functions(graph: &Graph) -> FxHashMap<OpName, Vec<Operands>> {
    let names = graph.functions.iter().map(|function| function.op.clone());
    let mut calls: FxHashMap<_, _> = names.map(|name| (name, Vec::new())).collect();
    let bodies = graph.functions.iter().map(|function| &function.body);
    for node in bodies.chain([&graph.main]).flat_map(Block::all_nodes) {
        if let Some(own) = calls.get_mut(&node.op) {
            own.push(node.operands.clone());
        }
    }
    calls
}
