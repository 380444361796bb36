//! Where buffers live. A buffer file is a header page and then chunks.
//!
//! The first 4 MiB lie beside the capture if its file system is local and overwrites in place.
//! All others are in `/dev/shm`, so that growing never waits for a disk; if that fails too they are
//! plain memory, which loses nothing unless the process dies.

use super::chunk::CHUNK_BYTES;
use crate::format::block::Token;
use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, OFlags, fallocate, fstatfs};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

pub const HEADER_BYTES: usize = 4096;
/// Word indices in the header, after the two words of the capture's token. Only the file that was
/// made first has the counts.
pub const BLOCKS_BEGUN: usize = 2;
/// Each tally has a cache line to itself.
pub const TALLIES: [usize; 3] = [8, 16, 24];

const BESIDE_BYTES: usize = 4 << 20;
const GROWTH_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 1 << 30;

/// Elsewhere a store can wait for a server, or raise SIGBUS when copy-on-write finds no space.
const OVERWRITES_LOCALLY: [libc::c_long; 3] =
    [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, libc::OVERLAYFS_SUPER_MAGIC];

pub fn beside_path(capture: &Path) -> PathBuf {
    capture.with_added_extension("buffers")
}

pub fn node_path(token: Token) -> PathBuf {
    format!("/dev/shm/hsatrace-{token:032x}.buffers").into()
}

/// Opens a buffer file without following a link or waiting on a pipe that someone put in its place.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options
        .read(true)
        .mode(0o600)
        .custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32)
        .open(path)
}

pub struct Segment {
    /// Empty unless the segment starts a file.
    pub header: &'static [AtomicU64],
    pub chunks: &'static [AtomicU64],
}

impl Segment {
    fn new(map: MmapRaw, has_header: bool) -> Self {
        // A forked child must neither write here nor keep the file's lock alive.
        let _ = map.advise(Advice::DontFork);
        let _ = map.advise(Advice::Random);
        // SAFETY: the mapping is page-aligned, is never unmapped, and is used only through atomics.
        let words =
            unsafe { std::slice::from_raw_parts(map.as_ptr().cast::<AtomicU64>(), map.len() / 8) };
        std::mem::forget(map);
        let (header, chunks) = words.split_at(if has_header { HEADER_BYTES / 8 } else { 0 });
        Self { header, chunks }
    }
}

pub struct Storage {
    token: Token,
    files: Vec<PathBuf>,
    /// The node file's inode and length, once it exists.
    node_file: Option<(u64, usize)>,
    bytes: usize,
    /// Some buffers are plain memory.
    pub volatile: bool,
    removed: bool,
}

impl Storage {
    /// `capture` is the open capture file at `path`. Its disk keeps `reserve` bytes free.
    pub fn create(
        capture: &File,
        path: &Path,
        token: Token,
        reserve: u64,
    ) -> io::Result<(Self, Segment)> {
        let mut storage = Self {
            token,
            files: Vec::new(),
            node_file: None,
            bytes: 0,
            volatile: false,
            removed: false,
        };
        let suits = fstatfs(capture).is_ok_and(|fs| {
            OVERWRITES_LOCALLY.contains(&fs.f_type)
                && fs.f_bavail.saturating_mul(fs.f_bsize as u64)
                    > reserve.saturating_add(BESIDE_BYTES as u64)
        });
        let beside = suits
            .then(|| storage.start_file(beside_path(path), BESIDE_BYTES, |_| true).ok())
            .flatten();
        let segment = match beside {
            Some((_, segment)) => segment,
            None => storage.grow_by(GROWTH_BYTES, true)?,
        };
        storage.bytes = 8 * segment.chunks.len();
        Ok((storage, segment))
    }

    pub fn grow(&mut self) -> Option<Segment> {
        // In proportion, which keeps the number of mappings small.
        let bytes = (self.bytes / 8)
            .next_multiple_of(CHUNK_BYTES)
            .max(GROWTH_BYTES)
            .min(MAX_BYTES - self.bytes);
        let segment = (bytes != 0).then(|| self.grow_by(bytes, false).ok())??;
        self.bytes += bytes;
        Some(segment)
    }

    fn grow_by(&mut self, bytes: usize, needs_header: bool) -> io::Result<Segment> {
        self.grow_node_file(bytes).or_else(|_| {
            self.volatile = true;
            let length = bytes + if needs_header { HEADER_BYTES } else { 0 };
            Ok(Segment::new(MmapOptions::new().len(length).map_anon()?.into(), needs_header))
        })
    }

    fn grow_node_file(&mut self, bytes: usize) -> io::Result<Segment> {
        // The program needs shared memory too, and containers have little: leave it half.
        let has_room = |file: &File| {
            fstatfs(file).is_ok_and(|fs| {
                fs.f_bavail.saturating_sub(bytes as u64 / fs.f_bsize as u64) > fs.f_blocks / 2
            })
        };
        let path = node_path(self.token);
        match self.node_file {
            _ if self.removed => Err(io::ErrorKind::NotFound.into()),
            None => {
                let (inode, segment) = self.start_file(path, bytes, has_room)?;
                self.node_file = Some((inode, HEADER_BYTES + bytes));
                Ok(segment)
            }
            Some((inode, length)) => {
                let file = open(&path, OpenOptions::new().write(true))?;
                if file.metadata()?.ino() != inode || !has_room(&file) {
                    return Err(io::ErrorKind::StorageFull.into());
                }
                let map = reserve_and_map(&file, length, bytes)?;
                self.node_file = Some((inode, length + bytes));
                Ok(Segment::new(map, false))
            }
        }
    }

    /// No descriptor is kept, since the program may close it. The mapping holds the lock, which
    /// tells readers that the process lives.
    fn start_file(
        &mut self,
        path: PathBuf,
        bytes: usize,
        has_room: impl Fn(&File) -> bool,
    ) -> io::Result<(u64, Segment)> {
        let file = open(&path, OpenOptions::new().write(true).create_new(true))?;
        let start = || {
            if !has_room(&file) {
                return Err(io::ErrorKind::StorageFull.into());
            }
            file.try_lock()?;
            let map = reserve_and_map(&file, 0, HEADER_BYTES + bytes)?;
            file.write_all_at(&self.token.to_le_bytes(), 0)?;
            Ok((file.metadata()?.ino(), Segment::new(map, true)))
        };
        let started = start();
        match started {
            Ok(_) => self.files.push(path),
            Err(_) => _ = std::fs::remove_file(path),
        }
        started
    }

    /// The mappings stay usable.
    pub fn remove_files(&mut self) {
        self.removed = true;
        for path in self.files.drain(..) {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// With the space reserved, a full disk cannot turn a store into SIGBUS.
fn reserve_and_map(file: &File, offset: usize, bytes: usize) -> io::Result<MmapRaw> {
    if !crate::write::may_grow_to((offset + bytes) as u64) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    fallocate(file, FallocateFlags::empty(), offset as u64, bytes as u64)?;
    MmapOptions::new().offset(offset as u64).len(bytes).map_raw(file)
}
