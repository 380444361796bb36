//! The entry points for copies and fills.

mod batch;
mod follow;
mod owners;

pub use owners::{Frees, OwnerCache};

use crate::failure::guard;
use crate::hook::{Hooks, array, forward, hooks};
use crate::tracer::tracer;
use batch::batch;
use follow::{End, Followed, Request};
use hsatrace_capture::event::CopyKind;
use hsatrace_config::Settings;
use hsatrace_hsa::api::{FunctionId, id};
use hsatrace_hsa::runtime::{RUNTIME, SUCCESS};

const HSA_AMD_MEMORY_ASYNC_BATCH_COPY: FunctionId = FunctionId(256 + 78);

pub fn hooks() -> Hooks {
    hooks! {
        linear: HSA_AMD_MEMORY_ASYNC_COPY;
        on_engine: HSA_AMD_MEMORY_ASYNC_COPY_ON_ENGINE;
        rectangle: HSA_AMD_MEMORY_ASYNC_COPY_RECT;
        batch: HSA_AMD_MEMORY_ASYNC_BATCH_COPY;
        synchronous: HSA_MEMORY_COPY;
        fill: HSA_AMD_MEMORY_FILL;
        set_timing: HSA_AMD_PROFILING_ASYNC_COPY_ENABLE;
        get_times: HSA_AMD_PROFILING_GET_ASYNC_COPY_TIME;
    }
}

fn needs_timing(settings: &Settings) -> bool {
    settings.trace.copy && settings.copy_times
}

pub fn enable_timing(settings: &Settings) {
    if needs_timing(settings) {
        // SAFETY: the argument is a plain flag.
        unsafe { RUNTIME.succeeds(id::HSA_AMD_PROFILING_ASYNC_COPY_ENABLE, [1]) };
    }
}

/// The flag is process-wide, and HIP and roctracer switch it off when they do not need it.
unsafe extern "C-unwind" fn set_timing<const ID: u16>(enable: u64) -> u64 {
    let is_needed = tracer().is_some_and(|tracer| needs_timing(&tracer.settings));
    // SAFETY: the argument is a plain flag.
    unsafe { forward(ID, [if is_needed { 1 } else { enable }]) }
}

unsafe extern "C-unwind" fn get_times<const ID: u16>(signal: u64, place: u64) -> u64 {
    let forwarded = || {
        let tracer = tracer().filter(|tracer| place != 0 && tracer.collector.may_watch(signal))?;
        let copy = tracer.collector.forwarded_copy(signal)?;
        let agent = tracer.agents.get(copy.agent)?;
        let convert = |ticks| {
            if agent.is_gpu() {
                // SAFETY: the agent's handle is valid while a signal is.
                unsafe { RUNTIME.system_time(agent.handle(), ticks) }
            } else {
                Some(ticks)
            }
        };
        // The end first, as the runtime does, so that both are on one line.
        let end = convert(copy.stamps.end)?;
        Some([convert(copy.stamps.start)?, end])
    };
    // SAFETY: the program vouches for its arguments.
    unsafe {
        let Some(times) = guard(forwarded).flatten() else { return forward(ID, [signal, place]) };
        (place as *mut [u64; 2]).write(times);
    }
    SUCCESS.into()
}

/// # Safety
/// `args` are valid for the function, and the one at `signal` is its completion signal.
unsafe fn asynchronous<const N: usize>(
    id: u16,
    mut args: [u64; N],
    signal: usize,
    request: Request,
) -> u64 {
    // SAFETY: the caller vouches for the arguments, and a pooled signal is as good as the program's.
    unsafe {
        let Some(followed) = Followed::begin(&[request], args[signal]) else {
            return forward(id, args);
        };
        args[signal] = followed.signal;
        let status = forward(id, args);
        followed.end(status);
        status
    }
}

fn linear_request(kind: CopyKind, args: &[u64]) -> Request {
    let (destination, source) =
        (End { address: args[0], agent: args[1] }, End { address: args[2], agent: args[3] });
    Request { kind, source, destination, bytes: args[4], is_reversible: true }
}

unsafe extern "C-unwind" fn linear<const ID: u16>(
    to: u64,
    to_agent: u64,
    from: u64,
    from_agent: u64,
    bytes: u64,
    waits: u64,
    wait_on: u64,
    signal: u64,
) -> u64 {
    let args = [to, to_agent, from, from_agent, bytes, waits, wait_on, signal];
    // SAFETY: the program vouches for its arguments.
    unsafe { asynchronous(ID, args, 7, linear_request(CopyKind::Async, &args)) }
}

unsafe extern "C-unwind" fn on_engine<const ID: u16>(
    to: u64,
    to_agent: u64,
    from: u64,
    from_agent: u64,
    bytes: u64,
    waits: u64,
    wait_on: u64,
    signal: u64,
    engine: u64,
    force_sdma: u64,
) -> u64 {
    let args = [to, to_agent, from, from_agent, bytes, waits, wait_on, signal, engine, force_sdma];
    // SAFETY: the program vouches for its arguments.
    unsafe { asynchronous(ID, args, 7, linear_request(CopyKind::OnEngine, &args)) }
}

/// The first byte of a rectangle, or 0 if the program passed a null pointer.
///
/// # Safety
/// Each is null, or an `hsa_pitched_ptr_t` and an `hsa_dim3_t`.
unsafe fn corner(pitched: u64, offset: u64) -> u64 {
    // SAFETY: the caller vouches for both.
    match unsafe { (array::<u64>(pitched, 3), array::<u32>(offset, 3)) } {
        (&[base, pitch, slice], &[x, y, z]) => [(1, x), (pitch, y), (slice, z)]
            .into_iter()
            .fold(base, |sum, (step, count)| sum.wrapping_add(step.wrapping_mul(count.into()))),
        _ => 0,
    }
}

unsafe extern "C-unwind" fn rectangle<const ID: u16>(
    to: u64,
    to_offset: u64,
    from: u64,
    from_offset: u64,
    range: u64,
    agent: u64,
    direction: u64,
    waits: u64,
    wait_on: u64,
    signal: u64,
) -> u64 {
    const FROM_HOST: u32 = 1;
    const TO_HOST: u32 = 2;
    let agent_unless = |host_direction| if direction as u32 == host_direction { 0 } else { agent };
    let args = [to, to_offset, from, from_offset, range, agent, direction, waits, wait_on, signal];
    // SAFETY: the program vouches for its arguments.
    unsafe {
        let sides = array::<u32>(range, 3).iter().map(|&side| u64::from(side));
        let request = Request {
            kind: CopyKind::Rect,
            source: End { address: corner(from, from_offset), agent: agent_unless(FROM_HOST) },
            destination: End { address: corner(to, to_offset), agent: agent_unless(TO_HOST) },
            bytes: sides.reduce(u64::saturating_mul).unwrap_or(0),
            is_reversible: false,
        };
        asynchronous(ID, args, 9, request)
    }
}

unsafe extern "C-unwind" fn synchronous<const ID: u16>(to: u64, from: u64, bytes: u64) -> u64 {
    let request = linear_request(CopyKind::Sync, &[to, 0, from, 0, bytes]);
    // SAFETY: the program vouches for its arguments.
    follow::on_host(request, || unsafe { forward(ID, [to, from, bytes]) })
}

unsafe extern "C-unwind" fn fill<const ID: u16>(to: u64, value: u64, words: u64) -> u64 {
    let request = linear_request(CopyKind::Fill, &[to, 0, to, 0, words.saturating_mul(4)]);
    // SAFETY: the program vouches for its arguments.
    follow::on_host(request, || unsafe { forward(ID, [to, value, words]) })
}
