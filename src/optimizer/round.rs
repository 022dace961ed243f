//! One round: every block of the graph goes through an e-graph, outer blocks first.
//!
//! Each round starts from the last one's result, so what a limit or an order of events kept from
//! one round is found by the next, in an e-graph that is small again.

use rustc_hash::{FxHashMap, FxHashSet};

use super::changes::changes;
use super::record::Record;
use super::{FOLD, Optimizer, branches, frozen};
use crate::egraph::{self, Lowered, Scope, Selection, View};
use crate::error::{Error, Result};
use crate::extract::{Costs, PriceList, extract};
use crate::formats::disk::Scratch;
use crate::ir::{Block, Graph, OpName, Type, ValueId};
use crate::ops::{self, Care, Fact};
use crate::rules::Target;
use crate::saturate::{IndexedRewrite, Limits, Searched, saturate};

const LIMITS: Limits = Limits {
    sweeps: 8,
    generations: 10,
    growth: 4,
};

pub struct Rounds<'a, 'r> {
    optimizer: &'a Optimizer,
    target: &'a Target,
    record: &'r mut Record<'a>,
    scope: Scope<'a>,
    limits: Limits,
    searched: Searched,
    scratch: Scratch,
    /// For each value that the round started with, the care that it needs.
    cares: Vec<Care>,
    /// The constants that several blocks read.
    shared: FxHashSet<ValueId>,
    /// Whether a round has removed the nodes whose results nothing reads.
    is_live: bool,
    /// A node that an `always` rule matched in the latest round, and that is still there.
    remaining: Option<Error>,
}

impl<'a, 'r> Rounds<'a, 'r> {
    pub fn new(optimizer: &'a Optimizer, target: &'a Target, record: &'r mut Record<'a>) -> Self {
        let folds = !optimizer.skipped.iter().any(|name| name == FOLD);
        let scope = Scope::new(optimizer.rules.registry(), folds);
        Self {
            optimizer,
            target,
            record,
            scope,
            limits: LIMITS.times(optimizer.effort),
            searched: Searched::default(),
            scratch: Scratch::default(),
            cares: Vec::new(),
            shared: FxHashSet::default(),
            is_live: false,
            remaining: None,
        }
    }

    /// Says whether anything changed.
    pub fn run(&mut self, graph: &mut Graph, rules: &[&IndexedRewrite]) -> Result<bool> {
        self.remaining = None;
        let changes = self.record.begin_round();
        if !rules.is_empty() {
            // What a limit kept from an earlier round is found in this one.
            for tally in self.record.tallies() {
                tally.was_stopped = false;
            }
        }
        self.survey(graph);

        let mut main = std::mem::take(&mut graph.main);
        self.block(graph, &mut main, graph.opset(), false, rules)?;
        graph.main = main;
        let calls = calls_of_functions(graph);
        for index in (0..graph.functions.len()).rev() {
            if self.learn_inputs(graph, index, &calls[&graph.functions[index].op]) {
                let opset = graph.functions[index].opset(graph.opset());
                let mut body = std::mem::take(&mut graph.functions[index].body);
                self.block(graph, &mut body, opset, true, rules)?;
                graph.functions[index].body = body;
            }
        }
        Ok(self.record.changes() > changes)
    }

    /// Finds out what no single block's e-graph can see.
    fn survey(&mut self, graph: &mut Graph) {
        let (registry, is_flat) = (self.scope.registry, graph.is_flat());
        // An earlier round has left the types of the main block's values in the graph.
        let mut facts = match is_flat && self.is_live {
            true => ops::declared_facts(graph),
            false => {
                let mut inference = ops::infer_values(graph, registry);
                let brittle = std::mem::take(&mut inference.brittle);
                self.scope.frozen.extend(frozen::sources(graph, brittle));
                inference.proven()
            }
        };
        if self.scope.folds && self.is_live && !is_flat {
            branches::settle(graph, &mut facts, registry);
        }
        self.is_live = true;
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

    /// A last round without rules, which finds the cost of the result.
    pub fn measure(&mut self, graph: &mut Graph) -> Result<bool> {
        let remaining = self.remaining.take();
        self.run(graph, &[])?;
        self.remaining = remaining;
        Ok(false)
    }

    fn block(
        &mut self,
        graph: &mut Graph,
        block: &mut Block,
        opset: i64,
        is_nested: bool,
        rules: &[&IndexedRewrite],
    ) -> Result<()> {
        let mut lowered = egraph::lower(graph, block, opset, &mut self.scope);
        lowered.egraph.analysis.is_nested = is_nested;
        lowered.egraph.analysis.is_opset_given = self.optimizer.opset.is_some();
        let price_list = PriceList::new(self.target);
        self.record
            .add_cost(price_list.on(View(&lowered.egraph)).of_block(&lowered));
        lowered.take_care(|value| self.cares.get(value.index()).copied().unwrap_or_default());
        lowered.make_room(graph, |value| self.shared.contains(&value));
        let view = View(&lowered.egraph);
        for call in lowered
            .nodes
            .iter()
            .flat_map(|(_, call)| self.target.kept(view, *call))
        {
            view.notes(call).is_kept.set(true);
        }
        self.searched.skip_known(&mut lowered);
        saturate(
            &mut lowered.egraph,
            rules,
            &price_list,
            self.limits,
            self.record.tallies(),
        );
        let prices = price_list.on(View(&lowered.egraph));
        let extraction = extract(&prices, &lowered.roots, &mut self.scratch);
        self.record
            .look_for_missed_gains(&prices, &lowered.roots, &extraction);
        let selection = &extraction.selection;
        let order = egraph::raise(graph, block, &lowered, selection, &mut self.scope)?;

        let changes = changes(&lowered, &extraction, &prices, &block.nodes, &order);
        self.record
            .add_block(graph, &lowered, &prices, &extraction, changes);
        self.remaining = self
            .remaining
            .take()
            .or_else(|| self.forbidden(graph, block, &lowered, selection, &order));
        drop(lowered);

        // What an operator that we do not know passes to its subgraphs is unknown too.
        let registry = self.scope.registry;
        for node in block
            .nodes
            .iter_mut()
            .filter(|node| registry.get(&node.op, opset).is_some())
        {
            node.subgraphs_mut()
                .try_for_each(|inner| self.block(graph, inner, opset, true, rules))?;
        }
        Ok(())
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

    fn forbidden(
        &self,
        graph: &Graph,
        block: &Block,
        lowered: &Lowered,
        selection: &Selection,
        order: &[egg::Id],
    ) -> Option<Error> {
        let (view, rules) = (View(&lowered.egraph), self.optimizer.rules.rules());
        let forbidder = |node: egg::Id| Some(&rules[view.notes(node).forbidden_by? as usize]);
        let (node, id, rule) = block
            .nodes
            .iter()
            .zip(order)
            .find_map(|(node, &id)| Some((node, id, forbidder(id)?)))?;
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
            graph.describe(node),
            rule.name
        );
        Some(rule.source.error(&rule.span, message).with_help(help))
    }

    pub fn check_nothing_forbidden_remains(&mut self, graph: &Graph) -> Result<()> {
        let is_lacking = |op| {
            graph.function(op).is_none()
                && self
                    .scope
                    .registry
                    .find(op)
                    .is_some_and(|op| self.target.lacks(&op))
        };
        let blocks = [&graph.main]
            .into_iter()
            .chain(graph.functions.iter().map(|function| &function.body));
        if let Some(node) = blocks
            .flat_map(Block::all_nodes)
            .find(|node| is_lacking(&node.op))
        {
            let (target, node) = (&self.target.name, graph.describe(node));
            return Err(Error::new(format!(
                "the target `{target}` lacks this operator, and no rule rewrites it away: {node}"
            )));
        }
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
