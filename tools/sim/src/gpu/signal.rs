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

    pub fn of_inactive_queue<'a>(ring: &Ring, memory: &'a Memory) -> Result<&'a Self, Fault> {
        memory.shared(memory.read(ring.layout.read_pointer + QUEUE_INACTIVE_SIGNAL)?)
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

pub fn queue_properties(ring: &Ring, memory: &Memory) -> Result<u32, Fault> {
    Ok(memory.shared::<AtomicU32>(ring.layout.read_pointer + QUEUE_PROPERTIES)?.load(Acquire))
}

pub fn is_profiling(ring: &Ring, memory: &Memory) -> Result<bool, Fault> {
    Ok(queue_properties(ring, memory)? & 1 << 3 != 0)
}

/// Tells the runtime why the queue has stopped.
pub fn stop_queue(reason: u64, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
    let signal = Signal::of_inactive_queue(ring, &context.memory)?;
    let event = signal.event();
    signal.value.store(reason, Release);
    event.into_iter().for_each(|event| context.interrupt(event));
    Ok(())
}

#[derive(Clone, Copy)]
pub enum QueueError {
    Code,
    Format,
    Abort,
    Trap,
    IllegalInstruction,
    Aperture,
}

impl QueueError {
    /// Makes the runtime call the queue's error callback, unless a debugger takes it.
    pub fn report(self, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
        let (signal_value, exception) = match self {
            Self::Code => (8, 1 << 17),
            Self::Format => (32, 1 << 19),
            Self::Abort => (1 << 31, 1),
            Self::Trap => (1 << 31, 2),
            Self::IllegalInstruction => (1 << 30, 1 << 3),
            Self::Aperture => (1 << 29, 1 << 5),
        };
        if !context.report_exceptions {
            return stop_queue(signal_value, ring, context);
        }
        if context.debugger.as_mut().is_some_and(|it| it.raise(Some(ring.number), exception)) {
            return Ok(());
        }
        send_to_runtime(exception, ring, context)
    }
}

pub fn send_to_runtime(exceptions: u64, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
    let [_, _, _, raised, event] = context.memory.read::<[u64; 5]>(ring.layout.save_area)?;
    context.memory.shared::<AtomicU64>(raised)?.fetch_or(exceptions, AcqRel);
    context.interrupt(event as u32);
    Ok(())
}
