//! The lines of a target that have one first word, with those that withdraw them.

use std::cell::LazyCell;
use std::sync::Arc;

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Answers, Run, Skeleton};
use crate::egraph::View;
use crate::extract::Group;
use crate::ops::Op;
use crate::rules::WrittenLine;
use crate::rules::program::Program;
use crate::syntax::rules::Stance;

pub type LineNumbers = SmallVec<[usize; 2]>;

/// What stands for the number of a line, in the match of an operator that is lacked by name.
const BY_NAME: usize = usize::MAX;

/// In the order written, inherited ones first.
#[derive(Clone, Default)]
pub struct Lines {
    all: Vec<(Stance, Arc<Program>, WrittenLine)>,
    /// How many of them, all at the start, are built in.
    built_in: usize,
    /// The numbers of the lines whose root can match each operator that some line names.
    by_root: FxHashMap<Op, Vec<usize>>,
    /// Those whose root is `_`.
    wildcards: Vec<usize>,
}

impl Lines {
    pub fn push(&mut self, stance: Stance, line: Program, written: WrittenLine, is_built_in: bool) {
        self.built_in += usize::from(is_built_in);
        let (number, root) = (self.all.len(), &line.left.patterns()[0]);
        if root.is_wildcard() {
            let lists = self.by_root.values_mut().chain([&mut self.wildcards]);
            lists.for_each(|numbers| numbers.push(number));
        }
        for op in root.top_ops() {
            let numbers = self
                .by_root
                .entry(op)
                .or_insert_with(|| self.wildcards.clone());
            if numbers.last() != Some(&number) {
                numbers.push(number);
            }
        }
        self.all.push((stance, line.into(), written));
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn written(&self, line: usize) -> Option<&WrittenLine> {
        self.all.get(line).map(|(.., written)| written)
    }

    /// Whether a line of this stance may match a call of this operator, or of any.
    pub fn has(&self, stance: Stance, op: Option<&Op>) -> bool {
        let states = |&number: &usize| self.all[number].0 == stance;
        match op {
            Some(op) => self.numbers(Some(op)).iter().any(states),
            None => (0..self.count()).any(|number| states(&number)),
        }
    }

    fn numbers(&self, op: Option<&Op>) -> &[usize] {
        op.and_then(|op| self.by_root.get(op))
            .unwrap_or(&self.wildcards)
    }

    pub fn is_built_in(&self, line: usize) -> bool {
        line < self.built_in
    }

    /// The matches that end in a call, each with the number of its line. `alike` remembers which of
    /// the lines about one operator match.
    pub fn matches(
        &self,
        view: View,
        call: Id,
        alike: &Answers<LineNumbers>,
    ) -> Vec<(usize, Group)> {
        match view.op(call) {
            Some(_) => self.matches_beside(view, call, alike, None),
            None => Vec::new(),
        }
    }

    /// The same for any node. With `named`, the node is a match too, which the lines from that
    /// number on can withdraw.
    pub fn matches_beside(
        &self,
        view: View,
        call: Id,
        alike: &Answers<LineNumbers>,
        named: Option<usize>,
    ) -> Vec<(usize, Group)> {
        let mut found = Vec::from_iter(named.map(|_| (BY_NAME, Group::from_slice(&[call]))));
        let numbers = self.numbers(view.op(call).map(|(op, _)| op));
        let is_shallow = |number: usize| self.all[number].1.depth <= 1;
        let groups = |number: usize| {
            let line = &self.all[number].1;
            match Skeleton::new(view, None).fits_at(&line.left.patterns()[0], call) {
                true => Run::new(view, line).groups_at(call),
                false => Vec::new(),
            }
        };
        let shallow = LazyCell::new(|| {
            let holds = |&number: &usize| is_shallow(number) && !groups(number).is_empty();
            alike.at(view, call, || {
                numbers.iter().copied().filter(holds).collect()
            })
        });
        for &number in numbers {
            let groups = || match is_shallow(number) {
                true => Vec::from_iter(
                    shallow
                        .contains(&number)
                        .then(|| Group::from_slice(&[call])),
                ),
                false => groups(number),
            };
            match self.all[number].0 {
                Stance::States => found.extend(groups().into_iter().map(|group| (number, group))),
                Stance::Withdraws if found.is_empty() => {}
                Stance::Withdraws => {
                    for part in groups() {
                        found.retain(|(line, group)| {
                            *line == BY_NAME && Some(number) < named
                                || !part.iter().all(|call| group.contains(call))
                        });
                    }
                }
            }
        }
        found
    }
}
