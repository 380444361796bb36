//! The open capture file, inside a program that may close or reuse any descriptor.

use crate::buffers::storage::free_bytes;
use rustix::fs::fstatfs;
use rustix::io::fcntl_dupfd_cloexec;
use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::RawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

pub struct CaptureFile {
    /// Closed only after a check that the descriptor is still ours.
    file: ManuallyDrop<File>,
    identity: (u64, u64),
    path: PathBuf,
    length: u64,
}

/// A program that closes all descriptors gets this one back only after 60 others, so not between our
/// check and our write. A higher one would make the kernel grow its table, which takes milliseconds.
const OUT_OF_THE_WAY: RawFd = 63;

fn moved_out_of_the_way(file: File) -> io::Result<File> {
    // Under a limit that low, it is at least not 0, 1 or 2, to which the program may still print.
    fcntl_dupfd_cloexec(&file, OUT_OF_THE_WAY).map(File::from).or_else(|_| file.try_clone())
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Passing the process's file size limit raises SIGXFSZ, which would kill the program.
pub fn may_grow_to(bytes: u64) -> bool {
    rustix::process::getrlimit(rustix::process::Resource::Fsize)
        .current
        .is_none_or(|limit| bytes <= limit)
}

/// Fails if `bytes` more in `file` would leave less than `reserve` free on its disk.
pub fn keep_reserve(file: &File, reserve: u64, bytes: u64) -> io::Result<()> {
    let is_short = |fs| free_bytes(&fs) < reserve.saturating_add(bytes);
    if reserve != 0 && fstatfs(file).is_ok_and(is_short) {
        return Err(io::Error::other("less than disk_reserve is free"));
    }
    Ok(())
}

impl CaptureFile {
    pub fn new(file: File, path: PathBuf) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self {
            identity: identity(&metadata),
            length: metadata.len(),
            file: ManuallyDrop::new(moved_out_of_the_way(file)?),
            path,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> u64 {
        self.length
    }

    fn ours(&self, file: &File) -> Option<Metadata> {
        file.metadata().ok().filter(|metadata| identity(metadata) == self.identity)
    }

    /// Whether its path leads elsewhere or nowhere. A disk that does not say may yet come back.
    pub fn is_gone(&self) -> bool {
        match self.path.metadata() {
            Ok(found) => identity(&found) != self.identity,
            Err(cause) => cause.kind() == io::ErrorKind::NotFound,
        }
    }

    /// Appends all of `bytes` or nothing. With a `reserve`, that much of the disk stays free, and
    /// room for the capture's end stays below any limit on file sizes.
    pub fn append(&mut self, bytes: &[u8], reserve: Option<u64>) -> io::Result<()> {
        match self.try_append(bytes, reserve) {
            // The program closed it just after our check.
            Err(cause) if cause.raw_os_error() == Some(libc::EBADF) => {
                self.try_append(bytes, reserve)
            }
            outcome => outcome,
        }
    }

    fn try_append(&mut self, bytes: &[u8], reserve: Option<u64>) -> io::Result<()> {
        let removed = || io::Error::other("it was removed");
        let metadata = match self.ours(&self.file) {
            Some(metadata) => metadata,
            None => {
                let file = moved_out_of_the_way(OpenOptions::new().write(true).open(&self.path)?)?;
                let metadata = self.ours(&file).ok_or_else(removed)?;
                self.file = ManuallyDrop::new(file);
                metadata
            }
        };
        if metadata.nlink() == 0 {
            return Err(removed());
        }
        let end = self.length + bytes.len() as u64;
        if !may_grow_to(end + reserve.map_or(0, |_| LAST_WORDS_BYTES)) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        keep_reserve(&self.file, reserve.unwrap_or(0), bytes.len() as u64)?;
        self.file
            .write_all_at(bytes, self.length)
            .inspect_err(|_| _ = self.file.set_len(self.length))?;
        self.length = end;
        Ok(())
    }
}

/// Kept below a file size limit for the counts that end a capture.
const LAST_WORDS_BYTES: u64 = 4096;

impl Drop for CaptureFile {
    fn drop(&mut self) {
        if self.ours(&self.file).is_some() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) }
        }
    }
}
