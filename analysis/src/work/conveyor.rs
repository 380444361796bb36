//! Carries items from one thread to another, in batches that go round.

use hsatrace_capture::prepare_to_write;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

const BATCH: usize = 4096;
/// This many outlast a time slice, so that loading goes on while the other thread has no core.
const MOST_WAITING: usize = 16;
/// How many items early a thread asks for their cache lines, which the other thread has.
const AHEAD: usize = 24;

pub struct Loader<T> {
    batch: Vec<T>,
    full: SyncSender<Vec<T>>,
    empty: Receiver<Vec<T>>,
}

pub struct Unloader<T> {
    full: Receiver<Vec<T>>,
    /// A new batch would cost a page fault for each of its pages.
    empty: Sender<Vec<T>>,
}

pub fn new<T>() -> (Loader<T>, Unloader<T>) {
    let (full, empty) = (mpsc::sync_channel(MOST_WAITING), mpsc::channel());
    let loader = Loader { batch: Vec::new(), full: full.0, empty: empty.1 };
    (loader, Unloader { full: full.1, empty: empty.0 })
}

impl<T> Loader<T> {
    #[inline(always)]
    pub fn put(&mut self, item: T) {
        prepare_to_write(self.batch.as_ptr().wrapping_add(self.batch.len() + AHEAD));
        self.batch.push(item);
        if self.batch.len() == BATCH {
            self.send();
        }
    }

    /// Call at the end too. The other thread only leaves early in a panic, which its join passes on.
    #[inline(never)]
    pub fn send(&mut self) {
        let next = self.empty.try_recv().unwrap_or_else(|_| Vec::with_capacity(BATCH));
        let _ = self.full.send(std::mem::replace(&mut self.batch, next));
    }
}

impl<T> Unloader<T> {
    /// Returns when the loader is gone.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(&T)) {
        for mut batch in self.full {
            for item in &batch {
                prepare_to_write(std::ptr::from_ref(item).wrapping_add(AHEAD));
                visit(item);
            }
            batch.clear();
            let _ = self.empty.send(batch);
        }
    }
}
