//! Who reserved each packet. The thread that rings a doorbell also publishes other threads' packets.

use hsatrace_capture::clock::HostTicks;
use hsatrace_capture::record::Submitter;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Few enough to stay in the cache. Reservations further ahead of the doorbell are rare.
pub const NEAR: u64 = 256;

#[derive(Clone, Copy, Default)]
pub struct Reservation {
    /// The index after its last packet.
    pub end: u64,
    pub by: Submitter,
}

pub struct Origins {
    /// The first index plus one, the count with the thread, the correlation id and the time.
    near: Box<[[AtomicU64; 4]; NEAR as usize]>,
    has_far: AtomicBool,
    far: Mutex<BTreeMap<u64, Reservation>>,
}

impl Default for Origins {
    fn default() -> Self {
        let near = Box::new([const { [const { AtomicU64::new(0) }; 4] }; NEAR as usize]);
        Self { near, has_far: AtomicBool::new(false), far: Mutex::default() }
    }
}

impl Origins {
    /// The packets before `published` have been looked up.
    #[inline(always)]
    pub fn note(&self, first: u64, count: u64, by: Submitter, published: u64) {
        if count == 0 {
            return;
        }
        if first.wrapping_sub(published) >= NEAR {
            return self.note_far(first, Reservation { end: first.wrapping_add(count), by });
        }
        let entry = &self.near[(first % NEAR) as usize];
        entry[1].store(count << 32 | u64::from(by.thread), Relaxed);
        entry[2].store(by.correlation, Relaxed);
        entry[3].store(by.at.0, Relaxed);
        entry[0].store(first + 1, Release);
    }

    #[cold]
    fn note_far(&self, first: u64, reservation: Reservation) {
        let mut far = self.far.lock();
        far.insert(first, reservation);
        self.has_far.store(true, Release);
    }

    /// The reservation that begins at `first`.
    #[inline(always)]
    pub fn take(&self, first: u64) -> Option<Reservation> {
        let entry = &self.near[(first % NEAR) as usize];
        if entry[0].load(Acquire) != first + 1 {
            return self.has_far.load(Acquire).then(|| self.take_far(first))?;
        }
        let [count_and_thread, correlation, at] = [1, 2, 3].map(|word| entry[word].load(Relaxed));
        let by = Submitter {
            thread: count_and_thread as u32,
            has_call: correlation != 0,
            correlation,
            at: HostTicks(at),
        };
        Some(Reservation { end: first + (count_and_thread >> 32), by })
    }

    /// Whether a thread other than `thread` has a reservation that begins at `first`, near the doorbell.
    #[cold]
    pub fn is_anothers(&self, first: u64, thread: u32) -> bool {
        let entry = &self.near[(first % NEAR) as usize];
        entry[0].load(Acquire) == first + 1 && entry[1].load(Relaxed) as u32 != thread
    }

    /// The thread that reserved a packet, if that is near the doorbell.
    pub fn reserver(&self, index: u64) -> Option<u32> {
        self.near.iter().find_map(|entry| {
            let (first, count_and_thread) =
                (entry[0].load(Acquire).checked_sub(1)?, entry[1].load(Relaxed));
            (index.wrapping_sub(first) < count_and_thread >> 32).then_some(count_and_thread as u32)
        })
    }

    #[cold]
    fn take_far(&self, first: u64) -> Option<Reservation> {
        let mut far = self.far.lock();
        let found = far.remove(&first);
        while far
            .first_entry()
            .filter(|entry| *entry.key() < first)
            .map(|entry| entry.remove())
            .is_some()
        {}
        self.has_far.store(!far.is_empty(), Release);
        found
    }

    pub fn clear(&self) {
        self.near.iter().for_each(|entry| entry[0].store(0, Relaxed));
        self.far.lock().clear();
    }
}
