//! The context of each reservation, kept from when its thread made it until some thread publishes it.

use super::origins::NEAR;
use crate::context::ContextWords;
use crate::thread::Thread;
use hsatrace_capture::record::MAX_CONTEXT_WORDS;
use once_cell::race::OnceBox;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

const LENGTH_BITS: u32 = 8;

/// Empty until a reservation has a context, as none has in a program without HIP or ranges.
#[derive(Default)]
pub struct Contexts(OnceBox<Store>);

type Column = [AtomicU64; NEAR as usize];

struct Store {
    /// The first index plus one, above the number of words.
    tags: Column,
    /// By word, so that short contexts touch few cache lines.
    words: [Column; MAX_CONTEXT_WORDS],
    has_far: AtomicBool,
    far: Mutex<BTreeMap<u64, ContextWords>>,
}

impl Store {
    #[cold]
    fn new() -> Box<Self> {
        const EMPTY: fn() -> Column = || [const { AtomicU64::new(0) }; _];
        let words = std::array::from_fn(|_| EMPTY());
        Box::new(Self { tags: EMPTY(), words, has_far: false.into(), far: Mutex::default() })
    }

    #[cold]
    fn note_far(&self, first: u64, thread: &Thread) {
        let mut words = ContextWords::default();
        thread.put_context(|word| words.put(word));
        let mut far = self.far.lock();
        far.insert(first, words);
        self.has_far.store(true, Release);
    }

    #[cold]
    fn take_far(&self, first: u64) -> ContextWords {
        let mut far = self.far.lock();
        *far = far.split_off(&first);
        let found = far.remove(&first);
        self.has_far.store(!far.is_empty(), Release);
        found.unwrap_or_default()
    }
}

impl Contexts {
    /// The packets before `published` have been looked up.
    #[inline(never)]
    pub fn note(&self, first: u64, thread: &Thread, published: u64) {
        let store = self.0.get_or_init(Store::new);
        if first.wrapping_sub(published) >= NEAR {
            return store.note_far(first, thread);
        }
        let (row, mut length) = ((first % NEAR) as usize, 0);
        thread.put_context(|word| {
            store.words[length % MAX_CONTEXT_WORDS][row].store(word, Relaxed);
            length += 1;
        });
        store.tags[row].store((first + 1) << LENGTH_BITS | length as u64, Release);
    }

    /// Sets `context` to that of the reservation that begins at `first`.
    #[inline(always)]
    pub fn take(&self, first: u64, context: &mut ContextWords) {
        context.clear();
        let Some(store) = self.0.get() else { return };
        let row = (first % NEAR) as usize;
        let tag = store.tags[row].load(Acquire);
        if tag >> LENGTH_BITS == first + 1 {
            let columns = store.words.iter().take(tag as u8 as usize);
            columns.for_each(|column| context.put(column[row].load(Relaxed)));
        } else if store.has_far.load(Acquire) {
            *context = store.take_far(first);
        }
    }

    pub fn clear(&self) {
        if let Some(store) = self.0.get() {
            store.tags.iter().for_each(|tag| tag.store(0, Relaxed));
            store.far.lock().clear();
        }
    }
}
