//! Runs that Ctrl-C can end.
//!
//! Python acts on a signal only on its main thread, and only when asked. So the work is done on
//! another thread, while the caller's asks Python and makes the calls to a cost function.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};
use tensor_rewrite::{Cancellation, Node, Result};

use crate::costs;
use crate::error::exception;

/// How long a signal may go unnoticed.
const PATIENCE: Duration = Duration::from_millis(20);
/// As the command's for evaluating. Subgraphs and calls are run by recursion.
const STACK: usize = 16 << 20;

/// What the work knows of its caller.
#[derive(Clone)]
pub struct Caller {
    pub token: Cancellation,
    /// Weak, since the caller waits for the last sender to go.
    questions: Weak<Sender<Question>>,
}

struct Question {
    node: Node,
    usual: f64,
    answer: Sender<f64>,
}

impl Caller {
    /// What the caller's function says that a node costs. If it raises, the run is cancelled.
    pub fn cost(&self, node: &Node, usual: f64) -> f64 {
        self.ask(node, usual).unwrap_or_else(|| {
            self.token.cancel();
            usual
        })
    }

    fn ask(&self, node: &Node, usual: f64) -> Option<f64> {
        let questions = (self.questions.upgrade()).filter(|_| !self.token.is_cancelled())?;
        let (answer, answered) = mpsc::channel();
        let question = Question {
            node: node.clone(),
            usual,
            answer,
        };
        questions.send(question).ok()?;
        answered.recv().ok()
    }
}

/// How many threads the work can keep busy.
pub enum Threads {
    One,
    EachCore,
}

/// The outcome of `work`, unless a signal's handler or `cost` raises. Either way the work has ended.
///
/// The threads are the run's own, since a process that is forked later would lack those of a lasting pool.
pub fn interruptible<T: Send>(
    py: Python,
    threads: Threads,
    cost: Option<&Bound<PyAny>>,
    work: impl FnOnce(&Caller) -> Result<T> + Send,
) -> PyResult<T> {
    let (sender, mut questions) = mpsc::channel();
    let (sender, mut outcome) = (Arc::new(sender), None);
    let caller = Caller {
        token: Cancellation::new(),
        questions: Arc::downgrade(&sender),
    };
    let run = |pool: &ThreadPool| {
        pool.in_place_scope(|scope| {
            scope.spawn(|_| {
                outcome = Some(work(&caller));
                drop(sender);
            });
            serve(py, &mut questions, cost).inspect_err(|_| {
                caller.token.cancel();
                py.detach(move || questions.into_iter().for_each(drop));
            })
        })
    };
    let builder = ThreadPoolBuilder::new().stack_size(STACK);
    let builder = match threads {
        Threads::One => builder.num_threads(1),
        Threads::EachCore => builder,
    };
    builder
        .build_scoped(ThreadBuilder::run, run)
        .map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))??;
    outcome.expect("the scope has ended").map_err(exception)
}

/// Answers questions and runs the handlers of signals, until the work has ended.
fn serve(
    py: Python,
    questions: &mut Receiver<Question>,
    cost: Option<&Bound<PyAny>>,
) -> PyResult<()> {
    loop {
        let waiting = &mut *questions;
        match py.detach(move || waiting.recv_timeout(PATIENCE)) {
            Ok(Question {
                node,
                usual,
                answer,
            }) => {
                let cost = cost.map_or(Ok(usual), |cost| costs::call(cost, &node, usual))?;
                // The work waits for it.
                let _ = answer.send(cost);
            }
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
