//! The `avoids`, `fuses` or `keeps` lines of a target, with those that withdraw them.

use std::sync::Arc;

use egg::Id;
use rustc_hash::FxHashMap;

use super::Run;
use crate::egraph::View;
use crate::extract::Group;
use crate::ops::Op;
use crate::rules::program::Program;
use crate::syntax::rules::Stance;

/// In the order written, inherited ones first.
#[derive(Clone, Default)]
pub struct Lines {
    all: Vec<(Stance, Arc<Program>)>,
    /// How many of them, all at the start, are built in.
    built_in: usize,
    /// The numbers of the lines whose root can match each operator that some line names.
    by_root: FxHashMap<Op, Vec<usize>>,
    /// Those whose root is `_`.
    wildcards: Vec<usize>,
}

impl Lines {
    pub fn push(&mut self, stance: Stance, line: Program, is_built_in: bool) {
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
        self.all.push((stance, line.into()));
    }

    pub fn is_built_in(&self, line: usize) -> bool {
        line < self.built_in
    }

    /// The matches that end in a call, each with the number of its line.
    pub fn matches(&self, view: View, call: Id) -> Vec<(usize, Group)> {
        let mut found = Vec::<(usize, Group)>::new();
        let Some((op, _)) = view.op(call) else {
            return found;
        };
        for &number in self.by_root.get(op).unwrap_or(&self.wildcards) {
            let (stance, line) = &self.all[number];
            let groups = || Run::new(view, line).groups_at(call);
            match stance {
                Stance::States => found.extend(groups().into_iter().map(|group| (number, group))),
                Stance::Withdraws if found.is_empty() => {}
                Stance::Withdraws => {
                    for part in groups() {
                        found.retain(|(_, group)| !part.iter().all(|call| group.contains(call)));
                    }
                }
            }
        }
        found
    }
}
