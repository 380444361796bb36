//! How a packet processor talks to the runtime: signals, and fields of the runtime's `amd_queue_t`.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::Context;
use super::memory::{Fault, Memory, Plain};
use super::ring::Ring;

// Offsets from the read index in `amd_queue_t`.
const QUEUE_PROPERTIES: u64 = 52;
const QUEUE_INACTIVE_SIGNAL: u64 = 64;

/// `amd_signal_t`.
#[repr(C)]
pub struct Signal {
    kind: AtomicU64,
    value: AtomicU64,
    mailbox: AtomicU64,
    event_id: AtomicU32,
    start: AtomicU64,
    end: AtomicU64,
}

// SAFETY: it holds only integers.
unsafe impl Plain for Signal {}

impl Signal {
    pub fn completion(handle: u64, memory: &Memory) -> Result<Option<&Self>, Fault> {
        (handle != 0).then(|| memory.shared(handle)).transpose()
    }

    pub fn value(&self) -> i64 {
        self.value.load(Acquire) as i64
    }

    /// The event to set after changing its value.
    pub fn event(&self) -> Option<u32> {
        (self.mailbox.load(Relaxed) != 0).then(|| self.event_id.load(Relaxed))
    }

    pub fn complete(&self, stamps: Option<(u64, u64)>) {
        if let Some((start, end)) = stamps {
            self.start.store(start, Relaxed);
            self.end.store(end, Release);
        }
        self.value.fetch_sub(1, AcqRel);
    }
}

pub fn is_profiling(ring: &Ring, memory: &Memory) -> Result<bool, Fault> {
    let properties = memory.shared::<AtomicU32>(ring.layout.read_pointer + QUEUE_PROPERTIES)?;
    Ok(properties.load(Relaxed) & 1 << 3 != 0)
}

#[derive(Clone, Copy)]
pub enum QueueError {
    Code,
    Format,
}

impl QueueError {
    /// Makes the runtime call the queue's error callback.
    pub fn report(self, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
        let (signal_value, exception) = match self {
            Self::Code => (8, 1 << 17),
            Self::Format => (32, 1 << 19),
        };
        let memory = &context.memory;
        let event = if context.report_exceptions {
            let [_, _, _, exceptions, event] = memory.read::<[u64; 5]>(ring.layout.save_area)?;
            memory.shared::<AtomicU64>(exceptions)?.fetch_or(exception, AcqRel);
            Some(event as u32)
        } else {
            let handle = memory.read(ring.layout.read_pointer + QUEUE_INACTIVE_SIGNAL)?;
            let signal = memory.shared::<Signal>(handle)?;
            let event = signal.event();
            signal.value.store(signal_value, Release);
            event
        };
        event.into_iter().for_each(|event| context.interrupt(event));
        Ok(())
    }
}
