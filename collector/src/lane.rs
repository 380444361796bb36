//! The work in flight on one queue or copy agent.
//!
//! Submitters and harvesters have a lock each and meet only to swap a list. Locks are taken in the
//! order harvest, submit, signal shard.

use crate::harvest::Harvest;
use crate::outside::{AtomicBool, QuickGuard, QuickLock, Signal, Stream};
use crate::watch::{Decision, Operation, Ticket};
use crate::{Collector, GpuClock};
use hsatrace_capture::catalog::AgentId;
use hsatrace_capture::record::LaneId;
use hsatrace_capture::{Class, prepare_to_write};
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// What the collector needs of the queue behind a lane.
pub trait Owner: Sync {
    /// Called on each sweep while the lane is busy. Returns whether it needs another.
    fn tend(&'static self) -> bool;
}

#[derive(Clone, Copy, Default)]
pub struct Identity {
    pub id: LaneId,
    pub agent: AgentId,
    /// `None` if the agent's stamps are already system time.
    pub clock: Option<&'static GpuClock>,
    pub owner: Option<&'static dyn Owner>,
}

#[derive(Clone, Copy)]
pub(crate) struct Pending {
    pub sequence: u64,
    /// `None` if the program's signal was kept.
    pub pooled: Option<Signal>,
    /// The program's signal, or 0.
    pub original: u64,
    pub ticket: Ticket,
    pub is_copy: bool,
    /// Whether it has a record that needs a completion.
    pub is_recorded: bool,
}

pub(crate) struct Submit {
    pub id: LaneId,
    pub records: Stream,
    pub spare: Vec<Signal>,
    pub fresh: Vec<Pending>,
    pub copies: u64,
}

/// Keeps what submitters write off the cache lines that the collector writes.
#[repr(align(128))]
struct Apart<T>(T);

pub struct Lane {
    pub(crate) collector: &'static Collector,
    /// Set by submitters, and cleared by the collector after a while without work.
    pub(crate) busy: AtomicBool,
    /// The next submitter harvests first, which bounds the pool when the collector gets no CPU.
    is_behind: AtomicBool,
    submit: Apart<QuickLock<Submit>>,
    harvest: Apart<QuickLock<Harvest>>,
}

impl Lane {
    pub(crate) fn new(collector: &'static Collector) -> Self {
        let records = Stream::new(collector.buffers, Class::Submissions);
        let submit = Submit {
            id: LaneId::default(),
            records,
            spare: Vec::new(),
            fresh: Vec::new(),
            copies: 0,
        };
        let harvest = Apart(QuickLock::new(Harvest::new(collector)));
        Self {
            collector,
            busy: AtomicBool::new(false),
            is_behind: AtomicBool::new(false),
            submit: Apart(QuickLock::new(submit)),
            harvest,
        }
    }

    /// Starts a use of the lane. It must be new or closed.
    pub fn open(&self, identity: Identity) {
        self.harvest.0.lock().identity = identity;
        self.submit.0.lock().id = identity.id;
    }

    /// Makes sure that the collector looks at the lane soon.
    #[inline]
    pub fn stir(&self) {
        if !self.busy.load(SeqCst) {
            self.busy.store(true, SeqCst);
            self.collector.wake_if_parked();
        }
    }

    #[inline]
    pub fn submit(&'static self) -> Submitting {
        if self.is_behind.load(Relaxed) {
            self.help();
        }
        Submitting { lane: self, state: self.submit.0.lock() }
    }

    #[cold]
    fn help(&self) {
        self.is_behind.store(false, Relaxed);
        self.harvest(0);
    }

    /// Locks the harvesting side, with everything submitted so far handed over to it.
    pub(crate) fn harvester(&self) -> QuickGuard<'_, Harvest> {
        let mut harvest = self.harvest.0.lock();
        harvest.take_over(|arrivals| std::mem::swap(&mut self.submit.0.lock().fresh, arrivals));
        harvest
    }

    /// Records all finished work, looking at least as far as the operation numbered `through`.
    pub fn harvest(&self, through: u64) {
        self.harvester().collect(through);
    }

    /// The oldest operations in flight: each one's sequence, and the program's signal or 0.
    pub fn unfinished(&self, most: usize) -> Vec<(u64, u64)> {
        if !self.busy.load(SeqCst) {
            return Vec::new();
        }
        self.harvester().in_flight().take(most).map(|it| (it.sequence, it.original)).collect()
    }

    /// Takes back an operation that the runtime refused with `status`.
    pub fn fail(&self, sequence: u64, status: u32) {
        self.harvester().cancel(sequence, status);
    }

    /// Ends a use of the lane, once no engine can complete its work. What is left stays unfinished.
    pub fn close(&self) {
        let mut harvest = self.harvester();
        harvest.collect(u64::MAX);
        harvest.abandon_rest();
        let mut submit = self.submit.0.lock();
        submit.records.release();
        self.collector.pool.give(&mut submit.spare);
    }

    /// Gives the pool every signal that no unfinished work has.
    pub(crate) fn return_signals(&self) {
        let mut harvest = self.harvester();
        harvest.collect(u64::MAX);
        self.collector.pool.give(&mut harvest.freed);
        self.collector.pool.give(&mut self.submit.0.lock().spare);
    }

    /// Lets the collector forget the lane, unless work has just arrived.
    pub(crate) fn rest(&self, owner: Option<&'static dyn Owner>) {
        self.busy.store(false, SeqCst);
        if !self.submit.0.lock().fresh.is_empty() || owner.is_some_and(|owner| owner.tend()) {
            self.busy.store(true, SeqCst);
        }
    }
}

/// A value that is guarded by the right to submit to one lane, and so needs no lock of its own.
pub struct LaneCell<T> {
    lane: &'static Lane,
    value: UnsafeCell<T>,
}

// SAFETY: `get` lends the value only to the one holder of the lane's lock.
unsafe impl<T: Send> Sync for LaneCell<T> {}

impl<T> LaneCell<T> {
    pub fn new(lane: &'static Lane, value: T) -> Self {
        Self { lane, value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, submitting: &'a mut Submitting) -> &'a mut T {
        assert!(std::ptr::eq(self.lane, submitting.lane));
        // SAFETY: there is one `Submitting` for a lane at a time, and it stays borrowed.
        unsafe { &mut *self.value.get() }
    }
}

/// The right to submit to a lane.
pub struct Submitting {
    lane: &'static Lane,
    state: QuickGuard<'static, Submit>,
}

impl Submitting {
    #[inline]
    pub fn id(&self) -> LaneId {
        self.state.id
    }

    #[inline]
    pub fn records(&mut self) -> &mut Stream {
        &mut self.state.records
    }

    /// Copies have no index of their own.
    pub fn next_copy(&mut self) -> u64 {
        self.state.copies += 1;
        self.state.copies
    }

    #[inline]
    fn pooled(&mut self) -> Option<Signal> {
        if self.state.spare.is_empty() && self.lane.collector.pool.take(&mut self.state.spare) {
            self.lane.is_behind.store(true, Relaxed);
        }
        self.state.spare.pop()
    }

    #[inline]
    fn push(&mut self, pending: Pending) {
        let fresh = &mut self.state.fresh;
        fresh.push(pending);
        prepare_to_write(fresh.as_ptr().wrapping_add(fresh.len() + 16));
        self.lane.stir();
    }

    /// Follows a recorded kernel that has no signal, and returns the one to give it.
    #[inline]
    pub fn follow_unsignalled(&mut self, sequence: u64) -> Option<Signal> {
        let pooled = Some(self.pooled()?);
        self.push(Pending {
            sequence,
            pooled,
            original: 0,
            ticket: Ticket::default(),
            is_copy: false,
            is_recorded: true,
        });
        pooled
    }

    /// Follows an operation that completes `original`. Returns the signal to put in its place, if any.
    pub fn follow(
        &mut self,
        sequence: u64,
        original: Signal,
        operation: Operation,
        is_recorded: bool,
    ) -> Option<Signal> {
        let collector = self.lane.collector;
        let (pooled, ticket) =
            match collector.watches.begin(original, operation, self.lane, sequence) {
                Decision::Keep(ticket) => (None, ticket),
                Decision::Swap(ticket) => {
                    let Some(pooled) = self.pooled() else {
                        collector.watches.forward(original.handle(), ticket, None, None);
                        return None;
                    };
                    collector.hurry();
                    (Some(pooled), ticket)
                }
            };
        self.push(Pending {
            sequence,
            pooled,
            original: original.handle(),
            ticket,
            is_copy: operation.is_copy(),
            is_recorded,
        });
        pooled
    }
}
