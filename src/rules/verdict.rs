//! The kinds of thing that stop a rule.

use super::run::Obstacle;

/// What became of a rule at one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The left side does not match.
    Pattern,
    /// A condition is false or not provable.
    Condition,
    /// The right side is ill-typed, or not provably of the left side's type.
    Type,
    /// The right side cannot be written in the model's opset.
    Opset,
    /// The target lacks an operator of the right side, or avoids a call in it.
    Target,
    /// It would match, but the search passes over such forms.
    Pruned,
    /// It would match, but the search had reached a limit.
    Limit,
    /// The right side was offered, and something else was as cheap.
    Cost,
    /// The rule replaced the node.
    Applied,
}

impl From<Obstacle> for Verdict {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Pattern => Self::Pattern,
            Obstacle::Condition => Self::Condition,
            Obstacle::Type | Obstacle::Unprovable => Self::Type,
            Obstacle::Opset => Self::Opset,
        }
    }
}
