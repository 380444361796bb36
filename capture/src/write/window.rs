//! The flight recorder's window: a copy of a capture with only its newest blocks.

use super::pack::frame_definitions;
use crate::format::block::{Content, FileHeader, HEADER_BYTES, Token};
use crate::format::definition::{Definition, Omitted};
use crate::read::index::Index;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// Writes the newest `bytes` of records in `source` to `target`, with the definitions that they need.
/// Returns the number of kernels and copies left out, which the copy counts as filtered.
pub fn copy_newest(
    mut source: &File,
    mut target: &File,
    token: Token,
    bytes: u64,
    mut omitted: Omitted,
) -> io::Result<u64> {
    let index = Index::scan(source, u64::MAX)?;
    let definitions = index.definitions(source)?.0;
    let blocks: Vec<_> =
        index.blocks.iter().filter(|block| block.header.content != Content::Definitions).collect();
    let mut total = 0;
    let newest = blocks.iter().rev().take_while(|block| {
        total += HEADER_BYTES as u64 + u64::from(block.header.payload_bytes);
        total <= bytes
    });
    let (older, kept) = blocks.split_at(blocks.len().saturating_sub(newest.count().max(1)));
    let left_out = older.iter().map(|block| u64::from(block.header.work)).sum();
    omitted.filtered += left_out;

    let since_ns = if older.is_empty() { 0 } else { kept[0].header.since_ns };
    let mut needed = definitions.needed_since(since_ns);
    needed.push(Definition::Omitted(omitted));
    if !older.is_empty() {
        needed.push(Definition::Note(
            "keep_last dropped older records; their kernels and copies count as filtered".into(),
        ));
    }
    let mut start = FileHeader::encode(token).to_vec();
    frame_definitions(needed, index.last_whole_number(), &mut start);
    target.write_all(&start)?;
    for block in kept {
        source.seek(SeekFrom::Start(block.payload_at - HEADER_BYTES as u64))?;
        io::copy(
            &mut source.take(HEADER_BYTES as u64 + u64::from(block.header.payload_bytes)),
            &mut target,
        )?;
    }
    Ok(left_out)
}
