//! The allocations that exist, and those freed last. Unlike records, these outlast a pause and the
//! flight recorder's window.

use crate::thread;
use hsatrace_capture::catalog::AgentId;
use hsatrace_capture::clock::boot_ns;
use hsatrace_capture::event::Context;
use hsatrace_incident::evidence::{Allocation, Deed};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const MOST_FREED: usize = 4096;

#[derive(Default)]
pub struct Ledger(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    living: FxHashMap<u64, Allocation>,
    freed: VecDeque<Allocation>,
}

fn deed() -> Option<Deed> {
    let thread = thread::current()?;
    let context = Context::from_words(thread.context().words());
    Some(Deed { thread: thread.id, at_ns: boot_ns(), context })
}

impl Ledger {
    pub fn add(&self, address: u64, bytes: u64, agent: Option<AgentId>) {
        let Some(allocated) = deed() else { return };
        let allocation = Allocation { address, bytes, agent, allocated, freed: None };
        self.0.lock().living.insert(address, allocation);
    }

    /// Call before the free: a kernel can fault, and another thread get the address, before it returns.
    /// Returns whether it was living.
    pub fn free(&self, address: u64) -> bool {
        let (freed, entries) = (deed(), &mut *self.0.lock());
        let Some(allocation) = entries.living.remove(&address) else { return false };
        entries.freed.truncate(MOST_FREED - 1);
        entries.freed.push_front(Allocation { freed, ..allocation });
        true
    }

    /// For a living allocation that the runtime has refused to free.
    pub fn restore(&self, address: u64) {
        let entries = &mut *self.0.lock();
        let place = entries.freed.iter().position(|freed| freed.address == address);
        if let Some(allocation) = place.and_then(|place| entries.freed.remove(place)) {
            entries.living.insert(address, Allocation { freed: None, ..allocation });
        }
    }

    pub fn clear(&self) {
        *self.0.lock() = Entries::default();
    }

    pub fn all(&self) -> Vec<Allocation> {
        let entries = self.0.lock();
        entries.living.values().chain(&entries.freed).cloned().collect()
    }
}
