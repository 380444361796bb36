//! Reads the state of the queues for a report, and changes nothing.

use super::Queues;
use super::queue::{Mode, Queue};
use hsatrace_capture::catalog::{self, AgentId, QueueId};
use hsatrace_capture::standstill::{Gap, QueueState};
use hsatrace_hsa::packet::Packet;
use hsatrace_hsa::queue::QueueHandle;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

type Slots = Vec<(u64, Packet)>;

impl Queues {
    fn living(&self) -> Vec<(catalog::Queue, &'static Queue)> {
        let registry = self.registry.lock();
        registry.by_address.values().map(|entry| (entry.described.clone(), entry.queue)).collect()
    }

    pub fn described(&self) -> Vec<catalog::Queue> {
        self.living().into_iter().map(|(described, _)| described).collect()
    }

    /// For each queue, the indices from its oldest unfinished packet to its write index.
    pub fn positions(&self) -> Vec<(QueueId, AgentId, Range<u64>)> {
        let position = |(described, queue): (catalog::Queue, &'static Queue)| {
            let followed = queue.lane.unfinished(1);
            let submitting = queue.lane.submit();
            let unfinished = queue.unfinished(queue.handle(&submitting)?, &followed);
            Some((described.id, described.agent, unfinished))
        };
        self.living().into_iter().filter_map(position).collect()
    }

    /// Each queue, with copies of up to `most_slots` of its oldest packets.
    pub fn inspect(&self, most_slots: u64) -> Vec<(QueueState, Slots)> {
        let living = self.living().into_iter();
        living.filter_map(|(described, queue)| queue.inspect(described.id, most_slots)).collect()
    }
}

impl Queue {
    /// An intercept queue's read index runs ahead of the hardware, so `followed` counts too.
    fn unfinished(&self, handle: QueueHandle, followed: &[(u64, u64)]) -> Range<u64> {
        let oldest = followed
            .first()
            .map_or(u64::MAX, |&(index, _)| index)
            .min(handle.hardware_read_index());
        let is_shadowed = self.mode() == Mode::Shadow;
        oldest..if is_shadowed {
            self.reserved.load(Acquire)
        } else {
            handle.hardware_write_index()
        }
    }

    fn inspect(&'static self, id: QueueId, most_slots: u64) -> Option<(QueueState, Slots)> {
        let mut signals = self.lane.unfinished(usize::MAX);
        let submitting = self.lane.submit();
        let handle = self.handle(&submitting)?;
        let (read, slots) = (handle.hardware_read_index(), u64::from(handle.slots()));
        let Range { start: oldest, end: write } = self.unfinished(handle, &signals);
        let is_handed_back = self.mode() == Mode::HandedBack;
        let untouched = if is_handed_back { read } else { self.published.load(Relaxed).max(read) };

        // Beyond these, a slot holds a packet of another lap.
        let in_ring =
            oldest.max(write.min(read + slots).saturating_sub(slots))..write.min(read + slots);
        let is_filled = |index: &u64| handle.packet(*index).header().is_ready(|| true);
        let unpublished = untouched..in_ring.end;
        let unrung = self.rung.load(Relaxed).max(untouched);
        let is_unrung = !is_handed_back && !self.rings_itself.load(Relaxed) && unrung < in_ring.end;
        let gap = unpublished.clone().find(|index| !is_filled(index)).map(|index| (index, false));
        let gap = gap.or(is_unrung.then_some((unrung, true)));
        let gap = gap.map(|(packet, is_filled)| Gap {
            packet,
            is_filled,
            thread: self.origins.reserver(packet),
        });

        signals.retain(|&(index, _)| index < untouched);
        let as_written = unpublished.filter(is_filled);
        signals.extend(as_written.map(|index| (index, handle.packet(index).completion_signal())));
        signals.retain(|&(_, signal)| signal != 0);
        let copied =
            in_ring.take(most_slots as usize).filter(|it| *it < untouched || is_filled(it));
        let packets = copied.map(|index| (index, handle.packet(index).clone())).collect();
        let read = handle.hardware_queue().map(|_| read);
        Some((QueueState { id, oldest, read, write, still_since_ns: None, gap, signals }, packets))
    }
}
