//! Runs a graph from its planned arena, to show that the plan is right.

use super::scales::rescaled;
use super::{Action, Placement, Plan};
use crate::error::{Result, ensure};
use crate::eval::{self, Evaluator, Tensors};
use crate::ir::{Graph, Tensor, Type};
use crate::kernels::strided;

const LARGEST_ARENA: usize = 1 << 32;

/// The byte in memory that holds no value. It makes a NaN of every float type.
const POISON: u8 = 0xff;

impl Plan {
    /// The outputs of the graph that was planned. Inputs and outputs are true values in row-major order.
    ///
    /// Only the arena carries values from step to step, and a concat does nothing.
    pub(crate) fn run(
        &self,
        graph: &Graph,
        evaluator: &mut Evaluator,
        inputs: Tensors,
    ) -> Result<Tensors> {
        ensure!(
            self.arena_bytes <= LARGEST_ARENA,
            "an arena of {} bytes is too large to run",
            self.arena_bytes
        );
        let mut arena = Arena(vec![POISON; self.arena_bytes]);
        for (&input, tensor) in self.inputs.iter().zip(eval::arrange(graph, inputs)?) {
            let input = &self.tensors[input];
            arena.write(input, &rescaled(tensor, 1.0, input.scale)?)?;
        }
        for step in &self.steps {
            let [reads, writes] = [&step.reads, &step.writes]
                .map(|list| list.iter().map(|&tensor| &self.tensors[tensor]));
            if matches!(step.action, Action::Concat { .. }) {
                continue;
            }
            // A real kernel writes while it still reads, so a result on top of an operand must not go unnoticed.
            writes
                .clone()
                .for_each(|result| arena.scatter(result, &vec![POISON; result.bytes()]));
            if let Action::Run { node, .. } = step.action {
                let operands = reads.map(|operand| Ok((operand.value, arena.read(operand)?)));
                let node = &graph.main.nodes[node];
                let results = node.results.iter().zip(evaluator.run_node(
                    graph,
                    node,
                    operands.collect::<Result<_>>()?,
                )?);
                for (placement, (_, result)) in writes.zip(results.filter(|(id, _)| id.is_some())) {
                    arena.write(placement, &result)?;
                }
            } else {
                for (from, to) in reads.zip(writes) {
                    arena.write(to, &rescaled(arena.read(from)?, from.scale, to.scale)?)?;
                }
            }
        }
        let outputs = self.outputs.iter().map(|&output| &self.tensors[output]);
        outputs
            .map(|output| Ok((output.name.clone(), arena.read(output)?)))
            .collect()
    }
}

struct Arena(Vec<u8>);

impl Arena {
    /// The elements as they are stored, in row-major order.
    fn read(&self, placement: &Placement) -> Result<Tensor> {
        if let Some(constant) = &placement.constant {
            return rescaled(constant.clone(), 1.0, placement.scale);
        }
        let (strides, start) = in_elements(placement);
        let bytes = strided::copy(
            &self.0,
            placement.element_bytes(),
            &placement.shape,
            &strides,
            start,
        );
        Tensor::from_bytes(placement.dtype, &placement.shape, bytes.into())
    }

    fn write(&mut self, placement: &Placement, tensor: &Tensor) -> Result<()> {
        let (planned, actual) = (
            Type::tensor(placement.dtype, placement.shape.iter().copied()),
            Type::of(tensor),
        );
        ensure!(
            planned == actual,
            "`{}` is planned as {planned}, but it is {actual}",
            placement.name
        );
        self.scatter(placement, tensor.bytes());
        Ok(())
    }

    fn scatter(&mut self, placement: &Placement, bytes: &[u8]) {
        let (strides, start) = in_elements(placement);
        strided::scatter(
            bytes,
            &mut self.0,
            placement.element_bytes(),
            &placement.shape,
            &strides,
            start,
        );
    }
}

/// The strides and the offset, counted in elements.
fn in_elements(placement: &Placement) -> (Vec<isize>, usize) {
    let width = placement.element_bytes();
    let strides = placement
        .strides
        .iter()
        .map(|stride| (stride / width) as isize);
    (strides.collect(), placement.offset.unwrap_or(0) / width)
}
