//! Gathers what only the living process knows.

use super::arguments::Layouts;
use super::waits;
use crate::tracer::Tracer;
use hsatrace_capture::catalog::{Catalog, QueueId};
use hsatrace_capture::clock::boot_ns;
use hsatrace_capture::standstill::Standstill;
use hsatrace_hsa::packet::{Packet, PacketKind};
use hsatrace_hsa::signal::value_in;
use hsatrace_incident::evidence::{Incident, Live, Slot};
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

const SLOTS_READ: u64 = 256;
/// Arguments can lie in device memory, which is slow to read.
const SLOTS_WITH_ARGUMENTS: usize = 16;

/// A bad address is an error here and no crash, and device memory can be read too.
pub fn read_memory(address: u64, bytes: usize) -> Option<Vec<u8>> {
    let mut copy = vec![0; bytes];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut copy, address).ok()?;
    Some(copy)
}

fn signal_value(handle: u64) -> Option<i64> {
    value_in(&read_memory(handle, 16)?)
}

/// With the first `slots` unfinished packets of each ring.
pub fn queues(tracer: &Tracer, slots: u64) -> (Standstill, BTreeMap<(QueueId, u64), Packet>) {
    let mut state = Standstill { at_ns: boot_ns(), threads: waits::all(), ..Standstill::default() };
    let mut packets = BTreeMap::new();
    for (mut queue, ring) in tracer.queues.inspect(slots) {
        queue.still_since_ns = tracer.faults.watchdog.still_since(queue.id, queue.oldest);
        let id = queue.id;
        packets.extend(ring.into_iter().map(|(index, packet)| ((id, index), packet)));
        state.queues.push(queue);
    }
    for agent in tracer.agents.all() {
        let signals = agent.copies.unfinished(usize::MAX).into_iter().map(|(_, signal)| signal);
        state.copies.extend(signals.map(|signal| (agent.id, signal)));
    }
    (state, packets)
}

pub fn now(tracer: &Tracer, incident: &Incident) -> Live {
    tracer.catch_up();
    let (state, packets) = queues(tracer, SLOTS_READ);
    let mut layouts = Layouts::default();
    let mut slots = BTreeMap::new();
    for ((id, index), packet) in packets {
        let header = packet.header();
        // An intercept queue has made the header invalid, and left the rest.
        let may_launch = matches!(
            header.kind(),
            PacketKind::Dispatch | PacketKind::ClusterDispatch | PacketKind::Invalid
        );
        let kernel_object = may_launch.then(|| packet.launch(header).kernel_object);
        let kernel = kernel_object.and_then(|object| tracer.code_objects.look_up(object, tracer));
        // A reset loses device memory.
        let wants_arguments = slots.range((id, 0)..).count() < SLOTS_WITH_ARGUMENTS
            && !matches!(incident, Incident::Reset { .. });
        let arguments = kernel.as_ref().filter(|_| wants_arguments);
        let arguments =
            arguments.and_then(|(kernel, code)| layouts.read(kernel, code, packet.arguments()));
        let symbol = kernel.map(|(kernel, _)| kernel.symbol);
        slots.insert((id, index), Slot { packet, symbol, arguments });
    }
    let catalog = Catalog {
        agents: tracer.agents.all().map(|agent| (agent.id, agent.described())).collect(),
        queues: tracer.queues.described().into_iter().map(|queue| (queue.id, queue)).collect(),
        ..Catalog::default()
    };
    Live { catalog, state, slots, allocations: tracer.faults.ledger.all(), signal_value }
}
