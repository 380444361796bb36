//! Where buffers live. A buffer file is a header page and then chunks.
//!
//! By default the first 4 MiB lie beside the capture if its file system is local and overwrites in place.
//! All others are in `/dev/shm`, so that growing never waits for a disk; if that fails too they are
//! plain memory, which loses nothing unless the process dies.

use super::chunk::{AtomicU64, CHUNK_BYTES};
use crate::format::block::Token;
use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, OFlags, StatFs, fallocate, fstatfs};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub const HEADER_BYTES: usize = 4096;

/// Word indices in the header, after the two words of the capture's token.
pub mod header {
    /// Set in the file that was made first. No other has the words that follow.
    pub const IS_FIRST: usize = 2;
    /// The numbers of the last block that the writer began, and of the last that reached the capture.
    pub const BEGUN: usize = 3;
    pub const STORED: usize = 4;
    /// How many chunks of plain memory are in use.
    pub const VOLATILE: usize = 5;
    /// Set when the writer has ended and could not say so in the capture.
    pub const IS_CLOSED: usize = 6;
    /// Each tally has a cache line to itself.
    pub const TALLIES: [usize; 3] = [8, 16, 24];
    pub const WORDS: usize = 32;
}

/// The rest of a node file's header is the capture's path, so that others can seal it.
pub const PATH_AT: usize = 8 * header::WORDS;
pub const NODE_FOLDER: &str = "/dev/shm";
pub const NODE_PREFIX: &str = "hsatrace-";
pub const EXTENSION: &str = "buffers";

const FIRST_BYTES: usize = 4 << 20;
const GROWTH_BYTES: usize = 1 << 20;
const MAX_BYTES: usize = 1 << 30;

/// Elsewhere a store can wait for a server, or raise SIGBUS when copy-on-write finds no space.
const OVERWRITES_LOCALLY: [libc::c_long; 4] =
    [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, libc::TMPFS_MAGIC, libc::OVERLAYFS_SUPER_MAGIC];

pub fn beside_path(capture: &Path) -> PathBuf {
    capture.with_added_extension(EXTENSION)
}

pub fn node_path(token: Token) -> PathBuf {
    format!("{NODE_FOLDER}/{NODE_PREFIX}{token:032x}.{EXTENSION}").into()
}

/// Opens a file without following a link or waiting on a pipe that someone put in its place.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options
        .read(true)
        .mode(0o600)
        .custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32)
        .open(path)
}

/// A file system that reports no size at all has no limit to keep.
pub fn free_bytes(fs: &StatFs) -> u64 {
    if fs.f_blocks == 0 { u64::MAX } else { fs.f_bavail.saturating_mul(fs.f_bsize as u64) }
}

/// In order of how much a buffer there outlives: its container, its process, nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Beside = 0,
    Node = 1,
    Memory = 2,
}

pub struct Segment {
    /// Empty unless the segment starts a file.
    pub header: &'static [AtomicU64],
    pub chunks: &'static [AtomicU64],
    pub place: Place,
}

impl Segment {
    fn new(map: MmapRaw, has_header: bool, place: Place) -> Self {
        // A forked child must neither write here nor keep the file's lock alive.
        let _ = map.advise(Advice::DontFork);
        let _ = map.advise(Advice::Random);
        let length = map.len() / size_of::<AtomicU64>();
        // SAFETY: the mapping is page-aligned, is never unmapped, and is used only through atomics.
        let words = unsafe { std::slice::from_raw_parts(map.as_ptr().cast(), length) };
        std::mem::forget(map);
        let (header, chunks) = words.split_at(if has_header { HEADER_BYTES / 8 } else { 0 });
        Self { header, chunks, place }
    }
}

/// No descriptor is kept, since the program may close it. The mapping holds a lock, which tells
/// readers that the process lives.
pub struct BufferFile {
    path: PathBuf,
    inode: u64,
    length: usize,
}

impl BufferFile {
    fn create(
        path: PathBuf,
        token: Token,
        bytes: usize,
        place: Place,
    ) -> io::Result<(Self, Segment)> {
        let file = open(&path, OpenOptions::new().write(true).create_new(true))?;
        let length = HEADER_BYTES + bytes;
        let start = || {
            file.try_lock()?;
            lock_for_nfs_clients(&file);
            let map = reserve_and_map(&file, 0, length)?;
            file.write_all_at(&token.to_le_bytes(), 0)?;
            Ok((file.metadata()?.ino(), Segment::new(map, true, place)))
        };
        let (inode, segment) = start().inspect_err(|_: &io::Error| _ = fs::remove_file(&path))?;
        Ok((Self { path, inode, length }, segment))
    }

    fn reopen(&self) -> io::Result<File> {
        let file = open(&self.path, OpenOptions::new().write(true))?;
        let is_same = file.metadata()?.ino() == self.inode;
        is_same.then_some(file).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// The mappings stay usable. After a folder was deleted, another run may have taken the name.
    pub fn remove(self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|found| found.ino() == self.inode) {
            let _ = fs::remove_file(self.path);
        }
    }
}

/// Buffers beside a capture. Making them is all that can wait for its disk.
pub struct Beside {
    pub file: BufferFile,
    segment: Segment,
    /// On an overlay a mapping holds only the file beneath, so the lock is gone at once.
    is_unlocked: bool,
}

impl Beside {
    /// `capture` is the open capture file at `path`. Its disk keeps `reserve` bytes free.
    pub fn create(capture: &File, path: &Path, token: Token, reserve: u64) -> Option<Self> {
        let fs = fstatfs(capture).ok().filter(|fs| {
            OVERWRITES_LOCALLY.contains(&fs.f_type)
                && free_bytes(fs) > reserve.saturating_add(FIRST_BYTES as u64)
        })?;
        let (file, segment) =
            BufferFile::create(beside_path(path), token, FIRST_BYTES, Place::Beside).ok()?;
        Some(Self { file, segment, is_unlocked: fs.f_type == libc::OVERLAYFS_SUPER_MAGIC })
    }
}

#[derive(Default)]
pub struct Storage {
    token: Token,
    capture: PathBuf,
    beside: Option<BufferFile>,
    node: Option<BufferFile>,
    bytes: usize,
    /// Some buffers are plain memory.
    pub volatile: bool,
    is_detached: bool,
}

impl Storage {
    pub fn create(token: Token, beside: Option<Beside>) -> io::Result<(Self, Segment)> {
        let mut storage = Self { token, ..Self::default() };
        let segment = match beside {
            Some(Beside { file, segment, is_unlocked }) => {
                if is_unlocked {
                    // For its lock alone.
                    let _ = storage.grow_node_file(0);
                }
                storage.beside = Some(file);
                segment
            }
            None => storage.grow_by(GROWTH_BYTES, true)?,
        };
        storage.bytes = 8 * segment.chunks.len();
        Ok((storage, segment))
    }

    pub fn name_capture(&mut self, path: &Path) {
        self.capture = path.to_owned();
        self.store_name();
    }

    fn store_name(&self) {
        let name = self.capture.as_os_str().as_bytes();
        if let Some(node) = self.node.as_ref().filter(|_| PATH_AT + name.len() < HEADER_BYTES) {
            let _ = node.reopen().and_then(|file| file.write_all_at(name, PATH_AT as u64));
        }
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
            let map = MmapOptions::new().len(length).map_anon()?;
            Ok(Segment::new(map.into(), needs_header, Place::Memory))
        })
    }

    fn grow_node_file(&mut self, bytes: usize) -> io::Result<Segment> {
        // The program needs shared memory too, and containers have little. A backlog leaves it half.
        let fs = rustix::fs::statfs(NODE_FOLDER)?;
        let half = fs.f_blocks.saturating_mul(fs.f_bsize as u64) / 2;
        let is_backlog = self.bytes >= FIRST_BYTES;
        let left = if is_backlog { half } else { half.min(2 * FIRST_BYTES as u64) };
        if self.is_detached || free_bytes(&fs) < left + bytes as u64 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if let Some(node) = &mut self.node {
            let map = reserve_and_map(&node.reopen()?, node.length, bytes)?;
            node.length += bytes;
            return Ok(Segment::new(map, false, Place::Node));
        }
        let (node, segment) =
            BufferFile::create(node_path(self.token), self.token, bytes, Place::Node)?;
        self.node = Some(node);
        self.store_name();
        Ok(segment)
    }

    /// Gives up the files, to be removed where no lock is held.
    pub fn detach(&mut self) -> impl Iterator<Item = BufferFile> + use<> {
        self.is_detached = true;
        [self.node.take(), self.beside.take()].into_iter().flatten()
    }
}

/// If this machine exports the folder, a client's `flock` arrives here as a lock on a range of bytes.
fn lock_for_nfs_clients(file: &File) {
    let whole =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: the request takes a pointer to this structure.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &whole) };
}

/// With the space reserved, a full disk cannot turn a store into SIGBUS.
fn reserve_and_map(file: &File, offset: usize, bytes: usize) -> io::Result<MmapRaw> {
    if !crate::write::may_grow_to((offset + bytes) as u64) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    fallocate(file, FallocateFlags::empty(), offset as u64, bytes as u64)?;
    MmapOptions::new().offset(offset as u64).len(bytes).map_raw(file)
}
