//! The functions that conditions can call.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use egg::Id;
use smallvec::SmallVec;

use super::value::{LONGEST_LIST, all, any};
use super::{ExprValue, Run, axes};
use crate::egraph::{Dependence, Term, View};
use crate::ir::{Dim, Tensor, Type};
use crate::ops::{self, Fact};
use crate::rules::program::Sort;
use crate::syntax::rules::Binary;

#[derive(Clone)]
pub struct Function {
    pub name: Cow<'static, str>,
    /// For editors, as is the documentation. A user's function has neither.
    parameters: &'static str,
    pub documentation: &'static str,
    pub arguments: RangeInclusive<usize>,
    pub result: Sort,
    body: Body,
}

/// A function that the library's user has written. `None` is "not provable".
type Users = Arc<dyn Fn(&[Fact]) -> Option<Tensor> + Send + Sync>;

#[derive(Clone)]
enum Body {
    /// Takes constant tensors as their values.
    OfValues(fn(&[ExprValue]) -> Option<ExprValue>),
    OfType(fn(&Type) -> Option<ExprValue>),
    OfOperand(fn(&Run, &ExprValue) -> Option<ExprValue>),
    /// Asks about an operand what only the rest of the model can tell.
    OfSurroundings(fn(&Run, &ExprValue) -> Option<ExprValue>),
    /// Takes the slots that `..name` has captured, and then perhaps values.
    OfSlots(fn(&Run, &[ExprValue]) -> Option<ExprValue>),
    OfModel(fn(View) -> ExprValue),
    Users(Users),
}

const fn function(
    (name, parameters): (&'static str, &'static str),
    documentation: &'static str,
    arguments: RangeInclusive<usize>,
    result: Sort,
    body: Body,
) -> Function {
    Function {
        name: Cow::Borrowed(name),
        parameters,
        documentation,
        arguments,
        result,
        body,
    }
}

const ANY_NUMBER: RangeInclusive<usize> = 1..=usize::MAX;

static FUNCTIONS: &[Function] = {
    use Body::{OfModel, OfOperand, OfSlots, OfSurroundings, OfType, OfValues};
    use Sort::{Any, List, Number, Slots};
    &[
        function(
            ("abs", "v"),
            "The absolute value of a number, or of each in a list.",
            1..=1,
            Any,
            OfValues(|args| Some(args[0].map(&absolute))),
        ),
        function(
            ("absent", ""),
            "An optional operand that is left out.",
            0..=0,
            Any,
            OfValues(|_| Some(ExprValue::Absent)),
        ),
        function(
            ("all", "list"),
            "Whether every element holds.",
            1..=1,
            Any,
            OfValues(|args| args[0].truth().map(ExprValue::Bool)),
        ),
        function(
            ("any", "list"),
            "Whether some element holds.",
            1..=1,
            Any,
            OfValues(|args| {
                any(args[0].flattened().into_iter().map(ExprValue::truth)).map(ExprValue::Bool)
            }),
        ),
        function(
            ("argsort", "list"),
            "The positions of a list's integers, from the least to the greatest.",
            1..=1,
            List,
            OfValues(|args| argsort(args[0].list()?)),
        ),
        function(
            ("axis_groups", "from, to"),
            "For each axis of the shape `from`, the axes of the shape `to` that a reshape spreads it over.",
            2..=2,
            Any,
            OfValues(|args| axis_groups(args[0].list()?, args[1].list()?)),
        ),
        function(
            ("einsum_labels", "equation, shapes"),
            "The labels of each operand's axes in an Einsum, and then of the result's, as lists of numbers.",
            2..=2,
            Any,
            OfValues(|args| einsum_labels(&args[0], args[1].list()?)),
        ),
        function(
            ("flatten", "lists"),
            "The elements of nested lists, in one list.",
            1..=1,
            List,
            OfValues(|args| {
                args[0]
                    .list()
                    .map(|_| args[0].flattened().into_iter().cloned().collect())
            }),
        ),
        function(
            ("index_of", "list, v"),
            "The first position of `v`, or of each element if `v` is a list.",
            2..=2,
            Any,
            OfValues(|args| index_of(args[0].list()?, &args[1])),
        ),
        function(
            ("inverse", "p"),
            "The inverse permutation.",
            1..=1,
            List,
            OfValues(|args| inverse(args[0].list()?)),
        ),
        function(
            ("len", "list"),
            "The number of elements.",
            1..=1,
            Number,
            OfValues(|args| Some(args[0].list()?.len().into())),
        ),
        function(
            ("max", "values..."),
            "The greatest of some numbers, or of the elements of lists.",
            ANY_NUMBER,
            Number,
            OfValues(|args| extreme(args, Dim::maximum, f64::max)),
        ),
        function(
            ("min", "values..."),
            "The least of some numbers, or of the elements of lists.",
            ANY_NUMBER,
            Number,
            OfValues(|args| extreme(args, Dim::minimum, f64::min)),
        ),
        function(
            ("product", "list"),
            "The product of the elements.",
            1..=1,
            Number,
            OfValues(|args| Some(reduce(&args[0], Binary::Multiply, 1))),
        ),
        function(
            ("provable", "e"),
            "Whether `e` provably holds, element by element.",
            1..=1,
            Any,
            OfOperand(provable),
        ),
        function(
            ("range", "start?, end, step?"),
            "The integers from `start` up to `end`, which is left out, as in Python.",
            1..=3,
            List,
            OfValues(range),
        ),
        function(
            ("sorted", "list"),
            "The elements, from the least to the greatest.",
            1..=1,
            List,
            OfValues(|args| sorted(args[0].list()?)),
        ),
        function(
            ("sum", "list"),
            "The sum of the elements.",
            1..=1,
            Number,
            OfValues(|args| Some(reduce(&args[0], Binary::Add, 0))),
        ),
        function(
            ("bytes", "x"),
            "The bytes that a tensor takes.",
            1..=1,
            Number,
            OfType(bytes),
        ),
        function(
            ("dtype", "x"),
            "The element type of a tensor.",
            1..=1,
            Any,
            OfType(|ty| ty.dtype().map(ExprValue::ElementType)),
        ),
        function(
            ("rank", "x"),
            "The number of axes of a tensor.",
            1..=1,
            Number,
            OfType(|ty| ty.rank().map(ExprValue::from)),
        ),
        function(
            ("shape", "x"),
            "The extents of a tensor, as a list.",
            1..=1,
            List,
            OfType(|ty| Some(ty.shape()?.iter().cloned().collect())),
        ),
        function(
            ("size", "x"),
            "The number of elements of a tensor.",
            1..=1,
            Number,
            OfType(|ty| Some(ty.size().into())),
        ),
        function(
            ("is_absent", "x"),
            "Whether an optional operand is left out.",
            1..=1,
            Any,
            OfOperand(|_, operand| Some(matches!(operand, ExprValue::Absent).into())),
        ),
        function(
            ("is_const", "x"),
            "Whether `x`, or each element of a list, is absent or known before the model runs.",
            1..=1,
            Any,
            OfOperand(is_const),
        ),
        function(
            ("is_finite", "x"),
            "Whether no infinity or mask value that the model holds or makes can reach `x`.",
            1..=1,
            Any,
            OfSurroundings(|run, x| proven(x, |class| run.view.is_finite(class))),
        ),
        function(
            ("is_number", "x"),
            "Whether `x` is finite, and no NaN that the model makes or tests for can reach it.",
            1..=1,
            Any,
            OfSurroundings(|run, x| proven(x, |class| run.view.is_number(class))),
        ),
        function(
            ("has_kernel", "y"),
            "Whether ONNX Runtime has a kernel for the matched call that computes `y`.",
            1..=1,
            Any,
            OfSurroundings(has_kernel),
        ),
        function(
            ("is_fused", "y"),
            "Whether the input has the matched call that computes `y` in a group that the target fuses.",
            1..=1,
            Any,
            OfSurroundings(is_fused),
        ),
        function(
            ("magnitudes", "k"),
            "The least and the greatest absolute value in a constant, as a list.",
            1..=1,
            List,
            OfOperand(magnitudes),
        ),
        function(
            ("work", "y"),
            "In a cost line, the flops of the matched call that computes `y`.",
            1..=1,
            Number,
            OfOperand(work),
        ),
        function(
            ("worked_axes", "rest"),
            "The axes of its first operand along which the call that has the slots `..rest` mixes, moves or tells apart elements.",
            1..=1,
            List,
            OfSlots(axes::worked_axes),
        ),
        function(
            ("restated", "rest, x, places"),
            "The slots `..rest` for the same call on `x`, whose axis `places[a]` stands for the axis `a` of the matched operand.",
            3..=3,
            Slots,
            OfSlots(axes::restated),
        ),
        function(
            ("opset", ""),
            "The model's opset.",
            0..=0,
            Number,
            OfModel(|view| Dim::from(view.opset()).into()),
        ),
        function(
            ("is_opset_given", ""),
            "Whether `--opset` named the opset.",
            0..=0,
            Any,
            OfModel(|view| view.0.analysis.is_opset_given.into()),
        ),
        function(
            ("can_build", "name"),
            "Whether the opset and the target have the standard operator of this name, or it leads to one that the target has.",
            1..=1,
            Any,
            OfSurroundings(can_build),
        ),
        function(
            ("crosses_batch", ""),
            "Whether the model works along the first axis of its data, as a softmax over the batch does.",
            0..=0,
            Any,
            OfModel(|view| view.0.analysis.crosses_batch.into()),
        ),
    ]
};

impl Function {
    pub fn built_in() -> &'static [Self] {
        FUNCTIONS
    }

    pub fn users(name: &str, arguments: usize, body: Users) -> Self {
        Self {
            name: name.to_owned().into(),
            parameters: "",
            documentation: "",
            arguments: arguments..=arguments,
            result: Sort::Any,
            body: Body::Users(body),
        }
    }

    /// Whether its first argument names captured slots.
    pub fn takes_slots(&self) -> bool {
        matches!(self.body, Body::OfSlots(_))
    }

    /// As in `index_of(list, v)`.
    pub fn usage(&self) -> String {
        format!("{}({})", self.name, self.parameters)
    }

    pub(super) fn call(&self, run: &mut Run, mut arguments: SmallVec<[ExprValue; 3]>) -> ExprValue {
        match &self.body {
            Body::OfValues(body) => {
                for argument in &mut arguments {
                    let is_counted = self.name == "len" && argument.list().is_some();
                    if !is_counted && argument.holds_tensor() {
                        *argument = run.read(argument);
                    }
                }
                body(&arguments).into()
            }
            Body::OfType(body) => run.type_of(&arguments[0]).and_then(|ty| body(&ty)).into(),
            Body::OfSurroundings(_) | Body::OfModel(_) | Body::Users(_) if run.doubts() => {
                ExprValue::Unknown
            }
            Body::OfOperand(body) | Body::OfSurroundings(body) => body(run, &arguments[0]).into(),
            Body::OfSlots(body) => body(run, &arguments).into(),
            Body::OfModel(body) => body(run.view),
            Body::Users(body) => {
                let fact = |value| Some(run.term(value, None).ok()?.fact(run.view).clone());
                let facts: Option<Vec<_>> = arguments.iter().map(fact).collect();
                facts
                    .iter()
                    .flatten()
                    .for_each(|fact| run.view.depend_on_elements(fact));
                let result = facts.and_then(|facts| body(&facts));
                result.map(|tensor| ExprValue::Tensor(tensor.into())).into()
            }
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

fn absolute(value: &ExprValue) -> ExprValue {
    match value {
        ExprValue::Float(value, dtype) => ExprValue::Float(value.abs(), *dtype),
        other => other.dim().map(|dim| dim.maximum(&-&dim)).into(),
    }
}

/// The first position of a value, or of each in a list of them.
fn index_of(list: &[ExprValue], wanted: &ExprValue) -> Option<ExprValue> {
    if let ExprValue::List(several) = wanted {
        return Some(several.iter().map(|one| index_of(list, one)).collect());
    }
    let position = list
        .iter()
        .position(|item| item.equals(wanted) != Some(false))?;
    list[position].equals(wanted).map(|_| position.into())
}

fn inverse(permutation: &[ExprValue]) -> Option<ExprValue> {
    let mut inverse = vec![None; permutation.len()];
    for (position, item) in permutation.iter().enumerate() {
        *inverse.get_mut(usize::try_from(item.integer()?).ok()?)? = Some(position);
    }
    inverse.into_iter().collect()
}

fn extreme(
    arguments: &[ExprValue],
    of_dims: fn(&Dim, &Dim) -> Dim,
    of_floats: fn(f64, f64) -> f64,
) -> Option<ExprValue> {
    let mut items = arguments.iter().flat_map(ExprValue::flattened);
    let first = items.next()?.clone();
    items.try_fold(first, |best, item| match best.dim().zip(item.dim()) {
        Some((a, b)) => Some(of_dims(&a, &b).into()),
        None => {
            let (a, b) = best
                .float()
                .zip(item.float())
                .filter(|(a, b)| !a.is_nan() && !b.is_nan())?;
            Some(if of_floats(a, b) == a {
                best
            } else {
                item.clone()
            })
        }
    })
}

fn reduce(list: &ExprValue, sign: Binary, start: usize) -> ExprValue {
    list.flattened()
        .into_iter()
        .fold(start.into(), |total: ExprValue, item| {
            total.combine(sign, item)
        })
}

fn range(arguments: &[ExprValue]) -> Option<ExprValue> {
    let numbers: Option<Vec<_>> = arguments.iter().map(ExprValue::integer).collect();
    let (start, end, step) = match numbers?[..] {
        [end] => (0, end, 1),
        [start, end] => (start, end, 1),
        [start, end, step] if step != 0 => (start, end, step),
        _ => return None,
    };
    let is_empty = (end > start) != (step > 0);
    let count = if is_empty {
        0
    } else {
        end.abs_diff(start).div_ceil(step.unsigned_abs())
    };
    let item = |position: i64| Dim::from(start.wrapping_add(position.wrapping_mul(step)));
    (count <= LONGEST_LIST as u64).then(|| (0..count as i64).map(item).collect())
}

fn sorted(list: &[ExprValue]) -> Option<ExprValue> {
    let mut numbers = list
        .iter()
        .map(ExprValue::integer)
        .collect::<Option<Vec<_>>>()?;
    numbers.sort_unstable();
    Some(numbers.into_iter().map(Dim::from).collect())
}

/// The positions of a list's numbers from the least to the greatest. Equal ones keep their order.
fn argsort(list: &[ExprValue]) -> Option<ExprValue> {
    let numbers: Vec<_> = list.iter().map(ExprValue::integer).collect::<Option<_>>()?;
    let mut positions = Vec::from_iter(0..list.len());
    positions.sort_by_key(|&position| numbers[position]);
    Some(positions.into_iter().collect())
}

/// For each axis of one shape, the axes of another that a reshape spreads its elements over.
///
/// Both shapes are cut wherever the extents so far provably have one product. Between two cuts,
/// each axis of the first has all those of the second. An axis of extent 1 goes with the next.
fn axis_groups(from: &[ExprValue], to: &[ExprValue]) -> Option<ExprValue> {
    let products = |shape: &[ExprValue]| {
        let mut products = vec![Dim::from(1)];
        for extent in shape {
            products.push(products.last()? * &extent.dim()?);
        }
        Some(products)
    };
    let (before, to_before) = (products(from)?, products(to)?);
    let meets = |axis: usize| {
        to_before
            .iter()
            .position(|own| own.equals(&before[axis]) == Some(true))
    };
    let mut cuts = Vec::from_iter((0..from.len()).map(meets));
    cuts.push(Some(to.len()));
    let group = |axis: usize| {
        let start = cuts[..=axis].iter().rev().find_map(|&cut| cut)?;
        let end = cuts[axis + 1..].iter().find_map(|&cut| cut)?;
        Some(ExprValue::from_iter(start..end))
    };
    let sizes_differ = before[from.len()].equals(&to_before[to.len()]) == Some(false);
    (!sizes_differ).then(|| (0..from.len()).map(group).collect())
}

fn einsum_labels(equation: &ExprValue, shapes: &[ExprValue]) -> Option<ExprValue> {
    let ExprValue::Text(equation) = equation else {
        return None;
    };
    let extents = |shape: &ExprValue| shape.list()?.iter().map(ExprValue::dim).collect();
    let shapes: Vec<Vec<_>> = shapes.iter().map(extents).collect::<Option<_>>()?;
    let terms = ops::einsum_labels(equation, &Vec::from_iter(shapes.iter().map(Vec::as_slice)))?;
    Some(terms.into_iter().map(ExprValue::from_iter).collect())
}

/// Turns "not provable" into false, element by element.
fn provable(run: &Run, operand: &ExprValue) -> Option<ExprValue> {
    let value = run.read(operand);
    let otherwise = (!run.is_in_doubt.get()).then_some(false);
    Some(value.map(&|item| item.truth().or(otherwise).into()))
}

fn bytes(ty: &Type) -> Option<ExprValue> {
    Some(
        (&ty.size() * &ty.dtype()?.bits().into())
            .div_ceil(&8.into())
            .into(),
    )
}

fn is_const(run: &Run, operand: &ExprValue) -> Option<ExprValue> {
    match operand {
        ExprValue::Unknown => None,
        ExprValue::Tensor(term) => {
            let holds =
                term.stored_bytes(run.view).is_some() || term.fact(run.view).tensor().is_some();
            (holds || !run.doubts()).then_some(holds.into())
        }
        ExprValue::Int(dim) => Some(dim.as_i64().is_some().into()),
        ExprValue::List(items) => {
            all(items.iter().map(|item| is_const(run, item)?.truth())).map(ExprValue::Bool)
        }
        _ => Some(true.into()),
    }
}

/// The least and the greatest absolute value in a constant that has no NaN.
fn magnitudes(run: &Run, operand: &ExprValue) -> Option<ExprValue> {
    let term = run.term(operand, None).ok()?;
    (term.stored_bytes(run.view).is_some() || !run.doubts()).then_some(())?;
    let (least, greatest) = run.view.magnitudes(&term)?;
    Some(
        [least, greatest]
            .into_iter()
            .map(|number| ExprValue::Float(number, None))
            .collect(),
    )
}

/// True where the operand's class is known to have a property, and otherwise not provable.
fn proven(operand: &ExprValue, holds: impl Fn(egg::Id) -> bool) -> Option<ExprValue> {
    let ExprValue::Tensor(Term::Class(class)) = operand else {
        return None;
    };
    holds(*class).then(|| true.into())
}

fn can_build(run: &Run, name: &ExprValue) -> Option<ExprValue> {
    let ExprValue::Text(name) = name else {
        return None;
    };
    let (op, analysis) = (ops::Op::standard(name)?, &run.view.0.analysis);
    Some(analysis.palette.is_of_use(&op, analysis.opset).into())
}

/// Whether ONNX Runtime has a kernel for the matched call.
fn has_kernel(run: &Run, operand: &ExprValue) -> Option<ExprValue> {
    let (view, node) = (run.view, matched_call(run, operand)?);
    let call = view.facts(&view.call(node)?);
    let result = |result| view.fact(view.result(node, result)?).ty.dtype();
    Some(ops::has_runtime_kernel(&call, result).into())
}

/// Whether the input has the matched call in a group that the target runs as one.
fn is_fused(run: &Run, operand: &ExprValue) -> Option<ExprValue> {
    run.view.depend_on(Dependence::Graph);
    Some(
        run.view
            .notes(matched_call(run, operand)?)
            .is_fused
            .get()
            .into(),
    )
}

/// In a cost line, the flops of the matched call.
fn work(run: &Run, operand: &ExprValue) -> Option<ExprValue> {
    Some(ExprValue::Float(
        run.prices?.work(matched_call(run, operand)?),
        None,
    ))
}

/// The call of the match that computes an operand.
fn matched_call(run: &Run, operand: &ExprValue) -> Option<Id> {
    let ExprValue::Tensor(Term::Class(class)) = operand else {
        return None;
    };
    let (view, class) = (run.view, run.view.find(*class));
    view.depend_on(Dependence::Call);
    let computes = |&call: &Id| {
        let mut producers = view.producers(class);
        producers.any(|(own, _)| view.find(own) == view.find(call))
    };
    run.matched.iter().copied().find(computes)
}
