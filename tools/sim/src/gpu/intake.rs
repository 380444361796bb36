//! Which of an AQL queue's packets may be taken, and when their slots are given back.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hsatrace_sim_options::{Doorbell, SimOptions};

use super::clock::{Nanos, now};
use super::packet::{INVALID, Packet};
use super::ring::Ring;

const NEVER_RUNG: u64 = u64::MAX;
/// We poll the doorbell, so one producer's lower value can hide another's higher one from us.
/// Slots that were reserved when we saw a ring therefore count as rung after this long.
const HIDDEN_RING_DELAY: Nanos = 20_000_000;
const READ_INDEX_DELAY: Nanos = 300_000;

pub struct Intake {
    doorbell: &'static AtomicU64,
    mode: Doorbell,
    late_read_index: bool,
    last_ring: u64,
    /// Packets below this index may run.
    limit: u64,
    /// The write index at the last ring, and since when it has been all that we wait for.
    reserved_at_ring: (u64, Option<Nanos>),
    /// The next packet to take.
    pub next: u64,
    read_index: u64,
    /// A read index that is being held back, and until when.
    held: Option<(u64, Nanos)>,
}

impl Intake {
    pub fn new(doorbell: &'static AtomicU64, options: &SimOptions) -> Self {
        doorbell.store(NEVER_RUNG, Release);
        Self {
            doorbell,
            mode: options.doorbell,
            late_read_index: options.late_read_index,
            last_ring: NEVER_RUNG,
            limit: if options.ignore_write_index { u64::MAX } else { 0 },
            reserved_at_ring: (0, None),
            next: 0,
            read_index: 0,
            held: None,
        }
    }

    /// Whether the packet at this index, not below `next`, has been submitted.
    pub fn is_ready(&mut self, ring: &Ring, index: u64) -> bool {
        if index >= self.limit {
            match self.mode {
                Doorbell::Eager => self.limit = ring.write.load(Acquire),
                Doorbell::Strict => self.read_doorbell(ring),
            }
        }
        // A slot that has not been given back still holds the packet of the lap before.
        index < self.limit
            && index - self.read_index < ring.layout.ring_bytes / 64
            && ring.word(index * 64).load(Acquire) as u8 != INVALID
    }

    pub fn take(&mut self, ring: &Ring) -> Option<Packet> {
        self.is_ready(ring, self.next).then(|| {
            let start = self.next * 64;
            self.next += 1;
            let word = |offset: usize| u64::from(ring.word(start + offset as u64).load(Relaxed));
            Packet(std::array::from_fn(|n| word(n * 8) | word(n * 8 + 4) << 32))
        })
    }

    fn read_doorbell(&mut self, ring: &Ring) {
        let rung = self.doorbell.load(Acquire);
        if rung != self.last_ring && rung != NEVER_RUNG {
            let written = ring.write.load(Acquire);
            if rung >= written {
                crate::complain(format_args!(
                    "queue {} was rung with {rung}, but its write index is {written}",
                    ring.number
                ));
                std::process::abort();
            }
            self.last_ring = rung;
            self.limit = self.limit.max(rung + 1);
            self.reserved_at_ring = (written, None);
        } else if let (reserved, since) = &mut self.reserved_at_ring
            && *reserved > self.limit
            && *since.get_or_insert_with(now) + HIDDEN_RING_DELAY < now()
        {
            self.limit = *reserved;
        }
    }

    /// Gives back the slots below `finished`, at once or later. Returns when to call again.
    pub fn release(&mut self, ring: &Ring, mut finished: u64) -> Option<Nanos> {
        if finished == self.read_index {
            return None;
        }
        if self.late_read_index {
            let (index, due) = *self.held.get_or_insert((finished, now() + READ_INDEX_DELAY));
            if now() < due {
                return Some(due);
            }
            (finished, self.held) = (index, None);
        }
        for index in self.read_index..finished {
            let header = ring.word(index * 64);
            header.store(header.load(Relaxed) & !0xffff | u32::from(INVALID), Relaxed);
        }
        self.read_index = finished;
        ring.read.store(finished, Release);
        None
    }
}
