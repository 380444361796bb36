//! Scratch memory events, which ROCm 6.1 and later report through the tools table.

use crate::failure::guard;
use crate::tracer::tracer;
use crate::{gate, thread};
use hsatrace_capture::event::MemoryOperation;
use hsatrace_capture::record::MemoryChange;
use hsatrace_collector::host_clock;
use hsatrace_hsa::queue::QueueHandle;
use hsatrace_hsa::runtime::SUCCESS;
use hsatrace_hsa::tables::Tables;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Each has two slots: its start and its end.
const OPERATIONS: [MemoryOperation; 3] = [
    MemoryOperation::ScratchAllocate,
    MemoryOperation::ScratchFree,
    MemoryOperation::ScratchReclaim,
];

/// Words of an event. Only the end of an allocation has a size.
const QUEUE: usize = 1;
const FLAGS: usize = 2;
const BYTES: usize = 4;

type Handler = unsafe extern "C-unwind" fn(*const u64) -> u32;

/// The handlers of tools that were loaded before us.
static EARLIER: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; 6];

pub fn install(tables: &Tables) {
    let handlers: [Handler; 6] =
        [event::<0>, event::<1>, event::<2>, event::<3>, event::<4>, event::<5>];
    for (index, handler) in handlers.into_iter().enumerate() {
        if let Some(slot) = tables.tool_slot(index) {
            EARLIER[index].store(slot.swap(handler as usize, Relaxed), Relaxed);
        }
    }
}

unsafe extern "C-unwind" fn event<const SLOT: usize>(event: *const u64) -> u32 {
    if let Some((tracer, thread)) = tracer().zip(thread::current()) {
        let (began, operation, now) =
            (&thread.scratch_began[SLOT / 2], OPERATIONS[SLOT / 2], host_clock::now());
        if SLOT.is_multiple_of(2) {
            began.set(now);
        } else if gate::is_open(gate::MEMORY) {
            // SAFETY: the runtime passes the event of this slot, for a queue that exists.
            let (queue, flags, bytes) = unsafe {
                let bytes = if operation == MemoryOperation::ScratchAllocate {
                    *event.add(BYTES)
                } else {
                    0
                };
                (QueueHandle::new(*event.add(QUEUE)), *event.add(FLAGS) as u32, bytes)
            };
            guard(|| {
                let (queue, agent) = tracer.queues.identify(queue).unzip();
                let change = MemoryChange { operation, agent, queue, address: 0, bytes, flags };
                thread.push(change.record(thread.submitter(began.get()), now));
            });
        }
    }
    match EARLIER[SLOT].load(Relaxed) {
        0 => SUCCESS,
        // SAFETY: the slot held a handler.
        earlier => unsafe { std::mem::transmute::<usize, Handler>(earlier)(event) },
    }
}
