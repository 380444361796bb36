//! Producers that move the write index or ring the doorbell without the API.

use super::queue::{Mode, Queue};
use crate::failure::guard;
use crate::tracer::Tracer;
use hsatrace_capture::Tally;
use hsatrace_collector::Submitting;
use hsatrace_hsa::queue::QueueHandle;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::{Duration, Instant};

/// In the private index: it no longer counts, and the hardware's is about to.
pub const HANDED_BACK: u64 = 1 << 63;
/// A packet that waits this long for its doorbell has a producer that rings the hardware itself.
const UNRUNG_PATIENCE: Duration = Duration::from_secs(2);

impl Queue {
    /// `published` moves first, so it is never behind through any doing of ours.
    #[inline(always)]
    pub(super) fn has_foreign_producer(&self, handle: QueueHandle) -> bool {
        handle.hardware_write_index() > self.published.load(Acquire)
    }

    #[cold]
    pub(super) fn lock_and_hand_back(&self, tracer: &Tracer) {
        let submitting = self.lane.submit();
        if let Some(handle) = self.handle(&submitting) {
            self.hand_back(handle, &submitting, tracer);
        }
    }

    /// Gives the hardware all that is reserved and leaves the queue to the program. Each call counts
    /// the packets since the last as unseen.
    #[cold]
    pub(super) fn hand_back(&self, handle: QueueHandle, _locked: &Submitting, tracer: &Tracer) {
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
            tracer.aside(note);
            self.lane.stir();
        }
    }
}
