//! Keeps many busy threads from outrunning the one writer, without making them wait for a disk.
//!
//! A writer that is short of CPU time would let the buffers grow to their limit and then lose
//! records. So threads that are far ahead sleep, but only while the writer is making headway.

use crate::clock::boot_ns;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// In chunks: 12 MiB.
const LONG_BACKLOG: u64 = 384;
/// A write into the page cache takes far less. A longer one is the disk's doing.
const QUICK_WRITE_NS: u64 = 500_000;
/// A writer that takes longer for one block has failed.
const LONGEST_PACKING_NS: u64 = 200_000_000;
const NAP: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Pace {
    closed: AtomicU64,
    recycled: AtomicU64,
    /// Until when the writer counts as making headway.
    headway_until_ns: AtomicU64,
}

impl Pace {
    /// Returns how many have been closed.
    pub fn note_closed(&self) -> u64 {
        self.closed.fetch_add(1, Relaxed) + 1
    }

    pub fn note_recycled(&self) {
        self.recycled.fetch_add(1, Relaxed);
    }

    /// The writer needs nothing but CPU time for its next block.
    pub fn note_packing(&self) {
        self.headway_until_ns.store(boot_ns() + LONGEST_PACKING_NS, Relaxed);
    }

    /// The writer is about to do something that can block.
    pub fn note_blocking(&self) {
        self.headway_until_ns.store(boot_ns() + QUICK_WRITE_NS, Relaxed);
    }

    pub fn give_way(&self) {
        let backlog = || self.closed.load(Relaxed).saturating_sub(self.recycled.load(Relaxed));
        while backlog() > LONG_BACKLOG {
            if boot_ns() >= self.headway_until_ns.load(Relaxed) {
                // It may only have been preempted.
                return std::thread::yield_now();
            }
            std::thread::sleep(NAP);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn far_behind() -> Pace {
        let pace = Pace::default();
        pace.closed.store(LONG_BACKLOG + 1, Relaxed);
        pace
    }

    #[test]
    fn a_thread_far_ahead_goes_on_once_the_writer_has_caught_up() {
        let pace = far_behind();
        pace.headway_until_ns.store(u64::MAX, Relaxed);
        std::thread::scope(|scope| {
            let producer = scope.spawn(|| {
                pace.give_way();
                pace.recycled.load(Relaxed)
            });
            std::thread::sleep(20 * NAP);
            pace.note_recycled();
            assert_eq!(producer.join().unwrap(), 1);
        });
    }

    #[test]
    fn a_write_that_never_ends_holds_no_thread() {
        let pace = far_behind();
        pace.note_blocking();
        pace.give_way();
        assert!(boot_ns() >= pace.headway_until_ns.load(Relaxed));
    }
}
