//! The program's own signals while operations are pending on them.
//!
//! One operation at a time *keeps* the signal: the engine completes it and we only read its stamps.
//! Any other is *swapped*: it gets a pooled signal, and its completion is forwarded.
//! A program's signal is touched only under its shard's lock, which `forget` takes before the signal is freed.

use crate::lane::Lane;
use crate::outside::{AtomicUsize, QuickLock, RUNTIME, Signal};
use hsatrace_hsa::signal::Stamps;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Acquire, Release};

const SHARDS: usize = if cfg!(test) { 2 } else { 128 };

/// What an operation is, as far as its signal is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Kernel,
    /// A packet that is not swapped for the sake of its own times: a barrier, or a filtered kernel.
    Passive,
    Copy,
    PassiveCopy,
}

impl Operation {
    pub(crate) fn is_copy(self) -> bool {
        matches!(self, Self::Copy | Self::PassiveCopy)
    }
}

/// How an operation ended, by its signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Finished {
    pub stamps: Stamps,
    /// The negative value with which an engine reports a failed copy, or 0.
    pub error: i64,
}

/// Ties a pending operation to its entry, and never to a later signal at the same address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ticket(u32);

struct Kept {
    ticket: Ticket,
    lane: &'static Lane,
    sequence: u64,
    /// The stamps that earlier operations left.
    packet_before: Stamps,
    sdma_before: Option<Stamps>,
    /// A value below this one is the engine's doing.
    value_before: i64,
    /// Saved when a forwarded completion was about to change the signal.
    ended: Option<Finished>,
}

impl Kept {
    /// The program can raise the value at any time, so new stamps count as the end too.
    fn finished(&self, signal: Signal) -> Option<Finished> {
        if self.ended.is_some() {
            return self.ended;
        }
        let value = signal.value();
        let dropped = value < self.value_before;
        let new = |now: Stamps, before: Stamps| {
            // Until the value drops, an engine may be between its two stores.
            let whole = dropped || (now.start != before.start && now.start != 0);
            (now.end != before.end && now.end != 0 && whole).then_some(now)
        };
        let sdma = self.sdma_before.and_then(|before| new(signal.sdma_stamps(), before));
        let stamps = sdma.or_else(|| new(signal.packet_stamps(), self.packet_before));
        let error = if self.sdma_before.is_some() && value < 0 && self.value_before > 0 {
            value
        } else {
            0
        };
        (dropped || stamps.is_some())
            .then(|| Finished { stamps: stamps.unwrap_or_default(), error })
    }
}

/// Where the swapped operations of a signal are.
#[derive(Clone, Copy)]
pub enum Swapped {
    In(&'static Lane),
    InSeveralLanes,
}

/// The times of a copy whose signal was swapped. The runtime never saw the program's signal, and
/// would refuse to give them.
#[derive(Clone, Copy, Debug)]
pub struct ForwardedCopy {
    pub agent: hsatrace_capture::catalog::AgentId,
    pub stamps: Stamps,
}

struct Entry {
    signal: Signal,
    ticket: Ticket,
    kept: Option<Kept>,
    swapped: Option<(Swapped, usize)>,
    forwarded_copy: Option<ForwardedCopy>,
}

#[derive(Default)]
struct Entries {
    by_handle: FxHashMap<u64, Entry>,
    /// Ends of kept operations whose signal moved on before their lane looked.
    claimed: FxHashMap<Ticket, Finished>,
    tickets: u32,
}

impl Entry {
    /// Saves the end of the kept operation, if it has ended, before the signal is put to another use.
    fn claim(&mut self, claimed: &mut FxHashMap<Ticket, Finished>) {
        if let Some(kept) = &self.kept
            && let Some(finished) = kept.finished(self.signal)
        {
            claimed.insert(kept.ticket, finished);
            self.kept = None;
        }
    }

    fn is_unused(&self) -> bool {
        self.kept.is_none() && self.swapped.is_none() && self.forwarded_copy.is_none()
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Shard {
    /// Lets hooks pass over signals that are not watched without a lock.
    watched: AtomicUsize,
    /// How many operations are waiting to be forwarded.
    swapped: AtomicUsize,
    entries: QuickLock<Entries>,
}

pub enum Decision {
    Keep(Ticket),
    Swap(Ticket),
}

pub struct Watches(Box<[Shard; SHARDS]>);

impl Default for Watches {
    fn default() -> Self {
        Self(Box::new(std::array::from_fn(|_| Shard::default())))
    }
}

impl Watches {
    #[inline]
    fn shard(&self, handle: u64) -> &Shard {
        &self.0[(handle >> 7) as usize % SHARDS]
    }

    #[inline]
    pub fn may_hold(&self, handle: u64) -> bool {
        self.shard(handle).watched.load(Acquire) != 0
    }

    /// Runs `change` under the lock, then drops the signal's entry if nothing needs it any more.
    #[inline]
    fn update<R>(&self, handle: u64, change: impl FnOnce(&mut Entries) -> R) -> R {
        let shard = self.shard(handle);
        let mut entries = shard.entries.lock();
        let result = change(&mut entries);
        if entries.by_handle.get(&handle).is_some_and(Entry::is_unused) {
            entries.by_handle.remove(&handle);
        }
        shard.watched.store(entries.by_handle.len(), Release);
        result
    }

    /// Call before the engine can see the operation.
    pub fn begin(
        &self,
        signal: Signal,
        operation: Operation,
        lane: &'static Lane,
        sequence: u64,
    ) -> Decision {
        self.update(signal.handle(), |entries| {
            entries.tickets = entries.tickets.wrapping_add(1);
            let ticket = Ticket(entries.tickets);
            let unused =
                || Entry { signal, ticket, kept: None, swapped: None, forwarded_copy: None };
            let entry = entries.by_handle.entry(signal.handle()).or_insert_with(unused);
            entry.claim(&mut entries.claimed);

            let value_before = signal.value();
            let is_alone = entry.kept.is_none() && entry.swapped.is_none();
            // Others that we cannot see may complete a counter or an IPC signal, and overwrite its stamps.
            let is_private = || value_before == 1 && !signal.is_shared_between_processes();
            if is_alone
                && (matches!(operation, Operation::Passive | Operation::PassiveCopy)
                    || is_private())
            {
                let sdma_before = operation.is_copy().then(|| signal.sdma_stamps());
                let packet_before = signal.packet_stamps();
                entry.kept = Some(Kept {
                    ticket,
                    lane,
                    sequence,
                    packet_before,
                    sdma_before,
                    value_before,
                    ended: None,
                });
                entry.forwarded_copy = entry.forwarded_copy.filter(|_| !operation.is_copy());
                return Decision::Keep(ticket);
            }
            entry.swapped = Some(match entry.swapped {
                None => (Swapped::In(lane), 1),
                Some((Swapped::In(same), count)) if std::ptr::eq(same, lane) => {
                    (Swapped::In(lane), count + 1)
                }
                Some((_, count)) => (Swapped::InSeveralLanes, count + 1),
            });
            self.shard(signal.handle()).swapped.fetch_add(1, Release);
            Decision::Swap(entry.ticket)
        })
    }

    /// The end of a kept operation. Its entry stays until `release`, so that a thread that sees the
    /// signal complete still knows to wait for the record.
    pub fn peek(&self, handle: u64, ticket: Ticket) -> Option<Finished> {
        let entries = self.shard(handle).entries.lock();
        match entries.by_handle.get(&handle) {
            Some(Entry { signal, kept: Some(kept), .. }) if kept.ticket == ticket => {
                kept.finished(*signal)
            }
            _ => Some(entries.claimed.get(&ticket).copied().unwrap_or_default()),
        }
    }

    pub fn release(&self, handle: u64, ticket: Ticket) {
        self.update(handle, |entries| {
            let entry = entries.by_handle.get_mut(&handle);
            if entry.and_then(|entry| entry.kept.take_if(|kept| kept.ticket == ticket)).is_none() {
                entries.claimed.remove(&ticket);
            }
        });
    }

    /// Ends a swapped operation. If it `finished`, the program's signal is completed as the engine would have.
    pub fn forward(
        &self,
        handle: u64,
        ticket: Ticket,
        finished: Option<Finished>,
        copy: Option<ForwardedCopy>,
    ) {
        self.shard(handle).swapped.fetch_sub(1, Release);
        self.update(handle, |entries| {
            let Some(entry) =
                entries.by_handle.get_mut(&handle).filter(|entry| entry.ticket == ticket)
            else {
                return;
            };
            entry.swapped =
                entry.swapped.and_then(|(place, count)| (count > 1).then_some((place, count - 1)));
            let Some(finished) = finished else { return };
            // It stays in the entry, so that a thread that sees the signal complete waits for its record.
            if let Some(kept) = &mut entry.kept {
                kept.ended = kept.finished(entry.signal);
            }
            match (entry.kept.as_mut().filter(|kept| kept.ended.is_none()), copy) {
                // That one ends later, so its stamps are those the program would have read.
                (Some(kept), _) => kept.value_before = kept.value_before.saturating_sub(1),
                (None, None) => entry.signal.set_packet_stamps(finished.stamps),
                (None, copy) => entry.forwarded_copy = copy,
            }
            match finished.error {
                0 => RUNTIME.decrement(entry.signal),
                error => RUNTIME.store(entry.signal, error),
            }
        });
    }

    /// The lane and sequence of a kept operation that has ended, and the place of any swapped ones.
    pub fn pending(&self, handle: u64) -> (Option<(&'static Lane, u64)>, Option<Swapped>) {
        let entries = self.shard(handle).entries.lock();
        let Some(entry) = entries.by_handle.get(&handle) else { return (None, None) };
        let ended = entry.kept.as_ref().filter(|kept| kept.finished(entry.signal).is_some());
        (ended.map(|kept| (kept.lane, kept.sequence)), entry.swapped.map(|(place, _)| place))
    }

    pub fn is_swapped(&self, handle: u64) -> bool {
        // Just after a doorbell, the lock would wait for all its stores.
        let shard = self.shard(handle);
        shard.swapped.load(Acquire) != 0
            && shard.entries.lock().by_handle.get(&handle).is_some_and(|it| it.swapped.is_some())
    }

    pub fn forwarded_copy(&self, handle: u64) -> Option<ForwardedCopy> {
        self.shard(handle).entries.lock().by_handle.get(&handle)?.forwarded_copy
    }

    /// Call before the signal is destroyed. A kept operation that is still running ends without times.
    pub fn forget(&self, handle: u64) {
        self.update(handle, |entries| {
            if let Some(mut entry) = entries.by_handle.remove(&handle) {
                entry.claim(&mut entries.claimed);
            }
        });
    }

    pub fn forget_all(&self) {
        for shard in self.0.iter() {
            *shard.entries.lock() = Entries::default();
            shard.watched.store(0, Release);
        }
    }
}
