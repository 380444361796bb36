//! Finds the times that cut a long timeline into parts that a viewer can load.

use crate::select::{Extent, Filter};
use hsatrace_capture::event::Event;
use hsatrace_capture::{Capture, Select};
use hsatrace_config::{Format, Settings};
use std::io;
use std::iter::repeat_n;

/// Each is an open file.
pub const MOST_PARTS: usize = 256;
const SAMPLES_PER_PART: u64 = 1000;
/// Parts this large come out even enough by the headers of the blocks, which spares a reading.
const MANY_BLOCKS_OF_RECORDS: u64 = 500_000;
const MOST_SAMPLES: u64 = 1 << 20;

/// The times of an even sample of the records.
pub struct Census {
    split: Option<u64>,
    /// How many times more a part may hold in Perfetto's format.
    perfetto_factor: u64,
    /// Each time stands for this many records. `None` if every timeline fits one part.
    stride: Option<u64>,
    seen: u64,
    times: Vec<u64>,
}

impl Census {
    /// `records` is at least how many will be exported.
    pub fn new(formats: &[Format], settings: &Settings, records: u64) -> Self {
        let perfetto_factor = if settings.is_default("split") { 2 } else { 1 };
        let mut census = Self {
            split: settings.split,
            perfetto_factor,
            stride: None,
            seen: 0,
            times: Vec::new(),
        };
        let least = formats.iter().filter_map(|&format| census.limit(format)).min();
        census.stride = least
            .filter(|&limit| records > limit)
            .map(|limit| (limit / SAMPLES_PER_PART).max(records / MOST_SAMPLES).max(1));
        census
    }

    /// The most records in a part.
    fn limit(&self, format: Format) -> Option<u64> {
        let split = self.split.filter(|&limit| limit > 0)?;
        match format {
            Format::Chrome => Some(split),
            Format::Perfetto => Some(split * self.perfetto_factor),
            _ => None,
        }
    }

    pub fn is_needed(&self) -> bool {
        self.stride.is_some()
    }

    pub fn add(&mut self, capture: &Capture, filter: &Filter, shift_ns: u64) -> io::Result<()> {
        let Some(stride) = self.stride else { return Ok(()) };
        if !filter.is_active && self.split.is_some_and(|limit| limit >= MANY_BLOCKS_OF_RECORDS) {
            for (ns, records) in capture.block_times() {
                let samples = (self.seen + records) / stride - self.seen / stride;
                self.times.extend(repeat_n(ns.saturating_add(shift_ns), samples as usize));
                self.seen += records;
            }
            return Ok(());
        }
        let mut due = stride - self.seen % stride;
        let sample = |event: Event| {
            if filter.admits(event) {
                (self.seen, due) = (self.seen + 1, due - 1);
                if due == 0 {
                    due = stride;
                    self.times.push(Extent::from(event).start_ns.saturating_add(shift_ns));
                }
            }
            Ok(())
        };
        capture.read(Select { memory: false, ..Select::ALL }, sample).map(drop)
    }

    /// The parts come out about equal.
    pub fn cuts(&self, format: Format) -> io::Result<Vec<u64>> {
        let parts = self.limit(format).map_or(1, |limit| self.seen.div_ceil(limit)) as usize;
        if parts > MOST_PARTS {
            return Err(io::Error::other(format!(
                "the timeline would take {parts} parts, and the limit is {MOST_PARTS}; select \
                 less, as with --from and --to, or raise --split"
            )));
        }
        let mut times = self.times.clone();
        times.sort_unstable();
        let cuts = (1..parts).filter_map(|part| times.get(part * times.len() / parts));
        let mut cuts = Vec::from_iter(cuts.copied());
        cuts.dedup();
        Ok(cuts)
    }
}
