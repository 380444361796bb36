//! The report on a terminal.

use super::tables;
use super::units::{fitted, time};
use crate::distribution::share;
use crate::model::{Finding, Gpu, Idle, Report};
use hsatrace_incident::{Report as Incident, job_text};
use hsatrace_output::summary::{counted, counts_line, printable};

pub const WIDTH: usize = 120;
pub const INCIDENTS_SHOWN: usize = 4;
const NOTABLE_IDLE_SHARE: f64 = 0.25;
pub const APPROXIMATE: &str =
    "~ marks an estimate: a percentile to within 1%, or a time from a sample.";

/// Each table shows at most `most_rows`.
pub fn render(report: &Report, most_rows: usize, width: usize) -> String {
    let tables = tables::all(report);
    let mut parts = Vec::from_iter(tables.iter().map(|table| table.render(most_rows, width)));
    parts.insert(report.gpus.len().min(1), findings(report));
    parts.splice(..0, faults(&report.faults).into_iter().chain(hangs(report)));
    let mut shown = tables.iter().flat_map(|table| table.rows.iter().take(most_rows).flatten());
    if shown.any(|cell| cell.value.is_some() && cell.text.starts_with('~')) {
        parts.push(format!("{APPROXIMATE}\n"));
    }
    let heading = String::from_iter(heading(report).iter().map(|line| printable(line) + "\n"));
    format!("{heading}\n{}", parts.join("\n"))
}

/// What was traced, what the trace holds and lacks, and the notes.
pub fn heading(report: &Report) -> Vec<String> {
    let command =
        report.processes.first().map_or(String::new(), |it| fitted(&it.command.join(" "), 70));
    let processes = counted(report.processes.len() as u64, "process", "processes");
    let lines =
        [format!("{command} ({processes}, run {})", report.run), counts_line(&report.counts)];
    lines.into_iter().chain(report.notes.iter().map(|note| format!("Note: {note}"))).collect()
}

/// The time at stake and the processes concerned, where there is something to say of them.
pub fn stakes(report: &Report, finding: &Finding) -> String {
    let at_stake =
        (finding.at_stake_ns > 0).then(|| format!("{} at stake", time(finding.at_stake_ns)));
    let worst = &report.processes[finding.processes[0]].label;
    let place = (report.processes.len() > 1).then(|| match finding.processes.len() - 1 {
        0 => format!("in {worst}"),
        more => format!("in {worst}, and also in {}", counted(more as u64, "other", "others")),
    });
    Vec::from_iter(at_stake.into_iter().chain(place)).join(" ")
}

pub fn faults(all: &[Incident]) -> Option<String> {
    Some(incidents(all)).filter(|text| !text.is_empty())
}

pub fn hangs(report: &Report) -> Option<String> {
    Some(job_text(&report.stuck_collective) + &incidents(&report.hangs)).filter(|it| !it.is_empty())
}

fn incidents(all: &[Incident]) -> String {
    let mut out = String::from_iter(all.iter().take(INCIDENTS_SHOWN).map(Incident::text));
    if all.len() > INCIDENTS_SHOWN {
        out += &format!("--json has {} more like this.\n", all.len() - INCIDENTS_SHOWN);
    }
    out
}

fn findings(report: &Report) -> String {
    let mut out = String::from("Findings\n");
    for (number, finding) in (1..).zip(&report.findings) {
        let stakes = stakes(report, finding);
        let colon = if stakes.is_empty() { "" } else { ": " };
        out += &format!("{number}. {}{colon}{stakes}\n", finding.title);
        for paragraph in [printable(&finding.evidence), format!("To do: {}", finding.remedy)] {
            let indented =
                textwrap::Options::new(WIDTH).initial_indent("   ").subsequent_indent("   ");
            out += &(textwrap::fill(&paragraph, indented) + "\n");
        }
    }
    match report.findings[..] {
        [] => out + "None.\n" + &idle_hint(report).map(|hint| hint + "\n").unwrap_or_default(),
        _ => out,
    }
}

/// Where to look if no rule explains a GPU that is mostly idle.
pub fn idle_hint(report: &Report) -> Option<String> {
    let idle_share = |gpu: &Gpu| share(gpu.idle_ns, gpu.span_ns);
    let idle_gpus = report.gpus.iter().filter(|gpu| idle_share(gpu) >= NOTABLE_IDLE_SHARE);
    let gpu = idle_gpus.max_by_key(|gpu| gpu.idle_ns)?;
    let Idle { host_late_ns, launch_ns, barrier_ns, unknown_ns, ref host_calls, .. } = gpu.idle;
    let call = host_calls.first().map(|call| match &call.name {
        Some(name) => format!(", most of all in {name}"),
        None => ", most of all outside any recorded call".into(),
    });
    let causes = [
        (host_late_ns, format!("the host was late{}", call.unwrap_or_default())),
        (launch_ns, "work was slow to start".into()),
        (barrier_ns, "a barrier waited".into()),
        (unknown_ns, "the cause is unknown".into()),
    ];
    let (ns, cause) = causes.into_iter().max()?;
    let (label, idle) = (report.gpu_label(gpu), time(gpu.idle_ns));
    Some(format!("But {label} was idle for {idle}; for {} of that {cause}.", time(ns)))
}
