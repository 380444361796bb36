//! The private write index of a shadowed queue.

use super::bypass::HANDED_BACK;
use super::queue::{Mode, Queue};
use crate::thread::{self, Thread};
use crate::tracer::Tracer;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// `None` means that the real index is to be used.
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
