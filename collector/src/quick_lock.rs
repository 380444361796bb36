//! A lock for short holds, whose release is a plain store.
//!
//! A lock that can wake sleepers needs a locked instruction to release, and after a doorbell or a
//! record that would wait for every store before it. Waiters here poll instead, ever more slowly.

use parking_lot::lock_api::{self, GuardNoSend, RawMutex};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

const SPINS: u32 = 64;
const YIELDS: u32 = 16;
/// Yielding is not enough when the holder has a lower priority.
const NAP: Duration = Duration::from_micros(20);

pub type QuickLock<T> = lock_api::Mutex<Flag, T>;
pub type QuickGuard<'a, T> = lock_api::MutexGuard<'a, Flag, T>;

pub struct Flag(AtomicBool);

impl Flag {
    #[cold]
    fn wait(&self) {
        let mut turn = 0u32;
        while self.0.load(Relaxed) || self.0.swap(true, Acquire) {
            match turn.checked_sub(SPINS) {
                None => std::hint::spin_loop(),
                Some(..YIELDS) => std::thread::yield_now(),
                Some(_) => std::thread::sleep(NAP),
            }
            turn = turn.saturating_add(1);
        }
    }
}

// SAFETY: only one caller at a time turns the flag from false to true.
unsafe impl RawMutex for Flag {
    const INIT: Self = Self(AtomicBool::new(false));
    type Guard = GuardNoSend;

    #[inline(always)]
    fn lock(&self) -> GuardNoSend {
        if self.0.swap(true, Acquire) {
            self.wait();
        }
        GuardNoSend::default()
    }

    fn try_lock(&self) -> Option<GuardNoSend> {
        (!self.0.swap(true, Acquire)).then(GuardNoSend::default)
    }

    #[inline(always)]
    unsafe fn unlock(&self, _: GuardNoSend) {
        self.0.store(false, Release);
    }

    fn is_locked(&self) -> bool {
        self.0.load(Relaxed)
    }
}
