//! The default front end. Producers advance a private write index and fill the real ring; at the
//! doorbell we patch the packets, and only then let the hardware see them.

use super::packets::Batch;
use super::queue::{Mode, Queue};
use crate::failure::guard;
use crate::thread::{self, Thread};
use crate::tracer::{Tracer, tracer};
use hsatrace_capture::prepare_to_write;
use hsatrace_collector::{Owner, Submitting};
use hsatrace_hsa::queue::QueueHandle;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

impl Queue {
    /// Returns false if the program's own store is to be forwarded.
    #[inline(always)]
    pub fn ring(&self, value: u64, tracer: &Tracer) -> bool {
        let Some(thread) = thread::current() else { return false };
        thread.doorbell.set(value);
        if self.mode() == Mode::Proxy {
            return self.ring_proxy(value, thread);
        }
        if thread.is_submitting.get() {
            return self.ring_later(value);
        }
        let mut submitting = self.lane.submit();
        let Some(handle) = self.handle(&submitting) else { return false };
        if self.mode() == Mode::Shadow && !self.has_foreign_producer(handle) {
            let rung = self.rung.load(Relaxed).max(value.wrapping_add(1));
            self.rung.store(rung, Relaxed);
            self.rings_itself.store(false, Relaxed);
            self.publish(handle, &mut submitting, thread, tracer);
            if self.published.load(Relaxed) < rung {
                self.note_held_up(value, thread, &mut submitting);
            }
            return true;
        }
        self.hand_back(handle, &submitting, tracer);
        false
    }

    /// Hardware would run the rest without another doorbell, so the collector looks after it.
    #[cold]
    pub(super) fn note_held_up(&self, value: u64, thread: &Thread, submitting: &mut Submitting) {
        let published = self.published.load(Relaxed);
        if let Some(handle) = self.handle(submitting).filter(|_| published <= value) {
            // A slot beyond the ring's lap cannot have been filled, whatever its header says.
            let is_left_unfilled = |index| {
                index - published >= u64::from(handle.slots())
                    || !(handle.packet(index).header().is_ready(|| true)
                        || self.origins.is_anothers(index, thread.id))
            };
            let held_up = &mut self.memory.get(submitting).held_up;
            guard(|| held_up.note(value, thread.caller(), published, is_left_unfilled));
        }
        self.lane.stir();
    }

    /// For a tool below us that rings from inside our own ring, where a lock could deadlock.
    #[cold]
    fn ring_later(&self, value: u64) -> bool {
        self.rung.fetch_max(value.wrapping_add(1), Relaxed);
        self.lane.stir();
        self.mode() == Mode::Shadow
    }

    /// On a full ring, a reserved slot still holds the valid packet of the lap before.
    #[inline(always)]
    pub(super) fn filled_limit(&self, handle: QueueHandle) -> u64 {
        let reserved = self.reserved.load(Acquire);
        if reserved > self.free_until.load(Relaxed) {
            self.free_until.store(handle.read_index() + u64::from(handle.slots()), Relaxed);
        }
        reserved.min(self.free_until.load(Relaxed))
    }

    #[inline(always)]
    fn publish(
        &self,
        handle: QueueHandle,
        submitting: &mut Submitting,
        thread: &Thread,
        tracer: &Tracer,
    ) {
        let is_singly = self.feeds_singly.load(Relaxed);
        loop {
            let (first, mut limit) = (self.published.load(Relaxed), self.filled_limit(handle));
            if is_singly {
                limit = limit.min(handle.read_index() + 1);
            }
            self.publish_run(first..limit, handle, submitting, thread, tracer);
            if !is_singly || self.published.load(Relaxed) == first || self.mode() != Mode::Shadow {
                return;
            }
        }
    }

    /// Patches the run of filled packets and rings for them. The owner of an unfilled one rings later.
    #[inline(always)]
    fn publish_run(
        &self,
        Range { start: first, end: limit }: Range<u64>,
        handle: QueueHandle,
        submitting: &mut Submitting,
        thread: &Thread,
        tracer: &Tracer,
    ) {
        let take = || self.take_filled(first..limit, handle, submitting, thread, tracer);
        let Some(end) = guard(take) else {
            return self.hand_back(handle, submitting, tracer);
        };
        if end != first {
            self.published.store(end, Release);
            handle.set_write_index(end);
            thread.is_submitting.set(true);
            handle.ring(end - 1);
            thread.is_submitting.set(false);
            // The GPU wrote to that slot last, and our next lock would wait for the line.
            prepare_to_write(handle.packet(end + 1));
        }
    }

    /// Returns the index of the first packet that is not filled. Inlined into the panic guard, it
    /// would get its arguments through memory.
    #[inline(never)]
    fn take_filled(
        &self,
        indices: Range<u64>,
        handle: QueueHandle,
        submitting: &mut Submitting,
        thread: &Thread,
        tracer: &Tracer,
    ) -> u64 {
        let slots = handle.slots().into();
        let mut batch = Batch { queue: self, tracer, thread, submitting, slots, now: None };
        for index in indices.clone() {
            let packet = handle.packet(index);
            let header = packet.header();
            let is_rung = || index < self.rung.load(Relaxed) || self.rings_itself.load(Relaxed);
            // HIP 6.2 and 6.3 copy a graph's packets header first, so only its own doorbell, or a
            // later one, says that another thread's packet is whole.
            if !header.is_ready(is_rung)
                || (!is_rung() && self.origins.is_anothers(index, thread.id))
            {
                return index;
            }
            batch.take(packet, header, index);
        }
        indices.end.max(indices.start)
    }
}

impl Owner for Queue {
    fn tend(&'static self) -> bool {
        self.ring_stalled_proxy();
        let is_owed = || {
            let published = self.published.load(Relaxed);
            let is_rung = published < self.rung.load(Relaxed) || self.rings_itself.load(Relaxed);
            self.mode() == Mode::Shadow && published < self.reserved.load(Acquire) && is_rung
        };
        let Some(tracer) = tracer().filter(|_| is_owed()) else { return false };
        let Some(thread) = thread::current() else { return false };
        let mut submitting = self.lane.submit();
        let Some(handle) = self.handle(&submitting).filter(|_| is_owed()) else { return false };
        self.publish(handle, &mut submitting, thread, tracer);
        true
    }
}
