//! The rules and targets of a set, as its users see them.

use serde::Serialize;

use super::{File, Rule, RuleSet};
use crate::error::Position;
use crate::syntax::rules::{self as ast, Mode};

/// What is known of a rule without running it.
///
/// ```
/// let text = "/// Halving is a product.\napprox rule half: Div(x, 2) => Mul(x, 0.5);";
/// let rules = tensor_rewrite::RuleSet::builder().text("my.rules", text).build()?;
/// let half = rules.list_rules().into_iter().find(|rule| !rule.is_built_in).unwrap();
/// assert_eq!((&*half.name, &*half.documentation), ("half", "Halving is a product."));
/// assert!(half.is_approx && half.position.line == 2);
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RuleInfo {
    /// The name by which it can be skipped, explained and checked.
    pub name: String,
    /// The `///` lines above it, as one line.
    pub documentation: String,
    /// The rule as it is written.
    pub text: String,
    /// Where it starts. A built-in file is named `std.NAME`.
    pub position: Position,
    /// Whether it comes with the library.
    pub is_built_in: bool,
    /// Whether it may round differently.
    pub is_approx: bool,
    /// For `approx(2e-3)`, that share of the largest element by which its sides may differ.
    pub tolerance: Option<f64>,
    /// Whether what it matches may not remain.
    pub is_always: bool,
    /// Whether it applies only where a target lacks or lowers a call.
    pub is_lowering: bool,
    /// Whether it is the rule that the body of a declared operator implies.
    pub is_definition: bool,
}

/// A target that a set offers.
///
/// ```
/// let rules = tensor_rewrite::RuleSet::standard()?;
/// assert!(rules.list_targets().iter().any(|target| target.name == "onnxruntime"));
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TargetInfo {
    /// The name by which it is chosen.
    pub name: String,
    /// The `///` lines above it, as one line.
    pub documentation: String,
    /// Where it starts.
    pub position: Position,
    /// Whether it comes with the library.
    pub is_built_in: bool,
}

impl RuleSet {
    /// The rules by file, each file's as they are written.
    pub fn list_rules(&self) -> Vec<RuleInfo> {
        let mut rules = Vec::from_iter(self.rules());
        rules.sort_by_key(|rule| (rule.source.name(), rule.span.start));
        let info = |rule: &Rule| RuleInfo {
            name: rule.name.clone(),
            documentation: rule.documentation(),
            text: rule.source.text()[rule.span.clone()].to_owned(),
            position: rule.source.position(rule.span.start),
            is_built_in: rule.is_built_in,
            is_approx: rule.is_approx,
            tolerance: rule.tolerance,
            is_always: rule.mode == Mode::Always,
            is_lowering: rule.mode == Mode::Lowering && rule.defines.is_none(),
            is_definition: rule.defines.is_some(),
        };
        rules.into_iter().map(info).collect()
    }

    /// The targets, the built-in ones first. One of yours takes the place of one that it hides.
    pub fn list_targets(&self) -> Vec<TargetInfo> {
        let info = |(name, (file, start)): (&str, (&File, usize))| TargetInfo {
            name: name.to_owned(),
            documentation: ast::documentation(&file.source, start),
            position: file.source.position(start),
            is_built_in: file.built_in.is_some(),
        };
        self.targets().listed().map(info).collect()
    }
}
