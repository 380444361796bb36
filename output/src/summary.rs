//! The words in which every summary says what a trace holds and lacks.

use hsatrace_capture::Capture;
use hsatrace_capture::catalog::{Catalog, Ending};
use hsatrace_capture::event::Counts;
use serde_json::{Value, json};
use std::fmt::Display;
use std::path::Path;

pub fn counts_line(counts: &Counts) -> String {
    let Counts { filtered, unfinished, unseen, lost, inverted, .. } = counts;
    let mut line = format!(
        "{}, {}, {}; {filtered} filtered, {unfinished} unfinished, {unseen} unseen, {lost} lost",
        counted(counts.kernels, "kernel", "kernels"),
        counted(counts.copies, "copy", "copies"),
        counted(counts.calls, "call", "calls"),
    );
    if *inverted > 0 {
        line += &format!("; {inverted} with the end before the start");
    }
    if counts.damaged_blocks > 0 {
        line += &format!("; {}", counted(counts.damaged_blocks, "damaged block", "damaged blocks"));
    }
    line
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// The [`notes`], and whatever is wrong with the file.
pub fn remarks(capture: &Capture, counts: &Counts) -> Vec<String> {
    [&notes(capture.catalog(), counts), capture.problems()].concat()
}

/// Whether records are missing that the settings asked for.
pub fn is_incomplete(capture: &Capture, counts: &Counts) -> bool {
    counts.lost > 0 || counts.unseen > 0 || !capture.problems().is_empty()
}

/// What a file says of a process, besides its records.
pub fn description(capture: &Capture, counts: &Counts) -> Value {
    let process = &capture.catalog().process;
    json!({
        "tracer": format!("hsatrace {}", process.tracer_version),
        "run": process.run,
        "host": process.host,
        "pid": process.pid,
        "rank": process.rank,
        "command": process.command,
        "clock": "CLOCK_BOOTTIME",
        "counts": counts,
        "notes": remarks(capture, counts),
    })
}

/// The tracer's notes, a limit that was reached, and that the process still runs.
pub fn notes(catalog: &Catalog, counts: &Counts) -> Vec<String> {
    const LIMIT: &str = "max_api_calls";
    let Catalog { notes, process, ending, .. } = catalog;
    let mut remarks = notes.clone();
    if let Some(Ok(limit)) = process.settings.get(LIMIT).map(|limit| limit.parse::<u64>())
        && counts.calls >= limit
        && !notes.iter().any(|note| note.contains(LIMIT))
    {
        remarks.push(format!("{LIMIT} ({limit}) was reached, so later calls were not recorded"));
    }
    if *ending == Ending::Live {
        remarks.push(format!("process {} is still being traced", process.pid));
    }
    remarks
}

/// Damage within a block shows only when its records are read.
pub fn damage(capture: &Capture, counts: &Counts) -> impl Iterator<Item = String> {
    let blocks = counted(counts.damaged_blocks, "block", "blocks");
    let is_news = counts.damaged_blocks > 0 && capture.problems().is_empty();
    let found = is_news.then(|| format!("the capture is damaged in {blocks}; the rest was read"));
    capture.problems().iter().cloned().chain(found)
}

/// For an export that [`crate::is_deferred`].
pub fn why_deferred() -> String {
    let millions = crate::MOST_RECORDS_BY_DEFAULT / 1_000_000;
    format!("over {millions} M records are exported only on request")
}

/// Ready to paste into a shell.
pub fn export_command(path: &Path) -> String {
    export_command_for(path, &["csv", "chrome"])
}

pub fn export_command_for(path: &Path, formats: &[impl Display]) -> String {
    let formats = String::from_iter(formats.iter().map(|format| format!(" {format}")));
    let formats = if formats.is_empty() { " none" } else { &formats };
    format!("hsatrace export {} -f{formats}", quoted(&path.to_string_lossy()))
}

/// As one word for a shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}

/// `text` on one line, with nothing that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
