//! Spreads overlapping work over lanes, since viewers drop a slice that partly covers another.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

/// Lanes whose gaps are searched. Later ones are reused only after their end.
const SEARCHED_LANES: usize = 16;
/// Slices remembered for each lane, so that work which is reported late can fill a gap.
const REMEMBERED_SLICES: usize = 256;

#[derive(Default)]
pub struct Lanes {
    /// When each lane is busy, in order of time.
    searched: Vec<VecDeque<Range<u64>>>,
    /// The end and the number of each further lane.
    further: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Lanes {
    /// The number of a lane that is free for all of `slice`. Lanes are numbered without gaps.
    pub fn place(&mut self, slice: Range<u64>) -> usize {
        if let Some(lane) = self.searched.iter_mut().position(|busy| occupy(busy, &slice)) {
            return lane;
        }
        if self.searched.len() < SEARCHED_LANES {
            self.searched.push([slice].into());
            return self.searched.len() - 1;
        }
        let lane = match self.further.peek() {
            Some(&Reverse((end, lane))) if end <= slice.start => {
                self.further.pop();
                lane
            }
            _ => SEARCHED_LANES + self.further.len(),
        };
        self.further.push(Reverse((slice.end, lane)));
        lane
    }
}

fn occupy(busy: &mut VecDeque<Range<u64>>, slice: &Range<u64>) -> bool {
    if busy.back().is_none_or(|last| last.end <= slice.start) {
        busy.push_back(slice.clone());
    } else {
        let at = busy.partition_point(|earlier| earlier.end <= slice.start);
        if busy[at].start < slice.end {
            return false;
        }
        busy.insert(at, slice.clone());
    }
    if busy.len() >= REMEMBERED_SLICES {
        // Forgetting the oldest gap treats it as busy, which is always safe.
        busy[1].start = busy[0].start;
        busy.pop_front();
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(slices: impl IntoIterator<Item = Range<u64>>) -> Vec<usize> {
        let mut lanes = Lanes::default();
        slices.into_iter().map(|slice| lanes.place(slice)).collect()
    }

    #[test]
    fn only_overlap_takes_another_lane() {
        assert_eq!(place([0..10, 10..20, 19..30, 40..50, 30..40]), [0, 0, 1, 0, 0]);
        assert_eq!(place((0..1000).rev().map(|n| n * 10..n * 10 + 5)), [0; 1000]);
    }

    #[test]
    fn slices_on_one_lane_never_overlap() {
        let slices: Vec<_> =
            (0..3000).map(|n| n * 7919 % 10_007).map(|t| t..t + 1 + t * 31 % 200).collect();
        let lanes = place(slices.clone());
        assert!(lanes.iter().any(|&lane| lane > SEARCHED_LANES));
        let mut placed: Vec<_> = lanes.into_iter().zip(slices).collect();
        placed.sort_by_key(|(lane, slice)| (*lane, slice.start));
        assert!(placed.is_sorted_by(|a, b| a.0 != b.0 || a.1.end <= b.1.start));
    }
}
