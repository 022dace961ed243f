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
use crate::error::{Error, Result, counted};
use crate::eval::Tensors;
use crate::formats::text;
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
    let nodes = graph.main.all_nodes().into_iter();
    let results = nodes.flat_map(|node| node.results.iter().flatten().copied());
    let unreached = Vec::from_iter(results.filter(|&id| !trial.has_reached(id)));
    let risky = trial.extremes().chain(unreached.iter().copied()).collect();
    let converter = Converter {
        optimizer,
        target,
        graph,
        trial: &trial,
        risky,
        avoided: FxHashSet::from_iter(legal::avoided_results(optimizer, target, graph)),
    };
    let (choice, halved, loss) = converter.within_loss();
    *graph = halved;

    let (narrow, wide) = choice.counts();
    let lost = loss.map(|loss| format!("; error in the trial run: {loss:.1e}"));
    let mut notes = vec![format!(
        "in f16: {}; left in f32: {wide}{}",
        counted(narrow, "operator"),
        lost.unwrap_or_default()
    )];
    let unseen = unreached.iter().filter(|&&id| choice.is_single(id)).count();
    if unseen > 0 {
        notes.push(format!(
            "the trial run did not reach {}, which may not fit f16; `--inputs IN.npz` gives it real inputs",
            counted(unseen, "value")
        ));
    }
    let stop = |error: &Error| {
        format!(
            "the trial run stopped: {}",
            text::printable(error.message())
        )
    };
    notes.extend(trial.failure.as_ref().map(stop));
    Ok(notes)
}

struct Converter<'a> {
    optimizer: &'a Optimizer,
    target: &'a Target,
    graph: &'a Graph,
    trial: &'a Trial<'a>,
    /// The values that the trial has not shown to fit.
    risky: FxHashSet<ValueId>,
    /// The results of what the target avoids in `f32` already.
    avoided: FxHashSet<ValueId>,
}

/// The choice of nodes, the graph that it gives, and that graph's loss in the trial.
type Conversion = (Choice, Graph, Option<f64>);

impl Converter<'_> {
    /// Converts all that may be, and while that loses too much, spares the stretches that help most.
    fn within_loss(&self) -> Conversion {
        let loses = |conversion: &Conversion| conversion.2.is_some_and(|loss| loss > MOST_LOSS);
        let mut conversion = self.sparing(&[]);
        if !loses(&conversion) {
            return conversion;
        }
        let nodes = self.graph.main.all_nodes();
        let stretches = nodes.chunks(nodes.len().div_ceil(STRETCHES).max(1));
        // Of those that help enough, the best leaves most in `f16`.
        let rated = |stretch| {
            let (choice, _, loss) = self.sparing(stretch);
            (
                loss.unwrap_or(0.0).max(MOST_LOSS),
                choice.counts().0,
                stretch,
            )
        };
        let mut ranked = Vec::from_iter(stretches.map(rated));
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let mut spared = Vec::new();
        while loses(&conversion)
            && let Some((_, _, best)) = ranked.pop()
        {
            spared.extend(best);
            conversion = self.sparing(&spared);
        }
        conversion
    }

    /// Leaves these nodes in `f32`, and any that the target lacks or avoids in `f16`.
    fn sparing(&self, spared: &[&Node]) -> Conversion {
        let Self {
            optimizer,
            target,
            graph,
            ..
        } = *self;
        let mut barred = self.risky.clone();
        barred.extend(
            spared
                .iter()
                .flat_map(|node| self.results_and_weights(node)),
        );
        loop {
            let choice = Choice::new(graph, optimizer.rules.registry(), &barred);
            let (halved, originals) = retyping::retype(graph, &choice);
            let original = |result: ValueId| originals.get(&result).copied();
            let avoided = legal::avoided_results(optimizer, target, &halved)
                .into_iter()
                .filter_map(original);
            let mut unwanted =
                FxHashSet::from_iter(avoided.filter(|own| !self.avoided.contains(own)));
            unwanted
                .extend(legal::lacking_results(optimizer, target, &halved).filter_map(original));
            let is_unwanted = |node: &&Node| {
                node.results
                    .iter()
                    .flatten()
                    .any(|id| unwanted.contains(id))
            };
            let nodes = graph.main.all_nodes().into_iter().filter(is_unwanted);
            let before = barred.len();
            barred.extend(nodes.flat_map(|node| self.results_and_weights(node)));
            if barred.len() == before {
                let loss = self.trial.loss(&halved);
                return (choice, halved, loss);
            }
        }
    }

    fn results_and_weights(&self, node: &Node) -> impl Iterator<Item = ValueId> {
        let is_weight = |id: &&ValueId| {
            self.graph[**id]
                .constant
                .as_ref()
                .is_some_and(choice::is_weight)
        };
        let weights = node.operands.iter().flatten().filter(is_weight);
        node.results.iter().flatten().chain(weights).copied()
    }
}
