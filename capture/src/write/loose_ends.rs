//! Follows which blocks hold the start of something that has not ended, for [`Links`].

use super::remnants::{Bracket, Subject};
use crate::format::block::{Links, OPEN_BLOCKS};
use crate::record::{Head, Kind, LaneId};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::mem::{replace, take};

/// Pending work of one lane and block, whose sequence numbers follow each other.
#[derive(Clone, Copy)]
struct Run {
    first: u64,
    last: u64,
    block: u64,
}

/// Blocks go by a count of their own here, since their numbers are given only when they are full.
#[derive(Default)]
struct Blocks {
    current: u64,
    /// How many runs, waits and ranges of the current block are open.
    open_now: u64,
    /// The number of each earlier block that has any, and how many.
    open_earlier: BTreeMap<u64, (u64, u64)>,
    /// The oldest block whose record the current one has ended.
    reached: u64,
    /// Earlier blocks that the current one has left with nothing open.
    settled: Vec<u64>,
}

impl Blocks {
    fn count(&mut self, block: u64, change: i64) {
        if block == self.current {
            self.open_now = self.open_now.wrapping_add_signed(change);
        } else if let Some((_, count)) = self.open_earlier.get_mut(&block) {
            *count = count.wrapping_add_signed(change);
            self.settled.extend((*count == 0).then_some(block));
        }
    }
}

#[derive(Default)]
pub struct LooseEnds {
    blocks: Blocks,
    /// The lane of the latest record, which mostly is that of the next.
    lane: LaneId,
    runs: VecDeque<Run>,
    other_lanes: FxHashMap<LaneId, VecDeque<Run>>,
    /// The block of each open wait, and of each open range, by correlation id.
    on_host: [FxHashMap<u64, u64>; 2],
    earliest_ticks: Option<u64>,
}

impl LooseEnds {
    #[inline(always)]
    pub fn add(&mut self, kind: Kind, head: Head, words: &[u64]) {
        if kind != Kind::Completion && self.earliest_ticks.is_none_or(|ticks| words[0] < ticks) {
            self.earliest_ticks = Some(words[0]);
        }
        let place = usize::from(kind == Kind::Marker);
        match Bracket::of(kind, head, words) {
            Some(Bracket::Opens(Subject::Lane(lane), sequence)) => self.submit(lane, sequence),
            Some(Bracket::Closes(Subject::Lane(lane), sequence)) => self.complete(lane, sequence),
            Some(Bracket::Opens(_, id)) => self.begin(place, id),
            Some(Bracket::Closes(_, id)) if !self.on_host[place].is_empty() => self.end(place, id),
            _ => {}
        }
    }

    fn begin(&mut self, place: usize, id: u64) {
        self.on_host[place].insert(id, self.blocks.current);
        self.blocks.open_now += 1;
    }

    fn end(&mut self, place: usize, id: u64) {
        if let Some(block) = self.on_host[place].remove(&id) {
            self.blocks.reached = self.blocks.reached.min(block);
            self.blocks.count(block, -1);
        }
    }

    #[inline(always)]
    fn submit(&mut self, lane: LaneId, sequence: u64) {
        self.turn_to(lane);
        let block = self.blocks.current;
        match self.runs.back_mut() {
            // The entries of a batch copy share a sequence number.
            Some(run) if run.block == block && sequence.wrapping_sub(run.last) <= 1 => {
                run.last = sequence;
            }
            _ => {
                self.runs.push_back(Run { first: sequence, last: sequence, block });
                self.blocks.open_now += 1;
            }
        }
    }

    #[inline(always)]
    fn complete(&mut self, lane: LaneId, sequence: u64) {
        self.turn_to(lane);
        match self.runs.front_mut() {
            Some(run) if run.first == sequence && sequence < run.last => {
                run.first += 1;
                self.blocks.reached = self.blocks.reached.min(run.block);
            }
            _ => self.take_out(sequence),
        }
    }

    fn take_out(&mut self, sequence: u64) {
        let mut at = match self.runs.front() {
            Some(run) if run.last >= sequence => 0,
            _ => self.runs.partition_point(|run| run.last < sequence),
        };
        while let Some(&run) =
            self.runs.get(at).filter(|run| (run.first..=run.last).contains(&sequence))
        {
            self.runs.remove(at);
            let before = (run.first < sequence).then(|| Run { last: sequence - 1, ..run });
            let after = (sequence < run.last).then(|| Run { first: sequence + 1, ..run });
            let mut change = -1;
            for rest in before.into_iter().chain(after) {
                self.runs.insert(at, rest);
                (at, change) = (at + 1, change + 1);
            }
            self.blocks.reached = self.blocks.reached.min(run.block);
            self.blocks.count(run.block, change);
        }
    }

    #[inline(always)]
    fn turn_to(&mut self, lane: LaneId) {
        if lane != self.lane {
            self.swap_lane(lane);
        }
    }

    fn swap_lane(&mut self, lane: LaneId) {
        let (previous, runs) = (replace(&mut self.lane, lane), self.other_lanes.remove(&lane));
        if !self.runs.is_empty() {
            self.other_lanes.insert(previous, take(&mut self.runs));
        }
        if let Some(runs) = runs {
            self.runs = runs;
        }
    }

    /// Ends the current block, which gets this number.
    pub fn finish(&mut self, number: u64) -> Links {
        let Blocks { current, open_now, open_earlier, reached, settled } = &mut self.blocks;
        let back_to = |earlier: u64| u32::try_from(number.wrapping_sub(earlier)).unwrap_or(0);
        let reach = open_earlier.get(reached).map_or(0, |&(earlier, _)| back_to(earlier));
        settled.drain(..).for_each(|block| _ = open_earlier.remove(&block));
        if *open_now != 0 {
            open_earlier.insert(*current, (number, take(open_now)));
        }
        *current += 1;
        *reached = *current;
        let mut oldest = open_earlier.values().map(|&(earlier, _)| back_to(earlier));
        let open = [(); OPEN_BLOCKS].map(|()| oldest.next().unwrap_or(Links::NONE));
        Links { earliest_ticks: self.earliest_ticks.take().unwrap_or(u64::MAX), reach, open }
    }
}
