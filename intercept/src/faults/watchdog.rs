//! Notices queues that stand still. It rides on the writer's chores, and only reads.

use super::{observe, report_in_background, waits};
use crate::tracer::Tracer;
use hsatrace_capture::Definition;
use hsatrace_capture::catalog::{AgentId, QueueId};
use hsatrace_capture::clock::boot_ns;
use hsatrace_incident::evidence::Incident;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

/// After this long, the state of the queues goes into the capture, in case the program is killed.
const STANDSTILL: Duration = Duration::from_millis(400);
/// The same state is stored once, and one that keeps changing no more often than this.
const STORE_PERIOD: Duration = Duration::from_secs(1);
const MOST_SIGNALS_STORED: usize = 256;

#[derive(Default)]
pub struct Watchdog(Mutex<Memory>);

#[derive(Default)]
struct Memory {
    /// The queues that had work at the last look.
    busy: BTreeMap<QueueId, Wait>,
    /// A program's long kernels are worth one report for each queue.
    reported: BTreeSet<QueueId>,
    /// With a digest of the state.
    stored: Option<(Instant, u64)>,
}

#[derive(Clone, Copy)]
struct Wait {
    agent: AgentId,
    oldest: u64,
    write: u64,
    /// Unlike the capture's clock, this one stops while the machine sleeps.
    since: Instant,
    since_ns: u64,
    is_in_a_report: bool,
}

impl Watchdog {
    pub(super) fn still_since(&self, queue: QueueId, oldest: u64) -> Option<u64> {
        self.0.lock().busy.get(&queue).filter(|it| it.oldest == oldest).map(|it| it.since_ns)
    }

    pub fn look(&self, tracer: &'static Tracer) {
        let positions = tracer.queues.positions();
        // In this order, so that a report never shows less than the timeout.
        let now_ns = boot_ns();
        let (now, mut memory) = (Instant::now(), self.0.lock());
        let before = std::mem::take(&mut memory.busy);
        for (id, agent, unfinished) in positions.into_iter().filter(|it| !it.2.is_empty()) {
            let (oldest, write) = (unfinished.start, unfinished.end);
            let new = || Wait {
                agent,
                oldest,
                write,
                since: now,
                since_ns: now_ns,
                is_in_a_report: false,
            };
            let wait =
                before.get(&id).copied().filter(|it| it.oldest == oldest).unwrap_or_else(new);
            memory.busy.insert(id, Wait { write, ..wait });
        }
        let is_to_be_stored = memory.has_new_standstill(now);
        let hang = tracer.settings.hang_timeout.and_then(|timeout| memory.new_hang(now, timeout));
        drop(memory);

        if is_to_be_stored {
            let (mut state, _) = observe::queues(tracer, 0);
            state.queues.iter_mut().for_each(|queue| queue.signals.truncate(MOST_SIGNALS_STORED));
            state.copies.truncate(MOST_SIGNALS_STORED);
            tracer.buffers.define(&Definition::Standstill(state));
        }
        if let Some(incident) = hang {
            let _ = report_in_background(tracer, incident, None);
        }
    }
}

impl Memory {
    fn has_new_standstill(&mut self, now: Instant) -> bool {
        let still = || self.busy.iter().filter(|(_, wait)| now - wait.since >= STANDSTILL);
        let Some(shortest) = still().map(|(_, wait)| now - wait.since).min() else { return false };
        let positions = still().map(|(id, wait)| (id, wait.oldest, wait.write));
        let digest = FxBuildHasher.hash_one((Vec::from_iter(positions), waits::all()));
        // A kernel that is meant to run for days must not fill the capture.
        let period = STORE_PERIOD.max(shortest / 8);
        let is_new = self.stored.is_none_or(|(at, was)| was != digest && now - at >= period);
        if is_new {
            self.stored = Some((now, digest));
        }
        is_new
    }

    fn new_hang(&mut self, now: Instant, timeout: Duration) -> Option<Incident> {
        let hung = self.busy.iter().filter(|(id, wait)| {
            now - wait.since >= timeout && !wait.is_in_a_report && !self.reported.contains(id)
        });
        let (&queue, &Wait { agent, .. }) = hung.min_by_key(|(_, wait)| wait.since)?;
        self.reported.insert(queue);
        // The queues of a deadlock stop one after another, and this report shows them all.
        self.busy.values_mut().for_each(|wait| wait.is_in_a_report = true);
        Some(Incident::Hang { queue, agent })
    }
}
