//! The record buffers of a process, shared by its streams and its writer.

pub(crate) mod chunk;
mod pace;
pub(crate) mod storage;
mod stream;

pub use chunk::Class;
pub use stream::{Slot, Stream, prepare_to_write};

use crate::format::definition::{Definition, Omitted};
use chunk::{CHUNK_WORDS, Chunk};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use storage::{Segment, Storage};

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
    /// Last in, first out, so that few pages are ever touched.
    free: Vec<Chunk>,
    /// Never used. Its pages cost nothing until they are.
    fresh: &'static [AtomicU64],
    storage: Storage,
}

pub struct Buffers {
    header: &'static [AtomicU64],
    pool: Mutex<Pool>,
    /// Orders the opening and closing of chunks.
    moments: AtomicU64,
    pub(crate) pace: pace::Pace,
    opened: Sender<Chunk>,
    wake: (Sender<()>, Receiver<()>),
    definitions: Mutex<Option<Stream>>,
}

impl Buffers {
    /// Buffers are never freed: hooks can run until the process is gone.
    pub(crate) fn new(storage: Storage, first: Segment) -> (&'static Self, Receiver<Chunk>) {
        let (opened, arrivals) = crossbeam_channel::unbounded();
        let buffers = Self {
            header: first.header,
            pool: Mutex::new(Pool { free: Vec::new(), fresh: first.chunks, storage }),
            moments: AtomicU64::new(1),
            pace: Default::default(),
            opened,
            wake: crossbeam_channel::bounded(1),
            definitions: Mutex::new(None),
        };
        (Box::leak(Box::new(buffers)), arrivals)
    }

    pub fn define(&'static self, definition: &Definition) {
        let mut stream = self.definitions.lock();
        let stream = stream.get_or_insert_with(|| Stream::new(self, Class::Definitions));
        definition.lines(|line| stream.push_text(line));
    }

    #[inline]
    pub fn count(&self, tally: Tally, more: u64) {
        self.header[storage::TALLIES[tally as usize]].fetch_add(more, Relaxed);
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
        self.header[storage::BLOCKS_BEGUN].load(Relaxed)
    }

    fn open_chunk(&self, class: Class) -> Option<Chunk> {
        if matches!(class, Class::Calls | Class::Submissions) {
            self.pace.give_way();
        }
        let chunk = self.pool.lock().take()?;
        chunk.open(class, self.moments.fetch_add(1, SeqCst));
        let _ = self.opened.send(chunk);
        Some(chunk)
    }

    fn close_chunk(&self, chunk: Chunk) {
        chunk.close(self.moments.fetch_add(1, SeqCst));
        if self.pace.note_closed().is_multiple_of(CHUNKS_PER_WAKE) {
            self.wake_writer();
        }
    }

    pub(crate) fn recycle(&self, chunk: Chunk) {
        chunk.free();
        self.pace.note_recycled();
        self.pool.lock().free.push(chunk);
    }

    /// Lets a reader of live buffers notice that the writer moved while it looked.
    pub(crate) fn begin_block(&self, number: u64) {
        self.header[storage::BLOCKS_BEGUN].store(number, SeqCst);
    }

    pub(crate) fn remove_files(&self) {
        self.pool.lock().storage.remove_files();
    }
}

impl Pool {
    fn take(&mut self) -> Option<Chunk> {
        self.free.pop().or_else(|| {
            if self.fresh.is_empty() {
                self.fresh = self.storage.grow()?.chunks;
            }
            self.fresh.split_off(..CHUNK_WORDS).map(Chunk)
        })
    }
}

pub(crate) fn omitted_in(header: impl Fn(usize) -> u64) -> Omitted {
    let [filtered, unseen, lost] = storage::TALLIES.map(header);
    Omitted { filtered, unseen, lost }
}
