//! Leaves out the blocks that a window of time does not need, going by their headers alone.

use super::{Capture, earliest_ns, host_clock};
use crate::format::block::{Content, Header};

/// A record is made a little after the time that it tells of, and a device's clock can be off.
const SLACK_NS: u64 = 10_000_000;

impl Capture {
    /// From now on, reads only the blocks of these times, and those that hold an end of something
    /// that reaches into them. The caller still has to test each event. Kernels and copies in the
    /// other blocks count as filtered.
    pub fn narrow(&mut self, [from, to]: [u64; 2]) {
        let (from, to) = (from.saturating_sub(SLACK_NS), to.saturating_add(SLACK_NS));
        let blocks = &mut self.index.blocks;
        blocks.retain(|block| block.header.content != Content::Definitions);
        let mut clock = host_clock(&self.clocks);
        // When the first of its records began, and when the last was made.
        let mut times = |header: &Header| {
            let earliest_ns = earliest_ns(header, &mut clock).unwrap_or(header.since_ns);
            (header.since_ns.min(earliest_ns), header.until_ns.max(earliest_ns))
        };
        let last_before = blocks.iter().map(|block| block.header).rfind(|it| times(it).1 < from);

        // The number of the latest block of work, and of calls, that is read in full.
        let mut latest = [None; 3];
        blocks.retain_mut(|block| {
            let header = &block.header;
            let is_in_full = match times(header) {
                (_, until) if until < from => {
                    last_before.is_some_and(|last| last.may_leave_open(header.number))
                }
                (since, _) => since <= to,
            };
            let latest = &mut latest[header.content as usize];
            if is_in_full {
                *latest = Some(header.number).max(*latest);
                return true;
            }
            self.omitted.filtered = self.omitted.filtered.saturating_add(header.work.into());
            // Without its end, what began in such a block would seem unfinished.
            block.gives_only_ends = true;
            latest.is_some_and(|latest| header.oldest_ended() <= latest)
        });
    }
}
