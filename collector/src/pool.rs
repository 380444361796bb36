//! Signals that raise no interrupt, lent to packets and copies. A free one has value 1 and no stamps.

use crate::outside::{Mutex, RUNTIME, Signal};

/// Lanes take and return this many at once, so that the pool's lock is not taken for each event.
pub const BATCH: usize = 32;
const LEAST_SPARE: usize = 256;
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

#[derive(Default)]
pub struct Pool(Mutex<Stock>);

impl Pool {
    /// Adds a batch to `spare`, making it if the pool has run dry.
    #[cold]
    pub fn take(&self, spare: &mut Vec<Signal>) {
        for _ in 0..2 {
            let mut stock = self.0.lock();
            if !stock.free.is_empty() {
                stock.taken_lately += BATCH;
                let rest = stock.free.len().saturating_sub(BATCH);
                return spare.extend(stock.free.drain(rest..));
            }
            drop(stock);
            self.make_batch();
        }
        // Another lane took what was made, or the runtime is out of memory.
        spare.extend(make().inspect(|signal| self.0.lock().all.push(*signal)));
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
        let mut stock = self.0.lock();
        let wanted = LEAST_SPARE.max(2 * std::mem::take(&mut stock.taken_lately));
        let missing = wanted.saturating_sub(stock.free.len()).min(MOST_MADE_PER_SWEEP);
        drop(stock);
        (0..missing.div_ceil(BATCH)).for_each(|_| self.make_batch());
    }

    /// No lane may use a signal of the pool after this.
    pub fn destroy_all(&self) {
        let stock = std::mem::take(&mut *self.0.lock());
        for signal in stock.all {
            signal.mark_pooled(false);
            RUNTIME.destroy_signal(signal);
        }
    }
}
