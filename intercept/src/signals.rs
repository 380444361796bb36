//! The hooks through which the program looks at, changes and destroys signals.
//!
//! Before it learns that a signal completed, the finished work of that queue must be in the capture.

use crate::failure::guard;
use crate::hook::{Hooks, array, forward, hooks, is_success};
use crate::thread;
use crate::tracer::{Tracer, tracer};
use hsatrace_hsa::signal::Signal;
use std::time::{Duration, Instant};

/// The runtime spins about as long before it sleeps. After that the collector forwards the completion.
const SPIN: Duration = Duration::from_micros(200);

pub fn hooks() -> Hooks {
    hooks! {
        store: HSA_SIGNAL_STORE_RELAXED HSA_SIGNAL_STORE_SCRELEASE
            HSA_SIGNAL_SILENT_STORE_RELAXED HSA_SIGNAL_SILENT_STORE_SCRELEASE;
        load: HSA_SIGNAL_LOAD_RELAXED HSA_SIGNAL_LOAD_SCACQUIRE;
        wait: HSA_SIGNAL_WAIT_RELAXED HSA_SIGNAL_WAIT_SCACQUIRE;
        wait_for_several: HSA_AMD_SIGNAL_WAIT_ANY HSA_AMD_SIGNAL_WAIT_ALL;
        wait_for_group: HSA_SIGNAL_GROUP_WAIT_ANY_RELAXED HSA_SIGNAL_GROUP_WAIT_ANY_SCACQUIRE;
        destroy: HSA_SIGNAL_DESTROY;
    }
}

#[inline(always)]
fn watcher(signal: u64) -> Option<&'static Tracer> {
    tracer().filter(|tracer| tracer.collector.may_watch(signal))
}

/// Returns whether the signal still depends on completions being forwarded.
#[inline(always)]
fn catch_up(signal: u64) -> bool {
    #[inline(never)]
    fn watched(tracer: &Tracer, signal: u64) -> bool {
        let is_reentered = thread::current().is_some_and(|thread| thread.is_submitting.get());
        !is_reentered && guard(|| tracer.collector.catch_up(signal)) == Some(true)
    }
    watcher(signal).is_some_and(|tracer| watched(tracer, signal))
}

unsafe extern "C-unwind" fn store<const ID: u16>(signal: u64, value: u64) -> u64 {
    if let Some(tracer) = tracer()
        && let Some(queue) = tracer.queues.by_doorbell(signal)
    {
        if queue.ring(value, tracer) {
            return 0;
        }
    } else {
        catch_up(signal);
    }
    // SAFETY: the program vouches for its arguments.
    unsafe { forward(ID, [signal, value]) }
}

unsafe extern "C-unwind" fn load<const ID: u16>(signal: u64) -> u64 {
    // SAFETY: the program vouches for its arguments.
    let value = unsafe { forward(ID, [signal]) };
    catch_up(signal);
    value
}

fn holds(condition: u64, value: i64, compared: i64) -> bool {
    match condition as u32 {
        0 => value == compared,
        1 => value != compared,
        2 => value < compared,
        _ => value >= compared,
    }
}

/// Forwards the completions that the thread is about to wait for, which spares it a wake-up.
#[inline(never)]
fn spin_on_swapped(signal: Signal, condition: u64, compared: i64, timeout_ns: u64) {
    let until = Instant::now() + SPIN.min(Duration::from_nanos(timeout_ns));
    while !holds(condition, signal.value(), compared)
        && catch_up(signal.handle())
        && Instant::now() < until
    {
        std::hint::spin_loop();
    }
}

unsafe extern "C-unwind" fn wait<const ID: u16>(
    signal: u64,
    condition: u64,
    compared: u64,
    timeout: u64,
    hint: u64,
) -> u64 {
    let thread = thread::current().inspect(|thread| thread.awaited.set(signal));
    // SAFETY: the program vouches for its arguments.
    let value = unsafe {
        if watcher(signal).is_some_and(|tracer| tracer.collector.is_swapped(signal))
            && let Some(signal) = Signal::from_handle(signal)
        {
            spin_on_swapped(signal, condition, compared as i64, timeout);
        }
        forward(ID, [signal, condition, compared, timeout, hint])
    };
    thread.inspect(|thread| thread.awaited.set(0));
    catch_up(signal);
    value
}

unsafe extern "C-unwind" fn wait_for_several<const ID: u16>(
    count: u64,
    signals: u64,
    conditions: u64,
    compared: u64,
    timeout: u64,
    hint: u64,
    satisfying: u64,
) -> u64 {
    // SAFETY: the program vouches for its arguments.
    unsafe {
        let result = forward(ID, [count, signals, conditions, compared, timeout, hint, satisfying]);
        array(signals, count).iter().for_each(|&signal| _ = catch_up(signal));
        result
    }
}

unsafe extern "C-unwind" fn wait_for_group<const ID: u16>(
    group: u64,
    conditions: u64,
    compared: u64,
    hint: u64,
    satisfying: u64,
    value: u64,
) -> u64 {
    // SAFETY: the program vouches for its arguments, and on success `satisfying` holds a signal.
    unsafe {
        let status = forward(ID, [group, conditions, compared, hint, satisfying, value]);
        if is_success(status) {
            catch_up(*(satisfying as *const u64));
        }
        status
    }
}

unsafe extern "C-unwind" fn destroy<const ID: u16>(signal: u64) -> u64 {
    catch_up(signal);
    if let Some(tracer) = watcher(signal) {
        guard(|| tracer.collector.forget(signal));
    }
    // SAFETY: the program vouches for its arguments.
    unsafe { forward(ID, [signal]) }
}
