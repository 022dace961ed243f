//! An optimizer for neural-network graphs whose rewrites are rules, not passes.

#[cfg(feature = "cli")]
pub mod cli;
mod disk;
pub mod egraph;
pub mod error;
pub mod eval;
pub mod files;
pub mod ir;
pub mod kernels;
pub mod onnx;
pub mod ops;
pub mod optimizer;
pub mod plan;
pub mod report;
pub mod rules;
pub mod text;
mod verify;

pub mod syntax;
