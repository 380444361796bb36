//! The default front end. Producers advance a private write index and fill the real ring; at the
//! doorbell we patch the packets, and only then let the hardware see them.

use super::packets::Batch;
use super::queue::{Mode, Queue};
use crate::failure::guard;
use crate::thread::{self, Thread};
use crate::tracer::{Tracer, tracer};
use hsatrace_capture::{Tally, prepare_to_write};
use hsatrace_collector::{Owner, Submitting};
use hsatrace_hsa::queue::QueueHandle;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

/// In the private index: it no longer counts, and the hardware's is about to.
const HANDED_BACK: u64 = 1 << 63;
/// A packet that waits this long for its doorbell has a producer that rings the hardware itself.
const UNRUNG_PATIENCE: Duration = Duration::from_secs(2);

/// The write index. `None` means that the real one is to be used.
impl Queue {
    /// Call before each use of the private index, in a call that names the queue.
    #[inline(always)]
    fn is_shadowed(&self, tracer: &Tracer) -> bool {
        if self.mode() != Mode::Shadow {
            return false;
        }
        // SAFETY: the program is in a call that names the queue.
        let Some(handle) = (unsafe { self.handle_in_call() }) else { return false };
        if self.has_foreign_producer(handle) {
            self.lock_and_hand_back(tracer);
            return false;
        }
        true
    }

    /// `published` moves first, so it is never behind through any doing of ours.
    #[inline(always)]
    fn has_foreign_producer(&self, handle: QueueHandle) -> bool {
        handle.hardware_write_index() > self.published.load(Acquire)
    }

    #[inline(always)]
    fn unless_handed_back(&self, index: u64, tracer: &Tracer) -> Option<u64> {
        if index & HANDED_BACK != 0 {
            // The lock waits for whoever is moving the real index.
            self.lock_and_hand_back(tracer);
            return None;
        }
        Some(index)
    }

    #[inline(always)]
    fn note_shadow_reservation(&self, first: u64, count: u64, thread: Option<&Thread>) {
        self.note_reservation(first, count, thread);
        if self.rings_itself.load(Relaxed) {
            self.lane.stir();
        }
    }

    #[inline(always)]
    pub(super) fn load_index(&self, tracer: &Tracer) -> Option<u64> {
        self.is_shadowed(tracer).then_some(())?;
        self.unless_handed_back(self.reserved.load(Acquire), tracer)
    }

    #[inline(always)]
    pub(super) fn add_to_index(&self, count: u64, tracer: &Tracer) -> Option<u64> {
        self.is_shadowed(tracer).then_some(())?;
        let thread = thread::current();
        let first = self.unless_handed_back(self.reserved.fetch_add(count, AcqRel), tracer)?;
        self.note_shadow_reservation(first, count, thread);
        Some(first)
    }

    /// Sets the index if it is `expected`, or whatever it is. Returns what it was.
    pub(super) fn replace_index(
        &self,
        expected: Option<u64>,
        value: u64,
        tracer: &Tracer,
    ) -> Option<u64> {
        self.is_shadowed(tracer).then_some(())?;
        let mut is_retreat = false;
        let replaced = self.reserved.fetch_update(AcqRel, Acquire, |found| {
            let applies =
                found & HANDED_BACK == 0 && expected.is_none_or(|expected| expected == found);
            is_retreat =
                applies && (value < self.published.load(Acquire) || value & HANDED_BACK != 0);
            (applies && !is_retreat).then_some(value)
        });
        match replaced {
            Ok(first) => {
                self.note_shadow_reservation(first, value.saturating_sub(first), thread::current())
            }
            // What the hardware has seen cannot be taken back here.
            Err(_) if is_retreat => return self.unless_handed_back(HANDED_BACK, tracer),
            Err(_) => {}
        }
        self.unless_handed_back(replaced.unwrap_or_else(|found| found), tracer)
    }
}

/// The doorbell.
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
    fn filled_limit(&self, handle: QueueHandle) -> u64 {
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

/// Producers that bypass the API.
impl Queue {
    #[cold]
    fn lock_and_hand_back(&self, tracer: &Tracer) {
        let submitting = self.lane.submit();
        if let Some(handle) = self.handle(&submitting) {
            self.hand_back(handle, &submitting, tracer);
        }
    }

    /// Gives the hardware all that is reserved and leaves the queue to the program. Each call counts
    /// the packets since the last as unseen.
    #[cold]
    fn hand_back(&self, handle: QueueHandle, _locked: &Submitting, tracer: &Tracer) {
        if self.mode() == Mode::Shadow {
            let reserved = self.reserved.fetch_or(HANDED_BACK, AcqRel);
            let mut real = handle.write_index();
            while real < reserved && !handle.advance_write_index(real, reserved) {
                real = handle.write_index();
            }
            self.set_mode(Mode::HandedBack);
            let owed = self.rung.load(Relaxed).max(self.published.load(Relaxed)).min(reserved);
            if owed > real {
                handle.ring(owed - 1);
            }
            let note = "a producer bypassed the HSA API, so the later packets of its queue count as unseen";
            guard(|| tracer.note(note));
        }
        let real = handle.hardware_write_index();
        tracer
            .buffers
            .count(Tally::Unseen, real.saturating_sub(self.published.fetch_max(real, AcqRel)));
    }

    /// Finds producers that make no call at all, or none to ring.
    pub(super) fn audit(&self, tracer: &Tracer) {
        self.ring_stalled_proxy();
        if self.mode() == Mode::Proxy {
            return;
        }
        let mut submitting = self.lane.submit();
        let Some(handle) = self.handle(&submitting) else {
            return;
        };
        let published = self.published.load(Relaxed);
        let is_waiting = self.mode() == Mode::Shadow && published < self.reserved.load(Acquire);
        if self.has_foreign_producer(handle) || (is_waiting && handle.read_index() > published) {
            return self.hand_back(handle, &submitting, tracer);
        }
        let is_filled = is_waiting
            && published < self.filled_limit(handle)
            && handle.packet(published).header().is_ready(|| true);
        let unrung = &mut self.memory.get(&mut submitting).unrung;
        *unrung = is_filled.then(|| {
            unrung.filter(|(index, _)| *index == published).unwrap_or((published, Instant::now()))
        });
        if unrung.is_some_and(|(_, since)| since.elapsed() > UNRUNG_PATIENCE)
            && !self.rings_itself.swap(true, Relaxed)
        {
            let note = "packets waited for a doorbell that never came through the HSA API, and were passed on without one";
            tracer.note(note);
            self.lane.stir();
        }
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
