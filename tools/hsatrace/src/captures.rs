//! Finds captures, and tells the runs in a folder apart.

use crate::analysing::Selection;
use crate::report::Report;
use anyhow::{Context, Result, bail};
use hsatrace_capture::catalog::Process;
use hsatrace_config::{CAPTURE_SUFFIX, Job, Settings};
use hsatrace_output::summary::counted;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use walkdir::WalkDir;

/// The captures in a folder, in order of their paths. The flight recorder's dumps are not among
/// them, since they repeat what a capture holds.
#[derive(Default)]
pub struct Found {
    pub readable: Vec<(PathBuf, Process)>,
    pub unreadable: Vec<hsatrace_capture::Error>,
}

impl Found {
    /// Files directly in `folder` are at depth 1.
    pub fn under(folder: &Path, depth: usize) -> Self {
        let mut found = Self::default();
        let entries = WalkDir::new(folder).max_depth(depth).sort_by_file_name();
        for path in entries.into_iter().flatten().map(walkdir::DirEntry::into_path) {
            if path.as_os_str().as_bytes().ends_with(CAPTURE_SUFFIX.as_bytes()) && path.is_file() {
                match hsatrace_capture::read_process(&path) {
                    Ok(process) => found.readable.push((path, process)),
                    Err(error) => found.unreadable.push(error),
                }
            }
        }
        found
    }
}

/// Whether `path` was written since then, as far as the coarse times of files tell.
pub fn is_written_since(path: &Path, unix_time: Duration) -> bool {
    const SLACK: Duration = Duration::from_millis(20);
    let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
    modified.is_ok_and(|modified| modified + SLACK >= UNIX_EPOCH + unix_time)
}

/// The captures that a command's PATH arguments stand for.
pub fn select(paths: &[PathBuf], settings: &Settings, report: &mut Report) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        let folder = folder_of_runs(settings);
        if !folder.is_dir() {
            bail!("there is no run in {}; name a capture or its folder", folder.display());
        }
        return latest_run(&folder, report);
    }
    let (mut captures, mut seen) = (Vec::new(), BTreeSet::new());
    for path in paths {
        match fs::metadata(path).with_context(|| path.display().to_string())? {
            found if found.is_dir() => captures.extend(latest_run(path, report)?),
            found if found.is_file() => captures.push(path.clone()),
            _ => bail!("{}: neither a file nor a folder", path.display()),
        }
    }
    captures.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    Ok(captures)
}

/// The part of `output` that is the same for every run.
pub fn folder_of_runs(settings: &Settings) -> PathBuf {
    let mut job = Job::from_env();
    let one = settings.shared_folder(&job);
    job.run.push('2');
    let another = settings.shared_folder(&job);
    one.iter().zip(&another).take_while(|(a, b)| a == b).map(|(part, _)| part).collect()
}

fn latest_run(folder: &Path, report: &mut Report) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let Found { readable, unreadable } = Found::under(folder, usize::MAX);
    let Some((_, latest)) = readable.iter().max_by_key(|(_, process)| process.start_unix_ns) else {
        if unreadable.is_empty() {
            bail!("{}: there is no capture (*{CAPTURE_SUFFIX}) in this folder", folder.display());
        }
        report.errors.extend(unreadable.iter().map(ToString::to_string));
        return Ok(Vec::new());
    };
    let runs = readable.iter().map(|(_, process)| &process.run);
    let older: BTreeSet<_> = runs.filter(|run| **run != latest.run).collect();
    if !older.is_empty() {
        let older = counted(older.len() as u64, "older run", "older runs");
        report.remark(format!("took the latest run, {}, and left out {older}", latest.run));
    }
    let Selection { captures, errors } = run_among(&readable, &unreadable, &latest.run);
    report.errors.extend(errors);
    Ok(captures)
}

fn run_among(
    readable: &[(PathBuf, Process)],
    unreadable: &[hsatrace_capture::Error],
    run: &str,
) -> Selection {
    let chosen = Vec::from_iter(readable.iter().filter(|(_, process)| process.run == run));
    // A file that does not tell its run may belong to this one if it lies with it or is as new.
    let start_ns = chosen.iter().map(|(_, process)| process.start_unix_ns).min().unwrap_or(0);
    let suspects = unreadable.iter().filter(|error| {
        chosen.iter().any(|(path, _)| path.parent() == error.path.parent())
            || is_written_since(&error.path, Duration::from_nanos(start_ns))
    });
    let errors = suspects.map(ToString::to_string).collect();
    Selection { captures: chosen.into_iter().map(|(path, _)| path.clone()).collect(), errors }
}

/// The earlier first.
pub fn last_two_runs(folder: Option<PathBuf>, settings: &Settings) -> Result<[Selection; 2]> {
    let folder = folder.unwrap_or_else(|| folder_of_runs(settings));
    let Found { readable, unreadable } = Found::under(&folder, usize::MAX);
    let latest_but = |other: Option<&str>| {
        let processes =
            readable.iter().map(|(_, process)| process).filter(|it| Some(&*it.run) != other);
        processes.max_by_key(|process| process.start_unix_ns).map(|process| &*process.run)
    };
    let after = latest_but(None);
    let Some(runs) = latest_but(after).zip(after) else {
        bail!("there are not two runs in {}; name two captures or folders", folder.display());
    };
    Ok([runs.0, runs.1].map(|run| run_among(&readable, &unreadable, run)))
}
