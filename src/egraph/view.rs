//! Reading the e-graph.

use egg::Id;

use super::analysis::Class;
use super::notes::{Application, Notes};
use super::{EGraph, ENode, Head, storage};
use crate::limits::Limit;
use crate::ops::{Arg, Arity, Call, Fact, Op, OpSet};

/// An e-graph in the middle of saturation. Any id of a class will do, canonical or not.
#[derive(Clone, Copy)]
pub struct View<'g>(pub &'g EGraph);

impl<'g> View<'g> {
    #[inline]
    pub fn opset(self) -> i64 {
        self.0.analysis.opset
    }

    #[inline]
    pub fn find(self, class: Id) -> Id {
        self.0.find(class)
    }

    #[inline]
    pub fn class(self, class: Id) -> &'g Class {
        &self.0.analysis.classes[usize::from(self.find(class))]
    }

    #[inline]
    pub fn fact(self, class: Id) -> &'g Fact {
        &self.class(class).fact
    }

    /// Whether the class is a constant, be its value computed yet or not.
    #[inline]
    pub fn is_constant(self, class: Id) -> bool {
        self.class(class).stored_bytes.is_some()
    }

    /// Whether the class is a constant that may be written to the file.
    pub fn is_storable(self, class: Id) -> bool {
        let Class {
            fact, stored_bytes, ..
        } = self.class(class);
        stored_bytes
            .is_some_and(|bytes| fact.tensor().is_some() || storage::is_worth_storing(fact, bytes))
    }

    #[inline]
    pub fn members(self, class: Id) -> &'g [Id] {
        &self.class(class).members
    }

    /// The nodes that read the class.
    pub fn readers(self, class: Id) -> impl ExactSizeIterator<Item = Id> + 'g {
        self.0[class].parents()
    }

    #[inline]
    pub fn node(self, node: Id) -> &'g ENode {
        self.0.id_to_node(node)
    }

    #[inline]
    pub fn notes(self, node: Id) -> &'g Notes {
        &self.0.analysis.notes[usize::from(node)]
    }

    /// Whether the current search has not seen the node where it now stands.
    #[inline]
    pub fn is_news(self, node: Id) -> bool {
        self.notes(node).touched.get() >= self.0.analysis.since
    }

    /// The operator of a call, and the number of its results.
    #[inline]
    pub fn op(self, node: Id) -> Option<(&'g Op, usize)> {
        match &self.node(node).head {
            Head::Call { op, results, .. } => Some((op, *results as usize)),
            _ => None,
        }
    }

    /// The calls that compute the class, each with the position of that result.
    #[inline]
    pub fn producers(self, class: Id) -> impl Iterator<Item = (Id, usize)> + 'g {
        self.members(class)
            .iter()
            .filter_map(move |&member| match self.node(member).head {
                Head::Call { results: 1, .. } => Some((member, 0)),
                Head::Result(result) => {
                    let tuple = *self.members(self.node(member).children[0]).first()?;
                    self.op(tuple).map(|_| (tuple, result as usize))
                }
                _ => None,
            })
    }

    /// The operators that compute the operands of a call.
    pub fn ops_below(self, call: Id) -> OpSet {
        let members = |child: &'g Id| match self.node(*child).head {
            Head::List => self.list(*child),
            _ => std::slice::from_ref(child),
        };
        let operands = self.list(call).iter().flat_map(members);
        let producers = operands.flat_map(|&operand| self.producers(operand));
        producers
            .filter_map(|(call, _)| Some(self.op(call)?.0))
            .collect()
    }

    /// The class of one result of a node, if anything has asked for that result.
    pub fn result(self, node: Id, result: usize) -> Option<Id> {
        if matches!(self.op(node), Some((_, 1))) {
            return (result == 0).then(|| self.find(node));
        }
        let head = Head::Result(result as u32);
        // Egg's table can lag behind merges, so a miss is checked against the readers.
        let found = self.0.lookup(ENode::new(head.clone(), [node]));
        found
            .or_else(|| {
                self.readers(node)
                    .find(|&reader| self.node(reader).head == head)
            })
            .map(|id| self.find(id))
    }

    /// The classes of those results of a call or an opaque node that anything has asked for.
    pub fn results(self, node: Id) -> impl Iterator<Item = Id> + 'g {
        let count = match self.op(node) {
            Some((_, count)) => count,
            None => self.readers(node).len(),
        };
        (0..count).filter_map(move |result| self.result(node, result))
    }

    /// Whether a node reads something, and only constants.
    pub fn reads_only_constants(self, node: Id) -> bool {
        let reads = self.reads(node);
        let mut operands = reads
            .flat_map(|read| self.arg(read).as_slice().to_vec())
            .peekable();
        operands.peek().is_some() && operands.all(|operand| self.is_constant(operand))
    }

    /// What the slot whose child is `class` holds.
    pub fn arg(self, class: Id) -> Arg<Id> {
        match &self.node(class).head {
            Head::Absent => Arg::Absent,
            Head::List => Arg::Many(self.list(class).to_vec()),
            _ => Arg::One(class),
        }
    }

    #[inline]
    pub fn is_absent(self, class: Id) -> bool {
        self.node(class).head == Head::Absent
    }

    /// The members of a variadic slot.
    #[inline]
    pub fn list(self, class: Id) -> &'g [Id] {
        &self.node(class).children
    }

    /// How many operands a call of a variadic operator has. For any other, 0.
    pub fn width(self, call: Id) -> usize {
        let first = self.list(call).first();
        let list = first.filter(|&&first| self.node(first).head == Head::List);
        list.map_or(0, |&list| self.list(list).len())
    }

    /// The call that a node makes or defers.
    pub fn call(self, node: Id) -> Option<Call<Id>> {
        let (Head::Call { op, results, .. } | Head::Deferred { op, results, .. }) =
            &self.node(node).head
        else {
            return None;
        };
        let args = self
            .node(node)
            .children
            .iter()
            .map(|&child| self.arg(child))
            .collect();
        Some(Call {
            op: op.clone(),
            opset: self.opset(),
            args,
            results: *results as usize,
        })
    }

    pub fn facts(self, call: &Call<Id>) -> Call<Fact> {
        call.map(|&class| self.fact(class).clone())
    }

    /// Whether leaving this slot of a call out would mean the same.
    pub fn is_default(self, node: Id, slot: usize) -> bool {
        let (Some((op, _)), Some(&child)) = (self.op(node), self.node(node).children.get(slot))
        else {
            return false;
        };
        let Some(value) = self.fact(child).tensor() else {
            return self.is_absent(child);
        };
        if let Some(default) = op.signature().default(slot, self.opset()) {
            return default == value;
        }
        let (bit, cache) = (1u64.unbounded_shl(slot as u32), &self.notes(node).defaults);
        let (asked, answers) = cache.get();
        if asked & bit != 0 {
            return answers & bit != 0;
        }
        let is_default =
            op.signature().slots[slot].arity == Arity::Optional && self.is_implied(node, slot);
        cache.set((
            asked | bit,
            if is_default { answers | bit } else { answers },
        ));
        is_default
    }

    /// Two classes of one shape from which the same rearrangement gives this class. They are equal,
    /// and merging them keeps one copy of a computation for each shape that it can be done in.
    pub(super) fn equal_sources(self, class: Id) -> Option<(Id, Id)> {
        let source = |node: Id| self.find(self.list(node)[0]);
        let members = self.members(class).iter().copied();
        let views = members.filter(|&node| self.op(node).is_some_and(|(op, _)| op.is_view()));
        views.clone().enumerate().find_map(|(position, a)| {
            let is_twin = |&b: &Id| {
                source(a) != source(b)
                    && self
                        .fact(source(a))
                        .ty
                        .is_provably(&self.fact(source(b)).ty)
            };
            Some((
                source(a),
                source(views.clone().take(position).find(is_twin)?),
            ))
        })
    }

    #[inline]
    pub fn application(self, node: Id) -> Option<&'g Application> {
        let number = self.notes(node).made_by?;
        Some(&self.0.analysis.applications[number as usize])
    }

    /// The calls that a rule matched in order to make a node, its root first.
    pub fn made_from(self, node: Id) -> &'g [Id] {
        self.application(node).map_or(&[], |own| &own.matched)
    }

    /// The classes that must be computed before a node.
    pub fn reads(self, node: Id) -> impl Iterator<Item = Id> {
        let children = match &self.node(node).head {
            Head::Deferred { .. } => &[],
            Head::Call { op, .. } => &self.list(node)[..op.signature().operand_count()],
            _ => self.list(node),
        };
        (children.iter().copied()).filter(move |&child| !self.is_absent(child))
    }

    #[inline]
    pub fn is_cancelled(self) -> bool {
        self.0.analysis.cancellation.is_cancelled()
    }

    pub fn allows(self, limit: Limit) -> usize {
        self.0.analysis.effort.allows(limit)
    }

    /// Notes that a limit has cut the search short at a node.
    pub fn note_limit(self, limit: Limit, node: Id) {
        let mut reached = self.0.analysis.reached.borrow_mut();
        if reached.last() != Some(&(limit, node)) {
            reached.push((limit, node));
        }
    }

    /// The block's node from which rules have led to this one.
    pub fn ancestor(self, node: Id) -> Id {
        self.application(node).map_or(node, |own| own.ancestor)
    }

    pub fn are_congruent(self, a: Id, b: Id) -> bool {
        let (a, b) = (self.node(a), self.node(b));
        let is_same =
            |a: &[Id], b: &[Id]| a.iter().zip(b).all(|(&a, &b)| self.find(a) == self.find(b));
        let (own, other) = (&a.children[..], &b.children[..]);
        egg::Language::matches(a, b)
            && (is_same(own, other)
                || a.commutes()
                    && is_same(&[own[1], own[0]], other)
                    && is_same(&own[2..], &other[2..]))
    }
}
