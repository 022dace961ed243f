//! Finding a term in the e-graph without adding it.

use egg::Id;

use super::insert::swapped;
use super::{ENode, Head, Term, View};
use crate::ops::Arg;

impl Term {
    /// The node that [inserting](super::Insert::insert) it would give, if that is there already.
    pub fn lookup(&self, view: View) -> Option<Id> {
        let constant = || {
            view.0
                .analysis
                .constants
                .get(self.fact(view).tensor()?)
                .copied()
        };
        let (staged, result) = match self {
            Self::Class(class) => return Some(*class),
            Self::Result(staged, result) if constant().is_none() => (staged, *result as u32),
            _ => return constant(),
        };
        let child = |arg: &Arg<Self>| match arg {
            Arg::Absent => view.0.analysis.absent,
            Arg::One(term) => term.lookup(view),
            Arg::Many(terms) => find(view, Head::List, terms.iter().map(|own| own.lookup(view))),
        };
        let (op, results) = (staged.call.op.clone(), staged.call.results as u32);
        let head = match staged.is_written {
            true => Head::Call {
                op,
                results,
                copy: 0,
            },
            false => Head::Deferred {
                op,
                results,
                result,
            },
        };
        let call = find(view, head, staged.call.args.iter().map(child));
        match staged.is_written && results > 1 {
            true => find(view, Head::Result(result), [call].into_iter()),
            false => call,
        }
    }
}

/// The oldest node with this head and these children, if all of them are there.
fn find(view: View, head: Head, children: impl Iterator<Item = Option<Id>>) -> Option<Id> {
    let node = ENode::new(head, children.collect::<Option<Vec<_>>>()?);
    [swapped(&node), Some(node)]
        .into_iter()
        .flatten()
        .find_map(|mut node| {
            let class = view.0.lookup(&mut node)?;
            let is_same = |own: &ENode| {
                let children = own.children.iter().map(|&child| view.find(child));
                own.head == node.head && children.eq(node.children.iter().copied())
            };
            let mut members = view.members(class).iter().copied();
            members.find(|&member| is_same(view.node(member)))
        })
}
