//! Small well-typed graphs in the image of a rule's left side.
//!
//! A pattern is walked from its root. The [recipe](recipes) of each operator says what it wants in
//! its slots, and the pattern has the last word: a literal, a variable that is bound, or a constraint
//! from a condition that failed.

mod choices;
mod constraints;
mod edges;
mod extremes;
mod recipes;
mod requirement;
mod site;
mod stress;
mod walk;

pub use self::choices::{Choice, Choices, Chooser};
pub use self::constraints::{Aspect, Constraint, Refusal};
pub use self::edges::Edges;
pub use self::requirement::{Content, Requirement};
pub use self::stress::{LARGEST, Stress};
use self::walk::Walk;
use crate::error::{Result, bail, ensure};
use crate::eval::Tensors;
use crate::ir::{DType, Dim, Graph, Tensor, Type, ValueId};
use crate::ops::{self, Arg, Fact, NEWEST_OPSET};
use crate::rules::program::Program;

const OPSETS: [i64; 10] = [21, 21, 17, 13, 13, 18, 11, 9, 23, NEWEST_OPSET];
const DTYPES: &[DType] = {
    use DType::{BF16, Bool, F16, F32, F64, I8, I32, I64, U8};
    &[
        F32, F32, F32, F32, F32, F32, F32, F32, F32, F64, F16, F16, I64, I32, I32, U8, I8, BF16,
        Bool,
    ]
};
/// The types whose ends are soonest reached, and those that differ from others only there.
const EXTREME_DTYPES: &[DType] = {
    use DType::{F16, I8, I16, I32, I64, U8, U16, U32, U64};
    &[F16, F16, F16, F16, I32, I64, I8, U8, I16, U16, U32, U64]
};

/// A graph, with inputs for it.
#[derive(Clone)]
pub struct Instance {
    pub graph: Graph,
    pub inputs: Tensors,
}

/// A value that has been generated. A constant joins the graph only once it is an operand.
#[derive(Clone)]
pub struct Made {
    id: Option<ValueId>,
    fact: Fact,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Made {
    fn new(id: Option<ValueId>, fact: Fact) -> Self {
        Self {
            id,
            dtype: fact.ty.dtype().unwrap_or(DType::F32),
            shape: fact.ty.fixed_shape().unwrap_or_default(),
            fact,
        }
    }

    fn ints(&self) -> Option<Vec<i64>> {
        self.fact.tensor()?.to_i64s().ok()
    }
}

impl ops::Argument for Made {
    fn as_tensor(&self) -> Option<&Tensor> {
        self.fact.tensor()
    }
}

impl From<Tensor> for Made {
    fn from(tensor: Tensor) -> Self {
        Self::new(None, tensor.into())
    }
}

/// A graph under construction.
pub struct Draft {
    pub chooser: Chooser,
    graph: Graph,
    inputs: Tensors,
    opset: i64,
    dtype: DType,
    /// Equal extents hide swapped axes from the types, so that only the values can tell.
    usual_extent: Option<usize>,
    has_empty_axes: bool,
    stress: Stress,
    /// Whether a value so far has the shape that the stress asks for.
    is_stressed: bool,
    /// Whether numbers come from the whole range of their types.
    is_extreme: bool,
    /// Other draws give the same graph other extreme numbers.
    pub draw: u64,
    edges: Edges,
    /// The values that a fresh variable may stand for, instead of a new input.
    pub pool: Vec<Made>,
    /// The inputs and results so far.
    pub values: Vec<Made>,
}

impl Draft {
    pub fn new(choices: &Choices) -> Self {
        let mut chooser = Chooser::new(choices);
        Self {
            graph: Graph::default(),
            inputs: Tensors::new(),
            opset: chooser.pick(&OPSETS),
            dtype: chooser.pick(DTYPES),
            usual_extent: chooser.pick(&[None, None, None, Some(2), Some(3)]),
            has_empty_axes: chooser.one_in(32),
            stress: Stress::None,
            is_stressed: true,
            is_extreme: false,
            draw: 0,
            edges: Edges::default(),
            pool: Vec::new(),
            values: Vec::new(),
            chooser,
        }
    }

    /// Like [`Draft::new`], for an instance that goes beyond the ordinary in one way.
    pub fn under(stress: Stress, edges: &Edges, choices: &Choices) -> Self {
        let mut draft = Self::new(choices);
        if stress != Stress::None {
            let outer = draft.chooser.enter("stress");
            draft.is_extreme = stress == Stress::Values || draft.chooser.one_in(6);
            draft.dtype = draft.or_extreme(draft.dtype);
            draft.chooser.leave(outer);
            draft.chooser.rare_amounts = stress.amounts(edges);
            (draft.stress, draft.edges) = (stress, edges.clone());
            draft.is_stressed = stress == Stress::Values;
        }
        draft
    }

    pub fn node_count(&self) -> usize {
        self.graph.main.nodes.len()
    }

    /// Adds a rule's left side, and gives its roots. `turn` decides the member of its first family.
    pub fn plant(
        &mut self,
        program: &Program,
        constraints: &[Constraint],
        turn: usize,
    ) -> Result<Vec<Made>> {
        if constraints.contains(&Constraint::NewerOpset) {
            self.opset = NEWEST_OPSET;
        }
        let want = Requirement::loose(self.dtype, self.shape(0));
        let roots = Walk::new(self, program, constraints, turn).roots(&want)?;
        ensure!(self.is_stressed, "no operand has a shape that large");
        Ok(roots)
    }

    /// Ends the graph with these outputs, and makes some extents of its inputs dynamic.
    pub fn finish(&mut self, outputs: &[Made]) -> Instance {
        let mut graph = self.graph.clone();
        graph.main.name = "instance".into();
        graph.opsets.insert(String::new(), self.opset);
        for (position, id) in outputs.iter().filter_map(|made| made.id).enumerate() {
            if !graph.main.outputs.contains(&id) && !graph.main.inputs.contains(&id) {
                graph[id].name = format!("out{position}");
                graph.main.outputs.push(id);
            }
        }
        let outer = self.chooser.enter("dynamic");
        let extents: Vec<_> = self.inputs.values().flat_map(Tensor::shape).collect();
        let count = if extents.is_empty() {
            0
        } else {
            self.chooser.pick(&[0, 0, 0, 0, 1, 1, 2])
        };
        let dynamic = self
            .chooser
            .list(count, |chooser, _| *chooser.pick(&extents));
        for (id, tensor) in graph
            .main
            .inputs
            .clone()
            .into_iter()
            .zip(self.inputs.values())
        {
            let dim = |chooser: &mut Chooser, axis: usize| {
                let extent = tensor.shape()[axis];
                match dynamic.iter().position(|&own| own == extent) {
                    Some(nth) if !chooser.one_in(6) => Dim::named(["n", "m"][nth]),
                    _ => extent.into(),
                }
            };
            graph[id].ty = Type::tensor(tensor.dtype(), self.chooser.list(tensor.rank(), dim));
        }
        self.chooser.leave(outer);
        let inputs = self.inputs.clone();
        Instance { graph, inputs }
    }

    fn extent(&mut self) -> usize {
        let (own, is_odd_one) = (
            self.chooser.pick(&[1usize, 2, 2, 3, 3, 4, 5]),
            self.chooser.one_in(8),
        );
        match (self.stress, self.usual_extent) {
            (Stress::Extent(long), _) if self.chooser.one_in(3) => long,
            _ if self.has_empty_axes && is_odd_one => 0,
            (Stress::Extent(_), _) if !is_odd_one => own.div_ceil(3),
            (Stress::Rank(_), _) if !is_odd_one => own.min(2),
            (_, Some(usual)) if !is_odd_one => usual,
            _ => own,
        }
    }

    /// This element type, or now and then one that suits extreme numbers.
    fn or_extreme(&mut self, dtype: DType) -> DType {
        match self.is_extreme && self.chooser.one_in(3) {
            true => self.chooser.pick(EXTREME_DTYPES),
            false => dtype,
        }
    }

    fn extents(&mut self, count: usize) -> Vec<usize> {
        let outer = self.chooser.branch();
        let mut extents: Vec<_> = (0..count).map(|_| self.extent()).collect();
        // Two long axes would be too many elements.
        let long = extents.iter_mut().filter(|own| **own > stress::MEDIUM_AXIS);
        long.rev().skip(1).for_each(|extent| *extent = 1);
        self.chooser.leave(outer);
        extents
    }

    fn shape(&mut self, least_rank: usize) -> Vec<usize> {
        let rank = self
            .chooser
            .pick(&[0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 5]);
        let rank = match self.stress {
            Stress::Rank(high) => high,
            // Among few axes, the long one is more often the one that matters.
            Stress::Extent(_) => rank.clamp(1, self.chooser.pick(&[1, 2, 3, 5])),
            _ => rank,
        };
        self.extents(rank.max(least_rank))
    }

    /// Most tensors of an extreme instance are extreme.
    fn contents(&mut self, want: &Requirement) -> Result<Tensor> {
        if !self.is_extreme || matches!(want.content, Content::Exactly(_)) {
            return want.tensor(&mut self.chooser);
        }
        let outer = self.chooser.branch();
        self.chooser.enter(self.draw);
        let tensor = match self.chooser.below(5) {
            0 => want.tensor(&mut self.chooser),
            _ => want.extreme_tensor(&mut self.chooser, &self.edges, self.draw),
        };
        self.chooser.leave(outer);
        tensor
    }

    /// A new input or constant, or else a value of the pool.
    fn leaf(&mut self, name: &str, want: &Requirement, is_constant: Option<bool>) -> Result<Made> {
        let is_exact = matches!(want.content, Content::Exactly(_));
        let usually = match (is_exact, want.is_weight) {
            (true, _) => !self.chooser.one_in(12),
            (_, true) => !self.chooser.one_in(3),
            _ => self.chooser.one_in(8),
        };
        let is_constant = is_constant.unwrap_or(usually);
        let fits =
            |made: &&Made| made.dtype == want.dtype && (!want.is_firm || made.shape == want.shape);
        let fitting: Vec<_> = self.pool.iter().filter(fits).collect();
        if !is_constant && !fitting.is_empty() && matches!(want.content, Content::Any) {
            let recent = self
                .chooser
                .below(fitting.len())
                .max(self.chooser.below(fitting.len()));
            return Ok(fitting[recent].clone());
        }
        if ops::checked_size(&want.shape)? > self.stress.largest() {
            bail!("an operand of shape {:?} is too large", want.shape);
        }
        self.is_stressed |= self.stress.is_met_by(&want.shape);
        let tensor = self.contents(want)?;
        if is_constant {
            return Ok(tensor.into());
        }
        // A shape that is computed says more of itself than one that is an input.
        let is_shape = is_exact && (tensor.dtype(), tensor.rank()) == (DType::I64, 1);
        if let (true, Some(shape), Some(op)) =
            (is_shape, extents_in(&tensor), ops::Op::standard("Shape"))
            && !self.chooser.one_in(3)
        {
            let mut call = ops::Call::new(op, self.opset);
            let like = self.leaf("like", &Requirement::firm(DType::F32, shape), Some(false))?;
            call.put(0, Arg::One(like));
            return Ok(self.node(call)?.remove(0));
        }
        // The variables inside a named pattern have no names.
        let name = if name.is_empty() { "in" } else { name };
        let mut names = (1..).map(|n| {
            if n == 1 {
                name.to_owned()
            } else {
                format!("{name}{n}")
            }
        });
        let name = names
            .find(|name| !self.inputs.contains_key(name))
            .unwrap_or_default();
        let id = self.graph.add_value(&name, Type::of(&tensor));
        self.graph.main.inputs.push(id);
        self.inputs.insert(name, tensor.clone());
        let fact = if is_exact {
            tensor.into()
        } else {
            Fact::of(Type::of(&tensor))
        };
        self.values.push(Made::new(Some(id), fact.clone()));
        Ok(Made::new(Some(id), fact))
    }

    /// Adds a node if the call is well typed, in a newer opset if it needs one.
    fn node(&mut self, call: ops::Call<Made>) -> Result<Vec<Made>> {
        let mut facts = call.map(|made| made.fact.clone());
        facts.opset = self.opset;
        while let Err(error) = ops::writable(&facts) {
            if facts.opset == NEWEST_OPSET {
                return Err(error);
            }
            facts.opset += 1;
        }
        let results = ops::infer(&facts).map_err(|error| error.within(&call.op))?;
        let largest = Some(self.stress.largest());
        if (results.iter()).any(|fact| fact.ty.size().as_usize() > largest) {
            bail!("the result of {} is too large", call.op);
        }
        self.opset = facts.opset;
        let mut node = ops::node_of(&call, |made| match (made.id, made.fact.tensor()) {
            (None, Some(tensor)) => Some(self.graph.add_constant("", tensor.clone())),
            (id, _) => id,
        })?;
        let result = |fact| Made::new(Some(self.graph.add_value("", Type::Unknown)), fact);
        let results: Vec<_> = results.into_iter().map(result).collect();
        node.results = results.iter().map(|made| made.id).collect();
        self.graph.main.nodes.push(node);
        self.is_stressed |= (results.iter()).any(|made| self.stress.is_met_by(&made.shape));
        self.values.extend(results.iter().cloned());
        Ok(results)
    }
}

/// The elements of a list, if all could be the extents of a small tensor.
fn extents_in(list: &Tensor) -> Option<Vec<usize>> {
    let extent = |number: i64| (1..=64).contains(&number).then_some(number as usize);
    list.to_i64s().ok()?.into_iter().map(extent).collect()
}
