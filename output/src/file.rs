//! Output files, which appear whole or not at all.

use rustix::fs::{FallocateFlags, fallocate};
use std::fs::{self, Permissions};
use std::io::{self, IoSlice, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tempfile::NamedTempFile;

/// Text is handed to the kernel in pieces that still fit the processor's cache. Pieces that are
/// aligned in the file cost it a quarter less.
pub const CHUNK_BYTES: usize = 128 << 10;

/// Asking a network file system for its free space costs a round trip.
const BYTES_PER_CHECK: u64 = 1 << 20;

/// Writing into space that is already allocated costs the kernel a quarter less. A file is given
/// this much ahead, once it is that long.
const BYTES_AHEAD: u64 = 8 << 20;

static WRITTEN: AtomicU64 = AtomicU64::new(0);

/// By all exports of this process. It stands still while their disk does.
pub fn bytes_written() -> u64 {
    WRITTEN.load(Relaxed)
}

/// A file under a temporary name. It is created by the first write, and removed if dropped.
pub struct Draft {
    path: PathBuf,
    /// This much of the disk stays free.
    reserve: u64,
    file: Option<NamedTempFile>,
    length: u64,
    /// Its space reaches this far, if the file system has agreed.
    allocated: u64,
    /// What follows the last whole chunk.
    rest: Vec<u8>,
}

impl Draft {
    pub fn new(path: PathBuf, reserve: u64) -> Self {
        Self { path, reserve, file: None, length: 0, allocated: 0, rest: Vec::new() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Moves `text` to the end of the file.
    pub fn drain(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        self.append(text).map(|()| text.clear())
    }

    fn append(&mut self, text: &[u8]) -> io::Result<()> {
        let left_over = (self.rest.len() + text.len()) % CHUNK_BYTES;
        let (whole, rest) = text.split_at(text.len().saturating_sub(left_over));
        if !whole.is_empty() {
            self.write_rest_and(whole).map_err(|error| cannot_write(&self.path, error))?;
        }
        self.rest.extend_from_slice(rest);
        Ok(())
    }

    fn write_rest_and(&mut self, text: &[u8]) -> io::Result<()> {
        let (start, bytes) = (self.length, (self.rest.len() + text.len()) as u64);
        self.length += bytes;
        WRITTEN.fetch_add(bytes, Relaxed);
        check_size(self.length)?;
        let file = match &mut self.file {
            Some(file) => file,
            empty => empty.insert(temporary_beside(&self.path)?),
        };
        if start == 0 || start / BYTES_PER_CHECK != self.length / BYTES_PER_CHECK {
            hsatrace_capture::keep_reserve(file.as_file(), self.reserve, bytes)?;
        }
        if self.length > self.allocated.max(BYTES_AHEAD) {
            self.allocated = start + BYTES_AHEAD;
            let room = hsatrace_capture::keep_reserve(file.as_file(), self.reserve, BYTES_AHEAD);
            if room.and_then(|()| check_size(self.allocated)).is_ok() {
                _ = fallocate(file.as_file(), FallocateFlags::KEEP_SIZE, start, BYTES_AHEAD);
            }
        }
        let mut pieces = &mut [IoSlice::new(&self.rest), IoSlice::new(text)][..];
        while !pieces.is_empty() {
            match file.as_file_mut().write_vectored(pieces) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut pieces, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.rest.clear();
        Ok(())
    }

    /// Writes the last bytes. Files that belong together are all completed before any is published.
    pub fn complete(&mut self) -> io::Result<()> {
        if !self.rest.is_empty() {
            self.write_rest_and(&[]).map_err(|error| cannot_write(&self.path, error))?;
        }
        // This gives back the space beyond its end.
        let spare = self.file.as_ref().filter(|_| std::mem::take(&mut self.allocated) != 0);
        let trimmed = spare.map_or(Ok(()), |file| file.as_file().set_len(self.length));
        trimmed.map_err(|error| cannot_write(&self.path, error))
    }

    /// Gives the file its name. If nothing was written, removes what an earlier export left there.
    pub fn publish(&mut self) -> io::Result<Option<PathBuf>> {
        self.complete()?;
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

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|()| bytes.len())
    }

    /// What is left goes out when it is published.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A hidden file, which a rename can make `path`.
pub fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".hsatrace-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(Path::new("")))
}

/// Writing past `ulimit -f` raises SIGXFSZ, which would kill the traced program as it exits.
pub(crate) fn check_size(bytes: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if bytes > limit.rlim_cur { Err(io::Error::from_raw_os_error(libc::EFBIG)) } else { Ok(()) }
}

pub fn cannot_write(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
