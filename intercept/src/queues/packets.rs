//! The one routine that records a packet and gives it a signal. Both front ends feed it.

use super::held_up::HeldUp;
use super::origins::Reservation;
use super::queue::Queue;
use crate::context::ContextWords;
use crate::gate;
use crate::hip::next_graph_position;
use crate::thread::Thread;
use crate::tracer::Tracer;
use hsatrace_capture::Tally;
use hsatrace_capture::clock::HostTicks;
use hsatrace_capture::event::BarrierKind;
use hsatrace_capture::record::{Completion, LaunchShape, Submission, graph_position};
use hsatrace_collector::{Operation, Submitting, host_clock};
use hsatrace_hsa::packet::{Header, Launch, Packet, PacketKind};
use hsatrace_hsa::signal::Signal;
use rustc_hash::FxHashMap;

/// What a queue remembers between packets, under its lane's lock.
#[derive(Default)]
pub struct Memory {
    /// The one that the last packet belonged to.
    reservation: Reservation,
    pub held_up: HeldUp,
    context: ContextWords,
    /// By slot: the packet's index and the program's signal that was swapped out of it.
    swapped: FxHashMap<u64, (u64, u64)>,
    /// A filled packet that has had no doorbell, and since when.
    pub unrung: Option<(u64, std::time::Instant)>,
}

/// Packets that one thread hands to the hardware at once.
pub struct Batch<'a> {
    pub queue: &'a Queue,
    pub tracer: &'a Tracer,
    pub thread: &'a Thread,
    pub submitting: &'a mut Submitting,
    pub slots: u64,
    /// Read when the first packet needs it.
    pub now: Option<HostTicks>,
}

impl Batch<'_> {
    /// Call for each packet in order, before the hardware can see it.
    #[inline(always)]
    pub fn take(&mut self, packet: &Packet, header: Header, index: u64) {
        let Memory { reservation, context, .. } = self.queue.memory.get(self.submitting);
        if index >= reservation.end {
            *reservation = self.queue.origins.take(index).unwrap_or_default();
            self.queue.contexts.take(index, context);
        }
        let barrier = match header.kind() {
            PacketKind::Dispatch | PacketKind::ClusterDispatch => {
                return self.dispatch(packet, header, index);
            }
            PacketKind::BarrierAnd => BarrierKind::And,
            PacketKind::BarrierOr => BarrierKind::Or,
            PacketKind::BarrierValue => BarrierKind::Value,
            PacketKind::Unknown => return self.tracer.buffers.count(Tally::Unseen, 1),
            PacketKind::Other | PacketKind::Invalid => return,
        };
        self.barrier(barrier, packet, header, index);
    }

    #[inline(always)]
    fn submission(&mut self, sequence: u64) -> Submission {
        let (memory, ringer) = (self.queue.memory.get(self.submitting), self.thread.caller());
        let reserver = memory.reservation.by;
        // It is the doorbell that submits a thread's own packets.
        let is_ringers =
            reserver.thread == 0 || (reserver.thread == ringer.thread && ringer.has_call);
        let is_rung_now = || is_ringers && self.thread.doorbell.get() == sequence;
        let earlier_ring =
            memory.held_up.take(reserver.thread, sequence).filter(|_| !is_rung_now());
        let mut by = earlier_ring.unwrap_or(if is_ringers { ringer } else { reserver });
        if !by.has_call {
            by.correlation = self.thread.next_correlation();
            by.at = *self.now.get_or_insert_with(host_clock::now);
        }
        Submission { by, lane: self.submitting.id(), sequence }
    }

    #[inline(always)]
    fn dispatch(&mut self, packet: &Packet, header: Header, index: u64) {
        let Launch { grid, workgroup, scratch_bytes, lds_bytes, kernel_object } =
            packet.launch(header);
        let tracer = self.tracer;
        // Filtered kernels are numbered too, so that a number means the same under any filter.
        let id = tracer.queues.next_dispatch();
        let kernel = if gate::is_open(gate::KERNELS) {
            tracer.code_objects.kernel_at(kernel_object, tracer)
        } else {
            None
        };
        let Some(kernel) = kernel else { return self.filtered(packet, index) };
        let shape = LaunchShape { grid, workgroup, lds_bytes, scratch_bytes };
        let record = self.submission(index).dispatch(id, kernel, &shape);
        match *self.context() {
            [] => self.submitting.records().push(record),
            [only] => self.submitting.records().push_with(record, &[only]),
            _ => self.push_with_context(record),
        }
        match packet.completion_signal() {
            0 => self.give_signal(packet, index),
            _ => self.follow_kernels_signal(packet, index),
        }
    }

    #[inline(always)]
    fn context(&mut self) -> &mut [u64] {
        self.queue.memory.get(self.submitting).context.words()
    }

    #[inline(never)]
    fn push_with_context(&mut self, record: [u64; 9]) {
        let mut context = ContextWords::default();
        self.context().iter().for_each(|&word| context.put(word));
        if let Some(position) = graph_position(context.words()) {
            *position = next_graph_position(*position);
        }
        self.submitting.records().push_with(record, context.words());
    }

    #[inline(always)]
    fn give_signal(&mut self, packet: &Packet, index: u64) {
        match self.submitting.follow_unsignalled(index) {
            Some(pooled) => packet.set_completion_signal(pooled.handle()),
            None => self.end_untimed(index),
        }
    }

    #[inline(never)]
    fn follow_kernels_signal(&mut self, packet: &Packet, index: u64) {
        match self.programs_signal(packet, index) {
            Some(signal) => self.follow(packet, index, signal, Operation::Kernel, true),
            None if packet.completion_signal() == 0 => self.give_signal(packet, index),
            // A signal that the runtime did not make can vanish without a call.
            None => self.end_untimed(index),
        }
    }

    #[cold]
    fn end_untimed(&mut self, index: u64) {
        let record = Completion::Untimed.record(self.submitting.id(), index);
        self.submitting.records().push(record);
    }

    /// Its signal is still watched: a recorded kernel may share it.
    #[inline(never)]
    fn filtered(&mut self, packet: &Packet, index: u64) {
        self.tracer.buffers.count(Tally::Filtered, 1);
        // It takes its position in a graph as it takes its number.
        graph_position(self.context()).map(|position| next_graph_position(*position));
        if let Some(signal) = self.programs_signal(packet, index) {
            self.follow(packet, index, signal, Operation::Passive, false);
        }
    }

    #[inline(never)]
    fn barrier(&mut self, kind: BarrierKind, packet: &Packet, header: Header, index: u64) {
        let (signal, is_recorded) =
            (self.programs_signal(packet, index), gate::is_open(gate::KERNELS));
        if is_recorded {
            let record = self.submission(index).barrier(
                kind,
                signal.map_or(0, Signal::handle),
                packet.dependencies(header),
            );
            self.submitting.records().push(record);
        }
        if let Some(signal) = signal {
            self.follow(packet, index, signal, Operation::Passive, is_recorded);
        }
    }

    /// A producer that fills its ring once and then rewrites only headers hands us the signal that
    /// we put there a lap ago. This puts its own back.
    fn programs_signal(&mut self, packet: &Packet, index: u64) -> Option<Signal> {
        // SAFETY: the hardware is about to trust the handle, and it is forgotten when it is destroyed.
        let signal = || unsafe { Signal::from_handle(packet.completion_signal()) };
        let found = signal()?;
        if !found.is_pooled() {
            return Some(found);
        }
        let swapped = self.queue.memory.get(self.submitting).swapped.get(&(index % self.slots));
        let last_lap = swapped.filter(|(swapped_at, _)| swapped_at + self.slots == index);
        packet.set_completion_signal(last_lap.map_or(0, |&(_, original)| original));
        signal()
    }

    fn follow(
        &mut self,
        packet: &Packet,
        index: u64,
        signal: Signal,
        operation: Operation,
        is_recorded: bool,
    ) {
        if let Some(pooled) = self.submitting.follow(index, signal, operation, is_recorded) {
            self.queue
                .memory
                .get(self.submitting)
                .swapped
                .insert(index % self.slots, (index, signal.handle()));
            packet.set_completion_signal(pooled.handle());
        }
    }
}
