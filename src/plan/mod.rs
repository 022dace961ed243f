//! The memory planner: layouts, scale factors, strides, concats that copy nothing, and one arena.

mod arena;
mod draft;
mod drawing;
mod layouts;
mod run;
mod scales;
mod schedule;
mod strides;
mod table;
#[cfg(test)]
mod tests;
mod views;

use std::fmt;

use serde::{Serialize, Serializer};

use crate::error::Result;
pub use crate::ir::Order;
use crate::ir::{DType, Graph, Tensor, ValueId};
use crate::rules::{RuleSet, Target};

/// Where each tensor of a graph lies, and the steps that compute them.
///
/// It prints as a table, and serializes as the JSON of `rewrite plan --json`.
///
/// ```
/// use tensor_rewrite::{Graph, Plan, RuleSet};
///
/// let rules = RuleSet::standard()?;
/// let text = "graph g(x: f32[1, 2, 4, 4]) -> (y) { y = Concat(Relu(x), Tanh(x), axis = 1); }";
/// let plan = Plan::new(&Graph::from_text("g.graph", text, &rules)?, &rules, Some("cpu"))?;
/// assert_eq!((plan.copied_bytes, plan.arena_bytes), (0, 384));
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The target's name.
    pub target: String,
    /// What is copied for the sake of concats.
    pub copied_bytes: usize,
    /// What is written only to change an order, a scale factor or strides.
    pub converted_bytes: usize,
    /// The size of the arena, which holds every tensor but the constants.
    pub arena_bytes: usize,
    /// The most that is live at any step, without padding. No arena could be smaller.
    pub peak_live_bytes: usize,
    /// What the arena's address must be a multiple of.
    pub alignment: usize,
    /// The graph's inputs, as indices into `tensors`. They are live from the start.
    pub inputs: Vec<usize>,
    /// The graph's outputs, likewise. They are live until the end.
    pub outputs: Vec<usize>,
    /// What to do, in order.
    pub steps: Vec<Step>,
    /// Each form in which a value is held.
    pub tensors: Vec<Placement>,
    /// The parts of the arena. A concat shares one with its inputs.
    pub buffers: Vec<Buffer>,
}

/// A value in one order, with one scale factor, at one place.
#[derive(Clone, Debug, Serialize)]
pub struct Placement {
    /// The value's name, which its copies have too. One is made up for a value that has none.
    pub name: String,
    /// The element type.
    #[serde(serialize_with = "as_text")]
    pub dtype: DType,
    /// The extent of each axis, in the graph's order of axes.
    pub shape: Vec<usize>,
    /// The order of the axes in memory.
    #[serde(serialize_with = "as_text")]
    pub layout: Order,
    /// The bytes between neighbours along each axis of `shape`.
    pub strides: Vec<usize>,
    /// What is stored is the true value times this.
    pub scale: f32,
    /// An index into `buffers`; `None` for a constant.
    pub buffer: Option<usize>,
    /// Of the first element, in bytes from the start of the arena; `None` for a constant.
    pub offset: Option<usize>,
    #[serde(skip)]
    value: ValueId,
    /// A constant's true value.
    #[serde(skip)]
    constant: Option<Tensor>,
}

/// One thing to do.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// What kind of step it is.
    #[serde(flatten)]
    pub action: Action,
    /// Indices into `tensors`. A node reads the operands that it has, and then what its subgraphs do.
    pub reads: Vec<usize>,
    /// Indices into `tensors`.
    pub writes: Vec<usize>,
}

/// The kinds of [`Step`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// Runs an operator.
    #[non_exhaustive]
    Run {
        /// The node's position in the graph.
        node: usize,
        /// Its operator.
        operator: String,
    },
    /// Does nothing: the inputs of this concat already lie inside its output.
    #[non_exhaustive]
    Concat {
        /// The node's position in the graph.
        node: usize,
        /// The axis, counted from the first.
        axis: usize,
        /// The axis's name, up to rank 5.
        dimension: Option<char>,
    },
    /// Copies an input of a concat into its output.
    #[non_exhaustive]
    Copy {
        /// Why it could not be there from the start.
        reason: String,
    },
    /// Copies a tensor to another order or other strides, and multiplies it by any change of scale.
    #[non_exhaustive]
    Convert {
        /// What changes, and for whom.
        reason: String,
    },
}

/// A part of the arena, and the steps during which it is in use.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Buffer {
    /// The tensor that fills it, as an index into `tensors`.
    pub tensor: usize,
    /// In bytes from the start of the arena.
    pub offset: usize,
    /// Its size, with any padding.
    pub bytes: usize,
    /// The first step.
    pub first: usize,
    /// The last step, which is included.
    pub last: usize,
}

impl Plan {
    /// Does the work of [`Plan::new`].
    pub(crate) fn of(graph: &Graph, rules: &RuleSet, target: Option<&str>) -> Result<Self> {
        let target = rules.target(
            target
                .or(graph.target.as_deref())
                .unwrap_or(Target::DEFAULT),
        )?;
        let mut draft = schedule::schedule(graph, rules.registry(), target)?;
        strides::assign(&mut draft);
        views::place_concats(&mut draft);
        strides::mend_conflicts(&mut draft);
        arena::allocate(draft, target)
    }

    /// The bytes that are live at each step, without padding.
    fn live_bytes(&self) -> Vec<usize> {
        let mut lives = self.lives();
        let mut changes = vec![(0, 0); self.steps.len().max(1)];
        // A concat's output is nothing but its inputs, which live as long as it does.
        for step in self
            .steps
            .iter()
            .rev()
            .filter(|step| matches!(step.action, Action::Concat { .. }))
        {
            let end = lives[step.writes[0]].take().map_or(0, |(_, last)| last);
            for &input in &step.reads {
                lives[input] = lives[input].map(|(first, last)| (first, last.max(end)));
            }
        }
        for (tensor, (first, last)) in self
            .tensors
            .iter()
            .zip(lives)
            .filter_map(|(tensor, life)| Some((tensor, life?)))
        {
            changes[first].0 += tensor.bytes();
            changes[last].1 += tensor.bytes();
        }
        let live = changes.into_iter().scan(0, |before, (born, dead)| {
            let live = *before + born;
            *before = live - dead;
            Some(live)
        });
        live.collect()
    }

    /// The first and last step of each tensor in the arena.
    fn lives(&self) -> Vec<Option<(usize, usize)>> {
        let mut lives = vec![None; self.tensors.len()];
        let steps = self.steps.iter().enumerate();
        let uses = steps.flat_map(|(at, step)| {
            step.reads
                .iter()
                .chain(&step.writes)
                .map(move |&tensor| (tensor, at))
        });
        let inputs = self.inputs.iter().map(|&tensor| (tensor, 0));
        let outputs = self
            .outputs
            .iter()
            .map(|&tensor| (tensor, self.steps.len().saturating_sub(1)));
        for (tensor, at) in inputs.chain(uses).chain(outputs) {
            if self.tensors[tensor].constant.is_none() {
                lives[tensor].get_or_insert((at, at)).1 = at;
            }
        }
        lives
    }
}

impl Placement {
    /// The [`id`](crate::Value::id) of the value that it holds.
    pub fn value_id(&self) -> usize {
        self.value.index()
    }

    fn element_bytes(&self) -> usize {
        self.dtype.bits() / 8
    }

    /// The bytes of its elements, without padding.
    fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.element_bytes()
    }
}

fn as_text<S: Serializer>(value: &impl fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}
