//! Errors, and the guard that turns a panic into one.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use tensor_rewrite::{Error, ErrorKind};

use crate::owned::{Storage, give, take_back};
use crate::string::trw_string;

/// What sort of failure an error is.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct trw_code(i32);

impl trw_code {
    /// None of the others.
    pub const OTHER: Self = trw_code(1);
    /// A file could not be read or written.
    pub const IO: Self = trw_code(2);
    /// A rule file has a mistake.
    pub const RULES: Self = trw_code(3);
    /// A model cannot be read or built.
    pub const MODEL: Self = trw_code(4);
    /// An argument or a setting is bad.
    pub const ARGUMENT: Self = trw_code(5);
    /// The target, the opset or the format lacks something.
    pub const UNSUPPORTED: Self = trw_code(6);
    /// Running a graph failed.
    pub const EVALUATION: Self = trw_code(7);
    /// Two graphs give different results.
    pub const MISMATCH: Self = trw_code(8);
    /// A `trw_cancellation` ended the run.
    pub const CANCELLED: Self = trw_code(9);
    /// A fault in the library: a Rust panic, which is also printed to stderr. Only free the objects
    /// that the call was given.
    pub const INTERNAL: Self = trw_code(10);

    fn of(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Io => Self::IO,
            ErrorKind::Rules => Self::RULES,
            ErrorKind::Model => Self::MODEL,
            ErrorKind::Argument => Self::ARGUMENT,
            ErrorKind::Unsupported => Self::UNSUPPORTED,
            ErrorKind::Evaluation => Self::EVALUATION,
            ErrorKind::Mismatch => Self::MISMATCH,
            ErrorKind::Cancelled => Self::CANCELLED,
            _ => Self::OTHER,
        }
    }
}

/// What went wrong, and where.
#[repr(C)]
pub struct trw_error {
    pub(crate) code: trw_code,
    /// What to show to a person: each mistake with its source line, as the command prints it.
    diagnostic: trw_string,
    /// The cause, in one line. This and the next four describe the first mistake.
    pub(crate) message: trw_string,
    /// A suggested fix, or empty.
    help: trw_string,
    /// The path or the name of the text that has the mistake, or empty.
    file: trw_string,
    /// Counted from 1, or 0 if the mistake is in no text.
    line: usize,
    column: usize,
    /// Each mistake by itself, with no list of its own. Only rule files can have more than one.
    mistakes: *const *const trw_error,
    mistake_count: usize,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_error_free(error: *mut trw_error) {
    // SAFETY: the errors that C owns come from `guard`.
    unsafe { take_back(error) }
}

impl trw_error {
    /// `None` if there are no mistakes.
    pub(crate) fn of_all(code: trw_code, all: &[Error], storage: &mut Storage) -> Option<Self> {
        let mistakes = Vec::from_iter(all.iter().map(|own| Self::of_one(code, own, storage)));
        let diagnostics = Vec::from_iter(all.iter().map(Error::to_string));
        let first = Self {
            ..*mistakes.first()?
        };
        Some(Self {
            diagnostic: storage.string(diagnostics.join("\n\n")),
            mistake_count: mistakes.len(),
            mistakes: storage.pointers(mistakes),
            ..first
        })
    }

    fn of_one(code: trw_code, mistake: &Error, storage: &mut Storage) -> Self {
        let position = mistake.position().map(|at| (at.file, at.line, at.column));
        let (file, line, column) = position.unwrap_or_default();
        Self {
            code,
            diagnostic: storage.string(mistake.to_string()),
            message: storage.string(mistake.message()),
            help: storage.string(mistake.help().unwrap_or_default()),
            file: storage.string(file),
            line,
            column,
            mistakes: ptr::null(),
            mistake_count: 0,
        }
    }
}

/// An error on its way to C.
pub struct Failure {
    code: trw_code,
    error: Error,
}

pub type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub fn argument(message: String) -> Self {
        Self {
            code: trw_code::ARGUMENT,
            error: Error::new(message),
        }
    }

    fn of_panic(payload: Box<dyn Any + Send>) -> Self {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or(payload.downcast_ref::<&str>().copied());
        Self {
            code: trw_code::INTERNAL,
            error: Error::new(format!("internal error: {}", cause.unwrap_or("a panic"))),
        }
    }

    fn give(self) -> *mut trw_error {
        let mistakes = Vec::from_iter(self.error.mistakes());
        give(|storage| {
            trw_error::of_all(self.code, &mistakes, storage).expect("an error has a mistake")
        })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = trw_code::of(error.kind());
        Self { code, error }
    }
}

/// Runs the body of a function, and gives what that function returns to C.
pub fn guard(body: impl FnOnce() -> Outcome<()>) -> *mut trw_error {
    let returned = || body().map_or_else(Failure::give, |()| ptr::null_mut());
    catch_unwind(AssertUnwindSafe(returned))
        .unwrap_or_else(|payload| Failure::of_panic(payload).give())
}

/// The same for a function that has no way to fail.
pub fn quietly(body: impl FnOnce()) {
    drop(catch_unwind(AssertUnwindSafe(body)));
}
