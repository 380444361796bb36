//! Output files, which appear whole or not at all.

mod behind;
mod disk;

pub(crate) use disk::check_size;
pub use disk::{bytes_written, temporary_beside};

use behind::Behind;
use disk::Disk;
use parking_lot::Mutex;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Text is handed to the kernel in pieces that still fit the processor's cache. Pieces that are
/// aligned in the file cost it a quarter less.
pub const CHUNK_BYTES: usize = 128 << 10;

/// From this length on, a file is worth a thread.
const LONG_BYTES: u64 = 8 << 20;

/// A file under a temporary name. It is created by the first write, and removed if dropped.
pub struct Draft {
    path: PathBuf,
    disk: Arc<Mutex<Disk>>,
    behind: Option<Behind>,
    /// What follows the last whole chunk.
    rest: Vec<u8>,
}

impl Draft {
    pub fn new(path: PathBuf, reserve: u64) -> Self {
        let disk = Arc::new(Disk::new(path.clone(), reserve).into());
        Self { path, disk, behind: None, rest: Vec::new() }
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
        let texts = [&self.rest, text];
        if !self.behind.as_ref().is_some_and(|behind| behind.send(texts)) {
            self.behind.as_mut().map_or(Ok(()), Behind::finish)?;
            let mut disk = self.disk.lock();
            disk.write(texts)?;
            if self.behind.is_none() && disk.length > LONG_BYTES {
                self.behind = Some(Behind::start(&self.disk));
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
        let written = self.behind.take().map_or(Ok(()), |mut behind| behind.finish());
        written.and_then(|()| self.disk.lock().trim()).map_err(|it| cannot_write(&self.path, it))
    }

    /// Gives the file its name. If nothing was written, removes what an earlier export left there.
    pub fn publish(&mut self) -> io::Result<Option<PathBuf>> {
        self.complete()?;
        match self.disk.lock().file.take() {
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

pub fn cannot_write(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
