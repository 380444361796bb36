//! The report on a terminal.

use super::tables;
use super::units::{fitted, time};
use crate::model::{Finding, Report};
use hsatrace_output::summary::{counted, counts_line, printable};

pub const WIDTH: usize = 120;
pub const APPROXIMATE: &str =
    "~ marks an estimate: a percentile to within 1%, or a time from a sample.";

/// Each table shows at most `most_rows`.
pub fn render(report: &Report, most_rows: usize, width: usize) -> String {
    let tables = tables::all(report);
    let mut parts = Vec::from_iter(tables.iter().map(|table| table.render(most_rows, width)));
    parts.insert(report.gpus.len().min(1), findings(report));
    parts.splice(..0, hangs(report));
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

pub fn hangs(report: &Report) -> Option<String> {
    const MOST_SHOWN: usize = 4;
    let mut out = hsatrace_incident::job_text(&report.stuck_collective);
    out.extend(report.hangs.iter().take(MOST_SHOWN).map(hsatrace_incident::Report::text));
    if report.hangs.len() > MOST_SHOWN {
        out += &format!("--json has {} more like this.\n", report.hangs.len() - MOST_SHOWN);
    }
    (!out.is_empty()).then_some(out)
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
    if report.findings.is_empty() { out + "None.\n" } else { out }
}
