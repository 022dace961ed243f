//! The first pass: a step for each node, and an order and a scale factor for each tensor.

use rustc_hash::FxHashMap;

use super::draft::{Draft, Need, Role};
use super::layouts::{Accepted, vote};
use super::{Action, Placement, Step, scales, strides};
use crate::error::{Error, Result, bail, ensure};
use crate::ir::{Graph, Homes, Names, Node, Order, Type, ValueId};
use crate::ops::{self, Fact, Registry};
use crate::rules::Target;

/// No tensor has more elements, which keeps its padded size from overflowing.
const MOST_ELEMENTS: usize = 1 << 40;

pub fn schedule(graph: &Graph, registry: &Registry, target: &Target) -> Result<Draft> {
    let inference = ops::infer_values(graph, registry);
    if let Some((_, error)) = inference.failures.into_iter().next() {
        return Err(error);
    }
    let main = &graph.main;
    let mut scheduler = Scheduler {
        graph,
        names: Names::new(graph, main, Homes::new(graph, main).all()),
        registry,
        target,
        facts: inference.facts,
        draft: Draft::default(),
        forms: FxHashMap::default(),
    };
    main.inputs
        .iter()
        .try_for_each(|&input| scheduler.input(input))?;
    for (position, node) in main.nodes.iter().enumerate() {
        scheduler.node(position, node)?;
    }
    main.outputs
        .iter()
        .try_for_each(|&output| scheduler.output(output))?;
    Ok(scheduler.draft)
}

struct Scheduler<'a> {
    graph: &'a Graph,
    names: Names<'a>,
    registry: &'a Registry,
    target: &'a Target,
    facts: Vec<Fact>,
    draft: Draft,
    /// The tensors that hold each value, the original first. All readers share them.
    forms: FxHashMap<ValueId, Vec<usize>>,
}

impl Scheduler<'_> {
    fn input(&mut self, value: ValueId) -> Result<()> {
        let mut placement = self.as_the_caller_holds(value)?;
        placement.scale = self.graph[value]
            .storage
            .as_ref()
            .and_then(|storage| storage.scale)
            .unwrap_or(1.0);
        let tensor = self.define(placement, Role::Input);
        self.draft.inputs.push(tensor);
        Ok(())
    }

    fn node(&mut self, position: usize, node: &Node) -> Result<()> {
        let results = node.results.iter().flatten();
        if results
            .clone()
            .all(|id| self.facts[id.index()].tensor().is_some())
        {
            return Ok(());
        }
        let mut results = results
            .map(|&id| self.in_arena(id))
            .collect::<Result<Vec<_>>>()?;
        let sources = node
            .reads()
            .map(|id| self.original(id))
            .collect::<Result<Vec<_>>>()?;
        let op = self.registry.get(&node.op, self.graph.opset());
        let is_concat = op.is_some() && node.op.is("Concat");
        let accepted = Accepted(op.as_ref().map_or(&[], |op| self.target.layouts(op)));

        // Constants can be stored in any form beforehand, so only in a concat do they have a say.
        let has_say =
            |&tensor: &usize| is_concat || self.draft.tensors[tensor].role != Role::Constant;
        let carriers = scales::carriers(node);
        let carried = sources
            .iter()
            .zip(&carriers)
            .filter(|&(tensor, &carries)| carries && has_say(tensor));
        let scale = carried
            .map(|(&tensor, _)| self.draft[tensor].scale)
            .reduce(f32::max)
            .unwrap_or(1.0);
        let rank = results[0].shape.len();
        let voters = sources
            .iter()
            .filter(|tensor| has_say(tensor))
            .map(|&tensor| &self.draft[tensor].layout);
        let voters = voters.filter(|order| order.rank() == rank);
        let order = match is_concat {
            true => vote(voters)
                .cloned()
                .unwrap_or_else(|| Order::row_major(rank)),
            false => accepted.order(rank, voters),
        };
        let order_for = |own: &Order| match own.rank() == rank {
            true => order.clone(),
            false => accepted.order(own.rank(), [own]),
        };

        let (reader, mut reads) = (self.graph.describe(node), Vec::new());
        for (&source, carries) in sources.iter().zip(carriers) {
            let order = order_for(&self.draft[source].layout);
            reads.push(self.form(source, order, if carries { scale } else { 1.0 }, &reader));
        }
        for result in &mut results {
            result.layout = order_for(&result.layout);
            result.scale = if result.dtype.is_float() { scale } else { 1.0 };
        }
        let writes: Vec<_> = results
            .into_iter()
            .map(|result| self.define(result, Role::Inner))
            .collect();
        let action = match op.filter(|_| is_concat) {
            Some(op) => {
                let call = ops::bind(
                    &op,
                    self.graph.opset(),
                    node,
                    |id| self.facts[id.index()].clone(),
                    Fact::constant,
                )?;
                let axis = call.int("axis")?.rem_euclid(rank.max(1) as i64) as usize;
                Action::Concat {
                    node: position,
                    axis,
                    dimension: order.dimension(axis),
                }
            }
            None => {
                self.note_needs(accepted, reads.iter().chain(&writes));
                Action::Run {
                    node: position,
                    operator: node.op.to_string(),
                }
            }
        };
        self.draft.steps.push(Step {
            action,
            reads,
            writes,
        });
        Ok(())
    }

    /// Notes what the next step asks of these tensors.
    fn note_needs<'t>(&mut self, accepted: Accepted, tensors: impl Iterator<Item = &'t usize>) {
        let step = self.draft.steps.len();
        for &tensor in tensors {
            let planned = &mut self.draft.tensors[tensor];
            if planned.role != Role::Constant {
                planned.needs.push(Need {
                    step,
                    strides: accepted.strides(&planned.placement.layout),
                });
            }
        }
    }

    fn output(&mut self, value: ValueId) -> Result<()> {
        let (wanted, source) = (self.as_the_caller_holds(value)?, self.original(value)?);
        let mut tensor = self.form(source, wanted.layout.clone(), 1.0, "the graph's output");
        let (planned, steps) = (&self.draft.tensors[tensor], &self.draft.steps);
        let writer = planned
            .needs
            .first()
            .filter(|need| steps[need.step].writes.contains(&tensor));
        let obstacle = match writer {
            Some(need) if !strides::meets(&wanted, 0, &need.strides) => Some(format!(
                "{} cannot write the strides of the graph's output",
                self.draft.describe(need.step)
            )),
            _ => {
                (planned.role == Role::Constant).then(|| "the graph's output is a constant".into())
            }
        };
        if let Some(reason) = obstacle {
            let copy = self.draft.add(wanted, Role::Output);
            self.draft
                .steps
                .push(Step::moving(Action::Convert { reason }, tensor, copy));
            tensor = copy;
        } else if planned.role == Role::Inner {
            self.draft.tensors[tensor].role = Role::Output;
            self.draft[tensor].strides = wanted.strides;
        }
        self.draft.outputs.push(tensor);
        Ok(())
    }

    /// The value of `source` in this order and with this factor. The first reader to ask has it made.
    fn form(&mut self, source: usize, order: Order, scale: f32, reader: &str) -> usize {
        let (own, is_constant) = (
            &self.draft[source],
            self.draft.tensors[source].role == Role::Constant,
        );
        let fits = |&&tensor: &&usize| {
            (is_constant || self.draft[tensor].layout == order)
                && scales::are_equal(self.draft[tensor].scale, scale)
        };
        if let Some(&tensor) = self.forms[&own.value].iter().find(fits) {
            return tensor;
        }
        if is_constant {
            return self.define(
                Placement {
                    scale,
                    ..own.clone()
                },
                Role::Constant,
            );
        }
        let changes = [
            (own.layout != order).then(|| format!("reorder {} to {order}", own.layout)),
            (own.scale != scale).then(|| format!("multiply by {}", scale / own.scale)),
        ];
        let reason = format!(
            "{} for {reader}",
            changes
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" and ")
        );
        let tensor = self.define(
            Placement {
                layout: order,
                scale,
                ..own.clone()
            },
            Role::Inner,
        );
        self.draft
            .steps
            .push(Step::moving(Action::Convert { reason }, source, tensor));
        tensor
    }

    /// The tensor that first holds a value. A constant gets one when it is first read.
    fn original(&mut self, value: ValueId) -> Result<usize> {
        match self.forms.get(&value) {
            Some(forms) => Ok(forms[0]),
            None => {
                let constant = self.facts[value.index()].tensor().cloned();
                ensure!(constant.is_some(), "`{}` has no value", self.name(value));
                Ok(self.define(
                    Placement {
                        constant,
                        ..self.row_major(value)?
                    },
                    Role::Constant,
                ))
            }
        }
    }

    fn define(&mut self, placement: Placement, role: Role) -> usize {
        let value = placement.value;
        let tensor = self.draft.add(placement, role);
        self.forms.entry(value).or_default().push(tensor);
        tensor
    }

    fn as_the_caller_holds(&self, value: ValueId) -> Result<Placement> {
        let (mut placement, storage) = (
            self.in_arena(value)?,
            self.graph[value].storage.clone().unwrap_or_default(),
        );
        if let Some(order) = storage.order {
            ensure!(
                order.rank() == placement.shape.len(),
                "{order} does not have the rank of `{}`",
                placement.name
            );
            placement.layout = order;
        }
        placement.strides = storage
            .strides
            .unwrap_or_else(|| strides::compact(&placement));
        strides::check_given(&placement)?;
        Ok(placement)
    }

    fn in_arena(&self, value: ValueId) -> Result<Placement> {
        let placement = self.row_major(value)?;
        let Placement { name, dtype, .. } = &placement;
        ensure!(
            dtype.bits() >= 8,
            "`{name}` is {dtype}, and a plan holds only elements of whole bytes"
        );
        Ok(placement)
    }

    fn row_major(&self, value: ValueId) -> Result<Placement> {
        let (name, ty) = (self.name(value).to_owned(), &self.facts[value.index()].ty);
        if !matches!(ty, Type::Tensor(..) | Type::Unknown) {
            bail!("`{name}` is {ty}, and a plan holds only tensors");
        }
        let Some((dtype, shape)) = ty.dtype().zip(ty.fixed_shape()) else {
            return Err(self.not_static(value, ty));
        };
        let span = shape
            .iter()
            .try_fold(1usize, |span, &extent| span.checked_mul(extent.max(1)));
        ensure!(
            span.is_some_and(|span| span <= MOST_ELEMENTS),
            "`{name}` is {ty}, which is too large to plan"
        );
        let mut placement = Placement {
            name,
            dtype,
            layout: Order::row_major(shape.len()),
            shape,
            strides: Vec::new(),
            scale: 1.0,
            buffer: None,
            offset: None,
            value,
            constant: None,
        };
        placement.strides = strides::compact(&placement);
        Ok(placement)
    }

    /// The value's own name, or else the one that it gets when the graph is written.
    fn name(&self, value: ValueId) -> &str {
        match self.graph[value].name.as_str() {
            "" => &self.names[value],
            own => own,
        }
    }

    fn not_static(&self, value: ValueId, ty: &Type) -> Error {
        let name = self.name(value);
        let help = match ty.shape().unwrap_or_default().iter().find_map(|dim| dim.name()) {
            _ if !self.graph.main.inputs.contains(&value) => {
                "with the inputs fixed, as by `--dim`, this still depends on data or on an unknown operator".into()
            }
            Some(dim) => format!("fix its size, as in `--dim {dim}=1`"),
            None => format!("`--dim` fixes only named sizes: give all of them with `--input-shape {name}=N,N,..`"),
        };
        Error::new(format!("a plan needs static shapes, and `{name}` is {ty}")).with_help(help)
    }
}
