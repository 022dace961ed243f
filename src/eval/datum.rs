//! What a value holds while a graph runs.

use std::sync::Arc;

use crate::error::{Result, bail};
use crate::ir::Tensor;
use crate::ops::Argument;

/// An optional value that is there is the same as its contents.
#[derive(Clone)]
pub enum Datum {
    Tensor(Tensor),
    Sequence(Arc<[Tensor]>),
    /// An optional value that is not there.
    Nothing,
}

impl Datum {
    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            _ => bail!("expected a tensor, found {}", self.describe()),
        }
    }

    pub fn sequence(&self) -> Result<&[Tensor]> {
        match self {
            Self::Sequence(members) => Ok(members),
            _ => bail!("expected a sequence, found {}", self.describe()),
        }
    }

    /// All the tensors in it.
    pub fn tensors(&self) -> &[Tensor] {
        match self {
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::Sequence(members) => members,
            Self::Nothing => &[],
        }
    }

    /// Its tensors, each under the name that it has as an input or output called `name`.
    pub(super) fn named(&self, name: &str) -> Vec<(String, Tensor)> {
        let named = |(position, tensor): (usize, &Tensor)| match self {
            Self::Sequence(_) => (member_name(name, position), tensor.clone()),
            _ => (name.to_owned(), tensor.clone()),
        };
        self.tensors().iter().enumerate().map(named).collect()
    }

    fn describe(&self) -> &'static str {
        match self {
            Self::Tensor(_) => "a tensor",
            Self::Sequence(_) => "a sequence",
            Self::Nothing => "an empty optional",
        }
    }
}

/// A sequence enters and leaves a graph as the tensors `name[0]`, `name[1]` and so on.
pub(super) fn member_name(sequence: &str, position: usize) -> String {
    format!("{sequence}[{position}]")
}

/// Whether `key` names the input or output called `name`, or a member of it.
pub fn is_part(key: &str, name: &str) -> bool {
    let position = |rest: &str| {
        rest.strip_prefix('[')?
            .strip_suffix(']')?
            .parse::<usize>()
            .ok()
    };
    let rest = key.strip_prefix(name);
    rest.is_some_and(|rest| rest.is_empty() || position(rest).is_some())
}

/// The same values, which must all be tensors.
pub(super) fn as_tensors(all: &[Datum]) -> Result<Vec<Tensor>> {
    all.iter().map(|datum| datum.tensor().cloned()).collect()
}

impl From<Tensor> for Datum {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<Vec<Tensor>> for Datum {
    fn from(members: Vec<Tensor>) -> Self {
        Self::Sequence(members.into())
    }
}

impl Argument for Datum {
    fn as_tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }
}
