//! The C interface. `include/tensor_rewrite.h` is generated from it, doc comments and all, and the
//! opening of that header is the contract which the unsafe code here relies on.
//!
//! A pointer to one object arrives as an `Option` of a reference or a `Box`, so it needs no unsafe
//! code. Lists and strings come in through `arguments`, lent memory through `loan`, and whatever goes
//! out lives in `owned`.

// Each name is the one that C sees.
#![allow(non_camel_case_types)]
// The contract is the same for every function, and the header states it once.
#![allow(clippy::missing_safety_doc)]

// The header has its functions in this order.
mod string;

mod error;

mod rules;

mod graph;

mod builder;

mod optimizer;

mod report;

mod cancellation;

mod verify;

mod inspection;

mod plan;

mod arguments;
mod attribute;
mod loan;
mod owned;
mod tensor;
#[cfg(test)]
mod tests;
mod types;
mod walk;

use std::ffi::c_char;

/// The version of the library that is linked. `TRW_VERSION` is that of the header.
#[unsafe(no_mangle)]
pub extern "C" fn trw_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
