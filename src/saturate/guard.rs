//! Keeps rules from changing what a later step or pole would magnify.

use std::rc::Rc;

use egg::Id;
use rustc_hash::FxHashMap;

use super::proposal::Proposal;
use crate::egraph::{EGraph, Staged, Term, View};
use crate::ops::{Care, Demands, Op};

impl Proposal {
    /// The care that it would fail to take of a value which it replaces.
    pub fn neglects(&self, view: View) -> Care {
        let cares = self.replacements.iter().map(|root| view.class(root.0).care);
        let needed = cares.fold(Care::NONE, |all, care| all | care);
        match needed {
            _ if self.may_round && needed.meets(Care::ROUNDING) => needed,
            _ if needed.meets(Care::SIGN) && !self.keeps_its_arithmetic(view) => Care::SIGN,
            _ => Care::NONE,
        }
    }

    /// Whether both sides have the same operators, apart from those that move elements. Only then
    /// is a zero sure to keep its sign.
    fn keeps_its_arithmetic(&self, view: View) -> bool {
        fn arithmetic<'o>(ops: impl Iterator<Item = &'o Op>) -> Vec<&'o Op> {
            let mut ops: Vec<_> = ops.filter(|op| !op.is_mover()).collect();
            ops.sort_unstable();
            ops.dedup();
            ops
        }
        let made = self.calls();
        let left = self.matched.iter().filter_map(|&call| view.op(call));
        let right = made.iter().filter(|staged| staged.is_written);
        arithmetic(left.map(|(op, _)| op)) == arithmetic(right.map(|staged| &staged.call.op))
    }
}

/// Gives the calls that a proposal has just added the care that their readers need.
pub(super) fn protect(egraph: &mut EGraph, proposal: &Proposal) {
    let view = View(egraph);
    let care = |class: Id| view.class(class).care;
    let is_cared_for = |&call: &Id| {
        let operands = view.call(call);
        operands.is_some_and(|call| call.operands().any(|&own| care(own) != Care::NONE))
    };
    let roots = proposal.replacements.iter();
    let mut pending: Vec<_> = roots.map(|(class, _, term)| (term, care(*class))).collect();
    if pending.iter().all(|root| root.1 == Care::NONE) && !proposal.matched.iter().any(is_cared_for)
    {
        return;
    }
    let mut given = FxHashMap::<(*const Staged, usize), Care>::default();
    while let Some((term, care)) = pending.pop() {
        let Term::Result(staged, result) = term else {
            continue;
        };
        let key = (Rc::as_ptr(staged), *result);
        if given.get(&key).is_some_and(|own| own.contains(care)) {
            continue;
        }
        *given.entry(key).or_default() |= care;
        let is_float = staged.results[*result]
            .ty
            .dtype()
            .is_none_or(|own| own.is_float());
        let care = if is_float { care } else { Care::NONE };
        if let Some(&class) = staged.inserted.get().and_then(|all| all.get(*result)) {
            let canonical = egraph.find(class);
            egraph.analysis.demand(canonical, care, Some(class));
        }
        let demands = Demands::of(&staged.call.map(|term| term.fact(View(egraph)).clone()));
        for slot in 0..staged.call.op.signature().operand_count() {
            let operands = staged.call.all(slot).iter();
            pending.extend(operands.map(|operand| (operand, demands.on(slot, care))));
        }
    }
}
