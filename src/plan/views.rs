//! Makes the inputs of each concat views into its output, and copies those that cannot be.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::draft::{Draft, Place, Role};
use super::{Action, Placement, Step, strides};

/// A copy of an input, lying where the input could not.
struct Double {
    tensor: usize,
    /// The first concat that needs it.
    step: usize,
    reason: String,
}

struct Placer<'d> {
    draft: &'d mut Draft,
    doubles: IndexMap<usize, Vec<Double>>,
}

pub fn place_concats(draft: &mut Draft) {
    let axis = |(step, Step { action, .. }): (usize, &Step)| match *action {
        Action::Concat { axis, .. } => Some((step, axis)),
        _ => None,
    };
    // A concat is placed before any that could lie inside it.
    let mut concats: Vec<_> = draft.steps.iter().enumerate().filter_map(axis).collect();
    concats.sort_by_key(|&(step, _)| Reverse((draft[draft.steps[step].writes[0]].bytes(), step)));
    let mut placer = Placer {
        draft,
        doubles: IndexMap::new(),
    };
    for (step, axis) in concats {
        placer.share_a_larger_concat(step, axis);
        placer.place_inputs(step, axis);
    }
    for (source, doubles) in placer.doubles {
        for Double {
            tensor,
            step,
            reason,
        } in doubles
        {
            draft
                .insertions
                .push((step, Step::moving(Action::Copy { reason }, source, tensor)));
        }
    }
}

impl Placer<'_> {
    /// Where a larger concat already holds these inputs side by side, that part of it is the output.
    fn share_a_larger_concat(&mut self, step: usize, axis: usize) {
        let (reads, output) = (
            &self.draft.steps[step].reads,
            self.draft.steps[step].writes[0],
        );
        let first = reads.iter().find(|&&input| self.draft[input].bytes() > 0);
        let suits = |&place: &Place| {
            let mut parts = self.parts(step, axis, place).into_iter();
            self.draft[place.root].layout == self.draft[output].layout
                && parts.all(|(slot, part)| self.holder(reads[slot], part).is_some())
                && self.obstacle(output, place).is_none()
        };
        let found = first.and_then(|&first| {
            self.holders(first)
                .filter_map(|held| self.draft.tensors[held].view)
                .find(suits)
        });
        if let Some(place) = found {
            self.settle(output, place);
        }
    }

    fn place_inputs(&mut self, step: usize, axis: usize) {
        let output = self.draft.steps[step].writes[0];
        for (slot, place) in self.parts(step, axis, self.draft.place(output)) {
            let input = self.draft.steps[step].reads[slot];
            let holder = match (self.holder(input, place), self.obstacle(input, place)) {
                (Some(holder), _) => holder,
                (None, None) => input,
                (None, Some(reason)) => {
                    let tensor = self.draft.add_like(input);
                    self.doubles.entry(input).or_default().push(Double {
                        tensor,
                        step,
                        reason,
                    });
                    tensor
                }
            };
            self.settle(holder, place);
            self.draft.steps[step].reads[slot] = holder;
            let doubles = self.doubles.get_mut(&input).into_iter().flatten();
            doubles
                .filter(|double| double.tensor == holder)
                .for_each(|double| double.step = double.step.min(step));
        }
    }

    /// The slot and place of each input that is not empty, if the output lies at `whole`.
    fn parts(&self, step: usize, axis: usize, whole: Place) -> Vec<(usize, Place)> {
        let (mut place, mut parts) = (whole, Vec::new());
        for (slot, &input) in self.draft.steps[step].reads.iter().enumerate() {
            parts.extend((self.draft[input].bytes() > 0).then_some((slot, place)));
            place.start += self.draft[input].shape[axis] * self.draft[whole.root].strides[axis];
        }
        parts
    }

    /// A tensor and its copies.
    fn holders(&self, input: usize) -> impl Iterator<Item = usize> {
        let doubles = self.doubles.get(&input).into_iter().flatten();
        std::iter::once(input).chain(doubles.map(|double| double.tensor))
    }

    /// The one of those that lies at `place`.
    fn holder(&self, input: usize, place: Place) -> Option<usize> {
        self.holders(input)
            .find(|&held| self.draft.tensors[held].view == Some(place))
    }

    /// Why a tensor cannot move to `place`.
    fn obstacle(&self, tensor: usize, place: Place) -> Option<String> {
        let (planned, own) = (&self.draft.tensors[tensor], &self.draft[tensor]);
        match (planned.role, planned.view) {
            (Role::Input, _) => Some("it is an input of the graph".into()),
            (Role::Output, _) => Some("it is an output of the graph".into()),
            (Role::Constant, _) => Some("it is a constant".into()),
            (_, Some(view)) => Some(format!(
                "it already lies inside `{}`",
                self.draft[view.root].name
            )),
            _ => {
                let moved = Placement {
                    strides: self.draft[place.root].strides.clone(),
                    ..own.clone()
                };
                // A reader that needs a copy in any case is no reason for another.
                let mut met = planned
                    .needs
                    .iter()
                    .filter(|need| strides::meets(own, 0, &need.strides));
                let broken =
                    met.find(|need| !strides::meets(&moved, place.start, &need.strides))?;
                let verb = if self.draft.steps[broken.step].writes.contains(&tensor) {
                    "write"
                } else {
                    "read"
                };
                let (user, Placement { strides, .. }) = (self.draft.describe(broken.step), moved);
                Some(format!(
                    "{user} cannot {verb} the strides {strides:?} from byte {}",
                    place.start
                ))
            }
        }
    }

    fn settle(&mut self, tensor: usize, place: Place) {
        let Placement {
            layout, strides, ..
        } = &self.draft[place.root];
        (self.draft[tensor].layout, self.draft[tensor].strides) = (layout.clone(), strides.clone());
        self.draft.tensors[tensor].view = Some(place);
    }
}
