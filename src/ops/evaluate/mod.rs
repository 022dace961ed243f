//! Runs one call on its kernel.

pub(super) mod movement;
pub(super) mod numbers;

use super::call::{Attempt, OrUnknown};
use super::definition::{Expected, Symbolic};
use super::fused::is_tunable;
use super::inference::{result_parameter, result_types};
use super::{Arg, Call, Fact};
use crate::error::{Result, bail, ensure, ensure_supported, unsupported};
use crate::ir::{DType, Tensor};
use crate::kernels::pooling::tuned::Processor;

/// The most elements that an evaluated tensor may have.
pub const LARGEST_RESULT: usize = 1 << 28;

/// The results of a call. A declared operator needs a kernel; `eval::call` also runs bodies.
pub fn eval(call: &Call<Tensor>) -> Result<Vec<Tensor>> {
    eval_on(call, None)
}

/// [`eval`], which uses any tuned kernel if it is given a processor to run it on.
pub(crate) fn eval_on(call: &Call<Tensor>, processor: Option<Processor>) -> Result<Vec<Tensor>> {
    if let Some(kernel) = call.op.kernel() {
        return kernel(call, processor);
    }
    let call = call.map(|tensor| Fact::constant(tensor.clone()));
    let definition = call.op.definition();
    let only_moves = matches!(definition.symbolic, Symbolic::Moved) && !definition.is_view;
    Ok(match call.dtype(0) {
        Ok(dtype) if only_moves && dtype.bits() < 8 => move_unaddressable(&call, dtype)?,
        _ => run_kernel(&call, processor)?,
    })
}

/// The number of elements in a shape, unless a tensor of it would be too large to evaluate.
pub fn checked_size(shape: &[usize]) -> Result<usize> {
    // Empty tensors count too, since kernels multiply their other extents.
    let span = (shape.iter()).try_fold(1usize, |span, &extent| span.checked_mul(extent.max(1)));
    ensure!(
        span.is_some_and(|span| span <= LARGEST_RESULT),
        "a tensor of shape {shape:?} is over the limit of {LARGEST_RESULT} elements"
    );
    Ok(shape.iter().product())
}

fn run_kernel(call: &Call<Fact>, processor: Option<Processor>) -> Result<Vec<Tensor>> {
    let Some(kernel) = call.op.definition().kernel else {
        unsupported!("the evaluator does not support {}", call.op);
    };
    for operand in call.operands().filter_map(Fact::tensor) {
        if operand.size() == 0 {
            checked_size(operand.shape())?;
        }
    }
    let types = result_types(call)?;
    for shape in types.iter().filter_map(|ty| ty.fixed_shape()) {
        checked_size(&shape)?;
    }
    let Some((first, Some(dtype))) = types.first().map(|ty| (ty, ty.dtype())) else {
        bail!("the type of the result is not known");
    };
    let shape = first.fixed_shape();
    ensure!(
        shape.is_some() || call.op.definition().is_shaped_by_data,
        "the shape of the result cannot be worked out"
    );
    let expected = Expected {
        dtype,
        shape: shape.unwrap_or_default(),
    };
    if let Some((tuned, processor)) = call.op.definition().tuned.zip(processor)
        && call.tensor(0).is_ok_and(is_tunable)
        && call.results == 1
        && !expected.shape.contains(&0)
    {
        return Ok(vec![Tensor::new(
            &expected.shape,
            tuned(call, &expected, processor)?,
        )?]);
    }
    let mut results = kernel(call, &expected)?;
    ensure_supported!(
        results.len() >= call.results,
        "the evaluator supports only {} of the results",
        results.len()
    );
    results.truncate(call.results);
    Ok(results)
}

/// Runs an operator that only moves elements on elements of any kind, by running it on indices.
///
/// Gives the shape and elements of each result.
pub(super) fn move_elements<T: Clone>(
    call: &Call<Fact>,
    zero: T,
    elements: impl Fn(&Fact) -> Option<Vec<T>>,
) -> Attempt<Vec<(Vec<usize>, Vec<T>)>> {
    let version = call.op.signature().newest().known()?;
    let moved = result_parameter(call, 0);
    let mut table = vec![zero];
    let mut on_indices = call.clone();
    for (slot, arg) in on_indices.args.iter_mut().enumerate() {
        let facts = match arg {
            Arg::Absent => &mut [],
            Arg::One(fact) => std::slice::from_mut(fact),
            Arg::Many(facts) => &mut facts[..],
        };
        for fact in facts {
            if slot == 0 || version.parameter(slot) == moved {
                let start = table.len() as i64;
                table.extend(elements(fact).known()?);
                let indices = (start..table.len() as i64).collect();
                *fact = Tensor::new(&fact.ty.fixed_shape().known()?, indices)?.into();
            }
            fact.tensor().known()?;
        }
    }
    let look_up = |indices: &Tensor| {
        let found = indices.to_i64s()?.into_iter();
        let found = found.map(|index| table[index as usize].clone());
        Ok((indices.shape().to_vec(), found.collect()))
    };
    run_kernel(&on_indices, None)?.iter().map(look_up).collect()
}

/// Moves elements that are not whole bytes: strings, and numbers that are packed.
fn move_unaddressable(call: &Call<Fact>, dtype: DType) -> Attempt<Vec<Tensor>> {
    result_types(call)?;
    if dtype == DType::String {
        let strings = |fact: &Fact| Some(fact.tensor()?.strings().to_vec());
        let moved = move_elements(call, Default::default(), strings)?.into_iter();
        return moved
            .map(|(shape, strings)| Ok(Tensor::from_strings(&shape, strings)?))
            .collect();
    }
    if !dtype.is_integer() {
        unsupported!("the evaluator does not support {dtype}");
    }
    let unpack = |fact: &Fact| numbers::integers(fact.tensor()?).ok();
    let moved = move_elements(call, 0, unpack)?.into_iter();
    moved
        .map(|(shape, values)| Ok(numbers::from_integers(dtype, &shape, values)?))
        .collect()
}
