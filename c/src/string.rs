//! Strings and bytes.

use std::ffi::{CStr, c_char};
use std::path::Path;

use serde::Serialize;
use tensor_rewrite::Error;

use crate::arguments::list;
use crate::error::{Failure, Outcome};
use crate::owned::{give, take_back};

/// Text with its length in bytes, since a name in a model may hold a NUL.
///
/// It is UTF-8, but for paths on Unix and the strings in attributes and tensors. In the library's
/// strings `data` is never NULL, and a NUL follows the last byte. Yours need no NUL.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct trw_string {
    data: *const c_char,
    size: usize,
}

/// Bytes that are yours.
#[repr(C)]
pub struct trw_bytes {
    /// A NUL follows the last, so text can be printed as it is.
    data: *const c_char,
    size: usize,
}

/// A C string as a `trw_string`, which points into it. NULL is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_str(text: *const c_char) -> trw_string {
    if text.is_null() {
        return trw_string::EMPTY;
    }
    // SAFETY: a C string ends with a NUL.
    trw_string::new(text, unsafe { CStr::from_ptr(text) }.count_bytes())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn trw_bytes_free(bytes: *mut trw_bytes) {
    // SAFETY: only `trw_bytes::give` makes these.
    unsafe { take_back(bytes) }
}

impl trw_string {
    /// cbindgen:ignore
    pub(crate) const EMPTY: Self = Self::new(c"".as_ptr(), 0);

    /// Only for C to read: nothing here ties it to the memory at `data`.
    pub(crate) const fn new(data: *const c_char, size: usize) -> Self {
        Self { data, size }
    }

    /// The bytes of an argument.
    pub(crate) fn bytes(&self, name: &str) -> Outcome<&[u8]> {
        // SAFETY: an argument points to `size` bytes until its call returns.
        unsafe { list(self.data.cast(), self.size, name) }
    }

    pub(crate) fn text(&self, name: &str) -> Outcome<&str> {
        str::from_utf8(self.bytes(name)?)
            .map_err(|error| Failure::argument(format!("`{name}` is not UTF-8: {error}")))
    }

    /// `None` if it is empty.
    pub(crate) fn optional_text(&self, name: &str) -> Outcome<Option<&str>> {
        Ok(Some(self.text(name)?).filter(|text| !text.is_empty()))
    }

    pub(crate) fn path(&self, name: &str) -> Outcome<&Path> {
        if self.bytes(name)?.contains(&0) {
            return Err(Failure::argument(format!("`{name}` holds a NUL")));
        }
        #[cfg(unix)]
        let path: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(self.bytes(name)?);
        #[cfg(not(unix))]
        let path = self.text(name)?;
        Ok(Path::new(path))
    }
}

impl trw_bytes {
    pub(crate) fn give(bytes: impl Into<Vec<u8>>) -> *mut Self {
        let mut bytes = bytes.into();
        let size = bytes.len();
        bytes.reserve_exact(1);
        bytes.push(0);
        give(|storage| Self {
            data: storage.list(bytes).cast(),
            size,
        })
    }
}

pub fn json(value: &impl Serialize) -> Outcome<String> {
    Ok(serde_json::to_string(value).map_err(|error| Error::new(error.to_string()))?)
}
