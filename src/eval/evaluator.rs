//! Runs blocks node by node, and frees each value after its last use.

use rustc_hash::FxHashMap;

use super::{Tensors, control, inputs};
use crate::error::{Error, Result, bail, ensure};
use crate::ir::{Block, Graph, Node, Tensor, ValueId};
use crate::kernels::pooling::tuned::Processor;
use crate::ops::{self, Call, DEEPEST_NESTING, Fact, Registry};

/// Is shown each node of the main block with its results, as soon as it has run.
pub type Observer<'a> = &'a mut dyn FnMut(&Node, &[Tensor]);

/// Runs graphs, on the reference kernels unless it is [`tuned`](Self::tuned).
pub struct Evaluator<'a> {
    registry: &'a Registry,
    observer: Option<Observer<'a>>,
    processor: Option<Processor>,
    depth: usize,
    /// How many random operators have run, so that each draws numbers of its own.
    draws: u32,
}

/// The values that are alive in a graph or in one call of a function.
pub(super) struct Frame<'g> {
    pub graph: &'g Graph,
    opset: i64,
    values: FxHashMap<ValueId, Tensor>,
}

impl<'g> Frame<'g> {
    fn new(graph: &'g Graph, opset: i64) -> Self {
        Self {
            graph,
            opset,
            values: FxHashMap::default(),
        }
    }

    fn read(&self, id: ValueId) -> Result<Tensor> {
        let value = &self.graph[id];
        let found = self.values.get(&id).or(value.constant.as_ref()).cloned();
        found.ok_or_else(|| Error::new(format!("`{}` has no value", value.name)))
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(registry: &'a Registry) -> Self {
        Self {
            registry,
            observer: None,
            processor: None,
            depth: 0,
            draws: 0,
        }
    }

    /// Uses the tuned kernels, whose rounding depends on the processor, on rayon's current pool.
    pub fn tuned(mut self, threads: usize) -> Self {
        self.processor = Some(Processor::new(threads));
        self
    }

    pub fn observed_by(mut self, observer: Observer<'a>) -> Self {
        self.observer = Some(observer);
        self
    }

    /// The outputs of a graph for these inputs, which are checked against their declared types.
    pub fn run(&mut self, graph: &Graph, inputs: Tensors) -> Result<Tensors> {
        let inputs = inputs::arrange(graph, inputs)?;
        let outputs = self.block(&mut Frame::new(graph, graph.opset()), &graph.main, inputs)?;
        let names = graph.main.outputs.iter().map(|&id| graph[id].name.clone());
        Ok(names.zip(outputs).collect())
    }

    /// The results of one call. A declared operator runs by its kernel, or else by its body.
    pub fn call(&mut self, call: &Call<Tensor>) -> Result<Vec<Tensor>> {
        let Some(meaning) = call.op.meaning() else {
            return ops::eval_on(call, self.processor);
        };
        if let Some(op) = self
            .registry
            .find(call.op.name())
            .filter(|op| op.has_kernel())
        {
            return ops::eval_on(&Call { op, ..call.clone() }, self.processor);
        }
        let Some(body) = meaning.expand(&call.map(|tensor| Fact::constant(tensor.clone())))? else {
            ensure!(
                call.op.has_kernel(),
                "{} has neither a body nor a kernel",
                call.op
            );
            return ops::eval_on(call, self.processor);
        };
        let opset = body.opsets.get("").copied().unwrap_or(call.opset);
        let operands = call.operands().cloned().collect();
        self.block(&mut Frame::new(&body, opset), &body.main, operands)
    }

    /// The results of one node of the main block, given the values that it reads.
    pub(crate) fn run_node(
        &mut self,
        graph: &Graph,
        node: &Node,
        values: FxHashMap<ValueId, Tensor>,
    ) -> Result<Vec<Tensor>> {
        let mut frame = Frame {
            values,
            ..Frame::new(graph, graph.opset())
        };
        self.node(&mut frame, node)
            .map_err(|error| error.within(graph.describe(node)))
    }

    pub(super) fn block(
        &mut self,
        frame: &mut Frame,
        block: &Block,
        inputs: Vec<Tensor>,
    ) -> Result<Vec<Tensor>> {
        ensure!(
            inputs.len() == block.inputs.len(),
            "a graph with {} inputs is given {}",
            block.inputs.len(),
            inputs.len()
        );
        frame
            .values
            .extend(block.inputs.iter().copied().zip(inputs));
        self.nested(frame, block)
    }

    fn nested(&mut self, frame: &mut Frame, block: &Block) -> Result<Vec<Tensor>> {
        ensure!(
            self.depth < DEEPEST_NESTING,
            "subgraphs and calls are nested more than {DEEPEST_NESTING} deep"
        );
        self.depth += 1;
        let outputs = self.nodes(frame, block);
        self.depth -= 1;
        outputs
    }

    fn nodes(&mut self, frame: &mut Frame, block: &Block) -> Result<Vec<Tensor>> {
        for (node, dead) in block.nodes.iter().zip(deaths(block)) {
            let results = self.node(frame, node);
            let results = results.map_err(|error| error.within(frame.graph.describe(node)))?;
            if let Some(observer) = self.observer.as_mut().filter(|_| self.depth == 1) {
                observer(node, &results);
            }
            let named = node.results.iter().zip(results);
            frame
                .values
                .extend(named.filter_map(|(id, tensor)| Some(((*id)?, tensor))));
            for id in dead {
                frame.values.remove(&id);
            }
        }
        block.outputs.iter().map(|&id| frame.read(id)).collect()
    }

    fn node(&mut self, frame: &mut Frame, node: &Node) -> Result<Vec<Tensor>> {
        let Some(op) = self.registry.get(&node.op, frame.opset) else {
            return self.function(frame, node);
        };
        let operands = node.operands.iter().flatten();
        let operands: FxHashMap<_, _> = operands
            .map(|&id| Ok((id, frame.read(id)?)))
            .collect::<Result<_>>()?;
        let mut call = ops::bind(
            &op,
            frame.opset,
            node,
            |id| operands[&id].clone(),
            |value| value,
        )?;
        if node.subgraphs().next().is_some() {
            return control::run(self, frame, node, &call);
        }
        if op.meaning().is_none() && op.signature().slot("seed").is_some() && !call.has("seed") {
            self.draws += 1;
            call.put("seed", ops::Arg::One(Tensor::scalar(self.draws)));
        }
        self.call(&call)
    }

    fn function(&mut self, frame: &Frame, node: &Node) -> Result<Vec<Tensor>> {
        let Some(function) = frame.graph.function(&node.op) else {
            match self.registry.find(&node.op) {
                Some(op) => bail!(
                    "the evaluator does not support {op} in opset {}",
                    frame.opset
                ),
                None => bail!("the evaluator does not support {}", node.op),
            }
        };
        let opset = function.opsets.get("").copied().unwrap_or(frame.opset);
        let mut inner = Frame::new(frame.graph, opset);
        for (&input, operand) in function.body.inputs.iter().zip(&node.operands) {
            if let Some(operand) = *operand {
                inner.values.insert(input, frame.read(operand)?);
            }
        }
        self.nested(&mut inner, &ops::instantiate(function, node))
    }
}

/// For each node, the block's own values that nothing reads after it.
fn deaths(block: &Block) -> Vec<Vec<ValueId>> {
    let mut last_use: FxHashMap<_, _> = block.inputs.iter().map(|&id| (id, 0)).collect();
    for (position, node) in block.nodes.iter().enumerate() {
        for id in node.reads() {
            last_use.entry(id).and_modify(|last| *last = position);
        }
        last_use.extend(node.results.iter().flatten().map(|&id| (id, position)));
    }
    for id in &block.outputs {
        last_use.remove(id);
    }
    let mut deaths = vec![Vec::new(); block.nodes.len().max(1)];
    for (id, position) in last_use {
        deaths[position].push(id);
    }
    deaths
}
