//! Finds the finished work of a lane, in any order, records its end and passes it on.

use crate::lane::{Identity, Pending};
use crate::outside::{Signal, Stream};
use crate::watch::{Finished, ForwardedCopy};
use crate::{Collector, pool};
use hsatrace_capture::record::Completion;
use hsatrace_capture::{Class, prepare_to_write};
use hsatrace_hsa::signal::Stamps;
use std::collections::VecDeque;

/// Work starts in order, so a scan stops after this many unfinished operations in a row. The
/// collector also makes full scans, as often as a long backlog allows.
const LOOK_AHEAD: usize = 16;
const PREFETCH: usize = 12;
/// How many operations a sweep may spend on full scans, on average.
const FULL_SCAN_BUDGET: usize = 256;

pub(crate) struct Harvest {
    collector: &'static Collector,
    pub identity: Identity,
    records: Stream,
    in_flight: VecDeque<Pending>,
    arrivals: Vec<Pending>,
    /// Recorded, and waiting for the program's signal to be released or completed.
    ended: Vec<(Pending, Finished)>,
    pub freed: Vec<Signal>,
    /// How many in flight wait for us to forward their completion.
    pub swapped: usize,
    /// Whether anything arrived or ended since the collector last cleared this.
    pub moved: bool,
    pub quiet_sweeps: u32,
    full_scan_credit: usize,
}

impl Pending {
    fn is_swapped(&self) -> bool {
        self.pooled.is_some() && self.original != 0
    }
}

#[inline(always)]
fn finished(pooled: Signal, is_copy: bool) -> Option<Finished> {
    let value = pooled.value();
    if value > 0 {
        return None;
    }
    let sdma = is_copy.then(|| pooled.sdma_stamps()).filter(|stamps| stamps.end != 0);
    Some(Finished { stamps: sdma.unwrap_or_else(|| pooled.packet_stamps()), error: value })
}

impl Harvest {
    pub fn new(collector: &'static Collector) -> Self {
        Self {
            collector,
            identity: Identity::default(),
            records: Stream::new(collector.buffers, Class::Completions),
            in_flight: VecDeque::new(),
            arrivals: Vec::new(),
            ended: Vec::new(),
            freed: Vec::new(),
            swapped: 0,
            moved: false,
            quiet_sweeps: 0,
            full_scan_credit: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &Pending> {
        self.in_flight.iter()
    }

    /// `swap` exchanges an empty list for the submitters'.
    #[inline]
    pub fn take_over(&mut self, swap: impl FnOnce(&mut Vec<Pending>)) {
        swap(&mut self.arrivals);
        self.moved |= !self.arrivals.is_empty();
        self.swapped += self.arrivals.iter().filter(|pending| pending.is_swapped()).count();
        self.in_flight.extend(&self.arrivals);
        self.arrivals.clear();
    }

    /// The collector's periodic look.
    pub fn sweep(&mut self) {
        self.full_scan_credit += FULL_SCAN_BUDGET;
        let is_full = self.full_scan_credit >= self.in_flight.len();
        if is_full {
            self.full_scan_credit = 0;
        }
        self.collect(if is_full { u64::MAX } else { 0 });
    }

    pub fn collect(&mut self, mut through: u64) {
        // Once the program can see an end, all that ended before it must be in the capture. Work
        // that a scan passed over may have ended just before a later one that it found.
        while let Some(found) = self.scan(through) {
            through = found;
        }
        let mut ended = std::mem::take(&mut self.ended);
        // A second scan finds earlier work, whose completion must not be forwarded last.
        ended.sort_unstable_by_key(|(pending, _)| pending.sequence);
        for (pending, finished) in ended.drain(..) {
            self.pass_on(&pending, Some(finished));
        }
        self.ended = ended;
        if self.freed.len() >= pool::BATCH {
            self.collector.pool.give(&mut self.freed);
        }
    }

    /// Returns the last operation with a signal of the program that it found behind an unfinished one.
    fn scan(&mut self, through: u64) -> Option<u64> {
        let (mut seen, mut unfinished, mut misses, mut overtaker) = (0, 0, 0, None);
        while let Some(&pending) = self.in_flight.get(seen) {
            if misses >= LOOK_AHEAD && pending.sequence > through {
                break;
            }
            seen += 1;
            let has_ended = match pending.pooled {
                Some(signal) => self.end(pending, finished(signal, pending.is_copy)),
                None => {
                    self.end(pending, self.collector.watches.peek(pending.original, pending.ticket))
                }
            };
            if !has_ended {
                self.in_flight[unfinished] = pending;
                unfinished += 1;
                misses += 1;
                continue;
            }
            misses = 0;
            // The engine wrote these last, so each would be a wait of its own.
            if let Some(ahead) = self.in_flight.get(seen + PREFETCH).and_then(|next| next.pooled) {
                prepare_to_write(ahead.handle() as *const u8);
            }
            if pending.original != 0 {
                overtaker = (unfinished != 0).then_some(pending.sequence);
            }
        }
        self.moved |= unfinished < seen;
        self.in_flight.drain(unfinished..seen);
        overtaker
    }

    /// Returns whether it has ended. A copy for each source of `finished` keeps that in registers.
    #[inline(always)]
    fn end(&mut self, pending: Pending, finished: Option<Finished>) -> bool {
        let Some(finished) = finished else { return false };
        if pending.is_recorded {
            self.record(&pending, finished);
        }
        match pending.original {
            0 => self.recycle(&pending),
            _ => self.ended.push((pending, finished)),
        }
        true
    }

    #[inline(always)]
    fn record(&mut self, pending: &Pending, finished: Finished) {
        let Stamps { start, end } = finished.stamps;
        let completion = match self.identity.clock {
            _ if finished.error != 0 => Completion::Failed(finished.error),
            _ if start == 0 || end == 0 => Completion::Untimed,
            Some(clock) => {
                clock.note_stamp(end);
                Completion::DeviceTicks { start, end }
            }
            None => Completion::BootNanos { start, end },
        };
        self.records.push(completion.record(self.identity.id, pending.sequence));
    }

    #[inline]
    fn recycle(&mut self, pending: &Pending) {
        let Some(signal) = pending.pooled else { return };
        if pending.is_copy {
            signal.clear_sdma_stamps();
        }
        signal.set_packet_stamps(Stamps::default());
        signal.set_value(1);
        self.freed.push(signal);
    }

    /// Lets go of an operation's signals. Only if it `finished` does the program's complete.
    fn pass_on(&mut self, pending: &Pending, finished: Option<Finished>) {
        let watches = &self.collector.watches;
        if pending.is_swapped() {
            self.swapped -= 1;
            let copy = finished.filter(|_| pending.is_copy);
            let copy = copy.map(|finished| ForwardedCopy {
                agent: self.identity.agent,
                stamps: finished.stamps,
            });
            watches.forward(pending.original, pending.ticket, finished, copy);
        } else if pending.original != 0 {
            watches.release(pending.original, pending.ticket);
        }
        self.recycle(pending);
    }

    pub fn cancel(&mut self, sequence: u64, status: u32) {
        let place = self.in_flight.iter().rposition(|pending| pending.sequence == sequence);
        let Some(pending) = place.and_then(|place| self.in_flight.remove(place)) else { return };
        if pending.is_recorded {
            self.record(&pending, Finished { stamps: Stamps::default(), error: status.into() });
        }
        self.pass_on(&pending, None);
        // A batch can be refused with part of it under way, so its signal is never lent again.
        self.freed.pop_if(|_| pending.pooled.is_some());
    }

    pub fn abandon_rest(&mut self) {
        while let Some(pending) = self.in_flight.pop_front() {
            self.pass_on(&pending, None);
        }
        self.collector.pool.give(&mut self.freed);
        self.records.release();
        self.identity.owner = None;
    }
}
