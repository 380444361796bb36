//! The sentences that name a culprit.

use crate::allocations::PAGE_BYTES;
use crate::model::{Allocation, Hex, Kind, Packet, PacketKind, Queue, Relation, Report, State};
use hsatrace_output::units::{brief, bytes, time};

/// A snapshot calls a queue stuck only after this long.
const STUCK_NS: u64 = 1_000_000_000;

pub fn of(report: &Report) -> Vec<String> {
    let mut findings = Vec::new();
    match (report.kind, report.address) {
        (Kind::MemoryFault, Some(Hex(address))) => {
            findings.extend(bad_access(report, address));
            findings.extend(faulting_copy(report, address));
        }
        (Kind::QueueError | Kind::Reset, _) => findings.extend(failed_packet(report)),
        (Kind::MemoryFault | Kind::MemoryError, _) => {}
        (Kind::Hang | Kind::Snapshot | Kind::Ended, _) => {
            findings.extend(report.cycles.iter().map(|cycle| deadlock(cycle)));
            findings.extend(report.queues.iter().flat_map(|queue| obstacles(queue, report.kind)));
        }
    }
    findings
}

fn name_of(packet: &Packet) -> Option<String> {
    packet.launch.as_ref().map(|launch| brief(&launch.name))
}

fn bad_access(report: &Report, address: u64) -> Option<String> {
    let page = address & !(PAGE_BYTES - 1);
    let stray = report.running.iter().find_map(|packet| {
        let mut arguments = packet.launch.as_ref()?.arguments.iter().flatten();
        let argument = arguments.find(|it| {
            let is_there = |word: &Hex| word.0 & !(PAGE_BYTES - 1) == page;
            (it.is_pointer || page != 0) && it.points_to.is_empty() && it.value.iter().any(is_there)
        })?;
        Some(format!("argument {} of {}", argument.index, name_of(packet)?))
    });
    Some(match (stray, report.allocations.first()) {
        (Some(argument), _) if page == 0 => format!("Likely a null pointer: {argument} is null."),
        (None, _) if page == 0 => "Likely a null pointer: the address is in the first page.".into(),
        (Some(argument), _) => format!(
            "Likely a bad pointer: {argument} points there, and no known allocation holds it."
        ),
        (None, Some(allocation)) => misuse(allocation),
        (None, None) => "No known allocation holds the address, held it, or lies near it.".into(),
    })
}

fn misuse(allocation: &Allocation) -> String {
    let what = format!("the {} at {}", bytes(allocation.bytes), allocation.address);
    let user = allocation.arguments.first();
    let used = user.map_or_else(String::new, |place| {
        format!(", which argument {} of {} points into", place.index, brief(&place.kernel))
    });
    let guess = if user.is_some() { "Likely" } else { "Perhaps" };
    let distance = match allocation.distance {
        0 => "just".into(),
        distance => bytes(distance),
    };
    match allocation.relation {
        Relation::Holds => format!(
            "The address is in {what}{used}. It is not freed, so this GPU may lack access to it."
        ),
        Relation::HeldUntilFreed => {
            format!("{guess} a use after free: the address was in {what}{used}.")
        }
        Relation::EndsBefore => {
            format!("{guess} an overrun: the page is {distance} past the end of {what}{used}.")
        }
        Relation::StartsAfter => {
            format!("{guess} an underrun: the page is {distance} before {what}{used}.")
        }
    }
}

fn faulting_copy(report: &Report, address: u64) -> Option<String> {
    report.copies.iter().find_map(|copy| {
        let reaches = |Hex(start): Hex| {
            (start & !(PAGE_BYTES - 1)..start.saturating_add(copy.bytes)).contains(&address)
        };
        let side = [(copy.source, "source"), (copy.destination, "destination")];
        let (_, side) = side.into_iter().find(|&(start, _)| reaches(start))?;
        let by = &copy.launched_by;
        Some(format!("The address is in the {side} of a copy of {}, from {by}.", bytes(copy.bytes)))
    })
}

fn failed_packet(report: &Report) -> Option<String> {
    let is_there = |packet: &&Packet| report.queue.is_none_or(|queue| queue == packet.queue);
    let names = Vec::from_iter(report.running.iter().filter(is_there).filter_map(name_of));
    let place = if report.queue.is_some() { "queue" } else { "GPU" };
    match &names[..] {
        [] => None,
        [name] => Some(format!("Likely in {name}, the only kernel running on that {place}.")),
        [first, ..] => {
            Some(format!("{} kernels could be running; the oldest is {first}.", names.len()))
        }
    }
}

fn deadlock(cycle: &[u32]) -> String {
    let Some((first, rest @ [_, ..])) = cycle.split_first() else {
        return format!("Deadlock: queue {} waits for a later packet of its own.", cycle[0]);
    };
    let chain = Vec::from_iter(rest.iter().chain([first]).map(|id| format!("queue {id}")));
    format!("Deadlock: queue {first} waits for {}.", chain.join(", which waits for "))
}

/// What holds a queue up, unless that is another queue.
fn obstacles(queue: &Queue, kind: Kind) -> Vec<String> {
    let (id, mut found) = (queue.id, Vec::new());
    let is_stuck = kind != Kind::Snapshot || queue.still_ns.is_some_and(|ns| ns >= STUCK_NS);
    for packet in queue.packets.iter() {
        let slot = || {
            let by = packet.launched_by.as_ref().map(|by| format!(" by {}", by.thread));
            format!("Packet {} of queue {id} was reserved{}", packet.packet, by.unwrap_or_default())
        };
        match (packet.state, name_of(packet), queue.still_ns) {
            (State::Unfilled, ..) => {
                found.push(format!("{} and never filled, so nothing behind it can run.", slot()));
            }
            (State::Unrung, ..) => {
                found.push(format!("{} and filled, but its doorbell was never rung.", slot()));
            }
            (State::Running, Some(name), Some(ns)) if is_stuck && found.is_empty() => {
                found.push(format!(
                    "{name} has not finished on queue {id} for at least {}.",
                    time(ns)
                ));
            }
            (State::Running, Some(name), None) if kind == Kind::Ended && found.is_empty() => {
                found.push(format!("{name} had not finished on queue {id}."));
            }
            (State::Blocked, ..) if packet.kind != PacketKind::BarrierOr => {
                // Only the process itself knows the signals of kernels and copies.
                let is_known = kind != Kind::Ended || queue.still_ns.is_some();
                let nobody = if is_known { "no submitted work" } else { "no recorded barrier" };
                let orphans = packet.waits_on.iter();
                let orphans =
                    orphans.filter(|it| it.completed_by.is_empty() && it.value != Some(0));
                found.extend(orphans.map(|signal| {
                    format!(
                        "Queue {id} waits for signal {}, which {nobody} completes.",
                        signal.handle
                    )
                }));
            }
            _ => {}
        }
    }
    found
}
