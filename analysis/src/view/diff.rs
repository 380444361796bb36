//! A diff on the terminal.

use super::table::{Cell, Table};
use super::units::{percent, time};
use crate::diff::{Change, Diff, Verdict};
use crate::model::Statistics;
use hsatrace_output::summary::printable;

pub fn render(diff: &Diff, most_rows: usize, width: usize) -> String {
    let total = &diff.kernel_time;
    let [before, after] =
        [total.before, total.after].map(|it| time(it.unwrap_or_default().total_ns));
    let mut lines = vec![
        format!("From run {} to run {}", diff.runs[0], diff.runs[1]),
        format!("Kernel time: {before} to {after}, {} ({})", signed(total.change), verdict(total)),
    ];
    lines.extend(diff.notes.iter().map(|note| format!("Note, {note}")));
    let mut out = String::from_iter(lines.iter().map(|line| printable(line) + "\n"));
    let lists = [
        ("Steps", &diff.steps),
        ("Kernels", &diff.kernels),
        ("Copies", &diff.copies),
        ("Ranges", &diff.ranges),
        ("Calls", &diff.calls),
    ];
    for (title, all) in lists.into_iter().filter(|(_, all)| !all.is_empty()) {
        let changed = Vec::from_iter(all.iter().filter(|it| it.verdict != Verdict::Same).map(row));
        let title = format!(
            "\n{title}: {} changed, {} within noise",
            changed.len(),
            all.len() - changed.len()
        );
        out += &match changed.is_empty() {
            true => title + "\n",
            false => {
                let columns = "Verdict|Total|Change|Noise|Of|Before|After|Count|Name";
                Table::new(&title, columns, changed).render(most_rows, width)
            }
        };
    }
    out
}

fn signed(change: Option<f64>) -> String {
    change.map_or("-".into(), |change| format!("{:+.1}%", 100.0 * change))
}

fn verdict(change: &Change) -> &'static str {
    match change.verdict {
        Verdict::Slower => "slower",
        Verdict::Faster => "faster",
        Verdict::Appeared => "appeared",
        Verdict::Vanished => "vanished",
        Verdict::MoreCalls => "more calls",
        Verdict::FewerCalls => "fewer calls",
        Verdict::Same => "within noise",
    }
}

fn row(change: &Change) -> Vec<Cell> {
    let sign = if change.difference_ns < 0 { '-' } else { '+' };
    let typical = |it: Statistics| if change.by_median { it.median_ns } else { it.mean_ns as u64 };
    let shown = |side: Option<Statistics>| side.map(typical).map_or("-".into(), time);
    let figures = [
        format!("{sign}{}", time(change.difference_ns.unsigned_abs())),
        signed(change.change),
        change.noise.map_or("-".into(), percent),
        if change.by_median { "median" } else { "mean" }.into(),
        shown(change.before),
        shown(change.after),
        match [change.before, change.after].map(|side| side.unwrap_or_default().calls) {
            [before, after] if before == after => before.to_string(),
            [before, after] => format!("{before} to {after}"),
        },
    ];
    let figures = figures.map(|text| Cell::figure(text, 0.0));
    [Cell::text(verdict(change))]
        .into_iter()
        .chain(figures)
        .chain([Cell::text(&change.name)])
        .collect()
}
