//! Signals are blocked and then taken one by one, so no handler is needed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

/// Those that ask a program to end.
pub const ENDING: [i32; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];

/// Lets Ctrl-C and its like end an export cleanly. Call it before any thread is started.
///
/// Those that come within `deaf_for` are dropped.
pub fn stop_on_interrupt(deaf_for: Duration) -> &'static AtomicBool {
    static STOP: AtomicBool = AtomicBool::new(false);
    let ending = SignalSet::of(ENDING.into_iter().filter(|&signal| !is_ignored(signal)));
    let (inherited_mask, start) = (ending.block(), Instant::now());
    let watcher = thread::Builder::new().spawn(move || {
        while ending.take(None).is_none() || start.elapsed() < deaf_for {}
        STOP.store(true, Relaxed);
    });
    if watcher.is_err() {
        inherited_mask.set_as_mask();
    }
    &STOP
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action nothing is changed.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    pub fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        // SAFETY: all zeros is the empty set, and `sigaddset` checks the number.
        unsafe {
            let mut set = mem::zeroed();
            signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
            Self(set)
        }
    }

    /// Returns the mask as it was.
    pub fn block(&self) -> Self {
        self.change_mask(libc::SIG_BLOCK)
    }

    pub fn set_as_mask(&self) {
        self.change_mask(libc::SIG_SETMASK);
    }

    fn change_mask(&self, how: i32) -> Self {
        let mut before = Self::of([]);
        // SAFETY: both sets are valid.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    /// Waits for one of these blocked signals. `None` after the timeout, or after a stop.
    pub fn take(&self, timeout: Option<Duration>) -> Option<i32> {
        let timeout = timeout.map(|timeout| libc::timespec {
            tv_sec: timeout.as_secs() as _,
            tv_nsec: timeout.subsec_nanos().into(),
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: the set is valid, and the other two pointers are valid or null.
        let signal = unsafe { libc::sigtimedwait(&self.0, ptr::null_mut(), timeout) };
        (signal > 0).then_some(signal)
    }
}
