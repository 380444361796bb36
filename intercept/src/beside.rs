//! Numbered files beside the capture: dumps, reports and snapshots.

use hsatrace_config::CAPTURE_SUFFIX;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Creates `<name>_<ending>` beside the capture, with the first number from 1 whose ending is free.
pub fn create_beside(
    capture: &Path,
    mode: u32,
    ending: impl Fn(u32) -> String,
) -> io::Result<(File, PathBuf)> {
    let own_name = file_name(capture);
    let prefix = own_name.strip_suffix(CAPTURE_SUFFIX).unwrap_or(&own_name);
    let mut number = 0;
    loop {
        number += 1;
        let path = capture.with_file_name(format!("{prefix}_{}", ending(number)));
        match OpenOptions::new().write(true).create_new(true).mode(mode).open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            // A copy is never descriptor 0, 1 or 2, to which a program writes even if they were closed.
            file => return Ok((file?.try_clone()?, path)),
        }
    }
}
