//! One enumerated left side: its inputs and its calls.

use crate::error::Result;
use crate::eval::{Tensors, made_up};
use crate::ir::{DType, Graph, Tensor, Type, ValueId};
use crate::ops::{self, Argument, Call, Fact, NEWEST_OPSET};
use crate::verify::generate;

/// What a slot holds.
#[derive(Clone, Hash)]
pub struct Value {
    pub fact: Fact,
    pub source: Source,
}

#[derive(Clone, Copy, Hash)]
pub enum Source {
    Constant,
    Input(usize),
    /// The position of a call, and of one of its results.
    Result(usize, usize),
}

#[derive(Default, Hash)]
pub struct Instance {
    pub inputs: Vec<Input>,
    /// Each after those that it reads.
    pub calls: Vec<Call<Value>>,
    pub roots: Vec<Source>,
}

#[derive(Hash)]
pub struct Input {
    /// That of its variable.
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Value {
    pub fn shape(&self) -> Vec<usize> {
        self.fact.ty.fixed_shape().unwrap_or_default()
    }

    pub fn ints(&self) -> Option<Vec<i64>> {
        self.fact.tensor()?.to_i64s().ok()
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self {
            fact: tensor.into(),
            source: Source::Constant,
        }
    }
}

impl Argument for Value {
    fn as_tensor(&self) -> Option<&Tensor> {
        self.fact.tensor()
    }
}

impl Input {
    pub fn ty(&self) -> Type {
        Type::tensor(self.dtype, self.shape.iter().copied())
    }
}

impl Instance {
    /// The graph, in which the inputs that `constant` gives a value are constants.
    pub fn graph(&self, constant: impl Fn(usize) -> Option<Tensor>) -> Result<Graph> {
        let mut graph = Graph::default();
        graph.main.name = "instance".into();
        graph.opsets.insert(String::new(), NEWEST_OPSET);
        let mut inputs = Vec::new();
        for (position, input) in self.inputs.iter().enumerate() {
            let id = constant(position).map(|tensor| graph.add_constant("", tensor));
            inputs.push(id.unwrap_or_else(|| {
                let id = graph.add_value(self.name(position), input.ty());
                graph.main.inputs.push(id);
                id
            }));
        }
        let find = |graph: &Graph, source| -> Option<ValueId> {
            match source {
                Source::Constant => None,
                Source::Input(position) => Some(inputs[position]),
                Source::Result(call, nth) => graph.main.nodes[call].results[nth],
            }
        };
        for call in &self.calls {
            let mut node = ops::node_of(call, |value| match value.fact.tensor() {
                Some(tensor) if matches!(value.source, Source::Constant) => {
                    Some(graph.add_constant("", tensor.clone()))
                }
                _ => find(&graph, value.source),
            })?;
            let result = |_| Some(graph.add_value("", Type::Unknown));
            node.results = (0..call.results).map(result).collect();
            graph.main.nodes.push(node);
        }
        for (position, &root) in self.roots.iter().enumerate() {
            if let Some(id) = find(&graph, root).filter(|id| !graph.main.outputs.contains(id)) {
                graph[id].name = format!("out{position}");
                graph.main.outputs.push(id);
            }
        }
        Ok(graph)
    }

    fn name(&self, position: usize) -> String {
        let name = &self.inputs[position].name;
        let namesakes = self.inputs.iter().filter(|input| input.name == *name);
        match (name.is_empty(), namesakes.count()) {
            (true, _) => format!("in_{position}"),
            (_, 1) => name.clone(),
            _ => format!("{name}_{position}"),
        }
    }

    /// The instance with numbers for its elements, in each of the ways that might show a difference:
    /// with several kinds of number, and with each set of its inputs as constants.
    pub fn with_numbers(&self) -> impl Iterator<Item = generate::Instance> {
        let sets = 0..1usize << self.inputs.len().min(MOST_VARIED_INPUTS);
        let ways =
            (0..KINDS_OF_NUMBER).flat_map(move |kind| sets.clone().map(move |set| (kind, set)));
        ways.filter_map(|(kind, set)| {
            let mut random = fastrand::Rng::with_seed(kind);
            let fill = |input: &Input| {
                made_up::filled(input.dtype, &input.shape, || {
                    number(kind, input.dtype, &mut random)
                })
            };
            let tensors: Vec<_> = self.inputs.iter().map(fill).collect::<Result<_>>().ok()?;
            // The later inputs are the likelier weights.
            let is_constant = |position: usize| {
                set >> (self.inputs.len() - 1 - position).min(MOST_VARIED_INPUTS - 1) & 1 == 1
            };
            let graph =
                self.graph(|position| is_constant(position).then(|| tensors[position].clone()));
            let given = (0..tensors.len()).filter(|&position| !is_constant(position));
            let inputs = given.map(|position| (self.name(position), tensors[position].clone()));
            Some(generate::Instance {
                graph: graph.ok()?,
                inputs: Tensors::from_iter(inputs),
            })
        })
    }
}

const MOST_VARIED_INPUTS: usize = 5;
const KINDS_OF_NUMBER: u64 = 10;

/// Of both signs, positive, negative, small and whole, or large; then the same kinds anew.
fn number(kind: u64, dtype: DType, random: &mut fastrand::Rng) -> f64 {
    let unit = random.f64();
    match kind % 5 {
        _ if dtype == DType::Bool => unit.round(),
        0 => unit * 16.0 - 8.0,
        1 => 1.0 + unit * 4.0,
        2 => -1.0 - unit * 4.0,
        3 => (unit * 2.0 - 1.0).round() + 0.0,
        _ => unit * 254.0 - 127.0,
    }
}
