//! Layers repeat, so a match takes over the outcome of an earlier one that bound the same facts.

use std::rc::Rc;

use egg::Id;
use smallvec::{SmallVec, smallvec};

use super::search::{Replacements, Root};
use super::{ExprValue, Run};
use crate::egraph::{Dependence, Head, Term, View};
use crate::rules::program::Left;
use crate::saturate::Instance;

/// A match that binds more values than this is worked out anew.
const MOST_VALUES: usize = 48;

/// A rule and what a match binds, with each class as its fact and the place where it first occurs.
struct Key<'g> {
    view: View<'g>,
    words: SmallVec<[u32; 64]>,
    classes: SmallVec<[Id; 8]>,
    values: usize,
}

/// Comes before each value in a key.
#[derive(Clone, Copy)]
enum Tag {
    Unbound,
    Absent,
    Class,
    Int,
    List,
    Rest,
    Op,
}

impl Key<'_> {
    fn push(&mut self, tag: Tag, words: &[u32]) -> Option<()> {
        self.words.push(tag as u32);
        self.words.extend_from_slice(words);
        self.values += 1;
        (self.values <= MOST_VALUES).then_some(())
    }

    fn class(&mut self, class: Id) -> Option<()> {
        let class = self.view.find(class);
        let known = self.classes.iter().position(|&own| own == class);
        let position = known.unwrap_or(self.classes.len()) as u32;
        self.classes.extend(known.is_none().then_some(class));
        self.push(Tag::Class, &[position, self.view.fact_key(class)])
    }

    fn value(&mut self, value: &ExprValue) -> Option<()> {
        let view = self.view;
        match value {
            ExprValue::Absent => self.push(Tag::Absent, &[]),
            ExprValue::Tensor(Term::Class(class)) => self.class(*class),
            ExprValue::Int(dim) => {
                self.push(Tag::Int, &bytemuck::cast::<_, [u32; 2]>(dim.as_i64()?))
            }
            ExprValue::Op(op) => self.push(Tag::Op, &[view.op_key(op)]),
            ExprValue::List(items) => {
                (items.len() < MOST_VALUES).then_some(())?;
                self.push(Tag::List, &[items.len() as u32])?;
                items.iter().try_for_each(|item| self.value(item))
            }
            // Whether a slot holds its default can depend on all the others.
            &ExprValue::Rest(node, mentioned) => {
                let [low, high] = bytemuck::cast(mentioned);
                self.push(Tag::Rest, &[view.op_key(view.op(node)?.0), low, high])?;
                view.list(node)
                    .iter()
                    .try_for_each(|&child| match view.node(child).head {
                        Head::Absent => self.push(Tag::Absent, &[]),
                        Head::List => {
                            self.push(Tag::List, &[view.list(child).len() as u32])?;
                            view.list(child)
                                .iter()
                                .try_for_each(|&member| self.class(member))
                        }
                        _ => self.class(child),
                    })
            }
            _ => None,
        }
    }
}

impl<'a> Run<'a> {
    /// What `work_out` gives for the current match.
    pub(super) fn reusing(
        &mut self,
        roots: &[Root],
        work_out: impl FnOnce(&mut Self) -> Vec<Replacements>,
    ) -> Vec<Replacements> {
        let (view, Some((state, key))) = (self.view, self.state.zip(self.key(roots))) else {
            return work_out(self);
        };
        let known = state.instances.borrow().get(&key.words[..]).cloned();
        if let Some(instance) = known {
            let moved = |old: Id| {
                let position = instance
                    .classes
                    .iter()
                    .position(|&own| view.find(own) == view.find(old));
                position.map_or(old, |position| key.classes[position])
            };
            let replacements = |terms: &SmallVec<[Term; 1]>| {
                let read = roots
                    .iter()
                    .filter_map(|&(class, node)| Some((class?, node)));
                let pairs = read.zip(Term::moved(terms, &moved));
                pairs
                    .map(|((class, node), term)| (class, node, term))
                    .collect()
            };
            // Once two of its classes have merged, it no longer shows which was meant.
            if instance.right_sides.is_empty() || are_distinct(view, &instance.classes) {
                return instance.right_sides.iter().map(replacements).collect();
            }
        }
        let (found, dependence) = view.tracing(|| work_out(self));
        if dependence == Dependence::Facts && self.fuel > 0 {
            let terms = |one: &Replacements| one.iter().map(|(.., term)| term.clone()).collect();
            let instance = Instance {
                classes: key.classes,
                right_sides: found.iter().map(terms).collect(),
            };
            (state.instances.borrow_mut()).insert(key.words[..].into(), Rc::new(instance));
        }
        found
    }

    fn key(&self, roots: &[Root]) -> Option<Key<'a>> {
        // Clauses choose and order siblings.
        let filter = (self.filter).filter(|_| !matches!(self.program.left, Left::Siblings(..)))?;
        let mut key = Key {
            view: self.view,
            words: smallvec![filter.rule, filter.is_reverse.into(), roots.len() as u32],
            classes: SmallVec::new(),
            values: 0,
        };
        for (class, _) in roots {
            match class {
                Some(class) => key.class(*class)?,
                None => key.push(Tag::Absent, &[])?,
            }
        }
        let variables = &self.program.variables[..self.program.bound_by_left];
        for (variable, value) in variables.iter().zip(&self.values) {
            match value {
                // Nothing reads a named pattern's own variables once it has matched.
                Some(value) if variable.name.is_empty() && !matches!(value, ExprValue::Op(_)) => {}
                Some(value) => key.value(value)?,
                None => key.push(Tag::Unbound, &[])?,
            }
        }
        Some(key)
    }
}

fn are_distinct(view: View, classes: &[Id]) -> bool {
    let found: SmallVec<[_; 8]> = classes.iter().map(|&class| view.find(class)).collect();
    found[..] == *classes || (1..found.len()).all(|end| !found[..end].contains(&found[end]))
}
