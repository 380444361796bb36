//! Turns records into events: converts their times and joins work with its completion.

use super::markers::Markers;
use super::{Select, host_clock};
use crate::catalog::{AgentId, Catalog, KernelId, QueueId};
use crate::clock::{ClockId, Converter};
use crate::event::*;
use crate::record::{HAS_CALL, HAS_STACK, Head, Kind, LaneId, Status};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::io;

enum Work {
    Dispatch(Dispatch),
    Barrier(Barrier),
    Copy(MemoryCopy),
}

struct Lane {
    agent: AgentId,
    /// Submitted and not complete, by sequence. The entries of a batch copy share one.
    pending: VecDeque<(u64, Work)>,
    latest_ranges: Ranges,
}

/// Counts events and hands on those that were asked for.
struct Outlet<F> {
    select: Select,
    counts: Counts,
    visit: F,
}

impl<F: FnMut(Event) -> io::Result<()>> Outlet<F> {
    #[inline]
    fn work(&mut self, work: &mut Work, outcome: Outcome) -> io::Result<()> {
        let (timed, wanted, event) = match work {
            Work::Barrier(barrier) => {
                barrier.outcome = outcome;
                return if self.select.barriers {
                    (self.visit)(Event::Barrier(barrier))
                } else {
                    Ok(())
                };
            }
            Work::Dispatch(dispatch) => {
                dispatch.outcome = outcome;
                (&mut self.counts.kernels, self.select.kernels, Event::Dispatch(dispatch))
            }
            Work::Copy(copy) => {
                copy.outcome = outcome;
                (&mut self.counts.copies, self.select.copies, Event::Copy(copy))
            }
        };
        match outcome {
            Outcome::Timed(span) => {
                *timed += 1;
                self.counts.inverted += u64::from(span.is_inverted());
            }
            _ => self.counts.unfinished += 1,
        }
        if wanted { (self.visit)(event) } else { Ok(()) }
    }
}

pub struct Assembler<'a, F> {
    catalog: &'a Catalog,
    host_clock: Converter,
    agent_clocks: FxHashMap<AgentId, Converter>,
    lanes: FxHashMap<LaneId, Lane>,
    /// Blocking calls that have not returned, by correlation id: head, start and words.
    entered: BTreeMap<u64, (Head, u64, Vec<u64>)>,
    markers: Markers,
    /// The records now coming were made between these times.
    pub near_ns: [u64; 2],
    outlet: Outlet<F>,
}

fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

impl<'a, F: FnMut(Event) -> io::Result<()>> Assembler<'a, F> {
    pub fn new(
        catalog: &'a Catalog,
        clocks: &BTreeMap<ClockId, Converter>,
        select: Select,
        visit: F,
    ) -> Self {
        let agent_clocks = clocks.iter().filter_map(|(id, clock)| match id {
            ClockId::Agent(agent) => Some((*agent, clock.clone())),
            ClockId::Host => None,
        });
        Self {
            catalog,
            host_clock: host_clock(clocks),
            agent_clocks: agent_clocks.collect(),
            lanes: FxHashMap::default(),
            entered: BTreeMap::new(),
            markers: Markers::default(),
            near_ns: [0; 2],
            outlet: Outlet { select, counts: Counts::default(), visit },
        }
    }

    pub fn counts(&mut self) -> &mut Counts {
        &mut self.outlet.counts
    }

    /// A record that makes no sense is passed over: only a forged checksum lets one get here.
    #[inline]
    pub fn record(&mut self, kind: Kind, head: Head, words: &[u64]) -> io::Result<()> {
        match kind {
            Kind::Dispatch | Kind::Barrier | Kind::Copy => self.submission(kind, head, words),
            Kind::Completion => self.completion(head, words),
            Kind::Call | Kind::Entered => self.call(kind, head, words),
            Kind::Memory => self.memory(head, words),
            Kind::Marker => self.marker(head, words),
            Kind::Text => Ok(()),
        }
    }

    #[inline]
    fn host_span(&mut self, start: u64, taken: u64) -> Span {
        let [start_ns, end_ns] =
            self.host_clock.convert([start, start.wrapping_add(taken)], self.near_ns);
        Span { start_ns, end_ns }
    }

    fn submission(&mut self, kind: Kind, head: Head, words: &[u64]) -> io::Result<()> {
        let [at, correlation, sequence, thread_and_lane, ref rest @ ..] = *words else {
            return Ok(());
        };
        let [thread, lane] = halves(thread_and_lane);
        let submit_ns = self.host_span(at, 0).start_ns;
        let origin =
            Origin { thread, correlation, has_call: head.tag() & HAS_CALL != 0, submit_ns };
        let (tag, queue, outcome) = (head.tag() & !HAS_CALL, QueueId(lane), Outcome::Unfinished);
        let host_span = match (kind, rest) {
            (Kind::Copy, &[_, _, _, taken, ..]) => self.host_span(at, taken),
            _ => Span::default(),
        };
        let lane = self.lanes.entry(LaneId(lane)).or_insert_with_key(|id| {
            let of_queue = || self.catalog.queues.get(&queue).map(|queue| queue.agent);
            Lane {
                agent: id.copying_agent().or_else(of_queue).unwrap_or_default(),
                pending: VecDeque::new(),
                latest_ranges: Ranges::default(),
            }
        });
        let agent = lane.agent;
        let known_outcome = match (kind, rest) {
            (Kind::Dispatch, &[id, grid_xy, grid_z_and_workgroup, segments, ref context @ ..]) => {
                let ([x, y], [z, workgroup], [lds_bytes, scratch_bytes]) =
                    (halves(grid_xy), halves(grid_z_and_workgroup), halves(segments));
                let dispatch = Dispatch {
                    id,
                    kernel: KernelId(head.id()),
                    agent,
                    queue,
                    packet: sequence,
                    grid: [x, y, z],
                    workgroup: [workgroup as u16, (workgroup >> 16) as u16, tag],
                    lds_bytes,
                    scratch_bytes,
                    origin,
                    context: Context::from_words(context, &mut lane.latest_ranges),
                    outcome,
                };
                lane.pending.push_back((sequence, Work::Dispatch(dispatch)));
                None
            }
            (Kind::Barrier, &[completion_signal, a, b, c, d, e, ..]) => {
                let Some(kind) = BarrierKind::from_code(tag) else { return Ok(()) };
                let waits_on = [a, b, c, d, e];
                let barrier = Barrier {
                    kind,
                    agent,
                    queue,
                    packet: sequence,
                    waits_on,
                    completion_signal,
                    origin,
                    outcome,
                };
                lane.pending.push_back((sequence, Work::Barrier(barrier)));
                (completion_signal == 0).then_some(Outcome::Untimed)
            }
            (Kind::Copy, &[bytes, source, destination, _, ref context @ ..]) => {
                let (Some(kind), Some(direction)) =
                    (CopyKind::from_code(tag & 15), Direction::from_code(tag >> 4))
                else {
                    return Ok(());
                };
                let copy = MemoryCopy {
                    kind,
                    direction,
                    agent,
                    source_agent: AgentId(head.id() as u16),
                    destination_agent: AgentId((head.id() >> 16) as u16),
                    source,
                    destination,
                    bytes,
                    origin,
                    context: Context::from_words(context, &mut lane.latest_ranges),
                    outcome,
                };
                // Nothing completes those timed on the host, so their sequence holds the call's status.
                let on_host = if sequence == 0 {
                    Outcome::Timed(host_span)
                } else {
                    Outcome::Failed(sequence as i64)
                };
                lane.pending.push_back((sequence, Work::Copy(copy)));
                matches!(kind, CopyKind::Sync | CopyKind::Fill).then_some(on_host)
            }
            _ => return Ok(()),
        };
        // Work is large, so it is built in its place, and taken out again in these rare cases.
        match known_outcome.and_then(|outcome| Some((lane.pending.pop_back()?, outcome))) {
            Some(((_, mut work), outcome)) => self.outlet.work(&mut work, outcome),
            None => Ok(()),
        }
    }

    fn completion(&mut self, head: Head, words: &[u64]) -> io::Result<()> {
        let (&[start, sequence, taken, ..], Some(lane)) =
            (words, self.lanes.get_mut(&LaneId(head.id())))
        else {
            return Ok(());
        };
        let place = match lane.pending.front() {
            Some(first) if first.0 == sequence => 0,
            _ => lane.pending.partition_point(|pending| pending.0 < sequence),
        };
        // There is none if its submission was lost or fell out of the window.
        while let Some((_, work)) =
            lane.pending.get_mut(place).filter(|pending| pending.0 == sequence)
        {
            let ends = [start, start.wrapping_add(taken)];
            let timed = |[start_ns, end_ns]: [u64; 2]| Outcome::Timed(Span { start_ns, end_ns });
            let outcome = match Status::from_code(head.tag()) {
                Some(Status::DeviceTicks) => match self.agent_clocks.get_mut(&lane.agent) {
                    Some(clock) if clock.has_samples() => {
                        timed(clock.convert(ends, [work.origin().submit_ns; 2]))
                    }
                    _ => Outcome::Untimed,
                },
                Some(Status::BootNanos) => timed(ends),
                Some(Status::Failed) => Outcome::Failed(taken as i64),
                Some(Status::Untimed) | None => Outcome::Untimed,
            };
            self.outlet.work(work, outcome)?;
            match place {
                0 => drop(lane.pending.pop_front()),
                _ => drop(lane.pending.remove(place)),
            }
        }
        Ok(())
    }

    fn call(&mut self, kind: Kind, head: Head, words: &[u64]) -> io::Result<()> {
        self.outlet.counts.calls += u64::from(kind == Kind::Call);
        let (&[start, correlation, taken, _, ..], true) = (words, self.outlet.select.calls) else {
            return Ok(());
        };
        let span = self.host_span(start, taken);
        if kind == Kind::Entered {
            self.entered.insert(correlation, (head, span.start_ns, words.to_vec()));
            return Ok(());
        }
        if !self.entered.is_empty() {
            self.entered.remove(&correlation);
        }
        (self.outlet.visit)(Event::Call(&call_event(head, words, span.start_ns, Some(span.end_ns))))
    }

    fn memory(&mut self, head: Head, words: &[u64]) -> io::Result<()> {
        let &[start, correlation, taken, address, bytes, queue_and_agent, flags, ..] = words else {
            return Ok(());
        };
        let (Some(operation), true) =
            (MemoryOperation::from_code(head.tag()), self.outlet.select.memory)
        else {
            return Ok(());
        };
        let [queue, agent] = halves(queue_and_agent);
        let event = MemoryEvent {
            operation,
            agent: agent.checked_sub(1).map(|agent| AgentId(agent as u16)),
            queue: (queue != 0).then_some(QueueId(queue)),
            address,
            bytes,
            flags: flags as u32,
            thread: head.id(),
            correlation,
            span: self.host_span(start, taken),
        };
        (self.outlet.visit)(Event::Memory(&event))
    }

    fn marker(&mut self, head: Head, words: &[u64]) -> io::Result<()> {
        let (&[start, _, taken, ..], true) = (words, self.outlet.select.markers) else {
            return Ok(());
        };
        let span = self.host_span(start, taken);
        self.markers.add(head, words, span, self.catalog, &mut self.outlet.visit)
    }

    /// Yields what never finished.
    pub fn finish(mut self) -> io::Result<Counts> {
        for lane in self.lanes.into_iter().collect::<BTreeMap<_, _>>().into_values() {
            for (_, mut work) in lane.pending {
                self.outlet.work(&mut work, Outcome::Unfinished)?;
            }
        }
        for (head, start_ns, words) in self.entered.values() {
            (self.outlet.visit)(Event::Call(&call_event(*head, words, *start_ns, None)))?;
        }
        self.markers.finish(self.catalog, &mut self.outlet.visit)?;
        Ok(self.outlet.counts)
    }
}

impl Work {
    fn origin(&self) -> &Origin {
        match self {
            Work::Dispatch(Dispatch { origin, .. })
            | Work::Barrier(Barrier { origin, .. })
            | Work::Copy(MemoryCopy { origin, .. }) => origin,
        }
    }
}

/// `words` are at least the four that all calls have.
fn call_event(head: Head, words: &[u64], start_ns: u64, end_ns: Option<u64>) -> Call<'_> {
    let (arguments, stack) = match words[4..].split_last() {
        Some((&frames, rest)) if head.tag() & HAS_STACK != 0 => {
            rest.split_at(rest.len().saturating_sub(frames as usize))
        }
        _ => (&words[4..], &[][..]),
    };
    let (function, thread) = (head.tag() & !HAS_STACK, head.id());
    Call {
        function,
        thread,
        correlation: words[1],
        start_ns,
        end_ns,
        result: words[3],
        arguments,
        stack,
    }
}
