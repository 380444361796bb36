//! Records copies, whichever entry point they came through.

use crate::agents::Agent;
use crate::failure::guard;
use crate::gate;
use crate::hook::is_success;
use crate::thread::{self, Thread};
use crate::tracer::{Tracer, tracer};
use hsatrace_capture::Tally;
use hsatrace_capture::event::{CopyKind, Direction};
use hsatrace_capture::record::{Completion, LaneId, Submission, Transfer};
use hsatrace_collector::{Lane, Operation, host_clock};
use hsatrace_hsa::signal::Signal;

/// One end of a copy: an address, and the agent that the caller named for it, or 0.
#[derive(Clone, Copy)]
pub struct End {
    pub address: u64,
    pub agent: u64,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub kind: CopyKind,
    pub source: End,
    pub destination: End,
    pub bytes: u64,
    /// Whether `HSA_REV_COPY_DIR` applies to it.
    pub is_reversible: bool,
}

impl Request {
    fn transfer(&self, thread: &Thread, tracer: &'static Tracer) -> Option<Transfer> {
        let agents = &tracer.agents;
        let [source, destination] = [self.source, self.destination].map(|end| {
            let owner =
                thread.owners.owner(end.address, tracer).and_then(|owner| agents.get(owner));
            owner.or_else(|| agents.find(end.agent)).or(agents.host())
        });
        let (source, destination) = (source?, destination?);
        Some(Transfer {
            kind: self.kind,
            direction: match (source.is_gpu(), destination.is_gpu()) {
                (false, false) => Direction::HostToHost,
                (false, true) => Direction::HostToDevice,
                (true, false) => Direction::DeviceToHost,
                (true, true) => Direction::DeviceToDevice,
            },
            source_agent: source.id,
            destination_agent: destination.id,
            source: self.source.address,
            destination: self.destination.address,
            bytes: self.bytes,
        })
    }

    /// The agent whose engine and clock serve it, by the runtime's rule.
    fn engine(&self, tracer: &'static Tracer) -> Option<&'static Agent> {
        let mut named =
            [self.source.agent, self.destination.agent].map(|agent| tracer.agents.find(agent));
        if tracer.reverses_copies && self.is_reversible {
            named.reverse();
        }
        named[0].filter(|source| source.is_gpu()).or(named[1]).or(tracer.agents.host())
    }
}

/// An asynchronous operation that is about to reach the runtime.
pub struct Followed {
    lane: &'static Lane,
    sequence: u64,
    is_recorded: bool,
    /// Whether its record still lacks an end that no signal will give.
    is_unwatched: bool,
    /// The one to give the runtime.
    pub signal: u64,
}

impl Followed {
    /// `requests` are one operation, which completes `signal` once.
    ///
    /// # Safety
    /// `signal` is what the program passed.
    pub unsafe fn begin(requests: &[Request], signal: u64) -> Option<Self> {
        let (tracer, thread) = tracer().zip(thread::current())?;
        // SAFETY: the caller vouches for the handle, and it is forgotten when it is destroyed.
        let original = unsafe { Signal::from_handle(signal) };
        guard(|| {
            // The runtime does nothing for an empty copy, and never completes its signal.
            let lane = requests.iter().find(|request| request.bytes != 0)?.engine(tracer)?.copies;
            let is_recorded = gate::is_open(gate::COPIES);
            let by = is_recorded.then(|| thread.submitter(host_clock::now()));
            let mut context = thread.context();
            let mut submitting = lane.submit();
            let sequence = submitting.next_copy();
            match by {
                Some(by) => {
                    let submission = Submission { by, lane: submitting.id(), sequence };
                    for transfer in
                        requests.iter().filter_map(|request| request.transfer(thread, tracer))
                    {
                        submitting
                            .records()
                            .push_with(submission.copy(&transfer, 0), context.words());
                    }
                }
                None => tracer.buffers.count(Tally::Filtered, requests.len() as u64),
            }
            let is_timed = is_recorded && tracer.settings.copy_times;
            let operation = if is_timed { Operation::Copy } else { Operation::PassiveCopy };
            let swapped = original
                .and_then(|original| submitting.follow(sequence, original, operation, is_recorded));
            let is_unwatched = is_recorded && original.is_none();
            Some(Self {
                lane,
                sequence,
                is_recorded,
                is_unwatched,
                signal: swapped.map_or(signal, Signal::handle),
            })
        })?
    }

    /// Call with the runtime's answer.
    pub fn end(self, status: u64) {
        guard(|| {
            if let Some(tracer) = tracer().filter(|_| !is_success(status) && self.is_recorded) {
                tracer.aside("copies that the runtime refused count as unfinished; HIP makes such a copy again in another way");
            }
            if self.is_unwatched {
                let completion = if is_success(status) {
                    Completion::Untimed
                } else {
                    Completion::Failed((status as u32).into())
                };
                let mut submitting = self.lane.submit();
                let record = completion.record(submitting.id(), self.sequence);
                submitting.records().push(record);
            } else if !is_success(status) {
                self.lane.fail(self.sequence, status as u32);
            }
        });
    }
}

/// Makes a call that copies or fills before it returns, and times it on the host.
pub fn on_host(request: Request, call: impl FnOnce() -> u64) -> u64 {
    let Some((tracer, thread)) = tracer().zip(thread::current()).filter(|_| request.bytes != 0)
    else {
        return call();
    };
    if !gate::is_open(gate::COPIES) {
        tracer.buffers.count(Tally::Filtered, 1);
        return call();
    }
    let (start, status, end) = (host_clock::now(), call(), host_clock::now());
    guard(|| {
        let transfer = request.transfer(thread, tracer)?;
        let from_gpu =
            matches!(transfer.direction, Direction::DeviceToHost | Direction::DeviceToDevice);
        let lane = LaneId::of_copies(if from_gpu {
            transfer.source_agent
        } else {
            transfer.destination_agent
        });
        let by = thread.submitter(start);
        let submission = Submission { by, lane, sequence: (status as u32).into() };
        let record = submission.copy(&transfer, end.0.wrapping_sub(start.0));
        thread.records.try_borrow_mut().ok()?.push_with(record, thread.context().words());
        Some(())
    });
    status
}
