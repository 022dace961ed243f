//! The changes to a model's inputs and outputs that a user can ask for.
//!
//! They come before all else, and what they give is the model that the result must equal.

mod cut;
mod sizes;
mod values;

use rustc_hash::FxHashSet;

use super::trust;
use crate::error::{Error, Result, counted};
use crate::eval::{self, Evaluator, Tensors};
use crate::formats::{onnx, text};
use crate::ir::{Graph, Tensor, ValueId};
use crate::ops::{self, Registry};

#[derive(Clone, Default)]
pub struct Interface {
    /// The values that become the outputs, and those that become inputs.
    pub ends: Vec<String>,
    pub starts: Vec<String>,
    pub dims: Vec<(String, usize)>,
    pub input_shapes: Vec<(String, Vec<usize>)>,
    pub values: Vec<(String, Tensor)>,
    pub freezes: bool,
}

impl Interface {
    /// Changes the graph as asked, and gives what the summary is to say of that.
    pub fn apply(&self, graph: &mut Graph, registry: &Registry) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        if self.cuts() || self.tells_more() {
            let failed =
                FxHashSet::from_iter(failures(graph, registry).map(|(results, _)| results));
            notes.extend(self.cut_and_fix(graph, registry)?);
            if let Some((_, error)) = failures(graph, registry).find(|own| !failed.contains(&own.0))
            {
                let what = if self.values.is_empty() {
                    "sizes"
                } else {
                    "inputs"
                };
                return Err(error.within(format_args!("the model cannot run with these {what}")));
            }
            onnx::forget_absent(graph, self.cuts());
        }
        let inputs = graph.main.inputs.iter();
        notes.extend(match inputs.filter(|&&id| graph[id].default.is_some()).count() {
            0 => None,
            1 => Some("1 initializer is also an input, and so is not folded; `--freeze` makes it a constant".into()),
            count => Some(format!(
                "{count} initializers are also inputs, and so are not folded; `--freeze` makes them constants"
            )),
        });
        Ok(notes)
    }

    /// States in the outputs' types the sizes that have become known.
    pub fn refine_outputs(&self, graph: &mut Graph, registry: &Registry) {
        if self.tells_more() {
            sizes::refine_outputs(graph, registry);
        }
    }

    /// Leaves out the inputs of `whole` that go, and computes from them the new ones that are not given.
    pub fn adapt(
        &self,
        whole: &Graph,
        mut given: Tensors,
        registry: &Registry,
        mut evaluator: Evaluator,
    ) -> Result<Tensors> {
        if given.is_empty() || !self.cuts() && !self.tells_more() {
            return Ok(given);
        }
        let has_input = |graph: &Graph, name: &str| {
            (graph.main.inputs.iter()).any(|&id| eval::is_part(name, &graph[id].name))
        };
        let changed_by = |interface: &Self| {
            let mut graph = whole.clone();
            interface.apply(&mut graph, registry).map(|_| graph)
        };
        let changed = changed_by(self)?;
        let starts = self
            .starts
            .iter()
            .filter(|name| has_input(&changed, name))
            .cloned();
        let (starts, ends): (Vec<_>, Vec<_>) = starts.partition(|name| given.contains_key(name));
        if !ends.is_empty() {
            let values = self
                .values
                .iter()
                .filter(|(name, _)| has_input(whole, name))
                .cloned()
                .collect();
            let front = changed_by(&Self {
                starts,
                ends,
                values,
                ..Self::default()
            })?;
            let mut inputs = given.clone();
            inputs.retain(|name, _| has_input(&front, name));
            given.extend(evaluator.run(&front, inputs)?);
        }
        given.retain(|name, _| has_input(&changed, name) || !has_input(whole, name));
        Ok(given)
    }

    fn cuts(&self) -> bool {
        !self.ends.is_empty() || !self.starts.is_empty()
    }

    fn tells_more(&self) -> bool {
        !self.dims.is_empty()
            || !self.input_shapes.is_empty()
            || !self.values.is_empty()
            || self.freezes
    }

    /// What is said of the model's own inputs comes first, so that it reaches the types at the cut.
    fn cut_and_fix(&self, graph: &mut Graph, registry: &Registry) -> Result<Option<String>> {
        let is_new = |name: &String| self.starts.contains(name);
        let (later_shapes, shapes): (Vec<_>, Vec<_>) =
            (self.input_shapes.iter().cloned()).partition(|(name, _)| is_new(name));
        let (later_values, values): (Vec<_>, Vec<_>) =
            (self.values.iter().cloned()).partition(|(name, _)| is_new(name));
        sizes::fix(graph, &self.dims, &shapes)?;
        values::fix(graph, &values)?;
        if self.freezes {
            values::freeze(graph);
        }
        if !self.cuts() {
            return Ok(None);
        }
        let count = |graph: &Graph| graph.main.all_nodes().len();
        let (all, doubted) = (count(graph), trust::doubt_declared_types(graph, registry));
        let facts = ops::infer_values(graph, registry).facts;
        doubted.restore(graph);
        let dropped = cut::cut(graph, &self.starts, &self.ends, &facts)?;
        let is_left = |name: &String| !dropped.contains(name);
        let later_shapes = later_shapes.into_iter().filter(|own| is_left(&own.0));
        sizes::fix(graph, &[], &Vec::from_iter(later_shapes))?;
        let later_values = later_values.into_iter().filter(|own| is_left(&own.0));
        values::fix(graph, &Vec::from_iter(later_values))?;

        let left = format!(
            "the cut leaves {} of {}",
            count(graph),
            counted(all, "operator")
        );
        Ok(Some(text::printable(&match &dropped[..] {
            [] => left,
            [name] => format!("{left}, and no use for the input `{name}`"),
            names if names.len() <= MOST_NAMED => {
                format!("{left}, and no use for the inputs `{}`", names.join("`, `"))
            }
            names => format!("{left}, and no use for {} inputs", names.len()),
        })))
    }
}

const MOST_NAMED: usize = 6;

/// The results of each ill-formed node that always runs, and what is wrong with it.
fn failures(
    graph: &Graph,
    registry: &Registry,
) -> impl Iterator<Item = (Vec<Option<ValueId>>, Error)> {
    let failures = ops::infer_values(graph, registry).failures.into_iter();
    failures.map(|(node, error)| (graph.main.nodes[node].results.clone(), error))
}

fn input_named(graph: &Graph, name: &str) -> Result<ValueId> {
    let mut inputs = graph.main.inputs.iter().copied();
    let names = inputs.clone().map(|input| &graph[input].name);
    let unknown =
        || Error::new(format!("the model has no input named `{name}`")).suggesting(name, names);
    inputs
        .find(|&input| graph[input].name == name)
        .ok_or_else(unknown)
}
