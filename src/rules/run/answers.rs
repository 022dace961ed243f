//! Running the lines of a target, once for all the calls that are alike.

use std::cell::RefCell;

use egg::Id;
use rustc_hash::FxHashMap;

use crate::egraph::{CallKey, Dependence, View};

/// What some question has come to at calls, by their keys.
pub struct Answers<T>(RefCell<FxHashMap<CallKey, T>>);

impl<T> Default for Answers<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T: Clone> Answers<T> {
    pub fn at(&self, view: View, call: Id, work_out: impl FnOnce() -> T) -> T {
        let Some(key) = view.call_key(call) else {
            return work_out();
        };
        if let Some(known) = self.0.borrow().get(&key) {
            return known.clone();
        }
        let (answer, dependence) = view.tracing(work_out);
        if dependence <= Dependence::Call {
            self.0.borrow_mut().insert(key, answer.clone());
        }
        answer
    }
}
