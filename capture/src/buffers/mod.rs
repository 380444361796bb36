//! The record buffers of a process, shared by its streams and its writer.

pub(crate) mod backlog;
pub(crate) mod chunk;
#[cfg(test)]
mod model;
mod pace;
pub(crate) mod storage;
mod stream;

pub use chunk::Class;
pub use stream::{Slot, Stream, prepare_to_write};

use crate::format::definition::{Definition, Omitted};
use chunk::{AtomicU64, CHUNK_WORDS, Chunk};
use crossbeam_channel::{Receiver, Sender};
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use storage::{BufferFile, Place, Segment, Storage, header};

// Unit tests run under the loom model checker, so those that need real buffers belong in `tests/`.
#[cfg(test)]
use hsatrace_test_loom::{Mutex, channel};
#[cfg(not(test))]
use {crossbeam_channel as channel, parking_lot::Mutex};

/// Waking the writer is a system call, so it is done for this many chunks at once.
const CHUNKS_PER_WAKE: u64 = 8;

/// Why work has no record.
#[derive(Clone, Copy, Debug)]
pub enum Tally {
    Filtered,
    Unseen,
    Lost,
}

struct Pool {
    /// By place, so that once a backlog has passed only the safest are used. Last in, first out, so
    /// that few pages are ever touched.
    free: [Vec<Chunk>; 3],
    /// Never used. Its pages cost nothing until they are.
    fresh: Segment,
    storage: Storage,
}

pub struct Buffers {
    header: &'static [AtomicU64],
    pool: Mutex<Pool>,
    /// Orders the opening and closing of chunks.
    moments: AtomicU64,
    pub(crate) pace: pace::Pace,
    opened: (channel::Sender<Chunk>, channel::Receiver<Chunk>),
    wake: (Sender<()>, Receiver<()>),
    definitions: Mutex<Option<Stream>>,
}

impl Buffers {
    /// Buffers are never freed: hooks can run until the process is gone.
    pub(crate) fn new(storage: Storage, first: Segment) -> &'static Self {
        first.header[header::IS_FIRST].store(1, Relaxed);
        let buffers = Self {
            header: first.header,
            pool: Mutex::new(Pool { free: Default::default(), fresh: first, storage }),
            moments: AtomicU64::new(1),
            pace: Default::default(),
            opened: channel::unbounded(),
            wake: crossbeam_channel::bounded(1),
            definitions: Mutex::new(None),
        };
        Box::leak(Box::new(buffers))
    }

    pub fn define(&'static self, definition: &Definition) {
        let mut stream = self.definitions.lock();
        let stream = stream.get_or_insert_with(|| Stream::new(self, Class::Definitions));
        definition.lines(|line| stream.push_text(line));
    }

    #[inline]
    pub fn count(&self, tally: Tally, more: u64) {
        self.header[header::TALLIES[tally as usize]].fetch_add(more, Relaxed);
    }

    pub(crate) fn omitted(&self) -> Omitted {
        omitted_in(|word| self.header[word].load(Relaxed))
    }

    /// Whether some records would not survive the death of the process.
    pub fn is_volatile(&self) -> bool {
        self.pool.lock().storage.volatile
    }

    pub fn wake_writer(&self) {
        let _ = self.wake.0.try_send(());
    }

    /// For the writer's thread: sleeps until enough is waiting, or `limit` has passed.
    /// Returns whether it was woken.
    pub fn wait_for_backlog(&self, limit: Duration) -> bool {
        self.wake.1.recv_timeout(limit).is_ok()
    }

    /// Rises while the writer makes progress.
    pub fn blocks_begun(&self) -> u64 {
        self.header[header::BEGUN].load(Relaxed)
    }

    fn open_chunk(&self, class: Class) -> Option<Chunk> {
        if matches!(class, Class::Calls | Class::Submissions) {
            self.pace.give_way();
        }
        let chunk = self.pool.lock().take()?;
        if chunk.place() == Place::Memory {
            self.header[header::VOLATILE].fetch_add(1, Relaxed);
        }
        chunk.open(class, self.moments.fetch_add(1, SeqCst));
        let _ = self.opened.0.send(chunk);
        Some(chunk)
    }

    fn close_chunk(&self, chunk: Chunk) {
        chunk.close(self.moments.fetch_add(1, SeqCst));
        if self.pace.note_closed().is_multiple_of(CHUNKS_PER_WAKE) {
            self.wake_writer();
        }
    }

    fn recycle(&self, chunk: Chunk) {
        chunk.free();
        self.pace.note_recycled();
        let place = chunk.place();
        if place == Place::Memory {
            self.header[header::VOLATILE].fetch_sub(1, Relaxed);
        }
        self.pool.lock().free[place as usize].push(chunk);
    }

    pub(crate) fn name_capture(&self, path: &Path) {
        self.pool.lock().storage.name_capture(path);
    }

    /// Tells readers that nothing more will be written.
    pub(crate) fn mark_closed(&self) {
        self.header[header::IS_CLOSED].store(1, SeqCst);
    }

    /// The buffers stay usable, as plain memory.
    pub fn remove_files(&self) {
        // Recording threads need the lock, and removing a file can wait for its disk.
        let files = self.pool.lock().storage.detach();
        files.for_each(BufferFile::remove);
    }
}

impl Pool {
    fn take(&mut self) -> Option<Chunk> {
        self.free.iter_mut().find_map(Vec::pop).or_else(|| {
            if self.fresh.chunks.is_empty() {
                self.fresh = self.storage.grow()?;
            }
            Some(Chunk::new(self.fresh.chunks.split_off(..CHUNK_WORDS)?, self.fresh.place))
        })
    }
}

pub(crate) fn omitted_in(word: impl Fn(usize) -> u64) -> Omitted {
    let [filtered, unseen, lost] = header::TALLIES.map(word);
    Omitted { filtered, unseen, lost }
}
