//! The signal that each thread waits on. Records do not show it within a HIP call, or in a pause.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static BY_THREAD: Mutex<BTreeMap<u32, Arc<Place>>> = Mutex::new(BTreeMap::new());

/// Only its own thread writes to the cache line.
#[derive(Default)]
#[repr(align(64))]
struct Place(AtomicU64);

pub struct AwaitedSignal(u32, Arc<Place>);

impl AwaitedSignal {
    pub fn of_thread(id: u32) -> Self {
        let place = Arc::<Place>::default();
        BY_THREAD.lock().insert(id, place.clone());
        Self(id, place)
    }

    /// 0 ends the wait.
    #[inline(always)]
    pub fn set(&self, signal: u64) {
        self.1.0.store(signal, Relaxed);
    }
}

impl Drop for AwaitedSignal {
    fn drop(&mut self) {
        BY_THREAD.lock().remove(&self.0);
    }
}

pub fn all() -> Vec<(u32, u64)> {
    let threads = BY_THREAD.lock();
    let waits = threads.iter().map(|(&id, place)| (id, place.0.load(Relaxed)));
    waits.filter(|&(_, signal)| signal != 0).collect()
}
