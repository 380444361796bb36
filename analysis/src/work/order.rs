//! Puts the work of many queues in order of its start, in bounded memory.
//!
//! A capture is nearly in that order, so a window is enough for almost all of it. The stragglers,
//! such as a kernel that outlasts millions of others, are set aside. A second reading, which gets
//! them in advance, then has everything in order.

use super::Work;

const MOST_STRAGGLERS: usize = 1 << 20;

pub struct Order {
    window: Vec<Work>,
    capacity: usize,
    /// Everything that began before this has been handed on.
    horizon_ns: u64,
    /// From the reading before, the latest first.
    foreseen: Vec<Work>,
    stragglers: Stragglers,
}

#[derive(Default)]
pub struct Stragglers {
    pub kept: Vec<Work>,
    /// Those for which there was no room. They are left out of the GPU's time.
    pub dropped: u64,
}

impl Order {
    pub fn new(capacity: usize, mut foreseen: Vec<Work>) -> Self {
        foreseen.sort_by_key(|work| std::cmp::Reverse(work.span.start_ns));
        let (window, horizon_ns, stragglers) = Default::default();
        Self { window, capacity, horizon_ns, foreseen, stragglers }
    }

    #[inline]
    pub fn add(&mut self, work: Work, hand_on: impl FnMut(&Work)) {
        if work.span.start_ns >= self.horizon_ns {
            self.window.push(work);
            if self.window.len() == self.capacity {
                self.drain(self.capacity / 2, hand_on);
            }
        } else if self.stragglers.kept.len() < MOST_STRAGGLERS {
            self.stragglers.kept.push(work);
        } else {
            self.stragglers.dropped += 1;
        }
    }

    fn drain(&mut self, count: usize, mut hand_on: impl FnMut(&Work)) {
        self.window.sort_by_key(|work| work.span.start_ns);
        for work in &self.window[..count] {
            while let Some(early) =
                self.foreseen.pop_if(|it| it.span.start_ns <= work.span.start_ns)
            {
                hand_on(&early);
            }
            hand_on(work);
            self.horizon_ns = work.span.start_ns;
        }
        self.window.drain(..count);
    }

    pub fn finish(mut self, hand_on: impl FnMut(&Work)) -> Stragglers {
        self.drain(self.window.len(), hand_on);
        self.stragglers
    }
}
