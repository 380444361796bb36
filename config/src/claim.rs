//! Takes a name for a process's files that no other run has used.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::{Job, Settings};

/// Follows the prefix in a capture's file name.
pub const CAPTURE_SUFFIX: &str = "_capture.htr";

/// Exports keep their prefix taken after the capture is deleted, as do rocprofv3's files.
pub const EXPORT_SUFFIXES: [&str; 22] = [
    "_results.pftrace",
    "_results.db",
    "_results.rpd",
    "_results.json",
    "_domain_stats.csv",
    ".part001_trace.json",
    ".part001_results.pftrace",
    "_trace.json",
    "_agent_info.csv",
    "_queue_info.csv",
    "_code_object_info.csv",
    "_kernel_trace.csv",
    "_hsa_api_trace.csv",
    "_hip_api_trace.csv",
    "_rccl_api_trace.csv",
    "_marker_api_trace.csv",
    "_memory_copy_trace.csv",
    "_memory_allocation_trace.csv",
    "_scratch_memory_trace.csv",
    "_barrier_trace.csv",
    "_unfinished.csv",
    "_backtrace.csv",
];

/// A new, empty capture file that belongs to this process alone.
#[derive(Debug)]
pub struct Claim {
    /// Open for reading and writing.
    pub file: File,
    /// `<folder>/<prefix>_capture.htr`, with [`Settings::prefix`] or that with more after it.
    pub path: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot create {}: {cause}; choose another folder with HSATRACE_OUTPUT or -d", .path.display())]
pub struct ClaimError {
    pub path: PathBuf,
    pub cause: io::Error,
}

/// The capture for `prefix`, unless the prefix is taken. Exclusive creation settles every race,
/// also between hosts and between containers whose pids are equal.
fn try_claim(folder: &Path, prefix: &str) -> Result<Option<Claim>, ClaimError> {
    let named = |suffix| folder.join(format!("{prefix}{suffix}"));
    if EXPORT_SUFFIXES.iter().any(|suffix| named(*suffix).symlink_metadata().is_ok()) {
        return Ok(None);
    }
    let path = named(CAPTURE_SUFFIX);
    let parent = path.parent().unwrap_or(folder);
    fs::create_dir_all(parent).map_err(|cause| ClaimError { path: parent.to_owned(), cause })?;
    match File::create_new(&path) {
        Ok(file) => Ok(Some(Claim { file, path })),
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(None),
        Err(cause) => Err(ClaimError { path, cause }),
    }
}

impl Settings {
    /// Creates this process's capture file and its folders. If the prefix is taken, the rank, host
    /// and pid are added to it, and then a counter.
    pub fn claim_capture(&self, job: &Job) -> Result<Claim, ClaimError> {
        let folder = self.folder(job);
        let (wanted, label) = (self.prefix(job), job.label());
        let own =
            if wanted.ends_with(&label) { wanted.clone() } else { format!("{wanted}_{label}") };
        let mut prefix = wanted;
        let mut count = u64::from(prefix == own);
        loop {
            if let Some(claim) = try_claim(&folder, &prefix)? {
                return Ok(claim);
            }
            count += 1;
            prefix = if count == 1 { own.clone() } else { format!("{own}_{count}") };
        }
    }
}
