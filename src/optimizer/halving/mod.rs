//! Converting a model's weights and arithmetic from `f32` to `f16`.
//!
//! This is no rule, since it is no equality: whether a node may round so coarsely depends on all
//! that comes before and after it. It is done last, so that every fold has had the full precision.

mod choice;
mod magnitudes;
mod retyping;
mod trial;

use rustc_hash::FxHashSet;

use self::choice::Choice;
use self::trial::Trial;
use super::{Optimizer, legal};
use crate::error::{Result, counted};
use crate::eval::Tensors;
use crate::ir::{Graph, Node, ValueId};
use crate::rules::Target;

/// The loss that the trial may show. It is half of what `--verify` allows, since other inputs will differ.
const MOST_LOSS: f64 = 1.5e-2;
/// Into how many stretches a model is cut, to find those that lose most.
const STRETCHES: usize = 16;

/// Converts what can be converted, and gives what the summary is to say of it.
pub fn halve(
    optimizer: &Optimizer,
    target: &Target,
    graph: &mut Graph,
    samples: &Tensors,
) -> Result<Vec<String>> {
    let trial = Trial::new(optimizer, graph, samples)?;
    let converter = Converter { optimizer, target, graph, trial: &trial };
    let (choice, halved, loss) = converter.within_loss();
    *graph = halved;
    let (narrow, wide) = choice.counts();
    let converted = format!("in f16: {}; left in f32: {wide}", counted(narrow, "operator"));
    let lost = loss.map(|loss| format!("; error in the trial run: {loss:.1e}"));
    let converted = converted + &lost.unwrap_or_default();
    let blind = trial.failure().map(|why| {
        format!("the trial run that looks for overflows did not end: {why}; `--inputs IN.npz` gives it real inputs")
    });
    Ok([converted].into_iter().chain(blind).collect())
}

struct Converter<'a> {
    optimizer: &'a Optimizer,
    target: &'a Target,
    graph: &'a Graph,
    trial: &'a Trial<'a>,
}

/// The choice of nodes, the graph that it gives, and that graph's loss in the trial.
type Conversion = (Choice, Graph, Option<f64>);

impl Converter<'_> {
    /// Converts all that may be, and while that loses too much, spares the stretch that loses most by itself.
    fn within_loss(&self) -> Conversion {
        let loses = |conversion: &Conversion| conversion.2.is_some_and(|loss| loss > MOST_LOSS);
        let mut conversion = self.sparing(&[]);
        if !loses(&conversion) {
            return conversion;
        }
        let nodes = self.graph.main.all_nodes();
        let stretches = Vec::from_iter(nodes.chunks(nodes.len().div_ceil(STRETCHES).max(1)));
        let alone = |own: usize| {
            let others = [&stretches[..own], &stretches[own + 1..]].concat();
            (self.sparing(&others.concat()).2.unwrap_or(0.0), stretches[own])
        };
        let mut ranked = Vec::from_iter((0..stretches.len()).map(alone));
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut spared = Vec::new();
        while loses(&conversion) && let Some((_, worst)) = ranked.pop() {
            spared.extend(worst);
            conversion = self.sparing(&spared);
        }
        conversion
    }

    /// Leaves these nodes and their weights in `f32`, and any that the target lacks in `f16`.
    fn sparing(&self, spared: &[&Node]) -> Conversion {
        let is_weight = |id: &&ValueId| self.graph[**id].constant.as_ref().is_some_and(choice::is_weight);
        let mut barred = FxHashSet::from_iter(self.trial.extremes());
        for node in spared {
            barred.extend(node.results.iter().flatten());
            barred.extend(node.operands.iter().flatten().filter(is_weight));
        }
        loop {
            let choice = Choice::new(self.graph, self.optimizer.rules.registry(), &barred);
            let (halved, originals) = retyping::retype(self.graph, &choice);
            let lacking = legal::lacking_results(self.optimizer, self.target, &halved);
            let before = barred.len();
            barred.extend(lacking.filter_map(|result| originals.get(&result)));
            if barred.len() == before {
                let loss = self.trial.loss(&halved);
                return (choice, halved, loss);
            }
        }
    }
}
