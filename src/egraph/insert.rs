//! Adding to the e-graph.

use egg::Id;
use smallvec::SmallVec;

use super::analysis::Class;
use super::fold;
use super::inferred::Folding;
use super::term::Staged;
use super::{EGraph, ENode, Head, Term, View};
use crate::ops::{Arg, Call, Fact};

/// The ways to change an e-graph, besides merging classes.
pub trait Insert {
    fn class_mut(&mut self, class: Id) -> &mut Class;

    /// Adds a node, and gives its id, which also names its class.
    fn insert_node(&mut self, node: ENode, fact: Fact) -> Id;

    /// Adds a call as it stands, without its results. `fact` is the result's, if it has just one.
    fn insert_call(&mut self, call: &Call<Term>, copy: u32, fact: Fact) -> Id;

    fn insert(&mut self, term: &Term) -> Id;
}

impl Insert for EGraph {
    fn class_mut(&mut self, class: Id) -> &mut Class {
        let index = usize::from(self.find(class));
        &mut self.analysis.classes[index]
    }

    fn insert_node(&mut self, node: ENode, fact: Fact) -> Id {
        add(
            self,
            node,
            Class {
                fact,
                ..Class::default()
            },
        )
    }

    fn insert_call(&mut self, call: &Call<Term>, copy: u32, fact: Fact) -> Id {
        let head = Head::Call {
            op: call.op.clone(),
            results: call.results as u32,
            copy,
        };
        let node = ENode {
            head,
            children: slots(self, call),
        };
        self.insert_node(
            node,
            if call.results == 1 {
                fact
            } else {
                Fact::default()
            },
        )
    }

    fn insert(&mut self, term: &Term) -> Id {
        match term {
            Term::Class(class) => *class,
            Term::Constant(fact) => constant(self, fact),
            Term::Result(staged, result) => {
                let all = staged.inserted.get_or_init(|| {
                    let call = staged
                        .is_written
                        .then(|| self.insert_call(&staged.call, 0, staged.results[0].clone()));
                    staged.node.set(call);
                    (0..staged.results.len())
                        .map(|result| insert_result(self, staged, call, result))
                        .collect()
                });
                all[*result]
            }
        }
    }
}

/// Adds one result of a call, as read from the node `call` and as folded.
pub(super) fn insert_result(
    egraph: &mut EGraph,
    staged: &Staged,
    call: Option<Id>,
    result: usize,
) -> Id {
    let fact = &staged.results[result];
    let computed = call.map(|call| match staged.results.len() {
        1 => call,
        _ => egraph.insert_node(
            ENode::new(Head::Result(result as u32), [call]),
            fact.clone(),
        ),
    });
    let folded = match &staged.folding {
        Folding::Done(values) => values
            .get(result)
            .map(|value| egraph.insert(&value.clone().into())),
        Folding::Deferred { stored_bytes } => {
            let (op, results) = (staged.call.op.clone(), staged.call.results as u32);
            let head = Head::Deferred {
                op,
                results,
                result: result as u32,
            };
            let node = ENode {
                head,
                children: slots(egraph, &staged.call),
            };
            let class = Class {
                fact: fact.clone(),
                stored_bytes: Some(*stored_bytes),
                ..Class::default()
            };
            let class = add(egraph, node, class);
            if let Some(Some(values)) = staged.computed.get() {
                fold::remember(View(egraph), class, &values[result]);
            }
            Some(class)
        }
        Folding::None => computed.and_then(|class| egraph.analysis.shapes.hold(fact, class)),
    };
    if let (Some(computed), Some(folded)) = (computed, folded) {
        egraph.union(computed, folded);
    }
    computed
        .or(folded)
        .expect("a call that is not written is folded")
}

fn constant(egraph: &mut EGraph, fact: &Fact) -> Id {
    let Some(tensor) = fact.tensor() else {
        return absent(egraph);
    };
    if let Some(&class) = egraph.analysis.constants.get(tensor) {
        return class;
    }
    let node = ENode::new(Head::Constant(egraph.analysis.constants.len() as u32), []);
    let class = Class {
        fact: fact.clone(),
        stored_bytes: Some(tensor.bytes().len()),
        ..Class::default()
    };
    let id = add(egraph, node, class);
    egraph.analysis.constants.insert(tensor.clone(), id);
    id
}

fn absent(egraph: &mut EGraph) -> Id {
    let known = egraph.analysis.absent;
    let id =
        known.unwrap_or_else(|| egraph.insert_node(ENode::new(Head::Absent, []), Fact::default()));
    *egraph.analysis.absent.insert(id)
}

fn slots(egraph: &mut EGraph, call: &Call<Term>) -> SmallVec<[Id; 4]> {
    let child = |arg: &Arg<Term>| match arg {
        Arg::Absent => absent(egraph),
        Arg::One(term) => egraph.insert(term),
        Arg::Many(terms) => {
            let list = ENode::new(Head::List, terms.iter().map(|term| egraph.insert(term)));
            egraph.insert_node(list, Fact::default())
        }
    };
    call.args.iter().map(child).collect()
}

fn add(egraph: &mut EGraph, mut node: ENode, class: Class) -> Id {
    node.children
        .iter_mut()
        .for_each(|child| *child = View(egraph).find(*child));
    if let Some(mut swapped) = swapped(&node)
        && egraph.lookup(&mut swapped).is_some()
    {
        node = swapped;
    }
    egraph.analysis.next = class;
    egraph.add_uncanonical(node)
}

/// The same call with its operands in the other order, if that means the same.
pub(super) fn swapped(node: &ENode) -> Option<ENode> {
    node.commutes().then(|| {
        let mut swapped = node.clone();
        swapped.children.swap(0, 1);
        swapped
    })
}
