//! The arithmetic that kernels need of an element.

/// A number whose operations never panic: integers wrap round.
pub trait Arithmetic: Copy + PartialOrd + Send + Sync + 'static {
    const ZERO: Self;
    const ONE: Self;
    /// The identity of [`Arithmetic::larger`].
    const LEAST: Self;
    /// The identity of [`Arithmetic::smaller`].
    const GREATEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// An integer divided by zero gives zero; callers refuse that first.
    fn over(self, other: Self) -> Self;
    /// The remainder with the sign of `self`.
    fn remainder(self, other: Self) -> Self;
    fn from_f64(value: f64) -> Self;

    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// NaN if either is.
    fn larger(self, other: Self) -> Self {
        if other > self || other.is_nan() {
            other
        } else {
            self
        }
    }

    /// NaN if either is.
    fn smaller(self, other: Self) -> Self {
        if other < self || other.is_nan() {
            other
        } else {
            self
        }
    }

    fn magnitude(self) -> Self {
        if self <= Self::ZERO {
            Self::ZERO.minus(self)
        } else {
            self
        }
    }
}

macro_rules! arithmetic {
    (
        $($rust:ty),*: $least:ident, $greatest:ident,
        |$a:ident, $b:ident| $($method:ident = $body:expr),*
    ) => {
        arithmetic!(@each [$($rust),*] {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;
            const LEAST: Self = Self::$least;
            const GREATEST: Self = Self::$greatest;

            $(#[inline] fn $method(self, $b: Self) -> Self { let $a = self; $body })*

            #[inline]
            fn from_f64(value: f64) -> Self { value as Self }
        });
    };
    (@each [$($rust:ty),*] $items:tt) => { $(impl Arithmetic for $rust $items)* };
}

arithmetic!(f32, f64: NEG_INFINITY, INFINITY, |a, b|
    plus = a + b, minus = a - b, times = a * b, over = a / b, remainder = a % b);
arithmetic!(i64, u64: MIN, MAX, |a, b|
    plus = a.wrapping_add(b), minus = a.wrapping_sub(b), times = a.wrapping_mul(b),
    over = if b == 0 { 0 } else { a.wrapping_div(b) },
    remainder = a.checked_rem(b).unwrap_or(0));
