//! Leaves out the blocks that a window of time does not need.

use super::Capture;
use super::index::Block;
use crate::format::block::Content;
use crate::format::codec::Decoder;
use crate::write::remnants::{Bracket, Subject};
use rustc_hash::FxHashSet;
use std::fs::File;
use std::io;
use std::ops::Range;

/// A record is made a little after the time that it tells of.
const SLACK_NS: u64 = 10_000_000;
/// Nothing in the window's own blocks shows what spans all of it. These, on either side, mostly do.
const MARGIN_BLOCKS: usize = 8;

impl Capture {
    /// From now on, reads only the blocks around these times, and those that hold the other end of
    /// what begins or ends in them. The caller still has to test each event. Kernels and copies in
    /// the other blocks count as filtered.
    pub fn narrow(&mut self, window_ns: [u64; 2]) -> io::Result<()> {
        for content in [Content::Work, Content::Calls] {
            let blocks = self.index.blocks.iter().filter(|it| it.header.content == content);
            let needed = needed(&self.file, &Vec::from_iter(blocks), window_ns)?;
            let mut places = 0..;
            self.index.blocks.retain(|block| {
                let is_kept = block.header.content != content
                    || places.next().is_some_and(|place| needed.contains(&place));
                let left_out = if is_kept { 0 } else { block.header.work.into() };
                self.omitted.filtered = self.omitted.filtered.saturating_add(left_out);
                is_kept
            });
        }
        Ok(())
    }
}

fn needed(file: &File, blocks: &[&Block], [from, to]: [u64; 2]) -> io::Result<Range<usize>> {
    let after = |is_past: &dyn Fn(&Block) -> bool| {
        blocks.iter().position(|block| is_past(block)).unwrap_or(blocks.len())
    };
    let past = after(&|block| block.header.since_ns > to.saturating_add(SLACK_NS));
    let first = after(&|block| block.header.until_ns.saturating_add(SLACK_NS) >= from).min(past);
    let mut range = first.saturating_sub(MARGIN_BLOCKS)..past;

    let (mut decoder, mut payload) = (Decoder::default(), Vec::new());
    let mut brackets = |place: usize| {
        let mut brackets = Vec::new();
        if blocks[place].load(file, &mut payload)? {
            decoder.decode(&mut payload, |kind, head, words| {
                brackets.extend(Bracket::of(kind, head, words));
                io::Result::Ok(())
            })?;
        }
        io::Result::Ok(brackets)
    };
    // A completion needs its submission, while the end of a call or range says all.
    let (mut open, mut orphans) = (FxHashSet::default(), FxHashSet::default());
    for place in range.clone() {
        for bracket in brackets(place)? {
            match bracket {
                Bracket::Opens(subject, number) => _ = open.insert((subject, number)),
                Bracket::Closes(subject, number) => {
                    if !open.remove(&(subject, number)) && matches!(subject, Subject::Lane(_)) {
                        orphans.insert((subject, number));
                    }
                }
            }
        }
    }

    let mut closed_earlier = FxHashSet::default();
    while !orphans.is_empty() && range.start > 0 {
        range.start -= 1;
        for bracket in brackets(range.start)?.into_iter().rev() {
            match bracket {
                Bracket::Closes(subject, number) => _ = closed_earlier.insert((subject, number)),
                Bracket::Opens(subject, number) => {
                    let key = (subject, number);
                    if !orphans.remove(&key) && !closed_earlier.remove(&key) {
                        open.insert(key);
                    }
                }
            }
        }
    }

    while range.end < blocks.len() && (!open.is_empty() || range.end < past + MARGIN_BLOCKS) {
        for bracket in brackets(range.end)? {
            if let Bracket::Closes(subject, number) = bracket {
                open.remove(&(subject, number));
            }
        }
        range.end += 1;
    }
    Ok(range)
}
