//! All that is known of a standard operator beyond its signature.

use super::Fact;
use super::axes::Roles;
use super::call::{Attempt, Call, OrUnknown};
use super::evaluate::numbers::Wide;
use super::formula::{Formula, OfElements, OfTensors};
use super::range::Reach;
use super::safety;
use super::sensitivity::{Care, Infinities, Noise};
use crate::ir::{DType, Dim, Tensor};
use crate::kernels::pooling::tuned::Processor;

/// The shape of each result. Results beyond the end have an unknown rank.
pub(super) type Shapes = Vec<Vec<Dim>>;
pub(super) type InferDType = fn(&Call<Fact>) -> Attempt<DType>;
pub(super) type Restate = fn(&mut Call<Fact>) -> Attempt<()>;
pub(super) type InferShapes = fn(&Call<Fact>) -> Attempt<Shapes>;
/// Runs only on calls whose arguments are all constants and which inference has accepted.
pub(super) type Evaluate = fn(&Call<Fact>, &Expected) -> Attempt<Vec<Tensor>>;
/// Like [`Evaluate`], for a first operand of `f32` that is not empty and one result that is not.
pub(super) type Tuned = fn(&Call<Fact>, &Expected, Processor) -> Attempt<Vec<f32>>;
/// Runs only on calls which inference has accepted.
pub(super) type Test = fn(&Call<Fact>) -> Attempt<bool>;
/// The flops of a call, given its first result's shape and a way to estimate an extent.
pub(super) type Count = fn(&Call<Fact>, &[Dim], &dyn Fn(&[Dim]) -> f64) -> Attempt<f64>;

/// What inference says of the first result, for a kernel to fill.
pub(super) struct Expected {
    pub dtype: DType,
    /// Empty if the shape depends on the elements of the operands.
    pub shape: Vec<usize>,
}

impl Expected {
    /// The only result, from elements in the type that they were computed in.
    pub fn filled<T: Wide>(&self, values: Vec<T>) -> Attempt<Vec<Tensor>> {
        Ok(vec![T::store(self.dtype, &self.shape, values)?])
    }
}

/// How symbolic values pass through an operator.
#[derive(Clone, Copy)]
pub(super) enum Symbolic {
    Opaque,
    /// The results' elements are zeros or copies from the operands that share their type.
    Moved,
    /// Gives the elements of the first result, whose shape it is told.
    Computed(fn(&Call<Fact>, &[usize]) -> Attempt<Vec<Dim>>),
}

#[derive(Clone, Copy)]
pub(super) enum Work {
    PerResult(f64),
    /// For each element of the first operand.
    PerOperand(f64),
    Counted(Count),
}

#[derive(Clone, Copy)]
pub(super) struct Definition {
    pub name: &'static str,
    pub shapes: Option<InferShapes>,
    /// The element type of each result that the signature does not tie to an operand's.
    pub dtype: Option<InferDType>,
    pub kernel: Option<Evaluate>,
    pub tuned: Option<Tuned>,
    pub symbolic: Symbolic,
    /// Whether its symbolic results also hold for floats that are whole numbers.
    pub keeps_whole: bool,
    pub formula: Formula,
    pub normalize: Option<Restate>,
    /// The slots that speak of the first operand's axes, if it treats all other axes alike.
    pub axes: Option<fn(&Call<Fact>) -> Roles>,
    pub work: Work,
    pub is_commutative: bool,
    pub is_view: bool,
    /// Whether the first result is the same when the others are not asked for.
    pub has_optional_results: fn(&Call<Fact>) -> bool,
    /// An optional operand, and how many results a call that has it must have.
    pub results_with: Option<(&'static str, usize)>,
    /// Whether the kernel works out the shape, which inference cannot.
    pub is_shaped_by_data: bool,
    pub is_random: fn(&Call<Fact>) -> bool,
    pub is_portable: fn(&Call<Fact>) -> bool,
    /// The first opset that has what the call asks for, where its slots and types do not tell.
    pub since: fn(&Call<Fact>) -> i64,
    /// Fills or restates the slots that the call's opset needs in order to store it.
    pub complete: Option<Restate>,
    /// Restates a normal form in the way that exporters write the call.
    pub as_exported: Option<Restate>,
    /// The slots that exporters leave out while they hold their defaults.
    pub tacit: &'static [&'static str],
    /// Whether the call may give way to its value, if its operands are constants.
    pub may_fold: fn(&Call<Fact>) -> bool,
    /// Whether each weight needs a call of its own, even one that equals another's.
    pub marks_weights: bool,
    /// Whether every runtime insists on the rank that its other slots decide.
    pub has_strict_rank: bool,
    /// Whether the call succeeds on all operands of which the facts are true.
    pub is_safe: Test,
    /// Whether a runtime refuses to load the call, although its results have types.
    pub is_refused: fn(&Call<Fact>) -> bool,
    /// Whether ONNX's own inference may give the results other extents than runtimes do.
    pub is_disputed: fn(&Call<Fact>) -> bool,
    /// Whether ONNX's own inference must learn no more of the operand at a position. It would then
    /// refuse or misjudge a call that runtimes run.
    pub is_brittle: fn(&Call<Fact>, usize) -> bool,
    /// What the operand in a slot must keep, since the operator has a step or a pole there.
    pub needs: fn(&Call<Fact>, usize) -> Care,
    /// The part of its results' care that its operands need too.
    pub passes: fn(&Call<Fact>) -> Care,
    pub noise: Noise,
    pub infinities: Infinities,
    pub reach: fn(&Call<Fact>) -> Reach,
    /// The operand that holds angles or coordinates, whose error does not shrink beside their size.
    pub places: Option<usize>,
}

impl Definition {
    /// An operator of which only the signature is known.
    pub const fn opaque(name: &'static str) -> Self {
        Self {
            name,
            shapes: None,
            dtype: None,
            kernel: None,
            tuned: None,
            symbolic: Symbolic::Opaque,
            keeps_whole: false,
            formula: Formula::Unknown,
            normalize: None,
            axes: None,
            work: Work::PerResult(1.0),
            is_commutative: false,
            is_view: false,
            has_optional_results: |_| false,
            results_with: None,
            is_shaped_by_data: false,
            is_random: |_| false,
            is_portable: |_| true,
            since: |_| 0,
            complete: None,
            as_exported: None,
            tacit: &[],
            may_fold: |_| true,
            marks_weights: false,
            has_strict_rank: false,
            is_safe: |_| Ok(false),
            is_refused: |_| false,
            is_disputed: |_| false,
            is_brittle: |_, _| false,
            needs: |_, _| Care::NONE,
            passes: |_| Care::ALL,
            noise: Noise::Lost,
            infinities: Infinities::Passed,
            reach: |_| Reach::Kept,
            places: None,
        }
    }

    pub const fn new(name: &'static str, shapes: InferShapes, kernel: Evaluate) -> Self {
        Self {
            shapes: Some(shapes),
            kernel: Some(kernel),
            ..Self::opaque(name)
        }
    }

    /// An operator that copies elements and does no arithmetic.
    pub const fn mover(name: &'static str, shapes: InferShapes, kernel: Evaluate) -> Self {
        Self {
            symbolic: Symbolic::Moved,
            work: Work::PerResult(0.0),
            noise: Noise::Kept,
            ..Self::new(name, shapes, kernel)
        }
    }

    pub const fn dtype(mut self, dtype: InferDType) -> Self {
        self.dtype = Some(dtype);
        self
    }

    pub const fn tuned(mut self, kernel: Tuned) -> Self {
        self.tuned = Some(kernel);
        self
    }

    pub const fn results_with(mut self, operand: &'static str, count: usize) -> Self {
        self.results_with = Some((operand, count));
        self
    }

    pub const fn optional_results(self) -> Self {
        self.optional_results_if(|_| true)
    }

    pub const fn optional_results_if(mut self, are_optional: fn(&Call<Fact>) -> bool) -> Self {
        self.has_optional_results = are_optional;
        self
    }

    pub const fn symbolic(
        mut self,
        elements: fn(&Call<Fact>, &[usize]) -> Attempt<Vec<Dim>>,
    ) -> Self {
        self.symbolic = Symbolic::Computed(elements);
        self
    }

    pub const fn keeps_whole(mut self) -> Self {
        self.keeps_whole = true;
        self
    }

    pub const fn formula(mut self, formula: OfTensors) -> Self {
        self.formula = Formula::Whole(formula);
        self
    }

    pub const fn elementwise(mut self, formula: OfElements) -> Self {
        self.formula = Formula::Elementwise(formula);
        self.safe_if(safety::operands_broadcast)
    }

    /// It works element by element, and no formula says how.
    pub const fn uninterpreted(self) -> Self {
        match self.is_commutative {
            true => self.elementwise(|_, function, xs| function.of_set(xs)),
            false => self.elementwise(|_, function, xs| function.of(xs)),
        }
    }

    /// It is a function of one element that never falls.
    pub const fn rising(self) -> Self {
        self.elementwise(|algebra, function, xs| algebra.rising(function, xs[0], false))
    }

    /// It never falls, and leaves its own results as they are.
    pub const fn rounding(self) -> Self {
        self.elementwise(|algebra, function, xs| algebra.rising(function, xs[0], true))
    }

    pub const fn normalize(mut self, normalize: Restate) -> Self {
        self.normalize = Some(normalize);
        self
    }

    /// Normalizes by making `axis` non-negative.
    pub const fn along_axis(self) -> Self {
        self.normalize(|call| {
            call.set_int("axis", call.axis()?);
            Ok(())
        })
    }

    pub const fn axes(mut self, roles: fn(&Call<Fact>) -> Roles) -> Self {
        self.axes = Some(roles);
        self
    }

    pub const fn work(mut self, work: Work) -> Self {
        self.work = work;
        self
    }

    /// Sets the work for each element of the result.
    pub const fn flops(self, flops: f64) -> Self {
        self.work(Work::PerResult(flops))
    }

    pub const fn commutative(mut self) -> Self {
        self.is_commutative = true;
        self
    }

    pub const fn shaped_by_data(mut self) -> Self {
        self.is_shaped_by_data = true;
        self
    }

    pub const fn random(mut self, is_random: fn(&Call<Fact>) -> bool) -> Self {
        self.is_random = is_random;
        self
    }

    pub const fn portable(mut self, is_portable: fn(&Call<Fact>) -> bool) -> Self {
        self.is_portable = is_portable;
        self
    }

    pub const fn since(mut self, since: fn(&Call<Fact>) -> i64) -> Self {
        self.since = since;
        self
    }

    pub const fn complete(mut self, complete: Restate) -> Self {
        self.complete = Some(complete);
        self
    }

    pub const fn exported(mut self, as_exported: Restate) -> Self {
        self.as_exported = Some(as_exported);
        self
    }

    pub const fn tacit(mut self, slots: &'static [&'static str]) -> Self {
        self.tacit = slots;
        self
    }

    pub const fn folds_if(mut self, may_fold: fn(&Call<Fact>) -> bool) -> Self {
        self.may_fold = may_fold;
        self
    }

    pub const fn marks_weights(mut self) -> Self {
        self.marks_weights = true;
        self
    }

    pub const fn strict_rank(mut self) -> Self {
        self.has_strict_rank = true;
        self
    }

    pub const fn safe_if(mut self, is_safe: Test) -> Self {
        self.is_safe = is_safe;
        self
    }

    pub const fn refused_if(mut self, is_refused: fn(&Call<Fact>) -> bool) -> Self {
        self.is_refused = is_refused;
        self
    }

    pub const fn brittle_if(mut self, is_brittle: fn(&Call<Fact>, usize) -> bool) -> Self {
        self.is_brittle = is_brittle;
        self
    }

    pub const fn disputed_if(mut self, is_disputed: fn(&Call<Fact>) -> bool) -> Self {
        self.is_disputed = is_disputed;
        self
    }

    pub const fn needs(mut self, needs: fn(&Call<Fact>, usize) -> Care) -> Self {
        self.needs = needs;
        self
    }

    /// Its results can jump when any operand changes by a rounding, and may be exact.
    pub const fn step(self) -> Self {
        self.needs(|_, _| Care::STEP).noise(Noise::Lost)
    }

    /// It is infinitely steep somewhere.
    pub const fn pole(self) -> Self {
        self.needs(|_, _| Care::POLE)
    }

    pub const fn passes(mut self, passes: fn(&Call<Fact>) -> Care) -> Self {
        self.passes = passes;
        self
    }

    /// An operand that is nearly zero is no reason for a result to be, so a later pole is safe.
    pub const fn blurs(self) -> Self {
        self.passes(|_| Care::STEP)
    }

    pub const fn noise(mut self, noise: Noise) -> Self {
        self.noise = noise;
        self
    }

    /// Each result is a statistic of many elements of the first operand.
    pub const fn averages(self) -> Self {
        self.noise(Noise::Kept).blurs()
    }

    /// Each result is a sum of products of the first two operands.
    pub const fn sums(self) -> Self {
        self.noise(Noise::Summed).blurs()
    }

    /// Its results have bounds, which they can reach exactly.
    pub const fn saturates(mut self) -> Self {
        self.infinities = Infinities::Stopped;
        self.noise(Noise::Lost).tames()
    }

    /// Applied to one value alone, it finds NaN or infinities.
    pub const fn seeks_nan(mut self) -> Self {
        self.infinities = Infinities::Sought;
        self
    }

    /// It turns moderate numbers into infinities.
    pub const fn overflows(mut self) -> Self {
        self.infinities = Infinities::Made;
        self.reach(|_| Reach::Stretched)
    }

    pub const fn reach(mut self, reach: fn(&Call<Fact>) -> Reach) -> Self {
        self.reach = reach;
        self
    }

    /// Its results are moderate, however large its operands.
    pub const fn tames(self) -> Self {
        self.reach(|_| Reach::Tamed)
    }

    pub const fn places(mut self, slot: usize) -> Self {
        self.places = Some(slot);
        self
    }
}

/// The shape of an operator whose result is shaped like its first operand.
pub(super) fn same_shape(call: &Call<Fact>) -> Attempt<Shapes> {
    Ok(vec![call.shape(0)?.to_vec()])
}

/// The extents, if all are numbers.
pub(super) fn fixed(dims: &[Dim]) -> Attempt<Vec<usize>> {
    dims.iter().map(|dim| dim.as_usize().known()).collect()
}
