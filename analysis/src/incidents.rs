//! The faults of a run, and what its processes were waiting for if it ended with work in flight.

use crate::model::Report;
use hsatrace_capture::catalog::Ending;
use hsatrace_config::{CAPTURE_SUFFIX, Settings};
use hsatrace_incident::model::{Packet, State};
use hsatrace_incident::{Report as Incident, across_ranks, file_ending, from_capture};
use std::path::Path;
use std::{fs, io};

pub struct Subject<'a> {
    pub path: &'a Path,
    pub settings: Settings,
    pub ending: Ending,
}

/// The reports that the capture's process left beside it, and why any cannot be read.
pub fn stored_faults(capture: &Path) -> Vec<Result<Incident, String>> {
    let name = capture.file_name().unwrap_or_default().to_string_lossy();
    let Some(prefix) = name.strip_suffix(CAPTURE_SUFFIX) else { return Vec::new() };
    let pid = hsatrace_capture::read_process(capture).map(|process| process.pid).ok();
    let path =
        |number| capture.with_file_name(format!("{prefix}_{}", file_ending("fault", number)));
    let read =
        |path: &Path| read_fault(path).map_err(|cause| format!("{}: {cause}", path.display()));
    let all = (1..).map(path).take_while(|path| path.is_file()).map(|path| read(&path));
    // An earlier run of the same name may have left its reports without its capture.
    all.filter(|fault| !fault.as_ref().is_ok_and(|it| Some(it.process.pid) != pid)).collect()
}

fn read_fault(path: &Path) -> io::Result<Incident> {
    let mut fault: Incident = serde_json::from_slice(&fs::read(path)?)?;
    if let Some(waves) = &mut fault.waves {
        // The folder may have moved since.
        let core = Some(path.with_extension("core")).filter(|core| core.is_file());
        waves.snapshot = core.map(|core| core.to_string_lossy().into());
    }
    Ok(fault)
}

pub fn add_to(report: &mut Report, subjects: &[Subject]) {
    for fault in subjects.iter().flat_map(|subject| stored_faults(subject.path)) {
        match fault {
            Ok(fault) => report.faults.push(fault),
            Err(cause) => report.notes.push(format!("a fault report cannot be read: {cause}")),
        }
    }
    report.notes.retain(|note| report.faults.iter().all(|fault| fault.headline() != *note));
    if report.counts.unfinished == 0 && subjects.iter().all(|it| it.ending == Ending::Closed) {
        return;
    }
    let all = Vec::from_iter(subjects.iter().map(|it| from_capture(it.path, &it.settings)));
    report.stuck_collective = across_ranks(&all);
    for (found, subject) in all.into_iter().zip(subjects) {
        let has_work =
            !found.copies.is_empty() || packets(&found).any(|it| it.state != State::MaybeBlocked);
        // A program can exit with threads that wait, and with barriers that nothing reports on.
        let is_stuck = has_work || (subject.ending != Ending::Closed && !found.threads.is_empty());
        if is_stuck && !report.faults.iter().any(|fault| accounts_for(fault, &found)) {
            report.hangs.push(found);
        }
    }
}

fn packets(incident: &Incident) -> impl Iterator<Item = &Packet> {
    incident.queues.iter().flat_map(|queue| &queue.packets)
}

/// Whether each queue that was busy at the end has stood still since this fault.
fn accounts_for(fault: &Incident, end: &Incident) -> bool {
    let mut oldest = end.queues.iter().filter_map(|queue| queue.packets.first());
    let was_there =
        |it: &Packet| packets(fault).any(|then| (then.queue, then.packet) == (it.queue, it.packet));
    fault.process == end.process
        && oldest.all(|it| it.state == State::MaybeBlocked || was_there(it))
}
