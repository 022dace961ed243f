//! Memory that C lends.

use std::ffi::c_void;

use crate::arguments::list;
use crate::error::Outcome;

/// Lends the library the bytes of one call, so that it does not copy them. They need no alignment,
/// and must stay unchanged until they are released.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct trw_loan {
    /// Is called exactly once: when the last object that holds the bytes is freed, on the thread that
    /// frees it, or before the call returns if it fails or nothing holds them. It must not throw. It
    /// may be NULL, if the bytes outlive every object.
    release: Option<unsafe extern "C-unwind" fn(context: *mut c_void)>,
    context: *mut c_void,
}

/// A loan that ends when this is dropped. Take it before anything can fail.
pub struct Loan(trw_loan);

impl Loan {
    pub fn take(loan: Option<&trw_loan>) -> Option<Self> {
        loan.copied().map(Self)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(release) = self.0.release {
            // SAFETY: the lender gave the two together, and nothing reads the bytes any more.
            unsafe { release(self.0.context) }
        }
    }
}

/// C's bytes, in the form that a tensor or a graph can hold.
pub struct Foreign {
    bytes: *const [u8],
    _loan: Option<Loan>,
}

// SAFETY: the header tells the lender that any thread may read and release the bytes.
unsafe impl Send for Foreign {}

impl Foreign {
    /// # Safety
    ///
    /// As for [`list`], until the loan ends. Without a loan, drop this before the call returns.
    pub unsafe fn new(data: *const c_void, size: usize, loan: Option<Loan>) -> Outcome<Self> {
        // SAFETY: the caller's promise.
        let bytes = unsafe { list::<u8>(data.cast(), size, "data") }?;
        Ok(Self { bytes, _loan: loan })
    }
}

impl AsRef<[u8]> for Foreign {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the loan lasts as long as `self`.
        unsafe { &*self.bytes }
    }
}
