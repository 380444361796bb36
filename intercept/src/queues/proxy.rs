//! The other front end: ROCr's intercept queue hands us the packets at each doorbell.

use super::packets::Batch;
use super::queue::{Mode, Queue};
use crate::failure::guard;
use crate::hook::array;
use crate::thread::{self, Thread};
use crate::tracer::tracer;
use hsatrace_hsa::api::{FunctionId, id};
use hsatrace_hsa::packet::Packet;
use hsatrace_hsa::queue::QueueHandle;
use hsatrace_hsa::runtime::RUNTIME;
use std::sync::atomic::Ordering::Relaxed;

pub const HSA_AMD_QUEUE_CREATE: FunctionId = FunctionId(256 + 86);

/// In ROCm 7.2 a large batch that wraps the ring overruns a buffer before any handler runs. The fix
/// changed no version, so this goes by functions that came just before the fault and after the fix.
pub fn corrupts_the_heap() -> bool {
    RUNTIME.has(id::HSA_AMD_AIS_FILE_WRITE) && !RUNTIME.has(HSA_AMD_QUEUE_CREATE)
}

/// Before ROCm 6.0, a full ring makes an intercept queue reorder all but the first of several packets,
/// or abort. There we shadow the proxy's own write index and pass them on singly, which still
/// assumes nothing about the hardware.
pub fn mishandles_batches() -> bool {
    !RUNTIME.has(id::HSA_AMD_VMEM_ADDRESS_RESERVE)
}

impl Queue {
    pub(super) fn ring_proxy(&self, value: u64, thread: &Thread) -> bool {
        // SAFETY: the program is in a call that names the queue's doorbell.
        let Some(handle) = (unsafe { self.handle_in_call() }) else { return false };
        self.rung.fetch_max(value.wrapping_add(1), Relaxed);
        handle.ring(value);
        if self.published.load(Relaxed) <= value && !thread.is_submitting.get() {
            self.note_held_up(value, thread, &mut self.lane.submit());
        }
        true
    }

    /// An intercept queue that found the real ring full loses its own wake-up if the hardware's
    /// read index is late. Another doorbell makes it try again.
    pub(super) fn ring_stalled_proxy(&self) {
        let feeds_singly = self.feeds_singly.load(Relaxed);
        if self.mode() != Mode::Proxy && !feeds_singly {
            return;
        }
        let mut looked_at = self.proxy_watch.lock();
        // SAFETY: `close` takes this lock.
        let Some(handle) = (unsafe { self.handle_in_call() }) else { return };
        let (published, rung) = (self.published.load(Relaxed), self.rung.load(Relaxed));
        let is_still = std::mem::replace(&mut *looked_at, published) == published;
        // Packets that the program has not rung for are left to its own doorbell.
        let is_owed = feeds_singly || published < rung || handle.write_index() <= rung;
        if is_still && is_owed && published + 2 >= handle.slots().into() {
            handle.ring(rung.saturating_sub(1));
        }
    }
}

pub fn connect(handle: QueueHandle, queue: &'static Queue) -> bool {
    let args = [handle.address(), handler as *const () as u64, std::ptr::from_ref(queue) as u64];
    // SAFETY: the handler has the runtime's signature, and the queue is never freed.
    unsafe { RUNTIME.succeeds(id::HSA_AMD_QUEUE_INTERCEPT_REGISTER, args) }
}

type Writer = unsafe extern "C-unwind" fn(*const Packet, u64);

unsafe extern "C-unwind" fn handler(
    packets: u64,
    count: u64,
    first: u64,
    queue: &Queue,
    write: Writer,
) {
    // SAFETY: the runtime passes that many packets, though maybe not aligned as a ring's are.
    let originals = unsafe { array::<[u64; 8]>(packets, count) };
    // Copies, since the packets can be another tool's.
    let (one, many): ([Packet; 1], Vec<Packet>);
    let copies = if let [only] = *originals {
        one = [only.into()];
        &one[..]
    } else {
        many = originals.iter().map(|&words| words.into()).collect();
        &many[..]
    };
    guard(|| patch(copies, first, queue));
    // SAFETY: the writer is called once, within the handler.
    unsafe { write(copies.as_ptr(), copies.len() as u64) };
}

fn patch(packets: &[Packet], first: u64, queue: &Queue) -> Option<()> {
    let (tracer, thread) = tracer().zip(thread::current())?;
    let submitting = &mut queue.lane.submit();
    let slots = queue.handle(submitting)?.slots().into();
    // A tool above us can turn one packet into several, and each needs a number of its own.
    let first = first.max(queue.published.load(Relaxed));
    let mut batch = Batch { queue, tracer, thread, submitting, slots, now: None };
    for (index, packet) in (first..).zip(packets) {
        batch.take(packet, packet.header(), index);
    }
    queue.published.store(first + packets.len() as u64, Relaxed);
    Some(())
}
