//! Choosing the nodes that compute in `f16`, which are *narrow*. The others are *wide*.
//!
//! A value is rounded only if a narrow node writes or reads it. So one that must not be rounded
//! makes all of those wide.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};

use super::magnitudes::{self, Fit};
use crate::ir::{Block, DType, Graph, Node, Tensor, Type, ValueId};
use crate::ops::{self, Call, Care, Fact, Reach, Registry};

/// The fewest elements of a constant that are worth a cast of their own.
const SMALLEST_WEIGHT: usize = 1024;

/// How far a value may lie outside the usual range, whatever the trial run has shown.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Span {
    #[default]
    Usual,
    /// It comes from a count or a long sum. It is taken to be usual again where it meets weights.
    Counted,
    /// It comes from a power, an exponential or a mask, and stays so until an operator tames it.
    Stretched,
}

pub struct Choice {
    pub types: Vec<Type>,
    /// The narrow nodes, each by its first result, with the positions of the operands that are `f16`.
    narrow: FxHashMap<ValueId, Vec<usize>>,
    /// The weights that are stored as `f16` even for wide nodes.
    pub stored: FxHashSet<ValueId>,
    /// The nodes that give `f32` or `f16`.
    floats: FxHashSet<ValueId>,
}

pub fn is_weight(constant: &Tensor) -> bool {
    constant.size() >= SMALLEST_WEIGHT
}

/// What tells a node from all others.
pub fn key(node: &Node) -> Option<ValueId> {
    node.results.iter().flatten().next().copied()
}

impl Choice {
    /// No value among `barred` is rounded, and the nodes that give one stay as they are.
    pub fn new(graph: &Graph, registry: &Registry, barred: &FxHashSet<ValueId>) -> Self {
        let facts = ops::infer_values(graph, registry).facts;
        let mut survey = Survey {
            graph,
            registry,
            cares: ops::cares_with_places(graph, &facts, registry),
            facts: &facts,
            spans: vec![Span::Usual; facts.len()],
            fits: FxHashMap::default(),
            fragile: barred.clone(),
            sites: Vec::new(),
        };
        survey.block(&graph.main);

        let nodes = graph.main.all_nodes().into_iter();
        let floats = nodes.filter(|node| survey.results(node).next().is_some());
        let mut choice = Self {
            types: facts
                .iter()
                .map(|fact| fact.ty.without_fresh_symbols())
                .collect(),
            narrow: FxHashMap::default(),
            stored: survey.storable(),
            floats: floats.filter_map(key).collect(),
        };
        let (writers, readers): (Vec<_>, Vec<_>) = (survey.sites.iter())
            .filter(|site| site.halved.is_some())
            .partition(|site| survey.results(site.node).next().is_some());
        let writers = survey.worthwhile(Vec::from_iter(
            writers.into_iter().filter(|site| survey.admits(site)),
        ));
        let narrowed =
            FxHashSet::from_iter(writers.iter().flat_map(|site| survey.results(site.node)));
        // A node that gives no floats loses nothing by reading what is rounded already.
        let follows = |site: &&Site| {
            site.operands().all(|id| narrowed.contains(&id)) && !barred.contains(&site.key)
        };
        for site in writers
            .into_iter()
            .chain(readers.into_iter().filter(follows))
        {
            choice
                .narrow
                .extend(site.halved.clone().map(|positions| (site.key, positions)));
        }
        choice
    }

    /// The positions of a narrow node's operands that are `f16`.
    pub fn halved(&self, node: &Node) -> Option<&[usize]> {
        self.narrow.get(&key(node)?).map(Vec::as_slice)
    }

    pub fn is_single(&self, value: ValueId) -> bool {
        self.types[value.index()].dtype() == Some(DType::F32)
    }

    /// How many of the nodes that give floats are narrow, and how many are wide.
    pub fn counts(&self) -> (usize, usize) {
        let narrow = self
            .floats
            .iter()
            .filter(|key| self.narrow.contains_key(key))
            .count();
        (narrow, self.floats.len() - narrow)
    }
}

/// A node whose operator is known.
struct Site<'a> {
    node: &'a Node,
    key: ValueId,
    reach: Reach,
    /// The positions of the operands that would be `f16`, if it can be narrow at all.
    halved: Option<Vec<usize>>,
}

impl Site<'_> {
    fn operands(&self) -> impl Iterator<Item = ValueId> {
        let positions = self.halved.iter().flatten();
        positions.filter_map(|&position| self.node.operands[position])
    }
}

struct Survey<'a> {
    graph: &'a Graph,
    registry: &'a Registry,
    facts: &'a [Fact],
    cares: Vec<Care>,
    spans: Vec<Span>,
    fits: FxHashMap<ValueId, Fit>,
    /// The values that must not be rounded, whatever their span.
    fragile: FxHashSet<ValueId>,
    sites: Vec<Site<'a>>,
}

impl<'a> Survey<'a> {
    fn block(&mut self, block: &'a Block) {
        self.fragile.extend(&block.cited);
        for node in &block.nodes {
            let operands = Vec::from_iter(node.operands.iter().flatten().copied());
            operands.iter().for_each(|&id| self.weigh(id));
            let mut span = self.widest(&operands);
            for inner in node.subgraphs() {
                // What a loop carries may be a sum that grows.
                let given = span.max(Span::Counted);
                inner
                    .inputs
                    .iter()
                    .for_each(|id| self.spans[id.index()] = given);
                self.block(inner);
                inner.outputs.iter().for_each(|&id| self.weigh(id));
                span = span.max(self.widest(&inner.outputs));
            }
            if let Some((key, call)) = key(node).zip(self.call(node)) {
                span = self.add_site(node, key, &call, span);
            }
            for &result in node.results.iter().flatten() {
                self.spans[result.index()] = span;
            }
        }
    }

    fn call(&self, node: &Node) -> Option<Call<(Option<ValueId>, Fact)>> {
        let opset = self.graph.opset();
        let op = self.registry.get(&node.op, opset)?;
        let value = |id: ValueId| (Some(id), self.facts[id.index()].clone());
        let call = ops::bind(&op, opset, node, value, |literal| (None, literal.into()));
        call.ok().filter(|_| node.subgraphs().next().is_none())
    }

    /// Gives the span of the results, from the widest of the operands'.
    fn add_site(
        &mut self,
        node: &'a Node,
        key: ValueId,
        sourced: &Call<(Option<ValueId>, Fact)>,
        widest: Span,
    ) -> Span {
        let call = sourced.map(|(_, fact)| fact.clone());
        let values_in =
            |slot: usize| Vec::from_iter(sourced.all(slot).iter().filter_map(|own| own.0));
        for slot in 0..call.op.signature().operand_count() {
            if ops::is_steep(&call, slot, Care::POLE) {
                let computed = values_in(slot)
                    .into_iter()
                    .filter(|id| !self.fits.contains_key(id));
                self.fragile.extend(computed);
            }
        }
        let (reach, last) = (
            ops::reach(&call),
            call.op.signature().operand_count().saturating_sub(1),
        );
        let positions = |slots: Vec<usize>| {
            let is_halved = |&position: &usize| {
                slots.contains(&position.min(last))
                    && node.operands[position].is_some_and(|id| self.is_single(id))
            };
            (0..node.operands.len()).filter(is_halved).collect()
        };
        let halved = match self.widens(node) {
            true => Some(Vec::new()),
            false => ops::halved_slots(&call).map(positions),
        };
        self.sites.push(Site {
            node,
            key,
            reach,
            halved,
        });
        match reach {
            Reach::Tamed => Span::Usual,
            Reach::Counted => widest.max(Span::Counted),
            Reach::Stretched => Span::Stretched,
            Reach::Multiplied if values_in(0) == values_in(1) => Span::Stretched,
            Reach::Kept | Reach::Multiplied => widest,
            Reach::Weighed => match self.widest(&[values_in(0), values_in(1)].concat()) {
                Span::Counted if self.has_constants(node) => Span::Usual,
                span => span,
            },
            Reach::Inverted => {
                self.fragile.insert(key);
                Span::Usual
            }
            Reach::Quantized => {
                self.fragile
                    .extend(node.operands.iter().chain(&node.results).flatten());
                Span::Usual
            }
        }
    }

    /// Whether it is a cast to `f32`, which can as well be one to `f16`.
    fn widens(&self, node: &Node) -> bool {
        node.op.is("Cast")
            && !node.operands.iter().flatten().any(|&id| self.is_single(id))
            && self.results(node).next().is_some()
    }

    /// Looks at a value's elements once, if it is a constant.
    fn weigh(&mut self, id: ValueId) {
        let constant = self.graph[id]
            .constant
            .as_ref()
            .filter(|_| self.is_single(id));
        if let (Some(constant), Entry::Vacant(entry)) = (constant, self.fits.entry(id))
            && *entry.insert(magnitudes::fit(constant)) == Fit::TooLarge
        {
            self.spans[id.index()] = Span::Stretched;
        }
    }

    fn is_single(&self, value: ValueId) -> bool {
        self.facts[value.index()].ty.dtype() == Some(DType::F32)
    }

    /// A node's results that are `f32`.
    fn results(&self, node: &Node) -> impl Iterator<Item = ValueId> {
        node.results
            .iter()
            .flatten()
            .copied()
            .filter(|&id| self.is_single(id))
    }

    fn has_constants(&self, node: &Node) -> bool {
        node.operands
            .iter()
            .flatten()
            .any(|id| self.fits.contains_key(id))
    }

    /// Integers hand on no span: a cast gives them one of its own.
    fn widest(&self, values: &[ValueId]) -> Span {
        let may_be_float = |id: &&ValueId| {
            self.facts[id.index()]
                .ty
                .dtype()
                .is_none_or(DType::is_float)
        };
        let spans = values
            .iter()
            .filter(may_be_float)
            .map(|id| self.spans[id.index()]);
        spans.max().unwrap_or_default()
    }

    fn may_round(&self, value: ValueId, widest: Span) -> bool {
        let care = self.cares[value.index()];
        let bears_it = match self.fits.get(&value) {
            Some(&fit) if care.meets(Care::STEP) => fit == Fit::Exact,
            Some(&fit) if care.meets(Care::POLE) => fit <= Fit::Rounded,
            Some(&fit) => fit <= Fit::Flushed,
            None => !care.meets(Care::ROUNDING) && self.spans[value.index()] <= widest,
        };
        bears_it && !self.fragile.contains(&value)
    }

    fn admits(&self, site: &Site) -> bool {
        let widest = match site.reach == Reach::Weighed && self.has_constants(site.node) {
            true => Span::Counted,
            false => Span::Usual,
        };
        site.operands().all(|id| self.may_round(id, widest))
            && self
                .results(site.node)
                .all(|id| self.may_round(id, Span::Usual))
    }

    fn is_weight(&self, value: ValueId) -> bool {
        let constant = self.graph[value].constant.as_ref();
        constant.is_some_and(is_weight)
    }

    /// Leaves out the islands among wide nodes that have neither weights nor sums of products. They
    /// would gain less than their casts cost.
    fn worthwhile<'s>(&self, sites: Vec<&'s Site<'a>>) -> Vec<&'s Site<'a>> {
        let values = |site: &Site| {
            let computed = site.operands().filter(|id| !self.fits.contains_key(id));
            Vec::from_iter(computed.chain(self.results(site.node)))
        };
        let mut users = FxHashMap::<ValueId, Vec<&Site>>::default();
        for &site in &sites {
            values(site)
                .into_iter()
                .for_each(|id| users.entry(id).or_default().push(site));
        }
        let pays = |site: &&&Site| {
            site.reach == Reach::Weighed || site.operands().any(|id| self.is_weight(id))
        };
        let floats = self
            .sites
            .iter()
            .filter(|site| self.results(site.node).next().is_some());
        let are_all = floats.count() == sites.len();
        let mut pending =
            Vec::from_iter(sites.iter().filter(|site| are_all || pays(site)).copied());
        let mut kept = FxHashSet::default();
        while let Some(site) = pending.pop() {
            if kept.insert(site.key) {
                pending.extend(
                    values(site)
                        .iter()
                        .filter_map(|id| users.remove(id))
                        .flatten(),
                );
            }
        }
        sites
            .into_iter()
            .filter(|site| kept.contains(&site.key))
            .collect()
    }

    /// The weights that only the range of other values keeps from being read as `f16`.
    fn storable(&self) -> FxHashSet<ValueId> {
        let mut weights = FxHashSet::from_iter(self.sites.iter().flat_map(Site::operands));
        weights.retain(|&id| self.is_weight(id) && self.may_round(id, Span::Usual));
        let halved = FxHashMap::from_iter(self.sites.iter().map(|site| (site.key, site)));
        for block in self.graph.main.all_blocks() {
            block.outputs.iter().for_each(|id| _ = weights.remove(id));
            for node in &block.nodes {
                let site = key(node).and_then(|key| halved.get(&key));
                let is_halved =
                    |id: &&ValueId| site.is_some_and(|site| site.operands().any(|own| own == **id));
                let others = node.operands.iter().flatten().filter(|id| !is_halved(id));
                others.for_each(|id| _ = weights.remove(id));
            }
        }
        weights
    }
}
