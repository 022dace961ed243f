//! Checking the pointers that C passes. `name` is always the parameter's, for the message.

use std::slice;

use crate::error::{Failure, Outcome};

/// A pointer that may not be null.
pub fn required<T>(pointer: Option<T>, name: &str) -> Outcome<T> {
    pointer.ok_or_else(|| Failure::argument(format!("`{name}` is null")))
}

/// Refuses a pointer and a count that cannot be a list. An empty list may start anywhere.
pub fn check_list<T>(start: *const T, count: usize, name: &str) -> Outcome<()> {
    let fault = match count {
        0 => return Ok(()),
        _ if start.is_null() => "is null, but its length is not 0",
        _ if !start.is_aligned() => "is not aligned",
        _ if count > isize::MAX as usize / size_of::<T>() => "is longer than memory",
        _ => return Ok(()),
    };
    Err(Failure::argument(format!("`{name}` {fault}")))
}

/// The `count` items at `start`.
///
/// # Safety
///
/// If [`check_list`] accepts them, they must be readable and unchanged for `'a`.
pub unsafe fn list<'a, T>(start: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    check_list(start, count, name)?;
    Ok(match count {
        0 => &[],
        // SAFETY: what was not just checked is the caller's promise.
        _ => unsafe { slice::from_raw_parts(start, count) },
    })
}

/// An extent, which other tools let be -1.
pub fn extent(extent: i64, name: &str) -> Outcome<usize> {
    usize::try_from(extent)
        .map_err(|_| Failure::argument(format!("an extent of `{name}` cannot be {extent}")))
}

/// A shape whose extents are all numbers.
pub fn fixed_shape(shape: &[i64], name: &str) -> Outcome<Vec<usize>> {
    shape.iter().map(|&own| extent(own, name)).collect()
}
