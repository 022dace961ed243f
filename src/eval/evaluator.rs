//! Runs blocks node by node, and frees each value after its last use.

use rustc_hash::FxHashMap;

use super::datum::{Datum, as_tensors};
use super::{Tensors, containers, control, inputs};
use crate::cancellation::Cancellation;
use crate::error::{Error, ErrorKind, OrKind, Result, ensure, ensure_supported, unsupported};
use crate::ir::{Block, Graph, Node, Tensor, ValueId};
use crate::kernels::pooling::tuned::Processor;
use crate::ops::{self, Call, DEEPEST_NESTING, Fact, Op, Registry};

/// Is shown each node of the main block with its results, as soon as it has run.
pub type Observer<'a> = &'a mut dyn FnMut(&Node, &[Tensor]);

/// Is shown each node of the graph that runs, at any depth, with its call if that is one on tensors.
/// It may change the results before others read them, or end the run.
pub type Probe<'a> = &'a mut dyn FnMut(&Node, Option<&Call<Tensor>>, &mut [Datum]) -> Result<()>;

/// Runs graphs, on the reference kernels unless it is [`tuned`](Self::tuned).
pub struct Evaluator<'a> {
    registry: &'a Registry,
    observer: Option<Observer<'a>>,
    probe: Option<Probe<'a>>,
    processor: Option<Processor>,
    cancellation: Option<&'a Cancellation>,
    depth: usize,
    /// How many random operators have run, so that each draws numbers of its own.
    draws: u32,
}

/// The values that are alive in a graph or in one call of a function.
pub(super) struct Frame<'g> {
    pub graph: &'g Graph,
    opset: i64,
    values: FxHashMap<ValueId, Datum>,
}

impl<'g> Frame<'g> {
    fn new(graph: &'g Graph, opset: i64) -> Self {
        Self {
            graph,
            opset,
            values: FxHashMap::default(),
        }
    }

    fn read(&self, id: ValueId) -> Result<Datum> {
        let value = &self.graph[id];
        let constant = || value.constant.clone().map(Datum::from);
        let found = self.values.get(&id).cloned().or_else(constant);
        found.ok_or_else(|| Error::new(format!("`{}` has no value", value.name)))
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(registry: &'a Registry) -> Self {
        Self {
            registry,
            observer: None,
            probe: None,
            processor: None,
            cancellation: None,
            depth: 0,
            draws: 0,
        }
    }

    /// Uses the tuned kernels, whose rounding depends on the processor, on rayon's current pool.
    pub fn tuned(mut self, threads: usize) -> Self {
        self.processor = Some(Processor::new(threads));
        self
    }

    /// Has a run fail at the next node or block once the token is cancelled.
    pub fn until(mut self, cancellation: &'a Cancellation) -> Self {
        self.cancellation = Some(cancellation);
        self
    }

    pub fn observed_by(mut self, observer: Observer<'a>) -> Self {
        self.observer = Some(observer);
        self
    }

    pub fn probed_by(mut self, probe: Probe<'a>) -> Self {
        self.probe = Some(probe);
        self
    }

    /// The outputs of a graph for these inputs, which are checked against their declared types.
    pub fn run(&mut self, graph: &Graph, inputs: Tensors) -> Result<Tensors> {
        let inputs = inputs::gather(graph, inputs).or_kind(ErrorKind::Argument)?;
        let outputs = self
            .block(&mut Frame::new(graph, graph.opset()), &graph.main, inputs)
            .or_kind(ErrorKind::Evaluation)?;
        let named = |(&id, output): (&ValueId, Datum)| output.named(&graph[id].name);
        let outputs = graph.main.outputs.iter().zip(outputs);
        Ok(outputs.flat_map(named).collect())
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
            ensure_supported!(
                call.op.has_kernel(),
                "the evaluator does not support {}, which has neither a body nor a kernel",
                call.op
            );
            return ops::eval_on(call, self.processor);
        };
        let opset = body.opsets.get("").copied().unwrap_or(call.opset);
        let operands = call.operands().cloned().map(Datum::from).collect();
        // The body's nodes are not the graph's.
        let probe = self.probe.take();
        let outputs = self.block(&mut Frame::new(&body, opset), &body.main, operands);
        self.probe = probe;
        as_tensors(&outputs?)
    }

    /// The results of one node of the main block, given the values that it reads.
    pub(crate) fn run_node(
        &mut self,
        graph: &Graph,
        node: &Node,
        values: FxHashMap<ValueId, Tensor>,
    ) -> Result<Vec<Tensor>> {
        let mut frame = Frame::new(graph, graph.opset());
        let values = values.into_iter().map(|(id, tensor)| (id, tensor.into()));
        frame.values.extend(values);
        let results = self.node(&mut frame, node, &[]);
        let results = results.and_then(|results| as_tensors(&results));
        results.map_err(|error| error.within(graph.describe(node)))
    }

    pub(super) fn block(
        &mut self,
        frame: &mut Frame,
        block: &Block,
        inputs: Vec<Datum>,
    ) -> Result<Vec<Datum>> {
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

    fn nested(&mut self, frame: &mut Frame, block: &Block) -> Result<Vec<Datum>> {
        ensure!(
            self.depth < DEEPEST_NESTING,
            "subgraphs and calls are nested more than {DEEPEST_NESTING} deep"
        );
        self.check_cancellation()?;
        self.depth += 1;
        let outputs = self.nodes(frame, block);
        self.depth -= 1;
        outputs
    }

    fn check_cancellation(&self) -> Result<()> {
        self.cancellation.map_or(Ok(()), Cancellation::check)
    }

    fn nodes(&mut self, frame: &mut Frame, block: &Block) -> Result<Vec<Datum>> {
        for (node, dead) in block.nodes.iter().zip(deaths(block)) {
            self.check_cancellation()?;
            let results = self.node(frame, node, &dead);
            let results = results.map_err(|error| error.within(frame.graph.describe(node)))?;
            if let Some(observer) = self.observer.as_mut().filter(|_| self.depth == 1) {
                observer(node, &as_tensors(&results).unwrap_or_default());
            }
            let named = node.results.iter().zip(results);
            frame
                .values
                .extend(named.filter_map(|(id, datum)| Some(((*id)?, datum))));
            for id in dead {
                frame.values.remove(&id);
            }
        }
        block.outputs.iter().map(|&id| frame.read(id)).collect()
    }

    /// The results of a node, of which nothing will read those that are `dead`.
    fn node(&mut self, frame: &mut Frame, node: &Node, dead: &[ValueId]) -> Result<Vec<Datum>> {
        let Some(op) = self.operator(frame, node) else {
            let results = self.function(frame, node)?;
            return self.probed(node, None, results);
        };
        let operands = node.operands.iter().flatten();
        let operands: FxHashMap<_, _> = operands
            .map(|&id| Ok((id, frame.read(id)?)))
            .collect::<Result<_>>()?;
        let bound = || {
            ops::bind(
                &op,
                frame.opset,
                node,
                |id| operands[&id].clone(),
                Datum::from,
            )
        };
        let other = operands.values().find(|datum| datum.tensor().is_err());
        let results = if node.op.is("Optional") {
            vec![operands.values().next().cloned().unwrap_or(Datum::Nothing)]
        } else if node.subgraphs().next().is_some() {
            let call = bound()?;
            control::run(self, frame, node, &call)?
        } else if let Some(kernel) = containers::kernel(&node.op) {
            vec![kernel(&bound()?)?]
        } else if let Some(container) = other {
            if !node.op.is("Identity") {
                container.tensor()?;
            }
            vec![container.clone()]
        } else {
            let call = bound()?.map(|datum| datum.tensors()[0].clone());
            return self.on_tensors(node, call, dead);
        };
        self.probed(node, None, results)
    }

    fn on_tensors(
        &mut self,
        node: &Node,
        mut call: Call<Tensor>,
        dead: &[ValueId],
    ) -> Result<Vec<Datum>> {
        let op = call.op.clone();
        if op.meaning().is_none() && op.signature().slot("seed").is_some() && !call.has("seed") {
            self.draws += 1;
            call.put("seed", ops::Arg::One(Tensor::scalar(self.draws)));
        }
        // Exporters name results that they never read, such as a mask whose contents are not specified.
        let is_unread = |result: &Option<ValueId>| result.is_none_or(|id| dead.contains(&id));
        if call.results > 1
            && node.results.iter().skip(1).all(is_unread)
            && ops::has_optional_results(&call.map(|tensor| ops::Fact::constant(tensor.clone())))
        {
            call.results = 1;
        }
        let results = self.call(&call)?.into_iter().map(Datum::from).collect();
        self.probed(node, Some(&call), results)
    }

    fn probed(
        &mut self,
        node: &Node,
        call: Option<&Call<Tensor>>,
        mut results: Vec<Datum>,
    ) -> Result<Vec<Datum>> {
        if let Some(probe) = &mut self.probe {
            probe(node, call, &mut results)?;
        }
        Ok(results)
    }

    /// What a node calls, unless that is a local function or unknown.
    fn operator(&self, frame: &Frame, node: &Node) -> Option<Op> {
        let known = self.registry.get(&node.op, frame.opset);
        if known.as_ref().is_some_and(Op::can_eval) || frame.graph.function(&node.op).is_some() {
            return known;
        }
        ops::contributed(&node.op).or(known)
    }

    fn function(&mut self, frame: &Frame, node: &Node) -> Result<Vec<Datum>> {
        let Some(function) = frame.graph.function(&node.op) else {
            match self.registry.find(&node.op) {
                Some(op) => unsupported!(
                    "the evaluator does not support {op} in opset {}",
                    frame.opset
                ),
                None => unsupported!("the evaluator does not support {}", node.op),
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
