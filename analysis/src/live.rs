//! What running processes did since the last look. It only reads their captures.

use crate::distribution::share;
use crate::model::Report;
use crate::scope::Scope;
use crate::totals::{Absorb, Totals};
use crate::view::table::{Cell, Table};
use crate::view::tables;
use crate::view::units::time;
use crate::{Options, work};
use hsatrace_capture::event::Counts;
use hsatrace_capture::{Capture, clock, is_live};
use hsatrace_config::Settings;
use hsatrace_output::names::with_deep_stack;
use hsatrace_output::summary::{counted, printable};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

pub struct Monitor<'a> {
    settings: &'a Settings,
    /// How far back the first look goes.
    first_window: Duration,
    looks: BTreeMap<PathBuf, Look>,
}

#[derive(Clone, Copy)]
struct Look {
    at_ns: u64,
    /// Whatever was submitted before this had ended, so its blocks need no second reading.
    settled_ns: u64,
}

#[derive(Default)]
struct Frame {
    rows: Vec<Vec<Cell>>,
    totals: Totals,
    counts: Counts,
    window_ns: u64,
}

/// On the process's clock, which on another host is known only through the time of day.
fn now_ns(capture: &Capture) -> u64 {
    let process = &capture.catalog().process;
    let unix_ns = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    match is_live(capture.path()) {
        true => clock::boot_ns(),
        false => process.start_ns.saturating_add(unix_ns.saturating_sub(process.start_unix_ns)),
    }
}

impl<'a> Monitor<'a> {
    pub fn new(settings: &'a Settings, first_window: Duration) -> Self {
        Self { settings, first_window, looks: BTreeMap::new() }
    }

    /// One screen, with at most `most_rows` in each table.
    pub fn refresh(&mut self, paths: &[PathBuf], most_rows: usize, width: usize) -> String {
        let mut frame = Frame::default();
        let errors =
            Vec::from_iter(paths.iter().filter_map(|path| self.look(path, &mut frame).err()));
        let Frame { rows, totals, counts: Counts { filtered, unseen, lost, .. }, window_ns } =
            frame;
        let mut report = Report::default();
        totals.fill(&mut report);
        let title = format!(
            "{}, the last {}; since the start {filtered} filtered, {unseen} unseen, {lost} lost\n",
            counted(paths.len() as u64, "process", "processes"),
            time(window_ns)
        );
        let columns = "Process|Busy|Kernels/s|Copied/s|In flight|For|Oldest kernel in flight";
        let tables = [Table::new(&title, columns, rows), tables::kernels(&report)];
        let screen = tables.map(|table| table.render(most_rows, width)).join("\n");
        screen + &String::from_iter(errors.iter().map(|error| printable(error) + "\n"))
    }

    fn look(&mut self, path: &Path, frame: &mut Frame) -> Result<(), String> {
        // Before the capture is opened, so that no work ends unseen between the two.
        let began = std::time::Instant::now();
        let mut capture = Capture::open(path).map_err(|error| error.to_string())?;
        let at_ns = now_ns(&capture).saturating_sub(began.elapsed().as_nanos() as u64);
        let process = capture.catalog().process.clone();
        let first_ns =
            at_ns.saturating_sub(self.first_window.as_nanos() as u64).max(process.start_ns);
        let last = self.looks.get(path).copied().unwrap_or(Look { at_ns: first_ns, settled_ns: 0 });
        capture.skip_before(last.settled_ns);

        let options = Options::default();
        let scope = Scope { from_ns: last.at_ns, ..Scope::new(&capture, self.settings, &options) };
        let devices = with_deep_stack(|| work::read(&scope));
        let devices = devices.map_err(|error| format!("{}: {error}", path.display()))?;
        let untimed = &devices.untimed;
        let settled_ns = untimed.unfinished_since_ns.unwrap_or(at_ns).min(last.at_ns);
        self.looks.insert(path.into(), Look { at_ns, settled_ns });

        let ends = devices.gpus.values().map(|gpu| gpu.sweep.busy.end_ns);
        let window_ns = ends.fold(at_ns, u64::max).saturating_sub(last.at_ns);
        let rate = |count: u64| (1e9 * share(count, window_ns)).round() as u64;
        let busy = devices.gpus.iter().map(|(id, gpu)| {
            let busy = 100.0 * share(gpu.sweep.busy.total_ns, window_ns);
            format!("GPU {} {busy:.0}%", capture.catalog().agents[id].index)
        });
        let busy = Vec::from_iter(busy).join(", ");
        frame.rows.push(vec![
            Cell::text(crate::describe(process, path).label),
            Cell::text(if busy.is_empty() { "-" } else { &busy }),
            Cell::count(rate(devices.kernels.values().map(|row| row.0.calls()).sum())),
            Cell::bytes(rate(
                devices.copies.values().fold(0, |sum, row| row.1.saturating_add(sum)),
            )),
            Cell::count(untimed.unfinished),
            untimed
                .oldest_kernel
                .map_or(Cell::text("-"), |(ns, _)| Cell::time(at_ns.saturating_sub(ns))),
            Cell::text(untimed.oldest_kernel.map_or("-", |(_, name)| devices.names.text(name))),
        ]);
        frame.window_ns = frame.window_ns.max(window_ns);
        frame.counts.merge(&devices.counts);
        frame.totals.kernels.absorb(devices.kernels);
        Ok(())
    }
}
