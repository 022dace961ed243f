//! Making the inputs of a counterexample plain, so that the numbers which matter stand out.

use super::sides::Values;
use crate::ir::{Tensor, ValueId};

/// A tensor with no more elements is read at a glance, so none of them is set to zero.
const SHORT: usize = 16;
const MOST_TRIALS: usize = 200;

/// Rounds floats to few digits and clears runs of them, as far as `keeps` still holds.
pub fn simplify(values: &mut Values, inputs: &[ValueId], keeps: impl Fn(&Values) -> bool) {
    for id in inputs {
        let Some(tensor) = values.get(id).filter(|own| own.dtype().is_float()).cloned() else {
            continue;
        };
        let Ok(mut numbers) = tensor.to_f64s() else {
            continue;
        };
        let mut try_change = |change: &dyn Fn(usize, f64) -> f64| {
            let changed = numbers.iter().enumerate().map(|(at, &own)| change(at, own));
            let changed: Vec<_> = changed.collect();
            let Ok(plainer) = Tensor::from_numbers(tensor.dtype(), tensor.shape(), &changed) else {
                return false;
            };
            let mut others = values.clone();
            let is_finite = !crate::verify::compare::has(&plainer, f64::is_infinite);
            others.insert(*id, plainer);
            let is_kept = changed == numbers || is_finite && keeps(&others);
            if is_kept {
                (numbers, *values) = (changed, others);
            }
            is_kept
        };
        if tensor.size() > SHORT {
            let (mut runs, mut trials) = (vec![0..tensor.size(); 1], 0..MOST_TRIALS);
            while let Some((run, _)) = runs.pop().zip(trials.next()) {
                let cleared = |at, number| if run.contains(&at) { 0.0 } else { number };
                if !try_change(&cleared) && run.len() > 1 {
                    let middle = run.start.midpoint(run.end);
                    runs.extend([run.start..middle, middle..run.end]);
                }
            }
        }
        let _ = (0..3).any(|digits| {
            try_change(&|_, number| format!("{number:.digits$e}").parse().unwrap_or(number))
        });
    }
}
