//! A queue stops to ask the runtime for scratch memory, and again to give back a large amount.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Acquire;

use super::Context;
use super::memory::{Fault, Memory};
use super::ring::Ring;
use super::signal::{self, Signal};

/// Offset from the read index in `amd_queue_t`.
const SCRATCH_BYTES_PER_LANE: u64 = 48;
const USE_SCRATCH_ONCE: u32 = 1 << 4;

// What the queue's inactive signal tells the runtime.
const INSUFFICIENT: u64 = 1;
const RECLAIM: u64 = 512;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Scratch {
    #[default]
    Settled,
    Requested,
    /// A kernel has started with scratch that must go back when it ends.
    Borrowed,
    Returned,
}

impl Scratch {
    /// Moves on from a state other than `Settled`, once no kernel runs. Returns whether the queue may go on.
    pub fn settle(&mut self, ring: &Ring, context: &mut Context) -> Result<bool, Fault> {
        if *self == Self::Borrowed {
            *self = Self::Returned;
            return signal::stop_queue(RECLAIM, ring, context).map(|()| false);
        }
        let memory = &context.memory;
        let is_answered = Signal::of_inactive_queue(ring, memory)?.value() == 0
            && (*self == Self::Requested || !is_for_one_use(ring, memory)?);
        if is_answered {
            *self = Self::Settled;
        }
        Ok(is_answered)
    }

    /// Whether the kernel at `index`, which needs `bytes` for each work-item, can start.
    pub fn admit(
        &mut self,
        bytes: u32,
        index: u64,
        ring: &Ring,
        context: &mut Context,
    ) -> Result<bool, Fault> {
        let granted = context
            .memory
            .shared::<AtomicU32>(ring.layout.read_pointer + SCRATCH_BYTES_PER_LANE)?;
        if bytes <= granted.load(Acquire) {
            if is_for_one_use(ring, &context.memory)? {
                *self = Self::Borrowed;
            }
            return Ok(true);
        }
        // The runtime finds the packet at the read index.
        if ring.read.load(Acquire) == index {
            *self = Self::Requested;
            signal::stop_queue(INSUFFICIENT, ring, context)?;
        }
        Ok(false)
    }
}

fn is_for_one_use(ring: &Ring, memory: &Memory) -> Result<bool, Fault> {
    Ok(signal::queue_properties(ring, memory)? & USE_SCRATCH_ONCE != 0)
}
