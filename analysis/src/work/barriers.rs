//! Which barrier stood before each kernel in its queue.

use hsatrace_capture::catalog::QueueId;
use hsatrace_capture::event::{Barrier, Dispatch};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// More than a queue has slots.
const MOST_PENDING: usize = 1 << 17;
const MOST_SIGNALS: usize = 1 << 16;

#[derive(Default)]
pub struct Barriers {
    /// Packet and signal of those that wait for something, and that no kernel has followed yet.
    pending: FxHashMap<QueueId, BinaryHeap<Reverse<(u64, u64)>>>,
    /// The queue whose barrier last completed each signal.
    pub completed_by: FxHashMap<u64, QueueId>,
}

impl Barriers {
    pub fn add(&mut self, barrier: &Barrier) {
        if let Some(&signal) = barrier.waits_on.iter().find(|&&signal| signal != 0) {
            let pending = self.pending.entry(barrier.queue).or_default();
            if pending.len() == MOST_PENDING {
                pending.pop();
            }
            pending.push(Reverse((barrier.packet, signal)));
        }
        if barrier.completion_signal != 0 && self.completed_by.len() < MOST_SIGNALS {
            self.completed_by.insert(barrier.completion_signal, barrier.queue);
        }
    }

    /// The signal that the last barrier since the queue's previous kernel waited on, or 0.
    #[inline]
    pub fn before(&mut self, dispatch: &Dispatch) -> u64 {
        let Some(pending) = self.pending.get_mut(&dispatch.queue) else { return 0 };
        let mut waits_on = 0;
        while let Some(&Reverse((packet, signal))) = pending.peek()
            && packet < dispatch.packet
        {
            pending.pop();
            waits_on = signal;
        }
        waits_on
    }
}
