//! What a process leaves when it cannot export for itself.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{Run, hsatrace};

/// Writes the CSV files of the latest run in a folder, or of one capture. Returns the export's own run.
#[track_caller]
pub fn export_csv(path: &Path) -> Run {
    hsatrace(&[&"export", &path, &"-f", &"csv"]).assert_success()
}

pub(crate) fn buffer_files(shared_memory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(shared_memory).into_iter().flatten().flatten().map(|it| it.path());
    paths.filter(|path| path.extension() == Some("buffers".as_ref()))
}

/// Those in this machine's shared memory whose header names a capture under `folder`.
pub fn buffers_for(folder: &Path) -> Vec<PathBuf> {
    let name = folder.canonicalize().unwrap_or(folder.into());
    let name = name.as_os_str().as_bytes();
    let names_it = |path: &PathBuf| {
        let mut header = [0; 4096];
        File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
            && header.windows(name.len()).any(|bytes| bytes == name)
    };
    buffer_files("/dev/shm".as_ref()).filter(|path| path.is_file()).filter(names_it).collect()
}
