//! Takes a snapshot of this process: suspends its queues, copies their state, and resumes them.

mod code;
mod copier;
mod held;

pub use copier::Copier;
pub use held::Held;

use crate::driver::{Debugger, Refusal};
use crate::edit::Edit;
use crate::process::Process;
use crate::{Ids, Motion, Snapshot};
use std::collections::BTreeSet;
use std::ops::Range;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

const BETWEEN_SAMPLES: Duration = Duration::from_millis(100);
/// Private memory lies on the device, where reading is slow, and can be many gigabytes.
const MOST_SCRATCH_BYTES: u64 = 64 << 20;
const SCRATCH_TIME: Duration = Duration::from_secs(2);

/// Samples after the first only show which waves move. Copying stops at `deadline`, but a call to
/// the driver may not return by then, so this needs a thread that can be left behind. With `ids`,
/// the waves are tagged.
pub fn take(
    driver: RawFd,
    samples: u32,
    ids: Option<&mut Ids>,
    deadline: Instant,
) -> Result<Snapshot<'static>, Refusal> {
    let copier = || Copier::new(deadline).map_err(Refusal::Memory);
    let (mut first_copier, start) = (copier()?, Instant::now());
    let mut snapshot = sample(driver, &mut first_copier, |snapshot, copier| {
        ids.into_iter().for_each(|ids| tag(snapshot, ids));
        copy_scratch(snapshot, copier);
    })?;
    code::copy(&mut snapshot, false, &mut first_copier);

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

/// Not every wave can be tagged, so here each is known by its registers.
fn fingerprints(snapshot: &Snapshot) -> Vec<(u32, u32, u64)> {
    snapshot
        .decode()
        .waves
        .iter()
        .map(|wave| (wave.queue.id, wave.fingerprint(), wave.pc()))
        .collect()
}

/// Without private memory, and with all code objects or those that waves are in.
pub fn take_code(
    driver: RawFd,
    wants_all: bool,
    deadline: Instant,
) -> Result<Snapshot<'static>, Refusal> {
    let mut copier = Copier::new(deadline).map_err(Refusal::Memory)?;
    let mut snapshot = sample(driver, &mut copier, |_, _| {})?;
    snapshot.notes.problems.clear();
    code::copy(&mut snapshot, wants_all, &mut copier);
    Ok(snapshot)
}

fn tag(snapshot: &mut Snapshot, ids: &mut Ids) {
    let assigned = ids.assign(&snapshot.decode().waves);
    let writes = assigned.iter().flat_map(|(_, edit)| edit).flat_map(Edit::writes);
    let written = Process::open(true).and_then(|process| process.write(writes));
    snapshot.notes.ids = assigned.into_iter().map(|(id, _)| id).collect();
    let problem = written.err().map(|error| format!("the waves' ids will not last: {error}"));
    snapshot.notes.problems.extend(problem);
}

fn sample(
    driver: RawFd,
    copier: &mut Copier,
    while_suspended: impl FnOnce(&mut Snapshot, &mut Copier),
) -> Result<Snapshot<'static>, Refusal> {
    let debugger = Debugger::attach(driver, 0)?;
    let held = Held::suspend(&debugger, |_| true)?;
    let mut snapshot = held.copy(copier)?;
    while_suspended(&mut snapshot, copier);
    Ok(snapshot)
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
