//! Counter tracks, whose values need their changes in order of time.

use super::sequence::{Sequence, Track};
use hsatrace_capture::catalog::AgentId;
use hsatrace_capture::event::{MemoryEvent, MemoryOperation};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// Records come nearly in order. One that is later than this many others is counted from the time
/// that the counter has reached.
const HELD_WORK: usize = 1 << 12;
/// Those of two threads can lie a whole buffer apart.
const HELD_MEMORY_EVENTS: usize = 1 << 16;

/// Gives items back in order of time, once `HELD` later ones have come.
struct Reorder<T, const HELD: usize>(VecDeque<(u64, T)>);

impl<T, const HELD: usize> Reorder<T, HELD> {
    #[inline]
    fn push(&mut self, ns: u64, item: T) -> Option<(u64, T)> {
        if self.0.back().is_none_or(|last| last.0 <= ns) {
            self.0.push_back((ns, item));
        } else {
            self.0.insert(self.0.partition_point(|held| held.0 <= ns), (ns, item));
        }
        if self.0.len() > HELD { self.0.pop_front() } else { None }
    }
}

/// The sum of amounts that each last for a while.
pub struct Level {
    track: Track,
    starts: Reorder<(u64, u64), HELD_WORK>,
    ends: Reorder<u64, { usize::MAX }>,
    reached_ns: u64,
    sum: u64,
}

impl Level {
    pub fn new(track: Track) -> Self {
        let starts = Reorder(VecDeque::new());
        Self { track, starts, ends: Reorder(VecDeque::new()), reached_ns: 0, sum: 0 }
    }

    /// An amount that lasts until `u64::MAX` stays.
    #[inline]
    pub fn add(&mut self, sequence: &mut Sequence, from: u64, until: u64, amount: u64) {
        if let Some(start) = self.starts.push(from, (until, amount)) {
            self.rise(sequence, start);
        }
    }

    #[inline]
    fn rise(&mut self, sequence: &mut Sequence, (ns, (until, amount)): (u64, (u64, u64))) {
        self.fall_until(sequence, ns);
        if until != u64::MAX {
            self.ends.push(until, amount);
        }
        self.set(sequence, ns, self.sum.wrapping_add(amount));
    }

    #[inline]
    fn fall_until(&mut self, sequence: &mut Sequence, until: u64) {
        while let Some((ns, amount)) = self.ends.0.pop_front_if(|end| end.0 <= until) {
            self.set(sequence, ns, self.sum.wrapping_sub(amount));
        }
    }

    #[inline]
    fn set(&mut self, sequence: &mut Sequence, ns: u64, sum: u64) {
        (self.reached_ns, self.sum) = (self.reached_ns.max(ns), sum);
        sequence.counter(self.track, self.reached_ns, sum);
    }

    pub fn finish(&mut self, sequence: &mut Sequence) {
        while let Some(start) = self.starts.0.pop_front() {
            self.rise(sequence, start);
        }
        self.fall_until(sequence, u64::MAX);
    }
}

/// Tells apart the addresses of real memory, the handles of virtual memory, and queues' scratch.
#[derive(PartialEq, Eq, Hash)]
enum Block {
    Real(u64),
    Virtual(u64),
    Scratch(u32),
}

/// The bytes that each agent has allocated. A free names only its address.
pub struct Allocated {
    events: Reorder<MemoryEvent, HELD_MEMORY_EVENTS>,
    blocks: FxHashMap<Block, (AgentId, u64)>,
    totals: FxHashMap<AgentId, u64>,
}

/// The time at which an agent's total changed, and the new total.
pub type Change = (AgentId, u64, u64);

impl Allocated {
    pub fn new() -> Self {
        let (blocks, totals) = Default::default();
        Self { events: Reorder(VecDeque::new()), blocks, totals }
    }

    pub fn add(&mut self, event: &MemoryEvent) -> Option<Change> {
        // Another thread can be given an address before the free of it has returned.
        let ns = if is_allocation(event) { event.span.end_ns } else { event.span.start_ns };
        let due = self.events.push(ns, *event)?;
        self.apply(due)
    }

    pub fn finish(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.events.0).into_iter().filter_map(|due| self.apply(due)).collect()
    }

    fn apply(&mut self, (ns, event): (u64, MemoryEvent)) -> Option<Change> {
        use MemoryOperation::*;
        let block = match event.operation {
            Allocate | Free => Block::Real(event.address),
            VirtualAllocate | VirtualFree => Block::Virtual(event.address),
            ScratchAllocate | ScratchFree | ScratchReclaim => Block::Scratch(event.queue?.0),
        };
        let added = event.agent.filter(|_| is_allocation(&event)).map(|it| (it, event.bytes));
        let removed = match added {
            Some(added) => self.blocks.insert(block, added),
            None => self.blocks.remove(&block),
        };
        for (change, sign) in [(removed, u64::MAX), (added, 1)] {
            if let Some((agent, bytes)) = change {
                let total = self.totals.entry(agent).or_default();
                *total = total.wrapping_add(bytes.wrapping_mul(sign));
            }
        }
        added.or(removed).map(|(agent, _)| (agent, ns, self.totals[&agent]))
    }
}

fn is_allocation(event: &MemoryEvent) -> bool {
    use MemoryOperation::*;
    matches!(event.operation, Allocate | VirtualAllocate | ScratchAllocate)
}
