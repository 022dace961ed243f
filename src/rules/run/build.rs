//! Building the operators of a right side, and turning values into the tensors that slots need.

use std::cell::RefCell;
use std::rc::Rc;

use super::value::Pending;
use super::{ExprValue, Obstacle, Purpose, Run};
use crate::egraph::Term;
use crate::error::{Error, Reason, Result, Span, bail, ensure};
use crate::ir::{DType, Dim, Tensor};
use crate::ops::{self, Arg, Arity, SlotKind};
use crate::rules::program::{Call, Form, Item, Literal, Pick, Rest};

/// The most results that a call on a right side may have.
const MOST_RESULTS: usize = 1 << 16;

/// A slot's name, its contents, and a way to ask whether those are its default.
type Captured<'v> = (&'v str, Arg<Term>, Box<dyn Fn() -> bool + 'v>);

impl Run<'_> {
    pub(super) fn build(&mut self, call: &Call<Item>, span: &Span) -> ExprValue {
        let built = self.gather(call).and_then(|gathered| match gathered {
            None => Ok(ExprValue::Absent),
            Some(pending) if self.awaits_type(&pending) => Ok(ExprValue::Pending(Rc::new(pending))),
            Some(pending) => self.finish(&pending, None),
        });
        built.unwrap_or_else(|error| {
            let obstacle = match error.reason() {
                Reason::Opset => Obstacle::Opset,
                Reason::Unprovable => Obstacle::Unprovable,
                Reason::Other | Reason::Warning => Obstacle::Type,
            };
            self.note(obstacle, span, |_| error.message().to_owned());
            ExprValue::Unknown
        })
    }

    /// The value as a tensor. A literal takes the element type given, or else its natural one.
    pub fn term(&self, value: &ExprValue, dtype: Option<DType>) -> Result<Term> {
        match value {
            ExprValue::Tensor(term) => Ok(term.clone()),
            ExprValue::Pending(pending) => {
                if let Some((_, term)) = pending.built.borrow().iter().find(|own| own.0 == dtype) {
                    return term.clone();
                }
                let term = (self.finish(pending, dtype))
                    .or_else(|_| self.finish(pending, None))
                    .and_then(|built| self.term(&built, None));
                pending.built.borrow_mut().push((dtype, term.clone()));
                term
            }
            _ => self.literal(&self.read(value), dtype),
        }
    }

    /// Fills the slots of a call. `None` if it is absent because an operand is.
    fn gather(&mut self, call: &Call<Item>) -> Result<Option<Pending>> {
        let member = match call.family.map(|family| &self.values[family.0]) {
            Some(Some(ExprValue::Op(op))) => call.member(op),
            _ => call.members.first(),
        };
        let member = member.ok_or_else(|| Error::new("the family has no such member"))?;
        let mut gathered = ops::Call::new(member.op.clone(), self.view.opset());
        let signature = member.op.signature();
        if let Rest::Captured(var) = call.rest {
            if matches!(self.values[var.0], Some(ExprValue::Unknown)) {
                return Err(unprovable(format!(
                    "the slots of {} cannot be restated",
                    member.op
                )));
            }
            for (name, arg, is_default) in self.captured(self.values[var.0].as_ref()) {
                match signature.slot(name) {
                    Some(slot) => {
                        gathered.args[slot] = arg.map(|term| ExprValue::Tensor(term.clone()))
                    }
                    None => {
                        ensure!(
                            is_default(),
                            "{} has no slot for the captured `{name}`",
                            member.op
                        );
                    }
                }
            }
        }
        for (slot, range) in &member.slots {
            let items = &call.arguments[range.clone()];
            let name = &signature.slots[*slot].name;
            let is_known = |values: &Vec<ExprValue>| {
                !values
                    .iter()
                    .any(|value| matches!(value, ExprValue::Unknown))
            };
            let Some(mut values) = self.items(items).filter(is_known) else {
                return Err(unprovable(format!(
                    "`{name}` of {} is not provable",
                    member.op
                )));
            };
            let is_absent = |value: &ExprValue| matches!(value, ExprValue::Absent);
            if values.iter().any(is_absent)
                && !items.iter().any(|item| matches!(item, Item::Optional(_)))
            {
                return Ok(None);
            }
            values.retain(|value| !is_absent(value));
            gathered.args[*slot] = match (signature.slots[*slot].arity, values.pop()) {
                (Arity::Variadic, last) => Arg::Many(values.into_iter().chain(last).collect()),
                (Arity::Required, None) => return Ok(None),
                (_, one) => one.map_or(Arg::Absent, Arg::One),
            };
        }
        // An axis that is left out is the newest opset's, whatever the model's would make of it.
        for (index, slot) in signature.slots.iter().enumerate() {
            if let (true, false, Some(newest)) = (slot.is_axis, gathered.has(index), &slot.default)
                && signature.default(index, gathered.opset) != Some(newest)
            {
                gathered.put(index, Arg::One(ExprValue::Tensor(newest.clone().into())));
            }
        }
        Ok(Some(Pending {
            call: gathered,
            spells_zero: call.arguments.iter().any(spells_zero),
            pick: call.pick,
            built: RefCell::default(),
        }))
    }

    /// The slots behind `..name`.
    pub(super) fn captured<'v>(&'v self, rest: Option<&'v ExprValue>) -> Vec<Captured<'v>> {
        let view = self.view;
        let mut slots: Vec<Captured> = Vec::new();
        match rest {
            Some(&ExprValue::Rest(node, mentioned)) => {
                let all = view
                    .op(node)
                    .into_iter()
                    .flat_map(|(op, _)| &op.signature().slots);
                for (index, (slot, &child)) in all.zip(view.list(node)).enumerate() {
                    if mentioned.unbounded_shr(index as u32) & 1 == 0 {
                        let arg = view.arg(child).map(|&class| Term::Class(class));
                        slots.push((
                            slot.name.as_str(),
                            arg,
                            Box::new(move || self.holds_default(node, index)),
                        ));
                    }
                }
            }
            Some(ExprValue::Slots(given)) => {
                for (name, term) in given.iter() {
                    slots.push((name.as_str(), Arg::One(term.clone()), Box::new(|| false)));
                }
            }
            _ => {}
        }
        slots
    }

    /// The element type that the call itself requires of a literal in a slot.
    fn required_dtype(&self, call: &ops::Call<ExprValue>, slot: usize) -> Option<DType> {
        let dtype_of = |slot: usize| {
            call.args[slot]
                .as_slice()
                .iter()
                .find_map(|value| match value {
                    ExprValue::Tensor(term) => term.fact(self.view).ty.dtype(),
                    _ => None,
                })
        };
        let required = call.op.signature().literal_dtype(slot, dtype_of);
        required.or_else(|| call.op.meaning().and_then(|_| dtype_of(0)))
    }

    fn awaits_type(&self, Pending { call, pick, .. }: &Pending) -> bool {
        let is_untyped = |slot: usize| {
            let has_literal = call.args[slot]
                .as_slice()
                .iter()
                .any(|value| !matches!(value, ExprValue::Tensor(_)));
            has_literal && self.required_dtype(call, slot).is_none()
        };
        let names_its_type = call
            .op
            .signature()
            .slots
            .iter()
            .any(|slot| slot.kind == SlotKind::Type);
        matches!(pick, Pick::Only | Pick::Roots)
            && (self.roots == 1 || *pick == Pick::Only)
            && !names_its_type
            && (0..call.op.signature().operand_count()).any(is_untyped)
    }

    fn finish(&self, pending: &Pending, dtype: Option<DType>) -> Result<ExprValue> {
        let Pending { call, pick, .. } = pending;
        let mut terms = ops::Call::new(call.op.clone(), call.opset);
        let mut allows_zero = false;
        for (index, (slot, arg)) in call.op.signature().slots.iter().zip(&call.args).enumerate() {
            let mut convert = |value: &ExprValue| match (slot.kind, value) {
                (SlotKind::Operand, ExprValue::Tensor(term)) => {
                    // Were it a constant, it might decide the shape of the result.
                    if self.purpose == Purpose::Verify
                        && call.op.signature().steers(index)
                        && term.fact(self.view).tensor().is_none()
                        && term.stored_bytes(self.view).is_none()
                    {
                        self.doubts();
                    }
                    Ok(term.clone())
                }
                (SlotKind::Operand, ExprValue::List(shape))
                    if call.op.name().is("Reshape") && index == 1 =>
                {
                    self.reshape_operand(pending, terms.get(0), shape, &mut allows_zero)
                }
                (SlotKind::Operand | SlotKind::Tensor, _) => {
                    self.term(value, self.required_dtype(call, index).or(dtype))
                }
                (_, value) => self.attribute(value, self.required_dtype(call, index)),
            };
            let within =
                |error: Error| error.within(format_args!("`{}` of {}", slot.name, call.op));
            terms.args[index] = match arg {
                Arg::Absent => Arg::Absent,
                Arg::One(value) => Arg::One(convert(value).map_err(within)?),
                Arg::Many(values) => Arg::Many(
                    values
                        .iter()
                        .map(convert)
                        .collect::<Result<_>>()
                        .map_err(within)?,
                ),
            };
        }
        if allows_zero {
            terms.put("allowzero", Arg::One(Tensor::scalar(1i64).into()));
        }
        terms.results = self.result_count(&terms, *pick);
        ensure!(
            terms.results <= MOST_RESULTS,
            "{} would have too many results",
            call.op
        );
        let results = Term::call(self.view, terms)?
            .into_iter()
            .map(ExprValue::Tensor);
        Ok(match (*pick, self.roots) {
            (Pick::Only, _) | (Pick::Roots, 1) => results.take(1).next().into(),
            (Pick::Nth(result), _) => results.skip(result).take(1).next().into(),
            (Pick::All, _) => results.collect(),
            (Pick::Roots, roots) => results.take(roots).collect(),
        })
    }

    fn result_count(&self, call: &ops::Call<Term>, pick: Pick) -> usize {
        let allowed = &call.op.signature().results;
        let fact = |slot| call.get(slot).map(|term| term.fact(self.view));
        let stated = fact("split").and_then(|sizes| sizes.ty.size().as_usize());
        let stated = stated.or_else(|| fact("num_outputs")?.dims()?.first()?.as_usize());
        let needed = ops::needed_results(call);
        let wanted = stated.unwrap_or(match pick {
            Pick::Only => 1,
            Pick::Nth(result) => result.saturating_add(1),
            Pick::All => needed.unwrap_or(*allowed.end()),
            Pick::Roots => self.roots,
        });
        wanted.max(needed.unwrap_or(*allowed.start()))
    }

    /// A constant for an attribute's slot. One read from a tensor must fit the slot exactly.
    fn attribute(&self, value: &ExprValue, dtype: Option<DType>) -> Result<Term> {
        let term = match value {
            ExprValue::Tensor(term) if term.fact(self.view).ty.dtype() == dtype => term.clone(),
            _ => self.literal(&self.read(value), dtype)?,
        };
        if term.fact(self.view).tensor().is_none() {
            self.doubts();
            bail!("it is not a constant");
        }
        Ok(term)
    }

    /// A `0` copies an extent, as in ONNX, unless it was read from the shape of an empty tensor.
    /// Sets `allows_zero` if the shape is exact only where a zero in it means zero.
    fn reshape_operand(
        &self,
        reshape: &Pending,
        operand: Option<&Term>,
        shape: &[ExprValue],
        allows_zero: &mut bool,
    ) -> Result<Term> {
        let from = operand
            .and_then(|term| term.fact(self.view).ty.shape())
            .unwrap_or_default();
        let to: Option<Vec<_>> = shape.iter().map(|extent| self.read(extent).dim()).collect();
        let mut to = to.ok_or_else(|| unprovable("an extent is unknown".into()))?;
        let is_zero = |flag| self.read(flag).integer() == Some(0);
        let may_be_extent = self.has_seen_empty.get() || from.iter().any(|extent| extent.is(0));
        let copies = to.iter().any(|extent| extent.is(0))
            && reshape.call.get("allowzero").is_none_or(is_zero)
            && (reshape.spells_zero || !may_be_extent);
        if copies {
            if let Some(numbers) = to.iter().map(Dim::as_i64).collect() {
                return Ok(Tensor::vector::<i64>(numbers).into());
            }
            for (axis, extent) in to.iter_mut().enumerate().filter(|(_, own)| own.is(0)) {
                *extent = from.get(axis).cloned().unwrap_or(Dim::UNKNOWN);
            }
        }
        let is_plain =
            |extent: &Dim| !extent.is_unknown() && extent.as_i64().is_none_or(|n| n >= 0);
        let literally = || {
            *allows_zero = to.iter().all(is_plain);
            allows_zero.then(|| self.view.vector(&to))?
        };
        (self.view.reshape_operand(from, &to))
            .or_else(literally)
            .ok_or_else(|| unavailable(&to))
    }

    fn literal(&self, value: &ExprValue, dtype: Option<DType>) -> Result<Term> {
        let shape: Vec<_> = std::iter::successors(value.list(), |rows| rows.first()?.list())
            .map(<[_]>::len)
            .collect();
        let elements = value.flattened();
        let dtype = dtype.unwrap_or_else(|| natural_dtype(&elements));
        if let Some(dims) = elements
            .iter()
            .map(|element| element.dim())
            .collect::<Option<Vec<_>>>()
        {
            let Some(numbers) = dims.iter().map(Dim::as_i64).collect::<Option<Vec<_>>>() else {
                let held = match (&shape[..], &dims[..]) {
                    ([], [one]) => self.view.scalar(one),
                    ([_], _) => self.view.vector(&dims),
                    _ => None,
                };
                return held
                    .filter(|_| dtype == DType::I64)
                    .ok_or_else(|| unavailable(&dims));
            };
            let fits = |&number: &i64| {
                dtype
                    .integer_range()
                    .is_none_or(|(low, high)| (low..=high).contains(&number.into()))
            };
            ensure!(numbers.iter().all(fits), "{value} does not fit {dtype}");
            if dtype != DType::String && !dtype.is_float() {
                return Ok(Tensor::from_numbers(dtype, &shape, &numbers)?.into());
            }
        }
        if dtype == DType::String {
            let text = |element: &&ExprValue| match element {
                ExprValue::Text(text) => Ok(text.as_bytes().to_vec().into()),
                other => bail!("{other} is not a string"),
            };
            return Ok(Tensor::from_strings(
                &shape,
                elements.iter().map(text).collect::<Result<_>>()?,
            )?
            .into());
        }
        let floats: Option<Vec<_>> = elements.iter().map(|element| element.float()).collect();
        let floats =
            floats.ok_or_else(|| unprovable(format!("{value} is not provably made of numbers")))?;
        let tensor = Tensor::from_numbers(dtype, &shape, &floats)?;
        let is_kept = |((element, &exact), stored): ((&&ExprValue, &f64), f64)| {
            let may_round =
                dtype.is_float() && !matches!(element, ExprValue::Float(_, Some(DType::F64)));
            stored == exact || may_round && stored.is_finite()
        };
        ensure!(
            elements
                .iter()
                .zip(&floats)
                .zip(tensor.to_f64s()?)
                .all(is_kept),
            "{value} does not fit {dtype}"
        );
        Ok(tensor.into())
    }
}

fn spells_zero(argument: &Item) -> bool {
    let is_zero = |item: &Item| matches!(item.expr().form, Form::Literal(Literal::Int(0)));
    matches!(&argument.expr().form, Form::List(items) if items.iter().any(is_zero))
}

fn natural_dtype(elements: &[&ExprValue]) -> DType {
    let dtype = |element: &&ExprValue| match element {
        ExprValue::Float(_, dtype) => Some(dtype.unwrap_or(DType::F32)),
        ExprValue::Bool(_) => Some(DType::Bool),
        ExprValue::Text(_) => Some(DType::String),
        _ => None,
    };
    elements.iter().find_map(dtype).unwrap_or(DType::I64)
}

fn unavailable(extents: &[Dim]) -> Error {
    unprovable(format!("no value in the graph holds {extents:?}"))
}

fn unprovable(message: String) -> Error {
    Error::new(message).for_reason(Reason::Unprovable)
}
