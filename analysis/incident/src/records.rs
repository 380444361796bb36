//! What a capture has begun and not ended.

use crate::evidence::Live;
use hsatrace_capture::catalog::{KernelId, QueueId};
use hsatrace_capture::event::{Barrier, Dispatch, Event, MemoryCopy, Origin, Outcome, Task};
use hsatrace_capture::{Capture, Select};
use hsatrace_config::Settings;
use hsatrace_output::names::demangle;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// No ring is longer, so a barrier this far back has passed.
const MOST_SLOTS: u64 = 1 << 17;

pub enum Work {
    Dispatch(Dispatch),
    Barrier(Barrier),
}

impl Work {
    pub fn origin(&self) -> &Origin {
        match self {
            Self::Dispatch(Dispatch { origin, .. }) | Self::Barrier(Barrier { origin, .. }) => {
                origin
            }
        }
    }
}

#[derive(Default)]
pub struct QueueRecords {
    pub unfinished: BTreeMap<u64, Work>,
    /// Barriers without a signal, after the last packet that finished.
    pub silent: BTreeMap<u64, Work>,
    /// The index after that packet.
    pub passed: u64,
    /// Finished packets that the ring still holds.
    pub finished: BTreeSet<u64>,
}

pub struct Wait {
    pub function: u16,
    pub thread: u32,
    pub start_ns: u64,
    pub words: Vec<u64>,
}

#[derive(Default)]
pub struct Records {
    pub queues: BTreeMap<QueueId, QueueRecords>,
    pub copies: Vec<MemoryCopy>,
    pub waits: Vec<Wait>,
    pub last_collective: Option<Dispatch>,
}

impl Records {
    /// For a living process, as of the moment at which its rings were read.
    pub fn read(capture: &Capture, live: Option<&Live>, settings: &Settings) -> io::Result<Self> {
        let now_ns = live.map_or(u64::MAX, |live| live.state.at_ns);
        let is_open = |outcome| match outcome {
            Outcome::Timed(span) => span.end_ns > now_ns,
            outcome => outcome == Outcome::Unfinished,
        };
        let kernels = capture.catalog().kernels.values();
        let collectives: BTreeSet<KernelId> = kernels
            .filter(|kernel| settings.is_communication(&demangle(&kernel.symbol)))
            .map(|it| it.id)
            .collect();
        let mut records = Self::default();
        capture.read(Select { memory: false, markers: false, ..Select::ALL }, |event| {
            match event {
                Event::Dispatch(it) if is_open(it.outcome) => {
                    records
                        .queue(it.queue)
                        .unfinished
                        .insert(it.packet, Work::Dispatch(it.clone()));
                }
                Event::Dispatch(it) => {
                    records.finish(it.queue, it.packet, live);
                    if collectives.contains(&it.kernel)
                        || matches!(it.context.task, Task::Collective(_))
                    {
                        records.last_collective = Some(it.clone());
                    }
                }
                Event::Barrier(it) if it.completion_signal == 0 => {
                    let queue = records.queue(it.queue);
                    queue.silent.insert(it.packet, Work::Barrier(*it));
                    queue.pass(it.packet.saturating_sub(MOST_SLOTS));
                }
                Event::Barrier(it) if is_open(it.outcome) => {
                    records.queue(it.queue).unfinished.insert(it.packet, Work::Barrier(*it));
                }
                Event::Barrier(it) => records.finish(it.queue, it.packet, live),
                Event::Copy(it) if is_open(it.outcome) && it.origin.submit_ns <= now_ns => {
                    records.copies.push(it.clone());
                }
                Event::Call(it) if it.end_ns.is_none() => records.waits.push(Wait {
                    function: it.function,
                    thread: it.thread,
                    start_ns: it.start_ns,
                    words: it.arguments.to_vec(),
                }),
                _ => {}
            }
            Ok(())
        })?;
        Ok(records)
    }

    fn queue(&mut self, id: QueueId) -> &mut QueueRecords {
        self.queues.entry(id).or_default()
    }

    fn finish(&mut self, id: QueueId, packet: u64, live: Option<&Live>) {
        let queue = self.queue(id);
        queue.pass(packet.saturating_add(1));
        if live.is_some_and(|live| live.slots.contains_key(&(id, packet))) {
            queue.finished.insert(packet);
        }
    }
}

impl QueueRecords {
    /// Nothing starts before the barriers ahead of it have passed.
    fn pass(&mut self, until: u64) {
        self.passed = self.passed.max(until);
        while self.silent.first_key_value().is_some_and(|(&packet, _)| packet < self.passed) {
            self.silent.pop_first();
        }
    }
}
