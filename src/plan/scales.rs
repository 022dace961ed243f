//! Which operators a scale factor passes through.

use crate::error::Result;
use crate::ir::{Node, Tensor};

/// Multiplying these operands by one positive number multiplies the results of their type by it.
const CARRIERS: [(Operands, &str); 3] = [
    (
        |position| position == 0,
        "Abs AveragePool DepthToSpace Div Expand Flatten Gather GlobalAveragePool GlobalMaxPool Identity LeakyRelu \
         MatMul MaxPool Mul Neg PRelu ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Slice SpaceToDepth Split \
         Squeeze Tile Transpose Unsqueeze fused.ChannelAvgMax fused.GlobalAvgMaxPool",
    ),
    (
        |position| position == 0 || position == 2,
        "Conv ConvTranspose Gemm",
    ),
    (|_| true, "Add Concat Max Mean Min Sub Sum"),
];

/// Picks operands by their positions.
type Operands = fn(usize) -> bool;

/// For each value that a node reads, whether it shares the results' factor. The others must hold true values.
pub fn carriers(node: &Node) -> Vec<bool> {
    let name = node.op.to_string();
    let listed = CARRIERS
        .iter()
        .find(|(_, names)| names.split(' ').any(|own| own == name));
    let carries = |position| listed.is_some_and(|(operands, _)| operands(position));
    let operands = || {
        node.operands
            .iter()
            .enumerate()
            .filter_map(|(position, id)| Some(((*id)?, carries(position))))
    };
    // One value in both parts, as in `Mul(x, x)`, is read in one form.
    let is_torn = operands()
        .filter(|(_, carries)| !carries)
        .any(|(id, _)| operands().any(|other| other == (id, true)));
    let shared = operands().map(|(_, carries)| carries && !is_torn);
    shared
        .chain(std::iter::repeat(false))
        .take(node.reads().count())
        .collect()
}

/// Factors that differ by no more than a rounding are one factor.
pub fn are_equal(a: f32, b: f32) -> bool {
    (a - b).abs() <= f32::EPSILON * a.max(b)
}

/// A tensor that is stored with one factor, as it is stored with another.
pub fn rescaled(tensor: Tensor, from: f32, to: f32) -> Result<Tensor> {
    if from == to {
        return Ok(tensor);
    }
    let multiplier = f64::from(to) / f64::from(from);
    let values: Vec<_> = tensor
        .to_f64s()?
        .iter()
        .map(|value| value * multiplier)
        .collect();
    Tensor::from_numbers(tensor.dtype(), tensor.shape(), &values)
}
