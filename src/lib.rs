//! An optimizer for neural-network graphs whose rewrites are rules, not passes.

pub mod error;
pub mod eval;
pub mod ir;
pub mod kernels;
pub mod ops;

pub mod syntax;
