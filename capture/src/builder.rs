//! Writes a capture from events, through the real buffers and writer. For tests and benchmarks of readers.

use crate::catalog::Process;
use crate::clock::{ClockId, HostTicks, Sample};
use crate::event::{Event, Origin, Outcome};
use crate::record::*;
use crate::{Buffers, Class, Definition, Limits, Stream, Writer};
use std::fs::File;
use std::io;
use std::path::Path;

/// All its clocks count nanoseconds, so events read back as they were given. The packets of one
/// queue must come in rising order, and the queue must be defined, as must the names of ranges.
pub struct Builder {
    writer: Writer,
    calls: Stream,
    submissions: Stream,
    completions: Stream,
    events: u64,
}

impl Builder {
    pub fn create(path: &Path, process: Process) -> io::Result<Self> {
        Self::with_limits(path, process, Limits::default())
    }

    pub fn with_limits(path: &Path, process: Process, limits: Limits) -> io::Result<Self> {
        let file = File::create(path)?;
        let writer =
            Writer::start(file, std::path::absolute(path)?, limits, Definition::Process(process))?;
        let stream = |class| Stream::new(writer.buffers(), class);
        let builder = Self {
            calls: stream(Class::Calls),
            submissions: stream(Class::Submissions),
            completions: stream(Class::Completions),
            writer,
            events: 0,
        };
        builder.define(Definition::Clock(ClockId::Host, Sample::default()));
        Ok(builder)
    }

    /// For counting work that has no record.
    pub fn buffers(&self) -> &'static Buffers {
        self.writer.buffers()
    }

    pub fn define(&self, definition: Definition) {
        self.buffers().define(&definition);
    }

    pub fn add(&mut self, event: Event) {
        self.events += 1;
        if self.events.is_multiple_of(8192) {
            self.flush();
        }
        let submission = |origin: Origin, lane, sequence| {
            let Origin { thread, correlation, has_call, submit_ns } = origin;
            Submission {
                by: Submitter { thread, has_call, correlation, at: HostTicks(submit_ns) },
                lane,
                sequence,
            }
        };
        match event {
            Event::Dispatch(d) => {
                let work = submission(d.origin, LaneId::of_queue(d.queue), d.packet);
                let shape = LaunchShape {
                    grid: d.grid,
                    workgroup: d.workgroup,
                    lds_bytes: d.lds_bytes,
                    scratch_bytes: d.scratch_bytes,
                };
                self.submissions
                    .push_with(work.dispatch(d.id, d.kernel, &shape), &d.context.words());
                self.complete(&work, d.outcome);
            }
            Event::Barrier(b) => {
                let work = submission(b.origin, LaneId::of_queue(b.queue), b.packet);
                self.submissions.push(work.barrier(b.kind, b.completion_signal, b.waits_on));
                self.complete(&work, b.outcome);
            }
            Event::Copy(c) => {
                let transfer = Transfer {
                    kind: c.kind,
                    direction: c.direction,
                    source_agent: c.source_agent,
                    destination_agent: c.destination_agent,
                    source: c.source,
                    destination: c.destination,
                    bytes: c.bytes,
                };
                let mut work = submission(c.origin, LaneId::of_copies(c.agent), self.events);
                if let (true, Outcome::Timed(span)) = (c.kind.is_timed_on_host(), c.outcome) {
                    (work.sequence, work.by.at) = (0, HostTicks(span.start_ns));
                    return self
                        .calls
                        .push_with(work.copy(&transfer, span.duration_ns()), &c.context.words());
                }
                self.submissions.push_with(work.copy(&transfer, 0), &c.context.words());
                self.complete(&work, c.outcome);
            }
            Event::Call(call) => {
                let Some(mut slot) = self.calls.slot(5 + call.arguments.len() + call.stack.len())
                else {
                    return;
                };
                let [start, end] =
                    [call.start_ns, call.end_ns.unwrap_or(call.start_ns)].map(HostTicks);
                let frames = (!call.stack.is_empty()).then_some(call.stack.len() as u64);
                let fixed = call_start(start, end, call.correlation, call.result);
                fixed
                    .iter()
                    .chain(call.arguments)
                    .chain(call.stack)
                    .chain(&frames)
                    .for_each(|word| slot.put(*word));
                let kind = if call.end_ns.is_some() { Kind::Call } else { Kind::Entered };
                slot.publish(kind, call.function | frames.map_or(0, |_| HAS_STACK), call.thread);
            }
            Event::Marker(m) => {
                let record = MarkerRecord {
                    kind: m.kind,
                    text: MarkerText::Bytes(m.text.as_bytes()),
                    thread: m.thread,
                    correlation: m.correlation,
                    depth: m.depth,
                    start: HostTicks(m.start_ns),
                    end: m.end_ns.map(HostTicks),
                };
                record.write(&mut self.calls);
            }
            Event::Memory(m) => {
                let by = Submitter {
                    thread: m.thread,
                    has_call: false,
                    correlation: m.correlation,
                    at: HostTicks(m.span.start_ns),
                };
                let change = MemoryChange {
                    operation: m.operation,
                    agent: m.agent,
                    queue: m.queue,
                    address: m.address,
                    bytes: m.bytes,
                    flags: m.flags,
                };
                self.calls.push(change.record(by, HostTicks(m.span.end_ns)));
            }
        }
    }

    fn complete(&mut self, work: &Submission, outcome: Outcome) {
        let completion = match outcome {
            Outcome::Timed(span) => {
                Completion::BootNanos { start: span.start_ns, end: span.end_ns }
            }
            Outcome::Untimed => Completion::Untimed,
            Outcome::Failed(error) => Completion::Failed(error),
            Outcome::Unfinished => return,
        };
        self.completions.push(completion.record(work.lane, work.sequence));
    }

    /// Writes what was added so far; later events go into new blocks.
    pub fn flush(&mut self) {
        self.writer.flush();
    }

    pub fn finish(self) -> io::Result<()> {
        self.writer.close().map(drop)
    }
}
