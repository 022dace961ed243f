//! Numeric loops on slices.

mod arithmetic;

pub use arithmetic::Arithmetic;
