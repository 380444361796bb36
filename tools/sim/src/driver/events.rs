//! The driver's events, on which host threads sleep until an interrupt or another thread sets them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;

use super::abi::{self, EventData};
use crate::Errno;

/// Signal events have ids below this. The driver keeps 0 for itself.
const SIGNAL_LIMIT: u32 = 4096;
const FIRST_OTHER_ID: u32 = 1 << 30;

pub struct Events(Mutex<Table>);

struct Table {
    events: FxHashMap<u32, Event>,
    free_signal_ids: BTreeSet<u32>,
    next_other_id: u32,
}

struct Event {
    kind: u32,
    auto_reset: bool,
    set: bool,
    /// Counts how often it was set, so that a waiter who knows an older age does not sleep.
    age: u64,
    /// The age that each thread saw last, if it keeps none itself. ROCr 5.2 does not, and so can
    /// sleep through the event that its threads share when they destroy a queue on a busy machine.
    ages_seen: FxHashMap<libc::pthread_t, u64>,
    fault: [u64; 4],
    /// Each with this event's position in its list.
    waiters: Vec<(Arc<Waiter>, usize)>,
}

struct Waiter {
    wake: Condvar,
    fired: Vec<AtomicBool>,
}

impl Event {
    fn fire(&mut self) {
        self.set = !self.auto_reset || self.waiters.is_empty();
        self.age += 1;
        for (waiter, position) in &self.waiters {
            waiter.fired[*position].store(true, Relaxed);
            waiter.wake.notify_one();
        }
    }
}

impl Events {
    pub fn new() -> Self {
        Self(Mutex::new(Table {
            events: FxHashMap::default(),
            free_signal_ids: (1..SIGNAL_LIMIT).collect(),
            next_other_id: FIRST_OTHER_ID,
        }))
    }

    pub fn create(&self, request: &mut abi::CreateEvent) -> Result<(), Errno> {
        let mut table = self.0.lock();
        if matches!(request.kind, abi::EVENT_SIGNAL | abi::EVENT_DEBUG) {
            request.id = table.free_signal_ids.pop_first().ok_or(libc::ENOSPC)?;
            // Any offset but 0 tells the caller that the event has a mailbox.
            (request.page_offset, request.slot) = (2 << 62, request.id);
        } else {
            request.id = table.next_other_id;
            table.next_other_id += 1;
        }
        request.trigger_data = request.id;
        let (kind, auto_reset) = (request.kind, request.auto_reset != 0);
        let event = Event {
            kind,
            auto_reset,
            set: false,
            age: 1,
            ages_seen: FxHashMap::default(),
            fault: [0; 4],
            waiters: vec![],
        };
        table.events.insert(request.id, event);
        Ok(())
    }

    pub fn destroy(&self, id: u32) -> Result<(), Errno> {
        let mut table = self.0.lock();
        table.events.remove(&id).ok_or(libc::EINVAL)?.fire();
        if id < SIGNAL_LIMIT {
            table.free_signal_ids.insert(id);
        }
        Ok(())
    }

    pub fn set(&self, id: u32) -> Result<(), Errno> {
        self.0.lock().events.get_mut(&id).map(Event::fire).ok_or(libc::EINVAL)
    }

    pub fn reset(&self, id: u32) -> Result<(), Errno> {
        self.0.lock().events.get_mut(&id).map(|event| event.set = false).ok_or(libc::EINVAL)
    }

    pub fn raise_memory_fault(&self, gpu_id: u32, address: u64) {
        const PAGE_NOT_PRESENT: u64 = 1;
        self.raise(abi::EVENT_MEMORY, [PAGE_NOT_PRESENT, 0, address & !0xfff, gpu_id.into()]);
    }

    pub fn raise_reset(&self, gpu_id: u32, is_for_ecc: bool) {
        const MEMORY_LOST: u64 = 1;
        let (cause, gpu) = (u64::from(is_for_ecc) << 32, u64::from(gpu_id) << 32);
        self.raise(abi::EVENT_HARDWARE, [cause, MEMORY_LOST | gpu, 0, 0]);
    }

    fn raise(&self, kind: u32, fault: [u64; 4]) {
        for event in self.0.lock().events.values_mut().filter(|event| event.kind == kind) {
            event.fault = fault;
            event.fire();
        }
    }

    /// Returns false if the time ran out.
    pub fn wait(&self, list: &mut [EventData], all: bool, timeout_ms: u32) -> Result<bool, Errno> {
        let deadline = Instant::now() + Duration::from_millis(timeout_ms.into());
        // SAFETY: it has no preconditions.
        let thread = unsafe { libc::pthread_self() };
        let fired = list.iter().map(|_| AtomicBool::new(false)).collect();
        let waiter = Arc::new(Waiter { wake: Condvar::new(), fired });

        let mut table = self.0.lock();
        if !list.iter().all(|data| table.events.contains_key(&data.id)) {
            return Err(libc::EINVAL);
        }
        for (position, data) in list.iter().enumerate() {
            let Some(event) = table.events.get_mut(&data.id) else { continue };
            let age_seen = match data.payload[0] {
                0 => *event.ages_seen.get(&thread).unwrap_or(&1),
                age => age,
            };
            let aged = event.kind == abi::EVENT_SIGNAL && age_seen != event.age;
            waiter.fired[position].store(event.set || aged, Relaxed);
            event.set &= !event.auto_reset;
            event.waiters.push((waiter.clone(), position));
        }

        let done = || {
            let mut fired = waiter.fired.iter().map(|fired| fired.load(Relaxed));
            if all { fired.all(|fired| fired) } else { fired.any(|fired| fired) }
        };
        while !done() && !waiter.wake.wait_until(&mut table, deadline).timed_out() {}

        let mut result = Ok(done());
        for (data, fired) in list.iter_mut().zip(&waiter.fired) {
            let Some(event) = table.events.get_mut(&data.id) else {
                result = Err(libc::EIO);
                continue;
            };
            event.waiters.retain(|(other, _)| !Arc::ptr_eq(other, &waiter));
            match event.kind {
                _ if !fired.load(Relaxed) => {}
                abi::EVENT_MEMORY | abi::EVENT_HARDWARE => data.payload = event.fault,
                abi::EVENT_SIGNAL if data.payload[0] != 0 => data.payload[0] = event.age,
                _ => _ = event.ages_seen.insert(thread, event.age),
            }
        }
        result
    }
}
