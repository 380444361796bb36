//! The table of the kernels that took longest.

use hsatrace_analysis::view::units::{fitted, time};
use hsatrace_analysis::{Durations, KernelTotals};
use hsatrace_output::summary::counted;

const ROWS: usize = 10;
/// With the figures, this fits 120 columns.
const NAME_WIDTH: usize = 68;

/// Empty if no kernel has times.
pub fn top_kernels(totals: &KernelTotals) -> String {
    let ranked = totals.ranked();
    if ranked.is_empty() {
        return String::new();
    }
    let sum = |kernels: &[(&str, &Durations)]| {
        let mut sum = Durations::default();
        kernels.iter().for_each(|(_, durations)| sum.merge(durations));
        sum
    };
    let all_ns = sum(&ranked).total_ns.max(1) as f64;
    let figures = |name: &str, durations: &Durations| {
        let share = format!("{:.1}%", 100.0 * durations.total_ns as f64 / all_ns);
        let [total, mean, max] =
            [durations.total_ns, durations.mean_ns(), durations.max_ns].map(time);
        row([&total, &share, &durations.count.to_string(), &mean, &max, name])
    };
    let mut table = row(["Total", "Share", "Calls", "Mean", "Max", "Kernel"]);
    let (top, rest) = ranked.split_at(ranked.len().min(ROWS));
    table.extend(top.iter().map(|(name, durations)| figures(&fitted(name, NAME_WIDTH), durations)));
    if !rest.is_empty() {
        table +=
            &figures(&format!("({})", counted(rest.len() as u64, "other", "others")), &sum(rest));
    }
    table
}

fn row([total, share, calls, mean, max, name]: [&str; 6]) -> String {
    format!("{total:>10} {share:>6} {calls:>9} {mean:>10} {max:>10}  {name}\n")
}
