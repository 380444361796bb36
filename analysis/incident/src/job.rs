//! Which rank of a job did not enter the collective that the others are in.
//!
//! This goes by what is unfinished, not by counts, which a flight recorder or a pause would upset.

use crate::model::{Launch, Packet, Report, State};
use hsatrace_output::summary::printable;
use hsatrace_output::units::{brief, bytes};
use std::collections::BTreeMap;

const MOST_NAMED: usize = 8;

fn label(report: &Report) -> String {
    let process = &report.process;
    process.rank.map_or_else(|| format!("process {}", process.pid), |rank| format!("rank {rank}"))
}

fn name_of(launch: &Launch) -> String {
    let collective = launch.collective.as_ref();
    match collective.and_then(|it| it.function.as_ref().zip(it.bytes)) {
        Some((function, size)) => format!("{function} of {}", bytes(size)),
        None => brief(&launch.name),
    }
}

/// One that runs, or else the first that waits.
fn unfinished_collective(report: &Report) -> Option<(&Packet, &Launch)> {
    let packets = report.queues.iter().flat_map(|queue| &queue.packets);
    let launches = packets.filter_map(|packet| Some((packet, packet.launch.as_ref()?)));
    let collectives = launches.filter(|(_, launch)| launch.collective.is_some());
    collectives.min_by_key(|(packet, _)| packet.state != State::Running)
}

fn listed(labels: &[String]) -> String {
    let more = labels.len().saturating_sub(MOST_NAMED);
    let rest = if more > 0 { format!(" and {more} more") } else { String::new() };
    labels[..labels.len() - more].join(", ") + &rest
}

fn whereabouts(report: &Report) -> String {
    let mut facts = Vec::new();
    if let Some((packet, _)) = unfinished_collective(report) {
        facts.push(format!("its own waits behind other work in queue {}", packet.queue));
    }
    if let Some(launch) = report.running.first().and_then(|packet| packet.launch.as_ref()) {
        facts.push(format!("its GPU runs {}", brief(&launch.name)));
    } else if report.is_idle() {
        facts.push("it has no work in flight".into());
    }
    facts.extend(report.threads.first().map(|it| format!("{} is in {}", it.thread, it.call)));
    let last = report.last_collective.as_ref();
    facts.extend(last.map(|launch| format!("its last collective was {}", name_of(launch))));
    facts.join("; ")
}

/// The lines for what [`across_ranks`] found.
pub fn job_text(findings: &[String]) -> String {
    findings.iter().map(|finding| format!("=> {}\n", printable(finding))).collect()
}

/// Empty unless some of the processes are in a collective.
pub fn across_ranks(reports: &[Report]) -> Vec<String> {
    let (mut inside, mut outside) = (BTreeMap::<String, Vec<String>>::new(), Vec::new());
    let has_ranks = reports.iter().any(|report| report.process.rank.is_some());
    for report in reports {
        match unfinished_collective(report) {
            Some((packet, launch)) if packet.state == State::Running => {
                inside.entry(name_of(launch)).or_default().push(label(report));
            }
            _ if has_ranks && report.process.rank.is_none() => {}
            _ => outside.push(report),
        }
    }
    if inside.is_empty() || reports.len() < 2 {
        return Vec::new();
    }
    let absent = outside.iter().take(MOST_NAMED);
    let mut findings = Vec::from_iter(absent.map(|report| {
        format!("{} did not enter the collective: {}.", label(report), whereabouts(report))
    }));
    if outside.len() > MOST_NAMED {
        findings.push(format!("{} more did not enter it either.", outside.len() - MOST_NAMED));
    }
    if inside.len() > 1 {
        findings.push("The ranks are in different collectives.".into());
    }
    findings.extend(inside.iter().map(|(name, labels)| format!("In {name}: {}.", listed(labels))));
    findings
}
