//! A plan in the making, before anything has an offset in the arena.

use super::{Action, Placement, Step};
use crate::ir::Stride;

#[derive(Default)]
pub struct Draft {
    /// Each comes after those that it is made from, until copies are added.
    pub tensors: Vec<Planned>,
    pub steps: Vec<Step>,
    /// Steps that are to go in front of the step with this index.
    pub insertions: Vec<(usize, Step)>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

pub struct Planned {
    pub placement: Placement,
    pub role: Role,
    /// In the order of the steps, so that of the step which writes it comes first.
    pub needs: Vec<Need>,
    /// Where it lies, if that is inside another tensor.
    pub view: Option<Place>,
}

/// All but an inner tensor have their strides from the start, and cannot move into a concat.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Input,
    Output,
    Constant,
    Inner,
}

/// What one step asks of the strides of a tensor that it reads or writes.
#[derive(Clone)]
pub struct Need {
    pub step: usize,
    /// One for each axis.
    pub strides: Vec<Stride>,
}

/// A number of bytes into a tensor that is not itself a view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub root: usize,
    pub start: usize,
}

impl Draft {
    pub fn add(&mut self, placement: Placement, role: Role) -> usize {
        self.tensors.push(Planned {
            placement,
            role,
            needs: Vec::new(),
            view: None,
        });
        self.tensors.len() - 1
    }

    /// Adds an inner tensor for the same value as `source`, in the same form until that is changed.
    pub fn add_like(&mut self, source: usize) -> usize {
        let placement = Placement {
            constant: None,
            ..self[source].clone()
        };
        self.add(placement, Role::Inner)
    }

    /// How a reason refers to a step.
    pub fn describe(&self, step: usize) -> String {
        let Step { action, writes, .. } = &self.steps[step];
        let name = writes.first().map_or("", |&tensor| &self[tensor].name);
        match action {
            Action::Run { operator, .. } => format!("{operator} `{name}`"),
            _ => format!("Concat `{name}`"),
        }
    }

    pub fn place(&self, tensor: usize) -> Place {
        self.tensors[tensor].view.unwrap_or(Place {
            root: tensor,
            start: 0,
        })
    }
}

impl std::ops::Index<usize> for Draft {
    type Output = Placement;

    fn index(&self, tensor: usize) -> &Placement {
        &self.tensors[tensor].placement
    }
}

impl std::ops::IndexMut<usize> for Draft {
    fn index_mut(&mut self, tensor: usize) -> &mut Placement {
        &mut self.tensors[tensor].placement
    }
}

impl Step {
    pub(super) fn moving(action: Action, from: usize, to: usize) -> Self {
        Self {
            action,
            reads: vec![from],
            writes: vec![to],
        }
    }
}
