//! The operators that run subgraphs.

use super::evaluator::{Evaluator, Frame};
use crate::error::{Result, bail, ensure};
use crate::ir::{Attribute, Block, DType, Dim, Node, Tensor};
use crate::ops::{self, Arg, Call, NEWEST_OPSET, Op};

/// A loop that has not ended after this many iterations is given up.
const MOST_ITERATIONS: i64 = 1_000_000;

pub(super) fn run(
    evaluator: &mut Evaluator,
    frame: &mut Frame,
    node: &Node,
    call: &Call<Tensor>,
) -> Result<Vec<Tensor>> {
    let subgraph = |name: &str| match node.attributes.get(name) {
        Some(Attribute::Graph(block)) => Ok(&**block),
        _ => bail!("`{name}` is missing"),
    };
    match &*node.op.name {
        "If" if call.flag(0)? => evaluator.block(frame, subgraph("then_branch")?, Vec::new()),
        "If" => evaluator.block(frame, subgraph("else_branch")?, Vec::new()),
        "Loop" => repeat(evaluator, frame, subgraph("body")?, call),
        "Scan" => scan(evaluator, frame, subgraph("body")?, call),
        _ => bail!("the evaluator does not support {}", node.op),
    }
}

fn repeat(
    evaluator: &mut Evaluator,
    frame: &mut Frame,
    body: &Block,
    call: &Call<Tensor>,
) -> Result<Vec<Tensor>> {
    let trips = if call.has("M") {
        call.int("M")?
    } else {
        i64::MAX
    };
    let mut condition = match call.get("cond") {
        Some(condition) => condition.clone(),
        None => Tensor::from_bools(&[], [true])?,
    };
    let mut carried = call.all("v_initial").to_vec();
    let mut stacks = Stacks::new(body, 1 + carried.len())?;
    for iteration in 0..trips {
        if condition.to_i64s()? == [0] {
            break;
        }
        ensure!(
            iteration < MOST_ITERATIONS,
            "the loop is still running after {iteration} iterations"
        );
        let inputs = [vec![Tensor::scalar(iteration), condition], carried].concat();
        carried = stacks.push(evaluator.block(frame, body, inputs)?);
        condition = carried.remove(0);
    }
    carried.extend(stacks.finish(frame, &[], &[])?);
    Ok(carried)
}

fn scan(
    evaluator: &mut Evaluator,
    frame: &mut Frame,
    body: &Block,
    call: &Call<Tensor>,
) -> Result<Vec<Tensor>> {
    let list = |name| call.ints(name).unwrap_or_default();
    let scanned = usize::try_from(call.int("num_scan_inputs")?).unwrap_or(0);
    let Some(states) = call
        .all(0)
        .len()
        .checked_sub(scanned)
        .filter(|_| scanned > 0)
    else {
        bail!("`num_scan_inputs` does not fit the operands");
    };
    let (axes, directions) = (list("scan_input_axes"), list("scan_input_directions"));
    let mut sequences = Vec::new();
    for (index, input) in call.all(0)[states..].iter().enumerate() {
        let mut slices = unstack(input, axes.get(index).copied().unwrap_or(0))?;
        if directions.get(index) == Some(&1) {
            slices.reverse();
        }
        sequences.push(slices);
    }
    let length = sequences[0].len();
    ensure!(
        sequences.iter().all(|slices| slices.len() == length),
        "the scanned operands differ in length"
    );

    let mut carried = call.all(0)[..states].to_vec();
    let mut stacks = Stacks::new(body, states)?;
    for step in 0..length {
        carried.extend(sequences.iter().map(|slices| slices[step].clone()));
        carried = stacks.push(evaluator.block(frame, body, carried)?);
    }
    carried.extend(stacks.finish(
        frame,
        &list("scan_output_axes"),
        &list("scan_output_directions"),
    )?);
    Ok(carried)
}

/// The outputs of a body that are collected from every iteration.
struct Stacks<'b> {
    body: &'b Block,
    carried: usize,
    slices: Vec<Vec<Tensor>>,
}

impl<'b> Stacks<'b> {
    fn new(body: &'b Block, carried: usize) -> Result<Self> {
        ensure!(
            body.outputs.len() >= carried,
            "the body has too few outputs"
        );
        let slices = vec![Vec::new(); body.outputs.len() - carried];
        Ok(Self {
            body,
            carried,
            slices,
        })
    }

    /// Keeps the collected outputs of one iteration, and hands back the carried ones.
    fn push(&mut self, mut outputs: Vec<Tensor>) -> Vec<Tensor> {
        for (slices, slice) in self.slices.iter_mut().zip(outputs.drain(self.carried..)) {
            slices.push(slice);
        }
        outputs
    }

    fn finish(self, frame: &Frame, axes: &[i64], directions: &[i64]) -> Result<Vec<Tensor>> {
        let mut stacked = Vec::new();
        for (index, mut slices) in self.slices.into_iter().enumerate() {
            let axis = axes.get(index).copied().unwrap_or(0);
            if directions.get(index) == Some(&1) {
                slices.reverse();
            }
            stacked.push(if slices.is_empty() {
                let declared = &frame.graph[self.body.outputs[self.carried + index]].ty;
                let extents = declared
                    .shape()
                    .unwrap_or_default()
                    .iter()
                    .map(Dim::as_usize);
                let shape: Vec<_> = [0]
                    .into_iter()
                    .chain(extents.map(|e| e.unwrap_or(0)))
                    .collect();
                ensure!(
                    axis == 0,
                    "an empty scan along axis {axis} is not supported"
                );
                Tensor::from_numbers::<i64>(declared.dtype().unwrap_or(DType::F32), &shape, &[])?
            } else {
                stack(slices, axis)?
            });
        }
        Ok(stacked)
    }
}

fn stack(slices: Vec<Tensor>, axis: i64) -> Result<Tensor> {
    let widen = |slice| {
        apply(
            "Unsqueeze",
            Arg::One(slice),
            &[("axes", Tensor::vector(vec![axis]))],
        )
    };
    let slices = slices.into_iter().map(widen).collect::<Result<_>>()?;
    apply(
        "Concat",
        Arg::Many(slices),
        &[("axis", Tensor::scalar(axis))],
    )
}

fn unstack(tensor: &Tensor, axis: i64) -> Result<Vec<Tensor>> {
    let position = if axis < 0 {
        axis + tensor.rank() as i64
    } else {
        axis
    };
    let Some(&length) = tensor.shape().get(position as usize) else {
        bail!("axis {axis} is out of range for rank {}", tensor.rank());
    };
    ensure!(
        length as i64 <= MOST_ITERATIONS,
        "a scan of {length} steps is too long"
    );
    let slice = |index: i64| {
        let slots = [
            ("indices", Tensor::scalar(index)),
            ("axis", Tensor::scalar(axis)),
        ];
        apply("Gather", Arg::One(tensor.clone()), &slots)
    };
    (0..length as i64).map(slice).collect()
}

fn apply(name: &str, first: Arg<Tensor>, slots: &[(&str, Tensor)]) -> Result<Tensor> {
    let Some(op) = Op::standard(name) else {
        bail!("there is no operator {name}");
    };
    let mut call = Call::new(op, NEWEST_OPSET);
    call.put(0, first);
    for (slot, value) in slots {
        call.put(*slot, Arg::One(value.clone()));
    }
    Ok(ops::eval(&call)?.remove(0))
}
