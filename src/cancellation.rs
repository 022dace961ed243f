//! Ending a run early, from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Error, ErrorKind, Result};

/// A token that ends the runs which were given it, or a clone of it.
///
/// Such a run fails with [`ErrorKind::Cancelled`], as soon as any operator that it is computing is
/// done. A token stays cancelled.
///
/// ```
/// use tensor_rewrite::{Cancellation, ErrorKind, Graph, Optimizer, RuleSet};
///
/// let rules = RuleSet::standard()?;
/// let graph = Graph::from_text("g.graph", "graph g(x: f32[2]) -> (y) { y = Relu(x); }", &rules)?;
/// let token = Cancellation::new();
/// let optimizer = Optimizer::new(&rules).cancellation(&token);
/// std::thread::spawn(move || token.cancel()).join().unwrap();
/// assert_eq!(optimizer.optimize(graph).unwrap_err().kind(), ErrorKind::Cancelled);
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks the runs to end, and does not wait for them. A signal handler may call it.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether this token or a clone has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.is_cancelled() {
            true => Err(Error::new("the run was cancelled").of_kind(ErrorKind::Cancelled)),
            false => Ok(()),
        }
    }

    /// The outcome of `work`, unless it may have been cut short. So the loops inside need only stop.
    pub(crate) fn guard<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        let outcome = work();
        self.check().and(outcome)
    }
}
