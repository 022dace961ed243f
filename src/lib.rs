//! An optimizer for neural-network graphs whose rewrites are rules, not passes.

pub mod error;
pub mod ir;

pub mod syntax;
