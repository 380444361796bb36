//! The tables of `--summary` and its relatives, laid out as rocprofv3 has them.

use super::files::scientific;
use super::{Figures, Row};
use crate::place::Prefix;
use crate::summary::printable;
use hsatrace_config::{Settings, StatsDomain, Summary, TimeUnit};
use std::io::{self, Write};
use std::path::PathBuf;

pub fn write(prefix: &Prefix, settings: &Settings, rows: &[Row]) -> io::Result<Option<PathBuf>> {
    let mut text = String::new();
    for summary in &settings.summaries {
        let groups = match summary {
            Summary::All => vec![None],
            Summary::Each => StatsDomain::ALL.chunks(1).map(Some).collect(),
            Summary::Group(domains) => vec![Some(&domains[..])],
        };
        text.extend(groups.into_iter().map(|group| table(group, rows, settings.summary_units)));
    }
    // In one write, so that ranks do not interleave. A closed stream is no failure of the export.
    match &*settings.summary_output_file {
        _ if settings.summaries.is_empty() => {}
        "stderr" => _ = io::stderr().write_all(text.as_bytes()),
        "stdout" => _ = io::stdout().write_all(text.as_bytes()),
        name => {
            let mut draft = prefix.draft(&format!("_{}.txt", name.trim_end_matches(".txt")));
            draft.drain(&mut text.into_bytes())?;
            return draft.publish();
        }
    }
    Ok(None)
}

/// `None` stands for all domains.
fn table(group: Option<&[StatsDomain]>, rows: &[Row], unit: TimeUnit) -> String {
    let rows = rows.iter().filter(|row| group.is_none_or(|group| group.contains(&row.domain)));
    let rows = Vec::from_iter(rows);
    if rows.is_empty() {
        return String::new();
    }
    let present = group.unwrap_or_default().iter();
    let present = present.filter(|&&domain| rows.iter().any(|row| row.domain == domain));
    let title = Vec::from_iter(present.map(|domain| format!("{domain} "))).join("+ ");

    let name_width = rows.iter().map(|row| row.name.chars().count()).fold(40, usize::max);
    let domain_width = rows.iter().map(|row| row.domain.word().len()).fold(12, usize::max);
    // A wider column than this is more than `format!` can pad.
    let widths = [name_width.min(u16::MAX.into()), domain_width, 15, 15, 15, 13, 15, 15, 15];
    let line = |cell: &dyn Fn(usize, usize) -> String, bar: &str| {
        let cells = Vec::from_iter(widths.iter().enumerate().map(|(at, &width)| cell(at, width)));
        format!("|{bar}{}{bar}|\n", cells.join(&format!("{bar}|{bar}")))
    };
    let headings =
        ["NAME", "DOMAIN", "CALLS", "DURATION", "AVERAGE", "PERCENT (INC)", "MIN", "MAX", "STDDEV"];
    let heading = |at: usize, width| match at {
        3 | 4 | 6 | 7 => format!("{:^width$}", format!("{} ({unit})", headings[at])),
        _ => format!("{:^width$}", headings[at]),
    };
    let mut text = format!("\nROCPROFV3 {title}SUMMARY:\n\n");
    text += &line(&heading, " ");
    text += &line(&|_, width| "-".repeat(width), "-");

    let all = Figures::sum(rows.iter().map(|row| &row.figures));
    let scale = unit.duration().as_nanos() as f64;
    let time = |ns: u64| if scale > 1.0 { (ns as f64 / scale).to_string() } else { ns.to_string() };
    for Row { domain, name, figures } in rows {
        let cells = [
            printable(name),
            domain.to_string(),
            figures.calls.to_string(),
            time(figures.total_ns),
            scientific(figures.mean_ns() / scale, 3),
            format!("{:.6}", figures.percent_of(&all)),
            time(figures.min_ns),
            time(figures.max_ns),
            scientific(figures.deviation_ns() / scale, 3),
        ];
        let cell = |at: usize, width| match at {
            0 | 1 => format!("{:<width$}", cells[at]),
            _ => format!("{:>width$}", cells[at]),
        };
        text += &line(&cell, " ");
    }
    text + "\n"
}
