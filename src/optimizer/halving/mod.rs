//! Converting a model's weights and arithmetic from `f32` to `f16`.
//!
//! This is no rule, since it is no equality: whether a node may round so coarsely depends on all
//! that comes before and after it. It is done last, so that every fold has had the full precision.

mod choice;
mod magnitudes;
mod retyping;

use rustc_hash::FxHashSet;

use self::choice::Choice;
use self::magnitudes::Magnitudes;
use super::{Optimizer, legal};
use crate::error::{Result, counted};
use crate::eval::Tensors;
use crate::ir::Graph;
use crate::rules::Target;

/// Converts what can be converted, and gives what the summary is to say of it.
pub fn halve(
    optimizer: &Optimizer,
    target: &Target,
    graph: &mut Graph,
    samples: &Tensors,
) -> Result<Vec<String>> {
    let registry = optimizer.rules.registry();
    let samples = Some(samples).filter(|all| !all.is_empty());
    let magnitudes = Magnitudes::measure(graph, registry, samples, &optimizer.cancellation)?;
    let mut barred = FxHashSet::default();
    let (choice, halved) = loop {
        let choice = Choice::new(graph, registry, &magnitudes, &barred);
        let (halved, originals) = retyping::retype(graph, &choice);
        let lacking = legal::lacking_results(optimizer, target, &halved);
        let before = barred.len();
        barred.extend(lacking.filter_map(|result| originals.get(&result)));
        if barred.len() == before {
            break (choice, halved);
        }
    };
    *graph = halved;
    let (narrow, wide) = choice.counts();
    let converted = format!(
        "in f16: {}; left in f32: {wide}",
        counted(narrow, "operator")
    );
    let blind = magnitudes.failure.map(|why| {
        format!("the trial run that looks for overflows did not end: {why}; `--inputs IN.npz` gives it real inputs")
    });
    Ok([converted].into_iter().chain(blind).collect())
}
