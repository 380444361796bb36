//! Writes to a temporary file, within the disk's reserve and the limit on file sizes.

use rustix::fs::{FallocateFlags, fallocate};
use std::fs::Permissions;
use std::io::{self, IoSlice, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tempfile::NamedTempFile;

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

#[derive(Default)]
pub struct Disk {
    path: PathBuf,
    /// This much of the disk stays free.
    reserve: u64,
    /// Created by the first write.
    pub file: Option<NamedTempFile>,
    pub length: u64,
    /// Its space reaches this far, if the file system has agreed.
    allocated: u64,
}

impl Disk {
    pub fn new(path: PathBuf, reserve: u64) -> Self {
        Self { path, reserve, ..Self::default() }
    }

    pub fn write(&mut self, texts: [&[u8]; 2]) -> io::Result<()> {
        let (start, bytes) = (self.length, (texts[0].len() + texts[1].len()) as u64);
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
        let mut pieces = &mut texts.map(IoSlice::new)[..];
        while !pieces.is_empty() {
            match file.as_file_mut().write_vectored(pieces) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut pieces, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Gives back the space beyond its end.
    pub fn trim(&mut self) -> io::Result<()> {
        let spare = self.file.as_ref().filter(|_| std::mem::take(&mut self.allocated) != 0);
        spare.map_or(Ok(()), |file| file.as_file().set_len(self.length))
    }
}

/// A hidden file, which a rename can make `path`.
pub fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".hsatrace-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(Path::new("")))
}

/// Gives the error of a write past `ulimit -f`, without its signal.
pub fn check_size(bytes: u64) -> io::Result<()> {
    hsatrace_capture::may_grow_to(bytes).then_some(()).ok_or(rustix::io::Errno::FBIG.into())
}
