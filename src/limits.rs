//! The counts that bound a search. They are never seconds, so a run always gives the same bytes.

/// One thing that a search may run out of. docs/limits.md says what each counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Limit {
    Rounds,
    Sweeps,
    Generations,
    Growth,
    Forms,
    Matches,
    Neighbours,
    Steps,
    Width,
    Trials,
}

impl Limit {
    /// Its name, and its value at an effort of 1.
    const fn definition(self) -> (&'static str, usize) {
        match self {
            Self::Rounds => ("rounds", 6),
            Self::Sweeps => ("sweeps", 8),
            Self::Generations => ("generations", 10),
            Self::Growth => ("growth", 4),
            Self::Forms => ("forms", 48),
            Self::Matches => ("matches", 16),
            Self::Neighbours => ("neighbours", 2048),
            Self::Steps => ("steps", 50_000),
            Self::Width => ("extraction width", 256),
            Self::Trials => ("extraction trials", 400),
        }
    }

    /// Whether a rule that adds nodes without end would reach it.
    pub const fn bounds_growth(self) -> bool {
        !matches!(
            self,
            Self::Neighbours | Self::Steps | Self::Width | Self::Trials
        )
    }

    pub const fn name(self) -> &'static str {
        self.definition().0
    }
}

/// What every limit is multiplied by.
#[derive(Clone, Copy, Debug)]
pub struct Effort(pub usize);

impl Default for Effort {
    fn default() -> Self {
        Self(1)
    }
}

impl Effort {
    pub const fn allows(self, limit: Limit) -> usize {
        limit.definition().1.saturating_mul(self.0)
    }
}
