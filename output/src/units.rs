//! Figures and names as people read them.

use crate::summary::printable;

/// Names in running text.
const BRIEF_WIDTH: usize = 60;

pub fn time(ns: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    match units.into_iter().find(|&(size, _)| ns as f64 >= size) {
        Some((size, unit)) => format!("{:.2} {unit}", ns as f64 / size),
        None => format!("{ns} ns"),
    }
}

pub fn bytes(count: u64) -> String {
    let units = [(1_u64 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    match units.into_iter().find(|&(size, _)| count >= size) {
        Some((size, unit)) if count.is_multiple_of(size) => format!("{} {unit}", count / size),
        Some((size, unit)) => format!("{:.1} {unit}", count as f64 / size as f64),
        None => format!("{count} B"),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Printable, and cut to `width` characters. Every kernel returns `void`, so that is left out.
pub fn fitted(name: &str, width: usize) -> String {
    let name = printable(name.strip_prefix("void ").unwrap_or(name));
    match name.chars().nth(width) {
        Some(_) => name.chars().take(width.saturating_sub(3)).chain("...".chars()).collect(),
        None => name,
    }
}

pub fn brief(name: &str) -> String {
    fitted(name, BRIEF_WIDTH)
}
