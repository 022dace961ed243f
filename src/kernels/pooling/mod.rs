//! Pooling: reference kernels for any type, and tuned ones for `f32`.

mod flat;
mod halving;
mod lanes;
pub mod ncnn;
pub(crate) mod reference;
#[cfg(test)]
mod tests;
pub(crate) mod tuned;
mod whole;
mod windowed;
mod windows;

pub(crate) use windows::Windows;
