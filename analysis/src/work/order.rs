//! Puts the work of many queues in order of its start, in bounded memory.
//!
//! A capture is nearly in that order, so merging a window of it is enough for almost all. The
//! stragglers, such as a kernel that outlasts millions of others, are set aside. A second reading,
//! which gets them in advance, then has everything in order.

use super::Work;
use hsatrace_capture::catalog::QueueId;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

const WINDOW: usize = 1 << 16;
const MOST_STRAGGLERS: usize = 1 << 20;

#[derive(Default)]
pub struct Order {
    /// Each in order.
    queues: FxHashMap<QueueId, VecDeque<Work>>,
    held: usize,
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
    pub fn new(mut foreseen: Vec<Work>) -> Self {
        foreseen.sort_by_key(|work| Reverse(work.span.start_ns));
        Self { foreseen, ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, queue: QueueId, work: &Work, hand_on: impl FnMut(&Work)) {
        if work.span.start_ns < self.horizon_ns {
            match self.stragglers.kept.len() {
                MOST_STRAGGLERS => self.stragglers.dropped += 1,
                _ => self.stragglers.kept.push(*work),
            }
            return;
        }
        let queue = self.queues.entry(queue).or_default();
        let is_earlier = |other: &Work| other.span.start_ns <= work.span.start_ns;
        match queue.back().is_none_or(is_earlier) {
            true => queue.push_back(*work),
            false => queue.insert(queue.partition_point(is_earlier), *work),
        }
        self.held += 1;
        if self.held == WINDOW {
            self.drain(WINDOW / 16, hand_on);
        }
    }

    #[inline(never)]
    fn drain(&mut self, count: usize, mut hand_on: impl FnMut(&Work)) {
        let mut queues = Vec::from_iter(self.queues.values_mut());
        let head =
            |at: usize, queue: &VecDeque<Work>| Some(Reverse((queue.front()?.span.start_ns, at)));
        let mut heads =
            BinaryHeap::from_iter(queues.iter().enumerate().filter_map(|(at, it)| head(at, it)));
        let mut left = count;
        let mut next = heads.pop();
        while let Some(Reverse((_, at))) = next.filter(|_| left > 0) {
            // A queue's turn lasts until another has earlier work.
            let until_ns = heads.peek().map_or(u64::MAX, |&Reverse((start_ns, _))| start_ns);
            let queue = &mut *queues[at];
            while let Some(work) =
                queue.front().filter(|it| it.span.start_ns <= until_ns && left > 0)
            {
                self.horizon_ns = work.span.start_ns;
                while let Some(early) =
                    self.foreseen.pop_if(|it| it.span.start_ns <= self.horizon_ns)
                {
                    hand_on(&early);
                }
                hand_on(work);
                queue.pop_front();
                left -= 1;
            }
            next = match head(at, queue) {
                Some(later) => {
                    heads.peek_mut().map(|mut first| std::mem::replace(&mut *first, later))
                }
                None => heads.pop(),
            };
        }
        self.held -= count;
        self.queues.retain(|_, queue| !queue.is_empty());
        // Many queues can each have had the whole window once.
        let is_roomy = |queue: &&mut VecDeque<Work>| queue.capacity() > 4 * queue.len().max(64);
        self.queues
            .values_mut()
            .filter(is_roomy)
            .for_each(|queue| queue.shrink_to(2 * queue.len()));
    }

    pub fn finish(mut self, hand_on: impl FnMut(&Work)) -> Stragglers {
        self.drain(self.held, hand_on);
        self.stragglers
    }
}
