//! What the instances of one rule have shown so far.

use std::hash::BuildHasher;
use std::ops::ControlFlow::{Break, Continue};

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::Verifier;
use super::compare::{Doubt, Matched};
use super::enumerate::{Flow, Stop};
use super::instance::Instance;
use crate::egraph::{self, Scope, View};
use crate::ops::NEWEST_OPSET;
use crate::ops::formula::Precision;
use crate::rules::run::{Purpose, Run};
use crate::verify::generate;

/// How many instances that are in doubt are tried on numbers, before a rule is given up.
const MOST_SUSPECTS: usize = 48;
/// The same for those of a plain rule that agree only in exact arithmetic.
const MOST_ROUNDING_SUSPECTS: usize = 8;

/// What a rule did on an instance with numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seen {
    Nothing,
    Rounding,
    Difference,
}

/// Tests the rule on an instance with numbers, and keeps any counterexample.
pub type Confirm<'c> = &'c mut dyn FnMut(&generate::Instance) -> Seen;

pub struct Survey<'s> {
    verifier: &'s Verifier<'s>,
    confirm: Confirm<'s>,
    /// Kept from one instance to the next for what it remembers of calls.
    scope: Scope<'s>,
    seen: FxHashSet<u64>,
    instances: usize,
    precision: Precision,
    suspects: usize,
    rounding_suspects: usize,
    /// The first reason why the rule is not verified.
    gap: Option<String>,
}

impl<'s> Survey<'s> {
    pub fn new<'c: 's>(verifier: &'s Verifier<'s>, confirm: Confirm<'c>) -> Self {
        Self {
            verifier,
            confirm,
            scope: Scope::new(verifier.registry, true),
            seen: FxHashSet::default(),
            instances: 0,
            precision: Precision::Bits,
            suspects: 0,
            rounding_suspects: 0,
            gap: None,
        }
    }

    /// Stops at an instance to which the rule applies.
    pub fn probe(&mut self, instance: &Instance) -> Flow {
        self.matched(instance, |_, _| Break(Stop::Done))
    }

    /// Compares the sides of an instance, unless a smaller bound has had it.
    pub fn visit(&mut self, instance: &Instance) -> Flow {
        if !self.seen.insert(FxBuildHasher.hash_one(instance)) {
            return Continue(());
        }
        self.matched(instance, Self::compare)
    }

    /// The number of instances, and the sense in which their sides are equal.
    pub fn finish(self) -> Result<(usize, Precision), String> {
        match (self.gap, self.instances) {
            (Some(reason), _) => Err(reason),
            (None, 0) => Err("none of its instances has a value".into()),
            (None, instances) => Ok((instances, self.precision)),
        }
    }

    fn matched(
        &mut self,
        instance: &Instance,
        then: impl FnOnce(&mut Self, &Matched) -> Flow,
    ) -> Flow {
        let Ok(graph) = instance.graph(|_| None) else {
            return Continue(());
        };
        let lowered = egraph::lower(&graph, &graph.main, NEWEST_OPSET, &mut self.scope);
        let mut run = Run::new(View(&lowered.egraph), self.verifier.program);
        run.purpose = Purpose::Verify;
        let proposals = run.proposals(lowered.roots[0], usize::MAX);
        let matched = Matched {
            instance,
            graph: &graph,
            lowered: &lowered,
            proposals: &proposals,
            needs_values: run.needs_values,
            registry: self.verifier.registry,
        };
        if proposals.is_empty() && !run.needs_values {
            Continue(())
        } else {
            then(self, &matched)
        }
    }

    fn compare(&mut self, matched: &Matched) -> Flow {
        let seeks_rounding =
            self.verifier.is_plain && self.rounding_suspects < MOST_ROUNDING_SUSPECTS;
        let first = if seeks_rounding {
            Precision::Bits
        } else {
            self.precision
        };
        let mut outcome = matched.compare(first);
        if first == Precision::Bits && matches!(outcome, Err(Doubt::Differs)) {
            (self.precision, outcome) = (Precision::Exact, matched.compare(Precision::Exact));
            let mut inputs = matched.instance.inputs.iter();
            if seeks_rounding && outcome.is_ok() && inputs.any(|own| own.dtype.is_float()) {
                self.rounding_suspects += 1;
                self.try_numbers(matched.instance)?;
            }
        }
        let reason = match outcome {
            Ok(()) => {
                self.instances += 1;
                return Continue(());
            }
            Err(Doubt::Void) => return Continue(()),
            Err(Doubt::Opaque(reason)) => reason,
            Err(Doubt::Differs) => "its sides are different terms".into(),
            Err(Doubt::Divides) => "its right side has a divisor that its left side lacks".into(),
        };
        self.suspects += 1;
        let reason = self.gap.get_or_insert(reason).clone();
        self.try_numbers(matched.instance)?;
        match self.suspects < MOST_SUSPECTS {
            true => Continue(()),
            false => Break(Stop::Open(reason)),
        }
    }

    /// Stops if numbers refute the rule.
    fn try_numbers(&mut self, instance: &Instance) -> Flow {
        for concrete in instance.with_numbers() {
            match (self.confirm)(&concrete) {
                Seen::Difference => return Break(Stop::Open("it is wrong".into())),
                Seen::Rounding => self.rounding_suspects = MOST_ROUNDING_SUSPECTS,
                Seen::Nothing => {}
            }
        }
        Continue(())
    }
}
