//! Statistics, findings, diffs and reports over captures.
//!
//! [`analyse`] streams captures in bounded memory into a [`Report`]. The terminal, JSON and HTML
//! are [`view`]s of that.

mod coverage;
pub mod diff;
mod distribution;
mod draft;
mod findings;
mod host;
mod idle;
mod incidents;
mod kernels;
pub mod live;
pub mod model;
mod names;
mod occupancy;
pub mod query;
mod ranks;
mod sampler;
mod scope;
mod steps;
mod totals;
pub mod view;
mod work;

pub use incidents::stored_faults;
pub use kernels::{Durations, KernelTimes, KernelTotals};
pub use model::Report;

use draft::Draft;
use hsatrace_capture::catalog::Process;
use hsatrace_capture::{Capture, read_process};
use hsatrace_config::Settings;
use scope::Scope;
use std::io;
use std::path::{Path, PathBuf};

/// Keeps the page of a large job to a few megabytes.
const TIMELINE_SLICES: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub by_shape: bool,
    pub by_code_object: bool,
    /// A glob for the ranges that are steps.
    pub step: Option<String>,
    /// Everything up to the end of this many steps is left out.
    pub warmup: usize,
    pub wants_timeline: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    #[error("a warm-up of {0} steps leaves none of the {1} in the trace")]
    AllWarmup(usize, usize),
    #[error("no range matches the step pattern {0:?}; the report's range table has their names")]
    NoSuchStep(String),
    #[error("a warm-up is counted in steps, and the trace has no repeated range or graph replay")]
    NoSteps,
}

/// A capture that cannot be opened gives an entry in the report's `errors`, and the others go on.
pub fn analyse(paths: &[PathBuf], settings: &Settings, options: &Options) -> Result<Report, Error> {
    let mut draft = Draft::default();
    let processes = paths.iter().map(|path| (read_process(path).unwrap_or_default(), path));
    let mut processes = Vec::from_iter(processes);
    processes.sort_by_key(|(process, _)| (process.rank, process.start_unix_ns));
    let starts = processes.iter().map(|(process, _)| process.start_unix_ns);
    let first_ns = starts.filter(|&ns| ns > 0).min().unwrap_or(0);
    let mut subjects = Vec::new();
    for (process, path) in processes {
        match Capture::open(path) {
            Ok(capture) => {
                let delay_ns = process.start_unix_ns.saturating_sub(first_ns);
                let slices = if options.wants_timeline { TIMELINE_SLICES / paths.len() } else { 0 };
                draft.report.run.clone_from(&process.run);
                draft.report.processes.push(describe(process, path));
                let scope = Scope { delay_ns, slices, ..Scope::new(&capture, settings, options) };
                let (settings, ending) = (scope.settings.clone(), capture.catalog().ending);
                subjects.push(incidents::Subject { path, settings, ending });
                draft.add(scope)?;
            }
            Err(error) => draft.report.errors.push(error.to_string()),
        }
    }
    incidents::add_to(&mut draft.report, &subjects);
    match &options.step {
        _ if !draft.report.steps.is_empty() || draft.report.processes.is_empty() => {
            Ok(finish(draft))
        }
        Some(pattern) => Err(Error::NoSuchStep(pattern.clone())),
        None if options.warmup > 0 => Err(Error::NoSteps),
        None => Ok(finish(draft)),
    }
}

pub(crate) fn describe(process: Process, path: &Path) -> model::Process {
    let Process { host, pid, rank, command, .. } = process;
    let label = rank.map_or_else(|| format!("pid {pid}"), |rank| format!("rank {rank}"));
    model::Process { label, host, pid, rank, command, capture: path.to_string_lossy().into() }
}

fn finish(mut draft: Draft) -> Report {
    match ranks::compare(&draft.participants) {
        Some(ranks) if !draft.lacks_work => draft.report.ranks = ranks,
        Some(_) => {}
        None => draft.note(
            "the GPUs ran different sequences of collectives, so they are not compared".into(),
        ),
    }
    let Draft { mut report, totals, slice_names, .. } = draft;
    report.schema = model::SCHEMA;
    report.timeline.names = slice_names.into_texts();
    totals.fill(&mut report);
    report.findings.extend(findings::late_rank(&report));
    report.findings = findings::ranked(report.findings);
    report
}
