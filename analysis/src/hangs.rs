//! What the processes of a run were waiting for, if it ended with work in flight.

use crate::model::Report;
use hsatrace_capture::catalog::Ending;
use hsatrace_config::Settings;
use hsatrace_incident::model::State;
use hsatrace_incident::{across_ranks, from_capture};
use std::path::Path;

pub struct Subject<'a> {
    pub path: &'a Path,
    pub settings: Settings,
    pub ending: Ending,
}

pub fn add_to(report: &mut Report, subjects: &[Subject]) {
    if report.counts.unfinished == 0 && subjects.iter().all(|it| it.ending == Ending::Closed) {
        return;
    }
    let all = Vec::from_iter(subjects.iter().map(|it| from_capture(it.path, &it.settings)));
    report.stuck_collective = across_ranks(&all);
    for (found, subject) in all.into_iter().zip(subjects) {
        let mut packets = found.queues.iter().flat_map(|queue| &queue.packets);
        let has_work =
            !found.copies.is_empty() || packets.any(|it| it.state != State::MaybeBlocked);
        // A program can exit with threads that wait, and with barriers that nothing reports on.
        if has_work || (subject.ending != Ending::Closed && !found.threads.is_empty()) {
            report.hangs.push(found);
        }
    }
}
