//! The operators that run subgraphs.

use super::axes::{stack, unstack};
use super::datum::{Datum, as_tensors};
use super::evaluator::{Evaluator, Frame};
use crate::error::{Result, bail, ensure, ensure_supported, unsupported};
use crate::ir::{Attribute, Block, DType, Dim, Node, Tensor};
use crate::ops::Call;

/// A loop that has not ended after this many iterations is given up.
const MOST_ITERATIONS: i64 = 1_000_000;

pub(super) fn run(
    evaluator: &mut Evaluator,
    frame: &mut Frame,
    node: &Node,
    call: &Call<Datum>,
) -> Result<Vec<Datum>> {
    let subgraph = |name: &str| match node.attributes.get(name) {
        Some(Attribute::Graph(block)) => Ok(&**block),
        _ => bail!("`{name}` is missing"),
    };
    match &*node.op.name {
        "If" if call.flag(0)? => evaluator.block(frame, subgraph("then_branch")?, Vec::new()),
        "If" => evaluator.block(frame, subgraph("else_branch")?, Vec::new()),
        "Loop" => repeat(evaluator, frame, subgraph("body")?, call),
        "Scan" => scan(evaluator, frame, subgraph("body")?, call),
        "SequenceMap" => map(evaluator, frame, subgraph("body")?, call),
        _ => unsupported!("the evaluator does not support {}", node.op),
    }
}

fn repeat(
    evaluator: &mut Evaluator,
    frame: &mut Frame,
    body: &Block,
    call: &Call<Datum>,
) -> Result<Vec<Datum>> {
    let trips = if call.has("M") {
        call.int("M")?
    } else {
        i64::MAX
    };
    let mut condition = match call.get("cond") {
        Some(condition) => condition.clone(),
        None => Tensor::from(true).into(),
    };
    let mut carried = call.all("v_initial").to_vec();
    let mut stacks = Stacks::new(body, 1 + carried.len())?;
    for iteration in 0..trips {
        if condition.tensor()?.to_i64s()? == [0] {
            break;
        }
        ensure!(
            iteration < MOST_ITERATIONS,
            "the loop is still running after {iteration} iterations"
        );
        let inputs = [vec![Tensor::scalar(iteration).into(), condition], carried].concat();
        carried = stacks.push(evaluator.block(frame, body, inputs)?)?;
        condition = carried.remove(0);
    }
    carried.extend(stacks.finish(frame, &[], &[])?);
    Ok(carried)
}

fn scan(
    evaluator: &mut Evaluator,
    frame: &mut Frame,
    body: &Block,
    call: &Call<Datum>,
) -> Result<Vec<Datum>> {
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
        let mut slices = unstack(input.tensor()?, axes.get(index).copied().unwrap_or(0))?;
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
        carried.extend(sequences.iter().map(|slices| slices[step].clone().into()));
        carried = stacks.push(evaluator.block(frame, body, carried)?)?;
    }
    carried.extend(stacks.finish(
        frame,
        &list("scan_output_axes"),
        &list("scan_output_directions"),
    )?);
    Ok(carried)
}

/// Runs the body on each member of the sequences. It gets the other operands whole.
fn map(
    evaluator: &mut Evaluator,
    frame: &mut Frame,
    body: &Block,
    call: &Call<Datum>,
) -> Result<Vec<Datum>> {
    let Some(first) = call.get(0) else {
        bail!("`input_sequence` is missing");
    };
    let length = first.sequence()?.len();
    let mut stacks = Stacks::new(body, 0)?;
    for position in 0..length {
        let member = |operand: &Datum| match operand.sequence() {
            Ok(members) if members.len() == length => Ok(members[position].clone().into()),
            Ok(_) => bail!("the sequences differ in length"),
            Err(_) => Ok(operand.clone()),
        };
        let inputs = call.operands().map(member).collect::<Result<_>>()?;
        stacks.push(evaluator.block(frame, body, inputs)?)?;
    }
    Ok(stacks.slices.into_iter().map(Datum::from).collect())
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
    fn push(&mut self, mut outputs: Vec<Datum>) -> Result<Vec<Datum>> {
        let collected = as_tensors(&outputs.split_off(self.carried))?;
        for (slices, slice) in self.slices.iter_mut().zip(collected) {
            slices.push(slice);
        }
        Ok(outputs)
    }

    fn finish(self, frame: &Frame, axes: &[i64], directions: &[i64]) -> Result<Vec<Datum>> {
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
                ensure_supported!(
                    axis == 0,
                    "an empty scan along axis {axis} is not supported"
                );
                Tensor::from_numbers::<i64>(declared.dtype().unwrap_or(DType::F32), &shape, &[])?
            } else {
                stack(slices, axis)?
            });
        }
        Ok(stacked.into_iter().map(Datum::from).collect())
    }
}
