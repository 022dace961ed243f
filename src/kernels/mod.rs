//! Numeric loops on slices. Callers check shapes and sizes first.

mod arithmetic;
pub mod convolution;
pub mod matrix;
pub mod pooling;
pub mod strided;
mod window;

pub use arithmetic::Arithmetic;
pub use window::WindowAxis;
