//! Turns records into events: converts their times and joins work with its completion.

use super::markers::Markers;
use super::pending::{Pending, Waiting, halves};
use super::{Select, host_clock};
use crate::catalog::{AgentId, Catalog, QueueId};
use crate::clock::{ClockId, Converter};
use crate::event::*;
use crate::record::{HAS_STACK, Head, Kind, LaneId, Status};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io;

struct Lane {
    place: (AgentId, QueueId),
    /// Its agent's place in `agent_clocks`, if that has samples.
    clock: Option<usize>,
    waiting: Waiting,
}

#[derive(Default)]
struct Lanes {
    all: Vec<Lane>,
    places: FxHashMap<LaneId, usize>,
    /// Records come in runs from one lane, which spares most a hash.
    latest: Option<(LaneId, usize)>,
}

impl Lanes {
    #[inline(always)]
    fn find(&mut self, id: LaneId) -> Option<usize> {
        if self.latest.is_none_or(|(latest, _)| latest != id) {
            self.latest = Some((id, *self.places.get(&id)?));
        }
        self.latest.map(|(_, place)| place)
    }
}

/// Counts events and hands on those that were asked for.
struct Outlet<F> {
    select: Select,
    counts: Counts,
    visit: F,
}

impl<F: FnMut(Event) -> io::Result<()>> Outlet<F> {
    #[inline(always)]
    fn work(&mut self, work: &Pending, at: (AgentId, QueueId), end: Outcome) -> io::Result<()> {
        work.with_event(
            at,
            end,
            #[inline(always)]
            |event| self.count_and_visit(event, end),
        )
        .unwrap_or(Ok(()))
    }

    #[inline(always)]
    fn count_and_visit(&mut self, event: Event, outcome: Outcome) -> io::Result<()> {
        let (timed, wanted) = match event {
            Event::Dispatch(_) => (&mut self.counts.kernels, self.select.kernels),
            Event::Copy(_) => (&mut self.counts.copies, self.select.copies),
            _ => return if self.select.barriers { (self.visit)(event) } else { Ok(()) },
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
    agent_clocks: Vec<(AgentId, Converter)>,
    lanes: Lanes,
    /// Blocking calls that have not returned, by correlation id: head, start and words.
    entered: BTreeMap<u64, (Head, u64, Vec<u64>)>,
    markers: Markers,
    /// The records now coming were made between these times.
    pub near_ns: [u64; 2],
    outlet: Outlet<F>,
}

impl<'a, F: FnMut(Event) -> io::Result<()>> Assembler<'a, F> {
    pub fn new(
        catalog: &'a Catalog,
        clocks: &BTreeMap<ClockId, Converter>,
        select: Select,
        visit: F,
    ) -> Self {
        let agent_clocks = clocks.iter().filter_map(|(id, clock)| match id {
            ClockId::Agent(agent) if clock.has_samples() => Some((*agent, clock.clone())),
            _ => None,
        });
        Self {
            catalog,
            host_clock: host_clock(clocks),
            agent_clocks: agent_clocks.collect(),
            lanes: Lanes::default(),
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

    #[cold]
    fn add_lane(&mut self, id: LaneId) -> usize {
        let queue = QueueId(id.0);
        let of_queue = || self.catalog.queues.get(&queue).map(|queue| queue.agent);
        let agent = id.copying_agent().or_else(of_queue).unwrap_or_default();
        self.lanes.all.push(Lane {
            place: (agent, queue),
            clock: self.agent_clocks.binary_search_by_key(&agent, |clock| clock.0).ok(),
            waiting: Waiting::default(),
        });
        *self.lanes.places.entry(id).or_insert(self.lanes.all.len() - 1)
    }

    #[inline(always)]
    fn submission(&mut self, kind: Kind, head: Head, words: &[u64]) -> io::Result<()> {
        let [at, correlation, sequence, thread_and_lane, ref rest @ ..] = *words else {
            return Ok(());
        };
        let [thread, id] = halves(thread_and_lane);
        let [submit_ns] = self.host_clock.convert([at], self.near_ns);
        let place = self.lanes.find(LaneId(id)).unwrap_or_else(|| self.add_lane(LaneId(id)));
        let numbers = [submit_ns, correlation, sequence];
        let is_added = self.lanes.all[place].waiting.add((kind, head), numbers, thread, rest);
        if is_added && kind != Kind::Dispatch { self.end_if_known(place, at) } else { Ok(()) }
    }

    /// For the work that has just joined a lane, `at` that time.
    #[inline(never)]
    fn end_if_known(&mut self, place: usize, at: u64) -> io::Result<()> {
        let lane = &mut self.lanes.all[place];
        let is_known = |work: &Pending| work.lacks_signal() || work.ticks_on_host().is_some();
        let Some(work) = lane.waiting.take_back_if(is_known) else { return Ok(()) };
        let place = lane.place;
        // A copy that is timed on the host has its call's status in place of a sequence.
        let outcome = match (work.ticks_on_host(), work.sequence) {
            (None, _) => Outcome::Untimed,
            (Some(taken), 0) => Outcome::Timed(self.host_span(at, taken)),
            (Some(_), status) => Outcome::Failed(status as i64),
        };
        self.outlet.work(&work, place, outcome)
    }

    #[inline(always)]
    fn completion(&mut self, head: Head, words: &[u64]) -> io::Result<()> {
        let (&[start, sequence, taken, ..], Some(lane)) =
            (words, self.lanes.find(LaneId(head.id())))
        else {
            return Ok(());
        };
        let lane = &mut self.lanes.all[lane];
        lane.waiting.end(
            sequence,
            #[inline(always)]
            |work| {
                let ends = [start, start.wrapping_add(taken)];
                let timed =
                    |[start_ns, end_ns]: [u64; 2]| Outcome::Timed(Span { start_ns, end_ns });
                let outcome = match (Status::from_code(head.tag()), lane.clock) {
                    (Some(Status::DeviceTicks), Some(clock)) => {
                        timed(self.agent_clocks[clock].1.convert(ends, [work.submit_ns; 2]))
                    }
                    (Some(Status::BootNanos), _) => timed(ends),
                    (Some(Status::Failed), _) => Outcome::Failed(taken as i64),
                    _ => Outcome::Untimed,
                };
                self.outlet.work(work, lane.place, outcome)
            },
        )
    }

    #[inline(always)]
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
        self.lanes.all.sort_unstable_by_key(|lane| lane.place.1);
        for lane in &self.lanes.all {
            for work in lane.waiting.unfinished() {
                self.outlet.work(work, lane.place, Outcome::Unfinished)?;
            }
        }
        for (head, start_ns, words) in self.entered.values() {
            (self.outlet.visit)(Event::Call(&call_event(*head, words, *start_ns, None)))?;
        }
        self.markers.finish(self.catalog, &mut self.outlet.visit)?;
        Ok(self.outlet.counts)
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
