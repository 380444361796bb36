//! The flight recorder's window: a copy of a capture with only its newest records.
//!
//! It begins between two flushes, so that every thread and queue begins at the same moment. Of
//! older records it keeps what had not ended by then, and of definitions what its records can name.

use super::pack::frame_definitions;
use super::remnants;
use crate::format::block::{Content, FileHeader, HEADER_BYTES, Token};
use crate::format::definition::{Definition, Omitted, Period};
use crate::read::index::{Block, Index, Source};
use std::fs::File;
use std::io;

const NOTE: &str = "keep_last dropped older records; their kernels and copies count as filtered";

pub struct Window {
    pub bytes: u64,
    pub token: Token,
    pub omitted: Omitted,
    /// The records that are still in the buffers were made after this.
    pub unwritten_since_ns: u64,
}

/// The blocks of records that one flush wrote.
struct Flush<'a> {
    blocks: &'a [Block],
    /// With the definitions of what came to be meanwhile.
    bytes: u64,
}

fn period_of(block: &Block) -> Period {
    block.header.since_ns..=block.header.until_ns
}

fn bytes_of(block: &Block) -> u64 {
    HEADER_BYTES as u64 + u64::from(block.bytes_present)
}

impl Window {
    /// Hands `append` the whole copy, which has no end mark.
    pub fn copy(
        &self,
        source: &File,
        mut append: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut index = Index::scan(source, u64::MAX)?;
        let (definitions, last_number) = (index.definitions(source)?.0, index.last_whole_number());
        let aged_before = definitions.aged;
        let mut lives = definitions.into_lives();
        index.blocks.retain(|block| block.header.content != Content::Definitions);

        let fits = source.length()? <= self.bytes;
        let (older, kept) =
            if fits { (Vec::new(), index.blocks) } else { self.cut(&index.blocks, &lives) };
        let remnants = remnants::of(&older, source, &lives, self.bytes)?;
        if !fits {
            let periods = remnants.periods.iter().cloned().chain(kept.iter().map(period_of));
            let mut periods = Vec::from_iter(periods.chain([self.unwritten_since_ns..=u64::MAX]));
            periods.sort_unstable_by_key(|period| *period.start());
            lives.retain(|(_, life)| {
                let next = periods.partition_point(|period| period.end() < life.start());
                periods.get(next).is_some_and(|period| period.start() <= life.end())
            });
        }

        let mut bytes = FileHeader::encode(self.token).to_vec();
        let note = (!older.is_empty()).then(|| Definition::Note(NOTE.into()));
        let needed = lives.into_iter().map(|(definition, _)| definition);
        frame_definitions(needed.chain(note), 0, &mut bytes);
        append(&bytes)?;
        append(&remnants.blocks)?;
        for block in &kept {
            bytes.resize(bytes_of(block) as usize, 0);
            source.fill(&mut bytes, block.payload_at - HEADER_BYTES as u64)?;
            append(&bytes)?;
        }
        // The count is in the same file as the records, so no death can set the two apart.
        let older_work: u64 = older.iter().map(|block| u64::from(block.header.work)).sum();
        let aged = Definition::Aged(aged_before + older_work - remnants.work);
        bytes.clear();
        frame_definitions([aged, Definition::Omitted(self.omitted)], last_number, &mut bytes);
        append(&bytes)
    }

    /// The blocks that fall out of the window, and those that stay.
    fn cut(&self, blocks: &[Block], lives: &[(Definition, Period)]) -> (Vec<Block>, Vec<Block>) {
        let flushes = blocks.chunk_by(|a, b| period_of(a) == period_of(b));
        let flushes =
            flushes.map(|blocks| Flush { blocks, bytes: blocks.iter().map(bytes_of).sum() });
        let mut flushes = Vec::from_iter(flushes);
        for (definition, life) in lives.iter().filter(|(_, life)| *life.start() != 0) {
            let at = flushes.partition_point(|it| it.blocks[0].header.until_ns < *life.start());
            let is_birth = |flush: &&mut Flush| period_of(&flush.blocks[0]).contains(life.start());
            if let Some(flush) = flushes.get_mut(at).filter(is_birth) {
                // Definitions are stored twice.
                definition.lines(|line| flush.bytes += 2 * line.len() as u64);
            }
        }

        let (mut room, mut first_kept) = (self.bytes, blocks.len());
        while let Some(flush) = flushes.pop_if(|flush| flush.bytes <= room) {
            (room, first_kept) = (room - flush.bytes, first_kept - flush.blocks.len());
        }
        let (mut older, mut kept) = (Vec::new(), Vec::new());
        let mut last_older = first_kept;
        // After a backlog, one flush can be larger than the window. Calls and work then share it.
        if let Some(flush) = flushes.last().filter(|_| room > self.bytes / 2) {
            last_older -= flush.blocks.len();
            for alike in flush.blocks.chunk_by(|a, b| a.header.content == b.header.content) {
                let share = (alike.len() as u64 * room).div_ceil(flush.bytes) as usize;
                let (out, stays) = alike.split_at(alike.len() - share);
                older.extend(out);
                kept.extend(stays);
            }
        }
        ([&blocks[..last_older], &older].concat(), [&kept, &blocks[first_kept..]].concat())
    }
}
