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

/// Perfetto takes about this much memory for a kernel with a short name, and a browser gives it 2 GB.
const VIEWER_BYTES: u64 = 1250;
const SHORT_NAME: u64 = 200;

/// How much there is to export, at most.
#[derive(Clone, Copy, Default)]
pub struct Size {
    records: u64,
    /// Of a typical kernel's name, in the process where that is longest.
    name_bytes: u64,
}

impl Size {
    pub fn with(self, capture: &Capture) -> Self {
        let kernels = &capture.catalog().kernels;
        let symbol_bytes: usize = kernels.values().map(|kernel| kernel.symbol.len()).sum();
        // Demangling about doubles a long symbol.
        let name_bytes = (2 * symbol_bytes / kernels.len().max(1)) as u64;
        Self {
            records: self.records + capture.record_count(),
            name_bytes: name_bytes.max(self.name_bytes),
        }
    }
}

/// The times of an even sample of the records.
pub struct Census {
    split: Option<u64>,
    /// In Chrome's format, where each kernel repeats its name.
    chrome_split: Option<u64>,
    /// Each time stands for this many records. `None` if every timeline fits one part.
    stride: Option<u64>,
    seen: u64,
    times: Vec<u64>,
}

impl Census {
    pub fn new(formats: &[Format], settings: &Settings, size: Size) -> Self {
        let Size { records, name_bytes } = size;
        let extra =
            if settings.is_default("split") { name_bytes.saturating_sub(SHORT_NAME) } else { 0 };
        let chrome_split = settings.split.map(|it| it - it * extra / (extra + VIEWER_BYTES));
        let mut census =
            Self { split: settings.split, chrome_split, stride: None, seen: 0, times: Vec::new() };
        let least = formats.iter().filter_map(|&format| census.limit(format)).min();
        census.stride = least
            .filter(|&limit| records > limit)
            .map(|limit| (limit / SAMPLES_PER_PART).max(records / MOST_SAMPLES).max(1));
        census
    }

    /// The most records in a part.
    fn limit(&self, format: Format) -> Option<u64> {
        let split = match format {
            Format::Chrome => self.chrome_split,
            Format::Perfetto => self.split,
            _ => None,
        };
        split.filter(|&limit| limit > 0)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_make_only_chromes_default_parts_smaller() {
        let limits = |settings: &Settings, name_bytes| {
            let census = Census::new(&[], settings, Size { records: 0, name_bytes });
            [Format::Chrome, Format::Perfetto].map(|format| census.limit(format).unwrap())
        };
        let settings = Settings::default();
        assert_eq!(limits(&settings, 100), [1_000_000; 2]);
        assert_eq!(limits(&settings, 3950), [250_000, 1_000_000]);
    }
}
