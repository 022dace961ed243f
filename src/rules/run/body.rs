//! The meaning that its body, or its stated types, give a declared operator.

use super::{ExprValue, Obstacle, Run};
use crate::egraph::{self, Insert, Lowered, Scope, Term, View};
use crate::error::{Error, Result};
use crate::extract::{Plain, PriceList, extract};
use crate::formats::disk::Scratch;
use crate::ir::{Block, DType, Dim, Graph, HIGHEST_RANK, Type};
use crate::ops::{
    self, Arg, Call, Fact, Meaning, NEWEST_OPSET, Op, Passed, Registry, Signature, SlotKind,
};
use crate::rules::program::{Form, Item, Member, Program, Rest, Var};

/// The slots behind one parameter of a declaration.
pub enum Parameter {
    Slot(usize),
    Rest(std::ops::Range<usize>),
}

pub struct Declared {
    /// Gives the results, or without a body the element type and shape of each.
    pub program: Program,
    pub parameters: Vec<Parameter>,
    pub parts_and_depth: (usize, usize),
    pub has_body: bool,
    pub is_extern: bool,
    pub is_built_in: bool,
    pub version: Option<i64>,
    /// The declared operators that the body uses.
    pub registry: Registry,
}

/// A graph whose inputs are the operands of one call, lowered.
struct Instance<'r> {
    graph: Graph,
    block: Block,
    lowered: Lowered<'static>,
    scope: Scope<'r>,
}

impl Declared {
    fn instance<'r>(
        &self,
        call: &Call<Fact>,
        registry: &'r Registry,
        knows_values: bool,
    ) -> Instance<'r> {
        // An extern operator's body is never written to the model, so it may use any operator.
        let opset = if self.is_extern || call.opset == 0 {
            NEWEST_OPSET
        } else {
            call.opset
        };
        let mut graph = Graph {
            opsets: [(String::new(), opset)].into(),
            ..Graph::default()
        };
        let mut block = Block::default();
        for (slot, arg) in call
            .op
            .signature()
            .slots
            .iter()
            .zip(&call.args)
            .take(call.op.signature().operand_count())
        {
            block.inputs.extend(
                arg.as_slice()
                    .iter()
                    .map(|fact| graph.add_value(&slot.name, fact.ty.clone())),
            );
        }
        let facts = call.operands().cloned().collect();
        let mut scope = Scope {
            facts,
            symbols: u32::MAX / 2,
            ..Scope::new(registry, knows_values)
        };
        let lowered = egraph::lower(&graph, &block, opset, &mut scope);
        let lowered = Lowered {
            nodes: Vec::new(),
            inlined: Vec::new(),
            egraph: lowered.egraph,
            classes: lowered.classes,
            roots: lowered.roots,
        };
        Instance {
            graph,
            block,
            lowered,
            scope,
        }
    }

    fn run<'a>(&'a self, call: &Call<Fact>, instance: &'a Instance) -> Run<'a> {
        let slots = &call.op.signature().slots;
        let mut inputs = instance
            .block
            .inputs
            .iter()
            .map(|input| Term::Class(instance.lowered.classes[input]));
        let args: Vec<Arg<Term>> = (0..slots.len())
            .map(|slot| match (slots[slot].kind, &call.args[slot]) {
                (SlotKind::Operand, arg) => arg.map(|fact| {
                    inputs
                        .next()
                        .unwrap_or_else(|| Term::Constant(fact.clone()))
                }),
                (_, Arg::Absent) => slots[slot]
                    .default
                    .clone()
                    .map_or(Arg::Absent, |value| Arg::One(value.into())),
                (_, arg) => arg.map(|fact| Term::Constant(fact.clone())),
            })
            .collect();
        let mut run = Run::new(View(&instance.lowered.egraph), &self.program);
        run.explains = true;
        for (position, parameter) in self.parameters.iter().enumerate() {
            let given = |slot: usize| {
                Some((
                    slots[slot].name.clone(),
                    args[slot].as_slice().first()?.clone(),
                ))
            };
            run.set(
                Var(position),
                match parameter {
                    Parameter::Rest(range) => {
                        ExprValue::Slots(range.clone().filter_map(given).collect())
                    }
                    Parameter::Slot(slot) => match &args[*slot] {
                        Arg::Absent => ExprValue::Absent,
                        Arg::One(term) => ExprValue::Tensor(term.clone()),
                        Arg::Many(terms) => terms.iter().cloned().map(ExprValue::Tensor).collect(),
                    },
                },
            );
        }
        run
    }

    /// The body's results; `None` if they depend on something that is not known of the operands.
    fn results(&self, call: &Call<Fact>, instance: &Instance) -> Result<Option<Vec<Term>>> {
        let mut run = self.run(call, instance);
        let dtype = call.operands().next().and_then(|fact| fact.ty.dtype());
        let terms = run.body().and_then(|values| {
            values
                .iter()
                .take(call.results)
                .map(|value| run.term(value, dtype).ok())
                .collect()
        });
        match run
            .miss
            .filter(|miss| terms.is_none() && miss.obstacle != Obstacle::Unprovable)
        {
            Some(miss) => {
                Err(Error::new(miss.reason)
                    .within(format_args!("in the definition of {}", call.op)))
            }
            None => Ok(terms),
        }
    }

    fn stated_types(&self, call: &Call<Fact>, instance: &Instance) -> Vec<Fact> {
        let mut run = self.run(call, instance);
        let stated = |pair: &[Item]| {
            let dtype = run
                .value(pair[0].expr())
                .integer()
                .and_then(DType::from_code);
            let shape = run.value(pair[1].expr());
            let extent = |extent: &ExprValue| {
                let is_possible = |dim: &Dim| dim.as_i64().is_none_or(|number| number >= 0);
                extent.dim().filter(is_possible).unwrap_or(Dim::UNKNOWN)
            };
            let shape = shape.list().filter(|extents| extents.len() <= HIGHEST_RANK);
            let shape = shape.map(|extents| extents.iter().map(extent).collect());
            Fact::of(dtype.map_or(Type::Unknown, |dtype| Type::Tensor(dtype, shape)))
        };
        self.program.right.chunks(2).map(stated).collect()
    }
}

impl Meaning for Declared {
    fn infer(&self, call: &Call<Fact>) -> Result<Vec<Fact>> {
        let registry = Registry::default();
        let instance = self.instance(call, &registry, true);
        let view = View(&instance.lowered.egraph);
        let facts = match self
            .has_body
            .then(|| self.results(call, &instance))
            .transpose()?
        {
            None => self.stated_types(call, &instance),
            Some(None) => vec![Fact::default(); call.results],
            Some(Some(terms)) => terms.iter().map(|term| term.fact(view).clone()).collect(),
        };
        let made_symbols = instance.scope.symbols > u32::MAX / 2;
        Ok(facts
            .iter()
            .map(|fact| {
                Fact::of(if made_symbols {
                    fact.ty.without_fresh_symbols()
                } else {
                    fact.ty.clone()
                })
            })
            .collect())
    }

    fn expand(&self, call: &Call<Fact>) -> Result<Option<Graph>> {
        if !self.has_body {
            return Ok(None);
        }
        let registry = Registry::default();
        let mut instance = self.instance(call, &registry, false);
        let Some(terms) = self.results(call, &instance)? else {
            return Err(Error::new(format!(
                "the body of {} needs more than is known of its operands",
                call.op
            )));
        };
        let Instance {
            graph,
            block,
            lowered,
            scope,
        } = &mut instance;
        for (position, term) in terms.iter().enumerate() {
            let (output, class) = (
                graph.add_value(format!("result_{position}"), Type::Unknown),
                lowered.egraph.insert(term),
            );
            block.outputs.push(output);
            lowered.classes.insert(output, class);
            lowered.roots.push(class);
        }
        let extraction = extract(
            &PriceList::default().on(View(&lowered.egraph), &Plain),
            &lowered.roots,
            &mut Scratch::default(),
        );
        block.nodes = egraph::raise(graph, block, lowered, &extraction.selection, scope)?.nodes;
        Ok(Some(Graph {
            main: instance.block,
            ..instance.graph
        }))
    }

    fn work(&self, call: &Call<Fact>, size: &dyn Fn(&Dim) -> f64) -> f64 {
        let registry = Registry::default();
        let instance = self.instance(call, &registry, true);
        let terms = self
            .has_body
            .then(|| self.results(call, &instance).ok().flatten())
            .flatten();
        let view = View(&instance.lowered.egraph);
        let work = |staged: &std::rc::Rc<egraph::Staged>| {
            let facts = staged.call.map(|term| term.fact(view).clone());
            staged.call.op.meaning().map_or_else(
                || ops::work(&facts, &staged.results, size),
                |inner| inner.work(&facts, size),
            )
        };
        Term::calls(&terms.unwrap_or_default())
            .iter()
            .map(work)
            .sum()
    }

    fn parts_and_depth(&self) -> (usize, usize) {
        self.parts_and_depth
    }

    fn passed(&self, own: &Signature) -> Vec<Passed> {
        let clauses = self.program.clauses.iter().map(|clause| &clause.value);
        let mut pending = Vec::from_iter(clauses.chain(self.program.right.iter().map(Item::expr)));
        let (mut calls, mut uses) = (Vec::new(), vec![0; self.program.variables.len()]);
        while let Some(expr) = pending.pop() {
            match &expr.form {
                Form::Var(var) | Form::Member(var) => uses[var.0] += 1,
                Form::Call(call) => calls.push(call),
                _ => {}
            }
            pending.extend(expr.parts());
        }
        for call in &calls {
            if let Rest::Captured(var) = call.rest {
                uses[var.0] += 1;
            }
        }
        let only_use = |var: Var| self.parameters.get(var.0).filter(|_| uses[var.0] == 1);
        let mut passed = Vec::new();
        for call in &calls {
            let Member { op, slots, .. } = &call.members[0];
            if calls
                .iter()
                .filter(|other| other.members[0].op == *op)
                .count()
                > 1
            {
                continue;
            }
            let mut pass = |slot, inner_slot: Option<usize>, is_rest| {
                passed.extend(inner_slot.map(|inner_slot| Passed {
                    slot,
                    to: op.clone(),
                    inner_slot,
                    is_rest,
                }));
            };
            for (inner_slot, range) in slots {
                if let [item] = &call.arguments[range.clone()]
                    && let Form::Var(var) = item.expr().form
                    && let Some(&Parameter::Slot(slot)) = only_use(var)
                {
                    pass(slot, Some(*inner_slot), false);
                }
            }
            if let Rest::Captured(var) = call.rest
                && let Some(Parameter::Rest(range)) = only_use(var)
            {
                (range.clone())
                    .for_each(|slot| pass(slot, op.signature().slot(&own.slots[slot].name), true));
            }
        }
        passed
    }

    fn registry(&self) -> Registry {
        self.registry.clone()
    }

    fn is_extern(&self) -> bool {
        self.is_extern
    }

    fn is_built_in(&self) -> bool {
        self.is_built_in
    }

    fn version(&self) -> Option<i64> {
        self.version
    }

    fn spelled(&self) -> Vec<Op> {
        self.program.spelled()
    }

    fn has_body(&self) -> bool {
        self.has_body
    }
}
