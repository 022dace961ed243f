//! The lexer, the two parsers and their syntax trees.

pub mod graph;
pub mod lexer;
pub mod pieces;
pub mod rules;
pub mod tokens;
mod worth;
