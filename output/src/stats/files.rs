//! `_kernel_stats.csv` and its like, with numbers as rocprofv3 writes them.

use super::{Figures, Row};
use crate::csv::table::{Table, Text, fields};
use crate::place::Prefix;
use hsatrace_config::StatsDomain;
use std::cmp::Reverse;
use std::io;
use std::path::PathBuf;

const HEADER: &str = "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev";

pub fn write(prefix: &Prefix, rows: &[Row]) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut domains) = (Vec::new(), Vec::new());
    for &domain in StatsDomain::ALL {
        let rows = rows.iter().filter(|row| row.domain == domain);
        let rows = Vec::from_iter(rows.map(|row| (&*row.name, row.figures)));
        let stem = match domain {
            StatsDomain::Kernel => "kernel".into(),
            _ => domain.word().to_ascii_lowercase(),
        };
        files.extend(table(prefix, &stem, &rows)?);
        if !rows.is_empty() {
            domains.push((domain.word(), Figures::sum(rows.iter().map(|(_, figures)| figures))));
        }
    }
    domains.sort_by_key(|(_, figures)| Reverse(figures.total_ns));
    files.extend(table(prefix, "domain", &domains)?);
    Ok(files)
}

fn table(prefix: &Prefix, stem: &str, rows: &[(&str, Figures)]) -> io::Result<Option<PathBuf>> {
    let mut table = Table::new(prefix.draft(&format!("_{stem}_stats.csv")), HEADER);
    let all = Figures::sum(rows.iter().map(|(_, figures)| figures));
    for (name, it) in rows {
        table.row(|out| {
            fields!(out, Text(name), it.calls, it.total_ns, decimal(it.mean_ns()));
            fields!(out, percentage(it.percent_of(&all)), it.min_ns, it.max_ns);
            fields!(out, decimal(it.deviation_ns()));
        })?;
    }
    table.publish()
}

fn decimal(value: f64) -> String {
    if value > 0.01 { format!("{value:.6}") } else { scientific(value, 8) }
}

fn percentage(value: f64) -> String {
    match value {
        1.0.. => format!("{value:.2}"),
        _ if value > 0.01 => format!("{value:.4}"),
        _ => scientific(value, 3),
    }
}

/// As C writes it, with a sign and two digits in the exponent.
pub fn scientific(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, ""));
    format!("{mantissa}e{:+03}", exponent.parse().unwrap_or(0))
}
