//! The numbers that a rule names. If it is wrong anywhere, it is likely wrong beside one of them.

use std::ops::RangeInclusive;

use crate::ir::Tensor;
use crate::rules::program::{ClauseKind, Form, Item, Literal, Program, Shape};

/// How far rounding to the narrowest float moves a literal.
const ROUNDING: f64 = 1.0 / 256.0;

/// The magnitudes of a rule's finite numbers, in order.
#[derive(Clone, Debug, Default)]
pub struct Edges(Vec<f64>);

impl Edges {
    pub fn of(program: &Program) -> Self {
        let mut pending: Vec<_> = program.right.iter().map(Item::expr).collect();
        pending.extend(program.clauses.iter().map(|clause| &clause.value));
        let matched = program
            .clauses
            .iter()
            .flat_map(|clause| match &clause.kind {
                ClauseKind::Matches(pattern) => pattern.all_parts(),
                _ => Vec::new(),
            });
        let mut numbers = Vec::new();
        for pattern in program.all_patterns().chain(matched) {
            if let Shape::Equals(expr) | Shape::Near(expr) = &pattern.shape {
                let value = program.constant(expr).and_then(|own| own.to_f64s().ok());
                numbers.extend(value.into_iter().flatten());
                pending.push(expr);
            } else if let Shape::Guarded(_, clauses) = &pattern.shape {
                pending.extend(clauses.iter().map(|clause| &clause.value));
            }
        }
        while let Some(expr) = pending.pop() {
            match expr.form {
                Form::Literal(Literal::Int(number)) => numbers.push(number as f64),
                Form::Literal(Literal::Float(number)) => numbers.push(number),
                _ => pending.extend(expr.parts()),
            }
        }
        numbers.retain(|number| number.is_finite());
        numbers.iter_mut().for_each(|number| *number = number.abs());
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        Self(numbers)
    }

    pub fn magnitudes(&self) -> &[f64] {
        &self.0
    }

    /// The whole numbers at, above and below the edges, as far as they lie in a range.
    pub fn wholes(&self, range: RangeInclusive<usize>) -> Vec<usize> {
        let wholes = self.0.iter().filter(|number| number.fract() == 0.0);
        let around = wholes.flat_map(|number| [number - 1.0, *number, number + 1.0]);
        let mut all: Vec<_> = around.map(|number| number as usize).collect();
        all.retain(|number| range.contains(number));
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Whether the rule may have spelled out this constant, rather than bound a variable to it.
    pub fn spell(&self, constant: &Tensor) -> bool {
        let is_named = |number: &f64| {
            let is_near = |edge: &f64| (number.abs() - edge).abs() <= ROUNDING * edge;
            !number.is_finite() || self.0.iter().any(is_near)
        };
        constant.to_f64s().is_ok_and(|all| all.iter().all(is_named))
    }
}
