//! How the runtime tells us of a fault. Afterwards everything goes on as if we had not listened.

use super::report_fault;
use crate::failure::guard;
use crate::tracer::tracer;
use hsatrace_hsa::api::id;
use hsatrace_hsa::queue::QueueHandle;
use hsatrace_hsa::runtime::{ERROR, RUNTIME, pointer};
use hsatrace_incident::evidence::Incident;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::io::Write;

/// The runtime forgets its handlers when it shuts down.
pub fn listen() {
    let args = [on_system_event as *const () as u64, 0];
    // SAFETY: the handler has the runtime's signature.
    unsafe { RUNTIME.succeeds(id::HSA_AMD_REGISTER_SYSTEM_EVENT_HANDLER, args) };
}

/// Success would claim the event, and leave the program waiting on dead queues.
unsafe extern "C" fn on_system_event(event: *const u64) -> u32 {
    let Some(tracer) = tracer() else { return ERROR };
    // SAFETY: an `hsa_amd_event_t` has these words. Only those that its type sets are read.
    let word = |index| unsafe { *event.add(index) };
    let agent = || tracer.agents.find(word(1)).map(|agent| agent.id);
    let incident = match word(0) as u32 {
        0 => Incident::MemoryFault { agent: agent(), address: word(2), reasons: word(3) as u32 },
        1 => Incident::Reset { agent: agent(), cause: (word(2) >> 32) as u32 },
        2 => Incident::MemoryError { agent: agent(), address: word(2) },
        _ => return ERROR,
    };
    guard(|| report_fault(tracer, incident));
    ERROR
}

type Callback = unsafe extern "C-unwind" fn(u32, u64, u64);

/// A queue's error callback, which may be null, and its data.
type Handler = [u64; 2];

/// What to give the runtime in place of a queue's own handler.
pub fn wrap_queue_callback(own: Handler) -> Handler {
    // Each is kept once and for good, so a callback that races with its queue's end finds it.
    static KEPT: Mutex<BTreeSet<&Handler>> = Mutex::new(BTreeSet::new());
    let mut kept = KEPT.lock();
    let own = kept.get(&own).copied().unwrap_or_else(|| Box::leak(Box::new(own)));
    kept.insert(own);
    [on_queue_error as *const () as u64, std::ptr::from_ref(own) as u64]
}

unsafe extern "C-unwind" fn on_queue_error(status: u32, queue: u64, &[callback, data]: &Handler) {
    if let Some(tracer) = tracer() {
        // SAFETY: the runtime passes a queue, whose destruction waits for this callback.
        let handle = (queue != 0).then(|| unsafe { QueueHandle::new(queue) });
        guard(|| {
            let queue = handle.and_then(|handle| tracer.queues.identify(handle));
            report_fault(tracer, Incident::QueueError { queue, status });
        });
    }
    match callback {
        0 => end_as_the_runtime_would(status, queue),
        // SAFETY: the program gave it as this queue's callback.
        _ => unsafe { std::mem::transmute::<u64, Callback>(callback)(status, queue, data) },
    }
}

/// For a queue without a callback. The runtime does not export its own.
fn end_as_the_runtime_would(status: u32, queue: u64) {
    if std::env::var_os("HSA_ENABLE_QUEUE_FAULT_MESSAGE").is_some_and(|value| value == "0") {
        return;
    }
    let mut text = c"UNKNOWN ERROR".as_ptr();
    // SAFETY: the call leaves the pointer alone or sets it to static text.
    let text = unsafe {
        RUNTIME.succeeds(id::HSA_STATUS_STRING, [status.into(), pointer(&mut text)]);
        CStr::from_ptr(text).to_string_lossy()
    };
    let message = format!("Queue at {queue:#x} inactivated due to async error:\n\t{text}\n");
    let _ = std::io::stderr().write_all(message.as_bytes());
    std::process::abort();
}
