//! Finds the running traced processes that a pid or a path stands for.

use crate::captures::Found;
use anyhow::{Context, Result, bail, ensure};
use hsatrace_capture::catalog::Process;
use hsatrace_capture::{control, read_process};
use hsatrace_config::CAPTURE_SUFFIX;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Each with the path of its capture, in order of rank. Never empty.
pub fn running(target: &Path) -> Result<Vec<(PathBuf, Process)>> {
    let pid = target.to_str().and_then(|text| text.trim().parse().ok());
    let mut found = match pid {
        Some(pid) if !target.exists() => under_process(pid)?,
        Some(pid) => match (under_process(pid), under_path(target)) {
            (Ok(by_pid), Ok(by_path)) if identities(&by_pid) != identities(&by_path) => {
                bail!(
                    "{pid} is both a traced process and a folder; write ./{pid} for the folder, or give the pid from another folder"
                )
            }
            (by_pid, by_path) => by_path.or_else(|error| by_pid.map_err(|_| error))?,
        },
        None => under_path(target)?,
    };
    found.sort_by_key(|(_, process)| (process.rank, process.pid));
    Ok(found)
}

fn identities(found: &[(PathBuf, Process)]) -> BTreeMap<u32, u64> {
    found.iter().map(|(_, process)| (process.pid, process.start_unix_ns)).collect()
}

fn under_path(path: &Path) -> Result<Vec<(PathBuf, Process)>> {
    let name = || path.display().to_string();
    if fs::metadata(path).with_context(name)?.is_dir() {
        fs::read_dir(path).with_context(name)?;
    }
    let Found { mut readable, unreadable } = Found::under(path, usize::MAX);
    let is_empty = readable.is_empty() && unreadable.is_empty();
    ensure!(!is_empty, "{}: there is no capture (*{CAPTURE_SUFFIX}) here", name());
    // Its process may be one of the job's, which would then be left out without a word.
    if let Some(error) = unreadable.into_iter().find(|error| control::is_listening(&error.path)) {
        return Err(error.into());
    }
    readable.retain(|(capture, _)| control::is_listening(capture));
    ensure!(
        !readable.is_empty(),
        "{}: the program has ended; hsatrace export reads its trace",
        name()
    );
    Ok(readable)
}

/// A process and its descendants.
fn under_process(root: u32) -> Result<Vec<(PathBuf, Process)>> {
    let Some(status) = Status::of(root).filter(|status| !status.is_zombie) else {
        bail!("there is no running process {root} on this machine");
    };
    let mut found = match capture_of(&status) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            bail!("process {root} belongs to another user, or does not let itself be inspected")
        }
        found => Vec::from_iter(found.with_context(|| format!("process {root}"))?),
    };
    let entries = fs::read_dir("/proc").context("/proc")?.flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut others = Vec::from_iter(pids.filter_map(Status::of));
    let mut parents = vec![status.pid];
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |other| other.parent == parent) {
            found.extend(capture_of(&child).ok().flatten());
            parents.push(child.pid);
        }
    }
    ensure!(
        !found.is_empty(),
        "neither process {root} nor any of its descendants is being traced; tracing begins when a \
         program starts the HSA runtime. For ranks on other hosts, name the job's output folder"
    );
    Ok(found)
}

struct Status {
    pid: u32,
    parent: u32,
    /// The id by which it knows itself, which differs in a container.
    own_pid: u32,
    is_zombie: bool,
}

impl Status {
    fn of(pid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/status")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
        let number = |name| field(name)?.split_whitespace().last()?.parse().ok();
        let pid = number("Tgid:")?;
        Some(Self {
            pid,
            parent: number("PPid:")?,
            own_pid: number("NStgid:").unwrap_or(pid),
            is_zombie: field("State:")?.contains("zombie"),
        })
    }
}

/// The one that the process writes, and not one that it reads or has inherited.
fn capture_of(status: &Status) -> io::Result<Option<(PathBuf, Process)>> {
    // The flight recorder changes descriptors, and one look can miss both the old and the new.
    among_descriptors(status)?.map_or_else(|| among_descriptors(status), |found| Ok(Some(found)))
}

fn among_descriptors(status: &Status) -> io::Result<Option<(PathBuf, Process)>> {
    let folder = PathBuf::from(format!("/proc/{}", status.pid));
    for descriptor in fs::read_dir(folder.join("fd"))?.flatten() {
        let link = match fs::read_link(descriptor.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            link => link?,
        };
        // For a moment, after the flight recorder has replaced the file.
        let link = link.as_os_str().as_bytes();
        let link = link.strip_suffix(b" (deleted)").unwrap_or(link);
        let Some(below_root) = link.strip_prefix(b"/") else { continue };
        if !link.ends_with(CAPTURE_SUFFIX.as_bytes()) {
            continue;
        }
        // A container has its own root.
        for root in [PathBuf::from("/"), folder.join("root")] {
            let path = root.join(OsStr::from_bytes(below_root));
            if let Ok(process) = read_process(&path)
                && process.pid == status.own_pid
                && control::is_listening(&path)
            {
                return Ok(Some((path, process)));
            }
        }
    }
    Ok(None)
}
