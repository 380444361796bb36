//! The hot path: fill a slot and publish it with one store.

use super::chunk::{AtomicU64, COMMITTED, Chunk, Class, HEADER_WORDS};
use super::{Buffers, Tally};
use crate::record::{Head, Kind, MAX_WORDS};
use std::sync::atomic::Ordering::{Relaxed, Release};

const PREFETCH_WORDS: usize = 96;

/// Asks for a cache line without waiting for it. Any address will do.
#[inline(always)]
pub fn prepare_to_write<T>(place: *const T) {
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) place, options(nostack, preserves_flags, readonly))
    }
}

/// A sequence of records with one author at a time.
pub struct Stream {
    /// The current chunk; empty before the first record.
    words: &'static [AtomicU64],
    end: usize,
    class: Class,
    buffers: &'static Buffers,
}

impl Stream {
    pub fn new(buffers: &'static Buffers, class: Class) -> Self {
        Self { words: &[], end: 0, class, buffers }
    }

    /// Appends a record that has its head.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, record: [u64; N]) {
        if let Some(words) = self.room(N) {
            for (place, word) in words.iter().zip(record) {
                place.store(word, Relaxed);
            }
            self.commit(N);
        }
    }

    /// Appends a record that has its head, with more words after it.
    #[inline(always)]
    pub fn push_with<const N: usize>(&mut self, mut record: [u64; N], more: &[u64]) {
        record[0] = Head(record[0]).longer_by(more.len()).0;
        if let Some(words) = self.room(N + more.len()) {
            words.iter().zip(record).for_each(|(place, word)| place.store(word, Relaxed));
            words[N..].iter().zip(more).for_each(|(place, &word)| place.store(word, Relaxed));
            self.commit(words.len());
        }
    }

    /// Starts a record of at most `max_words` after its head. `None` if it has to be counted as lost.
    #[inline(always)]
    pub fn slot(&mut self, max_words: usize) -> Option<Slot<'_>> {
        let words = self.room((max_words + 1).min(MAX_WORDS))?;
        Some(Slot { stream: self, words, length: 1 })
    }

    #[inline(always)]
    fn room(&mut self, words: usize) -> Option<&'static [AtomicU64]> {
        if self.words.len() < self.end + words {
            self.next_chunk();
        }
        self.words.get(self.end..self.end + words)
    }

    #[inline(always)]
    fn commit(&mut self, words: usize) {
        self.end += words;
        // The writer's core has these lines from their last use, and a store would wait for each.
        let ahead = self.words.as_ptr().wrapping_add(self.end + PREFETCH_WORDS);
        prepare_to_write(ahead);
        prepare_to_write(ahead.wrapping_add(8));
        self.words[COMMITTED].store(self.end as u64, Release);
    }

    #[cold]
    #[inline(never)]
    fn next_chunk(&mut self) {
        self.release();
        match self.buffers.open_chunk(self.class) {
            Some(chunk) => (self.words, self.end) = (chunk.0, HEADER_WORDS),
            // Work whose completion is lost shows as unfinished.
            None if self.class == Class::Completions => {}
            None => self.buffers.count(Tally::Lost, 1),
        }
    }

    /// Gives up the current chunk, so that a stream that falls silent holds no buffer.
    pub fn release(&mut self) {
        if !self.words.is_empty() {
            self.buffers.close_chunk(Chunk(self.words));
            (self.words, self.end) = (&[], 0);
        }
    }

    pub(crate) fn push_text(&mut self, text: &[u8]) {
        let Some(mut slot) = self.slot(text.len().div_ceil(8)) else { return };
        slot.put_bytes(text);
        slot.publish(Kind::Text, 0, text.len() as u32);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.release();
    }
}

/// A record being written. Nothing of it shows until it is published.
pub struct Slot<'a> {
    stream: &'a mut Stream,
    words: &'static [AtomicU64],
    length: usize,
}

impl Slot<'_> {
    /// Words beyond the slot's size are left out.
    #[inline(always)]
    pub fn put(&mut self, word: u64) {
        if let Some(place) = self.words.get(self.length) {
            place.store(word, Relaxed);
            self.length += 1;
        }
    }

    /// Fills the last word up with zeros.
    #[inline(always)]
    pub fn put_bytes(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.put(u64::from_le_bytes(word)));
        match (rest.len(), bytes.last_chunk()) {
            (0, _) => {}
            (length, Some(&last)) => self.put(u64::from_le_bytes(last) >> (64 - 8 * length)),
            (_, None) => self.put(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))),
        }
    }

    #[inline(always)]
    pub fn publish(self, kind: Kind, tag: u16, id: u32) {
        self.words[0].store(Head::new(kind, self.length, tag, id).0, Relaxed);
        self.stream.commit(self.length);
    }
}
