//! The packet processor of one AQL queue.
//!
//! Work has exact times of its own. Its signal follows as soon after its end as this thread gets
//! to run, and a packet that was already waiting starts at that end, however late we are.

use std::sync::Arc;

use hsatrace_sim_options::{Entry, Failure, Kind, Oddity};

use super::Context;
use super::builtin::{Arguments, Effect};
use super::clock::{GpuClock, Nanos, now};
use super::intake::Intake;
use super::kernels::{Fate, Kernel};
use super::memory::Fault;
use super::packet::{Packet, Type};
use super::ring::Ring;
use super::scratch::Scratch;
use super::signal::{self, QueueError, Signal};
use super::waves::{Course, Resident, Waves};

/// Bounds the time until other queues, and the driver, have their turn.
const PACKETS_PER_TURN: usize = 64;
const MAX_SIDE_BY_SIDE: usize = 32;
/// Where the kernels that are told to fault do so.
const FAULT_ADDRESS: u64 = 0xdead000;
const NEVER: Nanos = Nanos::MAX;

pub struct Processor {
    intake: Intake,
    clock: GpuClock,
    /// The packet that was taken last, until it starts.
    front: Option<Packet>,
    /// Since when `front` has waited for other signals.
    blocked_since: Option<Nanos>,
    /// In order of index.
    running: Vec<Work>,
    /// The packets below this index were seen waiting before the running ones ended.
    seen_waiting: u64,
    /// The latest start or end so far: no packet starts before it.
    time: Nanos,
    kernels_started: u64,
    last_end_stamp: u64,
    scratch: Scratch,
    internal: bool,
    failed: bool,
    pub waves: Waves,
}

struct Work {
    packet: Packet,
    index: u64,
    kernel: Option<Arc<Kernel>>,
    effect: Option<Effect>,
    bytes: u64,
    odd: Option<Oddity>,
    start: Nanos,
    end: Nanos,
}

impl Processor {
    pub fn new(intake: Intake, clock: GpuClock) -> Self {
        Self {
            intake,
            clock,
            front: None,
            blocked_since: None,
            running: Vec::new(),
            seen_waiting: 0,
            time: 0,
            kernels_started: 0,
            last_end_stamp: 0,
            scratch: Scratch::default(),
            internal: false,
            failed: false,
            waves: Waves::default(),
        }
    }

    pub fn turn(&mut self, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
        if !self.waves.is_empty() {
            self.run_waves(ring, context)?;
        }
        for _ in 0..PACKETS_PER_TURN {
            if !(self.finish_one(ring, context)? || self.start_one(ring, context)?) {
                break;
            }
            context.busy = true;
        }
        self.release_slots(ring, context);
        Ok(())
    }

    #[cold]
    fn run_waves(&mut self, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
        self.forget_waves_of_finished_kernels();
        let ended = self.waves.run(ring, context)?;
        if let Some(work) = self.running.iter_mut().find(|work| Some(work.index) == ended) {
            work.end = now();
        }
        Ok(())
    }

    fn forget_waves_of_finished_kernels(&mut self) {
        self.waves.keep(|index| self.running.iter().any(|work| work.index == index));
    }

    pub fn save_waves(&mut self, ring: &Ring, context: &Context) -> Result<(), Fault> {
        self.forget_waves_of_finished_kernels();
        for work in &self.running {
            let Some(kernel) = &work.kernel else { continue };
            let course = match kernel.fate(work.packet.grid(), 0) {
                Fate::Runs => continue,
                Fate::Fails(failure) => Course::Failed(failure),
                Fate::NeverEnds => Course::Endless,
                Fate::Lasts(_) if work.end == NEVER => Course::Failed(Failure::Fault),
                Fate::Lasts(_) => Course::Finite,
            };
            let kernel = Resident { packet: work.packet, index: work.index, course };
            self.waves.start(kernel, ring, context)?;
        }
        self.waves.save(ring, context)
    }

    fn start_one(&mut self, ring: &Ring, context: &mut Context) -> Result<bool, Fault> {
        let room = if context.options.out_of_order { MAX_SIDE_BY_SIDE } else { 1 };
        if self.running.len() >= room || self.failed {
            return Ok(false);
        }
        if self.scratch != Scratch::Settled {
            if !self.running.is_empty() || !self.scratch.settle(ring, context)? {
                return Ok(false);
            }
            (self.time, self.blocked_since) = (now(), None);
        }
        if self.front.is_none() {
            self.front = self.intake.take(ring);
        }
        let Some(packet) = &mut self.front else { return Ok(false) };
        if packet.has_barrier_bit() && !self.running.is_empty() {
            return Ok(false);
        }

        let index = self.intake.next - 1;
        let reached = match self.blocked_since {
            Some(since) => since,
            None if index < self.seen_waiting => self.time,
            None => now().max(self.time),
        };
        if !packet.dependencies_met(&context.memory)? {
            self.blocked_since = Some(reached);
            return Ok(false);
        }
        let packet = *packet;
        // The signals of a barrier may have fallen at any time until now.
        let unblocked = if packet.kind() == Type::Dispatch { reached } else { now() };
        let (start, end) = (reached, unblocked);
        let mut work =
            Work { packet, index, kernel: None, effect: None, bytes: 0, odd: None, start, end };
        match packet.kind() {
            Type::Unsupported => return self.fail(QueueError::Format, ring, context),
            Type::Dispatch | Type::ClusterDispatch if packet.kernel_object() == 0 => {
                return self.fail(QueueError::Code, ring, context);
            }
            Type::Dispatch | Type::ClusterDispatch => {
                let bytes = packet.scratch_bytes();
                if bytes != 0 && !self.scratch.admit(bytes, index, ring, context)? {
                    return Ok(false);
                }
                work.start = unblocked;
                if let Err(fault) = self.launch(&mut work, ring, context) {
                    self.running.push(work);
                    return Err(fault);
                }
            }
            Type::Vendor => context.kernels.flush(),
            Type::BarrierAnd | Type::BarrierOr | Type::BarrierValue => {
                context.journal.totals.barriers += 1;
            }
        }
        context.journal.totals.packets += 1;
        (self.front, self.blocked_since, self.time) = (None, None, unblocked);
        if work.end == unblocked && work.effect.is_none() {
            self.finish(&work, ring, context)?;
        } else {
            self.running.push(work);
        }
        Ok(true)
    }

    fn launch(&mut self, work: &mut Work, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
        let kernel = context.kernels.at(work.packet.kernel_object(), &context.memory)?;
        context.journal.totals.dispatches += 1;
        self.kernels_started += 1;
        self.internal |= kernel.internal;
        let (fate, builtin) =
            (kernel.fate(work.packet.grid(), self.kernels_started), kernel.builtin);
        let accessed = kernel.access(&work.packet, &context.memory);
        work.kernel = Some(kernel);

        let (&Fate::Lasts(duration), Ok(())) = (&fate, accessed) else {
            work.end = NEVER;
            if let Fate::Runs = fate {
                let (packet, index) = (work.packet, work.index);
                let kernel = Resident { packet, index, course: Course::Executed };
                return self.waves.start(kernel, ring, context);
            }
            context.journal.record(|| self.entry(work, ring, self.clock.ticks(work.start), 0));
            let Fate::Fails(failure) = fate else { return accessed };
            let error = match failure {
                Failure::Fault => return Err(Fault(FAULT_ADDRESS)),
                Failure::Reset | Failure::Ecc => {
                    context.reset = Some((ring.layout.gpu, failure));
                    return Ok(());
                }
                Failure::Assert => QueueError::Abort,
                Failure::Illegal => QueueError::IllegalInstruction,
                Failure::Aperture => QueueError::Aperture,
            };
            return self.fail(error, ring, context).map(drop);
        };
        work.end = work.start + duration;
        let mut oddities = context.options.odd_stamps.iter().filter(|_| !self.internal);
        let odd = oddities.find(|odd| self.kernels_started.is_multiple_of(odd.every.into()));
        work.odd = odd.map(|odd| odd.oddity);
        let arguments = Arguments { memory: &context.memory, address: work.packet.arguments() };
        work.effect = builtin.map(|builtin| builtin(&arguments)).transpose()?;
        if let Some(Effect::Transfer(transfer)) = &work.effect {
            work.bytes = transfer.bytes();
        }
        Ok(())
    }

    /// Finishes the running kernel that ends first, if its time has come.
    fn finish_one(&mut self, ring: &Ring, context: &mut Context) -> Result<bool, Fault> {
        for work in &mut self.running {
            let Some(effect) = &mut work.effect else { continue };
            context.busy |= matches!(effect, Effect::Transfer(_));
            if effect.advance(&context.memory)? {
                (work.effect, work.end) = (None, work.end.max(now()));
            }
        }
        let timed = self.running.iter().enumerate().filter(|(_, work)| work.effect.is_none());
        let Some((end, position)) = timed.map(|(position, work)| (work.end, position)).min() else {
            return Ok(false);
        };
        if now() < end {
            if !context.options.out_of_order
                || self.front.is_some_and(|next| next.has_barrier_bit())
            {
                self.look_ahead(ring, end);
            }
            context.wake_at(end);
            return Ok(false);
        }
        let work = self.running.remove(position);
        self.finish(&work, ring, context)?;
        Ok(true)
    }

    /// Notes which packets are waiting, while nothing can start before `deadline`.
    fn look_ahead(&mut self, ring: &Ring, deadline: Nanos) {
        let mut index = self.seen_waiting.max(self.intake.next);
        while self.intake.is_ready(ring, index) {
            index += 1;
        }
        if now() <= deadline {
            self.seen_waiting = index;
        }
    }

    fn finish(&mut self, work: &Work, ring: &Ring, context: &mut Context) -> Result<(), Fault> {
        self.time = self.time.max(work.end);
        let (start, end) = self.stamps(work);
        self.release_slots(ring, context);

        let signal = Signal::completion(work.packet.completion_signal(), &context.memory)?;
        // Read first: the program may destroy the signal as soon as its value falls.
        let event = signal.and_then(Signal::event);
        if work.packet.kind() != Type::Vendor {
            let interrupt = event.is_some();
            context.journal.record(|| Entry { interrupt, ..self.entry(work, ring, start, end) });
        }
        if let Some(signal) = signal {
            let stamped = work.odd != Some(Oddity::Missing)
                && (event.is_some() || !context.options.stamps_need_interrupt)
                && signal::is_profiling(ring, &context.memory)?;
            signal.complete(stamped.then_some((start, end)));
        }
        event.into_iter().for_each(|event| context.interrupt(event));
        Ok(())
    }

    fn stamps(&mut self, work: &Work) -> (u64, u64) {
        let (start, end) = (self.clock.ticks(work.start), self.clock.ticks(work.end));
        let previous_end = self.last_end_stamp;
        if work.kernel.is_some() {
            self.last_end_stamp = end;
        }
        match work.odd {
            Some(Oddity::Overlap) if previous_end != 0 => (previous_end - 3, end),
            Some(Oddity::Inverted) => (end, start),
            Some(Oddity::Missing) => (0, 0),
            _ => (start, end),
        }
    }

    fn release_slots(&mut self, ring: &Ring, context: &mut Context) {
        let unstarted = self.intake.next - u64::from(self.front.is_some());
        let finished = self.running.first().map_or(unstarted, |work| work.index);
        if let Some(due) = self.intake.release(ring, finished) {
            context.wake_at(due);
        }
    }

    /// Stops the queue at a malformed packet or a trap.
    fn fail(
        &mut self,
        error: QueueError,
        ring: &Ring,
        context: &mut Context,
    ) -> Result<bool, Fault> {
        self.failed = true;
        error.report(ring, context).map(|()| false)
    }

    fn entry(&self, work: &Work, ring: &Ring, start_ticks: u64, end_ticks: u64) -> Entry {
        let finished = work.end != NEVER;
        let mut entry = Entry {
            kind: Kind::Barrier,
            internal: self.internal,
            index: work.index,
            bytes: work.bytes,
            start_ticks,
            end_ticks,
            start_ns: work.start,
            end_ns: if finished { work.end } else { 0 },
            odd: work.odd,
            finished,
            signal: work.packet.completion_signal() != 0,
            ..ring.entry()
        };
        if let Some(kernel) = &work.kernel {
            (entry.kind, entry.name) = (Kind::Dispatch, kernel.name.clone());
            (entry.grid, entry.workgroup) = (work.packet.grid(), work.packet.workgroup());
        }
        entry
    }
}
