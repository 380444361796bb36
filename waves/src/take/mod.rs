//! Takes a snapshot of this process: suspends its queues, copies their state, and resumes them.

mod code;
mod copier;

use crate::driver::{Debugger, Queue, Refusal};
use crate::queue::PACKET_BYTES;
use crate::save_area::Header;
use crate::{Memory, Motion, Snapshot};
use copier::Copier;
use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

const BETWEEN_SAMPLES: Duration = Duration::from_millis(100);
/// Private memory lies on the device, where reading is slow, and can be many gigabytes.
const MOST_SCRATCH_BYTES: u64 = 64 << 20;
const SCRATCH_TIME: Duration = Duration::from_secs(2);
/// The runtime's `r_debug`, and its `amd_queue_t` from the read index on.
const LOADER_BYTES: u64 = 40;
const QUEUE_BYTES: u64 = 64;

/// Samples after the first only show which waves move. Copying stops at `deadline`, but a call to
/// the driver may not return by then, so this needs a thread that can be left behind.
pub fn take(driver: RawFd, samples: u32, deadline: Instant) -> Result<Snapshot<'static>, Refusal> {
    let copier = || Copier::new(deadline).map_err(Refusal::Memory);
    let (mut first_copier, start) = (copier()?, Instant::now());
    let mut snapshot = sample(driver, &mut first_copier, copy_scratch)?;
    if let Err(error) = code::copy(&mut snapshot, &mut first_copier) {
        snapshot.notes.problems.push(format!("cannot list the code objects: {error}"));
    }
    (snapshot.notes.pid, snapshot.notes.samples) = (std::process::id(), 1);

    let first = if samples > 1 { fingerprints(&snapshot) } else { Vec::new() };
    for _ in (1..samples).take_while(|_| !first.is_empty()) {
        std::thread::sleep(BETWEEN_SAMPLES);
        // Waves that a later sample lacks would seem to have ended.
        let later = sample(driver, &mut copier()?, |_, _| {});
        let Some(later) = later.ok().filter(|later| holds_as_much(later, &snapshot)) else {
            snapshot.notes.problems.push("a later sample failed".into());
            break;
        };
        let later = BTreeSet::from_iter(fingerprints(&later));
        let notes = &mut snapshot.notes;
        notes.motions.resize(first.len(), Motion::Stuck);
        for (motion, &(queue, registers, pc)) in notes.motions.iter_mut().zip(&first) {
            let mut at_any_pc = later.range((queue, registers, 0)..=(queue, registers, u64::MAX));
            *motion = (*motion).max(match at_any_pc.next() {
                None => Motion::Advancing,
                Some(_) if later.contains(&(queue, registers, pc)) => Motion::Stuck,
                Some(_) => Motion::Spinning,
            });
        }
        (notes.samples, notes.sampled_ms) = (notes.samples + 1, start.elapsed().as_millis() as u64);
    }
    Ok(snapshot)
}

fn holds_as_much(later: &Snapshot, first: &Snapshot) -> bool {
    let known = first.decode().problems;
    later.decode().problems.iter().all(|problem| known.contains(problem))
}

/// A wave has no name that lasts from one suspension to the next, so it is known by its registers.
fn fingerprints(snapshot: &Snapshot) -> Vec<(u32, u32, u64)> {
    snapshot
        .decode()
        .waves
        .iter()
        .map(|wave| (wave.queue.id, wave.fingerprint(), wave.pc()))
        .collect()
}

/// Copies to memory, so that the queues never wait for a disk.
fn sample(
    driver: RawFd,
    copier: &mut Copier,
    while_suspended: fn(&mut Snapshot, &mut Copier),
) -> Result<Snapshot<'static>, Refusal> {
    let debugger = Debugger::attach(driver)?;
    let (devices, mut queues) = (debugger.devices()?, debugger.queues()?);
    let ids = queues.iter().filter(|queue| queue.runs_waves()).map(|queue| queue.id);
    let suspended = debugger.suspend(&Vec::from_iter(ids))?;
    // The others' save areas hold what an earlier suspension left.
    queues.retain(|queue| suspended.ids.contains(&queue.id));
    // If time or room runs out, it should not be for the queue that failed.
    queues.sort_by_key(|queue| (queue.exceptions == 0, queue.id));

    let (driver_version, runtime) = (debugger.version, debugger.runtime);
    let mut snapshot = Snapshot { driver_version, runtime, devices, queues, ..Snapshot::default() };
    let mut problems: Vec<_> = suspended
        .failed
        .iter()
        .map(|id| format!("the driver could not suspend queue {id}"))
        .collect();
    copier.keep(&mut snapshot.memory, runtime.loader, LOADER_BYTES).map_err(Refusal::Memory)?;
    for queue in &snapshot.queues {
        let areas = snapshot.device_of(queue).into_iter().flat_map(|gpu| queue.save_areas(gpu));
        let areas: Vec<_> = areas.collect();
        if let Err(error) = copy_queue(queue, &areas, &mut snapshot.memory, copier) {
            problems.push(format!("cannot copy queue {}: {error}", queue.id));
        }
    }
    snapshot.notes.problems = problems;
    while_suspended(&mut snapshot, copier);
    Ok(snapshot)
}

fn copy_queue(
    queue: &Queue,
    areas: &[u64],
    memory: &mut Memory,
    copier: &mut Copier,
) -> io::Result<()> {
    for &area in areas {
        copier.keep(memory, area, 40)?;
        // Decoding reports a damaged header.
        if let Some(Ok(used)) =
            memory.read::<Header>(area).map(|it| it.used(queue.save_bytes_per_xcc))
        {
            copier.keep(memory, area + used.start, used.end - used.start)?;
        }
    }
    // The read index first, so that it cannot have passed the write index.
    copier.keep(memory, queue.read_pointer, QUEUE_BYTES)?;
    copier.keep(memory, queue.write_pointer, 8)?;
    let pending = queue.pending(memory);
    let count = pending.end - pending.start;
    let before_wrap = count.min(queue.slots() - pending.start % queue.slots());
    copier.keep(memory, queue.packet_address(pending.start), before_wrap * PACKET_BYTES)?;
    copier.keep(memory, queue.ring, (count - before_wrap) * PACKET_BYTES)
}

/// That of stopped waves first.
fn copy_scratch(snapshot: &mut Snapshot, copier: &mut Copier) {
    let waves = snapshot.decode().waves;
    let wanted = waves.iter().filter_map(|wave| Some((wave.stops().is_empty(), wave.scratch()?)));
    let mut wanted: Vec<(bool, Range<u64>)> = wanted.collect();
    wanted.sort_by_key(|(is_running, _)| *is_running);

    let deadline = copier.deadline;
    copier.deadline = deadline.min(Instant::now() + SCRATCH_TIME);
    let (mut room, mut missing) = (MOST_SCRATCH_BYTES, 0);
    for (position, (_, range)) in wanted.into_iter().enumerate() {
        let length = range.end - range.start;
        // The code objects need segments too.
        let fits = length <= room && position < crate::core_file::MOST_PIECES / 4;
        if fits && copier.keep(&mut snapshot.memory, range.start, length).is_ok() {
            room -= length;
        } else {
            missing += 1;
        }
    }
    copier.deadline = deadline;
    if missing > 0 {
        snapshot.notes.problems.push(format!("the private memory of {missing} waves was left out"));
    }
}
