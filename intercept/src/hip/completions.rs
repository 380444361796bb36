//! Keeps the destruction of a stream or graph from overtaking HIP's own completion handlers.
//!
//! Whenever it has a tracer callback, HIP 7 reads a command's stream, and its graph's kernel names,
//! after the program may have seen it complete. Untraced, it leaves both alone.

use crate::failure::guard;
use crate::hook::{Hooks, forward, hooks, is_success};
use crate::thread;
use crate::tracer::tracer;
use hsatrace_capture::catalog::StreamId;
use hsatrace_hsa::api::id::HSA_SIGNAL_LOAD_RELAXED;
use hsatrace_hsa::runtime::RUNTIME;
use parking_lot::{Condvar, Mutex};
use std::collections::BTreeMap;
use std::time::Duration;

/// HIP is about to wait for the stream's work itself, so this only ends a wait for a lost handler.
const FOR_A_STREAM: Duration = Duration::from_secs(5);
/// Those that are due can be held up by a callback of the program, which may be waiting for us.
const FOR_THOSE_DUE: Duration = Duration::from_millis(200);
/// A pause of the whole process, in which no handler can run, then uses up only a part of a wait.
const SLICES: u32 = 20;
const LESS_THAN: u32 = 2;

struct Pending {
    stream: Option<StreamId>,
    signal: u64,
    /// It is due once the signal is below this.
    limit: i64,
}

/// The handlers that have not returned for the last time, by number, and the last number.
#[derive(Default)]
pub struct Completions {
    pending: Mutex<(u64, BTreeMap<u64, Pending>)>,
    returned: Condvar,
}

impl Completions {
    #[cold]
    pub fn wait_for_stream(&self, stream: StreamId) {
        self.wait_for(FOR_A_STREAM, |pending| pending.stream == Some(stream));
        self.wait_for_those_due();
    }

    #[cold]
    pub fn wait_for_those_due(&self) {
        self.wait_for(FOR_THOSE_DUE, |&Pending { signal, limit, .. }| {
            // SAFETY: the runtime keeps a signal for as long as it has a handler.
            (unsafe { RUNTIME.call(HSA_SIGNAL_LOAD_RELAXED, [signal]) } as i64) < limit
        });
    }

    fn wait_for(&self, patience: Duration, is_awaited: impl Fn(&Pending) -> bool) {
        let mut pending = self.pending.lock();
        let awaited = pending.1.iter().filter(|(_, pending)| is_awaited(pending));
        let awaited = Vec::from_iter(awaited.map(|(&number, _)| number));
        let is_any_left =
            |(_, all): &mut (_, BTreeMap<_, _>)| awaited.iter().any(|it| all.contains_key(it));
        for _ in 0..SLICES {
            self.returned.wait_while_for(&mut pending, is_any_left, patience / SLICES);
        }
    }

    /// For when the runtime has dropped its handlers and freed their signals.
    pub fn forget(&self) {
        self.pending.lock().1.clear();
    }
}

struct Handler {
    run: unsafe extern "C-unwind" fn(i64, u64) -> bool,
    argument: u64,
    number: u64,
}

impl Drop for Handler {
    fn drop(&mut self) {
        if let Some(Completions { pending, returned }) = tracer().map(|it| &it.hip.completions) {
            pending.lock().1.remove(&self.number);
            returned.notify_all();
        }
    }
}

pub fn hooks() -> Hooks {
    hooks! { add_handler: HSA_AMD_SIGNAL_ASYNC_HANDLER; }
}

unsafe extern "C-unwind" fn add_handler<const ID: u16>(
    signal: u64,
    condition: u64,
    value: u64,
    run: Option<unsafe extern "C-unwind" fn(i64, u64) -> bool>,
    argument: u64,
) -> u64 {
    let wrap = || {
        let (run, stream) = (run?, thread::current()?.scope.stream()?);
        let (last, all) = &mut *tracer()?.hip.completions.pending.lock();
        *last += 1;
        let limit = if condition as u32 == LESS_THAN { value as i64 } else { i64::MIN };
        all.insert(*last, Pending { stream, signal, limit });
        Some(Box::into_raw(Box::new(Handler { run, argument, number: *last })))
    };
    // SAFETY: the program vouches for its arguments, and the runtime owns the handler if it takes it.
    unsafe {
        let Some(handler) = guard(wrap).flatten() else {
            return forward(
                ID,
                [signal, condition, value, run.map_or(0, |run| run as usize as u64), argument],
            );
        };
        let status =
            forward(ID, [signal, condition, value, relay as *const () as u64, handler as u64]);
        if !is_success(status) {
            drop(Box::from_raw(handler));
        }
        status
    }
}

unsafe extern "C-unwind" fn relay(value: i64, handler: *mut Handler) -> bool {
    // SAFETY: the runtime passes what `add_handler` gave it, and stops once we return false.
    unsafe {
        let goes_on = ((*handler).run)(value, (*handler).argument);
        if !goes_on {
            drop(Box::from_raw(handler));
        }
        goes_on
    }
}
