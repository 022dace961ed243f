//! An optimizer for neural-network graphs whose rewrites are rules, not passes.
//!
//! ```
//! use tensor_rewrite::{Graph, Optimizer, RuleSet};
//!
//! let rules = RuleSet::standard()?;
//! let text = "graph g(x: f32[2, 3]) -> (y) { y = Transpose(Relu(Transpose(x))); }";
//! let graph = Graph::from_text("g.graph", text, &rules)?;
//! let (graph, report) = Optimizer::new(&rules).optimize(graph)?;
//! assert_eq!((report.before.operators, report.after.operators), (3, 1));
//! assert_eq!(graph.main().nodes()[0].op(), "Relu");
//! # Ok::<(), tensor_rewrite::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Load, save or evaluate a model | [`Graph`], [`Tensor`] |
//! | Build one in code | [`GraphBuilder`] |
//! | Load rules, with functions and kernels written in Rust | [`RuleSet`], [`RuleSetBuilder`] |
//! | Optimize, for a target or with a cost model | [`Optimizer`], [`Report`] |
//! | Walk the result | [`Block`], [`Node`], [`Value`], [`Attribute`], [`Type`] |
//! | Test rules, results and snapshots | [`Checker`], [`Optimizer::verify`], [`Suite`] |
//! | Stop a run, or tell errors apart | [`Cancellation`], [`ErrorKind`] |
//! | See what a model is made of | [`Inspection`] |
//! | Lay its tensors out in memory | [`Plan`] |
//!
//! The default feature `cli` builds the `rewrite` command. A library needs none of it.

#![warn(missing_docs, unnameable_types)]
// Some of each module serves only the command. The build that has it finds what is truly unused.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod api;
mod cancellation;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod egraph;
mod error;
mod eval;
mod extract;
mod formats;
pub mod inspect;
mod ir;
mod kernels;
mod limits;
#[cfg(feature = "cli")]
mod lsp;
mod ops;
mod optimizer;
pub mod plan;
pub mod report;
mod rules;
mod saturate;
mod syntax;
pub mod verify;

pub use api::{Attribute, Block, Graph, GraphBuilder, Node, Value};
pub use cancellation::Cancellation;
pub use error::{Error, ErrorKind, Position, Result};
#[doc(inline)]
pub use inspect::Inspection;
pub use ir::{DType, Dim, Element, Tensor, Type};
pub use kernels::pooling::ncnn;
pub use optimizer::Optimizer;
#[doc(inline)]
pub use plan::Plan;
#[doc(inline)]
pub use report::Report;
pub use rules::{RuleInfo, RuleSet, RuleSetBuilder, TargetInfo};
#[doc(inline)]
pub use verify::{Checker, Suite, Verification};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
