//! The thread that plays the GPUs. A doorbell is a plain store, so it has to poll: without pause
//! just after work, then ever more rarely.

use std::os::unix::thread::JoinHandleExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use parking_lot::MutexGuard;

use super::Hardware;
use super::clock::{Nanos, now};
use crate::{Errno, complain};

/// Short, since the program may be waiting for this very core.
const SPIN: Nanos = 15_000;
const SPIN_WHEN_PINNED: Nanos = 300_000;
const SHORTEST_SLEEP: Nanos = 20_000;
const LONGEST_SLEEP: Nanos = 1_000_000;

/// Returns the clock of its CPU time.
pub fn start(hardware: &'static Hardware, pin: Option<u32>) -> Result<libc::clockid_t, Errno> {
    let body = move || {
        let spin = if pin.is_some_and(pin_to) { SPIN_WHEN_PINNED } else { SPIN };
        ask_for_prompt_wake_ups();
        // Better than a program that waits for ever.
        let _ = catch_unwind(AssertUnwindSafe(|| run(hardware, spin)));
        std::process::abort()
    };
    // SAFETY: the sets are plain data that these calls fill, and the thread never ends.
    unsafe {
        // The thread inherits the mask, so it never takes a signal that is meant for the program.
        let (mut all, mut previous) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        let thread = std::thread::Builder::new().name("simulated-gpu".into()).spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());

        let mut clock = 0;
        libc::pthread_getcpuclockid(thread.or(Err(libc::ENOMEM))?.into_pthread_t(), &mut clock);
        Ok(clock)
    }
}

fn run(hardware: &Hardware, spin: Nanos) {
    let mut state = hardware.lock();
    let mut idle_since = None;
    loop {
        state.round();
        if state.context.busy {
            idle_since = None;
        } else if state.queues.is_empty() {
            hardware.queue_created.wait(&mut state);
            idle_since = None;
        } else {
            std::hint::spin_loop();
            let now = now();
            let idle = now - *idle_since.get_or_insert(now);
            let until_due = state.context.due.saturating_sub(now);
            if idle > spin && until_due > spin {
                let sleep =
                    (idle / 2).clamp(SHORTEST_SLEEP, LONGEST_SLEEP).min(until_due - spin / 2);
                let sleep = Duration::from_nanos(sleep);
                if !hardware.queue_created.wait_for(&mut state, sleep).timed_out() {
                    idle_since = None;
                }
            }
        }
        MutexGuard::bump(&mut state);
    }
}

fn pin_to(cpu: u32) -> bool {
    // SAFETY: the set is plain data, with room for every CPU that the option accepts.
    let pinned = unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu as usize, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set) == 0
    };
    if !pinned {
        complain(format_args!("cannot pin to CPU {cpu}: {}", std::io::Error::last_os_error()));
    }
    pinned
}

/// ROCr spins while it waits. With a short time slice we take the core from it on waking, where
/// the kernel supports that (Linux 6.12).
fn ask_for_prompt_wake_ups() {
    // SAFETY: both calls affect only this thread, and `attributes` is plain data of the size given.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1_000 as libc::c_ulong);
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(
            libc::SYS_sched_getattr,
            0,
            &mut attributes,
            size_of::<libc::sched_attr>(),
            0,
        ) == 0
        {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
        }
    }
}
