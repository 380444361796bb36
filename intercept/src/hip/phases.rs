//! What happens as a HIP call begins and ends.

use super::Hip;
use crate::context::{Purpose, Visit};
use crate::failure::guard;
use crate::hook::array;
use crate::thread::{self, Thread};
use crate::tracer::{Tracer, tracer};
use hsatrace_capture::catalog::StreamId;
use hsatrace_capture::event::Task;
use hsatrace_hsa::api::hip::{Call, Frame, Phase, Place, Role, numbered};

/// In place of HIP's number for a call: the code reads its description as it runs.
const ANY: u32 = 0;

/// The two phases of a call. The calls around each launch have their description compiled in.
pub fn of(operation: u32, is_wanted: bool) -> [Phase; 2] {
    const POP_CONFIGURATION: u32 = 1;
    const PUSH_CONFIGURATION: u32 = 2;
    const EXT_MODULE_LAUNCH: u32 = 65;
    const GET_DEVICE: u32 = 78;
    const GET_LAST_ERROR: u32 = 84;
    const LAUNCH: u32 = 107;
    const MODULE_LAUNCH: u32 = 169;
    fn recorded<const KNOWN: u32>() -> [Phase; 2] {
        [on_entry::<KNOWN, true>, on_exit::<KNOWN>]
    }
    match operation {
        _ if !is_wanted => [on_entry::<ANY, false>, on_exit::<ANY>],
        POP_CONFIGURATION => recorded::<POP_CONFIGURATION>(),
        PUSH_CONFIGURATION => recorded::<PUSH_CONFIGURATION>(),
        EXT_MODULE_LAUNCH => recorded::<EXT_MODULE_LAUNCH>(),
        GET_DEVICE => recorded::<GET_DEVICE>(),
        GET_LAST_ERROR => recorded::<GET_LAST_ERROR>(),
        LAUNCH => recorded::<LAUNCH>(),
        MODULE_LAUNCH => recorded::<MODULE_LAUNCH>(),
        _ => recorded::<ANY>(),
    }
}

#[inline(always)]
fn with_call<const KNOWN: u32>(operation: u32, work: impl FnOnce(&Call, (&Thread, &Tracer))) {
    if let Some(us) = thread::current().zip(tracer())
        && let Some(call) = const { numbered(KNOWN) }.or_else(|| numbered(operation))
    {
        guard(
            #[inline(always)]
            || work(call, us),
        );
    }
}

unsafe extern "C" fn on_entry<const KNOWN: u32, const IS_WANTED: bool>(
    operation: u32,
    frame: &mut Frame,
) {
    with_call::<KNOWN>(
        operation,
        #[inline(always)]
        |call, us @ (thread, tracer)| {
            // SAFETY: HIP has filled in the arguments, and is about to read what they point to.
            let purpose = unsafe { purpose(call, frame, thread, &tracer.hip) };
            let visit = Visit::begin(thread, purpose, IS_WANTED, tracer.hip.hides_hsa_calls);
            frame.spare = visit.into();
            if call.function.blocking && visit.is_recorded() {
                record(call, frame, None, us);
            }
            match (call.role, purpose.stream) {
                (Role::DestroyStream, Some(stream @ StreamId(1..))) => {
                    tracer.hip.completions.wait_for_stream(stream)
                }
                (Role::DestroyGraph(_), _) => tracer.hip.completions.wait_for_those_due(),
                _ => {}
            }
        },
    );
}

unsafe extern "C" fn on_exit<const KNOWN: u32>(operation: u32, frame: &mut Frame) {
    with_call::<KNOWN>(
        operation,
        #[inline(always)]
        |call, us @ (thread, tracer)| {
            let visit = Visit::from(frame.spare);
            if visit.is_recorded() {
                record(call, frame, Some(0), us);
            }
            visit.end(thread);
            // SAFETY: the call has written its outputs, and HIP is done with the frame.
            unsafe {
                if let (Role::CreateStream, Some(place)) = (call.role, call.stream) {
                    tracer.hip.streams.id(frame.read(place), thread);
                }
                call.release(frame);
            }
        },
    );
}

#[inline(always)]
fn record(call: &Call, frame: &Frame, result: Option<u64>, us: (&Thread, &Tracer)) {
    Visit::from(frame.spare).record(
        us,
        call.function.id,
        result,
        call.max_words(),
        #[inline(always)]
        |slot| {
            // SAFETY: the frame is of this call.
            unsafe { call.record(frame, result.is_some(), &mut |word| slot.put(word)) }
        },
    );
}

/// # Safety
/// `frame` is of `call`, which is about to begin.
#[inline(always)]
unsafe fn purpose(call: &Call, frame: &Frame, thread: &Thread, hip: &Hip) -> Purpose {
    // SAFETY: the caller vouches for the frame.
    let read = |place: Place| unsafe { frame.read(place) };
    let product = |places: &[Place]| places.iter().map(|&it| read(it)).reduce(u64::saturating_mul);
    let handle = call.stream.filter(|_| !matches!(call.role, Role::CreateStream)).map(read);
    let mut stream = handle.map(|handle| hip.streams.id(handle, thread));
    let task = match call.role {
        Role::Other | Role::CreateStream => Task::Other,
        Role::Copy(factors) => Task::Copy { bytes: product(factors).unwrap_or(0) },
        Role::Copies { sizes, count } => {
            // SAFETY: the call reads that many sizes.
            let sizes = unsafe { array::<u64>(read(sizes), read(count)) };
            Task::Copy { bytes: sizes.iter().copied().fold(0, u64::saturating_add) }
        }
        Role::Fill(factors, size) => {
            Task::Fill { bytes: product(factors).unwrap_or(0).saturating_mul(size.into()) }
        }
        Role::LaunchGraph(graph) => Task::Graph(hip.graphs.launch(read(graph))),
        Role::DestroyGraph(graph) => {
            hip.graphs.forget(read(graph));
            Task::Other
        }
        Role::DestroyStream => {
            hip.streams.forget(handle.unwrap_or(0));
            Task::Other
        }
    };
    if matches!(task, Task::Copy { .. } | Task::Fill { .. }) {
        stream.get_or_insert(StreamId(0));
    }
    Purpose { function: call.function.id, stream, task }
}
