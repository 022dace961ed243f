//! The types and symbolic values of a call's results, and the work of computing them.

use super::call::{Attempt, OrUnknown, Stop};
use super::definition::{Symbolic, Work};
use super::signature::Parameter;
use super::{Arity, Call, Fact, Known, SlotKind, evaluate, unrounded};
use crate::error::{Result, bail, ensure};
use crate::ir::{DType, Dim, HIGHEST_RANK, Type};

/// What is known of each result. It fails only if the call is provably ill-formed.
pub fn infer(call: &Call<Fact>) -> Result<Vec<Fact>> {
    if let Some(meaning) = call.op.meaning() {
        check_slots(call)?;
        return meaning.infer(call);
    }
    let mut results: Vec<_> = result_types(call)?.into_iter().map(Fact::of).collect();
    if call.op.is_view()
        && let (Ok(tensor), Some(first)) = (call.tensor(0), results.first_mut())
        && let Some(shape) = first.ty.fixed_shape()
    {
        *first = Fact::constant(tensor.reshaped(&shape)?);
    } else if results.iter().all(|fact| fact.small_size().is_some()) {
        // A value that cannot be worked out, or whose computation would fail, stays unknown.
        results = symbolic_results(call, &results).unwrap_or(results);
    }
    if let [result] = &mut results[..]
        && !result.is_known()
    {
        result.unrounded = unrounded::elements(call, result);
    }
    Ok(results)
}

/// Whether a runtime refuses to load the call, although [`infer`] accepts it.
pub fn is_refused(call: &Call<Fact>) -> bool {
    (call.op.definition().is_refused)(call)
}

/// Whether ONNX's own inference may give the results other extents than [`infer`] and runtimes do.
pub fn is_disputed(call: &Call<Fact>) -> bool {
    (call.op.definition().is_disputed)(call)
}

/// The arithmetic of a call in flops, given an estimate of each extent.
pub fn work(call: &Call<Fact>, results: &[Fact], size: impl Fn(&Dim) -> f64) -> f64 {
    let count = |shape: &[Dim]| shape.iter().map(&size).product::<f64>();
    let unknown = [Dim::UNKNOWN];
    let result = results.first().and_then(|fact| fact.ty.shape());
    let result = result.unwrap_or(&unknown);
    match call.op.definition().work {
        Work::PerResult(flops) => flops * count(result),
        Work::PerOperand(flops) => flops * count(call.shape(0).unwrap_or(&unknown)),
        Work::Counted(flops) => flops(call, result, &count).unwrap_or_else(|_| count(result)),
    }
}

pub(super) fn result_types(call: &Call<Fact>) -> Result<Vec<Type>> {
    check_slots(call)?;
    check_dtypes(call)?;
    let shapes = call.op.definition().shapes.map(|shapes| shapes(call));
    let mut shapes = settle(shapes)?.unwrap_or_default().into_iter();
    let mut types = Vec::with_capacity(call.results);
    for result in 0..call.results {
        // No file could hold a higher rank, and a few operators can double it.
        let shape = shapes.next().filter(|shape| shape.len() <= HIGHEST_RANK);
        if let Some(shape) = &shape {
            let is_negative = |dim: &Dim| dim.as_i64().is_some_and(|extent| extent < 0);
            ensure!(
                !shape.iter().any(is_negative),
                "the result would have the shape {shape:?}"
            );
        }
        let tensor = |dtype| Type::Tensor(dtype, shape.map(Into::into));
        types.push(result_dtype(call, result)?.map_or(Type::Unknown, tensor));
    }
    Ok(types)
}

fn settle<T>(attempt: Option<Attempt<T>>) -> Result<Option<T>> {
    match attempt {
        Some(Ok(value)) => Ok(Some(value)),
        Some(Err(Stop::Invalid(error))) => Err(error),
        Some(Err(Stop::Unknown)) | None => Ok(None),
    }
}

fn check_slots(call: &Call<Fact>) -> Result<()> {
    let signature = call.op.signature();
    ensure!(
        call.args.len() == signature.slots.len() && signature.results.contains(&call.results),
        "{} cannot have {} results",
        call.op,
        call.results
    );
    for (index, (slot, arg)) in signature.slots.iter().zip(&call.args).enumerate() {
        let place = signature.place(index, call.opset);
        let is_needed = slot.arity == Arity::Required
            && place.is_none_or(|place| place.arity == Arity::Required)
            && slot.kind != SlotKind::Graph
            && slot.default.is_none();
        ensure!(
            !(is_needed && arg.is_absent()),
            "`{}` is missing",
            slot.name
        );
        for value in arg.as_slice().iter().filter_map(Fact::tensor) {
            ensure!(
                slot.kind.fits(value),
                "`{}` must be {}, not {value:?}",
                slot.name,
                slot.kind.describe()
            );
        }
    }
    Ok(())
}

/// The element type of each operand with its slot and parameter, in the newest version.
///
/// A constant in a slot that used to be an attribute is left out: it may have any type.
fn typed_operands(call: &Call<Fact>) -> impl Iterator<Item = (usize, Parameter, DType)> {
    let signature = call.op.signature();
    let newest = signature.newest();
    let parameters = (0..call.args.len()).map_while(move |slot| newest?.parameter(slot));
    parameters.enumerate().flat_map(move |(slot, parameter)| {
        let facts = call.all(slot).iter();
        facts
            .filter(move |fact| !(signature.has_moved(slot) && fact.tensor().is_some()))
            .filter_map(move |fact| Some((slot, parameter, fact.ty.dtype()?)))
    })
}

fn check_dtypes(call: &Call<Fact>) -> Result<()> {
    let version = call.op.signature().version(call.opset);
    let own = |slot| version.and_then(|version| version.parameter(slot));
    for (slot, parameter, dtype) in typed_operands(call) {
        ensure!(
            parameter.allows(dtype) || own(slot).is_some_and(|own| own.allows(dtype)),
            "`{}` cannot be {dtype}",
            call.slot_name(slot)
        );
        let first = typed_operands(call).find(|other| other.1 == parameter);
        if let Some((_, _, other)) = first.filter(|first| first.2 != dtype && parameter.is_shared())
        {
            bail!("operands of types {other} and {dtype} cannot be mixed");
        }
    }
    Ok(())
}

pub(super) fn result_dtype(call: &Call<Fact>, result: usize) -> Result<Option<DType>> {
    let Some(parameter) = result_parameter(call, result).filter(|p| p.is_shared()) else {
        return Ok(None);
    };
    let operand = typed_operands(call).find(|operand| operand.1 == parameter);
    let version = call.op.signature().version(call.opset);
    let own = version.and_then(|version| version.result_types.get(result));
    let only = parameter
        .only()
        .filter(|_| own.is_none_or(|own| own.only().is_some()));
    match operand.map(|operand| operand.2).or(only) {
        Some(dtype) => Ok(Some(dtype)),
        None => settle(call.op.definition().dtype.map(|dtype| dtype(call))),
    }
}

pub(super) fn result_parameter(call: &Call<Fact>, result: usize) -> Option<Parameter> {
    let parameters = &call.op.signature().newest()?.result_types;
    parameters.get(result).or(parameters.last()).copied()
}

pub(super) fn symbolic_results(call: &Call<Fact>, results: &[Fact]) -> Attempt<Vec<Fact>> {
    let first = results.first().known()?;
    let dtype = first.ty.dtype().known()?;
    match call.op.definition().symbolic {
        Symbolic::Opaque => Err(Stop::Unknown),
        Symbolic::Computed(elements) => {
            let shape = first.ty.fixed_shape().known()?;
            Ok(vec![Fact::symbolic(dtype, &shape, elements(call, &shape)?)])
        }
        Symbolic::Moved => {
            let is_known = |fact: &Fact| fact.value != Known::Nothing;
            call.operands().any(is_known).then_some(()).known()?;
            let moved = evaluate::move_elements(call, Dim::from(0), Fact::elements)?;
            let fact = |(shape, elements): (Vec<_>, _)| Fact::symbolic(dtype, &shape, elements);
            Ok(moved.into_iter().map(fact).collect())
        }
    }
}
