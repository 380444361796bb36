//! Who waits for which signal, who should complete it, and the cycles that this makes.

use crate::model::{Completer, PacketKind, Queue, Report, Signal, State, Wait};
use crate::{Scene, records};
use hsatrace_hsa::api::{self, FunctionId};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::iter::repeat;

/// A report lists this many packets of a queue, and this many that complete one signal.
const MOST_LISTED: usize = 256;

pub fn describe_waits(recorded: &[records::Wait], scene: &Scene) -> Vec<Wait> {
    // Of a wait within a wait, the outer one is the program's.
    let mut by_thread = BTreeMap::new();
    for wait in recorded {
        by_thread.entry(wait.thread).or_insert_with(|| (wait.start_ns, describe_wait(wait, scene)));
    }
    let seen = scene.state().into_iter();
    for (at_ns, &(thread, signal)) in seen.flat_map(|it| repeat(it.at_ns).zip(&it.threads)) {
        let waits_on = vec![scene.signal(signal)];
        match by_thread.get_mut(&thread) {
            Some((start_ns, wait)) if *start_ns <= at_ns => wait.waits_on = waits_on,
            None if scene.live.is_some() => {
                let (call, arguments) = ("a wait".into(), String::new());
                let wait = Wait {
                    thread: scene.thread(thread),
                    call,
                    arguments,
                    waited_ns: None,
                    waits_on,
                };
                by_thread.insert(thread, (at_ns, wait));
            }
            _ => {}
        }
    }
    by_thread.into_values().map(|(_, wait)| wait).collect()
}

fn describe_wait(wait: &records::Wait, scene: &Scene) -> Wait {
    let function = api::function(FunctionId(wait.function));
    let mut arguments = Vec::new();
    function.inspect(|function| function.format_arguments(&wait.words, 0, &(), &mut arguments));
    let signals = function.map(|function| function.signals(&wait.words)).unwrap_or_default();
    Wait {
        thread: scene.thread(wait.thread),
        call: function.map_or("an unknown call", |function| function.name).into(),
        arguments: String::from_utf8_lossy(&arguments).into(),
        waited_ns: scene.ago(wait.start_ns),
        waits_on: signals.into_iter().map(|handle| scene.signal(handle)).collect(),
    }
}

pub fn connect(report: &mut Report, scene: &Scene) {
    let mut completers = BTreeMap::<u64, Vec<Completer>>::new();
    for packet in report.queues.iter().flat_map(|queue| &queue.packets) {
        let Some(signal) = packet.completes else { continue };
        let name = packet.launch.as_ref().map(|launch| launch.name.clone());
        let completer = Completer::Packet { queue: packet.queue, packet: packet.packet, name };
        completers.entry(signal.0).or_default().push(completer);
    }
    let copies = scene.state().filter(|_| scene.live.is_some() || !report.copies.is_empty());
    for &(agent, signal) in copies.iter().flat_map(|state| &state.copies) {
        completers.entry(signal).or_default().push(Completer::Copy { gpu: scene.gpu_index(agent) });
    }
    completers.values_mut().for_each(|all| all.truncate(MOST_LISTED));
    report.queues.iter_mut().for_each(|queue| queue.packets.truncate(MOST_LISTED));

    let name_completers = |signals: &mut Vec<Signal>| {
        for signal in signals {
            signal.completed_by = completers.get(&signal.handle.0).cloned().unwrap_or_default();
        }
    };
    report.threads.iter_mut().for_each(|thread| name_completers(&mut thread.waits_on));
    for packet in report.queues.iter_mut().flat_map(|queue| &mut queue.packets) {
        name_completers(&mut packet.waits_on);
        let is_held = |signal: &Signal| match signal.value {
            Some(value) => value != 0 && packet.kind != PacketKind::BarrierValue,
            None => !signal.completed_by.is_empty(),
        };
        if packet.state == State::MaybeBlocked && packet.waits_on.iter().any(is_held) {
            packet.state = State::Blocked;
        }
    }
    report.cycles = cycles(&report.queues);
}

/// The queues that must all move before this one can.
fn needs(queue: &Queue) -> BTreeSet<u32> {
    let barrier = queue.packets.first().filter(|packet| packet.state == State::Blocked);
    let barrier = barrier.filter(|it| it.kind != PacketKind::BarrierOr || it.waits_on.len() == 1);
    let signals = barrier.iter().flat_map(|barrier| &barrier.waits_on);
    // With more completers than it takes, no one of them is needed.
    let signals = signals.filter(|it| it.completed_by.len() as i64 <= it.value.unwrap_or(1));
    let queue_of = |completer: &Completer| match *completer {
        Completer::Packet { queue, .. } => Some(queue),
        Completer::Copy { .. } => None,
    };
    signals.flat_map(|signal| &signal.completed_by).filter_map(queue_of).collect()
}

/// The shortest cycle through each queue that is in none yet.
fn cycles(queues: &[Queue]) -> Vec<Vec<u32>> {
    let needs = BTreeMap::from_iter(queues.iter().map(|queue| (queue.id, needs(queue))));
    let mut cycles = Vec::<Vec<u32>>::new();
    for &start in needs.keys() {
        if cycles.iter().any(|cycle| cycle.contains(&start)) {
            continue;
        }
        let (mut paths, mut seen) = (VecDeque::from([(start, vec![start])]), BTreeSet::new());
        while let Some((last, path)) = paths.pop_front() {
            let Some(next) = needs.get(&last) else { continue };
            if next.contains(&start) {
                cycles.push(path);
                break;
            }
            let unseen = next.iter().filter(|&&queue| seen.insert(queue));
            paths.extend(unseen.map(|&queue| (queue, [&path[..], &[queue]].concat())));
        }
    }
    cycles
}
