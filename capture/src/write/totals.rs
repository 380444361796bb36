//! A running count of what was packed, so that the summary of a long run needs no second reading.

use crate::event::{CopyKind, Counts};
use crate::record::{Head, Kind, LaneId, Status};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Totals {
    /// Kernels and copies, timed or not.
    work: u64,
    counts: Counts,
    /// By lane and sequence, the completions to come that stand for other than one piece of work.
    weights: FxHashMap<(u32, u64), u64>,
    /// How many of those there are for each remainder of the sequence, which spares most lookups.
    weighted: [u32; 32],
}

impl Totals {
    #[inline(always)]
    pub fn add(&mut self, kind: Kind, head: Head, words: &[u64]) {
        match (kind, words) {
            (Kind::Dispatch, _) => self.work += 1,
            (Kind::Call, _) => self.counts.calls += 1,
            (Kind::Completion, &[_, sequence, taken, ..]) => {
                let weight = self.take_weight(head.id(), sequence);
                if matches!(
                    Status::from_code(head.tag()),
                    Some(Status::DeviceTicks | Status::BootNanos)
                ) {
                    self.add_timed(
                        LaneId(head.id()).copying_agent().is_some(),
                        taken,
                        weight.unwrap_or(1),
                    );
                }
            }
            (Kind::Barrier, &[_, _, sequence, thread_and_lane, signal, ..]) if signal != 0 => {
                *self.weight(thread_and_lane, sequence) = 0;
            }
            (Kind::Copy, &[_, _, sequence, thread_and_lane, _, _, _, taken, ..]) => {
                self.work += 1;
                match CopyKind::from_code(head.tag() & 15) {
                    Some(kind) if kind.is_timed_on_host() => {
                        self.add_timed(true, taken, (sequence == 0).into())
                    }
                    Some(CopyKind::Batch) => *self.weight(thread_and_lane, sequence) += 1,
                    _ => {}
                }
            }
            _ => {}
        }
    }

    fn weight(&mut self, thread_and_lane: u64, sequence: u64) -> &mut u64 {
        self.weights.entry(((thread_and_lane >> 32) as u32, sequence)).or_insert_with(|| {
            self.weighted[sequence as usize % self.weighted.len()] += 1;
            0
        })
    }

    #[inline(always)]
    fn take_weight(&mut self, lane: u32, sequence: u64) -> Option<u64> {
        let weighted = &mut self.weighted[sequence as usize % self.weighted.len()];
        (*weighted != 0)
            .then(|| self.weights.remove(&(lane, sequence)))?
            .inspect(|_| *weighted -= 1)
    }

    #[inline(always)]
    fn add_timed(&mut self, is_copy: bool, ticks_taken: u64, weight: u64) {
        *if is_copy { &mut self.counts.copies } else { &mut self.counts.kernels } += weight;
        self.counts.inverted += if (ticks_taken as i64) < 0 { weight } else { 0 };
    }

    /// Without the work that has no record.
    pub fn counts(&self) -> Counts {
        Counts {
            unfinished: self.work.saturating_sub(self.counts.kernels + self.counts.copies),
            ..self.counts
        }
    }
}
