//! Signals that raise no interrupt, lent to packets and copies. A free one has value 1 and no stamps.

use crate::outside::{Mutex, RUNTIME, Signal};
use rustc_hash::FxHashSet;

/// Lanes take and return this many at once, so that the pool's lock is not taken for each event.
pub const BATCH: usize = 32;
const LEAST_SPARE: usize = 256;
const MOST_SPARE: usize = 16384;
/// Twice one of HIP's rings. With more than this lent, the collector has probably fallen behind.
const MANY_LENT: usize = 32768;
/// Bounds the time for which making signals keeps the collector from completions.
const MOST_MADE_PER_SWEEP: usize = 2048;

fn make() -> Option<Signal> {
    RUNTIME.create_silent_signal(1).inspect(|signal| signal.mark_pooled(true))
}

#[derive(Default)]
struct Stock {
    free: Vec<Signal>,
    all: Vec<Signal>,
    taken_lately: usize,
}

impl Stock {
    fn lent(&self) -> usize {
        self.all.len() - self.free.len()
    }
}

/// The second lock is held while it grows ahead.
#[derive(Default)]
pub struct Pool(Mutex<Stock>, Mutex<()>);

impl Pool {
    /// Adds a batch to `spare`, making it if the pool has run dry. Returns whether many are lent.
    #[cold]
    pub fn take(&self, spare: &mut Vec<Signal>) -> bool {
        for _ in 0..2 {
            let mut stock = self.0.lock();
            if !stock.free.is_empty() {
                stock.taken_lately += BATCH;
                let rest = stock.free.len().saturating_sub(BATCH);
                spare.extend(stock.free.drain(rest..));
                return stock.lent() > MANY_LENT;
            }
            drop(stock);
            self.make_batch();
        }
        // Another lane took what was made, or the runtime is out of memory.
        spare.extend(make().inspect(|signal| self.0.lock().all.push(*signal)));
        true
    }

    pub fn give(&self, spare: &mut Vec<Signal>) {
        self.0.lock().free.append(spare);
    }

    fn make_batch(&self) {
        let made = [(); BATCH].map(|()| make());
        let mut stock = self.0.lock();
        stock.all.extend(made.iter().flatten());
        stock.free.extend(made.iter().flatten());
    }

    /// Keeps twice the recent demand in stock, so that launching threads seldom make signals.
    pub fn grow_ahead(&self) {
        let _growing = self.1.lock();
        let mut stock = self.0.lock();
        // After a late sweep the same signals have been taken many times over.
        let demand = std::mem::take(&mut stock.taken_lately).min(stock.lent());
        let wanted = if demand == 0 { 0 } else { (2 * demand).clamp(LEAST_SPARE, MOST_SPARE) };
        let missing = wanted.saturating_sub(stock.free.len()).min(MOST_MADE_PER_SWEEP);
        drop(stock);
        (0..missing.div_ceil(BATCH)).for_each(|_| self.make_batch());
    }

    pub fn destroy_free(&self) {
        let _growing = self.1.lock();
        let mut stock = self.0.lock();
        let free = std::mem::take(&mut stock.free);
        let handles: FxHashSet<_> = free.iter().map(|signal| signal.handle()).collect();
        stock.all.retain(|signal| !handles.contains(&signal.handle()));
        stock.taken_lately = 0;
        drop(stock);
        for signal in free {
            signal.mark_pooled(false);
            RUNTIME.destroy_signal(signal);
        }
    }

    /// No lane may use a signal of the pool after this.
    pub fn destroy_all(&self) {
        let mut stock = self.0.lock();
        stock.free = stock.all.clone();
        drop(stock);
        self.destroy_free();
    }
}
