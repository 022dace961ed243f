//! What `Loop` and `Scan` have in common.

use super::Flow;
use crate::ir::{Block, Dim, Node, ValueId};
use crate::ops::resolve_axis;

/// A well-formed `Loop` or `Scan`.
pub struct Iteration {
    pub driver: Driver,
    /// The values that the first turn is given. Each later one is given those of the turn before.
    pub initial: Vec<ValueId>,
    /// How each output that is collected from all turns is joined.
    pub collected: Vec<Direction>,
}

/// What decides how many turns there are.
pub enum Driver {
    Loop {
        trips: Option<ValueId>,
        condition: Option<ValueId>,
    },
    Scan {
        scanned: Vec<(ValueId, Direction)>,
        /// The extent that they have in common.
        length: Dim,
    },
}

/// How the turns lie along an axis.
#[derive(Clone, Copy)]
pub struct Direction {
    pub axis: i64,
    pub is_reversed: bool,
}

impl Iteration {
    pub fn of<'n>(flow: &Flow, node: &'n Node) -> Option<(Self, &'n Block)> {
        let body = node.subgraphs().next()?;
        let iteration = match &*node.op.name {
            "Loop" => Self::of_loop(node)?,
            "Scan" => Self::of_scan(flow, node)?,
            _ => return None,
        };
        let fits = body.inputs.len() == node.operands.len()
            && body.outputs.len() == iteration.first_output() + node.results.len();
        (fits && body.cited.is_empty()).then_some((iteration, body))
    }

    fn of_loop(node: &Node) -> Option<Self> {
        let (&[trips, condition], initial) = node.operands.split_first_chunk()?;
        let forward = Direction {
            axis: 0,
            is_reversed: false,
        };
        Some(Self {
            driver: Driver::Loop { trips, condition },
            initial: initial.iter().copied().collect::<Option<_>>()?,
            collected: vec![forward; node.results.len().checked_sub(initial.len())?],
        })
    }

    fn of_scan(flow: &Flow, node: &Node) -> Option<Self> {
        let call = flow.call(node)?;
        let directions = |axes: &str, reversals: &str, count: usize| {
            let [axes, reversals] =
                [axes, reversals].map(|name| call.ints_or(name, vec![0; count]));
            let (axes, reversals) = axes.ok().zip(reversals.ok())?;
            let direction = |(&axis, &reversal): (&i64, &i64)| Direction {
                axis,
                is_reversed: reversal == 1,
            };
            (axes.len() == count && reversals.len() == count)
                .then(|| Vec::from_iter(axes.iter().zip(&reversals).map(direction)))
        };
        let mut initial: Vec<_> = node.operands.iter().copied().collect::<Option<_>>()?;
        let count = usize::try_from(call.int("num_scan_inputs").ok()?).ok()?;
        let inputs = initial.split_off(initial.len().checked_sub(count)?);
        let read = directions("scan_input_axes", "scan_input_directions", count)?;
        let scanned = Vec::from_iter(inputs.into_iter().zip(read));
        let extent = |&(input, direction): &(ValueId, Direction)| {
            let shape = flow.fact(input).ty.shape()?;
            Some(shape[resolve_axis(direction.axis, shape.len()).ok()?].clone())
        };
        let extents = scanned.iter().filter_map(extent);
        let length = (extents.max_by_key(|extent| extent.bounds().0)).unwrap_or(Dim::UNKNOWN);
        let outputs = node.results.len().checked_sub(initial.len())?;
        Some(Self {
            driver: Driver::Scan { scanned, length },
            initial,
            collected: directions("scan_output_axes", "scan_output_directions", outputs)?,
        })
    }

    /// Where the carried values start among the operands, and among the inputs of the body.
    pub fn first_input(&self) -> usize {
        match self.driver {
            Driver::Loop { .. } => 2,
            Driver::Scan { .. } => 0,
        }
    }

    /// Where they start among the outputs of the body.
    pub fn first_output(&self) -> usize {
        match self.driver {
            Driver::Loop { .. } => 1,
            Driver::Scan { .. } => 0,
        }
    }

    /// Whether there is a first turn in every run.
    pub fn is_sure_to_start(&self, flow: &Flow) -> bool {
        let is_positive = |number: &Dim| number.bounds().0 > 0;
        match &self.driver {
            Driver::Loop { trips, condition } => trips.iter().chain(condition).all(|&value| {
                matches!(flow.fact(value).dims().as_deref(), Some([only]) if is_positive(only))
            }),
            Driver::Scan { length, .. } => is_positive(length),
        }
    }
}
