//! Bringing back the steps that were folded as a right side was built.
//!
//! What a rule computes from small constants arrives as one constant, which does not show how it
//! rounded on the way. So the rule is applied again to constants that count as not yet computed, as
//! large ones do. Conditions can still read them, and the calls on them stay calls.

use super::judge::Dispute;
use super::sides::{self, Side, Sides, Values};
use crate::egraph::{Insert, View};
use crate::ir::{Graph, Tensor, Type};
use crate::rules::Rule;
use crate::verify::compare;

/// The same match with its folded steps spelled out, and the values that it reads.
pub fn unfolded(dispute: &Dispute, rule: &Rule) -> Option<(Sides, Values)> {
    if !dispute.sides.has_made_floats() {
        return None;
    }
    // A literal of the pattern matches only a constant that is at hand.
    deferring(dispute, rule, |_| true)
        .or_else(|| deferring(dispute, rule, |constant| !dispute.edges.spell(constant)))
}

fn deferring(
    dispute: &Dispute,
    rule: &Rule,
    is_deferred: impl Fn(&Tensor) -> bool,
) -> Option<(Sides, Values)> {
    let Dispute {
        sides,
        values,
        registry,
        ..
    } = dispute;
    let (mut graph, mut inputs) = sides.graph(Side::Left, &Graph::default(), values).ok()?;
    let mut deferred = Vec::new();
    for id in graph.value_ids() {
        let is_it = |own: &mut Tensor| own.dtype().is_float() && is_deferred(own);
        if let Some(constant) = graph[id].constant.take_if(is_it) {
            (graph[id].name, graph[id].ty) = (format!("%{}", id.index()), Type::of(&constant));
            inputs.insert(graph[id].name.clone(), constant.clone());
            graph.main.inputs.push(id);
            deferred.push((id, constant));
        }
    }
    let mut lowered = (!deferred.is_empty()).then(|| sides::lower(&graph, registry))?;
    for (id, constant) in deferred {
        let class = *lowered.classes.get(&id)?;
        let class = lowered.egraph.class_mut(class);
        class.stored_bytes = Some(constant.bytes().len());
        class.computed = constant.into();
    }
    let (view, root) = (View(&lowered.egraph), *lowered.roots.first()?);
    let mut proposals = (rule.directions.iter()).flat_map(|program| program.matches(view, root));
    proposals.find_map(|proposal| {
        let twin = Sides::cut(&lowered, &proposal).ok()?;
        let values = sides::values_for([&twin], &graph, &inputs, registry).ok()?;
        let roots = twin
            .run(Side::Right, &values, registry, &mut |_, own| own)
            .ok()?;
        // Folding runs the same kernels, so the match in dispute is the one with the same bits.
        let mut pairs = roots.iter().zip(&dispute.right.roots);
        let is_same = roots.len() == dispute.right.roots.len()
            && pairs.all(|(a, b)| compare::compare(a, b, |_| 0.0).is_none());
        is_same.then_some((twin, values))
    })
}
