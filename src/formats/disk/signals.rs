//! Holding back the signals that would end the process, for as long as it has temporary files.
//!
//! This crate is also a library, so it touches only signals that nobody handles or ignores, and puts
//! them back afterwards. Crates for signals keep their handlers for good.

use std::io;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, PoisonError};

/// The signal that has come, or 0.
static PENDING: AtomicI32 = AtomicI32::new(0);
/// How many reprieves there are, on all threads.
static REPRIEVES: Mutex<usize> = Mutex::new(0);

/// While there is one, a fatal signal only makes [`check`] fail. It takes effect when the last is dropped.
pub struct Reprieve(());

impl Reprieve {
    pub fn begin() -> Self {
        let mut count = REPRIEVES.lock().unwrap_or_else(PoisonError::into_inner);
        *count += 1;
        #[cfg(unix)]
        if *count == 1 {
            unix::replace(libc::SIG_DFL, unix::handler());
        }
        Self(())
    }
}

impl Drop for Reprieve {
    fn drop(&mut self) {
        let mut count = REPRIEVES.lock().unwrap_or_else(PoisonError::into_inner);
        *count -= 1;
        #[cfg(unix)]
        if *count == 0 {
            unix::replace(unix::handler(), libc::SIG_DFL);
            unix::send_pending();
        }
    }
}

/// Fails if the process is to end.
pub fn check() -> io::Result<()> {
    match PENDING.load(Ordering::SeqCst) {
        0 => Ok(()),
        _ => Err(io::Error::other("a signal interrupted it")),
    }
}

#[cfg(unix)]
mod unix {
    use std::ptr::{null, null_mut};

    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ, c_int, sighandler_t};

    use super::{Ordering, PENDING};

    /// A static, so that the function has one address.
    static NOTE: extern "C" fn(c_int) = note;

    extern "C" fn note(signal: c_int) {
        PENDING.store(signal, Ordering::SeqCst);
    }

    pub fn handler() -> sighandler_t {
        NOTE as sighandler_t
    }

    /// Gives the `new` handler to each signal that has the `old` one.
    pub fn replace(old: sighandler_t, new: sighandler_t) {
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ] {
            // SAFETY: zeros are a valid action, the pointers are to a live one or null, and the
            // handler does nothing but store to an atomic.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                if libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == old {
                    (action.sa_sigaction, action.sa_flags) = (new, libc::SA_RESTART);
                    libc::sigaction(signal, &action, null_mut());
                }
            }
        }
    }

    pub fn send_pending() {
        let signal = PENDING.swap(0, Ordering::SeqCst);
        if signal != 0 {
            // SAFETY: neither call touches memory.
            unsafe { libc::kill(libc::getpid(), signal) };
        }
    }

    #[test]
    fn a_signal_that_the_host_has_taken_is_left_alone_and_any_other_is_put_back() {
        let current = |signal| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action);
            action.sa_sigaction
        };
        // No other test may begin or end a reprieve meanwhile.
        let reprieves = super::REPRIEVES.lock().unwrap();
        let before = [(SIGHUP, libc::SIG_IGN), (SIGTERM, libc::SIG_DFL)]
            .map(|(signal, handler)| (signal, unsafe { libc::signal(signal, handler) }));
        replace(libc::SIG_DFL, handler());
        let during = [SIGHUP, SIGTERM].map(current);
        replace(handler(), libc::SIG_DFL);
        let after = [SIGHUP, SIGTERM].map(current);
        for (signal, handler) in before {
            unsafe { libc::signal(signal, handler) };
        }
        drop(reprieves);
        assert_eq!(during, [libc::SIG_IGN, handler()]);
        assert_eq!(after, [libc::SIG_IGN, libc::SIG_DFL]);
    }
}
