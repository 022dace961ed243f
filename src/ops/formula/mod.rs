//! Runs one call on elements that are terms, so that one run stands for all values.
//!
//! An operator that moves elements runs on its own kernel. Any other needs a [`Formula`].

mod algebra;
mod order;
mod symbol;
#[cfg(test)]
mod tests;

pub(super) use self::algebra::Function;
pub use self::algebra::{Algebra, Precision};
pub use self::symbol::Symbol;
use super::call::{Attempt, OrUnknown, Stop};
use super::definition::{Expected, Symbolic};
use super::evaluate::{movement, numbers};
use super::{Arg, Call, Fact, Op, SlotKind, eval, infer};
use crate::error::Result;
use crate::ir::{DType, Tensor, Type};

/// An element of the result, from those of the operands that broadcast to its place. It is given
/// the uninterpreted function that the operator is with the call's attributes.
pub(super) type OfElements = fn(&mut Algebra, Function, &[Symbol]) -> Symbol;
/// The elements of the first result. In the call, each operand that holds data is a constant of symbols.
pub(super) type OfTensors = fn(&mut Algebra, &Call<Fact>, &Typed) -> Attempt<Vec<Symbol>>;

/// How the elements of an operator's result follow from those of its operands.
#[derive(Clone, Copy)]
pub(super) enum Formula {
    Unknown,
    Elementwise(OfElements),
    Whole(OfTensors),
}

/// What the symbols of a call no longer show.
pub(super) struct Typed {
    pub out: Expected,
    /// The element type of the first operand.
    pub from: DType,
    /// The operator with the call's attributes, as an uninterpreted function.
    pub function: Function,
}

/// A tensor whose elements are numbers or terms.
#[derive(Clone, Debug)]
pub enum Terms {
    Constant(Tensor),
    /// Its element type, and a tensor of `u64` with the symbols.
    Symbolic(DType, Tensor),
}

impl Terms {
    /// A tensor of which nothing is known.
    pub fn unknown(algebra: &mut Algebra, dtype: DType, shape: &[usize]) -> Result<Self> {
        let symbols = (0..shape.iter().product()).map(|_| algebra.unknown().0);
        Ok(Self::Symbolic(
            dtype,
            Tensor::new(shape, symbols.collect())?,
        ))
    }

    pub fn fact(&self) -> Fact {
        match self {
            Self::Constant(tensor) => Fact::constant(tensor.clone()),
            Self::Symbolic(dtype, symbols) => {
                Fact::of(Type::tensor(*dtype, symbols.shape().iter().copied()))
            }
        }
    }

    /// Whether the two are the same for all values of the unknowns.
    pub fn equals(&self, other: &Self, algebra: &mut Algebra) -> bool {
        let symbols = self.symbols(algebra).ok();
        self.fact().ty == other.fact().ty
            && symbols.is_some()
            && symbols == other.symbols(algebra).ok()
    }

    fn symbols(&self, algebra: &mut Algebra) -> Result<Tensor> {
        let symbols: Vec<_> = match self {
            Self::Symbolic(_, symbols) => return Ok(symbols.clone()),
            Self::Constant(tensor) if tensor.dtype().is_float() => {
                let numbers = tensor.to_f64s()?.into_iter();
                numbers.map(|number| algebra.number(number).0).collect()
            }
            Self::Constant(tensor) => {
                let symbol = |number: i64| match tensor.dtype() {
                    _ if (0..1 << 53).contains(&number) => algebra.number(number as f64).0,
                    DType::U64 => Symbol::of_integer((number as u64).into()).0,
                    _ if (-1 << 53..0).contains(&number) => algebra.number(number as f64).0,
                    _ => Symbol::of_integer(number.into()).0,
                };
                numbers::integers(tensor)?.into_iter().map(symbol).collect()
            }
        };
        let (Self::Constant(tensor) | Self::Symbolic(_, tensor)) = self;
        Tensor::new(tensor.shape(), symbols)
    }
}

#[cfg(test)]
impl Terms {
    /// Numbers as terms, on which formulas run although they could be folded.
    pub fn of_numbers(algebra: &mut Algebra, numbers: &Tensor) -> Self {
        let symbols = Self::Constant(numbers.clone()).symbols(algebra).unwrap();
        Self::Symbolic(numbers.dtype(), symbols)
    }

    pub fn elements(&self, algebra: &mut Algebra) -> Vec<Symbol> {
        symbols_of(&self.symbols(algebra).unwrap()).unwrap()
    }
}

impl Op {
    /// Whether it can run on terms. A declared operator does so by its body.
    pub fn has_formula(&self) -> bool {
        self.is_mover() || !matches!(self.definition().formula, Formula::Unknown)
    }
}

impl Call<Fact> {
    /// In a formula, the elements of an operand.
    pub(super) fn symbols(&self, key: impl super::call::SlotKey) -> Attempt<Vec<Symbol>> {
        symbols_of(self.tensor(key)?)
    }

    /// The same as they broadcast to a shape, or `absent` in each place.
    pub(super) fn spread(
        &self,
        key: impl super::call::SlotKey,
        shape: &[usize],
        absent: Symbol,
    ) -> Attempt<Vec<Symbol>> {
        match self.get(key).and_then(Fact::tensor) {
            Some(tensor) => spread(tensor, shape),
            None => Ok(vec![absent; shape.iter().product()]),
        }
    }
}

pub(super) fn symbols_of(tensor: &Tensor) -> Attempt<Vec<Symbol>> {
    Ok(tensor.values()?.iter().copied().map(Symbol).collect())
}

pub(super) fn spread(tensor: &Tensor, shape: &[usize]) -> Attempt<Vec<Symbol>> {
    match tensor.size() {
        1 => Ok(symbols_of(tensor)?.repeat(shape.iter().product())),
        _ => symbols_of(&movement::broadcast(tensor, shape)?),
    }
}

/// The results of a standard call; `None` if no formula covers it.
pub fn apply(algebra: &mut Algebra, call: &Call<Terms>) -> Result<Option<Vec<Terms>>> {
    match results(algebra, call) {
        Ok(results) => Ok(Some(results)),
        Err(Stop::Unknown) => Ok(None),
        Err(Stop::Invalid(error)) => Err(error),
    }
}

fn results(algebra: &mut Algebra, call: &Call<Terms>) -> Attempt<Vec<Terms>> {
    let mut facts = call.map(Terms::fact);
    let tensor = |fact: &Fact| {
        fact.tensor()
            .cloned()
            .unwrap_or_else(|| Tensor::scalar(0i64))
    };
    if facts.operands().all(|fact| fact.tensor().is_some()) {
        return Ok(Vec::from_iter(
            eval(&facts.map(tensor))?.into_iter().map(Terms::Constant),
        ));
    }
    let inferred = infer(&facts)?;
    let constant = |fact: &Fact| fact.tensor().cloned().map(Terms::Constant);
    if let Some(constants) = inferred.iter().map(constant).collect() {
        return Ok(constants);
    }
    let (dtype, from) = (inferred[0].ty.dtype().known()?, facts.dtype(0)?);
    let shape = inferred[0].ty.fixed_shape().known()?;
    algebra.dtype = dtype;
    let definition = call.op.definition();
    for slot in 0..call.op.signature().operand_count() {
        if matches!(definition.formula, Formula::Elementwise(_))
            || !call.op.signature().steers(slot)
        {
            let symbols = call.all(slot).iter().map(|terms| terms.symbols(algebra));
            let mut symbols = symbols.collect::<Result<Vec<_>>>()?.into_iter();
            facts.args[slot] =
                call.args[slot].map(|_| symbols.next().map(Fact::from).unwrap_or_default());
        } else if let Arg::One(fact) = &facts.args[slot] {
            fact.tensor().known()?;
        }
    }
    if matches!(definition.symbolic, Symbolic::Moved) {
        let moved = eval(&facts.map(tensor))?.into_iter();
        return Ok(moved
            .map(|symbols| Terms::Symbolic(dtype, symbols))
            .collect());
    }
    (call.results == 1).then_some(()).known()?;
    let typed = Typed {
        function: as_function(algebra, &facts),
        out: Expected { dtype, shape },
        from,
    };
    let symbols = match definition.formula {
        Formula::Unknown => return Err(Stop::Unknown),
        Formula::Elementwise(formula) => elementwise(algebra, &facts, &typed, formula)?,
        Formula::Whole(formula) => formula(algebra, &facts, &typed)?,
    };
    let symbols = symbols.into_iter().map(|symbol| symbol.0).collect();
    Ok(vec![Terms::Symbolic(
        dtype,
        Tensor::new(&typed.out.shape, symbols)?,
    )])
}

fn as_function(algebra: &Algebra, call: &Call<Fact>) -> Function {
    let slots = call.op.signature().slots.iter().enumerate();
    let attributes = slots.filter(|(_, slot)| slot.kind != SlotKind::Operand);
    attributes.fold(
        algebra.function(&call.op.name().name),
        |function, (slot, _)| function.with(call.tensor(slot).ok()),
    )
}

fn elementwise(
    algebra: &mut Algebra,
    call: &Call<Fact>,
    typed: &Typed,
    formula: OfElements,
) -> Attempt<Vec<Symbol>> {
    let operands = call.operands().filter_map(Fact::tensor);
    let operands = operands.map(|tensor| spread(tensor, &typed.out.shape));
    let operands = operands.collect::<Attempt<Vec<_>>>()?;
    let element = |at: usize| {
        let arguments = Vec::from_iter(operands.iter().map(|operand| operand[at]));
        formula(algebra, typed.function, &arguments)
    };
    Ok((0..typed.out.shape.iter().product()).map(element).collect())
}
