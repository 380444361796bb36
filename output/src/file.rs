//! Output files, which appear whole or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Text is handed to the kernel in pieces that still fit the processor's cache.
pub const CHUNK_BYTES: usize = 128 << 10;

/// A file under a temporary name. It is created by the first write, and removed if dropped.
pub struct Draft {
    path: PathBuf,
    file: Option<NamedTempFile>,
    length: u64,
}

impl Draft {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, length: 0 }
    }

    /// Moves `text` to the end of the file.
    pub fn drain(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        if !text.is_empty() {
            self.append(text).map_err(|error| cannot_write(&self.path, error))?;
            text.clear();
        }
        Ok(())
    }

    fn append(&mut self, text: &[u8]) -> io::Result<()> {
        self.length += text.len() as u64;
        if self.length > file_size_limit() {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(
                tempfile::Builder::new()
                    .prefix(".hsatrace-")
                    .permissions(Permissions::from_mode(0o666))
                    .tempfile_in(self.path.parent().unwrap_or(Path::new("")))?,
            ),
        };
        file.as_file_mut().write_all(text)
    }

    /// Gives the file its name. If nothing was written, removes what an earlier export left there.
    pub fn publish(&mut self) -> io::Result<Option<PathBuf>> {
        match self.file.take() {
            Some(file) => match file.persist(&self.path) {
                Ok(_) => Ok(Some(self.path.clone())),
                Err(failure) => Err(cannot_write(&self.path, failure.error)),
            },
            None => match fs::remove_file(&self.path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    Err(cannot_write(&self.path, error))
                }
                _ => Ok(None),
            },
        }
    }
}

/// Writing past `ulimit -f` raises SIGXFSZ, which would kill the traced program as it exits.
fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

pub fn cannot_write(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
