//! One buffer: a header and then records, all as 64-bit words. One thread fills it while the writer
//! reads behind it.

#[cfg(test)]
pub use hsatrace_test_loom::AtomicU64;
#[cfg(not(test))]
pub use std::sync::atomic::AtomicU64;

use super::storage::Place;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub const CHUNK_BYTES: usize = if cfg!(test) { 96 } else { 32 << 10 };
pub const CHUNK_WORDS: usize = CHUNK_BYTES / 8;
pub const HEADER_WORDS: usize = 8;

/// When it was opened, on a count shared by all chunks; 0 while it is free.
const OPENED: usize = 0;
const CLASS: usize = 1;
/// The end of its whole records.
pub const COMMITTED: usize = 2;
/// When it was closed, on the same count; 0 while it can grow.
const CLOSED: usize = 3;
/// The end of the records that the capture file has.
const WRITTEN: usize = 4;
/// The same, provided that the block numbered in `PACKED_IN` reached the file. The writer can die
/// between a write and its note of it, and this keeps those records from being read twice.
const PACKED: usize = 5;
const PACKED_IN: usize = 6;
const PLACE: usize = 7;

/// What a stream holds. A record refers only to those of the classes before its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Definitions = 0,
    Calls = 1,
    Submissions = 2,
    Completions = 3,
}

impl Class {
    pub(crate) const ALL: [Class; 4] =
        [Class::Definitions, Class::Calls, Class::Submissions, Class::Completions];
}

/// A chunk's header at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    pub opened: u64,
    pub class: Class,
    pub closed: u64,
    pub written: usize,
    pub committed: usize,
}

impl State {
    /// From a buffer file, given the number of the capture's last whole block. `None` if it is free or damaged.
    pub fn recover(header: &[u64], last_block: u64) -> Option<Self> {
        let packed = if header[PACKED_IN] <= last_block { header[PACKED] } else { 0 };
        let state = Self {
            opened: header[OPENED],
            class: *Class::ALL.get(header[CLASS] as usize)?,
            closed: header[CLOSED],
            written: header[WRITTEN].max(packed) as usize,
            committed: header[COMMITTED] as usize,
        };
        let sound = HEADER_WORDS <= state.written
            && state.written <= state.committed
            && state.committed <= CHUNK_WORDS;
        (state.opened != 0 && sound).then_some(state)
    }

    /// The order in which chunks are stored. It puts each completion after its submission, and
    /// close behind it even in a long backlog, so that readers need to remember little.
    pub fn order(&self) -> (u8, u64) {
        match self.class {
            Class::Definitions => (0, self.opened),
            Class::Calls => (1, self.opened),
            Class::Submissions => (2, self.opened),
            Class::Completions if self.closed != 0 => (2, self.closed),
            Class::Completions => (3, self.opened),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Chunk(pub &'static [AtomicU64]);

impl Chunk {
    pub fn new(words: &'static [AtomicU64], place: Place) -> Self {
        words[PLACE].store(place as u64, Relaxed);
        Self(words)
    }

    pub fn place(self) -> Place {
        match self.0[PLACE].load(Relaxed) {
            0 => Place::Beside,
            1 => Place::Node,
            _ => Place::Memory,
        }
    }

    pub fn open(self, class: Class, when: u64) {
        let start = HEADER_WORDS as u64;
        for (field, value) in [
            (CLASS, class as u64),
            (COMMITTED, start),
            (CLOSED, 0),
            (WRITTEN, start),
            (PACKED, start),
        ] {
            self.0[field].store(value, Relaxed);
        }
        self.0[OPENED].store(when, Release);
    }

    pub fn close(self, when: u64) {
        self.0[CLOSED].store(when, Release);
    }

    pub fn free(self) {
        self.0[OPENED].store(0, Release);
    }

    pub fn class(self) -> Class {
        Class::ALL[self.0[CLASS].load(Relaxed) as usize % Class::ALL.len()]
    }

    pub fn state(self) -> State {
        // In this order, so that a closed chunk's last records are never missed.
        let closed = self.0[CLOSED].load(Acquire);
        let committed = self.0[COMMITTED].load(Acquire) as usize;
        let written = self.0[WRITTEN].load(Relaxed) as usize;
        State {
            opened: self.0[OPENED].load(Relaxed),
            class: self.class(),
            closed,
            written,
            committed,
        }
    }

    pub fn copy_unwritten(self, state: &State, words: &mut Vec<u64>) {
        words.clear();
        words.extend(self.0[state.written..state.committed].iter().map(|word| word.load(Relaxed)));
    }

    pub fn mark_packed(self, end: usize, block: u64) {
        self.0[PACKED_IN].store(block, Release);
        self.0[PACKED].store(end as u64, Release);
    }

    pub fn unpack(self, end: usize) {
        self.0[PACKED].store(end as u64, Release);
    }

    pub fn mark_written(self, end: usize) {
        self.0[WRITTEN].store(end as u64, Release);
    }
}
