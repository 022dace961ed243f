//! Pooling over any number of spatial axes.

pub mod reference;
