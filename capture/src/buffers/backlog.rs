//! The writer's side of the buffers: which records are new, and when a chunk can be used again.

use super::Buffers;
use super::chunk::{Chunk, Class, State};
use super::storage::header;
use std::sync::atomic::Ordering::SeqCst;

/// A chunk as it was when it was taken.
pub type Taken = (Chunk, State);

pub struct Backlog {
    buffers: &'static Buffers,
    /// The chunks in use, apart from those that are taken.
    chunks: Vec<Chunk>,
}

impl Backlog {
    pub fn new(buffers: &'static Buffers) -> Self {
        Self { buffers, chunks: Vec::new() }
    }

    /// The chunks with new records, in the order in which to store them. Each must come back through
    /// `release` or `put_back`.
    pub fn take(&mut self) -> Vec<Taken> {
        // Looking at the classes from last to first finds whatever a record found here refers to.
        let mut found = Vec::new();
        for class in Class::ALL.into_iter().rev() {
            self.chunks.extend(self.buffers.opened.1.try_iter());
            let of_class = self.chunks.extract_if(.., |chunk| chunk.class() == class);
            found.extend(of_class.map(|chunk| (chunk, chunk.state())));
        }
        for taken in found.extract_if(.., |(_, state)| state.written == state.committed) {
            self.settle(taken);
        }
        found.sort_unstable_by_key(|(_, state)| state.order());
        found
    }

    /// Call before the block that holds these records is written.
    pub fn begin_block(&self, number: u64, packed: &[Taken]) {
        self.buffers.header[header::BEGUN].store(number, SeqCst);
        packed.iter().for_each(|(chunk, state)| chunk.mark_packed(state.committed, number));
    }

    pub fn note_stored(&self, number: u64) {
        self.buffers.header[header::STORED].store(number, SeqCst);
    }

    /// Its records are in the capture, or are given up.
    pub fn release(&mut self, (chunk, state): Taken) {
        chunk.mark_written(state.committed);
        self.settle((chunk, state));
    }

    /// Its records are to be taken again.
    pub fn put_back(&mut self, (chunk, state): Taken) {
        chunk.unpack(state.written);
        self.chunks.push(chunk);
    }

    fn settle(&mut self, (chunk, state): Taken) {
        if state.closed == 0 { self.chunks.push(chunk) } else { self.buffers.recycle(chunk) }
    }
}
