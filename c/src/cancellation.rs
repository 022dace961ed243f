//! Ending a run early, from another thread.

use tensor_rewrite::Cancellation;

use crate::arguments::required;
use crate::error::{guard, trw_error};
use crate::owned::{free, handle};

/// A token that ends the runs of the optimizers which were given it. It stays cancelled.
pub struct trw_cancellation(pub(crate) Cancellation);

#[unsafe(no_mangle)]
pub extern "C" fn trw_cancellation_new(
    token: Option<&mut *mut trw_cancellation>,
) -> *mut trw_error {
    guard(|| {
        let token = required(token, "token")?;
        *token = handle(trw_cancellation(Cancellation::new()));
        Ok(())
    })
}

/// Asks the runs to end with `TRW_CODE_CANCELLED`, and does not wait for them.
#[unsafe(no_mangle)]
pub extern "C" fn trw_cancellation_cancel(token: Option<&trw_cancellation>) -> *mut trw_error {
    guard(|| {
        required(token, "token")?.0.cancel();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn trw_cancellation_free(token: Option<Box<trw_cancellation>>) {
    free(token);
}
