//! Each queue's unfinished packets, from its records and its ring together.

use crate::evidence::Slot;
use crate::model::{
    Caller, Collective, Hex, Launch, MemoryCopy, Packet, PacketKind, Queue, Report, State,
};
use crate::records::{QueueRecords, Records, Work};
use crate::{Scene, allocations, function_name};
use hsatrace_capture::catalog;
use hsatrace_capture::event::{self, BarrierKind, Context, Dispatch, Origin, Task};
use hsatrace_capture::standstill::QueueState;
use hsatrace_hsa::packet;
use hsatrace_output::names::demangle;
use std::collections::BTreeMap;

pub fn describe(records: &Records, scene: &Scene) -> Vec<Queue> {
    let none = QueueRecords::default();
    let living = scene.catalog.queues.values().filter(|queue| queue.life.until_ns.is_none());
    let describe = |queue: &catalog::Queue| {
        let state = scene.state().and_then(|all| all.queues.iter().find(|it| it.id == queue.id));
        Ring { queue, records: records.queues.get(&queue.id).unwrap_or(&none), state, scene }
            .describe()
    };
    living.map(describe).collect()
}

struct Ring<'a> {
    queue: &'a catalog::Queue,
    records: &'a QueueRecords,
    /// From a capture it can be older than the last records.
    state: Option<&'a QueueState>,
    scene: &'a Scene<'a>,
}

#[derive(Clone, Copy, Default)]
struct Sources<'a> {
    record: Option<&'a Work>,
    slot: Option<&'a Slot>,
}

impl Ring<'_> {
    fn describe(&self) -> Queue {
        let (mut packets, mut is_free_to_start) = (Vec::<Packet>::new(), true);
        for (index, sources) in self.candidates() {
            let mut packet = self.packet(index, sources);
            let is_first = packets.is_empty();
            let overlaps = sources.slot.is_some_and(|slot| slot.packet.header().may_overlap());
            packet.state = match (self.gap_at(index, sources), packet.kind) {
                (Some(gap), _) => gap,
                (None, PacketKind::Dispatch | PacketKind::Other)
                    if is_first || (is_free_to_start && overlaps) =>
                {
                    State::Running
                }
                (None, _) if is_first => match self.barrier_state(&packet, sources) {
                    Some(state) => state,
                    None => continue,
                },
                _ => State::Waiting,
            };
            is_free_to_start = packet.state == State::Running;
            packets.push(packet);
        }

        let state =
            self.state.filter(|state| self.records.passed <= state.oldest || self.is_live());
        let since_ns = state.and_then(|state| state.still_since_ns).filter(|_| !packets.is_empty());
        let unlisted = packets.last().zip(state.filter(|_| self.is_live()));
        let unlisted =
            unlisted.map_or(0, |(last, state)| state.write.saturating_sub(last.packet + 1));
        Queue {
            id: self.queue.id.0,
            gpu: self.scene.gpu_index(self.queue.agent),
            kind: match self.queue.kind {
                0 => "multi-producer",
                1 => "single-producer",
                2 => "cooperative",
                _ => "unknown",
            }
            .into(),
            slots: self.queue.slots,
            still_ns: since_ns
                .zip(self.scene.state())
                .map(|(ns, all)| all.at_ns.saturating_sub(ns)),
            unfinished: packets.len() as u64 + unlisted,
            packets,
        }
    }

    fn is_live(&self) -> bool {
        self.scene.live.is_some()
    }

    /// The packets that are not known to have finished.
    fn candidates(&self) -> BTreeMap<u64, Sources<'_>> {
        let mut found = BTreeMap::<u64, Sources>::new();
        let read = self.state.and_then(|state| state.read).unwrap_or(0);
        let (first, end) = match self.state {
            Some(state) => (state.oldest, if self.is_live() { state.write } else { u64::MAX }),
            None => (0, u64::MAX),
        };
        let unfinished = self.records.unfinished.range(first..);
        for (&index, work) in unfinished.chain(self.records.silent.range(read..)) {
            found.entry(index).or_default().record = Some(work);
        }
        let id = self.queue.id;
        let slots = self.scene.live.iter().flat_map(|live| live.slots.range((id, 0)..=(id, end)));
        for (&(_, index), slot) in slots {
            let is_dispatch = kind_of(slot) == PacketKind::Dispatch;
            if found.contains_key(&index)
                || !self.records.finished.contains(&index)
                    && (is_dispatch || index >= self.records.passed.max(read))
                    && slot.packet.header().kind() != packet::PacketKind::Invalid
            {
                found.entry(index).or_default().slot = Some(slot);
            }
        }
        let gap = self.state.and_then(|state| state.gap);
        if let Some(gap) = gap.filter(|gap| gap.packet >= self.records.passed) {
            found.entry(gap.packet).or_default();
        }
        found.split_off(&end);
        found
    }

    /// A record shows that the packet reached the GPU after all.
    fn gap_at(&self, index: u64, sources: Sources) -> Option<State> {
        let gap = self.state?.gap.filter(|gap| gap.packet == index && sources.record.is_none())?;
        Some(if gap.is_filled { State::Unrung } else { State::Unfilled })
    }

    /// For a barrier at the front. `None` if it has passed.
    fn barrier_state(&self, barrier: &Packet, sources: Sources) -> Option<State> {
        let is_silent = self.records.silent.contains_key(&barrier.packet);
        let is_at_read_index = self.state.is_some_and(|state| state.read == Some(barrier.packet));
        if is_at_read_index || (sources.record.is_some() && !is_silent) {
            return Some(State::Blocked);
        }
        let mut values = barrier.waits_on.iter().map(|signal| signal.value);
        let has_passed = match barrier.kind {
            PacketKind::BarrierOr => values.any(|value| value == Some(0)),
            _ => values.all(|value| value == Some(0)),
        };
        (!has_passed).then_some(State::MaybeBlocked)
    }

    fn packet(&self, index: u64, Sources { record, slot }: Sources) -> Packet {
        let scene = self.scene;
        let signals = self.state.map_or(&[][..], |state| &state.signals);
        let completes = signals.binary_search_by_key(&index, |&(packet, _)| packet).ok();
        let mut completes = completes.map(|at| signals[at].1);
        let (kind, mut launch, waits_on) = match (record, slot) {
            (Some(Work::Dispatch(it)), _) => {
                (PacketKind::Dispatch, Some(launch_of(it, scene)), [0; 5])
            }
            (Some(Work::Barrier(it)), _) => {
                completes = Some(it.completion_signal).filter(|&signal| signal != 0);
                let kind = match it.kind {
                    BarrierKind::And => PacketKind::BarrierAnd,
                    BarrierKind::Or => PacketKind::BarrierOr,
                    BarrierKind::Value => PacketKind::BarrierValue,
                };
                (kind, None, it.waits_on)
            }
            (None, Some(slot)) => match kind_of(slot) {
                PacketKind::Dispatch => {
                    (PacketKind::Dispatch, Some(launch_in(slot, scene)), [0; 5])
                }
                PacketKind::Other => (PacketKind::Other, None, [0; 5]),
                barrier => (barrier, None, slot.packet.dependencies(slot.packet.header())),
            },
            (None, None) => (PacketKind::Other, None, [0; 5]),
        };
        if let Some((launch, slot)) = launch.as_mut().zip(slot) {
            launch.arguments =
                slot.arguments.as_ref().map(|all| allocations::arguments(all, scene));
        }
        let launched_by = match record {
            Some(Work::Dispatch(it)) => Some(launcher(&it.origin, &it.context, scene)),
            Some(work) => Some(launcher(work.origin(), &Context::default(), scene)),
            None => {
                let gap = self.state.and_then(|state| state.gap).filter(|gap| gap.packet == index);
                let reserver =
                    |id| Caller { ago_ns: None, ..scene.caller(id, 0, &Context::default()) };
                gap.and_then(|gap| gap.thread).map(reserver)
            }
        };
        Packet {
            queue: self.queue.id.0,
            packet: index,
            kind,
            state: State::Waiting,
            launch,
            launched_by,
            waits_on: waits_on
                .into_iter()
                .filter(|&it| it != 0)
                .map(|it| scene.signal(it))
                .collect(),
            completes: completes.map(Hex),
        }
    }
}

fn kind_of(slot: &Slot) -> PacketKind {
    match slot.packet.header().kind() {
        packet::PacketKind::Dispatch | packet::PacketKind::ClusterDispatch => PacketKind::Dispatch,
        packet::PacketKind::BarrierAnd => PacketKind::BarrierAnd,
        packet::PacketKind::BarrierOr => PacketKind::BarrierOr,
        packet::PacketKind::BarrierValue => PacketKind::BarrierValue,
        _ => PacketKind::Other,
    }
}

fn launcher(origin: &Origin, context: &Context, scene: &Scene) -> Caller {
    let correlation_id = origin.has_call.then_some(origin.correlation);
    Caller { correlation_id, ..scene.caller(origin.thread, origin.submit_ns, context) }
}

fn launch(symbol: &str, shape: packet::Launch, scene: &Scene) -> Launch {
    let name = demangle(symbol);
    let is_collective = scene.settings.is_communication(&name);
    let packet::Launch { grid, workgroup, scratch_bytes, lds_bytes, .. } = shape;
    Launch {
        name,
        grid,
        workgroup,
        lds_bytes,
        scratch_bytes,
        dispatch_id: None,
        collective: is_collective.then_some(Collective { function: None, bytes: None }),
        arguments: None,
    }
}

fn launch_in(slot: &Slot, scene: &Scene) -> Launch {
    let shape = slot.packet.launch(slot.packet.header());
    launch(
        &slot.symbol.clone().unwrap_or_else(|| Hex(shape.kernel_object).to_string()),
        shape,
        scene,
    )
}

pub fn launch_of(dispatch: &Dispatch, scene: &Scene) -> Launch {
    let Dispatch { grid, workgroup, scratch_bytes, lds_bytes, .. } = *dispatch;
    let kernel = scene.catalog.kernels.get(&dispatch.kernel);
    let shape = packet::Launch { grid, workgroup, scratch_bytes, lds_bytes, kernel_object: 0 };
    let mut launch =
        launch(kernel.map_or("(unknown kernel)", |kernel| &kernel.symbol), shape, scene);
    launch.dispatch_id = Some(dispatch.id);
    if let Task::Collective(event::Collective { function, bytes, .. }) = dispatch.context.task {
        launch.collective =
            Some(Collective { function: function_name(function), bytes: Some(bytes) });
    }
    launch
}

pub fn describe_copy(copy: &event::MemoryCopy, scene: &Scene) -> MemoryCopy {
    MemoryCopy {
        gpu: scene.gpu_index(copy.agent),
        source: Hex(copy.source),
        destination: Hex(copy.destination),
        bytes: copy.bytes,
        launched_by: launcher(&copy.origin, &copy.context, scene),
    }
}

/// Those of the queue that failed or hangs come first.
pub fn running(report: &Report) -> Vec<Packet> {
    let gpu = report.gpu.as_ref().filter(|_| report.kind.is_fault()).map(|gpu| gpu.index);
    let queues = report.queues.iter().filter(|queue| gpu.is_none() || queue.gpu == gpu);
    let packets = queues.flat_map(|queue| &queue.packets);
    let running =
        packets.filter(|packet| packet.state == State::Running && packet.launch.is_some());
    let mut running = Vec::from_iter(running.cloned());
    running.sort_by_key(|packet| Some(packet.queue) != report.queue);
    running
}
